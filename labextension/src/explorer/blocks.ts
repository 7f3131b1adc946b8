import type { Layer } from "./protocol";

/** A line of the table: the layers from `first` to `last`, which are one layer unless it has children. */
export interface Entry {
  key: string;
  name: string;
  depth: number;
  first: number;
  last: number;
  children: Entry[];
}

const SMALLEST_BLOCK = 3;
const DEEPEST = 6;

/** `name` up to and including the first separator from `offset` on, if there is one. */
function prefixOf(name: string, offset: number): string | null {
  const end = name.slice(offset).search(/[/_]/);
  return end < 0 ? null : name.slice(0, offset + end + 1);
}

export function leaf(layers: Layer[], index: number, depth = 0): Entry {
  return { key: `${index}`, name: layers[index].name, depth, first: index, last: index, children: [] };
}

/** Neighbours whose names begin alike ("encoder/", "conv2_block1_") make a block. */
export function blocksOf(
  layers: Layer[],
  first = 0,
  last = layers.length - 1,
  offset = 0,
  depth = 0,
): Entry[] {
  const entries: Entry[] = [];
  for (let start = first; start <= last; ) {
    const prefix = depth < DEEPEST ? prefixOf(layers[start].name, offset) : null;
    let end = start;
    while (prefix && end < last && layers[end + 1].name.startsWith(prefix)) end++;
    if (!prefix || end - start + 1 < SMALLEST_BLOCK) {
      entries.push(leaf(layers, start++, depth));
      continue;
    }
    if (start === first && end === last) return blocksOf(layers, first, last, prefix.length, depth);
    const children = blocksOf(layers, start, end, prefix.length, depth + 1);
    entries.push({
      key: `${start}-${end}`,
      name: prefix.slice(0, -1),
      depth,
      first: start,
      last: end,
      children,
    });
    start = end + 1;
  }
  return entries;
}

export function unfolded(entries: Entry[], isOpen: (block: Entry) => boolean): Entry[] {
  return entries.flatMap((entry) => (isOpen(entry) ? [entry, ...unfolded(entry.children, isOpen)] : entry));
}

export function holds(entry: Entry, layer: number | null | undefined): boolean {
  return typeof layer === "number" && entry.first <= layer && layer <= entry.last;
}
