"""Write a kept run's events to a journal as it goes, and move it into the store's tables when it ends.

Appending to a file costs microseconds, where a commit costs milliseconds and shuts out other kernels. Each
line is a list of events that ends in a checksum, so a crash can lose only a whole line, and damage is always
noticed (see `salvage.py`). The first line also has a header, which a tab sets apart. Nothing can be read
without that line, so it is written twice.

A process holds one file lock while it has open journals, and their names end in that lock's name. Whoever
reads the history first collects the journals: one whose lock is free, and that has no ending, is of a run
that died, and is closed as interrupted.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import orjson

from ptc_notebook.record.endings import interrupted
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import Event
from ptc_notebook.record.state import Record
from ptc_notebook.store import resume_once, runs
from ptc_notebook.store.database import Database
from ptc_notebook.store.migrations import FORMAT_VERSION
from ptc_notebook.store.salvage import salvaged
from ptc_notebook.store.saved import encode_events, record_from

_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_MOST_HELD_OPEN = 8
"""With more runs at once, each journal is closed between writes, to spare descriptors."""


class _ProcessLock:
    """The one lock of all of a process's runs, since a hundred at once would run out of descriptors."""

    def __init__(self, folder: Path) -> None:
        self.name = secrets.token_hex(6)
        self.journals = 0
        self.lock = filelock.FileLock(folder / f"{self.name}.lock", thread_local=False, mode=0o600)
        self.lock.acquire()


_locks: dict[Path, _ProcessLock] = {}
_changing_locks = threading.Lock()


class Journal:
    def __init__(self, database: Database, run_id: str, cell: str | None) -> None:
        self._folder = database.live
        self._header: dict[str, Any] = {
            "folder": runs.current_folder(),
            "created": time.time(),
            "version": FORMAT_VERSION,
        }
        self._header |= {"cell": cell}
        with _changing_locks:
            self._owner = _locks[self._folder] = _locks.get(self._folder) or _ProcessLock(self._folder)
            self._owner.journals += 1
        self.path = self._folder / f"{run_id}.{self._owner.name}.jsonl"
        self.size = 0
        self._file: int | None = None

    def append(self, events: Sequence[Event], *, durably: bool = False) -> None:
        """Write events so that they outlast this process, and with `durably` a loss of power too."""
        if self.size:
            data = _with_checksum(encode_events(events)) + b"\n"
        else:
            opening = _with_checksum(b"[%s,\t%s" % (orjson.dumps(self._header), encode_events(events)[1:]))
            data = b"%s\n\n%s\n" % (opening, opening)
        if self._file is None:
            self._file = os.open(self.path, _APPEND if self.size else _APPEND | os.O_CREAT, 0o600)
        try:
            self.size += len(data)
            while data:
                data = data[os.write(self._file, data) :]
            if durably:
                os.fsync(self._file)
        finally:
            if self._owner.journals > _MOST_HELD_OPEN:
                self._close()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            os.close(file)

    def release(self) -> None:
        self._close()
        with _changing_locks:
            self._owner.journals -= 1
            if not self._owner.journals:
                del _locks[self._folder]
                self._owner.lock.release()
                _remove(Path(self._owner.lock.lock_file))

    def discard(self) -> None:
        self._close()
        _remove(self.path)
        self.release()


def collect(database: Database, *, only_dead: bool = False) -> list[tuple[runs.Entry, Record]]:
    """Move the runs that have ended or died into the tables, and return those that are going on.

    With `only_dead`, the journals of live processes are not read.
    """
    going_on = []
    for path in sorted(database.live.glob("*.jsonl"), key=_age):
        run_id = path.stem.partition(".")[0]
        is_alive = _is_alive(path)  # It is asked first, so that a dead run's journal is read whole.
        if is_alive and only_dead:
            continue
        try:
            contents = _read(path)
            if contents.header is None:
                if not is_alive:
                    _remove(path)
                continue
            record = record_from(_events_in(contents.sound), contents.header.get("version"), str(path))
        except FileNotFoundError:
            continue
        except ConfigError as error:
            warnings.warn(
                f"A run is left out of the history, and may have made writes. {error}", stacklevel=1
            )
            continue
        if is_alive and record.id != run_id:
            continue  # A resume is about to begin.
        if is_alive and record.status == "running":
            going_on.append(
                (runs.Entry.of(record, contents.header["folder"], contents.header["created"]), record)
            )
        elif contents.damaged:
            with database.read() as connection:
                claimed = resume_once.claimed_by(connection, run_id)
            record = salvaged(record, run_id, _events_in(contents.later), contents.damaged, claimed)
            move(database, path, record, is_whole=False)
            warnings.warn(f"Run {run_id}: {record.error}", stacklevel=1)
        else:
            move(database, path, interrupted(record, run_id), is_whole=False)
            if contents.was_mended:
                warnings.warn(f"Run {run_id}: its journal is damaged, but nothing was lost.", stacklevel=1)
    return going_on


