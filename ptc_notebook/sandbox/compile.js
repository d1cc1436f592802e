// Turns a program's text into a function, keeping every line where it was.
// All of this runs before the program does, so the built-ins can still be trusted.

const SOURCE_NAME = "program.js";
const AsyncFunction = (async () => {}).constructor;
const AsyncGeneratorFunction = async function* () {}.constructor;
const globalEval = eval;
// Bounds the search for the last statement, in characters compiled.
const MOST_COMPILED = 4e6;

// Throws unless `body` stands alone, so that it cannot close the function that it is put in.
const checkSyntax = (body, Kind = AsyncFunction) => new Kind(`"use strict";${body}`);

function compiles(body, Kind) {
  try {
    return Boolean(checkSyntax(body, Kind));
  } catch {
    return false;
  }
}

// V8 reports no unhandled rejection, so a closing `main();` or async IIFE is assigned to a setter
// that watches it. V8's own parser judges where that last statement begins.
function watchLastStatement(code) {
  if (!/\basync\b|\.then\b/.test(code)) return code;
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

// `yield` is legal only at the top level of a generator, and `@` only in a string or a comment.
function lineOfTopLevelReturn(code) {
  for (const { index } of [...code.matchAll(/\breturn\b/g)].reverse().slice(0, MOST_COMPILED / code.length)) {
    const withInstead = (word) => `${code.slice(0, index)}${word}${code.slice(index + "return".length)}`;
    if (compiles(withInstead("yield"), AsyncGeneratorFunction) && !compiles(withInstead("@"))) {
      return code.slice(0, index).split("\n").length;
    }
  }
  return null;
}

// The line of each tool that is called from only one, which saves a stack trace at every call.
// Any other mention of `tools` could pass a tool along, and then none is known.
function soleCallLines(code) {
  const lines = { __proto__: null };
  for (const [at, text] of code.split(/\r\n|[\n\r\u2028\u2029]/).entries()) {
    for (const [, name] of text.matchAll(/\btools\b(?:\.([\w$]+)\()?/g)) {
      if (name === undefined) return { __proto__: null };
      lines[name] = name in lines && lines[name] !== at + 1 ? null : at + 1;
    }
  }
  return lines;
}

// The function returns its argument unless the program returns first.
function compile(code) {
  checkSyntax(code);
  const body = watchLastStatement(code);
  return globalEval(`(async function (__ptc) {"use strict";${body}\n;return __ptc})\n//# sourceURL=${SOURCE_NAME}`);
}

// Has the same syntax error on the same line, and runs nothing if evaluated.
const uncompiled = (code) => `throw 0;(async function () {"use strict";${code}\n})`;
