"""The verdict's error rates, on studies drawn from a seeded simulation, and its sums against scipy.stats."""

import bisect
import dataclasses
import random
from statistics import fmean
from types import SimpleNamespace

import pytest
from scipy import stats

from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import Measures, Trial
from ptc_notebook.studies.verdict import statistics
from ptc_notebook.studies.verdict.decision import judge
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.spec import ArmSpec

BLANK = dict.fromkeys(field.name for field in dataclasses.fields(Measures))
SUMMARY = SimpleNamespace(responded=True, unrecorded=0, repeated_writes=0, allowed_repeats=0, models=())
KEPT = SimpleNamespace(notes=SimpleNamespace(summary=SUMMARY, address=None))


def verdicts(draw, *, cases, repeats=1, studies=400, **criteria):
    """`draw(rng)` gives a case's chance of a right answer and its typical tokens, for each of two arms."""
    rng, criteria = random.Random(5), Criteria(**criteria)
    design = Design(
        arms=tuple(
            ArmSpec(name=r, route=r, model="simulated", options={}, tools={}) for r in ("direct", "local")
        ),
        cases=tuple(CaseSpec(name=str(n), prompt=str(n), expect=("x",)) for n in range(cases)),
        repeats=repeats,
    )
    for _ in range(studies):
        drawn, trials = [draw(rng) for _ in range(cases)], {}
        for slot in design.schedule:
            chance, tokens = drawn[slot.case][slot.arm]
            seen = {"correct": rng.random() < chance, "total_tokens": tokens * rng.lognormvariate(0, 0.3)}
            measures = Measures(**BLANK | seen | {"status": "completed", "route_ran": True})
            trials[slot] = Trial(slot, KEPT, Grade(seen["correct"], "Simulated."), measures)
        yield judge(Study(design, criteria, trials, criteria), 1)


def share_adopted(draw, **options):
    return fmean(verdict.decision == "adopt" for verdict in verdicts(draw, **options))


@pytest.mark.parametrize(("cases", "repeats"), [(12, 1), (40, 1), (12, 3)])
def test_an_equal_arm_is_called_better_in_at_most_5_percent_of_comparisons(cases, repeats):
    def draw(rng):
        return ((chance := rng.uniform(0.2, 0.8), 1000), (chance, 1000))

    found = list(verdicts(draw, cases=cases, repeats=repeats, studies=1000, measure="correct"))
    better = [verdict for verdict in found if verdict.quality == "better"]
    assert 0 < len(better) <= 50
    assert [verdict for verdict in found if verdict.decision == "adopt"] == better


def test_the_sign_test_agrees_with_scipy_at_every_size():
    sizes = [(lost, won) for lost in range(1, 25) for won in range(25)] + [
        (5100, 4900),
        (4900, 5100),
        (3000, 0),
    ]
    ours = [statistics.sign_test(lost, won) for lost, won in sizes]
    assert ours == pytest.approx([stats.binom.cdf(won, lost + won, 0.5) for lost, won in sizes])


@pytest.mark.parametrize(("fixed", "holds_zero"), [(0, True), (4, True), (5, True), (6, False)])
def test_the_interval_holds_zero_unless_the_sign_test_rules_it_out(fixed, holds_zero):
    low, high = statistics.difference_interval([1] * fixed or [0])
    assert (low <= 0 < high) == holds_zero


def fails_some_cases(share):
    return lambda rng: ((1, 1000), (rng.random() >= share, 400))


@pytest.mark.parametrize(("cases", "margin"), [(70, 0.05), (100, 0.05), (35, 0.1), (18, 0.2)])
def test_an_arm_worse_by_the_margin_is_adopted_in_at_most_5_percent_of_studies(cases, margin):
    assert share_adopted(fails_some_cases(margin), cases=cases, margin=margin, studies=1000) <= 0.05


def test_nor_is_one_that_is_a_little_worse_on_every_case():
    assert share_adopted(lambda rng: ((0.95, 1000), (0.9, 400)), cases=70, repeats=3, studies=200) <= 0.05


@pytest.mark.parametrize("margin", [0.05, 0.1, 0.2])
def test_the_exact_chance_of_passing_the_bound_is_within_5_percent_at_every_size(margin):
    for cases in range(1, 300):
        passing = bisect.bisect(
            range(cases + 1), margin, key=lambda lost: statistics.upper_bound(lost, cases)
        )
        assert stats.binom.cdf(passing - 1, cases, margin) <= 0.05


def test_a_clearly_better_arm_is_adopted_in_most_studies():
    assert share_adopted(lambda rng: ((0.85, 1000), (0.995, 600)), cases=100, studies=200) >= 0.8


def test_an_arm_that_costs_the_same_is_seldom_found_cheaper():
    def draw(rng):
        return ((1, size := rng.lognormvariate(7, 1)), (1, size))

    assert share_adopted(draw, cases=15, margin=0.2, studies=1000) <= 0.05


def test_the_bounds_and_tests_agree_with_scipy_stats():
    assert statistics.upper_bound(3, 40) == pytest.approx(
        stats.binomtest(3, 40, alternative="less").proportion_ci().high
    )
    assert statistics.sign_test(9, 2) == pytest.approx(stats.binomtest(9, 11, alternative="greater").pvalue)
    share = statistics.share([1, 1, 1, 0, 1, 0])
    assert (share.low, share.high) == pytest.approx(stats.binomtest(4, 6).proportion_ci(0.9))
    values = [3, -8, -20, -11, 2, -14]
    mean = statistics.mean(values)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(0.9))


@pytest.mark.parametrize(("margin", "cases"), [(0.05, 59), (0.1, 29), (0.2, 14)])
def test_the_cases_needed_are_those_that_the_manual_gives(margin, cases):
    assert statistics.cases_to_bound(0, margin) == cases
