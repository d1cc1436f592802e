"""Kept trials are checked against today's tools, through the real client and a loopback server."""

import contextvars
import datetime
import itertools
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pydantic
import pytest

import ptc_notebook as ptc
from tests.studies.shop import prompt
from tests.studies.world import BOTH, head, verdict
from tests.support.server import call as call_of
from tests.support.server import message, program, program_output

ALL = list(range(1, 13))


def test_only_the_cases_whose_data_changed_run_again_in_each_version(any_world):
    world = any_world
    world.evaluate()
    assert world.evaluate().paid == world.evaluate().paid and (world.ran(), sorted(world.calls)) == ({}, ALL)
    assert world.evaluate(cases=[ptc.Case(prompt(n), "None") for n in ALL]).score == 0 and not world.ran()
    world.evaluate("Answer!")
    report = world.evaluate("Answer!")
    assert (world.ran(), report.paid.tool_calls, len(world.calls)) == ({}, 12, 12)
    world.units |= {2: 7, 5: 7, 9: 7}
    report = world.evaluate("Answer!")
    assert world.ran() == {"Answer.": [2, 5, 9], "Answer!": [2, 5, 9]}
    assert (report.score, report.broken, report.complete) == (0.75, [], True)
    assert "get_stock.units" in head(report) and report.run(2, "v1").answer == "There are 7."
    world.evaluate("Answer.")
    assert not world.ran()


def _dict(tmp_path, monkeypatch):
    data = {}
    return lambda: data["base"], lambda value: data.update(base=value)


def _file(tmp_path, monkeypatch):
    path = tmp_path / "base.txt"
    return lambda: int(path.read_text()), lambda value: path.write_text(str(value))


def _table(tmp_path, monkeypatch):
    connection = sqlite3.connect(":memory:")
    connection.executescript("create table t (base); insert into t values (0)")
    return (
        lambda: connection.execute("select base from t").fetchone()[0],
        lambda value: connection.execute("update t set base = ?", [value]),
    )


def _environment(tmp_path, monkeypatch):
    return lambda: int(os.environ["BASE"]), lambda value: monkeypatch.setenv("BASE", str(value))


def _tenant(tmp_path, monkeypatch):
    tenant = contextvars.ContextVar("tenant")
    return tenant.get, tenant.set


@pytest.mark.parametrize(
    ("source", "before", "after", "reuse"),
    [
        *((source, 0, 1000, "checked") for source in (_dict, _file, _table, _environment, _tenant)),
        (_dict, 1000, 0, "checked"),
        (_dict, 0, 1000, "none"),
    ],
)
def test_a_change_of_data_is_never_credited_to_an_edit(
    world, tmp_path, monkeypatch, source, before, after, reuse
):
    get, put = source(tmp_path, monkeypatch)
    world.read, cases = lambda item: {"units": get() + item}, world.cases(8)
    put(before)
    world.evaluate("Answer.", cases, route="direct")
    put(after)
    report = world.evaluate("Answer!", cases, route="direct", reuse=reuse)
    assert (report.score, report.fixed, report.broken) == (after / 1000, [], [])
    assert (verdict(report).decision, verdict(report).quality) == ("inconclusive", "not shown")


def test_a_real_gain_is_still_adopted_while_data_changes(world):
    world.is_right_only_when_told()
    world.evaluate()
    world.units[1] = 7
    assert verdict(world.evaluate("Quote.")).decision == "adopt" and world.ran()["Answer."] == [1]


NOISE = {
    "id": lambda: uuid.uuid4().hex,
    "seconds": lambda: int(time.time()),
    "sentence": lambda: f"Served by {uuid.uuid4()} at {datetime.datetime.now()}.",
    "nested": lambda: [{"trace": uuid.uuid4().hex, "region": "eu"}],
    "document": lambda: json.dumps({"trace": uuid.uuid4().hex}),
}


@pytest.mark.parametrize(("route", "noise"), [("local", "id"), *(("direct", noise) for noise in NOISE)])
def test_a_volatile_field_costs_nothing_and_hides_no_change(world, route, noise):
    world.program = "text(await tools.get_stock({item: ITEM}))"
    world.read, cases = lambda item: {"units": world.units[item], "meta": NOISE[noise]()}, world.cases(3)
    world.evaluate(cases=cases, route=route)
    time.sleep(1 if noise == "seconds" else 0)
    assert "get_stock.meta" in head(world.evaluate(cases=cases, route=route)) and not world.ran()
    world.units[2] = 7
    world.evaluate(cases=cases, route=route)
    assert world.ran() == {"Answer.": [2]}


