"""A conversation is one run, in a trace and in an export."""

import json

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export, trace_to
from tests.engine.test_conversations import LINES, by_model, paying
from tests.integrations.export.test_export import pytest_on
from tests.integrations.export.test_export_sources import noted
from tests.integrations.importing.test_traces import Tracing
from tests.support.shop import payer

pytestmark = pytest.mark.filterwarnings("error:on_event raised")


def test_a_trace_has_every_turn_and_tells_the_users_model_from_the_agents():
    on_event = trace_to(tracing := Tracing(), content=True)
    run = ptc.run("Pay.", tools=[payer()[0]], model=paying("local"), user=by_model(), on_event=on_event)
    spans = {
        kind: [s for s in tracing.spans() if s.attributes["ptc.kind"] == kind]
        for kind in ("run", "turn", "user")
    }
    assert [len(each) for each in spans.values()] == [1, len(run.record.turns), 3]
    sent = json.loads(spans["turn"][-1].attributes["gen_ai.input.messages"])
    assert [message["parts"][0]["content"] for message in sent if message["role"] == "user"] == [
        "Pay.",
        *LINES,
    ]
    assert {span.attributes["gen_ai.agent.name"] for span in spans["user"]} == {"user"}
    assert LINES[0] in spans["user"][0].attributes["gen_ai.output.messages"]


def test_a_trace_holds_no_spoken_turn_unasked():
    on_event = trace_to(tracing := Tracing())
    ptc.run("Pay.", tools=[payer()[0]], model=paying("local"), user=by_model(), on_event=on_event)
    assert not any(LINES[0] in span.to_json() for span in tracing.spans())


def test_its_notebook_can_ask_again_and_its_test_passes(tmp_path):
    run = ptc.run("Pay.", tools=[payer()[0]], model=paying("local"), user=by_model())
    *_, lines, ask = ("".join(cell["source"]) for cell in json.loads(export(run, "notebook"))["cells"])
    assert lines == f"lines = {json.dumps(LINES)}" and "--user lines" in ask
    assert "user, whose turns" in noted(run)[1]
    export(run, path=tmp_path / "test_paying.py")
    assert "2 passed" in pytest_on(tmp_path)


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_its_trace_is_imported_with_each_turn_once(route):
    on_event = trace_to(tracing := Tracing(), content=True)
    run = ptc.run("Pay.", tools=[payer()[0]], model=paying(route), route=route, user=LINES, on_event=on_event)
    assert ptc.interop.import_run(tracing.spans()).messages == run.messages
