import type { Layer } from "./protocol";

/** A line of the table: the layers from `first` to `last`, which are one layer unless it has children. */
export interface Entry {
  key: string;
  /** Without what the blocks round it say already. */
  name: string;
  depth: number;
  first: number;
  last: number;
  children: Entry[];
}

const SMALLEST_BLOCK = 3;
const DEEPEST = 6;
const SCOPE = /^[^/]+\//;
/** A word, and with it a number that stands alone, as in "block_1_". */
const WORD = /^[^/_]*[^/_\d]_\d+_|^[^/_]*\p{L}[^/_]*_/u;

export function leaf(layers: Layer[], index: number, depth = 0, offset = 0): Entry {
  const name = layers[index].name.slice(offset);
  return { key: `${index}`, name, depth, first: index, last: index, children: [] };
}

/** "ge_lu" and "ge_lu_1" are copies of one layer, and so are "conv2d_1" and "conv2d_2". */
function areParts(names: string[]): boolean {
  const stems = names.map((name) => name.replace(/[_\d]+$/, ""));
  return new Set(stems).size > 1 && stems.every((stem) => /\p{L}/u.test(stem));
}

/** The neighbours from `start` on whose names begin alike, as "encoder/" or "conv2_block1_". */
function blockAt(layers: Layer[], start: number, last: number, offset: number) {
  for (const pattern of [SCOPE, WORD]) {
    const word = layers[start].name.slice(offset).match(pattern)?.[0];
    if (!word) continue;
    const rests: string[] = [];
    for (let at = start; at <= last && layers[at].name.startsWith(word, offset); at++)
      rests.push(layers[at].name.slice(offset + word.length));
    if (rests.length >= SMALLEST_BLOCK && (pattern === SCOPE || areParts(rests)))
      return { word, end: start + rests.length - 1 };
  }
}

export function blocksOf(
  layers: Layer[],
  first = 0,
  last = layers.length - 1,
  offset = 0,
  depth = 0,
): Entry[] {
  const entries: Entry[] = [];
  for (let start = first; start <= last; ) {
    const block = depth < DEEPEST && blockAt(layers, start, last, offset);
    if (!block) {
      entries.push(leaf(layers, start++, depth, offset));
      continue;
    }
    const { end } = block;
    let { word } = block;
    // A block that holds only another is one with it.
    for (let inner = blockAt(layers, start, end, offset + word.length); inner?.end === end; ) {
      word += inner.word;
      inner = blockAt(layers, start, end, offset + word.length);
    }
    const children = blocksOf(layers, start, end, offset + word.length, depth + 1);
    entries.push({
      key: `${start}-${end}`,
      name: word.slice(0, -1),
      depth,
      first: start,
      last: end,
      children,
    });
    start = end + 1;
  }
  return entries;
}

/** How many levels of blocks can be open in this many rows. */
export function levelsThatFit(entries: Entry[], rows: number): number {
  let levels = 0;
  while (levels < DEEPEST && unfolded(entries, (block) => block.depth <= levels).length <= rows) levels++;
  return levels < DEEPEST ? levels : Infinity;
}

export function unfolded(entries: Entry[], isOpen: (block: Entry) => boolean): Entry[] {
  return entries.flatMap((entry) => (isOpen(entry) ? [entry, ...unfolded(entry.children, isOpen)] : entry));
}

export function holds(entry: Entry, layer: number | null | undefined): boolean {
  return typeof layer === "number" && entry.first <= layer && layer <= entry.last;
}
