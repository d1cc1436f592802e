"""Send a run to OpenTelemetry as spans, by the conventions for generative AI.

Those conventions have no word for a program, so a program is a span of the tool `run_program`, and its calls
are its children. The attributes that start with `ptc.` let `import_run` build the run again.
"""

from __future__ import annotations

import itertools
import json
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opentelemetry import trace

from ptc_notebook.record import events as ev
from ptc_notebook.record import items
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.recorder import current_record
from ptc_notebook.record.setup import Item, ModelInfo, ToolSpec
from ptc_notebook.record.state import Record

Attributes = dict[str, Any]


def trace_to(
    tracer_provider: trace.TracerProvider | None = None, *, content: bool = False
) -> Callable[[ev.Event], None]:
    """Return an `on_event` handler that emits a span for a run, and for each turn, program and call.

    A conversation is one run. One handler can serve many runs at once. A resumed run gets a new span with
    the same `gen_ai.conversation.id`.

    Args:
        tracer_provider: The provider that takes the spans; by default OpenTelemetry's global one.
        content: Whether spans hold prompts, programs, arguments, results and the text of errors.
    """
    if not (tracer_provider is None or hasattr(tracer_provider, "get_tracer")):
        raise ConfigError(
            f"trace_to takes a TracerProvider, not {tracer_provider!r:.80}. "
            "Call it to get the handler: on_event=trace_to(provider).",
            code="not-a-tracer",
        )
    tracer = trace.get_tracer("ptc_notebook", tracer_provider=tracer_provider)
    runs: weakref.WeakKeyDictionary[Record, _RunSpans] = weakref.WeakKeyDictionary()

    def on_event(event: ev.Event) -> None:
        if (record := current_record.get()) is None:
            raise ConfigError(
                "This handler must get each event as it happens. Pass it to a run as on_event.",
                code="not-live-events",
            )
        if isinstance(event, ev.RunStarted):
            runs[record] = _RunSpans(tracer, content, record, event.at)
        elif spans := runs.get(record):
            spans.take(record, event)

    return on_event


