"""Tools of LangChain, pydantic-ai and the Agents SDK, each made by the real library."""

import asyncio
import datetime
import sqlite3
from typing import Annotated

import agents
import langchain_core.tools
import pydantic
import pydantic_ai
import pytest
from langchain_core import tools as langchain
from pydantic_ai import RunContext
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset

import ptc_notebook as ptc
from tests.integrations.connectors.support import call, marks
from tests.support.errors import refused


class Part(pydantic.BaseModel):
    title: str
    parts: list["Part"] = []


def test_a_langchain_tool_keeps_its_schema_and_gives_values_and_not_their_text():
    database = sqlite3.connect(":memory:")

    @langchain.tool(parse_docstring=True)
    def assemble(part: Part, due: datetime.date, copies: int = 1) -> Part:
        """Builds a part.

        Args:
            part: What to build.
            due: When.
            copies: How many.
        """
        database.execute("select 1")  # This works only on the thread that started the run.
        return Part(title=f"{copies} in {due.year}", parts=part.parts)

    tools = ptc.tools_from([assemble])
    assert (marks(tools), tools[0].description) == ({"assemble": "programmatic ?"}, "Builds a part.")
    assert tools[0].parameters["properties"]["due"]["description"] == "When."
    assert list(tools[0].output_schema["properties"]) == ["title", "parts"]
    made = call(tools, "assemble", part={"title": "a", "parts": [{"title": "b"}]}, due="2030-01-02")
    assert made.result == {"title": "1 in 2030", "parts": [{"title": "b", "parts": []}]}
    assert (
        "'copys' was unexpected"
        in call(tools, "assemble", part={"title": "a"}, due="", copys=2).result["error"]
    )
    refused = call(tools, "assemble", part={"title": "a"}, due="soon")
    assert (refused.result["error"][:18], refused.took_effect) == ("Bad arguments: due", False)
    assert list(tools[0].source_parts()) == [assemble.func]


def test_every_form_of_langchain_tool_runs():
    @langchain.tool
    async def later(code: str) -> str:
        """Waits."""
        return code

    @langchain.tool(response_format="content_and_artifact")
    def search(words: str) -> tuple[str, list]:
        """Finds."""
        return "one hit", [object()]

    class Double(langchain.BaseTool):
        name: str = "double"
        description: str = "Doubles."

        def _run(self, n: int):
            raise NotImplementedError

        async def _arun(self, n: int):
            return 2 * n

    class Kit(langchain.BaseToolkit):
        def get_tools(self):
            return [Double(), langchain.Tool("shout", str.upper, "Shouts.")]

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    raw = langchain.StructuredTool(name="raw", description="", args_schema=schema, func=lambda n: [n])
    tools = ptc.tools_from([later, search, Kit(), raw])
    assert call(tools, "later", code="007").result == "007"
    assert call(tools, "search", words="a").result == "one hit"
    assert call(tools, "double", n=2).result == 4
    assert call(tools, "shout", tool_input="hi").result == "HI"
    assert call(tools, "raw", n=1).result == [1]


def test_a_handled_langchain_error_is_recorded_as_an_error():
    def weather(city: str):
        """Looks."""
        raise langchain.ToolException(f"No {city}")

    tool = langchain.StructuredTool.from_function(
        weather, handle_tool_error=lambda error: f"{error}. Try again."
    )
    failed = call(ptc.tools_from(tool), "weather", city="Oz")
    assert (failed.status, failed.result) == ("error", {"error": "No Oz. Try again."})


def test_injected_arguments_are_hidden_from_the_model():
    @langchain.tool
    def mine(
        user: Annotated[str, langchain.InjectedToolArg], id: Annotated[str, langchain.InjectedToolCallId]
    ):
        """Says who."""
        return f"{user} {id}"

    with refused("injected-argument", "mine", 'context={"user"'):
        ptc.tools_from([mine])
    tools = ptc.tools_from([mine], context={"user": "u1"})
    assert tools[0].parameters["properties"] == {}
    assert (made := call(tools, "mine")).result == f"u1 {made.id}"
    assert call(tools, "mine", user="u2").status == "error"


def stock(ctx: RunContext[dict], sku: str, on: datetime.date | None = None) -> dict[str, str]:
    """Counts.

    Args:
        sku: The product.
    """
    if sku not in ctx.deps:
        raise pydantic_ai.ModelRetry(f"No {sku}.")
    return {"units": ctx.deps[sku], "year": on and on.year}


def test_a_pydantic_ai_tool_gets_its_deps_and_typed_arguments():
    tools = ptc.tools_from([pydantic_ai.Tool(stock)], context={"dock": 3})
    assert marks(tools) == {"stock": "programmatic ?"}
    assert tools[0].parameters["properties"]["sku"]["description"] == "The product."
    assert call(tools, "stock", sku="dock", on="2030-01-02").result == {"units": 3, "year": 2030}
    assert call(tools, "stock", sku="lamp").result == {"error": "No lamp."}
    assert call(tools, "stock", sku="dock", on="soon").result["error"].startswith("Bad arguments: on")


