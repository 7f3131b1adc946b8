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
const MODEL_FILE = /\.(pb|pbtxt|keras|h5|hdf5)$/i;
const WANTED = "Give the path of a SavedModel folder, a frozen graph or a Keras file";
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/u;

function quoted(word: string): string {
  return `'${word.replaceAll("'", `'"'"'`)}'`;
}

async function chosenPath(browser: IDefaultFileBrowser): Promise<string | null> {
  const selected = [...browser.selectedItems()].find((item) => SAVED_MODEL.test(item.name));
  if (selected) return selected.path;
  return (await InputDialog.getText({ title: LABEL, label: WANTED, text: browser.model.path })).value;
}

/** Why a notebook on this path would be of no use, if it would not. */
async function objectionTo(app: JupyterFrontEnd, path: string): Promise<string | null> {
  if (UNPRINTABLE.test(path))
    return "This name holds a character that a cell cannot. Rename it and try again.";
  const { contents } = app.serviceManager;
  const found = await contents.get(path, { content: false }).catch(() => null);
  if (!found) return `There is nothing at ${path}. Give a path from the file browser's root.`;
  if (found.type !== "directory") return MODEL_FILE.test(path) ? null : `${path} is not a model. ${WANTED}.`;
  const inside: { name: string }[] = (await contents.get(path)).content;
  return inside.some(({ name }) => SAVED_MODEL.test(name))
    ? null
    : `The folder /${path} holds no saved_model.pb.`;
}

/** Opens a notebook beside the model, never inside its folder, and has the kernel write the first cell. */
async function explore(app: JupyterFrontEnd, path: string): Promise<void> {
  const model = SAVED_MODEL.test(PathExt.basename(path)) ? PathExt.dirname(path) : PathExt.normalize(path);
  const name = PathExt.basename(model);
  const objection = await objectionTo(app, model);
  if (objection) {
    await showErrorMessage(LABEL, objection);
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
