"""Each case goes through our call path and through an exported module under the real Agents SDK.

A case makes a tool and gives the arguments of one call. The two paths must agree on whether the function
ran, on what the caller received, and on whether the run went on, waited for approval or failed.
"""

import asyncio
import dataclasses
import datetime
import decimal
import functools
import json
import sqlite3
import sys
import types
import warnings
from collections.abc import Iterable
from typing import Annotated, TypedDict, Unpack

import agents
import numpy
import openai
import pandas
import pydantic
import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export
from ptc_notebook.tools.imported import ImportedTool
from tests.support.server import KEY, ModelServer, call, program, program_output

RAN = []
BIG = 2**60 + 1
ERROR = "an error"


def pay(order: str, cents: int = 1):
    RAN.append("pay")
    return {"order": order, "cents": cents}


def says_false(call, *result):
    return False


async def says_false_later(call, *result):
    return False


def says_nothing(call, *result):
    pass


def objects(call, *result):
    raise ptc.ToolError("No.")


def breaks(call, *result):
    raise KeyError("broken")


def not_from_billing(call):
    if call.tool == "billing__pay":
        raise ptc.ToolError("No.")


def no_programs(call):
    if call.caller == "programmatic":
        raise ptc.ToolError("No.")


class Line(pydantic.BaseModel):
    sku: str = pydantic.Field(serialization_alias="SKU")
    tags: set[str] = set()

    @pydantic.field_serializer("sku")
    def marked(self, sku) -> str:
        return f"#{sku}"


@dataclasses.dataclass
class Point:
    x: int


def never(value):
    raise KeyError(value)


def takes(*numbers: int, point: Point | None = None, day: datetime.date | None = None):
    RAN.append("takes")
    return [numbers, point, day and day.weekday()]


def takes_any(first: int, hidden: sqlite3.Connection = None, last: int = 2, /, scale=1, **others):  # noqa: RUF013
    RAN.append("takes_any")
    return [first, hidden, last, scale, others]


def validated(n: Annotated[int, pydantic.AfterValidator(never)], db: "Unknown" = None) -> "Unknown":  # noqa: F821
    RAN.append("validated")


def unknown_types(n: int = pydantic.Field(5, ge=1), db: "Unknown" = None) -> "Unknown":  # noqa: F821
    return n


class Filters(TypedDict, total=False):
    since: datetime.date


def loosely(
    rows: pandas.DataFrame,
    ids: Iterable[int],
    n: "how many",  # noqa: F722
    day=datetime.date.min,
    **filters: Unpack[Filters],
):
    RAN.append("loosely")
    return [rows.shape, len(ids), n, day.year, [each.year for each in filters.values()]]


def next_id(ids: list[int]) -> list[int]:
    RAN.append("next_id")
    return [each + 1 for each in ids]


def dispatch(**arguments):
    RAN.append("dispatch")
    return {name: [type(value).__name__, value] for name, value in arguments.items()}


def give(what: str):
    match what:
        case "iterators":
            return {"a": map(int, "12"), "z": {2024: 1}, "pair": {(1, 2): 3}}
        case "set":
            return {"pear", "apple", "fig", "date"}
        case "model":
            return [Line(sku="a", tags={"pear", "apple", "fig", "date"})]
        case "frame":
            return pandas.DataFrame({"at": [pandas.Timestamp("2026-01-02"), pandas.NaT], "n": [1, numpy.nan]})
        case "numpy":
            return [numpy.arange(2), numpy.float32(0.5), numpy.datetime64("2026-01-02T03:04:05", "ns")]
        case "odd":
            return [decimal.Decimal("1.10"), datetime.date(2026, 1, 2), float("inf"), b"ab", Point(1)]
        case "namespace":
            return types.SimpleNamespace(a=1)
        case "rows":
            db = sqlite3.connect(":memory:")
            db.row_factory = sqlite3.Row
            return db.execute("select 1 as n")
        case "big":
            return {"id": BIG}
        case "object":
            return object()
        case "exit":
            sys.exit(3)
        case "timeout":
            raise TimeoutError
        case "wrong":
            return {"x": "many"}


def as_list(what: str) -> list:
    return give(what)


def as_lines(what: str) -> list[Line]:
    return give(what)


def as_point(what: str) -> Point:
    return give(what)


async def stubborn():
    try:
        await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        return "late"


def instead(error):
    return {"x": 0}


def make(function, **options):
    return ptc.tool(function, **{"allowed_callers": ["direct", "programmatic"]} | options)


