"""How a study runs: its checks, order, measures, faults and budget."""

import asyncio
import sqlite3
import threading

import pytest

import ptc_notebook as ptc
from ptc_notebook.studies.cases.faults import cut_short
from tests.studies.shop import asked, cases, first_requests, get_stock, outputs, prompt, serve, study
from tests.support.errors import refused
from tests.support.server import call, error

PRICES = {"input": 1000, "output": 1000}


def order(item: int) -> None:
    """Orders more."""


@pytest.mark.parametrize(
    ("given", "options", "refusal"),
    [
        ([], {}, "no-cases"),
        (1, {"arms": []}, "no-arms"),
        (1, {"arms": ["local", "local"]}, "twin-arms"),
        (1, {"arms": ["direct", "locl"]}, "unknown-route Arm locl local"),
        (1, {"arms": {"a": {}, "b": {"instruction": ""}}}, "unknown-option instructions"),
        (1, {"arms": {"a": {}, "b": {"cassette": "c.json"}}}, "unknown-option cassette"),
        (1, {"arms": {"a": {}, "b": {"model": "gpt-5.6"}}}, "no-key"),
        (cases(1, faults={"get_stok": "error"}), {}, "unknown-tool get_stock"),
        (cases(1, faults=ptc.Fault("get_stock", arguments={"itm": 1})), {}, "bad-fault item"),
        (1, {"tools": [get_stock, ptc.tool(order, writes=True)]}, "ungated-write allow_writes=True"),
        (
            1,
            {"tools": [get_stock, ptc.tool(order, needs_approval=lambda call: False)]},
            "ungated-write allow_writes=True",
        ),
        (1, {"repeat": 2}, "unknown-option repeats"),
        (1, {"repeats": 0}, "bad-count repeats"),
        (1, {"concurrency": 1.5}, "bad-count concurrency"),
        (1, {"margin": 5}, "bad-margin"),
        (1, {"min_correct": 90}, "bad-min-correct"),
        (1, {"measure": "tokens"}, "bad-choice measure"),
        (1, {"budget": "five"}, "bad-budget"),
        (1, {"executor": 4}, "bad-executor"),
    ],
)
def test_a_mistake_is_refused_before_any_request_or_file(server, tmp_path, given, options, refusal):
    with refused(*refusal.split()):
        study(server, given, folder=tmp_path / "study", **options)
    assert server.requests == [] and not (tmp_path / "study").exists()


def test_the_arms_take_turns_to_go_first(server):
    serve(server)
    study(server, 2, repeats=2)
    assert (
        " ".join(f"{item}{route[0]}" for item, route in first_requests(server)) == "1d 1l 2l 2d 1l 1d 2d 2l"
    )


def test_named_arms_share_all_that_they_do_not_set(server):
    serve(server)
    reworded = ptc.tool(get_stock, description="Stock.")
    arms = {
        "plain": {},
        "terse": {"instructions": "Be terse.", "settings": {"top_p": 0.5}, "tools": [reworded]},
    }
    report = study(server, 1, arms=arms, settings={"temperature": 0}, instructions="Help.")
    sent = [(body["instructions"], body["temperature"], body.get("top_p")) for body in server.requests[::2]]
    assert sent == [("Help.", 0, None), ("Be terse.", 0, 0.5)]
    assert report.differences == {
        "terse": [
            'instructions: "Help." → "Be terse."',
            "settings.top_p: not set → 0.5",
            "tool get_stock: another description",
        ]
    }


def test_a_shared_choice_of_a_program_spares_the_direct_arm(server):
    serve(server)
    study(server, 1, tool_choice="programmatic_tool_calling")
    assert ["tool_choice" in body for body in server.requests[::2]] == [False, True]


def test_each_trial_is_measured(server):
    serve(server)
    server.will(error(429, retry_after="0"))
    case = ptc.Case(prompt(1), expect=["1001", "100"], evidence=["1001", "item"], name="first", group="small")
    frame = study(server, [case], model=server.model(prices=PRICES)).to_dataframe()
    direct, local = frame.drop(columns="latency").to_dict("records")
    assert direct == {
        **{"case": "first", "group": "small", "arm": "direct", "repeat": 1, "status": "completed"},
        **{"correct": False, "completeness": 0.5, "evidence": 1.0, "cost": pytest.approx(0.222)},
        **{"input_tokens": 202, "cached_tokens": 0, "output_tokens": 20, "total_tokens": 222},
        **{"turns": 2, "requests": 2, "calls": 1, "retries": 1, "repeated_calls": 0, "recovered": None},
        **{"repeated_writes": 0, "skipped_approvals": 0, "route_ran": True, "answer": "There are 1001."},
        **{"error": None, "grader_error": None, "prompt": prompt(1)},
    }
    assert (local["evidence"], local["total_tokens"]) == (0.5, 122)
    assert (frame.latency > 0).all()


def test_a_program_written_as_text_counts_as_the_route_and_its_output_as_evidence(server):
    server.will(call("get_stock", {"item": 1}), "1001")
    server.will("```js\ntext(await tools.get_stock({item: 1}))\n```", "1001")
    frame = study(server, 1, model=server.model(api="chat", programs="text")).to_dataframe()
    assert frame[["route_ran", "evidence", "correct"]].to_numpy().tolist() == [[True, 1, True]] * 2


