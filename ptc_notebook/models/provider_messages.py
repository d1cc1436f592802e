"""Translate between Responses items and the messages of pydantic-ai.

Each part of a reply becomes one item. The item's `provider_data` keeps the rest of that part, such as its
signature, so the part goes back as it came, also after the run was saved and loaded.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic
import pydantic_core
from pydantic_ai import messages as ai

from ptc_notebook.models.base import call_from
from ptc_notebook.models.thinking import reasoning_item
from ptc_notebook.record.items import assistant_message, is_reply, text_of
from ptc_notebook.record.setup import Item

_DATA = "pydantic_ai"
_PART: pydantic.TypeAdapter[ai.ModelResponsePart] = pydantic.TypeAdapter(
    ai.ModelResponsePart, config=pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)
# By these an adapter knows whether it can verify a signature. The server's address is never saved.
_ORIGIN = ("provider_name", "model_name", "canonical_system")


def items_from(reply: ai.ModelResponse) -> list[Item]:
    origin = {name: value for name in _ORIGIN if (value := getattr(reply, name))}
    items = [_item(part, origin) for part in reply.parts if not _is_blank(part)]
    if items and reply.provider_details:  # pydantic-ai reads these from the history, as for a container's id.
        details = pydantic_core.to_jsonable_python(reply.provider_details, bytes_mode="base64", fallback=str)
        items[-1]["provider_data"][_DATA]["origin"] = origin | {"provider_details": details}
    return items


def _is_blank(part: ai.ModelResponsePart) -> bool:
    """Say whether a text is blank, which Anthropic refuses to take back. Gemini may sign a blank one."""
    return isinstance(part, ai.TextPart) and not (part.content.strip() or part.provider_details)


def _item(part: ai.ModelResponsePart, origin: dict[str, str]) -> Item:
    rest = _PART.dump_python(part, mode="json", exclude_none=True)
    data = {_DATA: {"origin": origin, "part": rest}}
    if isinstance(part, ai.ToolCallPart):
        for moved in ("tool_name", "args", "tool_call_id"):
            rest.pop(moved, None)
        return {**call_from(part.tool_name, part.args, part.tool_call_id), "provider_data": data}
    if isinstance(part, ai.TextPart) and part.content.strip():
        return {**assistant_message(rest.pop("content")), "provider_data": data}
    # Whatever else a provider sends means nothing to the run, and is kept whole.
    return reasoning_item(part.content if isinstance(part, ai.ThinkingPart) else "", data)


def messages_from(items: Sequence[Item]) -> list[ai.ModelMessage]:
    names: dict[str, str] = {}
    messages: list[ai.ModelMessage] = []
    for by_model, group in itertools.groupby(items, _is_by_model):
        turn = list(group)
        if not by_model:
            if asked := [part for item in turn for part in _request_parts(item, names)]:
                messages.append(ai.ModelRequest(asked))
            continue
        # Some servers number their calls afresh in each reply, so a result belongs to the latest such call.
        names |= {item["call_id"]: item["name"] for item in turn if item.get("type") == "function_call"}
        origin: dict[str, Any] = next(
            filter(None, (_own_data(item).get("origin") for item in turn[::-1])), {}
        )
        if parts := [part for item in turn for part in _response_parts(item)]:
            messages.append(ai.ModelResponse(parts, **origin))
    return messages


def _is_by_model(item: Item) -> bool:
    return is_reply(item) or item.get("type") in ("reasoning", "function_call")


def _own_data(item: Item) -> dict[str, Any]:
    return dict(item.get("provider_data", {}).get(_DATA, {}))


def _response_parts(item: Item) -> Iterator[ai.ModelResponsePart]:
    fields: dict[str, Any] = {}
    if item.get("type") == "function_call":
        fields = {"part_kind": "tool-call", "tool_name": item["name"], "tool_call_id": item["call_id"]}
        fields["args"] = item["arguments"]
    elif is_reply(item):
        fields = {"part_kind": "text", "content": text_of(item.get("content"))}
    if fields := _own_data(item).get("part", {}) | fields:  # Another kind of server's thinking has none.
        yield _PART.validate_python(fields)


def _request_parts(item: Item, names: dict[str, str]) -> Iterator[ai.ModelRequestPart]:
    if item.get("type") == "function_call_output":
        result = _content(item["output"])
        if isinstance(result, str) and not result.strip():
            result = json.dumps(result)  # Anthropic refuses a blank text.
        yield ai.ToolReturnPart(names.get(item["call_id"], ""), result, item["call_id"])
    elif item.get("role") in ("system", "developer"):
        yield ai.SystemPromptPart(text_of(item.get("content")))
    elif item.get("role") == "user":
        yield ai.UserPromptPart(_content(item.get("content")))


def _content(content: str | list[Item] | None) -> Any:
    if not isinstance(content, list):
        return content or ""
    parts = (_picture(p["image_url"]) if p.get("image_url") else p.get("text") for p in content)
    return [part for part in parts if part]


def _picture(url: str) -> ai.BinaryContent | ai.ImageUrl:
    return ai.BinaryContent.from_data_uri(url) if url.startswith("data:") else ai.ImageUrl(url)
