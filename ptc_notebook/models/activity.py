"""List what a run did besides its calls and programs: a tool search, or a hosted tool's work."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ptc_notebook.record.searches import json_object, loaded_by, searches
from ptc_notebook.record.setup import Item, qualify
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count

_BOOKKEEPING = ("type", "id", "status", "call_id", "caller")
_OTHER_HOSTED_CALLS = ("web_search_call", "file_search_call", "image_generation_call")


@dataclass(frozen=True, slots=True)
class Activity:
    name: str
    given: str
    result: str
    failed: bool = False


def activities(record: Record) -> list[Activity]:
    """List the run's own activities in order, and not those of the runs that it continues."""
    items = record.items[len(record.setup.history) :]
    is_call = {record.items[call.item].get("call_id") for call in record.calls[:] if call.item is not None}
    asked = {
        id(output): call
        for call, output in searches(items)
        if output["type"] == "tool_search_output" or call.get("call_id") not in is_call
    }
    return [
        found
        for item in items
        for found in ([_search(asked[id(item)], item)] if id(item) in asked else _hosted(item))
    ]


def _search(call: Item, output: Item) -> Activity:
    if error := json_object(output.get("output")).get("error"):
        return Activity("tool search", _text(call.get("arguments")), _text(error), failed=True)
    names = loaded_by(output)
    result = f"loaded {count(len(names), 'tool')}: {', '.join(names)}" if names else "found nothing"
    return Activity("tool search", _text(call.get("arguments")), result)


def _hosted(item: Item) -> Iterator[Activity]:
    kind, error = item.get("type"), item.get("error")
    failed = bool(error) or item.get("status") in ("failed", "incomplete")
    if kind == "mcp_list_tools":
        names = [str(tool.get("name")) for tool in item.get("tools") or ()]
        listed = f"offers {count(len(names), 'tool')}: {', '.join(names)}"
        yield Activity(str(item.get("server_label")), "", _text(error or listed), failed)
    elif kind == "mcp_call":
        name = qualify(str(item.get("name")), item.get("server_label"))
        yield Activity(name, _text(item.get("arguments")), _text(error or item.get("output")), failed)
    elif kind == "code_interpreter_call":
        # An image is named and not shown: showing it would fetch it.
        outputs = (part.get("logs") or f"[{part.get('type')}]" for part in item.get("outputs") or ())
        yield Activity("code_interpreter", _text(item.get("code")), "\n".join(outputs), failed)
    elif kind in _OTHER_HOSTED_CALLS:
        details = {
            key: value for key, value in item.items() if key not in (*_BOOKKEEPING, "result", "results")
        }
        yield Activity(str(kind).removesuffix("_call"), _text(details), _text(item.get("status")), failed)


def _text(value: Any) -> str:
    return value or "" if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
