"""Decide when two calls are the same, and look a call up among recorded ones.

Two calls have one key if they name the same tool and their arguments mean the same. The order of keys,
`2.0` for `2` and a default that is spelt out make no difference. Defaults come from the tool's schema,
so a saved run needs no code to be matched.
"""

from __future__ import annotations

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from ptc_notebook.record.calls import Call
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.record.text import count

CallKey = tuple[str, str]
"""A tool's full name, and its arguments as JSON in a normal form."""
_MOST_COMPARED = 500


def canonical(data: bytes) -> bytes:
    """Return JSON with its keys sorted, so that two results can be compared."""
    return dumps(orjson.loads(data), option=orjson.OPT_SORT_KEYS)


def _number(text: str) -> float | int:
    return int(number) if (number := float(text)).is_integer() else number


# orjson would round an integer of more than 64 bits, and two ids would become one.
_read = json.JSONDecoder(parse_float=_number).decode
_write = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class CallKeys:
    """The keys of calls to the given tools. A call to any other tool has no defaults."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        self._schemas = {tool.full_name: _with_every_default(tool) for tool in tools}

    def __call__(self, tool: str, arguments_json: bytes) -> CallKey:
        schema = self._schemas.get(tool, {})
        return tool, _write(_without_defaults(_read(arguments_json.decode()), [schema], schema))


def _with_every_default(tool: ToolSpec) -> Schema:
    if not tool.unlisted_defaults:
        return tool.parameters
    fields = dict(tool.parameters["properties"])
    for name in fields.keys() & tool.unlisted_defaults:
        fields[name] = fields[name] | {"default": tool.unlisted_defaults[name]}
    return tool.parameters | {"properties": fields}


def _without_defaults(value: Any, schemas: list[Any], root: Schema) -> Any:
    if not isinstance(value, dict | list):
        return value
    forms = list(_forms(schemas, root))
    if isinstance(value, list):
        items = [form["items"] for form in forms if "items" in form]
        return [_without_defaults(part, items, root) for part in value] if items else value
    objects = [form["properties"] for form in forms if isinstance(form.get("properties"), dict)]
    kept = {}
    for name, part in value.items():
        fields = [properties[name] for properties in objects if isinstance(properties.get(name), dict)]
        part = _without_defaults(part, fields, root) if fields else part
        if any("default" in field for field in fields):
            is_default = all(_is_default(part, field, root) for field in fields)
        else:  # A model sends null for an argument that it leaves out, unless null is one of its values.
            is_argument = part is None and schemas[0] is root
            is_default = is_argument and not any(map(_takes_null, _forms(fields, root)))
        if not is_default:
            kept[name] = part
    return kept


def _is_default(value: Any, field: Schema, root: Schema) -> bool:
    if "default" not in field:
        return False
    default = _without_defaults(_read(_write(field["default"])), [field], root)
    return _write(value) == _write(default)  # As text, since Python has `1 == True`.


def _takes_null(form: Schema) -> bool:
    kind = form.get("type")
    return kind == "null" or (isinstance(kind, list) and "null" in kind)


def _forms(schemas: list[Any], root: Schema) -> Iterator[Schema]:
    """Yield each schema, what it refers to, and its alternatives."""
    waiting, seen = list(schemas), set()
    while waiting:
        if not isinstance(schema := waiting.pop(), dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        match str(schema.get("$ref")).split("/"):
            case ["#"]:
                waiting.append(root)
            case ["#", section, name] if isinstance(root.get(section), dict):
                waiting.append(root[section].get(name))
        for keyword in "anyOf", "oneOf", "allOf":
            waiting += schema[keyword] if isinstance(schema.get(keyword), list) else ()


class RecordedCalls:
    """Recorded calls of `tools`, grouped by key and in the order in which they were made."""

    def __init__(self, calls: Iterable[Call], tools: Iterable[ToolSpec]) -> None:
        self.calls = list(calls)
        self.key = CallKeys(tools)
        self._by_key: dict[CallKey, list[Call]] = {}
        self._taken = Counter[CallKey]()
        for call in self.calls:
            self._by_key.setdefault(self.key(call.tool, call.arguments_json), []).append(call)

    def matching(self, tool: str, arguments_json: bytes) -> list[Call]:
        """Return every recorded call that is the same as this one, taken or not."""
        return self._by_key.get(self.key(tool, arguments_json), [])

    def take(self, tool: str, arguments_json: bytes) -> Call | None:
        """Return the nth recorded call for the nth time that it is asked for, or None if there are fewer."""
        key = self.key(tool, arguments_json)
        same, taken = self._by_key.get(key, []), self._taken[key]
        self._taken[key] += 1
        return same[taken] if taken < len(same) else None

    def why_missing(self, call: Call) -> str:
        """Say why `call` got no result, or name the recorded call that comes nearest."""
        if same := self.matching(call.tool, call.arguments_json):
            answered = sum(known.result_json is not None for known in same)
            if not answered:
                return "It was made, and the run ended or paused before it had a result."
            return f"It has {count(answered, 'recorded result')}, and each is given once."
        of_tool = [known for known in self.calls if known.tool == call.tool]
        labels = {known.label for known in (of_tool or self.calls)[:_MOST_COMPARED]}
        nearest = difflib.get_close_matches(call.label, labels, n=1, cutoff=0)
        return f"The nearest recorded call is {nearest[0]}." if nearest else "No call was recorded."
