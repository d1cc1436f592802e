"""List what the editor completes: tools, their parameters, and the fields of their recorded results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ptc_notebook.record.calls import Call
from ptc_notebook.record.setup import Schema, identifier
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.schemas import forms, mapping_at
from ptc_notebook.views import model

# A sample is enough to learn the names, and keeps a large run quick to open.
_CALLS = 20
_ITEMS = 10
_VALUES = 2000
_LARGE_BYTES = 100_000


def completions(record: Record) -> list[model.Tool]:
    results: dict[str, list[Call]] = defaultdict(list)
    for call in record.calls:
        if call.status == "ok":
            results[call.tool].append(call)
    return [
        {
            "name": identifier(tool.full_name),
            "description": shorten(tool.description, 300),
            "parameters": _parameters(tool.parameters),
            "fields": _fields(results[tool.full_name]),
        }
        for tool in record.setup.tools
    ]


def _parameters(schema: Schema) -> list[model.Parameter]:
    declared = {
        n: part for form in forms(schema, schema) for n, part in mapping_at(form, "properties").items()
    }
    return [
        {
            "name": name,
            "type": " | ".join(dict.fromkeys(str(form["type"]) for form in parts if "type" in form)),
            "description": shorten(
                next((str(f["description"]) for f in parts if "description" in f), ""), 300
            ),
        }
        for name, parts in ((name, forms(part, schema)) for name, part in declared.items())
    ]


def _fields(calls: list[Call]) -> list[list[str]]:
    small = (call for call in calls[1:] if len(call.result_json or b"") < _LARGE_BYTES)
    sample = [*calls[:1], *islice(small, _CALLS)]
    paths = dict.fromkeys(path for call in sample for path in islice(_paths(call.result), _VALUES))
    return list(map(list, paths))


def _paths(result: Any) -> Iterator[tuple[str, ...]]:
    """Yield the outer keys first, so that a large inner value cannot crowd them out."""
    waiting: list[tuple[tuple[str, ...], Any]] = [((), result)]
    for path, value in waiting:
        if isinstance(value, list):
            waiting += [(path, item) for item in value[:_ITEMS]]
        elif isinstance(value, dict):
            for key, inner in value.items():
                waiting.append(((*path, key), inner))
                yield (*path, key)
