import openai
import pytest

import ptc_notebook as ptc
from tests.support.server import (
    KEY,
    ModelServer,
    Raw,
    call,
    error,
    message,
    program,
    program_output,
    run_program,
)
from tests.support.shop import payer, stock


@pytest.mark.parametrize("route", ["local", "direct"])
def test_429_and_5xx_are_retried_and_counted(server, waits, route):
    server.will(error(429, retry_after="7"), error(503), "Hi.")
    run = ptc.run("Hi.", tools=[stock], model=server.model(), route=route)
    assert (run.answer, run.usage.retries, len(server.requests), waits[0]) == ("Hi.", 2, 3, 7)


def test_retries_are_bounded(server, waits):
    server.fallback = error(500)
    run = ptc.run("Hi.", tools=[stock], model=server.model())
    assert (run.error.kind, run.usage.retries, len(server.requests)) == ("model", 3, 4)


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(400), "settings"),
        (error(401, f"Incorrect key {KEY}"), "OPENAI_API_KEY"),
        (error(404), 'api="chat"'),
        (error(400, code="model_not_found"), "name of the model"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(429, retry_after="3600"), "3600 s"),
        (Raw({"hello": "world"}), "base_url"),
    ],
)
def test_what_a_retry_cannot_mend_fails_at_once_with_its_fix(server, reply, fix):
    server.will(reply)
    run = ptc.run("Hi.", tools=[stock], model=server.model())
    assert (run.error.kind, len(server.requests)) == ("model", 1)
    assert fix in run.error.message
    assert KEY not in run.error.message


def test_a_server_that_is_down_is_named(waits):
    gone = ModelServer()
    gone.close()
    run = ptc.run("Hi.", tools=[stock], model=gone.model())
    assert "Could not connect to 127.0.0.1" in run.error.message
    assert run.usage.retries == 3
    with pytest.raises(ptc.RunError) as raised:
        run.raise_for_status()
    assert isinstance(raised.value.__cause__, openai.APIConnectionError)


@pytest.mark.parametrize("kind", [None, openai.OpenAI, openai.AsyncOpenAI])
def test_the_hosted_route_never_retries_nor_lets_a_client_retry(server, kind):
    client = kind and kind(base_url=server.url, api_key=KEY, max_retries=5)
    server.fallback = error(500)
    model = ptc.OpenAIModel("test-model", client=client) if client else server.model()
    run = ptc.run("Hi.", tools=[stock], model=model, route="hosted")
    assert (run.status, len(server.requests), run.usage.retries) == ("failed", 1, 0)
    assert client is None or client.max_retries == 5


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_a_run_that_failed_on_a_request_resumes_without_running_a_tool_again(server, tmp_path, route):
    pay, paid = payer()
    code = "text(await tools.pay({order: 'A'}))"
    opening = {
        "local": run_program(code),
        "hosted": [program(code), call("pay", {"order": "A"}, program="call_p")],
        "direct": call("pay", {"order": "A"}),
    }
    closing = [*([program_output("paid A")] if route == "hosted" else []), message("Paid.")]
    server.will(opening[route], error(500), closing)
    ptc.run("Pay.", tools=[pay], model=server.model(max_retries=0), route=route).save(tmp_path / "run.json")
    done = ptc.load(tmp_path / "run.json").resume(tools=[pay], model=server.model())
    assert (done.status, done.answer, paid) == ("completed", "Paid.", ["A"])
    assert server.requests[2] == server.requests[1]


@pytest.mark.parametrize(
    "code",
    [
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "api_key_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "usage_limit_exceeded",
    ],
)
@pytest.mark.parametrize("in_stream", [False, True])
def test_spent_credit_is_an_outage_and_is_never_retried(server, code, in_stream):
    event = {"type": "error", "code": code, "message": "No more."}
    server.fallback = Raw([event]) if in_stream else error(429, code=code, x_should_retry="true")
    failure = ptc.run("Hi.", tools=[stock], model=server.model()).error
    assert (len(server.requests), failure.transient, "Add credit" in failure.message) == (1, True, True)


def test_a_sign_in_page_that_comes_with_a_200_is_named(server):
    server.will(Raw(b"<html><h1>Sign <b>in</b></h1></html>", headers={"content-type": "text/html"}))
    assert 'an HTML page, "Sign in"' in ptc.run("Hi.", tools=[stock], model=server.model()).error.message


def test_text_settings_leave_the_answers_format_in_place():
    record = ptc.run("Hi.", tools=[stock], model=ptc.ScriptedModel("Hi.")).record
    settings = {"text": {"verbosity": "low"}}
    request = ptc.Model.Request(items=[], output_schema={"type": "object"}, settings=settings, record=record)
    text = ptc.OpenAIModel("gpt-5.6").request_body(request)["text"]
    assert (text["verbosity"], text["format"]["schema"]) == ("low", {"type": "object"})


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize(
    ("reply", "is_outage"),
    [
        (Raw(b"<html><title>Sign in</title></html>", headers={"content-type": "text/html"}), True),
        (Raw(b""), True),
        (Raw({"hello": "world"}), True),
        (Raw(b"", 302), True),
        *((error(status), True) for status in (405, 407, 410, 424, 499)),
        (error(400, "API key not valid. Please pass a valid API key."), True),
        (error(400, "Your credit balance is too low to access the API."), True),
        (error(400, "Model is not loaded"), True),
        (error(400, code="model_not_found"), True),
        (error(400, "Invalid schema for function 'stock'."), False),
        (error(413), False),
        (error(422), False),
    ],
)
def test_only_a_refusal_of_what_was_asked_counts_against_the_set_up(server, api, reply, is_outage):
    server.will(reply)
    run = ptc.run("Hi.", tools=[stock], model=server.model(api=api))
    assert (run.error.transient, len(server.requests)) == (is_outage, 1)
