"""An outage is nobody's answer, and a change of server is no edit's doing."""

import asyncio
import contextlib
import urllib.request
from pathlib import Path

import httpx2
import pytest

import ptc_notebook as ptc
from tests.studies.shop import asked, prompt
from tests.studies.world import BOTH, World, head, verdict
from tests.support.mcp_servers import PATIENCE, over_http
from tests.support.server import ModelServer, call, error

EIGHT = list(range(1, 9))


@pytest.fixture
def down():
    """A service that answers 503."""
    service = ModelServer()
    service.fallback, service.refusal = error(503), lambda body: None
    yield service.url
    service.close()


def raising(exception):
    def fail(*_):
        raise exception

    return fail


@pytest.mark.parametrize(
    "fail",
    [
        lambda url: httpx2.post(url, json={}, trust_env=False).raise_for_status(),
        lambda url: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"{}"),
        raising(ConnectionRefusedError()),
        raising(TimeoutError()),
    ],
    ids=["httpx", "urllib", "connection", "timeout"],
)
def test_a_tool_that_was_down_leaves_trials_missing_and_the_next_edit_is_not_adopted(world, down, fail):
    usual, cases = world.read, world.cases(8)
    world.read = lambda item: fail(down)
    report = world.evaluate(cases=cases, route="direct")
    assert (report.complete, report.score, report.failing) == (False, None, [])
    assert "get_stock" in head(report)
    world.read = usual
    report = world.evaluate("Answer!", cases, route="direct")
    assert world.ran() == {"Answer.": EIGHT, "Answer!": EIGHT}
    assert (report.complete, report.fixed, verdict(report).decision) == (True, [], "inconclusive")


def test_a_trial_that_tries_again_has_recovered_and_stands(world):
    usual, failures = world.read, [ConnectionError()]
    world.read = lambda item: raising(failures.pop())() if failures else usual(item)
    world.program = "await tools.get_stock({item: ITEM}); text((await tools.get_stock({item: ITEM})).units)"
    cases = [ptc.Case(prompt(1), "something else")]
    assert world.evaluate(cases=cases).score == 0
    assert world.evaluate(cases=cases).complete and not world.ran()


@pytest.mark.parametrize("failure", [error(402), error(404), error(429, code="insufficient_quota")])
@pytest.mark.parametrize("then", ["Answer.", "Answer!"])
def test_the_trials_that_the_model_refused_run_next_time(world, failure, then):
    world.server.fallback = lambda body: failure if asked(body)[0] >= 7 else world.reply(body)
    assert world.evaluate(route="direct").score == 1
    world.server.fallback = world.reply
    report = world.evaluate(then, route="direct")
    assert world.ran()["Answer."] == [7, 8, 9, 10, 11, 12] and (report.complete, report.fixed) == (True, [])


@pytest.mark.parametrize("failure", [error(404), error(400, code="model_not_found")])
def test_a_mistyped_model_is_no_baseline(world, failure):
    world.server.fallback = failure
    world.evaluate(cases=world.cases(3), model=world.server.model("tset"))
    world.server.fallback = world.reply
    assert world.evaluate(cases=world.cases(3)).verdicts == {}


def test_a_check_that_meets_an_outage_replaces_nothing(any_world):
    world, usual, cases = any_world, any_world.read, any_world.cases(3)
    world.evaluate(cases=cases)
    world.read = raising(ConnectionError("no route"))
    for _ in range(3):
        report = world.evaluate(cases=cases)
        assert not (report.complete or world.ran()) and 'reuse="trials"' in head(report)
    assert world.evaluate(cases=cases, reuse="trials").score == 1 and not world.calls
    world.read = usual
    assert world.evaluate(cases=cases).score == 1 and not world.ran()


@pytest.mark.parametrize("worked_before", [False, True])
def test_a_call_that_fails_alone_in_two_evaluations_is_wrong(any_world, worked_before):
    world, usual, cases = any_world, any_world.read, any_world.cases(3)
    if worked_before:
        world.evaluate(cases=cases)
    world.read = lambda item: raising(TimeoutError())() if item == 2 else usual(item)
    assert not world.evaluate(cases=cases).complete
    for ran in {"Answer.": [2]}, {}:
        report = world.evaluate(cases=cases)
        assert (report.complete, report.failing, world.ran()) == (True, cases[1:2], ran)
    world.read = usual
    assert world.evaluate(cases=cases).score == 1


