"""Divide an agent's tools between programs and the model that `LocalV8Model` wraps."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, NoReturn

import agents
from agents.tool import validate_responses_programmatic_tool_calling_configuration

from ptc_notebook.engine.routes import PROGRAMMATIC, for_programs, program_tool
from ptc_notebook.integrations.connectors.agents.calls import namespace_of
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.setup import ToolSpec, api_name
from ptc_notebook.record.signatures import read_signature
from ptc_notebook.tools.kinds import apply_patch_tool, shell_tool


class AgentTools:
    def __init__(self, tools: list[agents.Tool], tool_choice: Any) -> None:
        # What the SDK would refuse in production, it should refuse in a test.
        validate_responses_programmatic_tool_calling_configuration(tools, tool_choice=tool_choice)
        self.runs_programs = any(isinstance(tool, agents.ProgrammaticToolCallingTool) for tool in tools)
        self.specs: dict[str, ToolSpec] = {}
        """The tools that run in the SDK, by the name that the model knows."""
        self.addresses: dict[str, dict[str, str]] = {}
        """The SDK finds a function by this name and namespace, where its name is not enough."""
        self.returning_text: set[str] = set()
        self.for_model: list[agents.Tool] = []
        searches_hosted = any(
            getattr(tool, "tool_config", {}).get("defer_loading") for tool in _hosted(tools)
        )
        for tool in tools:
            if isinstance(tool, agents.ToolSearchTool):
                self.for_model += [tool] if searches_hosted else []  # Our own are all loaded from the start.
            elif not isinstance(tool, agents.ProgrammaticToolCallingTool):
                self._add(tool)
        if self.runs_programs:
            if PROGRAM_TOOL in self.specs:
                raise ConfigError(
                    f"LocalV8Model has its own tool called {PROGRAM_TOOL}. Rename yours.",
                    code="reserved-name",
                )
            offered = program_tool(for_programs(list(self.specs.values())))
            program = agents.FunctionTool(
                PROGRAM_TOOL, offered["description"], offered["parameters"], _unused
            )
            self.for_model.insert(0, program)

    def choice(self, tool_choice: Any) -> Any:
        if tool_choice == PROGRAMMATIC:
            return PROGRAM_TOOL
        joined = (name for name, tool in self.specs.items() if f"{tool.namespace}.{tool.name}" == tool_choice)
        return next(joined, tool_choice)

    def _add(self, tool: Any) -> None:
        callers = getattr(tool, "tool_config", vars(tool)).get("allowed_callers") or ["direct"]
        spec = _spec(tool)
        if spec is not None:
            name = api_name(spec.full_name)
            spec = dataclasses.replace(spec, allowed_callers=tuple(callers))
            if _returns_text(tool):
                self.returning_text.add(name)
                spec = dataclasses.replace(spec, output_schema={"type": "string"})
            if spec.kind == "function" and (spec.namespace or tool.defer_loading):
                # The API gives a deferred function that has no namespace its own name as one.
                self.addresses[name] = {"name": spec.name, "namespace": spec.namespace or spec.name}
            self.specs[name] = spec
        elif "direct" not in callers:
            raise ConfigError(
                f"{tool.name} runs at OpenAI, so a program in local V8 cannot call it. "
                'Add "direct" to its allowed_callers, or run this agent on the hosted runtime.',
                code="hosted-tool-in-program",
            )
        if "direct" in callers:
            self.for_model.append(_as_direct(tool, spec))


def _hosted(tools: list[agents.Tool]) -> list[agents.Tool]:
    return [tool for tool in tools if isinstance(tool, agents.HostedMCPTool)]


async def _unused(*_: object) -> NoReturn:
    raise AssertionError("Only the wrapped model is given this tool, and a model runs none.")


def _spec(tool: Any) -> ToolSpec | None:
    if isinstance(tool, agents.FunctionTool):
        return ToolSpec(
            name=tool.name,
            namespace=namespace_of(tool),
            description=tool.description,
            parameters=tool.params_json_schema,
            output_schema=tool.output_json_schema,
            writes=bool(tool.needs_approval),
        )
    if isinstance(tool, agents.CustomTool):
        return ToolSpec(
            name=tool.name,
            kind="custom",
            description=tool.description,
            parameters={"type": "string"},
            writes=bool(tool.needs_approval),
            definition={"format": tool.format} if tool.format else None,
        )
    if isinstance(tool, agents.ShellTool) and tool.executor is not None:
        return shell_tool(_unused).spec
    return apply_patch_tool(_unused).spec if isinstance(tool, agents.ApplyPatchTool) else None


def _returns_text(tool: Any) -> bool:
    if isinstance(tool, agents.CustomTool):
        return True  # The SDK makes a string of whatever it returns.
    function = getattr(tool, "__wrapped__", None)
    declared = function is not None and read_signature(function).return_annotation in (str, "str")
    return declared and tool.output_json_schema is None


def _as_direct(tool: Any, spec: ToolSpec | None) -> Any:
    """Copy a tool without the fields that only a model with programs of its own accepts."""
    if spec is not None and spec.kind == "function":
        name = api_name(spec.full_name) if spec.namespace else tool.name
        schema, strict = tool.params_json_schema, tool.strict_json_schema
        return agents.FunctionTool(name, tool.description, schema, _unused, strict)
    plain = copy.copy(tool)
    left_out = ("allowed_callers", "defer_loading") if spec else ("allowed_callers",)
    if hasattr(tool, "tool_config"):
        plain.tool_config = {key: value for key, value in tool.tool_config.items() if key not in left_out}
    if hasattr(tool, "allowed_callers"):
        plain.allowed_callers = None
    return plain
