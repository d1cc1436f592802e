import asyncio
from dataclasses import dataclass

import agents
import pytest
from agents import ToolGuardrailFunctionOutput as Verdict
from agents import function_tool
from agents.models.openai_responses import Converter
from agents.tool_context import ToolContext

import ptc_notebook as ptc
from ptc_notebook.interop import from_agents
from tests.support.errors import refused
from tests.support.shop_agent import Inventory, shop

PROGRAMS = ["programmatic"]


def execute(code, *tools, **options):
    return ptc.execute(code, tools=from_agents(tools, **options))


def test_the_hosted_route_sends_what_the_sdk_would(server):
    @function_tool(defer_loading=True, allowed_callers=["direct"])
    def find(name: str, limit: int = 5) -> str:
        """Finds a "customer"."""

    more = [
        *agents.tool_namespace(name="crm", description="Customer records.", tools=[find]),
        agents.CustomTool("sql", "Runs SQL.", print, format={"type": "text"}, allowed_callers=PROGRAMS),
        agents.CodeInterpreterTool(
            {"type": "code_interpreter", "container": "auto", "allowed_callers": PROGRAMS}
        ),
        agents.FileSearchTool(["vs_1"]),
        agents.ToolSearchTool(),
    ]
    agent = shop(None, [], *more)
    server.will("Nothing to do.")
    ptc.run("Check.", tools=from_agents(agent), model=server.model(), route="hosted").raise_for_status()
    assert server.requests[0]["tools"] == Converter.convert_tools(agent.tools, []).tools


def test_a_program_gets_objects_and_a_write_waits_for_approval():
    tools = from_agents(shop(None, log := []))
    code = """
        const stock = await tools.get_inventory({sku: "dock"});
        text(await tools.restock({sku: stock.sku, units: stock.available_units}))"""
    paused = ptc.execute(code, tools=tools)
    assert (paused.status, log) == ("paused", ["read dock"])
    assert paused.resume(True).output == '{"available_units":4,"sku":"dock"}'
    assert log == ["read dock", "restock dock 4"]


def test_tools_and_gates_get_the_run_context_the_agent_and_the_call():
    @dataclass
    class Account:
        ceiling: int

    seen = []

    async def over_ceiling(context, arguments, call_id):
        return arguments["amount"] > context.context.ceiling

    @agents.tool_input_guardrail
    def note(data):
        seen.append((data.agent.name, data.context.tool_arguments))
        return Verdict.allow()

    @function_tool(allowed_callers=PROGRAMS, needs_approval=over_ceiling, tool_input_guardrails=[note])
    def pay(context: ToolContext[Account], amount: int):
        return [context.context.ceiling, context.tool_call_id, context.tool_call.caller.type]

    tools = from_agents(agents.Agent(name="till", tools=[pay]), context=Account(10))
    run = ptc.execute("await tools.pay({amount: 5}); await tools.pay({amount: 50})", tools=tools)
    assert [call.status for call in run.calls] == ["ok", "pending"]
    assert run.calls[0].result == [10, run.calls[0].id, "program"]
    assert seen[0] == ("till", '{"amount":5}')


def test_an_approval_policy_is_not_got_round_by_a_value_that_validation_would_change():
    async def when_forced(context, arguments, call_id):
        return arguments["force"] is True

    @function_tool(allowed_callers=PROGRAMS, needs_approval=when_forced)
    def wipe(force: bool) -> str:
        return "wiped"

    assert execute('await tools.wipe({force: "true"})', wipe).status == "paused"


def test_defaults_may_be_left_out_and_bad_arguments_are_named():
    @function_tool(allowed_callers=PROGRAMS)
    def page(query: str, size: int = 20):
        print("paging")
        return {"size": size}

    good, bad = execute('await tools.page({query: "a"}); await tools.page({size: 1})', page).calls
    assert (good.result, good.printed) == ({"size": 20}, "paging\n")
    assert bad.result["error"].startswith("Bad arguments: query is required")


def test_a_tool_built_by_hand_works():
    async def invoke(context, arguments):
        return arguments

    schema = {"type": "object", "properties": {"self": {"type": "integer"}}}
    tool = agents.FunctionTool(
        "same", "", schema, invoke, allowed_callers=PROGRAMS, output_json_schema=schema
    )
    good, bad = execute("await tools.same({self: 1}); await tools.same({self: 'a'})", tool).calls
    assert good.result == {"self": 1}
    assert bad.result["error"].startswith("Bad arguments: self")


@pytest.mark.parametrize("stage", ["input", "output"])
def test_a_guardrail_rejects_a_call_or_trips_the_run(stage):
    ran = []

    def judge(data):
        sku = data.output.sku if stage == "output" else data.context.tool_arguments
        return Verdict.raise_exception() if "trip" in sku else Verdict.reject_content("Not that one.")

    guardrail = agents.ToolInputGuardrail(judge) if stage == "input" else agents.ToolOutputGuardrail(judge)

    @function_tool(allowed_callers=PROGRAMS, **{f"tool_{stage}_guardrails": [guardrail]})
    def look(sku: str) -> Inventory:
        ran.append(sku)
        return Inventory(sku=sku, available_units=1)

    run = execute(
        'text(await tools.look({sku: "a"})); await tools.look({sku: "trip"}); text("went on")', look
    )
    assert (run.status, run.output, run.calls[0].status) == (
        "failed",
        '{"error":"Not that one."}',
        "rejected",
    )
    assert "GuardrailTripwireTriggered" in run.error.message
    assert ran == ([] if stage == "input" else ["a", "trip"])


