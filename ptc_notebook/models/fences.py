"""Find the program in a reply, for models that write it as a fenced block."""

from __future__ import annotations

import re
from dataclasses import dataclass

_OPENING = re.compile(r"(`{3,})[ \t]*(?:js|javascript)[ \t]*(?:\r?\n|\Z)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Block:
    code: str
    start: int
    end: int | None
    """The position just past the closing fence, or None if the block was never closed."""


def first_block(reply: str) -> Block | None:
    opening = _OPENING.search(reply)
    if opening is None:
        return None
    fence = f"{opening[1]}`*"
    closing = re.compile(rf"^[ \t]*{fence}|{fence}\s*\Z", re.MULTILINE).search(reply, opening.end())
    code = reply[opening.end() : closing.start() if closing else None]
    return Block(code.rstrip(), opening.start(), closing.end() if closing else None)
