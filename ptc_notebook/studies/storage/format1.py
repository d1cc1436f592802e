"""This module reads what a study folder of format 1 has in place of today's keys and notes.

Format 1 kept each tool as a few digests, and knew nothing of its source. Those digests must never change.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ptc_notebook.record.setup import Schema, Setup, ToolSpec, tool_changes
from ptc_notebook.record.state import Record
from ptc_notebook.studies.grading.graders import Grade
from ptc_notebook.studies.storage import saved
from ptc_notebook.studies.trials.trial import Notes, summarise
from ptc_notebook.studies.versions.spec import ArmSpec, describe_arm, digest

KEY_PREFIX = "format1:"
_TELLING_KEYWORDS = ("description", "const", "pattern", "minimum", "maximum", "minLength", "maxLength")
_OUTAGE = re.compile(
    r"\S+ (answered (401|403|408|429|5\d\d):|did not answer in time)|Could not connect to "
    r"|The reply (from \S+ was cut off|was cut off before its end)"
)


def key_of_saved(arm: ArmSpec) -> str:
    """This is the key of an arm that was read from a format 1 file, where its tools are digests."""
    return KEY_PREFIX + digest([arm.route, arm.model, arm.options, arm.tools])


def keys_of(arm: ArmSpec, tools: Sequence[ToolSpec], then: Setup | None) -> Iterator[str]:
    """This gives the keys that one of today's arms may have had in a folder, whose trial ran as `then`."""
    forms = [arm.tools]
    if then and not any(tool_changes(then.tools, tools)):  # The release read fewer words of a docstring.
        forms.append(describe_arm("", then).tools)
    for form in forms:
        digests = {name: _digests_of(tool) for name, tool in form.items()}
        yield key_of_saved(dataclasses.replace(arm, tools=digests))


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
        for name, field in part.get("properties", {}).items():
            kind = field.get("type") if isinstance(field, dict) and "enum" not in field else None
            yield f"field {name} {kind if kind in ('string', 'integer', 'number', 'boolean') else ''}"
        if part.get("default") is not None:
            yield f"default {part['default']}"
        yield from (f"enum {value}" for value in part.get("enum", ()))
        yield from (" ".join([key, *str(part[key]).split()]) for key in _TELLING_KEYWORDS if key in part)


def _digest(words: list[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class _Grade:
    correct: bool | None = None
    error: str | None = None


@dataclass(frozen=True)
class _Notes:
    faulted: tuple[str, ...] = ()
    grade: _Grade | None = None


def notes_of(document: object, record: Record) -> Notes | None:
    """This gives None for a trial that the server failed, which format 1 blamed on its arm."""
    if record.error and record.error.kind == "model" and _OUTAGE.match(record.error.message):
        return None
    old, grades = saved.read(_Notes, document), {}
    if grade := old.grade:
        said = f"The grader failed. {grade.error}" if grade.error else None
        reason = said or f"The grading function returned {grade.correct}."
        grades["0"] = Grade(grade.correct, reason, error=grade.error)
    return Notes(summary=summarise(record), faulted=old.faulted, grades=grades)
