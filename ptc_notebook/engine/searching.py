"""Search deferred tools, so that a model can load them on the local and direct routes."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson

from ptc_notebook.record.items import function_output
from ptc_notebook.record.searches import SEARCH_TOOL, json_object
from ptc_notebook.record.setup import Item, ToolSpec, api_name
from ptc_notebook.record.text import count, shorten

_MOST_MATCHES = 8
_MOST_OF_A_NAMESPACE = 30
_NAMESPACES_LENGTH = 400
_NAMES_LENGTH = 160
_NAME_WEIGHT = 3
_FILLER = frozenset(
    ["a", "an", "and", "by", "for", "in", "is", "of", "on", "or", "the", "to", "tool", "with"]
)


def findable(tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    """Our own search can load these tools. A hosted tool can be deferred only by the API."""
    return [tool for tool in tools if tool.defer_loading and tool.kind != "hosted"]


def search_tool(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    """Its description hints at what there is, and stays short however much that is."""
    deferred = findable(tools)
    spaces = Counter(tool.namespace for tool in deferred if tool.namespace)
    hints = [
        shorten(", ".join(f"{space} ({size})" for space, size in spaces.items()), _NAMESPACES_LENGTH),
        shorten(", ".join(tool.name for tool in deferred if not tool.namespace), _NAMES_LENGTH),
    ]
    return {
        "type": "function",
        "name": SEARCH_TOOL,
        "description": (
            "Loads more tools, which you can use from your next turn. A program cannot search. "
            f"{count(len(deferred), 'tool')} can be found: {', '.join(filter(None, hints))}"
        ),
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Keywords, tool names or a namespace."}
            },
            "required": ["query"],
            "additionalProperties": False,
        },
        "strict": True,
    }


def query_in(call: Item) -> str | None:
    query = json_object(call.get("arguments")).get("query")
    return query if isinstance(query, str) else None


def answer(call: Item, tools: Sequence[ToolSpec]) -> Item:
    """Answer a call of `search_tool`. The tools themselves are declared in the next request."""
    query = query_in(call)
    result: dict[str, Any] = {"error": 'Bad arguments. Call it with one string: {"query": "..."}.'}
    if query is not None:
        found, more = search(query, tools)
        result = {"loaded": [tool.full_name for tool in found]}
        if more:
            result["note"] = f"{more} more matched. Search with other words if the tool you need is not here."
        elif not found:
            result["note"] = "Nothing matched. Try other words."
    return function_output(call.get("call_id"), orjson.dumps(result).decode())


def search(query: str, tools: Sequence[ToolSpec]) -> tuple[list[ToolSpec], int]:
    """Return the best matches, and how many more there were. A query of names gives just those."""
    deferred = findable(tools)
    asked = {api_name(word) for word in re.split(r"[\s,]+", query.lower()) if word}
    names = [{api_name(n.lower()) for n in (t.name, t.full_name, t.namespace) if n} for t in deferred]
    named = [tool for tool, own in zip(deferred, names, strict=True) if own & asked]
    if named and asked <= set().union(*names):
        named.sort(key=lambda tool: api_name(tool.full_name.lower()) not in asked)
        return named[:_MOST_OF_A_NAMESPACE], len(named[_MOST_OF_A_NAMESPACE:])
    ranked = _ranked(_words(query), deferred)
    return ranked[:_MOST_MATCHES], len(ranked[_MOST_MATCHES:])


def _ranked(wanted: set[str], tools: list[ToolSpec]) -> list[ToolSpec]:
    """Rank tools by the words of a query. A word counts for more in a name, and if few tools have it."""
    weights = [
        dict.fromkeys(_words(" ".join([tool.description, *tool.parameters.get("properties", ())])), 1)
        | dict.fromkeys(_words(tool.full_name), _NAME_WEIGHT)
        for tool in tools
    ]
    spread = Counter(word for own in weights for word in wanted & own.keys())
    rarity = {word: math.log(1 + len(tools) / spread[word]) for word in sorted(spread)}
    scores = [sum(own.get(word, 0) * rarity[word] for word in rarity) for own in weights]
    return [tools[n] for n in sorted(range(len(tools)), key=lambda n: -scores[n]) if scores[n]]


def _words(text: str) -> set[str]:
    """Split text at underscores and capitals, and treat an English plural as its singular."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {re.sub(r"(?<=..)(ies|y|es|e|(?<!s)s)$", "", word) for word in words if word not in _FILLER}
