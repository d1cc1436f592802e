"""Say what changed from one set-up to another: in a word, in a clause, and as a whole diff."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ptc_notebook.analysis.differences import changed_lines, facts_of
from ptc_notebook.record.text import shorten
from ptc_notebook.studies.versions.spec import ArmSpec

_LONG_LINE = 160
_PART_NAMES = {"output_schema": "result shape", "allowed_callers": "callers"}


@dataclass(frozen=True)
class Change:
    """One part differs. `tool` is None for a part of the run's own, such as its instructions."""

    tool: str | None
    part: str
    old: Any = None
    new: Any = None
    is_digest: bool = False

    @property
    def label(self) -> str:
        """A few words, such as "get_stock description"."""
        return f"{self.tool} {_PART_NAMES.get(self.part, self.part)}" if self.tool else self.part

    @property
    def is_worth_a_diff(self) -> bool:
        """False for a digest, which has no lines, and for a route, which its clause shows."""
        return not self.is_digest and self.part != "route"

    @property
    def lines(self) -> list[str]:
        """The lines of the diff, each led by `-`, `+` or a space."""
        lines = changed_lines(_lines_of(self.old), _lines_of(self.new))
        return lines or [f"- {self.old!r}", f"+ {self.new!r}"]


def changes(before: ArmSpec, after: ArmSpec) -> list[Change]:
    old, new = ({"route": arm.route, "model": arm.model, **arm.options} for arm in (before, after))
    found, edited = list(_between(None, old, new)), edited_tools(before, after)
    for tool in before.tools | after.tools:
        then, now = before.tools.get(tool), after.tools.get(tool)
        if then is None or now is None:
            found.append(Change(tool, "added" if then is None else "removed", then, now))
            continue
        found += (change for change in _between(tool, then, now) if change.part != "unknown_effect")
        found += [Change(tool, "source", is_digest=True)] * (tool in edited)
    if not edited and _with_other_cells(before, after):
        found.append(Change(None, "tool cell", is_digest=True))
    return found + [
        Change(None, c.part, is_digest=True) for c in _between(None, before.digests, after.digests)
    ]


def edited_tools(before: ArmSpec, after: ArmSpec) -> set[str]:
    """Name the tools of both set-ups whose own source differs."""
    return {t for t in _with_other_cells(before, after) if before.sources.get(t) != after.sources.get(t)}


def _with_other_cells(before: ArmSpec, after: ArmSpec) -> set[str]:
    old, new = before.sources | before.cells, after.sources | after.cells
    return {tool for tool in before.tools.keys() & after.tools if old.get(tool) != new.get(tool)}


def _between(tool: str | None, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    return (
        Change(tool, key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
    )


def _lines_of(value: Any) -> list[str]:
    if isinstance(value, str):
        return [piece for line in value.split("\n") for piece in _pieces_of(line)]
    return [line.removeprefix(".").removeprefix(": ") for line in facts_of("", value)]


def _pieces_of(line: str) -> list[str]:
    """Cut a paragraph into sentences, so that the one which was edited stands alone."""
    if len(line) <= _LONG_LINE:
        return [line]
    sentences = re.split(r"(?<=[.!?])\s+", line)
    return [piece for sentence in sentences for piece in textwrap.wrap(sentence, _LONG_LINE)]


def differences(before: ArmSpec, after: ArmSpec) -> list[str]:
    """Return a clause for each option and each tool that differs."""
    found = changes(before, after)
    # Two scripted arms nearly always have two scripts, so that is said only if nothing else is.
    found = [change for change in found if change.label != "script"] or found
    clauses = [_clause(change) for change in found if change.tool is None]
    parts: dict[str, list[str]] = {}
    for change in found:
        if change.tool is not None:
            parts.setdefault(change.tool, []).append(change.part.replace("parameters", "input schema"))
    for tool, names in parts.items():
        another = "" if names in (["added"], ["removed"]) else "another "
        clauses.append(f"tool {tool}: {another}{' and '.join(names)}")
    return clauses


def _clause(change: Change) -> str:
    def shown(value: object) -> str:
        if value is None:
            return "not set"
        plain = change.part in ("route", "model")
        return shorten(str(value) if plain else json.dumps(value, ensure_ascii=False), 60)

    if change.is_digest:
        return f"another {change.part}"
    old, new = shown(change.old), shown(change.new)
    return f"{change.part}: changed after {old}" if old == new else f"{change.part}: {old} → {new}"
