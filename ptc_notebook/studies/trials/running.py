"""Run one trial, and note what a later check will need to know of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple

from ptc_notebook.api.preparing import prepare_run
from ptc_notebook.models.outages import is_outage
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.studies.cases.faults import Injector
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.trials.functions import run_functions
from ptc_notebook.studies.trials.made import made_calls, not_recovered
from ptc_notebook.studies.trials.reuse import ResultReuse
from ptc_notebook.studies.trials.states import SetUpFailed
from ptc_notebook.studies.trials.trial import Notes, held, saved_form, summarise
from ptc_notebook.studies.trials.workers import Job, Site
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.tools.effects import effect_of
from ptc_notebook.tools.lifecycle import Outcome
from ptc_notebook.tools.tracebacks import summary

_LONGEST_LIST = 20_000
"""Notes list a trial's calls only while that is much cheaper to read than its run."""


class FinishedTrial(NamedTuple):
    record: Record
    notes: Notes
    tool_calls: int
    """The calls that really ran a tool."""
    grades: list[Grade]
    """The grades of the job's functions."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (held(saved_form(self.record)), *self[1:])


def _unpacked(record: Callable[[], Record], *rest: Any) -> FinishedTrial:
    return FinishedTrial(record(), *rest)


def outage_in(outcome: Outcome) -> str | None:
    """Say what went wrong if a tool could not be reached, or ran out of its time."""
    if outcome.raised is not None:
        return summary(outcome.raised, 200).partition("\n")[0] if is_outage(outcome.raised) else None
    return "It timed out." if outcome.status == "unknown" else None


async def run_trial(site: Site, job: Job, may_write: Collection[str] | None = None) -> FinishedTrial:
    """Run a trial in a fresh state. With `may_write`, a call to any other tool that writes ends it."""
    arm, trial = site.bench.arms[job.arm], site.context_of(job)
    launch = prepare_run(job.case.prompt, **arm.options, user=job.case.user)
    record, tools = launch.record, launch.context.tools
    injector = Injector(job.case.faults, tools)
    has_state = site.bench.setup is not None
    reuse = ResultReuse(record, tools, arm.spec.sources, site.bench.find, trial, shares=not has_state)
    tool_calls, unreached, refused = 0, dict[str, str](), list[str]()

    async def intercept(call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        async def watched() -> Outcome:
            nonlocal tool_calls
            tool_calls += 1
            if outage := outage_in(outcome := await execute()):
                unreached[call.id] = outage
            return outcome

        is_write = call.tool in tools and effect_of(tools[call.tool]) != "read"
        if call.tool in arm.edited or (is_write and may_write is not None and call.tool not in may_write):
            refused.append(call.tool)
            message = f"{call.tool} was not run, since this trial may not call it."
            return Outcome("rejected", failure=Failure("tool", message), detail=message)
        return await injector(call, watched) or await reuse(call, watched)

    launch.context = dataclasses.replace(launch.context, interceptor=intercept)
    grades, outage = list[Grade](), None
    try:
        with trial.as_current():
            async with site.states.open(trial, site.thread):
                await launch.go(site.thread)
                output_type = arm.options.get("output_type")
                grades = await run_functions(job.functions, launch.record, output_type, site.thread)
    except SetUpFailed as error:  # Its empty run is kept, so that the next study knows the trial is owed.
        launch.close()
        outage = str(error)
    record = launch.record
    calls = made_calls(record, injector.hit, unreached)
    if refused:
        outage = f"It called {refused[0]}, which it may not run."
    elif record.error and record.error.transient:
        outage = record.error.message
    elif lost := not_recovered(record, unreached):
        outage = f"`{shorten(lost[0].label, 100)}` could not be reached. {unreached[lost[0].id]}"
    address = arm.options["model"].address
    used_state = tuple(call.id for call in calls if call.id in trial.used_by)
    notes = Notes(
        summary=summarise(record, used_state),
        faulted=tuple(injector.hit),
        reusable=reuse.reusable(),
        reused=len(reuse.reused),
        reused_since=min(reuse.reused, default=None),
        calls=tuple(calls) if sum(len(call.arguments) + 80 for call in calls) <= _LONGEST_LIST else None,
        unreached=tuple(unreached),
        used_state=used_state if has_state else None,
        address=digest(address) if address else None,
        outage=outage,
    )
    return FinishedTrial(record, notes, tool_calls, grades)
