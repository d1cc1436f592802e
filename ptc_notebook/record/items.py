"""Reading the items of a conversation, which have the shapes of the Responses API on every route."""

from __future__ import annotations

from collections.abc import Iterable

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
    return item.get("type", "message") == "message" and item.get("role", "assistant") == "assistant"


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
