// A value becomes the rows of a tree. A long list is split into ranges, so few rows exist at a time.
import { escaped } from "./filter";
import type { Json } from "./requests";
import { count } from "./wording";

const RANGE = 100;
const SHORT_TEXT = 120;
export const MOST_MATCHES = 1000;

type Holder = Json[] | { [key: string]: Json };

export interface TreeNode {
  id: string;
  depth: number;
  label: string;
  value: Json;
  /** A range stands for some of the children of `value`. */
  range?: [from: number, to: number];
  fate: Json | undefined;
  /** Undefined for a node that cannot be opened. */
  open: boolean | undefined;
}

const keyLists = new WeakMap<object, string[]>();

export function isHolder(value: Json | undefined): value is Holder {
  return typeof value === "object" && value !== null;
}

function keysOf(value: object): string[] {
  const keys = keyLists.get(value) ?? Object.keys(value);
  keyLists.set(value, keys);
  return keys;
}

function lengthOf(value: Holder): number {
  return Array.isArray(value) ? value.length : keysOf(value).length;
}

function childOf(value: Json | undefined, key: string): Json | undefined {
  return isHolder(value) && Object.hasOwn(value, key) ? (value as Record<string, Json>)[key] : undefined;
}

/** A node's id is its position under each ancestor, as in `.0.3`. The way to `target` is opened. */
export function visibleNodes(
  root: Json,
  fates: Json,
  toggled: Map<string, boolean>,
  target: string,
): TreeNode[] {
  const nodes: TreeNode[] = [];

  function add(
    id: string,
    depth: number,
    label: string,
    value: Json,
    fate: Json | undefined,
    first: boolean,
  ) {
    const length = isHolder(value) ? lengthOf(value) : 0;
    const isLong = typeof value === "string" && (value.length > SHORT_TEXT || value.includes("\n"));
    const usual = depth === 0 || (first && length > 0 && length <= RANGE && depth < 4 && nodes.length < 40);
    const wanted = target.startsWith(`${id}.`) || (isLong && target === id);
    const open = length || isLong ? (toggled.get(id) ?? (usual || wanted)) : undefined;
    nodes.push({ id, depth, label, value, fate, open });
    if (open && isHolder(value)) addChildren(id, depth + 1, value, fate, 0, length);
  }

  function addChildren(
    id: string,
    depth: number,
    value: Holder,
    fate: Json | undefined,
    from: number,
    to: number,
  ) {
    let stride = 1;
    while (to - from > stride * RANGE) stride *= RANGE;
    const wanted = target.startsWith(`${id}.`) ? Number.parseInt(target.slice(id.length + 1), 10) : -1;
    for (let n = from; n < to; n += stride) {
      if (stride === 1) {
        const key = Array.isArray(value) ? String(n) : (keysOf(value)[n] as string);
        const inner = typeof fate === "string" ? fate : childOf(fate, key);
        add(`${id}.${n}`, depth, key, childOf(value, key) ?? null, inner, n === 0 || !Array.isArray(value));
        continue;
      }
      const end = Math.min(n + stride, to);
      const own = `${id}:${n}-${end}:${depth}`;
      const open = toggled.get(own) ?? (n <= wanted && wanted < end);
      nodes.push({
        id: own,
        depth,
        label: `${n} … ${end - 1}`,
        value,
        range: [n, end],
        fate: undefined,
        open,
      });
      if (open) addChildren(id, depth + 1, value, fate, n, end);
    }
  }

  add("", 0, "", root, fates, true);
  return nodes;
}

/** A place that holds the query: a node, and the offset in its value, or -1 for its key or the whole field. */
export interface Match {
  id: string;
  at: number;
}

/** Return each offset at which `text` holds `query`, in any case. */
export function offsetsOf(text: string, query: string, most: number): number[] {
  const offsets: number[] = [];
  for (const { index } of text.matchAll(new RegExp(escaped(query), "gi"))) {
    if (offsets.push(index) >= most) break;
  }
  return offsets;
}

/** Find `query` in keys, in values, and in fields as they are shown, such as `id: 12`. */
export function search(root: Json, query: string): Match[] {
  const wanted = query.toLowerCase();
  const found: Match[] = [];
  const path: number[] = [];
  function visit(key: string, value: Json) {
    const own = isHolder(value) ? "" : String(value);
    const offsets = own.toLowerCase().includes(wanted)
      ? offsetsOf(own, query, MOST_MATCHES - found.length)
      : [];
    const shown = !offsets.length && key && wanted.includes(":") ? `${key}: ${preview(value)}` : key;
    if (shown.toLowerCase().includes(wanted)) offsets.unshift(-1);
    for (const at of offsets) found.push({ id: path.map((n) => `.${n}`).join(""), at });
    if (!isHolder(value)) return;
    const keys = Array.isArray(value) ? [] : Object.keys(value);
    const children = Array.isArray(value) ? value : Object.values(value);
    for (let n = 0; n < children.length && found.length < MOST_MATCHES; n++) {
      path.push(n);
      visit(keys[n] ?? "", children[n] as Json);
      path.pop();
    }
  }
  if (wanted) visit("", root);
  return found;
}

/** Describe a value on one line. */
export function preview(value: Json, inner = false): string {
  if (Array.isArray(value)) return count(value.length, "item");
  if (typeof value === "string") {
    const most = inner ? 30 : SHORT_TEXT;
    return JSON.stringify(value.slice(0, most)) + (value.length > most ? "…" : "");
  }
  if (!isHolder(value)) return String(value);
  const keys = keysOf(value);
  if (inner) return count(keys.length, "field");
  const shown = keys.slice(0, 5).map((key) => `${key.slice(0, 40)}: ${preview(value[key] as Json, true)}`);
  return `{${[...shown, ...(keys.length > 5 ? ["…"] : [])].join(", ")}}`;
}

export function contentOf({ value, range }: TreeNode): Json {
  if (!range || !isHolder(value)) return value;
  return Array.isArray(value)
    ? value.slice(...range)
    : Object.fromEntries(Object.entries(value).slice(...range));
}

const FATE_BITS: Record<string, number> = { reached: 1, read: 2, untouched: 4 };
const fateBits = new WeakMap<object, number>();

function bitsOf(fate: Json | undefined): number {
  if (!isHolder(fate)) return FATE_BITS[String(fate)] ?? 0;
  let bits = fateBits.get(fate) ?? 0;
  if (!bits) for (const inner of Object.values(fate)) bits |= bitsOf(inner);
  fateBits.set(fate, bits);
  return bits;
}

/** Say what became of a field, or of the part of it that went furthest. */
export function describeFate(fate: Json | undefined): [words: string, tone: string] | undefined {
  const bits = bitsOf(fate);
  if (bits & 1) return [bits === 1 ? "reached the model" : "partly reached", "green"];
  if (bits & 2) return [bits === 2 ? "read" : "partly read", "blue"];
  return bits ? ["never touched", "grey"] : undefined;
}
