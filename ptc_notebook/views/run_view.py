"""Draw a run as static HTML, which needs no script and no kernel."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.record.state import Record
from ptc_notebook.views import wording
from ptc_notebook.views.approvals import approvals
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.markup import MAX_BYTES, View, fit, render
from ptc_notebook.views.text import printable
from ptc_notebook.views.trouble import worst_first
from ptc_notebook.views.view_model import WHOLE, ViewLimits, run_model

_MOST_DECISIONS = 100


def run_html(
    record: Record,
    findings: Sequence[wording.Finding] = (),
    notes: Sequence[str] = (),
    *,
    hints: Hints | None = None,
    most_bytes: int | None = MAX_BYTES,
) -> str:
    """Draw a run or a conversation within `most_bytes`, however large it is. With None, draw all of it.

    `run_model` describes the other arguments.
    """

    def draw(limits: ViewLimits) -> str:
        run = run_model(record, findings, notes, limits=limits, hints=hints, choose=worst_first)
        return render("run.html", run=run, limits=limits)

    return fit(lambda scale: draw(ViewLimits().scaled(scale)), most_bytes) if most_bytes else draw(WHOLE)


def glimpse_html(record: Record, hints: Hints, now: float) -> str:
    """Draw what is known of a run that is under way, for a page that is reloaded or saved meanwhile."""
    run = run_model(
        record, limits=ViewLimits().scaled(0.05), hints=hints, choose=lambda _: [], now=now, plain=True
    )
    done = sum(call.finished for call in record.calls[:])
    return render("glimpse.html", run=run, done=done)


def decisions_view(record: Record, message: str) -> View:
    """Show a run's decisions, followed by `message`, in a form that a notebook can save."""
    decided = [c for c in approvals(record, 1, Hints()) if c["decision"] not in ("pending", "not started")]
    shown = decided[:_MOST_DECISIONS]
    html = render("decisions.html", decisions=shown, left_out=len(decided) - len(shown), message=message)
    lines = [f"{call['decision'].capitalize()}: {call['label']}" for call in shown]
    return View(printable("\n".join([*lines, message])), html)
