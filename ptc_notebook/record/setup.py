"""Define a run's set-up: its prompt, model and tools, as data with no key and no code."""

from __future__ import annotations

import functools
import re
import secrets
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ptc_notebook.record.limits import Limits

Route = Literal["local", "hosted", "direct"]
Caller = Literal["direct", "programmatic"]
ToolKind = Literal["function", "custom", "shell", "apply_patch", "hosted"]
CassetteMode = Literal["record", "play", "extend"]
"""To extend a cassette is to play what it holds, and to record the rest."""
STOP_WORD = "###STOP###"
Schema = dict[str, Any]
Item = dict[str, Any]
"""An input or output item of the Responses API, exactly as on the wire."""


def qualify(name: str, namespace: str | None) -> str:
    """Return the one name by which a program, a call and a user know a tool."""
    return f"{namespace}__{name}" if namespace else name


@functools.lru_cache(maxsize=4096)
def api_name(name: str) -> str:
    """Spell `name` in the characters that the API allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


@functools.lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Spell `name` as it can follow `tools.` in JavaScript."""
    return re.sub(r"^[0-9]|[^A-Za-z0-9_$]", "_", name)


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    """A tool as the model and the record know it."""

    name: str
    namespace: str | None = None
    namespace_description: str | None = None
    kind: ToolKind = "function"
    description: str = ""
    parameters: Schema = field(default_factory=dict)
    unlisted_defaults: dict[str, Any] = field(default_factory=dict)
    """The defaults that `parameters` does not show, such as a list. They serve only to match calls."""
    strict: bool = False
    output_schema: Schema | None = None
    strict_output: bool = False
    """`output_schema` is a strict object, the one shape known to work on the hosted runtime."""
    output_described: bool = False
    """`output_schema` is shown to the model, and results are not held to it."""
    allowed_callers: tuple[Caller, ...] = ("direct",)
    writes: bool = False
    unknown_effect: bool = False
    """Nothing says whether the tool reads or writes."""
    needs_approval: bool = False
    """Some or all of its calls wait for approval."""
    defer_loading: bool = False
    definition: dict[str, Any] | None = None
    """Further fields of the API's definition, for the kinds other than a function."""

    @property
    def full_name(self) -> str:
        return qualify(self.name, self.namespace)


def described(tool: ToolSpec) -> str:
    """Return a tool's description with its grammar, for where the API has no field for one."""
    grammar = (tool.definition or {}).get("format") or {}
    if tool.kind != "custom" or "definition" not in grammar:
        return tool.description
    rule = f"The input must match this {grammar.get('syntax')} grammar: {grammar['definition']}"
    return f"{tool.description}\n{rule}".strip()


_NOT_COMPARED = ("unlisted_defaults", "strict", "strict_output", "output_described", "unknown_effect")


def tool_changes(
    before: Iterable[ToolSpec], after: Iterable[ToolSpec], ignore: Collection[str] = ()
) -> Iterator[str]:
    """Yield a clause for each tool that is missing, new or changed."""
    then, now = ({tool.full_name: tool for tool in tools} for tools in (before, after))
    compared = [part.name for part in fields(ToolSpec) if part.name not in (*_NOT_COMPARED, *ignore)]
    for name in then | now:
        if name not in then or name not in now:
            yield f"the tool {name} is {'missing' if name in then else 'new'}"
        elif parts := [part for part in compared if getattr(then[name], part) != getattr(now[name], part)]:
            changed = " and ".join(parts).replace("parameters", "schema of parameters")
            yield f"the tool {name} has changed its {changed}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    name: str
    provider: str | None = None
    """The provider's name, such as "anthropic", or None for OpenAI's two APIs."""
    api: Literal["responses", "chat"] = "responses"
    programs: Literal["tool", "text"] = "tool"
    scripted: bool = False
    own_endpoint: bool = False
    """The model was given an address, key or client. None is saved, so a loaded run needs `model=`."""

    @property
    def kind(self) -> tuple[str, ...]:
        """A conversation that began on one model can go on only with another of the same kind."""
        return self.name, self.provider or self.api, self.programs

    @property
    def name_is_enough(self) -> bool:
        """Whether the model can be made again from a saved run."""
        return not (self.scripted or self.own_endpoint)


@dataclass(frozen=True, slots=True)
class Write:
    """A side effect that an earlier run made, or may have made."""

    tool: str
    arguments_json: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class UserSpec:
    """Who answers the model: `lines`, a `function` known by its name, or a `model` with instructions."""

    lines: tuple[str, ...] = ()
    function: str | None = None
    model: ModelInfo | None = None
    instructions: str = ""
    stop: str = ""
    settings: dict[str, Any] = field(default_factory=dict)


