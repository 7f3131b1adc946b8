import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { MAGIC } from "./highlight";

const ANSWER = /^(keep|adapt) .+$/;

/** A button of jupyter_varshape/ui/questions.py shows the line that it writes. The last answer runs the cell. */
function answer({ content, sessionContext }: NotebookPanel, event: MouseEvent): void {
  const button = (event.target as Element).closest(".jp-OutputArea .vs-question button");
  const cell = button && content.widgets.find((each) => each.node.contains(button));
  const line = button?.textContent ?? "";
  if (!cell?.model.trusted || !ANSWER.test(line)) return;
  const { sharedModel } = cell.model;
  if (!MAGIC.test(sharedModel.getSource())) return;
  sharedModel.setSource(`${sharedModel.getSource().trimEnd()}\n${line}`);
  button?.setAttribute("aria-pressed", "true");
  button?.closest("fieldset")?.setAttribute("disabled", "");
  if (!cell.node.querySelector(".vs-question:enabled"))
    void NotebookActions.runCells(content, [cell], sessionContext);
}

export const answers: JupyterFrontEndPlugin<void> = {
  id: "jupyter-varshape:answers",
  description: "Writes the answer to a keep or adapt question into its cell.",
  autoStart: true,
  requires: [INotebookTracker],
  activate(_app, notebooks: INotebookTracker) {
    notebooks.widgetAdded.connect((_, notebook) => {
      notebook.addClass("vs-takes-answers");
      notebook.node.addEventListener("click", (event) => answer(notebook, event));
    });
  },
};
