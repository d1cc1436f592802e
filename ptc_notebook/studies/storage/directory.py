"""Read and write the files of a study's folder, as if it were of today's format and could be written."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store import files
from ptc_notebook.store.reading import parse_json, read_bytes
from ptc_notebook.studies.storage import layout, saved

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class Directory:
    """A file that is `put` is held in memory, and can be read, until `flush` writes it.

    So a folder of an earlier format is converted in memory, and on disk only when it is first written to.
    """

    def __init__(self, path: files.StrPath) -> None:
        self.name, self._path = str(path), files.locate(path)
        self._unwritten: dict[str, bytes] = {}
        self._unwritten_lines: dict[str, bytes] = {}
        self._logs: dict[str, str] = {}
        self._parts: dict[str, bytes] = {}
        self._stamp = 0
        self._lock = threading.RLock()
        self.exists = (self._path / layout.MARKER).exists()
        if not self.exists:
            if self.list("trials"):
                raise ConfigError(
                    f"{self.name} has trials and no {layout.MARKER}. Restore it, or choose another folder.",
                    code="not-a-study",
                )
            self.put(layout.MARKER, saved.indented(saved.HEAD))
        elif (
            saved.format_of(old := self.json(layout.MARKER), self.shown(layout.MARKER)) < saved.FORMAT_VERSION
        ):
            from ptc_notebook.studies.storage.migrations import convert_folder

            with saved.reading(self.shown(layout.MARKER)):
                self._unwritten = convert_folder(old, self.list("trials"), self.read)

    @property
    def is_old(self) -> bool:
        """Whether the folder on disk is still of an earlier format."""
        return self.exists and layout.MARKER in self._unwritten

    def shown(self, name: str) -> str:
        return Path(self.name, name).as_posix()

    def list(self, directory: str) -> list[str]:
        """List the names of a directory's files and directories, in order."""
        with self._lock:
            held = [*self._unwritten, *self._unwritten_lines]
            inside = [name.removeprefix(f"{directory}/") for name in held if name.startswith(f"{directory}/")]
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                inside += os.listdir(self._path / directory)  # noqa: PTH208 (a Path for each trial is slow)
        return sorted({f"{directory}/{name.partition('/')[0]}" for name in inside if name[0] != "."})

    def read(self, name: str) -> bytes:
        return self._unwritten.get(name) or read_bytes(self._path / name)

    def json(self, name: str) -> Any:
        with saved.reading(self.shown(name)):
            return parse_json(self.read(name), self.shown(name))

    def part(self, kind: str, name: str) -> bytes:
        if (file := layout.part_file(kind, name)) not in self._parts:
            self.json(file)  # A damaged part is blamed, and not the file that names it.
            self._parts[file] = self.read(file)
        return self._parts[file]

    def next_stamp(self, after: int = 0) -> int:
        """Return the time in milliseconds, but later than `after`, which another clock may have set."""
        self._stamp = max(time.time_ns() // 10**6, after + 1, self._stamp + 1)
        return self._stamp

    def put(self, name: str, data: bytes, *, replace: bool = False) -> None:
        with self._lock:
            if replace or not (self._path / name).exists():
                self._unwritten[name] = data

    def append(self, directory: str, lines: bytes, after: int) -> None:
        """Add lines to a log that only this study writes. It sorts after the stamp `after`."""
        with self._lock:
            if directory not in self._logs:
                self._logs[directory] = (
                    f"{directory}/{self.next_stamp(after):013}_{secrets.token_hex(4)}.jsonl"
                )
            log = self._logs[directory]
            self._unwritten_lines[log] = self._unwritten_lines.get(log, b"") + lines

    def close_logs(self) -> None:
        """Start new logs from now on, since these may be committed."""
        self._logs.clear()

    def flush(self, *, needed: bool = True) -> bool:
        """Write what is held. What is not `needed` stays in memory if the folder is read-only."""
        with self._lock, self._writing(needed):
            for name in list(self._unwritten):
                files.write_atomically(self._path / name, self._unwritten[name])
                del self._unwritten[name]
            for name in list(self._unwritten_lines):
                (self._path / name).parent.mkdir(parents=True, exist_ok=True)
                with (self._path / name).open("ab") as log:
                    log.write(self._unwritten_lines[name])
                del self._unwritten_lines[name]
            return True
        return False

    @contextlib.contextmanager
    def _writing(self, needed: bool) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close_logs()  # The last line of one may be cut short.
            if needed or error.errno not in _READ_ONLY:
                raise ConfigError(
                    f"The folder {self.name} cannot be written: {error.strerror}. Choose another.",
                    code="unwritable-folder",
                ) from None
