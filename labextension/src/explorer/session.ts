import type { AnyModel } from "@anywidget/types";
import type { Choice, Outline, Reply, Request, View } from "./protocol";

const SETTLE_MS = 400;

/** Talks to the kernel, one request at a time: a choice made meanwhile replaces any that was waiting. */
export class Session {
  outline?: Outline;
  view?: View;
  /** What the controls show, which runs ahead of the view during a drag. */
  choice?: Choice;
  error?: string;
  waiting = false;
  private unsent?: Choice;
  private settling?: number;

  constructor(
    readonly model: AnyModel,
    private readonly onChange: () => void,
  ) {
    model.on("msg:custom", this.receive);
    this.send({ type: "open" });
  }

  choose = (change: Partial<Choice>): void => {
    this.choice = this.unsent = this.choice && { ...this.choice, ...change };
    window.clearTimeout(this.settling);
    if (!this.waiting) this.sendUnsent();
    this.onChange();
  };

  close(): void {
    window.clearTimeout(this.settling);
    this.model.off("msg:custom", this.receive);
  }

  private receive = ({ outline, view, error }: Reply): void => {
    this.outline = outline ?? this.outline;
    this.view = view ?? this.view;
    this.error = error;
    this.waiting = false;
    if (this.unsent) {
      this.sendUnsent();
    } else if (view) {
      this.choice = { sizes: view.sizes, locked: view.locked, picked: view.picked };
      window.clearTimeout(this.settling);
      this.settling = window.setTimeout(() => this.send({ type: "settle" }), SETTLE_MS);
    }
    this.onChange();
  };

  private sendUnsent(): void {
    if (!this.unsent) return;
    this.send({ type: "show", ...this.unsent });
    this.unsent = undefined;
    this.waiting = true;
  }

  private send(request: Request): void {
    this.model.send(request);
  }
}
