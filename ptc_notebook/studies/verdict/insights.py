"""Add up what replaying a study's trials shows: their findings, and what went unused."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ptc_notebook.analysis.findings import Finding
from ptc_notebook.analysis.shapes import schemas_at
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.studies.cases.case import case_from
from ptc_notebook.studies.grading.diagnosis import Replay, diagnose
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.verdict.reasons import (
    Reason,
    TrialName,
    group_reasons,
    name_of,
    needs_reading,
    wrong_trials,
)
from ptc_notebook.tools.declarations import declare, list_as_calls
from ptc_notebook.tools.schemas import list_at, mapping_at

# A view is bounded by counts and not by time, so that its text is the same on a slow machine.
_MOST_TRIALS, _MOST_REPLAYS, _MOST_CALLS = 400, 200, 10_000
_MORE_FOR_WRONG_TRIALS = 6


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


class Insights:
    """The findings, reasons and unused parts of a study, each worked out only when something asks."""

    def __init__(self, study: Study, *, whole: bool = False) -> None:
        self._study, self._whole = study, whole

    @cached_property
    def covers_all(self) -> bool:
        """Whether a view that nobody asked for can afford to look at every trial."""
        return self._affords(list(self._study.trials.values()), 1)

    @cached_property
    def covers_wrong(self) -> bool:
        """Whether it can afford to look at every wrong trial. It never counts in a sample."""
        return self.covers_all or self._affords(wrong_trials(self._study), _MORE_FOR_WRONG_TRIALS)

    def _affords(self, trials: Sequence[Trial], scale: int) -> bool:
        if self._whole:
            return True
        to_read = list(filter(needs_reading, trials))
        if len(to_read) > _MOST_TRIALS * scale or sum(t.summary.calls for t in trials) > _MOST_CALLS * scale:
            return False
        replays = set()
        for trial in to_read:
            with contextlib.suppress(ConfigError):  # Its run has been erased from the store.
                if (diagnosis := diagnose(trial.kept.id, trial.kept.record)).steps:
                    replays.add(diagnosis.shared_key)
        return len(replays) <= _MOST_REPLAYS * scale

    @cached_property
    def shown_reasons(self) -> list[Reason]:
        """The reasons that a view shows."""
        specs = self._study.design.cases
        if not self.covers_wrong:
            return []
        return group_reasons(self._study, lambda positions: [case_from(specs[at]) for at in positions])

    @cached_property
    def shown_findings(self) -> list[FindingCount]:
        """The findings that a view shows: of every trial, or of every wrong one."""
        if self.covers_all:
            return self.findings(self._study.trials.values())
        return self.findings(wrong_trials(self._study)) if self.covers_wrong else []

    @cached_property
    def shown_unused(self) -> list[Unused]:
        try:
            return self.unused(with_fields=self.covers_all)
        except ConfigError:  # A run has been erased from the store.
            return []

    def own_findings(self, trial: Trial) -> list[Finding]:
        """Return a trial's findings in its own words, if a view looks at that trial at all."""
        is_covered = self.covers_all or (self.covers_wrong and trial.measures.correct is False)
        return _replay(trial, exact=True).findings if is_covered and _replay(trial).findings else []

    def findings(self, trials: Iterable[Trial]) -> list[FindingCount]:
        """Count the trials that show each finding, commonest first."""
        found: dict[tuple[str, str | None], dict[Slot, Trial]] = {}
        for trial in trials:
            for finding in _replay(trial).findings:
                found.setdefault((finding.code, finding.tool), {})[trial.slot] = trial
        counts = []
        for (code, tool), shown_by in found.items():
            names = [name_of(self._study, slot) for slot in sorted(shown_by)]
            latest = shown_by[min(shown_by, key=lambda slot: (-slot.arm, slot.case, slot.repeat))]
            own = _replay(latest, exact=True).findings
            message = next((f.message for f in own if (f.code, f.tool) == (code, tool)), "")
            counts.append(FindingCount(code, tool, len(names), names, message))
        return sorted(counts, key=lambda each: (-each.count, each.code, each.tool or ""))

    def unused(self, with_fields: bool = True) -> list[Unused]:
        """List what the last arm did not use, dearest first."""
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
            for field, read in _replay(trial).read.items():
                unread[field] = unread.get(field, True) and read is False
        # The `error` of a failed call is no field of the tool's.
        return [field for field, never in unread.items() if never and field[1] != "error"]


def _replay(trial: Trial, *, exact: bool = False) -> Replay:
    kept = trial.kept
    with contextlib.suppress(ConfigError):  # Its run has been erased from the store.
        if needs_reading(trial):
            return diagnose(kept.id, kept.record).replay(kept.record, exact=exact)
    return Replay([], {})


def _cost_of_tool(setup: Setup, tool: ToolSpec) -> int:
    if tool.defer_loading:
        return 0
    in_programs = setup.route == "local" and "programmatic" in tool.allowed_callers
    as_function = setup.route != "local" or "direct" in tool.allowed_callers
    write = list_as_calls if setup.model and setup.model.programs == "text" else declare
    declared = len(write([tool])) - len(write([])) if in_programs else 0
    return declared + (len(dumps(api_definitions([tool], setup.route == "hosted"))) if as_function else 0)


def _cost_of_field(setup: Setup, tool: str, path: str) -> int:
    spec = next((spec for spec in setup.tools if spec.full_name == tool), None)
    keys = [None if key == "[]" else key for key in re.findall(r"\[\]|[^.\[\]]+", path.rstrip("[].*"))]
    if spec is None or not keys:
        return 0
    without = copy.deepcopy(spec)
    for holder in schemas_at(Record(dataclasses.replace(setup, tools=(without,))), tool, tuple(keys[:-1])):
        mapping_at(holder, "properties").pop(keys[-1] or "", None)
        if keys[-1] in (required := list_at(holder, "required")):  # Or it is still declared, as `unknown`.
            required.remove(keys[-1])
    return max(0, _cost_of_tool(setup, spec) - _cost_of_tool(setup, without))
