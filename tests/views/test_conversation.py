"""A conversation shows who said what, with each turn's programs and calls beneath it."""

import json
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.views.run_view import run_html
from tests.support.server import call, run_program
from tests.support.shop import get_stock
from tests.views.test_run_view import MARKUP, Parsed
from tests.views.test_trouble import shown

stock = ptc.tool(get_stock, allowed_callers=["direct", "programmatic"])


def in_order(view, *parts):
    return re.search(".*".join(map(re.escape, parts)), view, re.DOTALL | re.IGNORECASE)


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_each_turn_has_its_programs_and_calls_beneath_it(server, api):
    lamp = run_program("text(await tools.get_stock({ sku: 'lamp' }))")
    server.will("Which one?", lamp, "Three lamps.", call("get_stock", {"sku": "dock"}), "22 docks.")
    run = ptc.run("How many?", tools=[stock], model=server.model(api=api), user=["Lamps.", "And docks?"])
    said = [
        "user: How many?",
        "assistant: Which one?",
        "user: Lamps.",
        "sku: 'lamp'",
        "assistant: Three lamps.",
    ]
    for view in shown(run):
        view = view.replace("sku:  'lamp'", "sku: 'lamp'")
        assert in_order(view, *said, "user: And docks?", "Direct calls", "get_stock", "22 docks.")
        assert view.count("22 docks.") == 1
        assert "scripted user" in view
    steps = [message["steps"] for message in json.loads(run.inspect().widget.view)["conversation"]]
    assert steps == [[], [], [0], [], [1], []]


def test_direct_calls_of_two_turns_are_not_merged(server):
    server.will(call("get_stock", {"sku": "lamp"}), "3.", call("get_stock", {"sku": "dock"}), "22.")
    run = ptc.run("Lamps?", tools=[stock], model=server.model(), route="direct", user=["Docks?"])
    assert in_order(shown(run)[0], 'sku="lamp"', "user: Docks?", 'sku="dock"')


def test_a_continued_run_shows_its_earlier_turns_and_their_calls(server, tmp_path):
    server.will(call("get_stock", {"sku": "lamp"}), "Three.", "You are welcome.")
    first = ptc.run("How many lamps?", tools=[stock], model=server.model())
    ptc.run("Thanks.", after=first).save(tmp_path / "second.json")
    html, text = shown(ptc.load(tmp_path / "second.json"))
    assert in_order(html, "Earlier turns", "How many lamps?", "get_stock", '"units":3', "Three.", "Thanks.")
    assert text.splitlines()[1:] == [
        "User (earlier): How many lamps?",
        "Assistant (earlier): Three.",
        "User: Thanks.",
        "Answer: You are welcome.",
    ]


def test_what_we_tell_a_model_in_the_users_name_is_no_turn(server):
    server.will("```js\ntext(1)\n```", "One.")
    run = ptc.run("Count.", tools=[stock], model=server.model(api="chat", programs="text"))
    assert "Prompt: Count." in repr(run)
    assert "User:" not in repr(run)


def test_a_long_conversation_fits_and_keeps_its_opening_and_its_end():
    lines = [f"Line {n}. {MARKUP * 60}" for n in range(150)]
    limits = ptc.Limits(max_user_turns=200)
    run = ptc.run(
        "The opening.", model=ptc.ScriptedModel(*[MARKUP] * 151), route="direct", user=lines, limits=limits
    )
    html, text = run_html(run.record), repr(run)
    assert len(html.encode()) < 400_000
    assert not {"script", "img"} & {tag for tag, _ in Parsed(html).tags}
    for view in (html, text):
        assert in_order(view, "The opening.", "more messages", "Line 149.")
    assert all(f"Line {n}." in run_html(run.record, most_bytes=None) for n in (0, 75))
