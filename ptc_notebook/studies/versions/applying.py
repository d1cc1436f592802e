"""Put a kept set-up's definitions on the user's tools, which keep their functions and their guards."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import orjson

from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.tools import schemas
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.toolbox import Toolbox, Tools

_LIMITS = (
    *("enum", "const", "pattern", "format", "default", "multipleOf", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
)


def applied(arm: ArmSpec, tools: Tools | None, *, exactly: bool = False) -> list[Tool]:
    """Copy the tools that the arm had, in its order and with its definitions.

    With `exactly`, each must also take the very values that it took, and be guarded as it was.
    """
    given, copies = Toolbox.of(tools), []
    for spec in arm.specs:
        tool = _counterpart(spec, given, arm)
        if difference := _difference(spec, tool.spec, exactly):
            raise ConfigError(
                f"The tool {spec.full_name} is not as it was in {arm.name}: {difference}. "
                "Pass the tool that it had, or evaluate this one as a new version.",
                code="tool-differs",
            )
        # A baseline's check notices a guard that is gone, and only in the trials that called its tool.
        lost = [guard for guard in arm.guards.get(spec.full_name, ()) if not tool.options.get(guard)]
        if lost and not exactly:
            raise ConfigError(
                f"The tool {spec.full_name} had {' and '.join(lost)} in {arm.name}, and has none here. A "
                f"version holds no code, so pass it as ptc.tool({spec.name}, {lost[0]}=...).",
                code="guard-gone",
            )
        copies.append(_redefined(tool, spec, None if exactly else arm.timeouts.get(spec.full_name)))
    return copies


def _counterpart(spec: ToolSpec, given: Toolbox, arm: ArmSpec) -> Tool:
    if spec.full_name in given:
        return given[spec.full_name]
    # A bare function, which the arm had in a namespace.
    if spec.name in given and spec.name not in arm.tools:
        return given[spec.name]
    raise ConfigError(
        f"{arm.name} has the tool {spec.full_name}, which is gone. Pass it in tools=."
        + did_you_mean(spec.full_name, given.keys() - arm.tools.keys()),
        code="tool-gone",
    )


def _difference(then: ToolSpec, now: ToolSpec, exactly: bool) -> str | None:
    if (then.kind == "hosted") != (now.kind == "hosted") or (then.kind == "custom") != (now.kind == "custom"):
        return f"it was a {then.kind} tool, and is a {now.kind} tool"
    if then.kind == "hosted" and _without_address(then) != _without_address(now):
        return "its definition differs"
    if exactly and (then.needs_approval != now.needs_approval or now.writes > then.writes):
        return "its mark as a write, or its need for approval, has changed"
    found = _differences(
        then.parameters, now.parameters, (then.parameters, now.parameters), "", exactly, set()
    )
    return next((f"its arguments differ ({difference})" for difference in found), None)


def _without_address(tool: ToolSpec) -> dict[str, Any]:
    return (tool.definition or {}) | {"server_url": None}


def _differences(
    then: Any, now: Any, roots: tuple[Schema, Schema], path: str, exactly: bool, met: set[tuple[int, ...]]
) -> Iterator[str]:
    """Yield what a model that was shown `then` could get wrong for a tool that takes `now`."""
    old, new = schemas.forms(then, roots[0]), schemas.forms(now, roots[1])
    if (pair := tuple(id(form) for form in old + new if "type" in form)) in met or not pair:
        return  # A type may refer to itself.
    met.add(pair)
    old_types, new_types = ({t for form in forms for t in schemas.types_of(form)} for forms in (old, new))
    if old_types != new_types and (exactly or (old_types and new_types)):
        before, after = (" or ".join(sorted(types)) or "any" for types in (old_types, new_types))
        yield f"`{path}` was {before}, and is {after}"
    for keyword in _LIMITS if exactly else ():
        if _values(old, keyword) != _values(new, keyword):
            yield f"`{path}` has another {keyword}"
    old_fields, new_fields = _fields(old), _fields(new)
    was_required, is_required = (
        {name for form in forms for name in schemas.list_at(form, "required")} for forms in (old, new)
    )
    for name in old_fields | new_fields:
        inner = f"{path}.{name}".removeprefix(".")
        if name not in old_fields or name not in new_fields:
            if not path or exactly or (old_fields and new_fields):  # Either may just be a `dict`.
                yield f"`{inner}` is {'gone' if name in old_fields else 'new'}"
        elif name in is_required - was_required:
            yield f"`{inner}` is now required"
        else:
            yield from _differences(old_fields[name], new_fields[name], roots, inner, exactly, met)
    old_items, new_items = (
        next((form["items"] for form in fs if "items" in form), None) for fs in (old, new)
    )
    yield from _differences(old_items, new_items, roots, f"{path}[]", exactly, met)


def _fields(forms: list[Schema]) -> dict[str, Any]:
    return {name: field for form in forms for name, field in schemas.mapping_at(form, "properties").items()}


def _values(forms: list[Schema], keyword: str) -> set[bytes]:
    return {orjson.dumps(form[keyword]) for form in forms if keyword in form}


def _redefined(tool: Tool, spec: ToolSpec, timeout: float | None) -> Tool:
    """Copy a tool with another definition. A write stays a write, and a gate stays shut."""
    own, options = tool.spec, dict[str, Any]()
    if timeout and "timeout" not in tool.options:
        options["timeout"] = timeout
    for part in "description", "namespace", "defer_loading", "allowed_callers":
        if getattr(spec, part) != getattr(own, part):
            options[part] = getattr(spec, part)
    if own.kind == "function" and spec.output_schema not in (None, own.output_schema):
        options["returns"] = spec.output_schema
    if own.kind == "function" and spec.parameters != own.parameters:
        fields = _fields(schemas.forms(spec.parameters, spec.parameters)).items()
        options["parameters"] = {
            n: f["description"] for n, f in fields if isinstance(f, dict) and f.get("description")
        }
    options |= {
        mark: True for mark in ("writes", "needs_approval") if getattr(spec, mark) > getattr(own, mark)
    }
    # The options serve any later copy. Only the definition itself is exact, down to nested descriptions.
    twin = tool.with_options(**options) if options else copy.copy(tool)
    marks = {
        part: getattr(twin.spec, part) for part in ("kind", "writes", "needs_approval", "unknown_effect")
    }
    definition = own.definition if own.kind == "hosted" else spec.definition
    twin.spec = dataclasses.replace(copy.deepcopy(spec), **marks, definition=definition)
    return twin
