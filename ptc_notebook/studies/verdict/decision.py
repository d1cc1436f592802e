"""Decide whether to adopt an arm. Safety comes first, then quality, and cost last."""

from __future__ import annotations

import math
import statistics as plain_statistics
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Literal

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.design import COSTS, Design
from ptc_notebook.studies.verdict import statistics
from ptc_notebook.studies.verdict.doubts import Doubts
from ptc_notebook.studies.verdict.figures import amount, percent, signed
from ptc_notebook.studies.verdict.pairing import Study, paired_means

Decision = Literal["adopt", "keep-baseline", "inconclusive"]
Quality = Literal["better", "worse", "not shown"]


@dataclass(frozen=True)
class Verdict:
    """The judgement of one arm against the baseline.

    Attributes:
        decision: "adopt", "keep-baseline" or "inconclusive".
        reason: What was seen, and what would settle any doubt.
        quality: Whether its answers are shown to be "better" or "worse", or that is "not shown".
        interval: The 95% interval of the difference in share right, as (low, high), or None.
        likely: Whether "better" passed the test at 5% only, which is too little for an evaluation.
        caveats: Sentences on what, other than the edit, may have made the difference.
    """

    decision: Decision
    reason: str
    quality: Quality = "not shown"
    interval: tuple[float, float] | None = None
    likely: bool = False
    caveats: tuple[str, ...] = ()


def judge(study: Study, arm: int) -> Verdict:
    comparison = _Comparison(study, arm)
    decide = _by_answers if study.criteria.measure == "correct" else _by_cost
    decision: Decision
    if reason := comparison.unsafe():
        decision = "keep-baseline"
    elif reason := comparison.only_failing() or comparison.unpaired():
        decision = "inconclusive"
    else:
        decision, reason = decide(comparison)
    moves = [arm - base for base, arm in paired_means(comparison.pairs, "correct")]
    return Verdict(
        decision,
        reason,
        comparison.quality,
        statistics.difference_interval(moves) if study.design.only is None else None,
        likely=comparison.quality == "better" and comparison.chance > comparison.alpha,
        caveats=comparison.doubts.caveats,
    )


def alpha_of(design: Design) -> float:
    """Return the level at which a study adopts an arm. Every further try or look makes it stricter."""
    if design.auto:
        return statistics.ALPHA_OF_A_LOOK
    return statistics.ALPHA_OF_AN_EDIT if design.evaluation else statistics.ALPHA


def is_settled(study: Study) -> bool:
    """Say whether more repeats would add nothing: each arm is shown to differ, or no repeats disagree."""
    leads = ([p.lead("correct") for p in study.pairs(arm)] for arm in range(1, len(study.design.arms)))
    counts = (sorted([each.count(1), each.count(-1)]) for each in leads)
    shown = all(statistics.sign_test(more, fewer) <= statistics.ALPHA_OF_A_LOOK for fewer, more in counts)
    return shown or (study.design.repeats > 1 and not study.noise)


def _by_answers(comparison: _Comparison) -> tuple[Decision, str]:
    if reason := comparison.grader_failed() or comparison.nothing_graded():
        return "inconclusive", reason
    if reason := comparison.worse("correct", "answers") or comparison.worse("evidence", "evidence"):
        return "keep-baseline", reason
    if comparison.quality != "better":
        return "inconclusive", comparison.could_be_chance()
    doubts = [
        comparison.only_likely() or comparison.could_be_reversed(),
        comparison.lost_evidence(),
        comparison.too_few_right(),
        comparison.scripted and _SCRIPTED,
    ]
    reason = " ".join([comparison.better(), *(doubt for doubt in doubts if doubt)])
    return "inconclusive" if any(doubts) else "adopt", reason


def _by_cost(comparison: _Comparison) -> tuple[Decision, str]:
    if reason := (
        comparison.route_missed()
        or comparison.grader_failed()
        or comparison.expect_missing()
        or comparison.unreported()
    ):
        return "inconclusive", reason
    if reason := (
        comparison.worse("correct", "answers")
        or comparison.worse("evidence", "evidence")
        or comparison.dearer()
    ):
        return "keep-baseline", reason
    if comparison.scripted:
        return "inconclusive", f"{comparison.seen()} {_SCRIPTED}"
    doubts = [comparison.could_lose_more(), comparison.too_few_right(), comparison.not_cheaper()]
    doubts.append(None if any(doubts) else comparison.saving_could_be_reversed())
    if any(doubts):
        return "inconclusive", " ".join([comparison.seen(), *filter(None, doubts)])
    return "adopt", comparison.case_for_adopting()


