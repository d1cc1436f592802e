"""Describe an exception briefly, with only the user's own lines and no credential."""

from __future__ import annotations

import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ptc_notebook.record import secrets
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.arguments import underlying

_PACKAGE = str(Path(__file__).parents[1])
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_FRAMES = 4
_MOST_CAUSES = 3

_labellers: list[Callable[[str], str | None]] = []


def label_files_with(label: Callable[[str], str | None]) -> None:
    """Let a notebook show `Cell In[3]` where Python has the name of a temporary file."""
    _labellers[:] = [label]


def _place(filename: str, line: int | None, function: str) -> str:
    name = next(filter(None, (label(filename) for label in _labellers)), None) or Path(filename).name
    return f"{name}, line {line}, in {function}"


def summary(error: BaseException, length: int = 4000) -> str:
    return shorten(secrets.clean(f"{type(error).__name__}: {error}"), length)


def where_raised(error: BaseException) -> str:
    """List the user's frames with their source, innermost last, and then each `raise ... from` cause."""
    parts = [_own_frames(error)]
    for _ in range(_MOST_CAUSES):
        if error.__cause__ is None:
            break
        error = error.__cause__
        parts += [f"Caused by {summary(error, 1000)}", _own_frames(error)]
    return secrets.clean("\n".join(filter(None, parts)))


def _own_frames(error: BaseException) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_PACKAGE)
    ]
    own = [frame for frame in frames if not frame.filename.startswith((*LIBRARIES, "<frozen"))]
    return "\n".join(
        _place(frame.filename, frame.lineno, frame.name) + (f"\n    {frame.line}" if frame.line else "")
        for frame in own[-_MOST_FRAMES:]
    )


def where_defined(function: Callable[..., Any]) -> str:
    code = getattr(underlying(function), "__code__", None)
    if code is None or code.co_filename.startswith(_PACKAGE):
        return ""
    return _place(code.co_filename, code.co_firstlineno, code.co_name)
