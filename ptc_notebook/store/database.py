"""Open the store: one SQLite file in `$PTC_HOME`, which several kernels share.

It uses a rollback journal, because WAL does not work on the network drives that hold many users' homes.
Each transaction has a connection of its own, so threads and forked processes need no care.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shutil
import sqlite3
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.schema import MIGRATIONS

WAIT_SECONDS = 10.0
# Waiting holds up the event loop, so a hundred runs must not each wait in turn for a store that is locked.
_BRIEF_WAIT_SECONDS = 0.05
_brief_until: dict[tuple[Path, float], float] = {}
"""After a wait of some length has run out, others of that length are brief until this time."""
_START_AFRESH = "Move it aside to start a new one, or set PTC_HOME to another folder."
_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another process. Close the program that holds it, and try again.",
    sqlite3.SQLITE_FULL: "is on a full disk. Free some space, or set PTC_HOME to a folder on another disk.",
    sqlite3.SQLITE_CORRUPT: f"is corrupt, and was left as it is. {_START_AFRESH}",
    sqlite3.SQLITE_NOTADB: f"is corrupt or not a database, and was left as it is. {_START_AFRESH}",
}


class StoreError(ConfigError):
    """The store cannot be used. The message names its file and the fix."""


class Database:
    def __init__(self, home: Path) -> None:
        self.path = home / "store.sqlite3"
        self.live = home / "live"
        """The folder of the journals and the locks of runs that are going on."""

    @classmethod
    def open(cls) -> Database:
        """Return the store that `$PTC_HOME` names now."""
        home = Path(os.environ.get("PTC_HOME") or platformdirs.user_data_dir("ptc_notebook", appauthor=False))
        try:
            return cls(home.expanduser().absolute())._created()
        except OSError as error:
            return cls(_temporary_home(home, error.strerror))._created()

    def _created(self) -> Database:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.live.mkdir(mode=0o700, exist_ok=True)
        # Closing any descriptor of the file would drop the locks that SQLite holds on it in other threads.
        if not self.path.exists():
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        if not all(os.access(path, os.W_OK) for path in (self.path.parent, self.live, self.path)):
            raise PermissionError(0, "Permission denied")
        return self

    def read(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return self._transaction("BEGIN", WAIT_SECONDS)

    def write(self, wait: float | None = None) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        """Hold the write lock for a block, whose changes are on disk when it ends."""
        return self._transaction("BEGIN IMMEDIATE", WAIT_SECONDS if wait is None else wait)

    @contextlib.contextmanager
    def _transaction(self, begin: str, wait: float) -> Iterator[sqlite3.Connection]:
        if is_brief := time.monotonic() < _brief_until.get((self.path, wait), 0):
            wait = min(wait, _BRIEF_WAIT_SECONDS)
        try:
            connection = sqlite3.connect(self.path, timeout=wait, isolation_level=None)
            with contextlib.closing(connection):
                connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                if self._version(connection) < len(MIGRATIONS):
                    self._migrate(connection)
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            cause = _CAUSES.get(code := getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if code == sqlite3.SQLITE_BUSY and not is_brief:
                _brief_until[self.path, wait] = time.monotonic() + WAIT_SECONDS
            raise StoreError(
                f"The store {self.path} {cause or f'cannot be used ({error}). {_START_AFRESH}'}",
                code="store-unusable",
            ) from error

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The store {self.path} is from a newer ptc_notebook, and was left as it is. "
                "Upgrade ptc_notebook, or set PTC_HOME to another folder.",
                code="store-too-new",
            )
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        # With this, the file shrinks when runs are dropped. It has an effect only before the first table.
        connection.execute("PRAGMA auto_vacuum = FULL")
        connection.execute("BEGIN IMMEDIATE")
        version = self._version(connection)  # Another kernel may have migrated it meanwhile.
        if version == 0 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError(
                f"The store {self.path} is another program's database. {_START_AFRESH}", code="store-unusable"
            )
        for statements in MIGRATIONS[version:]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        connection.execute("COMMIT")


@functools.cache
def _temporary_home(home: Path, why: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="ptc_notebook-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    warnings.warn(
        f"{home} cannot be written ({why}), so runs are kept only until this process ends, and copies of a "
        "paused run are not guarded against a repeated write. Set PTC_HOME to a writable folder.",
        stacklevel=1,
    )
    return folder
