"""Write the TypeScript declarations that tell a model on the local route what its program can call."""

from __future__ import annotations

from collections.abc import Iterable

from ptc_notebook.record.setup import ToolSpec, described, identifier
from ptc_notebook.tools.typescript import comment, type_of


def declare(tools: Iterable[ToolSpec]) -> str:
    """Write one `declare const tools` for all of the tools."""
    members = "\n".join(map(member, tools))
    return f"declare const tools: {{\n{members}\n}};"


def list_as_calls(tools: Iterable[ToolSpec]) -> str:
    """List the same facts a line at a time, since a small model copies a `declare` into its program."""
    return "\n".join(
        f"- `await tools.{identifier(tool.full_name)}({_parameters(tool, ', ')})` gives `{_result(tool)}`. "
        f"{_description(tool)}".rstrip()
        for tool in tools
    )


def member(tool: ToolSpec) -> str:
    """Write one tool's lines of the declaration."""
    parameters, description, name = _parameters(tool, "; "), _description(tool), identifier(tool.full_name)
    above = f"  {comment(description)}\n" if description else ""
    signature = f"({parameters and f'args: {parameters}'}): Promise<{_result(tool)}>"
    # A bare `new(...)` would declare a constructor.
    return f"{above}  {repr(name) if name == 'new' else name}{signature};"


def _parameters(tool: ToolSpec, between: str) -> str:
    schema = tool.parameters
    text = type_of(schema, between, known=tool.description)
    is_open = schema.get("properties") != {} or schema.get("additionalProperties")
    return "" if text == "Record<string, any>" and not is_open else text


def _result(tool: ToolSpec) -> str:
    return type_of(tool.output_schema) if tool.output_schema else "any"


def _description(tool: ToolSpec) -> str:
    text = " ".join(described(tool).split())
    stop = "." if text[-1:].isalnum() else ""
    return f"{text}{stop} Has side effects.".lstrip() if tool.writes else text
