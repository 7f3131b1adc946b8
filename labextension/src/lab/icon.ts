import { LabIcon } from "@jupyterlab/ui-components";

export const shapesIcon = new LabIcon({
  name: "jupyter-varshape:shapes",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161"
      d="M2 2h20v20h-2V4H2zM2 8h14v14h-2V10H2zM2 14h8v8H2z"/>
  </svg>`,
});
