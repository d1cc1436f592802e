"""Write a JSON Schema as one line of TypeScript, with its descriptions as comments.

Types are written in place, because a small model reads that best. A type that contains itself, or that is
used too often to repeat, is written once after a comment with its name; later it is `any`, and a comment
gives that name.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.record.setup import Schema
from ptc_notebook.tools.schemas import items_of, list_at, mapping_at, target_of, types_of

_PRIMITIVES = {"integer": "number", **{kind: kind for kind in ("string", "number", "boolean", "null")}}
_NOTED = (
    *("format", "default", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "minLength", "maxLength", "pattern", "deprecated"),
)
_OBJECT_KEYWORDS = {"properties", "additionalProperties", "patternProperties"}
_ANY_OBJECT = "Record<string, any>"
_REPEATED_LENGTH = 20_000
"""The characters that one schema may spend on writing referenced types again."""
_DEEPEST = 80

_Union = list[str]
"""The members of a union, each of which can stand beside a `|` as it is."""


@dataclass(frozen=True, slots=True)
class _ByContent:
    """A wrapper that lets a schema, which can be edited in place, be a cache's key."""

    text: str
    schema: Schema = field(compare=False)


def type_of(schema: Schema, between: str = "; ", known: str = "") -> str:
    """`between` separates the top-level fields. A top-level description equal to `known` is left out."""
    return _type_of(_ByContent(repr(schema), schema), between, known)


# Every request declares every tool, and with 50 tools that would be most of a trial's cost.
@functools.lru_cache(maxsize=4096)
def _type_of(given: _ByContent, between: str, known: str) -> str:
    schema = {key: value for key, value in given.schema.items() if (key, value) != ("description", known)}
    writer = _Writer(schema, between, ())
    text = writer.write()
    # Only a first pass shows which types need a name.
    return _Writer(schema, between, writer.recalled).write() if writer.recalled else text


def comment(text: str) -> str:
    return "/** " + " ".join(text.split()).replace("*/", "*\\/") + " */"


class _Writer:
    def __init__(self, root: Schema, between: str, named: Collection[int]) -> None:
        self._root, self._between, self._named = root, between, named
        self.recalled: set[int] = set()
        """The ids of the schemas that were recalled by name, and not written again."""
        self._open, self._written = {id(root)}, {id(root)}
        self._names = {id(root): "root"}
        self._recalls: list[str] = []
        self._repeated = self._depth = 0

    def write(self) -> str:
        name = f"{comment('type root')} " if id(self._root) in self._named else ""
        return name + " | ".join(self._noted(self._root)) + self._recall(0)

    def _recall(self, since: int) -> str:
        names = dict.fromkeys(self._recalls[since:])
        del self._recalls[since:]
        return " " + comment(f"any is type {' or '.join(names)}") if names else ""

    def _noted(self, schema: Any) -> _Union:
        return _prefixed(_notes(schema), self._union(schema))

    def _union(self, schema: Any) -> _Union:
        if not isinstance(schema, dict) or self._depth > _DEEPEST:
            return ["never" if schema is False else "any"]
        self._depth += 1
        branches = _branches(schema)
        own = self._own(schema, has_branches=bool(branches) or "$ref" in schema)
        parts = [self._reference(schema["$ref"])] if "$ref" in schema else []
        # The notes of an optional value's one real branch are already on the value.
        write = self._union if _optional(schema) else self._noted
        parts += [_distinct(member for one in group for member in write(one)) for group in branches]
        self._depth -= 1
        union = _intersection([own, *parts])
        return _distinct([*union, "null"]) if schema.get("nullable") is True else union

    def _reference(self, reference: Any) -> _Union:
        target = target_of(reference, self._root)
        if target is None:
            return ["unknown"]
        key = id(target)
        name = self._names.setdefault(key, str(reference).rpartition("/")[2])
        is_repeat = key in self._written
        if key in self._open or (is_repeat and self._repeated > _REPEATED_LENGTH):
            self.recalled.add(key)
            self._recalls.append(name)
            return ["any"]
        self._open.add(key)
        self._written.add(key)
        union = self._noted(target)
        self._open.remove(key)
        self._repeated += sum(map(len, union)) if is_repeat else 0
        return _prefixed(f"{comment(f'type {name}')} " if key in self._named else "", union)

    def _own(self, schema: Schema, has_branches: bool) -> _Union:
        """Write what a schema says apart from its `$ref` and its branches."""
        if "const" in schema or isinstance(schema.get("enum"), list):
            return _distinct(map(_literal, [schema["const"]] if "const" in schema else schema["enum"]))
        kinds = types_of(schema)
        if not kinds and (schema.keys() & _OBJECT_KEYWORDS or list_at(schema, "required")):
            kinds = ["object"]
        elif not kinds and schema.keys() & {"items", "prefixItems"}:
            kinds = ["array"]
        writers = {"object": self._object, "array": self._array}
        union = [
            writers[kind](schema) if kind in writers else _PRIMITIVES.get(kind, "any")
            for kind in dict.fromkeys(map(str, kinds))
        ]
        return ["any"] if not union or (has_branches and union == [_ANY_OBJECT]) else _distinct(union)

    def _array(self, schema: Schema) -> str:
        first, rest = items_of(schema)
        item = " | ".join(self._noted(rest))
        others = f"{item}[]" if item.isalpha() else f"Array<{item}>"
        if not first:
            return others
        least = schema["minItems"] if isinstance(schema.get("minItems"), int) else len(first)
        written = [" | ".join(self._noted(one)) for one in first]
        written[least:] = [f"{one}?" if one.isalpha() else f"({one})?" for one in written[least:]]
        return f"[{', '.join([*written, f'...{others}'] if _allows(rest) else written)}]"

    def _object(self, schema: Schema) -> str:
        between, self._between = self._between, "; "
        declared = mapping_at(schema, "properties")
        required = [name for name in list_at(schema, "required") if isinstance(name, str)]
        fields, types = [], []
        for name in dict.fromkeys([*declared, *required]):
            since = len(self._recalls)
            # `unknown`, since `any` would erase the type that another part of an intersection gives it.
            union = self._union(declared[name]) if name in declared else ["unknown"]
            key = name if re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) else json.dumps(name)
            key += "" if name in required else "?"
            fields.append(f"{_notes(declared.get(name))}{key}: {' | '.join(union)}{self._recall(since)}")
            types += union if name in required else [*union, "undefined"]
        others = self._other_fields(schema)
        self._between = between
        if not fields:
            return f"Record<string, {' | '.join(others or ['any'])}>"
        if others:
            # TypeScript wants an index signature to cover the named fields too.
            covering = types if all(map(str.isalpha, types)) else ["unknown"]
            fields.append(f"[key: string]: {' | '.join(_distinct([*others, *covering]))}")
        return f"{{ {between.join(fields)} }}"

    def _other_fields(self, schema: Schema) -> _Union:
        union = [
            member
            for pattern, part in mapping_at(schema, "patternProperties").items()
            for member in _prefixed(f"{comment(f'keys that match {pattern}')} ", self._noted(part))
        ]
        if _allows(additional := schema.get("additionalProperties")):
            union += self._noted(additional)
        return union


