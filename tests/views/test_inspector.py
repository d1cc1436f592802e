"""The kernel's side of the explorer. What the browser does with it is tested in tests/browser."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

import ptc_notebook as ptc

Script = ptc.ScriptedModel
WRONG = "const s = await tools.stock({ sku: 'dock' });\ntext(s.units);"


@ptc.tool(allowed_callers=["programmatic"])
def stock(sku: str) -> dict:
    return {
        "available_units": 22,
        "bins": [{"id": "A1"}],
        "notes": "x" * 60_000 * (sku == "big") + " the end",
    }


def ask(inspector, kind, **given):
    """Make a request as the browser does, and return the reply."""
    replies = []
    inspector.widget.send = lambda *reply: replies.append(reply)
    inspector.widget._handle_custom_msg({"id": "1", "kind": kind, "given": given}, [])
    ((reply, buffers),) = replies
    if buffers:
        return buffers[0].decode()
    return json.loads(reply["json"]) if "json" in reply else reply


def replay(inspector, code, results=(), program=0):
    return ask(inspector, "replay", program=program, code=code, results=dict(results))


def test_an_edited_result_is_replayed_and_one_that_is_not_json_is_refused():
    inspector = ptc.execute(WRONG, tools=[stock]).inspect()
    assert "is not JSON" in replay(inspector, WRONG, {"1": "{units: 5}"})["error"]
    assert inspector.replayed is None
    assert replay(inspector, WRONG, {"1": '{"units": 5}'})["changes"]["output"] == ["- undefined", "+ 5"]
    assert inspector.replayed.output == "5"
    assert replay(inspector, WRONG)["changes"] == {}
    assert inspector.replayed.output == "undefined"


def test_a_run_with_no_program_can_be_given_one():
    inspector = ptc.run("Hello.", tools=[stock], model=Script("Hello.")).inspect()
    replay(inspector, "text(6 * 7)")
    assert inspector.replayed.output == "42"


def test_a_replay_that_emits_the_same_and_then_throws_differs():
    inspector = ptc.execute("text(1)").inspect()
    assert "boom" in str(replay(inspector, "text(1); throw new Error('boom')")["changes"]["status"])


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_edited_result_of_another_program_is_named():
    inspector = ptc.run(
        "Go.", tools=[stock], model=Script(*map(Script.program, [WRONG, "text(2)"]), "2")
    ).inspect()
    assert replay(inspector, "text(2)", {"1": "{}"}, program=1)["unused"] == [1]
    assert replay(inspector, WRONG, {"1": "{}"}, program=0)["unused"] == []


def test_a_long_result_is_sent_on_demand_and_searched_in_the_kernel():
    inspector = ptc.execute(
        "await tools.stock({sku: 'a'}); await tools.stock({sku: 'big'})", tools=[stock]
    ).inspect()
    small, big = json.loads(inspector.widget.view)["steps"][0]["calls"]
    assert (small["whole"], big["whole"], "the end" in big["result"]) == (True, False, False)
    assert json.loads(ask(inspector, "result", number=2))["notes"].endswith("x the end")
    assert ask(inspector, "search", patterns=["X THE END", "absent"]) == [[2], []]


def test_variables_findings_and_fates_follow_the_replay():
    inspector = ptc.execute(WRONG, tools=[stock]).inspect()
    assert ask(inspector, "fates", number=1, replay=None) == "untouched"
    replay(inspector, "\n" + WRONG.replace("s.units", "s.available_units"))
    checked = ask(inspector, "check", program=0)
    assert [(held["name"], held["line"]) for held in checked["run"]["variables"][0]] == [("s", 2)]
    assert (checked["run"]["findings"], checked["lines"]) == ([], {"1": 2})
    assert ask(inspector, "fates", number=1, replay=0)["available_units"] == "reached"


def test_completion_knows_parameters_and_recorded_fields():
    (tool,) = json.loads(ptc.execute(WRONG, tools=[stock]).inspect().widget.view)["editing"]["tools"]
    assert tool["parameters"] == [{"name": "sku", "type": "string", "description": ""}]
    assert ["bins", "id"] in tool["fields"]


def test_an_inspector_decides_nothing():
    paid = []
    pay = ptc.tool(lambda: paid.append(1), name="pay", allowed_callers=["programmatic"], needs_approval=True)
    run = ptc.execute("await tools.pay()", tools=[pay])
    assert "error" in ask(run.inspect(), "decide", decisions={run.pending[0].id: True})
    assert paid == []


@pytest.mark.parametrize(
    "name", ["completed-hosted", "paused-hosted", "direct", "failed", "imported", "replay"]
)
def test_a_run_of_any_kind_from_the_first_release_opens_with_every_call(name):
    run = ptc.load(Path(__file__).parents[1] / f"api/saved/1/{name}.json")
    inspector = run.inspect()
    rows = [row for step in json.loads(inspector.widget.view)["steps"] for row in step["calls"]]
    assert [(row["number"], row["tool"]) for row in rows] == [(n, c.tool) for n, c in enumerate(run.calls, 1)]
    assert run.to_html(interactive=True).count('"brief"') == len(run.calls)
    assert "changes" in replay(inspector, "text(1)")
    assert inspector.replayed.output == "1"


def test_a_stop_that_arrives_before_its_replay_has_begun_still_stops_it(monkeypatch):
    async def opened():  # As in a kernel, where a replay gets a thread.
        return ptc.execute("text(1)").inspect().widget

    widget, replies, waiting = asyncio.run(opened()), [], []
    widget.send = lambda reply, _: replies.append(reply)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: waiting.append(thread))
        given = {"program": 0, "code": "while (true) {}", "results": {}}
        widget._handle_custom_msg({"id": "1", "kind": "replay", "given": given}, [])
    widget._handle_custom_msg({"id": "2", "kind": "stop", "given": {}}, [])
    waiting[0].run()
    assert replies[-1] == {"id": "1", "error": "It was stopped."}
