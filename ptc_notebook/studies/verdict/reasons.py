"""Put every wrong trial in one group, by its most specific cause."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ptc_notebook.analysis.matching import as_text, contains, seen_by_model
from ptc_notebook.analysis.shapes import data_of, path_text, values_in
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.diagnosis import Cause, diagnose
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.tools.effects import looks_like_write

_MOST_NAMED = 3
# A syntax error and a call of an unknown tool need different edits, and so do two limits.
_HAVE_SORTS = ("failed-program", "program-limit", "limit", "failed-request", "failed-run")
_SORT_OF_FAILURE = re.compile(r"\b[A-Z]\w*Error\b|Limits\.\w+|cut off|output_type")
# Each kind has its cause and the edit to try. Words in <brackets> need something for `about`.
_WORDING = {
    "missing-await": (
        "A program used a promise< from {about}> without `await` (missing-await).",
        "Say in the instructions that every tool call needs `await`.",
    ),
    "absent-field": (
        "A program read {about}, which the result of {tool} does not have (absent-field).",
        "Give {tool} a return type, so that the model sees its fields.",
    ),
    "lost-value": (
        "A program emitted a value that JSON cannot hold, such as a Map or a Set (lost-value).",
        "Say in the instructions to emit plain objects and arrays.",
    ),
    "text-arithmetic": (
        "A program did arithmetic on a number that< {about}> returned as text (text-arithmetic).",
        "Return that field as a number.",
    ),
    "no-output": (
        "A program ended with no output (no-output).",
        "Say in the instructions that a program must end with `text(value)`.",
    ),
    "failed-call": (
        "A call of {tool} failed: {detail}",
        "Fix {tool}, or have its error or its description say what to send.",
    ),
    "refused-call": (
        "A call of {tool} was refused: {detail}",
        "Describe the arguments of {tool}, and when it may be called.",
    ),
    "failed-program": (
        "A program< that called {about}> failed: {detail}",
        "Put an example program in the instructions, or declare what the tools return.",
    ),
    "program-limit": (
        "A program< that called {about}> reached a limit: {detail}",
        "Raise that limit, or add a tool that does the work in fewer calls.",
    ),
    "limit": (
        "The run reached a limit: {detail}",
        "Raise that limit, or say in the instructions when to stop.",
    ),
    "paused": ("The run paused for a decision on {tool}.", "Give the study an approver."),
    "failed-request": ("A request to the model failed: {detail}", "Check the model's settings and schemas."),
    "failed-run": ("The run failed: {detail}", "Fix what the error names."),
    "no-call": ("The model made no call at all.", "Say in the instructions which tool has the facts."),
    "dropped": (
        "Evidence was dropped: {tool} returned it< in {about}>, and no program passed it on.",
        "Say in the instructions what a program's output must keep.",
    ),
    "never-fetched": (
        "Evidence was never fetched: no call of {about} returned it.",
        "Say in a tool's description that it has this, or add a tool that does.",
    ),
    "answered": (
        "The model had what it needed, and its answer was wrong.",
        "Say in the instructions what an answer must state, or check the case's `expect`.",
    ),
    "unreadable": ("The run cannot be read: {detail}", "Evaluate again, to run it anew."),
}
_UNVERIFIED = (
    "As far as can be seen, the model had what it needed: nothing failed, and its answer was wrong.",
    "Give these cases `evidence`, to tell a fact that was never fetched from one that was misread.",
)
_BY_FUNCTION = (
    "As far as can be seen, the model had what it needed: nothing failed, and the grading function said "
    "no<, after writes by {about}>.",
    "Read the function's reason beside each case. It gives one by returning `(False, reason)`.",
)
_HAS_A_SHAPE = "The shape of {tool} was shown. Say in its description which field holds this."


class TrialName(NamedTuple):
    """What `report.run(*name)` takes to open a trial. The case and the repeat count from 1."""

    case: int
    arm: str
    repeat: int


def name_of(study: Study, slot: Slot) -> TrialName:
    return TrialName(slot.case + 1, study.design.arms[slot.arm].name, slot.repeat + 1)


@dataclass(frozen=True)
class Reason:
    """One cause of wrong answers in the last arm.

    Attributes:
        cause: A sentence that names the tool and the field.
        cases: The cases that have a trial that is wrong for this cause.
        before: How many cases of the baseline do, or None without a baseline.
        trials: The wrong trials, each as `(case, arm, repeat)`, which `report.run(*trial)` opens.
        edit: The edit to try.
        code: A stable name for the kind of cause, such as "absent-field" or "failed-call".
    """

    cause: str
    cases: list[Case] = field(repr=False)
    before: int | None
    trials: list[TrialName] = field(repr=False)
    edit: str
    code: str


def wrong_trials(study: Study) -> list[Trial]:
    """Return the wrong trials of the last arm, and those of the baseline if there are any to count."""
    own, base = (
        [t for t in study.of_arm(arm) if t.measures.correct is False] for arm in (study.design.last, 0)
    )
    return own + base if own and study.design.last else own


def group_reasons(study: Study, cases_at: Callable[[Iterable[int]], list[Case]]) -> list[Reason]:
    """Group the wrong trials, largest group first. `cases_at` gives the cases at some positions."""
    last, groups = study.design.last, dict[tuple[str, str | None, str], dict[Slot, Cause]]()
    for trial in wrong_trials(study):
        cause = _cause_of(study, trial)
        sort = _SORT_OF_FAILURE.search(cause.detail) if cause.kind in _HAVE_SORTS else None
        groups.setdefault((cause.kind, cause.tool, sort[0] if sort else ""), {})[trial.slot] = cause
    reasons, stale = [], {slot.case for slot in study.news.stale}
    for (kind, tool, _), causes in groups.items():
        if own := {slot: cause for slot, cause in causes.items() if slot.arm == last}:
            sentence, edit = _worded(list(own.values()))
            shape = study.design.arms[last].tools.get(tool or "", {}).get("output_schema")
            if kind == "absent-field" and b'"properties"' in dumps(shape):
                edit = _HAS_A_SHAPE.format(tool=tool)
            if kind == "answered" and any(slot.case in stale for slot in own):
                edit = f"Check each `expect` first, since data has changed. {edit}"
            before = len({slot.case for slot in causes if slot.arm == 0}) if last else None
            cases = cases_at(dict.fromkeys(slot.case for slot in own))
            reasons.append(Reason(sentence, cases, before, [name_of(study, s) for s in own], edit, kind))
    return sorted(reasons, key=lambda reason: (-len(reason.cases), -len(reason.trials), reason.cause))


def _cause_of(study: Study, trial: Trial) -> Cause:
    case, kept, summary = study.design.cases[trial.slot.case], trial.kept, trial.summary
    try:
        if needs_reading(trial):
            diagnosis = diagnose(kept.id, kept.record)
            has_evidence = bool(case.evidence) and not trial.missing_evidence
            if cause := diagnosis.cause(
                diagnosis.replay(kept.record).findings, has_its_evidence=has_evidence
            ):
                return cause
        if not summary.calls and (study.design.arms[trial.slot.arm].tools or trial.missing_evidence):
            return Cause("no-call")
        if case.evidence and not trial.missing_evidence:
            return Cause("answered", detail="seen")
        # With no evidence listed, the expected values stand in for it. They may have to be worked out.
        lacks = trial.missing_evidence or list(_expected_values(trial))
        seen = "" if not lacks else seen_by_model(kept.record()) if summary.seen is None else summary.seen
        unseen = [text for text in lacks if not contains(seen, text)]
        if unseen and (dropped := _returned_by(kept.record(), unseen)):
            return dropped
    except ConfigError as error:  # Its run has been erased from the store.
        return Cause("unreadable", detail=str(error))
    if trial.missing_evidence:
        return Cause("never-fetched", None, ", ".join(summary.tools_called))
    if case.expect == "function":
        tools = study.design.arms[trial.slot.arm].tools
        writes = [t for t in summary.tools_called if tools.get(t, {}).get("writes") or looks_like_write(t)]
        return Cause("answered", None, ", ".join(writes), "function")
    return Cause("answered", detail="seen" if lacks and not unseen else "")


def needs_reading(trial: Trial) -> bool:
    """Say whether a run can hold a fault that its summary does not show."""
    summary = trial.summary
    return bool(summary.calls) or summary.status != "completed" or summary.usage.requests > 1


def _expected_values(trial: Trial) -> Iterator[str]:
    for text in trial.grade.missing:
        if text.lower() not in ("yes", "no"):
            yield text.removeprefix("the number ")


def _returned_by(record: Record, wanted: Sequence[str]) -> Cause | None:
    for call in record.calls:
        for text in wanted if call.program_id and call.status == "ok" else ():
            if contains((call.result_json or b"").decode(), text):
                leaves = (
                    found for found in values_in(data_of(call)) if not isinstance(found[1], dict | list)
                )
                path = next((path for path, value in leaves if contains(as_text(value), text)), ())
                return Cause("dropped", call.tool, path_text(path))
    return None


def _worded(causes: Sequence[Cause]) -> tuple[str, str]:
    first = causes[0]
    wording = _WORDING[first.kind]
    if first.kind == "answered" and (seen := {cause.detail for cause in causes}) != {"seen"}:
        wording = _BY_FUNCTION if seen == {"function"} else _UNVERIFIED
    parts = (part for cause in causes if cause.about for part in cause.about.split(", "))
    names = [name for name, _ in Counter(parts).most_common()]
    named = [
        f"`{name}`" if first.kind in ("absent-field", "dropped") else name for name in names[:_MOST_NAMED]
    ]
    about = " or ".join([shorten(name, 80) for name in named] + ["others"] * (len(names) > _MOST_NAMED))
    details = Counter(cause.detail for cause in causes)
    detail = details.most_common(1)[0][0] + (" (and other errors)" if len(details) > 1 else "")
    sentence, edit = (
        re.sub("<(.*?)>", r"\1" if about else "", text).format(tool=first.tool, about=about, detail=detail)
        for text in wording
    )
    return sentence, edit
