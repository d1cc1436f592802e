"""Replace an annotation that pydantic cannot read with one that means the same."""

from __future__ import annotations

import collections.abc as abc
import contextlib
import datetime
import decimal
import enum
import functools
import numbers
import operator
import os
import pathlib
import sys
import types
import typing
import uuid
from typing import Annotated, Any

import pydantic

from .schemas import UNDESCRIBABLE

USUAL_NAMES = {
    **{name: getattr(module, name) for module in (typing, abc) for name in module.__all__},
    **{
        kind.__name__: kind for kind in (pathlib.Path, os.PathLike, decimal.Decimal, uuid.UUID, datetime.date)
    },
}
"""Names that are often imported only for type checkers."""

_ROWS = list[dict[str, Any]]
# Each is a module, a class in it, and the JSON that the class is made from.
_CONVERTED = (
    ("pandas", "DataFrame", _ROWS),
    ("pandas", "Series", list[Any] | dict[str, Any]),
    ("pandas", "Timestamp", datetime.datetime),
    ("pandas", "Timedelta", datetime.timedelta),
    ("polars", "DataFrame", _ROWS),
    ("polars", "Series", list[Any]),
)
_PLAIN: dict[Any, Any] = {
    any: Any,
    os.PathLike: pathlib.Path,
    numbers.Number: int | float,
    numbers.Real: int | float,
    numbers.Integral: int,
}
_SENT_AS_TEXT = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    pathlib.PurePath,
    decimal.Decimal,
    uuid.UUID,
)


def has_json_form(annotation: Any) -> bool:
    try:
        pydantic.TypeAdapter(annotation).json_schema()
    except UNDESCRIBABLE:
        return False
    return True


def with_lists(annotation: Any) -> Any:
    """For an `Iterable`, pydantic would pass an iterator that has no length, and is empty the second time."""
    if annotation is abc.Iterable or typing.get_origin(annotation) is abc.Iterable:
        annotation = types.GenericAlias(list, typing.get_args(annotation) or Any)
    return _with_arguments(annotation, with_lists)


def stand_in(annotation: Any) -> Any:
    """Return a type with a JSON form from which a value of `annotation` is made, if one is known."""
    if isinstance(annotation, list) and len(annotation) == 1:  # As in `[int]`.
        return types.GenericAlias(list, stand_in(annotation[0]))
    if isinstance(annotation, tuple) and annotation:  # As in `(int, float)`, after isinstance.
        return _union_of(annotation)
    if has_json_form(annotation):
        return annotation
    kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (typing.Union, types.UnionType):
        return _union_of(arguments)
    if kind in (abc.Collection, abc.Container, abc.Iterator):
        listed = types.GenericAlias(list, stand_in(arguments[0]) if arguments else Any)
        return _made_by(iter, listed) if kind is abc.Iterator else listed
    return _from_a_library(kind) or _with_arguments(annotation, stand_in)


def _from_a_library(kind: Any) -> Any:
    for module, name, sent in _CONVERTED:
        if module in sys.modules and kind is getattr(sys.modules[module], name):
            return _made_by(kind, sent)
    if numpy := sys.modules.get("numpy"):
        if kind is numpy.ndarray or kind is getattr(sys.modules.get("numpy.typing"), "NDArray", None):
            return _made_by(numpy.array, list[Any])
        for family, plain in (numpy.integer, int), (numpy.floating, float), (numpy.bool_, bool):
            if isinstance(kind, type) and issubclass(kind, family):
                return plain
    return next((plain for given, plain in _PLAIN.items() if kind is given), None)


def _made_by(make: abc.Callable[[Any], Any], sent: Any) -> Any:
    return Annotated[sent, pydantic.AfterValidator(lambda value: make(value))]


def _union_of(members: tuple[Any, ...]) -> Any:
    """A union needs only one member that can be sent, as in `str | IO`."""
    usable = [member for member in map(stand_in, members) if has_json_form(member)]
    return functools.reduce(operator.or_, usable) if set(usable) - {type(None)} else members[0]


def _with_arguments(annotation: Any, change: abc.Callable[[Any], Any]) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        changed = (change(arguments[0]), *arguments[1:])
    elif origin in (list, set, tuple, dict, abc.Sequence, abc.Mapping, typing.Union, types.UnionType):
        changed = tuple(one if one is ... else change(one) for one in arguments)
    else:
        return annotation
    if all(map(operator.is_, changed, arguments)):
        return annotation
    return functools.reduce(operator.or_, changed) if origin is types.UnionType else origin[changed]


def implied_by(default: Any) -> Any:
    """A function whose default is a date or an enum expects one, and not the JSON that stands for it."""
    if not isinstance(default, (enum.Enum, *_SENT_AS_TEXT)) or not has_json_form(type(default)):
        return Any
    return Annotated[type(default), pydantic.WrapValidator(_converted_if_possible)]


def _converted_if_possible(value: Any, convert: abc.Callable[[Any], Any]) -> Any:
    with contextlib.suppress(pydantic.ValidationError):
        return convert(value)
    return value


def legend(annotation: Any) -> str:
    """Name the members of an enum of numbers, whose schema says only `1 | 2`."""
    if isinstance(annotation, enum.EnumType):
        members: list[Any] = list(annotation)
        return ", ".join(f"{one.value} is {one.name}" for one in members if isinstance(one.value, int))
    return "; ".join(filter(None, map(legend, typing.get_args(annotation))))
