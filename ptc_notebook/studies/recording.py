"""Save what a study found beside its trials, and read it back as a study."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ptc_notebook.studies.grading.expectations import from_saved
from ptc_notebook.studies.grading.graders import AnswerGrader
from ptc_notebook.studies.scoresheet import slots_by_key
from ptc_notebook.studies.storage import saved
from ptc_notebook.studies.storage.base import Accepted, AcceptedCase, SavedStudy, Storage
from ptc_notebook.studies.trials.design import Criteria, Design, Slot
from ptc_notebook.studies.trials.trial import measure
from ptc_notebook.studies.trials.world import News, World
from ptc_notebook.studies.verdict.pairing import Reference, Study, Tally, known
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.studies.versions.version import Version

_OLD_DATA = "data that has changed"
"""Marks a version whose score is from before the data changed, so that it is not taken for the best."""


@dataclass(frozen=True)
class _Outcome:
    world: World = field(default_factory=World)
    first_grades: tuple[dict[int, Tally], ...] = ()


@dataclass(frozen=True)
class _Events:
    news: News = field(default_factory=News)
    stopped: str | None = None
    outages: tuple[tuple[Slot, str], ...] = ()


def saved_study(study: Study, criteria: Criteria) -> SavedStudy:
    ids = tuple(study.trials[slot].kept.id if slot in study.trials else "" for slot in study.design.slots())
    outcome = _Outcome(study.world, study.first_grades if any(study.first_grades) else ())
    events = _Events(study.news, study.stopped, tuple(sorted(study.outages.items())))
    return SavedStudy(study.design, criteria, ids, saved.plain(outcome), saved.plain(events))


def study_from(kept_study: SavedStudy, storage: Storage) -> Study:
    """Rebuild a saved study. No code runs, so a grading function's last grade stands."""
    design, criteria, trials = kept_study.design, kept_study.criteria, {}
    slots = slots_by_key(design, design.slots(), storage.arm_ids(design.arms))
    used = (
        None
        if kept_study.trial_ids is None
        else dict(zip(design.slots(), kept_study.trial_ids, strict=False))
    )
    expects = [from_saved(case.expect) for case in design.cases]
    answers = AnswerGrader(expects)
    for key, history in storage.history(slots).items():
        own = [
            k for k in history if (not k.notes.outage if used is None else k.id == used.get(slots[key][0]))
        ]
        for number, slot in enumerate(slots[key] if own else ()):
            by_code = own[-1].notes.grades.get(str(number))
            trials[slot] = measure(design, slot, own[-1], expects[slot.case], by_code, answers)
    with saved.reading("The saved report", "Run its study again."):
        outcome, events = saved.read(_Outcome, kept_study.outcome), saved.read(_Events, kept_study.news)
    study = Study(design, criteria, trials, criteria, events.stopped, dict(events.outages))
    study = dataclasses.replace(
        study, world=outcome.world, news=events.news, first_grades=outcome.first_grades
    )
    return with_versions(study, storage) if design.evaluation else study


def with_versions(study: Study, storage: Storage) -> Study:
    """Add an evaluation's versions, and its accepted grades."""
    versions, cases, accepted = storage.versions(), set(study.design.case_keys), storage.accepted()
    judged = sum(not cases.isdisjoint(storage.cases_run_by(version.setup)) for version in versions)
    study = dataclasses.replace(study, versions=tuple(versions), versions_judged=judged)
    if accepted is None:
        return study
    name = next((version.setup.name for version in versions if version.id == accepted.version_id), "version")
    grades = {
        at: accepted.cases[key] for at, key in enumerate(_graded_keys(study.design)) if key in accepted.cases
    }
    tallies = {at: Tally(case.right, case.trials) for at, case in grades.items()}
    tokens = {at: case.tokens for at, case in grades.items() if case.tokens is not None}
    reference = Reference(f"the accepted {name}", tallies, tokens)
    return dataclasses.replace(study, accepted=accepted.version_id, accepted_grades=reference)


def _graded_keys(design: Design) -> list[str]:
    """Key each case by what it asks and what it expects, since a grade holds for no other."""
    keys, seen = [], Counter[str]()
    for asked, case in zip(design.case_keys, design.cases, strict=True):
        seen[key := f"{asked}-{digest(case.expect)[:8]}"] += 1
        keys.append(key + f".{seen[key]}" * (seen[key] > 1))  # All grading functions are saved alike.
    return keys


def acceptance(study: Study) -> Accepted:
    """Return the last arm's grades, to be pinned."""
    design, cases = study.design, {}
    for at, key in enumerate(_graded_keys(design)):
        if (tally := study.tally(at, design.last)).trials:
            tokens = known(study.of_case(at, design.last), "total_tokens")
            mean = round(sum(tokens) / len(tokens), 1) if tokens else None
            cases[key] = AcceptedCase(design.cases[at].name, *tally, mean)
    return Accepted(design.arms[-1].key, cases)


def scored_versions(study: Study, versions: Sequence[Version]) -> dict[int, Version]:
    """Return the versions that are arms of the study, with the figures that it found."""
    design, scored = study.design, {}
    arms = [version for version in versions if any(version.id == spec.key for spec in design.arms)]
    if study.news.changed and all(version.graded_on != _OLD_DATA for version in arms):
        scored = {v.number: dataclasses.replace(v, graded_on=_OLD_DATA) for v in versions if v not in arms}
    for arm, spec in enumerate(design.arms):
        graded = {t.slot.case for t in study.of_arm(arm) if t.measures.correct is not None}
        for version in versions:
            # A failed grader, an outage or a look at the failing cases must not replace a whole score.
            is_part = any(slot.arm == arm for slot in study.missing) and len(graded) < version.cases
            says_less = not graded or is_part or (design.only is not None and arm == design.last)
            if version.id == spec.key and not (says_less and version.score is not None):
                given = set(range(len(design.cases))) - set(() if arm == design.last else study.new_cases)
                asked = sorted(f"{design.case_keys[c]}{e}" for c in given if (e := design.cases[c].expect))
                scored[version.number] = dataclasses.replace(
                    version,
                    score=study.mean(arm, "correct"),
                    cases=len(study.case_means(arm, "correct")),
                    tokens=study.mean(arm, "total_tokens"),
                    cost=study.mean(arm, "cost"),
                    graded_on=digest(asked),
                )
    return scored
