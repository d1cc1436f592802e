"""`compare` runs the same cases through several arms, and judges each against the first."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

from ptc_notebook.models.base import Model
from ptc_notebook.record.budget import BudgetOption
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.cases.case import describe_case
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.grading.expectations import from_saved
from ptc_notebook.studies.planning import Plan, given, open_storage, whole, with_versions
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.runner import slots_by_key
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.storage.folder import FolderStorage
from ptc_notebook.studies.trials.arms import Arms, arms_from
from ptc_notebook.studies.trials.design import Design
from ptc_notebook.studies.trials.trial import measure as measure_trial
from ptc_notebook.studies.verdict.pairing import Study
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
    store: bool = False,
    output_type: Any = None,
    review: bool = False,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    repeats: int = 1,
    measure: str = "total_tokens",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Literal["all", "trials", "none"] | None = None,
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """This runs the same cases through each arm, and says whether to adopt an arm in place of the first.

    An arm is one set-up. `tools`, `model`, `route`, `instructions`, `tool_choice`, `store`, `output_type`,
    `review`, `settings`, `limits` and `approver` are the options of `run`, and hold for every arm that does
    not set its own.

    A mistake raises `ConfigError` before any request. An interrupt has the report so far as its `.report`.

    Args:
        cases: A list of `ptc.Case`, a data frame, or the path of a CSV or JSON Lines file.
        arms: Routes, or `{name: options}`. The first is the baseline. One arm gets a score and no verdict.
        repeats: The trials of each case in each arm. They are averaged.
        measure: What an arm must save: "total_tokens", "input_tokens", "output_tokens", "cost", "latency",
            "turns", "requests" or "calls". With "correct", it must give better answers, at any cost.
        margin: The share of cases that a cheaper arm may lose.
        min_correct: The share that an arm must get right: by default 0.5, or 0 with `measure="correct"`.
        concurrency: The trials that run at once: by default 1, or 8 with an executor.
        budget: US dollars, or such as `{"total_tokens": 500_000}`. Once it is spent, no trial starts.
        reuse: "trials", the default, runs only the trials that are missing. "all" also reuses the results
            of tools, and "none" runs everything again.
        folder: A folder that keeps each trial as it ends. More cases, arms or repeats can be added later.
        keep: True keeps the trials in the store, if there is no folder. By default they are kept there
            only if `reuse` is given.
        executor: A `concurrent.futures` executor, or a Dask client, to run the trials on.
        allow_writes: True lets tools that write without approval run, in every trial.
        progress: False hides the live progress.
    """
    return _plan(None, given(locals())).run()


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
    store: bool = False,
    output_type: Any = None,
    review: bool = False,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    repeats: int = 1,
    measure: str = "total_tokens",
    margin: float = 0.05,
    min_correct: float | None = None,
    concurrency: int | None = None,
    budget: BudgetOption = None,
    reuse: Literal["all", "trials", "none"] | None = None,
    folder: StrPath | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Report:
    """This is `compare` on the caller's event loop. A plain `def` tool blocks that loop while it runs."""
    return await _plan(None, given(locals())).arun()


def run_arms(cases: Any, storage: Storage, **options: Any) -> Report:
    """This is `compare` on a storage from `open_storage`. Its `budget` may be a `Budget` that calls share.

    Pass the storage's `folder` too, if it has one, since the server's address then does not count.
    """
    return _plan(storage, given({"cases": cases, **options})).run()


def _plan(storage: Storage | None, options: dict[str, Any]) -> Plan:
    cases = cases_from(options.get("cases"))
    arms = arms_from(options.get("arms", ("direct", "local")), options, cases)
    design = Design(
        arms=tuple(arm.spec for arm in arms),
        cases=tuple(describe_case(case, number) for number, case in enumerate(cases, 1)),
        repeats=whole(options, "repeats", 1),
    )
    if storage is None:
        lasts = "folder" in options or options.get("keep", "reuse" in options)
        storage = open_storage("", options.get("folder"), options.get("keep")) if lasts else Storage()
    plan = Plan(design, cases, arms, storage, {"reuse": "trials"} | options)
    plan.begin()
    return plan


def load_report(folder: StrPath) -> Report:
    """This opens a folder's latest study. It runs no code, so a grading function's last grade stands."""
    storage = FolderStorage(folder)
    design, criteria, arm_ids = storage.latest()
    slots, trials = slots_by_key(design, arm_ids), {}
    expects = [from_saved(case.expect) for case in design.cases]
    for key, kept in storage.find(slots).items():
        for number, slot in enumerate(slots[key]):
            by_code = kept.notes.grades.get(str(number))
            trials[slot] = measure_trial(design, slot, kept, expects[slot.case], by_code)
    return Report(with_versions(Study(design, criteria, trials, criteria), storage))
