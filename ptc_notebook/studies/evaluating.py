"""Run one set-up, and compare it with an earlier version."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

from ptc_notebook.api.options import RunOptions
from ptc_notebook.models.base import Model
from ptc_notebook.record.budget import BudgetOption
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.cases.case import describe_case
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.planning import Plan, open_storage
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.trials.arms import arm_from, baseline_from
from ptc_notebook.studies.trials.design import Criteria, Design, check_choice
from ptc_notebook.studies.trials.options import Repeats, Reuse, StudyOptions
from ptc_notebook.studies.trials.states import SetUp
from ptc_notebook.studies.trials.trial import TrialKey
from ptc_notebook.studies.versions.changes import changes
from ptc_notebook.studies.versions.spec import ArmSpec
from ptc_notebook.studies.versions.version import Version, best_of
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Tools


@named_options()
def evaluate(
    cases: Any,
    name: str = "default",
    *,
    against: int | str | Version | None = None,
    only: Literal["failing"] | None = None,
    version: Version | None = None,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool | None = None,
    output_type: Any = None,
    review: bool | None = None,
    stop_after: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    setup: SetUp | None = None,
    repeats: Repeats = 1,
    measure: str = "correct",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Reuse = "checked",
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """Run one set-up on the cases, and say whether it is better than the version before.

    Edit the instructions, a tool or a case, and call it again: only what changed is paid for. An unchanged
    set-up is the same version, and so is one whose edit was undone. The options that are not listed here
    are those of `compare`.

    Args:
        cases: A list of `ptc.Case`, a data frame, or the path of a file of cases.
        name: The evaluation that this set-up is a version of. A name belongs to the current folder.
        against: The version to compare with: its number or id, "accepted" or "best". By default it is the
            accepted one, or else the other version that was evaluated last.
        only: "failing" runs just the cases that the baseline got wrong, which can show no gain for certain.
        version: A version whose set-up is used over `tools`. Other options override it.
        measure: "correct" adopts a version for better answers. Any measure of `compare` may stand here.
        folder: A folder that keeps the versions and trials in place of the store, to be committed or shared.
        keep: False holds them in this process's memory instead. By default it follows `%config PTC.keep`.
    """
    run = RunOptions(
        tools=tools, model=model, route=route, instructions=instructions, tool_choice=tool_choice,
        store=store, output_type=output_type, review=review, stop_after=stop_after, settings=settings,
        limits=limits, approver=approver, version=version,
    )  # fmt: skip
    study = StudyOptions(
        criteria=Criteria(measure=measure, margin=margin, min_correct=min_correct), setup=setup,
        repeats=repeats, concurrency=concurrency, budget=budget, reuse=reuse, folder=folder,
        executor=executor, allow_writes=allow_writes, progress=progress,
    )  # fmt: skip
    return _plan(cases, name, against, only, run, study, keep).run()


@named_options()
async def aevaluate(
    cases: Any,
    name: str = "default",
    *,
    against: int | str | Version | None = None,
    only: Literal["failing"] | None = None,
    version: Version | None = None,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool | None = None,
    output_type: Any = None,
    review: bool | None = None,
    stop_after: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    setup: SetUp | None = None,
    repeats: Repeats = 1,
    measure: str = "correct",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Reuse = "checked",
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """Run `evaluate` on the caller's event loop. A plain `def` tool blocks that loop while it runs."""
    run = RunOptions(
        tools=tools, model=model, route=route, instructions=instructions, tool_choice=tool_choice,
        store=store, output_type=output_type, review=review, stop_after=stop_after, settings=settings,
        limits=limits, approver=approver, version=version,
    )  # fmt: skip
    study = StudyOptions(
        criteria=Criteria(measure=measure, margin=margin, min_correct=min_correct), setup=setup,
        repeats=repeats, concurrency=concurrency, budget=budget, reuse=reuse, folder=folder,
        executor=executor, allow_writes=allow_writes, progress=progress,
    )  # fmt: skip
    return await _plan(cases, name, against, only, run, study, keep).arun()


def _plan(
    given: Any,
    name: str,
    against: object,
    only: str | None,
    run: RunOptions,
    study: StudyOptions,
    keep: bool | None,
) -> Plan:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(
            f'An evaluation\'s name must be text, such as "stock"; not {name!r:.80}.', code="bad-name"
        )
    if only is not None:
        check_choice(only, ["failing"], "only")
    cases = cases_from(given)
    arm = arm_from("", run, cases, study)
    storage = open_storage(name, study.folder, keep)
    while True:
        version, baseline = _versions_for(arm.spec, storage, against)
        if only and baseline is None:
            raise ConfigError(
                f'only="failing" runs the cases that an earlier version got wrong, and {name} has no other '
                "version yet. Edit the set-up first, or leave it out.",
                code="no-baseline",
            )
        own = dataclasses.replace(arm, spec=version.setup)
        arms = [baseline_from(baseline.setup, own, study), own] if baseline else [own]
        design = Design(
            arms=tuple(each.spec for each in arms),
            cases=tuple(describe_case(case, number) for number, case in enumerate(cases, 1)),
            repeats=1 if study.repeats == "auto" else study.repeats,
            auto=study.repeats == "auto",
            evaluation=name,
            only=() if only else None,
        )
        plan = Plan(design, cases, arms, storage, study)
        if plan.begin(version):
            return plan


def _versions_for(setup: ArmSpec, storage: Storage, against: object) -> tuple[Version, Version | None]:
    """Return the set-up's own version, which may be new, and the baseline if there is one."""
    versions = storage.versions()
    others = [version for version in versions if version.id != setup.key]
    latest = next((other for other in reversed(others) if _was_answered(other.setup, storage)), None)
    version = next((version for version in versions if version.id == setup.key), None)
    if version is None:
        changed = tuple(change.label for change in changes(latest.setup, setup)) if latest else ()
        number = max((version.number for version in versions), default=0) + 1
        version = Version(number=number, setup=setup, changed=changed)
    version = dataclasses.replace(version, setup=dataclasses.replace(setup, name=f"v{version.number}"))
    accepted = storage.accepted()
    if accepted and against in (None, "accepted"):
        return version, next((other for other in others if other.id == accepted.version_id), None)
    if against is None or against == "best":
        return version, best_of(others) if against else latest
    if against == "accepted":
        raise ConfigError(
            "No version has been accepted. Call accept() on the report of one, or leave `against` out.",
            code="not-accepted",
        )
    wanted = against.id if isinstance(against, Version) else str(against)
    for other in others:
        if wanted in (str(other.number), other.setup.name) or (
            len(wanted) > 5 and other.id.startswith(wanted)
        ):
            return version, other
    numbers = ", ".join(map(str, sorted(other.number for other in others)))
    raise ConfigError(
        f'against must be "accepted", "best" or the number of another version, not {against!r:.80}. '
        f"This set-up is {version.setup.name}, and "
        + (f"the others are {numbers}." if others else "there is no other yet."),
        code="unknown-version",
    )


def _was_answered(setup: ArmSpec, storage: Storage) -> bool:
    """Say whether a version got any response. One with a wrong key or a mistyped model is no baseline."""
    [arm_id], cases = storage.arm_ids([setup]), sorted(storage.cases_run_by(setup))
    for some in cases[:1], cases[1:]:
        trials = storage.history(TrialKey(arm_id, case, 0) for case in some).values()
        if any(kept.notes.summary.responded or not kept.notes.outage for each in trials for kept in each):
            return True
    return False
