"""Check for `missing-await`: a promise was emitted or used as a value, or the output did not wait for it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.observation import Observation, PromiseUse
from ptc_notebook.analysis.shapes import as_code
from ptc_notebook.analysis.syntax import Syntax, is_async, is_condition, method, part, text, walk
from ptc_notebook.record.text import shorten

if TYPE_CHECKING:
    from tree_sitter import Node

_USES = {
    "text": "turns it into JSON, which gives `{}`",
    "argument": "passes it to a tool, which gets `{}`",
    "value": "uses it as a value",
    "list": "uses it as an array",
}
_EMITS = re.compile(r"\b(text|image|console\.\w+)\b\s*[()]")
_LOOP = "`for (const item of list) { const result = await ...; }`"


def missing_awaits(observed: Observation) -> Iterator[Detected]:
    faults = [
        *(
            _misuse(observed.syntax, use)
            for use in observed.promises
            if (use.line or use.origin_line) and not _is_own(observed.syntax, use)
        )
    ]
    faults += [*_conditions(observed.syntax), *_left_running(observed)]
    yield from {fault.line: fault for fault in reversed(faults)}.values()  # The first on each line


def _is_own(syntax: Syntax, use: PromiseUse) -> bool:
    """Say whether the program put this field on its promises itself, as a pool of workers does."""
    targets = (part(assignment, "left") for assignment in syntax.all("assignment_expression"))
    marks = (text(part(target, "property")) for target in targets)
    read = syntax.read_at(use.key, use.line, use.column) if use.how == "field" else None
    return read is not None and syntax.guard(read) == "test" and use.key in marks


def _misuse(syntax: Syntax, use: PromiseUse) -> Detected:
    line, name = use.origin_line or use.line, use.origin_name
    if use.origin == "test":
        return Detected(
            line,
            f"Line {line} gives `{name}` a test that returns a promise, and a promise always counts as true. "
            "Get the results first, `const results = await Promise.all(list.map(...));`, "
            f"and `{name}` those.",
        )
    if use.origin == "map":
        made, fix = (
            f"`{name}` on line {line} gives promises",
            f"`await Promise.all({_list_on(syntax, line, name)}.{name}(...))`",
        )
    elif use.origin == "tool":
        call = next((c for c in syntax.tool_calls(line) if name in text(part(c, "function"))), None)
        code = _brief(call) if call else f"{as_code(name)}(...)"
        made = f"`{as_code(name)}` on line {line} gives a promise"
        field = f", and then read `result.{use.key}`" if use.key.isidentifier() else ""
        fix = f"`const result = await {code};` as a statement of its own{field}"
        if call and call.parent and call.parent.type == "variable_declarator":
            fix = f"`{_brief(part(call.parent, 'name'))} = await {code}`"
    elif use.origin == "combinator":
        made, fix = f"`Promise.{name}` on line {line} gives a promise", f"`await Promise.{name}(...)`"
    elif call := _unawaited_before(syntax, use.line):
        line = syntax.line(call)
        made, fix = f"`{_brief(call)}` on line {line} gives a promise", f"`await {_brief(call)}`"
    else:
        made, fix = (
            "An async function or `new Promise` gives a promise",
            f"`await` before it, or use a loop: {_LOOP}",
        )
    used = f"reads `{use.key}` of it, which gives undefined" if use.how == "field" else _USES[use.how]
    if use.origin == "map":
        used = re.sub(r"\bit\b", "each", used)
    user = "that line" if use.line == line else "the program" if not use.line else f"line {use.line}"
    tool = name if use.origin == "tool" else None
    return Detected(line or None, f"{made}, and {user} {used}. Write {fix}.", tool)


def _list_on(syntax: Syntax, line: int, name: str) -> str:
    callees = (part(call, "function") for call in syntax.calls_of(name))
    lists = (text(part(c, "object")) for c in callees if c and syntax.line(part(c, "property") or c) == line)
    return next((code for code in lists if 0 < len(code) <= 40 and "\n" not in code), "list")


def _brief(call: Node | None) -> str:
    code = " ".join(text(call).split())
    return code if len(code) <= 100 else f"{shorten(text(part(call, 'function')), 60)}(...)"


def _async_calls(syntax: Syntax) -> list[Node]:
    functions = syntax.async_functions()
    return [call for call in syntax.all("call_expression") if text(part(call, "function")) in functions]


def _unawaited_before(syntax: Syntax, line: int) -> Node | None:
    """Find the last call that could have made a promise, since V8 does not say which did."""
    waited = " ".join(text(node) for node in syntax.all("await_expression"))

    def is_loose(call: Node) -> bool:
        holder = call.parent
        if holder is not None and holder.type == "variable_declarator":
            name = re.escape(text(part(holder, "name")))
            return not re.search(rf"await\s+(Promise\.\w+\(\[?[\w\s,]*)?{name}\b", waited)
        handed_on = ("await_expression", "return_statement", "arrow_function", "expression_statement")
        return holder is not None and holder.type not in handed_on and text(call) not in waited

    loose = [call for call in _async_calls(syntax) if syntax.line(call) <= line and is_loose(call)]
    return max(loose, key=lambda call: call.start_byte, default=None)


def _conditions(syntax: Syntax) -> Iterator[Detected]:
    """Find promises that are tested for truth, which leaves no trace in a replay."""
    for call in (*syntax.tool_calls(), *_async_calls(syntax)):
        if is_condition(call):
            line, code = syntax.line(call), _brief(call)
            yield Detected(
                line, f"Line {line} tests `{code}`, a promise, which is always true. Write `await {code}`."
            )


def _left_running(observed: Observation) -> Iterator[Detected]:
    """Find work that nothing waits for, and that collects results after the output has gone."""
    steps = observed.replayed.steps
    ended = next((n for n, step in enumerate(steps) if "outstanding" in dict(step.unportable)), None)
    if ended is None or not observed.replayed.output or any(step.output for step in steps[ended + 1 :]):
        return
    syntax = observed.syntax
    functions = syntax.async_functions()
    for statement in syntax.all("expression_statement"):
        call = statement.named_children[0]
        if call.type != "call_expression" or not (arguments := part(call, "arguments")):
            continue
        line, callback = (
            syntax.line(part(part(call, "function"), "property") or call),
            arguments.named_child(0) if arguments.named_child_count else None,
        )
        if method(call) in ("forEach", "map") and is_async(callback):
            work, fix = callback, f"Write `await Promise.all(list.map(async ...))`, or {_LOOP}"
        elif method(call) == "then":
            work, fix = callback, "Put `await` before it"
        else:
            work, fix = functions.get(text(part(call, "function"))), f"Write `await {_brief(call)}`"
        if work is not None and _collects(work) and not _EMITS.search(text(work)):
            what = f"`{method(call) or text(part(call, 'function'))}` on line {line}"
            yield Detected(
                line, f"Nothing waits for {what}, so the output was emitted before its results came. {fix}."
            )


def _collects(work: Node) -> bool:
    changes = ("assignment_expression", "augmented_assignment_expression", "update_expression")
    return any(node.type in changes or method(node) in ("push", "set", "add") for node in walk(work))