ORDER = {"order": "A"}
SCHEMA = {
    "type": "object",
    "oneOf": [
        {"properties": {"id": {"$ref": "#/$defs/id"}}, "required": ["id"]},
        {"properties": {"name": {"type": "string", "nullable": True}}, "required": ["name"]},
    ],
    "$defs": {"id": {"type": "integer", "minimum": 1}},
}
LOOSE = {"rows": [{"a": 1}], "ids": [1, 2], "n": 3}
POINT = {"type": "object", "properties": {"x": {"type": "integer"}}}
GUARDRAILS = (says_false, says_false_later, says_nothing, objects, breaks)
CASES = {
    **{f"input {each.__name__}": (make(pay, tool_input_guardrails=[each]), ORDER) for each in GUARDRAILS},
    **{f"output {each.__name__}": (make(pay, tool_output_guardrails=[each]), ORDER) for each in GUARDRAILS},
    "guardrail on the name": (
        make(pay, namespace="billing", tool_input_guardrails=[not_from_billing]),
        ORDER,
    ),
    "guardrail on the caller": (make(pay, tool_input_guardrails=[no_programs]), ORDER),
    "approval": (make(pay, needs_approval=True), ORDER),
    "approval not needed": (make(pay, needs_approval=says_false_later), ORDER),
    "approval on the caller": (make(pay, needs_approval=lambda call: call.caller == "programmatic"), ORDER),
    "approval that breaks": (make(pay, needs_approval=breaks), ORDER),
    "approval of bad arguments": (make(pay, needs_approval=lambda call: call.arguments["order"] > "A"), {}),
    "unknown argument": (make(pay), ORDER | {"tip": 1}),
    "not an object": (make(pay), ["A"]),
    "starred": (make(takes), {"numbers": [1, "2"], "point": {"x": 1}, "day": "2026-01-02"}),
    "unknown field": (make(takes), {"point": {"x": 1, "y": 2}}),
    "by position": (make(takes_any), {"first": 1, "last": 3, "more": 4}),
    "hidden argument": (make(takes_any), {"first": 1, "hidden": 3}),
    "bound by a partial": (make(functools.partial(takes_any, scale=2)), {"first": 1, "scale": 3}),
    "validator that breaks": (make(validated), {"n": 1}),
    "types that were never imported": (make(unknown_types), {}),
    "loose annotations": (make(loosely), LOOSE | {"day": "2026-01-02", "since": "2025-01-02"}),
    "loose and wrong": (make(loosely), LOOSE | {"since": "soon"}),
    "rounded integer": (make(next_id), {"ids": [BIG]}),
    "big integers": (make(next_id, big_integers="string"), {"ids": [str(BIG), 1]}),
    "schema": (make(dispatch, input_json_schema=SCHEMA), {"id": 1}),
    "schema with null": (make(dispatch, input_json_schema=SCHEMA), {"name": None}),
    "schema refuses": (make(dispatch, input_json_schema=SCHEMA), {"id": 0}),
    "schema and digits": (make(dispatch, input_json_schema=SCHEMA, big_integers="string"), {"id": str(BIG)}),
    "schema refuses digits": (make(dispatch, input_json_schema=SCHEMA, big_integers="string"), {"id": "0"}),
    **{
        f"returns {what}": (make(give), {"what": what})
        for what in (
            "iterators",
            "set",
            "model",
            "frame",
            "numpy",
            "odd",
            "namespace",
            "rows",
            "big",
            "object",
            "exit",
        )
    },
    "frame as a list": (make(as_list), {"what": "frame"}),
    "model as annotated": (make(as_lines), {"what": "model"}),
    "wrong for its annotation": (make(as_point), {"what": "wrong"}),
    "wrong for its schema": (make(give, output_json_schema=POINT), {"what": "wrong"}),
    "wrong for returns=": (make(give, returns=POINT, parameters={"what": "Which."}), {"what": "wrong"}),
    "wrong, and imported": (
        ImportedTool(as_point, "test", allowed_callers=["programmatic"]),
        {"what": "wrong"},
    ),
    "handled": (make(as_point, failure_error_function=instead), {"what": "wrong"}),
    "handler that breaks": (make(give, failure_error_function=breaks), {"what": "timeout"}),
    "own TimeoutError": (make(give, timeout=30, failure_error_function=instead), {"what": "timeout"}),
    "cursor on a thread": (make(give, concurrency=2), {"what": "rows"}),
    "ignores its timeout": (make(stubborn, timeout=0.01), {}),
}


@pytest.fixture(scope="module")
def server():
    serving = ModelServer()
    yield serving
    serving.close()


def outcome(server, asked, run):
    """This lets a hosted program make the call, and says what came of it."""
    server.replies, server.requests = [[program("..."), asked], [program_output("x")], "Done."], []
    status, ran = run()
    items = server.requests[-1]["input"]
    outputs = [item["output"] for item in items if item.get("type", "").endswith("_call_output")]
    received = json.loads(outputs[0]) if outputs and asked["type"] == "function_call" else None
    return status, ran, ERROR if isinstance(received, dict) and "error" in received else received


