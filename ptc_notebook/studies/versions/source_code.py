"""Read the code of one live function or class, and the names that the code uses."""

from __future__ import annotations

import ast
import copy
import dis
import functools
import linecache
import re
import types
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ptc_notebook.tools.source.canonical import canonical_code
from ptc_notebook.tools.source.names import last_name, names_used
from ptc_notebook.tools.source.statements import Cells, function_statement

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")


@dataclass(frozen=True, kw_only=True)
class Code:
    """The code of a function, or of a class without its methods."""

    text: str
    names: frozenset[str]
    """It reads these from its globals or its closure."""
    attributes: frozenset[str] = frozenset()
    """The names that follow a dot, or are imported by name. They may be members of a module."""
    imports: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()
    """The body of a class binds these."""
    assigned: frozenset[str] = frozenset()
    """It assigns these outer variables, and these attributes, each of which is led by a dot."""


# A file can be edited while its old code still runs, so each definition is read only once.
_functions: weakref.WeakKeyDictionary[Any, tuple[types.CodeType, Code]] = weakref.WeakKeyDictionary()
_classes: weakref.WeakKeyDictionary[type, Code | None] = weakref.WeakKeyDictionary()


def function_code(function: types.FunctionType) -> Code:
    """Read a function from its source. If that is gone or out of date, its bytecode stands in."""
    compiled = function.__code__
    if function not in _functions or _functions[function][0] is not compiled:  # %autoreload swaps it.
        _functions[function] = compiled, _read_function(function)
    return _functions[function][1]


def _read_function(function: types.FunctionType) -> Code:
    compiled = function.__code__
    steps = [(code, step) for code in _nested(compiled) for step in dis.get_instructions(code)]
    assigned = frozenset(
        f".{step.argval}" if step.opname == "STORE_ATTR" else step.argval
        for code, step in steps
        if step.opname == "STORE_GLOBAL"
        or (step.opname == "STORE_DEREF" and step.argval in compiled.co_freevars)
        or (step.opname == "STORE_ATTR" and code.co_name not in _CONSTRUCTORS)
    )
    linecache.checkcache(compiled.co_filename)
    statement = function_statement(function)
    in_file = "_ih" not in function.__globals__
    if statement is None or (in_file and _bytecode(compiled) not in _bytecodes_of(statement.cell)):
        names = {step.argval for _, step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        return Code(
            text=_bytecode(compiled),
            names=frozenset(names),
            attributes=frozenset(name for code in _nested(compiled) for name in code.co_names),
            assigned=assigned,
        )
    node: Any = copy.copy(statement.node.value if isinstance(statement.node, ast.Expr) else statement.node)
    # The decorator that makes a tool holds its description. What others do is read from their wrappers.
    node.decorator_list = [
        decorator
        for decorator in getattr(node, "decorator_list", ())
        if not _makes_a_tool(decorator, function.__globals__)
    ]
    text = canonical_code(node)
    node.decorator_list, node.args = [], copy.copy(node.args)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    return _with_names(text, node, assigned=assigned)


def _makes_a_tool(decorator: ast.expr, namespace: Mapping[str, Any]) -> bool:
    name = last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)
    known = namespace.get(name)
    return "tool" in (known.__name__ if isinstance(known, types.FunctionType) else name).lower()


def class_code(kind: type, namespace: dict[str, Any]) -> Code | None:
    """Read a class without its methods, or return None if its source is gone."""
    if kind not in _classes:
        _classes[kind] = None
        if statement := Cells(namespace).class_statement(kind):
            node: Any = copy.copy(statement.node)
            members = {getattr(part, "name", None) or _target(part) for part in node.body}
            node.body = [part for part in node.body if not isinstance(part, _FUNCTIONS)] or [ast.Pass()]
            _classes[kind] = _with_names(canonical_code(node), node, members=frozenset(members))
    return _classes[kind]


def _target(statement: ast.stmt) -> str:
    return last_name(getattr(statement, "targets", [getattr(statement, "target", None)])[0])


def _with_names(text: str, node: ast.AST, **more: frozenset[str]) -> Code:
    attributes: set[str] = set()
    imports: set[str] = set()
    for part in ast.walk(node):
        match part:
            case ast.Attribute(attr=name):
                attributes.add(name)
            case ast.Import(aliases):
                imports.update(alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                imports.add("." * level + (module or ""))
                attributes.update(alias.name for alias in aliases)
    # Out of its enclosing function, `nonlocal` would not compile.
    now, later = names_used(re.sub(r"(?m)^( *)nonlocal ", r"\1global ", ast.unparse(node)))
    return Code(
        text=text,
        names=frozenset(now + later),
        attributes=frozenset(attributes),
        imports=frozenset(imports),
        **more,
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _bytecode(code: types.CodeType) -> str:
    """List the steps with their constants. A docstring, which no step loads, is left out."""
    steps = (
        (step.opname, _constant(step.argval))
        for part in _nested(code)
        for step in dis.get_instructions(part)
        if step.opname != "NOP"
    )
    return ascii([code.co_name, code.co_varnames, *steps])


def _constant(value: object) -> object:
    if isinstance(value, types.CodeType):
        return value.co_name
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value


@functools.lru_cache(maxsize=32)
def _bytecodes_of(file_text: str) -> frozenset[str]:
    with warnings.catch_warnings(action="ignore"):  # Importing the file has already given them.
        return frozenset(map(_bytecode, _nested(compile(file_text, "<source>", "exec", dont_inherit=True))))
