"""Text and HTML forms of findings, evidence, rehearsals, checks and diffs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from ptc_notebook.analysis.checking import Check
from ptc_notebook.analysis.differences import Diff
from ptc_notebook.analysis.evidence import Evidence, Field
from ptc_notebook.analysis.findings import Finding, ProgramAnalysis
from ptc_notebook.analysis.learning import lacks_shape
from ptc_notebook.analysis.matching import as_text
from ptc_notebook.analysis.rehearsal import Rehearsal, Scenario
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.text import count, shorten
from ptc_notebook.tools.declarations import member
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.markup import View, fit, render
from ptc_notebook.views.text import printable
from ptc_notebook.views.wording import FINDING_TITLES, size

_MOST_ROWS = 200
_MOST_LINES = 60
_MOST_LISTED = 20
_CALL_LENGTH = 200  # In a diff, a few long results would hide the others.
_SKIPPED = {
    "time": "it would take too long here. `run.findings()` takes the time that it needs.",
    "limit": "it reached a limit, and would again.",
    "results": "the log lacks the results of its calls. Import the requests too.",
    "language": "it is Python that ran at Anthropic, and V8 cannot replay it.",
    "differs": "it did not take the same course under observation.",
}
_FATES = {
    "reached": "reaches the model",
    "dropped": "was fetched, and dropped",
    "never-fetched": "was never fetched",
}
_NO_PROOF = "Values are matched as text. A match is not proof of where a value came from."
_FAULTS = {
    "fails-once": "fails once",
    "fails-always": "fails always",
    "empty-list": "is empty",
    "null": "is null",
}
_OUTCOMES = {
    "reported": ("green", "the output tells of the fault"),
    "unchanged": ("grey", "the output is the same"),
    "crashed": ("red", "the program ended in an error"),
    "silent": ("amber", "another result, with no word of the fault"),
    "unrecorded": ("grey", "it made a call that was not recorded, so the rest is not known"),
}


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]


def _one_line(text: str, length: int) -> str:
    return shorten(text[: length + 1].replace("\n", " ⏎ "), length)


def _more(total: int, shown: int, noun: str) -> list[str]:
    return [f"… {count(total - shown, f'more {noun}')}"] if total > shown else []


class Findings(list[Finding]):
    """A list of findings. `skipped` has a sentence on each program that was not checked."""

    hints = Hints(in_magic=False)

    def __init__(self, analyses: Sequence[ProgramAnalysis] = (), direct: Iterable[Finding] = ()) -> None:
        super().__init__(finding for analysis in analyses for finding in analysis.findings)
        self.extend(direct)
        self._several = len(analyses) > 1
        self.skipped: list[str] = []
        for reason, why in _SKIPPED.items():
            numbers = [str(n) for n, analysis in enumerate(analyses, 1) if analysis.skipped == reason]
            if numbers:
                subject = f"Program {', '.join(numbers)}" if self._several else "The program"
                self.skipped.append(f"{subject} was not checked for faults: {why}")

    def place(self, finding: Finding) -> str:
        parts = [
            finding.code,
            self._several and finding.program is not None and f"program {finding.program + 1}",
            finding.line and f"line {finding.line}",
        ]
        return ", ".join(str(part) for part in parts if part)

    def __repr__(self) -> str:
        lines = [f"{self.place(finding)}: {finding.message}" for finding in self[:_MOST_LINES]]
        lines += [*_more(len(self), _MOST_LINES, "finding"), *self.skipped]
        return printable(Hints().filled_in("\n".join(lines)) or "No findings.")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would print it as a list.

    def _repr_html_(self) -> str:
        return render("findings.html", findings=self, titles=FINDING_TITLES, most=_MOST_LINES)


class EvidenceView(Evidence):
    _VERB = "the model saw"

    def _remarks(self) -> list[tuple[str, str]]:
        """List a colour and a sentence for each remark, worst first."""
        fates = sorted(self.required.items(), key=lambda pair: pair[1] == "reached")
        remarks = [
            (
                "green" if fate == "reached" else "red",
                f"Required `{shorten(as_text(value), 80)}` {_FATES[fate]}.",
            )
            for value, fate in fates[:_MOST_LISTED]
        ]
        remarks += [("grey", more) for more in _more(len(fates), _MOST_LISTED, "required value")]
        if self.unsupported:
            said = f"In the answer, but in nothing that the model saw: {_listed(self.unsupported)}."
            remarks.append(
                ("amber", f"{said} It computed or invented {'them' if self.unsupported[1:] else 'it'}.")
            )
        for part in self.unread[:_MOST_LISTED]:
            what = f"`{shorten(part.path, 80)}` of {part.tool} ({size(part.bytes)})"
            remarks.append(("blue", f"No program read {what}. The tool could leave it out."))
        return remarks

    def _totals(self) -> str:
        return f"Tools returned {size(self.returned_bytes)}; {self._VERB} {size(self.seen_bytes)}."

    def __repr__(self) -> str:
        rows = [(part.tool, *_cells(part)) for part in self.fields[:_MOST_LINES]]
        table = _table([("tool", "field", "size", "read", "values seen"), *rows]) if rows else []
        remarks = [sentence for _, sentence in self._remarks()]
        more = _more(len(self.fields), _MOST_LINES, "field")
        return printable("\n".join([self._totals(), *remarks, *table, *more, _NO_PROOF]))

    def _repr_html_(self) -> str:
        shown = self.fields[:_MOST_ROWS]
        return render(
            "evidence.html",
            totals=self._totals(),
            remarks=self._remarks(),
            tools=[(tool, list(parts)) for tool, parts in groupby(shown, key=lambda part: part.tool)],
            cells=_cells,
            largest=max((part.bytes for part in shown), default=1),
            closing=[*_more(len(self.fields), _MOST_ROWS, "field"), _NO_PROOF],
        )


class EvidenceViewWithoutModel(EvidenceView):
    _VERB = "a model would see"


def _listed(values: Iterable[str]) -> str:
    quoted = [f"`{shorten(value, 60)}`" for value in values]
    return ", ".join(quoted[:_MOST_LISTED] + _more(len(quoted), _MOST_LISTED, "value"))


def _cells(part: Field) -> tuple[str, str, str, str]:
    read = {True: "yes", False: "no", None: "–"}[part.read]
    reached = f"{part.reached:,} of {part.values:,}" if part.values else "–"
    return _one_line(part.path, 60) or "(the result)", size(part.bytes), read, reached


class RehearsalView(Rehearsal):
    def _totals(self) -> str:
        tally = {name: sum(scenario.outcome == name for scenario in self.scenes) for name in _OUTCOMES}
        parts = [count(len(self.scenes), "fault"), *(f"{n} {name}" for name, n in tally.items() if n)]
        return " · ".join([*parts, *([f"{self.left_out:,} more not tried"] if self.left_out else [])])

    def __repr__(self) -> str:
        rows: list[Sequence[str]] = [
            (s.tool, _fault(s), s.outcome, _one_line(s.output, 60)) for s in self.scenes
        ]
        rows = [("tool", "fault", "outcome", "output"), ("", "none", "", _one_line(self.output, 60)), *rows]
        return printable("\n".join([self._totals(), *_table(rows)]))

    def _repr_html_(self) -> str:
        met = {
            name: parts for name, parts in _OUTCOMES.items() if any(s.outcome == name for s in self.scenes)
        }
        return render("rehearsal.html", rehearsal=self, totals=self._totals(), outcomes=met, fault=_fault)


def _fault(scenario: Scenario) -> str:
    subject = (
        "" if scenario.fault.startswith("fails") else f"{_one_line(scenario.field, 60) or 'the result'} "
    )
    return subject + _FAULTS[scenario.fault]


class CheckView(Check):
    def _notes(self) -> list[tuple[str, str, str]]:
        """List a colour, a title and a sentence for each note. No problem is left out."""
        notes = [("red", "Problem.", sentence) for sentence in self.problems]
        for tone, title, sentences in (
            ("blue", "Changed.", self.changed),
            ("grey", "Not run.", self.skipped),
        ):
            shown = [*sentences[:_MOST_LISTED], *_more(len(sentences), _MOST_LISTED, "note")]
            notes += [(tone, title, sentence) for sentence in shown]
        return notes

    def _totals(self) -> str:
        return f"{count(len(self.problems), 'problem')} · {count(len(self.changed), 'change')}"

    def __repr__(self) -> str:
        head = f"Check {'passed' if self.ok else 'failed'}: {self._totals()}"
        return printable("\n".join([head, *(f"{title} {sentence}" for _, title, sentence in self._notes())]))

    def _repr_html_(self) -> str:
        return render("check.html", ok=self.ok, totals=self._totals(), notes=self._notes())


def learned_view(before: Sequence[ToolSpec], after: Sequence[ToolSpec]) -> View:
    """Show the declaration of each tool that learned a shape, as it was and as it is."""
    pairs = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    sections = {
        old.full_name: [
            f"{sign} {member(tool).splitlines()[-1].strip()}"
            for sign, tool in zip("-+", (old, new), strict=True)
        ]
        for old, new in pairs
    }
    remarks = []
    if left := [tool.full_name for tool in before if lacks_shape(tool) and tool.full_name not in sections]:
        remarks.append(
            f"No result shows the shape of {_listed(left)}. Make a run that calls them, and learn again."
        )
    if pairs:
        remarks.append(
            "A learned shape lasts until a result does not fit it, or the kernel restarts. To keep one, "
            "copy the tool's `output_schema` into `@ptc.tool(returns=...)`."
        )
    elif not left:
        remarks.append("Every tool already declares the shape of its results.")
    totals = f"{len(pairs):,} of {count(len(before), 'tool')}"
    lines = [f"Learned shapes: {totals}", *(line for body in sections.values() for line in body), *remarks]

    def draw(scale: float) -> str:
        shown = {
            name: [shorten(line, int(20_000 * scale)) for line in body] for name, body in sections.items()
        }
        return render(
            "diff.html",
            title="Learned shapes",
            sections=shown,
            names=("before", "after"),
            totals=totals,
            remarks=remarks,
        )

    return View(printable("\n".join(lines)), fit(draw))


class DiffView(Diff):
    def _sections(self, most: int, length: int) -> dict[str, list[str]]:
        return {
            name: [
                *_clipped(lines[:most], min(length, _CALL_LENGTH) if name == "calls" else length),
                *(f"  {more}" for more in _more(len(lines), most, "line")),
            ]
            for name, lines in self.changes.items()
        }

    def _totals(self) -> str:
        return f"The same: {', '.join(self.same)}." if self.changes else "The runs do not differ."

    def __repr__(self) -> str:
        sections = self._sections(_MOST_LINES, 160).items()
        lines = [line for name, body in sections for line in (f"{name.capitalize()}:", *body)]
        return printable("\n".join([*lines, *([self._totals()] if self.same else [])]))

    def _repr_html_(self) -> str:
        return diff_view(self, "before", "after").html


def diff_view(diff: Diff, *names: str) -> View:
    """Show a diff. `names` are what the reader calls the two runs."""
    shown = DiffView(diff.changes, diff.same)

    def draw(scale: float) -> str:
        sections = shown._sections(max(4, int(_MOST_ROWS * scale)), 600)
        return render(
            "diff.html",
            title="Differences",
            sections=sections,
            names=names,
            totals=shown._totals() if diff.same else "",
            remarks=(),
        )

    return View(repr(shown), fit(draw))


def _clipped(lines: list[str], length: int) -> list[str]:
    """Shorten lines. Where a long one replaces another, show both round the place at which they part."""
    shown = [shorten(line, length) for line in lines]
    for n in range(1, len(lines)):
        old, new = lines[n - 1], lines[n]
        if (
            (old[0], new[0]) == ("-", "+")
            and len(old) > length
            and old[1 : length - 20] == new[1 : length - 20]
        ):
            parts = next(
                (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if at and a != b),
                min(len(old), len(new)),
            )
            for at in (n - 1, n):
                shown[at] = shorten(f"{lines[at][: length // 3]}…{lines[at][parts - length // 4 :]}", length)
    return shown
