// Note where a program takes a promise for a value.
// An origin is how one was made, its line, and the tool or the method that made it.

const origins = new WeakMap();
const SPREAD = Symbol("spread");
let use = "text";

function misused(promise, how, key = "") {
  const [line, column] = site();
  const origin = origins.get(promise) ?? ["function", 0, ""];
  noteOnce(`promise ${origin} ${line}`, "promise", how, key, line, column, ...origin);
}

onMissing(Promise, (key, promise) => {
  if (!(promise instanceof RealPromise)) return;
  if (key === "toJSON") misused(promise, use);
  else if (key === Symbol.toPrimitive) misused(promise, "value");
  else if (key === Symbol.iterator) misused(promise, "list");
  else if (typeof key === "string") misused(promise, "field", key);
});

Promise.prototype.then = function (...values) {
  const next = Reflect.apply(then, this, values);
  if (origins.has(this)) origins.set(next, origins.get(this));
  return next;
};

for (const name of ["all", "allSettled", "race", "any"]) {
  wrap(Promise, name, (_, run) => {
    const promise = run();
    origins.set(promise, ["combinator", site()[0], name]);
    return promise;
  });
}

for (const name of ["keys", "values", "entries"]) {
  wrap(Object, name, ([value], run) => (value instanceof RealPromise && misused(value, "value"), run()));
}

for (const name of ["map", "flatMap"]) {
  wrap(Array.prototype, name, (_, run) => {
    const list = run();
    if (list[0] instanceof RealPromise) {
      const origin = ["map", site()[0], name];
      for (const promise of list) if (promise instanceof RealPromise) origins.set(promise, origin);
    }
    return list;
  });
}

for (const name of ["filter", "find", "findIndex", "findLast", "some", "every"]) {
  wrap(Array.prototype, name, ([test, self], run) => {
    if (typeof test !== "function") return run();
    const watchedTest = (...values) => {
      const verdict = Reflect.apply(test, self, values);
      // `promises.filter((p) => p)` asks only whether there is one.
      if (verdict instanceof RealPromise && verdict !== values[0]) {
        origins.set(verdict, ["test", 0, name]);
        misused(verdict, "test");
      }
      return verdict;
    };
    return run([watchedTest]);
  });
}
