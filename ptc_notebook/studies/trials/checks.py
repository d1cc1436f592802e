"""Check whether a kept trial still stands: whether all that reached its model would be the same today.

No key can see a database, a file or a service. Only calling the tool can. So a check makes the trial's reads
again, and sends no request. If every result has its kept digest, the trial's run is not even opened.
Otherwise volatile fields are set aside, and programs are replayed to see whether a change got through.

A check never writes, except into a fresh state that `setup=` gave it (replays.py).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import orjson

from ptc_notebook.analysis.differences import excerpts
from ptc_notebook.analysis.matching import contains
from ptc_notebook.engine.program import LocalProgram
from ptc_notebook.engine.replaying import plan_replay
from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.record.state import Record
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.made import AT_THE_PROVIDER, MadeCall, result_of
from ptc_notebook.studies.trials.reads import Reader, Result
from ptc_notebook.studies.trials.trial import KeptTrial
from ptc_notebook.studies.trials.volatile import ABSENT, NOT_ASKED, Comparison
from ptc_notebook.studies.trials.workers import Job, Workers
from ptc_notebook.studies.trials.world import Difference, field_name
from ptc_notebook.tools.lifecycle import CallPath, Outcome
from ptc_notebook.tools.threads import CallerThread
from ptc_notebook.tools.toolbox import Toolbox

TRUST = 'If you know that nothing has changed, pass reuse="trials".'


@dataclass(frozen=True)
class Finding:
    """What a check found of one trial."""

    kind: Literal["stands", "stale", "unchecked", "outage"]
    why: str = ""
    """For a trial that is unchecked, or whose check met an outage: the cause and the fix."""
    changed: Sequence[Difference] = ()
    edited: Sequence[Difference] = ()
    """Differences in the results of edited tools. The baseline keeps what it recorded of those."""
    unreached: Sequence[MadeCall] = ()
    grades: list[Grade] | None = None
    """The grades of the job's functions, if the trial's state could be rebuilt for them."""

    @property
    def holds_today(self) -> bool:
        """Whether the trial stands with today's code too, so that a version with edited tools may take it."""
        is_regraded = self.grades is not None and not any(each.before for each in self.edited)
        return self.kind == "stands" and (is_regraded or not self.edited)


def why_unchecked(arm: Arm, call: MadeCall) -> str | None:
    """Say why a check with no fresh state may not make a call, and how to let it."""
    if call.tool in AT_THE_PROVIDER and call.tool not in arm.tools:
        return f"The provider ran {call.tool}, which no check can run. {TRUST}"
    if call.tool not in arm.tools:
        return f"{arm.spec.name} called {call.tool}, which is gone. {TRUST}"
    fresh = "give each trial a state of its own with `setup=`"
    return {
        "write": f"{call.tool} writes, and a check never does. To have it checked, {fresh}.",
        "suspect": f"{call.tool} may write. If it does not, mark it `writes=False` or `--reads`; or {fresh}.",
        "unknown": f"{call.tool} has an unknown effect. If it only reads, name it in `reads=`; or {fresh}.",
    }.get(arm.effect_of(call.tool))


def outage_finding(kept: KeptTrial, calls: Sequence[MadeCall], results: Sequence[Result]) -> Finding | None:
    """Report the calls that meet an outage now, and did not when the trial ran."""
    both = zip(calls, results, strict=True)
    if not (lost := [(c, r) for c, r in both if r.outage and c.id not in kept.notes.unreached]):
        return None
    why = (
        f"The check could not reach `{lost[0][0].label}`. {str(lost[0][1].outage).rstrip('.')}. "
        'Where the tools have no back end, as in CI, pass reuse="trials".'
    )
    return Finding("outage", why, unreached=[call for call, _ in lost])


def differing(kept: KeptTrial, calls: Sequence[MadeCall], results: Sequence[Result]) -> list[int]:
    """Return the positions of the calls whose result is not the kept one. Two outages are alike."""
    return [
        position
        for position, (call, result) in enumerate(zip(calls, results, strict=True))
        if call.digest not in ("", result.digest) and not (result.outage and call.id in kept.notes.unreached)
    ]


class Compared(NamedTuple):
    call: Call
    comparison: Comparison
    merged: Any
    """Today's result, with the kept value of each volatile field."""
    is_fatal: bool

    @property
    def differences(self) -> list[Difference]:
        first = {path: (old, new) for path, old, new in reversed(self.comparison.changed)}
        label = MadeCall("", self.call.tool, self.call.arguments_json.decode(), "direct", "").label
        found = []
        for path, values in reversed(first.items()):
            before, after = excerpts(*("nothing" if v is ABSENT else dumps(v).decode() for v in values))
            found.append(Difference(tool=self.call.tool, path=path, call=label, before=before, after=after))
        return found


def compare(
    record: Record, made: MadeCall, now: Result, again: Result | None, ignored: Collection[str], said: str
) -> Compared:
    """Compare a kept call with today's. `said` is the text in which no value may be ignored."""
    call = record.calls_by_id[made.id]
    called_at = record.setup.created + (call.started or 0), call.duration or 0
    comparison = Comparison(ignored, called_at, lambda value: contains(said, value))
    kept, today = orjson.loads(result_of(call)), orjson.loads(now.json)
    is_steady = again is not None and again.status == now.status  # A failure says nothing of any field.
    if now.status == call.status and now.is_fatal == bool(call.failure):
        today = comparison.merge(kept, today, orjson.loads(again.json) if again and is_steady else NOT_ASKED)
    else:
        comparison.changed.append(("", kept, today))
    return Compared(call, comparison, today, now.is_fatal or bool(call.failure))


