"""The runner grades the trials that a study has, runs those that it lacks, and keeps each as it ends."""

from __future__ import annotations

import asyncio
import dataclasses
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ptc_notebook.api.handle import Run
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Usage
from ptc_notebook.studies.budget import Budget
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.graders import grade
from ptc_notebook.studies.grading.judge import Verdicts
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.design import Criteria, Design, Slot
from ptc_notebook.studies.trials.reuse import FindResult
from ptc_notebook.studies.trials.running import TrialExecutor, run_trial
from ptc_notebook.studies.trials.trial import KeptTrial, Trial, TrialKey, held, measure, saved_form
from ptc_notebook.studies.verdict.pairing import Paid, Study
from ptc_notebook.studies.views.progress import Progress
from ptc_notebook.tools.threads import CallerThread, Interrupted

_MOST_OUTAGES = 20
"""After so many in a row the server or the key is at fault, and the rest would fail too."""


@dataclass(kw_only=True)
class TrialRunner:
    design: Design
    criteria: Criteria
    planned_criteria: Criteria
    cases: Sequence[Case]
    arms: Mapping[int, Arm]
    """These are the arms that run, by their position in the design."""
    storage: Storage
    reuse_trials: bool
    find_result: FindResult | None
    budget: Budget
    concurrency: int
    executor: TrialExecutor | None
    progress: Progress | None = None
    _trials: dict[Slot, Trial] = field(default_factory=dict)
    _outages: dict[Slot, str] = field(default_factory=dict)
    _fresh: set[Slot] = field(default_factory=set)
    _paid: Paid = field(default_factory=Paid)
    _outages_in_a_row: int = 0

    def __post_init__(self) -> None:
        self._kept: dict[TrialKey, KeptTrial] = {}
        self._verdicts: dict[str, str] = {}
        self._answers: defaultdict[tuple[str, str | None], asyncio.Lock] = defaultdict(asyncio.Lock)
        given = (arm.options.get("output_type") for arm in self.arms.values())
        self._output_types = [OutputType.of(kind) for kind in given if kind is not None]
        self._load()

    def _load(self) -> None:
        """This measures the kept trials of the design that are not yet measured."""
        self._slots = slots_by_key(self.design, self.storage.arm_ids(self.design.arms))
        wanted = [key for key in self._slots if self.reuse_trials or self._arm_of(key) not in self.arms]
        found = self.storage.find(key for key in wanted if key not in self._kept)
        self._kept |= found
        # Case by case, so that what grading compiles for a case is still cached for its other trials.
        for key in sorted(found, key=lambda key: key.case):
            self._measure(key)
            self._verdicts |= found[key].notes.verdicts
            if (arm := self.arms.get(self._arm_of(key))) is not None:
                self.budget.charge_trial(key, found[key].notes.summary, arm.spec.scripted)

    async def choose_failing(self, caller_thread: CallerThread) -> None:
        """This grades the baseline, and schedules the cases that it got wrong."""
        await self.go(caller_thread)
        self.design = dataclasses.replace(self.design, only=tuple(self.study().failing(0)))
        self._load()

    def _arm_of(self, key: TrialKey) -> int:
        return self._slots[key][0].arm

    def _measure(self, key: TrialKey) -> None:
        for slot in self._slots[key]:
            self._trials[slot] = measure(self.design, slot, self._kept[key], self.cases[slot.case].expect)

    def _to_run(self) -> list[TrialKey]:
        missing = [key for key in self._slots if key not in self._kept and self._arm_of(key) in self.arms]
        return [] if self.budget.refusal() else missing

    def _to_grade(self) -> list[TrialKey]:
        return [key for key in self._kept if any(self._trials[s].awaits_grade for s in self._slots[key])]

    def arms_to_run(self) -> list[Arm]:
        return [self.arms[arm] for arm in sorted(set(map(self._arm_of, self._to_run())))]

    def _refusal(self) -> str | None:
        if self._outages_in_a_row >= _MOST_OUTAGES:
            return f"The study stopped, because the server failed {_MOST_OUTAGES} trials in a row."
        return self.budget.refusal()

    def study(self, stopped: str | None = None) -> Study:
        return Study(
            self.design,
            self.criteria,
            dict(self._trials),
            self.planned_criteria,
            stopped or self._refusal(),
            dict(self._outages),
            frozenset(self._fresh),
            self._paid,
        )

    async def go(self, caller_thread: CallerThread) -> None:
        to_grade, to_run = deque(self._to_grade()), deque(self._to_run())
        errors: list[Exception] = []

        async def lane() -> None:
            try:
                while to_grade and not errors:
                    await self._grade(to_grade.popleft(), None, caller_thread)
                while to_run and not errors and not self._refusal():
                    await self._run(to_run.popleft(), caller_thread)
                    if self.progress and self.progress.is_due():
                        await caller_thread.run(self._paint)
            except Interrupted:
                raise
            except Exception as error:  # The trials under way are paid for, so they finish first.
                errors.append(error)

        lanes = [
            asyncio.create_task(lane()) for _ in range(min(self.concurrency, len(to_grade) + len(to_run)))
        ]
        try:
            await asyncio.gather(*lanes)
        finally:
            for task in lanes:
                task.cancel()
        if errors:
            raise errors[0]

    def _paint(self) -> None:
        assert self.progress is not None
        self.progress.paint(self.study)

    async def _run(self, key: TrialKey, caller_thread: CallerThread) -> None:
        slots = self._slots[key]
        case, arm = self.cases[slots[0].case], self.arms[slots[0].arm]
        if self.executor:
            record, notes, tool_calls = await self.executor.run(slots[0].arm, case)
        else:
            finished = await run_trial(arm, case.prompt, case.faults, self.find_result, caller_thread)
            record, notes, tool_calls = finished
        self._pay(notes.summary.usage, notes.summary.responded, tool_calls)
        self.budget.charge_trial(key, notes.summary, arm.spec.scripted)
        if record.error and record.error.transient:
            self._outages |= dict.fromkeys(slots, record.error.message)
            self._outages_in_a_row += 1
            return
        self._outages_in_a_row = 0

        def keep() -> None:
            try:
                self._kept[key] = self.storage.keep(key, record, notes)
            finally:  # A full disk stops the study, but the report still has the trial that was paid for.
                if key not in self._kept:
                    self._kept[key] = KeptTrial(notes, held(saved_form(record)))
                self._fresh.update(slots)
                self._measure(key)

        # It is kept before it is graded, since a grader can hang or be interrupted.
        await asyncio.to_thread(keep)
        if any(self._trials[slot].awaits_grade for slot in slots):
            await self._grade(key, record, caller_thread)

    def _pay(self, usage: Usage, responded: bool, tool_calls: int = 0) -> None:
        self._paid += Paid(usage.requests, tool_calls, usage.cost if responded else 0)

    async def _grade(self, key: TrialKey, record: Record | None, caller_thread: CallerThread) -> None:
        """A function grades again in every call. Only a judge's verdicts stand."""
        kept = self._kept[key]
        record = record or kept.record()
        own, grades = _TrialVerdicts(kept.notes.verdicts, self._verdicts), dict(kept.notes.grades)
        verdicts, run = Verdicts(own), Run(record)
        if schema := record.setup.output_schema:  # A grader then gets `run.value` as the user's own class.
            run._context = Context(
                output_type=next((t for t in self._output_types if t.schema == schema), None)
            )
        for number, slot in enumerate(self._slots[key]):
            if self._trials[slot].awaits_grade:
                expect = self.cases[slot.case].expect
                async with self._answers[
                    key.case, record.answer
                ]:  # Two arms with one answer get one verdict.
                    by_code = grades[str(number)] = await grade(expect, record, caller_thread, verdicts, run)
                self._trials[slot] = measure(self.design, slot, kept, expect, by_code)
        for usage in verdicts.paid:
            self._pay(usage, responded=usage.total_tokens is not None)
            self.budget.charge(usage, should_report=usage.total_tokens is not None)
        notes = dataclasses.replace(kept.notes, verdicts=dict(own), grades=grades)
        if notes != kept.notes:
            await asyncio.to_thread(self.storage.annotate, key, kept, KeptTrial(notes, kept.record))


class _TrialVerdicts(dict[str, str]):
    """These are the verdicts on one trial. It borrows from, and lends to, the study's other trials."""

    def __init__(self, own: Mapping[str, str], shared: dict[str, str]) -> None:
        super().__init__(own)
        self._shared = shared

    def get(self, key: str, default: None = None) -> str | None:  # type: ignore[override]
        if key not in self and key in self._shared:
            self[key] = self._shared[key]
        return super().get(key)

    def __setitem__(self, key: str, verdict: str) -> None:
        super().__setitem__(key, verdict)
        self._shared[key] = verdict


def slots_by_key(design: Design, arm_ids: Sequence[str]) -> dict[TrialKey, list[Slot]]:
    """Two cases of an evaluation that differ only in what they expect share their trials."""
    slots: dict[TrialKey, list[Slot]] = {}
    for slot in design.slots():
        slots.setdefault(TrialKey(arm_ids[slot.arm], design.case_keys[slot.case], slot.repeat), []).append(
            slot
        )
    return slots