def erase_dead(database: Database, run_id: str = "") -> bool:
    """Delete the journals that no process is writing, or only one run's. Tell whether there were any."""
    dead = [path for path in database.live.glob("*.jsonl") if not _is_alive(path)]
    chosen = [path for path in dead if run_id in ("", path.stem.partition(".")[0])]
    for path in chosen:
        _remove(path)
    return bool(chosen)


def move(database: Database, path: Path, record: Record, *, is_whole: bool = True) -> None:
    """Put a run that has ended into the tables. If that fails, its journal stays for a later try."""
    with database.write() as connection, contextlib.suppress(FileNotFoundError):
        contents = _read(path)
        if not resume_once.lost_the_race(connection, record) and runs.entry(connection, record.id) is None:
            place = {name: contents.header.get(name) for name in ("folder", "created", "cell")}
            lines = b"\n".join(contents.sound) if is_whole and not contents.damaged else None
            runs.add(connection, record, **place, lines=lines)
            resume_once.settle(connection, record)
            runs.trim(connection, spare=record.id)
    _remove(path)


@dataclass
class _Contents:
    header: Any = None
    sound: list[bytes] = field(default_factory=list)
    """The lines before any damage, without their checksums."""
    damaged: bytes = b""
    later: list[bytes] = field(default_factory=list)
    """The sound lines after the first damaged one."""
    was_mended: bool = False
    """One of the two first lines is damaged."""


def _read(path: Path) -> _Contents:
    data = path.read_bytes()
    *lines, torn = data.split(b"\n")
    contents, verified, opening = _Contents(), _without_checksum, b""
    if b'{"crc":"' not in data and lines:  # Release 0.2 wrote its header alone, once, and no checksums.
        verified = _if_json
        lines[:2] = [b"[%s,\t%s" % (lines[0], lines[1][1:])] if lines[1:] else []
    # A crash can cut the last line short, and then its call never started. A damaged newline is no such cut.
    for line in filter(None, [*lines, torn[:-1] if verified(torn[:-1]) else b""]):
        events = verified(line)
        if events is None and len(line) == len(opening) and line[:99] == opening[:99]:
            contents.was_mended = True
        elif events is None:
            contents.damaged += line + b"\n"
        elif b"\t" not in events:
            (contents.later if contents.damaged else contents.sound).append(events)
        elif not opening:
            opening, (header, _, rest) = line, events.partition(b",\t")
            contents = _Contents(orjson.loads(header[1:]), [b"[" + rest], was_mended=bool(contents.damaged))
    if contents.damaged and not opening:
        raise ConfigError(f"{path} is damaged from its start. Delete it.", code="damaged-run")
    return contents


def _with_checksum(events: bytes) -> bytes:
    return b'%s,{"crc":"%08x"}]' % (events[:-1], zlib.crc32(events))


def _without_checksum(line: bytes) -> bytes | None:
    events = line[: -len(b',{"crc":"00000000"}]')] + b"]"
    return events if _with_checksum(events) == line else None


def _if_json(line: bytes) -> bytes | None:
    try:
        return line if isinstance(orjson.loads(line), list) else None
    except orjson.JSONDecodeError:
        return None


def _events_in(lines: list[bytes]) -> list[Any]:
    return [event for line in lines for event in orjson.loads(line)]


def _age(path: Path) -> float:
    """Sort journals by this, since a parent must reach the tables before its child."""
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


def _is_alive(journal: Path) -> bool:
    lock = journal.with_name(f"{journal.stem.partition('.')[2]}.lock")
    try:
        with filelock.FileLock(lock, blocking=False, mode=0o600):
            pass
    except filelock.Timeout:
        return True
    _remove(lock)
    return False


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # On Windows another process may have it open, and then removes it.
        path.unlink()


def _forget_locks() -> None:
    global _changing_locks, _locks
    _changing_locks, _locks = threading.Lock(), {}


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_locks)
