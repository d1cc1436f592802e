"""Count tokens, cost and requests. What a provider did not report is None, never zero."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Tokens:
    """What one response used. `cost` is an estimate in US dollars."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage(Tokens):
    """What a run used. A request that only resumes a hosted program is not a turn."""

    turns: int = 0
    requests: int = 0
    retries: int = 0


def add_up(responses: Sequence[Tokens], *, turns: int, requests: int, retries: int) -> Usage:
    """Add up responses. A total is None if any left its part out, since a part would pass for the whole."""
    totals: dict[str, Any] = {}
    for field in fields(Tokens):
        parts = [getattr(response, field.name) for response in responses]
        totals[field.name] = sum(parts) if parts and None not in parts else None
    return Usage(**totals, turns=turns, requests=requests, retries=retries)
