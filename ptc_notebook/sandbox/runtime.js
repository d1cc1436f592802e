// What a program sees, and the bridge that steps it. The worker joins this file to the other two.
//
// Once a program has started, no built-in can be trusted. So reports are built by joining strings,
// and the bridge is a value that only the worker holds, never a global. Any function call can overflow
// the stack, so a call or a timer is counted only after the last of them.
//
// Every program pays for compiling this. V8 compiles a function in parentheses as it first reads it, which
// costs half of reading it again later. So the functions that nearly every program needs are written that way.

const { parse, stringify } = JSON;
const { captureStackTrace } = Error;
const { set } = Reflect;
const RealPromise = Promise;
const RealString = String;
const RealError = Error;
const { isError } = Error;
const indexOf = unbound(String.prototype.indexOf);
const slice = unbound(String.prototype.slice);
const charCodeAt = unbound(String.prototype.charCodeAt);
const wellFormed = unbound(String.prototype.toWellFormed);
const search = unbound(RegExp.prototype.exec);
const withResolvers = unbound(Promise.withResolvers);
const toInteger = parseInt;
const quote = (function (text) { return stringify(wellFormed(text)); });
const append = (function (list, entry) { return list ? `${list},${entry}` : entry; });

const LONGEST_MESSAGE = 2000;
const MOST_SWALLOWED_STOPS = 100;
const DEEPEST_ARGUMENTS = 200;
// The kernel keeps every timer in the record, so each counts as a kilobyte of memory.
const TIMERS_PER_MB = 1024;

// Either would let a program run its own code in the middle of the bridge's.
defineProperty(RealError, "stackTraceLimit", { configurable: false });
defineProperty(RealError, "prepareStackTrace", { get() {}, set(_) {} });

let limits;
let code;
let probe = null; // Analysis can watch a replay through this; see Sandbox.start.
let promises = null; // See promises.js.
let failure = null;
let swallowedStops = 0;
let unfinished = 0; // The top level, and the promises watched on its behalf
let topLevelDone = false;
let outputBytes = -1; // The first text has no newline before it.
let callCount = 0;
let timerCount = 0;
let openCalls = 0;
let openTimers = 0;
const calls = { __proto__: null };
const timers = { __proto__: null };
const flagged = { __proto__: null };
const emptyReport = (function () {
  return { __proto__: null, calls: "", timers: "", cleared: "", output: "", images: "", flags: "" };
});
let report = emptyReport();

// A program can write its own stack traces.
const checkedLine = (line) => (typeof line === "number" && line >= 1 && line <= code.length ? floor(line) : null);

function lineIn(stack) {
  if (typeof stack !== "string") return null;
  const at = indexOf(stack, `${SOURCE_NAME}:`, indexOf(stack, "\n    at "));
  return at < 0 ? null : checkedLine(toInteger(slice(stack, at + SOURCE_NAME.length + 1, at + 24)));
}

function currentLine() {
  const site = { __proto__: null };
  captureStackTrace(site);
  return lineIn(site.stack);
}

// A stack trace is most of a call's cost, and nearly always the one frame above `callee` is enough.
function lineThatCalled(callee) {
  const site = { __proto__: null };
  const frames = RealError.stackTraceLimit;
  set(RealError, "stackTraceLimit", 1);
  try {
    captureStackTrace(site, callee);
  } finally {
    set(RealError, "stackTraceLimit", frames);
  }
  return lineIn(site.stack) ?? currentLine();
}

function flag(feature, line = currentLine) {
  if (flagged[feature]) return;
  flagged[feature] = true;
  const entry = `["${feature}",${checkedLine(line())}]`;
  report.flags = append(report.flags, entry);
}

function describe(kind, message, line) {
  return `{"kind":"${kind}","message":${quote(slice(message, 0, LONGEST_MESSAGE))},"line":${line}}`;
}

function failureOf(thrown, kind) {
  try {
    if (isError(thrown)) return describe(kind, `${thrown.name}: ${thrown.message}`, lineIn(thrown.stack));
    return describe(kind, `Uncaught ${render(thrown)}`, null);
  } catch {
    return describe(kind, "Uncaught value that cannot be shown", null);
  }
}

function fail(kind, message, line) {
  failure ??= describe(kind, message, line);
}

function failWith(thrown) {
  const described = failureOf(thrown, "exception"); // This runs the program's code, which may fail first.
  failure ??= described;
}

// Unwinds a program that has failed. One that keeps catching this is made to run out of memory,
// the only stop that JavaScript can cause and cannot catch.
function stop() {
  if (++swallowedStops > MOST_SWALLOWED_STOPS) for (let hoard = null; ; ) hoard = [hoard, [...RealString(1e20)]];
  throw new RealError("The program has been stopped");
}

