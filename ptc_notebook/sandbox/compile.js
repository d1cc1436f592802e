// Turns a program's text into a function, keeping every line where it was.
// All of this runs before the program does, so the built-ins can still be trusted.

const SOURCE_NAME = "program.js";
const AsyncFunction = (async () => {}).constructor;
const globalEval = eval;
// Bounds the search for the last statement, in characters compiled.
const MOST_COMPILED = 4e6;

// Throws unless `body` stands alone, so that it cannot close the function that it is put in.
const checkSyntax = (function (body, Kind = AsyncFunction) {
  return new Kind(`"use strict";${body}`);
});

function compiles(body, Kind) {
  try {
    return Boolean(checkSyntax(body, Kind));
  } catch {
    return false;
  }
}

// `yield` is legal only at the top level of a generator, and `@` only in a string or a comment.
function lineOfTopLevelReturn(code) {
  const AsyncGeneratorFunction = async function* () {}.constructor;
  for (const { index } of [...code.matchAll(/\breturn\b/g)].reverse().slice(0, MOST_COMPILED / code.length)) {
    const withInstead = (word) => `${code.slice(0, index)}${word}${code.slice(index + "return".length)}`;
    if (compiles(withInstead("yield"), AsyncGeneratorFunction) && !compiles(withInstead("@"))) {
      return code.slice(0, index).split("\n").length;
    }
  }
  return null;
}

// The function returns its argument unless the program returns first.
const compile = (function (code) {
  checkSyntax(code);
  const body = promises ? promises.rewrite(code) : code;
  return globalEval(`(async function (__ptc) {"use strict";${body}\n;return __ptc})\n//# sourceURL=${SOURCE_NAME}`);
});

// Has the same syntax error on the same line, and runs nothing if evaluated.
const uncompiled = (code) => `throw 0;(async function () {"use strict";${code}\n})`;