@pytest.mark.parametrize("way", ["flag", "policy", "from within"])
def test_each_kind_of_pydantic_ai_approval_pauses_before_the_tool_runs(way):
    paid = []

    def refund(amount: int) -> int:
        paid.append(amount)
        return amount

    def asking(ctx: RunContext, amount: int) -> int:
        if not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        return refund(amount)

    toolset = {
        "flag": FunctionToolset([pydantic_ai.Tool(refund, requires_approval=True)]),
        "policy": FunctionToolset([refund]).approval_required(
            lambda ctx, definition, arguments: definition.name == "refund" and arguments["amount"] > 10
        ),
        "from within": FunctionToolset([pydantic_ai.Tool(asking, name="refund")]),
    }[way]
    whole = CombinedToolset([toolset.renamed({"repay": "refund"}).prefixed("shop"), FunctionToolset([stock])])
    assert marks(ptc.tools_from(whole)) == {"shop_repay": "direct gated", "stock": "programmatic ?"}
    tools = ptc.tools_from(whole, allowed_callers=["programmatic"])
    run = ptc.execute("text(await tools.shop_repay({amount: 50}))", tools=tools)
    assert (run.status, paid) == ("paused", [])
    assert (run.resume(True).output, paid) == ("50", [50])
    assert call(tools, "shop_repay", amount=5).status == ("ok" if way == "policy" else "pending")


def test_an_approval_that_cannot_be_foreseen_stops_the_tool():
    def check():
        raise pydantic_ai.ApprovalRequired

    def wipe() -> None:
        check()

    assert "needs_approval=True" in call(ptc.tools_from(FunctionToolset([wipe])), "wipe").result["error"]


def test_a_pydantic_ai_agent_gives_the_tools_of_all_its_toolsets():
    fastmcp = pytest.importorskip("fastmcp")  # It needs more than our lowest versions.
    from pydantic_ai.mcp import MCPToolset

    server = fastmcp.FastMCP("sums")
    server.tool(lambda a, b: a + b, name="add", annotations={"readOnlyHint": True})
    external = ExternalToolset([pydantic_ai.ToolDefinition(name="ask_user")])
    agent = pydantic_ai.Agent(tools=[stock], toolsets=[MCPToolset(server), external])
    with refused("external-tool", "ask_user"):
        ptc.tools_from(agent)
    tools = ptc.tools_from(agent, exclude=["ask_user"])
    assert marks(tools) == {"stock": "programmatic ?", "add": "programmatic read"}
    assert call(tools, "add", a="1", b="x").result == "1x"


def test_agents_sdk_tools_keep_their_approvals_guardrails_and_callers():
    @agents.tool_input_guardrail
    def no_lamps(data):
        verdict = agents.ToolGuardrailFunctionOutput
        return (
            verdict.reject_content("No lamps.") if "lamp" in data.context.tool_arguments else verdict.allow()
        )

    @agents.function_tool(tool_input_guardrails=[no_lamps])
    def count(sku: str) -> dict[str, str]:
        return {"units": 3}

    pay = agents.function_tool(lambda: 1, name_override="pay", needs_approval=True)
    ask = agents.function_tool(lambda: 1, name_override="ask", allowed_callers=["direct"])
    seen = []
    tools = ptc.tools_from([count, pay, ask], tool_input_guardrails=[lambda call: seen.append(call.tool)])
    assert marks(tools) == {"count": "programmatic ?", "pay": "direct gated", "ask": "direct ?"}
    assert tools[0].spec.output_described
    assert (call(tools, "count", sku="dock").result, seen) == ({"units": 3}, ["count"])
    assert call(tools, "count", sku="lamp").result == {"error": "No lamps."}


@pytest.mark.parametrize(("cause", "outage"), [(ConnectionRefusedError(), True), (KeyError("sku"), False)])
def test_a_frameworks_own_failure_keeps_its_cause_and_says_whether_it_is_an_outage(cause, outage):
    def failing(kind):
        def look_up() -> str:
            """Looks it up."""
            try:
                raise cause
            except Exception:
                raise kind("No stock service.") from None

        return look_up

    chain = ptc.tools_from([langchain_core.tools.tool(failing(langchain_core.tools.ToolException))])[0]
    typed = ptc.tools_from([pydantic_ai.Tool(failing(pydantic_ai.ModelRetry))])[0]
    for use in (chain, lambda: asyncio.run(typed())):
        with pytest.raises(Exception, match="No stock service") as raised:
            use()
        assert (raised.value.outage, raised.value.__cause__.__context__) == (outage, cause)