function breach(limit) {
  fail("limit", limit, currentLine());
  stop();
}

// The first report of a failure is final, so nothing after it may be queued.
const stopIfFailed = (function () { if (failure !== null) stop(); });

const toJson = (function (value) {
  const json = stringify(value);
  return json === undefined || indexOf(json, "\\ud") < 0 ? json : withoutLoneSurrogates(json);
});

function withoutLoneSurrogates(json) {
  // Half a surrogate pair is the only thing that stringify writes as such an escape.
  const escapes = /\\\\|(\\ud[89a-f][0-9a-f]{2})/g;
  let mended = "";
  let from = 0;
  for (let found; (found = search(escapes, json)); from = escapes.lastIndex) {
    mended += slice(json, from, found.index) + (found[1] ? "\ufffd" : found[0]);
  }
  return mended + slice(json, from);
}

const render = (function (value) {
  probe?.emitting(value);
  return (typeof value === "object" ? toJson(value) : undefined) ?? RealString(value);
});

const utf8Length = (function (text) {
  let length = text.length;
  for (let at = 0; at < text.length; at++) {
    const unit = charCodeAt(text, at);
    if (unit > 0x7f) length += unit < 0x800 || (unit >= 0xd800 && unit < 0xe000) ? 1 : 2;
  }
  return length;
});

const emit = (function (list, text) {
  text = RealString(text);
  stopIfFailed();
  outputBytes += 1 + (text.length > limits.output_bytes ? text.length : utf8Length(wellFormed(text)));
  if (outputBytes > limits.output_bytes) breach("output_bytes");
  report[list] = append(report[list], quote(text));
});

globalThis.text = ((value) => emit("output", render(value)));

globalThis.image = (url) => {
  if (typeof url !== "string" || !search(/^data:image\/[\w.+-]+;base64,[A-Za-z0-9+/]*={0,2}$/, url)) {
    throw new TypeError('image() takes a data URL, such as "data:image/png;base64,..."');
  }
  emit("images", url);
};

for (const level of ["log", "info", "warn", "error", "debug", "table", "dir"]) {
  console[level] = (...values) => {
    flag("console");
    // As JSON an error is `{}`, which would hide what `.catch(console.error)` caught.
    emit("output", values.map((value) => (isError(value) ? RealString(value) : render(value))).join(" "));
  };
}

globalThis.setTimeout = (callback, delay = 0, ...values) => {
  if (typeof callback !== "function") throw new TypeError("setTimeout takes a function");
  delay = +delay;
  delay = delay > 0 && delay < 2 ** 31 ? floor(delay) : 0;
  stopIfFailed();
  flag("timer");
  if (timerCount >= limits.memory_mb * TIMERS_PER_MB) breach("memory_mb");
  report.timers = append(report.timers, `[${timerCount + 1},${delay}]`);
  const id = ++timerCount;
  timers[id] = { __proto__: null, callback, values, due: clock.last + delay };
  openTimers++;
  return id;
};

globalThis.clearTimeout = (id) => {
  if (typeof id !== "number" || !timers[id]) return;
  report.cleared = append(report.cleared, `${id}`);
  delete timers[id];
  openTimers--;
};

function isTooDeep(json) {
  for (let at = 0, depth = 0, quoted = false; at < json.length; at++) {
    const character = json[at];
    if (character === '"') quoted = !quoted;
    else if (quoted) at += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > DEEPEST_ARGUMENTS) return true;
  }
  return false;
}

const call = (function (callee, quotedName, knownLine, values = {}) {
  probe?.sending(values);
  const json = toJson(values) ?? "null";
  if (json.length > 2 * DEEPEST_ARGUMENTS && isTooDeep(json)) {
    throw new RangeError(`The arguments are nested over ${DEEPEST_ARGUMENTS} deep. Pass a flatter value`);
  }
  stopIfFailed();
  if (callCount >= limits.max_calls) breach("max_calls");
  const line = knownLine ?? lineThatCalled(callee);
  const { promise, resolve } = withResolvers(RealPromise);
  report.calls = append(report.calls, `[${quotedName},${quote(json)},${line}]`);
  const index = callCount++;
  calls[index] = { __proto__: null, resolve, line };
  openCalls++;
  return probe ? probe.promise(promise, index, line, quotedName) : promise;
});

function nearNames(name, names) {
  const pairs = (text) => new Set(Array.from(text, (_, at) => ` ${text.toLowerCase()}`.substr(at, 2)));
  const wanted = pairs(name);
  const likeness = (other) => wanted.intersection(pairs(other)).size / wanted.union(pairs(other)).size;
  return names.toSorted((a, b) => likeness(b) - likeness(a)).slice(0, 5);
}

