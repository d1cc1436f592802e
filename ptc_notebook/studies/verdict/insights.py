"""This module adds up what replaying a study's trials shows: their findings, and what went unused."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptc_notebook.analysis.findings import Finding
from ptc_notebook.analysis.shapes import schemas_at
from ptc_notebook.api.handle import Run
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.tools.declarations import declare

_ALL_IN_A_VIEW = 48
_SAMPLE_IN_A_VIEW = 12
_CALLS_IN_A_VIEW = 5000
"""A view is bounded by counts and not by time, so that its text is the same on a slow machine."""


class TrialName(NamedTuple):
    """`report.run(*name)` opens the trial. The case and the repeat count from 1."""

    case: int
    arm: str
    repeat: int


@dataclass(frozen=True)
class FindingCount:
    """One kind of finding, on one tool, across a study.

    Attributes:
        code: The kind, such as "absent-field".
        tool: The tool that it concerns, if there is one.
        count: How many trials show it.
        trials: Those trials, each as `(case, arm, repeat)`.
        message: The message of one of them, which gives the fix.
    """

    code: str
    tool: str | None
    count: int
    trials: list[TrialName]
    message: str


@dataclass(frozen=True)
class Unused:
    """A tool that no trial called, or a field of a tool's results that no program read.

    Attributes:
        tool: The tool's full name.
        field: The field's path, such as `orders[].note`, or None for the whole tool.
        characters: What declaring it adds to each request's prompt. It is 0 for an undeclared field.
    """

    tool: str
    field: str | None
    characters: int


class _Replayed(NamedTuple):
    findings: list[Finding]
    read: dict[tuple[str, str], bool | None]
    """This says of each tool's fields whether a program read them, if that is known."""


class Insights:
    """Each trial is replayed at most once, and only when something asks."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._replayed: dict[Slot, _Replayed] = {}

    def sample(self) -> list[Trial]:
        """A view replays every trial of a small study. Of a large one, it replays a few wrong ones."""
        study = self._study
        wanted = [trial for arm in reversed(range(len(study.design.arms))) for trial in study.of_arm(arm)]
        if len(wanted) > _ALL_IN_A_VIEW:
            wrong = [trial for trial in study.of_arm(study.design.last) if trial.measures.correct is False]
            wanted = wrong[:_SAMPLE_IN_A_VIEW]
        done, calls = [], 0
        for trial in wanted:
            if calls + trial.summary.calls <= _CALLS_IN_A_VIEW:
                calls += trial.summary.calls
                with contextlib.suppress(ConfigError):  # Its run may have been erased from the store.
                    self.findings_of(trial)
                    done.append(trial)
        return done

    def findings_of(self, trial: Trial) -> list[Finding]:
        return self._replay(trial).findings

    def known_findings(self, slot: Slot) -> list[Finding]:
        """This gives a trial's findings if it has been replayed, and starts no replay."""
        return self._replayed[slot].findings if slot in self._replayed else []

    def _replay(self, trial: Trial) -> _Replayed:
        if trial.slot not in self._replayed:
            run = Run(trial.kept.record())
            fields = run.evidence().fields if run.programs else []
            read = {(field.tool, field.path): field.read for field in fields if field.path}
            self._replayed[trial.slot] = _Replayed(list(run.findings()), read)
        return self._replayed[trial.slot]

    def findings(self, trials: Iterable[Trial]) -> list[FindingCount]:
        """The commonest comes first."""
        found: dict[tuple[str, str | None], dict[Slot, str]] = {}
        for trial in trials:
            for finding in self.findings_of(trial):
                found.setdefault((finding.code, finding.tool), {}).setdefault(trial.slot, finding.message)
        arms, counts = self._study.design.arms, []
        for (code, tool), messages in found.items():
            names = [TrialName(s.case + 1, arms[s.arm].name, s.repeat + 1) for s in sorted(messages)]
            latest = min(messages, key=lambda slot: (-slot.arm, slot.case, slot.repeat))
            counts.append(FindingCount(code, tool, len(names), names, messages[latest]))
        return sorted(counts, key=lambda each: (-each.count, each.code, each.tool or ""))

    def unused(self, with_fields: bool = True) -> list[Unused]:
        """This looks at the last arm, and gives the dearest first."""
        trials = [t for t in self._study.of_arm(self._study.design.last) if t.summary.responded]
        if not trials:
            return []
        setup = trials[0].kept.record().setup
        called = {tool for trial in trials for tool in trial.summary.tools_called}
        found = [
            Unused(tool.full_name, None, _cost_of_tool(setup, tool))
            for tool in setup.tools
            if tool.full_name not in called and tool.kind != "hosted"
        ]
        if with_fields:
            found += [
                Unused(tool, path, _cost_of_field(setup, tool, path)) for tool, path in self._unread(trials)
            ]
        return sorted(found, key=lambda each: (-each.characters, each.tool, each.field or ""))

    def _unread(self, trials: Sequence[Trial]) -> list[tuple[str, str]]:
        unread: dict[tuple[str, str], bool] = {}
        for trial in trials:
            for field, read in self._replay(trial).read.items():
                unread[field] = unread.get(field, True) and read is False
        # The `error` of a failed call is no field of the tool's.
        return [field for field, never in unread.items() if never and field[1] != "error"]


def _cost_of_tool(setup: Setup, tool: ToolSpec) -> int:
    if tool.defer_loading:
        return 0
    in_programs = setup.route == "local" and "programmatic" in tool.allowed_callers
    as_function = setup.route != "local" or "direct" in tool.allowed_callers
    declared = len(declare([tool])) - len(declare([])) if in_programs else 0
    return declared + (len(dumps(api_definitions([tool], setup.route == "hosted"))) if as_function else 0)


def _cost_of_field(setup: Setup, tool: str, path: str) -> int:
    spec = next((spec for spec in setup.tools if spec.full_name == tool), None)
    keys = [None if key == "[]" else key for key in re.findall(r"\[\]|[^.\[\]]+", path.rstrip("[]"))]
    if spec is None or not keys:
        return 0
    without = copy.deepcopy(spec)
    for holder in schemas_at(Record(dataclasses.replace(setup, tools=(without,))), tool, tuple(keys[:-1])):
        holder.get("properties", {}).pop(keys[-1], None)
    return max(0, _cost_of_tool(setup, spec) - _cost_of_tool(setup, without))
