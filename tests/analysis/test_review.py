"""What a model that writes its programs as text is told before it answers."""

import pytest

import ptc_notebook as ptc
from tests.support.server import run_program
from tests.support.shop import payer, stock

GOOD = "const s = await tools.stock({sku: 'dock'});\ntext(s.available_units);"
MISREAD = GOOD.replace("available_units", "units")


def told(server, *programs, tools=(stock,), prompt="How many of dock and chair?"):
    """What followed each program."""
    server.will(*(f"```js\n{code}\n```" for code in programs), "Done.")
    ptc.run(prompt, tools=list(tools), model=server.model(api="chat", programs="text")).raise_for_status()
    return [request["messages"][-1]["content"] for request in server.requests[1:]]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (MISREAD, "`s.available_units`"),
        ("text(await tools.stock({sku: 'dock'}).available_units);", "gives a promise"),
        (GOOD.replace("dock", "DK-123"), 'You made up "DK-123"'),
        (GOOD.replace("dock", "chair"), "the output shows no sign"),
    ],
)
def test_a_mistake_is_named_and_the_repair_gets_its_output(server, code, said):
    first, second = told(server, code, GOOD)
    assert said in first
    assert "Write the whole program again" in first
    assert second.startswith("The program's output:\n22\n")


@pytest.mark.parametrize("sku", ["'Chair'", "'select * from shelves'", "'x' + 41"])
def test_a_reported_failure_is_no_mistake_if_its_argument_was_given_written_or_computed(server, sku):
    (only,) = told(server, f"text(await tools.stock({{sku: {sku}}}));")
    assert only.startswith("The program's output:")


def test_a_model_that_stands_by_its_program_gets_the_output(server):
    assert told(server, MISREAD, MISREAD)[1].startswith("The program's output:\nundefined")


def test_a_failed_program_that_is_sent_again_is_pointed_out(server):
    assert ["same program" in report for report in told(server, "null.x", "null.x")] == [False, True]


def test_a_program_whose_tool_failed_is_not_said_to_be_bound_to_fail(server):
    def busy():
        raise ptc.ToolError("Try again later.")

    code, tools = "(await tools.busy()).rows.length", [ptc.tool(busy, allowed_callers=["programmatic"])]
    _, again = told(server, code, code, tools=tools)
    assert "Try again later." in again
    assert "same program" not in again


def test_the_check_runs_no_write_again_and_the_model_hears_which_completed(server):
    pay, paid = payer(writes=True)
    (only,) = told(server, "await tools.pay({order: 'A'});\n" + MISREAD, tools=[stock, pay])
    assert paid == ["A"]
    assert 'do not repeat them:\n- pay({"order":"A"})' in only


def test_the_tools_are_listed_as_calls(server):
    told(server, GOOD, tools=[stock, payer(writes=True)[0]])
    line = "- `await tools.pay({ order: string, /** (default 100) */ cents?: number })` gives `string`."
    assert f"{line} Has side effects.\n" in server.requests[0]["messages"][0]["content"]


def test_a_model_that_calls_run_program_gets_the_bare_output(server):
    server.will(run_program(MISREAD), "Done.")
    ptc.run("Docks?", tools=[stock], model=server.model(api="chat"))
    assert server.requests[-1]["messages"][-1]["content"] == "undefined"
