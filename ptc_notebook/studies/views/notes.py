"""Word what a reader must know to take a study for what it is. Backticks mark code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.design import Criteria
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.spec import ArmSpec


def notes(study: Study) -> list[str]:
    return [*_of_missing_trials(study), *_of_trials(study), *_of_checks(study), *_of_method(study)]


def _of_missing_trials(study: Study) -> Iterator[str]:
    design = study.design
    if missing := len(study.missing):
        planned = len(study.planned)
        yield f"{planned - missing:,} of {count(planned, 'trial')} finished. {study.stopped or ''}".strip()
    if design.only is not None:
        others = count(len(design.cases) - len(design.only), "other case")
        yield f"Only the cases that {design.arms[0].name} got wrong ran, leaving {others} unchecked."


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
    if study.world.trusted and (reused := sum(trial.kept.notes.reused for trial in trials)):
        yield f'With reuse="all", {count(reused, "tool result")} came from earlier trials, unchecked.'
    if unclear := sum(trial.grade.unclear for trial in study.trials.values()):
        yield (
            f"{count(unclear, 'answer')} would also pass most other cases, and counted as neither right nor "
            "wrong. Ask the model for one answer."
        )


def _of_checks(study: Study) -> Iterator[str]:
    news = study.news
    if news.volatile:
        yield f"Ignored as volatile when kept trials were checked: {shorten(', '.join(news.volatile), 300)}."
    if news.taken_over:
        yield f"{count(news.taken_over, 'trial')} of the baseline stood after the edit, and cost nothing."
    if news.teardown_error:
        yield f"Tearing down a trial's state failed. {_first_line(news.teardown_error)}"


def _of_method(study: Study) -> Iterator[str]:
    design = study.design
    if any(arm.scripted for arm in design.arms):
        yield "A scripted model plays turns written in advance: this tests the set-up, and not a model."
    if (units := len(design.units)) < len(design.cases):
        yield f"Cases with the same prompt and faults count as one: {len(design.cases):,} are {units:,}."
    # With `setup=`, a check replays such a tool, and names one that it cannot.
    has_state = any(trial.kept.notes.used_state is not None for trial in study.of_arm(design.last))
    if not has_state and (warning := unknown_effects([design.arms[arm] for arm in design.live_arms])):
        yield warning
    planned, now = _shown(study.planned_criteria), _shown(study.criteria)
    if was := ", ".join(f"`{name}={value!r}`" for name, value in planned.items() if now[name] != value):
        yield f"The criteria were changed after the trials began, from {was}."
    if len(design.arms) > 2:
        yield "Each arm is tested on its own at 5%, so with more arms a chance verdict is likelier."
    if study.versions_judged > 10:
        yield f"These cases have judged {study.versions_judged} versions. Confirm your choice on fresh cases."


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
        "that calls it, even if it writes, and no check calls it. Mark each with `reads=` or `writes=`."
    )


def _first_line(error: str) -> str:
    return shorten(error.partition("\n")[0], 200)
