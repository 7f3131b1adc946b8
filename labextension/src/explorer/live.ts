/** What the views of jupyter_varshape/ui/live.py share. */

import type { AnyModel } from "@anywidget/types";
import type { Kernel } from "@jupyterlab/services";

const GONE = ["dead", "terminating", "restarting", "autorestarting"];

/** It hides the snapshot that a live view stands in for. */
export function hidingStyle(model: AnyModel): string {
  return `.${model.get("snapshot")} { display: none }`;
}

/** Ends a view with its kernel, which brings back the snapshot. Gives the function that ends it sooner. */
export function untilKernelGoes(model: AnyModel, end: () => void): () => void {
  // JupyterLab tells a widget of a restart, but not of a shutdown or a crash.
  const { kernel } = model.widget_manager as { kernel?: Partial<Kernel.IKernelConnection> };
  const onStatus = (_: unknown, status: string) => GONE.includes(status) && close();
  const close = () => {
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(close);
    end();
  };
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(close);
  model.on("comm_live_update comm:close", close);
  return close;
}