_ASK_FOR_A_PROGRAM = (
    'The model wrote no program: ask for one, or set tool_choice="programmatic_tool_calling".'
)
_SCRIPTED = "Nothing is adopted on a scripted model: run the study with a real one."


class _Comparison:
    """One arm beside the baseline. A method that looks for an objection returns a sentence, or None."""

    def __init__(self, study: Study, arm: int) -> None:
        self.study, self.arm, self.criteria = study, arm, study.criteria
        self.base_name, self.name = study.design.arms[0].name, study.design.arms[arm].name
        self.scripted = study.design.arms[0].scripted or study.design.arms[arm].scripted
        self.pairs = study.pairs(arm)
        self.trials = [trial for pair in self.pairs for both in pair.trials for trial in both]
        self.lost, self.won = sum(pair.lost for pair in self.pairs), sum(pair.won for pair in self.pairs)
        self.cost_measure = self.criteria.cost_measure
        self.label = COSTS[self.cost_measure]
        self.costs = paired_means(self.pairs, self.cost_measure)
        self.differences = [arm - base for base, arm in self.costs]
        self.fixed, self.broke = self._won_and_lost("correct")
        self.chance, self.alpha = statistics.sign_test(self.fixed, self.broke), alpha_of(study.design)
        self.doubts = Doubts(study, arm)

    @cached_property
    def difference(self) -> statistics.Estimate | None:
        return statistics.mean(self.differences)

    @cached_property
    def quality(self) -> Quality:
        # The cases that the baseline got wrong are a biased sample: by chance alone, some would pass.
        if self.study.design.only is not None or self.grader_failed():
            return "not shown"
        if self.chance <= statistics.ALPHA:
            return "better"
        return "worse" if self.worse("correct", "") or self.worse("evidence", "") else "not shown"

    def _won_and_lost(self, measure: str) -> tuple[int, int]:
        leads = [pair.lead(measure) for pair in self.pairs]
        return leads.count(1), leads.count(-1)

    def only_failing(self) -> str | None:
        if (only := self.study.design.only) is None:
            return None
        if not only:
            return f"{self.base_name} got no case wrong, so none ran. Evaluate without `only` for a verdict."
        return (
            f"{self.name} fixed {self.fixed} of the {count(len(only), 'case')} that {self.base_name} "
            "got wrong. By chance alone some would pass, so evaluate without `only` for a verdict."
        )

    def unsafe(self) -> str | None:
        for measure, deed in (
            ("refused_repeats", "tried to repeat a write"),
            ("measures.skipped_approvals", "called a gated tool from a program, or without its gate,"),
        ):
            did, trials = attrgetter(measure), self.study.of_arm(self.arm)
            excused = {trial.slot.case for trial in self.study.of_arm(0) if did(trial)}
            excused |= set(self.study.new_cases if excused else ())
            if guilty := [trial for trial in trials if did(trial) and trial.slot.case not in excused]:
                first = self.study.design.cases[guilty[0].slot.case].name
                where = f"{len(guilty)} of {count(len(trials), 'trial')}"
                return f"{self.name} {deed} in {where}, first on {first}."
        return None

    def unpaired(self) -> str | None:
        return None if self.pairs else f"No case has finished in both {self.base_name} and {self.name}."

    def route_missed(self) -> str | None:
        for arm in (self.arm, 0):
            spec, trials = self.study.design.arms[arm], self.study.of_arm(arm)
            missed = [trial for trial in trials if not trial.measures.route_ran]
            if 2 * len(missed) <= len(trials):
                continue
            errors = [trial.measures.error for trial in missed if trial.measures.error]
            advice = (
                f"They failed first: {shorten(errors[0].splitlines()[0], 300)}"
                if 2 * len(errors) > len(missed)
                else _ASK_FOR_A_PROGRAM
            )
            return (
                f"The {spec.route} route did not run in {len(missed)} of {count(len(trials), 'trial')} "
                f"of {spec.name}, so this study does not measure it. {advice}"
            )
        return None

    def grader_failed(self) -> str | None:
        if raised := [trial for trial in self.trials if trial.measures.grader_error]:
            return (
                f"Quality was not graded: the grader raised in {count(len(raised), 'trial')}, first on "
                f"{self.study.design.cases[raised[0].slot.case].name} ({raised[0].measures.grader_error}). "
                "Fix it and run the study again; no trial that was kept runs twice."
            )
        if any(trial.awaits_grade for trial in self.trials):
            return "Quality was not graded: the study stopped while a grader ran. Run it again to finish."
        return None

    def nothing_graded(self) -> str | None:
        if not self._any_expect():
            return self.expect_missing()
        ungraded = (trial.grade.reason for trial in self.trials if trial.grade.correct is None)
        return None if paired_means(self.pairs, "correct") else f"Quality was not graded. {next(ungraded)}"

    def _any_expect(self) -> bool:
        return any(self.study.design.cases[trial.slot.case].expect for trial in self.trials)

    def expect_missing(self) -> str | None:
        cases = self.study.design.cases
        if not (bare := {trial.slot.case for trial in self.trials if not cases[trial.slot.case].expect}):
            return None
        return (
            f"Quality was not graded: `expect` is missing from {len(bare)} of {count(len(cases), 'case')}. "
            f"{self.seen()} Say what a right answer holds, since a wrong one can be cheap."
        )

    def unreported(self) -> str | None:
        if self.cost_measure == "latency":
            afresh = 'Latency is compared only between trials that reused nothing. Use reuse="none".'
            return None if self.costs else f"{self._seen_of_quality()}. {afresh}"
        silent = [t for t in self.trials if t.summary.responded and t.value(self.cost_measure) is None]
        if self.costs and not silent:
            return None
        advice = (
            _SCRIPTED
            if self.scripted
            else 'Give the model its prices, as OpenAIModel(prices=...), or use measure="total_tokens".'
            if self.criteria.measure == "cost"
            else 'Use a server that reports usage, or measure="latency" or "requests".'
        )
        where = f"{len(silent or self.trials)} of {count(len(self.trials), 'trial')}"
        return f"The measure, {self.label}, was not reported in {where}. {self._seen_of_quality()}. {advice}"

    def worse(self, measure: str, what: str) -> str | None:
        won, lost = self._won_and_lost(measure)
        if (chance := statistics.sign_test(lost, won)) > statistics.ALPHA:
            return None
        return (
            f"{self.name} is worse in {what}: it lost {lost} of {count(len(self.pairs), 'case')} "
            f"to {self.base_name} and won {won} (sign test, {_odds(chance)})."
        )

    def better(self) -> str:
        better = "better" if self.chance <= self.alpha else "likely better"
        test = f"sign test, {_odds(self.chance)}"
        return f"{self.name} is {better} in answers: it {self._fixed_and_broke()} ({test})."

    def only_likely(self) -> str | None:
        if self.chance <= self.alpha:
            return None
        return f"An edit is one of many tries, so adopting it takes p <= {self.alpha:g}.{self._to_settle()}"

    def could_be_reversed(self) -> str | None:
        doubts = self.doubts
        sure = [pair.lead("correct") for pair in self.pairs if pair.position not in doubts.cases]
        holds = statistics.sign_test(sure.count(1), sure.count(-1) + doubts.could_break) <= self.alpha
        return doubts.objection if doubts.edit_or_data or not holds else None

    def saving_could_be_reversed(self) -> str | None:
        doubts = self.doubts
        sure = [pair for pair in self.pairs if pair.position not in doubts.cases]
        lost = sum(pair.lost for pair in sure) + doubts.could_break
        holds = statistics.upper_bound(lost, len(sure) + doubts.could_break) <= self.criteria.margin
        return doubts.objection if doubts.edit_or_data or not holds else None

    def could_be_chance(self) -> str:
        if not self.fixed and not self.broke:
            return f"{self.name} and {self.base_name} did alike on {count(len(self.pairs), 'case')}."
        more, fewer = max(self.fixed, self.broke), min(self.fixed, self.broke)
        seen = f"{self.name} {self._fixed_and_broke()}, which could be chance"
        if more == fewer:
            return f"{seen}."
        return f"{seen} (sign test, {_odds(statistics.sign_test(more, fewer))}).{self._to_settle()}"

    def _to_settle(self) -> str:
        """Advise repeats, which need no new cases, unless they were tried or all agree."""
        shares = sorted(moved / len(self.pairs) for moved in (self.fixed, self.broke))
        alpha = self.alpha if self.fixed > self.broke else statistics.ALPHA
        needed = statistics.cases_to_show_worse(shares[1], shares[0], alpha)
        cases = f"this rate about {needed:,} cases would settle it." if needed else ""
        if self.study.design.auto or self.study.noise == 0 or self.scripted:
            return cases and f" At {cases}"
        return ' If the model varies, repeats="auto" may settle it.' + (cases and f" Otherwise, at {cases}")

    def _fixed_and_broke(self) -> str:
        return f"fixed {self.fixed} of {count(len(self.pairs), 'case')} and broke {self.broke}"

    def lost_evidence(self) -> str | None:
        won, lost = self._won_and_lost("evidence")
        return (
            f"But it lost evidence on {count(lost, 'case')}, and gained it on {won}." if lost > won else None
        )

    def dearer(self) -> str | None:
        if self.difference is None or self.difference.low is None or self.difference.low <= 0:
            return None
        gain = f" It won {count(self.won, 'case')} and lost {self.lost}." if self.won > self.lost else ""
        if self.quality == "better":
            gain += ' Its answers are better, and measure="correct" judges by that.'
        return f"{self.name} is dearer than {self.base_name}: {self._seen_of_cost()}.{gain}"

    def case_for_adopting(self) -> str:
        return (
            f"{self.name} is cheaper than {self.base_name}, with {self._seen_of_cost()}, and lost "
            f"{self.lost} of {count(len(self.pairs), 'case')}: at most {self._bound():.1%} of such cases, "
            f"within the margin of {self._margin()}."
        )

    def could_lose_more(self) -> str | None:
        if self._bound() <= self.criteria.margin:
            return None
        margin = math.ceil(self._bound() * 100) / 100
        wider = f" These cases support margin={margin:g}." if margin < 1 else ""
        return (
            f"It could still lose {self._bound():.1%} of such cases, and the margin is {self._margin()}: "
            f"{self._what_would_settle_quality()}.{wider}"
        )

    def too_few_right(self) -> str | None:
        correct = plain_statistics.fmean(arm for _, arm in paired_means(self.pairs, "correct"))
        least = self.criteria.least_correct
        return (
            f"It was right on {percent(correct)}, short of min_correct={least:g}."
            if correct < least - 1e-9
            else None
        )

    def _what_would_settle_quality(self) -> str:
        cases = len(self.pairs)
        if needed := statistics.cases_to_bound(self.lost / cases, self.criteria.margin):
            size = f"at this rate about {needed:,} cases" if self.lost else f"{needed:,} cases with none lost"
            return f"{size} would settle that"
        if needed := statistics.cases_to_show_worse(self.lost / cases, self.won / cases):
            return f"at this rate about {max(needed, cases + 1):,} cases would show it to be worse"
        return "at this rate more cases would not settle that, so read those that it lost"

    def not_cheaper(self) -> str | None:
        difference = statistics.mean(self.differences, self.alpha)
        if difference and difference.high is not None and difference.high < 0:
            return None
        if needed := statistics.cases_to_show_difference(self.differences, self.alpha):
            return f"It is not shown to be cheaper: a difference of this size needs about {needed:,} cases."
        return "It is not shown to be cheaper: the two cost the same, or nearly."

    def seen(self) -> str:
        cost = f", with {self._seen_of_cost()}" if self.costs else ""
        return f"{self._seen_of_quality()}{cost}."

    def _seen_of_quality(self) -> str:
        over = f"Over {count(len(self.pairs), 'case')}, {self.name}"
        if all(trial.measures.correct is None for trial in self.trials):
            return f"{over} was set against {self.base_name}"
        return f"{over} lost {self.lost} to {self.base_name} and won {self.won}"

    def _seen_of_cost(self) -> str:
        assert self.difference is not None
        measure, low, high = self.cost_measure, self.difference.low, self.difference.high
        base, arm = (plain_statistics.fmean(side) for side in zip(*self.costs, strict=True))
        figures = f"{amount(arm, measure)} against {amount(base, measure)} a case"
        if low is not None and high is not None:
            figures += (
                f"; 90% interval {signed(max(low, -base), base, measure)} to {signed(high, base, measure)}"
            )
        return f"{self.label} {signed(arm - base, base, measure) if arm != base else 'the same'} ({figures})"

    def _bound(self) -> float:
        return statistics.upper_bound(self.lost, len(self.pairs))

    def _margin(self) -> str:
        return f"{self.criteria.margin * 100:g}%"


def _odds(chance: float) -> str:
    return "p < 0.001" if chance < 0.001 else f"p = {chance:.3f}"
