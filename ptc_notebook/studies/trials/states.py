"""Set up the state of a trial, and tear it down whatever happens.

A plain `def` set-up runs on the thread that began the study, as plain tools and graders do, so its state may
be a `sqlite3` connection. An interrupt takes that thread away, which then closes what is left by itself.
"""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from ptc_notebook.studies.trials.context import TrialContext
from ptc_notebook.tools.threads import CallerThread, Interrupted, awaited
from ptc_notebook.tools.tracebacks import summary

SetUp = Callable[[Any], Any]


class SetUpFailed(Exception):
    """The user's set-up raised, so its trial is missing."""


class States:
    """The states that one thread has open.

    Attributes:
        teardown_error: What the latest teardown to fail raised.
    """

    def __init__(self, setup: SetUp | None) -> None:
        self._setup = setup
        self._open: dict[TrialContext, Callable[[], object]] = {}
        self.teardown_error: str | None = None

    @contextlib.asynccontextmanager
    async def open(self, trial: TrialContext, thread: CallerThread) -> AsyncIterator[None]:
        """Give `trial` its state for the length of the block. Call it in a task of its own."""
        leave_async = None
        try:
            try:
                leave_async = await self._enter(trial, thread)
            except Interrupted:
                raise
            except Exception as error:
                raise SetUpFailed(f"The set-up raised {summary(error, 300)}") from error
            yield
        except Exception as error:
            if trial in self._open and not isinstance(error, Interrupted):
                await thread.run(lambda: self._close(trial))
            raise
        else:
            if trial in self._open:
                await thread.run(lambda: self._close(trial))
        finally:
            if leave_async is not None:
                with self._noting_errors():
                    await leave_async(None, None, None)

    async def _enter(self, trial: TrialContext, thread: CallerThread) -> Any:
        """Set the trial's state, and return the `__aexit__` of an async set-up."""
        if self._setup is None:
            return None
        # One context serves both halves, so that a set-up may set a ContextVar and reset it.
        setup, context, before = self._setup, contextvars.copy_context(), contextvars.copy_context()

        def enter(given: Any) -> Any:
            manager = contextlib.contextmanager(lambda: given)() if inspect.isgenerator(given) else given
            if not isinstance(manager, contextlib.AbstractContextManager):
                return given, False
            state = manager.__enter__()
            self._open[trial] = lambda: context.run(manager.__exit__, None, None, None)
            return state, True

        given, is_entered = await thread.run(lambda: context.run(lambda: enter(setup(trial.case))))
        if inspect.isawaitable(given) and not is_entered:
            made = await awaited(given)
            given, is_entered = await thread.run(lambda: context.run(enter, made))
        elif inspect.isasyncgen(generator := given):
            given = contextlib.asynccontextmanager(lambda: generator)()
        for variable, value in context.items():
            if variable not in before or before[variable] is not value:
                variable.set(value)
        if is_entered or not isinstance(given, contextlib.AbstractAsyncContextManager):
            trial.set_state(given)
            return None
        trial.set_state(await given.__aenter__())
        return given.__aexit__

    def _close(self, trial: TrialContext) -> None:
        if leave := self._open.pop(trial, None):
            with self._noting_errors():
                leave()

    def close_all(self) -> None:
        """Tear down the states that an interrupt left open. Call it on the thread that opened them."""
        for trial in list(self._open):
            self._close(trial)

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        # The trial has been graded by now, so its grade stands.
        try:
            yield
        except Exception as error:
            self.teardown_error = summary(error, 300)
