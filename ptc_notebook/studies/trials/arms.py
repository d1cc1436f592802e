"""This module turns the arms of a study into checked options for `run`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ptc_notebook.api import checks
from ptc_notebook.api.preparing import ArmOptions, prepare_run
from ptc_notebook.engine.routes import PROGRAMMATIC
from ptc_notebook.models.base import Model, Request
from ptc_notebook.models.messages import read_prompt
from ptc_notebook.models.scripted import ScriptedModel
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.versions.spec import ArmSpec, describe_arm, digest
from ptc_notebook.studies.versions.tool_source import digest_of, source_of
from ptc_notebook.tools.toolbox import Toolbox

Arms = Sequence[str] | Mapping[str, Mapping[str, Any] | str]
RUN_OPTIONS = frozenset(ArmOptions.__annotations__)


@dataclass(frozen=True)
class Arm:
    spec: ArmSpec
    options: dict[str, Any]
    """These are for `run`, with a `Model` as its model and a list of `Tool` as its tools."""


class _OfflineModel(Model):
    """This stands in for a model while a set-up is checked, so that a finished study reopens with no key."""

    def __init__(self, model: Model) -> None:
        self.info, self.address, self.prices = model.info, model.address, model.prices

    async def respond(self, request: Request) -> NoReturn:
        raise AssertionError("A set-up that is only checked sends nothing.")

    def check(self, *_: object, **__: object) -> None:
        """The real model is checked later, and only if it has a trial to run."""


def arms_from(given: Arms, options: Mapping[str, Any], cases: Sequence[Case]) -> list[Arm]:
    """`options` are the study's. Those of `run` among them hold for every arm that sets none of its own."""
    shared = {**options, "tools": list(Toolbox.of(options.get("tools")).values())}
    arms = []
    for name, own in _named(given).items():
        try:
            arms.append(arm_from(name, own, shared, cases))
        except ConfigError as error:
            raise ConfigError(f"Arm {name}: {error}") from None
    return arms


def _named(given: Arms) -> Mapping[str, Any]:
    example = 'as in arms=["direct", "local"] or {"terse": {"instructions": ...}, "full": {...}}'
    if not isinstance(given, Mapping | list | tuple) or not all(
        isinstance(name, str) and name for name in given
    ):
        raise ConfigError(f"arms must be routes, or names with options, {example}; not {given!r:.80}.")
    if not given:
        raise ConfigError(f"There are no arms. Give one or more, the baseline first, {example}.")
    if len(set(given)) < len(given):
        raise ConfigError(
            'Two arms have one name. To run a route twice, name them: {"a": "local", "b": "local"}.'
        )
    return given if isinstance(given, Mapping) else {name: name for name in given}


def arm_from(name: str, own: Any, study: Mapping[str, Any], cases: Sequence[Case]) -> Arm:
    shared = {option: study[option] for option in RUN_OPTIONS if option in study}
    own = {"route": own} if isinstance(own, str) else own
    if not isinstance(own, Mapping):
        raise ConfigError(
            f'Give a route, or options of ptc.run such as {{"route": "local"}}; not {own!r:.80}.'
        )
    for option in own.keys() - RUN_OPTIONS:
        near = did_you_mean(str(option), RUN_OPTIONS) or f" It takes {', '.join(sorted(RUN_OPTIONS))}."
        raise ConfigError(f"An arm has no option `{option}`.{near}")
    options = {**shared, **({"route": name} if name in checks.ROUTES else {}), **own}
    if isinstance(shared.get("settings"), Mapping) and isinstance(own.get("settings"), Mapping):
        options["settings"] = {**shared["settings"], **own["settings"]}
    if options.get("route") == "direct" and "tool_choice" not in own:
        choice = checks.tool_choice_from(options.get("tool_choice"))
        options["tool_choice"] = None if choice == PROGRAMMATIC else choice
    tools = Toolbox.of(options.get("tools"))
    options |= {"model": checks.model_from(options.get("model")), "tools": list(tools.values())}
    described: dict[str, Any] = options | {"model": _OfflineModel(options["model"])}
    launch = prepare_run(cases[0].prompt, **described)
    _check_prompts(cases)
    _check_faults(cases, tools)
    if not study.get("allow_writes"):
        _refuse_ungated_writes(tools)
    sources = {name: source_of(tool) for name, tool in tools.items()}
    spec = replace(
        describe_arm(name, launch.record.setup),
        sources={name: source for name, (source, _) in sources.items()},
        unseen={name: tuple(unseen) for name, (_, unseen) in sources.items() if unseen},
        # A folder is shared between machines, which reach the same model at other addresses.
        digests=_digests(options, with_address="folder" not in study),
    )
    return Arm(spec, options)


def _digests(options: Mapping[str, Any], with_address: bool) -> dict[str, str]:
    model, found = options["model"], {}
    if with_address and model.address:
        found["server address"] = digest(model.address)
    if isinstance(model, ScriptedModel):
        found["script"] = digest_of(model._turns)
    elif not type(model).__module__.startswith("ptc_notebook."):
        found["model source"] = digest_of(model)
    if options.get("approver"):
        found["approver"] = digest_of(options["approver"])
    return found


def _check_prompts(cases: Sequence[Case]) -> None:
    for number, case in enumerate(cases, 1):
        try:
            read_prompt(case.prompt)
        except ConfigError as error:
            raise ConfigError(f"In {case.name or f'case {number}'}: {error}") from None


def _check_faults(cases: Sequence[Case], tools: Toolbox) -> None:
    for fault in (fault for case in cases for fault in case.faults):
        if fault.tool not in tools:
            near = did_you_mean(fault.tool, tools) or f" The tools are {', '.join(tools) or 'none'}."
            raise ConfigError(f"A fault names {fault.tool}, an unknown tool.{near}")
        spec = tools[fault.tool].spec
        if spec.kind == "hosted":
            raise ConfigError(
                f"{fault.tool} runs at the provider, out of a fault's reach. Name a tool that runs here."
            )
        names = spec.parameters.get("properties", {})
        for name in (fault.arguments or {}).keys() - names:
            if spec.parameters.get("additionalProperties") is False:
                raise ConfigError(
                    f"A fault waits for `{name}`, which {fault.tool} does not take."
                    + did_you_mean(name, names)
                )


def _refuse_ungated_writes(tools: Toolbox) -> None:
    # A gate that is a function lets some calls through unasked.
    ungated = [
        name
        for name, tool in tools.items()
        if tool.spec.writes and (not tool.spec.needs_approval or callable(tool.options.get("needs_approval")))
    ]
    if ungated:
        raise ConfigError(
            f"{', '.join(ungated)} can write without approval, and a study would do so in every trial. "
            "Point the tools at test data and pass allow_writes=True, or set needs_approval=True."
        )
