import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { blocksOf, type Entry, holds, leaf, levelsThatFit, unfolded } from "./blocks";
import { type Column, columnsOf } from "./columns";
import { count, sum } from "./format";
import type { Layer, View } from "./protocol";
import { ConditionRow, INDENT, Row } from "./row";

const ROW_HEIGHT = 24;
const ROWS_IN_SIGHT = 13;
const SPARE_ROWS = 5;
const MOST_ROWS_UNFOLDED = 60;
/** In characters: a cell's padding, and the room for a sign before a name. */
const PADDING = 2.5;
const SIGN = 3;

const heightOf = (rows: number) => `${rows * ROW_HEIGHT}px`;

/** An entry's own line, or the one under it that gives its condition. */
interface Line {
  entry: Entry;
  condition?: string;
}

function linesOf(entry: Entry, layers: Layer[], open: boolean): Line[] {
  const own = open ? [] : layers.slice(entry.first, entry.last + 1);
  const condition = [...new Set(own.map((layer) => layer.condition).filter(Boolean))].join(", ");
  return condition ? [{ entry }, { entry, condition }] : [{ entry }];
}

function Heading({ column, sorted, sort }: { column: Column; sorted: boolean; sort: () => void }) {
  if (!column.costs) return <th class={column.style}>{column.heading}</th>;
  return (
    <th class={column.style} aria-sort={sorted ? "descending" : undefined}>
      <button type="button" title={sorted ? "Back to the model's order" : "Largest first"} onClick={sort}>
        {column.heading}
      </button>
    </th>
  );
}

interface Props {
  layers: Layer[];
  view: View;
  /** A layer to scroll to. A new object asks anew. */
  sought?: { layer: number };
  pick: (layer: number | null) => void;
}

