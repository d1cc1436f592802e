"""The view of a run while it goes on: one HTML widget, repainted from the growing record."""

from __future__ import annotations

import threading
import time
from typing import Self

import ipywidgets
from IPython.display import display

from ptc_notebook.record.recorder import Watcher
from ptc_notebook.record.state import Record
from ptc_notebook.views.run_view import live_html

_SHORTEST_WAIT = 0.1
_LONGEST_WAIT = 2.0
_WAIT_PER_PAINT = 50
"""Painting holds the interpreter's lock, so it is kept to about a fiftieth of the run's time."""


def widget_bundle(widget: ipywidgets.Widget) -> dict[str, object]:
    """What displays `widget`, less the `text/plain` that notebook tests would compare."""
    return {kind: data for kind, data in widget._repr_mimebundle_().items() if kind != "text/plain"}


class LiveView(Watcher):
    """Pass it as `on_event` inside its `with` block, at the end of which its widget is closed.

    It paints on a thread of its own, because a plain `def` tool holds the thread that started the run.
    """

    def __init__(self) -> None:
        self.widget = ipywidgets.HTML(layout={"margin": "0"})
        self._record: Record | None = None
        self._origin = 0.0
        self._ended = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="ptc-live-view", daemon=True)

    def show(self) -> None:
        display(widget_bundle(self.widget), raw=True)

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
        close(self.widget)

    def _paint(self) -> None:
        wait, last_cost = _SHORTEST_WAIT, 0.0
        while not self._ended.wait(wait):
            if self._record is None:
                continue
            began = time.thread_time()
            self.widget.value = live_html(self._record, time.perf_counter() - self._origin)
            cost = time.thread_time() - began
            # The cheaper of two frames, since the first also compiles templates and a lexer.
            wait = min(max(_SHORTEST_WAIT, _WAIT_PER_PAINT * min(cost, last_cost)), _LONGEST_WAIT)
            last_cost = cost


def close(widget: ipywidgets.Widget) -> None:
    """Frees a widget with its children, layout and style, each of which ipywidgets would keep for ever."""
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if part is not None:
            close(part)
    widget.close()
