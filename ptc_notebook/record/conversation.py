"""Pick the spoken turns out of a run.

A turn is spoken if a person would see it: a message of the user's, or a reply with which the model handed
the turn back. Text beside a call, a program and what the engine tells the model are not spoken.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from ptc_notebook.record.items import text_of
from ptc_notebook.record.setup import Item


@dataclass(frozen=True, slots=True)
class Spoken:
    """One spoken turn."""

    role: Literal["user", "assistant"]
    text: str
    item: int | None
    """Its position in `record.items`, or None if it belongs to the run that this one continues."""
    at: float = 0


def spoken_in(messages: Iterable[Item], start: int | None, at: float = 0) -> Iterator[Spoken]:
    """Yield the turns among plain messages, of which the first stands at `start`."""
    for offset, message in enumerate(messages):
        if message.get("role") in ("user", "assistant"):
            position = None if start is None else start + offset
            yield Spoken(message["role"], text_of(message.get("content")), position, at)
