"""An export job holds what is being exported, and collects what the user must be told about it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.engine.routes import PROGRAMMATIC, for_programs, hosted_definitions
from ptc_notebook.integrations.export.redaction import Secrets
from ptc_notebook.models.definitions import api_definitions, declares_output
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.hosted import HostedTool
from ptc_notebook.tools.toolbox import Toolbox

Definition = dict[str, Any]


@dataclass(slots=True)
class ExportJob:
    specs: tuple[ToolSpec, ...]
    tools: Toolbox
    """A loaded or imported run has only the specs."""
    run: Run | None = None
    secrets: Secrets = field(default_factory=Secrets)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, given: Any) -> ExportJob:
        if isinstance(given, Run):
            job = cls(given.record.setup.tools, given._context.tools, given)
        else:
            tools = Toolbox.of([given] if callable(given) else given)
            job = cls(tools.specs, tools)
        namespaces = (getattr(tool.function, "__globals__", {}) for tool in job.tools.values())
        for namespace in {id(each): each for each in (job.tools, *namespaces)}.values():
            job.secrets.learn_from(namespace)
        return job

    def needs_run(self, what: str) -> Run:
        if self.run is None:
            raise ConfigError(f"{what} is made from a run. Pass one in the place of the tools.")
        return self.run

    def definitions(self) -> list[Definition]:
        """This returns the `tools` of a request on the hosted route."""
        if not self.specs:
            raise ConfigError("There is no tool to export. Add one with %%ptc_tool, or pass a list of tools.")
        self.note_withheld()
        sent = hosted_definitions(self.specs)
        wanted = [entry for entry in sent if entry["type"] != PROGRAMMATIC or for_programs(self.specs)]
        return list(self.secrets.hide_in(wanted))

    def note_withheld(self) -> None:
        for name, tool in self.tools.items():
            if isinstance(tool, HostedTool) and (fields := ", ".join(tool.withheld)):
                self.notes.append(f"{name}: secrets were left out of {fields}. Put them back.")

    def entries(self) -> Iterator[tuple[Definition, list[tuple[ToolSpec, Definition]]]]:
        """This yields each definition with the tools that it defines: one, a namespace's, or none."""
        known = {}
        for spec in self.specs:
            alone = self.secrets.hide_in(api_definitions([spec], hosted=True)[0])
            known[_identity(alone, alone.get("tools", [alone])[0])] = spec
        for entry in self.definitions():
            members = ((_identity(entry, member), member) for member in entry.get("tools", [entry]))
            yield entry, [(known[identity], member) for identity, member in members if identity in known]

    def note_limits_of_sdk(self) -> None:
        loose = [spec for spec in self.specs if declares_output(spec) and not spec.strict_output]
        if names := [spec.full_name for spec in loose if spec.output_described]:
            self.notes.append(
                "The SDK enforces each output schema, so these, whose schemas only describe, have none: "
                f"{', '.join(names)}. To keep one, give the tool an output_type."
            )
        if names := [spec.full_name for spec in loose if not spec.output_described]:
            self.notes.append(
                "The SDK takes only a strict object as an output schema, so these have none: "
                f"{', '.join(names)}. To keep one, return a model or a dataclass."
            )
        if names := [spec.full_name for spec in self.specs if spec.writes and not spec.needs_approval]:
            self.notes.append(
                f"The SDK does not stop a write from being repeated. Make these safe to repeat, or give "
                f"them needs_approval: {', '.join(names)}."
            )


def _identity(*definitions: Definition) -> tuple[Any, ...]:
    return tuple(
        definition.get(key) for definition in definitions for key in ("type", "name", "server_label")
    )
