"""Gather a study's trials by case. The case is the unit of evidence, so its repeats are averaged."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.trials.design import Criteria, Design, Slot
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.trials.world import News, World
from ptc_notebook.studies.versions.version import Version

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Paid:
    """What one call of `evaluate` or `compare` paid for, a judge's requests included.

    Attributes:
        requests: The requests that it sent to models.
        tool_calls: The calls that ran a tool.
        cost: An estimate in US dollars, or None if a model's prices are unknown.
    """

    requests: int = 0
    tool_calls: int = 0
    cost: float | None = 0.0

    def __add__(self, other: Paid) -> Paid:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Paid(self.requests + other.requests, self.tool_calls + other.tool_calls, cost)


class Tally(NamedTuple):
    """How many of a case's graded trials were right."""

    right: int
    trials: int

    @property
    def wavers(self) -> bool:
        return 0 < self.right < self.trials


@dataclass(frozen=True)
class Reference:
    """Earlier grades that the gate compares with, by the position of each case."""

    name: str
    """Such as "the accepted v2"."""
    tallies: dict[int, Tally]
    tokens: dict[int, float] = field(default_factory=dict)


@dataclass(slots=True)
class Pair:
    """The trials of one case that both the baseline and an arm have finished, repeat by repeat."""

    case: CaseSpec
    trials: Sequence[tuple[Trial, Trial]]
    _means: dict[str, tuple[float, float] | None] = field(default_factory=dict)

    @property
    def position(self) -> int:
        return self.trials[0][0].slot.case

    def means(self, measure: str) -> tuple[float, float] | None:
        """Return the baseline's mean and the arm's, over the repeats in which both are known."""
        if measure not in self._means:
            values = [(base.value(measure), arm.value(measure)) for base, arm in self.trials]
            self._means[measure] = side_means([(b, a) for b, a in values if b is not None and a is not None])
        return self._means[measure]

    def lead(self, measure: str) -> int:
        """Return 1 if the arm has more of the measure, -1 if less, and 0 if the same or unknown."""
        base, arm = self.means(measure) or (0, 0)
        return (arm > base + _ROUNDING) - (arm < base - _ROUNDING)

    @property
    def lost(self) -> bool:
        return self.lead("correct") < 0 or self.lead("evidence") < 0

    @property
    def won(self) -> bool:
        return not self.lost and (self.lead("correct") > 0 or self.lead("evidence") > 0)


