"""An `ArmSpec` is a set-up as a study keeps it: what the user chose, as plain data with no code or key."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route, Setup, ToolSpec


@dataclass(frozen=True, kw_only=True)
class ArmSpec:
    """A part that is not set is left out, so that a part added in a later release changes no digest."""

    name: str
    route: Route
    model: str
    scripted: bool = False
    options: dict[str, Any]
    """These are `instructions`, `settings.temperature`, `limits.max_turns` and so on."""
    tools: dict[str, dict[str, Any]]
    """This has each tool's definition, by its full name."""
    sources: dict[str, str] = field(default_factory=dict)
    """This has a digest of each tool's source."""
    digests: dict[str, str] = field(default_factory=dict)
    """This has a digest of the server's address, the approver and a scripted model's script."""
    unseen: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """This names, for each tool, what its source uses that no digest could cover."""

    @property
    def key(self) -> str:
        """Two arms have one key if they are the same set-up, whatever their names."""
        return digest([self.route, self.model, self.options, self.tools, self.sources, self.digests])


def digest(value: object) -> str:
    """This gives a digest of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:20]


def describe_arm(name: str, setup: Setup) -> ArmSpec:
    assert setup.model is not None
    defaults = dataclasses.asdict(Limits())
    options = {
        "provider": setup.model.provider,
        "api": setup.model.api,
        "programs": setup.model.programs,
        "instructions": setup.instructions,
        "tool_choice": setup.tool_choice,
        "store": setup.store or None,
        "review": setup.review or None,
        "output_type": setup.output_schema,
        **{f"settings.{key}": value for key, value in setup.settings.items()},
        **{f"limits.{key}": v for key, v in dataclasses.asdict(setup.limits).items() if v != defaults[key]},
    }
    return ArmSpec(
        name=name,
        route=setup.route,
        model=setup.model.name,
        scripted=setup.model.scripted,
        options={key: value for key, value in options.items() if value is not None},
        tools={tool.full_name: _definition_of(tool) for tool in setup.tools},
    )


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