def test_a_figure_beside_a_request_id_in_one_text_is_still_seen(world):
    world.read = lambda item: f"units: {world.units[item]} (request {uuid.uuid4()})"
    world.evaluate(cases=world.cases(2), route="direct")
    world.units[2] = 7
    world.evaluate(cases=world.cases(2), route="direct")
    assert world.ran() == {"Answer.": [2]}


def test_a_list_in_no_fixed_order_is_compared_by_its_items(world):
    turns, bins = itertools.count(), ["a", "b", "c", "d", "e"]
    world.read = lambda item: {"units": 1001, "bins": bins[(n := next(turns) % 5) :] + bins[:n]}
    for expected in {"Answer.": [1]}, {}:
        world.evaluate(cases=world.cases(1), route="direct")
        assert world.ran() == expected
    bins[0] = "z"
    world.evaluate(cases=world.cases(1), route="direct")
    assert world.ran() == {"Answer.": [1]}


def test_a_listed_field_is_ignored_unless_the_answer_holds_it(world):
    world.tools, cases = [world.tool(volatile=["units", "shelf"])], world.cases(2)
    world.evaluate(cases=cases, route="direct")
    world.read = lambda item: {"units": 7 if item == 2 else 1001, "shelf": "low"}
    assert world.evaluate(cases=cases, route="direct").version == 1 and world.ran() == {"Answer.": [2]}


def test_a_change_that_the_program_never_passed_on_costs_nothing(world):
    world.program = """const { units, near } = await tools.get_stock({item: ITEM});
        await Promise.all(near.map((item) => tools.get_stock({item}))); text(units)"""
    world.read = lambda item: {"units": world.units[item], "shelf": "top", "near": [2]}
    world.evaluate(cases=world.cases(1))
    world.read = lambda item: {"units": world.units[item], "shelf": "low", "near": [2, 3]}
    world.evaluate(cases=world.cases(1))
    assert not world.ran() and 3 in world.calls


@pytest.mark.parametrize(("output", "runs"), [("1001", False), ("1,001", True)], ids=["faithful", "not"])
def test_a_hosted_program_is_trusted_only_if_it_replays_faithfully(world, output, runs):
    code = "text((await tools.get_stock({item: 1})).units)"
    hosted = [
        [program(code), call_of("get_stock", {"item": 1}, program="call_p")],
        [program_output(output), message("1001")],
    ]
    world.server.will(*hosted, *hosted)
    shape = {"type": "object", "properties": {"units": {"type": "integer"}, "shelf": {"type": "string"}}}
    world.tools = [
        world.tool(output_json_schema=shape | {"required": ["units", "shelf"], "additionalProperties": False})
    ]
    world.evaluate(cases=world.cases(1), route="hosted")
    world.read = lambda item: {"units": 1001, "shelf": "low"}
    assert bool(world.evaluate(cases=world.cases(1), route="hosted").paid.requests) == runs


def test_a_check_applies_faults_and_guardrails(world):
    closed = []

    def guard(call):
        if call.arguments["item"] in closed:
            raise ptc.ToolError("Closed.")

    world.tools = [world.tool(tool_input_guardrails=[guard])]
    faults = ["incomplete", "error", ptc.Fault("get_stock", "delay", seconds=0.01), None]
    cases = [
        ptc.Case(prompt(n), "x", faults={"get_stock": f} if isinstance(f, str) else f)
        for n, f in enumerate(faults, 1)
    ]
    for change, expected in (
        (None, [1, 2, 3, 4]),
        (None, None),
        (lambda: closed.append(4), [4]),
        (closed.clear, [4]),
    ):
        change and change()
        world.evaluate(cases=cases, route="direct")
        assert world.ran().get("Answer.") == expected


def test_a_read_that_asks_for_its_trial_is_not_shared(world):
    world.read = lambda item: {"units": ptc.current_trial().case.data}
    cases = [ptc.Case(prompt(1), str(units), data=units) for units in (5, 6)]
    for reuse in "checked", "checked", "all":
        assert world.evaluate(reuse[0], cases, reuse=reuse).score == 1
    world.evaluate("c", cases)
    assert not world.ran()


def test_a_check_runs_on_the_executor(world):
    threads = set()
    world.read = lambda item: threads.add(threading.current_thread().name) or {"units": 1000 + item}
    with ThreadPoolExecutor(2, "worker") as pool:
        world.evaluate(cases=world.cases(2), executor=pool)
        threads.clear()
        assert world.evaluate(cases=world.cases(2), executor=pool).paid.tool_calls == 2
    assert threads and all(name.startswith("worker") for name in threads)


