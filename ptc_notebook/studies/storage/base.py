"""A storage keeps a study's trials, their tools' results, and an evaluation's versions.

There are three: this one in memory, a folder (folder.py), and the user's store (stored.py).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.reuse import KeptResult
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey, held, saved_form
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version


class Storage:
    """This keeps everything in memory. A subclass keeps it on disk."""

    def __init__(self) -> None:
        self._trials: dict[TrialKey, KeptTrial] = {}
        self._holders: dict[str, KeptTrial] = {}
        """This has the newest trial that fetched each result, which is read from it when first wanted."""
        self._results: dict[str, KeptResult] = {}
        self._versions: list[Version] = []

    def recognise(self, arm: ArmSpec, tools: Sequence[ToolSpec]) -> None:
        """This lets a storage from an earlier release find an arm that it knows under another key."""

    def arm_ids(self, arms: Sequence[ArmSpec]) -> list[str]:
        """An arm's id is its key, unless an earlier arm is the same set-up, as in a test of the noise."""
        ids: list[str] = []
        for arm in arms:
            ids.append(f"{arm.key}/{arm.name}" if arm.key in ids else arm.key)
        return ids

    def find(self, keys: Iterable[TrialKey]) -> dict[TrialKey, KeptTrial]:
        return {key: self._trials[key] for key in keys if key in self._trials}

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        """This gives the keys of the cases of which the arm has a trial."""
        arm_id = arm.key
        return {key.case for key in self._trials if key.arm == arm_id}

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        """This keeps a trial, in place of any that has its key."""
        kept = self._trials[key] = KeptTrial(notes, held(saved_form(record)))
        self._note_results(kept)
        return kept

    def _note_results(self, trial: KeptTrial) -> None:
        for key in trial.notes.reusable:
            self._holders[key] = trial
            self._results.pop(key, None)

    def annotate(self, key: TrialKey, before: KeptTrial, after: KeptTrial) -> None:
        """This keeps the grades and verdicts that a trial has gained."""
        self._trials[key] = after

    def prepare_results(self) -> None:
        """This finds out which results are kept, so that `result` is quick and cannot fail a trial."""

    def result(self, key: str) -> KeptResult | None:
        if key not in self._results and (holder := self._holders.get(key)):
            found = results_of(holder.record(), holder.notes)
            self._results |= {each: found[each] for each in found if self._holders[each] is holder}
        return self._results.get(key)

    def versions(self) -> list[Version]:
        """The most recently evaluated comes last."""
        return list(self._versions)

    def planned(self, criteria: Criteria) -> Criteria:
        """This gives the criteria that were set before the first trial, if the storage knows of others."""
        return criteria

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        """This makes `version` the most recent. It gives False if another process has taken its number."""
        if version is not None:
            self._versions = [*(v for v in self._versions if v.number != version.number), version]
        return True

    def rescore(self, versions: Mapping[int, Version]) -> None:
        """This replaces the versions that have these numbers, and keeps their order."""
        self._versions = [versions.get(version.number, version) for version in self._versions]


def results_of(record: Record, notes: Notes) -> dict[str, KeptResult]:
    """These are the results of a trial that later trials may reuse."""
    return {
        key: KeptResult(record.calls[position].result_json or b"null", record.setup.created)
        for key, position in notes.reusable.items()
    }
