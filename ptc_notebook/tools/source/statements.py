"""Read the top-level statements of a notebook's cells, or of a module's file."""

from __future__ import annotations

import ast
import bisect
import contextlib
import functools
import inspect
import itertools
import linecache
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ptc_notebook.record.signatures import read_annotations

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (*_DEFINITIONS, ast.Import, ast.ImportFrom)
_ONLY_READ = {
    *("print", "pprint", "display", "repr", "len", "list", "sorted", "type", "dumps", "DataFrame"),
    *("get", "keys", "values", "items", "model_dump", "match", "search", "fullmatch"),
}


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """A statement is a node, with the text of the cell or file that holds it."""

    node: ast.stmt
    cell: str
    in_tool_cell: bool = False

    @property
    def text(self) -> str:
        node = self.node
        if node.col_offset:  # Taking its indent off would change the strings in it.
            return ast.unparse(node)
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        *above, last = _lines(self.cell)[first - 1 : node.end_lineno]
        return "\n".join([*above, last.encode()[: node.end_col_offset].decode()])

    @property
    def binds(self) -> set[str]:
        return set(_bound_by(self.node))

    @property
    def changes(self) -> set[str]:
        return set(_changed_by(self.node))

    @property
    def reads(self) -> set[str]:
        names = (node for node in ast.walk(self.node) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Load)}


class Cells:
    """The statements that filled `namespace`, oldest first."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.statements = [statement for cell in _cells_of(namespace) for statement in _statements(cell)]
        self._binding: dict[str, list[Statement]] = defaultdict(list)
        for statement in reversed(self.statements):
            for name in statement.binds:
                self._binding[name].append(statement)

    def binding(self, name: str) -> list[Statement]:
        """Return the statements that bind `name`, newest first."""
        return self._binding.get(name, [])

    def after(self, statement: Statement, name: str) -> list[Statement]:
        """Return the later statements that mention `name`, without imports and definitions."""
        positions, mentions = self._mentions
        found = mentions.get(name, [])
        return found[bisect.bisect(found, positions[statement], key=positions.__getitem__) :]

    @functools.cached_property
    def _mentions(self) -> tuple[dict[Statement, int], dict[str, list[Statement]]]:
        mentions: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            if not isinstance(statement.node, _DECLARATIONS):
                for name in statement.binds | statement.reads:
                    mentions[name].append(statement)
        return {statement: position for position, statement in enumerate(self.statements)}, mentions

    def is_rebound_after(self, statement: Statement, name: str) -> bool:
        """Say whether a later statement, other than an import or a definition, binds `name`."""
        positions, _ = self._mentions
        later = itertools.takewhile(lambda each: positions[each] > positions[statement], self.binding(name))
        return any(not isinstance(each.node, _DECLARATIONS) for each in later)

    @functools.cached_property
    def inner_imports(self) -> dict[str, set[str]]:
        """For each name, the lines that import it inside a function."""
        lines: dict[str, set[str]] = defaultdict(set)
        defined = (each.node for each in self.statements if isinstance(each.node, _DEFINITIONS))
        for node in (node for definition in defined for node in ast.walk(definition)):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    lines[alias.asname or alias.name].add(f"{start}import {ast.unparse(alias)}")
        return lines

    def class_statement(self, kind: type) -> Statement | None:
        """Return the newest `class` with the same fields: a later cell that failed may have others."""
        candidates = self.binding(kind.__name__)
        if "<locals>" in kind.__qualname__ or not candidates:
            with contextlib.suppress(OSError, TypeError):
                lines, start = inspect.findsource(kind)
                nested = _all_classes("".join(lines))
                candidates = [s for s in nested if s.node.lineno > start]
        if "<locals>" in kind.__qualname__ and not candidates:  # `inspect` finds no class of a notebook.
            cells = dict.fromkeys(each.cell for each in reversed(self.statements))
            candidates = [statement for cell in cells for statement in _all_classes(cell)]
        return next((statement for statement in candidates if _defines(statement.node, kind)), None)


def _cells_of(namespace: dict[str, Any]) -> list[str]:
    if not isinstance(history := namespace.get("_ih"), list):
        return ["".join(linecache.getlines(namespace.get("__file__") or "", namespace))]
    # IPython keeps each cell that it compiles, with no file behind it; only its history has them in order.
    kept = [entry[2] for entry in list(linecache.cache.values()) if len(entry) == 4 and entry[1] is None]
    return history if any(history) else ["".join(lines) for lines in kept]


def _statements(cell: str, in_tool_cell: bool = False) -> Iterator[Statement]:
    try:
        module = ast.parse(cell)
    except (SyntaxError, ValueError):  # A cell that did not run.
        return
    for node in module.body:
        match node:
            case ast.Expr(
                ast.Call(
                    ast.Attribute(attr="run_cell_magic"),
                    [ast.Constant("ptc_tool" | "time" | "capture" as magic), _, ast.Constant(str(body))],
                )
            ):
                # A line magic or a shell command would keep the rest from being read.
                yield from _statements(re.sub(r"(?m)^[%!](?=\w)", "#", body), magic == "ptc_tool")
            case _:
                yield Statement(node, cell, in_tool_cell)


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, without those that are in a scope of their own."""
    yield node
    if not isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _run_at_once(child)


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    for node in _run_at_once(statement):
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    """Yield the names that a statement may change in place, as `rows.append(row)` does."""
    for node in _run_at_once(statement):
        changed: list[ast.expr] = []
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            function = node.value.func
            only_reads = getattr(function, "id", getattr(function, "attr", "")) in _ONLY_READ
            changed = [] if only_reads else [function, *node.value.args]
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed = [node]
        for part in changed:
            while isinstance(part, ast.Subscript | ast.Attribute):
                part = part.value
            if isinstance(part, ast.Name):
                yield part.id


def _defines(node: ast.stmt, kind: type) -> bool:
    if not isinstance(node, ast.ClassDef) or node.name != kind.__name__:
        return False
    fields = {ast.unparse(part.target) for part in node.body if isinstance(part, ast.AnnAssign)}
    known = read_annotations(kind).keys()
    # A TypedDict has the fields of its bases among its own.
    return fields <= known if issubclass(kind, dict) else fields == known


@functools.lru_cache(maxsize=16)
def _all_classes(cell: str) -> list[Statement]:
    nodes = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.ClassDef))
    return [Statement(node, cell) for node in sorted(nodes, key=lambda node: node.lineno)]


@functools.lru_cache(maxsize=16)
def _lines(cell: str) -> list[str]:
    return cell.split("\n")


@functools.lru_cache(maxsize=16)
def _functions_by_line(cell: str) -> dict[int, list[ast.AST]]:
    found: dict[int, list[ast.AST]] = {}
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(cell)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                found.setdefault(first, []).append(node)
    return found


def function_statement(function: Callable[..., Any]) -> Statement | None:
    """Return a function's `def`, or its `lambda` as an expression, or None if its source is gone."""
    code = function.__code__
    cell = "".join(linecache.getlines(code.co_filename, function.__globals__))
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in _functions_by_line(cell).get(code.co_firstlineno, ()):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            return Statement(node, cell)
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            inside = (part for part in ast.walk(node.body) if isinstance(part, ast.expr))
            if starts & {(part.lineno, part.col_offset) for part in inside}:
                return Statement(ast.Expr(node, col_offset=1), cell)
    return None
