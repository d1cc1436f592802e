"""Write requests of the Responses API, and read their replies."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ptc_notebook.models import quirks
from ptc_notebook.models.base import BROKEN_STREAM, Request, Response, reply_cut_off
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.models.failures import ReplyError, is_outside_setup
from ptc_notebook.models.thinking import is_foreign_thinking
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Item, Schema

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def body_of(request: Request, stream: bool) -> dict[str, Any]:
    previous, held = request.stored or (None, 0)
    optional = {
        "instructions": request.instructions,
        "tools": list(request.tools),
        "tool_choice": request.tool_choice,
        "previous_response_id": previous,
    }
    body = {"input": _without_foreign_data(request.items[held:]), "store": request.store}
    return body | {name: value for name, value in optional.items() if value}


def _without_foreign_data(items: Iterable[Item]) -> list[Item]:
    """Drop what another kind of server left on an item, and its thinking, which the API refuses."""
    return [
        {key: item[key] for key in item if key != "provider_data"} if "provider_data" in item else item
        for item in items
        if not is_foreign_thinking(item)
    ]


def answer_format(schema: Schema) -> dict[str, Any]:
    """Return the part of a body that asks for an answer in `schema`."""
    # A strict schema must close every object, which would change what the user's type accepts.
    return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}}}


def response_of(document: dict[str, Any]) -> Response:
    response = Response(
        id=document.get("id"),
        model=document.get("model"),
        items=document["output"],
        tokens=quirks.tokens_in(document, "input_tokens", "output_tokens"),
        service_tier=document.get("service_tier"),
    )
    status = document.get("status") or "completed"
    if status == "incomplete":
        reason = (document.get("incomplete_details") or {}).get("reason")
        response.error = reply_cut_off(reason or "incomplete")
    elif status != "completed":
        error = quirks.error_in(document.get("error"))
        said = secrets.clean(str(error.get("message") or "no reason was given"))
        response.error = Failure(
            "model",
            f"The response has the status {status}, so nothing of it ran: {said}",
            transient=is_outside_setup(quirks.status_in(error)),
            cut_off=bool(response.items),
        )
    return response


class StreamReader:
    """A reader that adds up events to the response that would have come in one piece."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._names: dict[int, str | None] = {}
        self._done: dict[int, Item] = {}
        self._last: dict[str, Any] | None = None

    def feed(self, event: dict[str, Any]) -> None:
        kind, position = event.get("type"), event.get("output_index", len(self._done))
        if kind == "response.output_text.delta":
            self._drafts.text(event["delta"])
        elif kind == "response.output_item.added":
            self._names[position] = event["item"].get("name")
        elif kind == "response.function_call_arguments.delta":
            self._drafts.arguments(position, self._names.get(position), event["delta"])
        elif kind == "response.output_item.done":
            # A program has its code and its true fingerprint only here.
            item = self._done[position] = event["item"]
            if item.get("type") == "program":
                self._drafts.program(position, item.get("code") or "")
        elif kind in LAST_EVENTS:
            self._last = {"status": kind.removeprefix("response."), **event["response"]}
        elif kind == "error":
            raise ReplyError(event)

    def response(self) -> Response:
        if self._last is None:
            return Response(error=BROKEN_STREAM)
        items = dict(enumerate(self._last.get("output") or ())) | self._done
        return response_of({**self._last, "output": [items[position] for position in sorted(items)]})
