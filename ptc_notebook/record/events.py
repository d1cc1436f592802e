"""The events of a run. Their fields are the saved format, so a change here needs a migration.

`on_event` receives the kinds that end in `_started` or `_finished`, `delta`, `retry` and `user_spoke`. The
others are bookkeeping for replay and resume. `at` is seconds since the run began, pauses left out.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import orjson

from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Caller, Item, Setup
from ptc_notebook.record.text import text_of
from ptc_notebook.record.transitions import CallStatus as CallStatus
from ptc_notebook.record.transitions import ProgramStatus as ProgramStatus
from ptc_notebook.record.transitions import RunStatus as RunStatus
from ptc_notebook.record.usage import Tokens

HoldReason = Literal["approval", "repeat", "unknown"]
Unportable = Literal["fence", "console", "return", "timer", "outstanding", "inputs"]


@dataclass(slots=True, kw_only=True)
class RunStarted:
    """The run began, or went on after a pause; only the first of these has a `setup`."""

    kind: Literal["run_started"] = "run_started"
    at: float
    setup: Setup | None = None
    run_id: str | None = None
    """Each resume has an id of its own. Imported runs and those of format 1 have none here."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UnusedCall:
    """A replay could have been given this recorded call, and did not ask for it."""

    id: str
    tool: str
    arguments_json: bytes
    status: CallStatus
    result_json: bytes | None
    failure: Failure | None
    detail: str
    took_effect: bool
    duration: float | None


@dataclass(slots=True, kw_only=True)
class RunFinished:
    kind: Literal["run_finished"] = "run_finished"
    at: float
    status: RunStatus
    answer: str | None = None
    error: Failure | None = None
    unused: tuple[UnusedCall, ...] = ()
    partial_answer: str = ""
    """What the model had written of its answer when the run was interrupted."""


@dataclass(slots=True, kw_only=True)
class TurnStarted:
    """A request went to the model."""

    kind: Literal["turn_started"] = "turn_started"
    at: float


@dataclass(slots=True, kw_only=True)
class Delta:
    """A piece of the answer or of a program, as it is written. It is shown, and not kept."""

    kind: Literal["delta"] = "delta"
    at: float
    part: Literal["answer", "program"]
    text: str
    replaces: bool = False
    """The text takes the place of all that came before it in this part."""


@dataclass(slots=True, kw_only=True)
class Silence:
    """The model's server has sent nothing for `seconds`, or with 0 has spoken again. Shown, and not kept."""

    kind: Literal["silence"] = "silence"
    at: float
    seconds: float
    message: str


@dataclass(slots=True, kw_only=True)
class Retry:
    """A request failed with `error`, and is sent again after `wait` seconds."""

    kind: Literal["retry"] = "retry"
    at: float
    wait: float
    error: Failure


@dataclass(slots=True, kw_only=True)
class TurnFinished:
    """The request ended. With an `error`, its items stay out of the conversation and none of them runs."""

    kind: Literal["turn_finished"] = "turn_finished"
    at: float
    response_id: str | None = None
    items: tuple[Item, ...] = ()
    tokens: Tokens | None = None
    """None when no response came at all."""
    retries: int = 0
    error: Failure | None = None
    model: str | None = None
    """The model's name as the server reported it."""


@dataclass(slots=True, kw_only=True)
class TurnAnswered:
    """All that the last response asked for is done, and these items tell the model so."""

    kind: Literal["turn_answered"] = "turn_answered"
    at: float
    items: tuple[Item, ...]


@dataclass(slots=True, kw_only=True)
class UserSpoke:
    """The user answered the model. With no items and no error, the user ended the conversation."""

    kind: Literal["user_spoke"] = "user_spoke"
    at: float
    items: tuple[Item, ...] = ()
    last_words: str = ""
    """What came with the stop word. The model is not sent it."""
    error: Failure | None = None
    requested: bool = False
    """A model played the user, and the fields below describe its request."""
    response_id: str | None = None
    model: str | None = None
    tokens: Tokens | None = None
    retries: int = 0

    @property
    def text(self) -> str:
        return "\n\n".join(text_of(item.get("content")) for item in self.items)


