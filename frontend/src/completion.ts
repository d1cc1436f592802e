import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";
import type { SyntaxNode } from "@lezer/common";
import type { Tool } from "./model";

const WORD = /^[\w$]*$/;
const GLOBALS = ["tools", "text", "image", "Promise", "JSON", "Object", "Array", "Math"];

/** Complete the names of tools, their parameters, and the fields of their recorded results. */
export function completeFrom(tools: Tool[]) {
  return (context: CompletionContext): CompletionResult | null => {
    const node = syntaxTree(context.state).resolveInner(context.pos, -1);
    if (/String|Comment|RegExp|Number/.test(node.name)) return null;
    const from = context.matchBefore(/[\w$]*/)?.from ?? context.pos;
    const before = context.state.sliceDoc(0, from);
    const options = optionsAt(tools, before, node, (a, b) => context.state.sliceDoc(a, b));
    if (options) return { from, options, validFor: WORD };
    if (from === context.pos && !context.explicit) return null;
    return { from, options: GLOBALS.map((label) => ({ label, type: "variable" })), validFor: WORD };
  };
}

function optionsAt(
  tools: Tool[],
  before: string,
  node: SyntaxNode,
  read: (from: number, to: number) => string,
): Completion[] | undefined {
  const tail = before.slice(-300);
  if (/\btools\s*\.$/.test(tail)) {
    return tools.map(({ name, description, parameters }) => ({
      label: name,
      type: "function",
      detail: `({ ${parameters.map((parameter) => parameter.name).join(", ")} })`,
      info: description,
    }));
  }
  const member = tail.match(/(?:([\w$]+)(?:\[[^\]]*\])*|[)\]])\s*\??\.$/);
  if (member) return fieldsAfter(tools, member[1], before);
  if (!/[{,]\s*$/.test(tail)) return undefined;
  let literal: SyntaxNode | null = node;
  while (literal && literal.name !== "ObjectExpression") literal = literal.parent;
  const callee = literal?.parent?.name === "ArgList" ? literal.parent.prevSibling : null;
  const tool = callee && tools.find(({ name }) => read(callee.from, callee.to) === `tools.${name}`);
  return tool?.parameters.map(({ name, type, description }) => ({
    label: name,
    type: "property",
    detail: type,
    info: description,
  }));
}

/** The fields that the holder is known to have come alone. Where it is not known, every field is offered. */
function fieldsAfter(tools: Tool[], holder: string | undefined, before: string): Completion[] {
  const calls = [...before.matchAll(/([\w$]+)\s*=\s*await\s+tools\.([\w$]+)/g)];
  const source = calls.findLast((call) => call[1] === holder)?.[2];
  const all = tools.flatMap((tool) => tool.fields.map((path) => ({ tool: tool.name, path })));
  const known = all.filter(({ tool, path }) =>
    source ? tool === source && path.length === 1 : holder && path.at(-2) === holder,
  );
  const options = (known.length ? known : all).map(({ tool, path }) => ({
    label: path.at(-1) ?? "",
    type: "property",
    detail: [tool, ...path.slice(0, -1)].join("."),
  }));
  return options.filter(({ label }) => label && WORD.test(label));
}
