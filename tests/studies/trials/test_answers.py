"""A change in answers that no check asks for is not credited to an edit."""

import contextvars
import itertools
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.studies.shop import outputs
from tests.studies.world import head, verdict
from tests.support.server import Reply, call, message


@pytest.fixture
def shop(world):
    """Options under which each case is right only if the approver lets its write through."""

    def get_stock(item: int) -> dict:
        return {"units": ptc.current_trial().state + item}

    return {
        "tools": [ptc.tool(get_stock, needs_approval=True)],
        "setup": lambda case: 1000,
        "allow_writes": True,
        "route": "direct",
        "approver": lambda call: Path("open").exists(),
    }


def test_data_behind_the_approver_is_not_credited_to_an_edit(world, shop):
    world.evaluate(**shop)
    Path("open").touch()
    for _ in range(2):
        report = world.evaluate("Answer!", **shop)
        assert (report.score, verdict(report).decision) == (1, "inconclusive")
        assert "The approver answered the same question otherwise in v1 and v2" in head(report)
    report = world.evaluate("Answer!", reuse="none", **shop)
    assert (report.fixed, "approver" in head(report)) == ([], False)


def test_an_edit_to_the_approver_is_adopted(world, shop):
    world.evaluate(**shop)
    assert verdict(world.evaluate(**shop | {"approver": lambda call: True})).decision == "adopt"


def test_a_write_outside_the_state_that_works_again_is_not_credited_to_an_edit(world):
    def get_stock(item: int) -> dict:
        Path("open").read_text()
        return {"units": 1000 + item}

    options = {"tools": [ptc.tool(get_stock, writes=True)], "setup": lambda case: {}, "allow_writes": True}
    world.evaluate(route="direct", **options)
    Path("open").touch()
    report = world.evaluate("Answer!", route="direct", **options)
    assert (report.score, verdict(report).decision) == (1, "inconclusive")
    assert "get_stock answered the same question otherwise" in head(report)


def conversations(world, line):
    """Cases whose model asks for a code, and repeats it if its instructions say so."""
    source = contextvars.ContextVar("line", default=line)

    def reply(body):
        heard = body["input"][-1]["content"] if body["input"][1:] else "Which code?"
        return Reply([message(heard if "Repeat" in body["instructions"] else "Which code?")], (100, 10))

    def user(messages):
        return source.get()() if len(messages) == 2 else None

    world.server.fallback = reply
    return [ptc.Case(f"Open door {n}.", "sesame", user=user) for n in range(12)]


def test_data_behind_a_user_function_is_not_credited_to_an_edit(world):
    code = ["barley"]
    cases = conversations(world, lambda: code[0])
    world.evaluate("Repeat.", cases)
    code[0] = "sesame"
    report = world.evaluate("Repeat!", cases)
    assert (report.score, verdict(report).decision) == (1, "inconclusive")
    assert "The user function answered the same question otherwise" in head(report)


@pytest.mark.parametrize("options", [{"repeats": 2}, {"reuse": "none"}])
def test_a_user_function_that_is_seen_to_vary_blocks_no_gain(world, options):
    numbers = itertools.count()
    cases = conversations(world, lambda: f"It is sesame ({next(numbers)}).")
    world.evaluate("Ask.", cases)
    assert verdict(world.evaluate("Repeat.", cases, **options)).decision == "adopt"


@pytest.mark.parametrize("by_a_read", [False, True])
def test_an_edit_that_puts_the_calls_in_order_is_adopted(world, by_a_read):
    @ptc.tool(writes=not by_a_read)
    def sign() -> str:
        ptc.current_trial().state.append("sign")
        return "signed"

    @ptc.tool(writes=True)
    def fill() -> str:
        ptc.current_trial().state.append("fill")
        return "filled"

    @ptc.tool(writes=True)
    def send() -> str:
        assert ptc.current_trial().state == ["fill", "sign"]
        return "sent"

    def reply(body):
        steps = [*body["instructions"].split(), "send"][len(outputs(body)) :]
        return call(steps[0], {}) if steps else outputs(body)[-1][:6]

    world.server.fallback = reply
    options = {"tools": [sign, fill, send], "setup": lambda case: [], "allow_writes": True, "route": "direct"}
    cases = [ptc.Case(f"Send form {n}.", "sent") for n in range(8)]
    world.evaluate("sign fill", cases, **options)
    assert verdict(world.evaluate("fill sign", cases, **options)).decision == "adopt"
