"""Call an Agents SDK tool, and give its callbacks the objects that the SDK would."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
from dataclasses import dataclass
from typing import Any

import agents
from agents import tool as sdk
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall

from ptc_notebook.models.outages import is_outage
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, EndsRun, MayHaveActed, ToolError
from ptc_notebook.record.items import call_item
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.signatures import read_signature
from ptc_notebook.tools import tracebacks
from ptc_notebook.tools.arguments import SignatureArguments
from ptc_notebook.tools.capture import current_call
from ptc_notebook.tools.encoding import InvalidResult, encode
from ptc_notebook.tools.threads import awaited


def namespace_of(tool: agents.FunctionTool) -> str | None:
    return tool.qualified_name.removesuffix(tool.name).removesuffix(".") or None


@dataclass(frozen=True, slots=True)
class AgentScope:
    """The agent and the run context that its tools' callbacks see."""

    agent: agents.Agent[Any]
    run: agents.RunContextWrapper[Any]

    def tool_context(self, call: Call, name: str, namespace: str | None = None) -> ToolContext[Any]:
        caller = {"type": "program", "caller_id": call.program_id} if call.program_id else {"type": "direct"}
        arguments = call.arguments if isinstance(call.arguments, str) else call.arguments_json.decode()
        item = call_item(ToolSpec(name=name), call.id, arguments)
        fields = {"id": None, "name": name, "namespace": namespace, "caller": caller}
        made = ResponseFunctionToolCall.model_validate(item | fields)
        return ToolContext(self.run.context, self.run.usage, name, call.id, arguments, made, agent=self.agent)


def running_call(name: str, arguments: Any) -> Call:
    """Return the running call, or a stand-in when the tool is called from Python."""
    running = current_call()
    return Call(
        running.id if running else "call_from_python",
        name,
        encode(arguments),
        "direct",
        running.program_id if running else None,
    )


class AgentsFunction:
    """The adapter that calls a `FunctionTool`, and has the checks that the SDK's runner would apply."""

    connector = "agents"

    def __init__(self, tool: agents.FunctionTool, scope: AgentScope) -> None:
        self.tool, self._scope = tool, scope
        # Our timeout has only one ending, and would count the time that output guardrails take.
        plain = tool.timeout_behavior == "error_as_result" and tool.timeout_error_function is None
        self.timeout = tool.timeout_seconds if plain and not tool.tool_output_guardrails else None
        """The call path enforces this timeout. It is None where the SDK enforces its own."""
        # Left to itself the SDK turns a failure into a result, and the call would be recorded as a success.
        self._raising = sdk.set_function_tool_failure_error_function(copy.copy(tool), None)
        self._raising.timeout_behavior = "raise_exception"
        self._raising.timeout_seconds = None if self.timeout else tool.timeout_seconds

    def _context(self, call: Call) -> ToolContext[Any]:
        return self._scope.tool_context(call, self.tool.name, namespace_of(self.tool))

    async def __call__(self, /, **arguments: Any) -> Any:
        context = self._context(running_call(self.tool.name, arguments))
        try:
            output = await sdk.invoke_function_tool(
                function_tool=self._raising, context=context, arguments=context.tool_arguments
            )
        except ToolError:
            raise
        except Exception as error:
            await self._recover(context, error)
            raise
        return await self._result(context, output)

    async def _recover(self, context: ToolContext[Any], error: Exception) -> None:
        """Raise what the tool's own settings ask for. If it has none, the usual rules apply."""
        timed_out = isinstance(error, agents.ToolTimeoutError)
        if timed_out:
            handler = self.tool.timeout_error_function
            stops = self.tool.timeout_behavior == "raise_exception"
        else:
            handler = sdk.resolve_function_tool_failure_error_function(self.tool)
            stops = handler is None
        if stops:
            raise EndsRun from error
        if timed_out and handler is None:
            raise MayHaveActed(f"{error} It may still complete.", "unknown", outage=True) from error
        if handler is not None and handler is not sdk.default_tool_error_function:
            try:
                output = await awaited(handler(context, error))
            except Exception as second:
                raise EndsRun from second
            summary = tracebacks.summary(error)
            detail = f"{summary}\n{tracebacks.where_raised(error)}"
            result = encode(await self._result(context, output))
            outage = timed_out or is_outage(error)
            raise MayHaveActed(
                summary, "unknown" if timed_out else "error", detail, result, outage
            ) from error

    async def _result(self, context: ToolContext[Any], output: Any) -> Any:
        # The SDK's guardrails expect the object itself, and those of the call path get JSON.
        data = agents.ToolOutputGuardrailData(context, self._scope.agent, output)
        for guardrail in self.tool.tool_output_guardrails or ():
            try:
                message = await _objection(guardrail, data, agents.ToolOutputGuardrailTripwireTriggered)
            except Exception as error:
                raise EndsRun from error
            if message is not None:
                raise MayHaveActed(message, "rejected")
        assert context.tool_call is not None
        as_sent = functools.partial(agents.ItemHelpers.tool_call_output_item, context.tool_call, output)
        if (schema := self.tool.output_json_schema) is not None:
            sent = as_sent(output_json_schema=schema, output_type_adapter=self.tool._output_type_adapter)
            return json.loads(str(sent["output"]))
        if isinstance(output, agents.ToolOutputText):
            return output.text
        try:
            encode(output)
        except InvalidResult:
            return as_sent()["output"]  # For a direct call, the SDK sends the `str` of any object.
        return output

    async def check_enabled(self, call: Call) -> None:
        check: Any = self.tool.is_enabled
        if not await awaited(check(self._scope.run, self._scope.agent)):
            raise ToolError(f"{call.tool} is not enabled, and did not run.")

    async def check_input(self, call: Call) -> None:
        data = agents.ToolInputGuardrailData(self._context(call), self._scope.agent)
        for guardrail in self.tool.tool_input_guardrails or ():
            message = await _objection(guardrail, data, agents.ToolInputGuardrailTripwireTriggered)
            if message is not None:
                raise ToolError(message)

    async def needs_approval(self, call: Call) -> bool:
        """Ask the SDK's own rule, which also asks if validation would change what the policy saw."""
        arguments = call.arguments_json.decode()
        verdict = await evaluate_function_tool_approval(self.tool, self._scope.run, arguments, call.id)
        return verdict.outcome != "invoke"


async def _objection(guardrail: Any, data: Any, tripwire: Any) -> str | None:
    verdict = await guardrail.run(data)
    if verdict.behavior["type"] == "raise_exception":
        raise tripwire(guardrail, verdict)
    return str(verdict.behavior["message"]) if verdict.behavior["type"] == "reject_content" else None


def signature_validator(tool: agents.FunctionTool) -> SignatureArguments | None:
    """Return a check by the function's signature, since a strict schema requires even the defaults."""
    function = getattr(tool, "__wrapped__", None)
    if function is None:
        return None
    names = tool.params_json_schema.get("properties", {}).keys()
    if next(iter(read_signature(function).parameters), None) not in (None, *names):
        function = functools.partial(function, None)  # Its first parameter is the run context.
    with contextlib.suppress(ConfigError):
        signature = SignatureArguments(function, tool.name, {})
        if signature.schema["properties"].keys() == names:
            return signature
    return None
