import json
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.integrations.optimizer.reflection import proposal_in
from tests.support.errors import refused
from tests.support.server import Reply, error, message, run_program

CLUE = "Read the field on_hand."
looked_up = []


@ptc.tool(allowed_callers=["programmatic"])
def get_stock(item: int) -> dict:
    """Stock of one item."""
    looked_up.append(item)
    return {"on_hand": 1000 + item}


CASES = [ptc.Case(f"How many of item {n}?", expect=1000 + n, evidence=[1000 + n]) for n in range(1, 16)]


def assistant(body):
    """It guesses a field's name wrongly, unless its instructions or a description give the clue."""
    outputs = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
    if outputs:
        return Reply([message(outputs[0])], (100, 10))
    item = re.search(r"item (\d+)\?", json.dumps(body["input"]))[1]
    field = "on_hand" if CLUE in json.dumps(body) else "units"
    return Reply([run_program(f"text((await tools.get_stock({{item: {item}}})).{field})")], (100, 10))


def reflections(server):
    return [body["input"][0]["content"] for body in server.requests if body["model"] == "reflector"]


def optimize(server, reflect=lambda prompt: CLUE if "attempt 3" in prompt else "Try harder.", **options):
    def reply(body):
        if body["model"] != "reflector":
            return assistant(body)
        said = reflect(body["input"][0]["content"])
        return (
            Reply([message(f"Here it is:\n```\n{said}\n```")], (500, 20)) if isinstance(said, str) else said
        )

    server.fallback = reply
    models = {
        "model": server.model(max_retries=0),
        "reflection_model": server.model("reflector", max_retries=0),
    }
    options = {
        "tools": [get_stock],
        "instructions": "Answer.",
        "budget": {"requests": 200},
        **models,
        **options,
    }
    return ptc.optimize(options.pop("cases", CASES), **options)


def tokens_used(server):
    return sum(response["usage"]["total_tokens"] for response in server.responses)


def test_it_finds_the_instruction_and_is_judged_on_cases_that_it_never_saw(server):
    looked_up.clear()
    result = optimize(server, reuse="all")
    assert result.instructions == CLUE and get_stock.description == "Stock of one item."
    verdict, report = result.report.verdicts["best"], result.report
    assert (verdict.quality, verdict.decision, len(report.fixed)) == ("better", "adopt", 6)
    assert report.paid.requests == len(server.requests) and sorted(looked_up) == list(range(1, 16))

    held_out = set(report.to_dataframe().prompt)
    reflected = "\n".join(reflections(server))
    assert len(held_out) == 6 and any(case.prompt in reflected for case in CASES)
    for case in CASES:
        assert case.prompt not in held_out or not (case.prompt in reflected or case.expect[0] in reflected)
    for part in ("})).units)", "Finding: ", "the program dropped it", "The answer lacks"):
        assert part in reflected

    sent = len(server.requests)
    assert optimize(server, cases=CASES[::-1]).instructions == CLUE and len(server.requests) == sent
    after = ptc.evaluate(CASES, tools=result.tools, model=server.model(), instructions=result.instructions)
    assert (after.version, after.score, after.paid.requests) == (1, 1, 0)


def test_it_tunes_descriptions_alone_on_copies_of_the_tools(server):
    result = optimize(server, lambda prompt: CLUE, tune=["descriptions"])
    assert (result.instructions, result.tools[0].description) == ("Answer.", CLUE)
    assert result.report.score == 1 and get_stock.description == "Stock of one item."


@pytest.mark.parametrize("concurrency", [1, 4])
def test_it_stays_within_its_budget_and_goes_on_with_a_larger_one(server, concurrency):
    short = optimize(server, budget={"total_tokens": 8000}, concurrency=concurrency)
    assert tokens_used(server) <= 8000 and short.report.complete and short.instructions == "Answer."
    assert "set aside for 6 held-out cases" in repr(short) and not short.report.verdicts
    longer = optimize(server, budget={"total_tokens": 14_000}, concurrency=concurrency)
    assert tokens_used(server) <= 14_000 and longer.report.verdicts["best"].quality == "better"
    assert len(set(map(json.dumps, server.requests))) == len(server.requests)


def test_a_budget_that_cannot_hold_a_search_is_left_unspent(server):
    result = optimize(server, budget={"total_tokens": 1500})
    assert len(server.requests) == 2 and not result.report.complete and "no held-out case" in result.search


def test_after_an_interrupt_it_pays_for_nothing_twice(server, tmp_path):
    graded = []

    def interrupting(run):
        graded.append(run)
        if len(graded) == 11:
            raise KeyboardInterrupt
        return bool(re.search(r"1\d{3}", run.answer))

    cases = [ptc.Case(case.prompt, interrupting) for case in CASES]
    with pytest.raises(KeyboardInterrupt, match="the same call goes on"):
        optimize(server, cases=cases, folder=tmp_path)
    assert optimize(server, cases=cases, folder=tmp_path).instructions == CLUE
    assert len(set(map(json.dumps, server.requests))) == len(server.requests)
    assert list(ptc.load(tmp_path).verdicts) == ["best"]


@pytest.mark.parametrize(
    ("reply", "why", "asked"),
    [
        (error(401, "Bad key"), "An outage.*Bad key", 2),
        (error(400, "Too long"), "failed 3 times in a row.*Too long", 3),
        ("Answer.", "The last 20 proposals brought no gain", 20),
    ],
)
def test_a_reflection_model_that_is_no_use_stops_the_search(server, reply, why, asked):
    with pytest.warns(UserWarning, match="1 held-out case will be too few"):
        result = optimize(server, lambda prompt: reply, cases=CASES[:2], tune="instructions")
    assert re.search(why, result.search) and len(reflections(server)) == asked
    assert result.instructions == "Answer." and result.tools == [get_stock]


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"budget": None}, "no-budget"),
        ({"held_out": 40}, "bad-held-out"),
        ({"tune": ["instruction"]}, "bad-choice instructions"),
        ({"tune": []}, "nothing-to-tune"),
        ({"cases": [*CASES, ptc.Case("Why?")]}, "no-expect 16"),
        ({"cases": [CASES[0], ptc.Case(CASES[0].prompt.upper(), "x")]}, "too-few-cases"),
        ({"reflection_model": "gpt-5.6"}, "no-key OPENAI_API_KEY"),
    ],
)
def test_a_mistake_is_refused_before_any_request(server, options, refusal):
    with refused(*refusal.split()):
        optimize(server, **options)
    assert not server.requests


@pytest.mark.parametrize(
    "reply",
    [
        "Be brief.",
        "Try:\n```text\nBe brief.\n```",
        "<text>Be brief.</text>",
        '```json\n{"text": "Be brief."}\n```',
    ],
)
def test_a_proposal_is_taken_out_of_its_wrapping(reply):
    assert proposal_in(reply) == "Be brief."
