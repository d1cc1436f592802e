import json

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import call, message, program, program_output, run_program
from tests.support.shop import payer, stock

CODE = "text(await tools.stock({sku: 'dock'}))"


def test_after_continues_with_the_items_model_tools_and_instructions(server):
    server.will(run_program(CODE), "22.", "Yes.")
    first = ptc.run("Docks?", tools=[stock], model=server.model(), instructions="Be brief.")
    second = ptc.run("Enough?", after=first)
    before, now = server.requests[1:]
    assert now["input"] == [
        *before["input"],
        *server.responses[1]["output"],
        {"role": "user", "content": "Enough?"},
    ]
    assert (now["tools"], now["instructions"]) == (before["tools"], "Be brief.")
    assert (second.answer, second.calls, second.usage.requests) == ("Yes.", [], 1)


def test_a_stored_conversation_sends_only_the_new_prompt(server):
    server.will("Hi.", "Yes.")
    ptc.run("Sure?", after=ptc.run("Hi.", tools=[stock], model=server.model(), store=True), store=True)
    sent = server.requests[1]
    assert (sent["previous_response_id"], len(sent["input"])) == (server.responses[0]["id"], 1)


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_hosted_run_goes_on_locally(server, api):
    asked = [program(CODE), call("stock", {"sku": "dock"}, program="call_p")]
    server.will(asked, [program_output("twenty-two"), message("22.")], "Yes.")
    first = ptc.run("Docks?", tools=[stock], model=server.model(), route="hosted")
    assert ptc.run("Enough?", after=first, route="local", model=server.model(api=api)).answer == "Yes."
    assert "twenty-two" in json.dumps(server.requests[2])
    assert "fingerprint" not in json.dumps(server.requests[2])


def test_a_failed_run_goes_on_without_an_unanswered_call(server):
    @ptc.tool(name="stock", allowed_callers=["programmatic"], output_json_schema=stock.output_schema)
    def broken(sku: str):
        raise KeyError(sku)

    server.will(run_program(CODE), "Sorry.")
    failed = ptc.run("Docks?", tools=[broken], model=server.model())
    assert (failed.status, ptc.run("Well?", after=failed).answer) == ("failed", "Sorry.")


def test_a_paused_run_must_be_decided_first(server):
    pay, _ = payer(needs_approval=True)
    server.will(call("pay", {"order": "A"}))
    with refused("run-paused", "resume"):
        ptc.run("Well?", after=ptc.run("Pay.", tools=[pay], model=server.model()))