function refuse(name, functions, refused) {
  // `await` and JSON.stringify look for the last two on any object.
  if (typeof name === "symbol" || name === "then" || name === "toJSON") return undefined;
  const reasons = { __proto__: null, ...refused };
  const near = nearNames(name, Object.keys(functions));
  const advice = near.length ? `Nearest tools: ${near.join(", ")}.` : "This program has no tools.";
  throw new TypeError(`tools.${name} ${reasons[name] ?? "is an unknown tool"}. ${advice}`);
}

const installTools = (function (callable, refused, soleLines) {
  const functions = { __proto__: null };
  const lines = { __proto__: null, ...soleLines };
  for (const [name, tool] of Object.entries(callable)) {
    const quotedName = quote(tool);
    const callee = (functions[name] = ((values) => call(callee, quotedName, lines[name], values)));
  }
  const get = (function (_, name) {
    return name in functions ? functions[name] : refuse(name, functions, refused);
  });
  globalThis.tools = new Proxy(Object.freeze(functions), { __proto__: null, get });
});

function installInputs(inputs) {
  defineProperty(globalThis, "inputs", { get: () => (flag("inputs"), inputs) });
}

const watch = (async function (promise) {
  unfinished++;
  try {
    await promise;
  } catch (thrown) {
    failWith(thrown);
  }
  unfinished--;
});

const watchIfPromise = (value) => value instanceof RealPromise && watch(value);

const runTopLevel = (async function (program) {
  const hooks = {
    __proto__: null,
    set watched(value) { watchIfPromise(value); },
    set tracked(value) { promises.track(value); },
  };
  const returned = await program(hooks);
  topLevelDone = true;
  if (returned === hooks) return;
  flag("return", () => lineOfTopLevelReturn(code));
  if (returned !== undefined) emit("output", render(returned));
});

const start = (function (setup) {
  ({ limits, code } = setup);
  ({ tape: clock.tape, virtual: clock.virtual, epoch_ms: clock.last, seed: randomState } = setup);
  installTools(setup.callable, setup.refused, setup.lines);
  if (setup.inputs) installInputs(setup.inputs);
  if (setup.calendars) globalEval(setup.calendars)({ now, unbound });
  else delete globalThis.Temporal, delete globalThis.Intl; // They would read the real clock.
  if (setup.promises) {
    const given = { code, tracks: setup.tracks, watch, failureOf, compiles, unbound, MOST_COMPILED };
    promises = globalEval(setup.promises)(given);
  }
  if (setup.probe) probe = globalEval(setup.probe)({ code, sourceName: SOURCE_NAME });
  let program;
  try {
    program = compile(code);
  } catch (error) {
    report.uncompiled = quote(uncompiled(code));
    return fail("syntax", `${error.name}: ${error.message}`, null);
  }
  probe?.compiled(program);
  watch(runTopLevel(program));
});

const settle = (function (results) {
  for (let at = 0; at < results.length; at += 2) {
    const index = results[at];
    const { resolve } = calls[index];
    delete calls[index];
    openCalls--;
    resolve(probe ? probe.result(results[at + 1], index) : results[at + 1]);
  }
});

function fire(id) {
  const { callback, values, due } = timers[id];
  delete timers[id];
  openTimers--;
  if (clock.virtual && due > clock.last) moveClockTo(due);
  watchIfPromise(apply(callback, undefined, values));
}

// `message` is the setup, a flat list of call positions and results, a timer's number, or null for the end.
const advance = (async function (message) {
  await null; // Leaves the worker's call first: V8 cannot survive stopping a program inside it.
  try {
    const input = parse(message);
    if (message[0] === "{") start(input);
    else if (message[0] === "[") settle(input);
    else if (input === null) probe.end();
    else fire(input);
  } catch (thrown) {
    failWith(thrown);
  }
});

function probeReport() {
  try {
    return stringify(probe.report());
  } catch {
    return "null";
  }
}

const takeReport = (function () {
  const waiting = openCalls + openTimers > 0;
  if (promises && !waiting) failure ??= promises.unhandled();
  if (unfinished > 0 && !waiting) fail("stalled", "", null);
  if (topLevelDone && openCalls > 0) for (const index in calls) flag("outstanding", () => calls[index].line);
  const done = failure !== null || !waiting;
  const taken = report;
  report = emptyReport();
  return (
    `{${taken.uncompiled ? `"uncompiled":${taken.uncompiled},` : ""}"done":${done},"failure":${failure},` +
    `"calls":[${taken.calls}],"timers":[${taken.timers}],"cleared":[${taken.cleared}],` +
    `"output":[${taken.output}],"images":[${taken.images}],"flags":[${taken.flags}],` +
    `"clock":[${takeClockLog()}],"probe":${probe ? probeReport() : null}}`
  );
});

// The worker passes a message as `this`, and the empty list as every call's arguments.
return [(function () { advance(this); }), takeReport, []];
