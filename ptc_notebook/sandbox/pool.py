"""Give each program a worker to itself, and keep a few between programs.

A worker costs memory and file descriptors, so past a limit programs wait for one. That must never deadlock,
though a program holds its worker while a tool runs, and the tool may start another run:

- Each level of nesting may have a few workers more than the level above it, and is served first.
- If no worker has come back for a second, the newest in the queue gets one more, up to a further limit. It
  may be what the others wait for, as when a tool starts a run on a thread of its own.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import os
import sys
import threading
import time

from ptc_notebook.sandbox.process import Worker
from ptc_notebook.sandbox.spawning import CAN_FORK

_MOST_KEPT = 4
_MORE_FOR_EACH_LEVEL = 4
_MORE_IF_STALLED = 12
_STALLED_SECONDS = 1.0
_PATIENCE_SECONDS = 0.1
"""Most programs end sooner than a worker starts, so a program waits this long before one is started."""

owner: contextvars.ContextVar[object] = contextvars.ContextVar("ptc_worker_owner", default=None)
"""The owner may `reclaim` the workers that are acquired in this context."""
nesting = contextvars.ContextVar("ptc_nesting", default=0)
"""How many runs are under way in this context, each started by a tool of the one before."""


class _Waiter:
    def __init__(self, level: int) -> None:
        self.level = level
        self.since = time.monotonic()
        self.is_woken = False
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()

    def wake(self) -> None:
        self.is_woken = True
        with contextlib.suppress(RuntimeError):  # Its loop has closed.
            self._loop.call_soon_threadsafe(self._event.set)


_lock = threading.Lock()
_idle: list[Worker] = []
_busy: dict[Worker, object] = {}
_waiting: list[_Waiter] = []
_last_change = 0.0


def warm_up() -> None:
    """Start a worker without waiting for it, so that the first program finds one ready."""
    with _lock:
        if not _idle and not _busy:
            _idle.append(Worker())


async def acquire(*, is_brief: bool = False) -> Worker:
    """Wait for a worker. A brief program, such as a replay, is served as if it were nested."""
    waiter = _Waiter(max(nesting.get() - 1, 0) + is_brief)
    with _lock:
        if worker := _take(waiter):
            return worker
        _waiting.append(waiter)
    try:
        seconds = _PATIENCE_SECONDS
        while True:
            await waiter.sleep(seconds)
            with _lock:
                waiter.is_woken = False
                if worker := _take(waiter):
                    return worker
            seconds = _STALLED_SECONDS if time.monotonic() - waiter.since > seconds else seconds
    finally:
        with _lock, contextlib.suppress(ValueError):
            _waiting.remove(waiter)
        _hand_on()


def _take(waiter: _Waiter) -> Worker | None:
    global _last_change
    now, most = time.monotonic(), _most_busy(waiter.level)
    if _waiting[-1:] == [waiter] and now - _last_change >= _STALLED_SECONDS:
        most += _MORE_IF_STALLED
    if len(_busy) >= most:
        return None
    while _idle and not _idle[0].alive:
        _idle.pop(0).kill()
    if not _idle:
        if _busy and now - waiter.since < _PATIENCE_SECONDS:
            return None
        try:
            _idle.append(Worker(forked=CAN_FORK and sum(not w.is_forked for w in _busy) >= _MOST_KEPT))
        except OSError:  # The system has no room for another, so one that is busy must do.
            if not _busy:
                raise
            return None
    worker = _idle.pop(0)
    _busy[worker], _last_change = owner.get(), now
    return worker


def _most_busy(level: int) -> int:
    """Bound the workers, which hold two or three descriptors each. Clients, files and tools need the rest."""
    most = 64
    if sys.platform != "win32":
        import resource

        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = 256 if descriptors == resource.RLIM_INFINITY else min(max(descriptors // 10, 1), 256)
    return most + (level and _MORE_IF_STALLED + level * _MORE_FOR_EACH_LEVEL)


def _hand_on() -> None:
    """Wake a program that can now have a worker, and kill the workers that nobody needs."""
    with _lock:
        asleep = [waiter for waiter in _waiting if not waiter.is_woken]
        if asleep:
            first, now = max(asleep, key=lambda waiter: waiter.level), time.monotonic()
            has_room = len(_busy) + len(_waiting) - len(asleep) < _most_busy(first.level)
            if has_room and (_idle or not _busy or now - first.since >= _PATIENCE_SECONDS):
                first.wake()
        _idle.sort(key=lambda worker: worker.is_forked)
        keep = max(len(_waiting), min(_MOST_KEPT, sum(not worker.is_forked for worker in _idle)))
        spare, _idle[keep:] = _idle[keep:], []
    for worker in spare:
        worker.kill()


def release(worker: Worker) -> None:
    """Take back a worker that is waiting for a message."""
    global _last_change
    try:
        worker.end_program()
    except OSError:
        return discard(worker)
    with _lock:
        _busy.pop(worker, None)
        _idle.append(worker)
        _last_change = time.monotonic()
    return _hand_on()


def discard(worker: Worker) -> None:
    with _lock:
        _busy.pop(worker, None)
    worker.kill()
    _hand_on()


def reclaim(given_up: object) -> None:
    """Kill the workers of an owner whose event loop is stuck, and so cannot give them back."""
    with _lock:
        workers = [worker for worker, holder in _busy.items() if holder is given_up]
    for worker in workers:
        discard(worker)


@atexit.register
def shut_down() -> None:
    with _lock:
        workers = [*_idle, *_busy]
        _idle.clear()
        _busy.clear()
    for worker in workers:
        worker.kill()


def _disown_all() -> None:
    global _lock
    _lock = threading.Lock()
    for worker in (*_idle, *_busy):
        worker.disown()
    for held in (_idle, _busy, _waiting):
        held.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
