"""Tell what each document of a log is, and turn the documents into exchanges."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from ptc_notebook.integrations.importing import chat, otlp, responses
from ptc_notebook.integrations.importing.claude_code import Sessions
from ptc_notebook.integrations.importing.documents import (
    CUT_SHORT,
    ENDING,
    Document,
    Exchange,
    LeftOut,
    shaped_as,
)
from ptc_notebook.integrations.importing.log import ROLES
from ptc_notebook.integrations.importing.messages import (
    MESSAGE,
    Json,
    is_foreign,
    items_in,
    read_messages,
)
from ptc_notebook.integrations.importing.other_formats import refuse_other_format
from ptc_notebook.models.base import model_failure
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.saved import FORMAT

Stream = responses.Stream | chat.ChatStream | chat.AnthropicStream

_ENVELOPES = (
    "request",
    "response",
    "body",
    "items",
    "item",
    "data",
    "message",
    "completion",
    "params",
    "result",
    "trace",
)
_CONVERSATION_IDS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId")
_REQUEST_IDS = ("request_id", "requestId", "custom_id", "correlation_id")


class Reader:
    """A reader of one log. With `skipping`, an object of no conversation is listed, and otherwise refused."""

    def __init__(self, left_out: LeftOut, *, skipping: bool) -> None:
        self.exchanges: list[Exchange] = []
        self.trace = otlp.Trace()
        self.sessions = Sessions()
        self._left_out, self._skipping = left_out, skipping
        self._streams: list[tuple[Stream, str, str]] = []
        self._open_streams: dict[object, Stream] = {}
        self._lists: list[tuple[Exchange, list[Json], object]] = []
        self._containers: set[object] = set()

    def read(self, documents: Iterable[Document]) -> None:
        for number, (value, place, container) in enumerate(documents):
            # The parts of one document belong together, so they share an id if they have none.
            if not self.sessions.take(value, place, container):
                self._take(value, Exchange(place, request_id=number), container)
        for stream, api, place in self._streams:
            with shaped_as(api, place):
                stream.close()
        for exchange, items, _ in self._lists:
            if exchange.form == "list" and all("type" not in item or is_foreign(item) for item in items):
                exchange.form = "request"
            with shaped_as("a list of messages", exchange.place):
                if exchange.form == "request":
                    read_messages(items, exchange)
                else:
                    exchange.items = list(items_in(items, exchange))

    def _take(self, value: Json, outer: Exchange, container: object) -> None:
        exchange = Exchange(
            outer.place,
            conversation_id=_id_in(value, _CONVERSATION_IDS) or outer.conversation_id,
            request_id=_id_in(value, _REQUEST_IDS) or outer.request_id,
        )
        kind = value.get("type")
        if value.get("format") == FORMAT:
            raise ConfigError(
                f"{exchange.place} is a run that ptc_notebook saved. Open it with ptc.load.", code="saved-run"
            )
        refuse_other_format(value, exchange.place)
        if otlp.holds_spans(value):
            with shaped_as("an OpenTelemetry trace", exchange.place):
                self.trace.take(value, exchange.place)
        elif kind == CUT_SHORT:
            if not self._skipping:
                raise ConfigError(value["problem"], code="not-json")
            self._left_out.add("a file's last line, which is cut short", exchange.place)
        elif kind == ENDING:
            exchange.pending = value["pending"]
            self.exchanges.append(exchange)
        elif kind == "error":
            self._take_error(value.get("error") or value, exchange)
        elif kind in ("keepalive", "ping") or self._take_event(value, exchange):
            pass
        elif "messages" in value or "choices" in value:
            self._take_chat(value, exchange, container)
        elif "role" in value and ("stop_reason" in value or isinstance(value.get("usage"), dict)):
            self._read(chat.read_anthropic_reply, value, exchange, "a message of Anthropic's")
        elif messages := _messages_under_a_key(value, exchange.place):
            self._take_transcript(value, messages, exchange, container)
        elif envelopes := _envelopes(value):
            for inner in envelopes:
                self._take(inner, exchange, container)
            if value.get("error"):
                self._take_error(value["error"], exchange)
        elif (kind or "role" in value) and kind not in ("request", "response"):
            self._take_item(value, exchange, container)
        elif "input" in value or "output" in value:
            if "output" not in value:  # A request has no id, so this one is the logger's.
                value = {name: each for name, each in value.items() if name != "id"}
            self._read(responses.read_body, value, exchange, "the Responses API")
        elif value.get("error"):
            self._take_error(value["error"], exchange)
        elif self._skipping:
            self._left_out.add("objects that are no part of a conversation", exchange.place)
        else:
            raise ConfigError(
                f"{exchange.place} is not an item, a message, a request, a response, a streamed event or a "
                f"trace. Its keys are {list(value)!r:.200}. Remove it, or pass the part that holds the "
                "conversation; import_runs skips such objects.",
                code="not-a-log",
            )

    def _read(
        self, read: Callable[[Json, Exchange], None], value: Json, exchange: Exchange, api: str
    ) -> None:
        with shaped_as(api, exchange.place):
            read(value, exchange)
        self.exchanges.append(exchange)

    def _take_chat(self, value: Json, exchange: Exchange, container: object) -> None:
        with shaped_as("Chat Completions or Anthropic's Messages", exchange.place):
            if "messages" in value:
                chat.read_request(value, exchange)
            if "choices" in value:
                chat.read_completion(value, exchange)
        self.exchanges.append(exchange)
        if exchange.response is None:  # Some loggers put the response beside the fields of its request.
            replies = _envelopes(value)
            for inner in replies:
                self._take(inner, exchange, container)
            if value.get("error"):
                self._take_error(value["error"], exchange)
            elif value.get("response") and not replies:
                exchange.leave_out("responses that were logged as text")

    def _take_transcript(
        self, value: Json, messages: list[Json], exchange: Exchange, container: object
    ) -> None:
        request = {"messages": messages} | {
            name: value[name] for name in ("model", "system") if isinstance(value.get(name), str)
        }
        if _is_list_of_objects(value.get("tools")):
            request["tools"] = value["tools"]
        if isinstance(_parsed(value.get("response")), dict):
            request["response"] = value["response"]
        else:  # It is a whole conversation, however much it is like another.
            exchange.conversation_id = exchange.conversation_id or f"transcript {len(self.exchanges)}"
        refuse_other_format(request, exchange.place)
        if all("role" in message for message in messages):
            self._take_chat(request, exchange, container)
        else:
            request["input"] = request.pop("messages")
            self._read(responses.read_body, request, exchange, "the Responses API")

    def _take_error(self, error: object, at: Exchange) -> None:
        failure = model_failure(str(error.get("message", error) if isinstance(error, dict) else error))
        self.exchanges.append(
            Exchange(at.place, error=failure, conversation_id=at.conversation_id, request_id=at.request_id)
        )

    def _take_event(self, event: Json, exchange: Exchange) -> bool:
        """Feed an event to its stream, and return False for any other document."""
        kind, choices = event.get("type"), event.get("choices")
        make: Callable[[Exchange], Stream]
        if str(kind).startswith("response."):
            make, api, key, begins = responses.Stream, "the Responses API", "", kind == "response.created"
        elif kind in chat.ANTHROPIC_EVENTS:
            make, api, key, begins = chat.AnthropicStream, "Anthropic's stream", "", kind == "message_start"
        elif isinstance(choices, list) and _is_chunk(event):
            if not (choices or event.get("usage")):  # Azure opens a stream with its filters' results.
                return True
            make, api, key, begins = chat.ChatStream, "Chat Completions", str(event.get("id")), False
        else:
            return False
        stream = self._open_streams.get((api, key, exchange.conversation_id))
        if stream is None or begins or getattr(stream, "ended", False):
            stream = self._open_streams[api, key, exchange.conversation_id] = make(exchange)
            self._streams.append((stream, api, exchange.place))
            self.exchanges.append(exchange)
        with shaped_as(api, exchange.place):
            stream.feed(event)
        return True

    def _take_item(self, item: Json, exchange: Exchange, container: object) -> None:
        """Add an item to the exchange of the items before it in its list or file, or begin one."""
        if is_foreign(item):
            with shaped_as("a message", exchange.place):
                MESSAGE.validate_python(item)
                # Its list is read later, but only here is its own place known.
                list(items_in([item], exchange))
        else:
            with shaped_as("the Responses API", exchange.place):
                responses.ITEM.validate_python(item)
        key = container, exchange.conversation_id
        if self._lists and self._lists[-1][0] is self.exchanges[-1] and self._lists[-1][2] == key:
            self._lists[-1][1].append(item)
            self._lists[-1][0].left_out.extend(exchange.left_out)
            return
        begins = key not in self._containers and item.get("role") in ("system", "developer", "user")
        exchange.form = "list" if begins else "loose"
        self._containers.add(key)
        self._lists.append((exchange, [item], key))
        self.exchanges.append(exchange)


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _messages_under_a_key(document: Json, place: str) -> list[Json]:
    """Return the conversation in an object such as `{"task_id": 3, "traj": [...]}`, if it has one."""
    if not document.keys().isdisjoint(("call_id", "request", "body")) or document.get("role") in ROLES:
        return []
    keys = [
        key
        for key, value in document.items()
        if _is_list_of_objects(value)
        and any("role" in each for each in value)
        and all("role" in each or "type" in each for each in value)
    ]
    if set(keys) == document.keys() & {"input", "output"}:
        # The Responses API has these keys too, but no `tool_calls`, and its output has no user.
        whole = [each for key in sorted(keys) for each in document[key]]
        has_user_in_output = any(each.get("role") == "user" for each in document.get("output", ()))
        if has_user_in_output or any(each.get("tool_calls") for each in whole):
            return whole
    if not keys or not set(keys).isdisjoint((*_ENVELOPES, "input", "output")):
        return []
    if len(keys) > 1:
        raise ConfigError(
            f"{place} has messages under {' and '.join(keys)}. Choose one: "
            f"[{{'history': entry[{keys[0]!r}]}} for entry in log].",
            code="ambiguous-messages",
        )
    messages: list[Json] = document[keys[0]]
    return messages


def _is_chunk(value: Json) -> bool:
    if not value["choices"]:
        return "usage" in value or "prompt_filter_results" in value
    return any(
        isinstance(choice, dict) and "delta" in choice and "message" not in choice
        for choice in value["choices"]
    )


def _id_in(value: Json, names: Iterable[str]) -> str | None:
    return next((str(value[name]) for name in names if value.get(name) is not None), None)


def _envelopes(document: Json) -> list[Json]:
    """Return what a logger has wrapped, as in `{"time": ..., "request": ..., "response": ...}`."""
    if "call_id" in document or "role" in document:
        return []
    values = [_parsed(document[name]) for name in _ENVELOPES if name in document]
    parts = [part for value in values for part in (value if isinstance(value, list) else [value])]
    return [part for part in parts if isinstance(part, dict)]


def _parsed(value: Any) -> Any:
    """Parse a body that a database or a proxy logged as a string."""
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
