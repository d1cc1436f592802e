"""Rewrite a program so that the probe can see into it. Every line stays where it was."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ptc_notebook.analysis.syntax import Syntax, operator, part, text, walk
from ptc_notebook.sandbox.session import split_fence

if TYPE_CHECKING:
    from tree_sitter import Node

_SIGNS = ("+", "<", ">", "<=", ">=")
_TEXT_LITERALS = ("string", "template_string")
_SIDE_EFFECTS = ("call_expression", "new_expression", "update_expression", "await_expression", "assignment")


def exposing_variables(code: str) -> tuple[str, list[tuple[str, int]]]:
    """Return code that lets the probe read its top-level variables, and the name and line of each."""
    opening, body, closing = split_fence(code)
    syntax = Syntax("\n" * opening.count("\n") + body)
    declared = [
        (text(name), syntax.line(name))
        for statement in syntax.root.named_children
        if statement.type in ("lexical_declaration", "variable_declaration")
        for declarator in statement.named_children
        for name in _bound_names(part(declarator, "name"))
    ]
    getters = ",".join(f"()=>{name}" for name, _ in declared)
    return (f"{opening}__ptcVariables({getters});{body}{closing}" if declared else code), declared


def _bound_names(pattern: Node | None) -> Iterator[Node]:
    if pattern is None:
        return
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        yield pattern
    elif inner := part(pattern, "left") or part(pattern, "value"):  # It has a default, or a new name.
        yield from _bound_names(inner)
    else:
        for child in pattern.named_children:
            yield from _bound_names(child)


def exposing_operands(code: str) -> str:
    """Return code that shows the probe both sides of each addition and comparison of two variables."""
    opening, body, closing = split_fence(code)
    source = "\n" * opening.count("\n") + body
    syntax = Syntax(source)
    edits: list[tuple[int, int, str]] = []  # An outer node comes first, and sorting keeps that order.
    for node in walk(syntax.root):
        left, sign, right = (part(node, name) for name in ("left", "operator", "right"))
        if not (left and sign and right) or left.type in _TEXT_LITERALS or right.type in _TEXT_LITERALS:
            continue
        line = syntax.line(sign)
        # A number is compared with digits as a number.
        if operator(node) == "+" or (operator(node) in _SIGNS and "number" not in (left.type, right.type)):
            edits.append((node.start_byte, node.start_byte, f' __ptcOperate({line},"{operator(node)}",'))
            edits.append((sign.start_byte, sign.end_byte, ","))
        elif operator(node) == "+=" and _can_be_read_twice(left):
            edits.append((sign.start_byte, sign.end_byte, f'+=__ptcRight({line},"+",{text(left)},'))
        else:
            continue
        edits.append((node.end_byte, node.end_byte, ")"))
    original, parts, done = source.encode(), [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [original[done:start].decode(), new]
        done = end
    return opening + "".join([*parts, original[done:].decode()])[opening.count("\n") :] + closing


def _can_be_read_twice(target: Node) -> bool:
    return "\n" not in text(target) and not any(node.type.startswith(_SIDE_EFFECTS) for node in walk(target))
