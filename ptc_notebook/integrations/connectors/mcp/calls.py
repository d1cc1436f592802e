"""This module calls one tool of an MCP server, and turns what comes back into a result."""

from __future__ import annotations

from typing import Any

import orjson
from mcp import types

from ptc_notebook.integrations.connectors.mcp.repairs import unwrapped
from ptc_notebook.integrations.connectors.mcp.servers import Server
from ptc_notebook.integrations.connectors.resending import serves_a_read
from ptc_notebook.record.errors import MayHaveActed


class McpFunction:
    """This adapter calls one tool of a server."""

    connector = "mcp"

    def __init__(self, server: Server, name: str) -> None:
        self.server, self.address, self._name = server, server.address, name
        self._redactor = server.address.redactor()

    async def __call__(self, /, **arguments: Any) -> Any:
        result = await self.server.call(self._name, arguments, serves_a_read())
        data = unwrapped(result.structured_content)
        if result.is_error:
            # Not a ToolError: the protocol does not promise that a call which failed changed nothing.
            said = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
            said = said or (orjson.dumps(data).decode() if data else f"{self._name} failed.")
            raise MayHaveActed(self._redactor.message(said), "error")
        return self._redactor.result(_content(result.content) if data is None else data)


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
