"""Give a program recorded results, in the order in which the recorded program got them.

Each recorded result has a rank: the step in which it settled. An unedited program gets its results and
timers by rank alone, and so repeats the original exactly. An edited one may set other timers, so those
race the results on a virtual clock, on which each call takes as long as it took when recorded.
"""

from __future__ import annotations

import bisect
import heapq
import math
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, fields

import orjson

from ptc_notebook.engine.timers import Timers
from ptc_notebook.record.call_key import RecordedCalls, canonical
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.events import UnusedCall
from ptc_notebook.record.state import Record
from ptc_notebook.tools.lifecycle import Outcome

# After every result that the original got: first what ended it, then what has no result, then the rest.
_FATAL, _MISSING, _UNRANKED = 1e15, 2e15, 3e15
_KEPT = [part.name for part in fields(UnusedCall)]


@dataclass(order=True, slots=True)
class _Due:
    rank: tuple[float, int]
    sequence: int
    at: float = field(compare=False)
    call: Call = field(compare=False)
    outcome: Outcome | None = field(compare=False)


class Tape:
    """The calls of `source`, scheduled for one replay of `program` or of other code."""

    def __init__(
        self,
        source: Record,
        program: Program | None,
        *,
        edited: bool,
        overrides: Mapping[str, bytes],
        live: bool,
    ) -> None:
        self.program = program
        self.live = live
        self.now = 0.0
        self._edited = edited
        self._overrides = overrides
        # A replay keeps the ids of the calls that it was given, so each id is one recorded call.
        calls: dict[str, Call] = {}
        for call in [*(program.calls if program else ()), *calls_held_by(source)]:
            if call.id not in calls or (calls[call.id].result_json is None and call.result_json is not None):
                calls[call.id] = call
        # A call that never ended keeps its place, or it would take the result of a later one like it.
        own = {call.id for call in program.calls} if program and not (edited or live) else set()
        answered = (call for call in calls.values() if call.id in own or self._has_answer(call))
        self._recorded = RecordedCalls(answered, source.setup.tools)
        self._ranks = _ranks(source, program) if program else {}
        steps = program.steps if program and not edited else ()
        self._timer_ranks = deque(
            (rank, step.timer) for rank, step in enumerate(steps) if step.timer is not None
        )
        self._due: list[_Due] = []
        self._expected = 0

    def unused(self, replay: Record) -> tuple[UnusedCall, ...]:
        """Return the recorded calls that `replay` did not use, so that a replay of it can draw on them."""
        used = {call.id for call in replay.calls if call.result_json or call.failure}
        left = (c for c in self._recorded.calls if c.id not in used and (c.result_json or c.failure))
        return tuple(UnusedCall(**{name: getattr(call, name) for name in _KEPT}) for call in left)

    def match(self, tool: str, arguments_json: bytes) -> Call | None:
        return self._recorded.take(tool, arguments_json)

    def _has_answer(self, recorded: Call) -> bool:
        return bool(recorded.id in self._overrides or recorded.result_json or recorded.failure)

    def outcome_of(self, recorded: Call) -> Outcome:
        if recorded.id not in self._overrides:
            return self._as_received(Outcome.as_recorded(recorded))
        value = orjson.loads(result := self._overrides[recorded.id])
        is_error = isinstance(value, dict) and value.keys() == {"error"}
        return Outcome("error" if is_error else "ok", result, detail="Overridden.", played=True)

    async def intercept(self, call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Run a call that was not recorded."""
        return self._as_received(await execute())

    def _as_received(self, outcome: Outcome) -> Outcome:
        if outcome.result_json and self.program and self.program.hosted:
            outcome.result_json = canonical(outcome.result_json)  # The hosted runtime sorts the keys.
        return outcome

    def expect(self, call: Call, recorded: Call | None) -> None:
        """Schedule the answer to `call`, or the failure for having none."""
        outcome = self.outcome_of(recorded) if recorded and self._has_answer(recorded) else None
        if recorded is None or outcome is None:
            rank, at = (_MISSING, 0), self.now
        else:
            rank = (_FATAL, 0) if outcome.failure else self._ranks.get(recorded.id, (_UNRANKED, 0))
            at = self.now + (recorded.duration or 0)
        self._expected += 1
        heapq.heappush(self._due, _Due(rank, self._expected, at, call, outcome))

    def next(self, timers: Timers) -> int | list[tuple[Call, Outcome]] | None:
        """Return a timer to fire, or calls that finish together, or None if nothing is due now."""
        step = self._due[0].rank[0] if self._due else math.inf
        while self._timer_ranks and self._timer_ranks[0][0] < step:
            _, timer = self._timer_ranks.popleft()
            if timer in timers.open:
                return timer
        first = None if self.live else timers.first()
        settled_in_original = step <= _FATAL and not self._edited
        if first and not settled_in_original and (not self._due or first[0] < self._due[0].at):
            self.now = max(self.now, first[0])
            return first[1]
        batch: list[tuple[Call, Outcome]] = []
        while self._due and self._due[0].rank[0] == step and not (batch and step == _MISSING):
            due = heapq.heappop(self._due)
            self.now = max(self.now, due.at)
            batch.append((due.call, due.outcome or self._missing(due.call)))
        return batch or None

    def leftovers(self) -> list[tuple[Call, Outcome]]:
        """Return the recorded calls that the program did not live to receive."""
        return [(due.call, due.outcome) for due in sorted(self._due) if due.outcome]

    def _missing(self, call: Call) -> Outcome:
        message = (
            f"{call.label} was not recorded. {self._recorded.why_missing(call)} "
            "To run the tool for it, replay with live=True (--live)."
        )
        return Outcome("rejected", failure=Failure("replay", message, call.line), detail=message)


def calls_held_by(record: Record) -> list[Call]:
    unused = (Call(caller="programmatic", **{n: getattr(call, n) for n in _KEPT}) for call in record.unused)
    return [*record.calls, *unused]


def _ranks(record: Record, program: Program) -> dict[str, tuple[float, int]]:
    if program.hosted:  # The calls of one response are answered in one request.
        starts = [span.start for span in record.response_spans]
        return {call.id: (bisect.bisect(starts, call.item or 0), n) for n, call in enumerate(program.calls)}
    return {
        program.calls[position].id: (rank, n)
        for rank, step in enumerate(program.steps)
        for n, position in enumerate(step.settled)
    }
