"""Say whether each value in a result reached the model, was only read, or was never touched."""

from __future__ import annotations

from typing import Any

from ptc_notebook.analysis.matching import Haystack, as_text
from ptc_notebook.analysis.observation import ReadTree


def fates(value: Any, read: ReadTree | None, seen: Haystack, key: str = "") -> Any:
    """Return a tree shaped like `value`, with "reached", "read" or "untouched" at each leaf.

    One word stands for a whole subtree whose leaves all have that fate.

    Args:
        value: A result, or a part of one.
        read: What the program read of it. It is None if the program did not touch it.
        seen: All that the model was given.
        key: The name of the field that holds `value`.
    """
    if read is None:
        return "untouched"
    if isinstance(value, dict) and value:
        by_name = {name: fates(inner, read.get(name), seen, name) for name, inner in value.items()}
        return _only([*by_name.values()]) or by_name
    if isinstance(value, list) and value:
        items = [fates(inner, read.get(str(n)), seen, key) for n, inner in enumerate(value)]
        return _only(items) or items
    # `true`, `null` and an empty value could be anyone's, so they count only after their name.
    is_telling = type(value) in (str, int, float) and value != ""
    return "reached" if seen.has(value if is_telling else f"{key} {as_text(value)}") else "read"


def _only(parts: list[Any]) -> str | None:
    return parts[0] if isinstance(parts[0], str) and parts.count(parts[0]) == len(parts) else None
