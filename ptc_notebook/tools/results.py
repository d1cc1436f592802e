"""Give a tool its output schema, and check each result against it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pydantic
import pydantic_core
import typing_extensions

from ..record.signatures import read_signature
from . import schemas
from .arguments import evaluate
from .big_integers import widened
from .encoding import DEEPEST, SCALARS, InvalidResult, encode, is_flat, is_frame, simplify, sort_dump
from .schemas import Schema
from .validation import SchemaCheck

_DICTS: Any = (dict, dict[str, Any], dict[str, object])
_ROWS = tuple(types.GenericAlias(list, row) for row in _DICTS)
_ANNOTATION_ADVICE = (
    ". If the return annotation is only a hint, bring the function in with ptc.tools_from, "
    "which passes a result on as it is."
)


class Results:
    """Any value with a JSON form passes. A `schema` here describes the results, and is not enforced."""

    is_enforced = False
    _sorts_keys = False

    def __init__(self, schema: Schema | None = None, big_integers: bool = False) -> None:
        self.schema = widened(schema) if schema and big_integers else schema
        self._big_integers = big_integers

    def to_json(self, value: Any) -> bytes:
        """Encode a result. One that does not fit raises `InvalidResult`, which names the field."""
        return encode(value, self._big_integers, sort_keys=self._sorts_keys)


class TypedResults(Results):
    """Values of a Python type pass. The constructor raises one of `UNDESCRIBABLE` if it has no schema."""

    is_enforced = True

    def __init__(self, annotation: Any, big_integers: bool = False, advice: str = "") -> None:
        self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
        self._advice = advice
        schema = schemas.schema_of(self._adapter, "serialization")
        self._is_dict, self._is_rows = annotation in _DICTS, annotation in _ROWS
        self._model = annotation if isinstance(annotation, type(pydantic.BaseModel)) else None
        self._has_fields = any("properties" in part for part in schemas.walk(schema))
        optional = set(_optional_keys(self._adapter.core_schema))
        for part in schemas.walk(schema):
            part.pop("default", None)
            # A field with a default is always there in a result. Only a TypedDict may leave one out.
            if "properties" in part:
                required = part.get("required", ())
                part["required"] = [
                    name for name in part["properties"] if name in required or name not in optional
                ]
        schemas.close_objects(schema)
        schemas.inline_described_references(schema)
        self._sorts_keys = not any(map(_may_hold_a_dict, schemas.walk(schema)))
        super().__init__(schema or None, big_integers)

    def to_json(self, value: Any) -> bytes:
        kind = type(value)
        # The commonest results. pydantic would copy every row to learn the same.
        if (
            self._is_dict
            if kind is dict
            else self._is_rows and kind is list and set(map(type, value)) <= {dict}
        ):
            return encode(value, self._big_integers)
        if not (
            kind in SCALARS or (kind is self._model and SCALARS.issuperset(map(type, vars(value).values())))
        ):
            value = _Preparation(self._big_integers).of(value)
        try:
            return self._dump(self._adapter.validator.validate_python(value, by_name=True))
        except InvalidResult:
            raise
        except (ValueError, TypeError):
            # A NumPy value or a row of SQLite may fit once it is plain. And pydantic trusts an instance
            # of a dataclass, so a wrong field shows only when dumped: this names it.
            plain = super().to_json(value)
        try:
            return self._dump(self._adapter.validate_json(plain, strict=False, by_name=True))
        except pydantic.ValidationError as error:
            raise InvalidResult(schemas.describe_errors(error, "result") + self._advice) from None

    def _dump(self, valid: Any) -> bytes:
        if not self._has_fields:
            return encode(valid, self._big_integers)
        dumped = self._adapter.serializer.to_python(
            valid, mode="json", by_alias=True, warnings="error", fallback=simplify
        )
        if not (self._sorts_keys and type(dumped) is dict and SCALARS.issuperset(map(type, dumped.values()))):
            sort_dump(valid, dumped, fields=not self._sorts_keys)
        return encode(dumped, self._big_integers, sort_keys=self._sorts_keys)


def _may_hold_a_dict(part: Schema) -> bool:
    if part.get("type") == "object":
        return part.get("additionalProperties") is not False
    return not part.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}


class _Preparation:
    """Replace what pydantic would misread, and leave the tool's own objects unchanged.

    Asked for a list, pydantic spends an iterator, takes a frame's column names, and lists a set in any order.
    """

    def __init__(self, big_integers: bool) -> None:
        self._big_integers = big_integers
        # By id. Each entry holds its value too, so that no other can take that id.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._depth = 0

    def of(self, value: Any, in_instance: bool = False) -> Any:
        if type(value) in SCALARS or (type(value) is dict and SCALARS.issuperset(map(type, value.values()))):
            return value
        if id(value) not in self._seen and self._depth < DEEPEST:
            self._depth += 1
            self._seen[id(value)] = value, value  # In case it contains itself.
            self._seen[id(value)] = value, self._replacement(value, in_instance)
            self._depth -= 1
        return self._seen.get(id(value), (value, value))[1]

    def _replacement(self, value: Any, in_instance: bool) -> Any:
        if isinstance(value, dict):
            changed = self._changed(value.items(), in_instance)
            return {**value, **changed} if changed else value
        if isinstance(value, list | tuple):
            changed = {} if is_flat(value) else self._changed(enumerate(value), in_instance)
            return [changed.get(index, part) for index, part in enumerate(value)] if changed else value
        if isinstance(value, pydantic.BaseModel):
            changed = self._changed(vars(value).items(), True)
            return value.model_copy(update=changed) if changed else value
        if dataclasses.is_dataclass(value):
            changed = self._changed(simplify(value).items(), True)
            twin = copy.copy(value) if changed else value
            for name, part in changed.items():
                object.__setattr__(twin, name, part)
            return twin
        if isinstance(value, Iterator):
            return self.of(list(value), in_instance)
        if isinstance(value, set | frozenset) and not in_instance:  # An instance's fields are not converted.
            return simplify(value)
        return pydantic_core.from_json(encode(value, self._big_integers)) if is_frame(value) else value

    def _changed(self, parts: Iterable[tuple[Any, Any]], in_instance: bool) -> dict[Any, Any]:
        return {
            key: new
            for key, part in parts
            if type(part) not in SCALARS and (new := self.of(part, in_instance)) is not part
        }


def _optional_keys(core: Any) -> Iterator[str]:
    if isinstance(core, dict):
        if core.get("type") == "typed-dict":
            total = core.get("total", True)
            yield from (name for name, field in core["fields"].items() if not field.get("required", total))
        core = list(core.values())
    if isinstance(core, list | tuple):
        for part in core:
            yield from _optional_keys(part)


class SchemaResults(Results):
    """Values that fit a raw JSON Schema pass."""

    is_enforced = True

    def __init__(self, schema: Schema, big_integers: bool = False) -> None:
        super().__init__(copy.deepcopy(schema), big_integers)
        self.check = SchemaCheck(self.schema or {})
        self._sorts_keys = schemas.is_strict(schema)

    def to_json(self, value: Any) -> bytes:
        encoded = super().to_json(value)
        if problem := self.check.problem(pydantic_core.from_json(encoded), "result"):
            raise InvalidResult(problem)
        return encoded


def return_annotation(function: Callable[..., Any]) -> Any:
    try:
        return evaluate(read_signature(function).return_annotation, function)
    except (NameError, SyntaxError, ValueError):  # Prose, a name for type checkers, or no signature.
        return Any


def results_of(annotation: Any, big_integers: bool) -> Results:
    """Read a return annotation, which never makes a function unusable."""
    # pydantic would take a dict, as in `-> {"units": int}`, for a schema of its own.
    if annotation not in (Any, type(None), typing_extensions.NoReturn) and not isinstance(annotation, dict):
        with contextlib.suppress(*schemas.UNDESCRIBABLE):
            return TypedResults(annotation, big_integers, _ANNOTATION_ADVICE)
    return Results(None, big_integers)
