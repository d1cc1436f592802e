"""One suite for the real `openai`, `anthropic` and `google-genai` clients, each against a strict server."""

import asyncio
import contextlib
import dataclasses
import json
import pickle
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.models.asking import ask
from ptc_notebook.models.base import Request
from ptc_notebook.models.restoring import model_from_info
from tests.support.provider_servers import SERVERS
from tests.support.server import HANG, KEY, Raw, Reply, call, error, message, run_program, thinking
from tests.support.shop import BOTH, payer, stock

GOOD = "const s = await tools.stock({sku: 'dock'});\ntext(s.available_units);"
PICTURE = "iVBORw0KGgo="
streaming = pytest.mark.parametrize("stream", [True, False])


def sent(provider):
    return json.dumps(provider.requests[-1])


@streaming
def test_a_model_thinks_repairs_its_program_and_answers(provider, stream):
    provider.will(
        [thinking("First try."), message("One moment."), run_program("null.x")],
        [thinking(""), run_program(GOOD)],
        Reply([thinking("That is all."), message("22 docks.")], cached=60),
    )
    model, settings = provider.model(stream=stream), {"max_tokens": 1000}
    run = ptc.run("Docks?", tools=[stock], model=model, instructions="Be brief.", settings=settings)
    assert bool(provider.requests[0].get("stream", stream)) == stream
    assert (run.error, run.answer, run.output) == (None, "22 docks.", "22")
    assert "Be brief." in sent(provider)
    usage = run.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens, usage.turns) == (300, 60, 360, 3)
    assert run.record.turns[-1].tokens.cached_tokens == 60
    whole, _, partly_cached = (turn.tokens.cost for turn in run.record.turns)
    assert 0 < partly_cached < whole


def test_the_answer_and_the_program_stream_and_the_thinking_does_not(provider):
    events = []
    provider.will([thinking("Hmm."), run_program(GOOD)], "There are 22 docks in stock.")
    ptc.run("Docks?", tools=[stock], model=provider.model(), on_event=events.append)
    program, answer = (
        [e.text for e in events if e.kind == "delta" and e.part == p] for p in ("program", "answer")
    )
    assert ("".join(program), "".join(answer), len(answer) > 1) == (
        GOOD,
        "There are 22 docks in stock.",
        True,
    )


@streaming
def test_direct_calls_run_together_and_an_empty_result_is_no_empty_message(provider, stream):
    def note(text: str) -> str:
        return ""

    provider.will(
        [thinking("Both."), message("\n\n"), call("stock", {"sku": "lamp"}), call("note", {"text": "é"})],
        "3.",
    )
    run = ptc.run("Lamps?", tools=[stock, note], model=provider.model(stream=stream), route="direct")
    assert (run.error, [call.arguments for call in run.calls]) == (None, [{"sku": "lamp"}, {"text": "é"}])
    assert "available_units" in sent(provider)


def test_a_program_can_come_as_text_after_thinking_in_the_text(provider):
    provider.will(f"<think>\n```js\ntext('draft')\n```\n</think>\n```js\n{GOOD}\n```\nIt is 99.", "22.")
    run = ptc.run("Docks?", tools=[stock], model=provider.model(programs="text"))
    assert (run.error, [program.code for program in run.programs]) == (None, [GOOD])
    assert "draft" not in sent(provider)
    assert "It is 99" not in sent(provider)


@streaming
def test_thinking_goes_back_unchanged_after_save_and_load(provider, stream, tmp_path):
    pay, paid = payer(needs_approval=True)
    provider.will([thinking(" Pay  it. 🙂\n"), run_program("text(await tools.pay({order: 'A'}))")], "Paid.")
    ptc.run("Pay.", tools=[pay], model=provider.model(stream=stream)).save(tmp_path / "run.json")
    saved = (tmp_path / "run.json").read_text()
    assert KEY not in saved
    assert "127.0.0.1" not in saved
    done = ptc.load(tmp_path / "run.json").resume(True, tools=[pay], model=provider.model(stream=stream))
    assert (done.error, done.answer, paid) == (None, "Paid.", ["A"])


def test_the_server_refuses_a_conversation_whose_thinking_was_lost(provider, tmp_path):
    pay, _ = payer(needs_approval=True)
    thought = thinking("Pay it.")
    provider.will([thought, call("pay", {"order": "A"})], "Paid.")
    paused = ptc.run("Pay.", tools=[pay], model=provider.model())
    provider.thinking_of = dict.fromkeys(provider.thinking_of, thinking("Something else."))
    assert "answered 400" in paused.resume(True).error.message


@pytest.mark.parametrize(
    "items",
    [
        [{"role": "user", "content": "Hi."}, {"type": "function_call_output", "call_id": "x", "output": "1"}],
        [{"role": "user", "content": "Hi."}, call("stock", {}), {"role": "user", "content": "Well?"}],
    ],
    ids=["a result without its call", "a call without its result"],
)
def test_the_server_refuses_a_broken_conversation(provider, items):
    provider.fallback = "Fine."
    record = ptc.run("Hi.", tools=[stock], model=provider.model()).record
    response = asyncio.run(ask(provider.model(), Request(items=items, record=record)))
    assert "answered 400" in response.error.message


