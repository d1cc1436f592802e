"""Hold the tools of one run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolSpec, identifier
from ptc_notebook.tools.definition import Tool

Tools = Iterable[Tool | Callable[..., Any]]


class Toolbox(dict[str, Tool]):
    """Tools by their full names."""

    @classmethod
    def of(cls, tools: Tools | None, *, programs_call_plain: bool = False) -> Toolbox:
        if tools is not None and (isinstance(tools, str | dict) or not isinstance(tools, Iterable)):
            raise ConfigError(
                f"tools must be a list of functions, such as tools=[get_stock], not {_named(tools)}.",
                code="not-a-tool",
            )
        box = cls()
        in_javascript: dict[str, Tool] = {}
        for given in tools or ():
            tool = _as_tool(given, programs_call_plain)
            name = tool.spec.full_name
            other = in_javascript.setdefault(identifier(name), tool)
            if other is not tool:
                raise ConfigError(
                    f"Two tools, {other.spec.full_name} and {name}, would both be tools.{identifier(name)}. "
                    "Give one another name, or a namespace.",
                    code="tool-name-taken",
                )
            box[name] = tool
        return box

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.values())


def _named(given: object) -> str:
    """Name a value without quoting a definition, which can hold a secret."""
    return f"a {type(given).__name__}" if isinstance(given, dict | list | tuple) else f"{given!r:.100}"


def _as_tool(given: object, programs_call_plain: bool) -> Tool:
    if isinstance(given, Tool):
        return given
    if isinstance(given, dict) and given.get("type") == "programmatic_tool_calling":
        raise ConfigError(
            "The programmatic_tool_calling entry is added for you, once. Take it out of tools.",
            code="added-for-you",
        )
    if isinstance(given, dict) and given.get("type") == "tool_search":
        raise ConfigError(
            "Tool search is added for you when it has something to find. "
            "Take it out of tools, and give some tools defer_loading=True.",
            code="added-for-you",
        )
    if not callable(given):
        raise ConfigError(
            f"{_named(given)} is not a tool. Pass a function; wrap an API definition in ptc.hosted_tool, "
            "or an Agents SDK tool in interop.from_agents.",
            code="not-a-tool",
        )
    return Tool(given, allowed_callers=["programmatic"] if programs_call_plain else None)
