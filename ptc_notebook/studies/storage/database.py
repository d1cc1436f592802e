"""This module keeps a study in the user's store, where each trial's run is a kept run like any other."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Mapping

import orjson

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs, trials
from ptc_notebook.store.database import Database, StoreError
from ptc_notebook.studies.storage import saved
from ptc_notebook.studies.storage.base import Storage, results_of
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.reuse import KeptResult
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version

_LISTED_IN_HISTORY = 10
"""A folder's history lists the first trials of each call, so that a large study does not bury its runs."""


class DatabaseStorage(Storage):
    """A name belongs to the current folder."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._database, self._folder = Database.open(), runs.current_folder()
        self._study = orjson.dumps([self._folder, name]).decode()
        self._kept_now = 0
        self._waiting: list[tuple[TrialKey, Record, Notes]] = []
        self._committing = threading.Lock()
        self._calls: set[str] = set()
        """These calls have a kept result, so any other needs no look at the store."""

    def find(self, keys: Iterable[TrialKey]) -> dict[TrialKey, KeptTrial]:
        wanted, found = set(keys), {}
        with self._database.read() as connection:
            for arm in {key.arm for key in wanted}:
                for case, repeat, run_id, notes in trials.of_arm(connection, self._study, arm):
                    if (key := TrialKey(arm, case, repeat)) in wanted:
                        found[key] = self._kept(saved.read_json(Notes, notes), run_id)
        return found

    def _kept(self, notes: Notes, run_id: str) -> KeptTrial:
        return KeptTrial(notes, functools.partial(_read_run, self._database, run_id))

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        with self._database.read() as connection:
            return trials.cases_of(connection, self._study, arm.key)

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        """Trials that end while a commit is under way share the next one, since each takes several fsyncs."""
        self._waiting.append((key, record, notes))
        with self._committing:
            if batch := self._waiting[:]:
                self._commit(batch)
                del self._waiting[: len(batch)]
        return self._kept(notes, record.id)

    def _commit(self, batch: list[tuple[TrialKey, Record, Notes]]) -> None:
        with self._database.write() as connection:
            runs.trim(connection)
            for key, record, notes in batch:
                self._kept_now += 1
                folder = self._folder + " (trials)" * (self._kept_now > _LISTED_IN_HISTORY)
                runs.add(connection, record, resumed=True, folder=folder)
                trials.add(connection, self._study, key, record.id, _json(notes), results_of(record, notes))
                self._calls.update(notes.reusable)

    def annotate(self, key: TrialKey, before: KeptTrial, after: KeptTrial) -> None:
        if before.notes.verdicts != after.notes.verdicts:  # Only a folder is ever opened without its graders.
            with self._database.write() as connection:
                trials.annotate(connection, self._study, key, _json(after.notes))

    def prepare_results(self) -> None:
        with self._database.read() as connection:
            self._calls = trials.calls(connection, self._study)

    def result(self, key: str) -> KeptResult | None:
        if key not in self._calls:
            return None
        try:
            with self._database.read() as connection:
                row = trials.result(connection, self._study, key)
        except StoreError:  # The tool is called instead, and keeping the trial then reports the fault.
            return None
        return KeptResult(*row) if row else None

    def versions(self) -> list[Version]:
        with self._database.read() as connection:
            return [saved.read_json(Version, each) for each in trials.versions(connection, self._study)]

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        with self._database.write() as connection:  # This also shows that it can be written.
            return version is None or trials.enter_version(
                connection, self._study, version.number, version.setup.key, _json(version)
            )

    def rescore(self, versions: Mapping[int, Version]) -> None:
        with self._database.write() as connection:
            runs.trim(connection)
            for number, version in versions.items():
                trials.update_version(connection, self._study, number, _json(version))


def _json(value: Notes | Version) -> bytes:
    return orjson.dumps(saved.plain(value))


def _read_run(database: Database, run_id: str) -> Record:
    with database.read() as connection:
        run = runs.read(connection, run_id)
    if run is None:
        raise ConfigError(f"The run {run_id} is no longer in the store. Run the study again to replace it.")
    return run.record
