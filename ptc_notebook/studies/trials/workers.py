"""Do the work that runs the user's code, trials and checks alike, here or on an executor."""

from __future__ import annotations

import asyncio
import contextvars
import copy
import functools
import pickle
import secrets
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.context import TrialContext
from ptc_notebook.studies.trials.functions import Function
from ptc_notebook.studies.trials.reuse import FindResult
from ptc_notebook.studies.trials.states import SetUp, States
from ptc_notebook.tools.threads import CallerThread

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    """What all the trials of a study run with."""

    arms: Mapping[int, Arm]
    setup: SetUp | None
    find: FindResult | None
    """Looks up a tool's kept result. Without it, every tool is called afresh."""


@dataclass(frozen=True)
class Job:
    """One trial's place in a study, with the grading functions that need its state."""

    arm: int
    case: Case
    repeat: int
    functions: tuple[Function, ...] = ()


class Site(NamedTuple):
    """Where a job is done."""

    bench: Bench
    thread: CallerThread
    states: States

    def context_of(self, job: Job) -> TrialContext:
        return TrialContext(job.case, self.bench.arms[job.arm].spec.name, job.repeat + 1)


class Workers:
    """Runs `work(site, job, ...)` on the study's own thread, or on its executor."""

    def __init__(self, bench: Bench, executor: Any) -> None:
        self.bench, self.states = bench, States(bench.setup)
        # A Dask client is not an executor, but has one.
        given = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if given is not None and not callable(getattr(given, "submit", None)):
            raise ConfigError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r:.80}.",
                code="bad-executor",
            )
        self.executor: Executor | None = given
        parts = {"The set-up": bench.setup}
        for arm in bench.arms.values():
            parts |= {f"The tool {name}": tool for name, tool in arm.tools.items()}
            parts |= {f"The {name}": value for name, value in arm.options.items() if name != "tools"}
        self._bench = _ByValue(bench, lambda: replace(bench, find=None), parts)

    async def do(self, work: Callable[..., Awaitable[T]], thread: CallerThread, job: Job, *more: Any) -> T:
        if self.executor is None:
            doing = work(Site(self.bench, thread, self.states), job, *more)
            # A task keeps the ContextVars that a set-up sets from the next trial.
            return await (doing if self.bench.setup is None else asyncio.ensure_future(doing))
        parts = {"The case's user": job.case.user, "The case's grading function": job.functions}
        sent = self._bench, _ByValue(job, lambda: _without_graders(job), parts)
        in_threads = isinstance(self.executor, ThreadPoolExecutor)  # A context cannot be pickled.
        in_context: Any = contextvars.copy_context().run
        start: Callable[..., Any] = functools.partial(in_context, _work) if in_threads else _work
        try:
            # The token keeps Dask from answering a repeat with the result of an equal task.
            future = self.executor.submit(start, work, *sent, more, secrets.token_hex(8))
            done: T
            done, teardown_error = await asyncio.wrap_future(future)
        except Exception:
            if refusal := next((each.refusal for each in sent if each.refusal), None):
                raise refusal from None
            raise
        self.states.teardown_error = teardown_error or self.states.teardown_error
        return done


def _work(work: Any, bench: _ByValue, job: _ByValue, more: tuple[Any, ...], token: str) -> Any:
    states = States(bench.value.setup)
    try:
        done = wait_for(lambda thread: work(Site(bench.value, thread, states), job.value, *more))
    finally:
        states.close_all()
    return done, states.teardown_error


def _without_graders(job: Job) -> Job:
    """Leave a case's graders behind, so that they need to pickle only if they need the trial's state."""
    case = copy.copy(job.case)
    case.expect = job.functions
    return replace(job, case=case)


class _ByValue:
    """A value whose functions go by value if an executor pickles it, since a notebook cannot be imported."""

    def __init__(self, value: Any, to_send: Callable[[], Any], parts: Mapping[str, Any]) -> None:
        self.value, self._to_send, self._parts = value, to_send, parts
        self._pickled: bytes | None = None
        self.refusal: ConfigError | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            self._pickled = self._pickled or cloudpickle.dumps(self._to_send())
        except Exception as error:
            culprit = next((what for what, part in self._parts.items() if not _pickles(part)), "The study")
            self.refusal = ConfigError(
                f"{culprit} cannot be sent to the executor's workers ({error}). "
                "Have it open its own connection, and give a model base_url and api_key "
                "in place of a client; or use concurrency= with no executor.",
                code="not-picklable",
            )
            raise
        return _Pickled, (self._pickled,)


@dataclass
class _Pickled:
    data: bytes

    @functools.cached_property
    def value(self) -> Any:
        return pickle.loads(self.data)


def _pickles(value: object) -> bool:
    import cloudpickle

    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True
