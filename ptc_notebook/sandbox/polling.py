"""Stays awake for a message that is about to come. Shared by the kernel and the worker.

Calls made one by one keep each side waiting for a fraction of a millisecond. If it sleeps through that,
its core goes idle, and waking cores then takes longer than all the work.
"""

from __future__ import annotations

import os
import select
import socket
import sys
import time
from collections.abc import Callable

_PATIENCE_SECONDS = 0.002
_LONGEST_REST = 127


class Poller:
    def __init__(self, connection: socket.socket) -> None:
        self._resting = 0
        """How many waits are still to be slept through."""
        self._next_rest = 0
        self._poll: Callable[[int], object] | None = None
        # The gain is measured on Linux alone. On one core, polling would hold up the other side.
        if sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1:
            watched = select.poll()
            watched.register(connection, select.POLLIN)
            self._poll = watched.poll

    def linger(self) -> None:
        """Returns when there is something to read, or when the caller had better sleep until there is."""
        if self._poll is None:
            return
        if self._resting:
            self._resting -= 1
            return
        until = time.perf_counter() + _PATIENCE_SECONDS
        # No sched_yield here: on a busy machine each would give away a whole time slice.
        while not self._poll(0):
            if time.perf_counter() > until:  # The other side is slow, or is waiting for this core.
                self._resting, self._next_rest = self._next_rest, min(2 * self._next_rest + 1, _LONGEST_REST)
                return
        self._next_rest //= 2
