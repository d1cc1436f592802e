"""Read spans by OpenTelemetry's conventions for generative AI.

A chat span that holds its messages is an exchange like any other. Two kinds of trace say more in their
spans than in their messages: one from `trace_to`, whose programs make calls that no model sees, and one
that was taken without content. Those are grouped by run, for `span_runs`.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from typing import Any

import pydantic

from ptc_notebook.integrations.importing import chat
from ptc_notebook.integrations.importing.documents import Exchange, LeftOut, shaped_as
from ptc_notebook.integrations.importing.messages import Json, Message, read_messages, result_items
from ptc_notebook.integrations.importing.otlp import Span
from ptc_notebook.integrations.importing.responses import Count
from ptc_notebook.models.base import model_failure
from ptc_notebook.record.items import CALL_ITEMS, is_call_output, text_of

CHAT, TOOL = "chat", "execute_tool"
NO_CONTENT = (
    "prompts, arguments and results, which the spans do not hold: trace with content=True, or with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set, and import any log records too"
)
_MESSAGES = pydantic.TypeAdapter(list[Message])
_COUNTS = pydantic.TypeAdapter(dict[str, Count])
_NOTHING = {"role": "assistant"}


def operation(span: Span) -> str:
    """Name a span's operation. Any span with a model's reply is a chat, unless it is an agent's."""
    name = str(span.attributes.get("gen_ai.operation.name"))
    has_reply = "gen_ai.output.messages" in span.attributes and not name.startswith("invoke_")
    return CHAT if has_reply or name in ("generate_content", "text_completion") else name


def read_spans(spans: list[Span], left_out: LeftOut) -> tuple[list[Exchange], list[list[Span]]]:
    """Return the exchanges in `spans`, and the spans of each run that must be built from spans."""
    runs: dict[object, list[Span]] = defaultdict(list)
    traces: dict[str, list[Span]] = defaultdict(list)
    parents = {(span.trace, span.parent) for span in spans}
    for span in spans:
        if "ptc.kind" in span.attributes:
            runs["own", str(span.attributes.get("gen_ai.conversation.id"))].append(span)
        elif operation(span) in (CHAT, TOOL, "invoke_agent"):
            traces[span.trace].append(span)
        elif (span.trace, span.id) not in parents:
            left_out.add("spans that are not of a model's chat, an agent or a tool", span.place)
    dated = []
    for trace, members in traces.items():
        if found := _exchanges_in(members, left_out):
            dated += found
        elif any(operation(span) == TOOL for span in members):
            runs[trace] = members
        else:
            left_out.add(NO_CONTENT, members[0].place)
    exchanges = [exchange for _, exchange in sorted(dated, key=lambda pair: pair[0])]
    return exchanges, list(runs.values())


def _exchanges_in(trace: list[Span], left_out: LeftOut) -> list[tuple[float, Exchange]]:
    """Return a trace's exchanges, with their times. A tool's span answers the call with its id or name."""
    chats = {span.id: exchange_of(span) for span in trace if operation(span) == CHAT}
    if not any(map(has_content, chats.values())):
        return []
    found: list[tuple[float, Exchange]] = []
    asked: dict[str, tuple[str, Exchange]] = {}
    wrappers = _wrappers([(span, chats[span.id]) for span in trace if span.id in chats])
    for span in trace:
        if span.id in wrappers:
            continue
        if exchange := chats.get(span.id):
            if has_content(exchange) or (exchange.error and found):
                exchange.follows_in_trace = bool(found)
                found.append((span.start, exchange))
            else:
                left_out.add(NO_CONTENT, span.place)
            items = exchange.response.items if exchange.response else ()
            calls = [item for item in items if item.get("type") in CALL_ITEMS]
            asked |= {call["call_id"]: (str(call.get("name")), exchange) for call in calls}
        elif operation(span) == TOOL:
            name, result = span.attributes.get("gen_ai.tool.name"), result_in(span)
            namesakes = [call_id for call_id, (called, _) in asked.items() if called == name]
            call_id = str(span.attributes.get("gen_ai.tool.call.id") or next(iter(namesakes), None))
            if call_id not in asked:
                left_out.add("spans of tools that no message calls", span.place)
                continue
            _, exchange = asked.pop(call_id)
            if result is not None or span.error:
                with shaped_as("a tool's span", span.place):
                    exchange.outputs += result_items(
                        call_id, result or span.error, exchange, bool(span.error)
                    )
    return found


