"""Write a Python module for the Agents SDK, which does not need this package to run."""

from __future__ import annotations

from typing import Any, cast

from ptc_notebook.engine.routes import PROGRAMMATIC
from ptc_notebook.integrations.export.imports import import_lines
from ptc_notebook.integrations.export.job import Definition, ExportJob
from ptc_notebook.integrations.export.literals import Source, call
from ptc_notebook.integrations.export.runtime import NAMES, runtime_source
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.results import SchemaResults, TypedResults

_BEHAVIOUR = (
    "output_type",
    "big_integers",
    "failure_error_function",
    "needs_approval",
    "timeout",
    "concurrency",
    "tool_input_guardrails",
    "tool_output_guardrails",
)
_MODEL_SETTINGS = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "parallel_tool_calls"),
    *("truncation", "reasoning", "metadata", "top_logprobs", "extra_body"),
)
_LONGEST_ANSWER = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_WITH_CONFIG = {
    "mcp": "HostedMCPTool",
    "code_interpreter": "CodeInterpreterTool",
    "image_generation": "ImageGenerationTool",
}
_WITH_FIELDS = {
    PROGRAMMATIC: "ProgrammaticToolCallingTool",
    "tool_search": "ToolSearchTool",
    "web_search": "WebSearchTool",
    "file_search": "FileSearchTool",
}
_INDENT = "    "


def agents_module(job: ExportJob) -> str:
    return _Writer(job).write()


