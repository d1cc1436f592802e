"""`tools_from(AClass)`: the trial's state is `self`."""

import contextlib
import functools
import pickle
import types

import cloudpickle
import pytest

import ptc_notebook as ptc
from ptc_notebook.studies.trials.context import CURRENT, TrialContext
from ptc_notebook.studies.versions.tool_source import source_of
from tests.integrations.connectors.support import call, marks
from tests.support.errors import refused


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


class Shop:
    def __init__(self, units=3):
        self.units = units

    def count(self, sku: str) -> int:
        """Units on hand."""
        return self.units

    @logged
    async def sell(self, units: int = 1) -> int:
        self.units -= units
        return self.units

    @ptc.tool(name="restock", writes=True)
    def add(self, units: int) -> int:
        self.units += units
        return self.units

    @staticmethod
    def currency() -> str:
        return "EUR"

    @property
    def broken(self):
        raise AssertionError("A property is never read.")


@contextlib.contextmanager
def trial_with(state):
    token = CURRENT.set(TrialContext(ptc.Case("Hi."), "v1", 1, state))
    yield
    CURRENT.reset(token)


def test_methods_are_described_without_self_and_take_the_usual_options():
    tools = ptc.tools_from(Shop, reads=["count"], writes=["sell"], exclude="currency")
    assert marks(tools) == {
        "count": "programmatic read",
        "sell": "programmatic write",
        "restock": "programmatic write",
    }
    assert [list(tool.parameters["properties"]) for tool in tools] == [["sku"], ["units"], ["units"]]
    assert (tools[0].description, tools[1].is_async) == ("Units on hand.", True)


@pytest.mark.parametrize(
    "wrap",
    [lambda s: s, lambda s: {"shop": s, "n": 1}, lambda s: (1, s), lambda s: types.SimpleNamespace(s=s)],
)
def test_each_call_finds_its_own_trials_instance(wrap):
    tools = pickle.loads(cloudpickle.dumps(ptc.tools_from(Shop)))
    first, second = Shop(3), Shop(20)
    with trial_with(wrap(first)):
        assert call(tools, "sell", units=2).result == 1
    with trial_with(wrap(second)):
        assert call(tools, "restock", units=2).result == call(tools, "count", sku="dock").result == 22
    assert (first.units, second.units, call(tools, "currency").result) == (1, 22, "EUR")


def test_a_subclass_in_the_state_answers_with_its_own_method():
    class Empty(Shop):
        def count(self, sku):
            return 0

    with trial_with(Empty()):
        assert call(ptc.tools_from(Shop), "count", sku="dock").result == 0


@pytest.mark.parametrize(
    ("state", "code"),
    [
        (None, "no-state"),
        ([Shop(), Shop()], "state-lacks-instance"),
        ({"db": 1}, "state-lacks-instance"),
        (type("Shop", (), {})(), "class-redefined"),
    ],
)
def test_a_state_without_one_instance_stops_the_run(state, code):
    tools = ptc.tools_from(Shop)
    with trial_with(state):
        with refused(code, "Shop"):
            tools[0]("dock")
        run = ptc.execute("await tools.count({sku: 'dock'}).catch(() => 0)", tools=tools)
    assert (run.status, "Shop" in run.error.message) == ("failed", True)


def test_the_fingerprint_follows_the_methods_body(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for name, body in [("shop_a", "1"), ("shop_b", "1  # the same"), ("shop_c", "2")]:
        (tmp_path / f"{name}.py").write_text(f"class Shop:\n    def count(self):\n        return {body}\n")
        digests.append(source_of(ptc.tools_from(__import__(name).Shop)[0])[0])
    assert digests[0] == digests[1] != digests[2]


def test_an_export_says_to_give_the_class_an_instance():
    with pytest.warns(UserWarning, match=r"tools_from\(an_instance\)"):
        ptc.interop.export(ptc.tools_from(Shop, include=["count"]), "python")
