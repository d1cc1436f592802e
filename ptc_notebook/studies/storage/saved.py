"""This module reads and writes the files of a study's folder, which docs/evaluating.md describes."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson
import pydantic

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import parse_json
from ptc_notebook.store.saved import decode
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import Notes
from ptc_notebook.studies.versions.version import Version

T = TypeVar("T")

FORMAT = "ptc_notebook.study"
FORMAT_VERSION = 2
STUDY_FILE = "study.json"


@dataclass(frozen=True)
class NumberedArm:
    name: str
    key: str


@dataclass(frozen=True, kw_only=True)
class Index:
    """The index gives the numbers in the names of trial files: each is a position in a list, from 1."""

    arm_numbers: tuple[NumberedArm, ...] = ()
    case_numbers: tuple[str, ...] = ()
    versions: dict[str, tuple[Version, ...]] = field(default_factory=dict)
    """This has the versions of each evaluation, by its name, with the most recently evaluated last."""


@dataclass(frozen=True)
class StudyFile:
    design: Design
    """This is the latest study, which `ptc.load` opens."""
    criteria: Criteria
    index: Index | None
    """Format 1 has none."""


def trial_file(case: int, arm: int, repeat: int) -> str:
    """Each number counts from 0."""
    return f"trials/case{case + 1:03}-arm{arm + 1}-repeat{repeat + 1}.json"


def encode_study(study: StudyFile) -> bytes:
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "criteria": plain(study.criteria)}
    return orjson.dumps(head | plain(study.design) | plain(study.index), option=orjson.OPT_INDENT_2) + b"\n"


def decode_study(data: bytes, name: str) -> StudyFile:
    try:
        document = parse_json(data, name)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ConfigError(f"{name} is not a study of ptc_notebook. Choose another folder.")
        if (version := document.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise ConfigError(
                f"{name} has format_version {version}, and this ptc_notebook reads up to version "
                f"{FORMAT_VERSION}. Upgrade ptc_notebook to open it."
            )
        design, criteria = read(Design, document), read(Criteria, document.get("criteria"))
        return StudyFile(design, criteria, None if version == 1 else read(Index, document))
    except (orjson.JSONDecodeError, pydantic.ValidationError) as error:
        raise ConfigError(f"{name} is damaged ({cause_of(error)}). Restore it from a copy.") from None


def encode_trial(stamp: list[str], notes: Notes, saved_run: bytes) -> bytes:
    """A trial's file is a saved run with one more key, so `ptc.load` opens it too."""
    return b'{"trial":' + orjson.dumps({"of": stamp} | plain(notes)) + b",\n" + saved_run[1:]


def trial_key_of(data: bytes, name: str) -> dict[str, Any]:
    """This gives what a trial's file has under `trial`, and leaves its run unchecked."""
    try:
        notes = parse_json(data, name)["trial"]
    except (ValueError, LookupError, TypeError):
        notes = None
    if not isinstance(notes, dict):
        decode(data, name)  # This names the cause, if the file is not even a saved run.
        raise ConfigError(f"{name} is a saved run, and not a trial.")
    return notes


_adapter: Any = functools.cache(pydantic.TypeAdapter)


def read(kind: type[T], value: object) -> T:
    valid: T = _adapter(kind).validate_python(value)
    return valid


def read_json(kind: type[T], data: bytes) -> T:
    valid: T = _adapter(kind).validate_json(data)
    return valid


def plain(value: object) -> dict[str, Any]:
    """This gives a dataclass as JSON values, without the fields that have their default."""
    fields: dict[str, Any] = _adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)
    return fields


def cause_of(error: ValueError) -> str:
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
