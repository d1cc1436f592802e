"""Make JSON Schemas from Python types, and find its way round those written elsewhere."""

from __future__ import annotations

import copy
import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ..record.text import valid_unicode

Schema = dict[str, Any]
UNDESCRIBABLE = (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, NameError)
"""pydantic raises one of these for a type that has no JSON form."""
_HOLD_NAMED_SCHEMAS = {
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
    "schemas",
}
_HOLD_DATA = {"const", "enum", "default", "example", "examples"}


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(adapter: pydantic.TypeAdapter[Any], mode: Literal["validation", "serialization"]) -> Schema:
    schema = adapter.json_schema(mode=mode, schema_generator=_WithoutTitles)
    for part in walk(schema):
        part.pop("title", None)
    if "$ref" in schema:  # A recursive type; the API wants an object at the root.
        schema = {**resolve(schema, schema), "$defs": schema["$defs"]}
    return schema


def target_of(reference: Any, root: Schema) -> Schema | bool | None:
    """Find what a `$ref` points at within `root`, or return None. A URL is never fetched."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        found = Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except (Unresolvable, AttributeError, TypeError, ValueError):  # The last three, in a malformed schema.
        return None
    return found if isinstance(found, dict | bool) else None


def resolve(schema: Schema, root: Schema) -> Schema:
    """Return the target of a `$ref`, `{}` if there is none, and any other schema as it is."""
    target = target_of(schema["$ref"], root) if "$ref" in schema else schema
    return target if isinstance(target, dict) else {}


def dangling_references(root: Schema) -> list[str]:
    references = [part["$ref"] for part in every_part(root) if isinstance(part.get("$ref"), str)]
    return [reference for reference in dict.fromkeys(references) if target_of(reference, root) is None]


def mapping_at(schema: Schema, keyword: str) -> dict[str, Any]:
    """Read a keyword such as `properties`, which a careless schema may set to null or `[]`."""
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def list_at(schema: Schema, keyword: str) -> list[Any]:
    """Read a keyword such as `required`, which a careless schema may set to null or true."""
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def types_of(schema: Schema) -> list[Any]:
    return [schema["type"]] if isinstance(schema.get("type"), str) else list_at(schema, "type")


def items_of(schema: Schema) -> tuple[list[Any], Any]:
    """Return the schemas of a tuple's first items, and that of an array's other items, in any draft."""
    if isinstance(schema.get("items"), list):
        return schema["items"], schema.get("additionalItems")
    return list_at(schema, "prefixItems"), schema.get("items")


def forms(schema: Any, root: Schema) -> list[Schema]:
    """List the schemas that can apply to one value: `schema`, its `$ref`, its branches, and theirs."""
    found: dict[int, Schema] = {}
    waiting = [schema]
    for part in waiting:
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            waiting += [target_of(part["$ref"], root)] if "$ref" in part else []
            waiting += [branch for key in ("allOf", "anyOf", "oneOf") for branch in list_at(part, key)]
            waiting += [part.get("then"), part.get("else"), *mapping_at(part, "dependentSchemas").values()]
    return list(found.values())


def parameter_names(schema: Schema) -> list[str]:
    """List the top-level fields, with those that only a branch or a `$ref` declares."""
    names = (name for form in forms(schema, schema) for name in mapping_at(form, "properties"))
    return list(dict.fromkeys(names))


def walk(schema: Any) -> Iterator[Schema]:
    """Yield the schema, and those inside it that declare a value: fields, items and branches."""
    if not isinstance(schema, dict):
        return
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for keyword in ("properties", "$defs", "definitions"):
        inner.extend(mapping_at(schema, keyword).values())
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        inner.extend(list_at(schema, keyword))
    for part in inner:
        yield from walk(part)


def every_part(schema: Any) -> Iterator[Schema]:
    """Yield more than `walk` does: conditions too, and any keyword that a `$ref` could point into."""
    if isinstance(schema, list):
        for part in schema:
            yield from every_part(part)
    elif isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _HOLD_NAMED_SCHEMAS:
                yield from every_part(list(mapping_at(schema, keyword).values()))
            elif keyword not in _HOLD_DATA:
                yield from every_part(value)


def with_descriptions(schema: Schema, descriptions: Mapping[str, str]) -> Schema:
    """Copy a schema, and return its top-level fields these descriptions."""
    changed = copy.deepcopy(schema)
    for form in forms(changed, changed):
        fields = mapping_at(form, "properties")
        for name in descriptions.keys() & fields.keys():
            field = fields[name] if isinstance(fields[name], dict) else {}
            fields[name] = field | {"description": valid_unicode(descriptions[name])}
    if is_strict(schema) and not is_strict(changed):
        inline_described_references(changed)
    return changed


def close_objects(schema: Schema) -> None:
    """Close each object that has named fields, unless it says that it may have others."""
    for part in walk(schema):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
            part.setdefault("required", [])


_NOT_IN_STRICT_MODE = {
    "oneOf",
    "allOf",
    "not",
    "prefixItems",
    "uniqueItems",
    "patternProperties",
    "propertyNames",
}
_STRICT_FORMATS = {None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}


_CONDITIONS = {"if", "then", "else", "dependentRequired", "dependentSchemas"}
_ALLOWED_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def fits_strict_mode(schema: Schema) -> bool:
    """Say whether OpenAI takes `strict: true` for these parameters. If not, it refuses the whole request."""
    return is_strict(schema) and "anyOf" not in schema and all(map(_part_fits_strict_mode, walk(schema)))


def _part_fits_strict_mode(part: Schema) -> bool:
    types = types_of(part)
    return not (
        part.keys() & _CONDITIONS
        or re.search(r"\(\?<?[=!]", _ESCAPE_OR_CLASS.sub("_", str(part.get("pattern", ""))))
        or not _ALLOWED_REFERENCE.fullmatch(str(part.get("$ref", "#")))
        or ("array" in types and not isinstance(part.get("items"), dict))
        or ("object" in types and not _is_strict_part(part | {"type": "object"}))
        or not all(isinstance(field, dict) for field in mapping_at(part, "properties").values())
    )


def is_strict(schema: Schema) -> bool:
    """Say whether a schema is a strict object: closed, with fields that are all required and typed."""
    is_closed = schema.get("type") == "object" and all(map(_is_strict_part, walk(schema)))
    return is_closed and not dangling_references(schema)


def _is_strict_part(part: Schema) -> bool:
    if part.keys() & _NOT_IN_STRICT_MODE or part.get("format") not in _STRICT_FORMATS:
        return False
    if part.get("type") == "object":
        all_required = set(list_at(part, "required")) == set(mapping_at(part, "properties"))
        return all_required and part.get("additionalProperties") is False
    if "$ref" in part:
        return len(part) == 1
    return bool(part.keys() & {"type", "anyOf", "enum", "const"})


def inline_described_references(schema: Schema) -> None:
    """Strict mode allows nothing beside a `$ref`, so a described field gets a copy of its type."""
    for part in list(walk(schema)):
        if "$ref" in part and len(part) > 1:
            target = resolve(part, schema)
            if not any("$ref" in inner for inner in walk(target)):
                del part["$ref"]
                part.update({**target, **part})
    used = {part["$ref"].rpartition("/")[2] for part in walk(schema) if "$ref" in part}
    if definitions := {name: part for name, part in schema.pop("$defs", {}).items() if name in used}:
        schema["$defs"] = definitions


def describe_errors(error: pydantic.ValidationError, root: str = "") -> str:
    """Put pydantic's complaints on one line, each with its field."""
    problems = []
    for problem in error.errors(include_url=False)[:5]:
        path = root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        message = {"missing": "is required", "extra_forbidden": "is not a known name"}.get(problem["type"])
        detail = f" {message}" if message else f": {problem['msg']}, got {reprlib.repr(problem['input'])}"
        problems.append(path.lstrip(".") + detail)
    more = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {more} more" if more else "")
