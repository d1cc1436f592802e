"""Refuse an argument beyond 2^53, which JavaScript would round, or carry it as text."""

from __future__ import annotations

import copy
import json
import re
from typing import Any

from ..record.errors import ToolError
from . import schemas
from .arguments import Arguments, Bound
from .encoding import INTEGER_LIMIT
from .schemas import Schema

_DIGITS = "^-?[0-9]+$"
_MAY_HOLD_A_BIG_NUMBER = re.compile(rb"\d{16}|\d[eE]\+?\d\d")


def widened(schema: Schema) -> Schema:
    """Copy a schema, and allow a string of digits wherever it allows any integer."""
    schema = copy.deepcopy(schema)
    for part in schemas.every_part(schema):
        types = schemas.types_of(part)
        if "integer" in types and "string" not in types and not part.keys() & {"enum", "const"}:
            part.update(type=[*types, "string"], pattern=_DIGITS)
    return schema


class ExactArguments:
    """A wrapper of a tool's arguments, which sees that each integer arrives as it was meant."""

    def __init__(self, inner: Arguments, as_strings: bool) -> None:
        self.schema = widened(inner.schema) if as_strings else inner.schema
        self.inner, self._as_strings = inner, as_strings

    def bind(self, arguments_json: bytes, from_program: bool = True) -> Bound:
        """A model that calls a tool directly writes the JSON itself, so nothing has rounded its integers."""
        if self._as_strings or _MAY_HOLD_A_BIG_NUMBER.search(arguments_json):
            exact = self._read(json.loads(arguments_json), [self.inner.schema], "", from_program)
            arguments_json = json.dumps(exact).encode() if self._as_strings else arguments_json
        return self.inner.bind(arguments_json)

    def identity(self, arguments_json: bytes) -> bytes:
        return self.inner.identity(arguments_json)

    def _read(self, value: Any, declared: list[Any], path: str, from_program: bool) -> Any:
        is_big = isinstance(value, int | float) and abs(value) >= INTEGER_LIMIT
        is_digits = self._as_strings and isinstance(value, str) and re.fullmatch(_DIGITS, value)
        if not (is_big or is_digits or isinstance(value, dict | list)):
            return value
        forms = [form for schema in declared for form in schemas.forms(schema, self.inner.schema)]
        if isinstance(value, dict):
            return {
                key: self._read(part, _of_field(forms, key), f"{path}.{key}", from_program)
                for key, part in value.items()
            }
        if isinstance(value, list):
            return [
                self._read(part, _of_item(forms, index), f"{path}[{index}]", from_program)
                for index, part in enumerate(value)
            ]
        types = [kind for form in forms for kind in schemas.types_of(form)]
        if is_digits:
            # With no type to go by, only a string that could have come from a result is an integer.
            is_integer = "integer" in types or (not types and abs(int(value)) >= INTEGER_LIMIT)
            return int(value) if is_integer and "string" not in types else value
        is_integer = "integer" in types or (not types and isinstance(value, int))
        if is_integer and "number" not in types and (from_program or isinstance(value, float)):
            fix = "" if self._as_strings else ', to a tool that has big_integers="string"'
            raise ToolError(
                f"Bad arguments: {path.lstrip('.')} is an integer of magnitude 2^53 or more, which "
                f"JavaScript may have rounded. Pass it as a string of digits{fix}."
            )
        return value


def _of_field(forms: list[Schema], key: str) -> list[Any]:
    if named := [fields[key] for form in forms if key in (fields := schemas.mapping_at(form, "properties"))]:
        return named
    by_pattern = [part for form in forms for part in schemas.mapping_at(form, "patternProperties").values()]
    return by_pattern + [form.get("additionalProperties") for form in forms]


def _of_item(forms: list[Schema], index: int) -> list[Any]:
    return [first[index] if index < len(first) else rest for first, rest in map(schemas.items_of, forms)]
