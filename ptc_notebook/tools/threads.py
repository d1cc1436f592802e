"""Run the user's blocking code on the thread that started the run, or on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# After a function that was this quick, the event loop waits this long in place for the next.
_QUICK_SECONDS, _PATIENCE_SECONDS = 0.001, 0.005

stop_request: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar(
    "ptc_stop", default=None
)
"""Setting this event interrupts a blocking call on a thread that no signal reaches."""


class Interrupted(Exception):
    """Carries a KeyboardInterrupt out of the user's code, where it would stop the event loop."""


class Exited(Exception):
    """Carries, as its `__cause__`, a SystemExit or another exception that asyncio treats specially."""


def _contained(error: BaseException) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    carrier = Interrupted() if isinstance(error, KeyboardInterrupt) else Exited()
    carrier.__cause__ = error
    return carrier


class Job:
    """A function that a coroutine waits for while another thread runs it."""

    __slots__ = ("_arrived", "_context", "_function", "_outcome", "seconds")

    def __init__(self, function: Callable[[], Any]) -> None:
        self.seconds = 0.0
        """How long the function took."""
        self._function = function
        self._context = contextvars.copy_context()
        self._outcome: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()
        self._arrived: asyncio.Future[None] | None = None
        """What the coroutine awaits once it has stopped waiting in place."""

    def run(self) -> None:
        if self._arrived is not None and self._arrived.cancelled():
            return
        began = time.perf_counter()
        try:
            value = self._context.run(self._function)
            self.seconds = time.perf_counter() - began
            self._deliver(value, None)
        except BaseException as error:
            self._deliver(None, _contained(error))
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise

    def _deliver(self, value: Any, error: Exception | None) -> None:
        self._outcome.put((value, error))
        if self._arrived is not None:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                self._arrived.get_loop().call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if self._arrived is not None and not self._arrived.done():
            self._arrived.set_result(None)

    async def result(self, patience: float = 0) -> Any:
        """Block the event loop for up to `patience` seconds, and then await the result."""
        try:
            value, error = self._outcome.get(timeout=patience)
        except queue.Empty:
            self._arrived = asyncio.get_running_loop().create_future()
            # It may have come just before that was set.
            await (self._arrived if self._outcome.empty() else asyncio.sleep(0))
            value, error = self._outcome.get()
        else:
            await asyncio.sleep(0)  # Other calls, and a cancellation, get their turn as if it had waited.
        if error is not None:
            raise error
        return value


class CallerThread:
    """The thread that started the run. With no inbox, that is the event loop's own thread."""

    def __init__(self, inbox: queue.SimpleQueue[Job | None] | None = None) -> None:
        self.is_interrupted = False
        """An interrupt was raised on this thread, even if the user's code then caught it."""
        self._inbox = inbox
        self._last_was_quick = self._may_raise = True

    @contextlib.contextmanager
    def noticing_interrupts(self) -> Iterator[None]:
        """Set `is_interrupted` when SIGINT raises in the block. Enter it on the caller's thread."""
        is_main = threading.current_thread() is threading.main_thread()
        handler: Any = signal.getsignal(signal.SIGINT) if is_main and self._may_raise else None
        module = getattr(handler, "__module__", None) or ""
        # In a cell that awaits, ipykernel leaves an interrupt to the event loop, which the block holds up.
        in_awaiting_cell = module.startswith("ipykernel")
        # The handler of `asyncio.run` cancels its task, which no plain function can catch.
        if not callable(handler) or isinstance(handler, functools.partial):
            self._may_raise = False
            yield
            return

        def notice(number: int, frame: FrameType | None) -> None:
            try:
                (signal.default_int_handler if in_awaiting_cell else handler)(number, frame)
            except KeyboardInterrupt:
                self.is_interrupted = True
                raise

        signal.signal(signal.SIGINT, notice)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) is notice:  # A tool may have set a handler of its own.
                signal.signal(signal.SIGINT, handler)

    def _unless_interrupted(self, function: Callable[[], Any]) -> Any:
        try:
            with self.noticing_interrupts() if self._inbox is None else contextlib.nullcontext():
                return function()
        finally:
            if self.is_interrupted:  # A bare `except:` in the function must not undo Stop.
                raise KeyboardInterrupt

    async def run(self, function: Callable[[], Any]) -> Any:
        if self._inbox is None:
            return run_here(lambda: self._unless_interrupted(function))
        job = Job(lambda: self._unless_interrupted(function))
        self._inbox.put(job)
        # A loop that runs on beside a quick function only trades the interpreter's lock with it.
        value = await job.result(_PATIENCE_SECONDS if self._last_was_quick else 0)
        self._last_was_quick = job.seconds < _QUICK_SECONDS
        return value

    async def callback(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a guardrail, an approver or the like, whether it is a `def` or an `async def`."""
        if inspect.iscoroutinefunction(function):
            return await awaited(run_here(lambda: function(*arguments)))
        return await awaited(await self.run(lambda: function(*arguments)))


def run_here(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except BaseException as error:
        contained = _contained(error)
    raise contained


async def run_on_new_thread(function: Callable[[], Any]) -> Any:
    # A daemon and not a pool: a tool that hangs must hold up neither other calls nor the exit of Python.
    job = Job(function)
    threading.Thread(target=job.run, name="ptc-tool", daemon=True).start()
    return await job.result()


async def awaited(value: Any) -> Any:
    """Return what an awaitable gives, the items of an async generator, or any other value as it is."""
    try:
        if inspect.isawaitable(value):
            return await value
        return [item async for item in value] if inspect.isasyncgen(value) else value
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (
            isinstance(error, asyncio.CancelledError) and task and task.cancelling()
        ):
            raise
        contained = _contained(error)
    raise contained
