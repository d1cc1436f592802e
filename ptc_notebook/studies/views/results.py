"""Define the collections that a report returns. Each shows itself as a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ptc_notebook.studies.verdict.insights import FindingCount, Unused
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.verdict.reasons import Reason
from ptc_notebook.studies.versions.version import Version, best_of
from ptc_notebook.studies.views import tables, text
from ptc_notebook.studies.views.html import part_html


class Versions(Mapping[int, Version]):
    """The versions of an evaluation, by number. They show as a table with a chart."""

    def __init__(self, versions: Iterable[Version], current: int | None, accepted: str | None = None) -> None:
        self._as_evaluated = list(versions)
        self._by_number = {
            version.number: version for version in sorted(self._as_evaluated, key=lambda v: v.number)
        }
        self._current, self._accepted = current, accepted

    @property
    def best(self) -> Version | None:
        """The version with the highest score on the latest cases, or None if none was graded."""
        return best_of(self._as_evaluated)

    @property
    def accepted(self) -> Version | None:
        """The version that was accepted, or None."""
        return next((version for version in self.values() if version.id == self._accepted), None)

    def _rows(self) -> list[tables.VersionRow]:
        return tables.version_rows(self._as_evaluated, self._current, self._accepted)

    def __getitem__(self, number: int) -> Version:
        return self._by_number[number]

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_number)

    def __len__(self) -> int:
        return len(self._by_number)

    def __repr__(self) -> str:
        return "\n".join(text.versions_lines(self._rows()))

    def _repr_html_(self) -> str:
        return part_html("versions", self._rows())


class Reasons(list[Reason]):
    def __repr__(self) -> str:
        return "\n".join(text.reasons_lines(self)) or "No trial is wrong."

    def _repr_html_(self) -> str | None:
        return part_html("reasons", self) if self else None


class FindingCounts(list[FindingCount]):
    def __init__(self, counts: Iterable[FindingCount], study: Study) -> None:
        super().__init__(counts)
        self._arms = [arm.name for arm in study.design.arms]

    def __repr__(self) -> str:
        return "\n".join(text.findings_lines(self, self._arms)) or "No trial has a finding."

    def _repr_html_(self) -> str | None:
        return part_html("findings", tables.finding_rows(self, self._arms)) if self else None


class UnusedParts(list[Unused]):
    def __repr__(self) -> str:
        return (
            "\n".join(text.unused_lines(self)) or "Every tool was called, and no field is known to be unread."
        )

    def _repr_html_(self) -> str | None:
        return part_html("unused", tables.unused_rows(self)) if self else None
