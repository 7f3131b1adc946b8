import { type Entry, holds } from "./blocks";
import { bytes, count, sum } from "./format";
import type { Layer, View } from "./protocol";
import { SIGNS } from "./verdict";

interface Props {
  entry: Entry;
  layers: Layer[];
  view: View;
  open: boolean;
  picked: boolean;
  toggle: () => void;
}

function Cell({ text, kind }: { text: string; kind: string }) {
  return (
    <td class={kind} title={text}>
      {text}
    </td>
  );
}

/** A layer, or a block: closed, that shows its last layer's output and the totals of all of them. */
export function Row({ entry, layers, view, open, picked, toggle }: Props) {
  const isBlock = entry.children.length > 0;
  const span = <T,>(values: T[]) => (open ? [] : values.slice(entry.first, entry.last + 1));
  const total = (values: (number | null)[], format: typeof count) => (sum(values) ? format(sum(values)) : "");
  const shown = span(layers);
  const conditions = new Set(shown.map((layer) => layer.condition).filter(Boolean));
  const blamed = !open && holds(entry, view.blamed);
  const marks = [isBlock && "vs-block", blamed && `vs-blamed vs-${view.status}`, picked && "vs-picked"];
  return (
    <tr class={marks.filter(Boolean).join(" ")}>
      <th scope="row" class="vs-code" title={entry.name} style={{ paddingLeft: `${8 + 14 * entry.depth}px` }}>
        {blamed && (
          <span class="vs-sign" role="img" aria-label={view.status}>
            {SIGNS[view.status]}
          </span>
        )}
        {isBlock ? (
          <button type="button" aria-expanded={open} onClick={toggle}>
            {entry.name}
          </button>
        ) : (
          entry.name
        )}
      </th>
      <Cell
        kind="vs-kind"
        text={isBlock ? `${entry.last - entry.first + 1} layers` : layers[entry.last].kind}
      />
      <Cell kind="vs-code" text={open ? "" : layers[entry.last].formula} />
      <Cell kind="vs-code" text={open ? "" : view.shapes[entry.last]} />
      <Cell kind="vs-code" text={[...conditions].join("; ")} />
      <Cell
        kind="vs-number"
        text={total(
          shown.map((layer) => layer.parameters),
          count,
        )}
      />
      <Cell kind="vs-number" text={total(span(view.bytes), bytes)} />
      <Cell kind="vs-number" text={total(span(view.multiplyAdds), count)} />
    </tr>
  );
}
