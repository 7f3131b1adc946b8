import type { Entry } from "./blocks";
import type { Column } from "./columns";
import type { Status } from "./protocol";
import { SIGNS } from "./verdict";

export const INDENT = 2;

interface Props {
  entry: Entry;
  columns: Column[];
  open: boolean;
  picked: boolean;
  /** The verdict, if this row is to blame for it. */
  blame: Status | null;
  onClick: () => void;
}

export function Row({ entry, columns, open, picked, blame, onClick }: Props) {
  const isBlock = entry.children.length > 0;
  const marks = [isBlock && "vs-block", blame && `vs-blamed vs-${blame}`, picked && "vs-picked"];
  return (
    <tr class={marks.filter(Boolean).join(" ")} onClick={onClick}>
      <th scope="row" class="vs-name" style={{ paddingLeft: `${1 + INDENT * entry.depth}ch` }}>
        <button type="button" aria-expanded={isBlock ? open : undefined}>
          {blame && (
            <span class="vs-sign" role="img" aria-label={blame}>
              {SIGNS[blame]}
            </span>
          )}
          <span class="vs-keep-end" title={entry.name}>
            <bdi>{entry.name}</bdi>
          </span>
        </button>
      </th>
      {columns.map(({ heading, style, text }) => (
        <td key={heading} class={style}>
          {open ? "" : text(entry)}
        </td>
      ))}
    </tr>
  );
}

interface ConditionProps extends Pick<Props, "entry" | "columns" | "blame"> {
  condition: string;
}

/** A line of its own under the layer, as a condition is too long for a column. */
export function ConditionRow({ entry, columns, blame, condition }: ConditionProps) {
  return (
    <tr class={blame ? `vs-condition vs-breached vs-${blame}` : "vs-condition"}>
      <td colSpan={columns.length + 1}>
        <span title={condition} style={{ paddingLeft: `${1 + INDENT * (entry.depth + 1)}ch` }}>
          needs {condition}
        </span>
      </td>
    </tr>
  );
}
