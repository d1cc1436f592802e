"""Give a conversation the events of a run. A log holds no timings, so each is at zero."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from ptc_notebook.engine.routes import PROGRAMMATIC
from ptc_notebook.engine.translator import NO_PROGRAM, Translator
from ptc_notebook.integrations.importing.definitions import specs_of
from ptc_notebook.integrations.importing.log import Entry, Log, by_model
from ptc_notebook.models.base import Response
from ptc_notebook.models.prices import estimate
from ptc_notebook.models.scripted import ScriptedModel
from ptc_notebook.record import events as ev
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.items import (
    CALL_ITEMS,
    built_in,
    called_name,
    final_answer,
    is_api_search_output,
    is_program,
    is_reply,
    program_of,
    refusal_in,
    text_of,
)
from ptc_notebook.record.setup import STOP_WORD, Caller, Item, ModelInfo, Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Tokens
from ptc_notebook.tools.options import CALLERS

_NO_RESULT = "The log does not hold its result. Import the requests too, or replay with overrides."


def rebuild(log: Log) -> Record:
    opening = [entry.item for entry in log.entries[: log.quoted] if entry.item] or _opening(log.entries)
    builder = _Builder(_setup(log, opening))
    rest = _with_responses_whole(log.entries[len(opening) :])
    stretches = itertools.groupby(rest, lambda entry: (_from_client(entry), id(entry.response)))
    for (from_client, _), stretch in stretches:
        entries = list(stretch)
        items = [entry.item for entry in entries if entry.item]
        if from_client:
            builder.take_answers(items)
        else:
            builder.take_response(entries[0].response or Response(tokens=Tokens()), items)
    return builder.finish(log)


def _opening(entries: list[Entry]) -> list[Item]:
    """Return the items before the first response. A greeting that comes before any prompt is among them."""
    greeting = [*itertools.takewhile(lambda e: not e.response and is_reply(e.item or {}), entries)]
    asked = [*itertools.takewhile(_from_client, entries[len(greeting) :])]
    has_prompt = any((entry.item or {}).get("role") == "user" for entry in asked)
    return [entry.item for entry in (greeting + asked if has_prompt or not greeting else ()) if entry.item]


def take_client_items(record: Record, items: Sequence[Item], at: float) -> None:
    """Add what the client sent between two responses: the results of calls, and then the user's turn."""
    start = next((n for n, item in enumerate(items) if item.get("role") == "user"), len(items))
    record.apply(ev.TurnAnswered(at=at, items=tuple(items[:start])))
    if items[start:]:
        record.apply(ev.UserSpoke(at=at, items=tuple(items[start:])))


