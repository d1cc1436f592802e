"""Close whatever a run leaves unfinished, and say what that leaves for a person to decide."""

from __future__ import annotations

from collections.abc import Iterator

from ptc_notebook.record import events as ev
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.state import Record

UNREADABLE = b"null"
"""In place of the arguments of a call that a damaged journal has lost."""


def abandoned(call: Call, at: float, printed: str = "") -> ev.CallFinished:
    """Return the event that closes a call which nobody is waiting for any longer."""
    may_have_run = call.status == "running" or call.reason == "unknown"
    return ev.CallFinished(
        at=at,
        call_id=call.id,
        tool=call.tool,
        status="unknown" if may_have_run else "rejected",
        detail="Cut off while running: it may have completed."
        if may_have_run
        else "Not run: its program or run had ended.",
        printed=printed,
        took_effect=may_have_run,
    )


def closing(record: Record, at: float, error: Failure | None = None) -> Iterator[ev.Event]:
    """Yield the events that close a run. With no `error` it was interrupted, and decisions stand."""
    for call in record.calls:
        is_decided = call.status == "queued" and call.approved is not None
        if call.finished or (error is None and (call.status == "pending" or is_decided)):
            continue
        if error is None and call.status == "queued" and call.reason is not None:
            yield ev.CallHeld(at=at, call_id=call.id, reason=call.reason)
        else:
            yield abandoned(call, at)
    for program in record.programs:
        if not program.finished:
            yield ev.ProgramFinished(
                at=at, program_id=program.id, status="incomplete", output=program.output, error=error
            )


def interrupted(record: Record, run_id: str) -> Record:
    """Return a closed copy of a record whose engine has died, or cannot be reached."""
    closed, at = started(record, run_id), record.duration
    if closed.status == "running":
        for event in [*closing(closed, at), ev.RunFinished(at=at, status="interrupted")]:
            closed.apply(event)
    return closed


def started(record: Record, run_id: str) -> Record:
    """Return a copy of a record in which the run `run_id` has begun."""
    copy = record.copy()
    if not copy.events or copy.id != run_id:
        copy.apply(
            ev.RunStarted(at=record.duration, setup=None if copy.events else copy.setup, run_id=run_id)
        )
    return copy


def lost_calls(record: Record) -> list[ev.UnusedCall]:
    """Return what is known of the calls that a damaged journal lost. A tool's name may be empty."""
    endings = (event for event in record.events if type(event) is ev.RunFinished)
    return [call for end in endings if end.status == "interrupted" and end.error for call in end.unused]


def waiting(record: Record) -> list[Call]:
    """Return the calls that a resume needs a decision on, in the order issued."""
    in_doubt = {call.id for call in record.in_doubt}
    return [call for call in record.calls if call.status == "pending" or call.id in in_doubt]


def may_have_happened(call: Call) -> bool:
    """Tell whether a waiting call was cut off while it ran, so that approving it could repeat it."""
    return call.status == "unknown" or call.reason == "unknown"


def covered_by_approve_all(record: Record) -> list[Call]:
    """Return the calls that `resume(True)`, `--approve` and "Approve all" decide on.

    That is the first of these groups that has any: the calls that never ran; the cut-off calls of tools not
    marked as writes; a cut-off write, if it is the only call left. Such a write never shares a decision.
    """
    calls, writers = waiting(record), record.setup.writers
    never_ran = [call for call in calls if not may_have_happened(call)]
    unmarked = [call for call in calls if call.tool not in writers]
    is_alone = len(calls) == 1 and not any(call.status == "queued" for call in record.calls)
    return never_ran or unmarked or (calls if is_alone else [])


def failed_writes(record: Record) -> list[Call]:
    """Return the writes that were allowed to run and did not succeed, unless a later try of one did."""
    writers = record.setup.writers
    failed: dict[tuple[str, bytes], Call] = {}
    for call in record.calls:
        if call.tool not in writers:
            continue
        if call.status == "ok":
            failed.pop((call.tool, call.arguments_json), None)
        elif call.status in ("error", "unknown") or (call.failed and call.approved):
            failed[call.tool, call.arguments_json] = call
    return list(failed.values())
