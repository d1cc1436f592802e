"""Close a run whose journal is damaged, so that it says what was lost and a resume repeats no write.

Events after a gap cannot be applied, so the record ends at the first damaged line. What the later lines and
the claims still tell of each call goes in its last event, where `tools.repeats.LostCalls` finds it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ptc_notebook.record import events as ev
from ptc_notebook.record.endings import UNREADABLE, closing, started
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count

_CALL_ID = re.compile(rb'"call_id":"(\w+)"')


def salvaged(
    record: Record, run_id: str, later: list[Any], damaged: bytes, claimed: Collection[str]
) -> Record:
    """Return a closed copy of `record`, which holds the events before the damage.

    Args:
        record: The run as far as its journal is whole.
        run_id: The run whose journal it is.
        later: The events of the sound lines after the first damaged one.
        damaged: The damaged lines.
        claimed: The ids of the calls that the run claimed.
    """
    closed, at = started(record, run_id), record.duration
    traces: dict[str, dict[str, Any]] = defaultdict(dict)
    for event in later:
        if "call_id" in event:
            traces[event["call_id"]] |= event | {event["kind"]: True}
    suspect = {found.decode() for found in _CALL_ID.findall(damaged)}
    suspect = {call_id for call_id in suspect if closed.setup.id in call_id}.union(claimed)
    suspect.update(call_id for call_id, trace in traces.items() if trace.keys() & {"call_running", "status"})
    lost = [
        _what_is_left(call_id, traces[call_id]) for call_id in _in_order(suspect - closed.calls_by_id.keys())
    ]
    # The line that says that one of these started may be the damaged one.
    open_calls = [_what_is_left(call.id, traces[call.id]) for call in closed.calls if not call.finished]
    for call in open_calls:
        ending: Any = {
            part: getattr(call, part) for part in ("status", "result_json", "detail", "took_effect")
        }
        closed.apply(ev.CallFinished(at=at, call_id=call.id, tool=closed.calls_by_id[call.id].tool, **ending))
    lost = [_without_result(call) if call.arguments_json == UNREADABLE else call for call in lost]
    recovered = sum(call.result_json is not None for call in lost)
    error = Failure(
        "crashed",
        "This run's journal is damaged, so it ends early. What came after its first "
        f"{count(len(closed.calls), 'call')} was lost, with at least {count(len(lost), 'later call')}. "
        f"The results of {recovered:,} were recovered, and a resume uses them. "
        "It pauses at any other call that may have written.",
    )
    for event in [
        *closing(closed, at),
        ev.RunFinished(at=at, status="interrupted", error=error, unused=(*lost,)),
    ]:
        closed.apply(event)
    return closed


def _in_order(call_ids: set[str]) -> list[str]:
    return sorted(call_ids, key=lambda call_id: (len(call_id), call_id))


def _what_is_left(call_id: str, trace: dict[str, Any]) -> ev.UnusedCall:
    result = trace.get("result_json")
    call = ev.UnusedCall(
        id=call_id,
        tool=trace.get("tool", ""),
        arguments_json=trace.get("arguments_json", "").encode() or UNREADABLE,
        status=trace.get("status", "unknown"),
        result_json=result and result.encode(),
        failure=None,
        detail=trace.get("detail", ""),
        took_effect=trace.get("took_effect", True),
        duration=None,
    )
    return call if result and not trace["failure"] else _without_result(call)


def _without_result(call: ev.UnusedCall) -> ev.UnusedCall:
    detail = "Its outcome was lost with part of the journal: it may have completed."
    return replace(call, status="unknown", result_json=None, detail=detail, took_effect=True)
