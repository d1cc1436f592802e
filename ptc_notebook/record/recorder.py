"""Add events to a record as they happen, without credentials, and tell whoever is listening."""

from __future__ import annotations

import contextvars
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable

import orjson

from ptc_notebook.record import secrets
from ptc_notebook.record.events import PUBLIC_KINDS, CallFinished, Event, TurnFinished
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.state import Record


class Watcher(ABC):
    """An `on_event` that reads the growing record at its own pace, as a live view does."""

    @abstractmethod
    def watch(self, record: Record) -> None: ...


Listener = Callable[[Event], object] | Watcher

current_record: contextvars.ContextVar[Record | None] = contextvars.ContextVar("ptc_record", default=None)
"""While an engine runs, its tools and its `on_event` find the growing record here."""


_MAY_HOLD_CREDENTIALS = {"call_finished", "program_finished", "retry", "turn_finished", "run_finished"}


class Recorder:
    def __init__(
        self, record: Record, listener: Listener | None = None, on_change: Callable[[], None] | None = None
    ) -> None:
        self.record = record
        self._on_change = on_change
        self._origin = time.perf_counter() - record.duration
        self._on_event = None if isinstance(listener, Watcher) else listener
        self._warned = False
        if isinstance(listener, Watcher):
            listener.watch(record)

    def now(self) -> float:
        return time.perf_counter() - self._origin

    def emit(self, event: Event) -> None:
        if event.kind in _MAY_HOLD_CREDENTIALS:
            _clean(event)
        self.record.apply(event)
        if self._on_change is not None:
            self._on_change()
        if self._on_event is None or event.kind not in PUBLIC_KINDS:
            return
        try:
            self._on_event(event)
        except Exception as error:
            # A fault in the user's logging must not cost a run that has spent money or made writes.
            if not self._warned:
                self._warned = True
                said = secrets.clean(repr(error))
                warnings.warn(f"on_event raised {said} on {event.kind}. The run goes on.", stacklevel=1)


def _clean(event: Event) -> None:
    """Take credentials out of an event's errors and prints. Callers and models read these from the record."""
    if failure := getattr(event, "error", None) or getattr(event, "failure", None):
        # In place, since the engine passes one failure from event to event.
        object.__setattr__(failure, "message", secrets.clean(failure.message))
    if type(event) is CallFinished:
        event.detail, event.printed = secrets.clean(event.detail), secrets.clean(event.printed)
        if event.status != "ok" and event.result_json and not event.played:
            said = orjson.loads(event.result_json)
            if (cleaned := secrets.clean_json(said)) != said:
                event.result_json = dumps(cleaned)
    elif type(event) is TurnFinished:  # A hosted tool's error comes inside an item.
        event.items = tuple(
            item | {"error": secrets.clean_json(item["error"])} if item.get("error") else item
            for item in event.items
        )