class _RunSpans:
    """The open spans of one run, from its start or resumption to its end or pause."""

    def __init__(self, tracer: trace.Tracer, content: bool, record: Record, at: float) -> None:
        self._tracer, self._content, self._setup = tracer, content, record.setup
        self._origin_ns, self._began = time.time_ns() - int(at * 1e9), at
        self._programs: dict[str, trace.Span] = {}
        self._turn: trace.Span | None = None
        self._started: dict[tuple[str, str], tuple[int, float]] = {}
        """The place among the events, and the time, at which each call and program started."""
        for order, event in enumerate(record.events):
            self._note_start(order, event)
        setup = record.setup
        operation = "invoke_agent" if setup.mode == "run" else "invoke_workflow"
        marks = {
            "route": setup.route,
            "run_id": record.id,
            "scripted": bool(setup.model and setup.model.scripted),
        }
        attributes = {
            "gen_ai.operation.name": operation,
            **self._model(setup.model),
            **_marks("run", record, **marks),
        }
        self._run = self._start(f"{operation} ptc.{setup.mode}", None, at, attributes)
        if content:
            opening = (
                record.items[: record.response_spans[0].start] if record.response_spans else record.items
            )
            self._run.set_attributes(self._request(opening))

    def take(self, record: Record, event: ev.Event) -> None:
        self._note_start(len(record.events) - 1, event)
        match event:
            case ev.TurnStarted():
                self._start_turn(record, event)
            case ev.TurnFinished():
                self._end_turn(event)
            case ev.UserSpoke(requested=True):
                self._add_users_request(record, event)
            case ev.ProgramStarted():
                self._program_span(record.programs_by_id[event.program_id])
            case ev.ProgramFinished():
                self._end_program(record.programs_by_id[event.program_id], event.at)
            case ev.CallFinished():
                self._add_call(record, record.calls_by_id[event.call_id], event.at)
            case ev.RunFinished():
                self._end_run(record, event)

    def _note_start(self, order: int, event: ev.Event) -> None:
        if isinstance(event, ev.CallStarted):
            self._started["call", event.call_id] = order, event.at
        elif isinstance(event, ev.ProgramStarted):
            self._started["program", event.program_id] = order, event.at

    def _start(
        self, name: str, parent: trace.Span | None, at: float, attributes: Attributes, **options: Any
    ) -> trace.Span:
        """Start a span. One with no `parent` joins the span that is current in the caller."""
        attributes = _known(attributes | {"gen_ai.conversation.id": self._setup.id})
        context = trace.set_span_in_context(parent) if parent else None
        start = self._origin_ns + int(max(at, self._began) * 1e9)
        return self._tracer.start_span(name, context, attributes=attributes, start_time=start, **options)

    def _end(self, span: trace.Span, at: float, status: str | None, error: Failure | None) -> None:
        span.set_attributes(_known({"ptc.status": status}))
        if error is not None:
            span.set_attributes(
                _known({"error.type": error.kind, "ptc.failure": error.kind, "ptc.line": error.line})
            )
            span.set_status(trace.StatusCode.ERROR, error.message if self._content else None)
        span.end(self._origin_ns + int(at * 1e9))

    def _model(self, model: ModelInfo | None) -> Attributes:
        if model is None:
            return {}
        provider = "scripted" if model.scripted else model.provider or "openai"
        return {"gen_ai.request.model": model.name, "gen_ai.provider.name": provider}

    def _request(self, conversation: Iterable[Item]) -> Attributes:
        setup = self._setup
        attributes = {
            "gen_ai.input.messages": list(_messages(conversation)),
            "gen_ai.system_instructions": setup.instructions and [_text(setup.instructions)],
            "gen_ai.tool.definitions": [_definition(tool) for tool in setup.tools if tool.kind != "hosted"],
        }
        return {name: _json(value) for name, value in attributes.items() if value}

    def _start_turn(self, record: Record, event: ev.TurnStarted) -> None:
        attributes = {
            "gen_ai.operation.name": "chat",
            **self._model(self._setup.model),
            **_marks("turn", record),
        }
        attributes |= {"ptc.played": self._setup.played}
        if self._content:
            attributes |= self._request(record.items)
        name = f"chat {attributes['gen_ai.request.model']}"
        self._turn = self._start(name, self._run, event.at, attributes, kind=trace.SpanKind.CLIENT)

    def _end_turn(self, event: ev.TurnFinished) -> None:
        span, self._turn = self._turn, None
        if span is None:
            return
        attributes = self._response(event)
        reason = "error" if event.error else "stop" if items.final_answer(event.items) else "tool_call"
        attributes["gen_ai.response.finish_reasons"] = [reason]
        if self._content:
            attributes["gen_ai.output.messages"] = _output(event.items, reason)
        span.set_attributes(_known(attributes))
        self._end(span, event.at, None, event.error)

    def _add_users_request(self, record: Record, event: ev.UserSpoke) -> None:
        """Add a span for the model that plays the user, marked so that its tokens can be told apart."""
        attributes = self._model(user.model if (user := self._setup.user) else None) | self._response(event)
        attributes |= {"gen_ai.operation.name": "chat", "gen_ai.agent.name": "user", **_marks("user", record)}
        if self._content and (said := event.text or event.last_words):
            attributes["gen_ai.output.messages"] = _output([items.assistant_message(said)], "stop")
        name = f"chat {attributes.get('gen_ai.request.model', 'user')}"
        span = self._start(name, self._run, record.events[-2].at, attributes, kind=trace.SpanKind.CLIENT)
        self._end(span, event.at, None, event.error)

    def _response(self, event: ev.TurnFinished | ev.UserSpoke) -> Attributes:
        attributes: Attributes = {
            "gen_ai.response.id": event.response_id,
            "gen_ai.response.model": event.model,
        }
        if (tokens := event.tokens) and not self._setup.played:  # A cassette spends none.
            attributes |= {
                "gen_ai.usage.input_tokens": tokens.input_tokens,
                "gen_ai.usage.output_tokens": tokens.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": tokens.cached_tokens,
                "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write_tokens,
                "gen_ai.usage.reasoning.output_tokens": tokens.reasoning_tokens,
            }
        return attributes

    def _program_span(self, program: Program) -> trace.Span:
        if program.id not in self._programs:
            order, at = self._started["program", program.id]
            attributes = _tool(items.PROGRAM_TOOL, program.id, "program", order) | {
                "ptc.hosted": program.hosted,
                "ptc.seed": program.seed,
                "ptc.epoch_ms": program.epoch_ms,
                "gen_ai.tool.call.arguments": _json({"code": program.code}) if self._content else None,
            }
            self._programs[program.id] = self._start(
                f"execute_tool {items.PROGRAM_TOOL}", self._run, at, attributes
            )
        return self._programs[program.id]

    def _end_program(self, program: Program, at: float) -> None:
        span = self._program_span(program)
        if self._content and program.finished:
            span.set_attribute("gen_ai.tool.call.result", program.output)
        self._end(span, at, program.status, program.error)

    def _add_call(self, record: Record, call: Call, at: float) -> None:
        """Make a call's span at its end, so that it covers the time in the tool and not in a queue."""
        order, asked = self._started["call", call.id]
        attributes = _tool(call.tool, call.id, "call", order) | {
            "ptc.caller": call.caller,
            "ptc.program_id": call.program_id,
            "ptc.line": call.line,
            "error.type": call.status if call.failed else None,
        }
        if self._content:
            attributes["gen_ai.tool.call.arguments"] = call.arguments_json.decode()
            attributes["gen_ai.tool.call.result"] = call.result_json and call.result_json.decode()
        parent = self._program_span(record.programs_by_id[call.program_id]) if call.program_id else self._run
        span = self._start(f"execute_tool {call.tool}", parent, call.started or asked, attributes)
        if call.failed:
            span.set_status(trace.StatusCode.ERROR)
        self._end(span, at, call.status, call.failure)

    def _end_run(self, record: Record, event: ev.RunFinished) -> None:
        if self._turn is not None:
            self._end(self._turn, event.at, None, Failure("model", "The run ended before the response came."))
        for call in record.calls:
            if not call.finished:
                self._add_call(record, call, event.at)
        for program in record.programs:
            if not program.finished:
                self._end_program(program, event.at)
        if self._content and event.answer is not None:
            self._run.set_attribute(
                "gen_ai.output.messages", _output([items.assistant_message(event.answer)], "stop")
            )
        self._end(self._run, event.at, event.status, event.error)


