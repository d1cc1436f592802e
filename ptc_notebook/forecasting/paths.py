"""Walk the values in a result or in a call's arguments, each by its path."""

from __future__ import annotations

import contextlib
import enum
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson


class Hop(enum.Enum):
    """A part of a path that is not the name of a field. Its value is how a label writes it."""

    ITEMS = "[]"
    KEYS = "{keys}"
    VALUES = "{}"
    LINES = "{lines}"
    PARSED = ""

    __hash__ = object.__hash__  # Paths are keys, and Enum's own hash is written in Python.


Path = tuple[str | Hop, ...]
Place = tuple[str | int, ...]
"""Where a value stands in one call's arguments."""

_ID = re.compile(r"\D*\d+\D.*|\D*\d\d+|\d+", re.DOTALL)


def is_plural(hop: str | Hop) -> bool:
    return isinstance(hop, Hop) and hop is not Hop.PARSED


def list_part(path: Path) -> Path:
    """Return the path up to its last list, or () if it leads to a single value."""
    return next((path[:end] for end in range(len(path), 0, -1) if is_plural(path[end - 1])), ())


def label(tool: str, path: Iterable[str | int | Hop]) -> str:
    """Write a path as `get_user.orders[].id`."""
    parts = (
        hop.value if isinstance(hop, Hop) else "[]" if isinstance(hop, int) else f".{hop}" for hop in path
    )
    return tool + "".join(parts)


def key_of(value: Any) -> str:
    """Return the text by which values are matched, so that the id 7 is the id "7"."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def values_in_result(result: Any) -> Iterator[tuple[Path, Any]]:
    """Yield each key and single value of a result, in order. A text is also read as JSON, or as lines."""
    stack: list[tuple[Path, Any]] = [((), result)]
    if isinstance(result, str):
        hop = Hop.PARSED if _after(result, Hop.PARSED) else Hop.LINES
        stack += [((hop,), inner) for inner in reversed(_after(result, hop)) if inner != result]
    while stack:
        path, value = stack.pop()
        if isinstance(value, list):
            inner = (*path, Hop.ITEMS)
            stack += [(inner, item) for item in reversed(value)]
        elif isinstance(value, dict):
            keys = (*path, Hop.KEYS)
            yield from ((keys, key) for key in value)
            is_map = all(map(_ID.fullmatch, value))
            stack += [((*path, Hop.VALUES if is_map else key), value[key]) for key in reversed(value)]
        else:
            yield path, value


def follow(values: Iterable[Any], path: Path) -> list[Any]:
    """Return all that lies at `path` in each of `values`."""
    found = list(values)
    for hop in path:
        found = [inner for value in found for inner in _after(value, hop)]
    return found


def _after(value: Any, hop: str | Hop) -> list[Any]:
    match hop, value:
        case str(), dict() if hop in value:
            return [value[hop]]
        case (Hop.ITEMS, list()) | (Hop.KEYS, dict()):
            return list(value)
        case Hop.VALUES, dict():
            return list(value.values())
        case Hop.LINES, str():
            return list(value.strip().split("\n"))
        case Hop.PARSED, str() if value.lstrip().startswith(("{", "[")):
            with contextlib.suppress(orjson.JSONDecodeError):
                return [orjson.loads(value)]
    return []


def values_in_arguments(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield each single value of a call's arguments. An empty list or object within them is one."""
    if isinstance(value, dict) and (value or not place):
        for name, inner in value.items():
            yield from values_in_arguments(inner, (*place, name))
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from values_in_arguments(inner, (*place, index))
    else:
        yield place, value
