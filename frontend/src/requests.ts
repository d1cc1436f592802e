// What the explorer may ask of the kernel. ptc_notebook/views/inspector.py answers.
import type { Call, Replay } from "./model";

export type Values = Pick<Call, "arguments" | "printed" | "detail">;

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export interface Edit {
  program: number;
  code: string;
  results: Record<number, string>;
}

/** Each kind of request has its arguments and its answer. */
export interface Requests {
  values: [{ number: number }, Values];
  result: [{ number: number }, string | null];
  fates: [{ number: number; replay: number | null }, Json];
  variable: [{ program: number; name: string; replayed: boolean }, string];
  search: [{ patterns: string[] }, number[][]];
  replay: [Edit, Replay];
  stop: [Record<string, never>, null];
  check: [{ program: number }, Replay];
  cell: [Edit, string];
  decide: [{ decisions: Record<string, boolean> }, null];
}

export type Ask = <Kind extends keyof Requests>(
  kind: Kind,
  given: Requests[Kind][0],
) => Promise<Requests[Kind][1]>;
