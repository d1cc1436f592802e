"""Rebuild each `typing.TypedDict`, which pydantic refuses before Python 3.12."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
import sys
import types
import typing
from typing import Any

import pydantic
import typing_extensions


def acceptable(annotation: Any, rebuilt: dict[Any, Any] | None = None) -> Any:
    """Return an annotation that means the same, and that pydantic accepts."""
    if sys.version_info >= (3, 12):
        return annotation
    rebuilt = {} if rebuilt is None else rebuilt
    if typing.is_typeddict(annotation):
        return rebuilt.get(annotation) or _rebuild_typed_dict(annotation, rebuilt)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return rebuilt.get(annotation) or _rebuild_dataclass(annotation, rebuilt)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    replaced = tuple(acceptable(argument, rebuilt) for argument in arguments)
    if all(map(operator.is_, replaced, arguments)):
        return annotation
    if origin is types.UnionType:
        return functools.reduce(operator.or_, replaced)
    return origin[replaced if len(replaced) > 1 else replaced[0]]


def _rebuild_typed_dict(original: Any, rebuilt: dict[Any, Any]) -> Any:
    hints = typing.get_type_hints(original, localns={original.__name__: original}, include_extras=True)
    make: Any = typing_extensions.TypedDict
    markers: Any = {True: typing.Required, False: typing.NotRequired}
    # Made before its fields are, so that one of them can refer back to it.
    twin = rebuilt[original] = make(original.__name__, dict.fromkeys(hints, Any))
    twin.__doc__ = original.__doc__
    for name, hint in hints.items():
        if typing.get_origin(hint) not in markers.values():
            hint = markers[name in original.__required_keys__][hint]
        twin.__annotations__[name] = acceptable(hint, rebuilt)
    return twin


def _rebuild_dataclass(original: type, rebuilt: dict[Any, Any]) -> Any:
    """If a field holds a TypedDict, pydantic reads the fields from a subclass where that is rebuilt."""
    rebuilt[original] = original
    try:
        hints = typing.get_type_hints(original, include_extras=True)
    except NameError:
        return original
    changed = [
        (field.name, hint, copy.copy(field))
        for field in dataclasses.fields(original)
        if (hint := acceptable(hints[field.name], rebuilt)) is not hints[field.name]
    ]
    if changed:
        frozen = vars(original)["__dataclass_params__"].frozen
        twin = dataclasses.make_dataclass(original.__name__, changed, bases=(original,), frozen=frozen)

        def making_the_original(source: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
            schema = handler(source)
            typing.cast(Any, handler.resolve_ref_schema(schema))["cls"] = original
            return schema

        rebuilt[original] = typing.Annotated[twin, pydantic.GetPydanticSchema(making_the_original)]
    return rebuilt[original]
