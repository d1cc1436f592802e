"""This module runs one trial, here or on an executor's worker."""

from __future__ import annotations

import asyncio
import contextvars
import dataclasses
import functools
import pickle
import secrets
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.api.preparing import prepare_run
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.cases.faults import Fault, Injector
from ptc_notebook.studies.grading.prompts import Prompt
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.reuse import FindResult, ResultReuse
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, held, saved_form, summarise
from ptc_notebook.tools.lifecycle import Outcome
from ptc_notebook.tools.threads import CallerThread


class FinishedTrial(NamedTuple):
    record: Record
    notes: Notes
    tool_calls: int
    """This counts the calls that really ran a tool."""


async def run_trial(
    arm: Arm, prompt: Prompt, faults: Sequence[Fault], find: FindResult | None, caller_thread: CallerThread
) -> FinishedTrial:
    """`find` looks up a tool's earlier result. Without it, every tool is called afresh."""
    launch = prepare_run(prompt, **arm.options)
    injector = Injector(faults, launch.context.tools)
    reuse = ResultReuse(launch.record, launch.context.tools, arm.spec.sources, find)
    tool_calls = 0

    async def intercept(call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        def counted() -> Awaitable[Outcome]:
            nonlocal tool_calls
            tool_calls += 1
            return execute()

        return await injector(call, counted) or await reuse(call, counted)

    launch.context = dataclasses.replace(launch.context, interceptor=intercept)
    await launch.go(caller_thread)
    notes = Notes(
        summary=summarise(launch.record),
        faulted=tuple(injector.hit),
        reusable=reuse.reusable(),
        reused=len(reuse.reused),
        reused_since=min(reuse.reused, default=None),
    )
    return FinishedTrial(launch.record, notes, tool_calls)


class TrialExecutor:
    """This hands trials to an executor. The grader stays here, so it need not pickle."""

    def __init__(self, executor: Any, arms: dict[int, Arm], find: FindResult | None) -> None:
        # A Dask client is not an executor, but has one.
        self._executor: Executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if not callable(getattr(self._executor, "submit", None)):
            raise ConfigError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r:.80}."
            )
        self._arms = _PickledArms(arms, find)

    async def run(self, arm: int, case: Case) -> FinishedTrial:
        in_threads = isinstance(self._executor, ThreadPoolExecutor)  # A context cannot be pickled.
        in_context: Any = contextvars.copy_context().run
        work: Any = functools.partial(in_context, _work) if in_threads else _work
        try:
            # The token keeps Dask from answering a repeat with the result of an equal task.
            future = self._executor.submit(
                work, self._arms, arm, case.prompt, case.faults, secrets.token_hex(8)
            )
            kept, tool_calls = await asyncio.wrap_future(future)
        except Exception:
            if self._arms.refusal:
                raise self._arms.refusal from None
            raise
        return FinishedTrial(kept.record(), kept.notes, tool_calls)


def _work(
    pickled: _PickledArms, arm: int, prompt: Prompt, faults: Sequence[Fault], token: str
) -> tuple[KeptTrial, int]:
    done = wait_for(functools.partial(run_trial, pickled.arms[arm], prompt, faults, pickled.find))
    return KeptTrial(done.notes, held(saved_form(done.record))), done.tool_calls


class _PickledArms:
    """If an executor pickles the arms, a notebook's functions go by value, and `find` stays behind."""

    def __init__(self, arms: dict[int, Arm] | bytes, find: FindResult | None = None) -> None:
        self._contents, self.find = arms, find
        self.refusal: ConfigError | None = None

    @functools.cached_property
    def arms(self) -> dict[int, Arm]:
        return pickle.loads(self._contents) if isinstance(self._contents, bytes) else self._contents

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        if not isinstance(self._contents, bytes):
            try:
                self._contents = cloudpickle.dumps(self.arms)
            except Exception as error:
                self.refusal = ConfigError(
                    f"{self._culprit()} cannot be sent to the executor's workers ({error}). "
                    "Have a tool open its own connection, and give a model base_url and api_key "
                    "in place of a client; or use concurrency= with no executor."
                )
                raise
        return _PickledArms, (self._contents,)

    def _culprit(self) -> str:
        import cloudpickle

        for options in (arm.options for arm in self.arms.values()):
            parts = {f"The tool {tool.spec.full_name}": tool for tool in options["tools"]}
            for what, part in (parts | {f"The {name}": value for name, value in options.items()}).items():
                try:
                    cloudpickle.dumps(part)
                except Exception:
                    return what
        return "The set-up"
