"""Show how far a study has come: in place in a notebook, or on one line of a terminal."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from ptc_notebook.record.text import count
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.views.headline import spending
from ptc_notebook.views.markup import render

Show = Callable[[str, Callable[[], str]], None]
"""A function of a line for a terminal, and of a function that draws the HTML for a notebook."""

_WAIT_PER_PAINT = 20
"""Painting reads every trial, so it is kept to about a twentieth of the study's time."""


class Progress:
    """`paint` must be called on the thread that began the study."""

    def __init__(self, draw: Callable[[Study], None]) -> None:
        self._draw, self._next_paint = draw, 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_paint

    def paint(self, study: Callable[[], Study]) -> None:
        began, self._next_paint = time.thread_time(), math.inf
        self._draw(study())
        self._next_paint = time.monotonic() + _WAIT_PER_PAINT * (time.thread_time() - began)


@contextlib.contextmanager
def progress(study: Callable[[], Study]) -> Iterator[Progress | None]:
    """Open a place for progress, or yield None where nobody would see the progress."""
    with live_place() as show:
        if show is None:
            yield None
            return

        def draw(now: Study) -> None:
            show(progress_line(now), lambda: progress_html(now))

        draw(study())
        yield Progress(draw)


def progress_line(study: Study) -> str:
    if study.checking:
        done, total = study.checking
        return f"Checking kept trials against today's tools: {done:,} of {total:,}"
    planned = len(study.planned)
    finished = f"{planned - len(study.missing):,} of {count(planned, 'trial')}"
    return " · ".join([finished, *(f"{part} so far" for part in spending(study))])


def progress_html(study: Study) -> str:
    design, arms = study.design, []
    graded = any(case.expect for case in design.cases)
    planned = Counter(slot.arm for slot in study.planned)
    if study.checking:
        arms.append(("check", study.checking[0] / (study.checking[1] or 1), "no model request"))
    for arm in () if study.checking else sorted(planned):
        measures = [study.trials[s].measures for s in study.planned if s.arm == arm and s in study.trials]
        right, failed = sum(bool(m.correct) for m in measures), sum(m.status != "completed" for m in measures)
        tally = [
            f"{len(measures):,} done",
            *[f"{right:,} right"] * graded,
            *[f"{failed:,} failed"] * bool(failed),
        ]
        share = len(measures) / planned[arm]
        arms.append((design.arms[arm].name, share, ", ".join(tally)))
    errors = [
        t.measures.error for slot, t in study.trials.items() if t.measures.error and slot in study.fresh
    ]
    return render(
        "study_progress.html",
        "ptc_notebook.studies.views",
        title=design.evaluation or "Comparison",
        line=progress_line(study),
        arms=arms,
        error=next(reversed([*errors, *study.outages.values()]), None),
    )


def live_place() -> contextlib.AbstractContextManager[Show | None]:
    """Open a place that is drawn again and again in a notebook or a terminal, and then cleared."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _in_notebook()
    return _in_terminal() if sys.stderr is not None and sys.stderr.isatty() else contextlib.nullcontext()


@contextlib.contextmanager
def _in_notebook() -> Iterator[Show]:
    from IPython.display import display

    # HTML alone, since notebook tests compare text; and not a widget, which a saved notebook cannot reopen.
    place = display({"text/html": ""}, raw=True, display_id=True)
    try:
        yield lambda line, html: place.update({"text/html": html()}, raw=True)
    finally:
        place.update({"text/html": ""}, raw=True)


@contextlib.contextmanager
def _in_terminal() -> Iterator[Show]:
    def write(text: str) -> None:
        print(f"\r{text:<79}\r", end="", file=sys.stderr, flush=True)

    try:
        yield lambda line, html: write(line)
    finally:
        write("")
