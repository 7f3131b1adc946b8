import { ILayoutRestorer, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";
import { Widget } from "@lumino/widgets";
import { render } from "preact";
import { shapesIcon } from "./icon";
import { type Report, Reports } from "./reports";

function ModelCard({ report }: { report: Report }) {
  return (
    <section>
      <h3>{report.name}</h3>
      <p>{report.summary}</p>
      <dl>
        {report.counts.map(([label, count]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{count.toLocaleString("en")}</dd>
          </div>
        ))}
      </dl>
      {report.cause && <p class="vs-quiet">{report.cause}</p>}
    </section>
  );
}

class ModelsPanel extends Widget {
  private readonly byKernel = new WeakMap<Kernel.IKernelConnection, Reports>();

  constructor(private readonly notebooks: INotebookTracker) {
    super();
    this.id = "jupyter-varshape-panel";
    this.title.icon = shapesIcon;
    this.title.caption = "Model shapes";
    this.addClass("vs-panel");
    notebooks.currentChanged.connect(this.follow, this);
    notebooks.widgetAdded.connect((_, notebook) =>
      notebook.sessionContext.kernelChanged.connect(this.follow, this),
    );
    NotebookActions.executionScheduled.connect(() => setTimeout(() => this.follow())); // it waits for the cell
    NotebookActions.executed.connect(this.follow, this);
  }

  protected onAfterShow(): void {
    this.follow();
  }

  protected onUpdateRequest(): void {
    const source = this.currentReports();
    const reports = source ? source.latest : [];
    render(
      <>
        <h2>Model shapes</h2>
        {reports?.map((report) => (
          <ModelCard key={report.name} report={report} />
        ))}
        {!reports && <p class="vs-quiet">Waiting for the kernel.</p>}
        {reports?.length === 0 && (
          <p class="vs-quiet">
            No models in this notebook's variables. Run <code>%load_ext jupyter_varshape</code> and a{" "}
            <code>%%varshape</code> cell, or right-click a saved_model.pb and choose Explore shapes.
          </p>
        )}
      </>,
      this.node,
    );
  }

  /** A hidden panel asks nothing of any kernel. */
  private follow(): void {
    if (!this.isVisible) return;
    void this.currentReports()?.connect();
    this.update();
  }

  private currentReports(): Reports | undefined {
    const kernel = this.notebooks.currentWidget?.sessionContext.session?.kernel;
    if (!kernel?.handleComms) return undefined;
    if (!this.byKernel.has(kernel)) this.byKernel.set(kernel, new Reports(kernel, () => this.update()));
    return this.byKernel.get(kernel);
  }
}

export const sidePanel: JupyterFrontEndPlugin<void> = {
  id: "jupyter-varshape:panel",
  description: "Lists the current notebook's models, their accepted sizes and their retracing statistics.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer],
  activate(app, notebooks: INotebookTracker, restorer: ILayoutRestorer | null) {
    const panel = new ModelsPanel(notebooks);
    app.shell.add(panel, "right", { rank: 500 });
    restorer?.add(panel, panel.id);
  },
};
