"""Write TypeScript declarations, and a starting point for the JavaScript Agents SDK."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from ptc_notebook.engine.routes import PROGRAMMATIC, for_programs
from ptc_notebook.integrations.export.job import Definition, ExportJob
from ptc_notebook.integrations.export.literals import Source, javascript, quoted_lines
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.declarations import declare

_GLOBALS = """\
/** Emits a string as it is, and any other value as JSON. */
declare function text(value: unknown): void;
/** Emits a picture. */
declare function image(dataUrl: string): void;"""
_HOSTED = {
    PROGRAMMATIC: "programmaticToolCallingTool",
    "tool_search": "toolSearchTool",
    "mcp": "hostedMcpTool",
    "code_interpreter": "codeInterpreterTool",
}
_TO_PORT = (
    "failure_error_function",
    "concurrency",
    "tool_input_guardrails",
    "tool_output_guardrails",
    "big_integers",
)
_CARRIED = ("instructions", "provider", "api", "programs")
_NOT_WRITTEN = """\
const notWritten = (name) => async () => {
  throw new Error(`${name} has no implementation yet.`);
};"""


def declarations(job: ExportJob) -> str:
    specs = [spec for spec in for_programs(job.specs) if spec.kind != "hosted"]
    if not specs and not job.version:
        raise ConfigError(
            'No tool here can be called by a program. Give one allowed_callers=["programmatic"].',
            code="no-tools",
        )
    parts = ("description", "parameters", "output_schema")
    hidden = (
        dataclasses.replace(spec, **job.secrets.hide_in({part: getattr(spec, part) for part in parts}))
        for spec in specs
    )
    said = job.instructions if job.version else None
    opening = said and quoted_lines(f"The model's instructions:\n{said}", "//")
    return "\n\n".join(filter(None, [opening, declare(hidden), _GLOBALS])) + "\n"


def javascript_module(job: ExportJob) -> str:
    used = {"Agent"}
    entries = [found for entry in job.entries() if (found := _entry(job, *entry, used))]
    agent = {"name": "agent", "instructions": job.instructions, "model": job.openai_model()}
    made = _call("Agent", agent | {"tools": Source("tools")}, used)
    if job.setup and (unported := [name for name in job.setup.options if name not in _CARRIED]):
        job.notes.append(f"Port these options to the agent: {', '.join(unported)}.")
    job.note_limits_of_sdk(holds_repeats=False)
    return (
        "// Tools for the OpenAI Agents SDK. Replace each notWritten(...) with an async function.\n\n"
        f'import {{ {", ".join(sorted(used))} }} from "@openai/agents";\n\n{_NOT_WRITTEN}\n\n'
        f"export const tools = {_list(entries)};\n\n"
        f"export const agent = new {made};\n"
    )


def _entry(
    job: ExportJob, entry: Definition, members: list[tuple[ToolSpec, Definition]], used: set[str]
) -> str | None:
    kind = entry["type"]
    if kind == "namespace":
        inner = [found for member in members if (found := _entry(job, member[1], [member], used))]
        return "..." + _call("toolNamespace", entry | {"tools": Source(_list(inner))}, used)
    if kind == "mcp":
        entry = {"require_approval": "always"} | entry  # The API's default, and not the SDK's.
        if not isinstance(entry["require_approval"], str):
            job.notes.append(f"{entry['server_label']} asks for approval of every call. Port its filter.")
            entry["require_approval"] = "always"
        if isinstance(entry.get("allowed_tools"), dict):
            entry["allowed_tools"] = {_camel(key): value for key, value in entry["allowed_tools"].items()}
    if kind in _HOSTED:
        return _call(_HOSTED[kind], entry, used)
    if kind not in ("function", "shell", "apply_patch"):
        job.notes.append(
            f"The {kind} tool {entry.get('name', '')} was left out. Add it by hand.".replace("  ", " ")
        )
        return None
    spec = members[0][0]
    options: Any = job.tools[spec.full_name].options if spec.full_name in job.tools else {}
    if unported := [name for name in _TO_PORT if name in options]:
        job.notes.append(f"{spec.full_name}: port its {', '.join(unported)}.")
    if callable(options.get("needs_approval")):
        job.notes.append(f"{spec.full_name} asks for approval of every call. Port its needs_approval.")
    body = f"notWritten({javascript(spec.full_name)})"
    common = {"allowed_callers": entry["allowed_callers"], "needs_approval": spec.needs_approval or None}
    if kind == "shell":
        return _call("shellTool", common | {"shell": Source(f"{{ run: {body} }}")}, used)
    if kind == "apply_patch":
        methods = ", ".join(f"{verb}File: {body}" for verb in ("create", "update", "delete"))
        return _call("applyPatchTool", common | {"editor": Source(f"{{ {methods} }}")}, used)
    if "-" in entry["name"]:
        job.notes.append(f"The SDK sends {entry['name']} with _ in the place of each hyphen.")
    timeout = {"timeout_ms": options["timeout"] * 1000} if "timeout" in options else {}
    return _call("tool", job.for_sdk(spec, entry) | common | timeout | {"execute": Source(body)}, used)


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def _call(function: str, options: dict[str, Any], used: set[str]) -> str:
    used.add(function)
    given = {name: value for name, value in options.items() if name != "type" and value is not None}
    lines = [
        f"{_camel(name) if name.isidentifier() else javascript(name)}: {javascript(value)}"
        for name, value in given.items()
    ]
    return f"{function}({{{_lines(lines)}}})" if lines else f"{function}()"


def _list(parts: list[str]) -> str:
    return f"[{_lines(parts)}]"


def _lines(parts: list[str]) -> str:
    return "".join(f"\n{part}," for part in parts).replace("\n", "\n  ") + "\n"
