"""A user's own subclass of `ptc.Model`."""

import asyncio

import httpx2
import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import error
from tests.support.shop import payer, stock


class Replying(ptc.Model):
    """It gives each reply in turn, or raises it."""

    def __init__(self, *replies, **options):
        self.replies, self.requests = list(replies), []
        vars(self).update(options)

    async def respond(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply


def test_it_gets_messages_and_tools_and_its_calls_run():
    program = ptc.Model.Response(
        calls=[("run_program", {"code": "text((await tools.stock({sku: 'dock'})).available_units)"})],
        input_tokens=100,
        output_tokens=20,
    )
    answer = ptc.Model.Response("22.", input_tokens=150, output_tokens=5)
    model = Replying(program, answer, prices={"input": 2, "output": 10})
    run = ptc.run("Docks?", tools=[stock], model=model, instructions="Be brief.", settings={"seed": 1})
    assert (run.answer, run.usage.total_tokens, run.usage.cost) == ("22.", 275, pytest.approx(0.00075))
    last = model.requests[-1]
    assert [message["role"] for message in last.messages] == ["system", "user", "assistant", "tool"]
    assert (last.messages[-1]["content"], last.tools[0]["name"], last.settings) == (
        "22",
        "run_program",
        {"seed": 1},
    )
    assert "Replying" in repr(run)


def test_it_may_stream_and_a_piece_restarts_its_timeout():
    class Streaming(ptc.Model):
        timeout = 1

        async def respond(self, request):
            for piece in "It is twenty-two.":
                await asyncio.sleep(0.07)
                request.show(piece)
            return "It is twenty-two."

    events = []
    run = ptc.run("Docks?", tools=[stock], model=Streaming(), on_event=events.append)
    assert (
        "".join(event.text for event in events if event.kind == "delta") == run.answer == "It is twenty-two."
    )
    assert (run.usage.turns, run.usage.total_tokens, run.usage.retries) == (1, None, 0)


def test_passing_errors_of_any_client_are_retried(server, waits):
    server.will(error(429, retry_after="3"))
    with pytest.raises(httpx2.HTTPStatusError) as limited:
        httpx2.post(server.url, json={"input": "Hi."}).raise_for_status()
    model = Replying(limited.value, ConnectionResetError(), TimeoutError(), "Hi.")
    run = ptc.run("Hi.", tools=[stock], model=model)
    assert (run.answer, run.usage.retries, waits[0]) == ("Hi.", 3, 3)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (KeyError("choices"), "Replying.respond raised KeyError: 'choices'"),
        (None, "must return a ptc.Model.Response or a string, not None"),
        ("", "empty"),
        (ptc.Model.Response("There are", cut_off=True), "cut off"),
    ],
)
def test_its_fault_fails_the_run_which_resumes(reply, said):
    run = ptc.run("Hi.", tools=[stock], model=Replying(reply, "Hi."))
    assert (run.error.kind, run.error.transient, said in run.error.message) == ("model", False, True)
    assert run.resume().answer == "Hi."


def test_its_run_is_saved_without_its_code(tmp_path):
    pay, paid = payer(needs_approval=True)
    model = Replying(ptc.Model.Response(calls=[("pay", {"order": "A"})]), "Paid.")
    ptc.run("Pay.", tools=[pay], model=model).save(tmp_path / "run.json")
    with refused("model-not-saved", "Replying"):
        ptc.load(tmp_path / "run.json").resume(True, tools=[pay])
    assert (ptc.load(tmp_path / "run.json").resume(True, tools=[pay], model=model).answer, paid) == (
        "Paid.",
        ["A"],
    )


class Blocking(ptc.Model):
    def respond(self, request):
        return "Hi."


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (Blocking(), "respond-not-async"),
        (Replying(programs="js"), "bad-programs"),
        (Replying(timeout=0), "bad-timeout"),
    ],
)
def test_a_mistake_is_named_before_any_request(model, code):
    with refused(code):
        ptc.run("Hi.", tools=[stock], model=model)


def test_it_has_no_hosted_route_no_other_name_and_no_request_body():
    model = Replying()
    with refused("needs-responses-api"):
        ptc.run("Hi.", tools=[stock], model=model, route="hosted")
    assert model.renamed("Replying") is model
    with refused("model-not-rebuildable", "other"):
        model.renamed("other")
    with refused("no-request-body"):
        model.request_body(None)
