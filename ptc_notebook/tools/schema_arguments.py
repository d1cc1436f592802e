"""Check a tool's arguments against its JSON Schema, in place of a signature."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ..record.errors import ConfigError
from . import schemas
from .arguments import Bound, bad_arguments, identity_of, not_an_object, signature_of
from .encoding import simplify
from .schemas import Schema
from .validation import SchemaCheck


class SchemaArguments:
    """Arguments that a JSON Schema checks. The function gets them as keywords, as they were sent."""

    def __init__(self, schema: Schema, name: str) -> None:
        # The API refuses a schema without these two.
        self.schema: Schema = {"type": "object", "properties": {}} | json.loads(
            json.dumps(schema, default=simplify)
        )
        self._name = name
        self.check = SchemaCheck(self.schema)

    def require_usable(self, function: Callable[..., Any]) -> None:
        """Refuse the usual mistakes in a schema of the user's own."""
        what, names = f"The input_json_schema of {self._name}", schemas.parameter_names(self.schema)
        for key in ("function", "parameters", "input_schema", "inputSchema"):
            if key in self.schema and not names:
                inner = '"function"]["parameters"' if key == "function" else f'"{key}"'
                raise ConfigError(
                    f"{what} is a whole definition. Pass only definition[{inner}].", code="bad-schema"
                )
        self.check.require_valid(what)
        if "object" not in schemas.types_of(self.schema):
            raise ConfigError(
                f'{what} must have the type "object", with a property for each argument.', code="bad-schema"
            )
        try:
            signature_of(function, self._name).bind(**dict.fromkeys(names))
        except TypeError as error:
            raise ConfigError(
                f"{what} does not fit its function ({error}). Arguments arrive as keywords, so "
                "wrap a dispatcher as in `lambda **arguments: dispatch(name, arguments)`.",
                code="schema-misses-function",
            ) from None

    def bind(self, arguments_json: bytes) -> Bound:
        given = json.loads(arguments_json)  # orjson would round an integer beyond 64 bits.
        problem = self.check.problem(given, "") if isinstance(given, dict) else not_an_object(arguments_json)
        if problem:
            raise bad_arguments(problem.lstrip(".: "), self._name, self.schema)
        return [], given

    def identity(self, arguments_json: bytes) -> bytes:
        given = json.loads(arguments_json)
        defaults = {
            name: field["default"]
            for form in schemas.forms(self.schema, self.schema)
            for name, field in schemas.mapping_at(form, "properties").items()
            if isinstance(field, dict) and "default" in field
        }
        return identity_of(defaults | given if isinstance(given, dict) else given)
