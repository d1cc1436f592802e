"""Check for `serial-calls` and `duplicate-call`: the program is right, but costs too much."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.observation import Observation
from ptc_notebook.analysis.shapes import as_code
from ptc_notebook.analysis.syntax import (
    FUNCTIONS,
    LOOPS,
    NAMES,
    Syntax,
    ancestors,
    inside,
    method,
    name_of,
    part,
    text,
    walk,
)
from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.events import CallFinished, CallStarted
from ptc_notebook.record.text import count

if TYPE_CHECKING:
    from tree_sitter import Node

_FEWEST_SERIAL = 4
_PAGING = re.compile(r"page(_?(n|no|num|number|index|token))?|offset|cursor|skip|start|after", re.IGNORECASE)
_ASSIGNMENTS = ("variable_declarator", "assignment_expression", "augmented_assignment_expression")
_MUTATORS = ("push", "unshift", "splice", "add", "set", "delete")


def serial_calls(observed: Observation) -> Iterator[Detected]:
    writers = observed.record.setup.writers
    by_site: dict[tuple[int, str], list[Call]] = defaultdict(list)
    for call in observed.replayed.calls:
        if call.line and call.tool not in writers:  # The order of writes may matter.
            by_site[call.line, call.tool].append(call)
    events = list(enumerate(observed.record.events))
    issued = {event.call_id: n for n, event in events if isinstance(event, CallStarted)}
    ended = {event.call_id: n for n, event in events if isinstance(event, CallFinished)}
    for (line, tool), calls in by_site.items():
        one_by_one = all(ended.get(a.id, len(events)) < issued[b.id] for a, b in pairwise(calls))
        if not one_by_one or len({call.arguments_json for call in calls}) < _FEWEST_SERIAL or _pages(calls):
            continue
        sites = [
            site
            for site in observed.syntax.tool_calls(line)
            if as_code(tool)[6:] in text(part(site, "function"))
        ]
        if sites and all(_is_independent(observed.syntax, site) for site in sites):
            yield Detected(
                line,
                f"Line {line} awaits {len(calls):,} independent calls of {tool} one by one. "
                f"On the hosted route that takes {len(calls):,} requests, where 1 would do. Write "
                f"`await Promise.all(list.map((item) => {as_code(tool)}({{...}})))`.",
                tool,
            )


def _pages(calls: list[Call]) -> bool:
    first, second = calls[0].arguments, calls[1].arguments
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return False
    return any(_PAGING.fullmatch(name) and first.get(name) != value for name, value in second.items())


def _is_independent(syntax: Syntax, call: Node, depth: int = 3) -> bool:
    """Say whether a call's arguments, and its loop's course, owe nothing to what is awaited."""
    around = list(takewhile(lambda node: node.type not in FUNCTIONS, ancestors(call)))
    loop = next((node for node in around if node.type in LOOPS), None)
    if loop is None:
        function = next((node for node in ancestors(call) if node.type in FUNCTIONS), None)
        callers = syntax.calls_of(name_of(function)) if function and depth else []
        if not callers or _depends(part(call, "arguments"), _awaited_names(function)):
            return False
        return all(not inside(c, function) and _is_independent(syntax, c, depth - 1) for c in callers)
    if re.search(r"\b(setTimeout|sleep|delay|wait)\(|^for\s+await\b", text(loop)):  # Slow on purpose
        return False
    awaited = _awaited_names(loop)
    if _uses(part(loop, "right"), awaited):  # An `await` there is over before the loop begins.
        return False
    steering = [part(loop, name) for name in ("condition", "increment")]
    steering += [part(call, "arguments"), *_conditions(call, loop)]
    for node in walk(loop):
        leaves = node.type in ("break_statement", "return_statement") and _leaves(node, loop)
        if leaves or (node.type == "continue_statement" and node.start_byte < call.start_byte):
            steering += _conditions(node, loop)
    return not any(_depends(node, awaited) for node in steering)


def _leaves(jump: Node, loop: Node) -> bool:
    stops = (
        FUNCTIONS if jump.type == "return_statement" or part(jump, "label") else (*LOOPS, "switch_statement")
    )
    return not any(node.type in stops for node in takewhile(lambda node: node != loop, ancestors(jump)))


def _conditions(node: Node, within: Node) -> list[Node | None]:
    between = takewhile(lambda outer: outer != within, ancestors(node))
    tests = (
        part(outer, "condition") or part(outer, "right" if outer.type in LOOPS else "") for outer in between
    )
    return [test for test in tests if test is not None and not inside(node, test)]


def _depends(node: Node | None, awaited: set[str]) -> bool:
    return any(inner.type == "await_expression" for inner in walk(node)) or _uses(node, awaited)


def _uses(node: Node | None, awaited: set[str]) -> bool:
    return any(
        used.startswith(name) or name.startswith(used) for used in _variables(node) for name in awaited
    )


def _variables(node: Node | None) -> set[str]:
    """Return each variable with its fields, as `item.sku.`, so that `item.stock` is another."""
    found = set()
    for inner in walk(node):
        if inner.type in NAMES:
            while inner != node and inner.parent and inner.parent.type == "member_expression":
                inner = inner.parent
            is_called = inner != node and part(inner.parent, "function") == inner
            found.add(text((is_called and part(inner, "object")) or inner).replace("?.", ".") + ".")
    return found


def _awaited_names(scope: Node | None) -> set[str]:
    """Return the variables that, within `scope`, take their value from something awaited."""
    flows: list[tuple[Node | None, list[Node | None]]] = []
    for node in walk(scope):
        assert scope is not None
        if node.type in (*_ASSIGNMENTS, "for_in_statement"):
            target, value = (
                part(node, "name") or part(node, "left"),
                part(node, "value") or part(node, "right"),
            )
        elif node.type == "call_expression" and method(node) in _MUTATORS:
            target, value = part(part(node, "function"), "object"), part(node, "arguments")
        elif node.type == "update_expression":
            target, value = part(node, "argument"), None
        else:
            continue
        while part(target, "index") is not None:
            target = part(target, "object")
        if node != scope:
            flows.append((target, [value, *_conditions(node, scope)]))
    awaited: set[str] = set()
    while (
        more := {
            n
            for target, sources in flows
            if any(_depends(s, awaited) for s in sources)
            for n in _variables(target)
        }
        - awaited
    ):
        awaited |= more
    return awaited


def duplicate_calls(observed: Observation) -> Iterator[Detected]:
    writers, writes = observed.record.setup.writers, 0
    same: dict[tuple[str, bytes, int], list[Call]] = defaultdict(list)
    for call in observed.replayed.calls:
        if call.status == "ok":  # Only a failed call is retried.
            is_write = call.tool in writers
            writes += is_write  # After a write, it is fair to read again.
            same[call.tool, canonical(call.arguments_json), 0 if is_write else writes].append(call)
    by_site: dict[tuple[int | None, str], list[list[Call]]] = defaultdict(list)
    for calls in same.values():
        if calls[1:] and (calls[0].tool in writers or len({call.result_json for call in calls}) == 1):
            by_site[calls[1].line, calls[1].tool].append(calls)
    for (line, tool), groups in by_site.items():
        first = min(groups, key=lambda calls: calls[0].arguments_json)[0]
        extra = count(sum(len(calls) - 1 for calls in groups), "call")
        start = f"Line {line} repeats" if line else "The program repeats"
        earlier = f" from line {first.line}" if first.line and first.line != line else ""
        cost = "so the write was made again" if tool in writers else f"with the same result: {extra} too many"
        fix = (
            "Keep the first result in a variable"
            if earlier
            else "Loop over `new Set(list)`, or keep results in a `Map`"
        )
        yield Detected(line, f"{start} `{first.label}`{earlier}, {cost}. {fix}.", tool)
