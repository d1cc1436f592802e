"""Find which of a cell's statements can affect a tool, as by filling a table that the tool reads."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ptc_notebook.tools.source.canonical import canonical_code


class Statement(NamedTuple):
    code: str
    changes: frozenset[str]
    """The variables that it binds, or whose values it may alter."""
    mentions: frozenset[str]
    defines: bool
    """Whether it only defines a function or a class, whose code runs later."""


def statements_of(nodes: Iterable[ast.stmt]) -> tuple[Statement, ...]:
    """Describe the statements that do something."""
    return tuple(_describe(node, code) for node in nodes if (code := canonical_code(node)))


def _describe(node: ast.stmt, code: str) -> Statement:
    mentions = frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return Statement(code, frozenset([name]), mentions, defines=True)
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            changes = frozenset(alias.asname or alias.name.partition(".")[0] for alias in aliases)
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            changes = frozenset([name])
        case _:
            changes = mentions
    return Statement(code, changes, mentions, defines=False)


def affecting(cell: Sequence[Statement], names: Collection[str]) -> list[Statement]:
    """Return the statements that can affect code which uses these global names."""
    definitions = {name: each.mentions for each in cell if each.defines for name in each.changes}
    used, found = set(names), set[int]()
    while more := {
        position
        for position, each in enumerate(cell)
        if position not in found and not used.isdisjoint(_changed_by(each, definitions))
    }:
        found |= more
        used.update(*(cell[position].mentions for position in more))
    return [cell[position] for position in sorted(found)]


def _changed_by(statement: Statement, definitions: dict[str, frozenset[str]]) -> frozenset[str]:
    """Count a bare call of one of the cell's functions as changing all that the function mentions."""
    called = () if statement.changes != statement.mentions or statement.defines else statement.mentions
    return statement.changes.union(*(definitions.get(name, ()) for name in called))
