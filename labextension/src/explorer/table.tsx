import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { blocksOf, type Entry, holds, leaf, unfolded } from "./blocks";
import { count, sum } from "./format";
import type { Layer, View } from "./protocol";
import { Row } from "./row";

const ROW_HEIGHT = 24;
const ROWS_IN_SIGHT = 13;
const SPARE_ROWS = 10;
const MOST_LAYERS_UNFOLDED = 60;
/** It takes what room the others leave. */
const CONDITION_COLUMN = 4;

const heightOf = (rows: number) => `${rows * ROW_HEIGHT}px`;

interface Props {
  layers: Layer[];
  view: View;
  picked?: { layer: number };
}

/** Column widths in characters. They are set ahead, as only the rows near the scroll position exist. */
function widthsOf(layers: Layer[], conditionsOnly: boolean): number[] {
  const widest = (text: (layer: Layer) => string, least: number, most: number) =>
    3 +
    Math.min(
      most,
      layers.reduce((width, layer) => Math.max(width, text(layer).length), least),
    );
  return [
    widest((layer) => layer.name, 8, 26) + 3,
    widest((layer) => layer.kind, 8, 18),
    widest((layer) => layer.formula, 8, 44),
    widest((layer) => layer.formula.replace(/[^,]+/g, "0000"), 8, 26),
    widest((layer) => layer.condition, 9, conditionsOnly ? 80 : 12),
    10,
    10,
    12,
  ];
}

export function LayerTable({ layers, view, picked }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [topRow, setTopRow] = useState(0);
  const [filter, setFilter] = useState("");
  const [conditionsOnly, setConditionsOnly] = useState(false);
  const [openByDefault, setOpenByDefault] = useState(layers.length <= MOST_LAYERS_UNFOLDED);
  const [toggled, setToggled] = useState<Record<string, boolean>>({});
  const blocks = useMemo(() => blocksOf(layers), [layers]);
  const widths = useMemo(() => widthsOf(layers, conditionsOnly), [layers, conditionsOnly]);
  const isOpen = (entry: Entry) => entry.children.length > 0 && (toggled[entry.key] ?? openByDefault);

  const entries = useMemo(() => {
    if (!filter && !conditionsOnly) return unfolded(blocks, isOpen);
    const matches = ({ name, kind, condition }: Layer) =>
      `${name}\n${kind}`.toLowerCase().includes(filter.toLowerCase()) && (!conditionsOnly || condition);
    return layers.flatMap((layer, index) => (matches(layer) ? leaf(layers, index) : []));
  }, [blocks, filter, conditionsOnly, openByDefault, toggled]);

  // Showing a layer takes two passes: its blocks open, and then its row is there to scroll to.
  const [target, setTarget] = useState<number>();
  const reveal = (layer: number | null | undefined) => {
    if (typeof layer !== "number") return;
    const path = unfolded(blocks, (block) => holds(block, layer)).filter((entry) => holds(entry, layer));
    setToggled((before) => ({ ...before, ...Object.fromEntries(path.map((entry) => [entry.key, true])) }));
    setTarget(layer);
  };
  useLayoutEffect(() => reveal(view.blamed), [view.blamed]);
  useLayoutEffect(() => reveal(picked?.layer), [picked]);
  useLayoutEffect(() => {
    const row = entries.findIndex((entry) => entry.key === `${target}`);
    setTarget(undefined);
    if (row < 0 || !scroller.current) return;
    scroller.current.scrollTop = (row - Math.floor(ROWS_IN_SIGHT / 2)) * ROW_HEIGHT;
    setTopRow(Math.floor(scroller.current.scrollTop / ROW_HEIGHT));
  }, [target]);

  const start = Math.max(Math.min(topRow, entries.length - ROWS_IN_SIGHT) - SPARE_ROWS, 0);
  const end = Math.min(start + ROWS_IN_SIGHT + 2 * SPARE_ROWS, entries.length);
  const foldAll = () => {
    setOpenByDefault(!openByDefault);
    setToggled({});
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
          Only layers with a condition
        </label>
        {blocks.length < layers.length && (
          <button type="button" onClick={foldAll}>
            {openByDefault ? "Fold all" : "Unfold all"}
          </button>
        )}
        <span class="vs-quiet">
          {layers.length} layers, {count(sum(layers.map((layer) => layer.parameters)))} parameters
        </span>
      </div>
      <div
        class="vs-scroller"
        ref={scroller}
        style={{ maxHeight: heightOf(ROWS_IN_SIGHT + 1) }}
        onScroll={(event) => setTopRow(Math.floor(event.currentTarget.scrollTop / ROW_HEIGHT))}
      >
        <table
          aria-label="Layers"
          class="vs-code"
          style={{ "--vs-row": heightOf(1), minWidth: `${sum(widths)}ch` }}
        >
          <colgroup>
            {widths.map((width, column) => (
              <col key={column} style={column === CONDITION_COLUMN ? {} : { width: `${width}ch` }} />
            ))}
          </colgroup>
          <thead>
            <tr>
              <th>Layer</th>
              <th>Kind</th>
              <th>Formula</th>
              <th>Shape</th>
              <th>Condition</th>
              <th class="vs-number">Params</th>
              <th class="vs-number">Memory</th>
              <th class="vs-number">Mult-adds</th>
            </tr>
          </thead>
          <tbody>
            <tr key="above" style={{ height: heightOf(start) }} />
            {entries.slice(start, end).map((entry) => (
              <Row
                key={entry.key}
                entry={entry}
                layers={layers}
                view={view}
                open={isOpen(entry)}
                picked={entry.key === `${picked?.layer}`}
                toggle={() => setToggled({ ...toggled, [entry.key]: !isOpen(entry) })}
              />
            ))}
            <tr key="below" style={{ height: heightOf(entries.length - end) }} />
          </tbody>
        </table>
        {entries.length === 0 && <p class="vs-quiet">No layer matches.</p>}
      </div>
    </>
  );
}
