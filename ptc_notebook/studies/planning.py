"""A plan is a study that has passed its checks and is ready to go. `evaluate` and `compare` both make one."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import importlib
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.api.preparing import prepare_run
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.models.prices import estimate
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.usage import Tokens
from ptc_notebook.sandbox import pool
from ptc_notebook.studies.budget import Budget
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.prompts import Prompt
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.runner import TrialRunner
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.storage.database import DatabaseStorage
from ptc_notebook.studies.storage.folder import FolderStorage
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.design import Criteria, Design, check_choice
from ptc_notebook.studies.trials.running import TrialExecutor
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.studies.views.notes import unknown_effects
from ptc_notebook.studies.views.progress import progress
from ptc_notebook.tools.threads import CallerThread, Interrupted

_TRIALS_WITH_AN_EXECUTOR = 8
_in_memory: dict[tuple[Path, str], Storage] = {}


def open_storage(name: str, folder: Any = None, keep: bool | None = None) -> Storage:
    """The trials of a name go to the folder, or else to the store, or else stay in this process's memory."""
    if folder is not None:
        return FolderStorage(folder, name or None)
    if _shell_keeps() if keep is None else keep:
        return DatabaseStorage(name)
    return _in_memory.setdefault((Path.cwd(), name), Storage())


def _shell_keeps() -> bool:
    """`%config PTC.keep = False` holds for a study that a notebook starts from Python, too."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    bench = shell.meta.get("ptc_notebook") if shell else None
    return bench is None or bool(bench.settings.keep)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """An option that is None is one that was left out."""
    return {name: value for name, value in options.items() if value is not None}


def whole(options: Mapping[str, Any], name: str, default: int) -> int:
    value = options.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ConfigError(f"{name} must be a whole number above zero, not {value!r}.")
    return value


class Plan:
    """`arms` are those of the design that run. A mistake raises here, before anything is kept."""

    def __init__(
        self,
        design: Design,
        cases: Sequence[Case],
        arms: Sequence[Arm],
        storage: Storage,
        options: Mapping[str, Any],
    ) -> None:
        criteria = Criteria(**{name: options[name] for name in Criteria.__annotations__ if name in options})
        check_choice(options["reuse"], ["all", "trials", "none"], "reuse")
        find = storage.result if options["reuse"] == "all" else None
        live = dict(zip(design.live_arms, arms, strict=True))
        executor = TrialExecutor(options["executor"], live, find) if "executor" in options else None
        budget = options.get("budget")
        for arm in arms:
            storage.recognise(arm.spec, [tool.spec for tool in arm.options["tools"]])
        self._cases, self._storage, self._shows_progress = cases, storage, options.get("progress", True)
        self.runner = TrialRunner(
            design=design,
            criteria=criteria,
            planned_criteria=storage.planned(criteria),
            cases=cases,
            arms=live,
            storage=storage,
            reuse_trials=options["reuse"] != "none",
            find_result=find,
            budget=budget if isinstance(budget, Budget) else Budget(budget),
            concurrency=whole(options, "concurrency", _TRIALS_WITH_AN_EXECUTOR if executor else 1),
            executor=executor,
        )
        self._version: Version | None = None
        self._to_run = self.runner.arms_to_run() if design.only is None else list(arms)
        if find and self._to_run:
            storage.prepare_results()
        if executor is None:  # A worker may have a key that this process has not.
            for arm in self._to_run:
                _check_and_warm_up(arm, cases[0].prompt)

    def begin(self, version: Version | None = None) -> bool:
        """This tells the storage of the study. It gives False if the version's number was just taken."""
        runner, self._version = self.runner, version
        return self._storage.begin(runner.design, runner.planned_criteria, version, bool(self._to_run))

    def run(self) -> Report:
        with self._watched():
            wait_for(self._go)
        return self._report()

    async def arun(self) -> Report:
        with self._watched():
            await self._go(CallerThread())
        return self._report()

    async def _go(self, caller_thread: CallerThread) -> None:
        if self.runner.design.only is not None:
            await self.runner.choose_failing(caller_thread)
            self.begin(self._version)
        await self.runner.go(caller_thread)

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        """This shows progress, and gives whatever stops the study the report of the finished trials."""
        _warn_of_unknown_effects(self._to_run)
        shown = self._shows_progress and self._to_run
        try:
            with progress(self.runner.study) if shown else contextlib.nullcontext() as self.runner.progress:
                yield
        except (KeyboardInterrupt, Interrupted):
            interrupt = KeyboardInterrupt(
                "The study was interrupted. This exception's .report has what finished."
            )
            vars(interrupt)["_render_traceback_"] = [f"KeyboardInterrupt: {interrupt}"].copy
            vars(interrupt)["report"] = self._report("The study was interrupted.")
            raise interrupt from None
        except (Exception, asyncio.CancelledError) as error:
            vars(error)["report"] = self._report(f"The study was stopped by {type(error).__name__}.")
            raise

    def _report(self, stopped: str | None = None) -> Report:
        study = self.runner.study(stopped)
        if study.design.evaluation is None:
            return Report(study, self._cases)
        try:
            self._storage.rescore(_scored(study, self._storage.versions()))
            study = with_versions(study, self._storage)
        except ConfigError as error:  # The trials are paid for, so their report must not be lost.
            warnings.warn(f"The version's score was not kept. {error}", stacklevel=4)
        return Report(study, self._cases)


def with_versions(study: Study, storage: Storage) -> Study:
    versions, cases = storage.versions(), set(study.design.case_keys)
    judged = sum(not cases.isdisjoint(storage.cases_run_by(version.setup)) for version in versions)
    return dataclasses.replace(study, versions=tuple(versions), versions_judged=judged)


def _scored(study: Study, versions: Sequence[Version]) -> dict[int, Version]:
    """This gives the versions that are arms of the study, with the figures that it found."""
    design, scored = study.design, {}
    for arm, spec in enumerate(design.arms):
        graded = {t.slot.case for t in study.of_arm(arm) if t.measures.correct is not None}
        for version in versions:
            # A failed grader, or a look at the failing cases alone, must not replace a whole score.
            says_less = not graded or (design.only is not None and arm == design.last)
            if version.setup.name == spec.name and not (says_less and version.score is not None):
                asked = sorted(f"{design.case_keys[case]}{design.cases[case].expect}" for case in graded)
                scored[version.number] = dataclasses.replace(
                    version,
                    score=study.mean(arm, "correct"),
                    cases=len(study.case_means(arm, "correct")),
                    tokens=study.mean(arm, "total_tokens"),
                    cost=study.mean(arm, "cost"),
                    graded_on=digest(asked),
                )
    return scored


def _check_and_warm_up(arm: Arm, prompt: Prompt) -> None:
    """This loads what a first run would, or that second would be charged to the baseline's latency."""
    prepare_run(prompt, **arm.options)
    if arm.spec.route == "local":
        pool.warm_up()
    if isinstance(arm.options["model"], OpenAIModel):
        importlib.import_module("openai.resources")
    if not arm.spec.scripted:
        estimate(arm.spec.model, Tokens(input_tokens=1, output_tokens=1), None)


def _warn_of_unknown_effects(arms: Sequence[Arm]) -> None:
    if warning := unknown_effects([arm.spec for arm in arms]):
        warnings.warn(warning.replace("`", ""), stacklevel=7)
