"""Find the functions of a module, and the methods of an object, that can be tools."""

from __future__ import annotations

import builtins
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

from ptc_notebook.integrations.connectors.selection import Candidate
from ptc_notebook.record.setup import Schema
from ptc_notebook.record.signatures import read_signature
from ptc_notebook.tools.arguments import evaluate
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.results import results_of

_FRAMEWORK_PACKAGES = ("agents", "langchain_core", "langgraph", "pydantic_ai")
_METHODS = (staticmethod, classmethod, functools.partialmethod, functools.partial, Tool)


def members_of_module(module: ModuleType, is_tool: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """Yield a module's own functions and tools, with those that it brings up from its submodules."""
    for name in getattr(module, "__all__", None) or list(vars(module)):
        value = getattr(module, name, None)
        if name.startswith("_") or not (is_function(value) or is_tool(value)):
            continue
        # A framework's tool keeps the function that it was made from under one of these names.
        inner = (getattr(value, field, None) for field in ("function", "func", "coroutine", "__wrapped__"))
        function = next(filter(callable, inner), value)
        homes = [getattr(form, "__module__", None) or "" for form in (value, function)]
        if any(f"{home}.".startswith(f"{module.__name__}.") for home in homes):
            yield name, value


def members_of_object(owner: Any, is_tool: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    """Yield an object's public methods and tools, without reading any property."""
    names = public_names(type(owner))
    # A function that an object merely holds, such as its clock, is no method. A namespace has nothing else.
    for name, value in getattr(owner, "__dict__", {}).items():
        if isinstance(owner, SimpleNamespace) or isinstance(value, Tool) or is_tool(value):
            names.append(name)
    for name in dict.fromkeys(names):
        if not name.startswith("_"):
            declared = inspect.getattr_static(owner, name)
            if is_function(declared) or is_tool(declared):
                yield name, getattr(owner, name)


def public_names(kind: type) -> list[str]:
    """List the public members of a class, without those of a base such as `dict` or `BaseModel`."""
    classes = [base for base in reversed(kind.__mro__) if base is kind or not _is_plumbing(base)]
    names = dict.fromkeys(name for base in classes for name in vars(base))
    return [name for name in names if not name.startswith(("_", "model_post_init"))]


def is_function(value: Any) -> bool:
    if isinstance(value, _METHODS):
        return True
    # A decorator such as `functools.cache` gives an object that is callable, and wraps the function.
    is_decorated = inspect.getattr_static(value, "__wrapped__", None) is not None
    return callable(value) and not inspect.isclass(value) and (inspect.isroutine(value) or is_decorated)


def _is_plumbing(base: type) -> bool:
    package = base.__module__.partition(".")[0]
    if package == "builtins":  # A class that `exec` made claims this module too.
        return hasattr(builtins, base.__name__)
    return package in {*sys.stdlib_module_names, "pydantic", "pydantic_settings"}


def function_candidate(function: Any, name: str, origin: str, optional: bool) -> Candidate:
    if isinstance(function, Tool):
        return tool_candidate(function)
    return Candidate(name, functools.partial(ImportedTool, function, origin, name=name), optional=optional)


def tool_candidate(tool: Tool, **changes: Any) -> Candidate:
    """Offer a tool that is already made, with its own options and checks."""
    options: dict[str, Any] = dict(tool.options)
    if tool.spec.kind == "hosted":
        options["allowed_callers"] = tool.allowed_callers
    elif tool.spec.writes:
        options["writes"] = True
    return Candidate(tool.name, tool.with_options, options | changes)


def described_result(function: Any) -> Schema | None:
    """Return the schema of a function's return annotation, for a tool that a framework calls."""
    try:
        annotation = evaluate(read_signature(function).return_annotation, function)
    except Exception:  # A quoted annotation can be any text.
        return None
    # A framework's own type, such as a message, is unwrapped before the caller sees it.
    is_envelope = str(getattr(annotation, "__module__", "")).partition(".")[0] in _FRAMEWORK_PACKAGES
    return None if is_envelope else results_of(annotation, False).schema
