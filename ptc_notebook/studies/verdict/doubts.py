"""Find the cases in which something other than the edit may have made the difference.

Two trials are compared only if they saw the same world. Where that is not known, the case counts against
the edit: an arm is adopted only if it would be even had it broken each such case that it could have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.answers import APPROVER
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Study

_MOST_NAMED = 3


class Doubts:
    """The doubts about one arm against the baseline.

    Attributes:
        cases: The positions of the cases that cannot be relied on.
        could_break: How many of those the arm may have broken.
        edit_or_data: Whether an edited tool gave other results, which its data may explain as well.
        caveats: A sentence on each doubt, and on data that changed.
    """

    def __init__(self, study: Study, arm: int) -> None:
        self._study, self._arm, world = study, arm, study.world
        self._base, self._name = study.design.arms[0].name, study.design.arms[arm].name
        self._missing = {slot.case for slot in study.missing if slot.arm in (0, arm)}
        self._paired = [both for pair in study.pairs(arm) for both in pair.trials]
        is_guarded = study.design.evaluation is not None and not world.trusted
        unchecked = chain(self._timed_apart(), self._answered_otherwise(), world.unchecked.items())
        self._unchecked = dict(unchecked) if is_guarded else {}
        self._moved = dict(self._served_by_others()) if is_guarded else {}
        self._ungraded = {
            trial.slot.case
            for both in self._paired
            for trial in both
            if trial.measures.correct is None and study.design.cases[trial.slot.case].expect
        }
        unknown = {*world.not_comparable, *self._unchecked, *self._moved}
        doubted = (unknown | self._missing | self._ungraded) - set(study.new_cases)
        units = [unit for unit in study.design.units if not doubted.isdisjoint(unit)] if doubted else []
        self.cases = {case for unit in units for case in unit}
        self.could_break = sum(any(self._could_break(c, c in unknown) for c in unit) for unit in units)
        self.edit_or_data = is_guarded and bool(world.edited)
        self.caveats = tuple(self._caveats())

    def _could_break(self, case: int, is_unknown: bool) -> bool:
        """Say no if the arm is known to be always right on a case, or the baseline always wrong."""
        study = self._study
        base, own = study.tally(case, 0), study.tally(case, self._arm)
        is_right = own.right == study.design.repeats
        was_wrong = base.trials == study.design.repeats and not base.right and not is_unknown
        return not (is_right or was_wrong)

    def _timed_apart(self) -> Iterator[tuple[int, str]]:
        """Yield the cases whose latencies were taken at different times, which no check can make alike."""
        for pair in self._study.pairs(self._arm) if self._study.criteria.measure == "latency" else ():
            if not _ran_together(*(trial for both in pair.trials for trial in both)):
                yield pair.position, 'Their latencies were not taken together. Pass reuse="none".'

    def _answered_otherwise(self) -> Iterator[tuple[int, str]]:
        """Yield the cases in which a party that no check asks has changed its answer since the baseline."""
        study, base, arm = self._study, self._study.design.arms[0], self._study.design.arms[self._arm]
        cases = {own.slot.case for _, own in self._paired}
        for party in sorted({party for _, own in self._paired for party in own.summary.answers}):
            differing = [both for both in self._paired if _disagree(party, *both)]
            is_the_edit = party == APPROVER and base.digests.get("approver") != arm.digests.get("approver")
            if not differing or is_the_edit or any(_ran_together(*both) for both in differing):
                continue
            if any(_disagree(party, *study.of_case(case, self._arm)) for case in cases):
                continue  # It varies by chance, which the sign test allows for.
            why = f"{party} answered the same question otherwise in {self._base} and {self._name}."
            yield from ((own.slot.case, f'{why} Run both again with reuse="none".') for _, own in differing)

    def _served_by_others(self) -> Iterator[tuple[int, str]]:
        """Yield the cases on which one of the two met a model or a server that the other never met."""
        study, arms = self._study, self._study.design.arms
        is_same_model = arms[0].model == arms[self._arm].model
        for facts_of in (_address, _models, _user_models) if is_same_model else (_user_models,):
            met = [
                {fact for trial in study.of_arm(arm) for fact in facts_of(trial)} for arm in (0, self._arm)
            ]
            for base, own in self._paired:
                then, now = set(facts_of(base)), set(facts_of(own))
                if then and now and (then.isdisjoint(met[1]) or now.isdisjoint(met[0])):
                    yield base.slot.case, self._of_other_server(then, now, facts_of)

    def _of_other_server(self, then: Collection[str], now: Collection[str], facts_of: object) -> str:
        both = f"{self._base} and {self._name} ask for the same model"
        both += " to play the user" * (facts_of is _user_models)
        if facts_of is _address:
            return f"{both}, and ran on servers with different addresses"
        return f"{both}, and the server reported {_listed(sorted(then))}, then {_listed(sorted(now))}"

    @property
    def objection(self) -> str:
        """Why the doubts stand in the way of adopting the arm."""
        if self.edit_or_data:
            return (
                "But a tool's data may have done that. If you know that it has not changed, "
                'evaluate with reuse="trials".'
            )
        kinds = {
            "missing": self._missing,
            "not comparable": self._study.world.not_comparable,
            "unchecked": self._unchecked,
            "from another server or model": self._moved,
            "ungraded": self._ungraded,
        }
        counts = ", ".join(f"{len(cases):,} {kind}" for kind, cases in kinds.items() if cases)
        return f"But other cases could reverse that: {counts}."

    def _caveats(self) -> Iterator[str]:
        study, world = self._study, self._study.world
        if changed := study.news.changed:
            names, first = [each.name for each in changed], changed[0]
            stale = count(len({slot.case for slot in study.news.stale}), "case")
            yield (
                f"Data changed under {stale}, whose kept trials no longer count: {_listed(names)}. "
                f"`{first.call}` gave {first.before}, and now gives {first.after}."
            )
        if world.edited:
            tools, first = list(dict.fromkeys(each.tool for each in world.edited)), world.edited[0]
            example = f"gave {first.before} in {self._base}, and now gives {first.after}"
            yield (
                f"The edit to {_listed(tools)}, or a change in its data, made the difference: "
                + (f"`{first.call}` {example}." if first.before else f"`{first.call}` may write otherwise.")
            )
        if self._moved:
            yield (
                f"{next(iter(self._moved.values()))}, which may explain the difference. "
                'Run both again with reuse="none".'
            )
        for cause, cases in _by_cause(self._unchecked).items():
            yield f"Unchecked: {count(cases, 'case')}. {cause}"
        for cause, cases in _by_cause(world.not_comparable).items():
            yield f"Left out as not comparable: {count(cases, 'case')}. {cause}"


def _ran_together(*trials: Trial) -> bool:
    sittings = {trial.kept.notes.sitting for trial in trials}
    return len(sittings) == 1 and None not in sittings


def _disagree(party: str, *trials: Trial) -> bool:
    """Say whether some question got two answers in these trials."""
    exchanges = {each for trial in trials for each in trial.summary.answers.get(party, {}).items()}
    return len(exchanges) > len(dict(exchanges))


def _by_cause(causes: dict[int, str]) -> dict[str, int]:
    return dict(Counter(causes.values()).most_common(_MOST_NAMED))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return shorten(", ".join(names[:_MOST_NAMED]), 200) + more


def _models(trial: Trial) -> Collection[str]:
    return trial.summary.models


def _user_models(trial: Trial) -> Collection[str]:
    return trial.summary.user_models


def _address(trial: Trial) -> Collection[str]:
    return [trial.kept.notes.address] if trial.kept.notes.address else []