def test_a_cassette_plays_with_no_request(provider, tmp_path):
    provider.will([thinking("Look."), run_program(GOOD)], "22.")
    first, again = (
        ptc.run("Docks?", tools=[stock], model=provider.model(), cassette=tmp_path / "c.json")
        for _ in range(2)
    )
    assert (again.answer, again.usage, len(provider.requests)) == ("22.", first.usage, 2)


@pytest.mark.parametrize("then", SERVERS)
def test_any_model_continues_the_conversation_of_any_other(provider, then):
    provider.will([thinking("Look."), run_program(GOOD)], [thinking("Done."), message("22 docks.")])
    first = ptc.run("Docks?", tools=[stock], model=provider.model())
    with contextlib.closing(SERVERS[then]()) as other:
        other.thinking_of = provider.thinking_of if type(other) is type(provider) else {}
        other.will("Yes.")
        assert ptc.run("Sure?", after=first, model=other.model()).error is None
        assert "22 docks." in sent(other)


def test_a_programs_picture_reaches_the_model(provider):
    provider.will(run_program(f"text('Chart'); image('data:image/png;base64,{PICTURE}')"), "Nice.")
    run = ptc.run("Draw.", tools=[stock], model=provider.model())
    assert (run.error, sent(provider).count(PICTURE)) == (None, 2)  # In the program, and as a picture.
    assert "Chart" in sent(provider)


def test_a_prompt_may_be_messages_with_a_picture(provider):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}
    prompt = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [picture]},
        {"role": "assistant", "content": "A shelf."},
        {"role": "user", "content": "How many docks?"},
    ]
    provider.will("22.")
    assert ptc.run(prompt, tools=[stock], model=provider.model()).error is None
    assert all(said in sent(provider) for said in ("Be brief.", PICTURE, "A shelf.", "How many docks?"))


def test_custom_and_deferred_tools_work(provider):
    heard = []

    def run_sql(query: str) -> str:
        heard.append(query)
        return "1 row"

    tools = [ptc.custom_tool(run_sql), stock.with_options(defer_loading=True, allowed_callers=BOTH)]
    provider.will(
        call("search_tools", {"query": "stock"}),
        [call("stock", {"sku": "dock"}), call("run_sql", {"input": "select 1"})],
        "Done.",
    )
    run = ptc.run("Go.", tools=tools, model=provider.model(), route="direct")
    assert (run.error, heard, [call.status for call in run.calls]) == (None, ["select 1"], ["ok", "ok"])
    assert ['"sku"' in json.dumps(body["tools"]) for body in provider.requests] == [False, True, True]


def test_a_forced_program_is_forced_on_the_first_turn_only(provider):
    provider.will(run_program(GOOD), "22.")
    ptc.run("Docks?", tools=[stock], model=provider.model(), tool_choice="programmatic_tool_calling")
    first, second = (
        json.dumps(body.get("tool_choice") or body.get("toolConfig")) for body in provider.requests
    )
    assert re.search("run_program|any", first, re.IGNORECASE)
    assert not re.search("run_program|any", second, re.IGNORECASE)


@pytest.mark.parametrize("how", [{"cut_off": True}, {"breaks_after": 4}])
def test_a_reply_that_was_cut_off_is_marked_kept_and_never_run(provider, how):
    pay, paid = payer()
    provider.will(
        Reply([message("There are 22 docks, and so I"), call("pay", {"order": "A"})], **how), "Sorry."
    )
    run = ptc.run("Pay.", tools=[pay], model=provider.model())
    assert (run.answer, run.error.cut_off, run.error.transient) == (None, True, "breaks_after" in how)
    assert "There are 22" in json.dumps(run.record.turns[-1].items)
    assert (run.resume().answer, paid) == ("Sorry.", [])
    assert provider.requests[1] == provider.requests[0]


def test_each_retry_is_ours_and_is_announced_with_its_wait(provider, waits):
    events = []
    provider.will(error(429, retry_after="7"), error(503), "Hi.")
    run = ptc.run("Hi.", tools=[stock], model=provider.model(), on_event=events.append)
    assert (run.answer, run.usage.retries, len(provider.requests), waits[0]) == ("Hi.", 2, 3, 7)
    assert [event.wait for event in events if event.kind == "retry"] == waits


@pytest.mark.parametrize(
    ("status", "transient"), [(400, False), (401, True), (402, True), (404, True), (529, True)]
)
def test_a_failure_says_whether_it_may_pass_and_holds_no_key(provider, status, transient, tmp_path):
    provider.fallback = error(status, f"Trouble with {KEY}")
    ptc.run("Hi.", tools=[stock], model=provider.model(max_retries=0)).save(tmp_path / "run.json")
    failure = ptc.load(tmp_path / "run.json").error
    assert (failure.kind, failure.transient, len(provider.requests)) == ("model", transient, 1)
    assert f"answered {status}: Trouble with [redacted]. " in failure.message


