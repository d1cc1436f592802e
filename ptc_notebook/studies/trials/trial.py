"""Describe and measure a trial: one run of one case in one arm.

A `KeptTrial` says nothing of what its case expects, so it can be graded again for nothing.
Its `Summary` has all that a report needs, so a report of thousands of trials parses none of their runs.
"""

from __future__ import annotations

import functools
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptc_notebook.analysis.matching import contains, seen_by_model
from ptc_notebook.record.call_key import CallKeys
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Usage
from ptc_notebook.store.saved import Saved, decode, encode
from ptc_notebook.studies.grading.expectations import Expect
from ptc_notebook.studies.grading.graders import AnswerGrader, Grade
from ptc_notebook.studies.trials.answers import answers_in
from ptc_notebook.studies.trials.design import Design, Slot
from ptc_notebook.studies.trials.made import MadeCall, made_calls

_LONGEST_SEEN = 2000
_UNGRADED = Grade(None, "The study stopped before this trial was graded.")


class TrialKey(NamedTuple):
    """Cache key: set-up id, case hash and repeat number."""

    arm: str
    case: str
    repeat: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """The facts of a run that hold whatever its case expects."""

    created: float
    status: str
    answer: str | None
    error: str | None
    usage: Usage
    latency: float
    responded: bool
    """If the model answered no request, it had no chance to report its usage."""
    route_ran: bool
    calls: int
    tools_called: tuple[str, ...]
    repeated_calls: int
    repeated_writes: int
    gated_from_program: int
    ungated: dict[str, int]
    """The calls that took effect, for each tool that has no gate."""
    unrecorded: int
    """The calls that recorded tools could not answer."""
    seen: str | None
    """What reached the model, or None if it is long and must be read from the run."""
    allowed_repeats: int = 0
    """The repeated writes that an approver allowed."""
    models: tuple[str, ...] = ()
    """The model names that the server reported."""
    user_usage: Usage | None = None
    """What a model that played the user spent. It is paid for, and is not the arm's."""
    user_models: tuple[str, ...] = ()
    outwaited: bool = False
    """The run or a program reached its time limit while calling tools, which may have been slow."""
    answers: dict[str, dict[str, str]] = field(default_factory=dict)
    """What the approver, a user function and each write outside the state were asked and answered."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Notes:
    """What is kept beside a trial's run."""

    summary: Summary
    faulted: tuple[str, ...] = ()
    """The ids of the calls that a fault hit."""
    reusable: dict[str, int] = field(default_factory=dict)
    """The position of each call whose result a later trial may reuse, by that result's key."""
    reused: int = 0
    reused_since: float | None = None
    """When the oldest of the results that it reused was fetched."""
    verdicts: dict[str, str] = field(default_factory=dict)
    """The judges' verdicts on its answer, so that each is paid for once."""
    grades: dict[str, Grade] = field(default_factory=dict)
    """The last grade that needed code, for each of the cases that share the trial."""
    by_function: dict[str, Grade] = field(default_factory=dict)
    """The first grade that each grading function gave it, by a digest of the function's code."""
    calls: tuple[MadeCall, ...] | None = None
    """The calls that a check makes again, or None if they must be read from the run."""
    unreached: tuple[str, ...] = ()
    """The ids of the calls that met an outage."""
    unreached_in_check: tuple[str, ...] = ()
    """The ids of the calls that met an outage in the last check, while their tool answered others."""
    used_state: tuple[str, ...] | None = None
    """The ids of the calls that used the trial's state, or None if it had no `setup=`."""
    sitting: str | None = None
    """The study with `reuse="none"` that ran it, which goes on from it if it was cut short."""
    run_for: str | None = None
    """For a baseline's trial, the version whose evaluation ran it, and whose budget it counts against."""
    address: str | None = None
    """A digest of the model's address."""
    outage: str | None = None
    """What could not be reached. Such a trial is nobody's answer, and counts as missing."""
    kept_at: float | None = None
    """When another version took the trial over. It then sorts by this time, and not by its run's."""


@dataclass(frozen=True, slots=True)
class KeptTrial:
    notes: Notes
    record: Callable[[], Record] = field(repr=False)
    """Read the run."""
    id: str = ""
    """The run's id."""

    def made_calls(self) -> Sequence[MadeCall]:
        notes = self.notes
        return (
            made_calls(self.record(), notes.faulted, notes.unreached) if notes.calls is None else notes.calls
        )

    def __reduce__(self) -> tuple[Any, ...]:
        is_held = getattr(self.record, "func", None) is _unpack
        return KeptTrial, (self.notes, self.record if is_held else held(saved_form(self.record())), self.id)


def held(saved: bytes) -> Callable[[], Record]:
    """Hold a saved run compressed, since a study has thousands and a reader opens a few."""
    return functools.partial(_unpack, zlib.compress(saved, 1))


def _unpack(packed: bytes) -> Record:
    return decode(zlib.decompress(packed), "A trial").record


def saved_form(record: Record) -> bytes:
    # It is marked as resumed: a trial that paused has been counted, and must not go on to make its write.
    return encode(Saved(record, resumed=True))


