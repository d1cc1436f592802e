"""This module shows a study as HTML, which stays under 500 kB however large the study is."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies.trials.design import COSTS, Slot
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.figures import amount, change
from ptc_notebook.studies.verdict.insights import Insights
from ptc_notebook.studies.verdict.pairing import Pair, Study, paired_means
from ptc_notebook.studies.versions.changes import changes
from ptc_notebook.studies.views import grid, headline, notes, tables
from ptc_notebook.views.markup import fit, render
from ptc_notebook.views.naming import hints
from ptc_notebook.views.run_view import run_html
from ptc_notebook.views.text import account

_PACKAGE = "ptc_notebook.studies.views"
_PLOTTED_CASES = 80
_LISTED_CASES = 40
_DIFF_LINES = 600
_BYTES_OF_RUNS = 140_000
_BYTES_OF_ONE_RUN = 50_000
_DECISIONS = {"adopt": ("✓", "green"), "keep-baseline": ("✕", "red"), "inconclusive": ("?", "amber")}
_QUALITIES = {"better": "green", "worse": "red", "not shown": "amber", None: "blue"}


@dataclass(frozen=True, slots=True)
class _Dots:
    """This is one case in the paired plot. The positions are from 0 to 100."""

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


def study_html(study: Study, verdicts: Mapping[str, Verdict], insights: Insights, name: str) -> str:
    """`name` is a Python expression for the report, from which the view makes hints that can be run."""
    design, rows = study.design, grid.rows(study)
    others, replays = range(1, len(design.arms)), tables.replays(study, insights)
    judged = [(arm, verdicts.get(design.arms[arm].name)) for arm in others or [0]]
    context = {
        "study": study,
        "name": name,
        "grid": grid,
        "headline": headline,
        "notes": notes,
        "tables": tables,
        "decisions": _DECISIONS,
        "qualities": _QUALITIES,
        "banners": [(arm, headline.headline(study, arm, verdict), verdict) for arm, verdict in judged],
        "diffs": {
            arm: [c for c in changes(design.arms[0], design.arms[arm]) if c.is_worth_a_diff] for arm in others
        },
        "rows": rows,
        "tally": Counter(row.outcome for row in rows),
        "replays": replays,
        "measures": tables.arm_rows(study),
        "groups": {arm: tables.group_table(study, arm) for arm in others},
        "inspect": lambda slot: hints(_expression(study, name, slot))["inspect"],
    }

    @functools.cache
    def view_of(slot: Slot, in_full: bool) -> str:
        trial = study.trials[slot]
        try:
            record = trial.kept.record()
        except ConfigError as error:  # Its run has been erased from the store.
            return str(error)
        if not in_full:
            return account(record)
        return Markup(run_html(record, insights.known_findings(slot), name=_expression(study, name, slot)))

    def draw(scale: float) -> str:
        share = scale / max(1, len(others))
        plotted = others if tables.is_about_cost(study) else ()
        return render(
            "study.html",
            _PACKAGE,
            **context,
            plots={arm: _plot(study, arm, max(1, int(_PLOTTED_CASES * share))) for arm in plotted},
            listed=max(1, int(_LISTED_CASES * share)),
            diff_lines=max(2, int(_DIFF_LINES * share)),
            view_of=_rationed(view_of, int(_BYTES_OF_RUNS * scale)),
        )

    return fit(draw)


def part_html(part: str, rows: Sequence[object]) -> str:
    """This shows the versions, the findings or what was unused, as a card of its own."""
    return fit(
        lambda scale: render(
            "study_part.html", _PACKAGE, part=part, rows=rows, most=int(500 * scale), tables=tables
        )
    )


def _expression(study: Study, name: str, slot: Slot) -> str:
    arm = study.design.arms[slot.arm].name
    quoted = f'"{arm}"' if repr(arm) == f"'{arm}'" and '"' not in arm else repr(arm)
    return f"{name}.run({slot.case + 1}, {quoted}{f', {slot.repeat + 1}' if slot.repeat else ''})"


def _rationed(view_of: Callable[[Slot, bool], str], space: int) -> Callable[[Slot], str]:
    """This gives a run's full view while there is space, and then its text."""

    def within_space(slot: Slot) -> str:
        nonlocal space
        if space > 0 and (size := len(view_of(slot, True).encode())) <= _BYTES_OF_ONE_RUN:
            space -= size
            return view_of(slot, True)
        return view_of(slot, False)

    return within_space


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
