"""Define the routes: which tools a model is offered, how it sends a program, and where that runs.

The engine asks a route object, from `route_of`, and never compares a route's name.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ptc_notebook.engine import prompts, searching
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.items import PROGRAM_TOOL, is_api_search_output, is_function_call
from ptc_notebook.record.searches import loaded_by, searches
from ptc_notebook.record.setup import Item, Setup, ToolSpec, api_name

PROGRAMMATIC = "programmatic_tool_calling"
TOOL_SEARCH = "tool_search"
Definitions = list[dict[str, Any]]


class DirectRoute:
    """The model calls each tool itself. The other routes add programs to this."""

    has_programs = runs_programs_here = False
    hosted = False
    """The server runs the programs and the tool search, and keeps its own account of both."""
    programs_in_text = False
    program_choice: ClassVar[dict[str, Any] | None] = None
    """The `tool_choice` that forces a program."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.chat = setup.model is not None and setup.model.api == "chat"
        self.offers_search = not self.hosted and bool(searching.findable(setup.tools))
        self._offers: dict[int, tuple[list[str], Definitions]] = {}

    def loaded(self, items: Sequence[Item]) -> list[ToolSpec]:
        """Return the tools that can be called after `items`."""
        tools = self._setup.tools
        if not searching.findable(tools):
            return list(tools)
        outputs = (output for _, output in searches(items) if not self.hosted or is_api_search_output(output))
        found = {api_name(name) for output in outputs for name in loaded_by(output)}
        return [
            t for t in tools if not t.defer_loading or t.kind == "hosted" or api_name(t.full_name) in found
        ]

    def direct_tools(self, items: Sequence[Item] | None = None) -> list[ToolSpec]:
        """Return the tools that the model may call itself; with `items`, only those loaded by then."""
        tools = self._setup.tools if items is None else self.loaded(items)
        return [tool for tool in tools if not is_api_search(tool) and self._is_direct(tool)]

    def _is_direct(self, tool: ToolSpec) -> bool:
        return not self.has_programs or "direct" in tool.allowed_callers

    def offer(self, items: Sequence[Item]) -> tuple[list[str], Definitions]:
        """Return `instructions` and `definitions`, which change only when a search loads more tools."""
        if (loaded := len(self.loaded(items))) not in self._offers:
            self._offers[loaded] = self.instructions(items), self.definitions(items)
        return self._offers[loaded]

    def definitions(self, items: Sequence[Item]) -> Definitions:
        search = [searching.search_tool(self._setup.tools)] if self.offers_search else []
        return [*search, *api_definitions(self.direct_tools(items), hosted=False, chat=self.chat)]

    def instructions(self, items: Sequence[Item]) -> list[str]:
        """Return the paragraphs that follow the user's instructions."""
        return []

    def asks_for_program(self, item: Item) -> bool:
        return False


class LocalRoute(DirectRoute):
    """The model sends a program through a function, and local V8 runs it."""

    has_programs = runs_programs_here = True
    program_choice: ClassVar[dict[str, Any] | None] = {"type": "function", "name": PROGRAM_TOOL}

    def definitions(self, items: Sequence[Item]) -> Definitions:
        return [program_tool(for_programs(self.loaded(items))), *super().definitions(items)]

    def asks_for_program(self, item: Item) -> bool:
        return is_function_call(item, PROGRAM_TOOL)


class LocalTextRoute(LocalRoute):
    """The model writes a program as a fenced block in its reply, and local V8 runs it."""

    programs_in_text = True
    program_choice = None

    def _is_direct(self, tool: ToolSpec) -> bool:
        return tool.allowed_callers == ("direct",)  # The server may have no tool calling at all.

    def definitions(self, items: Sequence[Item]) -> Definitions:
        return DirectRoute.definitions(self, items)

    def instructions(self, items: Sequence[Item]) -> list[str]:
        forced = [prompts.MUST_WRITE_PROGRAM] if self._setup.tool_choice == PROGRAMMATIC else []
        return [prompts.text_instructions(for_programs(self.loaded(items))), *forced]


class HostedRoute(DirectRoute):
    """OpenAI's runtime runs the program, and asks us for each of its calls."""

    has_programs = hosted = True
    program_choice: ClassVar[dict[str, Any] | None] = {"type": PROGRAMMATIC}

    def definitions(self, items: Sequence[Item]) -> Definitions:
        return hosted_definitions(self._setup.tools)


ROUTES: dict[str, type[DirectRoute]] = {"local": LocalRoute, "hosted": HostedRoute, "direct": DirectRoute}


def route_of(setup: Setup) -> DirectRoute:
    kind = ROUTES[setup.route]
    in_text = kind is LocalRoute and setup.model is not None and setup.model.programs == "text"
    return (LocalTextRoute if in_text else kind)(setup)


def for_programs(tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    return [tool for tool in tools if "programmatic" in tool.allowed_callers]


def why_refused(tool: ToolSpec) -> str:
    """Say why a program in local V8 was not given `tool`."""
    if "programmatic" not in tool.allowed_callers:
        return "is direct-only, so a program cannot call it"
    if tool.kind == "hosted":
        return "runs at OpenAI, so a local program cannot call it"
    return "was not loaded when this program started. Search for it, then write the program again"


def is_api_search(tool: ToolSpec) -> bool:
    """Tell whether the user gave the API's search as a tool, which only the hosted route sends."""
    return tool.kind == "hosted" and (tool.definition or {}).get("type") == TOOL_SEARCH


def hosted_definitions(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    """Return the `tools` of a hosted request, without secrets."""
    needs_search = any(tool.defer_loading for tool in tools) and not any(map(is_api_search, tools))
    added = [TOOL_SEARCH, PROGRAMMATIC] if needs_search else [PROGRAMMATIC]
    return [*api_definitions(tools, hosted=True), *({"type": kind} for kind in added)]


def program_tool(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    """Define the function through which any model can send a program that calls `tools`."""
    code = {"code": {"type": "string", "description": prompts.CODE_PARAMETER}}
    return {
        "type": "function",
        "name": PROGRAM_TOOL,
        "description": prompts.program_tool_description(tools),
        "parameters": {
            "type": "object",
            "properties": code,
            "required": ["code"],
            "additionalProperties": False,
        },
        "strict": True,
    }
