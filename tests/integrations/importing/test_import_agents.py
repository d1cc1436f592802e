"""Results of the real Agents SDK, whose model is the loopback server."""

import asyncio

import pytest
from agents import (
    Agent,
    MaxTurnsExceeded,
    OpenAIResponsesModel,
    ProgrammaticToolCallingTool,
    RunConfig,
    Runner,
    function_tool,
)
from openai import AsyncOpenAI

from ptc_notebook.interop import import_run
from tests.support.errors import refused
from tests.support.server import KEY, call, message, program, program_output
from tests.support.shop import Stock

CODE = 'text((await tools.stock({sku: "dock"})).available_units)'
UNTRACED = RunConfig(tracing_disabled=True)


def agent_on(server, **options):
    @function_tool(allowed_callers=["programmatic"], **options)
    def stock(sku: str) -> Stock:
        """Units on hand."""
        return Stock(sku=sku, available_units=22)

    server.will([program(CODE), call("stock", {"sku": "dock"}, program="call_p")])
    server.will([program_output("22"), message("There are 22.")])
    model = OpenAIResponsesModel("test-model", AsyncOpenAI(base_url=server.url, api_key=KEY))
    return Agent(
        name="shop", instructions="Count.", model=model, tools=[stock, ProgrammaticToolCallingTool()]
    )


def check_whole(run):
    setup = run.record.setup
    assert (run.status, run.answer, run.usage.total_tokens) == ("completed", "There are 22.", 240)
    assert (setup.prompt, setup.instructions, setup.model.name) == ("Docks?", "Count.", "test-model")
    assert setup.tools[0].output_schema["required"] == ["sku", "available_units"]
    assert [each.result for each in run.calls] == [{"sku": "dock", "available_units": 22}]
    assert run.replay().output == run.output == "22"


def test_a_result_opens_and_replays(server):
    check_whole(import_run(asyncio.run(Runner.run(agent_on(server), "Docks?", run_config=UNTRACED))))


def test_a_streamed_result_opens_once_it_has_ended(server):
    async def stream():
        result = Runner.run_streamed(agent_on(server), "Docks?", run_config=UNTRACED)
        with refused("still-streaming"):
            import_run(result)
        async for _ in result.stream_events():
            pass
        return result

    check_whole(import_run(asyncio.run(stream())))


def test_a_result_that_waits_for_approval_is_paused_and_its_resumption_is_whole(server):
    async def pause_and_resume():
        agent = agent_on(server, needs_approval=True)
        waiting = await Runner.run(agent, "Docks?", run_config=UNTRACED)
        paused, state = import_run(waiting), waiting.to_state()
        state.approve(waiting.interruptions[0])
        return paused, import_run(await Runner.run(agent, state, run_config=UNTRACED))

    paused, finished = asyncio.run(pause_and_resume())
    assert (paused.status, [each.tool for each in paused.pending]) == ("paused", ["stock"])
    with refused("not-resumable"):
        paused.resume(True)
    check_whole(finished)


def test_the_exception_that_ended_a_run_opens(server):
    with pytest.raises(MaxTurnsExceeded) as raised:
        asyncio.run(Runner.run(agent_on(server), "Docks?", max_turns=1, run_config=UNTRACED))
    run = import_run(raised.value)
    assert run.status == "failed" and "MaxTurnsExceeded" in run.error.message
    assert run.replay().output == "22"
