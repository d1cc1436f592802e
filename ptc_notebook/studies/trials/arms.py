"""Turn the arms of a study into checked options for `run`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ptc_notebook.api import checks
from ptc_notebook.api.options import ARM_OPTIONS, RunOptions
from ptc_notebook.api.preparing import describe_run
from ptc_notebook.engine.routes import PROGRAMMATIC
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.trials.made import connector_of
from ptc_notebook.studies.trials.options import StudyOptions
from ptc_notebook.studies.versions.changes import edited_tools
from ptc_notebook.studies.versions.code_digests import with_code
from ptc_notebook.studies.versions.restoring import restore
from ptc_notebook.studies.versions.spec import ArmSpec, describe_arm
from ptc_notebook.tools.effects import Effect, effect_of
from ptc_notebook.tools.toolbox import Toolbox

Arms = Sequence[str] | Mapping[str, Mapping[str, Any] | str]
_OWN_OPTIONS = ARM_OPTIONS | {"version"}


@dataclass(frozen=True)
class Arm:
    spec: ArmSpec
    options: dict[str, Any]
    """Options of `run`, with a `Model` as the model and a list of `Tool` as the tools."""
    edited: frozenset[str] = frozenset()
    """For a baseline, the tools whose code is no longer what it ran with."""
    refusal: str | None = None
    """Why a baseline cannot be run as it was. Its options then serve only to check its trials."""

    @cached_property
    def tools(self) -> Toolbox:
        return Toolbox.of(self.options["tools"])

    def effect_of(self, name: str) -> Effect:
        if name not in self._effects:
            was_a_write = bool(self.spec.tools.get(name, {}).get("writes"))
            self._effects[name] = (
                effect_of(self.tools[name], was_a_write) if name in self.tools else "unknown"
            )
        return self._effects[name]

    @cached_property
    def _effects(self) -> dict[str, Effect]:
        return {}

    def is_recorded(self, name: str) -> bool:
        """Say whether a tool answers from recorded runs, which are still the same."""
        return name in self.tools and name not in self.edited and connector_of(self.tools[name]) == "recorded"


def arms_from(given: Arms, shared: RunOptions, cases: Sequence[Case], study: StudyOptions) -> list[Arm]:
    """Check each arm. The `shared` options hold for every arm that sets none of its own."""
    shared = replace(shared, tools=list(Toolbox.of(shared.tools).values()))
    arms = []
    for name, own in _named(given).items():
        try:
            arms.append(arm_from(name, _options_of(name, own, shared), cases, study))
        except ConfigError as error:
            raise ConfigError(f"Arm {name}: {error}", code=error.code) from None
    return arms


def _named(given: Arms) -> Mapping[str, Any]:
    example = 'as in arms=["direct", "local"] or {"terse": {"instructions": ...}, "full": {...}}'
    if not isinstance(given, Mapping | list | tuple) or not all(isinstance(n, str) and n for n in given):
        raise ConfigError(
            f"arms must be routes, or names with options, {example}; not {given!r:.80}.", code="bad-arms"
        )
    if not given:
        raise ConfigError(
            f"There are no arms. Give one or more, the baseline first, {example}.", code="no-arms"
        )
    if len(set(given)) < len(given):
        raise ConfigError(
            'Two arms have one name. To run a route twice, name them: {"a": "local", "b": "local"}.',
            code="twin-arms",
        )
    return given if isinstance(given, Mapping) else {name: name for name in given}


def _options_of(name: str, own: Any, shared: RunOptions) -> RunOptions:
    own = {"route": own} if isinstance(own, str) else own
    if not isinstance(own, Mapping):
        raise ConfigError(
            f'Give a route, or options of ptc.run such as {{"route": "local"}}; not {own!r:.80}.',
            code="bad-arms",
        )
    for option in own.keys() - _OWN_OPTIONS:
        near = did_you_mean(str(option), _OWN_OPTIONS) or f" It takes {', '.join(sorted(_OWN_OPTIONS))}."
        raise ConfigError(f"An arm has no option `{option}`.{near}", code="unknown-option")
    options = {**shared.given(), **({"route": name} if name in checks.ROUTES else {}), **own}
    if isinstance(shared.settings, Mapping) and isinstance(own.get("settings"), Mapping):
        options["settings"] = {**shared.settings, **own["settings"]}
    if options.get("route") == "direct" and "tool_choice" not in own:
        choice = checks.tool_choice_from(shared.tool_choice)
        options["tool_choice"] = None if choice == PROGRAMMATIC else choice
    return RunOptions(**options)


def arm_from(name: str, given: RunOptions, cases: Sequence[Case], study: StudyOptions) -> Arm:
    """Check one arm. Its model needs no key until it has a trial to run."""
    given = given.with_version_applied()
    tools = Toolbox.of(given.tools)
    given = replace(given, model=checks.model_from(given.model), tools=list(tools.values()))
    setup, _ = describe_run(cases[0].prompt, given)
    _check_faults(cases, tools)
    _check_writes(tools, study)
    # A folder is shared between machines, which reach the same model at other addresses.
    spec = with_code(describe_arm(name, setup), given.given(), with_address=study.folder is None)
    return Arm(spec, given.given())


def baseline_from(spec: ArmSpec, today: Arm, study: StudyOptions) -> Arm:
    """Rebuild an earlier version from its kept set-up, over today's functions."""
    edited = frozenset(edited_tools(spec, today.spec))
    try:
        arm = Arm(spec, restore(spec, today.options), edited)
        _check_writes(arm.tools, study)
    except ConfigError as error:
        return Arm(spec, today.options, edited, str(error))
    return arm


def _check_faults(cases: Sequence[Case], tools: Toolbox) -> None:
    for fault in (fault for case in cases for fault in case.faults):
        if fault.tool not in tools:
            near = did_you_mean(fault.tool, tools) or f" The tools are {', '.join(tools) or 'none'}."
            raise ConfigError(f"A fault names {fault.tool}, an unknown tool.{near}", code="unknown-tool")
        spec = tools[fault.tool].spec
        if spec.kind == "hosted":
            raise ConfigError(
                f"{fault.tool} runs at the provider, out of a fault's reach. Name a tool that runs here.",
                code="bad-fault",
            )
        names = spec.parameters.get("properties", {})
        for name in (fault.arguments or {}).keys() - names:
            if spec.parameters.get("additionalProperties") is False:
                raise ConfigError(
                    f"A fault waits for `{name}`, which {fault.tool} does not take."
                    + did_you_mean(name, names),
                    code="bad-fault",
                )


def _check_writes(tools: Toolbox, study: StudyOptions) -> None:
    stateful = [name for name, tool in tools.items() if connector_of(tool) == "state"]
    if stateful and study.setup is None:
        raise ConfigError(
            f"{stateful[0]} is a method of a class, and needs an instance in each trial. Pass setup=, a "
            "function of the case that gives one; or give tools_from an instance.",
            code="no-setup",
        )
    # A gate that is a function lets some calls through unasked.
    ungated = [
        name
        for name, tool in tools.items()
        if tool.spec.writes
        and connector_of(tool) != "recorded"
        and (not tool.spec.needs_approval or callable(tool.options.get("needs_approval")))
    ]
    if ungated and not study.allow_writes:
        raise ConfigError(
            f"{', '.join(ungated)} can write without approval, and a study would do so in every trial. "
            "Point the tools at test data and pass allow_writes=True (--allow-writes), "
            "or set needs_approval=True.",
            code="ungated-write",
        )
