"""Read one operation of an OpenAPI document: its arguments, where each goes, and its result."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from ptc_notebook.integrations.connectors.documents import Node
from ptc_notebook.integrations.connectors.openapi.paging import envelope_schema, says_where_more_is
from ptc_notebook.integrations.connectors.openapi.references import References
from ptc_notebook.integrations.connectors.openapi.schemas import SchemaBuilder
from ptc_notebook.record.setup import Schema

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form", "cookie"),
}
"""The styles that each location allows, with its default first."""


# The `repr` of an operation is part of its tool's source. A field with `repr=False` counts only where it is
# set, through `Operation.particulars`, so that kept trials of other operations are still found.
@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    location: str
    style: str
    explode: bool
    as_json: bool = False
    allow_reserved: bool = field(default=False, repr=False)
    schema: Schema = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Body:
    media_type: str
    argument: str | None
    """The argument that holds the whole body. With None, its fields are arguments of their own."""
    required: bool
    files: frozenset[str]
    """The fields of a multipart form that are sent as files."""
    needs: tuple[str, ...] = field(default=(), repr=False)
    """The fields that an optional body must have, if it is sent at all."""
    styles: dict[str, Parameter] = field(default_factory=dict, repr=False)
    """The fields of a form that its `encoding` writes as it would a query parameter."""
    media_types: dict[str, str] = field(default_factory=dict, repr=False)
    """The fields of a form that its `encoding` gives a type of content."""


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    parameters: dict[str, Parameter]
    """The keys are the names of the tool's arguments."""
    body: Body | None
    accept: str
    headers: tuple[str, ...] = field(default=(), repr=False)
    """The declared headers of a reply that say where more is. With any, the result is an envelope."""

    def particulars(self) -> list[str]:
        reserved = [name for name, parameter in self.parameters.items() if parameter.allow_reserved]
        form = (self.body.styles, self.body.media_types) if self.body else ()
        return [repr(part) for part in (reserved, self.headers, *form) if part]


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


class OperationReader:
    """The reader of an operation's `Operation`, and the schemas of its tool."""

    def __init__(self, references: References, path: str, item: Node, method: str) -> None:
        self._references, self._path, self._item, self._method = references, path, item, method
        self._node = item[method]

    def description(self) -> str:
        summary, text = (str(self._node[key].value or "").strip() for key in ("summary", "description"))
        parts = [
            "Deprecated." if self._node["deprecated"].value is True else "",
            summary * (summary not in text),
        ]
        return "\n".join(filter(None, [*parts, text])) or f"{self._method.upper()} {self._path}"

    def request(self, supplied: Collection[tuple[str, str]]) -> tuple[Operation, Schema]:
        """Read the operation and its schema, less the parameters `supplied` (location, lowercase name)."""
        builder = SchemaBuilder(self._references, "request")
        schema: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        parameters = {}
        for (location, name), node in self._parameter_nodes().items():
            if (location, name.lower()) in supplied:
                continue
            argument = name if name not in parameters else f"{name}_{location}"
            parameters[argument], described = _parameter(node, builder, self._references)
            schema["properties"][argument] = described
            if location == "path" or node["required"].flag():
                schema["required"].append(argument)
        body = self._body(builder, schema)
        accept = ", ".join(dict.fromkeys(kind for kind, _ in self._json_responses())) or "*/*"
        operation = Operation(self._method.upper(), self._path, parameters, body, accept, self._headers())
        return operation, builder.finish(schema)

    def result(self) -> Schema | None:
        builder = SchemaBuilder(self._references, "response")
        shapes: list[Schema] = []
        for _, media in self._json_responses():
            if (shape := builder.inline(media["schema"])) not in shapes:
                shapes.append(shape)
        is_known = bool(shapes) and {} not in shapes and self._method != "head"
        if "204" in dict(self._node["responses"].fields()):
            shapes.append({"type": "null"})
        body = {} if not is_known else shapes[0] if len(shapes) == 1 else {"anyOf": shapes}
        if headers := self._headers():
            return builder.finish(envelope_schema(body, headers))
        return builder.finish(body) if is_known else None

    def _headers(self) -> tuple[str, ...]:
        declared = (name.lower() for node in self._successes() for name, _ in node["headers"].fields())
        return tuple(dict.fromkeys(filter(says_where_more_is, declared)))

    def _json_responses(self) -> list[tuple[str, Node]]:
        contents = (node["content"] for node in self._successes())
        return [(kind, media) for content in contents for kind, media in content.fields() if is_json(kind)]

    def _successes(self) -> list[Node]:
        responses = dict(self._node["responses"].fields())
        successes = [node for status, node in responses.items() if status.startswith("2")]
        chosen = successes or [node for status, node in responses.items() if status == "default"]
        return list(map(self._references.follow, chosen))

    def _parameter_nodes(self) -> dict[tuple[str, str], Node]:
        """List the parameters, those in the path first. An operation's own replaces its path's."""
        nodes = {}
        for listed in (*self._item["parameters"].elements(), *self._node["parameters"].elements()):
            node = self._references.follow(listed)
            location, name = _location(node), node["name"].expect(str)
            if location == "path" and f"{{{name}}}" not in self._path:
                node["name"].fail(f"the path {self._path} has no {{{name}}}")
            nodes[location, name] = node
        for name in PLACEHOLDER.findall(self._path):
            if ("path", name) not in nodes:
                self._node["parameters"].fail(f"no parameter describes the {{{name}}} in the path")
        return dict(sorted(nodes.items(), key=lambda entry: entry[0][0] != "path"))

    def _body(self, builder: SchemaBuilder, schema: Schema) -> Body | None:
        """Add the body to `schema`: field by field if it is a plain object, or else as one argument."""
        node = self._references.follow(self._node["requestBody"])
        offered = dict(node["content"].fields())
        if not offered:
            return None
        kind = min(offered, key=lambda kind: (not is_json(kind), kind not in (FORM, MULTIPART)))
        given, encoding, required = (
            offered[kind]["schema"],
            offered[kind]["encoding"],
            node["required"].flag(),
        )
        kind = "application/json" if kind == "*/*" else kind.replace("*+", "")
        structured = is_json(kind) or kind.startswith((FORM, MULTIPART))
        parts = (builder.object_parts(given) if structured else None) or []
        fields = _merged(parts, builder)
        files = frozenset(name for name, inner in fields["properties"].items() if _is_file(inner))
        body = Body(kind, None, required, files)
        if kind.startswith((FORM, MULTIPART)):
            body = _with_encoding(body, encoding)
        if fields["properties"] and fields["properties"].keys().isdisjoint(schema["properties"]):
            schema["properties"] |= fields["properties"]
            schema["additionalProperties"] = fields["additionalProperties"]
            if required:
                schema["required"] += fields["required"]
                return body
            for inner in map(fields["properties"].get, fields["required"]):
                inner["description"] = f"{inner.get('description', '')} Required, if a body is sent.".lstrip()
            return replace(body, needs=tuple(fields["required"]))
        argument = "body" if "body" not in schema["properties"] else "request_body"
        whole = builder.convert(given) if structured else {"type": "string", "contentMediaType": kind}
        schema["properties"][argument] = whole | _description_of(node)
        schema["required"] += [argument] if required else []
        return replace(body, argument=argument)


