"""Tools, their calls and their outputs in the shapes of the Responses API.

The hosted route has every kind in the API's own shape. Elsewhere shell and apply_patch are functions, which
any model can call. A call is read, and answered, in whichever shape it came.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterable
from typing import Any

import orjson

from ptc_notebook.record.items import text_of
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Item, ToolSpec, qualify
from ptc_notebook.record.state import Call
from ptc_notebook.record.text import shorten

CALL_ITEMS = frozenset({"function_call", "custom_tool_call", "shell_call", "apply_patch_call"})
"""The types of item that ask for a tool to run here. Each is answered by its type with `_output`."""
APPROVAL_REQUEST = "mcp_approval_request"

_BUILT_IN = {"shell": "action", "apply_patch": "operation"}
"""The tools that the API defines, each with the field of a call that holds its arguments."""
_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


def api_name(name: str) -> str:
    """`name` in the characters that the API allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def api_definitions(tools: Iterable[ToolSpec], hosted: bool, *, chat: bool = False) -> list[dict[str, Any]]:
    """For the `tools` of a request, without secrets. Only the hosted route has callers, output schemas and
    namespaces. With `chat` a custom tool is a function too, since few servers of that API take another."""
    definitions: list[dict[str, Any]] = []
    namespaces: dict[str, list[dict[str, Any]]] = {}
    tools = list(tools)
    for tool in tools:
        siblings = definitions
        if hosted and tool.namespace:
            space = api_name(tool.namespace)
            if space not in namespaces:
                namespaces[space] = []
                description = tool.namespace_description or _about(tool.namespace, tools)
                definitions.append(
                    {
                        "type": "namespace",
                        "name": space,
                        "description": description,
                        "tools": namespaces[space],
                    }
                )
            siblings = namespaces[space]
        siblings.append(_definition(tool, hosted, chat))
    return definitions


def _about(namespace: str, tools: list[ToolSpec]) -> str:
    """Until it searches, this is all that a model knows of the deferred tools in a namespace."""
    names = ", ".join(tool.name for tool in tools if tool.namespace == namespace and tool.defer_loading)
    return f"The {namespace} tools: {shorten(names, 300)}" if names else f"The {namespace} tools."


def _definition(tool: ToolSpec, hosted: bool, chat: bool) -> dict[str, Any]:
    definition = _shape(tool, hosted, chat)
    # Most hosted tools have no such field, and for the rest direct is the default.
    if hosted and (tool.kind != "hosted" or "programmatic" in tool.allowed_callers):
        definition["allowed_callers"] = list(tool.allowed_callers)
    if hosted and declares_output(tool):
        definition["output_schema"] = tool.output_schema
    if hosted and tool.defer_loading:
        definition["defer_loading"] = True
    return definition


def _shape(tool: ToolSpec, hosted: bool, chat: bool) -> dict[str, Any]:
    named = {"name": api_name(tool.name if hosted else tool.full_name), "description": tool.description}
    if tool.kind == "hosted":
        return dict(tool.definition or {})
    if tool.kind == "custom" and not chat:
        return {"type": "custom", **named, **(tool.definition or {})}
    if tool.kind == "custom":
        named["description"] = described(tool)
        return {"type": "function", **named, "parameters": _ONE_STRING, "strict": True}
    if tool.kind in _BUILT_IN and hosted:
        return {"type": tool.kind} | ({"environment": {"type": "local"}} if tool.kind == "shell" else {})
    return {"type": "function", **named, "parameters": tool.parameters, "strict": tool.strict}


def described(tool: ToolSpec) -> str:
    """Its description, with a custom tool's grammar, for where the API has no field for one."""
    grammar = (tool.definition or {}).get("format") or {}
    if tool.kind != "custom" or "definition" not in grammar:
        return tool.description
    rule = f"The input must match this {grammar.get('syntax')} grammar: {grammar['definition']}"
    return f"{tool.description}\n{rule}".strip()


def declares_output(tool: ToolSpec) -> bool:
    """Whether the hosted route sends its output schema, after which the API takes only JSON from it."""
    return tool.output_schema is not None and "programmatic" in tool.allowed_callers


def choice_of(tool: ToolSpec, hosted: bool, *, chat: bool = False) -> dict[str, Any]:
    """The `tool_choice` that forces a call of `tool`."""
    shape = _shape(tool, hosted, chat)
    return {key: shape[key] for key in ("type", "name", "server_label") if key in shape}


