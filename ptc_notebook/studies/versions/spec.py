"""Describe a set-up as a study keeps it: what the user chose, as plain data with no code or key."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson

from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import ModelInfo, Route, Setup, ToolSpec

MODEL_OPTIONS = ("provider", "api", "programs")


@dataclass(frozen=True, kw_only=True)
class ArmSpec:
    """One set-up. A part that is not set is left out, so that a part added later changes no key."""

    name: str
    route: Route
    model: str
    scripted: bool = False
    own_endpoint: bool = False
    """The model was given an address, key or client, none of which is kept."""
    streams: bool = True
    at_openai: bool = True
    """Both shape the body of a request, and neither makes another version."""
    options: dict[str, Any]
    """`instructions`, `settings.temperature`, `limits.max_turns` and so on."""
    tools: dict[str, dict[str, Any]]
    """The parts of each tool's definition that make a version, by the tool's full name."""
    specs: tuple[ToolSpec, ...] = field(default=(), repr=False)
    """The whole definitions, in the order in which they were offered."""
    sources: dict[str, str] = field(default_factory=dict)
    """A digest of each tool's source."""
    cells: dict[str, str] = field(default_factory=dict)
    """For a tool whose cell has statements that it does not use, a digest of its source with those too."""
    digests: dict[str, str] = field(default_factory=dict)
    """Digests of the server's address, the approver and a scripted model's script."""
    guards: dict[str, list[str]] = field(default_factory=dict)
    """The options that guarded each tool. They are code, so only their names are kept."""
    timeouts: dict[str, int | float] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        """The set-up's identity, whatever it is named, and whether or not its tools are marked as reads."""
        sources = self.sources | self.cells
        return digest([self.route, self.model, self.options, self._unmarked, sources, self.digests])

    @cached_property
    def request_key(self) -> str:
        """Equal for two set-ups that send the model the same, and run alike but for their tools' bodies."""
        forms = {t.full_name: [t.namespace, t.kind, t.strict, t.strict_output] for t in self.specs}
        return digest([self.route, self.model, self.options, self._unmarked, forms, self.digests])

    @property
    def _unmarked(self) -> dict[str, dict[str, Any]]:
        return {
            name: {part: value for part, value in tool.items() if part != "unknown_effect"}
            for name, tool in self.tools.items()
        }

    def group(self, name: str) -> dict[str, Any]:
        """Return the "settings" or the "limits" that were set, in their order."""
        return {k.partition(".")[2]: v for k, v in self.options.items() if k.startswith(f"{name}.")}

    def as_setup(self, prompt: str = "") -> Setup:
        """Return the set-up of a run of this arm, which builds its requests with no tools at hand."""
        options, fields = self.options, {part.name for part in dataclasses.fields(Setup)}
        model = {part: options[part] for part in MODEL_OPTIONS if part in options}
        return Setup.new(
            mode="run",
            prompt=prompt,
            route=self.route,
            model=ModelInfo(name=self.model, scripted=self.scripted, **model),
            tools=self.specs,
            limits=Limits(**self.group("limits")),
            settings=self.group("settings"),
            output_schema=options.get("output_type"),
            **{name: tuple(v) if isinstance(v, list) else v for name, v in options.items() if name in fields},
        )


def digest(value: object) -> str:
    """Return a digest of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:20]


def describe_arm(name: str, setup: Setup) -> ArmSpec:
    assert setup.model is not None
    return ArmSpec(
        name=name,
        route=setup.route,
        model=setup.model.name,
        scripted=setup.model.scripted,
        own_endpoint=setup.model.own_endpoint,
        options=setup.options,
        tools=definitions_of(setup.tools),
        specs=setup.tools,
    )


def definitions_of(tools: Iterable[ToolSpec]) -> dict[str, dict[str, Any]]:
    return {tool.full_name: _definition_of(tool) for tool in tools}


def _definition_of(tool: ToolSpec) -> dict[str, Any]:
    parts: Mapping[str, Any] = {
        "description": tool.description,
        "parameters": tool.parameters,
        "output_schema": tool.output_schema,
        "allowed_callers": sorted(tool.allowed_callers),
        "writes": tool.writes,
        "needs_approval": tool.needs_approval,
        "unknown_effect": tool.unknown_effect,
        "defer_loading": tool.defer_loading,
        "namespace_description": tool.namespace_description,
        "definition": {key: value for key, value in (tool.definition or {}).items() if key != "server_url"},
    }
    return {name: value for name, value in parts.items() if value or name == "description"}
