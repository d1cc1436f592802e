"""Bring in the tools and toolsets of pydantic-ai. The toolset itself runs each call."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

import pydantic
import pydantic_ai
from pydantic_ai import RunContext, toolsets
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_ai.usage import RunUsage

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.integrations.connectors.failing import failed_inside
from ptc_notebook.integrations.connectors.python_objects import described_result
from ptc_notebook.integrations.connectors.selection import Candidate, Kind
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, MayHaveActed, ToolError
from ptc_notebook.tools import schemas
from ptc_notebook.tools.capture import current_call
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.threads import awaited


@dataclasses.dataclass(frozen=True, slots=True)
class _Leaf:
    """What lies behind a tool, under the toolsets that wrap and rename it."""

    function: Any = None
    policies: tuple[Callable[[RunContext[Any], dict[str, Any]], Any], ...] = ()
    """Functions that say whether a call with these arguments needs approval."""


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, pydantic_ai.Tool):
        return "tool"
    return "toolset" if isinstance(value, AbstractToolset | AbstractAgent) else None


def candidates(given: Any, context: Any) -> list[Candidate]:
    """List the tools of a tool, a toolset or an agent. They get `context` as `ctx.deps`."""
    toolset: AbstractToolset[Any] = given
    if isinstance(given, pydantic_ai.Tool):
        toolset = toolsets.FunctionToolset([given])
    elif not isinstance(given, AbstractToolset):
        toolset = toolsets.CombinedToolset(given.toolsets)
    # A context must name a model. This one is never asked anything.
    run = RunContext(deps=context, model=TestModel(), usage=RunUsage())
    try:
        toolset, tools, leaves = wait_for(lambda _: _listing(toolset, run))
    except Exception as error:
        fix = " If it needs deps, give them as context=." if context is None else ""
        raise ConfigError(
            f"The pydantic-ai toolset could not list its tools: {error!r}.{fix}", code="toolset-failed"
        ) from error
    found = []
    for name, tool in tools.items():
        function = PydanticAiFunction(toolset, name, tool, leaves.get(name, _Leaf()), run)
        read_only = getattr(tool.tool_def.annotations, "read_only", None)
        options = {
            "needs_approval": function.approval(),
            "writes": None if read_only is None else not read_only,
            "defer_loading": tool.tool_def.defer_loading or None,
            "concurrency": 1 if tool.tool_def.sequential else None,
        }
        found.append(Candidate(name, functools.partial(_build, function), options))
    return found


async def _listing(
    toolset: AbstractToolset[Any], run: RunContext[Any]
) -> tuple[AbstractToolset[Any], dict[str, ToolsetTool[Any]], dict[str, _Leaf]]:
    toolset = await toolset.for_run(run)
    async with toolset:
        toolset = await toolset.for_run_step(run)
        return toolset, await toolset.get_tools(run), await _leaves(toolset, run)


async def _leaves(toolset: AbstractToolset[Any], run: RunContext[Any]) -> dict[str, _Leaf]:
    if isinstance(toolset, toolsets.FunctionToolset):
        return {name: _Leaf(tool.function) for name, tool in toolset.tools.items()}
    if isinstance(toolset, toolsets.CombinedToolset):
        return {
            name: leaf for inner in toolset.toolsets for name, leaf in (await _leaves(inner, run)).items()
        }
    if not isinstance(toolset, toolsets.WrapperToolset):
        return {}
    leaves = await _leaves(toolset.wrapped, run)
    if isinstance(toolset, toolsets.PrefixedToolset):
        return {f"{toolset.prefix}_{name}": leaf for name, leaf in leaves.items()}
    if isinstance(toolset, toolsets.RenamedToolset):
        renamed = {old: new for new, old in toolset.name_map.items()}
        return {renamed.get(name, name): leaf for name, leaf in leaves.items()}
    if isinstance(toolset, toolsets.ApprovalRequiredToolset):
        for name, tool in (await toolset.get_tools(run)).items():
            leaf = leaves.get(name, _Leaf())
            policy = functools.partial(_ask, toolset.approval_required_func, tool.tool_def)
            leaves[name] = _Leaf(leaf.function, (*leaf.policies, policy))
    return leaves


def _ask(policy: Callable[..., Any], definition: Any, run: RunContext[Any], arguments: dict[str, Any]) -> Any:
    return policy(dataclasses.replace(run, tool_name=definition.name), definition, arguments)


def _build(function: PydanticAiFunction, /, **options: Any) -> Tool:
    definition, own = function.tool.tool_def, function.leaf.function
    if definition.kind == "external":
        raise ConfigError(
            f"{definition.name} is an external tool, so nothing here can run it. Exclude it.",
            code="external-tool",
        )
    return ImportedTool(
        function,
        "pydantic-ai tool" if own else f"pydantic-ai {type(function.tool.toolset).__name__}",
        source_parts=[own or function.tool.toolset].copy,
        strict=definition.strict is not False,
        name=function.name,
        description=definition.description or "",
        input_json_schema=definition.parameters_json_schema,
        returns=described_result(own) if own else definition.return_schema,
        **options,
    )


class PydanticAiFunction:
    """The adapter that calls one tool of a toolset, and tells it whether the call was approved."""

    connector = "pydantic-ai"

    def __init__(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        tool: ToolsetTool[Any],
        leaf: _Leaf,
        run: RunContext[Any],
    ) -> None:
        self.name, self.tool, self.leaf = name, tool, leaf
        self._toolset, self._run = toolset, run

    def approval(self) -> bool | Callable[[Call], Any] | None:
        """Return `needs_approval`. A run cannot pause inside a tool, so one that may ask there asks first."""
        code = getattr(inspect.unwrap(self.leaf.function), "__code__", None)
        asks_from_within = {"ApprovalRequired", "tool_call_approved"}.intersection(
            code.co_names if code else ()
        )
        if self.tool.tool_def.kind == "unapproved" or asks_from_within:
            return True
        return self._needs_approval if self.leaf.policies else None

    async def _needs_approval(self, call: Call) -> bool:
        try:
            arguments = self.tool.args_validator.validate_json(call.arguments_json)
        except pydantic.ValidationError:
            return False  # The call is refused before it can run.
        return any([await awaited(policy(self._context(call), arguments)) for policy in self.leaf.policies])

    def _context(self, call: Call | None) -> RunContext[Any]:
        call_id, approved = (call.id, call.approved is True) if call else ("call_from_python", False)
        return dataclasses.replace(
            self._run, tool_name=self.name, tool_call_id=call_id, tool_call_approved=approved
        )

    async def __call__(self, /, **arguments: Any) -> Any:
        run = self._context(current_call())
        try:
            valid = await self._validated(arguments, run)
            async with self._toolset:
                output = await self._toolset.call_tool(self.name, valid, run, self.tool)
        except ApprovalRequired:
            fix = "Give it with_options(needs_approval=True)."
            raise ToolError(f"{self.name} asked for approval, and did not go on. {fix}") from None
        except CallDeferred:
            raise MayHaveActed(
                f"{self.name} deferred its result, which cannot be awaited here.", "unknown"
            ) from None
        except (ModelRetry, ToolFailed) as error:  # A timeout is a ModelRetry too, so it may have acted.
            raise failed_inside(error.message, error) from error
        return _result(output)

    async def _validated(self, arguments: dict[str, Any], run: RunContext[Any]) -> dict[str, Any]:
        try:
            valid: dict[str, Any] = self.tool.args_validator.validate_json(json.dumps(arguments))
            if self.tool.args_validator_func is not None:
                await awaited(self.tool.args_validator_func(run, **valid))
        except pydantic.ValidationError as error:
            raise ToolError(f"Bad arguments: {schemas.describe_errors(error)}.") from None
        except ModelRetry as error:
            raise ToolError(f"Bad arguments: {error.message}") from None
        return valid


def _result(output: Any) -> Any:
    value = output.return_value if isinstance(output, pydantic_ai.ToolReturn) else output
    if isinstance(value, pydantic_ai.BinaryContent):
        return {
            "type": "image" if value.is_image else "audio" if value.is_audio else "file",
            "url": value.data_uri,
        }
    return value
