"""Run the same cases through several arms, and judge each against the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from ptc_notebook.api.options import RunOptions
from ptc_notebook.models.base import Model
from ptc_notebook.record.budget import BudgetOption
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.cases.case import describe_case
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.planning import Plan, open_storage
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.trials.arms import Arms, arms_from
from ptc_notebook.studies.trials.design import Criteria, Design
from ptc_notebook.studies.trials.options import Repeats, Reuse, StudyOptions
from ptc_notebook.studies.trials.states import SetUp
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Tools


@named_options()
def compare(
    cases: Any,
    *,
    arms: Arms = ("direct", "local"),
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
    measure: str = "total_tokens",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Reuse | None = None,
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """Run the same cases through each arm, and say whether to adopt an arm in place of the first.

    An arm is one set-up. `tools`, `model`, `route`, `instructions`, `tool_choice`, `store`, `output_type`,
    `review`, `stop_after`, `settings`, `limits` and `approver` are the options of `run`, and hold for every
    arm that does not set its own.

    A mistake raises `ConfigError` before any request. An interrupt has the report so far as its `.report`.

    Args:
        cases: A list of `ptc.Case`, a data frame, or the path of a file of cases.
        arms: Routes, or `{name: options}`. The first is the baseline. One arm gets a score and no verdict.
        setup: A function of the case, a generator or a context manager that gives each trial its own state.
        repeats: The trials of each case in each arm, which are averaged. "auto" tries 1, 2, 4 and 8.
        measure: What an arm must save: "total_tokens", "input_tokens", "output_tokens", "cost", "latency",
            "turns", "requests" or "calls". With "correct", it must give better answers, at any cost.
        margin: The share of cases that a cheaper arm may lose.
        min_correct: The share that an arm must get right: by default 0.5, or 0 with `measure="correct"`.
        concurrency: The trials that run at once: by default 1, or 8 with an executor.
        budget: US dollars, or such as `{"total_tokens": 500_000}`. Once it is spent, no trial starts.
        reuse: With "checked", the default, a kept trial stands if today's tools give what they gave. With
            "trials" it stands unchecked, and "all" also reuses the results of tools. With "none",
            everything runs again.
        folder: A folder that keeps each trial as it ends. More cases, arms or repeats can be added later.
        keep: True keeps the trials in the store, if there is no folder. By default they are kept there
            only if `reuse` is given.
        executor: A `concurrent.futures` executor, or a Dask client, to run the trials on.
        allow_writes: True lets tools that write without approval run, in every trial.
        progress: False hides the live progress.
    """
    run = RunOptions(
        tools=tools, model=model, route=route, instructions=instructions, tool_choice=tool_choice,
        store=store, output_type=output_type, review=review, stop_after=stop_after, settings=settings,
        limits=limits, approver=approver,
    )  # fmt: skip
    study = StudyOptions(
        criteria=Criteria(measure=measure, margin=margin, min_correct=min_correct), setup=setup,
        repeats=repeats, concurrency=concurrency, budget=budget, reuse=reuse or "checked", folder=folder,
        executor=executor, allow_writes=allow_writes, progress=progress,
    )  # fmt: skip
    storage = _storage(folder, keep, reuse)
    return plan_comparison(cases, arms, run, study, storage).run()


@named_options()
async def acompare(
    cases: Any,
    *,
    arms: Arms = ("direct", "local"),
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
    measure: str = "total_tokens",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Reuse | None = None,
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """Run `compare` on the caller's event loop. A plain `def` tool blocks that loop while it runs."""
    run = RunOptions(
        tools=tools, model=model, route=route, instructions=instructions, tool_choice=tool_choice,
        store=store, output_type=output_type, review=review, stop_after=stop_after, settings=settings,
        limits=limits, approver=approver,
    )  # fmt: skip
    study = StudyOptions(
        criteria=Criteria(measure=measure, margin=margin, min_correct=min_correct), setup=setup,
        repeats=repeats, concurrency=concurrency, budget=budget, reuse=reuse or "checked", folder=folder,
        executor=executor, allow_writes=allow_writes, progress=progress,
    )  # fmt: skip
    storage = _storage(folder, keep, reuse)
    return await plan_comparison(cases, arms, run, study, storage).arun()


def _storage(folder: StrPath | None, keep: bool | None, reuse: Reuse | None) -> Storage | None:
    return open_storage("", folder, keep) if folder is not None or keep or reuse else None


def plan_comparison(
    given: Any,
    arms: Arms,
    run: RunOptions,
    study: StudyOptions,
    storage: Storage | None,
    is_addressed: bool = True,
) -> Plan:
    """Plan a comparison on a storage from `open_storage`, or on none that outlasts it."""
    cases = cases_from(given)
    checked = arms_from(arms, run, cases, study)
    design = Design(
        arms=tuple(arm.spec for arm in checked),
        cases=tuple(describe_case(case, number) for number, case in enumerate(cases, 1)),
        repeats=1 if study.repeats == "auto" else study.repeats,
        auto=study.repeats == "auto",
    )
    if storage is not None:  # A folder of format 1 may know these arms only by their tools' docstrings.
        storage.arm_ids(design.arms, [tool for arm in checked for tool in arm.tools.values()])
    plan = Plan(design, cases, checked, storage or Storage(), study, is_addressed and storage is not None)
    plan.begin()
    return plan
