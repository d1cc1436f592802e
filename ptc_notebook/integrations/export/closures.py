"""Rewrite a function that a factory or a loop made, so that it stands at the top of a module.

Each such function has its own variables, defaults and annotations, which its text alone does not show. They
are written out from the live function.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ptc_notebook.integrations.export import literals
from ptc_notebook.record.signatures import read_annotations
from ptc_notebook.tools.source.statements import Statement

Expression = Callable[[Any, str], str]
"""Gives the source of a value, from the value and what a note would call it."""


def cells_of(function: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and the cell of each variable of a closure that has a value."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            cell.cell_contents  # noqa: B018
            yield name, cell


def uses_locals(statement: Statement) -> bool:
    """Say whether a class reads a variable of the function round it, whose value is gone by now."""
    inner = statement.node
    for outer in ast.walk(ast.parse(statement.cell)) if inner.col_offset else ():
        if isinstance(outer, ast.FunctionDef) and outer.lineno < inner.lineno <= (outer.end_lineno or 0):
            own = {each.arg for each in ast.walk(outer.args) if isinstance(each, ast.arg)}
            assigned = (Statement(part, "") for part in outer.body if isinstance(part, ast.Assign | ast.For))
            if statement.reads & own.union(*(each.binds for each in assigned)):
                return True
    return False


def at_top_level(
    function: Any,
    statement: Statement,
    name: str,
    variables: Mapping[str, str],
    expression: Expression,
    *,
    decorated: bool,
) -> str:
    """Write `function` as a `def` called `name`, or as a lambda. `variables` renames those of its closure."""
    first: Any = ast.parse(statement.text).body[0]
    node: Any = first.value if isinstance(first, ast.Expr) else first
    renamer = _Renamer(variables)
    if isinstance(node, ast.Lambda):
        node.body = renamer.visit(node.body)
    else:
        node.name, node.body = name, list(map(renamer.visit, node.body))
        node.decorator_list = list(map(renamer.visit, node.decorator_list)) if decorated else []
        _write_annotations(function, node, expression)
    _write_defaults(function, node.args, expression)
    return ast.unparse(node)


def _write_defaults(function: Any, arguments: ast.arguments, expression: Expression) -> None:
    def written(node: Any, value: Any, name: str) -> Any:
        is_typed = isinstance(node, ast.Call) and not literals.is_plain(value) and _is_global(node, function)
        return (
            node if is_typed or isinstance(node, ast.Constant | None) else ast.Name(expression(value, name))
        )

    named = [*arguments.posonlyargs, *arguments.args][::-1]
    positional = zip(arguments.defaults[::-1], (function.__defaults__ or ())[::-1], named, strict=False)
    arguments.defaults = [written(node, value, each.arg) for node, value, each in positional][::-1]
    arguments.kw_defaults = [
        written(node, (function.__kwdefaults__ or {}).get(each.arg), each.arg)
        for node, each in zip(arguments.kw_defaults, arguments.kwonlyargs, strict=True)
    ]


def _write_annotations(function: Any, node: Any, expression: Expression) -> None:
    """Keep each annotation that means the same at the top level, and write out the others."""
    live = {} if hasattr(function, "__wrapped__") else read_annotations(function)
    places = [(each.arg, each, "annotation") for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    for name, holder, field in [*places, ("return", node, "returns")]:
        typed = getattr(holder, field)
        if name not in live:
            setattr(holder, field, None)
        elif not (typed and (isinstance(live[name], str) or _means(typed, live[name], function))):
            setattr(holder, field, ast.Name(expression(live[name], f"the type of {name}")))


def _is_global(node: ast.AST, function: Any) -> bool:
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    is_known = all(name in function.__globals__ or hasattr(builtins, name) for name in names)
    return is_known and names.isdisjoint(function.__code__.co_freevars)


def _means(node: ast.expr, annotation: Any, function: Any) -> bool:
    """Compare by `repr`, since two of pydantic's fields are never equal."""
    with contextlib.suppress(Exception):
        return repr(eval(ast.unparse(node), function.__globals__, {})) == repr(annotation)
    return False


class _Renamer(ast.NodeTransformer):
    """Turn the variables of a closure into variables of the module."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self._names.get(node.id, node.id), node.ctx)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        outer = [self._names[name] for name in node.names if name in self._names]
        inner = [name for name in node.names if name not in self._names]
        return [kind(names) for kind, names in ((ast.Global, outer), (ast.Nonlocal, inner)) if names]

    def _visit_function(self, node: Any) -> ast.AST:
        """Leave alone a name that an inner function takes as a parameter."""
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        inner = _Renamer({name: new for name, new in self._names.items() if name not in own})
        body, node.body = node.body, []
        self.generic_visit(node)
        holder = inner.generic_visit(ast.Module(body, []) if isinstance(body, list) else ast.Expression(body))
        node.body = holder.body  # type: ignore[attr-defined]
        return node  # type: ignore[no-any-return]

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function