def edited(world):
    read = world.reader()

    def get_stock(item: int) -> dict:
        """Units on hand."""
        return read.get()(item) | ({"units": 1000 + item} if item <= 2 or item > 12 else {})

    return ptc.tool(get_stock, allowed_callers=BOTH)


def test_editing_a_body_pays_only_for_the_results_that_it_changes(any_world):
    world = any_world
    world.units |= {1: 0, 2: 0}
    world.evaluate()
    report = world.evaluate(tools=[edited(world)])
    assert (world.ran(), report.version, report.fixed) == ({"Answer.": [1, 2]}, 2, world.cases(2))
    assert "or a change in its data" in head(report) and "gave `0` in v1, and now gives `100" in head(report)
    assert (world.evaluate(tools=[edited(world)]).score, world.ran()) == (1, {})
    assert (world.evaluate().version, world.ran()) == (1, {})


def test_an_edited_body_is_adopted_only_on_the_users_word(world):
    world.units = dict.fromkeys(range(1, 23), 0)
    cases = [ptc.Case(prompt(item), str(1000 + item)) for item in range(13, 23)]
    world.evaluate(cases=cases)
    report = world.evaluate(cases=cases, tools=[edited(world)])
    assert (verdict(report).quality, verdict(report).decision) == ("better", "inconclusive")
    assert verdict(world.evaluate(cases=cases, tools=[edited(world)], reuse="trials")).decision == "adopt"


def test_a_stale_case_whose_code_is_gone_is_not_comparable(world):
    price = {"cents": 5}

    def get_price() -> int:
        return price["cents"]

    other = ptc.tool(get_price, allowed_callers=BOTH)
    world.program = world.program + "; if (ITEM == 3) text(await tools.get_price())"
    world.evaluate(cases=world.cases(4), tools=[world.tool(), other])
    price["cents"] = 6
    report = world.evaluate(cases=world.cases(4), tools=[edited(world), other])
    assert world.ran() == {"Answer.": [3]} and report.complete
    assert "not comparable: 1 case" in head(report) and "new case" not in head(report)


def test_a_baseline_runs_as_it_was_and_for_the_repeats_that_it_lacks(world):
    world.evaluate(cases=world.cases(2), model=world.server.model("old"), settings={"temperature": 0.5})
    world.tools = [world.tool(description="Reworded.")]
    report = world.evaluate("New.", world.cases(3), repeats=2)
    assert world.ran() == {"Answer.": [1, 2], "New.": [1, 1, 2, 2, 3, 3]} and "1 new case" in head(report)
    old = [body for body in world.server.requests if body["instructions"] == "Answer."]
    assert {(b["model"], b["temperature"], "Reworded" in json.dumps(b)) for b in old} == {("old", 0.5, False)}


def test_a_budget_is_not_spent_twice_on_a_stale_baseline(world):
    for told in "AB":
        world.evaluate(told, world.cases(4))
    world.units = dict.fromkeys(world.units, 7)
    paid = [world.evaluate("B", world.cases(4), budget={"requests": 8}).paid.requests for _ in range(2)]
    assert paid == [8, 0]


def test_many_stale_trials_run_only_under_a_budget(world, monkeypatch):
    monkeypatch.setattr("ptc_notebook.studies.runner.MOST_STALE_UNASKED", 2)
    world.evaluate(cases=world.cases(4))
    world.units |= {1: 7, 2: 7, 3: 7}
    report = world.evaluate(cases=world.cases(4))
    assert not (world.ran() or report.complete) and "6 requests, 681 tokens" in head(report)
    assert '{"total_tokens": 1400}' in head(report)
    assert world.evaluate(cases=world.cases(4), budget={"total_tokens": 1400}).complete


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda world: world.tool(writes=True), "setup="),
        (lambda world: world.tool("send_stock"), "writes=False"),
        (lambda world: ptc.tools_from([world.tool().function])[0], "reads="),
    ],
    ids=["write", "verb", "unknown"],
)
@pytest.mark.filterwarnings("ignore:The effect of")
def test_a_check_never_writes_and_no_adopt_rests_on_what_it_left(world, make, advice):
    world.is_right_only_when_told()
    world.tools, world.options = [make(world)], {"allow_writes": True}
    world.program, cases = world.program.replace("get_stock", world.tools[0].name), world.cases(8)
    world.evaluate(cases=cases)
    report = world.evaluate("Quote.", cases)
    assert len(world.calls) == 8 and verdict(report).decision == "inconclusive" and advice in head(report)
    assert verdict(world.evaluate("Quote.", cases, reuse="trials")).decision == "adopt" and not world.calls
    if advice != "setup=":
        report = world.evaluate("Quote.", cases, tools=[world.tools[0].with_options(writes=False)])
        assert (report.version, world.ran(), verdict(report).decision) == (2, {}, "adopt")


