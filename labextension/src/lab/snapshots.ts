import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { ICodeCellModel } from "@jupyterlab/cells";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { KernelMessage } from "@jupyterlab/services";

/** The mark that jupyter_varshape/ui/live.py puts on an output. */
function markOf(metadata: unknown): string | undefined {
  return (metadata as { varshape?: { snapshot?: string } }).varshape?.snapshot;
}

function update(notebook: NotebookPanel, message: KernelMessage.IMessage): void {
  if (!KernelMessage.isUpdateDisplayDataMsg(message)) return;
  const { data, metadata } = message.content;
  const mark = markOf(metadata);
  if (!mark) return;
  for (const cell of notebook.content.widgets) {
    const { outputs } = cell.model as Partial<ICodeCellModel>;
    for (let index = 0; outputs && index < outputs.length; index++) {
      const output = outputs.get(index);
      if (markOf(output.metadata) === mark && output.data["text/html"] !== data["text/html"])
        outputs.set(index, { output_type: "display_data", data, metadata });
    }
  }
}

export const snapshots: JupyterFrontEndPlugin<void> = {
  id: "jupyter-varshape:snapshots",
  description: "Keeps the saved copies of live views up to date after a reload, which forgets display ids.",
  autoStart: true,
  requires: [INotebookTracker],
  activate(_app, notebooks: INotebookTracker) {
    notebooks.widgetAdded.connect((_, notebook) =>
      notebook.sessionContext.iopubMessage.connect((_, message) => update(notebook, message)),
    );
  },
};
