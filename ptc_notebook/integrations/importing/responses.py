"""Read the requests, responses and streamed events of the Responses API."""

from __future__ import annotations

from typing import Annotated, Any

import pydantic
from typing_extensions import TypedDict

from ptc_notebook.integrations.importing.documents import Exchange
from ptc_notebook.models.responses_api import LAST_EVENTS, response_of
from ptc_notebook.record.setup import Item

_MISSING = ("", "na", "n/a", "nan", "inf", "-inf", "null", "none")
Count = Annotated[int | None, pydantic.BeforeValidator(lambda n: None if str(n).lower() in _MISSING else n)]
"""A count of tokens is unknown if a data frame or a spreadsheet has marked it as missing."""


class _Part(TypedDict, total=False):
    text: str | None


class _Tool(TypedDict, total=False):
    name: str | None
    namespace: str | None
    description: str | None
    parameters: dict[str, Any] | None
    output_schema: dict[str, Any] | None
    allowed_callers: list[str] | None
    tools: list[_Tool] | None


class _Item(TypedDict, total=False):
    type: str
    id: str | None
    role: str
    name: str | None
    call_id: str | None
    caller: dict[str, str | None] | None
    code: str | None
    namespace: str | None
    content: str | list[_Part] | None
    output: str | list[_Part] | dict[str, Any] | None
    tools: list[_Tool] | None


class Details(TypedDict, total=False):
    cached_tokens: Count
    cache_write_tokens: Count
    reasoning_tokens: Count


class _Usage(TypedDict, total=False):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count
    input_tokens_details: Details | None
    output_tokens_details: Details | None


class _Body(TypedDict, total=False):
    id: str | None
    model: str | None
    previous_response_id: str | None
    input: str | list[_Item] | None
    output: list[_Item]
    tools: list[_Tool] | None
    usage: _Usage | None
    error: dict[str, Any] | None
    incomplete_details: dict[str, Any] | None


class _Event(TypedDict, total=False):
    output_index: int
    item: _Item
    response: _Body


# The adapters check only the fields that are read. Items keep all the others, known or not.
ITEM, TOOLS = pydantic.TypeAdapter(_Item), pydantic.TypeAdapter(list[_Tool])
_BODY, _EVENT = pydantic.TypeAdapter(_Body), pydantic.TypeAdapter(_Event)


def read_body(body: dict[str, Any], exchange: Exchange) -> None:
    """Fill `exchange` from a request or a response."""
    usage = _BODY.validate_python(body).get("usage")  # Some stores give 10 back as 10.0.
    exchange.model = body.get("model")
    exchange.definitions += body.get("tools") or ()
    exchange.previous_response_id = body.get("previous_response_id")
    if isinstance(body.get("instructions"), str):
        exchange.instructions = body["instructions"]
    if stored := body.get("conversation"):
        exchange.conversation_id = str(stored.get("id") if isinstance(stored, dict) else stored)
    if "input" in body:
        given = body["input"] or []
        exchange.items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        exchange.form = "follow_up" if stored or exchange.previous_response_id else "request"
    if "output" in body:
        exchange.response = response_of(body | {"usage": usage})


class Stream:
    """The events of one streamed response. If it breaks off, its finished items are kept."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._items: dict[int, Item] = {}
        self.ended = False

    def feed(self, event: dict[str, Any]) -> None:
        kind = event["type"]
        if kind not in ("response.created", "response.output_item.done", *LAST_EVENTS):
            return
        _EVENT.validate_python(event)
        response = event.get("response", {})
        if kind == "response.created":
            read_body({key: value for key, value in response.items() if key != "output"}, self._exchange)
        elif kind in LAST_EVENTS:
            items = dict(enumerate(response.get("output", ()))) | self._items
            read_body({**response, "output": [items[position] for position in sorted(items)]}, self._exchange)
            self.ended = True
        elif "item" in event:  # A program has its code, and its output has its result, only from here on.
            self._items[event.get("output_index", len(self._items))] = event["item"]

    def close(self) -> None:
        if not self.ended:
            self._exchange.form, self._exchange.items = "loose", list(self._items.values())
