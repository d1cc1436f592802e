"""Read the messages of Chat Completions, of Anthropic and of OpenTelemetry.

The three differ mostly in the parts of a message. Each is first written as Chat Completions would have it,
and `models.chat_api` then reads the model's own.
"""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Required

import pydantic
from typing_extensions import TypedDict

from ptc_notebook.integrations.importing.documents import Exchange
from ptc_notebook.models.base import call_from
from ptc_notebook.models.chat_api import response_of
from ptc_notebook.record.items import content_with_images, function_output, program_output, text_of
from ptc_notebook.record.setup import Item

Json = dict[str, Any]


class _Function(TypedDict, total=False):
    name: Required[str]


class _Custom(TypedDict):
    name: str
    input: str


class _Call(TypedDict, total=False):
    id: str | None
    function: _Function | None
    custom: _Custom | None


class _Part(TypedDict, total=False):
    type: str
    text: str | None
    id: str | None
    name: str | None
    tool_use_id: str | None
    source: Json | str
    image_url: Json | str


class Message(TypedDict, total=False):
    role: Required[str]
    refusal: str | None
    tool_calls: list[_Call] | None
    function_call: _Function | None
    tool_call_id: str | None


MESSAGE = pydantic.TypeAdapter(Message)
_PARTS = pydantic.TypeAdapter(list[_Part])
_OF_RESPONSES = ("input_text", "input_image", "input_file", "output_text", "refusal")


def is_foreign(item: Json) -> bool:
    """Return whether `item` is a message that the Responses API would not take as it is."""
    if item.get("type", "message") != "message":
        return False
    content = item.get("content")
    parts = content if isinstance(content, list) else ()
    return (
        item.get("role") in ("tool", "function")
        or not item.keys().isdisjoint(("tool_calls", "function_call", "parts", "refusal"))
        or any(not isinstance(part, dict) or part.get("type") not in _OF_RESPONSES for part in parts)
    )


def read_messages(messages: Iterable[Json], exchange: Exchange) -> None:
    """Fill `exchange` with the items of `messages`. Leading system messages are its instructions."""
    instructions = [exchange.instructions] if exchange.instructions else []
    for item in items_in(messages, exchange):
        if item.get("role") in ("system", "developer") and not exchange.items:
            instructions.append(text_of(item.get("content")))
        else:
            exchange.items.append(item)
    exchange.instructions = "\n\n".join(instructions) or None


def items_in(messages: Iterable[Json], exchange: Exchange) -> Iterator[Item]:
    """Yield the items of messages. A result that names no call answers the oldest open one."""
    open_calls: deque[str] = deque()
    for given in messages:
        if not is_foreign(given):
            yield given
            continue
        if ran := code_execution_items(given, exchange):
            yield from ran
            continue
        for message in as_chat(given, exchange):
            if message["role"] == "assistant":
                open_calls = deque(call["id"] for call in message["tool_calls"])
            elif message["role"] == "tool" and not message["tool_call_id"] and open_calls:
                message["tool_call_id"] = open_calls.popleft()
            yield from _items_of(message)


def code_execution_items(message: Json, exchange: Exchange) -> list[Item]:
    """Return the items of a message in which Anthropic's code execution takes part, and else nothing."""
    parts = parts_of(message.get("content")) if message["role"] == "assistant" else []
    if not any(map(_code_execution_item, parts)):
        return []
    items: list[Item] = []
    for is_own, group in itertools.groupby(parts, lambda part: _code_execution_item(part) is not None):
        if is_own:
            items += filter(None, map(_code_execution_item, group))
        else:
            items += _items_of(as_chat({"role": "assistant", "content": list(group)}, exchange)[0])
    return items


def _code_execution_item(part: Json) -> Item | None:
    match part:
        case {
            "type": "server_tool_use",
            "name": "code_execution",
            "id": str(id),
            "input": {"code": str(code)},
        }:
            return {"type": "program", "call_id": id, "code": code, "language": "python"}
        case {"type": "tool_use", "name": str(name), "id": str(id), "caller": {"tool_id": str(program)}}:
            return call_from(name, part.get("input"), id) | {
                "caller": {"type": "program", "caller_id": program}
            }
        case {"type": "code_execution_tool_result", "tool_use_id": str(id), "content": dict(result)}:
            said = "".join(str(result.get(field) or "") for field in ("stdout", "stderr", "error_code"))
            failed = result.get("return_code") or result.get("error_code")
            return program_output({"call_id": id}, said, completed=not failed)
    return None


