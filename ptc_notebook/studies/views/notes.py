"""The notes say what a reader must know to take a study for what it is. Backticks mark code."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.design import Criteria
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.spec import ArmSpec

AFRESH = 'A change in a tool\'s outside data is not seen. To run afresh, use reuse="none", or --reuse none.'
_UNITS_OF_AGE = (("day", 86_400), ("hour", 3600), ("minute", 60))


def notes(study: Study) -> list[str]:
    return [*_of_missing_trials(study), *_of_trials(study), *_of_method(study)]


def _of_missing_trials(study: Study) -> Iterator[str]:
    design = study.design
    if missing := len(study.missing):
        planned = len(design.schedule)
        yield f"{planned - missing:,} of {count(planned, 'trial')} finished. {study.stopped or ''}".strip()
    if study.outages:
        yield (
            f"{count(len(study.outages), 'trial')} got no response to a request. Such a trial is missing, "
            f"not wrong, and runs again next time. {_first_line(study.outages[min(study.outages)])}"
        )
    if design.only is not None:
        unchecked = count(len(design.cases) - len(design.only), "other case")
        yield f"Only the cases that {design.arms[0].name} got wrong ran, leaving {unchecked} unchecked."


def _of_trials(study: Study) -> Iterator[str]:
    design = study.design
    trials = [trial for arm in design.live_arms for trial in study.of_arm(arm)]
    if silent := [trial for trial in trials if not trial.summary.responded]:
        yield (
            f"{count(len(silent), 'trial')} got no response, and counted as failed. "
            f'{_first_line(silent[0].measures.error or "")} reuse="none" tries again.'
        )
    if paused := sum(trial.measures.status == "paused" for trial in trials):
        yield (
            f"{count(paused, 'trial')} paused for approval, and counted as failed. "
            "`approver=` decides unattended."
        )
    if unmeasured := sum(not trial.measured for trial in study.trials.values()):
        yield (
            f"{count(unmeasured, 'trial')} made a call that the recorded runs cannot answer. Such a trial is "
            "not measured, and is left out with its partner."
        )
    if unhit := sum(bool(design.cases[t.slot.case].faults) and not t.kept.notes.faulted for t in trials):
        yield f"{count(unhit, 'trial')} never made the call that a fault was waiting for."
    if judged := sum(trial.grade.model_graded for trial in trials):
        yield f"The grade of {count(judged, 'trial')} is model-graded: a judge gave it, and a judge can err."
    if study.criteria.measure == "correct" and (bare := sum(not case.expect for case in design.cases)):
        yield f"`expect` is missing from {bare:,} of {count(len(design.cases), 'case')}."
    if not design.evaluation and (reused := sum(trial.kept.notes.reused for trial in trials)):
        yield f"Reused: {count(reused, 'tool result')}. {AFRESH} {unseen(study) or ''}".strip()


def _of_method(study: Study) -> Iterator[str]:
    design = study.design
    if any(arm.scripted for arm in design.arms):
        yield "A scripted model plays turns written in advance: this tests the set-up, and not a model."
    if (units := len(design.units)) < len(design.cases):
        yield f"Cases with the same prompt and faults count as one: {len(design.cases):,} are {units:,}."
    if design.evaluation and (state := unseen(study)):
        yield state
    if warning := unknown_effects([design.arms[arm] for arm in design.live_arms]):
        yield warning
    planned, now = _shown(study.planned_criteria), _shown(study.criteria)
    if was := ", ".join(f"`{name}={value!r}`" for name, value in planned.items() if now[name] != value):
        yield f"The criteria were changed after the trials began, from {was}."
    if len(design.arms) > 2:
        yield "Each arm is tested on its own at 5%, so with more arms a chance verdict is likelier."
    if study.versions_judged > 2:
        yield (
            f"These cases have judged {study.versions_judged} versions. The 5% holds for one comparison, so "
            "confirm your choice on fresh cases."
        )


def _shown(criteria: Criteria) -> dict[str, object]:
    least = 0.5 if criteria.min_correct is None else criteria.min_correct
    return {"measure": criteria.measure, "margin": criteria.margin, "min_correct": least}


def unknown_effects(arms: Sequence[ArmSpec]) -> str | None:
    names = list(
        dict.fromkeys(n for arm in arms for n, tool in arm.tools.items() if tool.get("unknown_effect"))
    )
    if not names:
        return None
    return (
        f"The effect of {shorten(', '.join(names), 200)} is unknown. Such a tool runs in every trial "
        "that calls it, even if it writes, and is never reused. Mark each with `reads=` or `writes=`."
    )


def unseen(study: Study) -> str | None:
    """This names what the tools use that no digest covers."""
    names = dict.fromkeys(name for each in study.design.arms[-1].unseen.values() for name in each)
    if not names:
        return None
    listed = shorten(", ".join(names), 200)
    return f"The tools use values that can change without making a new version: {listed}."


def age_of_reuse(study: Study) -> str | None:
    """This gives the age of the oldest thing that the report rests on. Only the HTML shows it."""
    times = [t.kept.notes.reused_since for t in study.trials.values()]
    if study.design.evaluation:
        times += [t.summary.created for slot, t in study.trials.items() if slot not in study.fresh]
    if (oldest := min(filter(None, times), default=None)) is None:
        return None
    age = time.time() - oldest
    said = next(
        (count(int(age // size), unit) for unit, size in _UNITS_OF_AGE if age >= size), "under a minute"
    )
    return f"The oldest of what was reused is {said} old."


def _first_line(error: str) -> str:
    return shorten(error.partition("\n")[0], 200)
