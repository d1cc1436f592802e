"""Accepting a version, the gate, and repeats that a study chooses, through a loopback model."""

import itertools
import pickle

import pytest

import ptc_notebook as ptc
from tests.studies.shop import prompt
from tests.studies.world import head, verdict
from tests.support.errors import refused


def red(report, **limits):
    with pytest.raises(AssertionError) as caught:
        report.raise_for_regression(**limits)
    return str(caught.value)


def wrong_on(world, **items):
    """Make the model wrong on these items, under the instructions that are their keys."""
    world.answer = lambda item, told, units: "None." if item in items.get(told, ()) else f"There are {units}."


def test_the_accepted_version_is_the_baseline_and_needs_no_key(any_world, monkeypatch):
    world, cases = any_world, any_world.cases(4)
    wrong_on(world, A=[1, 2], C=[1])
    with refused("not-accepted"):
        world.evaluate("A", cases, against="accepted")
    first = world.evaluate("A", cases)
    assert "no baseline" in red(first)
    first.accept()
    first.raise_for_regression()
    for told in "BC":
        report = world.evaluate(told, cases)
        assert head(report).startswith(f"stock v{report.version} against v1")
    assert (report.best.number, report.accepted.number, report.run(1, "v2").answer) == (
        2,
        1,
        "There are 1001.",
    )
    assert "against v2" in head(world.evaluate("C", cases, against="best"))
    report.accept()
    if "folder" in world.options:
        world.evaluate("C", cases, model="test-model").raise_for_regression()
        assert ptc.load("evals").accepted.number == 3
    assert ptc.load(first.address).run(1).answer == "None."


def test_a_report_with_missing_trials_cannot_be_accepted(world):
    with refused("incomplete"):
        world.evaluate(cases=world.cases(3), budget={"requests": 1}).accept()


@pytest.mark.parametrize("accepts", [True, False])
@pytest.mark.parametrize("cause", ["edit", "data", "data and a new version"])
def test_with_a_steady_model_one_broken_case_is_red(world, accepts, cause):
    cases = world.cases(4)
    wrong_on(world, C=[2] if cause == "edit" else [])
    world.evaluate("A", cases)
    report = world.evaluate("B", cases)
    report.raise_for_regression()
    if accepts:
        report.accept()
    if cause != "edit":
        world.units[2] = 7
    told = "B" if cause == "data" else "C"
    report = world.evaluate(told, cases)
    world.server.requests.clear()
    assert "case 2" in red(report) and world.ran() == {told: [2] * 8}
    again = world.evaluate(told, cases)
    assert "steady" in red(again) and not world.ran()


def test_the_reruns_stop_at_the_first_waver(world):
    cases, tries = world.cases(3), itertools.count()
    world.evaluate("A", cases, folder="evals").accept()
    world.answer = lambda item, told, units: "None." if item == 2 and next(tries) < 2 else units
    report = world.evaluate("B", cases, folder="evals")
    report.raise_for_regression()
    assert world.ran() == {"B": [1, 2, 2, 2, 3]} and report.paid.requests == 10
    for copy in ptc.load("evals"), pickle.loads(pickle.dumps(report)):
        assert "could not be run again" in red(copy)


def test_a_fall_among_many_moves_is_red_though_only_some_run_again(world):
    world.units |= {item: 1000 + item for item in range(13, 15)}
    wrong_on(world, A=range(2, 15), B=[1])
    world.evaluate("A", world.cases(14), route="direct").accept()
    report = world.evaluate("B", world.cases(14), route="direct")
    assert "12 of the 14" in red(report) and world.ran()["B"].count(1) == 9


def test_the_accepted_version_says_that_its_trials_went_unchecked(world):
    world.tools, world.options = [world.tool(writes=True)], {"allow_writes": True}
    world.evaluate("A", world.cases(2)).accept()
    assert "Unchecked: 2 cases" in head(world.evaluate("A", world.cases(2)))


@pytest.mark.parametrize("part", [{"only": "failing"}, {"budget": {"requests": 1}}])
def test_a_version_that_was_graded_in_part_is_not_best_for_that(world, part):
    wrong_on(world, A=[1])
    world.evaluate("A", world.cases(4), route="direct")
    report = world.evaluate("B", world.cases(4), route="direct", **part)
    assert (report.score, report.best.number) == (1, 1) and "1 of 1 *" in repr(report.versions)


def test_a_version_that_ran_again_is_not_also_tested_against_the_baselines_first_luck(world):
    world.evaluate("A", world.cases(2), route="direct")
    wrong_on(world, A=[1], B=[1])
    assert "case 1" in red(world.evaluate("B", world.cases(2), route="direct"))
    world.evaluate("B", world.cases(2), route="direct", reuse="none").raise_for_regression()


def test_the_reruns_keep_to_the_budget(world):
    wrong_on(world, B=[1])
    world.evaluate("A", world.cases(2))
    assert "budget" in red(world.evaluate("B", world.cases(2), budget={"requests": 8}))
    assert len(world.server.requests) == 8


