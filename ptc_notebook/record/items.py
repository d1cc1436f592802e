"""Read and write the items of a conversation, which have the shapes of the Responses API.

Every route uses those shapes. Only this module, `models/` and the readers of logs spell the types of item.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import orjson

from ptc_notebook.record.calls import Call
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Item, ToolSpec, api_name, qualify
from ptc_notebook.record.text import text_of as text_of

PROGRAM_TOOL = "run_program"
"""A model on the local route sends a program through this function."""
CALL_ITEMS = frozenset({"function_call", "custom_tool_call", "shell_call", "apply_patch_call"})
"""The types of item that ask for a tool to run here. Each is answered by its type with `_output`."""
APPROVAL_REQUEST = "mcp_approval_request"
LONGEST_OUTPUT = 10_485_760
"""The most characters that the API takes in the answer to one call."""
_OPAQUE = ("reasoning", "compaction")
"""The model's own state, which asks for nothing and may follow its answer."""

BUILT_IN = {"shell": "action", "apply_patch": "operation"}
"""The API defines these tools, and each keeps a call's arguments in the field named here."""


def is_program(item: Item) -> bool:
    return item.get("type") == "program"


def is_program_output(item: Item) -> bool:
    return item.get("type") == "program_output"


def is_function_call(item: Item, name: str | None = None) -> bool:
    return item.get("type") == "function_call" and name in (None, item.get("name"))


def is_function_output(item: Item) -> bool:
    return item.get("type") == "function_call_output"


def is_call_output(item: Item) -> bool:
    return str(item.get("type")).endswith("_call_output")


def is_api_search_call(item: Item) -> bool:
    return item.get("type") == "tool_search_call"


def is_api_search_output(item: Item) -> bool:
    return item.get("type") == "tool_search_output"


def can_call(item: Item, tool: ToolSpec) -> bool:
    """Tell whether an item of this type can call a tool of this kind."""
    return item["type"] in ("function_call", "custom_tool_call", f"{tool.kind}_call")


def user_message(content: str | list[Item]) -> Item:
    return {"role": "user", "content": content}


def function_call(call_id: str, name: str, arguments: str) -> Item:
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def function_output(call_id: str | None, output: object) -> Item:
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def program_item(call_id: str, code: str, fingerprint: str) -> Item:
    ids = {"id": f"cm_{call_id}", "call_id": call_id}
    return {"type": "program", **ids, "code": code, "fingerprint": fingerprint}


def program_output(program: Item, result: str, *, completed: bool) -> Item:
    ids = {"id": f"cmo_{program['call_id']}", "call_id": program["call_id"]}
    status = "completed" if completed else "incomplete"
    return {"type": "program_output", **ids, "result": result, "status": status}


def api_search(item_id: str, query: str, found: list[dict[str, Any]]) -> list[Item]:
    """Return the two items of a tool search that the server made."""
    done = {"call_id": None, "execution": "server", "status": "completed"}
    return [
        {"type": "tool_search_call", "id": f"tsc_{item_id}", "arguments": {"query": query}, **done},
        {"type": "tool_search_output", "id": f"tso_{item_id}", "tools": found, **done},
    ]


def content_with_images(text: str, urls: Iterable[str]) -> list[Item]:
    pictures = ({"type": "input_image", "image_url": url, "detail": "auto"} for url in urls)
    return [{"type": "input_text", "text": text}, *pictures]


def code_in(item: Item) -> str | None:
    """Return the program in a call of `PROGRAM_TOOL`, if its arguments hold one."""
    arguments = orjson.loads(called_with(item))
    code = arguments.get("code") if isinstance(arguments, dict) else None
    return code if isinstance(code, str) else None


def program_of(item: Item) -> str | None:
    """Return the `call_id` of the hosted program that made this call, or that this output answers."""
    caller = item.get("caller") or {}
    return caller.get("caller_id") if caller.get("type") == "program" else None


def is_turn(items: Iterable[Item]) -> bool:
    """Tell whether the model wrote something. A response that only carries a program on is no turn."""
    carried_on = [is_program_output(item) or program_of(item) is not None for item in items]
    return not (carried_on and all(carried_on))


def is_reply(item: Item) -> bool:
    return (item.get("type", "message"), item.get("role", "assistant")) == ("message", "assistant")


def reply_text(items: Iterable[Item]) -> str:
    """Return all that the model said in these items, commentary included."""
    return "\n\n".join(text_of(item.get("content")) for item in items if is_reply(item))


def assistant_message(text: str) -> Item:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content}


