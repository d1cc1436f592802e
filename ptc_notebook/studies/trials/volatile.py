"""Compare a kept result with today's, and tell data that changed from fields that are never the same.

A field is volatile if its tool lists it, if it is the time of the call, or if two calls made now disagree on
it. Text is compared word by word, so a request id in a sentence does not hide a new figure beside it.
"""

from __future__ import annotations

import contextlib
import email.utils
import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

import orjson

from ptc_notebook.record.json_bytes import dumps

ABSENT: Any = object()
NOT_ASKED: Any = object()
WORD = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:[\d:.+Z-]*[\dZ]|\w(?:[\w.:+-]*\w)?|\S")
_SECONDS = 65
"""A time that was cut to the minute is this near to its call."""


@dataclass
class Comparison:
    """The comparison of one call's results.

    Attributes:
        ignored: The paths that are known to be volatile.
        called_at: When the kept call was made, and how long it took.
        was_said: Whether the trial's answer holds a value. Such a value is never ignored.
        changed: The path, the kept value and today's, of each difference.
        volatile: The paths that were ignored.
        disagreed: The paths of whole fields on which today's two calls disagreed.
    """

    ignored: Collection[str]
    called_at: tuple[float, float]
    was_said: Callable[[Any], bool]
    changed: list[tuple[str, Any, Any]] = field(default_factory=list)
    volatile: set[str] = field(default_factory=set)
    disagreed: set[str] = field(default_factory=set)

    def merge(self, kept: Any, now: Any, again: Any = NOT_ASKED, path: str = "") -> Any:
        """Return today's value, with the kept value in place of each volatile part."""
        if _same(kept, now):
            return now
        if path in self.ignored or self._is_the_time(kept, now):
            return self._ignore(kept, now, path)
        kinds = {type(value) for value in (kept, now, again) if value is not NOT_ASKED}
        if kinds == {dict}:
            parts = {
                key: self.merge(_at(kept, key), _at(now, key), _at(again, key), f"{path}.{key}".lstrip("."))
                for key in now | kept
            }
            return {key: part for key, part in parts.items() if part is not ABSENT}
        if kinds == {list} and again is not NOT_ASKED and (key := key_if_shuffled(now, again)):
            before, (old, new, other) = len(self.changed), (sorted(x, key=key) for x in (kept, now, again))
            self.merge(old, new, other, path)
            self.volatile.add(f"{path} (its order)")
            return now if len(self.changed) > before else kept
        if kinds == {list} and _are_as_long(kept, now, again):
            return [self.merge(kept[n], now[n], _at(again, n), f"{path}[]") for n in range(len(now))]
        if kinds == {str} and (merged := self._merge_texts(kept, now, again, path)) is not None:
            return merged
        # Today's two agree on a shape that the kept one lacks, whatever ids they hold.
        is_reshaped = type(now) is type(again) and (
            (type(now) in (dict, list, str) and len(kinds) > 1)
            or (kinds == {list} and len(now) == len(again))
        )
        if again is NOT_ASKED or is_reshaped or _same(now, again):
            return self._change(kept, now, path)
        self.disagreed.add(path)
        return self._ignore(kept, now, path)

    def _merge_texts(self, kept: str, now: str, again: Any, path: str) -> str | None:
        """Compare texts as the JSON that they hold, or word by word. Return None to compare them whole."""
        texts, before = [text for text in (kept, now, again) if text is not NOT_ASKED], len(self.changed)
        if all(documents := [_document_in(text) for text in texts]):
            self.merge(documents[0], documents[1], documents[2] if documents[2:] else NOT_ASKED, path)
            return now if len(self.changed) > before else kept
        old, new, *others = [WORD.findall(text) for text in texts]
        if len(new) < 2:
            return None
        if not _are_as_long(new, *others):  # Only the stretch in which today's two differ is volatile.
            if not (
                _opens_alike(old, new, others[0]) and _opens_alike(old[::-1], new[::-1], others[0][::-1])
            ):
                self._change(kept, now, path)
                return now
            return str(self._ignore(kept, now, f"{path} (in part)"))
        by_word = Comparison((), self.called_at, self.was_said)
        if len(old) == len(new) and old != new:
            by_word.merge(old, new, others[0] if others else NOT_ASKED)
        if by_word.changed or not by_word.volatile:
            self._change(kept, now, path)
            return now
        self.volatile.add(f"{path} (in part)")
        return kept

    def _ignore(self, kept: Any, now: Any, path: str) -> Any:
        if any(map(self.was_said, leaves(kept))):
            return self._change(kept, now, path)
        self.volatile.add(path)
        return kept

    def _change(self, kept: Any, now: Any, path: str) -> Any:
        self.changed.append((path, kept, now))
        return now

    def _is_the_time(self, kept: Any, now: Any) -> bool:
        began, took = self.called_at
        return _tells(kept, began, _SECONDS + took) and _tells(now, time.time(), _SECONDS + took)


def _at(value: Any, key: Any) -> Any:
    return value if value is NOT_ASKED else value.get(key, ABSENT) if isinstance(value, dict) else value[key]


def _json(value: Any) -> bytes:
    return b"" if value is ABSENT else dumps(value, option=orjson.OPT_SORT_KEYS)


def _same(first: Any, second: Any) -> bool:
    return bool(first == second) and _json(first) == _json(second)  # Python has `1 == True`.


def _are_as_long(*values: Any) -> bool:
    return len({len(value) for value in values if value is not NOT_ASKED}) == 1


def _opens_alike(kept: list[str], now: list[str], again: list[str]) -> bool:
    shared = [word for word, _ in takewhile(lambda both: both[0] == both[1], zip(now, again, strict=False))]
    return kept[: len(shared)] == shared


def key_if_shuffled(first: list[Any], second: list[Any]) -> Callable[[Any], bytes] | None:
    """Return a key that sorts two lists alike, if they hold the same items in different orders.

    Rows are known by the fields that have the same values in both lists, since each may hold a fresh id too.
    """

    def values_of(name: str, rows: list[Any]) -> list[bytes]:
        return sorted(_json(row.get(name, ABSENT)) for row in rows if isinstance(row, dict))

    names = first[0] if first and isinstance(first[0], dict) else ()
    steady = [name for name in names if values_of(name, first) == values_of(name, second)]

    def key(item: Any) -> bytes:
        return _json([item.get(name) for name in steady] if isinstance(item, dict) else item)

    one, other = list(map(key, first)), list(map(key, second))
    return key if one != other and sorted(one) == sorted(other) else None


def _document_in(text: str) -> Any:
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(text) if text.startswith(("{", "[")) else None
    return None


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    elif value is not ABSENT:
        yield value


def _tells(value: Any, moment: float, within: float) -> bool:
    """Say whether a value is that moment: in seconds or their fractions, as a date, or as a time."""
    if isinstance(value, str) and re.fullmatch(r"\d{10,19}(\.\d+)?", value):
        value = float(value)
    if isinstance(value, int | float):
        return any(abs(value / 1000**power - moment) <= within for power in range(4))
    if not isinstance(value, str) or not 5 <= len(value) <= 40:
        return False
    for clock in datetime.fromtimestamp(moment, UTC), datetime.fromtimestamp(moment).astimezone():
        if value == clock.date().isoformat():
            return True
        text = f"{clock.date()}T{value}" if value[2] == ":" else value
        for parse in datetime.fromisoformat, email.utils.parsedate_to_datetime:
            with contextlib.suppress(ValueError, OverflowError):
                told = parse(text)
                if abs((told.replace(tzinfo=told.tzinfo or clock.tzinfo) - clock).total_seconds()) <= within:
                    return True
    return False
