import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, InputDialog, showErrorMessage } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { shapesIcon } from "./icon";

const COMMAND = "jupyter-varshape:explore";
const LABEL = "Explore shapes";
const FILE_TYPE = "tensorflow-saved-model";
const SAVED_MODEL = /^saved_model\.pb(txt)?$/;
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/u;

function quoted(word: string): string {
  return `'${word.replaceAll("'", `'"'"'`)}'`;
}

async function chosenPath(browser: IDefaultFileBrowser): Promise<string | null> {
  const selected = [...browser.selectedItems()].find((item) => SAVED_MODEL.test(item.name));
  if (selected) return selected.path;
  const label = "Path of a SavedModel folder, a frozen graph or a .keras file";
  return (await InputDialog.getText({ title: LABEL, label, text: browser.model.path })).value;
}

/** Opens a notebook beside the model, never inside its folder, and has the kernel write the first cell. */
async function explore(app: JupyterFrontEnd, path: string): Promise<void> {
  const model = SAVED_MODEL.test(PathExt.basename(path)) ? PathExt.dirname(path) : PathExt.normalize(path);
  const name = PathExt.basename(model);
  if (UNPRINTABLE.test(name)) {
    await showErrorMessage(LABEL, "This name holds a character that a cell cannot. Rename it and try again.");
    return;
  }
  const { content, context, sessionContext }: NotebookPanel = await app.commands.execute(
    "notebook:create-new",
    {
      cwd: PathExt.dirname(model) || "/",
      kernelName: "python3",
    },
  );
  await Promise.all([context.ready, sessionContext.ready]);
  content.activeCell?.model.sharedModel.setSource("%load_ext jupyter_varshape");
  NotebookActions.insertBelow(content);
  content.activeCell?.model.sharedModel.setSource(`%varshape init ${quoted(`./${name}`)}`);
  // The first run replaces `init` with the cell that it writes, and the second runs that cell.
  if (await NotebookActions.runAll(content, sessionContext))
    await NotebookActions.run(content, sessionContext);
}

export const exploreCommand: JupyterFrontEndPlugin<void> = {
  id: COMMAND,
  description: "Opens a notebook on a SavedModel from the file browser or the palette.",
  autoStart: true,
  requires: [IDefaultFileBrowser],
  optional: [ICommandPalette],
  activate(app, browser: IDefaultFileBrowser, palette: ICommandPalette | null) {
    app.docRegistry.addFileType({
      name: FILE_TYPE,
      displayName: "TensorFlow SavedModel",
      pattern: SAVED_MODEL.source,
      extensions: [],
      icon: shapesIcon,
    });
    app.commands.addCommand(COMMAND, {
      label: LABEL,
      caption: "See which input sizes a TensorFlow model accepts",
      icon: shapesIcon,
      async execute() {
        const path = await chosenPath(browser);
        if (path !== null) await explore(app, path);
      },
    });
    const selector = `.jp-DirListing-item[data-file-type="${FILE_TYPE}"]`;
    app.contextMenu.addItem({ command: COMMAND, selector, rank: 0 });
    palette?.addItem({ command: COMMAND, category: "Model shapes" });
  },
};