def _items_of(message: Json) -> list[Item]:
    if message["role"] == "assistant":
        return response_of({"choices": [{"message": message}]}).items
    content = message["content"]
    urls = [] if isinstance(content, str) else [part["url"] for part in content if "url" in part]
    content = content_with_images(text_of(content), urls) if urls else text_of(content)
    if message["role"] == "tool":
        return [function_output(message["tool_call_id"], content)]
    return [{"role": message["role"], "content": content}]


def as_chat(message: Json, exchange: Exchange) -> list[Json]:
    """Rewrite one message for Chat Completions, where each result is a message of its own."""
    role, content = message["role"], message.get("parts", message.get("content"))
    if role in ("tool", "function") and "parts" not in message:
        return [_result(message.get("tool_call_id"), content, exchange)]
    results, said, calls = [], [], list(message.get("tool_calls") or ())
    refusal = message.get("refusal")
    if function := message.get("function_call"):
        calls.append({"function": function})
    _PARTS.validate_python(parts := parts_of(content))
    for part in parts:
        match part.get("type"):
            case "tool_use" | "tool_call":
                arguments = part.get("input", part.get("arguments"))
                calls.append({"id": part.get("id"), "function": {**part, "arguments": arguments}})
            case "tool_result":
                failed = bool(part.get("is_error"))
                results.append(_result(part.get("tool_use_id"), part.get("content"), exchange, failed))
            case "tool_call_response":
                results.append(_result(part.get("id"), part.get("response", part.get("result")), exchange))
            case "refusal":
                refusal = str(part.get("refusal"))
            case _:
                said += _content_part(part, exchange)
    if message.get("audio"):
        exchange.leave_out("the audio of messages")
    if role == "assistant":
        named = [found for call in calls if (found := _call(call, exchange))]
        if any(part["type"] != "text" for part in said):
            exchange.leave_out("pictures in the model's messages")
        return [message | {"content": text_of(said), "tool_calls": named, "refusal": refusal}, *results]
    if calls:
        exchange.leave_out(f"calls in messages of the role {role}")
    return results + [{"role": "user" if role == "tool" else role, "content": said}] * bool(said)


def parts_of(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [content] if content else []
    return [part if isinstance(part, dict) else {"type": "text", "text": str(part)} for part in listed]


def _content_part(part: Json, exchange: Exchange) -> list[Json]:
    match part:
        case {"type": "text" | "input_text" | "output_text"}:
            return [{"type": "text", "text": str(part.get("text") or part.get("content") or "")}]
        case (
            {"image_url": {"url": str(url)} | str(url)}
            | {"type": "image", "source": {"url": str(url)}}
            | {"type": "uri", "modality": "image", "uri": str(url)}
        ):
            return [{"type": "image", "url": url}]
        case {"type": "image", "source": {"media_type": str(media), "data": str(data)}} | {
            "type": "blob",
            "modality": "image",
            "mime_type": str(media),
            "content": str(data),
        }:
            return [{"type": "image", "url": f"data:{media};base64,{data}"}]
    exchange.leave_out(f"{part.get('type') or next(iter(part), 'empty')!s:.60} parts of messages")
    return []


def _call(call: Json, exchange: Exchange) -> Json | None:
    body = call.get("function") or {}
    if custom := call.get("custom"):
        body = {"name": custom["name"], "arguments": {"input": custom["input"]}}
    if not body.get("name"):
        exchange.leave_out("calls that name no function")
        return None
    if call_id := call.get("id"):
        return {"id": call_id, "function": body}
    # The id must come out the same in each request that repeats the call.
    digest = hashlib.sha256(json.dumps([body["name"], body.get("arguments")]).encode()).hexdigest()
    return {"id": f"call_{digest[:12]}", "function": body}


def _result(call_id: str | None, content: Any, exchange: Exchange, failed: bool = False) -> Json:
    """Write a tool message. A list is content only if it has a text or a picture, and else it is data."""
    kinds = [part.get("type") if isinstance(part, dict) else None for part in parts_of(content)]
    is_content = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    if is_content and all(kinds) and any(kind in ("text", "image", "image_url") for kind in kinds):
        _PARTS.validate_python(content)
        content = [found for part in content for found in _content_part(part, exchange)]
    elif not isinstance(content, str):
        content = "" if content is None else json.dumps(content, ensure_ascii=False)
    if failed:
        content = json.dumps({"error": text_of(content)}, ensure_ascii=False)
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def result_items(call_id: str, result: Any, exchange: Exchange, failed: bool) -> list[Item]:
    """Return the items that answer a call."""
    return _items_of(_result(call_id, result, exchange, failed))
