import json
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import import_runs, recorded_tools
from tests.forecast.logs import WORDS, Talk, fan_out, ids, independent, log_of, single
from tests.support.errors import refused
from tests.support.server import Reply, call, message, run_program

RULES = "Follow the shop's rules. " * 160


def with_usage(log, model="gpt-4o", tokens=1000, cached=0):
    """Return the log as requests with their responses, each of which used the same tokens."""
    usage = {
        "prompt_tokens": tokens,
        "completion_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return [
        {
            "request": {"model": model, "messages": entry["history"][:n]},
            "response": {"choices": [{"message": said}], "usage": usage},
        }
        for entry in log
        for n, said in enumerate(entry["history"])
        if said["role"] == "assistant"
    ]


def test_a_saved_request_saves_its_whole_input_less_the_prompt_on_the_rest():
    log, planted = log_of(fan_out)
    forecast = ptc.forecast(with_usage(log))
    assert (forecast.requests, forecast.input_tokens) == (planted + 24, 1000 * (planted + 24))
    assert forecast.prompt_overhead > 0 and forecast.prompt_overhead % 24 == 0
    assert forecast.tokens_saved == 1000 * planted - forecast.prompt_overhead
    assert forecast.worthwhile and "up to" in repr(forecast) and "estimates" not in repr(forecast)
    assert "tokens are estimates" in repr(ptc.forecast(log))


def test_cached_input_is_priced_as_cached():
    log, planted = log_of(fan_out)
    model = ptc.OpenAIModel("ours", prices={"input": 10, "cached": 1, "output": 40})
    plain, cached = (ptc.forecast(with_usage(log, cached=n), model=model) for n in (0, 900))
    assert plain.cost_saved == pytest.approx(plain.tokens_saved * 10 / 1e6)
    assert cached.cost_saved == pytest.approx((planted * (100 * 10 + 900) - cached.prompt_overhead) / 1e6)


def test_the_logged_model_is_priced_unless_nobody_lists_it():
    log, _ = log_of(fan_out, 3)
    assert ptc.forecast(with_usage(log)).cost_saved > 0
    assert ptc.forecast(with_usage(log, "our-own-model")).cost_saved is None


def test_a_log_of_single_calls_is_not_worthwhile():
    forecast = ptc.forecast(log_of(single)[0])
    assert (forecast.requests_saved, forecast.worthwhile, forecast.callers) == (
        0,
        False,
        {"get_stock": "direct"},
    )
    assert forecast.tokens_saved == -forecast.prompt_overhead < 0
    assert "Programs would not pay" in repr(forecast).splitlines()[0]


def test_a_saving_under_five_percent_is_not_worthwhile():
    forecast = ptc.forecast(with_usage(log_of(fan_out, 2)[0] + log_of(single, 100)[0], tokens=20_000))
    assert 0 < forecast.tokens_saved < 0.05 * forecast.input_tokens and not forecast.worthwhile
    assert "Programs would not pay" in repr(forecast)


def test_a_log_with_no_calls_saves_nothing():
    forecast = ptc.forecast(Talk("Hello.").reply().messages)
    assert (forecast.requests, forecast.requests_saved, forecast.tools) == (1, 0, [])
    assert "save no request" in forecast._repr_html_()


def test_each_tool_gets_its_callers_and_a_shape_where_a_program_needs_one():
    def write(chance):
        talk, saved = fan_out(chance)
        talk.reply(then="Cancel it.").call("cancel_order", {"ok": True}, id="O-1")
        for _ in range(12):
            talk.reply(then="And now?").call("get_customer", {"tier": "red", "orders": []}, customer_id="C-1")
        return talk.reply(then="Time?").call("get_time", {"hour": 9}), saved

    forecast = ptc.forecast(with_usage(log_of(write, 4)[0], tokens=50_000))
    wanted = {
        "get_customer": "both",
        "get_order": "programmatic",
        "cancel_order": "direct",
        "get_time": "direct",
    }
    tools = {tool.name: tool for tool in forecast.tools}
    assert forecast.callers == wanted
    assert tools["get_customer"].allowed_callers == ["direct", "programmatic"]
    assert tools["get_order"].allowed_callers == ["programmatic"]
    assert "orders" in tools["get_customer"].output_schema["properties"]
    assert ptc.forecast(log_of(independent, 3)[0]).tools[0].output_schema is None


def test_a_tool_that_costs_more_than_it_saves_stays_direct_and_saves_no_token():
    def rare(chance):
        fields = {
            f"the_{one}_of_the_{other}": [1] if one < other else "x" for one in WORDS for other in WORDS[:3]
        }
        (key,) = ids(chance, "K", 1)
        return Talk("Audit.").call("get_audit", fields | {"key": key}).call("get_entry", {}, key=key), 1

    log, planted = log_of(fan_out, 30)
    forecast = ptc.forecast(with_usage(log + log_of(rare, 2)[0]))
    assert (forecast.requests_saved, forecast.callers["get_audit"]) == (planted + 2, "direct")
    assert forecast.tokens_saved == 1000 * planted - forecast.prompt_overhead
    assert "leave out 2 requests" in repr(forecast)


