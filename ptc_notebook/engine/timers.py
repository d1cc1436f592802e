"""Keep the timers that a program has set."""

from __future__ import annotations

import heapq

from ptc_notebook.sandbox.session import Step


class Timers:
    """Times are in seconds, on whichever clock the caller keeps."""

    def __init__(self) -> None:
        self.open: dict[int, float] = {}
        """When each is due."""
        self._queue: list[tuple[float, int]] = []

    def follow(self, step: Step, now: float) -> None:
        for timer, delay_ms in step.timers:
            due = self.open[timer] = now + delay_ms / 1000
            heapq.heappush(self._queue, (due, timer))
        for timer in step.cleared:
            del self.open[timer]

    def first(self) -> tuple[float, int] | None:
        """Return when the next timer is due, and its number."""
        while self._queue and self._queue[0][1] not in self.open:
            heapq.heappop(self._queue)
        return self._queue[0] if self._queue else None
