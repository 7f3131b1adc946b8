import type { Entry } from "./blocks";
import { bytes, count, sum } from "./format";
import type { Layer, View } from "./protocol";

export interface Column {
  heading: string;
  style: string;
  /** In characters. It is set ahead, as only the rows near the scroll position exist. */
  width: number;
  /** For a block, that is its last layer's output and the totals of all of them. */
  text: (entry: Entry) => string;
  /** Each layer's, in a column that sorts. */
  costs?: (number | null)[];
}

function widest(texts: string[], least: number): number {
  return texts.reduce((width, text) => Math.max(width, text.length), least);
}

function costColumn(heading: string, costs: (number | null)[], format: typeof count): Column {
  const text = ({ first, last }: Entry) => {
    const parts = costs.slice(first, last + 1);
    return sum(parts) && !parts.includes(null) ? format(sum(parts)) : "";
  };
  return { heading, style: "vs-number", width: Math.max(heading.length + 1, 7), text, costs };
}

function textColumn(heading: string, style: string, texts: string[], most: number): Column {
  const width = Math.min(widest(texts, heading.length), most);
  return { heading, style, width, text: ({ last }) => texts[last] };
}

/** The numbers come first, so that a narrow table shows them beside the names. */
export function columnsOf(layers: Layer[], view: View): Column[] {
  const each = <K extends keyof Layer>(key: K) => layers.map((layer) => layer[key]);
  const kinds = textColumn("Kind", "vs-kind", each("kind"), 24);
  return [
    textColumn("Shape", "vs-code", view.shapes, 32),
    costColumn("Memory", view.bytes, bytes),
    costColumn("Mult-adds", view.multiplyAdds, count),
    costColumn("Params", each("parameters"), count),
    textColumn("Field", "vs-number", view.fields, 20),
    textColumn("Formula", "vs-code", each("formula"), 48),
    {
      ...kinds,
      width: Math.max(kinds.width, 10),
      text: (entry) => (entry.children.length ? `${entry.last - entry.first + 1} layers` : kinds.text(entry)),
    },
  ];
}
