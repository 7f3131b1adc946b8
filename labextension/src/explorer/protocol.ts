/** The messages between the explorer and its kernel side, jupyter_varshape/ui/explorer.py. */

export type Sizes = Record<string, number>;
export type Status = "ok" | "suspect" | "fails" | "unknown";

export interface Axis {
  name: string;
  low: number;
  high: number;
  /** The first and last size of each run of accepted sizes. */
  runs: [number, number][];
}

export interface Layer {
  name: string;
  kind: string;
  formula: string;
  parameters: number;
  condition: string;
}

/** What is the same at every size. */
export interface Outline {
  axes: Axis[];
  /** The two axes that the map spans and the lock ties together. */
  plane: [string, string] | null;
  layers: Layer[];
  /** The class of the static table that the live one stands in for. */
  snapshot: string;
}

export interface StatusMap {
  top: number;
  left: number;
  /** A row for each size of the plane's first axis, and in it the first letter of each status. */
  rows: string[];
}

export interface Choice {
  sizes: Sizes;
  locked: boolean;
}

/** What depends on the size. The arrays have an entry for each layer. */
export interface View extends Choice {
  status: Status;
  headline: string;
  explanation: string;
  blamed: number | null;
  nearest: Sizes[];
  steps: Record<string, [previous: number | null, next: number | null]>;
  map: StatusMap | null;
  shapes: string[];
  bytes: (number | null)[];
  multiplyAdds: (number | null)[];
}

export type Request = { type: "open" } | ({ type: "show" } & Choice) | { type: "settle" };

export interface Reply {
  outline?: Outline;
  view?: View;
  error?: string;
}
