"""The table of what a caller receives when a call does not succeed, on every route."""

import asyncio
import json

import pytest

import ptc_notebook as ptc
from tests.support.shop import BOTH, Stock, scripted


@pytest.fixture(params=["local", "hosted", "direct"])
def call_once(request):
    def call_once(function, **options):
        tool = ptc.tool(function, name="get", allowed_callers=BOTH, **options)
        model = scripted("text(await tools.get({}))")
        if request.param == "direct":
            model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("get", {})), lambda seen: seen[-1])
        return ptc.run("Go.", tools=[tool], model=model, route=request.param)

    return call_once


def broken() -> Stock:
    raise KeyError("dock")


def received(run):
    return json.loads(run.answer), run.calls[0].status


def test_a_tool_error_is_a_value(call_once):
    def refuses() -> Stock:
        raise ptc.ToolError("no such SKU")

    assert received(call_once(refuses)) == ({"error": "no such SKU"}, "error")


def test_a_timeout_says_that_the_call_may_still_complete(call_once):
    async def hangs() -> Stock:
        await asyncio.Event().wait()

    value, status = received(call_once(hangs, timeout=0.01))
    assert ("may still complete" in value["error"], status) == (True, "unknown")


def test_a_failure_function_gives_the_value(call_once):
    run = call_once(broken, failure_error_function=lambda error: Stock(sku=error.args[0], available_units=0))
    assert received(run) == ({"sku": "dock", "available_units": 0}, "error")


def test_the_value_of_a_failure_function_must_fit_the_schema(call_once):
    run = call_once(broken, failure_error_function=lambda error: {"sku": "dock"})
    assert (run.status, run.error.kind) == ("failed", "tool")
    assert "available_units is required" in run.error.message


def test_an_exception_without_a_strict_schema_is_a_value(call_once):
    def untyped():
        raise KeyError("dock")

    assert received(call_once(untyped)) == ({"error": "KeyError: 'dock'"}, "error")


def test_an_exception_under_a_strict_schema_ends_the_run_unless_the_call_is_direct(call_once):
    run = call_once(broken)
    if run.route == "direct":
        assert received(run) == ({"error": "KeyError: 'dock'"}, "error")
        return
    assert (run.status, run.error.kind, run.calls[0].status) == ("failed", "tool", "error")
    assert 'raise KeyError("dock")' in run.error.message
    assert "lifecycle" not in run.error.message
    with pytest.raises(ptc.RunError) as raised:
        run.raise_for_status()
    assert isinstance(raised.value.__cause__, KeyError)


def test_an_input_guardrail_stops_the_call(call_once):
    def closed(call):
        raise ptc.ToolError(f"{call.tool} is closed")

    run = call_once(broken, tool_input_guardrails=[closed])
    assert received(run) == ({"error": "get is closed"}, "rejected")
    assert run.calls[0].started is None


def test_an_output_guardrail_withholds_the_result_from_the_record_too(call_once, tmp_path):
    async def no_secrets(call, result):
        if "token" in result:
            raise ptc.ToolError("withheld")

    run = call_once(lambda: {"token": "hunter2"}, tool_output_guardrails=[no_secrets])
    assert received(run) == ({"error": "withheld"}, "rejected")
    run.save(tmp_path / "run.json")
    assert "hunter2" not in (tmp_path / "run.json").read_text()


def test_a_guardrail_that_breaks_fails_closed(call_once):
    run = call_once(lambda: "ran", tool_input_guardrails=[lambda call: 1 / 0])
    assert (run.status, run.calls[0].started) == ("failed", None)
    assert "ZeroDivisionError" in run.error.message


def test_a_guardrail_that_returns_false_does_not_let_the_call_through(call_once):
    run = call_once(lambda: "ran", tool_input_guardrails=[lambda call: False])
    assert (run.status, run.calls[0].started) == ("failed", None)
    assert "raising ptc.ToolError" in run.error.message


def test_an_exception_under_a_schema_that_is_not_strict_is_a_value(call_once):
    run = call_once(broken, output_json_schema={"type": "object", "properties": {"sku": {}}})
    assert received(run) == ({"error": "KeyError: 'dock'"}, "error")


@pytest.mark.parametrize(("annotation", "value"), [(Stock, {}), (list[int], ["a"]), (None, object())])
def test_a_write_whose_result_is_refused_says_that_it_ran(call_once, annotation, value):
    def pay() -> annotation:
        return value

    run = call_once(pay, writes=True)
    assert "get ran, and its write counts as made" in (run.error.message if run.error else run.answer)
    assert [write.tool for write in run.record.writes] == ["get"]


def test_a_write_whose_result_is_refused_is_not_repeated_unasked():
    @ptc.tool(writes=True, allowed_callers=BOTH)
    def pay() -> int:
        return "paid"

    run = ptc.execute("await tools.pay(); await tools.pay();", tools=[pay])
    assert [(call.status, call.reason) for call in run.calls] == [("error", None), ("pending", "repeat")]


def test_the_cause_of_an_exception_is_shown_to_the_user_and_not_to_the_caller():
    def look_up() -> str:
        try:
            return {}["sku"]
        except KeyError as cause:
            raise RuntimeError("the lookup failed") from cause

    run = ptc.execute("text(await tools.look_up())", tools=[look_up])
    assert "Caused by KeyError: 'sku'" in run.calls[0].detail and 'return {}["sku"]' in run.calls[0].detail
    assert ("Caused by KeyError" in run.to_html(), "KeyError" in run.output) == (True, False)