def _wrappers(chats: list[tuple[Span, Exchange]]) -> set[str]:
    """Return the ids of spans that a framework put round the client's own span of the same request."""
    parents = {span.parent for span, exchange in chats if has_content(exchange)}
    found = {span.id for span, _ in chats if span.id in parents}
    for (outer, one), (inner, other) in itertools.pairwise(chats):
        ids = {each.response.id for each in (one, other) if each.response and each.response.id}
        is_within = outer.start <= inner.start < inner.end <= outer.end
        if is_within and len(ids) < 2 and has_content(other) and _gist(one) == _gist(other):
            found.add(outer.id)
    return found


def _gist(exchange: Exchange) -> list[object]:
    items = [*exchange.items, *(exchange.response.items if exchange.response else ())]
    return [(item.get("name"), text_of(item.get("content"))) for item in items]


def result_in(span: Span) -> Any:
    return span.attributes.get("gen_ai.tool.call.result")


def has_content(exchange: Exchange) -> bool:
    return any(item.get("output") or text_of(item.get("content")) for item in exchange.items)


def exchange_of(span: Span) -> Exchange:
    """Read the messages, the tools and the usage in a span of a chat or of an agent."""
    attributes, conversation = span.attributes, span.attributes.get("gen_ai.conversation.id")
    exchange = Exchange(span.place, conversation_id=conversation and str(conversation))
    with shaped_as("OpenTelemetry's conventions for generative AI", span.place):
        given, written = _messages_in(span)
        if instructions := _instructions(span):
            given.insert(0, {"role": "system", "content": instructions})
        read_messages(given, exchange)
        if exchange.items:  # A span does not say which stored response its request follows.
            exchange.form = "follow_up" if is_call_output(exchange.items[0]) else "request"
        chat.read_definitions(span.structured("gen_ai.tool.definitions") or [], exchange)
        completion = {
            "id": attributes.get("gen_ai.response.id"),
            "model": attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"),
            "choices": [
                {"message": each, "finish_reason": each.get("finish_reason")}
                for each in written or [_NOTHING]
            ],
            "usage": _usage(attributes),
        }
        chat.read_completion(completion, exchange)
    if span.error:
        exchange.response, exchange.error = None, model_failure(span.error)
    return exchange


def _instructions(span: Span) -> Any:
    """Read the instructions: a list of parts by the conventions, but plain text in some libraries."""
    given = span.attributes.get(name := "gen_ai.system_instructions")
    return span.structured(name) if re.match(r"\[\s*[{\]]", str(given)) else given


def _messages_in(span: Span) -> tuple[list[Json], list[Json]]:
    given = span.structured("gen_ai.input.messages") or []
    written = span.structured("gen_ai.output.messages") or []
    for name, body in () if given else span.events:  # Version 1.30 of the conventions logs each message.
        body = body or {}
        if name == "gen_ai.choice":
            written = [
                *written,
                _NOTHING | body.get("message", {}) | {"finish_reason": body.get("finish_reason")},
            ]
        else:
            given = [*given, {"role": name.split(".")[1], "tool_call_id": body.get("id")} | body]
    _MESSAGES.validate_python(given)
    _MESSAGES.validate_python(written)
    return list(given), written


def _usage(attributes: Json) -> Json:
    names = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_creation.input_tokens")
    counts = _COUNTS.validate_python({name: attributes.get(f"gen_ai.usage.{name}") for name in names})
    given, output, cached, written = counts.values()
    of_cache = (cached or 0) + (written or 0)
    if given is not None and of_cache > given:  # It is Anthropic's own count, which leaves the cache out.
        given += of_cache
    return chat.chat_usage(
        given, output, cached, written, attributes.get("gen_ai.usage.reasoning.output_tokens")
    )
