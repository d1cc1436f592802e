"""Bring in the tools of an Agents SDK agent, with their approvals and guardrails."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import agents
import agents.mcp
from agents.models.openai_responses import Converter
from agents.tool import ShellActionRequest

from ptc_notebook.integrations.connectors.agents.calls import (
    AgentScope,
    AgentsFunction,
    namespace_of,
    running_call,
    signature_validator,
)
from ptc_notebook.integrations.connectors.python_objects import described_result, tool_candidate
from ptc_notebook.integrations.connectors.selection import Candidate, Kind
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools import kinds
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.hosted import hosted_tool
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.threads import awaited

_ORIGIN = "Agents SDK tool"
_RUNS_IN_THE_SDK = "LocalV8Model runs the whole agent in the SDK"
_UNSUPPORTED_AGENT_SETTINGS = {
    "mcp_servers": "connect to each with from_mcp",
    "handoffs": _RUNS_IN_THE_SDK,
    "input_guardrails": _RUNS_IN_THE_SDK,
    "output_guardrails": _RUNS_IN_THE_SDK,
    "hooks": "on_event= is told of each call",
}
_UNSUPPORTED_TOOL_SETTINGS = {
    "on_approval": "decide with approver= instead",
    "on_approval_request": "decide with approver= instead",
    "custom_data_extractor": "a call has no place for its data",
    "include_search_results": 'ask for them with settings={"include": [...]}',
}
_HOSTED = (
    agents.HostedMCPTool,
    agents.CodeInterpreterTool,
    agents.ImageGenerationTool,
    agents.WebSearchTool,
    agents.FileSearchTool,
    agents.ToolSearchTool,
)
_LOCAL = (agents.FunctionTool, agents.CustomTool, agents.ShellTool, agents.ApplyPatchTool)
_OTHERS = (agents.ProgrammaticToolCallingTool, agents.ComputerTool, agents.LocalShellTool)


def from_agents(
    agent_or_tools: agents.Agent[Any] | agents.Tool | Iterable[agents.Tool],
    *,
    context: Any = None,
    leave_out: Collection[str] = (),
) -> list[Tool]:
    """Return an agent's tools as tools of this package.

    They keep their schemas, callers, approvals, guardrails, timeouts and error handlers.
    Whatever cannot be carried over is a `ConfigError` that names it.

    Args:
        agent_or_tools: An `Agent`, one of its tools, or a list of them.
        context: What tools and their callbacks get as `ctx.context`, as in `Runner.run(context=...)`.
        leave_out: Names to go on without: tools, and the settings that the error lists.
    """
    agent, tools = _agent_and_tools(agent_or_tools)
    unwanted = {leave_out} if isinstance(leave_out, str) else set(leave_out)
    tools = [tool for tool in tools if tool.name not in unwanted and not _is_implied_or_off(tool)]
    obstacles = [*_obstacles_in_agent(agent), *(found for tool in tools for found in _obstacles_in(tool))]
    if refused := {name: why for name, why in obstacles if name not in unwanted}:
        lines = [f"- {name}: {why}" for name, why in refused.items()]
        fix = f"To go on without them, pass leave_out={list(refused)}."
        raise ConfigError(
            "\n".join(["from_agents cannot carry these over:", *lines, fix]), code="cannot-carry-over"
        )
    run = context if isinstance(context, agents.RunContextWrapper) else agents.RunContextWrapper(context)
    return [_convert(tool, AgentScope(agent, run)) for tool in tools]


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, (*_LOCAL, *_HOSTED, *_OTHERS)):
        return "tool"
    if isinstance(value, agents.Agent):
        return "toolset"
    return "mcp-client" if isinstance(value, agents.mcp.MCPServer) else None


def candidates(given: Any, context: Any) -> list[Candidate]:
    """List an agent's tools for `tools_from`, where programs may call one that names no callers."""
    own = {
        tool.qualified_name: tool
        for tool in _agent_and_tools(given)[1]
        if isinstance(tool, agents.FunctionTool)
    }
    found = []
    for tool in from_agents(given, context=context):
        changes: dict[str, Any] = {}
        if source := own.get(".".join(filter(None, [tool.spec.namespace, tool.name]))):
            changes["allowed_callers"] = source.allowed_callers
            if source.output_json_schema is None:
                changes["returns"] = described_result(getattr(source, "__wrapped__", None))
        found.append(tool_candidate(tool, **changes))
    return found


