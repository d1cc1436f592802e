"""Describe the shape of an answer for the model, and check the answer against it."""

from __future__ import annotations

import re
from typing import Any

import orjson
import pydantic

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Schema
from ptc_notebook.tools.schemas import describe_errors, schema_of
from ptc_notebook.tools.typed_dicts import acceptable
from ptc_notebook.tools.validation import SchemaCheck

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)


class OutputType:
    """The shape of an answer. A loaded run has only the schema, and so gives plain JSON."""

    def __init__(
        self, schema: Schema, adapter: pydantic.TypeAdapter[Any] | None = None, given: Any = None
    ) -> None:
        self.schema, self._adapter, self.given = schema, adapter, given

    @classmethod
    def of(cls, given: Any) -> OutputType:
        if isinstance(given, OutputType):  # A version holds only the schema.
            return given
        try:
            adapter = pydantic.TypeAdapter(acceptable(given))
            return cls(schema_of(adapter, "validation"), adapter, given)
        except Exception as error:
            raise ConfigError(
                f"output_type must be a pydantic model, a dataclass or a TypedDict whose fields have JSON "
                f"forms. {given!r:.80} gave: {str(error).splitlines()[0]}",
                code="bad-output-type",
            ) from None

    def parse(self, answer: str) -> Any:
        """Return the answer as a value, or raise `ValueError` with what is wrong, for the model."""
        text = answer.strip()
        if not text.startswith(("{", "[", '"')) and (fenced := _FENCED.search(text)):
            text = fenced[1]
        if self._adapter is None:
            value = orjson.loads(text)
            if problem := SchemaCheck(self.schema).problem(value, "answer"):
                raise ValueError(problem)
            return value
        try:
            return self._adapter.validate_json(text)
        except pydantic.ValidationError as error:
            raise ValueError(describe_errors(error, "answer")) from None
        except Exception as error:  # A validator of the user's raised it.
            raise ValueError(f"{type(error).__name__}: {error}") from None
