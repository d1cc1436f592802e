"""Test message lists, output_type, budget, review and inputs."""

import dataclasses
import inspect
import typing

import pydantic
import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import run_program
from tests.support.shop import payer, scripted, stock

PICTURE = "data:image/png;base64,AAAA"


class Model(pydantic.BaseModel):
    units: int


@dataclasses.dataclass
class Data:
    units: int


class Typed(typing.TypedDict):
    units: int


def test_the_signature_lists_the_options_and_a_misspelt_one_is_corrected():
    assert {"tools", "keep", "budget"} <= inspect.signature(ptc.arun).parameters.keys()
    assert inspect.iscoroutinefunction(ptc.arun)
    with refused("unknown-option", "Did you mean budget"):
        ptc.run("Hello.", budgets=1)


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize(
    "picture",
    [
        {"type": "image_url", "image_url": {"url": PICTURE}},
        {"type": "input_image", "image_url": PICTURE},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    ],
)
def test_a_list_of_messages_reaches_the_server_with_its_picture(server, tmp_path, api, picture):
    server.will("A dock.")
    prompt = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": [{"type": "text", "text": "Hi."}]},
        {"role": "user", "content": [{"type": "text", "text": "What is this?"}, picture]},
    ]
    run = ptc.run(prompt, tools=[stock], model=server.model(api=api))
    sent = server.requests[0]["input" if api == "responses" else "messages"]
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "user"]
    assert PICTURE in str(sent[-1]) and "What is this?" in repr(run)
    run.save(tmp_path / "run.json")
    assert ptc.load(tmp_path / "run.json").record.items == run.record.items


@pytest.mark.parametrize(
    ("prompt", "code", "named"),
    [
        ([], "no-question", "role"),
        (["Hello."], "bad-message", "prompt[0]"),
        ([{"role": "tool", "content": "1"}], "call-in-prompt", "import_run"),
        ([{"role": "user", "content": [{"type": "audio"}]}], "bad-message", "prompt[0]['content'][0]"),
        ([{"role": "user", "content": b"png"}], "bad-prompt", "bytes"),
    ],
)
def test_a_bad_message_is_named(prompt, code, named):
    with refused(code, named):
        ptc.run(prompt, tools=[stock], model=ptc.ScriptedModel("No."))


@pytest.mark.parametrize("kind", [Model, Data, Typed])
def test_an_answer_that_does_not_fit_goes_back_once(server, tmp_path, kind):
    server.will('{"units": "many"}', 'Here:\n```json\n{"units": 22}\n```')
    run = ptc.run("How many?", tools=[stock], model=server.model(), output_type=kind)
    assert run.value == kind(units=22)
    assert '"units"' in server.requests[0]["instructions"]
    assert "answer.units" in server.requests[1]["input"][-1]["content"]
    run.save(tmp_path / "run.json")
    assert ptc.load(tmp_path / "run.json").value == {"units": 22}


def test_a_second_answer_that_does_not_fit_fails_the_run_even_after_a_load(tmp_path):
    pay, _ = payer(needs_approval=True)
    model = ptc.ScriptedModel(
        "Many.", ptc.ScriptedModel.calls(("pay", {"order": "A"})), '{"units": "x"}', "{}"
    )
    ptc.run("Pay.", tools=[pay], model=model, output_type=Model).save(tmp_path / "run.json")
    run = ptc.load(tmp_path / "run.json").resume(True, tools=[pay], model=model)
    assert (run.error.kind, run.answer, run.value) == ("model", '{"units": "x"}', None)


@pytest.mark.parametrize("budget", [{"total_tokens": 1}, "1tokens", 1e-9])
def test_no_request_starts_once_the_budget_is_spent(server, budget):
    server.will(run_program("text(await tools.stock({sku: 'dock'}))"), "Never sent.")
    model = server.model(prices={"input": 1, "output": 1})
    run = ptc.run("How many?", tools=[stock], model=model, budget=budget)
    assert (run.error.kind, len(server.requests), run.calls[0].status) == ("limit", 1, "ok")
    assert "is spent" in run.error.message


def test_a_budget_in_dollars_is_not_passed_over_when_the_price_is_unknown(server):
    server.will(run_program("text(1)"), "Never sent.")
    run = ptc.run("How many?", tools=[stock], model=server.model(), budget=5)
    assert (run.error.kind, len(server.requests)) == ("limit", 1)
    assert "total_tokens" in run.error.message


@pytest.mark.parametrize("review", [True, False])
def test_review_tells_the_model_of_a_mistake(review):
    model = scripted("text((await tools.stock({sku: 'dock'})).units)")
    run = ptc.run("How many?", tools=[stock], model=model, review=review)
    assert ("available_units" in run.answer) == review


def test_inputs_are_recorded_replayed_and_flagged(tmp_path):
    run = ptc.execute("text(inputs.skus.length)", inputs={"skus": ("dock", "lamp")})
    run.save(tmp_path / "run.json")
    assert (run.output, ptc.load(tmp_path / "run.json").replay("text(inputs.skus[1])").output) == (
        "2",
        "lamp",
    )
    assert [finding.code for finding in run.findings()] == ["not-portable"]
    with refused("bad-inputs", "inputs.sku"):
        ptc.execute("text(1)", inputs={"sku": object()})
