"""Leave enough of a search's budget for the held-out cases, which judge what it found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from ptc_notebook.record.text import count
from ptc_notebook.studies.budget import Budget
from ptc_notebook.studies.trials.trial import Summary, TrialKey
from ptc_notebook.studies.verdict.figures import amount

MINIBATCH = 3
"""A proposal is first tried on this many cases, and on all only if it does better there."""
_ALLOWANCE = 1.25
"""Held-out cases may be dearer than those that were seen."""


class SearchBudget(Budget):
    """A budget that refuses a trial that may not fit, going by what the earlier trials cost.

    `gepa` looks at its own budget only between iterations, each of which can run every case.
    """

    def __init__(self, limits: float | Mapping[str, float], held_out: int, concurrency: int) -> None:
        super().__init__(limits)
        self.held_out = held_out
        """How many cases are still to be run in two arms."""
        self.reflecting = False
        self.closed: str | None = None
        """A reason to spend nothing more, though there may be some left."""
        self._concurrency = concurrency
        self._dearest = dict.fromkeys(self.limits, 0.0)
        self._by_arm: defaultdict[str, list[dict[str, float]]] = defaultdict(list)

    def charge_trial(self, key: TrialKey, summary: Summary, scripted: bool) -> None:
        before = dict(self.spent)
        super().charge_trial(key, summary, scripted)
        cost = {measure: spent - before[measure] for measure, spent in self.spent.items()}
        self._dearest = {measure: max(most, cost[measure]) for measure, most in self._dearest.items()}
        if any(cost.values()) and not self.reflecting:
            self._by_arm[key.arm].append(cost)

    def refusal(self) -> str | None:
        if refusal := self.closed or super().refusal():
            return refusal
        for measure, limit in self.limits.items():
            under_way = self._concurrency * self._dearest[measure]
            if self.spent[measure] + under_way + self._set_aside(measure) > limit:
                rest = (
                    f"is set aside for {count(self.held_out, 'held-out case')}"
                    if self.held_out
                    else "is too little"
                )
                return f"The budget is spent ({self.progress}), and the rest {rest}."
        return None

    def _set_aside(self, measure: str) -> float:
        """Estimate the held-out cases, in the original and in the dearest candidate so far."""
        if not self._by_arm:
            return 0
        original, *others = self._by_arm.values()
        contenders = [original, *(trials for trials in others if len(trials) > MINIBATCH)]
        means = [fmean(cost[measure] for cost in trials) for trials in contenders]
        return self.held_out * (means[0] + max(means)) * _ALLOWANCE

    @property
    def progress(self) -> str:
        """How much of the budget is used."""
        return ", ".join(
            f"{amount(self.spent[measure], measure)} of {amount(limit, measure)}"
            + ("" if measure in ("cost", "latency") else f" {measure.replace('_', ' ')}")
            for measure, limit in self.limits.items()
        )
