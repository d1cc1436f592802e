"""Find the writes that other runs of the same cell have made, so that running it again repeats none unasked.

Two runs are *attempts* at the same work if one notebook cell made both, or if they have the same prompt or
program, and inputs, in the same folder. A run's calls are checked against those of

- the attempts before it, back to the last that completed;
- the attempts that went on after it began, in case it is resumed after its cell was run again.

Only writes count: calls of tools that are marked, named or described as writes. If every unmarked tool did,
to stop a cell of reads and run it again would need an approval.

The store knows the attempts that were kept, and this process remembers the others. A run that Python starts
and does not keep is an attempt only at its cell, so a script or a test that runs one prompt twice is left
alone.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ptc_notebook.record.endings import lost_calls
from ptc_notebook.record.setup import Write
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs
from ptc_notebook.store.database import Database
from ptc_notebook.store.journal import collect

_MOST_ATTEMPTS = 100
_PYTHON = "python:"
current_cell = contextvars.ContextVar[str | None]("ptc_cell", default=None)
"""The id of the cell whose magic is running. It is empty if the front end gives none."""


@dataclass(frozen=True, slots=True)
class _Attempt:
    cell: str
    work: int
    began: float
    """When it last started or resumed."""
    completed: bool
    writes: list[Write]

    @classmethod
    def of(cls, record: Record, cell: str, began: float, tools: Collection[str]) -> _Attempt:
        return cls(cell, _work_of(record), began, record.status == "completed", _writes_of(record, tools))

    def is_at(self, work: int | None, cell: str) -> bool:
        return self.work == work or self.cell == cell != ""


_unkept: dict[str, _Attempt] = {}
"""By the id of each one's set-up, oldest first."""
_started = Counter[str]()
"""How many runs the cell that is running has started from Python, by the id of its request."""


@contextlib.contextmanager
def in_cell(cell_id: str | None) -> Iterator[None]:
    """Count the runs that start in the block as attempts of this cell."""
    token = current_cell.set(cell_id or "")
    try:
        yield
    finally:
        current_cell.reset(token)


def cell_of(record: Record, keep: bool, request: Mapping[str, Any] | None = None) -> str | None:
    """Return the cell of a run that is about to start or resume, or None if it is no attempt.

    `request` is the message that the kernel is carrying out, if the user's own Python starts the run.
    """
    setup = record.setup
    if setup.played or (setup.mode == "replay" and not setup.live):
        return None
    cell = _unkept[setup.id].cell if setup.id in _unkept else current_cell.get()
    if cell is None and request and "code" in request.get("content", ()) and not record.events:
        return _place_in(request)
    return "" if cell is None and keep else cell


def _place_in(request: Mapping[str, Any]) -> str:
    """Name a run by its cell and its turn there, since one cell of Python may start many."""
    execution, source = request["header"]["msg_id"], request["content"]["code"]
    if execution not in _started:
        _started.clear()
    _started[execution] += 1
    cell = request.get("metadata", {}).get("cellId") or zlib.crc32(source.encode(errors="replace"))
    return f"{_PYTHON}{cell}:{_started[execution]}"


def remember(record: Record, cell: str, tools: Collection[str], is_kept: bool) -> None:
    """Note an attempt that has ended."""
    _unkept.pop(record.setup.id, None)
    # A loop of runs that all complete must not push out the one that did not.
    is_first = cell.startswith(_PYTHON) and not any(known.cell == cell for known in _unkept.copy().values())
    if not (is_kept or (is_first and record.status == "completed" and len(record.starts) == 1)):
        _unkept[record.setup.id] = _Attempt.of(record, cell, time.time(), tools)
        for old in list(_unkept)[:-_MOST_ATTEMPTS]:
            _unkept.pop(old, None)


def other_writes(record: Record, cell: str, tools: Collection[str], keep: bool) -> list[Write]:
    """Return the calls of `tools` by the other attempts that `record` must not repeat without a decision."""
    work = _work_of(record) if keep or not cell.startswith(_PYTHON) else None
    cell, found = (cell, {}) if work is None else _kept_attempts(record, cell, work, tools)
    found |= {key: attempt for key, attempt in _unkept.copy().items() if attempt.is_at(work, cell)}
    others = sorted((a for key, a in found.items() if key != record.setup.id), key=lambda a: a.began)
    earlier = [attempt for attempt in others if attempt.began < record.setup.created]
    unfinished = itertools.takewhile(lambda attempt: not attempt.completed, reversed(earlier))
    later = others[len(earlier) :] if len(record.starts) > 1 else []  # Runs side by side are each new work.
    return [write for attempt in (*unfinished, *later) for write in attempt.writes if write.tool in tools]


def _kept_attempts(
    record: Record, cell: str, work: int, tools: Collection[str]
) -> tuple[str, dict[str, _Attempt]]:
    """Return the cell that began the run's chain, and the kept attempts that may count, by their set-ups."""
    database, found = Database.open(), dict[str, _Attempt]()
    collect(database, only_dead=True)  # Or a hundred runs at once would each read all the others.
    with database.read() as connection:
        cell = cell or runs.cell_of(connection, record.lineage[:-1])
        attempts = runs.attempts(connection, cell, runs.title_of(record), _MOST_ATTEMPTS)
        entries = [entry for entry in attempts if entry.id not in record.lineage]
        statuses = {entry.status for entry in entries}
        unkept = (not a.completed for a in _unkept.copy().values() if a.is_at(work, cell))
        if len(record.starts) == 1 and statuses <= {"completed"} and not any(unkept):
            return cell, found
        for entry in entries:
            if (saved := runs.read(connection, entry.id)) is None:
                continue
            attempt = _Attempt.of(saved.record, runs.cell_of(connection, [entry.id]), entry.created, tools)
            if attempt.is_at(work, cell):  # A title is only the start of a prompt.
                found.setdefault(saved.record.setup.id, attempt)
                if attempt.completed and attempt.began < record.setup.created:
                    break
    return cell, found


def _work_of(record: Record) -> int:
    asked = record.setup.prompt or (record.programs[0].code if record.programs else "")
    return hash((*asked.split(), record.setup.inputs_json))


def _writes_of(record: Record, tools: Collection[str]) -> list[Write]:
    lost = [call for call in lost_calls(record) if call.took_effect]
    made = [Write(c.tool, c.arguments_json) for c in record.calls if c.took_effect and c.tool in tools]
    return made + [Write(tool, c.arguments_json) for c in lost for tool in tools if c.tool in ("", tool)]