def test_an_unchecked_trial_keeps_its_grade_until_its_grader_is_edited(world):
    world.tools, world.options = [world.tool(writes=True)], {"allow_writes": True}
    state = {"is_right": True}
    cases = [ptc.Case(prompt(1), lambda run: state["is_right"])]
    assert world.evaluate(cases=cases).score == 1
    state["is_right"] = False
    assert world.evaluate(cases=cases).score == 1
    report = world.evaluate(cases=[ptc.Case(prompt(1), lambda run: not state["is_right"])])
    assert (report.score, world.ran()) == (None, {})


def test_a_tool_that_is_gone_leaves_the_baseline_unchecked(world):
    world.is_right_only_when_told()
    world.evaluate(cases=world.cases(8))
    world.program = world.program.replace("get_stock", "look_up")
    report = world.evaluate("Quote.", world.cases(8), tools=[world.tool("look_up")])
    assert verdict(report).decision == "inconclusive" and "get_stock, which is gone" in head(report)


def test_a_check_can_be_interrupted_and_replaces_nothing(world):
    world.evaluate(cases=world.cases(4))
    usual = world.read

    def read(item):
        if item == 3:
            raise KeyboardInterrupt
        return usual(item)

    world.read = read
    with pytest.raises(KeyboardInterrupt) as caught:
        world.evaluate(cases=world.cases(4))
    assert "2 of 4 trials" in head(caught.value.report)
    world.read = usual
    assert world.evaluate(cases=world.cases(4)).complete and not world.ran()


def test_running_everything_again_goes_on_where_it_stopped(any_world):
    world, cases = any_world, any_world.cases(4)
    world.evaluate("Old.", cases)
    world.evaluate(cases=cases)
    usual = world.read

    def read(item):
        if item == 3:
            raise KeyboardInterrupt
        return usual(item)

    world.read = read
    with pytest.raises(KeyboardInterrupt):
        world.evaluate(cases=cases, reuse="none")
    world.read = usual
    for items in [3, 4], [1, 2, 3, 4]:
        assert world.evaluate(cases=cases, reuse="none").complete
        assert world.ran() == {"Old.": items, "Answer.": items}


SCRIPT = """
import json, sys, uuid
import ptc_notebook as ptc

@ptc.tool(allowed_callers=["programmatic"])
def get_stock(item: int) -> dict:
    return {"units": json.load(open("units.json"))[str(item)], "request": uuid.uuid4().hex}

cases = [ptc.Case(f"How many units of item {n}?", str(1000 + n)) for n in range(1, 13)]
model = ptc.OpenAIModel("test-model", base_url=sys.argv[1], api_key="none")
for instructions in sys.argv[2:]:
    ptc.evaluate(cases, tools=[get_stock], model=model, instructions=instructions)
"""


def test_checks_hold_after_a_restart(world, tmp_path):
    def restart(*instructions):
        world.server.requests.clear()
        (tmp_path / "units.json").write_text(json.dumps(world.units))
        subprocess.run([sys.executable, "-c", SCRIPT, world.server.url, *instructions], check=True)
        return world.ran()

    assert restart("A", "B", "A", "B") == {"A": ALL, "B": ALL}
    assert restart("B") == {}
    world.units |= {2: 7, 5: 7, 9: 7}
    assert restart("B") == {"A": [2, 5, 9], "B": [2, 5, 9]}


def traced(units):
    return {"units": units, "trace": uuid.uuid4().hex}


@pytest.mark.parametrize(
    ("before", "after"),
    [([], lambda: [traced(1001)]), (None, lambda: traced(1001)), (None, lambda: f"1001 {uuid.uuid4()}")],
)
def test_an_id_inside_new_data_does_not_hide_it(world, before, after):
    for found in lambda: before, after:
        world.read = lambda item, found=found: {"found": found()}
        world.evaluate(cases=world.cases(1), route="direct")
        assert world.ran() == {"Answer.": [1]}


def test_a_figure_beside_an_id_of_no_fixed_length_is_still_seen(world):
    turns = itertools.count(1)
    world.read = lambda item: f"units: {world.units[item]} (request {'x/' * next(turns)})"
    for units, expected in (1001, {"Answer.": [1]}), (7, {"Answer.": [1]}):
        world.units[1] = units
        world.evaluate(cases=world.cases(1), route="direct")
        assert world.ran() == expected


