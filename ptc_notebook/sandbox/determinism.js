// The clock and Math.random, in forms that can be recorded and played back.

// A program may overwrite any built-in, so the runtime keeps its own copies of those that it needs.
const { apply, construct, defineProperty } = Reflect;
const { floor, imul } = Math;
const unbound = (function (method) { return Function.prototype.call.bind(method); });

const RealDate = Date;
const realNow = Date.now;
// A virtual clock must still move, or a program that waits by reading it would never end.
const VIRTUAL_READS_PER_MS = 1000;

const clock = {
  __proto__: null,
  tape: [], // [milliseconds, times read] pairs to play first
  position: 0,
  virtual: false, // Whether the real clock stays out of it once the tape has run out
  last: 0,
  virtualReads: 0,
  log: "",
  repeats: 0,
};

function nextReading() {
  if (clock.position < clock.tape.length) {
    const entry = clock.tape[clock.position];
    if (--entry[1] === 0) clock.position++;
    return entry[0];
  }
  if (!clock.virtual) return realNow();
  return ++clock.virtualReads % VIRTUAL_READS_PER_MS === 0 ? clock.last + 1 : clock.last;
}

const logRepeats = (function () {
  if (clock.repeats > 0) clock.log += `${clock.log && ","}[${clock.last},${clock.repeats}]`;
  clock.repeats = 0;
});

function moveClockTo(milliseconds) {
  if (milliseconds !== clock.last) logRepeats();
  clock.last = milliseconds;
}

function now() {
  moveClockTo(nextReading());
  clock.repeats++;
  return clock.last;
}

const takeClockLog = (function () {
  logRepeats();
  const log = clock.log;
  clock.log = "";
  return log;
});

RealDate.now = now;
globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
  __proto__: null,
  apply: () => new RealDate(now()).toString(),
  construct: (target, values, newTarget) => construct(target, values.length ? values : [now()], newTarget),
});

// A Weyl sequence through MurmurHash3's finaliser. Saved runs depend on these exact numbers.
let randomState = 0;

function random32() {
  let bits = (randomState = (randomState + 0x9e3779b9) | 0);
  bits = imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

Math.random = () => ((random32() >>> 5) * 2 ** 26 + (random32() >>> 6)) / 2 ** 53;

// The first three share memory or run foreign code. The rest show when garbage was collected.
for (const name of ["WebAssembly", "SharedArrayBuffer", "Atomics", "WeakRef", "FinalizationRegistry"]) {
  delete globalThis[name];
}
