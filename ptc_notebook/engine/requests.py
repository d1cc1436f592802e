"""Make the next request to the model out of a record."""

from __future__ import annotations

from typing import Any

from ptc_notebook.engine.context import Context
from ptc_notebook.engine.prompts import answer_as
from ptc_notebook.engine.routes import PROGRAMMATIC, DirectRoute, route_of
from ptc_notebook.models.base import Request
from ptc_notebook.models.definitions import choice_of
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.record.items import called_with, is_function_call
from ptc_notebook.record.setup import Item, Setup
from ptc_notebook.record.state import Record
from ptc_notebook.tools.hosted import HostedTool
from ptc_notebook.tools.toolbox import Toolbox


def next_request(record: Record, route: DirectRoute, context: Context, drafts: Drafts) -> Request:
    setup, tools = record.setup, context.tools
    paragraphs, definitions = route.offer(record.items)
    instructions = [setup.instructions, *paragraphs]
    if setup.output_schema is not None:
        instructions.append(answer_as(setup.output_schema))
    is_spent = bool(record.response_spans) and _forces_a_call(setup.tool_choice)
    return Request(
        items=record.items if route.hosted else list(map(_with_json_arguments, record.items)),
        instructions="\n\n".join(filter(None, instructions)) or None,
        tools=[_with_secrets(definition, tools) for definition in definitions],
        tool_choice=None if is_spent else _tool_choice(setup, route),
        store=setup.store,
        stored=_stored(record) if setup.store else None,
        settings=setup.settings | context.transport_settings,
        output_schema=setup.output_schema,
        record=record,
        drafts=drafts,
        # A request that failed may already have made a call to a remote server.
        may_retry=not route.hosted
        and not any((t.definition or {}).get("type") == "mcp" for t in setup.tools),
    )


def opening_request(setup: Setup, context: Context | None = None) -> Request:
    """Return the first request of a run with this set-up."""
    route = route_of(setup)
    return next_request(Record(setup), route, context or Context(), Drafts(fenced=route.programs_in_text))


def _with_secrets(definition: dict[str, Any], tools: Toolbox) -> dict[str, Any]:
    tool = tools.get(definition.get("server_label", definition["type"]))
    is_hosted = "name" not in definition
    return tool.with_secrets(definition) if is_hosted and isinstance(tool, HostedTool) else definition


def _forces_a_call(choice: str | dict[str, Any] | None) -> bool:
    """Tell whether `choice` forces a call. That holds for one turn only, or the model could never answer."""
    return (choice.get("mode") if isinstance(choice, dict) else choice) not in ("auto", "none")


def _tool_choice(setup: Setup, route: DirectRoute) -> str | dict[str, Any] | None:
    choice = setup.tool_choice
    if not isinstance(choice, str) or choice in ("auto", "none", "required"):
        return choice
    if choice != PROGRAMMATIC:
        tool = next((tool for tool in setup.tools if tool.full_name == choice), None)
        if tool is None:
            return {"type": "function", "name": choice}  # Our own search.
        return choice_of(tool, hosted=route.hosted, chat=route.chat)
    return route.program_choice


def _stored(record: Record) -> tuple[str, int] | None:
    if record.response_spans:
        last = next(turn for turn in reversed(record.turns) if turn.error is None)
        return (last.response_id, record.response_spans[-1].stop) if last.response_id else None
    earlier = record.setup.previous_response_id
    return (earlier, len(record.setup.history)) if earlier else None


def _with_json_arguments(item: Item) -> Item:
    """Replace arguments that are no JSON object. Some servers parse the history, and would answer 500."""
    broken = is_function_call(item) and not called_with(item).lstrip().startswith(b"{")
    return {**item, "arguments": "{}"} if broken else item