_UNKEYED = {"keyed": False}


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """What a run was given. A field counts in `options` unless it is marked `_UNKEYED`."""

    id: str = field(metadata=_UNKEYED)
    """The same along a chain of resumes."""
    created: float = field(metadata=_UNKEYED)
    """Seconds since the epoch."""
    mode: Literal["run", "execute", "replay", "import"] = field(metadata=_UNKEYED)
    parent_id: str | None = field(default=None, metadata=_UNKEYED)
    """The run that this one replays or continues."""
    ancestors: tuple[str, ...] = field(default=(), metadata=_UNKEYED)
    """The ids of all the runs whose content this one holds, so that it is erased with any of them."""

    # Keys and cassettes compare these three on their own terms.
    route: Route = field(default="local", metadata=_UNKEYED)
    model: ModelInfo | None = field(default=None, metadata=_UNKEYED)
    tools: tuple[ToolSpec, ...] = field(default=(), metadata=_UNKEYED)

    instructions: str | None = None
    tool_choice: str | dict[str, Any] | None = None
    store: bool = False
    review: bool = False
    output_schema: Schema | None = field(default=None, metadata={"option": "output_type"})
    stop_after: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)

    # These say what is asked, which a study keys by its case.
    prompt: str | None = field(default=None, metadata=_UNKEYED)
    messages: tuple[Item, ...] = field(default=(), metadata=_UNKEYED)
    """A prompt that was given as a list. `prompt` is then the text of its last question."""
    user: UserSpec | None = field(default=None, metadata=_UNKEYED)
    inputs_json: bytes | None = field(default=None, metadata=_UNKEYED)
    """The object that a program reads as the global `inputs`."""
    history: tuple[Item, ...] = field(default=(), metadata=_UNKEYED)
    """The items of the conversation that this run continues."""
    earlier_messages: tuple[Item, ...] = field(default=(), metadata=_UNKEYED)
    """The spoken turns of `history`."""
    previous_response_id: str | None = field(default=None, metadata=_UNKEYED)
    """The stored response that holds all of `history`, if there is one."""
    earlier_writes: tuple[Write, ...] = field(default=(), metadata=_UNKEYED)
    earlier_guesses: tuple[Write, ...] = field(default=(), metadata=_UNKEYED)
    """Earlier programs' calls that only their names show to be writes. Recorded tools follow them."""

    budget: dict[str, float] = field(default_factory=dict, metadata=_UNKEYED)
    unsaved_settings: tuple[str, ...] = field(default=(), metadata=_UNKEYED)
    """The settings that were sent and are not whole in `settings`, such as `extra_headers`."""
    cassette: str | None = field(default=None, metadata=_UNKEYED)
    cassette_mode: CassetteMode | None = field(default=None, metadata=_UNKEYED)
    live: bool = field(default=False, metadata=_UNKEYED)
    """Whether a replay may run tools for calls that were not recorded."""
    left_out: tuple[str, ...] = field(default=(), metadata=_UNKEYED)
    """What an import could not take from its log."""
    format_1_tools: bool = field(default=False, metadata=_UNKEYED)
    """Whether `tools` were defined by the release that wrote format 1, which read less of a docstring."""

    @property
    def options(self) -> dict[str, Any]:
        """The options that are set, as JSON, under such names as `review` and `limits.max_turns`.

        One at its default is left out, so that adding an option changes no key that exists.
        """
        model = {name: getattr(self.model, name, None) for name in ("provider", "api", "programs")}
        return {name: value for name, value in (*model.items(), *_chosen(self)) if value is not None}

    @property
    def played(self) -> bool:
        """Whether all of the model's responses came from the cassette."""
        return self.cassette_mode == "play"

    @property
    def may_write(self) -> set[str]:
        """The full names of the tools that write, or whose effect is unknown."""
        return {tool.full_name for tool in self.tools if tool.writes or tool.unknown_effect}

    @property
    def writers(self) -> set[str]:
        """The full names of the tools that have side effects."""
        return {tool.full_name for tool in self.tools if tool.writes}

    @classmethod
    def new(cls, **parts: Any) -> Setup:
        return cls(id=secrets.token_hex(6), created=time.time(), **parts)


def _chosen(holder: Setup | Limits, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for part in fields(holder):
        name, value = prefix + part.metadata.get("option", part.name), getattr(holder, part.name)
        if not part.metadata.get("keyed", True) or value == part.default:
            continue
        if isinstance(value, Limits):
            yield from _chosen(value, f"{name}.")
        elif part.default_factory is dict:
            yield from ((f"{name}.{key}", entry) for key, entry in value.items())
        else:
            yield name, list(value) if isinstance(value, tuple) else value