def _allows(schema: Any) -> bool:
    """A schema invites further items or fields only if it says so."""
    return schema is True or isinstance(schema, dict)


def _branches(schema: Schema) -> list[list[Any]]:
    """A value fits one schema of each group."""
    groups = [
        list_at(schema, "anyOf"),
        list_at(schema, "oneOf"),
        *([one] for one in list_at(schema, "allOf")),
    ]
    neither = {"type": "object"}
    if "properties" in mapping_at(schema, "then") | mapping_at(schema, "else"):
        groups.append([schema.get("then", neither), schema.get("else", neither)])
    groups += ([part, neither] for part in mapping_at(schema, "dependentSchemas").values())
    return [group for group in groups if group]


def _optional(schema: Schema) -> Schema | None:
    """Return X, if the schema's only branches are X and null."""
    match _branches(schema):
        case [[dict(real), {"type": "null", **more}]] | [[{"type": "null", **more}, dict(real)]] if not more:
            return real
    return None


def _intersection(parts: list[_Union]) -> _Union:
    # `any & X` would be `any`, and so would `(any | Y) & X`.
    parts = [part for part in parts if part != ["any"]] or [["any"]]
    if len(parts) == 1:
        return parts[0]
    parts = [[re.sub(r"(^|/ )any$", r"\1unknown", member) for member in part] for part in parts]
    return [" & ".join(part[0] if len(part) == 1 else f"({' | '.join(part)})" for part in parts)]


def _distinct(members: Iterable[str]) -> _Union:
    union = list(dict.fromkeys(members))
    # Beside `any`, only a member with fields or a comment still tells the model something.
    if "any" in union:
        union = [member for member in union if member == "any" or not member.isalpha()]
    return union or ["never"]


def _prefixed(prefix: str, union: _Union) -> _Union:
    return [prefix + union[0], *union[1:]]


def _literal(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _notes(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    real = _optional(schema)
    inner = _notes(real).removeprefix("/** ").removesuffix(" */ ") if real else ""
    shown = [key for key in _NOTED if schema.get(key) is not None]
    facts = [
        f"{key} {_literal(schema[key])}" for key in shown if not (items_of(schema)[0] and "Items" in key)
    ]
    # A title is noise, except as the label of one choice.
    said = schema.get("description") or ("const" in schema and schema.get("title")) or ""
    text = " ".join(filter(None, [str(said), f"({', '.join(facts)})" if facts else "", inner]))
    return f"{comment(text)} " if text.strip() else ""
