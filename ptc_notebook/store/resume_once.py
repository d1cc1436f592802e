"""Let a run be resumed once, however many copies of it there are.

Theory of operation
-------------------
Resuming makes a new run, the *successor*, from a copy of the record. The runs that follow one another so are
a *chain*. A paused run is easily copied: it is an object, a file, a pickle and a row of the store. If two
copies went on, each would make the remaining writes. Four marks prevent that, and each covers a gap in the
others:

    mark          where                   stops
    ------------  ----------------------  ---------------------------------------------------------------
    a flag        the `Copy` in memory    the same object, even with no store and no file
    a file mark   each file of the run    that file, on any machine
    `resumed_as`  the kept run's row      its id and every copy, and leads from it to the successor
    claims        the store, always       every copy on this machine, even of a run that was never kept

1. Nothing is marked until every argument of the resume has been checked, so a mistake does not use up a run.
2. `Copy.marking` then locks the files, `Claims.add` takes the store's marks in one transaction, and the files
   are marked. A kept successor's journal is written first, so a crash always leaves a run to go on with.
3. A claim is made for each call that a resume decides on, and for each write before it starts. All of a
   chain's claims must lie on one line of descent: any other claimant shows that a copy went on first. So of
   two copies that both go on undecided, the first to act wins, and the other's calls are refused.
4. If the store cannot be used, a new run goes on with a warning, since it has no copies. A resumed one makes
   no call that may write until it has claimed one.

A claim holds ids and a digest, and no content, so erasing a run leaves its claims. What a resume does with
each call is in `api/resuming.py`. A cell that is run again is guarded by `reruns.py`.
"""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
import threading
import warnings
import weakref
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.store import files, runs
from ptc_notebook.store.database import Database, StoreError
from ptc_notebook.store.saved import Saved, encode

_marking = threading.Lock()
_waiting: weakref.WeakValueDictionary[int, Copy] = weakref.WeakValueDictionary()
"""The copies in this process that could be resumed."""


def _already_resumed(how: str = "", go_on: str = "the run that resume() gave", more: str = "") -> ConfigError:
    return ConfigError(
        f"This run has already been resumed{how}. Doing so again could repeat its writes. "
        f"Go on from {go_on}, or start a new run.{more}",
        code="already-resumed",
    )


