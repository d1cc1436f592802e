"""Each private name of another library that the package uses. A rename there must fail here, by name."""

import inspect

import agents
from agents.util import _approvals
from langchain_core.tools import BaseTool
from mcp.server.mcpserver import MCPServer
from pydantic_ai.models import Model
from pydantic_ai.providers.google import GoogleProvider


def echo(text: str) -> dict[str, str]:
    return {"text": text}


def test_pydantic_ai_renews_a_client_with_refresh_http_client():
    assert list(inspect.signature(Model._refresh_http_client).parameters) == ["self"]


def test_googles_client_keeps_its_key_in_api_client():
    assert GoogleProvider(api_key="key-0123456789").client._api_client.api_key == "key-0123456789"


def test_an_agent_that_is_a_tool_is_in_agent_instance():
    agent = agents.Agent(name="inner")
    assert agent.as_tool("inner", "Asks.")._agent_instance is agent


def test_an_sdk_tool_has_its_namespace_description_and_output_adapter():
    [tool] = agents.tool_namespace(name="shop", description="The shop.", tools=[agents.function_tool(echo)])
    assert tool._tool_namespace_description == "The shop."
    assert hasattr(tool, "_output_type_adapter")


def test_the_sdk_has_the_hooks_that_local_v8_passes_on_and_its_rule_of_approval():
    assert inspect.isfunction(agents.Model._get_request_settings)
    assert inspect.iscoroutinefunction(agents.Model._cleanup_on_run_end)
    assert inspect.iscoroutinefunction(_approvals.evaluate_function_tool_approval)


def test_an_mcp_server_keeps_its_functions_in_tool_manager():
    server = MCPServer("shop", log_level="CRITICAL")
    server.tool()(echo)
    assert server._tool_manager.get_tool("echo").fn is echo


def test_a_langchain_tool_runs_in_run_and_arun():
    assert "_run" in BaseTool.__abstractmethods__
    assert inspect.iscoroutinefunction(BaseTool._arun)
