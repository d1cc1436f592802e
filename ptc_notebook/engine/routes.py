"""How each route asks for a turn: which tools the model is offered, and how it may send a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import orjson

from ptc_notebook.engine import prompts
from ptc_notebook.models.base import Request
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.setup import Item, Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.tools import wire

PROGRAMMATIC = "programmatic_tool_calling"


def programs_in_text(setup: Setup) -> bool:
    return setup.route == "local" and setup.model is not None and setup.model.programs == "text"


def for_programs(tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    return [tool for tool in tools if "programmatic" in tool.allowed_callers]


def for_model(setup: Setup) -> list[ToolSpec]:
    """The tools that the model is offered to call directly."""
    if setup.route == "direct":
        return list(setup.tools)
    if programs_in_text(setup):  # Its server may have no tool calling, so only those that need it.
        return [tool for tool in setup.tools if tool.allowed_callers == ("direct",)]
    return [tool for tool in setup.tools if "direct" in tool.allowed_callers]


def next_request(record: Record, transport_settings: dict[str, Any]) -> Request:
    setup = record.setup
    hosted, first = setup.route == "hosted", not record.response_spans
    instructions = [setup.instructions]
    if programs_in_text(setup):
        forced = prompts.MUST_WRITE_PROGRAM if setup.tool_choice == PROGRAMMATIC else None
        instructions += [prompts.text_instructions(for_programs(setup.tools)), forced]
    return Request(
        items=record.items if hosted else list(map(_with_json_arguments, record.items)),
        instructions="\n\n".join(filter(None, instructions)) or None,
        tools=_definitions(setup),
        tool_choice=_tool_choice(setup) if first or not _forces_a_call(setup.tool_choice) else None,
        store=setup.store,
        stored=_stored(record) if setup.store else None,
        settings=setup.settings | transport_settings,
        may_retry=not hosted,
    )


def _definitions(setup: Setup) -> list[dict[str, Any]]:
    if setup.route == "hosted":
        return [*wire.api_definitions(setup.tools, hosted=True), {"type": PROGRAMMATIC}]
    direct = wire.api_definitions(for_model(setup), hosted=False)
    if setup.route == "direct" or programs_in_text(setup):
        return direct
    return [program_tool(for_programs(setup.tools)), *direct]


def program_tool(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    """The function through which any model can send a program that calls `tools`."""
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


def code_in(item: Item) -> str | None:
    """The program in a call of `program_tool`, if its arguments hold one."""
    arguments = orjson.loads(wire.called_with(item))
    code = arguments.get("code") if isinstance(arguments, dict) else None
    return code if isinstance(code, str) else None


def _forces_a_call(choice: str | dict[str, Any] | None) -> bool:
    """Such a choice holds for the first turn only, or the model could never answer."""
    return (choice.get("mode") if isinstance(choice, dict) else choice) not in ("auto", "none")


def _tool_choice(setup: Setup) -> str | dict[str, Any] | None:
    choice = setup.tool_choice
    if not isinstance(choice, str) or choice in ("auto", "none", "required"):
        return choice
    if choice != PROGRAMMATIC:
        tool = next(tool for tool in setup.tools if tool.full_name == choice)
        return wire.choice_of(tool, hosted=setup.route == "hosted")
    if setup.route == "hosted":
        return {"type": PROGRAMMATIC}
    return None if programs_in_text(setup) else {"type": "function", "name": PROGRAM_TOOL}


def _stored(record: Record) -> tuple[str, int] | None:
    if record.response_spans:
        last = next(turn for turn in reversed(record.turns) if turn.error is None)
        return (last.response_id, record.response_spans[-1].stop) if last.response_id else None
    earlier = record.setup.previous_response_id
    return (earlier, len(record.setup.history)) if earlier else None


def _with_json_arguments(item: Item) -> Item:
    """Some servers parse the arguments in the history, and answer 500 if they are not a JSON object."""
    broken = item.get("type") == "function_call" and not wire.called_with(item).lstrip().startswith(b"{")
    return {**item, "arguments": "{}"} if broken else item
