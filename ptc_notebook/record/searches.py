"""Read what tool searches loaded from the conversation, so that it outlasts a resume."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from ptc_notebook.record.items import (
    is_api_search_call,
    is_api_search_output,
    is_function_call,
    is_function_output,
    text_of,
)
from ptc_notebook.record.setup import Item, qualify

SEARCH_TOOL = "search_tools"
"""A model searches through this function, on the routes that do not use the API's own search."""


def is_search(item: Item) -> bool:
    return is_function_call(item, SEARCH_TOOL)


def json_object(text: Any) -> dict[str, Any]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def loaded_by(output: Item) -> list[str]:
    """Return the full names in the output of either kind of search."""
    if not is_api_search_output(output):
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
    """Yield each search that has been answered, with its output."""
    waiting: dict[str | None, list[Item]] = {}
    for item in items:
        call_id = item.get("call_id")
        if is_api_search_call(item) or is_search(item):
            waiting.setdefault(call_id, []).append(item)  # The server's own searches have no call_id.
        elif (is_api_search_output(item) or is_function_output(item)) and waiting.get(call_id):
            yield waiting[call_id].pop(0), item
        elif is_api_search_output(item):
            yield {}, item
