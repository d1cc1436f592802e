"""A folder keeps a study as plain files, to be committed or shared: an index, and a file for each trial."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pydantic

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.store.reading import read_bytes
from ptc_notebook.store.saved import decode
from ptc_notebook.studies.storage import format1, saved
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.storage.saved import Index, NumberedArm, StudyFile
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, TrialKey, held, saved_form
from ptc_notebook.studies.versions.spec import ArmSpec, describe_arm
from ptc_notebook.studies.versions.version import Version

_TRIAL_FILE = re.compile(r"case(\d+)-arm(\d+)-repeat(\d+)\.json")
_DELETE_IT = "If it is deleted, the study runs that trial again."


class FolderStorage(Storage):
    """An arm's id here is its number. Nothing is written until `begin`, and then only what has changed."""

    def __init__(self, path: files.StrPath, evaluation: str | None = None) -> None:
        super().__init__()
        self._name, self._path, self._evaluation = str(path), files.locate(path), evaluation
        names = (_TRIAL_FILE.fullmatch(file.name) for file in self._path.glob("trials/case*.json"))
        self._files = {(int(m[1]) - 1, int(m[2]) - 1, int(m[3]) - 1) for m in names if m}
        self._file: StudyFile | None = None
        if (self._path / saved.STUDY_FILE).exists():
            self._file = saved.decode_study(self._read(saved.STUDY_FILE), self._shown(saved.STUDY_FILE))
        elif self._files:
            raise ConfigError(
                f"{self._name} has trials and no {saved.STUDY_FILE}. Restore it, or choose another folder."
            )
        self._index = Index() if self._file is None else self._file.index or _index_of(self._file.design)
        self._arms = list(self._index.arm_numbers)
        self._cases = {key: number for number, key in enumerate(self._index.case_numbers)}
        self._versions = list(self._index.versions.get(evaluation or "", ()))
        self._format1_keys: dict[str, list[str]] = {}
        self._loaded: dict[tuple[int, int, int], KeptTrial | None] = {}

    def latest(self) -> tuple[Design, Criteria, list[str]]:
        """This gives the study that was last run here, with the ids of its arms."""
        if self._file is None:
            raise ConfigError(
                f"{self._name} is a folder with no {saved.STUDY_FILE}. "
                "Give the folder of a ptc.evaluate or ptc.compare, or the file of a saved run."
            )
        design = self._file.design
        self._versions = list(self._index.versions.get(design.evaluation or "", ()))
        if self._file.index is not None:
            return design, self._file.criteria, self.arm_ids(design.arms)
        arms = tuple(self._as_it_ran(number, arm) for number, arm in enumerate(design.arms))
        return dataclasses.replace(design, arms=arms), self._file.criteria, list(map(str, range(len(arms))))

    def _as_it_ran(self, number: int, arm: ArmSpec) -> ArmSpec:
        return describe_arm(arm.name, setup) if (setup := self._setup_of(number)) else arm

    def _setup_of(self, number: int) -> Setup | None:
        """Format 1 has only digests of an arm's tools, but each of its trials has their definitions."""
        trials = (self._trial(place) for place in sorted(self._files) if place[1] == number)
        return trial.record().setup if (trial := next(filter(None, trials), None)) else None

    def recognise(self, arm: ArmSpec, tools: Sequence[ToolSpec]) -> None:
        for number, known in enumerate(self._arms):
            if known.key.startswith(format1.KEY_PREFIX):
                keys = format1.keys_of(arm, tools, self._setup_of(number))
                self._format1_keys.setdefault(arm.key, []).extend(keys)

    def arm_ids(self, arms: Sequence[ArmSpec]) -> list[str]:
        """Arms that are the same set-up are told apart by name. An arm that is new takes the next number."""
        numbers: dict[int, int] = {}
        for by_name in (True, False):
            for position, arm in enumerate(arms):
                matches = [n for n in self._numbers_of(arm) if n not in numbers.values()]
                matches = [n for n in matches if not by_name or self._arms[n].name == arm.name]
                if matches and position not in numbers:
                    numbers[position] = matches[0]
        for position, arm in enumerate(arms):
            number = numbers.setdefault(position, len(self._arms))
            name = self._arms[number].name if number < len(self._arms) else arm.name
            # An arm of format 1 gets its whole key, so that a later edit of a tool's body is noticed.
            self._arms[number : number + 1] = [NumberedArm(name, arm.key)]
        return [str(numbers[position]) for position in range(len(arms))]

    def _numbers_of(self, arm: ArmSpec) -> list[int]:
        keys = [arm.key, *self._format1_keys.get(arm.key, ())]
        return [number for key in keys for number, known in enumerate(self._arms) if known.key == key]

    def _place(self, key: TrialKey) -> tuple[int, int, int]:
        return self._cases.setdefault(key.case, len(self._cases)), int(key.arm), key.repeat

    def find(self, keys: Iterable[TrialKey]) -> dict[TrialKey, KeptTrial]:
        trials = {key: self._trial(self._place(key)) for key in keys}
        return {key: trial for key, trial in trials.items() if trial}

    def cases_run_by(self, arm: ArmSpec) -> set[str]:
        numbers, keys = self._numbers_of(arm)[:1], list(self._cases)
        return {keys[case] for case, number, _ in self._files if number in numbers and case < len(keys)}

    def _trial(self, place: tuple[int, int, int]) -> KeptTrial | None:
        if place in self._files and place not in self._loaded:
            self._loaded[place] = self._decode(place)
        return self._loaded.get(place)

    def _decode(self, place: tuple[int, int, int]) -> KeptTrial | None:
        name = saved.trial_file(*place)
        data = self._read(name)
        try:
            document = saved.trial_key_of(data, name)
            if "summary" in document:
                notes: Notes | None = saved.read(Notes, document)
                belongs = document.get("of") == self._stamp(place)
            else:
                record = decode(data, name).record
                notes, belongs = format1.notes_of(document, record), self._could_be_format1(place, record)
        except pydantic.ValidationError as error:
            raise ConfigError(f"{name} is damaged ({saved.cause_of(error)}). {_DELETE_IT}") from None
        except ConfigError as error:
            raise ConfigError(f"{error} {_DELETE_IT}") from None
        if not belongs:
            raise ConfigError(f"{name} is from another study. {_DELETE_IT}")
        return None if notes is None else KeptTrial(notes, held(data))

    def _stamp(self, place: tuple[int, int, int]) -> list[str]:
        """A trial's file names its case and arm, since two git branches can give out one number."""
        case, arm, _ = place
        cases = self._index.case_numbers
        return [*cases[case : case + 1], *(known.key for known in self._arms[arm : arm + 1])]

    def _could_be_format1(self, place: tuple[int, int, int], record: Record) -> bool:
        if self._file is None or self._file.index is not None:
            return True
        design = self._file.design
        asked = [case.prompt for case in design.cases[place[0] : place[0] + 1]]
        routes = [arm.route for arm in design.arms[place[1] : place[1] + 1]]
        return (asked, routes) == ([record.setup.prompt], [record.setup.route])

    def keep(self, key: TrialKey, record: Record, notes: Notes) -> KeptTrial:
        place, data = self._place(key), saved_form(record)
        self._write_trial(place, notes, data)
        kept = self._loaded[place] = KeptTrial(notes, held(data))
        self._note_results(kept)
        return kept

    def annotate(self, key: TrialKey, before: KeptTrial, after: KeptTrial) -> None:
        if self._file is not None and self._file.index is None:  # The new stamp needs the arm's whole key.
            self._save(self._design, self._file.criteria)
        self._write_trial(self._place(key), after.notes, saved_form(after.record()))

    def _write_trial(self, place: tuple[int, int, int], notes: Notes, run: bytes) -> None:
        self._write(saved.trial_file(*place), saved.encode_trial(self._stamp(place), notes, run))
        self._files.add(place)
        self._loaded.pop(place, None)

    def prepare_results(self) -> None:
        trials = filter(None, map(self._trial, sorted(self._files)))
        for trial in sorted(trials, key=lambda trial: trial.notes.summary.created):
            self._note_results(trial)

    def planned(self, criteria: Criteria) -> Criteria:
        earlier = self._file if self._files and not self._evaluation else None
        return earlier.criteria if earlier and not earlier.design.evaluation else criteria

    def begin(self, design: Design, criteria: Criteria, version: Version | None, will_run: bool) -> bool:
        super().begin(design, criteria, version, will_run)
        self._design = design
        for key in design.case_keys:
            self._cases.setdefault(key, len(self._cases))
        if will_run or not self._is_format1_study(design):
            # Writing also shows that the folder can be written, before anything is paid for.
            self._save(design, criteria, always=will_run)
        return True

    def _is_format1_study(self, design: Design) -> bool:
        if self._file is None or self._file.index is not None:
            return False
        then = self._file.design
        same_arms = [arm.name for arm in then.arms] == [arm.name for arm in design.arms]
        return same_arms and (then.cases, then.repeats) == (design.cases, design.repeats)

    def rescore(self, versions: Mapping[int, Version]) -> None:
        super().rescore(versions)
        assert self._file is not None
        self._save(self._file.design, self._file.criteria)

    def _save(self, design: Design, criteria: Criteria, always: bool = False) -> None:
        own = {self._evaluation: tuple(self._versions)} if self._evaluation else {}
        self._index = Index(
            arm_numbers=tuple(self._arms),
            case_numbers=tuple(self._cases),
            versions=self._index.versions | own,
        )
        file = StudyFile(design, criteria, self._index)
        if always or file != self._file:
            self._write(saved.STUDY_FILE, saved.encode_study(file))
        self._file = file

    def _write(self, name: str, data: bytes) -> None:
        try:
            files.write_atomically(self._path / name, data)
        except OSError as error:
            raise ConfigError(
                f"The folder {self._name} cannot be written: {error.strerror}. Choose another."
            ) from None

    def _read(self, name: str) -> bytes:
        return read_bytes(self._path / name)

    def _shown(self, name: str) -> str:
        return str(Path(self._name, name))


def _index_of(design: Design) -> Index:
    """In format 1, the numbers of a trial are those of its case and its arm in the one study."""
    arms = tuple(NumberedArm(arm.name, format1.key_of_saved(arm)) for arm in design.arms)
    return Index(arm_numbers=arms, case_numbers=tuple(design.case_keys))
