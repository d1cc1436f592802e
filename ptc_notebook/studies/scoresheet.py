"""Hold the trials that count in a study, grade them, and add up what they cost."""

from __future__ import annotations

import asyncio
import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Usage
from ptc_notebook.studies.budget import Budget
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.graders import AnswerGrader, Grade, grade
from ptc_notebook.studies.grading.judge import Verdicts
from ptc_notebook.studies.storage.base import Shared, Storage
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.context import TrialContext
from ptc_notebook.studies.trials.design import Design, Slot
from ptc_notebook.studies.trials.functions import Function, functions_in, run_functions, with_grades
from ptc_notebook.studies.trials.trial import KeptTrial, Notes, Trial, TrialKey, measure
from ptc_notebook.studies.trials.workers import Job
from ptc_notebook.studies.verdict.pairing import Paid
from ptc_notebook.studies.versions.tool_source import digest_of
from ptc_notebook.tools.threads import CallerThread

_STATE_IS_GONE = Grade(
    None,
    "This grading function never saw the trial, and the world that the trial left is gone. Run it again with "
    'reuse="none". With `setup=`, a new `expect` is graded for free.',
)


def slots_by_key(design: Design, slots: Iterable[Slot], arm_ids: Sequence[str]) -> dict[TrialKey, list[Slot]]:
    """Group slots by their trial. Cases of an evaluation that differ only in what they expect share one."""
    found: dict[TrialKey, list[Slot]] = {}
    for slot in slots:
        found.setdefault(TrialKey(arm_ids[slot.arm], design.case_keys[slot.case], slot.repeat), []).append(
            slot
        )
    return found


