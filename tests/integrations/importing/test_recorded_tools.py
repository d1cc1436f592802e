import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import import_run, import_runs, recorded_tools
from tests.integrations.importing.logs import answer, asks, chat, exchanges, says, user
from tests.support.errors import refused
from tests.support.shared import shared
from tests.support.shop import payer, scripted, stock

Script = ptc.ScriptedModel


def logged(*pairs, tools=()):
    """Return a run with a call of `find` for each pair of arguments and result."""
    turns = [
        m
        for n, (given, got) in enumerate(pairs)
        for m in (asks(f"c{n}", "find", **given), answer(f"c{n}", got))
    ]
    return import_run({"messages": [user("Go."), *turns, says("Done.")], "tools": list(tools)})


def results(code, tools):
    return [call.result for call in ptc.execute(code, tools=tools).calls]


def test_a_log_answers_a_program_and_the_model_alike():
    (tool,) = recorded_tools(import_runs([exchanges(chat("dock", 22)), exchanges(chat("lamp", 3))]))
    assert (tool.description, tool.allowed_callers) == ("Units on hand.", ["direct", "programmatic"])
    assert tool.origin == "recorded from 2 calls"
    code = 'text((await tools.stock({sku: "dock"})).units + (await tools.stock({sku: "lamp"})).units)'
    assert ptc.run("Both?", tools=[tool], model=scripted(code)).answer == "25"
    direct = ptc.run(
        "Lamps?", tools=[tool], model=Script(Script.calls(("stock", {"sku": "lamp"})), "3"), route="direct"
    )
    assert direct.calls[0].result == {"units": 3}


def test_an_unrecorded_call_says_so_and_is_flagged_but_a_bad_one_is_the_callers_fault(tmp_path):
    tools = recorded_tools(import_run(exchanges(chat("dock", 22))))
    ptc.execute("for (const sku of ['dock', 'pen', 7]) await tools.stock({sku})", tools=tools).save(
        tmp_path / "r"
    )
    known, unknown, bad = ptc.load(tmp_path / "r").calls
    assert [call.unrecorded for call in (known, unknown, bad)] == [False, True, False]
    assert "not recorded" in unknown.result["error"] and "Bad arguments" in bad.result["error"]


def test_calls_that_mean_the_same_match():
    fields = {"q": {"type": "string"}, "page": {"default": 1}, "max": {"type": "number"}, "tag": {}}
    definition = {"name": "find", "parameters": {"type": "object", "properties": fields}}
    tools = recorded_tools(
        logged(({"max": 2.0, "q": "é", "page": 1, "tag": None}, "hit"), tools=[definition])
    )
    assert results("await tools.find({q: 'é', max: 2})", tools) == ["hit"]
    assert "not recorded" in results("await tools.find({q: 'é', max: 2, page: 2})", tools)[0]["error"]


def test_a_repeated_call_gets_its_results_in_order_in_each_run():
    tools = recorded_tools(logged(({}, {"error": "busy"}), ({}, "queued"), ({}, "done")))
    for _ in range(2):
        run = ptc.execute("for (let n = 0; n < 4; n++) await tools.find({})", tools=tools)
        assert [call.result for call in run.calls] == [{"error": "busy"}, "queued", "done", "done"]
        assert run.calls[0].status == "error"


def booking(*steps, lines=("Help.",)):
    """Return a conversation that makes each call, given as a tool, a booking and its result."""
    turns = [
        m
        for n, (tool, id, got) in enumerate(steps)
        for m in (asks(f"c{n}", tool, id=id), answer(f"c{n}", got))
    ]
    return {"history": [*(m for line in lines for m in (says("Yes?"), user(line)))][1:] + turns}


@pytest.mark.parametrize("write", ["cancel", "do_it"])
def test_a_read_after_a_cancel_gives_the_cancelled_booking(write):
    tools = recorded_tools(
        import_runs([booking(("get", "A", "open"), (write, "A", "ok"), ("get", "A", "gone"))])
    )
    assert results(f"await tools.{write}({{id: 'A'}}); await tools.get({{id: 'A'}})", tools) == ["ok", "gone"]


def test_a_read_sees_only_the_writes_that_its_run_has_made():
    cancelled = [("get", "A", "open"), ("get", "B", "open"), ("cancel", "A", "ok"), ("get", "A", "gone")]
    tools = recorded_tools(import_runs([booking(*cancelled), booking(("cancel", "B", "ok"))]))
    assert results("for (const id of 'AA') await tools.get({id})", tools) == ["open", "open"]
    run = ptc.execute(
        "await tools.cancel({id: 'B'}); for (const id of 'AB') await tools.get({id})", tools=tools
    )
    assert (run.calls[1].result, run.calls[2].unrecorded) == ("open", True)


