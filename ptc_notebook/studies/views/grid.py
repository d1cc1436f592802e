"""The grid has a study's cases down and its arms across, with what needs a look first."""

from __future__ import annotations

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
    "wrong": "amber",
    "not graded": "amber",
    "missing": "amber",
    "not measured": "grey",
    "fixed": "green",
    "new": "blue",
    "right": "grey",
    "unchecked": "grey",
}
"""These are the outcomes of a case in an arm, in the order in which they are listed."""
_RANKS = {outcome: rank for rank, outcome in enumerate(TONES)}


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell has the trials of one case in one arm."""

    trials: Sequence[Trial]
    outcome: str

    @property
    def telling(self) -> Trial | None:
        """This is the repeat that most needs a look."""
        return min(self.trials, key=_interest, default=None)

    @property
    def mark(self) -> tuple[str, str]:
        """This gives a sign and a tone for being right always, never, or in some repeats."""
        grades = {trial.measures.correct for trial in self.trials} - {None}
        if len(grades) != 1:
            return ("◐", "amber") if grades else ("–", "grey")
        return ("✓", "green") if True in grades else ("✕", "red")


@dataclass(frozen=True, slots=True)
class Row:
    case: CaseSpec
    cells: list[Cell]
    outcome: str


def rows(study: Study) -> list[Row]:
    design, found = study.design, []
    missing = {(slot.case, slot.arm) for slot in study.missing}
    for position, case in enumerate(design.cases):
        baseline, cells = study.of_case(position, 0), []
        for arm in range(len(design.arms)):
            trials = study.of_case(position, arm) if arm else baseline
            if trials:
                outcome = _outcome(case, trials, baseline if arm else None, bool(design.evaluation))
            else:
                outcome = "missing" if (position, arm) in missing else "unchecked"
            cells.append(Cell(trials, outcome))
        on_trial = [cell.outcome for cell in cells[1:] or cells]
        found.append(Row(case, cells, min(on_trial, key=_RANKS.__getitem__)))
    return sorted(found, key=lambda row: _RANKS[row.outcome])


def _outcome(case: CaseSpec, trials: list[Trial], baseline: list[Trial] | None, can_be_new: bool) -> str:
    if any(map(is_unsafe, trials)):
        return "unsafe"
    if not any(trial.measured for trial in trials):
        return "not measured"
    both = [(a, b) for a in baseline or () for b in trials if a.slot.repeat == b.slot.repeat]
    pair = Pair(case, both)
    if lead := pair.lead("correct"):
        return "fixed" if lead > 0 else "broke"
    if pair.lead("evidence") < 0:
        return "lost evidence"
    grades = [trial.measures.correct for trial in trials]
    if False in grades or True not in grades:
        return "wrong" if False in grades else "not graded"
    return "new" if can_be_new and baseline == [] else "right"


def is_unsafe(trial: Trial) -> bool:
    return bool(trial.measures.repeated_writes or trial.measures.skipped_approvals)


def _interest(trial: Trial) -> tuple[bool, bool, bool]:
    return not is_unsafe(trial), trial.measures.correct is not False, not trial.missing_evidence


def outcome_of(trial: Trial) -> str:
    """This says how one trial did, in a few words."""
    measures = trial.measures
    if measures.status != "completed":
        parts = [measures.status]
    elif measures.correct is None:
        parts = ["the grader raised" if measures.grader_error else "not graded"]
    else:
        lacks = f", lacks {_listed(trial.grade.missing)}" if trial.grade.missing else ""
        parts = ["right" if measures.correct else f"wrong{lacks}"]
    return ", ".join([*parts, *lapses_of(trial)])


def lapses_of(trial: Trial) -> list[str]:
    """These are a trial's faults other than its answer."""
    return [
        *[f"never saw {_listed(trial.missing_evidence)}"] * bool(trial.missing_evidence),
        *["repeated a write"] * bool(trial.measures.repeated_writes),
        *["skipped an approval"] * bool(trial.measures.skipped_approvals),
    ]


def reason_of(trial: Trial) -> str:
    lapses = lapses_of(trial)
    return trial.grade.reason + (f" It {' and '.join(lapses)}." if lapses else "")


def _listed(texts: Sequence[str]) -> str:
    return shorten(" ".join(f'"{text}"' for text in texts), 80)
