"""Read from a program's text what its runtime needs, so that a plain program pays for a small runtime."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

FIRST_TRACKED_SEED = 1 << 31
"""Earlier releases drew smaller seeds, and let an error that nothing awaited pass.

A seed goes with its program into every replay, resume and cassette, so each of those runs as it ran.
"""

# The last three can reach a global without naming it.
_CALENDARS = re.compile(r"Temporal|Intl|globalThis|eval|Function")
_PROMISES = re.compile(r"\basync\b|\.then\b", re.ASCII)
_TOOLS = re.compile(r"\btools\b(?:\.([\w$]+)\()?", re.ASCII)
_LINE_END = re.compile("\r\n|[\n\r\u2028\u2029]")


def runtime_for(code: str, seed: int) -> dict[str, Any]:
    """Return the fields of the runtime's set-up that follow from the program."""
    return {
        "lines": _sole_call_lines(code),
        "calendars": _CALENDARS.search(code) and _source("calendars"),
        "promises": _PROMISES.search(code) and _source("promises"),
        "tracks": seed >= FIRST_TRACKED_SEED,
    }


@functools.cache
def _source(part: str) -> str:
    return '"use strict";' + Path(__file__).with_name(f"{part}.js").read_text("utf-8")


def _sole_call_lines(code: str) -> dict[str, int | None]:
    """Find the line of each tool that is called from only one, which saves a stack trace at every call."""
    lines: dict[str, int | None] = {}
    for number, text in enumerate(_LINE_END.split(code), 1):
        for name in _TOOLS.findall(text):
            if not name:  # Any other mention of `tools` could pass a tool along.
                return {}
            lines[name] = number if lines.get(name, number) == number else None
    return lines