@dataclass(frozen=True)
class Study:
    design: Design
    criteria: Criteria
    trials: Mapping[Slot, Trial]
    planned_criteria: Criteria
    """The criteria that were set before the first trial."""
    stopped: str | None = None
    """Why trials did not start, if that is known."""
    outages: Mapping[Slot, str] = field(default_factory=dict)
    """Trials that are missing because a server, tool, user or set-up failed, each with its error."""
    fresh: frozenset[Slot] = frozenset()
    """The trials that ran in this call."""
    paid: Paid = field(default_factory=Paid)
    versions: tuple[Version, ...] = ()
    versions_judged: int = 0
    """How many versions have been run on any of these cases."""
    world: World = field(default_factory=World)
    news: News = field(default_factory=News)
    checking: tuple[int, int] | None = None
    """While kept trials are being checked, how many are done and how many there are."""
    accepted: str | None = None
    """The id of the accepted version."""
    accepted_grades: Reference | None = None
    first_grades: tuple[dict[int, Tally], ...] = ()
    """For each arm, the first grades of the cases whose first trials no longer count."""

    @cached_property
    def planned(self) -> list[Slot]:
        """The trials that the study needs: its schedule, and those that the baseline owes."""
        return [*self.world.owed, *self.design.schedule]

    @cached_property
    def missing(self) -> list[Slot]:
        return [slot for slot in self.planned if slot not in self.trials]

    @cached_property
    def new_cases(self) -> list[int]:
        """The cases that an evaluation's baseline was never given."""
        known = {slot.case for slot in self.world.owed} | self.world.not_comparable.keys()
        cases = range(len(self.design.cases)) if self.design.evaluation and self.design.last else ()
        return [case for case in cases if case not in known and not self.of_case(case, 0)]

    def tally(self, case: int, arm: int) -> Tally:
        """Count the right trials of a case among those that were graded."""
        grades = known(self.of_case(case, arm), "correct")
        return Tally(int(sum(grades)), len(grades))

    @cached_property
    def noise(self) -> float | None:
        """The share of cases whose repeats disagree within an arm, or None if no case was repeated."""
        arms, repeated = range(len(self.design.arms)), []
        for case in range(len(self.design.cases) if self.design.repeats > 1 else 0):
            if tallies := [tally for arm in arms if (tally := self.tally(case, arm)).trials > 1]:
                repeated.append(any(tally.wavers for tally in tallies))
        return sum(repeated) / len(repeated) if repeated else None

    def pass_hat_k(self, arm: int, k: int) -> float | None:
        """Estimate the chance that k repeats are all right, over the cases with k graded trials or more."""
        tallies = (self.tally(case, arm) for case in range(len(self.design.cases)))
        chances = [math.comb(right, k) / math.comb(trials, k) for right, trials in tallies if trials >= k]
        return sum(chances) / len(chances) if chances else None

    def of_arm(self, arm: int) -> list[Trial]:
        return self._by_arm[arm]

    def of_case(self, case: int, arm: int) -> list[Trial]:
        return self._by_case.get((case, arm), [])

    def case_means(self, arm: int, measure: str) -> list[float]:
        if self.design.repeats == 1 and len(self.design.units) == len(self.design.cases):
            return known(self._measured[arm], measure)  # This usual shape of study has nothing to average.
        values = (known(trials.values(), measure) for trials in self._by_unit[arm])
        return [sum(repeats) / len(repeats) for repeats in values if repeats]

    def mean(self, arm: int, measure: str) -> float | None:
        means = self.case_means(arm, measure)
        return sum(means) / len(means) if means else None

    def pairs(self, arm: int) -> list[Pair]:
        """Pair the comparable cases of which neither arm has a trial left to run."""
        return self._pairs[arm]

    def failing(self, arm: int) -> list[int]:
        """Return the positions of the cases that the arm got wrong in any repeat."""
        return list(dict.fromkeys(t.slot.case for t in self.of_arm(arm) if t.measures.correct is False))

    def moved(self, arm: int, lead: int) -> list[int]:
        """Return the positions of the paired cases that the arm fixed (a lead of 1) or broke (-1)."""
        found = []
        for pair in self.pairs(arm):
            parts = [pair]
            if len(pair.trials) > 1:  # Copies of a prompt are one pair, but each may expect something else.
                copies = itertools.groupby(pair.trials, lambda both: both[0].slot.case)
                parts = [Pair(pair.case, list(trials)) for _, trials in copies]
            found += [part.position for part in parts if part.lead("correct") == lead]
        return sorted(found)

    @cached_property
    def _by_arm(self) -> list[list[Trial]]:
        found: list[list[Trial]] = [[] for _ in self.design.arms]
        for slot in sorted(self.trials):
            found[slot.arm].append(self.trials[slot])
        return found

    @cached_property
    def _by_case(self) -> dict[tuple[int, int], list[Trial]]:
        found: dict[tuple[int, int], list[Trial]] = {}
        for trial in itertools.chain(*self._by_arm):
            found.setdefault(trial.slot[:2], []).append(trial)
        return found

    @cached_property
    def _measured(self) -> list[list[Trial]]:
        return [[trial for trial in trials if trial.measured] for trials in self._by_arm]

    @cached_property
    def _by_unit(self) -> list[list[dict[tuple[int, int], Trial]]]:
        """Index each arm's and unit's measured trials by their case and repeat."""
        units = self.design.units
        unit_of = {case: position for position, unit in enumerate(units) for case in unit}
        found: list[list[dict[tuple[int, int], Trial]]] = [[{} for _ in units] for _ in self.design.arms]
        for arm, trials in enumerate(self._measured):
            for trial in trials:
                found[arm][unit_of[trial.slot.case]][trial.slot.case, trial.slot.repeat] = trial
        return found

    @cached_property
    def _pairs(self) -> list[list[Pair]]:
        found: list[list[Pair]] = [[] for _ in self.design.arms]
        for arm in range(1, len(found)):
            unfinished = {slot.case for slot in self.missing if slot.arm in (0, arm)}
            unfinished |= self.world.not_comparable.keys()
            for unit, base, other in zip(
                self.design.units, self._by_unit[0], self._by_unit[arm], strict=True
            ):
                both = [(base[at], other[at]) for at in base if at in other and at[0] not in unfinished]
                if both:
                    found[arm].append(Pair(self.design.cases[unit[0]], both))
        return found


def known(trials: Iterable[Trial], measure: str) -> list[float]:
    return [value for trial in trials if (value := getattr(trial.measures, measure)) is not None]


def paired_means(pairs: Iterable[Pair], measure: str) -> list[tuple[float, float]]:
    return [means for pair in pairs if (means := pair.means(measure)) is not None]


def side_means(values: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """Return the mean of the baseline's values, and that of the arm's."""
    if not values:
        return None
    base, arm = zip(*values, strict=True)
    return sum(base) / len(base), sum(arm) / len(arm)


def spent(trials: Iterable[Trial], measure: str) -> float | None:
    """Add up a measure, or return None if a response left it out: a part would pass for the whole."""
    counted = [trial for trial in trials if trial.summary.responded or trial.value(measure) is not None]
    values = known(counted, measure)
    return sum(values) if len(values) == len(counted) else None
