"""Show a study as plain text. It has no id, age or time, so that a rerun reads the same."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.insights import FindingCount, Insights, Unused
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.verdict.reasons import Reason
from ptc_notebook.studies.versions.changes import changes
from ptc_notebook.studies.views import grid, headline, tables
from ptc_notebook.studies.views.notes import notes
from ptc_notebook.views.text import printable

_WIDTH = 100
_MOST_ROWS = 20
_MOST_CASES = 10
_MOST_DIFF_LINES = 60


def study_text(study: Study, verdicts: Mapping[str, Verdict], insights: Insights) -> str:
    design, arms = study.design, [arm.name for arm in study.design.arms]
    findings, unused = insights.shown_findings, insights.shown_unused
    sections = [
        _head(study, verdicts),
        *(_verdict(study, arms.index(name), verdict) for name, verdict in verdicts.items()),
        _titled(f"Why {shorten(arms[-1], 60)} is wrong", _reasons(insights)),
        [_wrapped(f"Note: {note}", "") for note in notes(study)],
        *(_diff(study, arm) for arm in range(1, len(arms))),
        _cases(study),
        _titled(
            "Findings" if insights.covers_all else "Findings in wrong trials",
            findings_lines(findings[:_MOST_CASES], arms) + _more(len(findings), "kind", _MOST_CASES),
        ),
        _titled("Unused", unused_lines(unused[:_MOST_CASES]) + _more(len(unused), "part", _MOST_CASES)),
    ]
    if tables.is_about_cost(study):
        sections.append(_arms(study))
    for arm in range(1, len(arms)):
        groups = tables.group_table(study, arm)
        lines = [*_aligned(groups[: _MOST_ROWS + 1]), *_more(len(groups) - 1, "group", _MOST_ROWS)]
        sections.append(_titled(f"By group, {arms[0]} → {arms[arm]}", lines))
        if tables.is_about_cost(study):
            sections.append(_titled(f"Where {arms[arm]} and {arms[0]} disagree", _disagreements(study, arm)))
    if len(study.versions) > 2:
        recent = tables.version_rows(study.versions, design.version, study.accepted)[-_MOST_ROWS:]
        sections.append(_titled("Versions", versions_lines(recent)))
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def _head(study: Study, verdicts: Mapping[str, Verdict]) -> list[str]:
    lines = []
    for head in headline.headlines(study, verdicts):
        lines += [str(head), *(_wrapped(caveat, "", "  ") for caveat in head.caveats)]
    if study.design.evaluation:
        lines.append(f"{headline.changed(study)}   {headline.bill(study)}")
    else:
        title = f"Comparison against {study.design.arms[0].name}" if verdicts else "One arm"
        lines.append(" · ".join([title, *headline.scope(study)]))
    return [*lines, *filter(None, [headline.steadiness(study)])]


def _reasons(insights: Insights) -> list[str]:
    if not insights.covers_wrong:
        return ["There are too many wrong trials to replay unasked. The report's reasons has them all."]
    reasons = insights.shown_reasons
    return reasons_lines(reasons[:_MOST_CASES]) + _more(len(reasons), "reason", _MOST_CASES)


def reasons_lines(reasons: Sequence[Reason]) -> list[str]:
    return [
        line
        for reason in reasons
        for line in (
            _wrapped(f"{tables.cases_of(reason)}: {reason.cause}", "", "  "),
            _wrapped(f"Open case {reason.trials[0].case}. Next: {reason.edit}", "  "),
        )
    ]


def _verdict(study: Study, arm: int, verdict: Verdict) -> list[str]:
    lines = [f"{study.design.arms[arm].name}: {verdict.decision}", _wrapped(verdict.reason, "  ")]
    differed = _wrapped(f"What differed: {headline.what_differed(study, arm)}", "  ")
    return lines if study.design.evaluation else [*lines, differed]


def _diff(study: Study, arm: int) -> list[str]:
    baseline, other = study.design.arms[0], study.design.arms[arm]
    lines = [
        line
        for change in changes(baseline, other)
        if change.is_worth_a_diff
        for line in (change.label, *(f"  {shorten(line, 200)}" for line in change.lines))
    ]
    shown = lines[:_MOST_DIFF_LINES] + _more(len(lines), "line", _MOST_DIFF_LINES)
    return _titled(f"From {baseline.name} to {other.name}", shown)


def _cases(study: Study) -> list[str]:
    """List the cases to look at. A study of cost lists its disagreements apart, so they are not here."""
    rows, of_cost = grid.rows(study), tables.is_about_cost(study)
    if of_cost:
        return _titled("Wrong in every arm", _told(study, [row for row in rows if row.outcome == "wrong"]))
    lines = _told(study, [row for row in rows if row.outcome in grid.CHANGES and row.outcome != "fixed"])
    lines += _named("fixed", rows)
    rest = (row for row in rows if row.outcome not in (*grid.CHANGES, "right", "new", "not run"))
    return _titled(
        f"Cases ({', '.join(grid.tally(rows))})", lines + _told(study, list(rest)) + _named("new", rows)
    )


def _told(study: Study, rows: Sequence[grid.Row]) -> list[str]:
    lines = []
    for row in rows[:_MOST_CASES]:
        lines.append(f"{row.outcome} {shorten(row.case.name, 60)}: {_one_line(row.case.title, 70)}")
        for arm, cell in zip(study.design.arms, row.cells, strict=True):
            if (trial := cell.telling) and (row.is_changed or trial.unsafe or not trial.measures.correct):
                right = f"{cell.tally} right. " if cell.tally else ""
                said = f'"{_one_line(trial.measures.answer, 100)}" ' if trial.measures.answer else ""
                reason = _one_line(grid.reason_of(trial), 200)
                lines.append(_wrapped(f"{shorten(arm.name, 30)}: {right}{said}{reason}", "  ", "    "))
    return lines + _more(len(rows), "case", _MOST_CASES)


def _named(outcome: str, rows: Sequence[grid.Row]) -> list[str]:
    names = [
        row.case.name
        + (f" ({' → '.join(tallies)})" if (tallies := [c.tally for c in row.cells if c.tally]) else "")
        for row in rows
        if row.outcome == outcome
    ]
    return [_wrapped(f"{outcome} {shorten(', '.join(names), 400)}", "", "  ")] if names else []


def _arms(study: Study) -> list[str]:
    rows = [r for r in tables.arm_rows(study) if r.key != "latency" or study.criteria.measure == "latency"]
    body = [[r.label, *(c.figure + f" ({c.interval})" * bool(c.interval) for c in r.cells)] for r in rows]
    return _aligned([["mean a case (90% interval)", *(arm.name for arm in study.design.arms)], *body])


def _disagreements(study: Study, arm: int) -> list[str]:
    baseline, other, found = (
        study.design.arms[0].name,
        study.design.arms[arm].name,
        tables.disagreements(study, arm),
    )
    return [
        _wrapped(
            f"{each.outcome} {shorten(each.pair.case.name, 60)}. {baseline}: {_in_brief(study, each.base)}. "
            f"{other}: {_in_brief(study, each.other)}.",
            "",
            "  ",
        )
        for each in found[:_MOST_ROWS]
    ] + _more(len(found), "case", _MOST_ROWS)


def _in_brief(study: Study, trial: Trial) -> str:
    tally = grid.Cell(study.of_case(trial.slot.case, trial.slot.arm)).tally
    return grid.outcome_of(trial) + (f" ({tally} right)" if tally else "")


def findings_lines(findings: Sequence[FindingCount], arms: Sequence[str]) -> list[str]:
    rows = tables.finding_rows(findings, arms)
    return [line for what, counts, message in rows for line in (f"{what}: {counts}", _wrapped(message, "  "))]


def unused_lines(unused: Sequence[Unused]) -> list[str]:
    return _aligned(tables.unused_rows(unused))


def versions_lines(rows: Sequence[tables.VersionRow]) -> list[str]:
    if not rows:
        return ["A comparison has no versions. ptc.evaluate makes them."]
    table = [["", "right", "", "tokens a case", "cost a case", "changed"]]
    for row in rows:
        bar = "" if row.score is None else ("█" * round(10 * row.score)).ljust(10, "░")
        name = " ".join([row.name, *["◂"] * row.is_current, *row.labels])
        table.append([name, row.right, bar, row.tokens, row.cost, row.changed])
    return _aligned(table) + [tables.OTHER_CASES] * any(row.right.endswith("*") for row in rows)


def _titled(title: str, lines: Sequence[str]) -> list[str]:
    return [f"{title}:", *(textwrap.indent(line, "  ") for line in lines)] if lines else []


def _more(total: int, noun: str, shown: int) -> list[str]:
    return [f"… and {count(total - shown, f'more {noun}')}"] if total > shown else []


def _one_line(text: str, length: int) -> str:
    return shorten(" ".join(text[: 4 * length].split()), length)


def _wrapped(text: str, indent: str, hanging: str | None = None) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=hanging or indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
