"""Decode OpenTelemetry spans, and the log records that belong to them, from OTLP JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pydantic
from pydantic.alias_generators import to_camel

from ptc_notebook.integrations.importing.dialects import standard_attributes
from ptc_notebook.record.errors import ConfigError

Json = dict[str, Any]
_DETAILS = "gen_ai.client.inference.operation.details"


class _Message(pydantic.BaseModel, alias_generator=to_camel, populate_by_name=True, defer_build=True):
    """An OTLP message. Its fields are in camel case, but some exporters keep protobuf's names."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Drop each null, which in protobuf's JSON stands for the default."""
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None

    def plain(self) -> Any:
        if self.array_value:
            return [value.plain() for value in self.array_value.values]
        if self.kvlist_value:
            return _plain(self.kvlist_value.values)
        return next((value for value in vars(self).values() if value is not None), None)


class _Array(_Message):
    values: list[_Value] = []


class _Pair(_Message):
    key: str
    value: _Value | None = None


class _Pairs(_Message):
    values: list[_Pair] = []


class _Event(_Message):
    name: str = ""
    attributes: list[_Pair] = []


class _Status(_Message):
    code: int | str = 0
    message: str = ""


class _Span(_Event):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: list[_Event] = []
    status: _Status | None = None


class _LogRecord(_Message):
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    body: _Value | None = None
    attributes: list[_Pair] = []


class _Scope(_Message):
    spans: list[_Span] = []
    log_records: list[_LogRecord] = []


class _Resource(_Message):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class _Export(_Message):
    resource_spans: list[_Resource] = []
    resource_logs: list[_Resource] = []
    batches: list[_Resource] = []
    """Tempo's name for `resourceSpans`."""


@dataclass(slots=True)
class Span:
    place: str
    trace: str
    id: str
    parent: str | None = None
    start: float = 0
    """Seconds since the epoch, as `end` is."""
    end: float = 0
    attributes: Json = field(default_factory=dict)
    error: str | None = None
    events: list[tuple[str, Any]] = field(default_factory=list)
    """The names and bodies of its log records."""

    def structured(self, name: str) -> Any:
        """Return an attribute that may have been written as JSON in a string."""
        value = self.attributes.get(name)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError) as error:
            raise ConfigError(
                f"{self.place} has a {name} that is cut short or is not JSON ({error}). "
                "Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT where it was traced, or remove the span.",
                code="not-json",
            ) from None


def holds_spans(document: Json) -> bool:
    names = ("resourceSpans", "resourceLogs", "resource_spans", "resource_logs")
    match document:
        case {"batches": [{"resource": _} | {"scopeSpans": _} | {"instrumentationLibrarySpans": _}, *_]}:
            return True
    return not document.keys().isdisjoint(names) or document.keys() >= {"context", "attributes", "start_time"}


class Trace:
    """The spans of a log, which may come in any order and in any number of documents."""

    def __init__(self) -> None:
        self._spans: dict[tuple[str, str], Span] = {}
        self._records: list[tuple[_LogRecord, str]] = []

    def take(self, document: Json, place: str) -> None:
        if "context" in document:
            spans = [_span_of_sdk(document, place)]
        else:
            export = _Export.model_validate(document)
            resources = [*export.resource_spans, *export.resource_logs, *export.batches]
            scopes = [
                scope
                for each in resources
                for scope in (*each.scope_spans, *each.instrumentation_library_spans, *each.scope_logs)
            ]
            spans = [_span(span, place) for scope in scopes for span in scope.spans]
            self._records += [(record, place) for scope in scopes for record in scope.log_records]
        self._spans.update({(span.trace, span.id): span for span in spans})

    def spans(self) -> list[Span]:
        """Return the spans with their log records, oldest first."""
        for record, place, name in self._genai_records():
            alone = Span(f"{place}, span {record.span_id}", record.trace_id, record.span_id)
            alone.start = alone.end = (record.time_unix_nano or record.observed_time_unix_nano) / 1e9
            alone.attributes["gen_ai.operation.name"] = "chat"
            span = self._spans.setdefault((record.trace_id, record.span_id), alone)
            if name == _DETAILS:
                span.attributes |= _plain(record.attributes)
            else:
                span.events.append((name, record.body.plain() if record.body else None))
        return sorted(self._spans.values(), key=lambda span: span.start)

    def _genai_records(self) -> Iterator[tuple[_LogRecord, str, str]]:
        for record, place in self._records:
            name = str(record.event_name or _plain(record.attributes).get("event.name"))
            if name in (_DETAILS, "gen_ai.choice") or (
                name.startswith("gen_ai.") and name.endswith(".message")
            ):
                yield record, place, name


def _plain(pairs: list[_Pair]) -> Json:
    return {pair.key: pair.value.plain() if pair.value else None for pair in pairs}


def _span(span: _Span, place: str) -> Span:
    attributes = standard_attributes(_plain(span.attributes))
    for event in span.events:
        if event.name == _DETAILS:
            attributes |= _plain(event.attributes)
    failed = span.status and span.status.code in (2, "STATUS_CODE_ERROR")
    return Span(
        f"{place}, span {span.span_id} ({span.name:.60})",
        span.trace_id,
        span.span_id,
        span.parent_span_id or None,
        span.start_time_unix_nano / 1e9,
        span.end_time_unix_nano / 1e9,
        attributes,
        _error(span.status.message, attributes) if span.status and failed else None,
    )


def _span_of_sdk(span: Json, place: str) -> Span:
    """Read a span as the Python SDK writes it to the console, and from `span.to_json()`."""
    ids, status = span["context"], span.get("status") or {}
    attributes = standard_attributes(dict(span["attributes"] or {}))
    start, end = (datetime.fromisoformat(span[edge]).timestamp() for edge in ("start_time", "end_time"))
    error = _error(status.get("description"), attributes) if status.get("status_code") == "ERROR" else None
    place = f"{place}, span {ids['span_id']}"
    return Span(place, ids["trace_id"], ids["span_id"], span.get("parent_id"), start, end, attributes, error)


def _error(message: str | None, attributes: Json) -> str:
    return str(message or attributes.get("error.type") or "The span ended with an error.")
