"""These collections are what a report's methods give. Each shows itself as a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ptc_notebook.studies.verdict.insights import FindingCount, Unused
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.version import Version


class Versions(Mapping[int, Version]):
    """These are the versions of an evaluation, by number. They show as a table with a chart."""

    def __init__(self, versions: Iterable[Version], current: int | None) -> None:
        self._by_number = {version.number: version for version in sorted(versions, key=lambda v: v.number)}
        self._current = current

    def __getitem__(self, number: int) -> Version:
        return self._by_number[number]

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_number)

    def __len__(self) -> int:
        return len(self._by_number)

    def __repr__(self) -> str:
        from ptc_notebook.studies.views.text import versions_lines

        return "\n".join(versions_lines(list(self.values()), self._current))

    def _repr_html_(self) -> str:
        from ptc_notebook.studies.views import tables
        from ptc_notebook.studies.views.html import part_html

        return part_html("versions", tables.version_rows(list(self.values()), self._current))


class FindingCounts(list[FindingCount]):
    def __init__(self, counts: Iterable[FindingCount], study: Study) -> None:
        super().__init__(counts)
        self._arms = [arm.name for arm in study.design.arms]

    def __repr__(self) -> str:
        from ptc_notebook.studies.views.text import findings_lines

        return "\n".join(findings_lines(self, self._arms)) or "No trial has a finding."

    def _repr_html_(self) -> str | None:
        from ptc_notebook.studies.views import tables
        from ptc_notebook.studies.views.html import part_html

        return part_html("findings", tables.finding_rows(self, self._arms)) if self else None


class UnusedParts(list[Unused]):
    def __repr__(self) -> str:
        from ptc_notebook.studies.views.text import unused_lines

        return "\n".join(unused_lines(self)) or "Every tool was called, and no field is known to be unread."

    def _repr_html_(self) -> str | None:
        from ptc_notebook.studies.views import tables
        from ptc_notebook.studies.views.html import part_html

        return part_html("unused", tables.unused_rows(self)) if self else None
