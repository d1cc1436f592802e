"""The conversation that a later run takes over."""

from __future__ import annotations

import json

from ptc_notebook.record.items import PROGRAM_TOOL, is_reply, program_of
from ptc_notebook.record.setup import Item, ModelInfo, Route, qualify
from ptc_notebook.record.state import Record


def continuation(record: Record, route: Route, model: ModelInfo) -> tuple[tuple[Item, ...], str | None]:
    """The items of `record` as `model` can take them on `route`, and a stored response that holds them."""
    setup = record.setup
    items = record.items[: record.response_spans[-1].start] if record.unanswered else record.items
    ended = {item.get("call_id") for item in items if item.get("type") == "program_output"}
    cut_short = any(item.get("type") == "program" and item.get("call_id") not in ended for item in items)
    same_kind = setup.model is not None and (setup.model.scripted, setup.model.api) == (
        model.scripted,
        model.api,
    )
    if setup.route == "hosted" and (cut_short or route != "hosted" or not same_kind):
        return tuple(_without_hosted_programs(items)), None
    stored = setup.store and same_kind and record.status == "completed" and not setup.played
    return tuple(items), record.turns[-1].response_id if stored else None


def _without_hosted_programs(items: list[Item]) -> list[Item]:
    """Each program becomes a plain call with its output, which no runtime will try to carry on."""
    outputs = {
        item.get("call_id"): item.get("result") for item in items if item.get("type") == "program_output"
    }
    plain: list[Item] = []
    for item in items:
        kind, call_id = item.get("type"), item.get("call_id")
        if kind == "program":
            arguments = json.dumps({"code": item.get("code")})
            output = outputs.get(call_id, "The program was stopped. The calls that it had made did run.")
            plain.append(
                {"type": "function_call", "call_id": call_id, "name": PROGRAM_TOOL, "arguments": arguments}
            )
            plain.append({"type": "function_call_output", "call_id": call_id, "output": output})
        elif kind not in ("program_output", "reasoning") and program_of(item) is None:
            # With its id, the API would ask for the reasoning item that came before it.
            kept = {key: value for key, value in item.items() if key not in ("id", "caller", "namespace")}
            if "name" in item and not is_reply(item):
                kept["name"] = qualify(item["name"], item.get("namespace"))
            plain.append(kept)
    return plain
