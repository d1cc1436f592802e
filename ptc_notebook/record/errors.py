"""The exceptions that users meet, and the failure that a run or a program holds."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

FailureKind = Literal["syntax", "exception", "limit", "stalled", "crashed", "tool", "model", "user", "replay"]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a run or a program did not complete. `line` counts from 1 in the program."""

    kind: FailureKind
    message: str
    line: int | None = None
    transient: bool = False
    """The request failed on its key, its rate, the server or the connection, so it may work another time."""
    cut_off: bool = False
    """The model's reply ended before it was whole."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


class ShortError(Exception):
    """An error whose message says it all, so IPython shows it without a traceback.

    Attributes:
        code: A stable name for the cause, such as "unknown-tool", which outlasts any rewording.
    """

    def __init__(self, message: str = "", *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code

    def _render_traceback_(self) -> list[str]:
        return f"{type(self).__name__}: {self}".splitlines()


class ConfigError(ShortError, ValueError):
    """The set-up has a mistake. Raised before anything is sent or run."""


class RunError(ShortError):
    """A run did not complete. `run` holds all that it did."""

    def __init__(self, message: str, run: Any = None, *, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.run = run


class ToolError(Exception):
    """Raised by a tool or a guardrail to answer the caller with `{"error": message}`.

    A write that raises it declares that it changed nothing, so the call may be tried again.
    """

    outage: bool = False
    """Set by a connector whose service could not be reached, so that a study blames no version."""


class NotRecorded(ToolError):
    """Raised by a tool that answers from recorded runs, for a call that none of them holds."""


@dataclass(eq=False)
class MayHaveActed(Exception):
    """Raised by a connector's tool that has failed, and may have changed something."""

    message: str
    status: Literal["error", "rejected", "unknown"]
    detail: str = ""
    result_json: bytes | None = None
    """What the caller receives in place of `{"error": message}`."""
    outage: bool = False
    """The service could not be reached, or answered 408, 429 or 5xx."""

    def __str__(self) -> str:
        return self.message


class EndsRun(Exception):
    """Carries, as its `__cause__`, an exception that must stop the run, whoever called the tool."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the names nearest to `name`, led by a space; empty when none is near."""
    near = difflib.get_close_matches(name, list(known), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""
