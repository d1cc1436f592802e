"""List a step's calls, count them by where they were made, and place them on a time line."""

from __future__ import annotations

from collections import Counter, defaultdict

import orjson

from ptc_notebook.record.calls import Call
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import model, wording
from ptc_notebook.views.palette import TOOL_COLOURS

_ARGUMENTS_LENGTH = 120
_PARSED_BYTES = 1000
_NOTABLE = {"error": "red", "rejected": "red", "unknown": "amber", "error value": "amber", "pending": "amber"}


def time_line(calls: list[Call], now: float) -> model.TimeLine:
    """Return the time in which `calls` ran. One that is still running lasts until `now`."""
    # Floats and not pairs: a live view does this for every frame, and pairs would set off the collector.
    timed = [call for call in calls if call.started is not None and not call.played]
    starts = sorted([call.started or 0 for call in timed])
    ends = sorted([now if call.duration is None else (call.started or 0) + call.duration for call in timed])
    begin, length = (starts[0], ends[-1] - starts[0]) if timed else (0, 0)
    summary = count(len(calls), "call")
    if timed:
        summary += f" in {wording.duration(length)}"
        if (peak := _most_at_once(starts, ends)) > 1:
            summary += f" · up to {peak} at once"
    return {"begin": begin, "length": length, "summary": summary}


class Rows:
    """A maker of rows for the calls of one record. A row holds up to `length` characters of each value."""

    def __init__(self, record: Record, length: int) -> None:
        self._length, self._writers = length, record.setup.writers
        self._colours = {
            tool.full_name: TOOL_COLOURS[n % len(TOOL_COLOURS)] for n, tool in enumerate(record.setup.tools)
        }
        self.numbers = {call.id: number for number, call in enumerate(record.calls[:], 1)}

    def of(self, call: Call) -> model.Call:
        state, length, result = wording.state_of(call), self._length, call.result_json
        outcome = state
        if state == "ok":
            outcome = "not run" if self._was_skipped(call) else wording.size(len(result or b""))
        return {
            "number": self.numbers[call.id],
            "tool": shorten(call.tool, 128),
            "brief": brief_arguments(call),
            "label": call.label if call.printed or (state != "ok" and call.failed) else "",
            "line": call.line,
            "state": state,
            "notable": state in _NOTABLE,
            "colour": _NOTABLE.get(state) or self._colours.get(call.tool, "grey"),
            "outcome": outcome,
            "played": call.played,
            "started": None if call.played else call.started,
            "seconds": call.duration,
            "approved": call.approved,
            "arguments": wording.clip(call.arguments_json, length),
            "result": None if result is None else wording.clip(result, length),
            "printed": call.printed and wording.clip(call.printed, length),
            "detail": call.detail and wording.clip(call.detail, 2 * length),
            "whole": longest_value(call) <= length,
        }

    def sites(self, calls: list[Call]) -> list[model.Site]:
        """Count `calls` by their line and their tool, in that order."""
        groups: dict[tuple[int, str], list[Call]] = defaultdict(list)
        for call in calls:
            groups[call.line or 0, call.tool].append(call)
        return [
            {
                "line": line or None,
                "tool": shorten(tool, 128),
                "colour": self._colours.get(tool, "grey"),
                "calls": len(group),
                "states": dict(Counter(map(wording.state_of, wording.not_ok(group)))),
                "not_run": sum(map(self._was_skipped, group)) if tool in self._writers else 0,
            }
            for (line, tool), group in sorted(groups.items())
        ]

    def _was_skipped(self, call: Call) -> bool:
        """Say whether a write's result came from a record, so that nothing was written."""
        return call.played and call.tool in self._writers


def longest_value(call: Call) -> int:
    return max(len(call.arguments_json), len(call.result_json or b""), len(call.printed), len(call.detail))


def brief_arguments(call: Call) -> str:
    """Write a call's arguments on one line, as `sku="dock" week=3`."""
    arguments = call.arguments if len(call.arguments_json) <= _PARSED_BYTES else None
    if isinstance(arguments, dict):
        text = " ".join([f"{name}={orjson.dumps(value).decode()}" for name, value in arguments.items()])
    else:
        text = call.arguments_json[:_PARSED_BYTES].decode(errors="ignore")
    return shorten(text, _ARGUMENTS_LENGTH)


def _most_at_once(starts: list[float], ends: list[float]) -> int:
    """Count the most calls that overlap. Both lists are in order, and calls that only touch do not."""
    most = 0
    for number, start in enumerate(starts):
        # `number + 1` have started, so more than `most` are running if this end is still to come.
        most += ends[number - most] > start
    return most
