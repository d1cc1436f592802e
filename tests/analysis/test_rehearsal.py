import pytest

from tests.analysis import shop
from tests.support.errors import refused


def outcomes(code):
    return {(s.fault, s.field): s.outcome for s in shop.execute(code).rehearse().scenes}


@pytest.mark.parametrize(
    ("handling", "outcome"),
    [
        ("text(all.filter((s) => s.available_units < 10))", "silent"),
        ("text(all.filter((s) => !s.error).map((s) => s.sku))", "silent"),
        ("text(all.map((s) => s.sku.toUpperCase()))", "crashed"),
        ("text(all.map((s) => s.error ?? s.sku))", "reported"),
        ("text({ failed: all.filter((s) => s.error).length })", "reported"),
        ("for (const s of all) if (s.error) throw new Error(s.error); text('fine')", "reported"),
        ("text('done')", "unchanged"),
        ("text(await tools.orders({ sku: all[0].sku }))", "unrecorded"),
    ],
)
def test_a_failing_tool_has_an_outcome(handling, outcome):
    run = shop.execute(
        f"const all = await Promise.all(['lamp', 'dock'].map((sku) => tools.stock({{sku}})));{handling}"
    )
    scenes = [(s.fault, s.outcome) for s in run.rehearse().scenes if s.tool == "stock"]
    assert scenes == [("fails-once", outcome), ("fails-always", outcome)]


def test_a_retry_survives_one_failure_and_reports_many():
    code = "let r; for (let n = 0; n < 3 && (!r || r.error); n++) r = await tools.total({}); text(r)"
    assert outcomes(code) == {("fails-once", ""): "unchanged", ("fails-always", ""): "reported"}


def test_a_retry_without_end_is_stopped():
    code = "let r; do r = await tools.total({}); while (r.error); text(r)"
    assert outcomes(code)["fails-always", ""] == "crashed"


@pytest.mark.parametrize(
    ("use", "outcome"),
    [
        ("orders[0].id", "crashed"),
        ("orders.reduce((sum, o) => sum + o.units, 0) / orders.length", "silent"),
        ("orders.length ? orders[0].id : 'no orders'", "reported"),
    ],
)
def test_an_empty_list_has_an_outcome(use, outcome):
    code = f"const {{ orders }} = await tools.orders({{sku: 'dock'}}); text({use})"
    assert outcomes(code)["empty-list", "orders"] == outcome


def test_only_a_field_that_may_be_null_is_made_null():
    found = outcomes("text((await tools.supplier({sku: 'dock'})).lead_days + 2)")
    assert {key: outcome for key, outcome in found.items() if key[0] == "null"} == {
        ("null", "lead_days"): "silent"
    }


def test_a_program_that_did_not_complete_is_refused():
    with refused("program-incomplete"):
        shop.execute("throw new Error('x')").rehearse()