class Copy:
    """One copy of a run in memory, with the files that hold it."""

    def __init__(self, saved: Saved, paths: Iterable[Path] = ()) -> None:
        self.record, self._resumed, self._paths = saved.record, saved.resumed, set(paths)
        self.successor: Any = None
        """The handle on the run that went on from any copy of this one in this process."""
        if self.record.resumable:
            _waiting[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as what `Run._from_files` takes."""
        return files._unpickle, (self._encoded(), self._paths)

    def _encoded(self) -> bytes:
        return encode(Saved(self.record, self._resumed))

    def save(self, path: Path) -> None:
        if self.record.resumable:
            # Saving must not wipe out a mark that another copy has left.
            states = {known: self._state_of(known) for known in self._paths | {path}}
            self._resumed = self._resumed or "resumed" in states.values()
            self._paths -= {known for known, state in states.items() if state == "lost"}
        files.write(path, self._encoded())
        self._paths.add(path)

    def check(self) -> None:
        """Raise if this copy is known to have been resumed."""
        if self._resumed:
            raise _already_resumed()

    @contextlib.contextmanager
    def marking(self) -> Iterator[None]:
        """Check that no file shows a resume, and mark them all as resumed unless the block raises."""
        with _marking, contextlib.ExitStack() as locks:
            self.check()
            for path in sorted(self._paths):
                locks.enter_context(_locked(path))
                state = self._state_of(path)
                if state == "resumed":
                    raise _already_resumed(f", as {path.name} shows")
                if state == "lost":
                    raise _lost(path)
            yield
            self._resumed = True
            for path in self._paths:
                files.write_atomically(path, self._encoded())

    def _state_of(self, path: Path) -> Literal["waiting", "resumed", "lost"]:
        try:
            saved = files.read(path)
        except ConfigError:
            return "lost"
        ahead = len(saved.record.events) - len(self.record.events)
        if saved.record.setup.id != self.record.setup.id or ahead < 0:
            return "lost"
        return "resumed" if ahead or saved.resumed else "waiting"


def note_successor(record: Record, handle: object) -> None:
    """Tell each copy in this process of the run that `record` went on from."""
    for copy in list(_waiting.values()) if len(record.starts) > 1 else ():
        if copy.record.id == record.parent_id:
            copy.successor = handle


class Claims:
    """One run's claims. `record` is empty for a new run, and for a resumed one is a copy of its parent's."""

    def __init__(self, record: Record, run_id: str, reads: Collection[str]) -> None:
        self.claimed: set[str] = set()
        self.store_failed = False
        self.may_write = {tool.full_name for tool in record.setup.tools}.difference(reads)
        self._record, self._writers, self._looked_at = record, record.setup.writers, 0
        # A run of format 1 has no chain, so only its file's mark guards it.
        self._chain, self._has_copies = record.chain or run_id, record.chain is not None
        self._lineage = [*(record.lineage if record.events else ()), run_id]

    @cached_property
    def database(self) -> Database:
        return Database.open()

    def check(self) -> None:
        """Raise if a copy of the parent has gone on, or if the store cannot tell."""
        try:
            with self.database.read() as connection:
                self._check(connection)
        except StoreError as error:
            self.go_on_without_store(error)

    def _check(self, connection: sqlite3.Connection) -> None:
        if not self._has_copies:
            return
        parent = runs.entry(connection, self._lineage[-2])
        claimants = connection.execute(
            "SELECT run_id FROM claims WHERE chain = ? GROUP BY run_id ORDER BY min(rowid)", (self._chain,)
        )
        for rival in [parent and parent.resumed_as, *(row[0] for row in claimants)]:
            if rival and rival not in self._lineage:
                raise _already_resumed(
                    f", and went on as run {rival}",
                    f'ptc.load("{rival}")' if runs.entry(connection, rival) else "the run that resume() gave",
                    " If a test resumes a copy of the same file each time, give it a temporary folder in "
                    "PTC_HOME.",
                )

    def add(self, calls: list[Call]) -> None:
        """Claim `calls`, and make this run its parent's only successor."""
        run_id = self._lineage[-1]
        try:
            with self.database.write() as connection:
                self._check(connection)
                if len(self._lineage) > 1:
                    query = "UPDATE runs SET resumed_as = ?, resumable = 0 WHERE id = ?"
                    connection.execute(query, (run_id, self._lineage[-2]))
                rows = ((self._chain, call.id, run_id, _digest(call)) for call in calls)
                connection.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, 'claimed')", rows)
        except StoreError as error:
            self.go_on_without_store(error)
        else:
            self.claimed.update(call.id for call in calls)
            self.store_failed = False

    def before_call(self, call: Call) -> None:
        """Claim a call that is about to start, if it needs a claim. Raise if it must not start."""
        # One claim is enough to shut out the copies, and most unmarked tools only read.
        is_first = self._has_copies and not self.claimed and call.tool in self.may_write
        if (is_first or call.tool in self._writers) and call.id not in self.claimed and not self.store_failed:
            # The writes that wait behind this one are claimed with it, which saves a commit for each.
            new, self._looked_at = self._record.calls[self._looked_at :], len(self._record.calls)
            self.add([call, *(c for c in new if c.status == "queued" and c.tool in self._writers)])

    def go_on_without_store(self, error: StoreError) -> None:
        """Warn once that the store cannot be used, or raise if a copy may have made this run's writes."""
        if self._has_copies and self.may_write and not self.claimed:
            message = f"{error} Until then this run makes no write, as a copy may have made it."
            raise StoreError(message, code=error.code) from None
        if not self.store_failed:
            warnings.warn(f"{error} The run goes on.", stacklevel=1)
        self.store_failed = True


def lost_the_race(connection: sqlite3.Connection, record: Record) -> bool:
    """Tell whether another run became the successor of this one's parent, after its journal was written."""
    parent = runs.entry(connection, record.lineage[-2]) if len(record.starts) > 1 else None
    return parent is not None and parent.resumed_as not in (None, record.id)


def latest_successor(connection: sqlite3.Connection, run_id: str) -> str | None:
    """Return the id of the last kept run that went on from this one, if any did."""
    entry, latest = runs.entry(connection, run_id), None
    while entry and entry.resumed_as and (entry := runs.entry(connection, entry.resumed_as)):
        latest = entry.id
    return latest


def claimed_by(connection: sqlite3.Connection, run_id: str) -> set[str]:
    """Return the ids of the calls that a run has claimed."""
    return {row[0] for row in connection.execute("SELECT call_id FROM claims WHERE run_id = ?", (run_id,))}


def settle(connection: sqlite3.Connection, record: Record) -> None:
    """Give each claim of a run that has ended the status of its call."""
    may_write, chain = record.setup.may_write, record.chain
    rows = ((call.status, chain, call.id) for call in record.calls if call.tool in may_write)
    connection.executemany("UPDATE claims SET status = ? WHERE chain = ? AND call_id = ?", rows)


def _digest(call: Call) -> str:
    return hashlib.sha256(b"\0".join([call.id.encode(), call.tool.encode(), call.arguments_json])).hexdigest()


def _lost(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} no longer holds this run, so it cannot show whether a copy was resumed. "
        "If none was, save the run again and then resume it.",
        code="run-file-changed",
    )


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise ConfigError(
            f"This run is already being resumed by another process. If none is running, delete {lock}.",
            code="being-resumed",
        ) from None
    except FileNotFoundError:
        raise _lost(path) from None
    except OSError as error:
        raise ConfigError(
            f"{path} must be marked as resumed, and cannot be written: {error.strerror}. "
            "Move it to a folder that you can write to, and load it from there.",
            code="cannot-write",
        ) from None
    try:
        yield
    finally:
        lock.unlink()
