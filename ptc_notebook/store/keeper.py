"""Link one run to the store: claim its writes, and journal it if it is kept.

A store that cannot be used costs a new run nothing but a warning. For a resumed run, see `resume_once`.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.ids import new_id
from ptc_notebook.record.setup import Write
from ptc_notebook.record.state import Record
from ptc_notebook.store import reruns, resume_once
from ptc_notebook.store.database import Database, StoreError
from ptc_notebook.store.journal import Journal, collect, move
from ptc_notebook.store.reading import megabytes

_FIRST_WAIT_SECONDS = 3.0
# A larger journal is moved on a thread, so that the user need not wait for the commit.
_MOVED_AT_ONCE_BYTES = 128 * 1024
# That thread waits this long first, or it would take the interpreter's lock from the run as it returns.
_HEAD_START_SECONDS = 0.02


class Keeper:
    """One run's link to the store.

    Args:
        record: Empty for a new run, and for a resumed one a copy of its parent's.
        keep: Whether to journal the run.
        reads: The names of the tools that are marked as reads.
        guarded: The tools whose calls are checked against other runs of the cell.
        is_nested: Whether a tool started the run, so that it is not its cell's own.
    """

    def __init__(
        self,
        record: Record,
        keep: bool = False,
        reads: Collection[str] = (),
        guarded: Collection[str] = (),
        is_nested: bool = False,
    ) -> None:
        self.run_id = new_id()
        self.keep = keep
        self.notice: str | None = None
        """Where runs are kept. Only the first run that a store keeps has it."""
        self._record, self._writers, self._guarded = record, record.setup.writers, guarded
        self._is_nested = is_nested
        self._claims = resume_once.Claims(record, self.run_id, reads)
        self._cell = None if is_nested else reruns.cell_of(record, keep)
        self._journal: Journal | None = None
        self._written = 0
        self._flush_is_due = self._is_halted = self._has_ended = False
        self._lock = threading.Lock()
        if keep:
            megabytes("PTC_KEEP_MB", 1024)  # A wrong value is refused before the run, not after it.

    @property
    def _database(self) -> Database:
        return self._claims.database

    def join_cell(self, request: Mapping[str, Any] | None) -> None:
        """Count a run that the user's own Python starts as an attempt of the cell that is running."""
        if not (self._is_nested or self._cell):
            self._cell = reruns.cell_of(self._record, self.keep, request)

    def check_resume(self) -> None:
        """Raise `ConfigError` if a copy of the run has gone on, or if the store cannot tell."""
        if self._record.chain is None:
            return
        try:
            collect(self._database)
        except StoreError as error:
            self._claims.go_on_without_store(error)
        else:
            self._claims.check()

    def claim_resume(self, decided: Collection[str]) -> None:
        """Make the run its parent's only successor, and claim the calls that it has decided on."""
        self.begin()
        try:
            if not self._claims.store_failed or self._claims.may_write:
                self._claims.add([self._record.calls_by_id[call_id] for call_id in decided])
        except BaseException:
            if self._journal is not None:
                self._journal.discard()
            raise

    def other_writes(self) -> list[Write]:
        """Return the writes that other runs of this run's cell have made."""
        if self._cell is not None and self._guarded and not self._claims.store_failed:
            with contextlib.suppress(StoreError):  # The claim that follows reports it.
                return reruns.other_writes(self._record, self._cell, self._guarded, self.keep)
        return []

    def begin(self) -> None:
        if not self.keep or self._journal is not None:
            return
        try:
            with self._database.write(_FIRST_WAIT_SECONDS) as connection:
                if connection.execute("INSERT OR IGNORE INTO notices VALUES ('kept')").rowcount:
                    # A notebook gets shared, and need not give away the user's name.
                    place, home = self._database.path, os.path.expanduser("~")  # noqa: PTH111 (It cannot raise.)
                    place = "~" / place.relative_to(home) if place.is_relative_to(home) else place
                    self.notice = f"Runs are kept in {place}."
                    if reruns.current_cell.get() is not None:  # Python keeps a run only when asked to.
                        self.notice += " To stop that, run %config PTC.keep = False."
        except StoreError as error:
            self._claims.store_failed = True
            _warn(f"{error} The run goes on, and joins the history once the store works.")
        try:
            self._journal = Journal(self._database, self.run_id, self._cell)
        except OSError as error:
            self._stop_keeping(error)
        self.flush()

    def changed(self) -> None:
        """Schedule a flush, so that the events of one turn of the event loop are written together."""
        if not self._flush_is_due:
            self._flush_is_due = True
            with contextlib.suppress(RuntimeError):  # An abandoned coroutine is closed outside its loop.
                asyncio.get_running_loop().call_soon(self.flush)

    def flush(self, *, durably: bool = False) -> None:
        with self._lock:
            self._flush_is_due = False
            if not self._is_halted:
                self._append(durably)

    def _append(self, durably: bool = False) -> None:
        events = self._record.events[self._written :]
        if self._journal is not None and events:
            try:
                self._journal.append(events, durably=durably)
            except (OSError, TypeError) as error:
                self._stop_keeping(error)
            self._written += len(events)

    def before_call(self, call: Call, blocks: bool) -> None:
        """Put a call that may write on disk before it starts. Raise `ConfigError` if it must not start."""
        if not self._is_halted:
            self._claims.before_call(call)
        if self.keep and (blocks or call.tool in self._claims.may_write):
            self.flush(durably=call.tool in self._writers)
        if self._is_halted:
            raise ConfigError("Its run had been stopped.", code="run-stopped")

    def halt(self) -> None:
        """Start no more calls, and let only `end` add to the journal, whatever the engine does."""
        with self._lock:
            self._is_halted = True

    def end(self, record: Record) -> None:
        """Store the run's own record, or a closed copy of it. Only the first call has an effect."""
        with self._lock:
            if self._has_ended:
                return
            self._record, self._has_ended = record, True
            self._append()
            journal, self._journal = self._journal, None
        if self._cell is not None and self._guarded:
            reruns.remember(record, self._cell, self._guarded, journal is not None)
        if journal is not None:
            journal.release()
        if self._claims.store_failed or not (journal or self._claims.claimed):
            return
        if journal is not None and journal.size > _MOVED_AT_ONCE_BYTES:
            mover = threading.Timer(_HEAD_START_SECONDS, self._store, (journal,))
            mover.name, mover.daemon = "ptc-store", False
            mover.start()
        else:
            self._store(journal)

    def _store(self, journal: Journal | None) -> None:
        try:
            if journal is None:
                with self._database.write() as connection:
                    resume_once.settle(connection, self._record)
            else:
                move(self._database, journal.path, self._record)
        except StoreError as error:
            _warn(f"{error} The run is whole in memory, and run.save(path) writes it to a file.")

    def _stop_keeping(self, error: Exception) -> None:
        """Delete the journal, since one with a gap could hide a write from a later recovery."""
        if self._journal is not None:
            self._journal.discard()
        self._journal, self.keep = None, False
        _warn(
            f"This run is not kept, because {self._database.live} cannot take it ({error}). Free some space, "
            "or set PTC_HOME to another folder. The run goes on, and run.save(path) writes it to a file."
        )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
