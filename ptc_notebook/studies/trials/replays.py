"""Check a trial that has a state, by making its calls again in a fresh one.

That rebuilds the state for the graders too, so a new `expect` costs no request. Only a write that used the
trial's state is made again. Any other, such as a real e-mail, is taken to give what it gave.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field

import orjson

from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.state import Record
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.checks import (
    TRUST,
    Compared,
    Finding,
    compare,
    differing,
    outage_finding,
    said_in,
    why_unchecked,
)
from ptc_notebook.studies.trials.fresh_ids import FreshIds
from ptc_notebook.studies.trials.functions import run_functions
from ptc_notebook.studies.trials.made import MadeCall
from ptc_notebook.studies.trials.reads import Reader, Result, make_calls
from ptc_notebook.studies.trials.states import SetUpFailed
from ptc_notebook.studies.trials.trial import KeptTrial
from ptc_notebook.studies.trials.workers import Job, Site, Workers
from ptc_notebook.studies.trials.world import Difference, field_name
from ptc_notebook.studies.versions.tool_source import digest_of
from ptc_notebook.tools.threads import CallerThread


async def _make_in_order(
    arm: Arm, kept: KeptTrial, calls: Sequence[MadeCall], thread: CallerThread
) -> tuple[list[Result], bool]:
    """Make the calls one by one, with today's ids. Say too whether any was given one."""
    results, ids, record = list[Result](), FreshIds(), functools.cache(kept.record)
    is_renamed = False
    for call in calls:
        if ids and (today := ids.put_in(given := orjson.loads(call.arguments))) != given:
            call, is_renamed = call._replace(arguments=dumps(today).decode()), True
        results += await make_calls(arm, [call], thread)
        if call.digest not in ("", results[-1].digest):
            ids.learn(call.tool, record().calls_by_id[call.id].result, orjson.loads(results[-1].json))
    return results, is_renamed


async def _replay(
    site: Site, job: Job, kept: KeptTrial, calls: Sequence[MadeCall]
) -> tuple[list[Result], list[Grade] | None]:
    """Make the calls in a fresh state, and grade it only if they gave what they gave."""
    arm, trial = site.bench.arms[job.arm], site.context_of(job)
    with trial.as_current():
        async with site.states.open(trial, site.thread):
            results, is_renamed = await _make_in_order(arm, kept, calls, site.thread)
            positions = differing(kept, calls, results)
            if not (positions or job.functions):
                return results, []
            record = kept.record()
            said = said_in(record)
            if any(
                _compare(arm, record, calls[n], results[n], None, said).comparison.changed for n in positions
            ):
                return results, None
            grades = await run_functions(job.functions, record, arm.options.get("output_type"), site.thread)
    # A field that is listed as volatile may be an id, which a grader would seek in this state in vain.
    writes = (calls[n].tool for n in positions if arm.effect_of(calls[n].tool) != "read")
    if is_renamed or any(arm.tools[tool].options.get("volatile") for tool in writes):
        passes = all(grade.correct for grade in grades)
        return results, grades if _is_as_it_ended(job, kept, grades, passes) else None
    return results, grades


def _is_as_it_ended(job: Job, kept: KeptTrial, grades: Sequence[Grade], if_new: bool) -> bool:
    """Say whether a rebuilt state gets the grades that the trial got. `if_new` stands for a new function."""
    firsts = (kept.notes.by_function.get(digest_of(function)) for function in job.functions)
    return all(
        first.correct == now.correct if first and not first.error else if_new
        for first, now in zip(firsts, grades, strict=True)
    )


def _has_left_the_state(arm: Arm, name: str) -> bool:
    """Say whether `tools_from(AClass)` has become `tools_from(an_instance)`, which may hold real data."""
    return name in arm.edited and name in arm.tools and inspect.ismethod(arm.tools[name].function)


def not_allowed(call: MadeCall) -> str:
    return f"{call.tool} may change the state. With `allow_writes=True`, a check replays it."


