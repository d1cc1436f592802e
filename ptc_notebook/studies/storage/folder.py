"""Keep a study as plain files, to be committed or shared. layout.py says how they stay free of conflicts."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.store.reading import parse_json
from ptc_notebook.studies.storage import layout, saved
from ptc_notebook.studies.storage.base import Accepted, SavedStudy, Storage, ids_of, oldest_first
from ptc_notebook.studies.storage.directory import Directory
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.definition import Tool

_Filed = dict[TrialKey, dict[str, saved.Json | None]]
"""For each key, its runs' ids, each with the notes that a log has in place of those in the run's file."""


class _TrialFile(NamedTuple):
    key: TrialKey
    name: str


class FolderStorage(Storage):
    """The folder as one evaluation sees it, or as comparisons do. Only what has changed is written."""

    def __init__(self, path: files.StrPath | Directory, evaluation: str | None = None) -> None:
        super().__init__()
        self._folder = path if isinstance(path, Directory) else Directory(path)
        self._evaluation, self._slug = evaluation, layout.slug(evaluation)
        self._files: dict[str, _TrialFile] = {}
        """Each run's file, by the run's id."""
        self._filed: defaultdict[str, _Filed] = defaultdict(dict)
        self._logs_read: dict[str, int] = {}
        """The arms whose logs have been read, each with its latest log's stamp."""
        self._loaded: dict[str, KeptTrial] = {}
        for name in self._folder.list("trials"):
            if name.endswith(".json"):
                self._index(name, *(layout.key_in(name) or self._read_trial(name)))
        self._entered: dict[str, int] = {}
        self._read_versions()

    def _index(self, name: str, key: TrialKey, run_id: str) -> None:
        self._files[run_id] = _TrialFile(key, name)
        self._filed[key.arm].setdefault(key, {})[run_id] = None

    def _read_trial(self, name: str, data: bytes | None = None) -> tuple[TrialKey, str]:
        data, shown = data or self._folder.read(name), self._folder.shown(name)
        head = saved.trial_head(data, shown)
        with saved.reading(shown, saved.DELETE_TRIAL):
            found = TrialKey(head["arm"], head["case"], head["repeat"]), head["id"]
            if layout.key_in(name) not in (None, found):
                raise ConfigError(
                    f"{shown} is from another study. {saved.DELETE_TRIAL}", code="foreign-trial"
                )
            record = functools.partial(_unpack, zlib.compress(data, 1), self._tools(head["tools"]), shown)
            self._loaded[head["id"]] = KeptTrial(saved.read(Notes, head), record, head["id"])
        return found

    def _tools(self, name: str) -> bytes:
        return self._folder.part("tools", name)

    def _trial(self, run_id: str, notes: saved.Json | None = None) -> KeptTrial:
        if run_id not in self._loaded:
            self._read_trial(self._files[run_id].name)
        if notes is None:
            return self._loaded[run_id]
        with saved.reading(self._folder.shown("notes")):
            return dataclasses.replace(self._loaded[run_id], notes=saved.read(Notes, notes))

    def _of_arm(self, arm: str) -> _Filed:
        """Return an arm's trials: those that it ran, and those that its logs share with it or annotate."""
        if arm not in self._logs_read:
            logs = [log for log in self._folder.list(f"notes/{layout.slug(arm)}") if log.endswith(".jsonl")]
            for log in logs:
                with saved.reading(self._folder.shown(log)):
                    # What follows the last line break was cut short.
                    for line in map(orjson.loads, self._folder.read(log).split(b"\n")[:-1]):
                        if line["id"] in self._files:
                            key = TrialKey(arm, line["case"], line["repeat"])
                            self._filed[arm].setdefault(key, {})[line["id"]] = line
            self._logs_read[arm] = max(map(layout.stamp_in, logs), default=0)
        return self._filed[arm]

    def arm_ids(self, arms: Sequence[ArmSpec], tools: Iterable[Tool] = ()) -> list[str]:
        ids = ids_of(arms)
        if former := self._folder.json(layout.MARKER).get("former_arms"):
            new = {arm_id: arm for arm_id, arm in zip(ids, arms, strict=True) if not self._of_arm(arm_id)}
            self._take_over(former, new, tools)
        return ids

    def _take_over(
        self, former: list[saved.Json], arms: Mapping[str, ArmSpec], tools: Iterable[Tool]
    ) -> None:
        """Share an earlier release's trials with the arms that match them, from the next write on."""
        from ptc_notebook.studies.storage.migrations import FormerArm, matches

        def setup_of(arm: str) -> Setup | None:
            run_id = next((run_id for runs in self._of_arm(arm).values() for run_id in runs), None)
            return self._trial(run_id).record().setup if run_id else None

        taken = self._folder.list("notes/taken")
        free = {
            FormerArm(**arm): mark
            for arm in former
            if (mark := f"notes/taken/{layout.slug(arm['id'])}.json") not in taken
        }
        for arm_id, old in matches(list(free), arms, setup_of, list(tools)).items():
            history = self.history(self._of_arm(old.id))
            self._log([(key._replace(arm=arm_id), kept) for key in history for kept in history[key]])
            self._folder.put(free[old], saved.indented(old))  # So a later edit of a tool's body is noticed.

    def history(self, keys: Iterable[TrialKey]) -> dict[TrialKey, list[KeptTrial]]:
        filed = {key: runs for key in keys if (runs := self._of_arm(key.arm).get(key))}
        return {key: oldest_first(self._trial(*run) for run in runs.items()) for key, runs in filed.items()}

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        return {key.case for key in self._of_arm(arm.key)}

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        name, put = layout.trial_file(key, record.id), self._folder.put
        put(
            name,
            data := saved.encode_trial(key, record, notes, functools.partial(layout.put_part, put, "tools")),
        )
        self._folder.flush()
        self._index(name, *self._read_trial(name, data))
        self._note_results(kept := self._trial(record.id))
        return kept

    def _file(self, filed: Sequence[tuple[TrialKey, KeptTrial]]) -> None:
        # Only a new grade is worth converting a folder for. Anything else waits for its first write.
        can_wait = self._folder.is_old and all(self._has_grades(key, kept) for key, kept in filed)
        self._log(filed)
        if not can_wait:
            self._folder.flush(needed=False)

    def _has_grades(self, key: TrialKey, kept: KeptTrial) -> bool:
        known = [each.notes for each in self.history([key]).get(key, ()) if each.id == kept.id]
        *was, now = ((n.verdicts, [g.correct for g in n.grades.values()]) for n in (*known, kept.notes))
        return was == [now]

    def _log(self, trials: Sequence[tuple[TrialKey, KeptTrial]]) -> None:
        lines = defaultdict[str, list[bytes]](list)
        for key, kept in trials:
            line = {"case": key.case, "repeat": key.repeat, "id": kept.id, **saved.plain(kept.notes)}
            if kept.id in self._files:
                self._of_arm(key.arm).setdefault(key, {})[kept.id] = line
                lines[key.arm].append(orjson.dumps(line) + b"\n")
        for arm, added in lines.items():
            self._folder.append(f"notes/{layout.slug(arm)}", b"".join(added), self._logs_read[arm])

    def prepare_results(self) -> None:
        for trial in oldest_first(map(self._trial, self._files)):
            self._note_results(trial)

    def _read_versions(self) -> None:
        """Read each version's latest file. If two branches gave out one number, the later moves up."""
        states = defaultdict[str, list[str]](list)
        for name in self._stamped(f"versions/{self._slug}"):
            states[name.rpartition("/")[2].split("_")[1]].append(name)
        found = []
        for names in states.values():
            first, latest = self._folder.json(names[0]), self._folder.json(names[-1])
            with saved.reading(self._folder.shown(names[-1])):
                version = saved.unpack_version(latest, self._tools)
                found.append((int(first["number"]), names[0], version))
                self._entered[version.id] = int(latest["entered"])
        number = 0
        for given, _, version in sorted(found, key=lambda each: each[:2]):
            number = max(given, number + 1)
            setup = dataclasses.replace(version.setup, name=f"v{number}")
            self._versions.append(dataclasses.replace(version, number=number, setup=setup))
        self._versions.sort(key=lambda version: (self._entered[version.id], version.id))

    def _stamped(self, directory: str) -> list[str]:
        return [name for name in self._folder.list(directory) if layout.stamp_in(name) >= 0]

    def _put_version(self, version: Version, *, enters: bool) -> None:
        latest = max(map(layout.stamp_in, self._stamped(f"versions/{self._slug}")), default=0)
        stamp = self._folder.next_stamp(latest)
        if enters:
            self._entered[version.id] = stamp
        layout.put_version(self._folder.put, self._evaluation, version, stamp, self._entered[version.id])

    def planned(self, criteria: Criteria) -> Criteria:
        begun = (
            study
            for study in map(self.study, reversed(self._stamped("studies/_compare")))
            if study.trial_ids is None
        )
        earlier = next(begun, None) if self._files and not self._evaluation else None
        return earlier.criteria if earlier else criteria

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        if version is not None:
            known = next((each for each in self._versions if each.id == version.id), None)
            if known and not will_run:  # It keeps the set-up that its trials ran with.
                version = known
            if self._versions[-1:] != [version]:
                super().begin(design, criteria, version, will_run)
                self._put_version(version, enters=True)
                self._folder.flush(needed=will_run)
        if will_run:  # A study that is killed then opens, and a folder that cannot be written costs nothing.
            self._put_study(SavedStudy(design, criteria))
            self._folder.flush()
        return True

    def rescore(self, versions: Mapping[int, Version]) -> None:
        changed = [new for old in self._versions if (new := versions.get(old.number, old)) != old]
        super().rescore(versions)
        for version in changed:
            self._put_version(version, enters=False)
        if changed and not self._folder.is_old:  # Scores follow from the trials, so they convert no folder.
            self._folder.flush(needed=False)

    def save_study(self, study: SavedStudy) -> str:
        self._folder.close_logs()
        for name in self._stamped(f"studies/{self._slug}")[-1:]:
            if self._is_same(self.study(name), study):
                return self._folder.shown(name)
        name = self._put_study(study)
        return self._folder.shown(name) if self._folder.flush(needed=False) else super().save_study(study)

    def _is_same(self, earlier: SavedStudy, study: SavedStudy) -> bool:
        def essence(of: SavedStudy) -> saved.Json:
            design = dataclasses.replace(of.design, arms=())
            fields = saved.plain(dataclasses.replace(of, design=design, news={}))
            return fields | {"arms": [(arm.name, arm.key) for arm in of.design.arms]}

        if not self._folder.is_old:
            return essence(earlier) == essence(study)
        # An earlier release kept no outcome, and the first had no keys for its arms.
        then, now = earlier.design, study.design
        same_arms = [arm.name for arm in then.arms] == [arm.name for arm in now.arms]
        return same_arms and (then.cases, then.repeats, then.only) == (now.cases, now.repeats, now.only)

    def _put_study(self, study: SavedStudy) -> str:
        latest = latest_study(self._folder)
        return layout.put_study(
            self._folder.put, study, self._folder.next_stamp(layout.stamp_in(latest or ""))
        )

    def study(self, name: str) -> SavedStudy:
        """Read a study's file, and name its arms by the numbers that their versions have now."""
        fields = self._folder.json(name)
        saved.format_of(fields, shown := self._folder.shown(name))
        with saved.reading(shown):
            fields["design"]["cases"] = parse_json(
                self._folder.part("cases", fields["design"]["cases"]), shown
            )
            study = saved.unpack_study(fields, self._tools)
        names = {version.id: version.setup.name for version in self._versions}
        arms = tuple(dataclasses.replace(arm, name=names.get(arm.key, arm.name)) for arm in study.design.arms)
        return dataclasses.replace(study, design=dataclasses.replace(study.design, arms=arms))

    def accepted(self) -> Accepted | None:
        if (name := f"accepted/{self._slug}.json") not in self._folder.list("accepted"):
            return None
        with saved.reading(shown := self._folder.shown(name), "Accept a version again, or restore it."):
            if b"\n<<<<<<< " in (data := self._folder.read(name)):
                raise ConfigError(
                    f"{shown} has a merge conflict, since both branches accepted a version. Keep one side.",
                    code="merge-conflict",
                )
            return saved.read(Accepted, parse_json(data, shown))

    def accept(self, accepted: Accepted) -> None:
        data = saved.encode_accepted(self._evaluation, accepted)
        self._folder.put(f"accepted/{self._slug}.json", data, replace=True)
        self._folder.flush()


def latest_study(folder: Directory) -> str | None:
    """Return the name of the newest study's file, of any evaluation."""
    names = (
        name for each in folder.list("studies") for name in folder.list(each) if layout.stamp_in(name) >= 0
    )
    return max(names, key=lambda name: (layout.stamp_in(name), name), default=None)


def open_study(folder: Directory, name: str | None) -> tuple[FolderStorage, SavedStudy]:
    """Open the study whose file has this name, or else the latest."""
    if not folder.exists or (name := name or latest_study(folder)) is None:
        raise ConfigError(
            f"{folder.name} is a folder with no {layout.MARKER if not folder.exists else 'study'}. "
            "Give the folder of a ptc.evaluate or ptc.compare, or the file of a saved run.",
            code="not-a-study",
        )
    with saved.reading(folder.shown(name)):
        storage = FolderStorage(folder, folder.json(name)["design"].get("evaluation"))
    return storage, dataclasses.replace(storage.study(name), address=folder.shown(name))


def _unpack(packed: bytes, tools: bytes, name: str) -> Record:
    return saved.decode_trial(zlib.decompress(packed), tools, name)
