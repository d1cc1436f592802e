"""Fill a study's slots: check the trials that it has, run those that it lacks, and keep each as it ends."""

from __future__ import annotations

import asyncio
import dataclasses
import importlib
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from ptc_notebook.api.preparing import prepare_run
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.models.prices import estimate
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import count
from ptc_notebook.record.usage import Tokens
from ptc_notebook.sandbox import pool
from ptc_notebook.studies.keeping import MOST_OUTAGES, KeptTrials
from ptc_notebook.studies.scoresheet import Scoresheet, slots_by_key
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.options import StudyOptions
from ptc_notebook.studies.trials.running import FinishedTrial, run_trial
from ptc_notebook.studies.trials.trial import KeptTrial, TrialKey, held, saved_form
from ptc_notebook.studies.trials.workers import Bench, Workers
from ptc_notebook.studies.verdict.figures import amount
from ptc_notebook.tools.threads import CallerThread, Interrupted

MOST_STALE_UNASKED = 100


class TrialRunner:
    """Fills the slots of one study.

    Attributes:
        fresh: The slots whose trials ran in this call.
        checking: While kept trials are being checked, how many are done and how many there are.
        on_step: Awaited after each check and each trial.
        before_running: Called once it is known that a trial will run.
    """

    def __init__(self, sheet: Scoresheet, options: StudyOptions) -> None:
        self.sheet, self._options = sheet, options
        find = sheet.storage.result if options.reuse == "all" else None
        self.workers = Workers(Bench(sheet.arms, options.setup, find), options.executor)
        self.kept = KeptTrials(sheet, self.workers, options)
        self.fresh: set[Slot] = set()
        self.checking: tuple[int, int] | None = None
        self.on_step: Callable[[CallerThread], Awaitable[None]] | None = None
        self.before_running: Callable[[], object] = lambda: None
        self._waiting: list[TrialKey] = []
        self._ready: set[int] = set()
        self._cut_off: dict[TrialKey, tuple[KeptTrial, FinishedTrial]] = {}
        self._outages_in_a_row = 0
        self._too_many_stale: str | None = None

    def add(self, slots: Iterable[Slot], *, retry: bool = False) -> list[TrialKey]:
        """Take on the slots that are new to the study, or with `retry` still empty. Return their keys."""
        sheet = self.sheet
        found = slots_by_key(sheet.design, slots, sheet.arm_ids)
        new = [key for key in found if key not in (sheet.kept if retry else sheet.slots)]
        sheet.slots |= {key: found[key] for key in new}
        self.kept.load(new)
        self._waiting += new
        return new

    @property
    def stopped(self) -> str | None:
        """Why trials did not start."""
        return self._refusal() or self._too_many_stale

    def _refusal(self) -> str | None:
        if self._outages_in_a_row >= MOST_OUTAGES:
            return f"The study stopped, because an outage failed {MOST_OUTAGES} trials in a row."
        return self.sheet.budget.refusal()

    async def settle(self, thread: CallerThread, may_write: Collection[str] | None = None) -> None:
        """Fill the slots that were added. With `may_write`, a new trial runs no other tool that writes."""
        sheet, kept = self.sheet, self.kept
        keys, self._waiting = sorted(self._waiting, key=lambda k: sheet.design.turn_of(sheet.slots[k][0])), []
        to_check = [key for key in keys if kept.candidate(key)]

        async def check(key: TrialKey) -> None:
            await kept.vet(key, thread)
            self.checking = self.checking and (self.checking[0] + 1, len(to_check))

        try:
            self.checking = (0, len(to_check)) if to_check and not self._options.trusts else None
            await self._in_lanes(check, to_check, thread, lambda: None)
            self.checking = None
            await kept.conclude(thread)
            to_run = list(kept.to_run(keys))
            if to_run and not self._refusal():
                to_run = await thread.run(lambda: self._prepare(self._within_reason(to_run)))
            await self._in_lanes(lambda key: self._run(key, thread, may_write), to_run, thread, self._refusal)
            await self._blame(thread)
        finally:
            self.checking = None
            await sheet.save()

    def _within_reason(self, keys: list[TrialKey]) -> list[TrialKey]:
        """Leave out the stale trials if there are too many to pay for unasked."""
        stale = [kept for key in keys if key in self.kept.stale and (kept := self.kept.candidate(key))]
        if len(stale) <= MOST_STALE_UNASKED or self.sheet.budget.limits:
            return keys
        used = [kept.notes.summary.usage for kept in stale]
        tokens, cost = (sum(getattr(usage, part) or 0 for usage in used) for part in ("total_tokens", "cost"))
        requests = sum(usage.requests for usage in used)
        parts = [count(requests, "request"), *[count(tokens, "token")] * bool(tokens)]
        parts += [amount(cost, "cost")] * bool(cost)
        measure, most = ("total_tokens", tokens) if tokens else ("requests", requests)
        self._too_many_stale = (
            f"{count(len(stale), 'trial')} are stale, and more than {MOST_STALE_UNASKED} run only under a "
            f"budget. They took about {', '.join(parts)}. A budget counts the trials that stand too: "
            f'pass `budget={{"{measure}": {self._budget_for(most, keys)}}}`.'
        )
        return [key for key in keys if key not in self.kept.stale]

    def _budget_for(self, of_stale: float, keys: list[TrialKey]) -> int:
        """Suggest a round budget that covers the whole study, going by what the stale trials took."""
        trials = len(self.sheet.kept) + len(keys)
        return int(float(f"{1.5 * of_stale * trials / len(self.kept.stale):.2g}"))

    def _prepare(self, keys: list[TrialKey]) -> list[TrialKey]:
        for arm in sorted({self.sheet.arm_of(key) for key in keys}, reverse=True):
            try:
                self.get_ready(arm)
            except ConfigError as error:
                if arm in self.sheet.design.live_arms:
                    raise
                self.kept.baseline_refusal = (
                    f"{self.sheet.design.arms[arm].name} cannot be run again. {error}"
                )
                keys = list(self.kept.to_run(keys))
        if keys:
            self.before_running()
        return keys

    def get_ready(self, position: int) -> None:
        """Check an arm's key, and load what a first run would, or that second would count as its latency."""
        arm, case = self.sheet.arms[position], self.sheet.cases[0]
        if position in self._ready or self.workers.executor:  # A worker may have a key that we have not.
            return
        prepare_run(case.prompt, **arm.options, user=case.user)
        self._ready.add(position)
        if arm.spec.route == "local":
            pool.warm_up()
        if isinstance(arm.options["model"], OpenAIModel):
            importlib.import_module("openai.resources")
        if not arm.spec.scripted:
            estimate(arm.spec.model, Tokens(input_tokens=1, output_tokens=1), None)

    async def _in_lanes(
        self,
        work: Callable[[TrialKey], Awaitable[None]],
        keys: Sequence[TrialKey],
        thread: CallerThread,
        must_stop: Callable[[], object],
    ) -> None:
        left, errors = deque(keys), list[Exception]()

        async def lane() -> None:
            try:
                while left and not errors and not must_stop():
                    await work(left.popleft())
                    await (self.on_step(thread) if self.on_step else asyncio.sleep(0))
            except Interrupted:
                raise
            except Exception as error:  # The trials under way are paid for, so they finish first.
                errors.append(error)

        lanes = [asyncio.create_task(lane()) for _ in range(min(self._options.lanes, len(keys)))]
        try:
            await asyncio.gather(*lanes)
        except BaseException:
            for task in lanes:
                if not task.cancelling():  # A second cancellation would cut an async teardown short.
                    task.cancel()
            await asyncio.wait(lanes)
            raise
        if errors:
            raise errors[0]

    async def _run(self, key: TrialKey, thread: CallerThread, may_write: Collection[str] | None) -> None:
        sheet, has_state = self.sheet, self._options.setup is not None
        done = await self.workers.do(run_trial, thread, sheet.job(key, has_state), may_write)
        run_for = sheet.arm_ids[-1] if self.kept.is_baseline(key) else None
        record, notes = (
            done.record,
            dataclasses.replace(done.notes, sitting=self.kept.sitting, run_for=run_for),
        )
        sheet.pay(notes.summary.usage, notes.summary.responded, done.tool_calls)
        if user := notes.summary.user_usage:
            sheet.pay(user, responded=user.total_tokens is not None)
        sheet.budget.charge_trial(key, notes.summary, sheet.arms[sheet.arm_of(key)].spec.scripted)
        was_refused = record.error is not None and record.error.transient
        has_no_answer = notes.outage is not None and (was_refused or not notes.summary.responded)

        def keep() -> KeptTrial:
            kept = None
            try:
                return (kept := sheet.storage.keep(key, record, notes))
            finally:  # A full disk stops the study, but the report still has the trial that was paid for.
                if notes.outage is None:
                    sheet.place(key, kept or KeptTrial(notes, held(saved_form(record)), record.id))
                self.fresh.update(sheet.slots[key])

        # It is kept before it is graded, since a grader can hang or be interrupted.
        kept = await asyncio.to_thread(keep)
        reached = (call for call in kept.made_calls() if call.ran and call.id not in notes.unreached)
        self.kept.reader.note_answered(reached)
        if notes.outage and self.kept.is_baseline(key) and self.kept.give_up(key, kept):
            return None
        if not has_no_answer:
            await sheet.enter(key, kept, thread, record=record, grades=done.grades)
        if notes.outage and (
            has_no_answer or not all(sheet.trials[s].grade.correct for s in sheet.slots[key])
        ):
            self._outages_in_a_row += 1
            if not has_no_answer:
                self._cut_off[key] = sheet.kept[key], done
            return sheet.withdraw(key, notes.outage)
        self._outages_in_a_row = 0
        self.kept.note_new(key, kept)
        # One that is right in spite of an outage has recovered from it.
        sheet.annotate(key, sheet.kept[key], dataclasses.replace(sheet.kept[key].notes, outage=None))
        if done.grades or notes.outage or sheet.kept[key].notes.by_function:
            await sheet.save()
        return None

    async def _blame(self, thread: CallerThread) -> None:
        """Count as wrong the trials whose outage has turned out to be the set-up's doing."""
        sheet, cut_off, self._cut_off = self.sheet, self._cut_off, {}
        trials = {key: kept for key, (kept, _) in cut_off.items()}
        for key in self.kept.blamed_on_the_setup(trials) if trials else ():
            kept, done = cut_off[key]
            await sheet.enter(
                key, kept, thread, record=done.record, grades=done.grades, is_frozen=not done.grades
            )
            sheet.annotate(key, kept, dataclasses.replace(sheet.kept[key].notes, outage=None))
