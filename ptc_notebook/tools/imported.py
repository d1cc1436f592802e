"""Wrap a tool that was defined elsewhere: on an MCP server, in another framework, or in someone's library."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.arguments import Arguments, Bound
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.options import ToolOptions
from ptc_notebook.tools.results import Results, SchemaResults
from ptc_notebook.tools.schema_arguments import SchemaArguments


class ImportedTool(Tool):
    """The user cannot mend this tool's definition, so less is held against it than against their own.

    Its return annotation describes its results and is not enforced. An invalid schema is still shown to the
    model, and its owner is left to check it. Its effect is unknown unless it has `writes` or an approval.

    Args:
        origin: A short text of where it came from, with no secret in it.
        source_parts: A function that gives what stands for its source, if that is not `function`.
        validator: Checks arguments in place of `input_json_schema`, which is then only shown.
        strict: False if its owner says that the definition is not strict, whatever its schema looks like.
        namespace_description: What its owner says of its namespace.
        result_check: The class that checks results against `output_json_schema`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        origin: str,
        *,
        source_parts: Callable[[], Iterable[object]] | None = None,
        validator: Arguments | None = None,
        strict: bool = True,
        namespace_description: str | None = None,
        result_check: type[SchemaResults] = SchemaResults,
        **options: Unpack[ToolOptions],
    ) -> None:
        self.origin, self.source_parts = origin, source_parts
        self._validator, self._strict = validator, strict
        self._namespace_description, self._result_check = namespace_description, result_check
        super().__init__(function, **options)

    def _check_schemas(self, name: str, arguments: Arguments) -> None:
        pass

    def _read_arguments(self, name: str, descriptions: dict[str, str]) -> Arguments:
        arguments = super()._read_arguments(name, descriptions)
        if self._validator is not None and isinstance(arguments, SchemaArguments):
            return _ValidatedArguments(arguments, self._validator)
        return arguments

    def _read_results(self, name: str) -> Results:
        if (schema := self.options.get("output_json_schema")) is None:
            return super()._read_results(name)
        return self._result_check(schema, "big_integers" in self.options)

    def _read_return_annotation(self, big_integers: bool) -> Results:
        return Results(super()._read_return_annotation(False).schema, big_integers)

    def _describe(self, name: str, description: str) -> ToolSpec:
        spec = super()._describe(name, description)
        unknown = not spec.writes and "writes" not in self.options
        strict, about = spec.strict and self._strict, self._namespace_description
        return dataclasses.replace(spec, strict=strict, unknown_effect=unknown, namespace_description=about)


class _ValidatedArguments:
    def __init__(self, declared: Arguments, validator: Arguments) -> None:
        self.schema, self.identity = declared.schema, validator.identity
        self._validator = validator

    def bind(self, arguments_json: bytes) -> Bound:
        self._validator.bind(arguments_json)
        return [], json.loads(arguments_json)
