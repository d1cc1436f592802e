"""Read the requests, responses and streams of Chat Completions and of Anthropic's Messages."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from typing import Annotated, Any, Required

import pydantic
from typing_extensions import TypedDict

from ptc_notebook.integrations.importing.documents import Exchange
from ptc_notebook.integrations.importing.messages import (
    Json,
    Message,
    as_chat,
    code_execution_items,
    read_messages,
)
from ptc_notebook.integrations.importing.responses import TOOLS, Count, Details
from ptc_notebook.models import chat_api
from ptc_notebook.models.base import BROKEN_STREAM, Response
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.record.items import is_reply, text_of

ANTHROPIC_EVENTS = (
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
)
_FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


class _Text(TypedDict):
    text: str


class _Request(TypedDict, total=False):
    model: str | None
    system: str | list[_Text] | None
    messages: Required[list[Message]]
    tools: list[Json] | None
    functions: list[Json] | None


class _Usage(TypedDict, total=False):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count
    prompt_tokens_details: Details | None
    completion_tokens_details: Details | None
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count
    cache_creation_input_tokens: Count


class _Reply(TypedDict, total=False):
    id: str | None
    model: str | None
    usage: _Usage | None


class _Choice(TypedDict, total=False):
    message: Required[Message]
    finish_reason: str | None


class _Completion(_Reply, total=False):
    choices: Required[Annotated[list[_Choice], pydantic.Field(min_length=1)]]


class _AnthropicReply(_Reply, Message, total=False):
    stop_reason: str | None


_REQUEST, _COMPLETION = pydantic.TypeAdapter(_Request), pydantic.TypeAdapter(_Completion)
_ANTHROPIC_REPLY = pydantic.TypeAdapter(_AnthropicReply)


def read_request(body: Json, exchange: Exchange) -> None:
    _REQUEST.validate_python(body)
    exchange.form, exchange.model = "request", body.get("model")
    exchange.instructions = text_of(body.get("system")) or None
    read_messages(body["messages"], exchange)
    read_definitions([*(body.get("tools") or ()), *(body.get("functions") or ())], exchange)


def read_definitions(tools: list[Json], exchange: Exchange) -> None:
    for tool in tools:
        if isinstance(inner := tool.get("function") or tool.get("custom"), dict):
            tool = inner | {"type": "function" if "function" in tool else "custom"}
        elif "input_schema" in tool:  # Anthropic names its callers in other words, so they are not kept.
            tool = {key: tool.get(key) for key in ("name", "description", "strict")} | {
                "parameters": tool["input_schema"]
            }
        tool = {"type": "function"} | tool
        if tool["type"] not in ("function", "custom", "shell", "apply_patch"):
            exchange.leave_out(
                f"the definition of the provider's tool {tool.get('name') or tool['type']!s:.60}"
            )
        exchange.definitions.append(tool)
    TOOLS.validate_python(exchange.definitions)


def read_completion(body: Json, exchange: Exchange) -> None:
    usage = _COMPLETION.validate_python(body).get("usage")
    choice, *others = body["choices"]
    if others:
        exchange.leave_out("each choice of a response but its first")
    message = as_chat(choice["message"] | {"role": "assistant"}, exchange)[0]
    exchange.model = body.get("model") or exchange.model
    exchange.response = chat_api.response_of(
        body | {"choices": [choice | {"message": message}], "usage": usage}
    )


def read_anthropic_reply(body: Json, exchange: Exchange) -> None:
    usage = _ANTHROPIC_REPLY.validate_python(body).get("usage") or {}
    given, cached = usage.get("input_tokens"), usage.get("cache_read_input_tokens")
    written = usage.get("cache_creation_input_tokens")
    # Anthropic's `input_tokens` leaves out what the cache read or wrote.
    given = None if given is None else given + (cached or 0) + (written or 0)
    reason = _FINISH_REASONS.get(body.get("stop_reason") or "")
    ran = code_execution_items(body, exchange)
    completion = {
        "choices": [{"message": {"role": "assistant"} if ran else body, "finish_reason": reason}],
        "usage": chat_usage(given, usage.get("output_tokens"), cached, written),
    }
    read_completion(body | completion, exchange)
    assert exchange.response is not None
    items = ran or exchange.response.items
    if body.get("stop_reason") == "pause_turn":  # The turn goes on in the next response.
        items = [item | {"phase": "commentary"} if is_reply(item) else item for item in items]
    exchange.response = dataclasses.replace(exchange.response, items=items)


def chat_usage(given: Any, output: Any, cached: Any, cache_write: Any, reasoning: Any = None) -> Json:
    """Write counts of tokens as the `usage` of a completion."""
    known = isinstance(given, int | float) and isinstance(output, int | float)
    return {
        "prompt_tokens": given,
        "completion_tokens": output,
        "total_tokens": given + output if known else None,
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": cache_write},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


class ChatStream:
    """The chunks of one streamed completion."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._reader = chat_api.StreamReader(Drafts())

    def feed(self, chunk: Json) -> None:
        self._exchange.model = chunk.get("model") or self._exchange.model
        first, *others = chunk["choices"] or [{}]
        if others or first.get("index"):
            self._exchange.leave_out("each choice of a response but its first")
        if not first.get("index"):
            self._reader.feed(chunk)

    def close(self) -> None:
        self._exchange.response = self._reader.response()


class AnthropicStream:
    """The events of one streamed message."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._message: Json = {"role": "assistant"}
        self._blocks: dict[int, Json] = {}
        self._arguments: dict[int, str] = {}

    def feed(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._message |= message
                self._blocks = dict(enumerate(message.get("content") or ()))
            case {"type": "content_block_start", "index": index, "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": dict(delta)}:
                block = self._blocks[index]
                block["text"] = block.get("text", "") + delta.get("text", "")
                self._arguments[index] = self._arguments.get(index, "") + delta.get("partial_json", "")
            case {"type": "message_delta", "delta": dict(delta)}:
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                self._message |= delta | {"usage": (self._message.get("usage") or {}) | counts}

    def close(self) -> None:
        for index, text in self._arguments.items():
            if text:  # Otherwise the arguments came whole, as the block began.
                self._blocks[index]["input"] = text
                with contextlib.suppress(ValueError):
                    self._blocks[index]["input"] = json.loads(text)
        if self._message.get("stop_reason"):
            read_anthropic_reply(self._message | {"content": list(self._blocks.values())}, self._exchange)
        else:
            self._exchange.response = Response(error=BROKEN_STREAM)
