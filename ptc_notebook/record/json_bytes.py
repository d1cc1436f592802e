"""Encode JSON as bytes that are fit to keep by the thousand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import orjson

_WORTH_COPYING = 1 << 16


def dumps(value: Any, default: Callable[[Any], Any] | None = None, option: int | None = None) -> bytes:
    """Call `orjson.dumps`, and free the 4 kB that its bytes hold on to however short they are."""
    data = orjson.dumps(value, default, option)
    return memoryview(data).tobytes() if len(data) < _WORTH_COPYING else data