def _compare(
    arm: Arm, record: Record, call: MadeCall, now: Result, again: Result | None, said: str
) -> Compared:
    return compare(record, call, now, again, arm.tools[call.tool].options.get("volatile") or (), said)


@dataclass
class Replayer:
    """Checks the trials of a study that has `setup=`.

    Attributes:
        volatile: The names of the fields on which two replays disagreed.
        is_state_used: Whether any kept call used its trial's state, as a sign that none goes by a global.
    """

    workers: Workers
    reader: Reader
    allow_writes: bool
    volatile: set[str] = field(default_factory=set)
    is_state_used: bool = False

    async def check(self, job: Job, kept: KeptTrial, thread: CallerThread) -> Finding:
        arm, used_state = self.workers.bench.arms[job.arm], kept.notes.used_state
        calls, doubt, skipped = [], None, list[str]()
        for call in (call for call in kept.made_calls() if not arm.is_recorded(call.tool)):
            if not call.ran:  # Only its guardrails are asked again.
                calls += [call] * (call.tool in arm.tools)
                continue
            why = why_unchecked(arm, call)
            if why and used_state is None:  # It wrote to a world that it shared with other trials.
                return Finding("stale")
            if why and call.id in (used_state or ()) and _has_left_the_state(arm, call.tool):
                return Finding("unchecked", f"{call.tool} is now a method of an object outside the state.")
            if why is None or (
                call.id in (used_state or ()) and self.allow_writes and call.tool in arm.tools
            ):
                calls.append(call)
            elif call.id in (used_state or ()):
                return Finding("unchecked", not_allowed(call) if call.tool in arm.tools else why)
            elif call.tool not in arm.tools or arm.effect_of(call.tool) == "unknown":
                doubt = f"{call.tool} is outside the state. If it only reads, name it in `reads=`. {TRUST}"
                doubt = doubt if call.tool in arm.tools else why
            else:
                skipped.append(call.tool)
        try:
            found = await self._replayed(job, kept, calls, thread)
        except SetUpFailed as error:
            return Finding("outage", str(error))
        # A skipped write may have reached the state by a global.
        if skipped and found.grades and not _is_as_it_ended(job, kept, found.grades, self.is_state_used):
            why = (
                f"{skipped[0]} may change the state, but a check replays it only if it reaches the state "
                "through `ptc.current_trial().state`."
            )
            return Finding("unchecked", why, edited=found.edited)
        if doubt and found.kind == "stands":
            return Finding("unchecked", doubt, edited=found.edited, grades=found.grades)
        return found

    async def _replayed(
        self, job: Job, kept: KeptTrial, calls: list[MadeCall], thread: CallerThread
    ) -> Finding:
        arm = self.workers.bench.arms[job.arm]
        results, grades = await self.workers.do(_replay, thread, job, kept, calls)
        self.reader.count(calls, results)
        if outage := outage_finding(kept, calls, results):
            return outage
        # An edited write may leave another state, though it returns what it did.
        writes = [call for call in calls if call.tool in arm.edited and arm.effect_of(call.tool) != "read"]
        edited = [Difference(tool=c.tool, path="", call=c.label, before="", after="") for c in writes[:1]]
        if grades is not None:
            return Finding("stands", edited=edited, grades=grades)
        again, _ = await self.workers.do(_replay, thread, Job(job.arm, job.case, job.repeat), kept, calls)
        self.reader.count(calls, again)
        if outage := outage_finding(kept, calls, again):
            return outage
        record = kept.record()
        for position in differing(kept, calls, results):
            call = calls[position]
            found = _compare(arm, record, call, results[position], again[position], "")
            if found.comparison.changed and any(
                c.tool in arm.edited for c in [*writes, call] if c in calls[: position + 1]
            ):
                shown = found.differences if call.tool in arm.edited else edited
                return Finding("stands", edited=shown)
            if found.comparison.changed:
                return Finding("stale", changed=found.differences)
            self.volatile.update(field_name(call.tool, path) for path in found.comparison.volatile)
        return Finding("stands", edited=edited)
