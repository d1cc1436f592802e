import json

import pytest

import ptc_notebook as ptc
from tests.analysis import shop

SHORT = """const { skus } = await tools.list_skus({});
const rows = await Promise.all(skus.map((sku) => tools.stock({ sku })));
const short = [];
let total = 0, [first, ...rest] = rows, { sku: name, colour = "red" } = first;
for (const row of rows) if ((total += row.available_units) && row.available_units < 10) short.push(row.sku);
const unique = new Set(short), describe = () => 1;
text(short);"""


def held(run):
    return [tuple(variable) for variable in run._analyses.variables()]


def test_each_top_level_variable_shows_what_it_held_at_the_end():
    assert held(shop.execute(SHORT)) == [
        ("skus", 1, "5 items"),
        ("rows", 2, "5 items"),
        ("short", 3, "2 items"),
        ("total", 4, "231"),
        ("first", 4, '{ available_units: 3, sku: "lamp" }'),
        ("rest", 4, "4 items"),
        ("name", 4, '"lamp"'),
        ("colour", 4, '"red"'),
        ("unique", 6, "Set of 2 items"),
        ("describe", 6, "function"),
    ]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("await tools.rows({})", shop.execute("text(await tools.rows({}))").calls[0].result),
        (
            "{ a: new Set([1]), b: new Map([['k', 2n]]), c: undefined }",
            {"a": [1], "b": {"k": "2"}, "c": "undefined"},
        ),
        ("[NaN, new Error('late'), '\\ud800']", ["NaN", "Error: late", "\ufffd"]),
        ("{}; x.self = x", "This value has no JSON form: Converting circular structure to JSON."),
    ],
)
def test_a_whole_value_is_given_on_demand(code, value):
    assert json.loads(shop.execute(f"const x = {code};")._analyses.value(0, "x")) == value


def test_a_program_that_failed_or_paused_shows_the_variables_that_it_reached():
    order = ptc.tool(lambda: 1, name="order", allowed_callers=["programmatic"], needs_approval=True)
    for stop in ("null.x", "await tools.order({})"):
        run = ptc.execute(f"```js\nconst a = 1;\nconst b = {stop};\n```", tools=[order])
        assert held(run) == [("a", 2, "1")]


def test_looking_at_variables_is_not_counted_as_the_programs_reading():
    run = shop.execute("const s = await tools.stock({sku: 'dock'}), set = new Set(); text(s.sku)")
    assert run._analyses.value(0, "s")
    assert {field.path: field.read for field in run.evidence().fields} == {
        "available_units": False,
        "sku": True,
    }
    assert run.findings() == []


def test_each_value_of_a_result_has_its_own_fate():
    run = shop.scripted(SHORT.replace('{ sku: name, colour = "red" } = first', "z"))
    fates = [run._analyses.fates(call.id) for call in run.calls]
    assert fates[0] == {"skus": ["reached", "read", "read", "reached", "read"]}
    assert fates[1] == {"sku": "reached", "available_units": "read"}
    assert fates[2] == {"sku": "untouched", "available_units": "read"}


def test_a_fate_follows_an_item_that_the_program_moved():
    run = shop.execute("const { orders } = await tools.orders({sku: 'a'}); text(orders.reverse()[0])")
    assert run._analyses.fates(run.calls[0].id) == {"orders": ["untouched", "reached"]}


def test_a_direct_result_reaches_the_model_whole():
    model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("total", {})), "Done.")
    run = ptc.run("Total?", tools=shop.tools(), model=model, route="direct")
    assert run._analyses.fates(run.calls[0].id) == "reached"


def test_inputs_are_flagged_and_reach_every_analysis():
    tools = shop.tools()
    code = "// Stock\nconst { sku } = inputs;\ntext((await tools.stock({ sku })).sku)"
    run = ptc.execute(code, tools=tools, inputs={"sku": "dock"})
    assert [(finding.code, finding.line) for finding in run.findings()] == [("not-portable", 2)]
    assert held(run) == [("sku", 2, '"dock"')]
    assert run.check(tools).ok
    assert {scenario.output for scenario in run.rehearse().scenes} == {"undefined"}


def ranked():
    return {"pear": 0.3, "fig": 0.2, "apple": 0.1}


def by_year():
    return {2025: 2, 2023: 1}


@pytest.mark.parametrize(
    ("use", "code"),
    [
        ("text(Object.keys(r)[0])", "not-portable"),
        ("text(Object.entries({...r}).slice(0, 2))", "not-portable"),
        ("for (const name in r) { text(name); break }", "not-portable"),
        ("text(Object.keys(years)[0])", "lost-value"),
        ("text(r)", None),
        ("text(`${Object.keys(r).length} in ${JSON.stringify(r)}`)", None),
        ("text(Object.entries(r).sort((a, b) => b[1] - a[1])[0])", None),
        ("text(Object.values(r).reduce((a, b) => a + b))", None),
        ("text(Object.entries(years))", None),
    ],
)
def test_a_program_that_depends_on_the_order_of_keys_is_told_so(use, code):
    start = "const [r, years] = await Promise.all([tools.ranked(), tools.by_year()]);\n"
    run = ptc.execute(start + use, tools=[ranked, by_year])
    assert [(finding.code, finding.line) for finding in run.findings()] == [(code, 2)] * bool(code)