class _Writer:
    def __init__(self, job: ExportJob) -> None:
        self._job = job
        reserved = {name: object() for name in (*NAMES, "_runtime", "_load_runtime", "NotCarried")}
        self._bundle = job.bundle(reserved, standalone=True)

    def write(self) -> str:
        job, bundle = self._job, self._bundle
        for tool in job.tools.values():  # First, so that a secret in a function is known in its schema.
            if tool.spec.kind != "hosted":
                bundle.function_of(tool)
        bundle.add_deferred()
        entries = [found for entry in job.entries() if (found := self._entry(*entry))]
        settings = self._settings()
        source = bundle.finish()
        tools, agent = (name + "_" * (name in bundle.bound) for name in ("tools", "agent"))
        made = call(self._sdk("Agent"), name="agent", **settings, tools=Source(tools))
        job.notes[:0] = bundle.notes
        job.note_limits_of_sdk(holds_repeats=True)
        head = (
            f'"""Tools for the OpenAI Agents SDK, and an agent with them: `Runner.run({agent}, prompt)`.\n\n'
            f'The schemas in `{tools}` are written out: change them when you change a signature.\n"""'
        )
        listed = "".join(f"{_INDENT}{entry},\n" for entry in entries)
        future = {line for line in bundle.imports if "__future__" in line}
        sections = [
            "\n\n".join(filter(None, [head, import_lines(future)])),
            f"# The runtime, which checks arguments and results. Your code follows.\n\n\n{runtime_source()}",
            f"# The tools.\n\n{import_lines(bundle.imports - future)}\n\n\n{source}",
            f"{tools} = [\n{listed}]\n\n{agent} = {made}\n",
        ]
        return "\n\n\n".join(sections)

    def _sdk(self, name: str) -> Source:
        alias = name if name not in self._bundle.bound else f"Sdk{name}"
        self._bundle.imports.add(f"from agents import {name}" + f" as {alias}" * (alias != name))
        return Source(alias)

    def _settings(self) -> dict[str, Any]:
        """Return the options of the agent, and note what the run had that the agent lacks."""
        job = self._job
        if (setup := job.setup) is None:
            return {}
        given = {"instructions": job.instructions, "model": job.openai_model()}
        settings: dict[str, Any] = {name: value for name, value in given.items() if value}
        tuned = job.secrets.hide_in(setup.settings)
        chosen = {name: tuned.pop(name) for name in _MODEL_SETTINGS if name in tuned}
        for name in tuned.keys() & _LONGEST_ANSWER:
            chosen["max_tokens"] = tuned.pop(name)
        if tuned and "model" in settings and setup.model and setup.model.api == "responses":
            chosen["extra_args"], tuned = tuned, {}
        if isinstance(setup.tool_choice, str):
            chosen["tool_choice"] = setup.tool_choice
        if chosen:
            settings["model_settings"] = call(self._sdk("ModelSettings"), indent=_INDENT, **chosen)
        if setup.stop_after:
            settings["tool_use_behavior"] = {"stop_at_tool_names": list(setup.stop_after)}
        if setup.output_schema is not None:
            if (output_type := job.run and job.run.context.output_type) and output_type.given is not None:
                settings["output_type"] = self._bundle.reference(output_type.given, "output_type")
            else:
                settings["output_type"] = call(
                    "SdkOutput", job.secrets.hide_in(setup.output_schema), indent=_INDENT
                )
        lacking = {
            "prompt, which is a list of messages": setup.messages,
            "inputs": setup.inputs_json,
            "settings " + ", ".join(tuned): tuned,
            "user, whose turns your application must send": setup.user,
            "tool_choice": isinstance(setup.tool_choice, dict),
            "budget": setup.budget,
            "review": setup.review,
        }
        if names := [name for name, value in lacking.items() if value]:
            job.notes.append(f"The agent goes without these, which you gave: {'; '.join(names)}.")
        return settings

    def _entry(self, entry: Definition, members: list[tuple[ToolSpec, Definition]]) -> str | None:
        kind = entry["type"]
        fields = {name: value for name, value in entry.items() if name not in ("type", "tools")}
        if kind == "namespace":
            if custom := [spec.full_name for spec, _ in members if spec.kind != "function"]:
                self._job.notes.append(
                    f"The SDK has no namespace for a custom tool. Left out: {', '.join(custom)}."
                )
            inner = [self._tool(*member, _INDENT * 3) for member in members if member[0].kind == "function"]
            return "*" + call(self._sdk("tool_namespace"), indent=_INDENT, **fields, tools=inner)
        if kind in _WITH_CONFIG:
            return call(self._sdk(_WITH_CONFIG[kind]), indent=_INDENT, tool_config=entry)
        if kind in _WITH_FIELDS:
            return call(self._sdk(_WITH_FIELDS[kind]), indent=_INDENT, **fields)
        if members and members[0][0].kind != "hosted":
            return self._tool(*members[0], _INDENT)
        self._job.notes.append(f"The SDK has no class for the hosted tool {kind}, so it was left out.")
        return None

    def _tool(self, spec: ToolSpec, definition: Definition, indent: str) -> Source:
        bundle, tool = self._bundle, self._job.tools.get(spec.full_name)
        if tool is None:
            why = (
                "a version holds no code, so export it with tools="
                if self._job.version
                else "a saved or imported run holds no code"
            )
            function = bundle.not_carried(spec.full_name, why)
            options: dict[str, Any] = {"needs_approval": True} if spec.needs_approval else {}
        else:
            function = bundle.function_of(tool)
            options = self._behaviour(tool)
        if spec.writes:
            options["writes"] = True
        definition = self._job.for_sdk(spec, definition)
        fields: dict[str, Any] = {
            key: definition[key]
            for key in ("name", "description", "allowed_callers", "defer_loading", "format")
            if key in definition
        }
        if spec.kind in ("shell", "apply_patch"):
            if options.pop("failure_error_function", None):
                self._job.notes.append(
                    f"{spec.kind} goes without its failure_error_function: the SDK words its failures."
                )
            return call(f"sdk_{spec.kind}", function, indent=indent, **fields, **options)
        if spec.full_name != definition["name"]:  # Approval checks and guardrails know it by this name.
            options["full_name"] = self._job.secrets.hide(spec.full_name)
        if spec.kind == "custom":
            return call(
                "sdk_tool", function, indent=indent, kind=self._sdk("CustomTool"), **fields, **options
            )
        fields |= {"params_json_schema": definition["parameters"], "strict_json_schema": definition["strict"]}
        if output_schema := definition.get("output_schema"):
            fields["output_json_schema"] = output_schema
        return call("sdk_tool", function, indent=indent, **fields, **options)

    def _behaviour(self, tool: Tool) -> dict[str, Any]:
        """Return the options of `sdk_tool` that the model does not see."""
        spec, given = tool.spec, cast(dict[str, Any], tool.options)
        options: dict[str, Any] = {
            name: self._bundle.reference(given[name], f"the {name} of {spec.full_name}")
            for name in _BEHAVIOUR
            if name in given
        }
        if isinstance(tool.results, TypedResults) and "output_type" not in options:
            options["typed"] = True
        if isinstance(tool.results, SchemaResults):
            options["check_result"] = self._job.secrets.hide_in(given["output_json_schema"])
        if "input_json_schema" in given:
            checked = tool.arguments.inner.schema
            options["check_arguments"] = checked == spec.parameters or self._job.secrets.hide_in(checked)
        return options
