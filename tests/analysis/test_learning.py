import json

import jsonschema
import pytest

import ptc_notebook as ptc
from ptc_notebook.tools.declarations import declare
from tests.analysis import shop
from tests.support.errors import refused


def learned(*results, argument="x"):
    def fetch(n: int, key: str):
        return results[n]

    calls = "".join(f"await tools.fetch({{n: {n}, key: '{argument}'}});" for n in range(len(results)))
    (tool,) = ptc.learn_schemas([ptc.execute(calls, tools=[fetch])], [fetch])
    return tool


def shape(*results, **options):
    return declare([learned(*results, **options).spec]).split("Promise<", 1)[1].rsplit(">;", 1)[0]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([{"sku": "dock", "units": 4}], "{ sku: string; units: number }"),
        ([{"width": 3, "height": 4}], "{ height: number; width: number }"),
        ([{"Name": "a", "Arn": "b"}], "{ Arn: string; Name: string }"),
        ([{"type": "text", "text": "hello"}], "{ text: string; type: string }"),
        ([{"line1": "a", "sha256": "b", "city": "c"}], "{ city: string; line1: string; sha256: string }"),
        ([{"id": 1, "note": "a"}, {"id": 2}, {"error": "gone"}], "{ id: number; note?: string }"),
        ([{"next": None, "more": True}], "{ more: boolean; next: any }"),
        ([{"next": None}, {"next": "b"}], "{ next: null | string }"),
        (
            [[{"Order ID": 1, "Qty": 2}, {"Order ID": 2, "Qty": 2}]],
            'Array<{ "Order ID": number; Qty: number }>',
        ),
        ([{"u17": {"age": 3}}], "Record<string, { age: number }>"),
        ([["a"], []], "string[]"),
        ([{"Items": [1]}], "{ Items: number[] }"),
        (
            [{"org": {"id": 1, "on": 1}, "user": {"age": 2, "id": 1}}],
            "{ org: { id: number; on: number }; user: { age: number; id: number } }",
        ),
    ],
)
def test_names_and_types_are_learned(results, expected):
    assert shape(*results) == expected


@pytest.mark.parametrize(
    ("results", "secrets"),
    [
        ([{"SO-1001": 3, "SO-1002": 4}], ["SO-100"]),
        ([{"total": 2, "ok": True, "cus_90210": {"age": 3}}], ["90210"]),
        ([{"ann@example.com": "admin"}], ["ann", "admin"]),
        ([{"2026-03-01": 1}, {"2026-03-01": 2}], ["2026"]),
        ([{"desk-lamp": 4, "keyboard": 31}], ["lamp", "keyboard"]),
        ([{"dock": 4}, {"lamp": 3}], ["dock", "lamp"]),
        ([{"asked": 4, "other": 1}], ["asked", "other"]),
        ([{"ok": True, "asked": {"units": 1}}], ["asked"]),
        ([{"users": {"alice": {"age": 3}, "bob": {"age": 4}}}], ["alice", "bob"]),
        ([{"skus": ["dock", "lamp"], "units": {"dock": 1, "lamp": 2}}], ["dock", "lamp"]),
        ([{"units_by_city": {"paris": 1, "rome": 2}, "ok": True}], ["paris", "rome"]),
        ([{"USD": 1.0, "EUR": 0.9}], ["USD", "EUR"]),
        ([[{"status": "shipped"}] * 3], ["shipped"]),
    ],
)
def test_no_value_and_no_key_that_is_data_goes_into_a_schema(results, secrets):
    schema = learned(*results, argument="asked").output_schema
    assert [secret for secret in secrets if secret in json.dumps(schema)] == []
    for result in results:
        jsonschema.validate(result, schema)


def test_only_a_tool_that_declares_no_shape_learns_one_and_the_originals_stay():
    def one() -> dict:
        return {"units": 1}

    def many() -> list[dict]:
        return [{"units": 1}]

    def unused() -> dict:
        return {"units": 1}

    tools = [*shop.tools(), *(ptc.tool(f, allowed_callers=["programmatic"]) for f in (one, many, unused))]
    before = [tool.spec for tool in tools]
    code = "for (const name of ['one', 'many', 'rows', 'prices', 'total', 'list_skus']) await tools[name]({})"
    after = ptc.learn_schemas(ptc.execute(code, tools=tools), tools)
    assert [new.name for new, old in zip(after, before, strict=True) if new.spec != old] == [
        "rows",
        "one",
        "many",
    ]
    assert [tool.spec for tool in tools] == before


def test_a_learned_shape_is_not_enforced():
    results = [{"units": 1}, {"units": "many"}]

    def fetch():
        return results.pop(0)

    tools = ptc.learn_schemas(ptc.execute("await tools.fetch({})", tools=[fetch]), [fetch])
    run = ptc.execute("text(await tools.fetch({}))", tools=tools)
    assert run.output == '{"units":"many"}'
    assert [finding.code for finding in run.findings()] == ["schema-mismatch"]


def test_the_newest_result_of_a_call_counts_and_an_edited_one_does_not():
    results = [{"qty": 1}, {"units": 1}]
    tools = [ptc.tool(lambda: results.pop(0), name="fetch", allowed_callers=["programmatic"])]
    old, new = (ptc.execute("await tools.fetch({})", tools=tools) for _ in range(2))
    edited = new.replay(overrides={new.calls[0].id: {"made_up": 1}})
    assert list(ptc.learn_schemas([edited, new, old], tools)[0].output_schema["properties"]) == ["units"]


def test_a_report_teaches_too():
    model = ptc.ScriptedModel(ptc.ScriptedModel.program("text(await tools.job({}))"), "Done.")
    tools = [tool for tool in shop.tools() if not tool.spec.writes]
    report = ptc.compare(
        ["Go."], arms={"a": {}, "b": {"instructions": "B"}}, tools=tools, model=model, repeats=1
    )
    (job,) = (tool for tool in ptc.learn_schemas(report, tools) if tool.name == "job")
    assert job.output_schema["properties"] == {"state": {"type": "string"}}


def test_anything_else_is_refused():
    with refused("not-a-run", "ptc.load"):
        ptc.learn_schemas("run.json", shop.tools())


def test_the_tools_of_an_mcp_server_learn_too():
    server = pytest.importorskip("mcp.server.mcpserver").MCPServer("shop")

    @server.tool()
    def rows() -> list[dict]:
        return [{"units": 1}]

    tools = ptc.tools_from(server, reads=["*"])
    try:
        (tool,) = ptc.learn_schemas(ptc.execute("await tools.shop__rows({})", tools=tools), tools)
    finally:
        tools.close()
    assert "{ result: Array<{ units: number }> }" in declare([tool.spec])
