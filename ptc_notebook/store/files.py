"""This module reads and writes saved runs, and marks a file so that its run is not resumed twice."""

from __future__ import annotations

import contextlib
import os
import secrets
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import read_bytes
from ptc_notebook.store.saved import Saved, decode, encode

StrPath = str | os.PathLike[str]

_ALREADY = (
    "Doing so again could repeat its writes. Go on from the run that resume() gave, or start a new one."
)
_marking = threading.Lock()


def locate(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f'Give the name of a file or folder, such as "run.json", not {path!r:.80}.')
    return Path(path).expanduser().resolve()


def read(path: Path) -> Saved:
    return decode(read_bytes(path), path.name)


def write(path: StrPath, data: bytes) -> None:
    """To a file that the user named."""
    try:
        write_atomically(locate(path), data)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another path.") from None


class _WrittenPage(str):
    """The text of a page, which a notebook shows as one line that says where it was written."""

    path: str

    def __repr__(self) -> str:
        return f"Wrote {self.path}"


def page(text: str, path: StrPath | None) -> str:
    """Return a page's text, and write it to `path` if there is one."""
    if path is None:
        return text
    write(path, text.encode())
    written = _WrittenPage(text)
    written.path = os.fspath(path)
    return written


def write_atomically(path: Path, data: bytes) -> None:
    """If it fails, the file is as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class SavedFiles:
    """This tracks the files that hold one run, and whether it was resumed from one or from memory."""

    def __init__(self, saved: Saved, paths: Iterable[Path] = ()) -> None:
        self.record, self._resumed, self._paths = saved.record, saved.resumed, set(paths)

    def save(self, path: Path) -> None:
        if self.record.resumable:
            # Saving must not wipe out a mark that another copy has left.
            states = {known: self._state_of(known) for known in self._paths | {path}}
            self._resumed = self._resumed or "resumed" in states.values()
            self._paths -= {known for known, state in states.items() if state == "lost"}
        write(path, encode(self.saved))
        self._paths.add(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (encode(self.saved), self._paths)

    @property
    def saved(self) -> Saved:
        return Saved(self.record, self._resumed)

    def check_unmarked(self) -> None:
        if self._resumed:
            raise ConfigError(f"This run has already been resumed. {_ALREADY}")

    @contextlib.contextmanager
    def marking(self) -> Iterator[None]:
        """This checks that no file shows a resume, and marks them all as resumed unless the block raises."""
        with _marking, contextlib.ExitStack() as locks:
            self.check_unmarked()
            for path in sorted(self._paths):
                locks.enter_context(_locked(path))
                state = self._state_of(path)
                if state == "resumed":
                    raise ConfigError(f"This run has already been resumed, as {path.name} shows. {_ALREADY}")
                if state == "lost":
                    raise _lost(path)
            yield
            self._resumed = True
            for path in self._paths:
                write_atomically(path, encode(self.saved))

    def _state_of(self, path: Path) -> str:
        try:
            saved = read(path)
        except ConfigError:
            return "lost"
        if saved.record.setup.id != self.record.setup.id:
            return "lost"
        ahead = len(saved.record.events) - len(self.record.events)
        return (
            "resumed" if ahead > 0 or (ahead == 0 and saved.resumed) else "waiting" if ahead == 0 else "lost"
        )


def _unpickle(data: bytes, paths: set[Path]) -> SavedFiles:
    return SavedFiles(decode(data, "The pickled run"), paths)


def _lost(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} no longer holds this run, so it cannot show whether a copy was resumed. "
        "If none was, save the run again and then resume it."
    )


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise ConfigError(
            f"This run is already being resumed by another process. If none is running, delete {lock}."
        ) from None
    except FileNotFoundError:
        raise _lost(path) from None
    except OSError as error:
        raise ConfigError(
            f"{path} must be marked as resumed, and cannot be written: {error.strerror}. "
            "Move it to a folder that you can write to, and load it from there."
        ) from None
    try:
        yield
    finally:
        lock.unlink()