def test_an_injected_fault_is_no_outage(world):
    world.tools = [world.tool(timeout=0.2)]
    faults = ptc.Fault("get_stock"), ptc.Fault("get_stock", "delay", seconds=5)
    cases = [ptc.Case(prompt(1), "1001", faults=fault) for fault in faults]
    for ran in {"Answer.": [1, 1]}, {}:
        assert (world.evaluate(cases=cases).score, world.ran()) == (0, ran)


@pytest.mark.parametrize(("right_before", "decision"), [(True, "inconclusive"), (False, "adopt")])
def test_there_is_no_adopt_while_missing_cases_could_reverse_it(world, right_before, decision):
    world.answer = lambda item, told, units: (
        units if "Quote" in told or (item > 8 and right_before) else "No."
    )
    world.evaluate(route="direct")
    world.server.fallback = lambda body: error(503) if asked(body)[0] > 8 else world.reply(body)
    found = verdict(world.evaluate("Quote.", route="direct"))
    assert (found.quality, found.decision, "4 missing" in found.reason) == ("better", decision, right_before)


def test_another_server_is_named_and_not_credited_to_the_edit(world):
    world.answer, cases = lambda *_: "None.", world.cases(8)
    world.evaluate(cases=cases, folder="evals", route="direct")
    other = World(ModelServer(), folder="evals", route="direct")
    try:
        assert other.evaluate(cases=cases).score == 0 and not other.ran()
        report = other.evaluate("Answer!", cases)
        assert verdict(report).decision == "inconclusive" and "different addresses" in head(report)
        assert verdict(other.evaluate("Answer!", cases, reuse="trials")).decision == "adopt"
        assert not other.evaluate("Answer!", cases, reuse="none").fixed
    finally:
        other.server.close()


@pytest.mark.parametrize(
    ("reported", "decision"), [("m-2027", "inconclusive"), ("m-2026", "adopt"), ("", "adopt")]
)
def test_another_model_behind_one_name_is_named(world, reported, decision):
    world.is_right_only_when_told()
    world.server.reported_model = "m-2026"
    world.evaluate(cases=world.cases(8), route="direct")
    world.server.reported_model = reported
    report = world.evaluate("Quote.", world.cases(8), route="direct")
    assert (verdict(report).decision, "m-2027" in head(report)) == (decision, decision != "adopt")


