import asyncio
import random

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import ptc_notebook as ptc
from tests.analysis import shop
from tests.support.errors import refused
from tests.support.shop import payer

PRELUDE = """
const wait = (ms) => new Promise((wake) => setTimeout(() => wake(`woke ${ms}`), ms));
const logged = (promise) => promise.then((value) => (text(value), value));
"""
delays = st.integers(0, 6)
leaves = st.one_of(
    st.builds("tools.draw({{ key: {} }})".format, st.integers(0, 3)),
    st.builds("tools.refuse({{ key: {} }})".format, st.integers(0, 1)),
    st.builds("wait({})".format, delays),
    st.sampled_from(
        ["tools.draw({ key: Math.floor(Math.random() * 1e6) })", "tools.draw({ key: Date.now() })"]
    ),
)
promises = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(
            lambda how, parts: f"Promise.{how}([{', '.join(parts)}])",
            st.sampled_from(["all", "race", "any", "allSettled"]),
            st.lists(inner, min_size=2, max_size=4),
        ),
        st.builds("logged({})".format, inner),
        st.builds("{}.then((first) => first.n > 0.5 ? {} : first)".format, inner, inner),
    ),
    max_leaves=8,
)
statements = st.one_of(
    st.builds("text(await {});".format, promises),
    st.builds("logged({});".format, promises),
    st.builds(
        "{{ const t = setTimeout(() => text('late'), {}); await {}; clearTimeout(t); }}".format,
        delays,
        promises,
    ),
    st.builds("if (JSON.stringify(await {}).includes('0.1')) throw new Error('unlucky');".format, promises),
    st.just("text([Date.now(), Math.random(), new Date().toISOString()]);"),
)


def unsteady_tools():
    """Neither their results nor their timing would ever be the same again."""

    async def draw(key: int):
        await asyncio.sleep(random.random() / 200)
        return {"key": key, "n": random.random()}

    async def refuse(key: int):
        await asyncio.sleep(random.random() / 200)
        raise ptc.ToolError(f"refused {random.random()}")

    return [draw, refuse]


def course(run):
    received = {run.calls[n].id for step in run.programs[0].steps for n in step.settled}
    calls = [(c.tool, c.arguments, c.line, c.id in received and c.result) for c in run.calls]
    return run.status, run.error, run.output, calls


@seed(4)
@settings(max_examples=120, deadline=None, database=None)
@given(st.lists(statements, min_size=1, max_size=5))
def test_a_replay_equals_the_original(tmp_path_factory, lines):
    run = ptc.execute(PRELUDE + "\n".join(lines), tools=unsteady_tools())
    assert run.error is None or "unlucky" in run.error.message
    path = tmp_path_factory.getbasetemp() / "replayed.json"
    run.save(path)
    replay = ptc.load(path).replay()
    assert course(replay) == course(run)
    assert course(replay.replay()) == course(run)
    assert run.findings().skipped == []  # Being watched does not change its course either.


def test_an_edited_program_gets_the_recorded_results():
    run = shop.execute("text(await Promise.all([tools.stock({sku: 'dock'}), tools.total({})]))")
    edited = run.replay("text(await tools.total()); text((await tools.stock({sku: 'dock'})).available_units)")
    assert edited.output == "231\n22"


def test_the_nth_call_gets_the_nth_result_and_no_more():
    run = shop.execute("for (let n = 0; n < 5; n++) await tools.job({})")
    replay = run.replay("for (;;) text((await tools.job({})).state)")
    assert replay.output.split() == ["running"] * 4 + ["done"]
    assert "5 recorded results" in replay.error.message


def test_an_override_changes_one_result_and_not_the_run():
    run = shop.execute("for (const sku of ['lamp', 'dock']) text((await tools.stock({sku})).available_units)")
    assert run.replay(overrides={run.calls[1].id: {"available_units": 0}}).output == "3\n0"
    assert run.replay().output == "3\n22"


def test_an_unrecorded_call_names_itself_and_the_nearest():
    run = shop.execute("await tools.stock({sku: 'dock'}); await tools.stock({sku: 'mouse'})")
    error = run.replay("text(1);\nawait tools.stock({sku: 'docks'})").error
    assert (error.kind, error.line) == ("replay", 2)
    assert 'stock({"sku":"docks"}) was not recorded' in error.message
    assert 'nearest recorded call is stock({"sku":"dock"})' in error.message


def test_a_call_that_never_ended_does_not_take_the_result_of_its_twin():
    turns = iter([60, 0])

    async def slow():
        await asyncio.sleep(seconds := next(turns))
        return seconds

    code = "throw new Error(await Promise.race(['first', 'second'].map((n) => tools.slow({}).then(() => n))))"
    run = ptc.execute(code, tools=[slow])
    assert run.replay().error == run.error
    assert "second" in run.error.message


def test_a_live_replay_runs_only_what_is_new_and_a_repeated_write_pauses():
    made = []

    @ptc.tool(allowed_callers=["programmatic"], writes=True)
    def send(to: str):
        made.append(to)
        return len(made)

    run = ptc.execute("await tools.send({to: 'a'})", tools=[send])
    code = "for (const to of ['a', 'b', 'a']) text(await tools.send({to}))"
    live = run.replay(code, live=True)
    assert (live.status, live.output, made) == ("paused", "1\n2", ["a", "b"])
    assert (live.resume(True).output, made) == ("1\n2\n3", ["a", "b", "a"])


def test_a_live_replay_keeps_its_place_in_the_record_across_a_pause():
    gate = ptc.tool(lambda: "passed", name="gate", allowed_callers=["programmatic"], needs_approval=True)
    draws = iter(range(10))
    draw = ptc.tool(lambda: next(draws), name="draw", allowed_callers=["programmatic"])
    run = ptc.execute("await tools.draw({}); await tools.draw({})", tools=[draw, gate])
    paused = run.replay("for (const name of ['draw', 'gate', 'draw']) text(await tools[name]({}))", live=True)
    assert paused.resume(True).output == "0\npassed\n1"


def test_a_program_can_be_tried_on_the_calls_of_a_direct_run():
    model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("stock", {"sku": "dock"})), "22")
    run = ptc.run("Go.", tools=shop.tools(), model=model, route="direct")
    assert run.replay("text((await tools.stock({sku: 'dock'})).available_units)").output == "22"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"program": 3}, "no-program"),
        ({"overrides": {"x": 1}}, "unknown-call"),
        ({"code": 5}, "not-text"),
    ],
)
def test_a_mistake_names_itself(options, code):
    with refused(code):
        shop.execute("text(1)").replay(**options)


@pytest.mark.parametrize(("gate", "order"), [("needs_approval", "B"), ("writes", "A")])
def test_a_plain_function_in_a_live_replay_keeps_the_gate_that_the_run_had(gate, order):
    pay, paid = payer(**{gate: True})
    code = "await tools.pay({order: 'A'});"
    run = ptc.execute(code, tools=[pay], approver=lambda call: True)
    again = run.replay(code + code.replace("A", order), live=True, tools=[pay.function])
    assert (again.status, paid) == ("paused", ["A"])
