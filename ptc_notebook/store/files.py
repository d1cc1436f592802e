"""Read saved runs, and write files whole or not at all."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import read_bytes
from ptc_notebook.store.saved import Saved, decode

StrPath = str | os.PathLike[str]


def locate(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(
            f'Give the name of a file or folder, such as "run.json", not {path!r:.80}.', code="bad-path"
        )
    return Path(path).expanduser().resolve()


def read(path: Path) -> Saved:
    return decode(read_bytes(path), path.name)


def _unpickle(data: bytes, paths: set[Path]) -> tuple[Saved, set[Path]]:
    """Read a pickled run and its files. Stored pickles name this function, so it stays here."""
    return decode(data, "The pickled run"), paths


def write(path: StrPath, data: bytes) -> None:
    """Write a file that the user named."""
    try:
        write_atomically(locate(path), data)
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}. Choose another path.", code="cannot-write"
        ) from None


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
    """Replace a file's content. If that fails, the file is as it was."""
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
