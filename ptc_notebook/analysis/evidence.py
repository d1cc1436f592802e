"""Show what tools returned, what programs read of it, and what reached the model."""

from __future__ import annotations

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from ptc_notebook.analysis.findings import ProgramAnalysis
from ptc_notebook.analysis.matching import Haystack, as_text, contains, readable, seen_by_model
from ptc_notebook.analysis.observation import FieldPath
from ptc_notebook.analysis.shapes import data_of, is_map, path_text, schemas_at, values_in
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.items import text_of
from ptc_notebook.record.state import Record

_ANY_KEY = "*"
_MOST_FIELDS = 100
"""An object with more keys is taken for a map, whose keys are data."""
_LARGE_BYTES, _LARGE_SHARE = 500, 0.05
# Something with a digit in it: a number, a date or an id.
_FIGURE = re.compile(r"(?<![\w.])(?=[\w.,:/-]{0,80}\d)\w+(?:(?:[.:/-]|,(?=\d{3}\b))\w+)*")
_LIST_MARKER = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)
_ABOUT = re.compile(r"(\d[\d,]*)(?:\.(\d+))?[A-Za-z]{0,3}")


@dataclass(frozen=True, slots=True)
class Field:
    """A field is one path in all of a tool's results, such as `orders[].units`; "" is the result itself."""

    tool: str
    path: str
    bytes: int
    values: int
    """How many different strings and numbers the field held."""
    read: bool | None
    """Whether a program read it. None if none was given it, or one could not be replayed."""
    reached: int
    """How many of `values` appear in what the model saw."""


@dataclass(frozen=True, repr=False)
class Evidence:
    """Values are matched as text, which is no proof of where one came from.

    Attributes:
        fields: Each field that a tool returned.
        required: For each required value, `reached`, `dropped` or `never-fetched`.
        missing: The required values that did not reach the model.
        unsupported: Values in the answer that are in nothing that the model was given.
        unread: Large fields that no program read, largest first.
    """

    fields: list[Field]
    required: dict[Any, Literal["reached", "dropped", "never-fetched"]]
    missing: list[Any]
    unsupported: list[str]
    unread: list[Field]
    returned_bytes: int
    seen_bytes: int


@dataclass
class _FieldTotals:
    bytes: int = 0
    values: set[str | float] = field(default_factory=set)
    reached: set[str | float] = field(default_factory=set)
    read: set[bool | None] = field(default_factory=set)


def required_values(require: Any) -> list[Any]:
    is_one = isinstance(require, str | bytes | dict) or not isinstance(require, Iterable)
    values = [require] if is_one else list(require)
    for value in values:
        if isinstance(value, bytes | dict | list | set | tuple) or not as_text(value).strip():
            raise ConfigError(
                f'require takes texts and numbers, as ["dock", 22], and not {value!r:.80}.',
                code="bad-require",
            )
    return values


def evidence(record: Record, analyses: Sequence[ProgramAnalysis], require: Sequence[Any]) -> Evidence:
    """Gather a run's evidence, from one analysis for each program."""
    seen = seen_by_model(record)
    tallies = _tally(record, analyses, Haystack(seen))
    fields = [
        Field(tool, path_text(path), t.bytes, len(t.values), _verdict(t.read), len(t.reached))
        for (tool, path), t in tallies.items()
    ]
    fetched = b"\n".join(call.result_json or b"" for call in record.calls)
    everything = fetched.decode() if require else ""
    required: dict[Any, Literal["reached", "dropped", "never-fetched"]] = {}
    for value in require:
        lost: Literal["dropped", "never-fetched"] = "never-fetched"
        if contains(everything, value):
            lost = "dropped"
        required[value] = "reached" if contains(seen, value) else lost
    least = max(_LARGE_BYTES, _LARGE_SHARE * len(fetched))
    unread = [part for part in fields if part.read is False and part.bytes >= least]
    names = {value for t in tallies.values() for value in t.values if isinstance(value, str)}
    return Evidence(
        fields,
        required,
        [value for value, fate in required.items() if fate != "reached"],
        _unsupported(record, seen, names),
        sorted(unread, key=lambda part: -part.bytes),
        sum(len(call.result_json or b"") for call in record.calls),
        len(seen.encode(errors="replace")),
    )


def _verdict(read: set[bool | None]) -> bool | None:
    return True if True in read else None if None in read or not read else False