def test_a_server_that_hangs_meets_the_timeout_and_gets_one_more_chance(provider, waits):
    provider.fallback = HANG
    run = ptc.run("Hi.", tools=[stock], model=provider.model(timeout=0.2))
    assert (run.error.transient, run.usage.retries) == (True, 1)
    assert "did not answer within 0.2 s" in run.error.message


def test_a_connection_that_drops_is_tried_again(provider, waits):
    provider.fallback = Raw([b"data"], headers={"content-length": "99", "connection": "close"})
    run = ptc.run("Hi.", tools=[stock], model=provider.model(max_retries=1))
    assert (run.error.transient, run.usage.retries, "broke" in run.error.message) == (True, 1, True)


def test_a_server_that_is_down_is_named(provider):
    provider.close()
    failure = ptc.run("Hi.", tools=[stock], model=provider.model(max_retries=0)).error
    assert (failure.message.startswith("Could not connect to 127.0.0.1"), failure.transient) == (True, True)


def test_runs_share_a_connection_and_a_model_outlives_its_event_loops(provider):
    provider.fallback = "Hi."
    model = provider.model(max_retries=0)
    assert [ptc.run("Hi.", tools=[stock], model=provider.model()).answer for _ in range(3)] == ["Hi."] * 3
    assert len(provider.connections) <= 2  # The first may idle out while the price list loads.
    assert [asyncio.run(ptc.arun("Hi.", tools=[stock], model=model)).answer for _ in range(2)] == ["Hi."] * 2
    assert ptc.run("Hi.", tools=[stock], model=pickle.loads(pickle.dumps(model))).answer == "Hi."


@streaming
def test_a_response_has_the_name_that_the_server_reported(provider, stream):
    provider.reported_model = "snapshot-2"
    provider.will("Hi.")
    model, settings = provider.model(stream=stream), {"max_tokens": 1000}
    request = Request(items=[{"role": "user", "content": "Hi."}], settings=settings, record=None)
    model.check()
    assert asyncio.run(ask(model, request)).model == "snapshot-2"


def test_a_renamed_model_reaches_the_same_server_with_the_same_key(provider):
    provider.will("Hi.")
    model = provider.model(prices={"input": 1, "output": 1}, max_retries=0)
    other = model.renamed(f"{model.name}-b")
    assert ptc.run("Hi.", tools=[stock], model=other).record.setup.model.name == f"{model.name}-b"
    assert KEY in str(provider.headers[0])
    assert (other.prices, other.max_retries, model.info.name) == (None, 0, model.name)


def test_a_request_body_is_what_is_sent_and_needs_no_key_or_server(provider):
    provider.will("Hi.")
    tool = {"type": "function", "name": "f", "description": "F.", "parameters": {"type": "object"}}
    request = Request(
        items=[{"role": "user", "content": "Hi."}],
        instructions="Be brief.",
        tools=[tool],
        settings={"max_tokens": 500, "extra_headers": {"x-key": "not-in-the-body"}},
        record=None,
    )
    model = provider.model()
    body = model_from_info(dataclasses.replace(model.info, own_endpoint=False)).request_body(request)
    assert provider.requests == []
    assert asyncio.run(ask(model, request)).error is None
    assert provider.requests == [body]


PAGE = b"<!DOCTYPE html><html><head><title>502 Bad\n Gateway &amp; more</title></head><body>x</body></html>"


def test_a_proxys_page_gives_its_status_and_title(provider):
    provider.fallback = Raw(PAGE, 502, {"content-type": "text/html"})
    message = ptc.run("Hi.", tools=[stock], model=provider.model(max_retries=0)).error.message
    assert ('502: an HTML page, "502 Bad Gateway & more"' in message, "<" in message) == (True, False)


@pytest.mark.parametrize(
    ("reply", "requests"),
    [(error(409), 2), (error(400, x_should_retry="true"), 2), (error(503, x_should_retry="false"), 1)],
)
def test_a_conflict_is_retried_and_the_servers_own_word_is_obeyed(provider, waits, reply, requests):
    provider.will(reply, "Hi.")
    ptc.run("Hi.", tools=[stock], model=provider.model())
    assert len(provider.requests) == requests


@pytest.mark.filterwarnings("ignore:The `extra_body` setting is not supported")
def test_credentials_that_a_server_echoes_are_never_saved(provider, tmp_path):
    header, field = f"hdr-{id(provider)}-canary", f"body-{id(provider)}-canary"
    provider.fallback = error(400, f"Saw {header} and {field}")
    settings = {"extra_headers": {"x-gateway": header}, "extra_body": {"api_key": field}}
    run = ptc.run("Hi.", tools=[stock], model=provider.model(), settings=settings)
    assert "Saw [redacted] and [redacted]" in run.error.message
    run.save(tmp_path / "run.json")
    assert "canary" not in (tmp_path / "run.json").read_text()
