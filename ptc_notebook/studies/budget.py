"""Cap what a study may spend."""

from __future__ import annotations

from ptc_notebook.record.budget import BudgetOption, budget_from
from ptc_notebook.record.usage import Usage
from ptc_notebook.studies.trials.design import COSTS
from ptc_notebook.studies.trials.trial import Summary, TrialKey
from ptc_notebook.studies.verdict.figures import amount


class Budget:
    """A cap in US dollars, or `{measure: most}`. Several studies may share one budget."""

    def __init__(self, limits: BudgetOption) -> None:
        self.limits = budget_from(limits, COSTS)
        self.spent = dict.fromkeys(self.limits, 0.0)
        self._unknown: str | None = None
        self._charged: set[tuple[TrialKey, float]] = set()

    def charge_trial(self, key: TrialKey, summary: Summary, scripted: bool) -> None:
        """Count a trial once, whether it ran now or in an earlier call."""
        if self.limits and (key, summary.created) not in self._charged:
            self._charged.add((key, summary.created))
            reports = summary.responded and not scripted
            self.charge(summary.usage, reports, latency=summary.latency, calls=summary.calls)
            if user := summary.user_usage:
                self.charge(user, should_report=user.total_tokens is not None)

    def charge(self, usage: Usage, should_report: bool = True, **others: float) -> None:
        """Add what was used. If a model that should report a measure did not, the budget cannot be kept."""
        for measure in self.limits:
            if (value := getattr(usage, measure, others.get(measure, 0))) is not None:
                self.spent[measure] += value
            elif should_report:
                self._unknown = measure

    def refusal(self) -> str | None:
        """Say why no more trials may start."""
        if self._unknown:
            other = "total_tokens" if self._unknown == "cost" else "requests"
            in_a_magic = ", which is --budget 500000tokens in a magic" if self._unknown == "cost" else ""
            prices = (
                "Give the model its prices, as OpenAIModel(prices=...), or use"
                if self._unknown == "cost"
                else "Use"
            )
            return (
                f"The budget cannot be kept, because a trial's {COSTS[self._unknown]} is unknown. "
                f'{prices} budget={{"{other}": ...}}{in_a_magic}.'
            )
        for measure, limit in self.limits.items():
            if self.spent[measure] >= limit:
                used = f"{amount(self.spent[measure], measure)} of {amount(limit, measure)}"
                return f"The budget for {COSTS[measure]} is spent: {used}."
        return None
