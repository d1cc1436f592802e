"""Wait for a coroutine from plain code, whether or not the caller is in an event loop.

The coroutine runs on one lasting background loop, so that async clients can be used from run to run.
Meanwhile the caller's thread runs the plain `def` tools, which may hold objects bound to it.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import queue
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ptc_notebook.sandbox import pool
from ptc_notebook.tools.threads import CallerThread, Job, stop_request

T = TypeVar("T")

_SECONDS_TO_STOP = 0.6
# A thread that waits without a timeout is not woken by an interrupt on Windows, nor by `interrupt_main`.
WAKE_EVERY = 0.1

_lock = threading.Lock()
_shared: asyncio.AbstractEventLoop | None = None
_holding_up_shared = contextvars.ContextVar("ptc_holding_up_shared", default=False)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with contextlib.closing(loop):
            while True:
                # A tool's own task that raises one of these stops the loop, and then tells the tool.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    return loop.run_forever()

    threading.Thread(target=serve, name="ptc-loop", daemon=True).start()
    return loop


def background_loop() -> asyncio.AbstractEventLoop:
    global _shared
    with _lock:
        if _shared is None or _shared.is_closed():
            _shared = _start_loop()
        return _shared


def _give_up_on(loop: asyncio.AbstractEventLoop) -> None:
    global _shared
    with _lock:
        if _shared is loop:
            _shared = None


def wait_for(work: Callable[[CallerThread], Coroutine[Any, Any, T]]) -> T:
    """Run `work` to its end. An interrupt cancels it, gives it a moment to stop, and is raised again."""
    shared = background_loop()
    context = contextvars.copy_context()
    # An async tool that calls a blocking form holds up the shared loop, for the runs within that one too.
    if asyncio._get_running_loop() is shared:
        context.run(_holding_up_shared.set, True)
    loop = _start_loop() if context.get(_holding_up_shared) else shared
    inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    caller_thread, stopped = CallerThread(inbox), threading.Event()
    tasks: list[asyncio.Task[T]] = []
    context.run(pool.owner.set, stopped)

    def finish(task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # After an interrupt nobody else asks, and asyncio would log it.
        stopped.set()
        inbox.put(None)

    def start() -> None:
        tasks.append(loop.create_task(work(caller_thread)))
        tasks[0].add_done_callback(finish)

    try:
        with caller_thread.noticing_interrupts():
            loop.call_soon_threadsafe(start, context=context)
            _serve(inbox)
        return tasks[0].result()
    except BaseException:
        loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
        if not stopped.wait(_SECONDS_TO_STOP):
            _give_up_on(loop)  # Blocked by an async tool that never awaits; later runs get a new one.
            pool.reclaim(stopped)
        raise
    finally:
        if loop is not shared:
            loop.call_soon_threadsafe(loop.stop)


def _serve(inbox: queue.SimpleQueue[Job | None]) -> None:
    stop = stop_request.get()
    while True:
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        try:
            job = inbox.get(timeout=WAKE_EVERY)
        except queue.Empty:
            continue
        if job is None:
            return
        job.run()


def _forget_loop() -> None:
    global _lock, _shared
    _lock, _shared = threading.Lock(), None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_loop)
