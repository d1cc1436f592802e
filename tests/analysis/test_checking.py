import pytest

import ptc_notebook as ptc
from tests.support.errors import refused

CODE = """const stock = await tools.get_stock({ sku: "dock" });
const order = await tools.order({ sku: "dock", units: 10 - stock.units });
text([stock.units, order.id]);"""


def tool(name, function, **options):
    return ptc.tool(function, name=name, allowed_callers=["programmatic"], **options)


def stock_giving(result):
    return tool("get_stock", lambda sku: result)


@pytest.fixture
def orders():
    return []


@pytest.fixture
def order(orders):
    def place(sku: str, units: int):
        orders.append(units)
        return {"id": "SO-1"}

    return tool("order", place, needs_approval=True)


@pytest.fixture
def run(order, orders, tmp_path):
    tools = [stock_giving({"sku": "dock", "units": 4}), order]
    ptc.execute(CODE, tools=tools, approver=lambda call: True).save(tmp_path / "run.json")
    yield ptc.load(tmp_path / "run.json")
    assert orders == [6], "a check ran the write"


def test_unchanged_tools_pass(run, order):
    check = run.check([stock_giving({"sku": "dock", "units": 4}), order])
    assert (check.ok, bool(check), check.problems, check.changed) == (True, True, [], [])
    assert "order may write" in check.skipped[0]


def test_another_value_in_the_same_shape_is_only_a_change(run, order):
    check = run.check([stock_giving({"units": 7, "bin": "A"}), order])
    assert check.ok
    assert 'now gives `[7,"SO-1"]`' in check.changed[-1]
    assert any('"units":3' in change for change in check.changed)


@pytest.mark.parametrize(
    ("today", "problem"),
    [
        (stock_giving({"available": 4}), "read `units` in the result of get_stock, which is now absent"),
        (stock_giving({"units": "4"}), "was a number, and is now a string"),
        (stock_giving([{"units": 4}]), "was an object, and is now a list"),
        (stock_giving(None), "the program fails: TypeError"),
        (tool("get_stock", lambda code: 1), 'Line 1: `get_stock({"sku":"dock"})` is refused'),
        (tool("get_stock", lambda sku: 1 / 0), "worked, and now fails with"),
        (tool("get_stocks", lambda sku: 1), "Line 1: the tool get_stock is gone. Did you mean get_stocks?"),
        (ptc.tool(lambda sku: 1, name="get_stock"), "get_stock is direct-only"),
    ],
)
def test_what_breaks_the_program_is_a_problem(run, order, today, problem):
    check = run.check([today, order])
    assert not check.ok
    assert not check
    assert problem in "\n".join(check.problems)
    assert problem in repr(check)


def test_a_writes_arguments_and_declared_result_are_checked(run):
    read = stock_giving({"units": 4})
    (problem,) = run.check([read, tool("order", lambda sku, quantity: 1, writes=True)]).problems
    assert problem.startswith("Line 2:")
    assert "quantity" in problem
    renamed = tool("order", lambda sku, units: 1, writes=True, returns={"properties": {"number": {}}})
    (problem,) = run.check([read, renamed]).problems
    assert "`id` in the result of order" in problem


def test_a_write_that_has_lost_its_mark_still_does_not_run(run, order):
    assert run.check([stock_giving({"units": 4}), tool("order", order.function)]).ok


def test_a_tool_of_unknown_effect_does_not_run():
    made = []

    class Service:
        def ping(self):
            made.append(1)

    tools = ptc.tools_from(Service())
    assert ptc.execute("text(await tools.ping({}))", tools=tools).check(tools).ok
    assert made == [1]


def test_a_write_that_the_record_lacks_ends_the_check_and_that_is_said(order, orders):
    code = (
        "if ((await tools.get_stock({sku: 'a'})).units < 5) await tools.order({sku: 'a', units: 1}); text(1)"
    )
    check = ptc.execute(code, tools=[stock_giving({"units": 9}), order]).check(
        [stock_giving({"units": 1}), order]
    )
    assert (check.problems, orders) == ([], [])
    assert "The rest of the program was not checked" in check.skipped[-1]


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({"SO-1001": 1, "SO-1002": 2}, {"SO-1003": 1}),
        ([{"id": 1, "note": "a"}, {"id": 2}], [{"id": 3}]),
        ([{"id": 1}], []),
        ({"next": "a"}, {"next": None}),
    ],
    ids=["other ids", "an optional field", "an empty list", "null"],
)
def test_other_data_is_no_problem(then, now):
    run = ptc.execute("text(await tools.get_stock({sku: 'a'}))", tools=[stock_giving(then)])
    check = run.check([stock_giving(now)])
    assert (check.problems, len(check.changed)) == ([], 2)


@pytest.mark.filterwarnings("ignore:The output schema")
@pytest.mark.parametrize("route", ["local", "hosted"])
def test_every_program_is_checked_but_one_that_the_model_replaced(route):
    script = ptc.ScriptedModel
    good = script.program("text((await tools.get_stock({sku: 'a'})).units)")
    model = script(script.program("null.x"), good, script.program("text(1)"), "Done.")
    run = ptc.run("Go.", tools=[stock_giving({"units": 1})], model=model, route=route)
    assert run.check([stock_giving({"units": 1})]).ok
    (problem,) = run.check([stock_giving({"count": 1})]).problems
    assert problem.startswith("Program 2, line 1:")


def test_a_run_with_no_program_cannot_pass():
    with refused("no-program"):
        ptc.run("Hello.", route="direct", model=ptc.ScriptedModel("Hello.")).check([])


def test_a_replay_says_that_it_did_not_call_a_changed_tool():
    run = ptc.execute("text(await tools.get_stock({sku: 'a'}))", tools=[stock_giving(1)])
    for live in (False, True):
        with pytest.warns(UserWarning, match=r"get_stock was not called.*run\.check"):
            assert run.replay(tools=[stock_giving(2)], live=live).output == "1"


def test_a_replay_says_that_an_override_was_of_another_program():
    script = ptc.ScriptedModel
    model = script(
        script.program("text(await tools.get_stock({sku: 'a'}))"), script.program("text(2)"), "Done."
    )
    run = ptc.run("Go.", tools=[stock_giving(1)], model=model)
    with pytest.warns(UserWarning, match="program=0"):
        run.replay(overrides={run.calls[0].id: 5})


@pytest.mark.parametrize(("mark", "runs"), [({}, 1), ({"writes": False}, 2)])
def test_an_unmarked_tool_that_is_named_like_a_write_is_not_run(mark, runs):
    placed = []
    place_order = tool("place_order", lambda: placed.append(1), **mark)
    assert ptc.execute("await tools.place_order()", tools=[place_order]).check([place_order]).ok
    assert len(placed) == runs


def test_a_hosted_program_gets_live_results_with_sorted_keys_too():
    tools = [tool("rank", lambda top=1: {"z": 3, "a": 1})]
    code = "text(Object.keys(await tools.rank({}))[0])"
    model = ptc.ScriptedModel(ptc.ScriptedModel.program(code), "Done.")
    run = ptc.run("First?", tools=tools, model=model, route="hosted")
    assert run.output == run.replay(code.replace("{}", "{top: 2}"), live=True).output == "a"
    assert run.check(tools).changed == []