def test_tools_and_graders_use_a_connection_of_the_calling_thread(server):
    connection = sqlite3.connect(":memory:")

    @ptc.tool(allowed_callers=["programmatic"])
    def get_stock(item: int) -> dict:
        return {"units": connection.execute("select 1000 + ?", [item]).fetchone()[0]}

    def grader(run):
        return connection.execute("select ? > 1000", [run.calls[0].result["units"]]).fetchone()[0]

    serve(server)
    given = [ptc.Case(prompt(n), expect=grader) for n in (1, 2, 3)]
    assert (
        study(server, given, tools=[get_stock], concurrency=4).to_dataframe().correct.tolist() == [True] * 6
    )


def test_concurrency_runs_trials_side_by_side(server):
    together = threading.Barrier(4, timeout=60)
    server.fallback = lambda body: f"{together.wait()}"
    assert set(study(server, 2, concurrency=4).to_dataframe().status) == {"completed"}


def test_acompare_runs_tools_and_graders_on_the_loop_of_its_caller(server):
    async def main():
        loop = asyncio.get_running_loop()

        async def grader(run):
            return asyncio.get_running_loop() is loop

        return await ptc.acompare([ptc.Case(prompt(1), grader)], tools=[get_stock], model=server.model())

    serve(server)
    assert asyncio.run(main()).to_dataframe().correct.tolist() == [True, True]


def test_a_transient_error_meets_every_trial_and_only_a_retry_recovers(server):
    usual = serve(server, wrong={1})

    def direct_tries_again(body):
        if asked(body)[1] == "direct" and outputs(body) and "unavailable" in outputs(body)[-1]:
            return call("get_stock", {"item": 1})
        return usual(body)

    server.fallback = direct_tries_again
    report = study(server, cases(1, faults={"get_stock": "error"}), repeats=2)
    assert report.to_dataframe().recovered.tolist() == [True, True, False, False]
    assert report.to_dataframe().repeated_calls.tolist() == [1, 1, 0, 0]
    assert [c.status for c in report.run(1, "direct", 2).calls] == ["error", "ok"]
    assert report.run(1, "local", 2).calls[0].result == report.run(1, "direct").calls[0].result


def test_a_fault_can_wait_for_its_arguments(server):
    serve(server, program=lambda item: "for (const item of [3, 2, 2, 2]) await tools.get_stock({item})")
    report = study(
        server, cases(1, faults=ptc.Fault(get_stock, "incomplete", times=2, arguments={"item": 2}))
    )
    assert ["units" in c.result for c in report.run(1, "local").calls] == [True, False, False, True]
    assert "1 trial never made the call that a fault was waiting for" in repr(report)


@pytest.mark.parametrize(
    ("whole", "part"),
    [([1, 2, 3, 4], [1, 2]), ({"n": 2, "rows": [1, 2]}, {"n": 2, "rows": [1]}), ("abcd", "ab"), (7, None)],
)
def test_an_incomplete_result(whole, part):
    assert cut_short(whole) == part


def test_a_delay_holds_a_call_up_or_times_it_out(server):
    serve(server)
    report = study(server, cases(1, faults=ptc.Fault("get_stock", "delay", seconds=0.2)))
    assert all(report.run(1, arm).calls[0].duration >= 0.19 for arm in ("direct", "local"))
    hasty = ptc.tool(get_stock, timeout=0.1)
    report = study(server, cases(1, faults=ptc.Fault("get_stock", "delay", seconds=3600)), tools=[hasty])
    assert [report.run(1, arm).calls[0].status for arm in ("direct", "local")] == ["unknown"] * 2


def test_a_trial_that_pauses_counts_as_failed_and_cannot_be_resumed_from_its_file(server, tmp_path):
    server.fallback = lambda body: call("order", {"item": 1})
    tools = [get_stock, ptc.tool(order, needs_approval=True)]
    report = study(server, 1, tools=tools, folder=tmp_path)
    assert report.to_dataframe().correct.tolist() == [False, False]
    with refused("already-resumed"):
        ptc.load(next(tmp_path.glob("trials/*"))).resume(True, tools=tools, model=server.model())


@pytest.mark.parametrize("budget", [0.4, {"total_tokens": 400}])
def test_a_budget_stops_new_trials_and_counts_earlier_sittings(server, tmp_path, budget):
    serve(server)
    options = {"model": server.model(prices=PRICES), "folder": tmp_path}
    for _ in range(2):
        report = study(server, 3, budget=budget, **options)
        assert not report.complete and len(first_requests(server)) == 3
        assert "3 of 6 trials finished. The budget for" in repr(report)
        assert report.verdicts["local"].reason.startswith("Over 1 case,")
    assert study(server, 3, budget=100, **options).complete and len(first_requests(server)) == 6


def test_a_budget_that_cannot_be_kept_stops_the_study(server):
    serve(server)
    report = study(server, 3, budget=5)
    assert len(first_requests(server)) == 1
    assert "The budget cannot be kept, because a trial's estimated cost is" in repr(report)


def test_an_interrupt_has_the_report_so_far(server):
    @ptc.tool(allowed_callers=["programmatic"])
    def get_stock(item: int) -> dict:
        if item == 2:
            raise KeyboardInterrupt
        return {"units": 1001}

    serve(server)
    with pytest.raises(KeyboardInterrupt) as caught:
        study(server, 3, tools=[get_stock])
    assert "2 of 6 trials finished. The study was interrupted." in repr(caught.value.report)
    assert len(first_requests(server)) == 3
