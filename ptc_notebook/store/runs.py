"""Keep finished runs in the store's tables, find them, and drop the oldest."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import orjson

from ptc_notebook.record.errors import ConfigError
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
    """What a list of runs needs to know of one, without its events."""

    id: str
    folder: str
    created: float
    status: str
    resumable: bool
    resumed_as: str | None
    title: str

    @classmethod
    def of(cls, record: Record, folder: str, created: float, resumed: bool = False) -> Entry:
        resumable = record.resumable and not resumed
        return cls(record.id, folder, created, record.status, resumable, None, title_of(record))


@dataclass(frozen=True, slots=True)
class Filter:
    """Which runs to list. A pause that has been resumed no longer counts as paused."""

    folder: str | None = None
    status: str | None = None
    search: str | None = None
    resumable: bool | None = None

    def takes_running(self, entry: Entry, record: Record) -> bool:
        fits = self.folder in (None, entry.folder) and self.status in (None, "running") and not self.resumable
        return fits and (self.search or "").casefold() in searched_text(record)


def title_of(record: Record) -> str:
    asked = record.setup.prompt or (record.programs[0].code if record.programs else "")
    return shorten(" ".join(asked[:1000].split()), 200)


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
    cell: str | None = None,
    lines: bytes | None = None,
) -> None:
    """Keep a run that has ended. `lines` are its events, if a journal has already encoded them."""
    entry = Entry.of(record, folder or current_folder(), created or time.time(), resumed)
    *earlier, own = record.lineage
    may_write = record.setup.may_write
    in_doubt = any(call.status == "unknown" and call.tool in may_write for call in record.calls)
    protected = in_doubt or (entry.resumable and bool(record.pending))
    cell = cell_of(connection, earlier) or cell
    events = lines or encode_events(record.events)
    connection.execute("INSERT INTO records VALUES (?, ?, ?)", (own, FORMAT_VERSION, events))
    connection.execute(
        f"INSERT INTO runs ({_LISTED}, record_id, event_count, protected, search, cell) "
        f"VALUES (?{', ?' * 11})",
        (*astuple(entry), own, len(record.events), protected, searched_text(record), cell),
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
    try:
        events = [event for line in lines.splitlines() for event in orjson.loads(line)]
    except orjson.JSONDecodeError:
        message = f"The kept run {run_id} is damaged. Erase it with %ptc_history --forget {run_id}"
        raise ConfigError(message, code="damaged-run") from None
    events = trials.with_tools(connection, run_id, events[:event_count])
    record = record_from(events, version, f"The kept run {run_id}")
    return Saved(record, resumed=record.resumable and not resumable)


def find(
    connection: sqlite3.Connection, limit: int | None, wanted: Filter, but: Sequence[str] = ()
) -> tuple[list[Entry], int]:
    """List the last run of each chain, newest first, and count them all. Leave out the ids in `but`."""
    conditions = {
        "id = record_id AND NOT instr(?, id)": " ".join(but),
        "folder = ?": wanted.folder,
        "status = ? AND (status != 'paused' OR resumable)": wanted.status,
        "instr(search, ?)": wanted.search and wanted.search.casefold(),
        "resumable = ?": wanted.resumable,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    source, values = f"FROM runs WHERE {' AND '.join(given)}", [*given.values()]
    query = f"SELECT {_LISTED} {source} ORDER BY created DESC LIMIT ?"
    entries = [Entry(*row) for row in connection.execute(query, (*values, -1 if limit is None else limit))]
    return entries, connection.execute(f"SELECT count(*) {source}", values).fetchone()[0]


def attempts(connection: sqlite3.Connection, cell: str, title: str, limit: int) -> list[Entry]:
    """List this folder's chains with that cell or title, newest first. A trial or a replay has no cell."""
    query = f"""SELECT {_LISTED} FROM runs WHERE folder = ? AND id = record_id
        AND (cell IS NOT NULL OR resumable) AND (title = ? OR cell = ?) ORDER BY created DESC LIMIT ?"""
    return [Entry(*row) for row in connection.execute(query, (current_folder(), title, cell or None, limit))]


def cell_of(connection: sqlite3.Connection, lineage: Sequence[str]) -> str:
    """Return the id of the cell that began a chain, or an empty string."""
    row = (
        connection.execute("SELECT cell FROM runs WHERE id = ?", lineage[:1]).fetchone() if lineage else None
    )
    return (row and row[0]) or ""


def trim(connection: sqlite3.Connection, spare: str | None = None) -> None:
    """Drop the oldest runs, except `spare`, while the store is larger than `PTC_KEEP_MB`."""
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
