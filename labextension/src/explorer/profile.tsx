import { sum } from "./format";
import type { Layer } from "./protocol";

interface Props {
  title: string;
  layers: Layer[];
  values: (number | null)[];
  format: (value: number) => string;
  /** Whether the model fails part of the way through. */
  cutShort: boolean;
  seek: (layer: number) => void;
}

/** A bar for each layer, in the table's order. A click finds the layer; a key press finds the largest. */
export function Profile({ title, layers, values, format, cutShort, seek }: Props) {
  const peak = values.reduce<number>((most, value) => Math.max(most, value ?? 0), 0);
  if (peak === 0) return null;
  const largest = values.indexOf(peak);
  const isPartial = values.includes(null);
  const width = values.length > 100 ? 1 : 0.8;
  const bars = values.map((value, x) => (value ? `M${x} 1v${-(value / peak).toFixed(3)}h${width}V1z` : ""));
  const onClick = (event: MouseEvent) => {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    const under = Math.floor(((event.clientX - box.left) / box.width) * values.length);
    seek(event.detail === 0 ? largest : Math.min(under, values.length - 1));
  };
  return (
    <figure class="vs-profile">
      <button type="button" aria-label={`${title}: find the layer in the table`} onClick={onClick}>
        <svg viewBox={`0 0 ${values.length} 1`} preserveAspectRatio="none" aria-hidden="true">
          <path d={bars.join("")} />
        </svg>
      </button>
      <figcaption>
        <b>{title}:</b>{" "}
        {isPartial ? (
          `${cutShort ? "up to the failure," : "at least"} ${format(sum(values))}`
        ) : (
          <>
            {format(sum(values))}, most in <span class="vs-code">{layers[largest].name}</span> ({format(peak)}
            )
          </>
        )}
      </figcaption>
    </figure>
  );
}
