"""Work out a run's analyses when they are first asked for, and keep them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ptc_notebook.analysis import checking, differences, evidence, hosted, rehearsal
from ptc_notebook.analysis.fates import fates
from ptc_notebook.analysis.findings import Finding, ProgramAnalysis, analyse_programs, direct_findings
from ptc_notebook.analysis.matching import Haystack, seen_by_model
from ptc_notebook.analysis.observation import Observation, Variable, observe
from ptc_notebook.api.blocking import wait_for
from ptc_notebook.api.frames import frame
from ptc_notebook.record.calls import Program
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.toolbox import Toolbox
from ptc_notebook.views.analyses import (
    CheckView,
    DiffView,
    EvidenceView,
    EvidenceViewWithoutModel,
    Findings,
    RehearsalView,
)
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.inspector import interactive_page
from ptc_notebook.views.markup import page
from ptc_notebook.views.run_view import run_html

if TYPE_CHECKING:
    import pandas

VIEW_SECONDS = 2.0
"""A view that nobody asked for spends at most this long on replays."""
_COLUMNS = ("id", "tool", "arguments", "result", "status", "caller", "line", "started", "duration", "printed")
_TYPES = {"line": "Int64", "program": "Int64", "bytes": "int64", "started": "float64", "duration": "float64"}


class Analyses:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._programs: list[ProgramAnalysis] | None = None
        self._with_lines = record
        self._direct: list[Finding] = []
        self._details: dict[tuple[str, str], Observation] = {}

    def _analysed(self, seconds: float | None) -> list[ProgramAnalysis]:
        analyses = self._programs
        if analyses is None or (seconds is None and any(analysis.skipped == "time" for analysis in analyses)):
            analyses = wait_for(lambda _: analyse_programs(self._record, seconds))
            lines = {call_id: line for analysis in analyses for call_id, line in analysis.lines.items()}
            self._programs, self._with_lines = analyses, hosted.with_lines(self._record, lines)
        return analyses

    def with_known_lines(self) -> Record:
        """Return the record with the lines of hosted calls, from a replay or else from the program's text."""
        if self._programs is None and self._with_lines is self._record:
            self._with_lines = hosted.with_lines(self._record, hosted.lines_in_text(self._record))
        return self._with_lines

    def checked(self, *, in_full: bool = False) -> tuple[Record, Findings]:
        """Return the record with the lines of hosted calls, and the findings."""
        seconds = None if in_full else VIEW_SECONDS
        self._direct = self._direct or direct_findings(self._record, seconds)
        findings = Findings(self._analysed(seconds), self._direct)
        return self._with_lines, findings

    def variables(self, program: int = -1) -> list[Variable]:
        """List what a program's top-level variables held at its end, if it could be replayed."""
        return self._analysed(VIEW_SECONDS)[program].variables

    def value(self, program: int, name: str) -> bytes | None:
        """Return the whole value of one of `variables`, as JSON."""
        return self._in_detail(self._record.programs[program], "values").values.get(name)

    def fates(self, call_id: str) -> Any:
        """Return the fate of each value in a call's result, or None if that is not known."""
        record, call = self._record, self._record.calls_by_id[call_id]
        if call.result_json is None:
            return None
        if call.program_id is None:
            was_sent = any(span.start > (call.item or 0) for span in record.response_spans)
            return "reached" if was_sent else "untouched"
        program = record.programs_by_id[call.program_id]
        if self._analysed(None)[record.programs.index(program)].read is None:
            return None
        observed = self._in_detail(program, "exact")
        return None if observed.cut_short else fates(call.result, observed.exact.get(call_id), self._seen)

    @cached_property
    def _seen(self) -> Haystack:
        return Haystack(seen_by_model(self._record))

    def _in_detail(self, program: Program, detail: Literal["exact", "values"]) -> Observation:
        if (program.id, detail) not in self._details:
            observed = wait_for(lambda _: observe(self._record, program, detail=detail))
            self._details[program.id, detail] = observed
        return self._details[program.id, detail]

    def html(self, hints: Hints, notice: str | None) -> str:
        """Draw the run, with `notice` as one more note."""
        record, findings = self.checked()
        return run_html(record, findings, [*findings.skipped, *filter(None, [notice])], hints=hints)

    def evidence(self, require: Any) -> EvidenceView:
        required = evidence.required_values(require)
        shown = EvidenceView if self._record.turns else EvidenceViewWithoutModel
        return shown(**vars(evidence.evidence(self._record, self._analysed(None), required)))

    def rehearsal(self, program: int) -> RehearsalView:
        return RehearsalView(**vars(wait_for(lambda _: rehearsal.rehearse(self._record, program))))

    def check(self, tools: Toolbox) -> CheckView:
        return CheckView(**vars(wait_for(lambda thread: checking.check(self._record, tools, thread))))

    def diff(self, other: Record) -> DiffView:
        return DiffView(**vars(differences.diff(self._record, other)))

    def page(self, *, interactive: bool) -> str:
        title = shorten((self._record.setup.prompt or "").strip(), 80) or "A run"
        if interactive:
            return interactive_page(title, self)
        record, findings = self.checked(in_full=True)
        view = run_html(record, findings, findings.skipped, most_bytes=None)
        return page(title, view, *([self.evidence(())._repr_html_()] if record.calls else []))

    def dataframe(self) -> pandas.DataFrame:
        record = self.checked(in_full=True)[0] if self._record.setup.route == "hosted" else self._record
        programs = {program.id: index for index, program in enumerate(record.programs)}
        rows = [
            [
                *(getattr(call, name) for name in _COLUMNS),
                programs.get(call.program_id or ""),
                len(call.result_json or b""),
            ]
            for call in record.calls
        ]
        return frame(rows, [*_COLUMNS, "program", "bytes"], _TYPES)
