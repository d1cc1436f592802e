"""Paint a run on an explorer while the run goes on."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import Self

from ptc_notebook.record.calls import Call
from ptc_notebook.record.recorder import Watcher
from ptc_notebook.record.state import Record
from ptc_notebook.views import model
from ptc_notebook.views.explorer import Explorer
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.run_view import glimpse_html
from ptc_notebook.views.view_model import ViewLimits, run_model

_SHORTEST_WAIT = 0.1
_LONGEST_WAIT = 2.0
# Painting holds the interpreter's lock, so it is kept to about a fiftieth of the run's time.
_WAIT_PER_PAINT = 50
_SECONDS_PER_GLIMPSE = 2.0
_ROWS_PER_STEP = 200
_LIMITS = dataclasses.replace(
    ViewLimits(), steps=1000, messages=1000, calls=10**9, value_characters=4000, image_bytes=1
)


class Frames:
    """A maker of view models that hold only the calls which have changed. The browser merges them."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}

    def next(self, record: Record, now: float) -> model.Run:
        return run_model(record, limits=_LIMITS, hints=_hints(record), choose=self._changed, now=now)

    def _changed(self, calls: list[Call]) -> list[Call]:
        """Pick the latest calls to start. The others follow in later frames."""
        changed = [call for call in calls if self._shown.get(call.id) != call.status]
        started = [call for call in changed if call.status != "queued"]
        chosen = started[-_ROWS_PER_STEP:] or changed[:_ROWS_PER_STEP]
        self._shown.update((call.id, call.status) for call in chosen)
        return chosen


def _hints(record: Record) -> Hints:
    return Hints(record.id, in_magic=True)  # Only the magics show a run live.


class LiveView(Watcher):
    """A run's `on_event`, inside its `with` block.

    It paints on a thread of its own, because a plain `def` tool holds the thread that started the run.

    Args:
        explorer: The widget to paint on.
        stand_in: A function that is given, now and then, static HTML of what is known so far.
        deciding: Whether the widget has buttons.
    """

    def __init__(
        self, explorer: Explorer, stand_in: Callable[[str], None], *, deciding: bool = False
    ) -> None:
        self._explorer, self._stand_in, self._deciding = explorer, stand_in, deciding
        self._record: Record | None = None
        self._origin = 0.0
        self._ended = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="ptc-live-view", daemon=True)

    def watch(self, record: Record) -> None:
        self._origin = time.perf_counter() - record.duration
        self._record = record

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._painter.join()
        self._record = None

    def _paint(self) -> None:
        wait, last_cost, frames = _SHORTEST_WAIT, 0.0, Frames()
        glimpse_due, events_glimpsed = 0.0, 0
        while not self._ended.wait(wait):
            if (record := self._record) is None or record.status != "running" or not record.starts:
                continue
            began, now = time.thread_time(), time.perf_counter() - self._origin
            frame = frames.next(record, now)
            if self._deciding:
                frame["deciding"] = {"closed": None}
            # The stand-in goes first, so a notebook that is saved once the id shows has it too.
            if now >= glimpse_due and len(record.events) > events_glimpsed:
                glimpse_due, events_glimpsed = now + _SECONDS_PER_GLIMPSE, len(record.events)
                self._stand_in(glimpse_html(record, _hints(record), now))
            self._explorer.draw(frame)
            cost = time.thread_time() - began
            # The cheaper of two frames counts, since the first also builds a lexer.
            wait = min(max(_SHORTEST_WAIT, _WAIT_PER_PAINT * min(cost, last_cost)), _LONGEST_WAIT)
            last_cost = cost
