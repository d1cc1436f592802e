"""Find the writes that other runs of the same cell have made, so that running it again repeats none unasked.

Two runs are *attempts* at the same work if one notebook cell made both, or if they have the same prompt or
program in the same folder. A run's writes are checked against those of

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
    title: str
    began: float
    """When it last started or resumed."""
    completed: bool
    resumable: bool
    writes: list[Write]

    @classmethod
    def of(cls, record: Record, cell: str, began: float, resumable: bool, tools: Collection[str]) -> _Attempt:
        title, completed = runs.title_of(record), record.status == "completed"
        return cls(cell, title, began, completed, resumable, _writes_of(record, tools))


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
    title, kept = runs.title_of(record), {}
    with database.read() as connection:
        cell = cell or runs.cell_of(connection, record.lineage[:-1])
        for entry in runs.attempts(connection, cell, title, _MOST_ATTEMPTS):
            if saved := runs.read(connection, entry.id):
                kept[saved.record.setup.id] = _Attempt.of(
                    saved.record, cell, entry.created, entry.resumable, tools
                )
            if entry.status == "completed" and entry.created < record.setup.created:
                break
    here = {key: one for key, one in list(_unkept.items()) if one.title == title or one.cell == cell != ""}
    others = sorted((a for key, a in (kept | here).items() if key != record.setup.id), key=lambda a: a.began)
    earlier = [attempt for attempt in others if attempt.began < record.setup.created]
    unfinished = list(itertools.takewhile(lambda attempt: not attempt.completed, reversed(earlier)))
    counted = itertools.dropwhile(lambda attempt: not attempt.resumable, reversed(unfinished))
    later = others[len(earlier) :] if len(record.starts) > 1 else []  # Runs side by side are each new work.
    return [write for attempt in (*counted, *later) for write in attempt.writes]


def _writes_of(record: Record, writers: Collection[str]) -> list[Write]:
    lost = [call for call in lost_calls(record) if call.took_effect]
    made = [Write(c.tool, c.arguments_json) for c in record.calls if c.took_effect and c.tool in writers]
    return made + [Write(tool, c.arguments_json) for c in lost for tool in writers if c.tool in ("", tool)]
