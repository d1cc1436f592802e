"""The real `openai` client against a loopback server, on both APIs."""

import json

import openai
import pytest

import ptc_notebook as ptc
from tests.support.server import KEY, Reply, call, message, run_program
from tests.support.shop import payer, stock

GOOD = "const s = await tools.stock({sku: 'dock'});\ntext(s.available_units);"
BAD = "const s = 1;\ns = await tools.stock({sku: 'dock'});"


@pytest.fixture(params=["responses", "chat"])
def api(request):
    return request.param


def last_sent(server):
    body = server.requests[-1]
    last = (body.get("messages") or body["input"])[-1]
    return last.get("output") or last["content"]


def names_offered(body):
    return [tool.get("function", tool)["name"] for tool in body.get("tools", [])]


@pytest.mark.parametrize("stream", [True, False])
def test_a_model_repairs_its_program_and_answers(server, api, stream):
    told = []
    server.will(run_program(BAD), lambda _: told.append(last_sent(server)) or run_program(GOOD), "22 docks.")
    run = ptc.run("Docks?", tools=[stock], model=server.model(api=api, stream=stream))
    assert (run.status, run.answer, run.output, last_sent(server)) == ("completed", "22 docks.", "22", "22")
    assert [program.status for program in run.programs] == ["incomplete", "completed"]
    assert "line 2" in told[0]
    assert "`let`" in told[0]
    assert (run.usage.input_tokens, run.usage.total_tokens, run.usage.turns, run.usage.requests) == (
        300,
        360,
        3,
        3,
    )


def test_program_tools_are_declared_and_direct_tools_offered_beside_them(server, api):
    pay, paid = payer()
    pay = pay.with_options(allowed_callers=["direct"])
    server.will([run_program(GOOD), call("pay", {"order": "A"})], "Done.")
    run = ptc.run("Go.", tools=[stock, pay], model=server.model(api=api))
    assert names_offered(server.requests[0]) == ["run_program", "pay"]
    assert "stock(args: { sku: string })" in json.dumps(server.requests[0])
    assert (run.answer, paid) == ("Done.", ["A"])
    assert {call.tool: call.caller for call in run.calls} == {"stock": "programmatic", "pay": "direct"}


def test_the_direct_route_offers_every_tool_and_no_program(server, api):
    server.will([call("stock", {"sku": "lamp"}), call("stock", {"sku": "dock"})], "25.")
    run = ptc.run("Total?", tools=[stock], model=server.model(api=api), route="direct")
    assert names_offered(server.requests[0]) == ["stock"]
    assert json.loads(last_sent(server)) == {"sku": "dock", "available_units": 22}
    assert (run.answer, run.programs) == ("25.", [])


def test_a_program_can_come_as_a_fenced_block(server, api):
    server.will(f"Here:\n```js\n{GOOD}\n```\nThe output is 99.", "22 docks.")
    run = ptc.run("Docks?", tools=[stock], model=server.model(api=api, programs="text"))
    assert (run.answer, run.programs[0].code, run.output) == ("22 docks.", GOOD, "22")
    assert names_offered(server.requests[0]) == []
    assert "22" in last_sent(server)
    assert "output is 99" not in json.dumps(server.requests[1])


def test_text_is_never_run_by_default(server, api):
    server.will(f"```js\n{GOOD}\n```")
    run = ptc.run("Docks?", tools=[stock], model=server.model(api=api))
    assert (run.status, run.programs) == ("completed", [])
    assert 'programs="text"' in repr(run)


@pytest.mark.parametrize(
    ("reply", "programs"),
    [
        (Reply([call("run_program", '{"code": "await tools.pay({order: \'A\'}); te')], cut_off=True), "tool"),
        (Reply([call("pay", {"order": "A"}), call("pay", '{"ord')], cut_off=True), "tool"),
        (Reply([call("pay", {"order": "A"}), message("And then")], breaks_after=5), "tool"),
        (Reply([message("```js\nawait tools.pay({order: 'A'});\n")], cut_off=True), "text"),
        (Reply([message("```js\nawait tools.pay({order: 'A'});\n")]), "text"),
    ],
)
def test_nothing_of_a_reply_that_was_cut_off_runs_or_goes_back(server, api, reply, programs):
    pay, paid = payer()
    server.will(reply, "Sorry.")
    run = ptc.run("Pay.", tools=[pay], model=server.model(api=api, programs=programs))
    assert (run.status, run.error.kind, paid) == ("failed", "model", [])
    assert "cut off" in run.error.message
    assert run.resume().answer == "Sorry."
    assert server.requests[1] == server.requests[0]


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (call("pay", '{"order": '), "Bad arguments"),
        (call("pey", {"order": "A"}), "Did you mean pay"),
        (call("stock", {"sku": "dock"}), "only be called from a program"),
        (call("run_program", "text(1)"), "Nothing ran"),
    ],
)
def test_a_bad_call_runs_nothing_and_the_model_is_told(server, api, asked, told):
    pay, paid = payer()
    server.will(asked, "Sorry.")
    run = ptc.run("Pay.", tools=[pay, stock], model=server.model(api=api))
    assert (run.answer, paid) == ("Sorry.", [])
    assert [call for call in run.calls if call.started is not None] == []
    assert told in last_sent(server)


