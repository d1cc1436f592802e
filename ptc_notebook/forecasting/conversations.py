"""Read a record as a series of requests, each with its calls and with what was said before it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import orjson

from ptc_notebook.forecasting.paths import Path, Place, key_of, values_in_arguments
from ptc_notebook.record import events as ev
from ptc_notebook.record.calls import Call
from ptc_notebook.record.items import PROGRAM_TOOL, reply_text, text_of
from ptc_notebook.record.setup import Item
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Tokens
from ptc_notebook.tools.encoding import INTEGER_LIMIT

CHARACTERS_A_TOKEN = 4
_MANY_DIGITS = re.compile(rb"\d{16}")
_FRAMING_CHARACTERS = 16
"""An API wraps each message in about four tokens of its own."""


class Source(NamedTuple):
    """A kind of place from which an argument may have been taken."""

    kind: Literal["result", "argument", "paging", "spoken", "instructions", "text", "constant"]
    tool: str = ""
    path: Path = ()


class Origin(NamedTuple):
    """One place that held an argument's value."""

    source: Source
    call: LoggedCall | None = None
    value: Any = None
    """The value as that call held it, which may be 7 for the argument "7"."""
    share: float = 0
    """The share of all such arguments in the log that the source explains."""


@dataclass(eq=False, slots=True)
class Argument:
    """One single value in the arguments of a call."""

    place: Place
    value: Any
    key: str
    origins: list[Origin] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class LoggedCall:
    call: Call
    request: int
    """The index of its request in the conversation."""
    given: Any
    """Its arguments as a program would pass them, as `result` is what one would get."""
    arguments: list[Argument]
    result: Any

    @property
    def tool(self) -> str:
        return self.call.tool


@dataclass(eq=False, slots=True)
class Request:
    index: int
    tokens: Tokens
    characters: int
    """The size of the instructions and the conversation that it sent."""
    heard: str
    """What the user said since the request before it."""
    follows_user: bool
    said: str
    calls: list[LoggedCall] = field(default_factory=list)
    has_program: bool = False


@dataclass(eq=False, slots=True)
class Conversation:
    number: int
    """Its position in the log, from 1."""
    record: Record
    requests: list[Request]
    earlier: str
    """The arguments and results of the runs that this one continues."""


def read_conversation(record: Record, number: int) -> Conversation:
    requests: list[Request] = []
    spans, end, characters = iter(record.response_spans), 0, len(record.setup.instructions or "")
    for event in record.events:
        if isinstance(event, ev.TurnFinished) and (event.error is None or event.tokens is not None):
            span = next(spans) if event.error is None else range(end, end)
            between = record.items[end : span.start]
            spoken = [item for item in between if "role" in item]
            characters += sum(map(_size, between))
            heard = "\n".join(text_of(item.get("content")) for item in spoken)
            tokens, said = event.tokens or Tokens(), reply_text(event.items).strip()
            requests.append(Request(len(requests), tokens, characters, heard, bool(spoken), said))
            characters, end = characters + sum(map(_size, record.items[span.start : span.stop])), span.stop
        elif isinstance(event, ev.ProgramStarted) and requests:
            requests[-1].has_program = True
        elif isinstance(event, ev.CallStarted) and requests:
            call, request = record.calls_by_id[event.call_id], requests[-1]
            if call.caller == "direct" and call.tool != PROGRAM_TOOL:
                given, result = _for_programs(call.arguments_json), _for_programs(call.result_json or b"null")
                values = [Argument(at, each, key_of(each)) for at, each in values_in_arguments(given)]
                request.calls.append(LoggedCall(call, request.index, given, values, result))
            else:
                request.has_program = True
    earlier = "\n".join(_text(item) for item in record.setup.history if "role" not in item)
    return Conversation(number, record, requests, earlier)


def _for_programs(data: bytes) -> Any:
    """Read JSON as a tool with `big_integers="string"` gives it, since JavaScript would round such an id."""
    if not _MANY_DIGITS.search(data):
        return orjson.loads(data)
    return json.loads(data, parse_int=lambda text: int(text) if abs(float(text)) < INTEGER_LIMIT else text)


def has_big_integer(call: Call) -> bool:
    texts = filter(_MANY_DIGITS.search, (call.arguments_json, call.result_json or b""))
    return any(_for_programs(text) != json.loads(text) for text in texts)


def _text(item: Item) -> str:
    parts = (item.get(name) for name in ("content", "name", "arguments", "input", "code", "output", "result"))
    return "".join(text_of(part) if isinstance(part, list) else str(part) for part in parts if part)


def _size(item: Item) -> int:
    return len(_text(item)) + _FRAMING_CHARACTERS
