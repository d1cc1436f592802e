"""Mend what a server sends, where the `mcp` client would refuse a whole message for one flaw.

Before its 2026 revision, MCP wants an object at the root of every schema and structured result, and the
client checks a page of tools as one. So a single output schema with no `type` would lose every tool.
"""

from __future__ import annotations

from typing import Any

import pydantic
from mcp import types

_WRAPPED = "ptc-notebook/value"


class Repairs:
    """Client middleware that wraps what is not an object on its way past the client's check."""

    def __init__(self) -> None:
        self.left_out: list[str] = []
        """A sentence for each tool that cannot be used, with the reason."""

    async def __call__(self, message: Any, send: Any) -> Any:
        result = await send(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": [mended for tool in result["tools"] if (mended := self._tool(tool))]}
        if message.method == "tools/call" and "structuredContent" in result:
            return {"content": []} | result | {"structuredContent": {_WRAPPED: result["structuredContent"]}}
        return result

    def _tool(self, listed: Any) -> dict[str, Any] | None:
        tool = (
            {key: part for key, part in listed.items() if part is not None}
            if isinstance(listed, dict)
            else {}
        )
        arguments, output = tool.get("inputSchema", {}), tool.pop("outputSchema", None)
        if isinstance(output, dict):
            tool["outputSchema"] = {"type": "object", _WRAPPED: output}
        if isinstance(arguments, dict):
            tool["inputSchema"] = {k: v for k, v in arguments.items() if v is not None} | {"type": "object"}
        try:
            _Arguments.model_validate(types.Tool.model_validate(tool, by_name=False).input_schema)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            self.left_out.append(f"{tool.get('name', 'A tool')} is left out. Its {field}: {problem['msg']}.")
            return None
        return tool


class _Arguments(pydantic.BaseModel):
    properties: dict[str, dict[str, Any] | bool] = {}
    required: list[str] = []


def unwrapped(value: Any) -> Any:
    """Return an output schema or a structured result as its server sent it."""
    return value.get(_WRAPPED, value) if isinstance(value, dict) else value