@pytest.mark.parametrize("setup", [None, lambda case: {}])
def test_a_write_that_a_guardrail_no_longer_refuses_is_stale_and_not_made_by_the_check(world, setup):
    def in_hours(call):
        if Path("closed").exists():
            raise ptc.ToolError("Closed.")

    world.tools = [world.tool(writes=True, tool_input_guardrails=[in_hours])]
    options = {"cases": world.cases(2), "route": "direct", "allow_writes": True, "setup": setup}
    Path("closed").touch()
    world.evaluate(**options)
    assert world.evaluate(**options).paid.requests == 0
    Path("closed").unlink()
    assert (world.evaluate(**options).score, world.calls) == (1, [1, 2])


def test_no_adopt_rests_on_new_trials_that_wrote(world):
    world.tools = [world.tool(needs_approval=True)]
    options = {"cases": world.cases(8), "route": "direct", "approver": lambda call: Path("open").exists()}
    world.evaluate(**options)
    Path("open").touch()
    report = world.evaluate("Answer!", **options)
    assert (report.score, verdict(report).decision) == (1, "inconclusive")


def test_a_score_from_before_the_data_changed_is_not_the_best(any_world):
    options = {"cases": any_world.cases(2), "route": "direct"}
    any_world.evaluate("A", **options)
    any_world.evaluate("B", **options)
    any_world.units[2] = 7
    assert [any_world.evaluate("C", **options).best.score for _ in range(2)] == [0.5, 0.5]


@pytest.mark.parametrize("refusal", [ValueError, AssertionError, KeyError])
def test_arguments_that_a_validator_no_longer_refuses_are_stale(world, refusal):
    def listed(item):
        if not Path("catalogue").exists():
            raise refusal("unknown item")
        return item

    def get_stock(item: Annotated[int, pydantic.AfterValidator(listed)]) -> int:
        return 1000 + item

    options = {"cases": world.cases(2), "route": "direct", "tools": [get_stock]}
    assert [world.evaluate(**options).paid.requests for _ in range(2)] == [4, 0]
    Path("catalogue").touch()
    assert world.evaluate(**options).score == 1


def test_a_trial_that_was_held_is_not_taken_over_once_its_gate_is_edited(world):
    options = {
        "cases": world.cases(2),
        "route": "direct",
        "allow_writes": True,
        "approver": lambda call: False,
    }
    world.evaluate(tools=[world.tool(needs_approval=lambda call: True)], **options)
    assert world.evaluate(tools=[world.tool(needs_approval=lambda call: False)], **options).score == 1


@pytest.mark.parametrize("arguments", ["{item: 'lamp'}", "{}", "'lamp'", "{item: 1, other: 2}"])
def test_a_trial_whose_arguments_were_refused_stands(world, arguments):
    world.program = f"text(await tools.get_stock({arguments}))"
    assert [world.evaluate(cases=world.cases(1)).paid.requests for _ in range(2)] == [2, 0]


def test_a_call_that_came_after_the_hand_over_is_not_checked(world):
    world.program = "await tools.get_stock({item: 1}); await tools.get_stock({item: 2})"
    reports = [world.evaluate(cases=world.cases(1), stop_after=["get_stock"]) for _ in range(2)]
    assert ([report.paid.requests for report in reports], world.calls) == ([1, 0], [1])


def _rotated(rows, turns=itertools.count()):  # noqa: B008
    return rows[(n := next(turns) * 7 % len(rows)) :] + rows[:n]


@pytest.mark.parametrize(
    "result",
    [
        lambda item, state: [uuid.uuid4().hex, state],
        lambda item, state: [{"key": "request", "value": uuid.uuid4().hex}, {"key": "state", "value": state}],
        lambda item, state: {"value": uuid.uuid4().hex if item == 1 else state},
        lambda item, state: _rotated([{"url": uuid.uuid4().hex, "state": x} for x in [*"abcdefghij", state]]),
    ],
)
def test_a_volatile_part_hides_no_change_in_its_neighbours(world, result):
    state, options = ["packed"], {"cases": world.cases(4), "route": "direct"}
    world.read, world.answer = lambda item: {"of": result(item, state[0])}, lambda *_: "Done."
    world.evaluate(**options)
    assert not world.evaluate(**options).paid.requests
    state[0] = "shipped"
    world.evaluate(**options)
    assert world.ran()["Answer."][-3:] == [2, 3, 4]
