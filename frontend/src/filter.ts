import type { Row } from "./store";

const texts = new WeakMap<Row, string>();

export function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** A term's patterns. `id=12` also has an exact one, which 123 does not fit. */
export interface Term {
  loose: string;
  exact: string;
  /** The number of a call that the term also finds. */
  number?: number;
}

const NOTHING = "(?!)";
const NUMBERED = /(?:\bcall +#?|#)(\d+)(?!\S)/;
// A field may be written as any view shows it: id=12, id: 12 or "id": 12.
const FIELD = /"?([\w$.-]+)(?:=|"?: *)("[^"]*"?|[^\s",{}]+),?/;
const WORDS = new RegExp(`${NUMBERED.source}|${FIELD.source}|"([^"]*)"?|([^\\s"{}]+)`, "gi");

/** Split a query into terms. Python reads the patterns too, to search the values that were not sent whole. */
export function termsOf(query: string): Term[] {
  // A quoted phrase is whole, unless its closing quote ends a key.
  const pieces = query.split(/(?<!\S)("[^"]*\s[^"]*")(?!\S)/);
  return pieces.flatMap((piece, n) =>
    n % 2 ? [phrase(piece.slice(1, -1))] : [...piece.matchAll(WORDS)].map(termOf),
  );
}

function termOf([, number, key, value, quoted, word]: RegExpMatchArray): Term {
  if (number) return { loose: NOTHING, exact: NOTHING, number: Number(number) };
  if (key && value) return field(key, value);
  const plain = escaped(quoted ?? word ?? "");
  return { loose: plain, exact: plain, number: /^\d+$/.test(word ?? "") ? Number(word) : undefined };
}

function field(key: string, value: string): Term {
  const loose = `${escaped(key)}(?:=|"?: ?)"?${escaped(value.replaceAll('"', ""))}`;
  return { loose, exact: `[ "]${loose}(?:["},\\s]|$)` };
}

function phrase(text: string): Term {
  const [, key, value] = text.match(/^([\w$.-]+): (.+)$/) ?? [];
  return key && value ? field(key, value) : { loose: escaped(text), exact: escaped(text) };
}

function textOf(row: Row): string {
  let text = texts.get(row);
  if (text === undefined) {
    // The end of a value that was cut short could pass for a whole one.
    const values = row.whole ? [row.arguments, row.result, row.printed, row.detail] : [];
    text = [row.tool, row.state, row.brief, ...values].join(" ");
    texts.set(row, text);
  }
  return text;
}

export function patternsOf(terms: Term[]): string[] {
  return [...new Set(terms.flatMap((term) => [term.exact, term.loose]))];
}

/** `found` has the kernel's answer for each of `patternsOf(terms)`: the numbers of the calls that fit. */
export function matching(rows: Row[], terms: Term[], found: number[][] = []): Row[] {
  const patterns = patternsOf(terms);
  const fitting = (among: Row[], pattern: string) => {
    const expression = new RegExp(pattern, "i");
    const others = new Set(found[patterns.indexOf(pattern)]);
    return among.filter((row) => others.has(row.number) || expression.test(textOf(row)));
  };
  return terms.reduce((among, term) => {
    const exact = fitting(among, term.exact);
    const fits = exact.length || term.exact === term.loose ? exact : fitting(among, term.loose);
    const numbered = among.filter((row) => row.number === term.number);
    return numbered.length ? [...numbered, ...fits.filter((row) => row.number !== term.number)] : fits;
  }, rows);
}
