"""Find the writes that other runs of the same cell have made, so that running it again repeats none unasked.

Two runs are *attempts* at the same work if one notebook cell made both, or if they have the same prompt or
program, and inputs, in the same folder. A run's writes are checked against those of

- the attempts before it, back to the last that completed, if they began with one that could be resumed;
- the attempts that went on after it began, in case it is resumed after its cell was run again.

The store knows the attempts that were kept, and this process remembers the other runs of the magics.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ptc_notebook.record.endings import lost_calls
from ptc_notebook.record.setup import Write
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs
from ptc_notebook.store.database import Database
from ptc_notebook.store.journal import collect

_MOST_ATTEMPTS = 100
current_cell = contextvars.ContextVar[str | None]("ptc_cell", default=None)
"""The id of the cell whose magic is running. It is empty if the front end gives none."""


@dataclass(frozen=True, slots=True)
class _Attempt:
    cell: str
    work: int
    began: float
    """When it last started or resumed."""
    completed: bool
    resumable: bool
    writes: list[Write]

    @classmethod
    def of(cls, record: Record, cell: str, began: float, resumable: bool, tools: Collection[str]) -> _Attempt:
        completed = record.status == "completed"
        return cls(cell, _work_of(record), began, completed, resumable, _writes_of(record, tools))

    def is_at(self, work: int, cell: str) -> bool:
        return self.work == work or self.cell == cell != ""


_unkept: dict[str, _Attempt] = {}
"""By the id of each one's set-up, oldest first."""


@contextlib.contextmanager
def in_cell(cell_id: str | None) -> Iterator[None]:
    """Count the runs that start in the block as attempts of this cell."""
    token = current_cell.set(cell_id or "")
    try:
        yield
    finally:
        current_cell.reset(token)


def cell_of(record: Record, keep: bool) -> str | None:
    """Return the cell of a run that is about to start or resume, or None if it is no attempt."""
    setup = record.setup
    if setup.played or (setup.mode == "replay" and not setup.live):
        return None
    cell = _unkept[setup.id].cell if setup.id in _unkept else current_cell.get()
    return "" if cell is None and keep else cell


def remember(record: Record, cell: str, tools: Collection[str], is_kept: bool) -> None:
    """Note an attempt that has ended."""
    _unkept.pop(record.setup.id, None)
    if not is_kept:
        _unkept[record.setup.id] = _Attempt.of(record, cell, time.time(), record.resumable, tools)
        for old in list(_unkept)[:-_MOST_ATTEMPTS]:
            _unkept.pop(old, None)


def other_writes(database: Database, record: Record, cell: str, tools: Collection[str]) -> list[Write]:
    """Return the calls of `tools` by the other attempts that `record` must not repeat without a decision."""
    collect(database, only_dead=True)  # Or a hundred runs at once would each read all the others.
    work, is_resumed = _work_of(record), len(record.starts) > 1
    with database.read() as connection:
        cell = cell or runs.cell_of(connection, record.lineage[:-1])
        found = {key: attempt for key, attempt in _unkept.copy().items() if attempt.is_at(work, cell)}
        entries = runs.attempts(connection, cell, runs.title_of(record), _MOST_ATTEMPTS)
        if not (is_resumed or any(e.resumable for e in entries) or any(a.resumable for a in found.values())):
            return []
        for entry in entries:
            if (saved := runs.read(connection, entry.id)) is None:
                continue
            its_cell = runs.cell_of(connection, [entry.id])
            attempt = _Attempt.of(saved.record, its_cell, entry.created, entry.resumable, tools)
            if attempt.is_at(work, cell):  # A title is only the start of a prompt.
                found.setdefault(saved.record.setup.id, attempt)
                if attempt.completed and attempt.began < record.setup.created:
                    break
    others = sorted((a for key, a in found.items() if key != record.setup.id), key=lambda a: a.began)
    earlier = [attempt for attempt in others if attempt.began < record.setup.created]
    unfinished = list(itertools.takewhile(lambda attempt: not attempt.completed, reversed(earlier)))
    counted = itertools.dropwhile(lambda attempt: not attempt.resumable, reversed(unfinished))
    later = others[len(earlier) :] if is_resumed else []  # Runs side by side are each new work.
    return [write for attempt in (*counted, *later) for write in attempt.writes]


def _work_of(record: Record) -> int:
    asked = record.setup.prompt or (record.programs[0].code if record.programs else "")
    return hash((*asked.split(), record.setup.inputs_json))


def _writes_of(record: Record, writers: Collection[str]) -> list[Write]:
    lost = [call for call in lost_calls(record) if call.took_effect]
    made = [Write(c.tool, c.arguments_json) for c in record.calls if c.took_effect and c.tool in writers]
    return made + [Write(tool, c.arguments_json) for c in lost for tool in writers if c.tool in ("", tool)]
