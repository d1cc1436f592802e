"""Read a prompt: a string, or messages as OpenAI's two APIs and Anthropic's write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.items import text_of
from ptc_notebook.record.setup import Item
from ptc_notebook.record.text import valid_json, valid_unicode

Prompt = str | Sequence[Mapping[str, Any]]
_ROLES = ("system", "developer", "user", "assistant")
_EXAMPLE = '{"role": "user", "content": "..."}'


def read_prompt(prompt: Prompt) -> tuple[str, tuple[Item, ...]]:
    """Return the text of the last question and, for a list, its messages as items."""
    if isinstance(prompt, str):
        return valid_unicode(prompt), ()
    if not isinstance(prompt, list | tuple):
        raise ConfigError(
            f"The prompt must be a string, or a list of {_EXAMPLE}, not {prompt!r:.80}.", code="bad-prompt"
        )
    try:
        messages = tuple(_message(given, f"prompt[{n}]") for n, given in enumerate(valid_json(prompt)))
    except TypeError as error:
        raise ConfigError(
            f"The prompt must hold only JSON values: {error}. Give a picture as a URL.", code="bad-prompt"
        ) from None
    asked = [message for message in messages if message["role"] == "user"]
    if not asked:
        raise ConfigError(
            f"The prompt has no question. Add a message such as {_EXAMPLE}.", code="no-question"
        )
    return text_of(asked[-1]["content"]) or "(a picture)", messages


def _message(given: Any, place: str) -> Item:
    match given:
        case {"tool_calls": [_, *_]} | {"role": "tool"}:
            raise ConfigError(
                f"{place} is part of a tool call, which a prompt cannot hold. Import the conversation with "
                "ptc.interop.import_run, and continue it with after=.",
                code="call-in-prompt",
            )
        case {"role": role, "content": str(text)} if role in _ROLES and text.strip():
            return {"role": role, "content": text}
        case {"role": role, "content": [_, *_] as content} if role in _ROLES:
            parts = [_part(part, f"{place}['content'][{n}]") for n, part in enumerate(content)]
            if role != "user" and any(part["type"] != "input_text" for part in parts):
                raise ConfigError(
                    f"{place} has a picture, which only a message of the user's can hold.",
                    code="misplaced-picture",
                )
            return {"role": role, "content": parts if role == "user" else text_of(parts)}
    raise ConfigError(
        f"{place} must be a message such as {_EXAMPLE}, with some content and one of the roles "
        f"{', '.join(_ROLES)}; not {given!r:.80}.",
        code="bad-message",
    )


def _part(given: Any, place: str) -> Item:
    match given:
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} as picture}:
            return _picture(url, picture)
        case {"type": "image_url" | "input_image", "image_url": str(url)} | {"source": {"url": str(url)}}:
            return _picture(url, given)
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return _picture(f"data:{kind};base64,{data}", given)
    raise ConfigError(
        f'{place} must be {{"type": "text", "text": ...}} or {{"type": "image_url", "image_url": ...}}, '
        f"not {given!r:.80}.",
        code="bad-message",
    )


def _picture(url: str, given: Mapping[str, Any]) -> Item:
    return {"type": "input_image", "image_url": url, "detail": given.get("detail") or "auto"}
