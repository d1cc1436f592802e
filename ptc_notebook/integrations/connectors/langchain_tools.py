"""Bring in LangChain's tools. LangChain itself validates and runs each call."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, BaseToolkit, InjectedToolCallId, StructuredTool, ToolException
from langchain_core.tools import Tool as SingleInputTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields, model_json_schema

from ptc_notebook.integrations.connectors.failing import failed_inside
from ptc_notebook.integrations.connectors.python_objects import described_result
from ptc_notebook.integrations.connectors.selection import Candidate, Kind
from ptc_notebook.record.errors import ConfigError, MayHaveActed, ToolError
from ptc_notebook.record.setup import Schema
from ptc_notebook.tools import schemas
from ptc_notebook.tools.capture import current_call
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool


def kind_of(value: Any) -> Kind | None:
    kinds: dict[type, Kind] = {BaseTool: "tool", BaseToolkit: "toolset", Runnable: "runnable"}
    return next((kind for base, kind in kinds.items() if isinstance(value, base)), None)


def candidates(given: Any, context: Any) -> list[Candidate]:
    """List the tools of a tool or a toolkit."""
    tools = [given] if isinstance(given, BaseTool) else given.get_tools()
    return [Candidate(tool.name, functools.partial(_build, tool, context), _marks(tool)) for tool in tools]


def _marks(tool: BaseTool) -> dict[str, Any]:
    """Read the hints of an MCP server, which LangChain keeps in a tool's metadata."""
    read_only = (tool.metadata or {}).get("readOnlyHint")
    return {"writes": not read_only} if isinstance(read_only, bool) else {}


def _build(tool: BaseTool, context: Any, /, **options: Any) -> Tool:
    made_from_function = isinstance(tool, StructuredTool | SingleInputTool)
    if isinstance(tool, StructuredTool | SingleInputTool):
        function, is_async = tool.func or tool.coroutine, tool.func is None
    else:
        # A subclass must have a `_run`, so one that is only async has a `_run` that refuses.
        refuses = "NotImplementedError" in getattr(getattr(tool._run, "__code__", None), "co_names", ())
        is_async = refuses and type(tool)._arun is not BaseTool._arun
        function = tool._arun if is_async else tool._run
    schema = _arguments(tool)
    adapter = _AsyncLangChainFunction if is_async else LangChainFunction
    return ImportedTool(
        adapter(tool, schema, context),
        "LangChain tool" if made_from_function else f"LangChain tool {type(tool).__name__}",
        source_parts=[function].copy,
        name=tool.name,
        description=tool.description,
        input_json_schema=schema,
        returns=described_result(function) if tool.response_format == "content" else None,
        **options,
    )


def _arguments(tool: BaseTool) -> Schema:
    if isinstance(tool, SingleInputTool) and tool.args_schema is None:
        return {
            "type": "object",
            "properties": tool.args,
            "required": list(tool.args),
            "additionalProperties": False,
        }
    if isinstance(model := tool.tool_call_schema, dict):
        return {key: part for key, part in model.items() if key != "description"}
    schema = copy.deepcopy(model_json_schema(model))
    for part in schemas.walk(schema):
        part.pop("title", None)
    schema.pop("description", None)
    # LangChain drops an argument that it does not know, which would hide a misspelt name.
    is_open = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    return schema | {"additionalProperties": is_open}


class LangChainFunction:
    """The adapter that calls a LangChain tool, with the injected arguments that `context` holds."""

    connector = "langchain"

    def __init__(self, tool: BaseTool, schema: Schema, context: Any) -> None:
        self.tool = tool
        # Left to itself LangChain turns a failure into a result, and the call would be recorded as a success.
        self._raising = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
        self._injected: dict[str, Any] = {}
        self._takes_call_id = False
        if not isinstance(tool.args_schema, type):
            return
        annotations = get_all_basemodel_annotations(tool.args_schema)
        for name, field in get_fields(tool.args_schema).items():
            if name in schema["properties"] or getattr(field, "alias", None) in schema["properties"]:
                continue
            marks = getattr(annotations[name], "__metadata__", ())
            if any(mark is InjectedToolCallId or isinstance(mark, InjectedToolCallId) for mark in marks):
                self._takes_call_id = True
            elif isinstance(context, Mapping) and name in context:
                self._injected[name] = context[name]
            elif field.is_required() if hasattr(field, "is_required") else field.required:
                raise ConfigError(
                    f"LangChain injects the argument `{name}` of {tool.name}. "
                    f'Give tools_from its value, as in context={{"{name}": ...}}, or exclude the tool.',
                    code="injected-argument",
                )

    def __call__(self, /, **arguments: Any) -> Any:
        with self._failures():
            return _result(self._raising.invoke(self._input(arguments)))

    def _input(self, arguments: dict[str, Any]) -> Any:
        arguments |= self._injected
        # Given a whole call, LangChain makes text of the result. So only a tool that needs its id gets one,
        # or one whose own arguments would be taken for a call.
        if not self._takes_call_id and arguments.get("type") != "tool_call":
            return arguments
        call_id = call.id if (call := current_call()) else "call_from_python"
        return {"type": "tool_call", "name": self.tool.name, "id": call_id, "args": arguments}

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except pydantic.ValidationError as error:
            if error.title != getattr(self.tool.args_schema, "__name__", None):
                raise  # The function raised it, so it has run.
            raise ToolError(f"Bad arguments: {schemas.describe_errors(error)}.") from None
        except ToolException as error:
            handler = self.tool.handle_tool_error
            said = handler(error) if callable(handler) else handler if isinstance(handler, str) else error
            raise failed_inside(str(said), error) from error


class _AsyncLangChainFunction(LangChainFunction):
    async def __call__(self, /, **arguments: Any) -> Any:
        with self._failures():
            return _result(await self._raising.ainvoke(self._input(arguments)))


def _result(output: Any) -> Any:
    if not isinstance(output, ToolMessage):
        return output
    if output.status == "error":
        raise MayHaveActed(output.text, "error")
    return output.content
