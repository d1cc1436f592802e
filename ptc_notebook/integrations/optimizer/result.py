"""Hold what `optimize` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ptc_notebook.studies.report import Report
from ptc_notebook.studies.views.html import study_html
from ptc_notebook.tools.definition import Tool
from ptc_notebook.views import hints
from ptc_notebook.views.markup import render


@dataclass(frozen=True, repr=False)
class Optimization:
    """The best set-up that a search found, and its judgement on the held-out cases.

    Attributes:
        instructions: The best instructions. They are the original's if nothing did better.
        tools: The tools, as copies wherever a description changed.
        report: The arm "original" against the arm "best", on the held-out cases alone. If the search found
            nothing better it has only the first. Its `paid` counts the search too.
        search: What the search saw, and why it stopped.
    """

    instructions: str | None
    tools: list[Tool]
    report: Report
    search: str

    def __repr__(self) -> str:
        return f"On the held-out cases: {self.report!r}\n\n{self.search}"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        own, report = hints.about(self, noun="result"), self.report
        html = render("optimization.html", "ptc_notebook.studies.views", search=self.search, hints=own)
        html += study_html(
            report._study, report.verdicts, report._insights, hints.about(report, report.address)
        )
        return {"text/plain": repr(self), "text/html": html}
