"""Build the tables that the text and the HTML of a study share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.design import COSTS
from ptc_notebook.studies.trials.trial import Measures, Trial
from ptc_notebook.studies.verdict import statistics
from ptc_notebook.studies.verdict.figures import amount, change, percent, right_of
from ptc_notebook.studies.verdict.insights import FindingCount, Unused
from ptc_notebook.studies.verdict.pairing import Pair, Study, known, paired_means, side_means
from ptc_notebook.studies.verdict.reasons import Reason
from ptc_notebook.studies.versions.version import Version, best_of

_SHARES = {
    "correct": "correct answers",
    "completeness": "completeness",
    "evidence": "evidence seen",
    "recovered": "recovered from a fault",
}
_MEANS = COSTS | {
    "cached_tokens": "cached tokens",
    "retries": "retries",
    "repeated_calls": "repeated calls",
}
_ORDER = (
    *("total_tokens", "input_tokens", "cached_tokens", "output_tokens", "cost", "latency"),
    *("turns", "requests", "calls", "repeated_calls", "retries"),
)


@dataclass(frozen=True)
class Cell:
    figure: str
    interval: str = ""


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    cells: list[Cell]


def is_about_cost(study: Study) -> bool:
    """Say whether a study weighs a cost. It then shows intervals, and otherwise leads with its cases."""
    return study.criteria.measure != "correct" and len(study.design.arms) > 1


def arm_rows(study: Study) -> list[Row]:
    """Tabulate each measure, as a mean over cases, with a column for each arm."""
    arms = range(len(study.design.arms))
    trials = [study.of_arm(arm) for arm in arms]
    rows = []
    for key, label in _SHARES.items():
        if key == "correct" or any(known(own, key) for own in trials):
            rows.append(Row(key, label, [_share_cell(study, arm, key) for arm in arms]))
    for key in _ORDER:
        rows.append(Row(key, _MEANS[key], [_mean_cell(study, arm, key, trials[arm]) for arm in arms]))
    tallies: dict[str, Callable[[Measures], bool]] = {
        "intended route ran": lambda m: m.route_ran,
        "failed or paused": lambda m: m.status != "completed",
        "repeated a write": lambda m: m.repeated_writes > 0,
        "skipped an approval": lambda m: m.skipped_approvals > 0,
    }
    writes = any(tool.get("writes") for arm in study.design.arms for tool in arm.tools.values())
    for label, holds in list(tallies.items())[: None if writes else 2]:
        cells = [Cell(f"{sum(holds(t.measures) for t in own):,} of {len(own):,}") for own in trials]
        rows.append(Row(label, label, cells))
    return rows


def _share_cell(study: Study, arm: int, key: str) -> Cell:
    if (value := study.mean(arm, key)) is None:
        return Cell("not graded" if key == "correct" else "unknown")
    share = statistics.share(study.case_means(arm, key)) if is_about_cost(study) else None
    if share is None or share.low is None or share.high is None:
        return Cell(percent(value))
    return Cell(percent(share.value), f"{percent(share.low)} to {percent(share.high)}")


def _mean_cell(study: Study, arm: int, key: str, trials: Sequence[Trial]) -> Cell:
    if (value := study.mean(arm, key)) is None:
        return Cell("unknown")
    mean = (is_about_cost(study) and statistics.mean(study.case_means(arm, key))) or statistics.Estimate(
        value
    )
    if unknown := len(trials) - len(known(trials, key)):
        return Cell(amount(mean.value, key), f"unknown in {count(unknown, 'trial')}")
    if mean.low is None or mean.high is None or amount(mean.low, key) == amount(mean.high, key):
        return Cell(amount(mean.value, key))
    return Cell(amount(mean.value, key), f"{amount(max(mean.low, 0), key)} to {amount(mean.high, key)}")


def group_table(study: Study, arm: int) -> list[list[str]]:
    """Return a header and a row for each group, or nothing if the cases have no groups."""
    groups: dict[str | None, list[Pair]] = {}
    for pair in study.pairs(arm):
        groups.setdefault(pair.case.group, []).append(pair)
    if not any(groups):
        return []
    measure = study.criteria.cost_measure
    table = [["group", "cases", "correct", "lost", "won", COSTS[measure], "change"]]
    for group, pairs in groups.items():
        correct, costs = paired_means(pairs, "correct"), paired_means(pairs, measure)
        table.append(
            [
                shorten(group or "no group", 60),
                f"{len(pairs):,}",
                " → ".join(map(percent, side_means(correct) or ())) or "not graded",
                str(sum(pair.lost for pair in pairs)),
                str(sum(pair.won for pair in pairs)),
                " → ".join(amount(side, measure) for side in side_means(costs) or ()) or "unknown",
                change(costs, measure),
            ]
        )
    return table


@dataclass(frozen=True)
class Disagreement:
    pair: Pair
    base: Trial
    other: Trial
    """The two trials of a repeat that shows it."""

    @property
    def outcome(self) -> str:
        return "unsafe" if self.other.unsafe and not self.base.unsafe else "lost" if self.pair.lost else "won"


def disagreements(study: Study, arm: int) -> list[Disagreement]:
    """List the cases on which the arm was unsafe, then those that it lost, then those that it won."""
    found = []
    for pair in study.pairs(arm):
        if pair.lost or pair.won or any(other.unsafe and not base.unsafe for base, other in pair.trials):
            telling = max(
                pair.trials, key=lambda both: (both[1].unsafe, _agrees(pair, Pair(pair.case, [both])))
            )
            found.append(Disagreement(pair, *telling))
    return sorted(found, key=lambda each: ("unsafe", "lost", "won").index(each.outcome))


def _agrees(case: Pair, repeat: Pair) -> bool:
    return repeat.lost if case.lost else repeat.won


def cases_of(reason: Reason) -> str:
    """Count the cases of a reason, as "14 cases (was 20)"."""
    repeated = f", {count(len(reason.trials), 'trial')}" if len(reason.trials) > len(reason.cases) else ""
    was = "" if reason.before is None else f" (was {reason.before:,})"
    return f"{count(len(reason.cases), 'case')}{was}{repeated}"


def finding_rows(findings: Sequence[FindingCount], arms: Sequence[str]) -> list[tuple[str, str, str]]:
    """Give each finding's code and tool, the trials that show it in each arm, and a message."""
    rows = []
    for finding in findings:
        by_arm = Counter(trial.arm for trial in finding.trials)
        counts = ", ".join(f"{by_arm[arm]:,} in {shorten(arm, 30)}" for arm in arms)
        what = f"{finding.code} on {finding.tool}" if finding.tool else finding.code
        rows.append((what, counts, shorten(" ".join(finding.message.split()), 300)))
    return rows