def test_a_failed_program_reports_its_output_failed_calls_and_writes(server):
    pay, _ = payer(writes=True)
    code = "text('so far'); await tools.stock({sku: 'x'}); await tools.pay({order: 'A'});\nnull.x"
    server.will(run_program(code), "Sorry.")
    ptc.run("Pay.", tools=[pay, stock], model=server.model())
    for part in ("line 2", "so far", "1 call failed", 'pay({"order":"A"})'):
        assert part in last_sent(server)


def test_the_program_and_the_answer_stream_as_they_are_written(server, api):
    events = []
    server.will(run_program(GOOD), "There are 22 docks in stock.")
    ptc.run("Docks?", tools=[stock], model=server.model(api=api), on_event=events.append)
    for part, whole in (("program", GOOD), ("answer", "There are 22 docks in stock.")):
        pieces = [event.text for event in events if event.kind == "delta" and event.part == part]
        assert ("".join(pieces), len(pieces) > 1) == (whole, True)
    assert [event.kind for event in events if event.kind != "delta"] == [
        *["run_started", "turn_started", "turn_finished", "program_started", "call_started"],
        *["call_finished", "program_finished", "turn_started", "turn_finished", "run_finished"],
    ]


def test_forcing_a_program_holds_for_the_first_turn_only(server, api):
    server.will(run_program(GOOD), "22.")
    ptc.run("Docks?", tools=[stock], model=server.model(api=api), tool_choice="programmatic_tool_calling")
    assert "run_program" in json.dumps(server.requests[0]["tool_choice"])
    assert "tool_choice" not in server.requests[1]


def test_settings_and_instructions_reach_the_server(server, api):
    server.will("Hi.")
    settings = {"temperature": 0, "extra_body": {"top_k": 1}, "extra_headers": {"x-team": "stock"}}
    ptc.run("Hi.", tools=[stock], model=server.model(api=api), instructions="Be brief.", settings=settings)
    body = server.requests[0]
    assert (body["temperature"], body["top_k"], server.headers[0]["x-team"]) == (0, 1, "stock")
    assert "Be brief." in json.dumps(body)


def test_a_model_that_never_answers_meets_max_turns(server):
    server.fallback = lambda _: run_program(BAD)
    run = ptc.run("Docks?", tools=[stock], model=server.model(), limits=ptc.Limits(max_turns=3))
    assert (run.error.kind, len(server.requests)) == ("limit", 3)
    assert "max_turns=3" in run.error.message


def test_usage_that_was_not_reported_is_unknown(server, api):
    server.will(run_program(GOOD), Reply([message("22.")], tokens=None))
    usage = ptc.run("Docks?", tools=[stock], model=server.model("gpt-4o", api=api)).usage
    assert (usage.total_tokens, usage.cost, usage.requests) == (None, None, 2)


def test_cost_is_estimated_only_from_known_prices(server):
    server.fallback = "Hi."
    models = [
        server.model(prices={"input": 2, "output": 10}),
        server.model("gpt-4o"),
        server.model("home-made"),
    ]
    given, listed, unknown = (ptc.run("Hi.", tools=[stock], model=model).usage.cost for model in models)
    assert (given, listed > 0, unknown) == (pytest.approx(0.0004), True, None)


def test_a_name_alone_reads_the_clients_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.will("Hi.")
    assert ptc.run("Hi.", tools=[stock], model="test-model").answer == "Hi."
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_a_client_of_the_users_serves_several_runs(server, api, kind):
    model = ptc.OpenAIModel("test-model", api=api, client=kind(base_url=server.url, api_key=KEY))
    server.will(run_program(GOOD), "22.", "Again.")
    assert [ptc.run("Docks?", tools=[stock], model=model).answer for _ in range(2)] == ["22.", "Again."]
