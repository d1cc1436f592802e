"""Turn the schemas of an OpenAPI 3.0 or 3.1 document into one JSON Schema that stands alone."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections import deque
from pathlib import Path
from typing import Any, Literal

from ptc_notebook.integrations.connectors.documents import Node
from ptc_notebook.integrations.connectors.openapi.references import References, has_own_fields
from ptc_notebook.record.setup import Schema

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_ONE_SCHEMA = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_LIST_OF_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_NUMBERS = {"minimum", "maximum", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"} | {
    f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")
}
_TEXT = {"description", "format", "pattern", "contentMediaType", "contentEncoding"}
_VALUES = {"const", "default", "uniqueItems", "deprecated"}
_MOST_DEFINITIONS = {"request": 60, "response": 20}
"""In a large API nearly every schema leads to every other, so a tool declares only the nearest of them."""


class SchemaBuilder:
    """The converter of the schemas of one request or response. It collects those that they refer to."""

    def __init__(self, references: References, side: Literal["request", "response"]) -> None:
        self._references = references
        self._hidden = "readOnly" if side == "request" else "writeOnly"
        self._most = _MOST_DEFINITIONS[side]
        self._names: dict[tuple[Path | None, tuple[str, ...]], str] = {}
        self._waiting: deque[tuple[str, Node]] = deque()

    def finish(self, schema: Schema) -> Schema:
        """Return the schema with the `$defs` that it needs."""
        definitions = {}
        while self._waiting:
            name, node = self._waiting.popleft()
            definitions[name] = self.convert(node)
        return schema | {"$defs": definitions} if definitions else schema

    def inline(self, node: Node) -> Schema:
        """Convert a schema, or its target if it is only a reference."""
        return self.convert(
            node if has_own_fields(node) else self._references.follow(node, until_own_fields=True)
        )

    def convert(self, node: Node) -> Schema:
        if node.value is None or isinstance(node.value, bool):
            return {"not": {}} if node.value is False else {}
        schema: Schema = {}
        for keyword, part in node.fields():
            if keyword == "$ref":
                schema = self._refer(self._references.follow(node, until_own_fields=True)) | schema
            elif keyword == "type":
                schema[keyword] = _type(part)
            elif keyword in ("properties", "patternProperties"):
                shown = ((name, inner) for name, inner in part.fields() if not self._is_hidden(inner))
                schema[keyword] = {name: self.convert(inner) for name, inner in shown}
            elif keyword == "required" and not isinstance(part.value, bool):  # A flag is a Swagger habit.
                names = dict.fromkeys(str(name.value) for name in part.elements())
                schema[keyword] = [name for name in names if not self._is_hidden(node["properties"][name])]
            elif keyword in _ONE_SCHEMA:
                schema[keyword] = part.value if isinstance(part.value, bool) else self.convert(part)
            elif keyword in _LIST_OF_SCHEMAS:
                # The branches of a oneOf often overlap, and the server tells them apart by a discriminator.
                keyword = "anyOf" if keyword == "oneOf" and "anyOf" not in node.value else keyword
                schema[keyword] = [self.convert(inner) for inner in part.elements()] or [{}]
            elif keyword == "enum":
                schema[keyword] = list(part.expect(list))
            elif keyword in _NUMBERS and part.value is not None:
                schema[keyword] = _number(part)
            elif keyword in _TEXT and part.value is not None:
                schema[keyword] = str(part.value)
            elif keyword in _VALUES:
                schema[keyword] = part.value
        return _modernised(schema, nullable=node.value.get("nullable") is True)

    def object_parts(self, node: Node, passed: tuple[Any, ...] = ()) -> list[Node] | None:
        """Return a schema and those of its `allOf`, or None unless they add up to a plain object."""
        if not isinstance(node.value, dict) or node.value.get("type", "object") != "object":
            return None
        if node.value.keys() & {"oneOf", "anyOf", "patternProperties"} or (node.file, node.keys) in passed:
            return None
        parts = []
        referred = [self._references.follow(node, until_own_fields=True)] if "$ref" in node.value else []
        for inner in (*referred, *node["allOf"].elements()):
            if (more := self.object_parts(inner, (*passed, (node.file, node.keys)))) is None:
                return None
            parts += more
        return [*parts, node]

    def _is_hidden(self, node: Node) -> bool:
        forms = (node.value, self._references.follow(node).value)
        return any(isinstance(form, dict) and form.get(self._hidden) is True for form in forms)

    def _refer(self, target: Node) -> Schema:
        key = (target.file, target.keys)
        if key not in self._names:
            if len(self._names) >= self._most:
                return {}
            own = target.keys[-1] if target.keys else target.file.stem if target.file else "Schema"
            name = re.sub(r"\W", "_", own, flags=re.ASCII)
            while name in self._names.values():
                name += "_"
            self._names[key] = name
            self._waiting.append((name, target))
        return {"$ref": f"#/$defs/{self._names[key]}"}


def _type(node: Node) -> Any:
    # YAML reads an unquoted null as no value.
    names = [
        "null" if name is None else str(name).strip().lower()
        for name in (node.value if isinstance(node.value, list) else [node.value])
    ]
    if "file" in names:  # Documents that were converted from Swagger keep its name for binary data.
        return "string"
    for name in set(names).difference(_TYPES):
        node.fail(f"{name!r:.40} is not a type. Use one of {', '.join(_TYPES)}")
    return names if isinstance(node.value, list) else names[0]


def _number(node: Node) -> Any:
    number = node.value
    if isinstance(number, str):
        with contextlib.suppress(ValueError):
            number = json.loads(number)
    if not (isinstance(number, int) or (isinstance(number, float) and math.isfinite(number))):
        node.fail(f"this must be a finite number, not {node.value!r:.40}")
    return number


def _modernised(schema: Schema, nullable: bool) -> Schema:
    """Rewrite the keywords of OpenAPI 3.0 that JSON Schema spells in another way."""
    for bound in ("Minimum", "Maximum"):
        keyword = f"exclusive{bound}"
        if isinstance(schema.get(keyword), bool) and schema.pop(keyword) and bound.lower() in schema:
            schema[keyword] = schema.pop(bound.lower())
    if not nullable:
        return schema
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint({"$ref", "allOf", "anyOf", "enum"}):
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    notes: Schema = {
        keyword: schema.pop(keyword) for keyword in ("description", "default") if keyword in schema
    }
    return {"anyOf": [schema, {"type": "null"}], **notes}
