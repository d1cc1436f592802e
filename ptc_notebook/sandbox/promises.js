// An optional part: it finds the errors that nothing awaits, which V8 does not report. See `parts.py`.
//
// A promise is "watched" if the program counts as unfinished until it settles, and fails as soon as it
// rejects. One that is only "tracked" fails the program at its end, unless something has handled it by then.

({ code, tracks, watch, failureOf, compiles, unbound, MOST_COMPILED }) => {
  const { apply, defineProperty, getOwnPropertyDescriptor } = Reflect;
  const RealPromise = Promise;
  const AsyncFunction = (async () => {}).constructor;
  const then = unbound(Promise.prototype.then);
  const rejections = { __proto__: null };
  let rejected = 0;
  Error.stackTraceLimit += 6; // The wrappers below must not push the program's own frame out of a trace.

  // A closing `main();` or async IIFE is assigned to a setter that watches it.
  // V8's own parser judges where that last statement begins.
  function watchLastStatement(code) {
    const starts = [...code.matchAll(/(?<=^|[;}\n])[ \t]*(?:void\s+)?(?=[\w$(])/g)].reverse();
    for (const start of starts.slice(0, MOST_COMPILED / code.length)) {
      const before = code.slice(0, start.index);
      const statement = code.slice(start.index + start[0].length);
      if (!compiles(before) || compiles(`${before} @`)) continue; // Inside a statement or a comment
      if (statement[0] === "(" && compiles(`${before}\n.x`)) continue; // A call split over two lines
      if (/^(async\s+function|function|class|await)\b/.test(statement)) return code;
      const watched = `${before} __ptc.watched = ${statement}`;
      return compiles(watched) ? watched : code;
    }
    return code;
  }

  // A call of one of the program's async functions is assigned to a setter that tracks it. An assignment
  // gives its value, so wherever one compiles it changes nothing else. A statement's `void` makes way for it.
  function trackCalls(code) {
    const declared = /\basync\s+(?:function\s+)?([\w$]+)\s*\(|([\w$]+)\s*[=:]\s*async\b/g;
    const names = new Set(Array.from(code.matchAll(declared), (found) => found[1] ?? found[2]));
    const voided = /(?:^|[;{})]|\belse\b|[\w\]"'`][ \t\r]*\n)\s*(?=(void\s+)(?:[\w$]+\.)*([\w$]+)\()/g;
    const named = /(?<![\w$.])(?=()(?:[\w$]+\??\.)*([\w$]+)\()(?<!\b(?:await|async|function)\s+)/g;
    const immediate = /(?:^|[;{])\s*(?=((?:void\s+)?)\(async\b)/g;
    const assigned = /=\s*(?=()\(async\b)/g;
    const calls = [voided, named, immediate, assigned]
      .flatMap((pattern) => [...code.matchAll(pattern)])
      .filter((found) => found[2] === undefined || names.has(found[2]))
      .map((found) => [found.index + found[0].length, found[1].length])
      .sort(([one], [other]) => other - one);
    for (const [at, skipped] of calls.slice(0, MOST_COMPILED / code.length)) {
      const withAt = (words) => `${code.slice(0, at)}${words}${code.slice(at + skipped)}`;
      // `@` compiles only in a string or a comment.
      if (!compiles(withAt("@")) && compiles(withAt("__ptc.tracked = "))) code = withAt("__ptc.tracked = ");
    }
    return code;
  }

  // Both `await` and `then` read a promise's `constructor`, so that read shows that it is handled.
  function track(value) {
    if (!(value instanceof RealPromise) || getOwnPropertyDescriptor(value, "constructor")) return value;
    const { constructor } = value;
    const state = { __proto__: null, handled: false, failure: null };
    then(value, undefined, (thrown) => {
      if (state.handled) return;
      state.failure = failureOf(thrown, "unawaited");
      rejections[rejected++] = state;
    });
    const get = () => ((state.handled = true), constructor);
    if (!defineProperty(value, "constructor", { __proto__: null, get, configurable: true })) state.handled = true;
    return value;
  }

  function wrap(holder, name, wrapper, mention = `\\.${name}\\b`) {
    if (!new RegExp(mention).test(code)) return;
    const original = holder[name];
    holder[name] = function (...values) {
      return wrapper(original, this, values);
    };
  }

  const trackResult = (original, self, values) => track(apply(original, self, values));

  function trackItems(original, self, values) {
    const list = apply(original, self, values);
    for (let at = 0; at < list.length; at++) track(list[at]);
    return list;
  }

  // These methods drop what their callback returns, or only test it.
  const trackCallback = (watchesAsync) => (original, self, values) => {
    const callback = values[0];
    const follow = watchesAsync && callback instanceof AsyncFunction ? watch : tracks && track;
    if (follow && typeof callback === "function") {
      values[0] = function (...given) {
        return follow(apply(callback, this, given));
      };
    }
    return apply(original, self, values);
  };

  for (const { prototype } of [Array, Map, Set]) wrap(prototype, "forEach", trackCallback(true));
  if (tracks) {
    for (const name of ["filter", "find", "findIndex", "some", "every", "reduce"]) {
      wrap(Array.prototype, name, trackCallback(false));
    }
    for (const name of ["map", "flatMap"]) wrap(Array.prototype, name, trackItems);
    wrap(Array, "from", trackItems);
    for (const name of ["all", "any", "race"]) wrap(Promise, name, trackResult);
    wrap(Promise.prototype, "then", trackResult, "\\.(then|catch|finally)\\b");
  }

  return {
    __proto__: null,
    track,
    rewrite: (code) => (tracks ? trackCalls(watchLastStatement(code)) : watchLastStatement(code)),
    // It runs inside the worker's call, so it touches nothing of the program's.
    unhandled() {
      for (let at = 0; at < rejected; at++) if (!rejections[at].handled) return rejections[at].failure;
      return null;
    },
  };
};
