"""Give a later run the conversation that it continues."""

from __future__ import annotations

from ptc_notebook.engine import prompts
from ptc_notebook.engine.routes import ROUTES
from ptc_notebook.models.portable import as_functions
from ptc_notebook.record.items import is_program, is_program_output
from ptc_notebook.record.setup import Item, ModelInfo, Route
from ptc_notebook.record.state import Record


def continuation(record: Record, route: Route, model: ModelInfo) -> tuple[tuple[Item, ...], str | None]:
    """Return the items of `record` as `model` takes them on `route`, and any stored response with them."""
    setup = record.setup
    items = record.items[: record.response_spans[-1].start] if record.unanswered else record.items
    ended = {item.get("call_id") for item in items if is_program_output(item)}
    cut_short = {n for n, item in enumerate(items) if is_program(item) and item.get("call_id") not in ended}
    same_kind = setup.model is not None and (setup.model.scripted, setup.model.api) == (
        model.scripted,
        model.api,
    )
    leaves_hosted = ROUTES[setup.route].hosted and (cut_short or not ROUTES[route].hosted or not same_kind)
    # The model has heard nothing of the calls in a response that is dropped, or in a program cut short.
    asked_at = {c.id: record.programs_by_id.get(c.program_id or "", c).item or 0 for c in record.calls}
    untold = [
        call for call in record.calls if asked_at[call.id] >= len(items) or asked_at[call.id] in cut_short
    ]
    note = prompts.note_on_writes(untold, setup.may_write)
    if leaves_hosted or (model.api == "chat" and not same_kind):
        return (*as_functions(items, {tool.full_name for tool in setup.tools}), *note), None
    stored = setup.store and same_kind and record.status == "completed" and not setup.played
    stored = stored and record.reply is not None  # After `stop_after`, the last results were never sent.
    return (*items, *note), record.turns[-1].response_id if stored else None
