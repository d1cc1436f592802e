"""Decide whether a variable is exported as it was typed, as its value, or not at all."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import threading
from collections import ChainMap
from typing import Any

from ptc_notebook.integrations.export import literals, origins, rewriting
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.source.statements import Cells, Statement, function_statement

STATEFUL = (dict, list, set, type(threading.Lock()))
"""Tools that hold the same one of these must still share one in an export."""
_LONGEST_VALUE = 20_000
_DEEPEST_CALL = 3
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, getattr(ast, "TypeAlias", ast.Assign))
# Calling into these makes a value, and touches nothing outside the process.
_HARMLESS_MODULES = {
    *("asyncio", "builtins", "collections", "dataclasses", "datetime", "decimal", "enum", "fractions"),
    *("functools", "itertools", "logging", "math", "pathlib", "pydantic", "re", "threading", "_thread"),
    *("typing", "typing_extensions", "zoneinfo"),
}
_HARMLESS_CALLS = ("os.getenv", "os.environ.get", "getenv", "environ.get")


def is_of_a_connector(value: Any) -> bool:
    """Say whether `value` reaches a server, a framework or a recording. It may hold headers."""
    inner = value.func if isinstance(value, functools.partial) else value
    return str(getattr(inner, "__module__", "")).startswith(
        ("ptc_notebook.integrations.connectors", "ptc_notebook.integrations.importing")
    )


def is_small(value: Any) -> bool:
    """Say whether `value` is one of the `STATEFUL` kinds, and short enough to write out."""
    return type(value) in STATEFUL and len(repr(value)) <= _LONGEST_VALUE


def is_assigned(name: str, cells: Cells) -> bool:
    return any(isinstance(statement.node, _ASSIGNMENTS) for statement in cells.binding(name)[:1])


def as_typed(name: str, value: Any, cells: Cells) -> list[Statement]:
    """Return the statements that make `value` again on import, or none if that is in doubt."""
    for statement in cells.binding(name)[:1]:
        node, later = statement.node, cells.after(statement, name)
        if not (isinstance(node, _ASSIGNMENTS) and _binds_only(node, name) and _still_holds(node, value)):
            return []
        calls = (part.func for part in ast.walk(node) if isinstance(part, ast.Call))
        if any(is_of_a_connector(rewriting.resolve(callee, cells.namespace)) for callee in calls):
            return []
        if name in statement.reads or any(
            cells.is_rebound_after(statement, each) for each in statement.reads
        ):
            return []
        if _is_harmless(node, cells.namespace):
            mutable = not isinstance(value, str | int | float | None)
            return [] if mutable and any(name in each.changes for each in later) else [statement]
        # Such as a connection, with the calls that set it up. Any other use may have changed it.
        uses = [each for each in later if name in each.reads and not _makes_a_tool(each, cells)]
        uses = [] if isinstance(value, str) else uses
        if statement.in_tool_cell and all(each.cell is statement.cell and not each.binds for each in uses):
            return [statement, *uses]
    return []


def as_held(name: str, value: Any, cells: Cells) -> str | None:
    """Assign a variable its present value, if that is small, plain and was not read from outside."""
    if not literals.is_plain(value) or len(repr(value)) > _LONGEST_VALUE:
        return None
    if bindings := cells.binding(name):
        for statement in [
            bindings[0],
            *(each for each in cells.after(bindings[0], name) if name in each.changes),
        ]:
            from_environment = any(word in statement.text for word in ("environ", "getenv"))
            if from_environment or not _is_harmless(statement.node, cells.namespace):
                return None
    return f"{name} = {literals.python(value)}"


def _makes_a_tool(statement: Statement, cells: Cells) -> bool:
    return any(isinstance(cells.namespace.get(name), Tool) for name in statement.binds)


def _binds_only(node: ast.stmt, name: str) -> bool:
    targets = getattr(node, "targets", None) or [getattr(node, "target", None) or getattr(node, "name", None)]
    return [getattr(target, "id", None) for target in targets] == [name]


def _still_holds(node: Any, value: Any) -> bool:
    """Return false for a constant whose cell then failed, or that something has rebound."""
    return not isinstance(node.value, ast.Constant) or (
        literals.is_plain(value) and node.value.value == value
    )


def _is_harmless(statement: ast.stmt, names: dict[str, Any], depth: int = 0) -> bool:
    for node in ast.walk(statement):
        if isinstance(node, ast.Await):
            return False
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in _HARMLESS_CALLS:
            callee = rewriting.resolve(node.func, ChainMap(names, vars(builtins)))
            if callee is None:
                if getattr(node.func, "attr", "") not in {*dir(str), *dir(list), *dir(dict), *dir(set)}:
                    return False
            elif not (_makes_a_value(callee) or _is_harmless_code(callee, depth)):
                return False
    return True


def _is_harmless_code(callee: Any, depth: int) -> bool:
    """Say whether a function or a class of the user's, such as `Shop()`, only builds a value."""
    if depth > _DEEPEST_CALL or origins.users_namespace(callee) is None:
        return False
    bases = callee.__mro__[:-1] if inspect.isclass(callee) else ()
    functions = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)] if bases else [callee]
    return all(
        inspect.isfunction(function)
        and (statement := function_statement(function))
        and _is_harmless(statement.node, function.__globals__, depth + 1)
        for function in functions
    )


def _makes_a_value(callee: Any) -> bool:
    if getattr(callee, "__name__", "") in ("input", "open", "eval", "exec", "run"):
        return False
    package = str(getattr(callee, "__module__", "")).partition(".")[0]
    if package in ("pandas", "polars", "numpy"):
        return getattr(callee, "__name__", "") in ("DataFrame", "Series", "array")
    is_record = hasattr(callee, "__pydantic_fields__") or hasattr(callee, "__dataclass_fields__")
    return is_record or package in _HARMLESS_MODULES