def _agent_and_tools(given: Any) -> tuple[agents.Agent[Any], list[Any]]:
    is_agent = isinstance(given, agents.Agent)
    many = isinstance(given, Iterable) and not isinstance(given, str | dict)
    tools = list(given.tools if is_agent else given if many else [given])
    for tool in tools:
        if not isinstance(tool, (*_LOCAL, *_HOSTED, *_OTHERS)):
            raise ConfigError(
                f"from_agents takes an Agent or its tools, and {tool!r:.80} is neither. "
                "A plain function can go in tools= as it is.",
                code="not-an-agent",
            )
    return (given if is_agent else agents.Agent(name="from_agents", tools=tools)), tools


def _is_implied_or_off(tool: Any) -> bool:
    """Say whether a run adds the tool itself, or the SDK would not offer it."""
    implied = isinstance(tool, agents.ProgrammaticToolCallingTool) or tool == agents.ToolSearchTool()
    return implied or getattr(tool, "is_enabled", True) is False


def _obstacles_in_agent(agent: agents.Agent[Any]) -> Iterator[tuple[str, str]]:
    for setting, fix in _UNSUPPORTED_AGENT_SETTINGS.items():
        if getattr(agent, setting):
            yield setting, f"the agent's {setting} would not apply; {fix}."
    if agent.tool_use_behavior != "run_llm_again":
        yield "tool_use_behavior", f"here the model always sees a result; {_RUNS_IN_THE_SDK}."
    if agent.mcp_config.get("tool_needs_approval"):
        yield "mcp_config", "its approval policy would not apply; from_mcp takes needs_approval."