def _with_encoding(body: Body, encoding: Node) -> Body:
    styles, media_types = {}, {}
    for name, node in encoding.fields():
        if node.expect(dict, {}).keys() & {"style", "explode", "allowReserved"}:
            styles[name] = _styled(name, "query", node)
        elif kind := node["contentType"].expect(str, ""):
            media_types[name] = kind
    return replace(body, styles=styles, media_types=media_types)


def _location(parameter: Node) -> str:
    location: str = parameter["in"].expect(str).strip().lower()
    if location not in _STYLES:
        parameter["in"].fail(f"{location!r:.40} is not one of {', '.join(_STYLES)}")
    return location


def _styled(name: str, location: str, node: Node) -> Parameter:
    style = node["style"].expect(str, _STYLES[location][0])
    if style not in _STYLES[location]:
        node["style"].fail(f"a {location} parameter has one of the styles {', '.join(_STYLES[location])}")
    reserved = location == "query" and node["allowReserved"].flag()
    return Parameter(name, location, style, node["explode"].flag(style == "form"), allow_reserved=reserved)


def _parameter(node: Node, builder: SchemaBuilder, references: References) -> tuple[Parameter, Schema]:
    parameter = _styled(node["name"].value, _location(node), node)
    kind, media = next(node["content"].fields(), ("", node))
    schema = builder.convert(media["schema"]) | _description_of(node)
    return replace(
        parameter, as_json=is_json(kind), schema=SchemaBuilder(references, "request").inline(media["schema"])
    ), schema


def _description_of(node: Node) -> Schema:
    return {"description": str(text)} if (text := node["description"].value) else {}


def _merged(parts: list[Node], builder: SchemaBuilder) -> Schema:
    properties: dict[str, Any] = {}
    required: list[str] = []
    others: Any = False
    for part in parts:
        own = {key: part.value.get(key) for key in ("properties", "required", "additionalProperties")}
        converted = builder.convert(
            Node({k: v for k, v in own.items() if v is not None}, part.file, part.keys)
        )
        for name, inner in converted.get("properties", {}).items():
            properties[name] = properties.get(name, {}) | inner
        required += converted.get("required", [])
        others = converted.get("additionalProperties", others)
    required = [name for name in dict.fromkeys(required) if name in properties]
    return {"properties": properties, "required": required, "additionalProperties": others}


def _is_file(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    inner = [schema.get("items"), *schema.get("anyOf", ())]
    return schema.get("format") == "binary" or "contentMediaType" in schema or any(map(_is_file, inner))
