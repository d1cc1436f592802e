"""Detect faults in programs, with one module for each kind.

Models read the messages too, so each names its line and gives its fix as code.
"""

from typing import NamedTuple


class Detected(NamedTuple):
    line: int | None
    message: str
    tool: str | None = None
    field: str | None = None
