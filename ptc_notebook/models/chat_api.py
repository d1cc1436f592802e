"""Write requests of Chat Completions, and read their replies as Responses items."""

from __future__ import annotations

import json
from typing import Any

from ptc_notebook.models import quirks
from ptc_notebook.models.base import BROKEN_STREAM, Request, Response, call_from, reply_cut_off
from ptc_notebook.models.chat_messages import CHAT_DATA
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.models.failures import ReplyError
from ptc_notebook.models.thinking import reasoning_item
from ptc_notebook.record.items import assistant_message, text_of
from ptc_notebook.record.setup import Item, Schema


def body_of(request: Request, stream: bool) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": request.messages}
    if request.tools:
        body["tools"] = [_nested(tool) for tool in request.tools]
        if choice := request.tool_choice:
            body["tool_choice"] = _nested(choice) if isinstance(choice, dict) and "name" in choice else choice
    if request.store:
        body["store"] = True
    if stream:
        body["stream_options"] = {"include_usage": True}
    return body


def answer_format(schema: Schema) -> dict[str, Any]:
    """Return the part of a body that asks for an answer in `schema`."""
    return {"response_format": _nested({"type": "json_schema", "name": "answer", "schema": schema})}


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    return {"type": flat["type"], flat["type"]: {key: flat[key] for key in flat if key != "type"}}


def response_of(document: dict[str, Any]) -> Response:
    choice = document["choices"][0]
    _raise_error_in(choice)
    reason = quirks.CUT_OFF_REASONS.get(str(choice.get("finish_reason")).lower())
    return Response(
        id=document.get("id"),
        model=document.get("model"),
        items=_reply_items(choice["message"]),
        tokens=quirks.chat_tokens(document),
        error=reply_cut_off(reason) if reason else None,
        service_tier=document.get("service_tier"),
    )


def _reply_items(message: dict[str, Any]) -> list[Item]:
    items = []
    if own_fields := _kept(message, quirks.MESSAGE_FIELDS):
        thinking = next((value for value in own_fields.values() if isinstance(value, str)), "")
        items.append(reasoning_item(thinking, {CHAT_DATA: own_fields}))
    if text := text_of(message.get("content")):
        items.append(assistant_message(text))
    if refusal := message.get("refusal"):
        items.append({**assistant_message(""), "content": [{"type": "refusal", "refusal": refusal}]})
    return [*items, *map(_call_item, message.get("tool_calls") or ())]


def _raise_error_in(choice: dict[str, Any]) -> None:
    if choice.get("error"):
        raise ReplyError(choice["error"])


def _kept(source: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    return {field: source[field] for field in fields if source.get(field) is not None}


def _call_item(call: dict[str, Any]) -> Item:
    function = call["function"]
    item = call_from(function.get("name") or "", function.get("arguments"), call.get("id"))
    own_fields = _kept(call, quirks.CALL_FIELDS)
    return {**item, "provider_data": {CHAT_DATA: own_fields}} if own_fields else item


class StreamReader:
    """A reader that adds up chunks to the completion that would have come in one piece."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._document: dict[str, Any] = {}
        self._message: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []
        self._open: dict[int | None, int] = {}
        self._finish_reason: str | None = None

    def feed(self, chunk: dict[str, Any]) -> None:
        kept = ("id", "model", "usage", "service_tier")
        self._document |= {key: chunk[key] for key in kept if chunk.get(key)}
        for choice in (chunk.get("choices") or ())[:1]:
            _raise_error_in(choice)
            delta = choice.get("delta") or {}
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            for field in delta.keys() & {"refusal", *quirks.MESSAGE_FIELDS}:
                quirks.add_piece(self._message, field, delta[field])
            if text := text_of(delta.get("content")):
                self._drafts.text(text)
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        position = self._open.get(piece.get("index"))
        if position is None and piece.get("index") is None and self._calls:
            position = len(self._calls) - 1
        if position is None or quirks.starts_new_call(piece, self._calls[position]):
            position = self._open[piece.get("index")] = len(self._calls)
            self._calls.append({"index": piece.get("index"), "function": {"name": "", "arguments": ""}})
        call, new = self._calls[position], piece.get("function") or {}
        call["id"] = call.get("id") or piece.get("id")
        for field in quirks.CALL_FIELDS:
            quirks.add_piece(call, field, piece.get(field))
        function, arguments = call["function"], new.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function["name"] = new.get("name") or function["name"]
        function["arguments"] += arguments
        self._drafts.arguments(position, function["name"], arguments)

    def response(self) -> Response:
        if self._finish_reason is None:
            return Response(error=BROKEN_STREAM)
        calls = quirks.without_empty_tails(self._calls)
        message = {**self._message, "content": self._drafts.written, "tool_calls": calls}
        return response_of(
            {**self._document, "choices": [{"message": message, "finish_reason": self._finish_reason}]}
        )