def call_item(tool: ToolSpec, call_id: str, arguments: str) -> Item:
    """A call of `tool` as the hosted runtime would ask for it. `arguments` is JSON."""
    named = {"name": api_name(tool.name)} | (
        {"namespace": api_name(tool.namespace)} if tool.namespace else {}
    )
    value = None if tool.kind == "function" else orjson.loads(arguments_json(arguments))
    item: Item
    if tool.kind == "custom" and isinstance(value, str):
        item = {"type": "custom_tool_call", "id": f"ctc_{call_id}", **named, "input": value}
    elif tool.kind in _BUILT_IN:
        item = {"type": f"{tool.kind}_call", "id": f"{tool.kind}_{call_id}", "status": "completed"}
        item[_BUILT_IN[tool.kind]] = value
    else:
        item = {"type": "function_call", "id": f"fc_{call_id}", **named, "arguments": arguments}
    return {**item, "call_id": call_id}


def asks_for_call(item: Item) -> bool:
    """Whether `item` is for us to answer. A shell call in one of OpenAI's containers is not."""
    elsewhere = (item.get("environment") or {}).get("type", "local") != "local"
    return item.get("type") in (*CALL_ITEMS, APPROVAL_REQUEST) and not elsewhere


def _built_in(item: Item) -> str | None:
    kind = str(item.get("type")).removesuffix("_output").removesuffix("_call")
    return kind if kind in _BUILT_IN else None


def called_name(item: Item, known: Container[str] = ()) -> str:
    """The tool that a call item names, as `api_name` spells its full name."""
    name, namespace = str(item.get("name")), item.get("namespace")
    if "server_label" in item:
        return qualify(name, item["server_label"])
    # The API gives a deferred tool that has no namespace its own name as one.
    made_up = namespace == name and qualify(name, namespace) not in known
    return _built_in(item) or qualify(name, None if made_up else namespace)


def called_with(item: Item, tool: ToolSpec | None = None) -> bytes:
    """A call item's arguments as JSON. `tool` is needed for a custom tool that was called as a function."""
    if kind := _built_in(item):
        return arguments_json(json.dumps(item.get(_BUILT_IN[kind]), ensure_ascii=False))
    if item.get("type") == "custom_tool_call":
        # As the arguments of a function, the same text is a string, which is refused.
        return dumps(item.get("input"))
    arguments = arguments_json(item.get("arguments") or "{}")
    if tool is not None and tool.kind == "custom":
        match orjson.loads(arguments):
            case {"input": str(text), **others} if not others:
                return dumps(text)
            case str(broken):  # Such as JSON that was cut short, which must not pass for the input.
                return dumps({"not JSON": broken})
    return arguments


def arguments_json(text: Any) -> bytes:
    """`text` if it is JSON that can be read and written again; else the text as a JSON string, which no
    function accepts. Some servers send an object in place of the text."""
    source: str = text if isinstance(text, str) else json.dumps(text)
    try:
        orjson.dumps(orjson.loads(source))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return dumps(source)
    return source.encode()


def output_item(item: Item, call: Call, *, as_json: bool) -> Item:
    """The answer to the call `item`. A string goes as it is, unless `as_json`."""
    assert call.result_json is not None
    kind = item["type"]
    if kind == APPROVAL_REQUEST:
        return {
            "type": "mcp_approval_response",
            "approval_request_id": item.get("id"),
            "approve": not call.failed,
        }
    answer = {"type": f"{kind}_output", "call_id": item.get("call_id")}
    if kind == "shell_call":
        answer |= _shell_output(item, call)
    elif kind == "apply_patch_call":
        said = _problem(call) if call.failed else call.result["output"]
        answer |= {"status": "failed" if call.failed else "completed", "output": said}
    else:
        is_text = call.result_json.startswith(b'"') and not as_json
        answer["output"] = call.result if is_text else call.result_json.decode()
    return {**answer, "caller": item["caller"]} if item.get("caller") else answer


def _shell_output(item: Item, call: Call) -> Item:
    """The API has no field for an error, so one goes as the output of a command that failed."""
    result, action = call.result, item.get("action")
    longest = action.get("max_output_length") if isinstance(action, dict) else None
    outcome = {"type": "timeout"} if call.status == "unknown" else {"type": "exit", "exit_code": 1}
    output = (
        [{"stdout": "", "stderr": _problem(call), "outcome": outcome}] if call.failed else result["output"]
    )
    return {"output": output} | ({} if longest is None else {"max_output_length": longest})


def _problem(call: Call) -> str:
    result = call.result
    if isinstance(result, dict):
        result = result.get("error") or result.get("output") or result
    return result if isinstance(result, str) else json.dumps(result)


def result_of(answer: Item) -> bytes:
    """What an output item gave its caller, as JSON with sorted keys."""
    value: Any
    if _built_in(answer) == "shell":
        value = {"output": answer.get("output")}
    elif _built_in(answer):
        said = answer.get("output") or ""
        value = (
            {"error": said} if answer.get("status") == "failed" else {"status": "completed", "output": said}
        )
    else:
        value = orjson.loads(arguments_json(text_of(answer.get("output"))))
    return dumps(value, option=orjson.OPT_SORT_KEYS)
