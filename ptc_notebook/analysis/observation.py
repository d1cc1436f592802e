"""Replay a program under a probe, which observes what it does with its results."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ptc_notebook.analysis.rewriting import exposing_operands, exposing_variables
from ptc_notebook.analysis.syntax import Syntax
from ptc_notebook.engine.program import LocalProgram
from ptc_notebook.engine.replaying import plan_replay
from ptc_notebook.engine.tape import Tape
from ptc_notebook.record.calls import Program
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.record.state import Record
from ptc_notebook.tools.lifecycle import CallPath
from ptc_notebook.tools.threads import CallerThread
from ptc_notebook.tools.toolbox import Toolbox

_PARTS = ("notes", "results", "promises", "values", "hooks")
_PROBE = "\n".join((Path(__file__).with_name("probe") / f"{part}.js").read_text("utf-8") for part in _PARTS)

FieldPath = tuple[str | None, ...]
"""The way to a value in a result: the names of fields, and None for any index of a list."""
ReadTree = dict[str, "ReadTree"]
"""A key for each field or index of one value that a program read."""
LiveTools = tuple[Toolbox, CallerThread]


class AbsentRead(NamedTuple):
    tool: str
    path: FieldPath
    key: str
    line: int
    column: int
    holder: Literal["object", "array", "string", "number"]
    present: list[str]


class BlindRead(NamedTuple):
    """A field was read of a result that is only `{error}`."""

    key: str
    line: int
    column: int


class PromiseUse(NamedTuple):
    how: Literal["text", "argument", "value", "list", "field", "test"]
    key: str
    line: int
    column: int
    origin: Literal["tool", "map", "combinator", "test", "function"]
    origin_line: int
    origin_name: str


class LostValue(NamedTuple):
    kind: Literal["Set", "Map", "Error", "RegExp", "Iterator"]
    line: int
    key: str
    held: int | str | None
    """The size of a collection, or the message of an error."""
    use: Literal["text", "argument"]


class Operands(NamedTuple):
    """A program added or compared a number that a tool had returned as a string."""

    line: int
    sign: str
    left: str | float
    right: str | float
    tool: str
    path: FieldPath


class Variable(NamedTuple):
    """A top-level variable of a program, with a summary of what it held at the end, such as "81 items"."""

    name: str
    line: int
    summary: str


@dataclass
class Observation:
    """What the probe saw of one replay. Calls are known by their position in `replayed`."""

    record: Record
    declared: list[tuple[str, int]]
    """The name and line of each top-level variable."""
    source: str = ""
    """The program as V8 compiled it: on the same lines, with a wrapper round it."""
    read: set[tuple[str, FieldPath]] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    absent: list[AbsentRead] = field(default_factory=list)
    checked: set[int] = field(default_factory=set)
    """The failed calls whose error the program looked at."""
    blind: dict[int, list[BlindRead]] = field(default_factory=lambda: defaultdict(list))
    promises: list[PromiseUse] = field(default_factory=list)
    lost: list[LostValue] = field(default_factory=list)
    read_numeral: bool = False
    """Whether the program read a string that holds a number."""
    listed: list[tuple[int, str]] = field(default_factory=list)
    """The line, and the tool, of each listing of keys that `orders` changed."""
    variables: list[Variable] = field(default_factory=list)
    operands: list[Operands] = field(default_factory=list)
    """Filled, like the next two, only when `observe` is asked for that detail."""
    values: dict[str, bytes] = field(default_factory=dict)
    exact: dict[str, ReadTree] = field(default_factory=dict)
    """What was read of each call's result, by the call's id."""

    @property
    def replayed(self) -> Program:
        return self.record.programs[0]

    @property
    def cut_short(self) -> bool:
        """A replay that ran out of time or memory says nothing of the rest of the program."""
        return self.replayed.error is not None and self.replayed.error.kind in ("limit", "crashed")

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax(self.source)

    def take(self, note: list[Any]) -> None:
        match note:
            case ["source", str(source)]:
                self.source = source
            case ["read", str(tool), list(path)]:
                self.read.add((tool, tuple(path)))
            case ["written", key]:
                self.written.add(key)
            case ["absent", tool, list(path), str(key), int(line), int(column), holder, list(present)]:
                self.absent.append(AbsentRead(tool, tuple(path), key, line, column, holder, present))
            case ["checked", position]:
                self.checked.add(position)
            case ["blind", position, *rest]:
                self.blind[position].append(BlindRead(*rest))
            case ["promise", *rest]:
                self.promises.append(PromiseUse(*rest))
            case ["lost", *rest]:
                self.lost.append(LostValue(*rest))
            case ["listed", int(line), str(tool)]:
                self.listed.append((line, tool))
            case ["numeral"]:
                self.read_numeral = True
            case ["operands", line, sign, left, right, tool, list(path)]:
                self.operands.append(Operands(line, sign, left, right, tool, tuple(path)))
            case ["variable", int(position), str(summary), value] if position < len(self.declared):
                name, line = self.declared[position]
                self.variables.append(Variable(name, line, summary))
                if isinstance(value, str):
                    self.values[name] = value.encode()
            case ["exact", str(trees)]:
                calls = self.replayed.calls
                self.exact = {calls[int(position)].id: tree for position, tree in json.loads(trees).items()}


async def observe(
    record: Record,
    program: Program,
    tape: Tape | None = None,
    *,
    detail: Literal["exact", "values", "operands"] | None = None,
    orders: Sequence[Sequence[str]] = (),
    live: LiveTools | None = None,
    **bounds: Any,
) -> Observation:
    """Replay a program under the probe.

    Args:
        record: The run that holds the program.
        program: The program to replay.
        tape: What answers its calls, in place of the recorded results.
        detail: What else to observe. Each is too slow to be observed always.
        orders: An object that has just the keys of one of these lists them in its order.
        live: The tools that run for calls which `tape` leaves unanswered. Without them, no tool can run.
        bounds: Limits in place of the run's own.
    """
    tools, caller_thread = live or (Toolbox(), CallerThread())
    index = record.programs.index(program)
    planned, opening, recorded = plan_replay(record, program=index, live=bool(live), tools=tools.specs)
    code, declared = (
        (exposing_operands(program.code), []) if detail == "operands" else exposing_variables(program.code)
    )
    room = planned.setup.limits.code_bytes + len(code.encode())
    limits = dataclasses.replace(planned.setup.limits, code_bytes=room, **bounds)
    recorder = Recorder(Record(dataclasses.replace(planned.setup, limits=limits)))
    recorder.emit(dataclasses.replace(opening, code=code))
    observed = Observation(recorder.record, declared)
    options = json.dumps({"orders": orders} | ({detail: True} if detail else {}))
    running = LocalProgram(
        recorder,
        CallPath(recorder, tools, caller_thread, interceptor=recorded.intercept),
        observed.replayed,
        clock=program.clock,
        tape=tape or recorded,
        probe=f'"use strict"; ({{ code, sourceName }}) => {{ const options = {options};\n{_PROBE}}}',
    )
    await running.run()
    for notes in running.probe_reports:
        for note in notes:
            observed.take(note)
    return observed
