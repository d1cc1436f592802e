"""Tell a key that names a field, as in `{"units": 4}`, from one that is data, as in `{"A-100": 4}`.

JSON does not say which, so this module judges from examples. In doubt it says data, because a learned
schema goes into every prompt, and must not carry one user's ids to the next.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ptc_notebook.analysis.shapes import values_in
from ptc_notebook.record.calls import Call

_MOST_FIELDS = 40
_NAME = re.compile(r"[@$#]?[^\W\d][\w .()%-]{0,60}")
_WITH_OWN_DIGITS = re.compile(r"(?:sha|iso|utf|base|rfc)_?\d+", re.IGNORECASE)
_HOLDS_A_MAP = re.compile(r"(?:^|_)(?:by|per)_|[a-z](?:By|Per)[A-Z]")


class DataKeys:
    """The strings that some calls took and returned. A key that is one of them may be data."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._arguments: set[str] = set()
        self._values: set[str] = set()
        for call in calls:
            self._arguments.update(_strings(call.arguments))
            self._values.update(_strings(call.result))
        self._values |= self._arguments

    def of(self, objects: Sequence[dict[str, Any]], name: str | None = None) -> set[str]:
        """Pick the keys that are data, out of all the objects found under the field `name`."""
        objects = [each for each in objects if each]
        counts = Counter(key for each in objects for key in each)
        values = [value for each in objects for value in each.values() if value is not None]
        ids = {key for key in counts if _is_id(key)}
        if len({_kind(value) for value in values}) < 2 and self._is_map(objects, counts, values, name):
            return set(counts)
        # A field that an argument names, as in `sort="price"`, is in every row.
        in_every_row = {key for key, times in counts.items() if times == len(objects) > 1}
        own = {key for key in counts if any(key in _strings(each.get(key)) for each in objects[:1])}
        return ids | (((counts.keys() & self._arguments) | own) - in_every_row)

    def _is_map(
        self, objects: Sequence[dict[str, Any]], counts: Counter[str], values: list[Any], name: str | None
    ) -> bool:
        """Look for one more sign of a map, since a record's values may all be of one kind too."""
        texts = {value for value in values if isinstance(value, str)}
        repeats = len(objects) > 1 and all(times == len(objects) for times in counts.values())
        # Rows of text are mostly records, and {"type": "text", "text": "..."} names one of its own fields.
        seen_as_values = set() if repeats and texts else (counts.keys() & self._values) - texts
        known = sum(_is_id(key) or key in seen_as_values for key in counts)
        keys_vary = len(objects) > 1 and 2 * max(counts.values()) <= len(objects)
        if 2 * known >= len(counts) or keys_vary or all(re.search(r"\d", key) for key in counts):
            return True
        if _HOLDS_A_MAP.search(name or "") and not texts:
            return True
        if repeats:
            return False
        rows = [value.keys() for value in values if isinstance(value, dict)]
        rows_are_alike = bool(rows) and all(row <= rows[0] or row >= rows[0] for row in rows)
        are_proper_names = not texts and any(key[:1].isupper() for key in counts)
        return (
            len(counts) > _MOST_FIELDS
            or any(re.search(r"[ .-]", key) for key in counts)
            or (len(counts) > 1 and (rows_are_alike or are_proper_names))
        )


def _is_id(key: str) -> bool:
    digits = re.findall(r"\d", _WITH_OWN_DIGITS.sub("", key))
    return len(digits) > 2 or not _NAME.fullmatch(key) or bool(re.search(r"-\d", key))


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)


def _strings(value: Any) -> set[str]:
    return {leaf for _, leaf in values_in(value) if isinstance(leaf, str)}
