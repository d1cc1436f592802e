"""Bring what earlier releases kept up to format 3. Nothing here runs unless such data is opened.

Their keys differed. Format 2 counted whether a tool's effect was unknown. Format 1 had digests in place of
each tool, which must never change, and knew nothing of its source. An arm whose whole set-up was kept gets
today's key at once. Any other is a *former arm*, whose trials go to the arm of today that matches it.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Schema, Setup, ToolSpec, tool_changes
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs, trials
from ptc_notebook.store.saved import decode
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.storage import layout, saved
from ptc_notebook.studies.storage.base import SavedStudy, ids_of
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.trial import Notes, TrialKey, summarise
from ptc_notebook.studies.versions.spec import ArmSpec, definitions_of, describe_arm, digest
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.format_1 import as_read_now
from ptc_notebook.tools.schemas import is_strict

_FORMAT_1 = "format1:"
_TRIAL_FILE = re.compile(r"trials/case(\d+)-arm(\d+)-repeat(\d+)\.json")
_TELLING_KEYWORDS = ("description", "const", "pattern", "minimum", "maximum", "minLength", "maxLength")
_OUTAGE = re.compile(
    r"\S+ (answered (40[1-48]|429|5\d\d):|did not answer in time)|Could not connect to "
    r"|The reply (from \S+ was cut off|was cut off before its end)"
    r"|\S+ (answered \d+|reported an error): .*(exceeded your current quota|credit balance)"
)


@dataclass(frozen=True)
class FormerArm:
    id: str
    """Its trials are filed under this id."""
    name: str
    key: str
    """The key that its release gave it."""


def matches(
    former: Sequence[FormerArm],
    arms: Mapping[str, ArmSpec],
    setup_of: Callable[[str], Setup | None],
    tools: Sequence[Tool] = (),
) -> dict[str, FormerArm]:
    """Find the former arm of each of today's, by its id. Arms that are one set-up are told apart by name."""
    found: dict[str, FormerArm] = {}
    setups = {old: then for old in former if arms and (then := setup_of(old.id))}
    for by_name in True, False:
        for arm_id, arm in arms.items():
            for old, then in setups.items():
                is_free = arm_id not in found and old not in found.values()
                if (
                    is_free
                    and (old.name == arm.name or not by_name)
                    and old.key in _former_keys(arm, then, tools)
                ):
                    found[arm_id] = old
    return found


def _former_keys(arm: ArmSpec, then: Setup, tools: Sequence[Tool]) -> Iterator[str]:
    """Yield the keys that one of today's arms may have had, if its trial ran as `then`."""
    unknown = {tool.full_name for tool in then.tools if tool.unknown_effect}
    specs = tuple(dataclasses.replace(t, unknown_effect=t.full_name in unknown) for t in arm.specs)
    yield _format_2_key(dataclasses.replace(arm, tools=definitions_of(specs)))
    forms = [arm.tools]
    own = {tool.spec.full_name: tool for tool in tools if tool.spec in arm.specs}
    if then.format_1_tools and not any(tool_changes(as_read_now(then.tools, own), arm.specs)):
        forms.append(definitions_of(then.tools))
    for form in forms:
        yield _format_1_key(dataclasses.replace(arm, tools={n: _digests_of(t) for n, t in form.items()}))


def _format_2_key(arm: ArmSpec) -> str:
    return digest([arm.route, arm.model, arm.options, arm.tools, arm.sources | arm.cells, arm.digests])


def _format_1_key(arm: ArmSpec) -> str:
    return _FORMAT_1 + digest([arm.route, arm.model, arm.options, arm.tools])


def _digests_of(tool: dict[str, Any]) -> dict[str, Any]:
    definition = tool.get("definition")
    return {
        "description": _digest(tool["description"].split()),
        "parameters": _digest(sorted(set(_facts(tool.get("parameters"))))),
        "output_schema": _digest(sorted(set(_facts(tool.get("output_schema"))))),
        "allowed_callers": tool.get("allowed_callers", []),
        **{flag: tool.get(flag, False) for flag in ("writes", "needs_approval", "defer_loading")},
        "definition": _digest([json.dumps(definition, sort_keys=True)]) if definition else None,
    }


def _facts(schema: Schema | None) -> Iterator[str]:
    parts: list[Any] = [schema]
    while parts:
        if not isinstance(part := parts.pop(), dict):
            continue
        parts += [part.get("items"), part.get("additionalProperties")]
        parts += [
            each for key in ("properties", "$defs", "definitions") for each in part.get(key, {}).values()
        ]
        parts += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in part.get(key, ())]
        for name, inner in part.get("properties", {}).items():
            kind = inner.get("type") if isinstance(inner, dict) and "enum" not in inner else None
            yield f"field {name} {kind if kind in ('string', 'integer', 'number', 'boolean') else ''}"
        if part.get("default") is not None:
            yield f"default {part['default']}"
        yield from (f"enum {value}" for value in part.get("enum", ()))
        yield from (" ".join([key, *str(part[key]).split()]) for key in _TELLING_KEYWORDS if key in part)


