"""Find the names that a statement takes from outside itself."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator


def names_used(text: str) -> tuple[list[str], list[str]]:
    """Return the names that a statement needs when it runs, and those that its functions need later."""
    now: list[str] = []
    later: list[str] = []

    def visit(table: symtable.SymbolTable, deferred: bool) -> None:
        for symbol in table.get_symbols():
            wanted = symbol.is_referenced() or symbol.is_declared_global()
            # In a class, `date: date` reads the name before it binds it.
            if wanted and (symbol.is_global() or table.get_type() == "class") and not symbol.is_free():
                (later if deferred else now).append(symbol.get_name())
        for child in table.get_children():
            is_def = child.get_type() == "function" and not child.get_name().endswith(("comp", "genexpr"))
            visit(child, deferred or is_def)

    visit(symtable.symtable(text, "<source>", "exec"), False)
    for node in ast.walk(ast.parse(text)):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            later += _quoted_names(annotation)
    return now, later


def _quoted_names(annotation: ast.AST) -> Iterator[str]:
    match annotation:
        case ast.Constant(str(quoted)):
            yield from re.findall(r"(?<![\w.'\"])[^\W\d]\w*", quoted)
        case ast.Subscript(value, ast.Tuple([first, *_])) if last_name(value) == "Annotated":
            yield from _quoted_names(first)
        case ast.Subscript(value) if last_name(value) == "Literal":
            pass
        case _:
            for child in ast.iter_child_nodes(annotation):
                yield from _quoted_names(child)


def last_name(node: ast.expr | None) -> str:
    """Return `b` for `b`, `a.b`, `"b"` and `a["b"]`, and an empty string for anything else."""
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.Constant(str(name)):
            return name
        case ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return ""
