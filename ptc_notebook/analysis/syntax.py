"""Read a program's syntax tree, which says what the code meant by what a replay saw."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

FUNCTIONS = ("arrow_function", "function_expression", "function_declaration", "method_definition")
LOOPS = ("for_statement", "for_in_statement", "while_statement", "do_statement")
NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_NOTHING = ("undefined", "null")
_LITERALS = ("string", "template_string", "true", "false", "object", *_NOTHING)
_LINE_END = re.compile("\r\n|\n|\r|\u2028|\u2029".encode())

Guard = Literal["test", "default", "number default", "list default", "alternative"]
"""A guard allows for an absent field: `if (r.a)`, or `r.a ??` with `""`, `0`, `[]` or `r.b`."""


@cache
def _javascript() -> Language:
    import tree_sitter
    import tree_sitter_javascript

    return tree_sitter.Language(tree_sitter_javascript.language())


_TRACKING = "__ptc.tracked = "
_BLANK = "\f" * len(_TRACKING)
"""The runtime puts the first before a call (promises.js). White space in its place keeps V8's columns."""


def text(node: Node | None) -> str:
    return (node.text or b"").decode().replace(_BLANK, "") if node else ""


def part(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def walk(node: Node | None) -> Iterator[Node]:
    stack = [node] if node else []
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.named_children))


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)


def inside(node: Node, outer: Node | None) -> bool:
    return outer is not None and outer.start_byte <= node.start_byte and node.end_byte <= outer.end_byte


def operator(node: Node | None) -> str:
    return text(part(node, "operator"))


def method(call: Node) -> str:
    """Return `map` for `list.map(f)`."""
    return text(part(part(call, "function"), "property"))


def is_async(node: Node | None) -> bool:
    return node is not None and node.type in FUNCTIONS and any(c.type == "async" for c in node.children)


def name_of(function: Node) -> str:
    holder = function.parent
    return text(part(holder if holder and holder.type == "variable_declarator" else function, "name"))


def _in_context(node: Node) -> tuple[Node, Node]:
    """Return `node` with any brackets or `await` round it, and the node that holds that."""
    while node.parent and node.parent.type in ("parenthesized_expression", "await_expression"):
        node = node.parent
    return node, node.parent or node


def is_condition(node: Node) -> bool:
    """Say whether only the truth of a node's value is used."""
    holder = node.parent
    if holder is None:
        return False
    if part(holder, "condition") == node or operator(holder) == "!":
        return True
    return (holder.type == "parenthesized_expression" or operator(holder) in ("&&", "||")) and is_condition(
        holder
    )


