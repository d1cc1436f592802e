"""Walk the fields that a tool's results have, and those that its schema allows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import orjson

from ptc_notebook.analysis.observation import FieldPath
from ptc_notebook.record.calls import Call
from ptc_notebook.record.setup import Schema, identifier
from ptc_notebook.record.state import Record
from ptc_notebook.tools import schemas


def data_of(call: Call) -> Any:
    """Return a call's result, parsed once more if the tool returned JSON as text."""
    result = call.result
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(result)
    return result


def values_in(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield `value` and everything in it, each with its path."""
    stack = [(path, value)]
    while stack:
        path, value = stack.pop()
        yield path, value
        if isinstance(value, dict):
            stack.extend(((*path, key), inner) for key, inner in reversed(value.items()))
        elif isinstance(value, list):
            item = (*path, None)
            stack.extend((item, inner) for inner in reversed(value))


def path_text(path: FieldPath) -> str:
    """Write a path as `orders[].units`."""
    return "".join("[]" if key is None else f".{key}" for key in path).removeprefix(".")


def as_code(tool: str) -> str:
    return f"tools.{identifier(tool)}"


def schemas_at(record: Record, tool: str, path: FieldPath) -> list[Schema]:
    """List the forms that the tool's output schema allows at `path`, if it says."""
    root = next((spec.output_schema for spec in record.setup.tools if spec.full_name == tool), None) or {}
    forms = schemas.forms(root, root)
    for key in path:
        inner = (
            form.get("items")
            if key is None
            else schemas.mapping_at(form, "properties").get(key, form.get("additionalProperties"))
            for form in forms
        )
        forms = [form for schema in inner for form in schemas.forms(schema, root)]
    return forms


def is_map(forms: list[Schema]) -> bool:
    """Say whether an object's keys are data, as in `dict[str, int]`."""
    return any(
        isinstance(form.get("additionalProperties"), dict)
        and form["additionalProperties"]
        and "properties" not in form
        for form in forms
    )
