"""One list of options, from which signatures, keys and comparisons follow."""

import dataclasses
import inspect
import json

import pytest
from typing_extensions import TypedDict

import ptc_notebook as ptc
from ptc_notebook.api import running
from ptc_notebook.api.options import RunOptions
from ptc_notebook.api.preparing import first_request
from ptc_notebook.record.setup import Setup
from tests.support.errors import refused
from tests.support.server import run_program
from tests.support.shop import BOTH, stock

NAMES = [part.name for part in dataclasses.fields(RunOptions)]


@pytest.mark.parametrize("function", [ptc.run, ptc.arun])
def test_the_public_signatures_take_every_option_and_pass_it_on(function, monkeypatch):
    def caught(prompt, options):
        raise LookupError(options)

    monkeypatch.setattr(running, "prepare_run", caught)
    assert set(inspect.signature(function).parameters) == {"prompt", *NAMES}
    with pytest.raises(LookupError) as raised:
        function("Hi.", **{name: name for name in NAMES}).send(None)
    assert raised.value.args[0].given() == {name: name for name in NAMES}


def test_the_options_of_a_set_up_are_those_that_kept_trials_were_keyed_by(server):
    server.fallback = "1"
    assert ptc.run("Hi.", tools=[stock], model=server.model(), budget=5).record.setup.options == {
        "api": "responses",
        "programs": "tool",
    }
    chosen = {"instructions": "", "tool_choice": "auto", "store": True, "review": True}
    limits, settings = ptc.Limits(max_turns=3, cpu_seconds=30.0), {"temperature": 0, "top_p": None}
    run = ptc.run(
        "Hi.",
        tools=[stock],
        model=server.model(),
        output_type=int,
        limits=limits,
        settings=settings,
        **chosen,
    )
    assert run.record.setup.options == {
        "api": "responses",
        "programs": "tool",
        "output_type": {"type": "integer"},
        "settings.temperature": 0,
        "limits.max_turns": 3,
        **chosen,
    }


def test_a_new_option_counts_in_a_key_once_it_is_set():
    later = dataclasses.make_dataclass(
        "Later", [("effort", int, 0)], bases=(Setup,), frozen=True, kw_only=True
    )
    assert (later.new(mode="run").options, later.new(mode="run", effort=2).options) == ({}, {"effort": 2})


@pytest.mark.parametrize("option", [{"review": True}, {"stop_after": ["stock"]}, {"output_type": int}])
@pytest.mark.parametrize("is_recorded_with_it", [False, True])
def test_a_cassette_sees_an_option_come_or_go(server, tmp_path, option, is_recorded_with_it):
    server.will("1")
    shared = {"tools": [stock], "model": server.model(), "cassette": tmp_path / "tape.json"}
    ptc.run("Hi.", **shared, **(option if is_recorded_with_it else {}))
    with refused("cassette-mismatch", *option):
        ptc.run("Hi.", **shared, **({} if is_recorded_with_it else option))


def test_a_cassette_plays_under_other_limits(server, tmp_path):
    server.will("1")
    shared = {"tools": [stock], "model": server.model(), "cassette": tmp_path / "tape.json"}
    ptc.run("Hi.", **shared)
    assert ptc.run("Hi.", limits=ptc.Limits(max_turns=3), store=True, **shared).answer == "1"


def test_each_turn_has_the_name_that_the_server_reported_also_when_played(server, tmp_path):
    server.reported_model = "test-model-2026-01-01"
    server.will(run_program("text(1)"), "1")
    for _ in range(2):
        run = ptc.run("Hi.", tools=[stock], model=server.model(), cassette=tmp_path / "tape.json")
        assert [turn.model for turn in run.record.turns] == ["test-model-2026-01-01"] * 2


def test_the_first_request_needs_no_key():
    model, request = first_request(
        "Hi.", RunOptions(tools=[stock], model="gpt-5.6", instructions="Be brief.")
    )
    assert (model.info.name, request.instructions) == ("gpt-5.6", "Be brief.")
    assert [tool["name"] for tool in request.tools] == ["run_program"]


def test_a_version_must_be_one():
    with refused("not-a-version", "report.best"):
        ptc.run("Hi.", tools=[stock], version=2)


class Count(TypedDict):
    units: int


@pytest.fixture
def evaluated(server):
    """A version with every kind of option set, whose one request is the server's first."""
    server.fallback = '{"units": 22}'
    options = {
        "tools": [stock.with_options(description="Tuned.", allowed_callers=BOTH)],
        "instructions": "Be brief.",
        "tool_choice": "auto",
        "settings": {"top_p": 0.5, "temperature": 0},
        "output_type": Count,
        "stop_after": ["stock"],
        "limits": ptc.Limits(max_turns=3),
        "review": True,
    }
    return ptc.evaluate([ptc.Case("Docks?", "22")], model=server.model(), progress=False, **options).versions[
        1
    ]


def test_a_version_sends_what_was_evaluated(server, evaluated):
    run = ptc.run("Docks?", tools=[stock], model=server.model(), version=evaluated)
    assert json.dumps(server.requests[1]) == json.dumps(server.requests[0])
    assert (run.value, run.record.setup.options) == ({"units": 22}, evaluated.setup.options)


def test_other_options_override_a_version_and_settings_merge(server, evaluated):
    own = {"instructions": "Explain.", "review": False, "stop_after": [], "settings": {"temperature": 1}}
    setup = ptc.run("Docks?", tools=[stock], model=server.model(), version=evaluated, **own).record.setup
    assert (setup.instructions, setup.review, setup.stop_after) == ("Explain.", False, ())
    assert (setup.settings, setup.limits.max_turns) == ({"top_p": 0.5, "temperature": 1}, 3)


def test_a_version_takes_over_a_conversation_with_its_tools_and_model(server, evaluated):
    first = ptc.run("Hi.", tools=[stock], model=server.model(), instructions="Old.")
    setup = ptc.run("Docks?", after=first, version=evaluated).record.setup
    assert (setup.instructions, setup.tools[0].description) == ("Be brief.", "Tuned.")


def test_a_version_whose_model_had_its_own_server_asks_for_it(evaluated):
    with refused("no-model", "version", "model="):
        ptc.run("Docks?", tools=[stock], version=evaluated)