class Syntax:
    def __init__(self, source: str) -> None:
        from tree_sitter import Parser

        self._source = source.replace(_TRACKING, _BLANK).encode()
        self._tree = Parser(_javascript()).parse(self._source)
        self.root = self._tree.root_node
        self._line_starts = [0, *(end.end() for end in _LINE_END.finditer(self._source))]
        self._nodes: dict[str, list[Node]] = defaultdict(list)
        self.read_at = cache(self._read_at)
        for node in walk(self.root):
            self._nodes[node.type].append(node)

    def all(self, *types: str) -> list[Node]:
        return [node for kind in types for node in self._nodes[kind]]

    def line(self, node: Node) -> int:
        return bisect.bisect(self._line_starts, node.start_byte)

    def _column(self, node: Node) -> int:
        before = self._source[self._line_starts[self.line(node) - 1] : node.start_byte]
        return len(before.decode().encode("utf-16-le")) // 2 + 1

    def _read_at(self, key: str, line: int, column: int) -> Node | None:
        """Find the nearest code that reads `key` by name. A computed lookup gives None."""
        found: list[tuple[Node, Node]] = []
        for name in self.all(
            "property_identifier", "shorthand_property_identifier_pattern", "string", "number"
        ):
            holder = name.parent
            if holder is None or self.line(name) != line or text(name).strip("\"'") != key:
                continue
            if name.type == "shorthand_property_identifier_pattern":
                found.append((name, name))
            elif name in (part(holder, "property"), part(holder, "index")) or holder.type == "pair_pattern":
                found.append((name, holder))
        return min(found, key=lambda pair: abs(self._column(pair[0]) - column))[1] if found else None

    def guard(self, read: Node, follow: bool = True) -> Guard | None:
        """Say how the code allows for `read` being undefined, there or through a variable."""
        if read.type == "pair_pattern":
            read = part(read, "value") or read
        node, holder = _in_context(read)
        for pattern in (node, holder):
            if pattern.type in ("assignment_pattern", "object_assignment_pattern"):
                return _default(part(pattern, "right"))
        if operator(holder) in ("??", "||", "??=", "||="):
            if part(holder, "left") == node:
                return _default(part(holder, "right"))
            return self.guard(holder)
        if is_condition(node) or operator(holder) in ("typeof", "&&", "instanceof"):
            return "test"
        if operator(holder) in ("==", "===", "!=", "!=="):
            # One of several signs, as in `!page.next || page.done === true`, may well be absent.
            signs = (*_NOTHING, "true", "false") if operator(holder.parent) == "||" else _NOTHING
            return "test" if any(side.type in signs for side in holder.named_children) else None
        mapped = holder.parent and holder.parent.parent and holder.parent.parent.parent
        if holder.type == "arrow_function" and mapped and text(mapped.parent).endswith(".filter(Boolean)"):
            return "test"
        if part(holder, "optional_chain") is not None and holder.named_children[0] == node:
            whole = self.guard(holder, follow)
            return "default" if whole in (None, "test") else whole
        if holder.type == "spread_element" and holder.parent and holder.parent.type == "object":
            return "default"
        if holder.type == "arguments" and re.search(
            r"\.is[A-Z]\w*$|^Boolean$", text(part(holder.parent, "function"))
        ):
            return "test"
        return self._guard_of_variable(node, holder) if follow else None

    def _guard_of_variable(self, node: Node, holder: Node) -> Guard | None:
        if holder.type in ("object_pattern", "pair_pattern"):
            variable = text(node)
        elif holder.type in ("variable_declarator", "assignment_expression"):
            variable = text(part(holder, "name") or part(holder, "left"))
        else:
            return None
        uses = (use for use in self.all("identifier") if text(use) == variable and use != node)
        return next(filter(None, (self.guard(use, follow=False) for use in uses)), None)

    def alternatives(self, read: Node) -> set[str]:
        """Return the fields that are tried before `read`, as `a` is in `r.a ?? r.b`."""
        node, holder = _in_context(read)
        if operator(holder) not in ("??", "||") or part(holder, "right") != node:
            return set()
        return {text(n) for n in walk(part(holder, "left")) if n.type == "property_identifier"}

    def tool_calls(self, line: int | None = None) -> list[Node]:
        """List each `tools.name(...)`, or those that V8 would place on `line`."""
        found = []
        for call in self.all("call_expression"):
            callee = part(call, "function")
            if callee is not None and text(part(callee, "object")) == "tools":
                found.append(call)
        if line is None:
            return found
        return [c for c in found if self.line(c) <= line <= self.line(part(c, "arguments") or c)]

    def calls_of(self, name: str) -> list[Node]:
        calls = self.all("call_expression")
        return [call for call in calls if name and name in (text(part(call, "function")), method(call))]

    def async_functions(self) -> dict[str, Node]:
        """Map names to async functions, less any name that a plain function has too."""
        plain = {"", *(name_of(node) for node in self.all(*FUNCTIONS) if not is_async(node))}
        return {name_of(node): node for node in self.all(*FUNCTIONS) if name_of(node) not in plain}


def _default(value: Node | None) -> Guard:
    if value is not None and value.type in ("number", "array"):
        return "number default" if value.type == "number" else "list default"
    is_constant = value is not None and (value.type in _LITERALS or text(value) in ("Infinity", "NaN", "-1"))
    return "default" if is_constant else "alternative"
