"""Find the notebook or module that a live value came from, and its definition there."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.record.signatures import read_annotations
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.source.statements import Cells, Statement, function_statement
from ptc_notebook.tools.tracebacks import LIBRARIES

WRAPPERS = (types.FunctionType, type(functools.cache(id)))


@dataclass(frozen=True, slots=True)
class Scope:
    """The names that a definition can see."""

    cells: Cells
    enclosed: dict[str, Any] = field(default_factory=dict)
    """The classes that were defined inside a function."""

    @property
    def names(self) -> Mapping[str, Any]:
        return ChainMap(self.enclosed, self.cells.namespace)


def definition_of(name: str, value: Any, scope: Scope) -> Statement | None:
    """Return the `def` or `class` that made `value`, if copying it would make it again."""
    if inspect.isclass(value):
        is_here = value.__module__ == scope.cells.namespace.get("__name__")
        return scope.cells.class_statement(value) if is_here and value.__name__ == name else None
    function = inspect.unwrap(value) if isinstance(value, WRAPPERS) else None
    if not inspect.isfunction(function) or function.__globals__ is not scope.cells.namespace:
        return None
    if function.__code__.co_name != name:  # A decorator may have put its own function in this one's place.
        last = scope.cells.binding(name)[:1] if name not in scope.enclosed else []
        return next((s for s in last if getattr(s.node, "decorator_list", None)), None)
    statement = function_statement(function)
    # Wrapped by a call and not by a decorator, its `def` alone would lose the wrapper.
    return statement if function is value or (statement and statement.text.startswith("@")) else None


def users_namespace(value: Any) -> dict[str, Any] | None:
    """Return the globals of the notebook or module that made a value, or None if a library made it."""
    namespace = _namespace_of(value)
    return namespace if namespace is not None and is_users(namespace) else None


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Say whether these are the globals of the user's notebook or module, and not of a library."""
    if namespace.get("__name__", "").startswith("ptc_notebook.integrations.connectors"):
        return False
    return "_ih" in namespace or not str(namespace.get("__file__") or LIBRARIES[0]).startswith(LIBRARIES)


def plain_function(value: Any) -> Any:
    # `isinstance` asks the value for its class, and a lazy proxy in some other module may raise.
    return value.function if issubclass(type(value), Tool) else value


def _namespace_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, WRAPPERS):
        return getattr(inspect.unwrap(value), "__globals__", None)
    module = sys.modules.get((value if inspect.isclass(value) else type(value)).__module__)
    return vars(module) if module else None


def local_classes(definition: Any) -> dict[str, type]:
    """Find, by name, the classes in a definition's annotations or bases that were made inside a function."""
    found = {}
    mentioned = [*read_annotations(definition).values(), *getattr(definition, "__bases__", ())]
    while mentioned:
        annotation = mentioned.pop()
        mentioned += typing.get_args(annotation)
        if inspect.isclass(annotation) and "<locals>" in annotation.__qualname__:
            found[annotation.__name__] = annotation
    return found
