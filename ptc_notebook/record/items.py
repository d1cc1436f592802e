"""Reading the items of a conversation, which have the shapes of the Responses API on every route."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from ptc_notebook.record.setup import Item

PROGRAM_TOOL = "run_program"
"""The function through which a model on the local route sends a program."""


def program_of(item: Item) -> str | None:
    """The `call_id` of the hosted program that made this call, or that this output answers."""
    caller = item.get("caller") or {}
    return caller.get("caller_id") if caller.get("type") == "program" else None


def is_turn(items: Iterable[Item]) -> bool:
    """Whether the model wrote something. A response that only carries a program on is not a turn."""
    carried_on = [item.get("type") == "program_output" or program_of(item) is not None for item in items]
    return not (carried_on and all(carried_on))


def is_reply(item: Item) -> bool:
    return (item.get("type", "message"), item.get("role", "assistant")) == ("message", "assistant")


def text_of(content: str | list[Item] | None) -> str:
    """The text of a message's `content` or of a call's `output`."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or ())


def reply_text(items: Iterable[Item]) -> str:
    """All that the model said in these items, commentary included."""
    return "\n\n".join(text_of(item.get("content")) for item in items if is_reply(item))


def assistant_message(text: str) -> Item:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content}


def final_answer(items: Sequence[Item]) -> str | None:
    """The text that closes a response. None if it ends in a call, a program's output or commentary."""
    closing = itertools.takewhile(lambda item: is_reply(item) or item.get("type") == "reasoning", items[::-1])
    replies = [item for item in closing if is_reply(item) and item.get("phase") != "commentary"]
    return reply_text(replies[::-1]) if replies else None


def refusal_in(items: Iterable[Item]) -> str | None:
    contents = (item["content"] for item in items if is_reply(item) and isinstance(item.get("content"), list))
    parts = (part for content in contents for part in content if part.get("type") == "refusal")
    return next((part.get("refusal") or "no reason was given" for part in parts), None)


def outputs_seen(items: Iterable[Item]) -> list[str]:
    """What direct calls and programs gave the model. A program's own calls give it nothing."""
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
