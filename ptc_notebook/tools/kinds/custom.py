"""Define custom tools: functions of one string."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Unpack, overload

import orjson

from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.errors import ConfigError, ToolError
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.arguments import Arguments, Bound, signature_of
from ptc_notebook.tools.definition import Tool, listing_options
from ptc_notebook.tools.kinds.base import refuse_options
from ptc_notebook.tools.options import SCHEMA_OPTIONS, ToolOptions
from ptc_notebook.tools.results import Results

_NOT_CUSTOM = ("parameters", *SCHEMA_OPTIONS)


class _TextArguments:
    def __init__(self, name: str) -> None:
        self.schema: Schema = {"type": "string"}
        self._name = name

    def bind(self, arguments_json: bytes) -> Bound:
        text = orjson.loads(arguments_json)
        if not isinstance(text, str):
            given = shorten(arguments_json.decode(), 80)
            raise ToolError(f"Bad arguments: {self._name} takes one string as its input, not {given}.")
        return [text], {}

    def identity(self, arguments_json: bytes) -> bytes:
        return canonical(arguments_json)


class CustomTool(Tool):
    def __init__(
        self,
        function: Callable[..., Any],
        format: Mapping[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        if format is not None and not _is_format(format):
            raise ConfigError(
                'format must be {"type": "text"} or {"type": "grammar", "syntax": "lark" or "regex", '
                f'"definition": "..."}}, not {format!r:.100}.',
                code="bad-option",
            )
        self.format = None if format is None else dict(format)
        super().__init__(function, **options)

    @property
    def handler(self) -> Callable[..., Any]:
        return self.function

    def _check_options(self, name: str) -> None:
        refuse_options(self.options, _NOT_CUSTOM, "A custom tool")
        super()._check_options(name)

    def _read_arguments(self, name: str, descriptions: dict[str, str]) -> Arguments:
        signature = signature_of(self.function, name)
        is_method = inspect.isfunction(self.function) and "self" in signature.parameters
        try:
            signature.bind(*(["self", "text"] if is_method else ["text"]))
        except TypeError:
            raise ConfigError(
                f"A custom tool takes one string, and {name} does not. For other parameters, use ptc.tool.",
                code="not-one-string",
            ) from None
        return _TextArguments(name)

    def _read_results(self, name: str) -> Results:
        return Results()

    def _describe(self, name: str, description: str) -> ToolSpec:
        definition = {"format": self.format} if self.format else None
        return dataclasses.replace(super()._describe(name, description), kind="custom", definition=definition)


def _is_format(format: object) -> bool:
    match format:
        case {"type": "text"} | {"type": "grammar", "syntax": "lark" | "regex", "definition": str()}:
            return True
    return False


@overload
def custom_tool(
    function: Callable[..., Any],
    /,
    *,
    format: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Tool: ...
@overload
def custom_tool(
    *, format: Mapping[str, Any] | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], Tool]: ...
@listing_options(ToolOptions.__annotations__.keys() - _NOT_CUSTOM)
def custom_tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    format: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Any:
    """Make a tool of a function of one string, such as SQL. A program calls `tools.name("...")`.

    Args:
        format: The API's input format, such as a grammar. It guides a model, and is not checked here.
        options: The options of `ptc.tool`, except those about schemas.
    """
    if function is None:
        return lambda function: CustomTool(function, format, **options)
    return CustomTool(function, format, **options)
