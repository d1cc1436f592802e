"""A run's analyses, worked out when first asked for, from plain code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptc_notebook.analysis import differences, evidence, rehearsal, twin
from ptc_notebook.analysis.findings import Study, studies_of
from ptc_notebook.api.blocking import wait_for
from ptc_notebook.api.frames import frame
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.views.analyses import (
    Findings,
    ShownDiff,
    ShownEvidence,
    ShownEvidenceWithoutModel,
    ShownRehearsal,
)
from ptc_notebook.views.markup import page
from ptc_notebook.views.run_view import run_html

if TYPE_CHECKING:
    import pandas

VIEW_SECONDS = 2.0
"""The most that a view which nobody asked for spends on replays."""
_COLUMNS = ("id", "tool", "arguments", "result", "status", "caller", "line", "started", "duration", "printed")
_TYPES = {"line": "Int64", "program": "Int64", "bytes": "int64", "started": "float64", "duration": "float64"}


class Analyses:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._studies: list[Study] | None = None
        self._lined = record

    def _studied(self, seconds: float | None) -> list[Study]:
        studies = self._studies
        if studies is None or (seconds is None and any(study.skipped == "time" for study in studies)):
            studies = wait_for(lambda _: studies_of(self._record, seconds))
            lines = {call_id: line for study in studies for call_id, line in study.lines.items()}
            self._studies, self._lined = studies, twin.with_lines(self._record, lines)
        return studies

    def checked(self, *, in_full: bool = False) -> tuple[Record, Findings]:
        """The record with the lines of hosted calls, and the findings."""
        findings = Findings(self._studied(None if in_full else VIEW_SECONDS))
        return self._lined, findings

    def html(self, *, in_full: bool = False) -> str:
        record, findings = self.checked(in_full=in_full)
        return run_html(record, findings, findings.skipped)

    def evidence(self, require: Any) -> ShownEvidence:
        required = evidence.required_values(require)
        shown = ShownEvidence if self._record.turns else ShownEvidenceWithoutModel
        return shown(**vars(evidence.evidence(self._record, self._studied(None), required)))

    def rehearsal(self, program: int) -> ShownRehearsal:
        return ShownRehearsal(**vars(wait_for(lambda _: rehearsal.rehearse(self._record, program))))

    def diff(self, other: Record) -> ShownDiff:
        return ShownDiff(**vars(differences.diff(self._record, other)))

    def page(self) -> str:
        views = [self.html(in_full=True), *([self.evidence(())._repr_html_()] if self._record.calls else [])]
        return page(shorten((self._record.setup.prompt or "").strip(), 80) or "A run", *views)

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
