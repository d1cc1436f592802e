"""Keep a study in the user's store, where each trial's run is a kept run like any other."""

from __future__ import annotations

import functools
import sqlite3
import threading
from collections.abc import Iterable, Mapping, Sequence

import orjson

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.ids import derived_id
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs, trials
from ptc_notebook.store.database import Database, StoreError
from ptc_notebook.store.saved import encode_events
from ptc_notebook.studies.storage import migrations, saved
from ptc_notebook.studies.storage.base import Accepted, SavedStudy, Storage, ids_of, oldest_first, results_of
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.reuse import KeptResult
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey
from ptc_notebook.studies.versions.spec import ArmSpec, digest
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.definition import Tool

_LISTED_IN_HISTORY = 10
"""A folder's history lists the first trials of each call, so that a large study does not bury its runs."""


class DatabaseStorage(Storage):
    """The store as one name sees it. A name belongs to a folder, by default the current one."""

    def __init__(self, name: str, folder: str | None = None) -> None:
        super().__init__()
        self._database, self._folder, self._name = Database.open(), folder or runs.current_folder(), name
        self._study = orjson.dumps([self._folder, name]).decode()
        self._kept_now = 0
        self._waiting: list[tuple[TrialKey, Record, Notes]] = []
        self._committing = threading.Lock()
        self._calls: set[str] = set()
        """The calls that have a kept result. Any other needs no look at the store."""
        with self._database.read() as connection:
            self._former = migrations.former_arms(connection, self._study)
        if self._former:
            with self._database.write() as connection:
                migrations.upgrade_store(connection, self._study, _put_tools(connection))
                self._former = migrations.former_arms(connection, self._study)

    def arm_ids(self, arms: Sequence[ArmSpec], tools: Iterable[Tool] = ()) -> list[str]:
        ids = ids_of(arms)
        if self._former:
            with self._database.write() as connection:
                new = {
                    i: a
                    for i, a in zip(ids, arms, strict=True)
                    if not trials.cases_of(connection, self._study, i)
                }
                setup_of = functools.partial(migrations.setup_in_store, connection, self._study)
                for arm, old in migrations.matches(self._former, new, setup_of).items():
                    trials.refile(connection, self._study, old.id, arm)
        return ids

    def history(self, keys: Iterable[TrialKey]) -> dict[TrialKey, list[KeptTrial]]:
        wanted, found = set(keys), dict[TrialKey, list[KeptTrial]]()
        with self._database.read() as connection:
            for arm in {key.arm for key in wanted}:
                for case, repeat, run_id, notes in trials.of_arm(connection, self._study, arm):
                    if (key := TrialKey(arm, case, repeat)) in wanted:
                        found.setdefault(key, []).append(
                            self._kept(saved.read(Notes, orjson.loads(notes)), run_id)
                        )
        return {key: oldest_first(kept) for key, kept in found.items()}

    def _kept(self, notes: Notes, run_id: str) -> KeptTrial:
        return KeptTrial(notes, functools.partial(_read_run, self._database, run_id), run_id)

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        with self._database.read() as connection:
            return trials.cases_of(connection, self._study, arm.key)

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        """Keep a trial. Those that end during a commit share the next, since each takes several fsyncs."""
        self._waiting.append((key, record, notes))
        with self._committing:
            if batch := self._waiting[:]:
                with self._database.write() as connection:
                    runs.trim(connection)
                    for trial in batch:
                        self._add(connection, *trial)
                del self._waiting[: len(batch)]
        return self._kept(notes, record.id)

    def _file(self, filed: Sequence[tuple[TrialKey, KeptTrial]]) -> None:
        with self._database.write() as connection:
            trials.file(connection, self._study, [(key, kept.id, _json(kept.notes)) for key, kept in filed])

    def _add(self, connection: sqlite3.Connection, key: TrialKey, record: Record, notes: Notes) -> None:
        self._kept_now += 1
        folder = self._folder + " (trials)" * (self._kept_now > _LISTED_IN_HISTORY)
        events = encode_events(saved.without_tools(record).events)
        runs.add(connection, record, resumed=True, folder=folder, lines=events)
        trials.link_tools(connection, record.id, _put_tools(connection)(saved.one_a_line(record.setup.tools)))
        trials.file(connection, self._study, [(key, record.id, _json(notes))])
        trials.add_results(connection, self._study, record.id, results_of(record, notes))
        self._calls.update(notes.reusable)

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
            get = functools.partial(trials.tools, connection)
            return [
                saved.unpack_version(orjson.loads(v), get) for v in trials.versions(connection, self._study)
            ]

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        with self._database.write() as connection:  # This also shows that it can be written.
            return version is None or trials.enter_version(
                connection, self._study, version.number, version.id, _version_json(connection, version)
            )

    def rescore(self, versions: Mapping[int, Version]) -> None:
        with self._database.write() as connection:
            runs.trim(connection)
            for number, version in versions.items():
                trials.update_version(connection, self._study, number, _version_json(connection, version))

    def save_study(self, study: SavedStudy) -> str:
        with self._database.write() as connection:
            fields = saved.pack_study(study, _put_tools(connection))
            address = derived_id(self._study + digest(fields | {"news": None}))
            trials.add_report(connection, address, self._study, study.trial_ids or (), orjson.dumps(fields))
        return address

    def accepted(self) -> Accepted | None:
        with self._database.read() as connection:
            data = trials.accepted(connection, self._study)
        return saved.read(Accepted, orjson.loads(data)) if data else None

    def accept(self, accepted: Accepted) -> None:
        with self._database.write() as connection:
            trials.accept(connection, self._study, accepted.version_id, _json(accepted))


def find_study(address: str) -> tuple[DatabaseStorage, SavedStudy] | None:
    with Database.open().read() as connection:
        if (row := trials.report(connection, address)) is None:
            return None
        study = saved.unpack_study(orjson.loads(row[1]), functools.partial(trials.tools, connection))
    folder, name = orjson.loads(row[0])
    return DatabaseStorage(name, folder), study


def _put_tools(connection: sqlite3.Connection) -> saved.PutTools:
    def put(tools: bytes) -> str:
        trials.add_tools(connection, name := saved.name_of(tools), tools)
        return name

    return put


def _json(value: Notes | Accepted) -> bytes:
    return orjson.dumps(saved.plain(value))


def _version_json(connection: sqlite3.Connection, version: Version) -> bytes:
    return orjson.dumps(saved.pack_version(version, _put_tools(connection)))


def _read_run(database: Database, run_id: str) -> Record:
    with database.read() as connection:
        run = runs.read(connection, run_id)
    if run is None:
        raise ConfigError(
            f"The run {run_id} is no longer in the store. Run the study again to replace it.", code="not-kept"
        )
    return run.record
