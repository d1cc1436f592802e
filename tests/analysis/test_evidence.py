import pytest

import ptc_notebook as ptc
from ptc_notebook import example
from tests.analysis import shop
from tests.support.errors import refused

LOW = """
const all = await Promise.all(["lamp", "dock", "stand"].map((sku) => tools.stock({ sku })));
const { name } = await tools.supplier({ sku: "lamp" });
text(all.filter((s) => s.available_units < 9));
"""


def table(evidence):
    return {(f.tool, f.path): (f.read, f.reached, f.values) for f in evidence.fields}


def test_each_field_is_traced_from_the_tool_to_the_model():
    evidence = shop.scripted(LOW).evidence()
    assert table(evidence) == {
        ("stock", "available_units"): (True, 1, 3),
        ("stock", "sku"): (True, 1, 3),
        ("supplier", "lead_days"): (False, 0, 1),
        ("supplier", "name"): (True, 0, 1),
        ("supplier", "terms"): (False, 0, 1),
    }
    assert [(field.path, field.bytes) for field in evidence.unread] == [("terms", 28 * 80 + 2)]
    assert evidence.seen_bytes == len('[{"available_units":3,"sku":"lamp"}]')
    assert "not proof" in repr(evidence)


def test_a_missing_value_was_dropped_or_never_fetched():
    evidence = shop.scripted(LOW).evidence(require=["lamp", "stand", 22, "2", "mouse"])
    assert evidence.missing == ["stand", 22, "2", "mouse"]
    assert list(evidence.required.values()) == [
        "reached",
        "dropped",
        "dropped",
        "never-fetched",
        "never-fetched",
    ]


def test_one_required_value_needs_no_list():
    assert shop.scripted(LOW).evidence(require="dock").missing == ["dock"]


def test_a_value_that_cannot_be_matched_is_refused():
    with refused("bad-require"):
        shop.scripted(LOW).evidence(require=[{"sku": "dock"}])


def test_values_of_the_answer_that_the_model_never_saw_are_listed():
    answer = "1. lamp has 3 units, under 10.\n2. stand has 1,250, on order SO-77."
    assert shop.scripted(LOW, answer).evidence().unsupported == ["1,250", "SO-77", "stand"]


def test_a_figure_that_is_only_written_differently_is_supported():
    run = shop.scripted("text({ total: 1250, mean: 3.14159, kg: 40 })", "$1,250.00 in all, 3.14 each, 40kg.")
    assert run.evidence().unsupported == []


def test_lists_maps_and_json_text_have_fields():
    code = """
    const [{ orders }, prices, raw] = await Promise.all(
        [tools.orders({sku: "dock"}), tools.prices({}), tools.raw({})]);
    text([orders.map((o) => o.id), prices.dock, JSON.parse(raw).total_units]);"""
    assert table(shop.execute(code).evidence()) == {
        ("orders", "orders[].id"): (True, 2, 2),
        ("orders", "orders[].is_urgent"): (False, 0, 0),
        ("orders", "orders[].units"): (False, 0, 2),
        ("prices", "*"): (True, 1, 2),
        ("raw", "total_units"): (True, 1, 1),
    }


def test_a_field_that_is_emitted_whole_is_never_called_unread():
    assert shop.execute("text(await tools.supplier({sku: 'dock'}))").evidence().unread == []


def test_a_direct_call_reaches_the_model_whole():
    model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("supplier", {"sku": "dock"})), "12 days.")
    evidence = ptc.run("Go.", tools=shop.tools(), model=model, route="direct").evidence(require=[12])
    assert set(table(evidence).values()) == {(None, 1, 1)}
    assert evidence.missing == evidence.unread == evidence.unsupported == []


@pytest.mark.parametrize(
    "emit",
    [
        "text(skus)",
        "text({ skus })",
        "skus.forEach((sku) => text(sku))",
        "text(`All: ${JSON.stringify(skus)}`)",
    ],
)
def test_a_count_of_what_the_model_saw_was_not_invented(emit):
    code = f"const {{ skus }} = await tools.list_skus({{}}); {emit}"
    assert shop.scripted(code, "There are 5 SKUs.").evidence().unsupported == []
    assert shop.scripted(code, "There are 6 SKUs.").evidence().unsupported == ["6"]


def test_the_example_raises_no_alarm():
    run = ptc.run(
        example.QUESTION, tools=example.tools_over(example.open_database()), model=example.scripted_model()
    )
    assert run.answer.startswith("5 SKUs")
    assert (run.evidence().unsupported, run.findings()) == ([], [])
