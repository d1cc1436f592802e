"""Carry out a study that has passed its checks. `evaluate`, `compare` and `optimize` each make a plan."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies import defaults
from ptc_notebook.studies.budget import Budget
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.recording import saved_study, scored_versions, with_versions
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.runner import TrialRunner
from ptc_notebook.studies.scoresheet import Scoresheet
from ptc_notebook.studies.steadiness import find_waver
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.storage.database import DatabaseStorage
from ptc_notebook.studies.storage.folder import FolderStorage
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.design import Design
from ptc_notebook.studies.trials.options import StudyOptions
from ptc_notebook.studies.verdict.decision import is_settled
from ptc_notebook.studies.verdict.gate import Steadiness
from ptc_notebook.studies.verdict.pairing import Paid, Study
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.studies.views.notes import unknown_effects
from ptc_notebook.studies.views.progress import progress
from ptc_notebook.tools.threads import CallerThread, Interrupted

_MOST_REPEATS = 8
_in_memory: dict[tuple[Path, str], Storage] = {}


def open_storage(name: str, folder: Any = None, keep: bool | None = None) -> Storage:
    """Open the trials of a name: in the folder, or else in the store, or else in this process's memory."""
    if folder is not None:
        return FolderStorage(folder, name or None)
    if defaults.keeps() if keep is None else keep:
        return DatabaseStorage(name)
    return _in_memory.setdefault((Path.cwd(), name), Storage())


class Plan:
    """A study that is ready to go. A mistake raises here, before anything is kept.

    Unless `is_addressed`, its report is not saved for `ptc.load`, as for the steps of a search.
    """

    def __init__(
        self,
        design: Design,
        cases: Sequence[Case],
        arms: Sequence[Arm],
        storage: Storage,
        options: StudyOptions,
        is_addressed: bool = True,
    ) -> None:
        self._is_addressed = is_addressed
        budget = options.budget if isinstance(options.budget, Budget) else Budget(options.budget)
        self._options, self._planned = options, storage.planned(options.criteria)
        self._sheet = Scoresheet(design, cases, dict(enumerate(arms)), storage, budget)
        self._runner = runner = TrialRunner(self._sheet, options)
        runner.before_running = self._before_running
        self._version: Version | None = None
        keys = runner.add(design.slots())
        lacking = {self._sheet.arm_of(k) for k in keys if not runner.kept.candidate(k)} & set(
            design.live_arms
        )
        # Otherwise the checks, or what was spent before, may leave nothing to run, and then no key is needed.
        is_certain = not runner.kept.can_take_over and not (budget.limits and runner.kept.history)
        self._will_run = sorted(lacking) if is_certain else []
        for arm in self._will_run:
            runner.get_ready(arm)

    def begin(self, version: Version | None = None) -> bool:
        """Tell the storage of the study. Return False if the version's number was just taken."""
        self._version = version
        return self._sheet.storage.begin(self._sheet.design, self._planned, version, bool(self._will_run))

    def _before_running(self) -> None:
        if not self._will_run:  # This proves that the trials can be kept, before any is paid for.
            self._will_run = list(self._sheet.design.live_arms)
            self.begin(self._version)
        if self._options.reuse == "all":
            self._sheet.storage.prepare_results()

    def run(self) -> Report:
        with self._watched():
            wait_for(self._go)
        return self._report()

    async def arun(self) -> Report:
        with self._watched():
            await self._go(CallerThread())
        return self._report()

    async def _go(self, thread: CallerThread) -> None:
        await self._runner.settle(thread)
        if self._sheet.design.only is not None:
            await self._extend(thread, only=tuple(self._study().failing(0)))
        while self._needs_more_repeats():
            await self._extend(thread, repeats=2 * self._sheet.design.repeats)

    async def _extend(self, thread: CallerThread, **changes: Any) -> None:
        self._sheet.design = dataclasses.replace(self._sheet.design, **changes)
        self._runner.add(self._sheet.design.slots())
        await self._runner.settle(thread)

    def _needs_more_repeats(self) -> bool:
        design = self._sheet.design
        if not design.auto or design.repeats >= _MOST_REPEATS or design.only is not None:
            return False
        study = self._study()
        # No repeat could make up for a baseline that cannot run, or for a doubt about the world.
        is_doubted = design.last > 0 and (study.world.edited or study.world.unchecked)
        is_hopeless = is_doubted or not self._runner.kept.can_repeat
        return not (study.missing or study.stopped or is_hopeless or is_settled(study))

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        """Show progress, and give whatever stops the study the report of the finished trials."""
        warning = unknown_effects([self._sheet.design.arms[arm] for arm in self._will_run])
        if warning and not (self._options.setup and self._options.allow_writes):
            warnings.warn(warning.replace("`", ""), stacklevel=6)
        try:
            with self._showing_progress():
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

    @contextlib.contextmanager
    def _showing_progress(self) -> Iterator[None]:
        is_shown = self._options.progress and (self._will_run or not self._options.trusts)
        with progress(self._study) if is_shown else contextlib.nullcontext() as shown:

            async def paint(thread: CallerThread) -> None:
                await (
                    thread.run(lambda: shown.paint(self._study))
                    if shown and shown.is_due()
                    else asyncio.sleep(0)
                )

            self._runner.on_step = paint
            try:
                yield
            finally:
                self._runner.on_step = None
                self._runner.workers.states.close_all()

    def _study(self, stopped: str | None = None) -> Study:
        sheet, runner = self._sheet, self._runner
        return Study(
            sheet.design,
            self._options.criteria,
            dict(sheet.trials),
            self._planned,
            stopped or runner.stopped,
            dict(sheet.outages),
            frozenset(runner.fresh),
            self._paid(),
            world=runner.kept.world(),
            news=runner.kept.news(runner.workers.states.teardown_error),
            checking=runner.checking,
        )

    def _paid(self) -> Paid:
        return self._sheet.paid + Paid(tool_calls=self._runner.kept.reader.tool_calls)

    def _report(self, stopped: str | None = None) -> Report:
        storage, study, address = self._sheet.storage, self._study(stopped), None
        if study.design.evaluation:
            first = tuple(self._runner.kept.first_grades(arm) for arm in range(len(study.design.arms)))
            study = dataclasses.replace(study, first_grades=first)
        try:
            if study.design.evaluation:
                storage.rescore(scored_versions(study, storage.versions()))
                study = with_versions(study, storage)
            if self._is_addressed:
                address = storage.save_study(saved_study(study, self._planned))
        except ConfigError as error:  # The trials are paid for, so their report must not be lost.
            warnings.warn(f"The report was not kept. {error}", stacklevel=4)
        return Report(study, self._sheet.cases, storage, address, self._rerun)

    def _rerun(self, cases: Sequence[int]) -> tuple[Steadiness, Paid]:
        """Run the last arm's trials of `cases` again for the gate, until one wavers."""
        try:
            found = wait_for(lambda thread: find_waver(self._runner, cases, thread))
        except (ConfigError, RuntimeError) as error:  # There is no key, or the executor was shut down.
            found = Steadiness(unknown=str(error))
        finally:
            self._runner.workers.states.close_all()
        return found, self._paid()