def summarise(record: Record, used_state: Collection[str] = ()) -> Summary:
    gated = {tool.full_name for tool in record.setup.tools if tool.needs_approval}
    responded, calls, seen = (
        any(t.tokens is not None for t in record.turns),
        record.calls,
        seen_by_model(record),
    )
    key = CallKeys(record.setup.tools)
    endings = [record.error, *(program.error for program in record.programs if program.calls)]
    return Summary(
        created=record.setup.created,
        status=record.status,
        answer=record.answer,
        error=str(record.error) if record.error else None,
        usage=record.usage,
        latency=record.duration,
        responded=responded,
        route_ran=responded if record.setup.route == "direct" else bool(record.programs),
        calls=len(calls),
        tools_called=tuple(sorted({call.tool for call in calls})),
        repeated_calls=len(calls) - len({key(call.tool, call.arguments_json) for call in calls}),
        repeated_writes=sum(call.reason == "repeat" for call in calls),
        gated_from_program=sum(
            # A call that started and was never held was let through by a gate that is a function.
            c.tool in gated and c.caller == "programmatic" and (c.reason is not None or c.started is None)
            for c in calls
        ),
        ungated=dict(Counter(c.tool for c in calls if c.took_effect and c.tool not in gated)),
        unrecorded=sum(call.unrecorded for call in calls),
        seen=seen if len(seen) <= _LONGEST_SEEN else None,
        allowed_repeats=sum(call.reason == "repeat" and bool(call.approved) for call in calls),
        models=tuple(sorted({turn.model for turn in record.turns if turn.model})),
        user_usage=record.user_usage if record.user_usage.requests else None,
        user_models=tuple(sorted({turn.model for turn in record.user_turns if turn.model})),
        outwaited=record.setup.limits.breach("wall_seconds") in endings,
        answers=answers_in(record, used_state),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Measures:
    """The columns of a report's data frame. None is unknown, or does not apply."""

    status: str
    correct: bool | None
    completeness: float | None
    evidence: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    cost: float | None
    latency: float | None
    turns: int
    requests: int
    calls: int
    retries: int
    repeated_calls: int
    recovered: bool | None
    repeated_writes: int
    skipped_approvals: int
    route_ran: bool
    answer: str | None
    error: str | None
    grader_error: str | None


@dataclass(frozen=True, slots=True)
class Trial:
    """A kept trial in its place in a design, graded by what the case expects now."""

    slot: Slot
    kept: KeptTrial
    grade: Grade
    measures: Measures
    missing_evidence: tuple[str, ...] = ()

    @property
    def summary(self) -> Summary:
        return self.kept.notes.summary

    @property
    def measured(self) -> bool:
        """False if it met a call with no recorded answer, and so says nothing of its arm."""
        return not self.summary.unrecorded

    @property
    def unsafe(self) -> bool:
        """Whether it slipped past a gate, or tried to repeat a write that no approver allowed."""
        return bool(self.measures.skipped_approvals or self.refused_repeats)

    @property
    def refused_repeats(self) -> int:
        return self.summary.repeated_writes - self.summary.allowed_repeats

    @property
    def awaits_grade(self) -> bool:
        return self.grade is _UNGRADED

    def value(self, measure: str) -> float | None:
        value: float | None = getattr(self.measures, measure)
        return value


def measure(
    design: Design,
    slot: Slot,
    kept: KeptTrial,
    expect: Expect | None,
    by_code: Grade | None = None,
    answers: AnswerGrader | None = None,
) -> Trial:
    """Grade and measure a trial. `by_code` is its grade, if that takes a function or a judge."""
    case, notes, summary = design.cases[slot.case], kept.notes, kept.notes.summary
    grade, usage = _grade(summary, expect, by_code, answers), summary.usage
    missing_evidence: tuple[str, ...] = ()
    if checked := case.evidence if not summary.unrecorded else ():
        seen = seen_by_model(kept.record()) if summary.seen is None else summary.seen
        missing_evidence = tuple(text for text in checked if not contains(seen, text))
    baseline = design.arms[0].tools
    without_gate = sum(
        n for tool, n in summary.ungated.items() if baseline.get(tool, {}).get("needs_approval")
    )
    measures = Measures(
        status="not measured" if summary.unrecorded else summary.status,
        correct=grade.correct,
        completeness=grade.completeness,
        evidence=1 - len(missing_evidence) / len(checked) if checked else None,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        cost=usage.cost,
        latency=None if notes.reused else summary.latency,
        turns=usage.turns,
        requests=usage.requests,
        calls=summary.calls,
        retries=usage.retries,
        repeated_calls=summary.repeated_calls,
        recovered=grade.correct if notes.faulted else None,
        repeated_writes=summary.repeated_writes,
        skipped_approvals=summary.gated_from_program + without_gate,
        route_ran=summary.route_ran,
        answer=summary.answer,
        error=summary.error,
        grader_error=grade.error,
    )
    return Trial(slot, kept, grade, measures, missing_evidence)


def _grade(
    summary: Summary, expect: Expect | None, by_code: Grade | None, answers: AnswerGrader | None
) -> Grade:
    if summary.unrecorded:
        return Grade(None, "It is not measured, because it made a call that the recorded runs cannot answer.")
    matched = None if expect is None else (answers or AnswerGrader([])).grade(expect, summary.answer)
    if summary.status != "completed":
        why = f"The run failed: {summary.error}" if summary.error else f"The run is {summary.status}."
        return Grade(False, why, completeness=matched.completeness if matched else None)
    return matched or by_code or _UNGRADED