def _obstacles_in(tool: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(tool, (*_LOCAL, *_HOSTED)):
        yield tool.name, f"nothing here can answer the calls of a {type(tool).__name__}."
    elif isinstance(tool, agents.ShellTool) and tool.environment != {"type": "local"}:
        yield tool.name, "only a local shell, with no skills, can run here."
    elif _pauses_inside(tool):
        yield tool.name, f"the agent behind it can pause for approval; {_RUNS_IN_THE_SDK}."
    else:
        for setting, fix in _UNSUPPORTED_TOOL_SETTINGS.items():
            if getattr(tool, setting, None):
                yield f"{tool.name}.{setting}", f"it would not apply; {fix}."


def _pauses_inside(tool: Any, outer: tuple[Any, ...] = ()) -> bool:
    """Say whether `tool` came from `Agent.as_tool`, and a tool of that agent needs approval."""
    inner = getattr(tool, "_agent_instance", None)
    if inner is None or any(inner is agent for agent in outer):
        return False
    return any(getattr(t, "needs_approval", False) or _pauses_inside(t, (*outer, inner)) for t in inner.tools)


def _convert(tool: Any, scope: AgentScope) -> Tool:
    converted = _of_its_kind(tool, scope)
    converted.origin = _ORIGIN
    return converted


def _of_its_kind(tool: Any, scope: AgentScope) -> Tool:
    if isinstance(tool, agents.FunctionTool):
        return _function(tool, scope)
    if isinstance(tool, _HOSTED):
        return hosted_tool(_definition(tool))
    if isinstance(tool, agents.CustomTool):
        return _custom(tool, scope)
    if isinstance(tool, agents.ShellTool):
        gates = _callers_and_approval(tool, scope, lambda call: ShellActionRequest(**call.arguments))
        return _Shell(functools.partial(_run_commands, tool, scope), **gates)
    gates = _callers_and_approval(tool, scope, lambda call: _operation(call, scope))
    return kinds.apply_patch_tool(functools.partial(_edit, tool, scope), **gates)


def _definition(tool: Any) -> dict[str, Any]:
    if isinstance(tool, agents.ToolSearchTool):
        entry = {"type": "tool_search", **vars(tool)}
    else:
        entry = getattr(tool, "tool_config", None) or dict(Converter.convert_tools([tool], []).tools[0])
    return {key: value for key, value in entry.items() if value is not None}


def _function(tool: agents.FunctionTool, scope: AgentScope) -> Tool:
    function = AgentsFunction(tool, scope)
    checks = [
        (function.check_enabled, callable(tool.is_enabled)),
        (function.check_input, tool.tool_input_guardrails),
    ]
    return ImportedTool(
        function,
        _ORIGIN,
        source_parts=[getattr(tool, "__wrapped__", tool.on_invoke_tool), *_guardrails(tool)].copy,
        validator=signature_validator(tool),
        strict=tool.strict_json_schema,
        input_json_schema=tool.params_json_schema,
        output_json_schema=tool.output_json_schema,
        name=tool.name,
        description=tool.description,
        namespace=namespace_of(tool),
        namespace_description=tool._tool_namespace_description,
        allowed_callers=tool.allowed_callers or ["direct"],
        defer_loading=tool.defer_loading,
        needs_approval=function.needs_approval if callable(tool.needs_approval) else tool.needs_approval,
        timeout=function.timeout,
        tool_input_guardrails=[check for check, applies in checks if applies],
    )


def _guardrails(tool: agents.FunctionTool) -> list[Any]:
    guardrails = (*(tool.tool_input_guardrails or ()), *(tool.tool_output_guardrails or ()))
    return [guardrail.guardrail_function for guardrail in guardrails]


def _callers_and_approval(tool: Any, scope: AgentScope, subject: Callable[[Call], Any]) -> dict[str, Any]:
    """Return the options of a tool that is no function. Its approval policy sees `subject(call)`."""
    policy = tool.needs_approval

    async def needs_approval(call: Call) -> bool:
        return bool(await awaited(policy(scope.run, subject(call), call.id)))

    gate = needs_approval if callable(policy) else policy
    return {"allowed_callers": tool.allowed_callers or ["direct"], "needs_approval": gate}


def _custom(tool: agents.CustomTool, scope: AgentScope) -> Tool:
    async def invoke(text: str) -> str:
        context = scope.tool_context(running_call(tool.name, text), tool.name)
        return str(await awaited(tool.on_invoke_tool(context, text)))

    options: Any = {"name": tool.name, "description": tool.description, "defer_loading": tool.defer_loading}
    format: Any = tool.format
    return kinds.CustomTool(
        invoke, format, **options | _callers_and_approval(tool, scope, lambda call: call.arguments)
    )


class _Shell(kinds.ShellTool):
    """The SDK's executor takes all the commands of a call at once, and ours one at a time."""

    def _function(self) -> Callable[..., Any]:
        @functools.wraps(super()._function())
        async def shell(**action: Any) -> Any:
            return await self.handler(action)

        return shell


async def _run_commands(tool: Any, scope: AgentScope, action: dict[str, Any]) -> dict[str, Any]:
    data = agents.ShellCallData(running_call(tool.name, action).id, ShellActionRequest(**action))
    result = await awaited(tool.executor(agents.ShellCommandRequest(scope.run, data)))
    if not isinstance(result, agents.ShellResult):
        result = agents.ShellResult([agents.ShellCommandOutput(str(result))])
    longest = min(filter(None, [result.max_output_length, action.get("max_output_length")]), default=None)
    output = []
    for ran in result.output:
        outcome = (
            {"type": "timeout"}
            if ran.status == "timeout"
            else {"type": "exit", "exit_code": ran.exit_code or 0}
        )
        output.append({"stdout": ran.stdout[:longest], "stderr": ran.stderr[:longest], "outcome": outcome})
    return {"output": output}


def _operation(call: Call, scope: AgentScope) -> agents.ApplyPatchOperation:
    return agents.ApplyPatchOperation(**call.arguments, ctx_wrapper=scope.run, call_id=call.id)


async def _edit(tool: Any, scope: AgentScope, asked: kinds.Operation) -> Any:
    operation = _operation(running_call(tool.name, dataclasses.asdict(asked)), scope)
    return await awaited(getattr(tool.editor, asked.type)(operation))