class Scoresheet:
    """The trials of one study, as far as it has come.

    Attributes:
        slots: The places of each key that the study has looked at.
        kept: The trial that counts, for each key that has one.
        outages: Why a slot has no trial, where that is an outage.
    """

    def __init__(
        self, design: Design, cases: Sequence[Case], arms: Mapping[int, Arm], storage: Storage, budget: Budget
    ) -> None:
        self.design, self.cases, self.arms, self.storage, self.budget = design, cases, arms, storage, budget
        self.arm_ids = storage.arm_ids(design.arms)
        self.slots: dict[TrialKey, list[Slot]] = {}
        self.kept: dict[TrialKey, KeptTrial] = {}
        self.trials: dict[Slot, Trial] = {}
        self.outages: dict[Slot, str] = {}
        self.paid = Paid()
        self.verdicts: dict[str, str] = {}
        self._by_answer = AnswerGrader(case.expect for case in cases)
        self._answers: defaultdict[tuple[str, str | None], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._digests: dict[int, str] = {}
        self._unsaved: dict[TrialKey, Shared] = {}

    def arm_of(self, key: TrialKey) -> int:
        return self.slots[key][0].arm

    def job(self, key: TrialKey, with_functions: bool = False) -> Job:
        case, arm, repeat = self.slots[key][0]
        return Job(arm, self.cases[case], repeat, self._functions(self.slots[key]) if with_functions else ())

    def _functions(self, slots: Iterable[Slot]) -> tuple[Function, ...]:
        return tuple(function for slot in slots for function in functions_in(self.cases[slot.case].expect))

    def _digest(self, function: Function) -> str:
        if id(function) not in self._digests:
            self._digests[id(function)] = digest_of(function)
        return self._digests[id(function)]

    def measure(self, slot: Slot, kept: KeptTrial, by_code: Grade | None = None) -> Trial:
        return measure(self.design, slot, kept, self.cases[slot.case].expect, by_code, self._by_answer)

    def lacks_grades(self, key: TrialKey, kept: KeptTrial, or_failed: bool = False) -> bool:
        """Say whether a grading function needs to see a trial that it has not graded, or failed to."""
        waiting = (slot for slot in self.slots[key] if self.measure(slot, kept).awaits_grade)
        known = (kept.notes.by_function.get(self._digest(function)) for function in self._functions(waiting))
        return any(each is None or (or_failed and each.error) for each in known)

    def place(self, key: TrialKey, kept: KeptTrial) -> None:
        """Count a trial, graded as far as that takes no code."""
        self.kept[key] = kept
        for slot in self.slots[key]:
            self.trials[slot] = self.measure(slot, kept)
            self.outages.pop(slot, None)

    def withdraw(self, key: TrialKey, outage: str) -> None:
        self.kept.pop(key, None)
        for slot in self.slots[key]:
            self.trials.pop(slot, None)
            self.outages[slot] = outage

    async def enter(
        self,
        key: TrialKey,
        kept: KeptTrial,
        thread: CallerThread,
        *,
        record: Record | None = None,
        grades: Sequence[Grade] | None = None,
        is_frozen: bool = False,
    ) -> None:
        """Count a trial and grade it. Python graders run on every evaluation. Model grades are cached.

        Args:
            grades: What its functions gave inside its state.
            is_frozen: Its world is gone, so a function's grade is the one that it got then.
        """
        self.place(key, kept)
        waiting = [slot for slot in self.slots[key] if self.trials[slot].awaits_grade]
        if not (waiting or grades):
            return
        record, notes = record or kept.record(), kept.notes
        functions = self._functions(self.slots[key] if grades else waiting)
        if is_frozen:
            given = [notes.by_function.get(self._digest(function)) for function in functions]
        else:
            given = list(
                grades or [g for slot in waiting for g in await self._run_functions(slot, record, thread)]
            )
        known = {id(function): each for function, each in zip(functions, given, strict=True) if each}
        by_function = {self._digest(f): known[id(f)] for f in functions if id(f) in known}
        by_function |= {code: each for code, each in notes.by_function.items() if not each.error}
        own, last = _TrialVerdicts(notes.verdicts, self.verdicts), dict(notes.grades)
        verdicts = Verdicts(own)
        for slot in waiting:
            number, expect = str(self.slots[key].index(slot)), self.cases[slot.case].expect
            if all(id(function) in known for function in functions_in(expect)):
                async with self._answers[
                    key.case, record.answer
                ]:  # Two arms with one answer get one verdict.
                    last[number] = await grade(with_grades(expect, known), record, thread, verdicts)
            elif notes.by_function or number not in last:  # An older folder has only the last grade.
                last[number] = _STATE_IS_GONE
            self.trials[slot] = self.measure(slot, kept, last[number])
        for usage in verdicts.paid:
            self.pay(usage, responded=usage.total_tokens is not None)
            self.budget.charge(usage, should_report=usage.total_tokens is not None)
        self.annotate(
            key, kept, dataclasses.replace(notes, verdicts=dict(own), grades=last, by_function=by_function)
        )
        if verdicts.paid:
            await self.save()

    async def _run_functions(self, slot: Slot, record: Record, thread: CallerThread) -> list[Grade]:
        arm = self.arms[slot.arm]
        output_type = arm.options.get("output_type")
        with TrialContext(self.cases[slot.case], arm.spec.name, slot.repeat + 1).as_current():
            return await run_functions(self._functions([slot]), record, output_type, thread)

    def annotate(self, key: TrialKey, kept: KeptTrial, notes: Notes) -> None:
        """Give a trial new notes, which `save` then keeps."""
        if notes != kept.notes:
            self._unsaved[key] = key, kept, notes
        if key in self.kept and self.kept[key].id == kept.id:
            self.kept[key] = dataclasses.replace(kept, notes=notes)

    async def save(self) -> None:
        if self._unsaved:
            batch, self._unsaved = list(self._unsaved.values()), {}
            await asyncio.to_thread(self.storage.share, batch)

    def pay(self, usage: Usage, responded: bool, tool_calls: int = 0) -> None:
        self.paid += Paid(usage.requests, tool_calls, usage.cost if responded else 0)


class _TrialVerdicts(dict[str, str]):
    """The verdicts on one trial, which it borrows from, and lends to, the study's other trials."""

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