def test_the_reruns_never_repeat_a_write(world):
    wrong_on(world, B=[1])
    world.tools, world.options = [world.tool(writes=True)], {"allow_writes": True}
    world.evaluate("A", world.cases(2))
    assert "never repeats a write" in red(world.evaluate("B", world.cases(2))) and world.calls == [1, 2]


def test_a_score_under_min_correct_is_always_red(world):
    wrong_on(world, A=[1, 2])
    world.evaluate("A", world.cases(4)).accept()
    assert "50%" in red(world.evaluate("A", world.cases(4), min_correct=0.8))
    report = world.evaluate("A", world.cases(4))
    report.raise_for_regression(min_correct=0.5)
    assert "min_correct=0.51" in red(report, min_correct=0.51)


def test_max_tokens_is_a_mean_or_a_rise(world):
    world.evaluate("A", world.cases(2)).accept()
    report = world.evaluate("A" * 45, world.cases(2))
    for most in 265, "+20%":
        report.raise_for_regression(max_tokens=most)
    assert "265" in red(report, max_tokens=264) and "221" in red(report, max_tokens="+19%")
    with refused("bad-max-tokens"):
        report.raise_for_regression(max_tokens="lots")


def test_a_new_expect_is_no_fall_and_hides_none(world):
    world.evaluate("A", world.cases(2)).accept()
    world.units[2] = 7
    cases = [world.cases(1)[0], ptc.Case(prompt(2), "7")]
    world.evaluate("A", cases).raise_for_regression()
    wrong_on(world, B=[2])
    assert "case 2" in red(world.evaluate("B", cases))


def test_data_that_breaks_a_case_which_the_accepted_version_never_had_is_red(world):
    world.evaluate("A", world.cases(1), route="direct").accept()
    world.evaluate("B", world.cases(2), route="direct").raise_for_regression()
    world.units[2] = 7
    assert "case 2" in red(world.evaluate("B", world.cases(2), route="direct"))


def test_two_functions_that_grade_one_prompt_each_have_their_accepted_grade(world):
    cases = [ptc.Case(prompt(1), lambda run: False), ptc.Case(prompt(1), lambda run: True)]
    report = world.evaluate("A", cases, route="direct")
    report.accept()
    report.raise_for_regression()


def test_a_version_is_evaluated_again_from_its_set_up(world):
    best = world.evaluate("A", world.cases(2), settings={"temperature": 0}, route="direct").best
    world.evaluate("B", world.cases(2))
    report = world.evaluate(None, world.cases(2), version=best, tools=[world.tool(description="Other.")])
    assert (report.version, world.ran()) == (1, {})


@pytest.mark.parametrize(("fixed", "decision", "is_likely"), [(7, "inconclusive", True), (8, "adopt", False)])
def test_an_evaluation_adopts_from_eight_fixed(world, fixed, decision, is_likely):
    wrong_on(world, A=range(1, fixed + 1))
    world.evaluate("A", route="direct")
    report = world.evaluate("B", route="direct")
    assert (verdict(report).quality, verdict(report).decision) == ("better", decision)
    assert ("likely better" in repr(report).splitlines()[0]) == is_likely and report.noise is None
    low, high = verdict(report).interval
    assert 0 < low < fixed / 12 < high < 1


def test_auto_repeats_stop_when_no_repeats_disagree_and_add_nothing_again(world):
    wrong_on(world, A=[1])
    assert world.evaluate("A", world.cases(2), repeats="auto").paid.requests == 4
    report = world.evaluate("B", world.cases(3), repeats="auto")
    assert world.ran() == {"A": [1, 2, 3, 3], "B": [1, 1, 2, 2, 3, 3]} and report.noise == 0
    assert (
        repr(world.evaluate("B", world.cases(3), repeats="auto")).split("\n")[0]
        == repr(report).split("\n")[0]
    )
    assert not world.ran()


def test_auto_repeats_go_on_until_the_gain_is_shown(world):
    tries = {item: itertools.count(item) for item in range(1, 13)}
    world.answer = lambda item, told, units: units if told == "B" or next(tries[item]) % 4 else "None."
    world.evaluate("A", route="direct")
    report = world.evaluate("B", route="direct", repeats="auto", budget={"requests": 80})
    assert (
        verdict(report).decision == "inconclusive"
        and not world.evaluate("B", route="direct", repeats="auto", budget={"requests": 80}).paid.requests
    )
    report = world.evaluate("B", route="direct", repeats="auto")
    assert (verdict(report).decision, len(report.to_dataframe()), report.noise) == ("adopt", 2 * 12 * 4, 1)
    assert report.pass_hat_k(4) == 1 and world.evaluate("A", route="direct", repeats=4).pass_hat_k(2) == 0.5
    with refused("bad-k"):
        report.pass_hat_k(5)


@pytest.mark.parametrize("told", ["A", "B"])
def test_a_reworded_expect_hides_no_fall_that_data_caused(world, told):
    world.evaluate("A", world.cases(2), route="direct").accept()
    world.units[2] = 7
    cases = [world.cases(1)[0], ptc.Case(prompt(2), ptc.Number(1002))]
    assert "case 2" in red(world.evaluate(told, cases, route="direct"))
