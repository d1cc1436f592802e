// Note what a program reads of its results.

// Only a name that the code spells out can be misspelt: any other is a lookup.
const spelt = new Map();
function isSpeltOut(key) {
  if (!spelt.has(key)) spelt.set(key, key !== "then" && key !== "toJSON" && code.includes(key));
  return spelt.get(key);
}

// A place stands for one path in all of a tool's results, with null for any index.

const toolOf = [];
const roots = new Map();
const primitives = new Map(); // From a string or a number to the place where it was last read
let placeCount = 0;

// A spot stands for one object or list in one result. `options.exact` asks for them, and they build a
// tree of what was read, which has an object for each value that was.
class Spot {
  constructor(parent, key) {
    Object.assign(this, { parent, key, inner: parent ? null : { __proto__: null } });
  }

  mark(key) {
    this.inner ??= this.parent.mark(this.key);
    return key === undefined ? this.inner : (this.inner[`${key}`.toWellFormed()] ??= { __proto__: null });
  }
}

const readByCall = new Spot(null);
const spots = new WeakMap();
const NUMERAL = /^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$/;
const isNumeral = (value) => typeof value === "string" && value.length < 50 && NUMERAL.test(value);

const orders = new Map((options.orders ?? []).map((order) => [stringify(order.toSorted()), order]));

class Place {
  constructor(tool, path) {
    Object.assign(this, { tool, path, id: placeCount++, read: false, inner: null, traces: null, listings: 0 });
  }

  at(key) {
    const inner = (this.inner ??= new Map());
    if (!inner.has(key)) inner.set(key, new Place(this.tool, [...this.path, key?.toWellFormed() ?? null]));
    return inner.get(key);
  }

  reading(value) {
    if (ended) return;
    if (!this.read) note("read", this.tool, this.path);
    this.read = true;
    if (typeof value !== "string" && typeof value !== "number") return;
    if (primitives.size > MOST_REMEMBERED) primitives.clear();
    primitives.set(value, this);
    if (isNumeral(value)) noteOnce("numeral", "numeral");
  }

  lacking(key, holder) {
    if (!isSpeltOut(key)) return;
    const traces = (this.traces ??= new Map());
    traces.set(key, (traces.get(key) ?? 0) + 1);
    if (traces.get(key) > MOST_TRACES_OF_A_KEY) return;
    const [line, column] = site();
    const type = isArray(holder) ? "array" : typeof holder;
    const present = type === "object" ? keys(holder).slice(0, MOST_KEYS_NOTED) : [];
    noteOnce(`${this.id} ${line}:${column} ${key}`, "absent", this.tool, this.path, key, line, column, type, present);
  }

  // A place is also the handler of each proxy that stands there.
  get(target, key) {
    const value = target[key];
    if (typeof key === "symbol") return value;
    if (options.exact && Object.hasOwn(target, key)) spots.get(target)?.mark(key);
    if (isArray(target)) {
      if (+key === +key) this.at(null).reading(value);
      else if (!(key in target)) this.lacking(key, target);
    } else if (Object.hasOwn(target, key)) this.at(key).reading(value);
    else if (!(key in target) && key !== "error") this.lacking(key, target);
    return value;
  }

  // `options.orders` lists keys in another order, to see whether the program depends on theirs.
  ownKeys(target) {
    const own = Reflect.ownKeys(target);
    const order = orders.size > 0 && !isArray(target) && orders.get(stringify(own.toSorted()));
    if (order && ++this.listings <= MOST_TRACES_OF_A_KEY) {
      const [line] = site();
      noteOnce(`listed ${this.id} ${line}`, "listed", line, this.tool);
    }
    return order || own;
  }

  has(target, key) {
    if (!isArray(target) && typeof key === "string" && Object.hasOwn(target, key)) {
      this.at(key).reading();
      spots.get(target)?.mark(key);
    }
    return key in target;
  }

  set(target, key, value) {
    if (typeof key === "string" && !isArray(target)) noteOnce(`set ${key}`, "written", key);
    return set(target, key, value);
  }
}

// Children are wrapped in place, because a proxy of a frozen object must give its very values.
function watched(value, place, spot) {
  if (typeof value !== "object" || value === null) return value;
  const wrapChild = (key, step) => {
    if (typeof value[key] === "object") value[key] = watched(value[key], place.at(step), spot && new Spot(spot, key));
  };
  if (isArray(value)) for (let n = 0; n < value.length; n++) wrapChild(n, null);
  else for (const key of keys(value)) wrapChild(key, key);
  if (spot) spots.set(value, spot);
  return new Proxy(value, place);
}

function watchedFailure(value, position, place, spot) {
  const checked = () => noteOnce(`checked ${position}`, "checked", position);
  return new Proxy(value, {
    get(target, key) {
      if (key === "error") checked(), place.at(key).reading(), spot?.mark(key);
      else if (typeof key === "string" && !(key in target) && isSpeltOut(key)) {
        const [line, column] = site();
        noteOnce(`blind ${position} ${line}:${column}`, "blind", position, key, line, column);
      }
      return target[key];
    },
    has: (target, key) => (checked(), key in target),
    getOwnPropertyDescriptor: (target, key) => (checked(), Reflect.getOwnPropertyDescriptor(target, key)),
  });
}

// Whatever a value's own prototype lacks is looked for here next.
function onMissing({ prototype }, report) {
  const beyond = new Proxy({}, {
    get(target, key, receiver) {
      if (!has(target, key)) report(key, receiver);
      return get(target, key, receiver);
    },
  });
  setPrototypeOf(prototype, beyond);
}

for (const kind of [String, Number]) {
  onMissing(kind, (key, value) => typeof key === "string" && +key !== +key && primitives.get(value)?.lacking(key, value));
}

// A tool that returns JSON as text has fields too.
JSON.parse = (text, reviver) => {
  const place = reviver ? undefined : primitives.get(text);
  return place?.path.length === 0 && typeof text === "string" ? watched(parse(text), place) : parse(text, reviver);
};
