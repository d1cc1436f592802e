"""Make text that is safe to encode, and short enough to show."""

from __future__ import annotations

import json
import re
from typing import Any

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


def valid_unicode(text: str) -> str:
    """Return `text` with each half of a surrogate pair as U+FFFD."""
    if text.isascii() or not _HALF_A_PAIR.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def valid_json(value: Any) -> Any:
    """Return a copy of a JSON value in which all text is valid Unicode."""
    import orjson  # Exported modules carry this file, and have no orjson.

    return orjson.loads(valid_unicode(json.dumps(value, ensure_ascii=False)))


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    """Return the text of a message's `content` or of a call's `output`."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or ())


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def count(number: int, noun: str) -> str:
    """Put a number before its noun: `count(2, "call")` is "2 calls"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
