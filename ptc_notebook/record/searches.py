"""What tool searches have loaded. Read from the conversation, it holds across resume and `after=`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from ptc_notebook.record.items import text_of
from ptc_notebook.record.setup import Item, qualify

SEARCH_TOOL = "search_tools"
"""The function through which a model searches, on the routes that do not use the API's own search."""


def is_search(item: Item) -> bool:
    return item.get("type") == "function_call" and item.get("name") == SEARCH_TOOL


def json_object(text: Any) -> dict[str, Any]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def loaded_by(output: Item) -> list[str]:
    """The full names in the output of either kind of search."""
    if output.get("type") != "tool_search_output":
        names = json_object(text_of(output.get("output"))).get("loaded")
        return list(map(str, names)) if isinstance(names, list) else []
    return [
        qualify(
            str(tool.get("name") or tool.get("server_label")), None if tool is entry else entry.get("name")
        )
        for entry in output.get("tools") or ()
        for tool in entry.get("tools") or [entry]
    ]


def searches(items: Iterable[Item]) -> Iterator[tuple[Item, Item]]:
    """Each search that has been answered, with its output."""
    waiting: dict[str | None, list[Item]] = {}
    for item in items:
        kind, call_id = item.get("type"), item.get("call_id")
        if kind == "tool_search_call" or is_search(item):
            waiting.setdefault(call_id, []).append(item)  # The server's own searches have no call_id.
        elif kind in ("tool_search_output", "function_call_output") and waiting.get(call_id):
            yield waiting[call_id].pop(0), item
        elif kind == "tool_search_output":
            yield {}, item