def said_in(record: Record) -> str:
    """Return all that the model told its user."""
    return "\n".join(str(turn["content"]) for turn in record.messages if turn["role"] == "assistant")


@dataclass
class Checker:
    """Checks the trials of a study that has no `setup=`.

    Attributes:
        volatile: The names of the fields that were ignored.
    """

    workers: Workers
    reader: Reader
    volatile: set[str] = field(default_factory=set)
    _varied: defaultdict[str, dict[str, set[str]]] = field(default_factory=lambda: defaultdict(dict))
    """For each tool and field, the arguments of the calls on which it was seen to vary."""

    async def check(self, job: Job, kept: KeptTrial, thread: CallerThread) -> Finding:
        arm = self.workers.bench.arms[job.arm]
        made = [call for call in kept.made_calls() if not arm.is_recorded(call.tool)]
        if why := next(filter(None, (why_unchecked(arm, call) for call in made if call.ran)), None):
            return Finding("unchecked", why)
        calls = [call for call in made if call.digest and call.tool in arm.tools]
        results = await self.reader.read(job, calls, thread)
        if outage := outage_finding(kept, calls, results):
            return outage
        if not (positions := differing(kept, calls, results)):
            return Finding("stands")
        record = kept.record()
        changes = await self._changes(job, record, [(calls[n], results[n]) for n in positions], thread)
        if await self._is_alike(job, record, changes, thread):
            return Finding("stands")
        others = [change for change in changes if change.call.tool not in arm.edited]
        edited = [d for change in changes if change.call.tool in arm.edited for d in change.differences]
        if edited and await self._is_alike(job, record, others, thread):
            return Finding("stands", edited=edited)
        return Finding("stale", changed=[d for change in others for d in change.differences], edited=edited)

    async def _changes(
        self, job: Job, record: Record, calls: list[tuple[MadeCall, Result]], thread: CallerThread
    ) -> list[Compared]:
        """Return the calls that differ in more than volatile fields. Only those in doubt are made twice."""
        tools, said = self.workers.bench.arms[job.arm].tools, said_in(record)

        def compared(call: MadeCall, now: Result, again: Result | None = None) -> Compared:
            varied, listed = self._varied[call.tool], tools[call.tool].options.get("volatile") or ()
            known = {*listed, *(path for path, arguments in varied.items() if len(arguments) > 1)}
            found = compare(record, call, now, again, known, said)
            for path in found.comparison.disagreed:
                if path and "[]" not in path:  # One item of a list says nothing of the others.
                    varied.setdefault(path, set()).add(call.arguments)
            self.volatile.update(field_name(call.tool, path) for path in found.comparison.volatile)
            return found

        doubted = [(call, now) for call, now in calls if compared(call, now).comparison.changed]
        seconds = await self.reader.read(job, [call for call, _ in doubted], thread, again=True)
        found = (compared(call, now, again) for (call, now), again in zip(doubted, seconds, strict=True))
        return [each for each in found if each.comparison.changed]

    async def _is_alike(
        self, job: Job, record: Record, changes: list[Compared], thread: CallerThread
    ) -> bool:
        """Say whether the programs would keep all these changes from the model."""
        by_program: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for change in changes:
            if change.call.program_id is None or change.is_fatal:
                return False
            by_program[change.call.program_id][change.call.id] = change.merged
        for program_id, results in by_program.items():
            program = record.programs_by_id[program_id]
            if program.hosted:  # The hosted runtime sorts keys, and must be seen to agree with ours.
                results = orjson.loads(canonical(dumps(results)))
                if not await self._gives_the_same(job, record, program, {}, thread):
                    return False
            if not await self._gives_the_same(job, record, program, results, thread):
                return False
        return True

    async def _gives_the_same(
        self, job: Job, record: Record, program: Program, results: Mapping[str, Any], thread: CallerThread
    ) -> bool:
        """Replay a program on other results. It may make new reads, but no other new call."""
        arm, index = self.workers.bench.arms[job.arm], record.programs.index(program)
        try:
            planned, opening, tape = plan_replay(record, program=index, overrides=results, live=True)
        except ConfigError:  # It is not JavaScript.
            return False

        async def read(call: Call, _: Callable[[], Awaitable[Outcome]]) -> Outcome:
            made = MadeCall(call.id, call.tool, call.arguments_json.decode(), call.caller, "")
            [result] = await self.reader.read(job, [made], thread)
            return Outcome(result.status, None if result.is_fatal else result.json, played=True)

        names = [name for name in arm.tools if arm.effect_of(name) == "read" and name not in arm.edited]
        reads = Toolbox({name: arm.tools[name] for name in names})
        recorder = Recorder(planned)
        recorder.emit(opening)
        now, path = planned.programs[0], CallPath(recorder, reads, thread, interceptor=read)
        await LocalProgram(recorder, path, now, clock=program.clock, tape=tape).run()
        is_all_known = all(call.id in record.calls_by_id or call.tool in reads for call in now.calls)
        return is_all_known and _ending_of(now) == _ending_of(program)


def _ending_of(program: Program) -> tuple[Any, ...]:
    return program.status, program.output, program.images, program.error and program.error.message
