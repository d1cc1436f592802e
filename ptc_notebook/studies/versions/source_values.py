"""Say what kind of thing a live value is, for the digest of a tool's source."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import fractions
import functools
import importlib
import importlib.util
import inspect
import re
import sys
import types
import typing
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from ptc_notebook.record.signatures import read_signature
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.tracebacks import LIBRARIES

_SCALARS = (
    *(type(None), bool, float, complex, bytes, range, decimal.Decimal, fractions.Fraction, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
)
_WRAPPED = ("__wrapped__", "__func__", "func", "fget", "fset", "fdel")
_MOST_WRAPPERS = 200


def plain(value: Any) -> str | None:
    """Write an immutable plain value as text that is the same on every machine, or return None."""
    if isinstance(value, str | PurePath):
        text = value.as_posix() if isinstance(value, PurePath) else str.__str__(value)
        with contextlib.suppress(OSError):  # A project is checked out in another place on each machine.
            if text[:1] == "/" and f"{text}/".startswith(f"{(here := Path.cwd().as_posix())}/"):
                text = f".{text.removeprefix(here)}"
        return ascii(text)
    if isinstance(value, _SCALARS):
        return f"{type(value).__name__} {ascii(value) if isinstance(value, bytes) else value}"
    if isinstance(value, re.Pattern):
        return f"pattern {value.pattern!a} {value.flags}"
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return plain(value.item())
    return hex(value) if isinstance(value, int) else None


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Say whether these globals are a notebook's or those of the user's own module."""
    name = str(namespace.get("__name__"))
    if name.partition(".")[0] == "ptc_notebook":  # However it is installed, it gives the same digests.
        return name == "ptc_notebook.example"
    if "_ih" in namespace or name == "__main__":
        return True
    place = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    # With no place, it is either built into Python or made by `exec`.
    return _is_users_place(str(place)) if place else namespace.get("__spec__") is None


def _is_users_place(place: str) -> bool:
    return not (place.startswith(LIBRARIES) or "site-packages" in place or "dist-packages" in place)


def namespace_of(kind: type) -> dict[str, Any]:
    """Return the globals of the module or notebook that defined a class."""
    for member in vars(kind).values():  # A module that was loaded from a path is not in sys.modules.
        if isinstance(member, types.FunctionType) and member.__globals__.get("__name__") == kind.__module__:
            return member.__globals__
    module = sys.modules.get(kind.__module__)
    return vars(module) if module else {"__name__": kind.__module__}


def is_users_class(kind: type) -> bool:
    """Say whether the user defined a class."""
    module = sys.modules.get(kind.__module__)
    if module is None:  # Extensions name modules that do not exist.
        return "__builtins__" in (namespace := namespace_of(kind)) and is_users(namespace)
    return is_users(vars(module))


def is_users_code(value: object) -> bool:
    """Say whether a value is a function or a class of the user's."""
    if isinstance(value, types.FunctionType):
        return is_users(value.__globals__)
    return isinstance(value, type) and is_users_class(value)


def leads_to_users_code(value: Any, depth: int = 8) -> bool:
    """Say whether a value is the user's code, or a wrapper, a partial or a method round it."""
    if is_users_code(value) or isinstance(value, Tool) or (callable(value) and is_users_class(type(value))):
        return True
    return depth > 0 and any(leads_to_users_code(inner, depth - 1) for inner in wrapped_by(value))


def users_code_held_by(holder: object) -> list[object]:
    """Find the user's code in a library's wrapper or object, however the library has arranged it."""
    found, met, waiting = [], {id(holder): holder}, [holder]
    while waiting and len(met) < _MOST_WRAPPERS:
        outer = waiting.pop(0)
        is_registry = type(outer) is types.MappingProxyType  # Such as that of `singledispatch`.
        inner = [*wrapped_by(outer), *closure(outer).values(), *attributes(outer).values()]
        for part in outer.values() if is_registry else inner:  # type: ignore[attr-defined]
            if id(part) in met or not (callable(part) or type(part) is types.MappingProxyType):
                continue
            met[id(part)] = part
            binds_values = isinstance(part, functools.partial | types.MethodType | Tool)
            if (
                is_users_code(part)
                or is_users_class(type(part))
                or (binds_values and leads_to_users_code(part))
            ):
                found.append(part)
            elif not isinstance(part, type):
                waiting.append(part)
    return sorted(found, key=lambda part: getattr(part, "__qualname__", ""))


def wrapped_by(value: Any) -> Iterator[object]:
    """Yield what a decorator's wrapper, a partial, a method or a property calls."""
    if callable(value) or hasattr(type(value), "__get__"):
        for name in _WRAPPED if not isinstance(value, type) else ():
            if inspect.getattr_static(value, name, None) is not None and (inner := getattr(value, name)):
                yield inner


def attributes(value: object) -> dict[str, Any]:
    """Return an object's own attributes, those in slots included, without running its code."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def closure(value: object) -> dict[str, Any]:
    """Return the variables that a function takes from the functions round it."""
    found = {}
    if isinstance(value, types.FunctionType):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It has no value yet.
                found[name] = cell.cell_contents
    return found


def constructor_parameters(kind: type) -> Collection[str]:
    """Name the arguments of a class, less those whose default is made afresh, as an id is."""
    try:
        parameters = read_signature(kind).parameters.values()
    except (TypeError, ValueError):
        return ()
    return {each.name for each in parameters if "_HAS_DEFAULT_FACTORY" not in type(each.default).__name__}


def classes_in(annotations: Iterable[object]) -> Iterator[type]:
    """Yield the user's classes that some annotations mention."""
    for annotation in annotations:
        if isinstance(annotation, type) and is_users_class(annotation):
            yield annotation
        yield from classes_in(typing.get_args(annotation))


def users_modules(name: str, package: str | None) -> dict[str, types.ModuleType]:
    """Import a module that a function imports, if it is the user's. A library is left unloaded."""
    name = importlib.util.resolve_name(name, package)
    top = name.partition(".")[0]
    if top == "ptc_notebook" or (spec := importlib.util.find_spec(top)) is None:
        return {}
    place = spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)
    if place is None or not _is_users_place(place):
        return {}
    return {name: importlib.import_module(name)}


def members_used(module: types.ModuleType, names: Collection[str]) -> dict[str, object]:
    """Pick the named members of a module. With none, as under `getattr`, pick all of its code."""
    members = vars(module)
    named = {name: members[name] for name in names if name in members and not name.startswith("__")}
    return named or {name: member for name, member in members.items() if leads_to_users_code(member)}
