"""Read what a run was asked."""

from __future__ import annotations

from typing import Any

from ptc_notebook.models.messages import read_prompt
from ptc_notebook.record.items import is_reply, text_of
from ptc_notebook.record.state import Record

Prompt = str | list[dict[str, Any]]


def prompt_of(record: Record) -> Prompt:
    """Return what a run was asked. If it continues others, that is the conversation as messages."""
    setup = record.setup
    earlier = [
        {"role": item["role"], "content": text_of(item["content"]) if is_reply(item) else item["content"]}
        for item in setup.history
        if item.get("role") and (text_of(item.get("content")) if is_reply(item) else item.get("content"))
    ]
    if not (earlier or setup.messages):
        return setup.prompt or ""
    return [*earlier, *(setup.messages or [{"role": "user", "content": setup.prompt or ""}])]


def question_of(record: Record) -> str:
    """Return what the run's answer replies to: its prompt, or all that was said before it."""
    if not any(turn.items for turn in record.user_turns):
        return prompt_text(prompt_of(record))
    spoken = record.messages
    answered = max(at for at, turn in enumerate(spoken) if turn["role"] == "assistant")
    return "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in spoken[:answered])


def prompt_text(prompt: Prompt) -> str:
    """Write a prompt as one text. Several messages are each led by their role. Pictures are left out."""
    if isinstance(prompt, str):
        return prompt
    question, messages = read_prompt(prompt)
    if len(messages) == 1:
        return question
    return "\n\n".join(f"{message['role']}: {text_of(message['content'])}" for message in messages)