def final_answer(items: Sequence[Item]) -> str | None:
    """Return the text that closes a response, or None if it ends in a call, output or commentary."""
    closing = itertools.takewhile(lambda item: is_reply(item) or item.get("type") in _OPAQUE, items[::-1])
    replies = [item for item in closing if is_reply(item) and item.get("phase") != "commentary"]
    return reply_text(replies[::-1]) if replies else None


def refusal_in(items: Iterable[Item]) -> str | None:
    contents = (item["content"] for item in items if is_reply(item) and isinstance(item.get("content"), list))
    parts = (part for content in contents for part in content if part.get("type") == "refusal")
    return next((part.get("refusal") or "no reason was given" for part in parts), None)


def outputs_seen(items: Iterable[Item]) -> list[str]:
    """Return what direct calls and programs gave the model. A program's own calls give it nothing."""
    return [
        item.get("result") or ""
        if item["type"] == "program_output"
        else _output_text(item.get("output", item.get("tools")))
        for item in items
        if str(item.get("type")).endswith("_output") and program_of(item) is None
    ]


def _output_text(output: Any) -> str:
    is_content = isinstance(output, list) and all(
        str(part.get("type")).startswith(("input_", "output_", "text")) for part in output
    )
    return text_of(output) if is_content or isinstance(output, str | None) else json.dumps(output)


def call_item(tool: ToolSpec, call_id: str, arguments: str) -> Item:
    """Return a call of `tool` as the hosted runtime would ask for it. `arguments` is JSON."""
    named = {"name": api_name(tool.name)} | (
        {"namespace": api_name(tool.namespace)} if tool.namespace else {}
    )
    value = None if tool.kind == "function" else orjson.loads(arguments_json(arguments))
    item: Item
    if tool.kind == "custom" and isinstance(value, str):
        item = {"type": "custom_tool_call", "id": f"ctc_{call_id}", **named, "input": value}
    elif tool.kind in BUILT_IN:
        item = {"type": f"{tool.kind}_call", "id": f"{tool.kind}_{call_id}", "status": "completed"}
        item[BUILT_IN[tool.kind]] = value
    else:
        item = {"type": "function_call", "id": f"fc_{call_id}", **named, "arguments": arguments}
    return {**item, "call_id": call_id}


def asks_for_call(item: Item) -> bool:
    """Tell whether we must answer `item`. OpenAI answers a shell call in one of its containers."""
    elsewhere = (item.get("environment") or {}).get("type", "local") != "local"
    return item.get("type") in (*CALL_ITEMS, APPROVAL_REQUEST) and not elsewhere


def built_in(item: Item) -> str | None:
    kind = str(item.get("type")).removesuffix("_output").removesuffix("_call")
    return kind if kind in BUILT_IN else None


def called_name(item: Item, known: Container[str] = ()) -> str:
    """Return the tool that a call item names, as `api_name` spells its full name."""
    name, namespace = str(item.get("name")), item.get("namespace")
    if "server_label" in item:
        return qualify(name, item["server_label"])
    # The API gives a deferred tool that has no namespace its own name as one.
    made_up = namespace == name and qualify(name, namespace) not in known
    return built_in(item) or qualify(name, None if made_up else namespace)


def called_with(item: Item, tool: ToolSpec | None = None) -> bytes:
    """Return a call's arguments as JSON. A custom tool that was called as a function needs `tool`."""
    if kind := built_in(item):
        return arguments_json(json.dumps(item.get(BUILT_IN[kind]), ensure_ascii=False))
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
    """Return `text` if it is JSON that can be read and written again, or else a JSON string, which no
    function accepts. Some servers send an object in place of the text."""
    source: str = text if isinstance(text, str) else json.dumps(text)
    try:
        orjson.dumps(orjson.loads(source))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return dumps(source)
    return source.encode()


def call_output(item: Item, call: Call, *, as_json: bool) -> Item:
    """Return the answer to the call `item`. A string goes as it is, unless `as_json`."""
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
    """Return a shell call's output. The API has no field for an error, so it goes as a failed command."""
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
    """Return what an output item gave its caller, as JSON with sorted keys."""
    value: Any
    if built_in(answer) == "shell":
        value = {"output": answer.get("output")}
    elif built_in(answer):
        said = answer.get("output") or ""
        value = (
            {"error": said} if answer.get("status") == "failed" else {"status": "completed", "output": said}
        )
    else:
        data = arguments_json(text_of(answer.get("output")))
        if re.search(rb"(?:^|[:\[,])\s*-?\d{20}", data):  # orjson rounds an integer beyond 64 bits.
            exact = json.dumps(json.loads(data), ensure_ascii=False, sort_keys=True, separators=(",", ":"))
            return exact.encode()
        value = orjson.loads(data)
    return dumps(value, option=orjson.OPT_SORT_KEYS)
