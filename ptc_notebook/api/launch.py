"""Start a run that has passed its checks, from plain code or from a coroutine."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, Generic, TypeVar

from ptc_notebook.api.blocking import WAKE_EVERY, wait_for
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.loop import Engine
from ptc_notebook.engine.routes import route_of
from ptc_notebook.record.calls import Program
from ptc_notebook.record.endings import interrupted
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import ProgramStarted
from ptc_notebook.record.recorder import Listener, Watcher
from ptc_notebook.record.state import Record
from ptc_notebook.sandbox import pool
from ptc_notebook.store import files
from ptc_notebook.store.keeper import Keeper
from ptc_notebook.store.saved import Saved, encode
from ptc_notebook.tools.repeats import guarded_tools
from ptc_notebook.tools.threads import CallerThread, Interrupted
from ptc_notebook.tools.toolbox import Toolbox

Handle = TypeVar("Handle")

# Each run that waits for a tool holds a worker process, so a tool that starts itself must be stopped.
_DEEPEST = 8
sent_settings: dict[str, dict[str, Any]] = {}
"""The unsaved settings of the runs that can go on, by their set-ups' ids, for a copy that is loaded here."""


@dataclass
class Launch:
    record: Record
    context: Context
    on_event: Listener | None = None
    program: ProgramStarted | None = None
    decisions: Mapping[str, bool] = field(default_factory=dict)
    keep: InitVar[bool] = False
    cause: BaseException | None = None

    def __post_init__(self, keep: bool) -> None:
        if not (self.on_event is None or callable(self.on_event) or isinstance(self.on_event, Watcher)):
            raise ConfigError(
                f"on_event must be a function of the event, not {self.on_event!r:.80}.", code="bad-option"
            )
        if not (self.context.approver is None or callable(self.context.approver)):
            raise ConfigError(
                "approver must be a function of the call, such as lambda call: True.", code="bad-option"
            )
        if pool.nesting.get() >= _DEEPEST:
            raise ConfigError(
                f"Tools have started {_DEEPEST} runs within one another. Look for a tool that starts itself.",
                code="nested-too-deep",
            )
        tools, is_nested = self.context.tools, pool.nesting.get() > 0
        self.keeper = Keeper(self.record, keep, reads_of(tools), guarded_tools(tools), is_nested)
        self._closing = threading.Lock()

    async def go(self, caller_thread: CallerThread) -> None:
        setup = self.record.setup
        # Unless asked, a model that calls `run_program` is told only what the hosted runtime would tell it.
        review = _mistakes if setup.review or route_of(setup).programs_in_text else None
        context = replace(self.context, review=review)
        engine = Engine(self.record, context, caller_thread, self.keeper, self.on_event)
        outer = pool.nesting.set(pool.nesting.get() + 1)
        try:
            self.keeper.begin()
            await engine.run(self.program, self.decisions)
        finally:
            self.cause = engine.cause
            with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
                pool.nesting.reset(outer)
            self.close()
            self._write_cassette()

    def close(self) -> None:
        """Store the run. If its engine never began or has not stopped, a closed copy stands in for it."""
        # An engine that a tool holds up may wake later. A resume would repeat whatever it did after the copy.
        self.keeper.halt()
        with self._closing:
            if self.record.status == "running" or self.record.id != self.keeper.run_id:
                self.record = interrupted(self.record, self.keeper.run_id)
        sent_settings.pop(self.record.setup.id, None)
        if self.context.transport_settings and self.record.resumable:
            sent_settings[self.record.setup.id] = self.context.transport_settings
        self.keeper.end(self.record)

    def _write_cassette(self) -> None:
        record, path, played = self.record, self.context.cassette_path, self.context.cassette
        if path is None or not record.response_spans or (played and not played.can_be_replaced_by(record)):
            return
        try:
            # It is marked as resumed, or a paused run could be resumed once more from its cassette.
            files.write_atomically(path, encode(Saved(record, resumed=True)))
        except OSError as error:
            message = (
                f"The cassette was not written ({error}). Keep the run with run.save(path), which plays too."
            )
            warnings.warn(message, stacklevel=1)


def reads_of(tools: Toolbox) -> set[str]:
    """Return the full names of the tools that are marked as reads."""
    return {name for name, tool in tools.items() if tool.is_read}


def _kernel_request() -> Any:
    """Return the message that a notebook's kernel is carrying out, or None outside one."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return getattr(shell, "get_parent", lambda: None)()


async def _mistakes(record: Record, program: Program) -> list[str]:
    from ptc_notebook.analysis.review import mistakes_in

    return await mistakes_in(record, program)


@contextlib.contextmanager
def _keeping_awake() -> Iterator[None]:
    """Keep the event loop turning, since ipykernel hands it an interrupt without waking it."""
    loop = asyncio.get_running_loop()
    alarm: asyncio.TimerHandle

    def tick() -> None:
        nonlocal alarm
        alarm = loop.call_later(WAKE_EVERY, tick)

    alarm = loop.call_later(WAKE_EVERY, tick)
    try:
        yield
    finally:
        alarm.cancel()


@dataclass(frozen=True)
class Launcher(Generic[Handle]):
    """Runs a launch, and gives back the handle that `wrap` makes of it."""

    wrap: Callable[[Launch], Handle]

    def block(self, launch: Launch) -> Handle:
        launch.keeper.join_cell(_kernel_request())
        try:
            wait_for(launch.go)
        except (KeyboardInterrupt, Interrupted):
            raise self._interruption(launch, KeyboardInterrupt()) from None
        return self.wrap(launch)

    async def wait(self, launch: Launch) -> Handle:
        launch.keeper.join_cell(_kernel_request())
        try:
            with _keeping_awake():
                await launch.go(CallerThread())
        except (KeyboardInterrupt, Interrupted):
            raise self._interruption(launch, KeyboardInterrupt()) from None
        except asyncio.CancelledError as cancellation:
            raise self._interruption(launch, cancellation) from None
        return self.wrap(launch)

    def _interruption(self, launch: Launch, error: BaseException) -> BaseException:
        launch.close()
        vars(error)["run"] = self.wrap(launch)
        return error