def here(tool, server):
    RAN.clear()
    return ptc.run("Go.", tools=[tool], model=server.model(), route="hosted").status, list(RAN)


def exported(tool, server):
    with warnings.catch_warnings(action="ignore"):
        text = export([tool], "python")
    assert "NotCarried" not in text and "ptc_notebook" not in text
    sys.modules["exported"] = module = types.ModuleType("exported")

    async def run():
        async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            agent = module.agent.clone(model=agents.OpenAIResponsesModel("test-model", client))
            try:
                return "paused" if (await agents.Runner.run(agent, "Go.")).interruptions else "completed"
            except (agents.UserError, KeyError):
                return "failed"

    try:
        exec(text, vars(module))
        return asyncio.run(run()), getattr(module, "RAN", [])
    finally:
        del sys.modules["exported"]


def both(tool, asked, server):
    return [outcome(server, asked, functools.partial(path, tool, server)) for path in (here, exported)]


@pytest.mark.parametrize("case", CASES)
def test_both_paths_agree(server, case):
    tool, arguments = CASES[case]
    asked = call(tool.name, arguments, program="call_p", namespace=tool.spec.namespace)
    ours, theirs = both(tool, asked, server)
    assert theirs == ours


def test_a_guardrail_that_returns_false_stops_the_call_and_the_run(server):
    tool, arguments = CASES["input says_false"]
    assert both(tool, call("pay", arguments, program="call_p"), server) == [("failed", [], None)] * 2


def acts(request):
    RAN.append("acts")
    return "done"


KINDS = {
    ptc.custom_tool: {"type": "custom_tool_call", "name": "acts", "input": "hi"},
    ptc.shell_tool: {"type": "shell_call", "action": {"commands": ["ls"]}},
    ptc.apply_patch_tool: {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("guardrail", [says_false, no_programs, says_nothing])
def test_other_kinds_of_tool_run_on_both_paths_or_on_neither(server, kind, guardrail):
    tool = kind(acts, allowed_callers=["direct", "programmatic"], tool_input_guardrails=[guardrail])
    ids = {
        "id": "1",
        "call_id": "c1",
        "status": "completed",
        "caller": {"type": "program", "caller_id": "call_p"},
    }
    assert [ran for _, ran, _ in both(tool, KINDS[kind] | ids, server)] == [
        ["acts"] * (guardrail is says_nothing)
    ] * 2


def pay_later(order: str):
    RAN.append("pay_later")
    if len(RAN) == 1:
        raise ptc.ToolError("Not yet.") if order == "refused" else KeyError(order)


REPEATS = {
    "in a row": (pay, [[{"order": "A"}], [{"order": "A"}]], "paused", 1),
    "at once": (pay, [[{"order": "A"}, {"order": "A"}]], "paused", 1),
    "default spelt out": (pay, [[{"order": "A"}], [{"cents": 1, "order": "A"}]], "paused", 1),
    "another order": (pay, [[{"order": "A"}], [{"order": "B"}]], "completed", 2),
    "after a refusal": (pay_later, [[{"order": "refused"}]] * 2, "completed", 2),
    "after a crash": (pay_later, [[{"order": "crashed"}]] * 2, "paused", 1),
}


@pytest.mark.parametrize("path", [here, exported])
@pytest.mark.parametrize("case", REPEATS)
def test_a_repeated_write_waits_for_approval_on_both_paths(server, case, path):
    function, turns, status, times = REPEATS[case]
    tool = ptc.tool(function, writes=True, allowed_callers=["direct", "programmatic"])
    server.replies = [*([call(tool.name, arguments) for arguments in turn] for turn in turns), "Done."]
    assert path(tool, server) == (status, [tool.name] * times)


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeat_of_any_kind_of_write_waits_in_an_exported_module(server, kind):
    tool = kind(acts, **({"writes": True} if kind is ptc.custom_tool else {}))
    server.replies = [KINDS[kind] | {"id": n, "call_id": f"c{n}", "status": "completed"} for n in "12"]
    assert exported(tool, server) == ("paused", ["acts"])


def test_an_exported_module_remembers_a_write_across_a_pause_and_not_across_runs(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "exported", module := types.ModuleType("exported"))
    with pytest.warns(UserWarning, match="interruptions"):
        exec(export([ptc.tool(pay, writes=True)], "python"), vars(module))
    server.replies = [call("pay", {"order": order}) for order in "AAAA"] + ["Done."]

    async def run():
        async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            agent = module.agent.clone(model=agents.OpenAIResponsesModel("test-model", client))
            first = await agents.Runner.run(agent, "Go.")
            state = first.to_state()
            state.approve(*first.interruptions)
            assert (await agents.Runner.run(agent, state)).interruptions and len(module.RAN) == 2
            assert (await agents.Runner.run(agent, "Go.")).final_output == "Done." and len(module.RAN) == 3

    asyncio.run(run())