def test_conversations_that_open_alike_are_told_apart_by_their_later_lines():
    runs = import_runs([booking(("get", "A", day), lines=("Hi.", day)) for day in ("Monday", "Friday")])
    model = Script("Yes?", Script.calls(("get", {"id": "A"})), lambda seen: seen[-1])
    for day in "Monday", "Friday":
        assert (
            ptc.run("Hi.", user=[day], tools=recorded_tools(runs), model=model, route="direct").answer == day
        )


def test_the_airline_log_answers_each_of_its_conversations_as_it_was_logged():
    runs = import_runs(shared("logs/gpt-4o-airline.json"))
    tools = recorded_tools(runs)
    for logged in runs[::7]:
        code = "for (const [tool, given] of inputs.calls) await tools[tool](given)"
        calls = [(call.tool, call.arguments) for call in logged.calls]
        run = ptc.execute(code, tools=tools, inputs={"calls": calls})
        assert [call.result for call in run.calls] == [call.result for call in logged.calls]


def test_a_prompt_gets_the_results_of_its_own_conversation():
    tools = recorded_tools(
        import_runs([chat("dock", 22, prompt="At nine?"), chat("dock", 5, prompt="At noon?")])
    )
    code = "text((await tools.stock({sku: 'dock'})).units)"
    answers = [
        ptc.run(prompt, tools=tools, model=scripted(code)).answer
        for prompt in ("At nine?", "At noon?", "Now?")
    ]
    assert answers == ["22", "5", "5"]


def test_a_log_without_definitions_gives_names_and_types_and_no_value():
    (tool,) = recorded_tools(logged(({"q": "private", "page": 2}, 1), ({"q": "other"}, 2)))
    fields = {"q": {"type": "string"}, "page": {"type": "integer"}}
    assert tool.parameters == {"type": "object", "properties": fields, "required": ["q"]}


def test_a_big_id_goes_through_a_program_whole():
    tools = recorded_tools(logged(({}, {"id": 2**60 + 1}), ({"id": 2**60 + 1}, "found")))
    assert results("await tools.find(await tools.find({}))", tools) == [{"id": str(2**60 + 1)}, "found"]


def test_our_own_runs_are_recorded_without_their_refusals_and_nothing_runs_again():
    pay, paid = payer(needs_approval=lambda call: call.arguments["order"] == "B")
    shout = ptc.custom_tool(lambda text: text.upper(), name="shout", allowed_callers=["programmatic"])
    code = """await tools.shout('a'); await tools.stock({sku: 'pen'});
    for (const order of 'AB') await tools.pay({order})"""
    tools = recorded_tools(ptc.execute(code, tools=[pay, stock, shout], approver=lambda call: False))
    *same, refused = ptc.execute(code, tools=tools).calls
    assert [call.result for call in same] == ["A", {"error": "unknown SKU"}, "paid A"]
    assert (refused.unrecorded, paid, tools[1].output_schema) == (True, ["A"], stock.output_schema)


def test_the_source_of_a_recorded_tool_is_its_runs():
    def source(units):
        (tool,) = recorded_tools(import_run(chat("dock", units)))
        return list(tool.with_options(description="Other.").source_parts())

    assert source(22) == source(22) != source(21)


@pytest.mark.parametrize(("given", "code"), [("log.jsonl", "not-a-run"), ([], "no-tools")])
def test_a_mistake_is_named(given, code):
    with refused(code):
        recorded_tools(given)


def test_a_trial_with_an_unrecorded_call_is_not_measured():
    logged = import_run(exchanges(chat("dock", 22)))
    arms = {sku: {"model": scripted(f"text(await tools.stock({{sku: '{sku}'}}))")} for sku in ("dock", "pen")}
    report = ptc.compare([ptc.Case.from_run(logged, "22")], tools=recorded_tools(logged), arms=arms)
    assert "not measured" in repr(report) and report.broken == []


@pytest.mark.parametrize("by_program", [False, True])
def test_a_continued_run_sees_the_writes_of_the_run_before_it(by_program, tmp_path):
    log = booking(("get", "A", "open"), ("cancel", "A", "ok"), ("get", "A", "gone"))
    script, tools = ptc.ScriptedModel, recorded_tools(import_runs([log]))
    turn = (
        script.program("await tools.cancel({id: 'A'})")
        if by_program
        else script.calls(("cancel", {"id": "A"}))
    )
    first = ptc.run("Cancel.", tools=tools, model=script(turn, "Done."))
    ptc.run("Thanks.", after=first, model=script("Fine.")).save(tmp_path / "second.json")
    asking, afresh = script(script.calls(("get", {"id": "A"})), "Yes."), recorded_tools(import_runs([log]))
    third = ptc.run("Is it?", after=ptc.load(tmp_path / "second.json"), tools=afresh, model=asking)
    assert third.calls[0].result == "gone"
