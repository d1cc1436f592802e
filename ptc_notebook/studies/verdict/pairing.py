"""A study gathers its trials by case. The case is the unit: repeats are averaged, and add no evidence."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.trials.design import Criteria, Design, Slot
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.versions.version import Version

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Paid:
    """This is what one call of `evaluate` or `compare` paid for, a judge's requests included.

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


@dataclass(slots=True)
class Pair:
    """A pair has the trials of one case that both the baseline and an arm have finished, repeat by repeat."""

    case: CaseSpec
    trials: Sequence[tuple[Trial, Trial]]
    _means: dict[str, tuple[float, float] | None] = field(default_factory=dict)

    @property
    def position(self) -> int:
        return self.trials[0][0].slot.case

    def means(self, measure: str) -> tuple[float, float] | None:
        """This gives the baseline's mean and the arm's, over the repeats in which both are known."""
        if measure not in self._means:
            values = [(base.value(measure), arm.value(measure)) for base, arm in self.trials]
            self._means[measure] = side_means([(b, a) for b, a in values if b is not None and a is not None])
        return self._means[measure]

    def lead(self, measure: str) -> int:
        """The lead is 1 if the arm has more of the measure, -1 if less, and 0 if the same or unknown."""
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
    """These were set before the first trial."""
    stopped: str | None = None
    """This says why trials did not start, if that is known."""
    outages: Mapping[Slot, str] = field(default_factory=dict)
    """These trials are missing because the server failed them, each with its error."""
    fresh: frozenset[Slot] = frozenset()
    """These trials ran in this call."""
    paid: Paid = field(default_factory=Paid)
    versions: tuple[Version, ...] = ()
    versions_judged: int = 0
    """This counts the versions that have been run on any of these cases."""

    @cached_property
    def missing(self) -> list[Slot]:
        return [slot for slot in self.design.schedule if slot not in self.trials]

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
        """A case is paired once neither arm has a trial of it left to run."""
        return self._pairs[arm]

    def failing(self, arm: int) -> list[int]:
        """These are the positions of the cases that the arm got wrong in any repeat."""
        return list(dict.fromkeys(t.slot.case for t in self.of_arm(arm) if t.measures.correct is False))

    def moved(self, arm: int, lead: int) -> list[int]:
        """These are the positions of the paired cases that the arm fixed (a lead of 1) or broke (-1)."""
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
        """For each arm and unit, this has the measured trials by their case and repeat."""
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
    """This gives the mean of the baseline's values, and that of the arm's."""
    if not values:
        return None
    base, arm = zip(*values, strict=True)
    return sum(base) / len(base), sum(arm) / len(arm)


def spent(trials: Iterable[Trial], measure: str) -> float | None:
    """The sum is None if a response left its part out, since a partial sum would pass for the whole."""
    counted = [trial for trial in trials if trial.summary.responded or trial.value(measure) is not None]
    values = known(counted, measure)
    return sum(values) if len(values) == len(counted) else None
