"""Build a run from the spans of its turns, programs and calls, with their timings."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, Literal

import orjson
import pydantic

from ptc_notebook.engine.routes import for_programs
from ptc_notebook.integrations.importing.definitions import specs_of
from ptc_notebook.integrations.importing.documents import Exchange, LeftOut, shaped_as
from ptc_notebook.integrations.importing.log import by_model
from ptc_notebook.integrations.importing.otlp import Span
from ptc_notebook.integrations.importing.rebuilding import (
    model_named,
    priced,
    prompt_and_history,
    take_client_items,
    with_caller,
)
from ptc_notebook.integrations.importing.spans import (
    CHAT,
    NO_CONTENT,
    TOOL,
    exchange_of,
    has_content,
    operation,
    result_in,
)
from ptc_notebook.models.scripted import ScriptedModel
from ptc_notebook.record import events as ev
from ptc_notebook.record.errors import Failure, FailureKind
from ptc_notebook.record.items import arguments_json, reply_text
from ptc_notebook.record.setup import Caller, Setup
from ptc_notebook.record.state import Record


class _Marks(pydantic.BaseModel, alias_generator=lambda name: f"ptc.{name}", defer_build=True):
    """The attributes that `trace_to` adds. The defaults describe a span of another library."""

    kind: Literal["run", "turn", "program", "call", "user"] | None = None
    order: int | None = None
    status: ev.RunStatus | ev.ProgramStatus | ev.CallStatus | None = None
    failure: FailureKind | None = None
    route: Literal["local", "hosted", "direct"] = "direct"
    scripted: bool = False
    caller: Caller = "direct"
    program_id: str | None = None
    line: int | None = None
    hosted: bool = False
    seed: int = 0
    epoch_ms: int = 0


@dataclasses.dataclass(slots=True)
class _Step:
    span: Span
    marks: _Marks

    @property
    def kind(self) -> str:
        return self.marks.kind or {CHAT: "turn", TOOL: "call"}.get(operation(self.span), "run")

    @property
    def failure(self) -> Failure | None:
        error = self.span.error
        return Failure(self.marks.failure or "exception", error, self.marks.line) if error else None

    def text(self, name: str) -> str:
        return str(self.span.attributes.get(f"gen_ai.tool.{name}") or "")


def run_of_spans(spans: list[Span], left_out: LeftOut) -> Record:
    by_order: dict[object, _Step] = {}
    for span in spans:
        with shaped_as("a span from trace_to", span.place):
            marks = _Marks.model_validate(span.attributes)
        # A program or a call that was paused has a second span, which says how it ended.
        by_order[span.id if marks.order is None else marks.order] = _Step(span, marks)
    steps = sorted(by_order.values(), key=lambda step: step.marks.order or 0)
    return _Builder(steps, left_out).build()


class _Builder:
    def __init__(self, steps: list[_Step], left_out: LeftOut) -> None:
        self._steps = steps
        self._asked = 0
        self._origin = min(step.span.start for step in steps)
        self._exchanges = {id(step): exchange_of(step.span) for step in steps if step.kind in ("run", "turn")}
        self._runs = [step for step in steps if step.kind == "run"]
        calls = [step for step in steps if step.kind in ("call", "program")]
        for step in calls:
            if "gen_ai.tool.call.arguments" not in step.span.attributes:
                left_out.add(NO_CONTENT, step.span.place)
        setup = self._setup([step for step in calls if step.kind == "call"], left_out)
        self._record = Record(setup, [ev.RunStarted(at=0, setup=setup)])

    def _setup(self, calls: list[_Step], left_out: LeftOut) -> Setup:
        exchanges = list(self._exchanges.values())
        opening = next((each for each in exchanges if has_content(each)), Exchange(""))
        tools = {tool.full_name: tool for each in exchanges for tool in specs_of(each.definitions)}
        for call in calls:
            name = call.text("name")
            known = tools.get(name) or dataclasses.replace(next(specs_of([_bare(name)])), allowed_callers=())
            tools[name] = with_caller(known, call.marks.caller)
        marks = self._runs[0].marks if self._runs else _Marks()
        model = next((each.model for each in exchanges if each.model), None)
        return Setup.new(
            mode="import",
            route=marks.route,
            tools=tuple(tools.values()),
            **prompt_and_history(opening.items),
            instructions=opening.instructions,
            model=ScriptedModel.info if marks.scripted else model_named(model),
            left_out=left_out.lines(),
        )

    def build(self) -> Record:
        takers = {"turn": self._take_turn, "program": self._start_program, "call": self._take_call}
        for step in self._steps:
            if take := takers.get(step.kind):
                with shaped_as("a span of a turn, a program or a call", step.span.place):
                    take(step)
        for step in self._steps:
            if step.kind == "program" and step.marks.status != "paused":
                self._end_program(step)
        self._end_run()
        return self._record

    def _at(self, time: float) -> float:
        return max(0.0, time - self._origin)

    def _take_turn(self, step: _Step) -> None:
        record, exchange = self._record, self._exchanges[id(step)]
        # A hosted program leaves no item, so a request that resumes it ends as the one before did.
        fresh = exchange.items[self._asked :] if record.setup.route == "hosted" else exchange.items
        self._asked = len(exchange.items)
        if record.unanswered:
            answers = itertools.takewhile(lambda item: not by_model(item), reversed(fresh))
            take_client_items(record, [*answers][::-1], self._at(step.span.start))
        response = exchange.response
        record.apply(ev.TurnStarted(at=self._at(step.span.start)))
        record.apply(
            ev.TurnFinished(
                at=self._at(step.span.end),
                response_id=response.id if response else None,
                items=tuple(response.items) if response else (),
                tokens=priced(response.tokens, record.setup) if response else None,
                error=exchange.error,
            )
        )

    def _start_program(self, step: _Step) -> None:
        self._record.apply(
            ev.ProgramStarted(
                at=self._at(step.span.start),
                program_id=step.text("call.id"),
                code=str((step.span.structured("gen_ai.tool.call.arguments") or {}).get("code", "")),
                hosted=step.marks.hosted,
                tools=tuple(tool.full_name for tool in for_programs(self._record.setup.tools)),
                seed=step.marks.seed,
                epoch_ms=step.marks.epoch_ms,
            )
        )

    def _end_program(self, step: _Step) -> None:
        self._record.apply(
            ev.ProgramFinished(
                at=self._at(step.span.end),
                program_id=step.text("call.id"),
                status="completed" if step.marks.status == "completed" else "incomplete",
                output=step.text("call.result"),
                error=step.failure,
            )
        )

    def _take_call(self, step: _Step) -> None:
        record, span, marks = self._record, step.span, step.marks
        call_id = step.text("call.id")
        call_id = call_id if call_id and call_id not in record.calls_by_id else span.id
        start, tool = self._at(span.start), step.text("name")
        record.apply(
            ev.CallStarted(
                at=start,
                call_id=call_id,
                tool=tool,
                arguments_json=_json(span.attributes.get("gen_ai.tool.call.arguments")) or b"null",
                caller=marks.caller,
                program_id=marks.program_id if marks.program_id in record.programs_by_id else None,
                line=marks.line,
            )
        )
        if marks.status in ("pending", "queued"):
            record.apply(ev.CallHeld(at=start, call_id=call_id, reason="approval"))
            return
        status: Any = (
            marks.status if marks.status in ("rejected", "unknown") else "error" if span.error else "ok"
        )
        if status != "rejected":
            record.apply(ev.CallRunning(at=start, call_id=call_id))
        record.apply(
            ev.CallFinished(
                at=self._at(span.end),
                call_id=call_id,
                tool=tool,
                status=status,
                result_json=_json(result_in(span)),
                detail=""
                if result_in(span) is not None
                else span.error or "The trace does not hold its result.",
                took_effect=status != "rejected",
            )
        )

    def _end_run(self) -> None:
        record, last = self._record, self._runs[-1] if self._runs else None
        at = self._at(max(step.span.end for step in self._steps))
        if last is None or last.marks.status == "interrupted":
            record.apply(ev.RunFinished(at=at, status="interrupted"))
        elif last.failure or record.pending:
            record.apply(
                ev.RunFinished(at=at, status="failed" if last.failure else "paused", error=last.failure)
            )
        else:
            if record.unanswered:
                record.apply(ev.TurnAnswered(at=at, items=()))
            response = self._exchanges[id(last)].response
            answer = reply_text(response.items) if response else None
            record.apply(ev.RunFinished(at=at, status="completed", answer=answer or None))


def _bare(name: str) -> dict[str, Any]:
    return {"type": "function", "name": name}


def _json(value: Any) -> bytes | None:
    """Encode an attribute, which may hold JSON in a string, plain text, or a structure."""
    if value is None:
        return None
    return arguments_json(value) if isinstance(value, str) else orjson.dumps(value)