def _known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _marks(kind: str, record: Record, **more: object) -> Attributes:
    return {
        f"ptc.{name}": value
        for name, value in (more | {"kind": kind, "order": len(record.events) - 1}).items()
    }


def _tool(name: str, call_id: str, kind: str, order: int) -> Attributes:
    ids = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}
    return {"gen_ai.operation.name": "execute_tool", **ids, "ptc.kind": kind, "ptc.order": order}


def _definition(tool: ToolSpec) -> Attributes:
    fields = ("name", "namespace", "description", "parameters", "strict", "output_schema", "allowed_callers")
    return _known({"type": tool.kind} | {name: getattr(tool, name) for name in fields})


def _text(text: str) -> Attributes:
    return {"type": "text", "content": text}


def _output(written: Iterable[Item], reason: str) -> str:
    parts = [part for item in written for _, part in _parts(item)]
    return _json([{"role": "assistant", "parts": parts, "finish_reason": reason}])


def _messages(conversation: Iterable[Item]) -> Iterator[Attributes]:
    parts = (pair for item in conversation for pair in _parts(item))
    for role, pairs in itertools.groupby(parts, lambda pair: pair[0]):
        yield {"role": role, "parts": [part for _, part in pairs]}


def _parts(item: Item) -> Iterator[tuple[str, Attributes]]:
    """Yield the role and the part for an item. No model sees a program's own calls."""
    call_id = item.get("call_id")
    if items.program_of(item):
        return
    if "role" in item or items.is_reply(item):
        yield item.get("role", "assistant"), _text(items.text_of(item.get("content")))
    elif item.get("type") in items.CALL_ITEMS:
        arguments = json.loads(items.called_with(item))
        yield (
            "assistant",
            {"type": "tool_call", "id": call_id, "name": items.called_name(item), "arguments": arguments},
        )
    elif items.is_call_output(item):
        yield "tool", {"type": "tool_call_response", "id": call_id, "response": items.outputs_seen([item])[0]}
    elif items.is_program(item):
        call = {"type": "program", "code": item.get("code")}
        yield (
            "assistant",
            {"type": "server_tool_call", "id": call_id, "name": "program", "server_tool_call": call},
        )
    elif items.is_program_output(item):
        result = {"type": "program", "result": item.get("result")}
        yield (
            "assistant",
            {"type": "server_tool_call_response", "id": call_id, "server_tool_call_response": result},
        )
