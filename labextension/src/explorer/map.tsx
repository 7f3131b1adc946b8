import { useMemo, useState } from "preact/hooks";
import type { Sizes, Status, StatusMap } from "./protocol";

type Cell = [row: number, column: number];

const STATUSES: Status[] = ["ok", "suspect", "unknown", "fails"];
const ARROWS: Record<string, Cell> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};
/** A lone accepted size is a few pixels wide, so a click this many cells from one counts as on it. */
const SNAP = 2;

function area(map: StatusMap, status: Status): string {
  const run = new RegExp(`${status[0]}+`, "g");
  return map.rows
    .flatMap((row, y) => [...row.matchAll(run)].map((m) => `M${m.index} ${y}h${m[0].length}v1H${m.index}z`))
    .join("");
}

/** A dot on each accepted size with no other near it, which its own cell is too small to show. */
function loneSizes({ rows }: StatusMap): string {
  const around = (y: number, x: number) =>
    rows
      .slice(Math.max(y - SNAP, 0), y + SNAP + 1)
      .map((row) => row.slice(Math.max(x - SNAP, 0), x + SNAP + 1))
      .join("");
  const isLone = (near: string) => near.indexOf("o") === near.lastIndexOf("o");
  return rows
    .flatMap((row, y) =>
      [...row.matchAll(/(?<!o)o(?!o)/g)]
        .filter(({ index }) => isLone(around(y, index)))
        .map(({ index }) => `M${index + 0.5} ${y + 0.5}h0`),
    )
    .join("");
}

function snapped(map: StatusMap, [row, column]: Cell): Cell {
  let best: Cell = [row, column];
  let distance = Infinity;
  for (let y = row - SNAP; y <= row + SNAP; y++) {
    for (let x = column - SNAP; x <= column + SNAP; x++) {
      const here = Math.hypot(y - row, x - column);
      if (map.rows[y]?.[x] === "o" && here < distance) [best, distance] = [[y, x], here];
    }
  }
  return best;
}

interface Props {
  plane: [string, string];
  map: StatusMap;
  sizes: Sizes;
  jump: (sizes: Sizes) => void;
}

export function SizeMap({ plane: [down, across], map, sizes, jump }: Props) {
  const [id] = useState(() => `vs-${Math.random().toString(36).slice(2)}`);
  const [hovered, setHovered] = useState<Cell>();
  const areas = useMemo(() => STATUSES.map((status) => ({ status, path: area(map, status) })), [map]);
  const dots = useMemo(() => loneSizes(map), [map]);
  const side = map.rows.length;
  const [row, column] = [sizes[down] - map.top, sizes[across] - map.left];
  const fills: Record<Status, string> = {
    ok: "var(--vs-ok)",
    suspect: `url(#${id}stripes)`,
    unknown: `url(#${id}dots)`,
    fails: "var(--vs-wash)",
  };

  const go = ([y, x]: Cell) =>
    jump({ [down]: Math.max(map.top + y, 1), [across]: Math.max(map.left + x, 1) });
  const cellAt = (event: MouseEvent): Cell => {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    const cell = (part: number) => Math.min(Math.max(Math.floor(part * side), 0), side - 1);
    return snapped(map, [
      cell((event.clientY - box.top) / box.height),
      cell((event.clientX - box.left) / box.width),
    ]);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const move = ARROWS[event.key];
    if (!move) return;
    event.preventDefault();
    go([row + move[0], column + move[1]]);
  };

  return (
    <figure class="vs-map">
      <div class="vs-scale vs-across">
        <span>{map.left}</span>
        <b>{across}</b>
        <span>{map.left + side - 1}</span>
      </div>
      <div class="vs-scale vs-down">
        <span>{map.top}</span>
        <b>{down}</b>
        <span>{map.top + side - 1}</span>
      </div>
      <svg
        viewBox={`0 0 ${side} ${side}`}
        role="application"
        aria-label={`Map of sizes over ${down} and ${across}. Arrow keys move.`}
        tabindex={0}
        onClick={(event) => go(cellAt(event))}
        onMouseMove={(event) => setHovered(cellAt(event))}
        onMouseLeave={() => setHovered(undefined)}
        onKeyDown={onKeyDown}
      >
        <pattern id={`${id}stripes`} width={2} height={2} patternUnits="userSpaceOnUse">
          <path d="M-1 1L1-1M0 2L2 0M1 3L3 1" stroke="var(--vs-suspect)" stroke-width={0.6} />
        </pattern>
        <pattern id={`${id}dots`} width={2} height={2} patternUnits="userSpaceOnUse">
          <circle cx={1} cy={1} r={0.4} fill="var(--vs-unknown)" />
        </pattern>
        {areas.map(({ status, path }) => (
          <path key={status} class={`vs-area-${status}`} d={path} fill={fills[status]} />
        ))}
        <path class="vs-lone" d={dots} />
        <path class="vs-crosshair" d={`M0 ${row + 0.5}H${side}M${column + 0.5} 0V${side}`} />
        <circle class="vs-here" cx={column + 0.5} cy={row + 0.5} r={2} />
      </svg>
      <figcaption>
        {map.slice && <b>At {map.slice}</b>}
        {hovered
          ? `${down} = ${map.top + hovered[0]}, ${across} = ${map.left + hovered[1]}: ` +
            STATUSES.find((status) => status[0] === map.rows[hovered[0]][hovered[1]])
          : areas
              .filter(({ path }) => path)
              .map(({ status }) => (
                <span key={status}>
                  <svg viewBox="0 0 4 4" aria-hidden="true">
                    <rect class={`vs-area-${status}`} width={4} height={4} fill={fills[status]} />
                  </svg>
                  {status}
                </span>
              ))}
      </figcaption>
    </figure>
  );
}
