"""Learn the shape of a tool's results from the results that it gave."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import genson
import orjson

from ptc_notebook.analysis.data_keys import DataKeys
from ptc_notebook.analysis.shapes import is_map
from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.tools import schemas
from ptc_notebook.tools.validation import SchemaCheck

_DEEPEST = 12
_ANY_KEY = "\0"
"""The values of all the keys that are data go in a list under this key, so that genson merges them."""


def lacks_shape(tool: ToolSpec) -> bool:
    """A schema lacks a shape if it names no field and leaves something open, as `list[dict]` does."""
    schema = tool.output_schema or {}
    if list(fields := schemas.mapping_at(schema, "properties")) == ["result"]:  # An MCP server wraps a list.
        schema = fields["result"]
    parts = list(schemas.walk(schema))
    return (
        tool.kind == "function" and not any(p.get("properties") for p in parts) and any(map(_is_open, parts))
    )


def _is_open(part: Schema) -> bool:
    inner = {"object": "additionalProperties", "array": "items"}.get(str(part.get("type")))
    if inner is None:
        return not part.keys() & {"type", "anyOf", "oneOf", "allOf", "enum", "const", "$ref"}
    return part.get(inner, True) in (True, {}) and "prefixItems" not in part


def learned_schemas(records: Iterable[Record], tools: Iterable[ToolSpec]) -> dict[str, Schema]:
    """Map the name of each tool that lacks a shape, and has a result in `records`, to a schema."""
    calls = _latest_calls(records)
    keys = DataKeys(calls)
    results = defaultdict(list)
    for call in calls:
        # With sorted keys, the order of a dict cannot make another shape, and so another version.
        if not _is_error(result := orjson.loads(canonical(call.result_json or b"null"))):
            results[call.tool].append(result)
    learned = {}
    for tool in filter(lacks_shape, tools):
        builder = genson.SchemaBuilder(schema_uri=None)
        for result in _without_data(results[tool.full_name], keys, is_map([tool.output_schema or {}])):
            builder.add_object(result)
        schema = _tidied(builder.to_schema())
        if any(part.get("properties") or not _is_open(part) for part in schemas.walk(schema)):
            learned[tool.full_name] = schema
    return learned


def misfit(shape: Schema, calls: Iterable[Call]) -> str | None:
    """Name the first field of these calls' results that does not fit a learned shape."""
    shape = copy.deepcopy(shape)
    for part in schemas.walk(shape):
        if "integer" in (types := schemas.types_of(part)):  # The model was told only of a number.
            part["type"] = list({*types, "number"})
    check, results = SchemaCheck(shape), (call.result for call in calls)
    return next(filter(None, (check.problem(r, "result") for r in results if not _is_error(r))), None)


def _is_error(result: Any) -> bool:
    return isinstance(result, dict) and result.keys() == {"error"}


def _latest_calls(records: Iterable[Record]) -> list[Call]:
    """Where runs made the same call, the newest counts, since the tool may have been edited in between."""
    latest: dict[tuple[str, bytes], dict[bytes | None, Call]] = {}
    for record in sorted(records, key=lambda record: record.setup.created):
        own: dict[tuple[str, bytes], dict[bytes | None, Call]] = defaultdict(dict)
        for call in record.calls:
            # A replay's results come from another run, and the user may have edited them.
            if call.status == "ok" and not (call.played and record.setup.mode == "replay"):
                own[call.tool, call.arguments_json][call.result_json] = call
        latest |= own
    return [call for same in latest.values() for call in same.values()]


def _without_data(
    values: list[Any], keys: DataKeys, is_a_map: bool = False, name: str | None = None, depth: int = 0
) -> list[Any]:
    """Copy all the values found at one path, with `_ANY_KEY` for each key that is data."""
    if not values or depth > _DEEPEST:
        return [None] * len(values)
    objects = [value for value in values if isinstance(value, dict)]
    data = {key for each in objects for key in each} if is_a_map else keys.of(objects, name)
    children: dict[str | None, list[Any]] = defaultdict(list)
    for value in values:
        if isinstance(value, list):
            children[None] += value
        elif isinstance(value, dict):
            for key, inner in value.items():
                children[_ANY_KEY if key in data else key].append(inner)
    copies = {key: iter(_without_data(held, keys, False, key, depth + 1)) for key, held in children.items()}

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [next(copies[None]) for _ in value]
        if not isinstance(value, dict):
            return value
        fields = {key: next(copies[key]) for key in value if key not in data}
        others = [next(copies[_ANY_KEY]) for key in value if key in data]
        return fields | {_ANY_KEY: others} if others else fields

    return [copied(value) for value in values]


def _tidied(schema: Schema) -> Schema:
    for part in list(schemas.walk(schema)):
        if part.get("type") == "null":  # A field that was always null says nothing of its type.
            part.clear()
    for part in list(schemas.walk(schema)):
        if others := part.get("properties", {}).pop(_ANY_KEY, None):
            part["additionalProperties"] = others.get("items") or True
        if "required" in part:
            part["required"] = [name for name in part["required"] if name != _ANY_KEY]
        for keyword in ("properties", "required"):
            if not part.get(keyword, True):
                del part[keyword]
    return schema