def test_writes_are_named_or_marked_or_else_guessed_aloud():
    def get_customer(customer_id: str) -> dict:
        raise AssertionError("A forecast calls no tool.")

    def get_order(order_id: str) -> dict:
        raise AssertionError("A forecast calls no tool.")

    log, planted = log_of(fan_out, 3)
    renamed = json.loads(json.dumps(log).replace("get_order", "update_order"))
    guessed = ptc.forecast(renamed)
    assert guessed.requests_saved == 0 and "guessed from names: update_order" in repr(guessed)
    assert ptc.forecast(renamed, tools=recorded_tools(import_runs(renamed))).requests_saved == 0
    assert ptc.forecast(renamed, writes=[]).requests_saved == planted
    read = ptc.tool(get_order, name="update_order", writes=False)
    assert ptc.forecast(renamed, tools=[get_customer, read]).requests_saved == planted
    assert ptc.forecast(log, tools=[get_customer, ptc.tool(get_order, writes=True)]).requests_saved == 0
    named = ptc.forecast(log, tools=[get_customer, get_order], writes=["*_order", "get_odrer"])
    assert named.requests_saved == 0 and "guessed" not in repr(named) and "matches get_odrer" in repr(named)
    assert [tool.spec.writes for tool in named.tools] == [False, True]


def test_a_mistake_is_named():
    log, _ = log_of(single, 1)
    with refused("bad-writes"):
        ptc.forecast(log, writes=True)
    with refused("bad-model"):
        ptc.forecast(log, model=5)
    with refused("empty-log"):
        ptc.forecast([])
    with refused("no-requests"):
        ptc.forecast(ptc.execute("text(1)"))


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_the_forecast_is_within_a_tenth_of_what_a_study_then_measures(server, api):
    """A scripted loopback model counts four bytes of each request as a token."""
    logged = import_runs(log_of(fan_out, 8)[0])
    program = None

    def next_item(body):
        customer = re.search(r"C-\d+", json.dumps(items := body.get("input") or body["messages"]))[0]
        seen = [i.get("output") or i["content"] for i in items if "output" in i or "tool_call_id" in i]
        if "run_program" in json.dumps(body["tools"]):
            code = f"const inputs = {json.dumps({'customer_id': customer})};\n{program}"
            return message("Done.") if seen else run_program(code)
        if not seen:
            return call("get_customer", {"customer_id": customer})
        left = json.loads(seen[0])["orders"][len(seen) - 1 :]
        return call("get_order", {"order_id": left[0]}) if left else message("Done.")

    server.fallback = lambda body: Reply([next_item(body)], (len(json.dumps(body)) // 4, 10))
    options, tools = {"model": server.model(api=api), "instructions": RULES}, recorded_tools(logged)
    forecast = ptc.forecast(
        [ptc.run(run.record.setup.prompt, tools=tools, route="direct", **options) for run in logged]
    )
    program = forecast.chains[0].program
    cases = [ptc.Case.from_run(run, "Done") for run in forecast.runs]
    report = ptc.compare(cases, tools=forecast.tools, progress=False, **options)
    direct, local = ([report.run(n, arm).usage for n in range(1, 9)] for arm in ("direct", "local"))
    pairs = list(zip(direct, local, strict=True))
    assert forecast.requests_saved == sum(a.requests - b.requests for a, b in pairs)
    assert forecast.tokens_saved == pytest.approx(sum(a.input_tokens - b.input_tokens for a, b in pairs), 0.1)


@pytest.mark.parametrize("least", [2**53, 2**63, 2**70])
@pytest.mark.parametrize("passed_as", [int, str])
def test_ids_that_javascript_would_round_pass_through_a_program_as_text(least, passed_as):
    def write(chance):
        customer, *orders = (least + n for n in chance.sample(range(10**6), 4))
        talk = Talk(f"What has {customer} ordered?").call("get_customer", {"orders": orders}, id=customer)
        for order in orders:
            talk.call("get_order", {"late": False}, id=passed_as(order))
        known[customer] = orders
        return talk, 3

    def get_customer(id: int) -> dict:
        return {"orders": known[id]}

    def get_order(id: passed_as) -> dict:
        return {"late": not any(int(id) in orders for orders in known.values())}

    known = {}
    log, planted = log_of(write, 4)
    for tools in (None, [get_customer, get_order]):
        forecast = ptc.forecast(log, tools=tools)
        (chain,) = forecast.chains
        assert (forecast.requests_saved, chain.verified) == (planted, 4)
        run = ptc.execute(chain.program, tools=forecast.tools, inputs=chain.inputs)
        assert json.loads(run.output)["orders"] == [{"late": False}] * 3
