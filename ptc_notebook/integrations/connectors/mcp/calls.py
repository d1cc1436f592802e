"""Call one tool of an MCP server, and turn what comes back into a result."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import orjson
from mcp import types

from ptc_notebook.integrations.connectors.failing import serves_a_read
from ptc_notebook.integrations.connectors.mcp.repairs import unwrapped
from ptc_notebook.integrations.connectors.mcp.servers import Server
from ptc_notebook.record.errors import MayHaveActed
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.capture import leave_note
from ptc_notebook.tools.results import Results, SchemaResults

_LONGEST_NOTE = 4000


class WithContent(dict[str, Any]):
    """A structured result, with the content that came beside it under `content`."""

    structured: Any


class McpResults(SchemaResults):
    """An output schema covers only the structured part of a result."""

    def to_json(self, value: Any) -> bytes:
        if not isinstance(value, WithContent):
            return super().to_json(value)
        super().to_json(value.structured)
        return Results.to_json(self, value)


class McpFunction:
    """The adapter that calls one tool of a server."""

    connector = "mcp"

    def __init__(self, server: Server, name: str, *, has_schema: bool) -> None:
        self.server, self.address, self._name = server, server.address, name
        self._has_schema = has_schema
        self._redactor = server.address.redactor()

    async def __call__(self, /, **arguments: Any) -> Any:
        self._redactor.register()
        result = await self.server.call(self._name, arguments, serves_a_read())
        data = unwrapped(result.structured_content)
        if result.is_error:
            # Not a ToolError: the protocol does not promise that a call which failed changed nothing.
            said = "\n".join(filter(None, map(_text, result.content)))
            said = said or (orjson.dumps(data).decode() if data else f"{self._name} failed.")
            raise MayHaveActed(self._redactor.message(said), "error")
        more = result.content if data is None else _beyond(data, result.content)
        data, content = self._redactor.result(data), self._redactor.result(_content(more))
        if data is None or (more and data in ({}, {"result": None}) and not self._has_schema):
            return content
        if not more or content == "":
            return data
        if isinstance(content, str) and not isinstance(data, dict):  # A list must stay a list.
            leave_note(f"The server added: {shorten(content, _LONGEST_NOTE)}")
            return data
        both = WithContent(data if isinstance(data, dict) else {"result": data})
        both.structured, key = data, "content"
        while key in both:
            key = f"_{key}"
        both[key] = content
        return both


def _beyond(data: Any, blocks: list[types.ContentBlock]) -> list[types.ContentBlock]:
    """Drop the blocks that only spell out `data`. A Python server sends a list as a block for each item."""
    wrapped = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    known = set(map(_spelling, (data, *_with_items(wrapped))))
    return [block for block in blocks if known.isdisjoint(map(_spelling, _readings(block)))]


def _readings(block: types.ContentBlock) -> Iterator[Any]:
    if isinstance(block, types.TextContent):
        yield block.text
        with contextlib.suppress(ValueError, RecursionError):
            yield json.loads(block.text)
    yield block.model_dump(mode="json", by_alias=True)


def _spelling(value: Any) -> str:
    """Write a value so that key order, `1` for `1.0`, and a field that is null make no difference."""

    def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: part for name, part in fields.items() if part is not None}

    return json.dumps(
        json.loads(json.dumps(value), parse_int=float, object_hook=without_nulls), sort_keys=True
    )


def _with_items(value: Any) -> Iterator[Any]:
    yield value
    for item in value if isinstance(value, list) else ():
        yield from _with_items(item)


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", None) or str(block.resource.uri)
    if isinstance(block, types.ResourceLink):
        return " ".join(filter(None, [block.description, str(block.uri)]))
    return getattr(block, "text", "")


def _content(blocks: list[types.ContentBlock]) -> Any:
    values = list(map(_value, blocks))
    if all(isinstance(value, str) for value in values):
        return "\n".join(values)
    return values[0] if len(values) == 1 else values


def _value(block: types.ContentBlock) -> Any:
    if isinstance(block, types.ImageContent | types.AudioContent):
        return {"type": block.type, "url": f"data:{block.mime_type};base64,{block.data}"}
    if not isinstance(block, types.TextContent):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    # Servers older than structured content send their objects as text.
    try:
        parsed = orjson.loads(block.text)
        orjson.dumps(parsed, option=orjson.OPT_STRICT_INTEGER)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return block.text
    return parsed if isinstance(parsed, dict | list) else block.text
