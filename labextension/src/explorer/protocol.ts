/** The messages between the explorer and its kernel side, jupyter_varshape/ui/explorer.py. */

export type Sizes = Record<string, number>;
export type Status = "ok" | "suspect" | "fails" | "unknown";

export interface Slider {
  name: string;
  low: number;
  high: number;
  /** The first and last size of each run of accepted sizes. */
  runs: [number, number][];
  /** The axes that must equal this one, itself among them. */
  tied: string[];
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
  /** The two axes that the map spans and the lock ties together. */
  plane: [string, string] | null;
  layers: Layer[];
}

export interface StatusMap {
  top: number;
  left: number;
  /** A row for each size of the plane's first axis, and in it the first letter of each status. */
  rows: string[];
  /** The sizes of the other axes. */
  slice: string;
}

export interface Peak {
  amount: string;
  layer: number | null;
  warning: string;
}

/** The receptive field of a layer or of the outputs. */
export interface Field {
  /** For each axis, the input's length and the part of it that one position depends on. */
  spans: { length: number; size: number }[];
  text: string;
}

export interface Choice {
  sizes: Sizes;
  locked: boolean;
  /** The layer that was clicked. */
  picked: number | null;
}

/** What depends on the size. The arrays have an entry for each layer. */
export interface View extends Choice {
  status: Status;
  headline: string;
  explanation: string;
  blamed: number | null;
  nearest: Sizes[];
  sliders: Slider[];
  steps: Record<string, [previous: number | null, next: number | null]>;
  map: StatusMap | null;
  peak: Peak | null;
  field: Field | null;
  shapes: string[];
  fields: string[];
  bytes: (number | null)[];
  multiplyAdds: (number | null)[];
}

export type Request = { type: "open" } | ({ type: "show" } & Choice) | { type: "settle" };

export interface Reply {
  outline?: Outline;
  view?: View;
  error?: string;
}
