"""Tell a running tool which call it serves, and keep what it prints on that call."""

from __future__ import annotations

import contextvars
import sys
import threading
import warnings
from collections.abc import Iterable
from typing import Any, Self

from ptc_notebook.record import secrets
from ptc_notebook.record.calls import NOTE_PREFIX, Call
from ptc_notebook.record.text import valid_unicode

_MOST_PRINTED = 64 * 1024
_MOST_HELD = _MOST_PRINTED + 4096  # A credential that the cut would split can still be found.


class Capture:
    """A context that is entered round a tool's code, on whichever thread or task runs it."""

    __slots__ = ("_length", "_pieces", "_token", "call", "note")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.note = ""
        self._pieces: list[str] = []
        self._length = 0

    def __enter__(self) -> Self:
        streams.hold()
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        streams.release()

    def write(self, text: str) -> None:
        if self._length < _MOST_HELD:
            self._pieces.append(text[: _MOST_HELD - self._length])
        self._length += len(text)

    @property
    def printed(self) -> str:
        if not self._length:
            return ""
        text, cut = valid_unicode("".join(self._pieces)), self._length - _MOST_PRINTED
        if cut <= 0:
            return text
        return f"{secrets.clean(text)[:_MOST_PRINTED]}\n[{cut:,} more characters not kept]"


_current: contextvars.ContextVar[Capture | None] = contextvars.ContextVar("ptc_call", default=None)


def current_call() -> Call | None:
    """Return the call that the running tool is serving, or None outside a run.

    Its `id` is the same after a pause and resume, so it can serve as an idempotency key.
    """
    capture = _current.get()
    return None if capture is None else capture.call


def leave_note(text: str) -> None:
    """Tell the model something that the running call's result has no place for, such as a next page.

    Outside a run there is no model to tell, so the note is a warning.
    """
    if (capture := _current.get()) is None:
        warnings.warn(text, stacklevel=2)
    else:
        capture.note = NOTE_PREFIX + text


class _Router:
    """A stand-in for a stream. `redirect_stdout` would also take what other threads print."""

    def __init__(self) -> None:
        self.stream: Any = None

    def write(self, text: str) -> int:
        capture = _current.get()
        if capture is None:
            self.stream.write(text)
        else:
            capture.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class _Streams:
    """The routers on stdout and stderr, in place for as long as any tool is running."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        # Never freed: print() borrows sys.stdout, and another thread may be in the middle of one.
        self._routers = {"stdout": _Router(), "stderr": _Router()}

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                for name, router in self._routers.items():
                    stream = getattr(sys, name)
                    if stream is not router and stream is not None:
                        router.stream = stream
                        setattr(sys, name, router)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for name, router in self._routers.items():
                    if getattr(sys, name) is router:
                        setattr(sys, name, router.stream)


streams = _Streams()
