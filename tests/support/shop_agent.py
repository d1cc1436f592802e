"""An ordinary Agents SDK agent. Run as a script, it resumes a saved `RunState` with its call approved."""

import asyncio
import json
import sys
from pathlib import Path

import agents
from openai import AsyncOpenAI
from pydantic import BaseModel

from ptc_notebook.interop import LocalV8Model

agents.set_tracing_disabled(True)


class Inventory(BaseModel):
    sku: str
    available_units: int


def on_local_v8(url, api="responses", **options):
    kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    return LocalV8Model(
        kind("test-model", AsyncOpenAI(base_url=url, api_key="test", max_retries=0)), **options
    )


def shop(model, log, *more_tools, **options):
    @agents.function_tool(allowed_callers=["programmatic"])
    def get_inventory(sku: str) -> Inventory:
        """Units on hand for one SKU."""
        log.append(f"read {sku}")
        return Inventory(sku=sku, available_units=len(sku))

    @agents.function_tool(allowed_callers=["programmatic"], needs_approval=True)
    def restock(sku: str, units: int) -> Inventory:
        log.append(f"restock {sku} {units}")
        return Inventory(sku=sku, available_units=units)

    return agents.Agent(
        name="shop",
        model=model,
        model_settings=agents.ModelSettings(tool_choice="programmatic_tool_calling"),
        tools=[get_inventory, restock, *more_tools, agents.ProgrammaticToolCallingTool()],
        **options,
    )


async def resume(url, path):
    agent = shop(on_local_v8(url), log := [])
    state = await agents.RunState.from_string(agent, Path(path).read_text())
    state.approve(*state.get_interruptions())
    print(json.dumps([(await agents.Runner.run(agent, state)).final_output, log]))


if __name__ == "__main__":
    asyncio.run(resume(*sys.argv[1:]))
