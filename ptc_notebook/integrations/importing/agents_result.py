"""Write an Agents SDK result as the documents that a log of its run would hold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agents import AgentsException, ItemHelpers, ModelResponse, UserError
from agents.models.openai_responses import Converter

from ptc_notebook.integrations.importing.documents import ENDING
from ptc_notebook.record.errors import ConfigError


def documents_of(source: Any) -> Iterator[dict[str, Any]]:
    failed = isinstance(source, AgentsException)
    result = source.run_data if failed else source
    if result is None:
        raise ConfigError(
            f"This {type(source).__name__} holds no run: it was raised before one began.", code="empty-log"
        )
    if not getattr(result, "is_complete", True):
        raise ConfigError(
            "This result is still streaming. Read stream_events() to its end, then import it.",
            code="still-streaming",
        )
    agent = result.last_agent
    done = [item.to_input_item() for item in result.new_items if item.type != "tool_approval_item"]
    model = getattr(agent.model, "model", agent.model)
    yield {
        "input": [*ItemHelpers.input_to_new_input_list(result.input), *done],
        "model": model if isinstance(model, str) else None,
        "instructions": agent.instructions if isinstance(agent.instructions, str) else None,
        "tools": _definitions(agent.tools),
    }
    # The SDK writes zero where a model reports nothing.
    counted = any(response.usage.total_tokens for response in result.raw_responses)
    for response in result.raw_responses:
        yield {
            "id": response.response_id,
            "output": response.output,
            "usage": (counted and _usage(response)) or None,
        }
    if failed:
        yield {"error": f"{type(source).__name__}: {source}"}
    else:
        yield {"type": ENDING, "pending": [item.call_id for item in result.interruptions]}


def _definitions(tools: list[Any]) -> list[Any]:
    try:
        return Converter.convert_tools(tools, [], allow_opaque_tool_search_surface=True).tools
    except UserError:  # Its programs called only tools of MCP servers, which are known by their calls.
        return []


def _usage(response: ModelResponse) -> dict[str, Any]:
    return response.raw_usage or vars(response.usage)
