"""How often the verdict and the gate err, on seeded simulations of 40 cases.

A noisy model is right on case i with the chance logistic(z_i + c). The z are drawn once, from a normal of
deviation 2, and c gives the version's mean. A frozen one draws each outcome once for each version and case.
"""

import bisect
import dataclasses
import functools
import math
import random
from statistics import fmean
from types import SimpleNamespace

import pytest

from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import Measures, Trial
from ptc_notebook.studies.verdict import gate
from ptc_notebook.studies.verdict.decision import is_settled, judge
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.spec import ArmSpec

CASES, CRITERIA = 40, Criteria(measure="correct")
SUMMARY = SimpleNamespace(responded=True, unrecorded=0, repeated_writes=0, allowed_repeats=0)
vars(SUMMARY).update(models=(), user_models=(), answers={})
KEPT = SimpleNamespace(notes=SimpleNamespace(summary=SUMMARY, address=None))


class Version:
    def __init__(self, rng, difficulties, mean, is_frozen=False):
        def chances(shift):
            return [1 / (1 + math.exp(-z - shift / 100)) for z in difficulties]

        self._chances = chances(bisect.bisect(range(-800, 800), mean, key=lambda c: fmean(chances(c))) - 800)
        self._rng, self._is_frozen, self._drawn = rng, is_frozen, {}

    def is_right(self, case, repeat):
        key = case, 0 if self._is_frozen else repeat
        return self._drawn.setdefault(key, self._rng.random() < self._chances[case])


def versions(rng, *means, is_frozen=False):
    difficulties = [rng.gauss(0, 2) for _ in range(CASES)]
    return [Version(rng, difficulties, mean, is_frozen) for mean in means]


@functools.cache
def design(repeats, auto):
    return Design(
        arms=tuple(
            ArmSpec(name=f"v{n}", route="local", model="simulated", options={}, tools={}) for n in (1, 2)
        ),
        cases=tuple(CaseSpec(name=str(n), prompt=str(n), expect=("x",)) for n in range(CASES)),
        repeats=repeats,
        evaluation="simulated",
        auto=auto,
    )


@functools.cache
def trial(slot, is_right):
    blank = dict.fromkeys(field.name for field in dataclasses.fields(Measures))
    measures = Measures(**blank | {"correct": is_right, "status": "completed", "route_ran": True})
    return Trial(slot, KEPT, Grade(is_right, "Simulated."), measures)


def study(arms, repeats=1, auto=False):
    slots = design(repeats, auto).slots()
    trials = {slot: trial(slot, arms[slot.arm].is_right(slot.case, slot.repeat)) for slot in slots}
    return Study(design(repeats, auto), CRITERIA, trials, CRITERIA)


def is_adopted(arms, auto):
    found = study(arms, 1, auto)
    while auto and found.design.repeats < 8 and not is_settled(found):
        found = study(arms, 2 * found.design.repeats, auto)
    return judge(found, 1).decision == "adopt"


def no_op_series_that_adopt(is_frozen, auto, series=80):
    rng = random.Random(1)
    each = (versions(rng, *[0.6] * 11, is_frozen=is_frozen) for _ in range(series))
    return fmean(any(is_adopted(edits[n : n + 2], auto) for n in range(10)) for edits in each)


def true_gains_adopted(auto, studies=100):
    rng = random.Random(2)
    return fmean(is_adopted(versions(rng, 0.45, 0.7), auto) for _ in range(studies))


def gates_that_are_red(before, after, is_frozen=False, studies=500):
    def is_red(arms):
        def rerun(cases):
            own = arms[1].is_right
            again = (own(case, n) != own(case, 0) for n in range(1, gate.RERUNS + 1) for case in cases)
            return gate.Steadiness(wavers=any(again))

        return bool(gate.problems(study(arms), rerun))

    rng = random.Random(3)
    return fmean(is_red(versions(rng, before, after, is_frozen=is_frozen)) for _ in range(studies))


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_at_most_5_percent_of_series_of_ten_edits_that_change_nothing_adopt_one(is_frozen, auto):
    assert no_op_series_that_adopt(is_frozen, auto) <= 0.05


def test_with_auto_repeats_a_true_gain_is_adopted_nine_times_in_ten():
    assert true_gains_adopted(auto=True) >= 0.9


def test_the_gate_is_seldom_red_for_noise():
    assert gates_that_are_red(0.7, 0.7) <= 0.05


def test_the_gate_is_mostly_red_for_a_true_fall():
    assert gates_that_are_red(0.7, 0.45) >= 0.8


def test_the_interval_covers_the_true_difference():
    rng = random.Random(4)
    intervals = (judge(study(versions(rng, 0.45, 0.7)), 1).interval for _ in range(400))
    assert fmean(low <= 0.25 <= high for low, high in intervals) >= 0.94


if __name__ == "__main__":  # The figures of docs/verdicts.md.
    for auto in False, True:
        no_ops = [no_op_series_that_adopt(is_frozen, auto, 500) for is_frozen in (False, True)]
        print(f"{auto=}: no-op series (noisy, frozen) {no_ops}, true gain {true_gains_adopted(auto, 500)}")
    print(f"gate: no change {gates_that_are_red(0.7, 0.7)}, true fall {gates_that_are_red(0.7, 0.45)}")