def _with_responses_whole(entries: list[Entry]) -> list[Entry]:
    """Keep each response's items together, though some clients put an output straight after its call."""
    groups: dict[int, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(id(entry.response or entry), []).append(entry)
    return [entry for group in groups.values() for entry in group]


def _from_client(entry: Entry) -> bool:
    return entry.response is None and entry.item is not None and not by_model(entry.item)


def _setup(log: Log, opening: list[Item]) -> Setup:
    items = [entry.item for entry in log.entries if entry.item]
    _check_order(items)
    hosted = any(is_program(item) or program_of(item) for item in items) or any(
        definition.get("type") == PROGRAMMATIC for definition in log.definitions
    )
    return Setup.new(
        mode="import",
        route="hosted" if hosted else "direct",
        tools=_tools(log, items),
        **prompt_and_history(opening),
        instructions=log.instructions,
        model=_model(log),
        left_out=log.left_out.lines(),
    )


def prompt_and_history(opening: Sequence[Item]) -> dict[str, Any]:
    """Return the fields of a `Setup` for the items that came before the first response."""
    prompt = next((item for item in reversed(opening) if item.get("role") == "user"), None)
    content = prompt.get("content") if prompt else None
    has_more_than_text = isinstance(content, list) and any("text" not in part for part in content)
    history = tuple(item for item in opening if item is not prompt)
    spoken = (item for item in history if item.get("role") in ("user", "assistant"))
    return {
        "prompt": text_of(content) if prompt else None,
        "messages": (prompt,) if has_more_than_text else (),
        "history": history,
        "earlier_messages": tuple({"role": m["role"], "content": text_of(m.get("content"))} for m in spoken),
    }


def _check_order(items: Sequence[Item]) -> None:
    asked: dict[str | None, int] = {}
    for position, item in enumerate(items):
        if is_program(item) or item.get("type") in CALL_ITEMS:
            asked.setdefault(item.get("call_id"), position)
    for position, item in enumerate(items):
        for call_id in filter(None, (item.get("call_id"), program_of(item))):
            if asked.get(call_id, 0) > position:
                raise ConfigError(
                    f"The log is out of order: a {item.get('type')} comes before {call_id}, which it belongs "
                    "to. Pass the items, or a list of the files, oldest first.",
                    code="out-of-order",
                )


def _model(log: Log) -> ModelInfo | None:
    ids = (entry.response.id or "" for entry in log.entries if entry.response)
    return ScriptedModel.info if any(id.startswith("scripted_") for id in ids) else model_named(log.model)


def model_named(name: str | None) -> ModelInfo | None:
    if name == ScriptedModel.info.name:
        return ScriptedModel.info
    # Where it was served is not logged, so a later run must be told its model.
    return ModelInfo(name=name, own_endpoint=True) if name else None


def priced(tokens: Tokens | None, setup: Setup) -> Tokens:
    tokens = tokens or Tokens()
    if setup.model is None or tokens.cost is not None:
        return tokens
    return dataclasses.replace(tokens, cost=estimate(setup.model.name, tokens, None))


def with_caller(tool: ToolSpec, caller: Caller) -> ToolSpec:
    """Allow `caller` to call the tool, as the log shows that it did."""
    callers = tuple(each for each in CALLERS if each == caller or each in tool.allowed_callers)
    return tool if callers == tool.allowed_callers else dataclasses.replace(tool, allowed_callers=callers)


def _tools(log: Log, items: Sequence[Item]) -> tuple[ToolSpec, ...]:
    """Return the tools that were defined or found by a search, and any other that was called."""
    found = [d for item in items if is_api_search_output(item) for d in item.get("tools") or ()]
    specs = specs_of([*log.definitions, *found])
    # The API lists a deferred function again, once it is loaded, in a namespace of its own name.
    tools = {tool.full_name: tool for tool in specs if tool.namespace != tool.name}
    for item in items:
        if item.get("type") in CALL_ITEMS and not (item.get("name") or built_in(item)):
            raise ConfigError(
                f"The call {item.get('call_id')} names no tool. Log each item whole.", code="malformed-log"
            )
        if item.get("type") in CALL_ITEMS:
            name = called_name(item, tools)
            tool = tools.get(name) or _known_by(item)
            tools[name] = with_caller(tool, "programmatic" if program_of(item) else "direct")
    return tuple(tools.values())


def _known_by(call: Item) -> ToolSpec:
    kind = call["type"].removesuffix("_call").removesuffix("_tool")
    namespace = None if call.get("namespace") == call.get("name") else call.get("namespace")
    definition = {"type": kind, "name": kind if kind in ("shell", "apply_patch") else str(call.get("name"))}
    bare = next(specs_of([definition], namespace))
    return dataclasses.replace(bare, allowed_callers=())


class _Builder:
    def __init__(self, setup: Setup) -> None:
        self._record = Record(setup, [ev.RunStarted(at=0, setup=setup)])
        self._translator = Translator(self._record)

    def take_response(self, response: Response, items: list[Item]) -> None:
        record, start = self._record, len(self._record.items)
        record.apply(ev.TurnStarted(at=0))
        record.apply(
            ev.TurnFinished(
                at=0,
                response_id=response.id,
                items=tuple(items or response.items),
                tokens=priced(response.tokens, record.setup),
                error=response.error,
            )
        )
        for position in range(start, len(record.items)):
            self._translator.take(position)

    def take_answers(self, items: list[Item]) -> None:
        start = len(self._record.items)
        take_client_items(self._record, items, 0)
        for position in range(start, len(self._record.items)):
            self._translator.take(position)

    def _end_without_result(self, call: Call) -> None:
        is_orphan = call.caller == "programmatic" and call.program_id is None
        detail = NO_PROGRAM if is_orphan else _NO_RESULT
        self._record.apply(
            ev.CallFinished(
                at=0, call_id=call.id, tool=call.tool, status="unknown", detail=detail, took_effect=True
            )
        )

    def finish(self, log: Log) -> Record:
        record = self._record
        for call in record.calls:
            if call.id in log.pending and not call.finished:
                record.apply(ev.CallHeld(at=0, call_id=call.id, reason="approval"))
            elif not call.finished:
                self._end_without_result(call)
        for program in record.programs:
            if not (program.finished or record.pending):
                record.apply(ev.ProgramFinished(at=0, program_id=program.id, status="incomplete"))
        record.apply(self._ending(log.error))
        return record

    def _ending(self, logged: Failure | None) -> ev.RunFinished:
        record = self._record
        last = record.items[record.response_spans[-1].start :] if record.response_spans else []
        if error := logged or (record.turns[-1].error if record.turns else None):
            return ev.RunFinished(at=0, status="failed", error=error)
        if record.pending:
            return ev.RunFinished(at=0, status="paused")
        if refusal := refusal_in(last):
            return ev.RunFinished(
                at=0, status="failed", error=Failure("model", f"The model refused: {refusal}")
            )
        if last and last[-1].get("role") == "user" and STOP_WORD in text_of(last[-1].get("content")):
            last = last[:-1]  # A simulated user has ended the conversation.
        if (answer := final_answer(last)) is None:
            return ev.RunFinished(at=0, status="interrupted")
        if record.unanswered:
            record.apply(ev.TurnAnswered(at=0, items=()))
        return ev.RunFinished(at=0, status="completed", answer=answer)
