"""Calls and programs are read-only. Only their record changes them, as its events arrive."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import orjson

from ptc_notebook.record import events as ev
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Caller
from ptc_notebook.record.text import count, shorten
from ptc_notebook.record.transitions import CALL_ENDINGS, PROGRAM_ENDINGS

NOTE_PREFIX = "Note for the model: "
ONE_PAGE = "This is one page of more"
NEXT_PAGE = "The next takes the arguments "


@dataclass(frozen=True, repr=False)
class Call:
    """One use of a tool, by a program or by the model.

    Its `id` is unique across runs, and stays the same when the run is resumed. `started` is in seconds
    since the run began, and None if the call never ran.
    """

    id: str
    tool: str
    arguments_json: bytes
    caller: Caller
    program_id: str | None = None
    line: int | None = None
    item: int | None = None
    status: ev.CallStatus = "queued"
    started: float | None = None
    duration: float | None = None
    result_json: bytes | None = None
    failure: Failure | None = None
    detail: str = ""
    printed: str = ""
    took_effect: bool = False
    played: bool = False
    reason: ev.HoldReason | None = None
    """Why it needed a decision: for `approval`, as a write's `repeat`, or as its outcome is `unknown`."""
    approved: bool | None = None
    server_id: str | None = None
    """The id that the model's server gave the call, which other runs may use too."""
    unrecorded: bool = False

    # Parsed on each access, so that no reader can change what was recorded.
    @property
    def arguments(self) -> Any:
        return orjson.loads(self.arguments_json)

    @property
    def result(self) -> Any:
        return None if self.result_json is None else orjson.loads(self.result_json)

    @property
    def finished(self) -> bool:
        return self.status in CALL_ENDINGS

    @property
    def failed(self) -> bool:
        return self.finished and self.status != "ok"

    @property
    def note(self) -> str:
        """What a connector tells the model beside a result, such as that it is one page of more."""
        return self.detail.partition(NOTE_PREFIX)[2] if self.status == "ok" else ""

    @property
    def label(self) -> str:
        """The call on one line, as `get_stock({"sku":"dock"})`."""
        return f"{self.tool}({shorten(self.arguments_json[:800].decode(errors='ignore'), 160)})"

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Call {self.label} {self.status}>"


@dataclass(frozen=True, repr=False)
class Program:
    """One piece of JavaScript, with its calls in the order in which they were issued."""

    id: str
    code: str
    hosted: bool = False
    tools: tuple[str, ...] = ()
    seed: int = 0
    epoch_ms: int = 0
    item: int | None = None
    started: float = 0
    duration: float | None = None
    status: ev.ProgramStatus = "running"
    error: Failure | None = None
    calls: list[Call] = field(default_factory=list)
    steps: list[ev.ProgramStepped] = field(default_factory=list)
    requests: int = 0
    """The model requests that a hosted program took, the one that wrote it included."""
    final_output: str | None = None

    @property
    def output(self) -> str:
        if self.final_output is not None:
            return self.final_output
        return "\n".join(text for step in self.steps for text in step.output)

    @property
    def images(self) -> list[str]:
        """What `image()` emitted, as data URLs."""
        return [url for step in self.steps for url in step.images]

    @property
    def cpu_seconds(self) -> float | None:
        return sum(step.cpu_seconds for step in self.steps) if self.steps else None

    @property
    def clock(self) -> list[tuple[int, int]]:
        return [reading for step in self.steps for reading in step.clock]

    @property
    def finished(self) -> bool:
        return self.status in PROGRAM_ENDINGS

    def __repr__(self) -> str:
        return (
            f"<Program {self.status}: {count(len(self.calls), 'call')}, output {shorten(self.output, 60)!r}>"
        )
