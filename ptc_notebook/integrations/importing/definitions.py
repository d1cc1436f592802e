"""Read the tools of a logged run from their definitions in the Responses API."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.options import CALLERS
from ptc_notebook.tools.schemas import is_strict


def specs_of(definitions: Iterable[dict[str, Any]], namespace: str | None = None) -> Iterator[ToolSpec]:
    """Yield the defined tools, but not hosted ones, whose definitions can hold a token."""
    for definition in definitions:
        kind = definition.get("type")
        if kind == "namespace":
            yield from specs_of(definition.get("tools") or (), definition.get("name"))
        elif kind in ("function", "custom", "shell", "apply_patch"):
            output_schema = definition.get("output_schema")
            callers = definition.get("allowed_callers") or ["direct"]
            yield ToolSpec(
                name=definition.get("name") or kind,
                namespace=definition.get("namespace", namespace),
                kind=kind,
                description=definition.get("description") or "",
                parameters=definition.get("parameters") or ({} if kind == "function" else _ONE_INPUT[kind]),
                strict=bool(definition.get("strict")),
                output_schema=output_schema,
                strict_output=output_schema is not None and is_strict(output_schema),
                allowed_callers=tuple(caller for caller in CALLERS if caller in callers),
                writes=kind in ("shell", "apply_patch"),
                defer_loading=bool(definition.get("defer_loading")),
                definition={"format": definition["format"]} if definition.get("format") else None,
            )


_ONE_INPUT = {"custom": {"type": "string"}, "shell": {"type": "object"}, "apply_patch": {"type": "object"}}
