"""One table says which status may follow which, for a run, a program and a call.

    call:     queued -> pending -> queued -> running -> ok | error | rejected | unknown
    program:  running <-> paused, then completed | incomplete
    run:      running -> completed | failed | paused | interrupted, and back to running when it is resumed

An interrupt closes what is under way, and a resume opens it again: only then is an ending left.

`Record` moves each of them through `advance`, so a file whose events break the table is refused as damaged.
"""

from __future__ import annotations

from typing import Literal, TypeVar

RunStatus = Literal["running", "completed", "failed", "paused", "interrupted"]
ProgramStatus = Literal["running", "completed", "incomplete", "paused"]
CallStatus = Literal["pending", "queued", "running", "ok", "error", "rejected", "unknown"]
Status = TypeVar("Status", bound=str)

CALL_ENDINGS = frozenset({"ok", "error", "rejected", "unknown"})
PROGRAM_ENDINGS = frozenset({"completed", "incomplete"})

_NEXT: dict[str, dict[str, set[str]]] = {
    "run": {
        "running": {"running", "completed", "failed", "paused", "interrupted"},
        "paused": {"running"},
        "failed": {"running"},
        "interrupted": {"running"},
    },
    "program": {
        "running": {"paused", *PROGRAM_ENDINGS},
        "paused": {"running"},
        "incomplete": {"running"},
    },
    "call": {
        "queued": {"pending", "running", *CALL_ENDINGS},
        "pending": {"pending", "queued", *CALL_ENDINGS},
        "running": {*CALL_ENDINGS},
        "rejected": {"queued"},
        "unknown": {"queued", "pending"},
    },
}


def advance(subject: Literal["run", "program", "call"], before: str, after: Status) -> Status:
    """Return `after`, or raise `ValueError` if that status may not follow `before`."""
    if after not in _NEXT[subject].get(before, ()):
        raise ValueError(f"a {subject} goes from {before} to {after}")
    return after
