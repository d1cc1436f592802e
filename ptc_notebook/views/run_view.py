"""The static view draws a run as HTML that needs no script and no kernel."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.record.state import Record
from ptc_notebook.views import wording
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.markup import MAX_BYTES, fit, render
from ptc_notebook.views.view_model import WHOLE, ViewLimits, run_model
from ptc_notebook.views.waterfall import failures_first


def run_html(
    record: Record,
    findings: Sequence[wording.Finding] = (),
    notes: Sequence[str] = (),
    *,
    hints: Hints | None = None,
    name: str | None = None,
    most_bytes: int | None = MAX_BYTES,
) -> str:
    """This draws a run, within `most_bytes` however large the run is. With None, nothing is left out.

    `run_model` describes the other arguments.
    """

    def draw(limits: ViewLimits) -> str:
        model = run_model(
            record, findings, notes, limits=limits, name=name, hints=hints, choose=failures_first
        )
        return render("run.html", run=model, limits=limits)

    return fit(lambda scale: draw(ViewLimits().scaled(scale)), most_bytes) if most_bytes else draw(WHOLE)
