import type { Kernel } from "@jupyterlab/services";

const COMM_TARGET = "jupyter_varshape";
/** True once the kernel serves the panel, which it is asked to do if it has imported the package. */
const IS_SERVED =
  "'jupyter_varshape' in __import__('sys').modules and " +
  "bool(__import__('importlib').import_module('jupyter_varshape.ui.notebook').host_of(get_ipython()))";

/** What the kernel says of one model, already worded: see jupyter_varshape/ui/panel.py. */
export interface Report {
  name: string;
  summary: string;
  counts: [label: string, count: number][];
  cause: string;
}

/** The latest reports from one kernel. */
export class Reports {
  /** Null until the kernel has answered, which a running cell delays. */
  latest: Report[] | null = null;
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

  /** Subscribes if the kernel has imported the package. A comm opened any sooner would log an error there. */
  async connect(): Promise<void> {
    if (this.comm) return;
    this.latest = null;
    const isServed = await this.isServed();
    if (this.comm) return;
    if (!isServed) return this.receive([]);
    this.comm = this.kernel.createComm(COMM_TARGET);
    this.comm.onMsg = (message) => this.receive(message.content.data.models as unknown as Report[]);
    this.comm.onClose = () => {
      this.comm = null;
    };
    this.comm.open();
  }

  private async isServed(): Promise<boolean> {
    if ((await this.kernel.info).language_info.name !== "python") return false;
    const request = { code: "", silent: true, stop_on_error: false, user_expressions: { loaded: IS_SERVED } };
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