@pytest.mark.parametrize(
    ("options", "status", "result"),
    [
        ({}, "unknown", {"error": "slow timed out after 0.05 s. It may still complete."}),
        (
            {"timeout_error_function": lambda context, error: f"{context.tool_name} is late"},
            "unknown",
            "slow is late",
        ),
        ({"timeout_behavior": "raise_exception"}, "error", None),
    ],
)
def test_a_timeout_ends_as_the_tool_asks(options, status, result):
    @function_tool(allowed_callers=PROGRAMS, timeout=0.05, **options)
    async def slow() -> str:
        await asyncio.Event().wait()

    run = execute("await tools.slow()", slow)
    assert (run.calls[0].status, run.calls[0].result) == (status, result)
    assert run.status == ("completed" if result else "failed")


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ({}, {"error": "KeyError: 'lamp'"}),
        (
            {"failure_error_function": lambda context, error: f"{context.tool_name}: {error}"},
            "broken: 'lamp'",
        ),
        ({"failure_error_function": None}, None),
        ({"output_type": Inventory}, None),
        (
            {
                "output_type": Inventory,
                "failure_error_function": lambda *_: '{"sku": "?", "available_units": 0}',
            },
            {"sku": "?", "available_units": 0},
        ),
    ],
)
def test_an_exception_is_recorded_as_one_and_ends_as_the_tool_asks(options, result):
    @function_tool(allowed_callers=PROGRAMS, **options)
    def broken():
        raise KeyError("lamp")

    run = execute("await tools.broken()", broken)
    assert (run.calls[0].status, run.calls[0].result) == ("error", result)
    assert run.status == ("completed" if result else "failed")
    assert 'raise KeyError("lamp")' in run.calls[0].detail


def test_a_disabled_tool_never_runs():
    state = {"open": True}

    @function_tool(allowed_callers=PROGRAMS, is_enabled=lambda context, agent: context.context["open"])
    def close_up() -> str:
        state["open"] = False
        return "closed"

    run = execute("await tools.close_up(); await tools.close_up()", close_up, context=state)
    assert [call.status for call in run.calls] == ["ok", "rejected"]
    assert from_agents([function_tool(lambda: 1, name_override="off", is_enabled=False)]) == []


def test_a_direct_call_gets_the_text_of_an_object_with_no_json_form():
    class Opaque:
        __slots__ = ()

        def __str__(self):
            return "opaque"

    model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("get", {})), lambda outputs: outputs[0])
    tools = from_agents(function_tool(lambda: Opaque(), name_override="get"))
    assert ptc.run("Get it.", tools=tools, model=model, route="direct").answer == "opaque"


def test_a_carried_tool_takes_new_options_and_can_be_called_from_python():
    tool = from_agents(shop(None, []))[0].with_options(name="stock", writes=True)
    assert ptc.execute("for (const sku of 'aa') await tools.stock({sku})", tools=[tool]).status == "paused"
    assert asyncio.run(tool(sku="ab")) == {"sku": "ab", "available_units": 2}


def test_custom_shell_and_patch_tools_keep_their_executors_and_policies():
    class Editor:
        def delete_file(self, operation):
            return agents.ApplyPatchResult(output=f"{operation.ctx_wrapper.context} deleted {operation.path}")

    async def pretend(request):
        return agents.ShellResult([agents.ShellCommandOutput(" & ".join(request.data.action.commands))])

    tools = [
        agents.CustomTool(
            "shout",
            "",
            lambda context, text: text.upper(),
            needs_approval=lambda c, text, i: text == "no",
            allowed_callers=PROGRAMS,
        ),
        agents.ShellTool(
            pretend, needs_approval=lambda c, action, i: "b" not in action.commands, allowed_callers=PROGRAMS
        ),
        agents.ApplyPatchTool(
            Editor(), needs_approval=lambda c, change, i: change.path == "x", allowed_callers=PROGRAMS
        ),
    ]
    code = """
        text(await tools.shout("hi"));
        text((await tools.shell({commands: ["a", "b"]})).output[0].stdout);
        text((await tools.apply_patch({type: "delete_file", path: "x"})).output)"""
    paused = execute(code, *tools, context="till")
    assert [call.tool for call in paused.pending] == ["apply_patch"]
    assert paused.resume(True).output == "HI\na & b\ntill deleted x"


def test_all_that_cannot_be_carried_is_named_and_can_be_left_out():
    agent = shop(
        None,
        [],
        agents.LocalShellTool(print),
        agents.ShellTool(print, needs_approval=True, on_approval=print),
        shop(None, []).as_tool("ask_shop", "Asks."),
        handoffs=[agents.Agent(name="clerk")],
        input_guardrails=[agents.InputGuardrail(print)],
    )
    names = ["handoffs", "input_guardrails", "local_shell", "shell.on_approval", "ask_shop"]
    with pytest.raises(ptc.ConfigError) as raised:
        from_agents(agent)
    assert str(raised.value).endswith(f"pass leave_out={names}.")
    carried = from_agents(agent, leave_out=names)
    assert [tool.name for tool in carried] == ["get_inventory", "restock", "shell"]
    assert carried[2].spec.needs_approval


@pytest.mark.parametrize("given", [print, [print], "shop", None])
def test_anything_else_is_refused(given):
    with refused("not-an-agent"):
        from_agents(given)
