"""Separate a model's thinking from its reply, where a server leaves both in the reply's text.

The thinking is between `<think>` and `</think>`. Many chat templates write the opening tag themselves, so a
closing tag alone makes thinking of all that came before it. A tag that is quoted in code is just text.

Where the text may hold a program, a draft must never run, so a doubtful tag counts. Elsewhere the greater
harm is to mangle an answer that speaks of the tags, so they count only where a chat template puts them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ptc_notebook.record.items import assistant_message, is_reply, text_of
from ptc_notebook.record.setup import Item

TAGS = ("<think>", "</think>")
_PARTS = re.compile(
    r"""
      (?P<thought>
          (?:\A\s*|^[ \t]*)<think>.*?(?:</think>\s*|\Z)                     # It starts a line,
        | <think>(?:(?!</think>)[^\n])*\n.*?(?:</think>\s*|(?P<open>\Z))    # or it spans several.
      )
    | <think>[^\n]*?</think>                    # A sentence speaks of the tags.
    | ```[^\n]*?``` | `[^`\n]+`(?!`)            # Code within a line.
    | ```.*?(?:                                 # A block of code ends
          ^[ \t]*`{3,} | ```(?=\s|</think>|\Z)  # at its fence,
        | (?=^</think>|</think>[ \t]*$) | \Z    # or with the thinking that left it open.
      )
    | (?P<close></think>\s*)
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def split_thinking(text: str, *, fenced: bool, partial: bool = False) -> tuple[str, str]:
    """Return the thinking in `text`, and the reply proper. A `partial` text is still streaming."""
    if "think>" not in text:
        return "", text
    thinking, reply, position = "", "", 0
    for part in _PARTS.finditer(text):
        reply += text[position : part.start()]
        position = part.end()
        ends_line = reply.endswith("\n") or "\n" in part[0]
        if part["close"] and (fenced or ends_line):
            thinking, reply = thinking + reply, ""
        elif part["thought"] and (fenced or not reply.strip()) and (partial or part["open"] is None):
            thinking += part["thought"].replace(TAGS[0], "").replace(TAGS[1], "")
        else:
            reply += part[0]
    return thinking.strip(), reply + text[position:]


def reasoning_item(text: str, provider_data: Item) -> Item:
    """Return the item for thinking that did not come from the Responses API, and never goes to it."""
    content = [{"type": "reasoning_text", "text": text}] if text else []
    return {"type": "reasoning", "summary": [], "content": content, "provider_data": provider_data}


def is_foreign_thinking(item: Item) -> bool:
    """Say whether `reasoning_item` made `item`."""
    return item.get("type") == "reasoning" and "provider_data" in item


def with_thinking_apart(items: Iterable[Item], *, fenced: bool) -> list[Item]:
    """Return `items` with the thinking of each message moved to an item of its own."""
    parted = []
    for item in items:
        text = text_of(item.get("content")) if is_reply(item) else ""
        thinking, reply = split_thinking(text, fenced=fenced)
        if reply == text:
            parted.append(item)
            continue
        if thinking:
            parted.append(reasoning_item(thinking, {}))
        if reply:
            parted.append({**item, "content": assistant_message(reply)["content"]})
    return parted
