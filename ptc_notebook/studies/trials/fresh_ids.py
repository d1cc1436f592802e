"""Follow the ids that are new in each state, so that a replay's later calls name today's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ptc_notebook.studies.trials.volatile import WORD, key_if_shuffled, leaves

_SHORTEST_ANYWHERE = 3
"""A shorter value may as well be a quantity, so only an argument that is named for it takes its place."""


class FreshIds:
    """Today's id for each kept one, with the tool and the field that gave it."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def learn(self, tool: str, kept: Any, now: Any) -> None:
        """Compare a kept result with today's. A value that has only moved is no fresh id."""
        present = {word for leaf in map(str, leaves(now)) for word in (leaf, *WORD.findall(leaf))}
        for field, old, new in _replacements(kept, now, ""):
            if old not in present or (len(old) < _SHORTEST_ANYWHERE and field.lower().endswith("id")):
                self._found[old] = new, f"{tool} {field}".lower()

    def put_in(self, value: Any, name: str = "") -> Any:
        """Return arguments with today's ids, whether one is a whole value or a word in a text."""
        if isinstance(value, dict):
            return {key: self.put_in(part, key) for key, part in value.items()}
        if isinstance(value, list):
            return [self.put_in(part, name) for part in value]
        if type(value) is int and (new := self._today(str(value), name)).isdecimal():
            return int(new)
        if isinstance(value, str):
            if value in self._found:
                return self._today(value, name)
            return WORD.sub(lambda word: self._today(word[0], name), value)
        return value

    def _today(self, old: str, name: str) -> str:
        new, source = self._found.get(old, (old, ""))
        is_named = re.sub(r"_?(?:id|number)s?$", "", name.lower()) in source
        return new if is_named or len(old) >= _SHORTEST_ANYWHERE else old


def _replacements(kept: Any, now: Any, field: str) -> Iterator[tuple[str, str, str]]:
    """Yield each text, number or word of a kept result that has another in its place, after its field."""
    if isinstance(kept, dict) and isinstance(now, dict):
        for key in kept:
            yield from _replacements(kept[key], now.get(key), key)
    elif isinstance(kept, list) and isinstance(now, list):
        if order := key_if_shuffled(kept, now):
            kept, now = sorted(kept, key=order), sorted(now, key=order)
        for old, new in zip(kept, now, strict=False):
            yield from _replacements(old, new, field)
    elif type(kept) in (str, int) and type(now) is type(kept) and kept != now:
        yield field, str(kept), str(now)
        old_words, new_words = WORD.findall(str(kept)), WORD.findall(str(now))
        if len(old_words) == len(new_words):
            yield from (
                (field, old, new) for old, new in zip(old_words, new_words, strict=True) if old != new
            )
