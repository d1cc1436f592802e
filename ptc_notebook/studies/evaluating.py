"""`evaluate` runs one set-up, and compares it with an earlier version whose trials are already kept."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

from ptc_notebook.models.base import Model
from ptc_notebook.record.budget import BudgetOption
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.cases.case import describe_case
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.planning import Plan, given, open_storage, whole
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.trials.arms import arm_from
from ptc_notebook.studies.trials.design import Design, check_choice
from ptc_notebook.studies.versions.changes import changes
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Tools


@named_options()
def evaluate(
    cases: Any,
    name: str = "default",
    *,
    against: int | None = None,
    only: Literal["failing"] | None = None,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool = False,
    output_type: Any = None,
    review: bool = False,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    repeats: int = 1,
    measure: str = "correct",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Literal["all", "trials", "none"] = "all",
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """This runs one set-up on the cases, and says whether it is better than the version before.

    Edit the instructions, a tool or a case, and call it again: only what changed is paid for. An unchanged
    set-up is the same version, and so is one whose edit was undone. The options that are not listed here
    are those of `compare`.

    Args:
        cases: A list of `ptc.Case`, a data frame, or the path of a CSV or JSON Lines file.
        name: The evaluation that this set-up is a version of. A name belongs to the current folder.
        against: The number of the version to compare with, which is never run. By default it is the other
            version that was evaluated most recently.
        only: "failing" runs just the cases that the baseline got wrong, which can show no gain for certain.
        measure: "correct" adopts a version for better answers. Any measure of `compare` may stand here.
        reuse: "all" reuses finished trials and the results of tools. "trials" calls tools afresh, and
            "none" runs everything again.
        folder: A folder that keeps the versions and trials in place of the store, to be committed or shared.
        keep: False holds them in this process's memory instead. By default it follows `%config PTC.keep`.
    """
    return _plan(given(locals())).run()


@named_options()
async def aevaluate(
    cases: Any,
    name: str = "default",
    *,
    against: int | None = None,
    only: Literal["failing"] | None = None,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool = False,
    output_type: Any = None,
    review: bool = False,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    repeats: int = 1,
    measure: str = "correct",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Literal["all", "trials", "none"] = "all",
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """This is `evaluate` on the caller's event loop. A plain `def` tool blocks that loop while it runs."""
    return await _plan(given(locals())).arun()


def _plan(options: dict[str, Any]) -> Plan:
    options = {"name": "default", "measure": "correct", "reuse": "all"} | options
    if not isinstance(name := options["name"], str) or not name.strip():
        raise ConfigError(f'An evaluation\'s name must be text, such as "stock"; not {name!r:.80}.')
    check_choice(options.get("only", "failing"), ["failing"], "only")
    cases = cases_from(options.get("cases"))
    arm = arm_from("", {}, options, cases)
    storage = open_storage(name, options.get("folder"), options.get("keep"))
    while True:
        version, baseline = _versions_for(arm.spec, storage, options.get("against"))
        design = Design(
            arms=(*([baseline.setup] if baseline else []), version.setup),
            cases=tuple(describe_case(case, number) for number, case in enumerate(cases, 1)),
            repeats=whole(options, "repeats", 1),
            evaluation=name,
            only=() if "only" in options else None,
        )
        if "only" in options and baseline is None:
            raise ConfigError(
                f'only="failing" runs the cases that an earlier version got wrong, and {name} has no other '
                "version yet. Edit the set-up first, or leave it out."
            )
        plan = Plan(design, cases, [arm], storage, options)
        if plan.begin(version):
            return plan


def _versions_for(setup: ArmSpec, storage: Storage, against: object) -> tuple[Version, Version | None]:
    """This gives the set-up's own version, which may be new, and the baseline if there is one."""
    versions, key = storage.versions(), setup.key
    others = [version for version in versions if version.setup.key != key]
    # A version with no trial, as after a wrong key, is no baseline.
    latest = next((other for other in reversed(others) if storage.cases_run_by(other.setup)), None)
    version = next((version for version in versions if version.setup.key == key), None)
    if version is None:
        changed = tuple(change.label for change in changes(latest.setup, setup)) if latest else ()
        number = max((version.number for version in versions), default=0) + 1
        version = Version(number=number, setup=setup, changed=changed)
    version = dataclasses.replace(version, setup=dataclasses.replace(setup, name=f"v{version.number}"))
    if against is None:
        return version, latest
    for other in others:
        if str(against) in (str(other.number), other.setup.name):
            return version, other
    numbers = ", ".join(map(str, sorted(other.number for other in others)))
    raise ConfigError(
        f"against must be the number of another version, not {against!r:.80}. This set-up is "
        f"{version.setup.name}, and {f'the others are {numbers}' if others else 'there is no other yet'}."
    )
