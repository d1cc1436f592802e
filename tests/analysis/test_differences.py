import ptc_notebook as ptc
from tests.analysis import shop
from tests.support.server import Reply, message, run_program


def test_runs_that_do_the_same_do_not_differ():
    code = "text(await Promise.all(['lamp', 'dock'].map((sku) => tools.stock({sku}))))"
    diff = shop.scripted(code).diff(shop.scripted(code))
    assert not diff
    assert repr(diff) == "The runs do not differ."


def test_each_part_that_changed_is_shown(server):
    def run(prompt, description, sku, tokens):
        tool = ptc.tool(
            lambda sku: shop.SHELVES[sku],
            name="units",
            description=description,
            allowed_callers=["programmatic"],
        )
        server.will(
            run_program(f"text(await tools.units({{sku: '{sku}'}}))"), Reply([message("Done.")], tokens)
        )
        return ptc.run(prompt, tools=[tool], model=server.model())

    diff = run("Lamps?", "Units.", "lamp", (100, 20)).diff(run("Docks?", "On hand.", "dock", (150, 20)))
    assert list(diff.changes) == ["prompt", "schemas", "program", "calls", "output", "usage"]
    assert diff.changes["prompt"] == ["- Lamps?", "+ Docks?"]
    assert {'- units.description: "Units."', '+ units.description: "On hand."'} <= {*diff.changes["schemas"]}
    assert diff.changes["calls"] == ['+ units({"sku":"dock"}) → 22', '- units({"sku":"lamp"}) → 3']
    assert {"- input_tokens: 200", "+ input_tokens: 250"} <= {*diff.changes["usage"]}


def test_a_replay_differs_only_in_what_a_replay_has():
    run = shop.scripted("text(await tools.total({}))")
    assert not run.diff(run.replay())
    assert list(run.diff(run.replay(overrides={run.calls[0].id: 1})).changes) == ["calls", "output"]


def test_a_change_far_along_a_line_is_in_sight():
    first, second = (
        shop.execute(f"text('x'.repeat(5000) + '{end}'.toUpperCase())") for end in ("old", "new")
    )
    assert "xOLD" in repr(first.diff(second))
    assert "xNEW" in repr(first.diff(second))