def test_an_mcp_server_that_has_died_leaves_trials_missing(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with over_http() as url:
        tools = [tool for tool in ptc.interop.from_mcp(url, connect_timeout=PATIENCE) if tool.is_read]
    server.will(call(tools[0].name, {"sku": "dock"}), "No idea.")
    report = ptc.evaluate([ptc.Case("Docks?", "22")], tools=tools, model=server.model(), route="direct")
    assert (report.complete, report.failing) == (False, []) and tools[0].name in head(report)


def test_latencies_that_were_not_taken_together_are_in_doubt(world):
    options = {"cases": world.cases(2), "route": "direct", "measure": "latency"}
    world.evaluate(**options)
    assert "not taken together" in verdict(world.evaluate("Answer!", **options)).caveats[0]
    assert not verdict(world.evaluate("Answer!", reuse="none", **options)).caveats


def test_a_refusal_in_words_that_we_do_not_know_is_not_credited_to_an_edit(world, server):
    server.fallback = error(400, "The moon is in the wrong phase.")
    assert [world.evaluate().paid.requests for _ in range(2)] == [12, 0]
    server.fallback = world.reply
    report = world.evaluate("Answer!")
    assert (report.score, report.fixed, world.evaluate("Answer!").paid.requests) == (1, [], 0)


def test_a_refused_baseline_runs_only_once_for_each_version(world, server):
    server.fallback = lambda body: error(400, "No top_p.") if "top_p" in body else world.reply(body)
    cases = world.cases(1)
    world.evaluate(cases=cases, settings={"top_p": 0.5})
    paid = [world.evaluate(told, cases, against=1).paid.requests for told in ("A.", "B.", "A.", "B.")]
    assert paid == [3, 3, 0, 0]


def test_an_edit_that_ends_a_refusal_is_adopted(world, server):
    server.fallback = lambda body: error(400, "No top_p.") if "top_p" in body else world.reply(body)
    world.evaluate(settings={"top_p": 0.5})
    assert [verdict(world.evaluate()).decision for _ in range(2)] == ["adopt"] * 2
    assert not server.requests


def test_the_gate_takes_no_repeat_from_before_the_fall_for_a_waver(world):
    world.evaluate(cases=world.cases(3), repeats=2).accept()
    world.answer = lambda item, told, units: "None." if item == 2 else units
    world.evaluate(cases=world.cases(3), reuse="none")
    with pytest.raises(AssertionError, match="item 2"):
        world.evaluate(cases=world.cases(3)).raise_for_regression()


def test_a_service_that_was_too_slow_is_not_credited_to_an_edit(world):
    async def get_stock(item: int) -> dict:
        await asyncio.sleep(0 if Path("quick").exists() else 600)
        return {"units": 1000 + item}

    tools = [ptc.tool(get_stock, allowed_callers=["programmatic"])]
    options = {
        "cases": world.cases(2),
        "tools": tools,
        "limits": ptc.Limits(wall_seconds=2),
        "concurrency": 2,
    }
    assert world.evaluate(**options).score == 0
    Path("quick").touch()
    assert (world.evaluate("Answer!", **options).fixed, world.ran()["Answer."]) == ([], [1, 2])


def test_a_slow_tool_that_was_edited_shows_its_fix_and_the_way_to_adopt_it(world):
    async def slow(item: int) -> dict:
        await asyncio.sleep(600)

    tools = [ptc.tool(slow, name="get_stock", description="Units on hand.", allowed_callers=BOTH)]
    options = {"cases": world.cases(2), "limits": ptc.Limits(wall_seconds=2), "concurrency": 2}
    assert world.evaluate(tools=tools, **options).score == 0
    for _ in range(2):
        report = world.evaluate(**options)
        assert len(report.fixed) == 2 and 'reuse="trials"' in head(report)
    assert "Unchecked" not in head(world.evaluate(reuse="trials", **options))


def test_another_model_behind_the_user_is_not_credited_to_an_edit(world, server):
    with contextlib.closing(ModelServer()) as people:
        server.fallback = lambda body: body["input"][-1]["content"]
        user = ptc.User("Give the word.", model=people.model())
        cases = [ptc.Case(f"Open door {n}.", "sesame", user=user) for n in EIGHT]
        for word in ("barley", "sesame"):
            people.reported_model = word
            people.fallback = lambda body, word=word: word if len(body["input"]) == 3 else "###STOP###"
            told = "Answer." if word == "barley" else "Answer!"
            report = ptc.evaluate(cases, model=server.model(), route="direct", instructions=told)
    assert (report.score, verdict(report).decision) == (1, "inconclusive")
    assert "to play the user, and the server reported barley, then sesame" in head(report)


def test_one_trial_on_the_old_model_does_not_vouch_for_the_rest(world, server):
    world.answer = lambda item, told, units: units if server.reported_model == "new" else "None."
    server.reported_model = "old"
    world.evaluate()
    world.evaluate("Answer!", world.cases(1))
    server.reported_model = "new"
    report = world.evaluate("Answer!")
    assert (len(report.fixed), verdict(report).decision) == (11, "inconclusive")


def test_the_gate_tries_its_reruns_again_after_an_outage(world, server):
    world.evaluate(cases=world.cases(3)).accept()
    world.answer = lambda item, told, units: "None." if item == 2 else units
    report = world.evaluate("Answer!", world.cases(3))
    server.fallback = error(503)
    with pytest.raises(AssertionError):
        report.raise_for_regression()
    server.fallback, world.answer = world.reply, lambda item, told, units: units
    report.raise_for_regression()
    assert world.ran() == {"Answer!": [1, 2, 2, 2, 3]}
