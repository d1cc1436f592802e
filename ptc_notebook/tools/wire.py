"""Tools, their calls and their outputs in the shapes of the Responses API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

import orjson

from ptc_notebook.record.setup import Item, ToolSpec, qualify
from ptc_notebook.record.state import Call

CALL_ITEMS = frozenset({"function_call"})
"""The types of item that ask for a tool to run here."""


def api_name(name: str) -> str:
    """`name` in the characters that the API allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def api_definitions(tools: Iterable[ToolSpec], hosted: bool) -> list[dict[str, Any]]:
    """For the `tools` of a request. Only the hosted route has callers, output schemas and namespaces."""
    definitions: list[dict[str, Any]] = []
    namespaces: dict[str, list[dict[str, Any]]] = {}
    for tool in tools:
        siblings = definitions
        if hosted and tool.namespace:
            space = api_name(tool.namespace)
            if space not in namespaces:
                namespaces[space] = []
                description = f"The {tool.namespace} tools."
                definitions.append(
                    {
                        "type": "namespace",
                        "name": space,
                        "description": description,
                        "tools": namespaces[space],
                    }
                )
            siblings = namespaces[space]
        siblings.append(_definition(tool, hosted))
    return definitions


def _definition(tool: ToolSpec, hosted: bool) -> dict[str, Any]:
    definition = {
        "type": "function",
        "name": api_name(tool.name if hosted else tool.full_name),
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }
    if hosted:
        definition["allowed_callers"] = list(tool.allowed_callers)
        if declares_output(tool):
            definition["output_schema"] = tool.output_schema
    return definition


def declares_output(tool: ToolSpec) -> bool:
    """Whether the hosted route sends its output schema, after which the API takes only JSON from it."""
    return tool.output_schema is not None and "programmatic" in tool.allowed_callers


def choice_of(tool: ToolSpec, hosted: bool) -> dict[str, Any]:
    """The `tool_choice` that forces a call of `tool`."""
    return {"type": "function", "name": api_name(tool.name if hosted else tool.full_name)}


def call_item(tool: ToolSpec, call_id: str, arguments: str) -> Item:
    """A call of `tool` as the hosted runtime would ask for it."""
    item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": api_name(tool.name)}
    return (
        item | {"arguments": arguments} | ({"namespace": api_name(tool.namespace)} if tool.namespace else {})
    )


def called_name(item: Item) -> str:
    """The tool that a call item names, as `api_name` spells its full name."""
    return qualify(str(item.get("name")), item.get("namespace"))


def called_with(item: Item) -> bytes:
    """A call item's arguments as JSON."""
    return arguments_json(item.get("arguments") or "{}")


def arguments_json(text: Any) -> bytes:
    """`text` if it is JSON that can be read and written again; else the text as a JSON string, which no
    function accepts. Some servers send an object in place of the text."""
    source: str = text if isinstance(text, str) else json.dumps(text)
    try:
        orjson.dumps(orjson.loads(source))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.dumps(source)
    return source.encode()


def output_item(item: Item, call: Call, *, as_json: bool) -> Item:
    """The answer to the call `item`. A string goes as it is, unless `as_json`."""
    assert call.result_json is not None
    output = call.result if call.result_json.startswith(b'"') and not as_json else call.result_json.decode()
    answer = {"type": "function_call_output", "call_id": item.get("call_id"), "output": output}
    return {**answer, "caller": item["caller"]} if item.get("caller") else answer
