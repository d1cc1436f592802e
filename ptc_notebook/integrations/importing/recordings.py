"""Choose which of the recorded results of a call answers it now.

A log may hold one call many times: in several conversations, before and after a write, or as a poll. The run
that asks gets the result from the conversation that is most like it, at the point that it has reached.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ptc_notebook.record.call_key import CallKey, CallKeys
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import NotRecorded
from ptc_notebook.record.recorder import current_record
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.capture import current_call


class _Moment(NamedTuple):
    """A recorded call, and where its conversation stood."""

    call: Call
    record: Record
    position: int
    written: frozenset[CallKey]


class Recordings:
    def __init__(self, records: Sequence[Record], specs: Sequence[ToolSpec], writes: Collection[str]) -> None:
        self._writes = frozenset(writes)
        answered = {record: [c for c in record.calls if _was_answered(c, record)] for record in records}
        self.key = CallKeys(specs)
        self._moments: dict[CallKey, list[_Moment]] = {}
        self._first_made: dict[Record, dict[CallKey, int]] = {}
        for record, calls in answered.items():
            written: frozenset[CallKey] = frozenset()
            first = self._first_made[record] = {}
            for position, call in enumerate(calls):
                key = self.key(call.tool, call.arguments_json)
                self._moments.setdefault(key, []).append(_Moment(call, record, position, written))
                first.setdefault(key, position)
                if self._has_written(call):
                    written |= {key}

    def _has_written(self, call: Call) -> bool:
        return call.tool in self._writes and call.status == "ok"

    def _written_earlier(self, record: Record) -> set[CallKey]:
        """Return the logged writes that were made by the runs that `record` continues."""
        setup = record.setup
        listed = [(each.tool, each.arguments_json) for each in setup.earlier_writes + setup.earlier_guesses]
        in_history = [
            (item["name"], item["arguments"].encode())
            for item in setup.history
            if item.get("type") == "function_call"
        ]
        keys = {self.key(tool, given) for tool, given in (*listed, *in_history) if tool in self._writes}
        return {key for key in keys if any(self._has_written(m.call) for m in self._moments.get(key, ()))}

    def of_tool(self, tool: str) -> Iterator[tuple[str, Record, list[Call]]]:
        """Yield each set of arguments with each conversation that passed it, and with its calls there."""
        for (name, arguments), moments in self._moments.items():
            if name == tool:
                for record, own in itertools.groupby(moments, lambda moment: moment.record):
                    yield arguments, record, [moment.call for moment in own]

    def holds(self, tool: str, arguments_json: bytes) -> bool:
        return self.key(tool, arguments_json) in self._moments

    def find(self, tool: str, arguments_json: bytes) -> Call:
        key, label = self.key(tool, arguments_json), f"{tool}({shorten(arguments_json.decode(), 200)})"
        if not (moments := self._moments.get(key)):
            raise NotRecorded(f"{label} was not recorded, so it has no result.")
        asking, present = current_record.get(), current_call()
        if asking is None or present is None or (len(moments) == 1 and not self._writes):
            return moments[-1].call
        before = list(itertools.takewhile(lambda call: call.id != present.id, asking.calls))
        written = {self.key(c.tool, c.arguments_json) for c in before if self._has_written(c)}
        written |= self._written_earlier(asking)
        if tool not in self._writes:
            moments = [m for m in moments if not any(_concerns(write, key) for write in m.written ^ written)]
        if not moments:
            raise NotRecorded(f"{label} was recorded, but not after the same writes, so it has no result.")
        if len({moment.call.result_json for moment in moments}) == 1:
            return moments[0].call
        made = [self.key(call.tool, call.arguments_json) for call in before]

        def likeness(moment: _Moment) -> tuple[int, ...]:
            shared = len(self._first_made[moment.record].keys() & set(made))
            return _lines_in_common(asking, moment.record), -len(moment.written ^ written), shared

        best = max(reversed(moments), key=likeness)
        series = [m for m in moments if (m.record, m.written) == (best.record, best.written)]
        # A poll gets its results in order, and skips those that its conversation got before its later calls.
        since = next((n for n in range(len(before), 0, -1) if self._has_written(before[n - 1])), 0)
        reached = max((self._first_made[best.record].get(each, 0) for each in made), default=0)
        index = max(made[since:].count(key), sum(moment.position < reached for moment in series))
        return series[min(index, len(series) - 1)].call


def _was_answered(call: Call, record: Record) -> bool:
    """Return whether the tool itself answered. A refusal of ours, such as of bad arguments, is no answer."""
    reached_tool = record.setup.mode == "import" or call.started is not None
    has_result = call.status in ("ok", "error") and call.result_json is not None and not call.unrecorded
    return reached_tool and has_result and call.arguments is not None


def _concerns(write: CallKey, read: CallKey) -> bool:
    """Return whether a write names what a read asks about: they pass the same text, or the same argument."""
    one, other = (json.loads(arguments) for _, arguments in (write, read))
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    return any(
        value == each and (name == field or isinstance(value, str))
        for name, value in one.items()
        if value and not isinstance(value, bool)
        for field, each in other.items()
    )


def _lines_in_common(one: Record, other: Record) -> int:
    """Count the user's lines on which two conversations agree, from the first."""
    lines = ([turn.text for turn in record.spoken if turn.role == "user"] for record in (one, other))
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*lines, strict=False)))
