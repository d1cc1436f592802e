"""This module keeps finished runs in the store's tables, finds them, and drops them."""

from __future__ import annotations

import sqlite3
import time
from dataclasses import astuple, dataclass
from pathlib import Path

import orjson

from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.store import trials
from ptc_notebook.store.migrations import FORMAT_VERSION
from ptc_notebook.store.reading import megabytes
from ptc_notebook.store.saved import Saved, encode_events, record_from

_LISTED = "id, folder, created, status, resumable, resumed_as, title"
# The size cap spares a chain in which a run waits for a decision, or has a write that may have happened.
# It also spares the trials that an evaluation would have to pay for again.
_DROPPABLE = """SELECT record_id FROM runs GROUP BY record_id
    HAVING NOT max(protected OR id IN pinned_runs) ORDER BY max(created)"""


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry says what a list of runs needs to know of one, without its events."""

    id: str
    folder: str
    created: float
    status: str
    resumable: bool
    resumed_as: str | None
    title: str

    @classmethod
    def of(cls, record: Record, folder: str, created: float, resumed: bool = False) -> Entry:
        asked = record.setup.prompt or (record.programs[0].code if record.programs else "")
        title = shorten(" ".join(asked[:1000].split()), 200)
        return cls(record.id, folder, created, record.status, record.resumable and not resumed, None, title)


def current_folder() -> str:
    return str(Path.cwd()).encode(errors="replace").decode()


def searched_text(record: Record) -> str:
    parts = [record.setup.prompt or "", *(p.code for p in record.programs), *{c.tool for c in record.calls}]
    return "\n".join(parts).casefold()


def add(
    connection: sqlite3.Connection,
    record: Record,
    *,
    resumed: bool = False,
    folder: str | None = None,
    created: float | None = None,
    lines: bytes | None = None,
) -> None:
    """This keeps a run that has ended. `lines` are its events, if a journal has already encoded them."""
    entry = Entry.of(record, folder or current_folder(), created or time.time(), resumed)
    *earlier, own = record.lineage
    may_write = record.setup.may_write
    in_doubt = any(call.status == "unknown" and call.tool in may_write for call in record.calls)
    protected = in_doubt or (entry.resumable and bool(record.pending))
    events = lines or encode_events(record.events)
    connection.execute("INSERT INTO records VALUES (?, ?, ?)", (own, FORMAT_VERSION, events))
    connection.execute(
        f"INSERT INTO runs ({_LISTED}, record_id, event_count, protected, search) VALUES (?{', ?' * 10})",
        (*astuple(entry), own, len(record.events), protected, searched_text(record)),
    )
    connection.executemany(
        "UPDATE runs SET record_id = ?, protected = 0, resumable = 0, resumed_as = ? WHERE id = ?",
        [(own, child, parent) for parent, child in zip(earlier, record.lineage[1:], strict=True)],
    )
    connection.executemany("DELETE FROM records WHERE id = ?", [(parent,) for parent in earlier])


def entry(connection: sqlite3.Connection, run_id: str) -> Entry | None:
    row = connection.execute(f"SELECT {_LISTED} FROM runs WHERE id = ?", (run_id,)).fetchone()
    return Entry(*row) if row else None


def read(connection: sqlite3.Connection, run_id: str) -> Saved | None:
    row = connection.execute(
        "SELECT events, format_version, event_count, resumable FROM runs "
        "JOIN records ON records.id = record_id WHERE runs.id = ?",
        (run_id,),
    ).fetchone()
    if row is None:
        return None
    lines, version, event_count, resumable = row
    events = trials.with_tools(connection, run_id, events_in(lines)[:event_count])
    record = record_from(events, version, f"The kept run {run_id}")
    return Saved(record, resumed=record.resumable and not resumable)


def events_in(lines: bytes) -> list[object]:
    """Each line is a list of events. A line that a crash or a fault cut short ends them."""
    events = []
    for line in lines.splitlines():
        try:
            events += orjson.loads(line)
        except orjson.JSONDecodeError:
            break
    return events


def find(
    connection: sqlite3.Connection,
    limit: int | None,
    *,
    folder: str | None = None,
    status: str | None = None,
    search: str | None = None,
    resumable: bool | None = None,
) -> list[Entry]:
    """This lists runs, newest first. A pause that has been resumed no longer counts as paused."""
    conditions = {
        "folder = ?": folder,
        "status = ? AND (status != 'paused' OR resumable)": status,
        "instr(search, ?)": search and search.casefold(),
        "resumable = ?": resumable,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    query = f"SELECT {_LISTED} FROM runs WHERE {' AND '.join(given) or 1} ORDER BY created DESC LIMIT ?"
    return [
        Entry(*row) for row in connection.execute(query, (*given.values(), -1 if limit is None else limit))
    ]


def mark_resumed(connection: sqlite3.Connection, run_id: str, resumed_as: str) -> None:
    connection.execute(
        "UPDATE runs SET resumed_as = ?, resumable = 0 WHERE id = ?",
        (resumed_as, run_id),
    )


def forget(connection: sqlite3.Connection, run_id: str) -> list[str]:
    """This erases a run with its whole chain of resumes, which share their content, and gives their ids."""
    chain = "(SELECT record_id FROM runs WHERE id = ?)"
    ids = [row[0] for row in connection.execute(f"SELECT id FROM runs WHERE record_id = {chain}", (run_id,))]
    connection.execute(f"DELETE FROM records WHERE id = {chain}", (run_id,))
    return ids


def clear(connection: sqlite3.Connection) -> int:
    """This erases all content, keeps the claims, and gives the number of runs that there were."""
    total: int = connection.execute("SELECT count(*) FROM runs").fetchone()[0]
    connection.execute("DELETE FROM records")
    trials.clear(connection)
    return total


def trim(connection: sqlite3.Connection, spare: str | None = None) -> None:
    """This drops the oldest runs, except `spare`, while the store is larger than `PTC_KEEP_MB`."""
    most = megabytes("PTC_KEEP_MB", 1024) * 2**20
    if _size(connection) <= most:
        return
    for (record_id,) in connection.execute(_DROPPABLE).fetchall():
        if record_id != spare:
            connection.execute("DELETE FROM records WHERE id = ?", (record_id,))
        if _size(connection) <= most * 0.95:  # With some room made, the next runs need not search again.
            break


def _size(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
