"""Write a conversation as the messages of Chat Completions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptc_notebook.record.items import text_of
from ptc_notebook.record.setup import Item

Message = dict[str, Any]
CHAT_DATA = "chat"
"""An item's `provider_data` keeps under this key the fields that go back to a Chat Completions server."""


def messages_from(instructions: str | None, items: Sequence[Item]) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": instructions}] if instructions else []
    # A tool message cannot hold a picture, so those follow the last of them, in a message of the user's.
    pictures: list[dict[str, Any]] = []
    thinking: Message = {}
    for item, following in zip(items, [*items[1:], None], strict=False):
        kind, own_fields = item.get("type", "message"), item.get("provider_data", {}).get(CHAT_DATA, {})
        if kind == "reasoning":
            thinking |= own_fields
        elif kind == "message":
            content = _content(text_of(item.get("content")), _pictures(item.get("content")))
            messages.append({"role": item.get("role", "assistant"), "content": content})
        elif kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function, **own_fields}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif kind == "function_call_output":
            messages.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": text_of(item["output"])}
            )
            pictures += _pictures(item["output"])
        if thinking and kind != "reasoning":
            messages[-1] |= thinking if messages[-1]["role"] == "assistant" else {}
            thinking = {}
        if pictures and (following is None or following.get("type") != "function_call_output"):
            messages.append({"role": "user", "content": _content("The program's images:", pictures)})
            pictures = []
    return messages


def _pictures(content: str | list[Item] | None) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else ()
    urls = (part.get("image_url") for part in parts if part.get("type") == "input_image")
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls if url]


def _content(text: str, pictures: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    return [*([{"type": "text", "text": text}] if text else []), *pictures] if pictures else text
