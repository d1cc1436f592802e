"""Decide which tools write, since a write ends a stretch."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.tools.effects import looks_like_write
from ptc_notebook.tools.toolbox import Toolbox

Writes = str | Iterable[str] | None


@dataclass(frozen=True, slots=True)
class Effects:
    writes: frozenset[str]
    guessed: dict[str, bool]
    """The tools that are known only by their names, and whether each was taken for a write."""
    unmatched: list[str]
    """The names and patterns in `writes=` that match no tool."""


def effects_of(records: Sequence[Record], tools: Toolbox, writes: Writes) -> Effects:
    given = list(writes) if isinstance(writes, Iterable) and not isinstance(writes, str) else [writes]
    patterns = [pattern for pattern in given if isinstance(pattern, str)]
    if writes is not None and patterns != given:
        raise ConfigError(
            f'writes must be a list of names or patterns, such as ["cancel_*"], not {writes!r:.80}.',
            code="bad-writes",
        )
    logged = [spec for record in records for spec in record.setup.tools if spec.full_name not in tools]
    specs = {spec.full_name: spec for spec in [*logged, *tools.specs]}

    def matches(spec: ToolSpec, pattern: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for name in (spec.name, spec.full_name))

    known = {spec.full_name for spec in [*logged, *tools.specs] if spec.writes}
    known |= {name for name, spec in specs.items() if any(matches(spec, each) for each in patterns)}
    # A recorded tool changes nothing, but the tool that it stands for may have.
    reads = {
        name
        for name, tool in tools.items()
        if tool.is_read and getattr(tool.function, "connector", None) != "recorded"
    }
    unmarked = sorted(specs.keys() - known - reads) if writes is None else []
    guessed = {name: looks_like_write(name) for name in unmarked}
    return Effects(
        frozenset(known | {name for name in guessed if guessed[name]}),
        guessed,
        [each for each in patterns if not any(matches(spec, each) for spec in specs.values())],
    )
