import type { RenderProps } from "@anywidget/types";
import { render } from "preact";
import { Explorer } from "./explorer";
import { untilKernelGoes } from "./live";
import { Session } from "./session";

/** The notebook would take Enter and the arrows for moving between cells, and letters for commands. */
function keepPlainKeys(event: KeyboardEvent): void {
  const isChord = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
  if (!isChord && event.key !== "Escape") event.stopPropagation();
}

export default {
  render({ model, el }: RenderProps) {
    el.addEventListener("keydown", keepPlainKeys);
    const session: Session = new Session(model, () => render(<Explorer session={session} />, el));
    return untilKernelGoes(model, () => {
      session.close();
      render(null, el);
    });
  },
};
