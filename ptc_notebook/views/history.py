"""Show kept runs as a table. Ids and ages differ each time, so only the HTML has them.

A notebook is saved with its outputs, so the table holds no result of any run. Each row says how to open one.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from ptc_notebook.record.text import count, shorten
from ptc_notebook.store.runs import Entry
from ptc_notebook.views import hints
from ptc_notebook.views.markup import render
from ptc_notebook.views.text import printable

_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def history_text(entries: Sequence[Entry], total: int, everywhere: bool) -> str:
    rows = (
        f"{n:>3}  {_state(entry):<11}  {printable(shorten(entry.title, 80))}"
        for n, entry in enumerate(entries)
    )
    return "\n".join([_heading(len(entries), total, everywhere), *rows])


def history_html(entries: Sequence[Entry], total: int, everywhere: bool, whole: hints.Hint) -> str:
    """Draw the table. `whole` is the hint that lists all `total` runs."""
    rows = [
        {
            "entry": entry,
            "age": _age(time.time() - entry.created),
            "hints": hints.Hints(entry.id),
            # In Python the run's own view has the hint, since a resume needs its tools and a decision.
            "go_on": hints.either(f"%ptc_resume {entry.id}", f"ptc.load({hints.literal(entry.id)})"),
        }
        for entry in entries
    ]
    more = f"To list them all, run {whole}" if total > len(entries) else ""
    heading = _heading(len(entries), total, everywhere)
    return render("history.html", heading=heading, rows=rows, more=more, everywhere=everywhere)


def _heading(shown: int, total: int, everywhere: bool) -> str:
    said = f"{count(total, 'kept run') if total else 'No kept runs'}{'' if everywhere else ' in this folder'}"
    return said if shown >= total else f"{said}, the newest {shown:,} shown"


def _state(entry: Entry) -> str:
    return "resumed" if entry.resumed_as else entry.status


def _age(seconds: float) -> str:
    return next(
        (f"{count(int(seconds // size), unit)} ago" for size, unit in _UNITS if seconds >= size), "just now"
    )
