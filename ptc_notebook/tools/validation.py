"""Check JSON against a schema that a person, or another program, wrote."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any, cast

from ..record.errors import ConfigError
from ..record.text import shorten
from . import schemas
from .schemas import Schema

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_CAN_REFUSE_NULL = ("type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "not")


class SchemaCheck:
    """A check lets every value pass a part of the schema that it cannot read, and never fetches a `$ref`."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    # Built on first use, since it is slow and most of a large server's tools are never called.
    @functools.cached_property
    def _validator(self) -> Validator | str:
        """The validator, or the reason if the whole schema is invalid. Every value then passes."""
        import jsonschema
        import referencing

        readable, faults = _readable(self._schema), []
        # Older drafts write tuples and exclusive bounds differently, and few schemas name their draft.
        usual = jsonschema.Draft202012Validator, jsonschema.Draft7Validator, jsonschema.Draft4Validator
        for draft in (jsonschema.validators.validator_for(readable, default=usual[0]), *usual):
            try:
                draft.check_schema(readable)
            except jsonschema.SchemaError as error:
                faults.append(f"{shorten(error.message, 300)}, at {error.json_path}")
            else:
                # With its `$schema`, a reference to the root would go back to the draft's own validator.
                readable.pop("$schema", None)
                extend: Any = jsonschema.validators.extend
                exact = extend(draft, {"multipleOf": _multiple_of})
                return cast("Validator", exact(readable, registry=referencing.Registry()))
        return faults[0]

    def require_valid(self, what: str) -> None:
        if isinstance(self._validator, str):
            raise ConfigError(f"{what} is not a valid JSON Schema: {self._validator}.", code="bad-schema")

    def problem(self, value: Any, root: str) -> str | None:
        """Name the first field of `value` that does not fit. The field's path starts with `root`."""
        import jsonschema
        import referencing.exceptions

        if isinstance(self._validator, str):
            return None
        try:
            error = next(self._validator.iter_errors(value), None)
        except (RecursionError, referencing.exceptions.Unresolvable):  # As when a schema is its own allOf.
            return None
        if error is None:
            return None
        # Of the branches of a oneOf or anyOf, the nearest to the value says most.
        error = jsonschema.exceptions.best_match([error]) or error
        causes = dict.fromkeys(cause.message for cause in error.context or ())
        return f"{root}{error.json_path[1:]}: {shorten(', or '.join(causes) or error.message, 300)}"


def _multiple_of(validator: Validator, step: float, value: Any, schema: Schema) -> Iterator[Exception]:
    """Divide the numbers as they were written. As floats, 19.99 is no multiple of 0.01."""
    import jsonschema

    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{value!r} is not a multiple of {step!r}")


def _readable(schema: Schema) -> Schema:
    """Copy a schema, translate OpenAPI's `nullable`, and drop the parts that cannot be checked."""
    root = copy.deepcopy(schema)
    dangling = schemas.dangling_references(root)
    if not isinstance(root.get("$schema", ""), str):
        del root["$schema"]
    for part in list(schemas.every_part(root)):
        if part.get("$ref") in dangling:
            del part["$ref"]
        if isinstance(part.get("pattern"), str):
            try:
                re.compile(part["pattern"])
            except re.error:  # JavaScript has patterns that Python lacks, such as \p{L}.
                del part["pattern"]
        if part.get("nullable") is True:
            moved = {key: part.pop(key) for key in _CAN_REFUSE_NULL if key in part}
            part["anyOf"] = [moved, {"type": "null"}]
    return root