def _digest(words: list[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:12]


def _upgraded(arm: ArmSpec, then: Setup | None) -> ArmSpec:
    """Give a set-up of format 2 its whole definitions, a trial's if it has one, and drop its credentials."""
    implied = (
        saved.read(ToolSpec, {"name": name, "strict": is_strict(parts.get("parameters", {})), **parts})
        for name, parts in arm.tools.items()
    )
    own = then.model.own_endpoint if then and then.model else True
    options = {name: value for name, value in arm.options.items() if not name.startswith("settings.")}
    options |= {f"settings.{name}": v for name, v in secrets.without_secrets(arm.group("settings")).items()}
    specs = then.tools if then else tuple(implied)
    return dataclasses.replace(arm, options=options, specs=specs, own_endpoint=own, at_openai=not own)


def upgrade_store(connection: sqlite3.Connection, study: str, put: saved.PutTools) -> None:
    """Give a study's versions today's keys, and leave in `former_arms` only those that need a match."""
    for arm in former_arms(connection, study):
        then, where = setup_in_store(connection, study, arm.id), "WHERE study = ?1 AND arm = ?2"
        for case, repeat, run_id, data in list(trials.of_arm(connection, study, arm.id)):
            if b'"failed"' in data and (notes := _with_outage(saved.read(Notes, orjson.loads(data)))).outage:
                data = orjson.dumps(saved.plain(notes))
                trials.file(connection, study, [((arm.id, case, repeat), run_id, data)])
        row = connection.execute(f"SELECT version FROM versions {where}", (study, arm.id)).fetchone()
        if row:
            version = saved.read(Version, orjson.loads(row[0]))
            version = dataclasses.replace(version, setup=_upgraded(version.setup, then))
            if version.id != arm.id:  # Of two that differ only in a mark, one stays, with both's trials.
                connection.execute(f"DELETE FROM versions {where}", (study, version.id))
            data = orjson.dumps(saved.pack_version(version, put))
            connection.execute(
                f"UPDATE versions SET arm = ?3, version = ?4 {where}", (study, arm.id, version.id, data)
            )
            trials.refile(connection, study, arm.id, version.id)
        if row or not _has_unknown_effect(then):
            connection.execute(f"DELETE FROM former_arms {where}", (study, arm.id))


def former_arms(connection: sqlite3.Connection, study: str) -> list[FormerArm]:
    rows = connection.execute("SELECT arm FROM former_arms WHERE study = ? ORDER BY arm", (study,))
    return [FormerArm(arm, arm.partition("/")[2], arm.partition("/")[0]) for (arm,) in rows]


def setup_in_store(connection: sqlite3.Connection, study: str, arm: str) -> Setup | None:
    run_ids = [run_id for _, _, run_id, _ in trials.of_arm(connection, study, arm)]
    return run.record.setup if run_ids and (run := runs.read(connection, run_ids[0])) else None


def _has_unknown_effect(setup: Setup | None) -> bool:
    return setup is not None and any(tool.unknown_effect for tool in setup.tools)


@dataclass(frozen=True)
class _NumberedArm:
    name: str
    key: str


@dataclass(frozen=True, kw_only=True)
class _Index:
    """What the numbers in the names of trial files stand for: each is a position in a list, from 1."""

    arm_numbers: tuple[_NumberedArm, ...] = ()
    case_numbers: tuple[str, ...] = ()
    versions: dict[str, tuple[Version, ...]] = field(default_factory=dict)


def convert_folder(
    document: saved.Json, names: Collection[str], read: Callable[[str], bytes]
) -> dict[str, bytes]:
    """Return the files that make a folder one of format 3, in the order in which to write them.

    They depend on nothing but the folder, so every branch writes the same. A trial keeps its file's name:
    git would take a deleted one for renamed, and on two branches perhaps to two different files.
    """
    design, criteria = saved.read(Design, document), saved.read(Criteria, document.get("criteria"))
    is_first = document["format_version"] == 1
    index = _index_of(design) if is_first else saved.read(_Index, document)
    places = {name: m.groups() for name in sorted(names) if (m := _TRIAL_FILE.fullmatch(name))}
    numbers = {name: tuple(int(number) - 1 for number in place) for name, place in places.items()}
    first_of_arm = {place[1]: name for name, place in reversed(numbers.items())}
    setups = {arm: _read_trial(name, read)[1].setup for arm, name in first_of_arm.items()}
    by_key = {arm.key: setups[n] for n, arm in enumerate(index.arm_numbers) if n in setups}

    def whole(arm: ArmSpec) -> ArmSpec:
        return _upgraded(arm, by_key.get(_format_2_key(arm)))

    if is_first:
        arms = [describe_arm(a.name, setups[n]) if n in setups else a for n, a in enumerate(design.arms)]
        ids = ids_of(arms)
    else:
        arms = list(map(whole, design.arms))
        ids = _ids_of_numbered(index, design.arms)
    files: dict[str, bytes] = {}
    for evaluation, versions in index.versions.items():
        for stamp, version in enumerate(versions, 1):
            version = dataclasses.replace(version, setup=whole(version.setup))
            layout.put_version(files.__setitem__, evaluation, version, stamp, stamp)
    layout.put_study(
        files.__setitem__, SavedStudy(dataclasses.replace(design, arms=tuple(arms)), criteria), 0
    )
    for name, (case, arm, repeat) in numbers.items():
        head, record = _read_trial(name, read)
        known = case < len(index.case_numbers) and arm < len(ids)
        if not known or not _belongs(head, record, index, design if is_first else None, case, arm):
            raise ConfigError(f"{name} is from another study. {saved.DELETE_TRIAL}", code="foreign-trial")
        with saved.reading(name, saved.DELETE_TRIAL):
            notes = saved.read(Notes, head) if "summary" in head else _format_1_notes(head, record)
        key, notes = TrialKey(ids[arm], index.case_numbers[case], repeat), _with_outage(notes)
        files[name] = saved.encode_trial(
            key, record, notes, lambda data: layout.put_part(files.__setitem__, "tools", data)
        )
    former = [
        FormerArm(ids[n], arm.name, arm.key)
        for n, arm in enumerate(index.arm_numbers)
        if arm.key.startswith(_FORMAT_1)
        or (ids[n].startswith(arm.key) and _has_unknown_effect(setups.get(n)))
    ]
    return files | {layout.MARKER: saved.indented(saved.HEAD | ({"former_arms": former} if former else {}))}


def _index_of(design: Design) -> _Index:
    """Number format 1's trials, by the places of their cases and arms in its one study."""
    arms = tuple(_NumberedArm(arm.name, _format_1_key(arm)) for arm in design.arms)
    return _Index(arm_numbers=arms, case_numbers=tuple(design.case_keys))


def _ids_of_numbered(index: _Index, latest: Sequence[ArmSpec]) -> list[str]:
    """Return the id of each numbered arm of format 2, such that the latest study's arms keep their trials."""
    known = [*latest, *(version.setup for versions in index.versions.values() for version in versions)]
    upgraded = [_upgraded(arm, None) for arm in known]
    today = {_format_2_key(old): new.key for old, new in zip(known, upgraded, strict=True)}
    keys = [today.get(arm.key, arm.key) for arm in index.arm_numbers]
    in_latest = {
        (a.name, _format_2_key(a)): arm_id for a, arm_id in zip(latest, ids_of(upgraded), strict=False)
    }
    ids = [in_latest.get((arm.name, arm.key), "") for arm in index.arm_numbers]
    is_version = {_format_2_key(arm) for arm in known[len(latest) :]}
    for number, (key, arm) in enumerate(zip(keys, index.arm_numbers, strict=True)):
        ids[number] = ids[number] or (
            f"{key}/{arm.name}" if key in ids and arm.key not in is_version else key
        )
    return ids


def _read_trial(name: str, read: Callable[[str], bytes]) -> tuple[saved.Json, Record]:
    head = saved.trial_head(data := read(name), name)
    if "tools" in head:  # A conversion was cut short.
        return head, saved.decode_trial(data, read(layout.part_file("tools", head["tools"])), name)
    try:
        return head, decode(data, name).record
    except ConfigError as error:
        raise ConfigError(f"{error} {saved.DELETE_TRIAL}", code="damaged-study") from None


def _belongs(
    head: saved.Json, record: Record, index: _Index, format_1: Design | None, case: int, arm: int
) -> bool:
    """Check a trial against its numbers, which two git branches could give out twice."""
    if "of" in head:
        return bool(head["of"] == [index.case_numbers[case], index.arm_numbers[arm].key])
    asked = record.setup.prompt, record.setup.route
    return format_1 is None or asked == (format_1.cases[case].prompt, format_1.arms[arm].route)


def _with_outage(notes: Notes) -> Notes:
    """Mark a trial that the model's server failed, if an earlier release blamed it on its arm."""
    error = notes.summary.error
    return dataclasses.replace(notes, outage=error) if error and _OUTAGE.match(error) else notes


def _format_1_notes(head: saved.Json, record: Record) -> Notes:
    grades = {}
    if grade := head.get("grade"):
        correct, error = grade.get("correct"), grade.get("error")
        reason = f"The grader failed. {error}" if error else f"The grading function returned {correct}."
        grades["0"] = Grade(correct, reason, error=error)
    return Notes(summary=summarise(record), faulted=tuple(head.get("faulted", ())), grades=grades)
