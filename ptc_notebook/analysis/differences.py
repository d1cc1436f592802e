"""Compare two runs as lines of text, which are the same whenever the runs do the same."""

from __future__ import annotations

import copy
import dataclasses
import difflib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten

_CONTEXT = 2
_EXCERPT = 200
_LONG_LINE = 150
_MOST_ALIGNED = 2000
"""Past so many changed lines, they are compared as sets: aligning them can take minutes."""


@dataclass(frozen=True, repr=False)
class Diff:
    """A diff says what differs between two runs. It is false if nothing does.

    Attributes:
        changes: The lines of each part that differs, led by `-`, `+` or a space.
        same: The names of the other parts.
    """

    changes: dict[str, list[str]]
    same: list[str]

    def __bool__(self) -> bool:
        return bool(self.changes)


def diff(before: Record, after: Record) -> Diff:
    changes, same = {}, []
    before, after = _replayed_part(before, after), _replayed_part(after, before)
    for name, lines_of in _PARTS.items():
        old, new = lines_of(before), lines_of(after)
        # A replay has no conversation, and it would say nothing to show all of the other's as removed.
        if name in _OF_A_MODEL and (before.setup.mode == "replay") != (after.setup.mode == "replay"):
            continue
        if old != new:
            changes[name] = {"calls": _calls_changed, "output": _output_changed}.get(name, changed_lines)(
                old, new
            )
        elif old:
            same.append(name)
    return Diff(changes, same)


def excerpts(old: str, new: str) -> tuple[str, str]:
    """Quote two texts round the place at which they first differ."""
    pairs = enumerate(zip_longest(old, new))
    start = max(0, next((n for n, (a, b) in pairs if a != b), 0) - _EXCERPT // 2)

    def quoted(text: str) -> str:
        return f"`{'…' if start else ''}{shorten(text[start:], _EXCERPT)}`" if text else "no output"

    return quoted(old), quoted(new)


def _replayed_part(record: Record, other: Record) -> Record:
    """Pick the one program that a replay ran, with how it ended."""
    if other.setup.mode != "replay" or record.setup.mode == "replay" or not other.programs:
        return record
    replayed, ids = other.programs[0], other.calls_by_id.keys()
    sources = [p for p in record.programs if (p.seed, p.epoch_ms) == (replayed.seed, replayed.epoch_ms)]
    if not sources:
        return record
    # Hosted programs have no seed to tell them apart.
    source = max(sources[::-1], key=lambda p: (p.code == replayed.code, sum(c.id in ids for c in p.calls)))
    part = copy.copy(record)
    part.programs, part.calls = [source], source.calls
    if source.finished:
        part.status, part.error = "failed" if source.status == "incomplete" else "completed", source.error
    return part


def _output_changed(old: list[str], new: list[str]) -> list[str]:
    if any(len(line) > _LONG_LINE for line in old + new) and (spread := _spread(old)) != _spread(new):
        return changed_lines(spread, _spread(new))
    return changed_lines(old, new)


def changed_lines(old: list[str], new: list[str]) -> list[str]:
    if len(old) + len(new) > _MOST_ALIGNED:
        return _unordered(old, new) or ["  the same lines, in another order"]
    lines = list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[3:]
    return ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines]


def _unordered(old: list[str], new: list[str]) -> list[str]:
    was, now = Counter(old), Counter(new)
    return [
        *(f"- {line}" for line in (was - now).elements()),
        *(f"+ {line}" for line in (now - was).elements()),
    ]


def _calls_changed(old: list[str], new: list[str]) -> list[str]:
    lines = sorted(_unordered(old, new), key=lambda line: line[2:].partition(" → ")[0])
    kept = len(old) - sum(line[0] == "-" for line in lines)
    return [*lines, f"  {count(kept, 'call')} in both"] if kept else lines


def _json(value: Any) -> list[str]:
    return json.dumps(
        value,
        indent=1,
        ensure_ascii=False,
    ).split("\n")


def _text(text: str | None) -> list[str]:
    return text.split("\n") if text else []


def _settings(record: Record) -> list[str]:
    setup = record.setup
    model = setup.model and ("scripted" if setup.model.scripted else setup.model.name)
    named = {"model": model, "route": setup.route, "tool_choice": setup.tool_choice, **setup.settings}
    return [f"{name}: {value}" for name, value in named.items() if value is not None] if setup.model else []


def facts_of(path: str, value: Any) -> list[str]:
    """Write each fact of a JSON value on a line with its whole path, so that a change needs no context."""
    if isinstance(value, dict) and value:
        return [line for key in sorted(value) for line in facts_of(f"{path}.{key}", value[key])]
    return [] if value is None else [f"{path}: {json.dumps(value, ensure_ascii=False)}"]


def _schemas(record: Record) -> list[str]:
    tools = sorted(record.setup.tools, key=lambda tool: tool.full_name)
    return [line for tool in tools for line in facts_of(tool.full_name, dataclasses.asdict(tool))]


def _programs(record: Record) -> list[str]:
    several = len(record.programs) > 1
    return [
        line
        for number, program in enumerate(record.programs, 1)
        for line in [*([f"// Program {number}"] if several else []), *program.code.rstrip().splitlines()]
    ]


def _call(call: Call) -> str:
    result = canonical(call.result_json).decode() if call.result_json else "no result"
    state = "" if call.status == "ok" else f"{call.status} "
    return f"{call.tool}({canonical(call.arguments_json).decode()}) → {state}{result}"


def _output(record: Record) -> list[str]:
    return [line for program in record.programs for line in _text(program.output)]


def _spread(lines: list[str]) -> list[str]:
    """Spread JSON over many lines, so that the value which changed stands alone."""
    spread = []
    for line in lines:
        try:
            spread += _json(json.loads(line))
        except (ValueError, RecursionError):
            spread.append(line)
    return spread


def _usage(record: Record) -> list[str]:
    figures = dataclasses.asdict(record.usage) if record.turns else {}
    shown = {
        name: f"{value:.6f}" if name == "cost" else f"{value:,}" for name, value in figures.items() if value
    }
    return [f"{name}: {value}" for name, value in shown.items()]


_PARTS: dict[str, Callable[[Record], list[str]]] = {
    "status": lambda record: [record.status, *_text(str(record.error or ""))],
    "prompt": lambda record: _text(record.setup.prompt),
    "instructions": lambda record: _text(record.setup.instructions),
    "settings": _settings,
    "schemas": _schemas,
    "program": _programs,
    "calls": lambda record: sorted(map(_call, record.calls)),
    "output": _output,
    "answer": lambda record: _text(record.answer),
    "usage": _usage,
}
_OF_A_MODEL = ("prompt", "instructions", "settings", "answer", "usage")
