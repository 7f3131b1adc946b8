import type { Kernel } from "@jupyterlab/services";

const COMM_TARGET = "jupyter_varshape";
const IS_LOADED = "'jupyter_varshape' in get_ipython().extension_manager.loaded";

/** What the kernel says of one model, already worded: see jupyter_varshape/ui/panel.py. */
export interface Report {
  name: string;
  summary: string;
  counts: [label: string, count: number][];
  cause: string;
}

/** The latest reports from one kernel. */
export class Reports {
  latest: Report[] = [];
  private comm: Kernel.IComm | null = null;

  constructor(
    private readonly kernel: Kernel.IKernelConnection,
    private readonly onChange: () => void,
  ) {
    kernel.statusChanged.connect((_, status) => {
      if (status === "restarting" || status === "autorestarting" || status === "dead") {
        this.comm = null;
        this.receive([]);
      }
    });
  }

  /** Subscribes if the kernel has loaded the package. A comm opened any sooner would log an error there. */
  async connect(): Promise<void> {
    if (this.comm || !(await this.isLoaded()) || this.comm) return;
    this.comm = this.kernel.createComm(COMM_TARGET);
    this.comm.onMsg = (message) => this.receive(message.content.data.models as unknown as Report[]);
    this.comm.onClose = () => {
      this.comm = null;
    };
    this.comm.open();
  }

  private async isLoaded(): Promise<boolean> {
    if ((await this.kernel.info).language_info.name !== "python") return false;
    const request = { code: "", silent: true, stop_on_error: false, user_expressions: { loaded: IS_LOADED } };
    // A restart cancels the request, and the next cell that runs asks again.
    const reply = await this.kernel.requestExecute(request).done.catch(() => null);
    if (reply?.content.status !== "ok") return false;
    const loaded = reply.content.user_expressions.loaded as { data?: Record<string, string> };
    return loaded.data?.["text/plain"] === "True";
  }

  private receive(reports: Report[]): void {
    this.latest = reports;
    this.onChange();
  }
}
