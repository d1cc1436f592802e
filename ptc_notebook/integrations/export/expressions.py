"""Write a value that has no name, such as a date, a partial or a type, as the expression that builds it."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import functools
import pathlib
import re
import threading
import types
import typing
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.fields import FieldInfo

from ptc_notebook.integrations.export import literals
from ptc_notebook.integrations.export.literals import Source


def built(value: Any, part: Callable[[Any], Source]) -> str | None:
    """Return the expression, or None for another kind of value. `part` gives the source of what it holds."""
    kind, origin = type(value), typing.get_origin(value)
    if value is type(None) or value is ...:
        return "..." if value is ... else "None"
    if kind in (list, tuple):
        return literals.python(kind(map(part, value)))
    if kind is dict:
        return literals.python({part(key): part(entry) for key, entry in value.items()})
    if isinstance(value, functools.partial):
        keywords = {name: part(entry) for name, entry in value.keywords.items()}
        return literals.call(part(functools.partial), part(value.func), *map(part, value.args), **keywords)
    if origin is not None and (arguments := typing.get_args(value)):
        inner = ", ".join(map(part, arguments))
        return " | ".join(map(part, arguments)) if origin is types.UnionType else f"{part(origin)}[{inner}]"
    if isinstance(value, enum.Enum):
        return literals.call(part(kind), part(value.value))
    if isinstance(value, FieldInfo):
        return literals.call(part(pydantic.Field), **{name: part(v) for name, v in _checks_of(value).items()})
    if isinstance(value, decimal.Decimal | pathlib.Path):
        return literals.call(
            part(pathlib.Path if isinstance(value, pathlib.Path) else kind), part(str(value))
        )
    if kind in (datetime.date, datetime.datetime) and getattr(value, "tzinfo", None) in (None, datetime.UTC):
        return literals.call(f"{part(kind)}.fromisoformat", value.isoformat())
    if kind is type(threading.Lock()):
        return f"{part(threading)}.Lock()"
    if isinstance(value, re.Pattern):
        return literals.call(part(re.compile), part(value.pattern), value.flags)
    if kind.__module__ == "annotated_types" and dataclasses.is_dataclass(value):
        return literals.call(part(kind), *map(part, dataclasses.astuple(value)))  # type: ignore[arg-type]
    return None


def _checks_of(field: FieldInfo) -> dict[str, Any]:
    """Return the options of `Field` that decide an argument's value. The schema holds the rest."""
    options: dict[str, Any] = {}
    for constraint in field.metadata:
        is_dataclass = dataclasses.is_dataclass(constraint)
        options |= dataclasses.asdict(constraint) if is_dataclass else vars(constraint)
    if field.default_factory is not None:
        return options | {"default_factory": field.default_factory}
    return options if field.is_required() else options | {"default": field.default}