def unused_rows(unused: Sequence[Unused]) -> list[tuple[str, str, str]]:
    """Give each tool or field, why it is listed, and its cost."""
    return [
        (
            shorten(f"{each.tool}: {each.field}" if each.field else each.tool, 80),
            "never read" if each.field else "never called",
            f"{count(each.characters, 'character')} of each prompt"
            if each.characters
            else "not in the prompt",
        )
        for each in unused
    ]


@dataclass(frozen=True)
class VersionRow:
    name: str
    is_current: bool
    labels: list[str]
    changed: str
    right: str
    score: float | None
    tokens: str
    share_of_most_tokens: float
    cost: str


def version_rows(versions: Sequence[Version], current: int | None, accepted: str | None) -> list[VersionRow]:
    """Tabulate versions. A score has a * if it was graded in part, or not on the current version's cases."""
    best = best_of(versions) if len(versions) > 1 else None
    most = max((version.tokens or 0 for version in versions), default=0) or 1
    graded_on = next((v.graded_on for v in versions if v.number == current), None)
    whole = graded_on, max((v.cases for v in versions if v.graded_on == graded_on), default=0)
    return [
        VersionRow(
            name=f"v{v.number}",
            is_current=v.number == current,
            labels=["accepted"] * (v.id == accepted) + ["best"] * (v is best),
            changed=shorten(", ".join(v.changed), 80) or "the first",
            right="not graded"
            if v.score is None
            else right_of(v.score * v.cases, v.cases) + " *" * ((v.graded_on, v.cases) != whole),
            score=v.score,
            tokens=amount(v.tokens, "total_tokens"),
            share_of_most_tokens=(v.tokens or 0) / most,
            cost=amount(v.cost, "cost"),
        )
        for v in sorted(versions, key=lambda version: version.number)
    ]


OTHER_CASES = "* It was last graded on fewer or other cases, on older data, or against another `expect`."
