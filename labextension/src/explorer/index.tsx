import type { RenderProps } from "@anywidget/types";
import { render } from "preact";
import { Explorer } from "./explorer";
import { Session } from "./session";

export default {
  render({ model, el }: RenderProps) {
    const session: Session = new Session(model, () => render(<Explorer session={session} />, el));
    const close = () => {
      session.close();
      render(null, el);
    };
    // Without a kernel the controls are dead, and the static table is the better view.
    model.on("comm_live_update comm:close", close);
    return close;
  },
};