def _tally(
    record: Record, analyses: Sequence[ProgramAnalysis], seen: Haystack
) -> dict[tuple[str, FieldPath], _FieldTotals]:
    reads = {program.id: analysis.read for program, analysis in zip(record.programs, analyses, strict=True)}
    tallies: dict[tuple[str, FieldPath], _FieldTotals] = defaultdict(_FieldTotals)
    maps: dict[tuple[str, FieldPath], bool] = {}
    for call in record.calls:
        read = reads.get(call.program_id or "")
        for path, shown, leaf in _leaves(record, call, maps) if call.result_json else ():
            tally = tallies[call.tool, shown]
            tally.bytes += len(orjson.dumps(leaf))
            was_read = None if read is None else not path or (call.tool, path) in read
            if call.program_id:
                tally.read.add(was_read)
            if type(leaf) in (str, int, float):
                tally.values.add(leaf)
                if was_read is not False and leaf not in tally.reached and seen.has(leaf):
                    tally.reached.add(leaf)
    # An empty list is a field of its own only if it never had an item.
    holders = {(tool, path[:n]) for tool, path in tallies for n in range(len(path))}
    kept = [key for key, tally in tallies.items() if key not in holders or tally.values]
    return {key: tallies[key] for key in sorted(kept, key=lambda key: (key[0], path_text(key[1])))}


def _leaves(
    record: Record, call: Call, maps: dict[tuple[str, FieldPath], bool]
) -> Iterator[tuple[FieldPath, FieldPath, Any]]:
    """Yield each value that holds no other, with its path, and that path with `*` for a map's keys."""
    stack: list[tuple[FieldPath, FieldPath, Any]] = [((), (), data_of(call))]
    while stack:
        path, shown, value = stack.pop()
        if isinstance(value, list) and value:
            item, shown_item = (*path, None), (*shown, None)
            stack.extend((item, shown_item, inner) for inner in value)
        elif isinstance(value, dict) and value:
            if (call.tool, shown) not in maps:
                maps[call.tool, shown] = is_map(schemas_at(record, call.tool, path))
            keyed = not call.failed and (maps[call.tool, shown] or len(value) > _MOST_FIELDS)
            stack.extend(
                ((*path, k), (*shown, _ANY_KEY if keyed else k), inner) for k, inner in value.items()
            )
        else:
            yield path, shown, value


def _unsupported(record: Record, seen: str, fetched: set[str]) -> list[str]:
    """List the figures of the answer, and any fetched text in it, that the model was never given."""
    answer = _LIST_MARKER.sub("", record.answer or "")
    if not answer:
        return []
    asked = [
        text_of(item.get("content"))
        for item in record.items
        if item.get("role") in ("user", "system", "developer")
    ]
    given = "\n".join([seen, record.setup.instructions or "", *asked])
    known, said = Haystack(given), Haystack(answer)
    numbers = {abs(float(n)) for n in re.findall(r"(?<![\w.])\d+\.\d+", readable(given))}
    counts = _counts(record, seen)
    figures = [
        f
        for f in dict.fromkeys(_FIGURE.findall(answer))
        if f.replace(",", "") not in counts and not known.has(f) and not _rounds(f, known, numbers)
    ]
    names = sorted(n for n in fetched if len(n) > 3 and said.has(n) and n in answer and not known.has(n))
    return list(dict.fromkeys([*figures, *names]))


def _counts(record: Record, seen: str) -> set[str]:
    """Count rows and lines: a model that was given five did not invent the number 5."""
    texts = [seen, *(program.output for program in record.programs if program.output in seen)]
    counts = {len(text.strip().split("\n")) for text in texts if text.strip()}
    for text in {*texts, *seen.split("\n")}:
        starts = [at for at in (text.find("["), text.find("{")) if at >= 0]  # It may follow a label.
        with contextlib.suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder().raw_decode(text, min(starts))
            counts |= {len(inner) for _, inner in values_in(value) if _is_collection(inner)}
    return set(map(str, counts))


def _is_collection(value: Any) -> bool:
    """Say whether a value's size counts something. An object's does if its values are of one type."""
    return isinstance(value, list) or (isinstance(value, dict) and len(set(map(type, value.values()))) < 2)


def _rounds(figure: str, known: Haystack, numbers: set[float]) -> bool:
    """Say whether a figure is a known one, rounded or with a unit after it."""
    if not (about := _ABOUT.fullmatch(figure)):
        return False
    plain, places = about[1].replace(",", "") + (f".{about[2]}" if about[2] else ""), len(about[2] or "")
    return known.has(plain) or any(f"{number:.{places}f}" == plain for number in numbers)
