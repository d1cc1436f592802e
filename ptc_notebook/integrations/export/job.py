"""Hold what is being exported, and collect what the user must be told about it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.engine.routes import PROGRAMMATIC, for_programs, hosted_definitions, route_of
from ptc_notebook.integrations.export.bundle import Bundle
from ptc_notebook.integrations.export.redaction import Secrets
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.hosted import HostedTool
from ptc_notebook.tools.schemas import close_objects, is_strict
from ptc_notebook.tools.toolbox import Toolbox, Tools
from ptc_notebook.tools.typescript import type_of

Definition = dict[str, Any]


@dataclass(slots=True)
class ExportJob:
    specs: tuple[ToolSpec, ...]
    tools: Toolbox
    """The tools that have code here. A version, or a loaded or imported run, may have only the specs."""
    setup: Setup | None = None
    run: Run | None = None
    version: Version | None = None
    imported: Collection[str] = ()
    """The user's modules to import from, in place of copying."""
    secrets: Secrets = field(default_factory=Secrets)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, given: Any, tools: Tools | None = None, imported: Collection[str] = ()) -> ExportJob:
        if isinstance(given, Version):
            setup, live = given.setup.as_setup(), Toolbox.of(None if tools is None else given.apply(tools))
            job = cls(setup.tools, live, setup, version=given)
        elif tools is not None:
            raise ConfigError(
                "tools= gives a version its functions. To export tools, pass them first.",
                code="not-a-version",
            )
        elif isinstance(given, Run):
            job = cls(given.record.setup.tools, given.context.tools, given.record.setup, given)
        elif hasattr(given, "versions"):
            raise ConfigError(
                "A report has several versions. Export one: report.best or report.versions[n].",
                code="not-a-version",
            )
        else:
            live = Toolbox.of([given] if callable(given) else given)
            job = cls(live.specs, live)
        job.imported = imported
        namespaces = (getattr(tool.function, "__globals__", {}) for tool in job.tools.values())
        for namespace in {id(each): each for each in (job.tools, *namespaces)}.values():
            job.secrets.learn_from(namespace)
        return job

    @property
    def instructions(self) -> str | None:
        """The instructions of the run or the version, without secrets."""
        return self.secrets.hide(self.setup.instructions) if self.setup and self.setup.instructions else None

    def needs_run(self, what: str) -> Run:
        if self.run is None:
            raise ConfigError(
                f"{what} is made from a run or a version. Pass one in the place of the tools.",
                code="needs-run",
            )
        return self.run

    def bundle(self, reserved: Mapping[str, object], *, standalone: bool) -> Bundle:
        return Bundle(self.secrets, standalone=standalone, reserved=reserved, imported=self.imported)

    def openai_model(self) -> str | None:
        """Name the model for an agent of the SDK, if it is known to be OpenAI's."""
        if self.setup is None or (model := self.setup.model) is None or model.scripted:
            return None
        # A model behind another address, such as a local one, cannot run programs for the SDK.
        at_openai = self.version.setup.at_openai if self.version else not model.own_endpoint
        if model.provider is None and (route_of(self.setup).hosted or at_openai):
            return self.secrets.hide(model.name)
        self.notes.append(
            f"The model, {model.name}, is not known to be at OpenAI, so the agent has the "
            "SDK's default. Give it a model. Only OpenAI's, or one in LocalV8Model, runs programs."
        )
        return None

    def for_sdk(self, spec: ToolSpec, definition: Definition) -> Definition:
        """Fit a definition to the SDKs, which take only a strict object as an output schema.

        Any other shape goes in the description, so that the model still knows it.
        """
        rest = {name: value for name, value in definition.items() if name != "output_schema"}
        if "output_schema" not in definition or spec.strict_output:
            return definition
        closed = copy.deepcopy(definition["output_schema"])
        close_objects(closed)
        if is_strict(closed):
            return rest | {"output_schema": closed}
        returns = f"Returns: {type_of(definition['output_schema'])}"
        return rest | {"description": f"{definition['description']}\n\n{returns}".lstrip()}

    def definitions(self) -> list[Definition]:
        """Return the `tools` of a request on the hosted route."""
        if not self.specs:
            raise ConfigError(
                "There is no tool to export. Add one with %%ptc_tool, or pass a list of tools.",
                code="no-tools",
            )
        self.note_withheld()
        sent = hosted_definitions(self.specs)
        wanted = [entry for entry in sent if entry["type"] != PROGRAMMATIC or for_programs(self.specs)]
        return list(self.secrets.hide_in(wanted))

    def note_withheld(self) -> None:
        for name, tool in self.tools.items():
            if isinstance(tool, HostedTool) and (fields := ", ".join(tool.withheld)):
                self.notes.append(f"{name}: secrets were left out of {fields}. Put them back.")

    def entries(self) -> Iterator[tuple[Definition, list[tuple[ToolSpec, Definition]]]]:
        """Yield each definition with the tools that it defines: one, a namespace's, or none."""
        known = {}
        for spec in self.specs:
            alone = self.secrets.hide_in(api_definitions([spec], hosted=True)[0])
            known[_identity(alone, alone.get("tools", [alone])[0])] = spec
        for entry in self.definitions():
            members = ((_identity(entry, member), member) for member in entry.get("tools", [entry]))
            yield entry, [(known[identity], member) for identity, member in members if identity in known]

    def note_limits_of_sdk(self, *, holds_repeats: bool) -> None:
        arm = self.version and self.version.setup
        if arm and arm.route != "hosted" and not arm.scripted and for_programs(self.specs):
            self.notes.append(
                f"This version was evaluated on the {arm.route} route, but the agent's "
                'programs run at OpenAI, with another prompt. Evaluate it with route="hosted" first.'
            )
        if names := [spec.full_name for spec in self.specs if spec.writes and not spec.needs_approval]:
            fix = ". Make these safe to repeat, or give them needs_approval"
            if holds_repeats:
                fix = (
                    " in another run, or after a RunState was loaded from JSON. Within a run, a repeat waits "
                    "for approval, so handle result.interruptions for these"
                )
            self.notes.append(f"The SDK does not stop a write from being repeated{fix}: {', '.join(names)}.")


def _identity(*definitions: Definition) -> tuple[Any, ...]:
    return tuple(
        definition.get(key) for definition in definitions for key in ("type", "name", "server_label")
    )