export function LayerTable({ layers, view, sought, pick }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const blocks = useMemo(() => blocksOf(layers), [layers]);
  const columns = useMemo(() => columnsOf(layers, view), [layers, view]);
  const [topRow, setTopRow] = useState(0);
  const [isShifted, setShifted] = useState(false);
  const [filter, setFilter] = useState("");
  const [conditionsOnly, setConditionsOnly] = useState(false);
  const [sortedBy, setSortedBy] = useState("");
  const [openLevels, setOpenLevels] = useState(() => levelsThatFit(blocks, MOST_ROWS_UNFOLDED));
  const [toggled, setToggled] = useState<Record<string, boolean>>({});
  const isOpen = (entry: Entry) =>
    entry.children.length > 0 && (toggled[entry.key] ?? entry.depth < openLevels);

  const costs = columns.find((column) => column.heading === sortedBy)?.costs;
  const isFlat = !!filter || conditionsOnly || !!costs;
  const lines = useMemo(() => {
    const matches = ({ name, kind, condition }: Layer) =>
      `${name}\n${kind}`.toLowerCase().includes(filter.toLowerCase()) && (!conditionsOnly || condition);
    const entries = isFlat
      ? layers.flatMap((layer, index) => (matches(layer) || index === view.blamed ? leaf(layers, index) : []))
      : unfolded(blocks, isOpen);
    if (costs) entries.sort((a, b) => (costs[b.first] ?? 0) - (costs[a.first] ?? 0));
    return entries.flatMap((entry) => linesOf(entry, layers, isOpen(entry)));
  }, [blocks, filter, conditionsOnly, costs, openLevels, toggled, view.blamed]);
  const nameWidth = useMemo(
    () => lines.reduce((most, { entry }) => Math.max(most, entry.name.length + INDENT * entry.depth), 5),
    [lines],
  );

  const scrollTo = (row: number) => {
    if (!scroller.current) return;
    scroller.current.scrollTop = row * ROW_HEIGHT;
    setTopRow(Math.floor(scroller.current.scrollTop / ROW_HEIGHT));
  };
  // Showing a layer takes two passes: its blocks open, and then its row is there to scroll to.
  const [target, setTarget] = useState<number>();
  const reveal = (layer: number | null | undefined) => {
    if (typeof layer !== "number") return;
    const path = unfolded(blocks, (block) => holds(block, layer)).filter((entry) => holds(entry, layer));
    setToggled((before) => ({ ...before, ...Object.fromEntries(path.map((entry) => [entry.key, true])) }));
    setTarget(layer);
  };
  // A notebook draws an output before it attaches it, and detaches it again when it is out of sight.
  const [isAttached, setAttached] = useState(false);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setAttached(contentRect.height > 0));
    if (scroller.current) observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => scrollTo(topRow), [isAttached]);
  useLayoutEffect(() => scrollTo(0), [sortedBy]);
  useLayoutEffect(() => reveal(view.blamed), [view.blamed, costs, isFlat, isAttached]);
  useLayoutEffect(() => reveal(sought?.layer), [sought]);
  useLayoutEffect(() => {
    const row = lines.findIndex(({ entry }) => entry.key === `${target}`);
    setTarget(undefined);
    if (row >= 0) scrollTo(row - Math.floor(ROWS_IN_SIGHT / 3));
  }, [target]);

  const start = Math.max(Math.min(topRow, lines.length - ROWS_IN_SIGHT) - SPARE_ROWS, 0);
  const end = Math.min(start + ROWS_IN_SIGHT + 2 * SPARE_ROWS, lines.length);
  const foldAll = () => {
    setOpenLevels(openLevels === Infinity ? 0 : Infinity);
    setToggled({});
  };
  const line = ({ entry, condition }: Line) => {
    const open = isOpen(entry);
    const shared = { entry, columns, blame: !open && holds(entry, view.blamed) ? view.status : null };
    if (condition) return <ConditionRow key={`under ${entry.key}`} condition={condition} {...shared} />;
    const picked = entry.key === `${view.picked}`;
    const onClick = () =>
      entry.children.length
        ? setToggled({ ...toggled, [entry.key]: !open })
        : pick(picked ? null : entry.first);
    return <Row key={entry.key} open={open} picked={picked} onClick={onClick} {...shared} />;
  };

  return (
    <>
      <div class="vs-toolbar">
        <input
          type="search"
          aria-label="Filter layers"
          placeholder="Filter by name or kind"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <label>
          <input
            type="checkbox"
            checked={conditionsOnly}
            onChange={() => setConditionsOnly(!conditionsOnly)}
          />
          With a condition
        </label>
        {blocks.length < layers.length && !isFlat && (
          <button type="button" onClick={foldAll}>
            {openLevels === Infinity ? "Fold all" : "Unfold all"}
          </button>
        )}
        <span class="vs-quiet">
          {layers.length} layers, {count(sum(layers.map((layer) => layer.parameters)))} parameters
        </span>
      </div>
      <div
        class={isShifted ? "vs-scroller" : "vs-scroller vs-unshifted"}
        ref={scroller}
        style={{ maxHeight: heightOf(ROWS_IN_SIGHT + 1) }}
        onScroll={({ currentTarget: { scrollTop, scrollLeft } }) => {
          setTopRow(Math.floor(scrollTop / ROW_HEIGHT));
          setShifted(scrollLeft > 0);
        }}
      >
        <table aria-label="Layers" class="vs-code" style={{ "--vs-row": heightOf(1) }}>
          <colgroup>
            <col style={{ width: `min(${nameWidth + SIGN + PADDING}ch, 40cqw)` }} />
            {columns.map(({ heading, width }) => (
              <col key={heading} style={{ width: `${width + PADDING}ch` }} />
            ))}
          </colgroup>
          <thead>
            <tr>
              <th class="vs-name">Layer</th>
              {columns.map((column) => (
                <Heading
                  key={column.heading}
                  column={column}
                  sorted={column.heading === sortedBy}
                  sort={() => setSortedBy(column.heading === sortedBy ? "" : column.heading)}
                />
              ))}
            </tr>
          </thead>
          <tbody>
            <tr key="above" style={{ height: heightOf(start) }} />
            {lines.slice(start, end).map(line)}
            <tr key="below" style={{ height: heightOf(lines.length - end) }} />
          </tbody>
        </table>
        {lines.length === 0 && <p class="vs-quiet">No layer matches.</p>}
      </div>
    </>
  );
}
