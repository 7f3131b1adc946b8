import type { RenderProps } from "@anywidget/types";
import { hidingStyle, untilKernelGoes } from "./live";

export default {
  render({ model, el }: RenderProps) {
    const draw = () => {
      el.innerHTML = `<style>${hidingStyle(model)}</style>${model.get("html")}`;
    };
    model.send({ type: "settle" }); // it throws if the kernel is gone already
    draw();
    model.on("change:html", draw);
    return untilKernelGoes(model, () => el.replaceChildren());
  },
};
