"""A tool's output schema, and the check of each result against it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import orjson
import pydantic
import typing_extensions

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Schema
from ptc_notebook.record.text import shorten
from ptc_notebook.tools import schemas
from ptc_notebook.tools.encoding import InvalidResult, encode, simplify

_ROWS: Any = (list[dict], list[dict[str, Any]], list[dict[str, object]])  # type: ignore[type-arg]


class Results:
    """Any value with a JSON form."""

    schema: Schema | None = None

    def to_json(self, value: Any) -> bytes:
        """Raises `InvalidResult`, naming the field, for a value that does not fit."""
        # An iterator is drained first, since a value may have to be read twice.
        return self._to_json(list(value) if isinstance(value, Iterator) else value)

    def _to_json(self, value: Any) -> bytes:
        return encode(value)


class TypedResults(Results):
    """Values of a Python type. The constructor raises one of `schemas.UNDESCRIBABLE` if it has no schema."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
        schema = schemas.schema_of(self._adapter, "serialization")
        self._is_rows = annotation in _ROWS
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
        self.schema = schema or None

    def _to_json(self, value: Any) -> bytes:
        # The commonest large result. pydantic would copy every row to learn the same.
        if self._is_rows and type(value) is list and set(map(type, value)) <= {dict}:
            return encode(value)
        try:
            return self._dump(self._adapter.validator.validate_python(value, by_name=True))
        except InvalidResult:
            raise
        except (ValueError, TypeError):
            # A frame, a NumPy value or a row of SQLite may fit once it is plain. And pydantic trusts an
            # instance of a dataclass, so a wrong field shows only when dumped: this names it.
            plain = encode(value)
        try:
            return self._dump(self._adapter.validate_json(plain, strict=False, by_name=True))
        except pydantic.ValidationError as error:
            raise InvalidResult(schemas.describe_errors(error, "result")) from None

    def _dump(self, valid: Any) -> bytes:
        if not self._has_fields:
            return encode(valid)
        return encode(
            self._adapter.dump_python(valid, mode="json", by_alias=True, warnings="error", fallback=simplify)
        )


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
    """Values that fit a raw JSON Schema."""

    def __init__(self, schema: Schema, tool: str) -> None:
        self.schema = copy.deepcopy(schema)
        self._check = SchemaCheck(self.schema, f"The output_json_schema of {tool}")

    def _to_json(self, value: Any) -> bytes:
        encoded = encode(value)
        if problem := self._check.problem(orjson.loads(encoded), "result"):
            raise InvalidResult(problem)
        return encoded


class SchemaCheck:
    def __init__(self, schema: Schema, what: str) -> None:
        import jsonschema
        import referencing

        if not isinstance(schema, dict):
            raise ConfigError(f"{what} must be a dict. For a Python type, use output_type.")
        kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ConfigError(
                f"{what} is not a valid JSON Schema: {error.message}, at {error.json_path}."
            ) from None
        # An empty registry, or a `$ref` to a URL would be fetched.
        self._validator = kind(schema, registry=referencing.Registry())

    def problem(self, value: Any, root: str) -> str | None:
        error = next(self._validator.iter_errors(value), None)
        return None if error is None else f"{root}{error.json_path[1:]}: {shorten(error.message, 300)}"


def results_of(annotation: Any) -> Results:
    """For a return annotation, which never makes a function unusable."""
    if annotation in (Any, type(None), typing_extensions.NoReturn):
        return Results()
    try:
        return TypedResults(annotation)
    except schemas.UNDESCRIBABLE:
        return Results()
