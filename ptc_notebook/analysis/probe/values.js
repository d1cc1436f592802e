// Note values that JSON empties, numbers that are used as text, and what variables held.

// JSON.stringify asks each object for `toJSON`, however deep it lies. A replacer may well convert it.
let hasReplacer = false;

wrap(JSON, "stringify", ([, replacer], run) => {
  const before = hasReplacer;
  hasReplacer = Boolean(replacer);
  try {
    return run();
  } finally {
    hasReplacer = before;
  }
});

for (const { name, prototype } of [Set, Map, Error, RegExp, Iterator]) {
  function toJSON(key) {
    const keepsMessage = name === "Error" && keys(this).includes("message");
    if (!hasReplacer && !keepsMessage) {
      const [line] = site();
      const held = name === "Error" ? `${this.name}: ${this.message}`.slice(0, 200) : (this.size ?? null);
      noteOnce(`lost ${name} ${line}`, "lost", name, line, `${key ?? ""}`, held, use);
    }
    return this;
  }
  defineProperty(prototype, "toJSON", { value: toJSON, writable: true, configurable: true });
}

const placeOfNumeral = (value) => (isNumeral(value) ? primitives.get(value) : undefined);
const COMPARISONS = { "<": (a, b) => a < b, ">": (a, b) => a > b, "<=": (a, b) => a <= b, ">=": (a, b) => a >= b };

// Two fields of digits, such as a year and a month, may be joined on purpose.
function isMistaken(left, sign, right) {
  const [first, second] = [placeOfNumeral(left), placeOfNumeral(right)];
  if (typeof left === "number" || typeof right === "number") return sign === "+" && (first ?? second);
  if (!isNumeral(left) || !isNumeral(right)) return false;
  const areAmounts = (first && first === second) || left.includes(".") || right.includes(".");
  const differs = sign === "+" || COMPARISONS[sign](left, right) !== COMPARISONS[sign](+left, +right);
  return areAmounts && differs && (second ?? first);
}

function checkOperands(line, sign, left, right) {
  const place = (typeof left === "string" || typeof right === "string") && isMistaken(left, sign, right);
  if (place) noteOnce(`operands ${line}`, "operands", line, sign, left, right, place.tool, place.path);
  return right;
}

provide("__ptcRight", checkOperands);
provide("__ptcOperate", (line, sign, left, right) => {
  checkOperands(line, sign, left, right);
  return sign === "+" ? left + right : COMPARISONS[sign](left, right);
});

let variables = [];
provide("__ptcVariables", (...getters) => (variables = getters));

const LONGEST_SUMMARY = 60;
const counted = (number, noun) => `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

function summary(value, isInner = false) {
  if (typeof value === "string") return value.length > LONGEST_SUMMARY ? counted(value.length, "character") : stringify(value);
  if (typeof value === "function") return "function";
  if (typeof value !== "object" || value === null) return String(value);
  if (isArray(value)) return counted(value.length, "item");
  if (value instanceof RealPromise) return "promise";
  if (value instanceof Set || value instanceof Map) return `${value[Symbol.toStringTag]} of ${counted(value.size, "item")}`;
  if (value instanceof Error || value instanceof RegExp) return String(value).slice(0, LONGEST_SUMMARY);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  const names = keys(value);
  const inline = !isInner && names.length <= 4 && names.map((name) => `${name}: ${summary(value[name], true)}`).join(", ");
  return inline && inline.length <= LONGEST_SUMMARY ? `{ ${inline} }` : counted(names.length, "field");
}

function plain(_, value) {
  if (typeof value === "string") return value.toWellFormed();
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return [...value.keys()].some((key) => typeof key === "object") ? [...value] : Object.fromEntries(value);
  if (value instanceof Error) return String(value);
  const fits = typeof value === "object" ? !(value instanceof RealPromise || value instanceof RegExp) : Number.isFinite(value);
  return fits || typeof value === "boolean" ? value : summary(value);
}

function asJson(value) {
  try {
    return stringify(value, plain);
  } catch (error) {
    return stringify(`This value has no JSON form: ${error.message.split("\n")[0]}.`);
  }
}

function noteVariables() {
  for (let position = 0; position < variables.length; position++) {
    try {
      const value = variables[position]();
      note("variable", position, summary(value), options.values ? asJson(value) : null);
    } catch {
      // The program ended before it reached the declaration.
    }
  }
}
