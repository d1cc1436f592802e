"""Rewrite a conversation so that any model can take it over."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ptc_notebook.record.items import (
    CALL_ITEMS,
    PROGRAM_TOOL,
    called_name,
    called_with,
    function_call,
    function_output,
    program_of,
    result_of,
)
from ptc_notebook.record.searches import SEARCH_TOOL, loaded_by, searches
from ptc_notebook.record.setup import Item, api_name

_STOPPED = "The program was stopped. The calls that it had made did run."
_OUTPUTS = {f"{kind}_output" for kind in CALL_ITEMS}


def as_functions(items: list[Item], tools: set[str]) -> Iterator[Item]:
    """Return only messages and function calls, which no runtime will try to carry on."""
    outputs = {
        item.get("call_id"): item.get("result") for item in items if item.get("type") == "program_output"
    }
    asked = {id(output): call for call, output in searches(items)}
    for position, item in enumerate(items):
        kind, call_id = item.get("type", "message"), item.get("call_id") or f"call_earlier_{position}"
        if program_of(item) is not None:
            continue
        if kind == "message":
            # With its id, the API would ask for the reasoning item that came before it.
            yield {key: value for key, value in item.items() if key != "id"}
        elif kind in CALL_ITEMS:
            yield function_call(call_id, called_name(item, tools), _arguments(item))
        elif kind in _OUTPUTS:
            built_in = kind in ("shell_call_output", "apply_patch_call_output")
            yield function_output(call_id, result_of(item).decode() if built_in else item.get("output"))
        elif kind == "program":
            yield function_call(call_id, PROGRAM_TOOL, json.dumps({"code": item.get("code")}))
            yield function_output(call_id, outputs.get(call_id, _STOPPED))
        elif kind == "tool_search_output":
            query = json.dumps(asked[id(item)].get("arguments"))
            yield function_call(call_id, SEARCH_TOOL, json.dumps({"query": query}))
            yield function_output(call_id, json.dumps({"loaded": loaded_by(item)}))
        elif kind == "mcp_call":
            yield function_call(call_id, api_name(called_name(item)), _arguments(item))
            yield function_output(call_id, item.get("output") or json.dumps({"error": item.get("error")}))
        elif kind == "code_interpreter_call":
            yield function_call(call_id, "code_interpreter", json.dumps({"code": item.get("code")}))
            yield function_output(call_id, json.dumps(item.get("outputs")))


def _arguments(item: Item) -> str:
    if item["type"] == "custom_tool_call":
        return json.dumps({"input": item.get("input")})
    return called_with(item).decode()
