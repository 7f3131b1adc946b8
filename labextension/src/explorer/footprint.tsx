import type { Field, Layer, View } from "./protocol";

/** The most room for the drawing, and the height of an input that has one axis. In pixels. */
const WIDTH = 216;
const HEIGHT = 120;
const BAR = 28;

/** The input's last two axes, and in its middle what one position depends on. */
function FieldDrawing({ spans }: Field) {
  const [across, down] = spans.slice(-2).reverse();
  const scale = Math.min(WIDTH / across.length, down ? HEIGHT / down.length : Infinity);
  const [width, height] = [across.length * scale, down ? down.length * scale : BAR].map((side) =>
    Math.max(side, 4),
  );
  const part = (span: Field["spans"][number] | undefined, side: number) =>
    span ? Math.max(Math.min(span.size / span.length, 1) * side, 2) : side;
  const [seenWidth, seenHeight] = [part(across, width), part(down, height)];
  return (
    <svg width={width} height={height} role="img" aria-label="The receptive field on the input">
      <rect class="vs-input" width={width} height={height} />
      <rect
        class="vs-seen"
        x={(width - seenWidth) / 2}
        y={(height - seenHeight) / 2}
        width={seenWidth}
        height={seenHeight}
      />
    </svg>
  );
}

interface Props {
  layers: Layer[];
  view: View;
  seek: (layer: number) => void;
}

/** It keeps its room at every size, so that the map does not move under the pointer. */
export function Footprint({ layers, view: { peak, field }, seek }: Props) {
  const layer = peak?.layer ?? null;
  return (
    <div class="vs-footprint">
      {!peak && <p class="vs-quiet">The peak memory and the receptive field appear at an accepted size.</p>}
      {peak && (
        <p class="vs-peak">
          <b>Peak memory: {peak.amount}</b>
          {layer !== null && (
            <>
              , at{" "}
              <button type="button" class="vs-code" onClick={() => seek(layer)}>
                {layers[layer].name}
              </button>
            </>
          )}
          {peak.warning && <strong>{peak.warning}</strong>}
        </p>
      )}
      {field && (
        <figure class="vs-field">
          <FieldDrawing {...field} />
          <figcaption>
            <b>Receptive field</b> {field.text}
          </figcaption>
        </figure>
      )}
    </div>
  );
}
