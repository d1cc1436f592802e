"""Give tools the shapes that the `tools` of a request have.

The hosted route has every kind in the API's own shape. Elsewhere shell and apply_patch are functions, which
any model can call.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ptc_notebook.record.items import BUILT_IN
from ptc_notebook.record.setup import ToolSpec, api_name, described
from ptc_notebook.record.text import shorten

_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


def api_definitions(tools: Iterable[ToolSpec], hosted: bool, *, chat: bool = False) -> list[dict[str, Any]]:
    """Return the `tools` of a request, without secrets.

    Only the hosted route has callers, output schemas and namespaces. With `chat` a custom tool is a function
    too, since few servers of that API take another kind.
    """
    definitions: list[dict[str, Any]] = []
    namespaces: dict[str, list[dict[str, Any]]] = {}
    tools = list(tools)
    for tool in tools:
        siblings = definitions
        if hosted and tool.namespace:
            space = api_name(tool.namespace)
            if space not in namespaces:
                namespaces[space] = []
                description = tool.namespace_description or _about(tool.namespace, tools)
                definitions.append(
                    {
                        "type": "namespace",
                        "name": space,
                        "description": description,
                        "tools": namespaces[space],
                    }
                )
            siblings = namespaces[space]
        siblings.append(_definition(tool, hosted, chat))
    return definitions


def _about(namespace: str, tools: list[ToolSpec]) -> str:
    """Describe a namespace. Until it searches, a model knows no more of the deferred tools in it."""
    names = ", ".join(tool.name for tool in tools if tool.namespace == namespace and tool.defer_loading)
    return f"The {namespace} tools: {shorten(names, 300)}" if names else f"The {namespace} tools."


def _definition(tool: ToolSpec, hosted: bool, chat: bool) -> dict[str, Any]:
    definition = _shape(tool, hosted, chat)
    # Most hosted tools have no such field, and for the rest direct is the default.
    if hosted and (tool.kind != "hosted" or "programmatic" in tool.allowed_callers):
        definition["allowed_callers"] = list(tool.allowed_callers)
    if hosted and declares_output(tool):
        definition["output_schema"] = tool.output_schema
    if hosted and tool.defer_loading:
        definition["defer_loading"] = True
    return definition


def _shape(tool: ToolSpec, hosted: bool, chat: bool) -> dict[str, Any]:
    named = {"name": api_name(tool.name if hosted else tool.full_name), "description": tool.description}
    if tool.kind == "hosted":
        return dict(tool.definition or {})
    if tool.kind == "custom" and not chat:
        return {"type": "custom", **named, **(tool.definition or {})}
    if tool.kind == "custom":
        named["description"] = described(tool)
        return {"type": "function", **named, "parameters": _ONE_STRING, "strict": True}
    if tool.kind in BUILT_IN and hosted:
        return {"type": tool.kind} | ({"environment": {"type": "local"}} if tool.kind == "shell" else {})
    return {"type": "function", **named, "parameters": tool.parameters, "strict": tool.strict}


def declares_output(tool: ToolSpec) -> bool:
    """Say whether the hosted route sends the tool's output schema. The API then takes only JSON."""
    return tool.output_schema is not None and "programmatic" in tool.allowed_callers


def choice_of(tool: ToolSpec, hosted: bool, *, chat: bool = False) -> dict[str, Any]:
    """Return the `tool_choice` that forces a call of `tool`."""
    shape = _shape(tool, hosted, chat)
    return {key: shape[key] for key in ("type", "name", "server_label") if key in shape}
