"""Define what a storage keeps, and keep it in memory. folder.py and database.py keep it on disk.

A key's trials form a history: a trial is never overwritten, only superseded by a newer one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.record.ids import new_id
from ptc_notebook.record.state import Record
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.reuse import KeptResult
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey, held, saved_form
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.definition import Tool

Shared = tuple[TrialKey, KeptTrial, Notes]
"""A key, a trial that is kept under any key, and the notes that it is to have under this one."""


@dataclass(frozen=True)
class SavedStudy:
    """All that opens a report again, besides its trials."""

    design: Design
    criteria: Criteria
    trial_ids: tuple[str, ...] | None = None
    """The trials that the report used. None stands for the newest of each key."""
    outcome: dict[str, Any] = field(default_factory=dict)
    """What the study found that its trials do not show, as JSON."""
    news: dict[str, Any] = field(default_factory=dict, compare=False)
    """What the call that first made the report came upon. It does not make the report another one."""
    address: str | None = field(default=None, compare=False)
    """Where a study that was loaded can be loaded again."""


@dataclass(frozen=True)
class AcceptedCase:
    name: str
    right: int
    trials: int
    tokens: float | None = None


@dataclass(frozen=True)
class Accepted:
    """The version that is pinned as the baseline, with its grades by case key."""

    version_id: str
    cases: dict[str, AcceptedCase]


in_memory: dict[str, tuple[Storage, SavedStudy]] = {}
"""The studies that only this process keeps, by address."""


class Storage:
    """The trials, tool results, versions and reports of one evaluation, or of comparisons."""

    def __init__(self) -> None:
        self._trials: dict[TrialKey, dict[str, KeptTrial]] = {}
        self._holders: dict[str, KeptTrial] = {}
        """The newest trial that fetched each result, which is read from it when first wanted."""
        self._results: dict[str, KeptResult] = {}
        self._versions: list[Version] = []
        self._accepted: Accepted | None = None
        self._last_saved: tuple[str, SavedStudy] | None = None

    def arm_ids(self, arms: Sequence[ArmSpec], tools: Iterable[Tool] = ()) -> list[str]:
        """Return the ids under which the arms' trials are filed, those of earlier releases too.

        `tools` are the arms' own. Format 1 read less of a docstring, so its trials may be known only by them.
        """
        return ids_of(arms)

    def history(self, keys: Iterable[TrialKey]) -> dict[TrialKey, list[KeptTrial]]:
        """Return the trials of each key that has any, oldest first."""
        return {key: oldest_first(self._trials[key].values()) for key in keys if key in self._trials}

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        """Return the keys of the cases of which the arm has a trial."""
        return {key.case for key in self._trials if key.arm == arm.key}

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        """Add a trial to its key's history."""
        kept = KeptTrial(notes, held(saved_form(record)), record.id)
        self._trials.setdefault(key, {})[kept.id] = kept
        self._note_results(kept)
        return kept

    def share(self, trials: Sequence[Shared]) -> list[KeptTrial]:
        """File kept trials under other keys too. One that a key has already only gets the new notes."""
        shared = [dataclasses.replace(kept, notes=notes) for _, kept, notes in trials]
        self._file([(key, kept) for (key, _, _), kept in zip(trials, shared, strict=True)])
        return shared

    def _file(self, filed: Sequence[tuple[TrialKey, KeptTrial]]) -> None:
        for key, kept in filed:
            self._trials.setdefault(key, {})[kept.id] = kept

    def prepare_results(self) -> None:
        """Find out which results are kept, so that `result` is quick and cannot fail a trial."""

    def _note_results(self, trial: KeptTrial) -> None:
        for key in trial.notes.reusable:
            self._holders[key] = trial
            self._results.pop(key, None)

    def result(self, key: str) -> KeptResult | None:
        if key not in self._results and (holder := self._holders.get(key)):
            found = results_of(holder.record(), holder.notes)
            self._results |= {each: found[each] for each in found if self._holders[each] is holder}
        return self._results.get(key)

    def versions(self) -> list[Version]:
        """List the versions, with the most recently evaluated last."""
        return list(self._versions)

    def planned(self, criteria: Criteria) -> Criteria:
        """Return the criteria that were set before the first trial, if the storage knows of others."""
        return criteria

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        """Make `version` the most recent. Return False if another process has taken its number."""
        if version is not None:
            self._versions = [*(v for v in self._versions if v.id != version.id), version]
        return True

    def rescore(self, versions: Mapping[int, Version]) -> None:
        """Replace the versions that have these numbers, and keep their order."""
        self._versions = [versions.get(version.number, version) for version in self._versions]

    def save_study(self, study: SavedStudy) -> str:
        """Keep a study, and return the address at which `ptc.load` opens its report."""
        if self._last_saved is None or self._last_saved[1] != study:
            self._last_saved = new_id(), study
            in_memory[self._last_saved[0]] = self, study
        return self._last_saved[0]

    def accepted(self) -> Accepted | None:
        return self._accepted

    def accept(self, accepted: Accepted) -> None:
        self._accepted = accepted


def ids_of(arms: Sequence[ArmSpec]) -> list[str]:
    """Return each arm's key, with its name if an earlier arm is the same set-up, as in a test of noise."""
    ids: list[str] = []
    for arm in arms:
        ids.append(f"{arm.key}/{arm.name}" if arm.key in ids else arm.key)
    return ids


def oldest_first(trials: Iterable[KeptTrial]) -> list[KeptTrial]:
    return sorted(trials, key=lambda kept: (kept.notes.kept_at or kept.notes.summary.created, kept.id))


def results_of(record: Record, notes: Notes) -> dict[str, KeptResult]:
    """Return the results of a trial that later trials may reuse."""
    return {
        key: KeptResult(record.calls[position].result_json or b"null", record.setup.created)
        for key, position in notes.reusable.items()
    }
