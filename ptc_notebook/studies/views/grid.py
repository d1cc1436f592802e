"""Lay out a study's cases down and its arms across, with the cases that changed first."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ptc_notebook.record.text import shorten
from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Pair, Study

TONES = {
    "unsafe": "red",
    "broke": "red",
    "lost evidence": "red",
    "fixed": "green",
    "wrong": "amber",
    "unclear": "amber",
    "not graded": "amber",
    "missing": "amber",
    "not comparable": "amber",
    "not measured": "grey",
    "new": "blue",
    "right": "grey",
    "not run": "grey",
}
"""The outcomes of a case in an arm, in the order in which they are listed."""
CHANGES = ("unsafe", "broke", "lost evidence", "fixed")
_RANKS = {outcome: rank for rank, outcome in enumerate(TONES)}


@dataclass(frozen=True, slots=True)
class Cell:
    """The trials of one case in one arm.

    Attributes:
        is_better: Whether this is the side of a change that was right more often.
    """

    trials: Sequence[Trial]
    is_better: bool = False

    @property
    def telling(self) -> Trial | None:
        """The repeat that shows the change, or that most needs a look."""
        wanted = self.is_better
        return min(
            self.trials,
            key=lambda t: (not t.unsafe, t.measures.correct is not wanted, not t.missing_evidence),
            default=None,
        )

    @property
    def mark(self) -> tuple[str, str]:
        """A sign and a tone for being right always, never, or in some repeats."""
        grades = {trial.measures.correct for trial in self.trials} - {None}
        if len(grades) != 1:
            return ("◐", "amber") if grades else ("–", "grey")
        return ("✓", "green") if True in grades else ("✕", "red")

    @property
    def tally(self) -> str:
        """The count of right repeats, as "3 of 4". It is empty without repeats."""
        grades = [trial.measures.correct for trial in self.trials if trial.measures.correct is not None]
        return f"{sum(grades)} of {len(grades)}" if grades and len(self.trials) > 1 else ""


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    case: CaseSpec
    cells: list[Cell]
    outcome: str
    remarks: list[str]
    """What the checks found out about this case."""
    flag: str = ""
    """A word or two on that, for the row when it is closed."""

    @property
    def is_changed(self) -> bool:
        return self.outcome in CHANGES and len(self.cells) > 1

    @property
    def is_wrong(self) -> bool:
        return any(t.measures.correct is False for cell in self.cells[1:] or self.cells for t in cell.trials)


def rows(study: Study) -> list[Row]:
    design, world, found = study.design, study.world, []
    missing, new = {slot.case for slot in study.missing}, set(study.new_cases)
    stale = {slot.case for slot in study.news.stale}
    outages = {slot.case: cause for slot, cause in study.outages.items()}
    moved = {
        (case, arm): outcome
        for arm in range(1, len(design.arms))
        for lead, outcome in ((1, "fixed"), (-1, "broke"))
        for case in study.moved(arm, lead)
    }
    for at, case in enumerate(design.cases):
        by_arm = [study.of_case(at, arm) for arm in range(len(design.arms))]
        outcomes = {
            arm: _outcome(case, by_arm[arm], by_arm[0] if arm else [], moved.get((at, arm)))
            for arm in range(1, len(by_arm)) or [0]
        }
        outcome = min(outcomes.values(), key=_RANKS.__getitem__)
        if outcome not in ("unsafe", "broke", "fixed") and at in world.not_comparable:
            outcome = "not comparable"
        elif outcome in ("right", "not run", "lost evidence") and at in missing:
            outcome = "missing"
        elif outcome == "right" and at in new:
            outcome = "new"
        better = {arm for arm, each in outcomes.items() if each == "fixed"} | (
            {0} if outcome == "broke" else set()
        )
        remarks = [
            "Its data changed, so its kept trials no longer count." if at in stale else None,
            outages.get(at),
            world.not_comparable.get(at),
            at in world.unchecked and f"Unchecked. {world.unchecked[at]}",
        ]
        cells = [Cell(trials, arm in better) for arm, trials in enumerate(by_arm)]
        flag = "data changed" if at in stale else "unchecked" if at in world.unchecked else ""
        found.append(Row(at + 1, case, cells, outcome, [remark for remark in remarks if remark], flag))
    return sorted(found, key=lambda row: _RANKS[row.outcome])


def _outcome(case: CaseSpec, trials: list[Trial], baseline: list[Trial], moved: str | None) -> str:
    if not trials:
        return "not run"
    if any(trial.unsafe for trial in trials) and not any(trial.unsafe for trial in baseline):
        return "unsafe"
    if not any(trial.measured for trial in trials):
        return "not measured"
    if moved:
        return moved
    both = (
        [(a, b) for a in baseline for b in trials if a.slot.repeat == b.slot.repeat] if case.evidence else []
    )
    if Pair(case, both).lead("evidence") < 0:
        return "lost evidence"
    grades = [trial.measures.correct for trial in trials]
    if False in grades:
        return "wrong"
    return "unclear" if any(t.grade.unclear for t in trials) else "right" if True in grades else "not graded"


def first_of(listed: Sequence[Row], most: int) -> list[Row]:
    """Choose `most` rows. The kinds of change take turns, so that many broken cases hide no fixed one."""
    kinds = itertools.groupby(listed, lambda row: row.outcome)
    turns = {row.number: turn for _, alike in kinds for turn, row in enumerate(alike)}
    chosen = sorted(listed, key=lambda row: turns[row.number] if row.is_changed else len(listed))[:most]
    return sorted(chosen, key=lambda row: _RANKS[row.outcome])


def tally(listed: Sequence[Row]) -> list[str]:
    return [f"{number:,} {outcome}" for outcome, number in Counter(row.outcome for row in listed).items()]


def outcome_of(trial: Trial) -> str:
    """Say how one trial did, in a few words."""
    measures = trial.measures
    if measures.status != "completed":
        part = measures.status
    elif measures.correct is None:
        part = (
            "the grader raised"
            if measures.grader_error
            else "unclear"
            if trial.grade.unclear
            else "not graded"
        )
    else:
        lacks = f", lacks {_listed(trial.grade.missing)}" if trial.grade.missing else ""
        part = "right" if measures.correct else f"wrong{lacks}"
    return ", ".join([part, *_lapses_of(trial)])


def _lapses_of(trial: Trial) -> list[str]:
    return [
        *[f"never saw {_listed(trial.missing_evidence)}"] * bool(trial.missing_evidence),
        *["repeated a write"] * bool(trial.refused_repeats),
        *["skipped an approval"] * bool(trial.measures.skipped_approvals),
    ]


def reason_of(trial: Trial) -> str:
    lapses = _lapses_of(trial)
    return trial.grade.reason + (f" It {' and '.join(lapses)}." if lapses else "")


def _listed(texts: Sequence[str]) -> str:
    return shorten(" ".join(f'"{text}"' for text in texts), 80)
