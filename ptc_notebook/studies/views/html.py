"""Show a study as HTML: a view of bounded size for a notebook, or a page with everything."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies.trials.design import COSTS, Slot
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.figures import amount, change
from ptc_notebook.studies.verdict.insights import Insights
from ptc_notebook.studies.verdict.pairing import Pair, Study, paired_means
from ptc_notebook.studies.verdict.reasons import name_of
from ptc_notebook.studies.versions.changes import changes
from ptc_notebook.studies.views import grid, headline, tables
from ptc_notebook.studies.views.notes import notes
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.markup import fit, page, render
from ptc_notebook.views.run_view import run_html
from ptc_notebook.views.text import account

_PACKAGE = "ptc_notebook.studies.views"
_PLOTTED_CASES = 80
_LISTED_CASES = 40
_DIFF_LINES = 600
_BYTES_OF_RUNS = 180_000
_BYTES_OF_ONE_RUN = 60_000
_EVERYTHING = 10**9
_DECISIONS = {"adopt": ("✓", "green"), "keep-baseline": ("✕", "red"), "inconclusive": ("?", "amber")}


@dataclass(frozen=True, slots=True)
class _Dots:
    """One case in the paired plot. The positions are from 0 to 100."""

    pair: Pair
    base: float
    other: float
    figures: str
    change: str


@dataclass(frozen=True, slots=True)
class _Plot:
    measure: str
    top: str
    rows: list[_Dots]
    left_out: int


def study_html(study: Study, verdicts: Mapping[str, Verdict], insights: Insights, hints: Hints) -> str:
    """Draw a report for a notebook, within `MAX_BYTES` however large the study is."""
    context = _context(study, verdicts, insights, hints)
    draw_run = functools.cache(functools.partial(_run_view, insights, hints, study))

    def draw(scale: float) -> str:
        space, share = int(_BYTES_OF_RUNS * scale), scale / max(1, study.design.last)

        def view_of(slot: Slot) -> str:
            """Give a run's full view while there is space, and then its text."""
            nonlocal space
            if space <= 0:
                return draw_run(slot, 0)
            space -= len((view := draw_run(slot, _BYTES_OF_ONE_RUN)).encode())
            return view

        sizes = (max(2, int(most * share)) for most in (_LISTED_CASES, _PLOTTED_CASES, _DIFF_LINES))
        return _draw(context, view_of, *sizes)

    return fit(draw)


def study_page(study: Study, verdicts: Mapping[str, Verdict]) -> str:
    """Draw a report as one page with every case and every run, which needs no script, network or Python."""
    insights = Insights(study, whole=True)
    context = _context(study, verdicts, insights, None)
    view = _draw(context, lambda slot: _run_view(insights, None, study, slot, None), *[_EVERYTHING] * 3)
    return page(study.design.evaluation or "Comparison", render("study_page.html", _PACKAGE), view)


def part_html(part: str, rows: Sequence[object]) -> str:
    """Draw the versions, reasons, findings or unused parts as a card of their own."""
    return fit(
        lambda scale: render(
            "study_part.html", _PACKAGE, part=part, rows=rows, most=int(500 * scale), tables=tables
        )
    )


def _context(
    study: Study, verdicts: Mapping[str, Verdict], insights: Insights, hints: Hints | None
) -> dict[str, Any]:
    arms = study.design.arms
    others = range(1, len(arms))
    return {
        "study": study,
        "insights": insights,
        "hints": hints,
        "grid": grid,
        "headline": headline,
        "tables": tables,
        "decisions": _DECISIONS,
        "notes": notes(study),
        "headlines": headline.headlines(study, verdicts),
        "diffs": {arm: [c for c in changes(arms[0], arms[arm]) if c.is_worth_a_diff] for arm in others},
        "rows": grid.rows(study),
        "measures": tables.arm_rows(study),
        "groups": {arm: tables.group_table(study, arm) for arm in others},
        "example_of": lambda name: study.trials[Slot(name.case - 1, study.design.last, name.repeat - 1)],
    }


def _draw(context: dict[str, Any], view_of: Callable[[Slot], str], listed: int, dots: int, lines: int) -> str:
    study = context["study"]
    plotted = range(1, len(study.design.arms)) if tables.is_about_cost(study) else ()
    plots = {arm: _plot(study, arm, dots) for arm in plotted}
    return render(
        "study.html", _PACKAGE, **context, view_of=view_of, plots=plots, listed=listed, diff_lines=lines
    )


def _run_view(
    insights: Insights, hints: Hints | None, study: Study, slot: Slot, most_bytes: int | None
) -> str:
    """Draw a trial's run as markup, or as plain text if it may take no bytes."""
    trial = study.trials[slot]
    try:
        record = trial.kept.record()
    except ConfigError as error:  # Its run has been erased from the store.
        return str(error)
    if most_bytes == 0:
        return account(record)
    own = (hints or Hints()).trial(*name_of(study, slot))
    return Markup(run_html(record, insights.own_findings(trial), hints=own, most_bytes=most_bytes))


def _plot(study: Study, arm: int, most: int) -> _Plot | None:
    pairs, measure = study.pairs(arm), study.criteria.measure
    if not paired_means(pairs, measure):
        measure = "requests"  # Which needs no report from the provider.
    if not pairs:
        return None
    shown = (
        pairs if len(pairs) <= most else sorted(pairs, key=lambda pair: (not pair.lost, not pair.won))[:most]
    )
    groups = list(dict.fromkeys(pair.case.group for pair in pairs))
    top = max(max(means) for means in paired_means(pairs, measure)) or 1
    rows = []
    for pair in sorted(shown, key=lambda pair: groups.index(pair.case.group)):
        means = pair.means(measure)
        base, other = (100 * value / top for value in means) if means else (-1, -1)
        figures = " → ".join(amount(value, measure) for value in means or ())
        rows.append(_Dots(pair, base, other, figures, change([means] if means else [], measure)))
    return _Plot(COSTS[measure], amount(top, measure), rows, len(pairs) - len(shown))