@dataclass(slots=True, kw_only=True)
class ProgramStarted:
    kind: Literal["program_started"] = "program_started"
    at: float
    program_id: str
    code: str
    hosted: bool = False
    tools: tuple[str, ...] = ()
    """The program may call these tools."""
    seed: int = 0
    epoch_ms: int = 0
    item: int | None = None
    """The position in the conversation of the item that asked for it."""


@dataclass(slots=True, kw_only=True)
class ProgramStepped:
    """A local program was given some results, or one timer, and ran until it had to wait again."""

    kind: Literal["program_stepped"] = "program_stepped"
    at: float
    program_id: str
    settled: tuple[int, ...] = ()
    """Positions among the program's calls, in the order in which they settled."""
    timer: int | None = None
    clock: tuple[tuple[int, int], ...] = ()
    """Each reading of the clock in epoch milliseconds, and how often in a row it was read."""
    output: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    unportable: tuple[tuple[Unportable, int | None], ...] = ()
    """The features that only the local runtime accepts, each with the line of its first use."""
    cpu_seconds: float = 0


@dataclass(slots=True, kw_only=True)
class ProgramFinished:
    kind: Literal["program_finished"] = "program_finished"
    at: float
    program_id: str
    status: ProgramStatus
    output: str = ""
    error: Failure | None = None


# The three events of every call have no slots, since orjson encodes them four times faster without.
@dataclass(kw_only=True)
class CallStarted:
    """A program or the model asked for a call."""

    kind: Literal["call_started"] = "call_started"
    at: float
    call_id: str
    tool: str
    arguments_json: bytes
    caller: Caller
    program_id: str | None = None
    line: int | None = None
    item: int | None = None
    """The position in the conversation of the item that asked for it, or None in a local program."""

    @property
    def arguments(self) -> Any:
        return orjson.loads(self.arguments_json)


@dataclass(slots=True, kw_only=True)
class CallHeld:
    kind: Literal["call_held"] = "call_held"
    at: float
    call_id: str
    reason: HoldReason


@dataclass(slots=True, kw_only=True)
class CallDecided:
    kind: Literal["call_decided"] = "call_decided"
    at: float
    call_id: str
    approved: bool


@dataclass(kw_only=True)
class CallRunning:
    kind: Literal["call_running"] = "call_running"
    at: float
    call_id: str


@dataclass(kw_only=True)
class CallFinished:
    kind: Literal["call_finished"] = "call_finished"
    at: float
    call_id: str
    tool: str
    status: CallStatus
    result_json: bytes | None = None
    """The caller received this, or nothing if it is None."""
    failure: Failure | None = None
    """Set when this call ends its program."""
    detail: str = ""
    """Where the tool failed or why it did not run. It is for the user, and the model is not told."""
    printed: str = ""
    took_effect: bool = False
    """The tool did its work, or may have."""
    played: bool = False
    """The result came from a record or a cassette, so the tool did not run."""
    unrecorded: bool = False
    """The tool answers from recorded runs, and none of them holds this call."""

    @property
    def result(self) -> Any:
        return None if self.result_json is None else orjson.loads(self.result_json)


Event = (
    RunStarted
    | RunFinished
    | TurnStarted
    | Delta
    | Silence
    | Retry
    | TurnFinished
    | TurnAnswered
    | UserSpoke
    | ProgramStarted
    | ProgramStepped
    | ProgramFinished
    | CallStarted
    | CallHeld
    | CallDecided
    | CallRunning
    | CallFinished
)
"""One thing that happened in a run. Its `kind` says which, and `at` says when."""

PUBLIC_KINDS = frozenset(
    {"delta", "retry", "user_spoke"}
    | {f"{scope}_{edge}" for scope in ("run", "turn", "program", "call") for edge in ("started", "finished")}
)
