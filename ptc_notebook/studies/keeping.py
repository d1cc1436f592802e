"""Decide which kept trials count in a study, and which trials are left to run.

    kept trial --check--> stands      It counts. A version that differs only in tools' bodies takes it over.
                          stale       It runs again, and is superseded. A baseline that cannot run again
                                      leaves its case not comparable.
                          unchecked   It counts, with the grade that it got, and no `adopt` rests on it.
                          outage      It is missing for now, and nothing replaces it.

A trial that itself met an outage is kept too, so that the next study knows it is owed, and how it failed.
"""

from __future__ import annotations

import dataclasses
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ptc_notebook.studies.scoresheet import Scoresheet
from ptc_notebook.studies.trials.checks import TRUST, Checker, Finding, why_unchecked
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.made import MadeCall
from ptc_notebook.studies.trials.options import StudyOptions
from ptc_notebook.studies.trials.reads import Reader
from ptc_notebook.studies.trials.replays import Replayer, not_allowed
from ptc_notebook.studies.trials.trial import KeptTrial, TrialKey
from ptc_notebook.studies.trials.workers import Workers
from ptc_notebook.studies.trials.world import Difference, News, World
from ptc_notebook.studies.verdict.pairing import Tally
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.tools.threads import CallerThread

MOST_OUTAGES = 20
"""After so many in a row a study stops, since the rest would fail too."""


class KeptTrials:
    """The kept trials of one study, and what their checks found.

    Attributes:
        history: Every trial that each key had when the study first looked at it, oldest first.
        stale: The keys whose kept trial no longer stands.
        sitting: With `reuse="none"`, the mark of the trials that this study runs.
        not_before: The time before which a key's kept trials do not count.
    """

    def __init__(self, sheet: Scoresheet, workers: Workers, options: StudyOptions) -> None:
        self._sheet, self._options, self.reader = sheet, options, Reader(workers)
        self._has_state = options.setup is not None
        self._checker = (
            Replayer(workers, self.reader, options.allow_writes)
            if self._has_state
            else Checker(workers, self.reader)
        )
        design = sheet.design
        self._has_baseline = design.evaluation is not None and design.last > 0
        is_twin = self._has_baseline and design.arms[0].request_key == design.arms[1].request_key
        self.can_take_over = is_twin and options.reuse == "checked"
        self.baseline_refusal = sheet.arms[0].refusal
        self.history: dict[TrialKey, list[KeptTrial]] = {}
        self.stale: set[TrialKey] = set()
        self.sitting: str | None = None
        self.not_before: dict[TrialKey, float] = {}
        self._of_baseline: defaultdict[str, list[KeptTrial]] = defaultdict(list)
        self._findings: dict[TrialKey, Finding] = {}
        self._owed: set[TrialKey] = set()
        self._not_comparable: dict[int, str] = {}
        self._taken_over: list[tuple[TrialKey, KeptTrial, Finding]] = []
        self._unchecked_new: dict[int, str] = {}
        self._taken = 0

    def is_baseline(self, key: TrialKey) -> bool:
        return self._has_baseline and self._sheet.arm_of(key) == 0

    def load(self, keys: Sequence[TrialKey]) -> None:
        """Read the history of keys that the study has not yet looked at."""
        found = self._sheet.storage.history(keys)
        self.history |= found
        for key, trials in found.items():
            for kept in trials:
                self._sheet.verdicts |= kept.notes.verdicts
                if kept.notes.used_state and isinstance(self._checker, Replayer):
                    self._checker.is_state_used = True
            if self.is_baseline(key):
                self._of_baseline[key.case] += trials
                self._owed.add(key)
        if self._options.reuse == "none" and self.sitting is None:
            self.sitting = self._choose_sitting(keys)

    def _choose_sitting(self, keys: Sequence[TrialKey]) -> str:
        """Go on with the last sitting of this very study if it was cut short, and else begin a new one."""
        design = self._sheet.design
        study = digest([self._sheet.arm_ids, design.case_keys, self._options.repeats, design.only is None])
        own = [t for ts in self.history.values() for t in ts if (t.notes.sitting or "").startswith(study)]
        last = max(own, key=lambda kept: kept.notes.summary.created).notes.sitting if own else None
        wanted = (
            k for k in keys if not self.is_baseline(k) or (k in self.history and not self._cannot_run(k))
        )
        if last and not all(self._newest(key, last) for key in wanted):
            return last
        return f"{study}:{secrets.token_hex(4)}"

    def _newest(self, key: TrialKey, sitting: str | None = None) -> KeptTrial | None:
        trials = (kept for kept in reversed(self.history.get(key, ())) if not kept.notes.outage)
        return next((kept for kept in trials if sitting in (None, kept.notes.sitting)), None)

    def candidate(self, key: TrialKey) -> KeptTrial | None:
        """Return the kept trial that counts if it stands."""
        if key not in self.history:
            return None
        cannot_join = self.sitting and self.is_baseline(key) and self._cannot_run(key)
        kept = self._newest(key, None if cannot_join else self.sitting)
        if kept is None or kept.notes.summary.created < self.not_before.get(key, 0):
            return None
        return None if self._must_fail_again(key, kept) and not self._cannot_run(key) else kept

    def _must_fail_again(self, key: TrialKey, kept: KeptTrial) -> bool:
        """Say whether a baseline's trial failed in a way that no check sees, before this version was tried.

        Servers word their own troubles in many ways, and a service that was slow may be quick today.
        """
        summary, version = kept.notes.summary, self._sheet.arm_ids[-1]
        if self._options.trusts or not self.is_baseline(key) or (summary.responded and not summary.outwaited):
            return False
        return not any(each.notes.run_for == version and not each.notes.outage for each in self.history[key])

    async def vet(self, key: TrialKey, thread: CallerThread) -> None:
        """Check a key's kept trial, and count it unless it is stale or the check meets an outage."""
        sheet, kept = self._sheet, self.candidate(key)
        assert kept is not None
        if self._options.trusts and not (self._has_state and sheet.lacks_grades(key, kept, or_failed=True)):
            await self._count(key, kept, thread, None, self._has_state)
            return
        if self._must_fail_again(key, kept):
            cause = "reached its time limit" if kept.notes.summary.outwaited else "was refused"
            found = Finding("unchecked", f"{sheet.arms[0].spec.name} {cause}, which no check sees. {TRUST}")
        else:
            found = await self._checker.check(sheet.job(key, self._has_state), kept, thread)
        is_frozen = found.grades is None if self._has_state else found.kind == "unchecked"
        if found.kind == "stands" and is_frozen and not found.edited and sheet.lacks_grades(key, kept):
            found = Finding("stale")  # Its state cannot be rebuilt, and a new function must see one.
        self._findings[key] = found
        if found.kind == "stale":
            self.stale.add(key)
        elif found.kind == "outage":
            sheet.withdraw(key, found.why)
        else:
            if kept.notes.unreached_in_check:
                sheet.annotate(key, kept, notes := dataclasses.replace(kept.notes, unreached_in_check=()))
                kept = dataclasses.replace(kept, notes=notes)
            if self.can_take_over and self.is_baseline(key) and found.holds_today and self._is_seen(kept):
                self._taken_over.append((key._replace(arm=sheet.arm_ids[1]), kept, found))
            # A state that an edited tool built is not the baseline's.
            is_frozen = is_frozen or (self._has_state and bool(found.edited))
            await self._count(key, kept, thread, None if is_frozen else found, is_frozen)

    def _is_seen(self, kept: KeptTrial) -> bool:
        """Say whether a check sees all that an edit does to a trial. It skips the calls that were held."""
        arm, notes = self._sheet.arms[0], kept.notes
        if not (edited := arm.edited.intersection(notes.summary.tools_called)):
            return True
        made = {call.id for call in kept.made_calls()} | {*notes.faulted, *notes.unreached}
        return len(made) >= notes.summary.calls or all(
            call.id in made for call in kept.record().calls if call.tool in edited and call.reason
        )

    async def _count(
        self, key: TrialKey, kept: KeptTrial, thread: CallerThread, found: Finding | None, is_frozen: bool
    ) -> None:
        sheet = self._sheet
        self._owed.discard(key)
        if not self.is_baseline(key) or sheet.design.auto or kept.notes.run_for == sheet.arm_ids[-1]:
            sheet.budget.charge_trial(key, kept.notes.summary, sheet.design.arms[sheet.arm_of(key)].scripted)
        await sheet.enter(key, kept, thread, grades=found.grades if found else None, is_frozen=is_frozen)

    async def conclude(self, thread: CallerThread) -> None:
        """Draw the conclusions that need every check: trials to take over, and outages that are none."""
        sheet, now, batch, findings = self._sheet, time.time(), [], []
        for key, kept, found in self._taken_over:
            if key in sheet.slots and key not in sheet.kept:
                by_function = {} if found.grades else kept.notes.by_function
                batch.append(
                    (key, kept, dataclasses.replace(kept.notes, kept_at=now, by_function=by_function))
                )
                findings.append(found)
        self._taken_over = []
        self._taken += len(batch)
        for (key, *_), kept, found in zip(
            batch, sheet.storage.share(batch) if batch else (), findings, strict=True
        ):
            self.stale.discard(key)
            self._findings.pop(key, None)
            await self._count(key, kept, thread, found, self._has_state and found.grades is None)
        for key, found in list(self._findings.items()):
            if found.unreached and self.reader.fail_alone(found.unreached):
                self._doubt(key, tuple(call.id for call in found.unreached))

    def _doubt(self, key: TrialKey, unreached: tuple[str, ...]) -> None:
        """Note that a check's calls failed while their tool was up. The second time, the trial is stale."""
        kept = self.candidate(key)
        assert kept is not None
        if kept.notes.unreached_in_check == unreached:
            self.stale.add(key)
            self._findings[key] = Finding("stale")
        else:
            self._sheet.annotate(key, kept, dataclasses.replace(kept.notes, unreached_in_check=unreached))
            self._findings[key] = Finding("outage", self._findings[key].why)

    def note_new(self, key: TrialKey, kept: KeptTrial) -> None:
        """Note a new trial that no check could confirm, so that its verdict is the same when run again."""
        if self._options.reuse == "checked" and not (self._has_state and self._options.allow_writes):
            arm, used_state = self._sheet.arms[self._sheet.arm_of(key)], kept.notes.used_state
            for call in (call for call in kept.made_calls() if call.ran and not arm.is_recorded(call.tool)):
                if (why := why_unchecked(arm, call)) and (used_state is None or call.id in used_state):
                    why = why if used_state is None else not_allowed(call)
                    self._unchecked_new |= {slot.case: why for slot in self._sheet.slots[key]}
                    return

    def blamed_on_the_setup(self, trials: dict[TrialKey, KeptTrial]) -> list[TrialKey]:
        """Pick the trials whose calls failed so in an earlier study too, while their tools were up."""
        key_of = self.reader.key_of
        earlier = {
            key_of(call) for kept in self.history.values() for each in kept for call in _unreached(each)
        }
        lost = {key: _unreached(kept) for key, kept in trials.items()}
        again = (key for key, calls in lost.items() if calls and earlier.issuperset(map(key_of, calls)))
        return [key for key in again if self.reader.fail_alone(lost[key])]

    def to_run(self, keys: Iterable[TrialKey]) -> Iterator[TrialKey]:
        """Yield the keys that need a new trial. A baseline runs the cases that it was given, if it can."""
        sheet = self._sheet
        outages = sum(trials[-1].notes.outage is not None for trials in self._of_baseline.values())
        takes_every_case = sheet.design.auto or outages >= MOST_OUTAGES  # It was stopped before the rest.
        for key in keys:
            if key in sheet.kept or (key in self._findings and self._findings[key].kind == "outage"):
                continue
            if not self.is_baseline(key):
                yield key
            elif (key.case in self._of_baseline or takes_every_case) and not self.give_up(key):
                self._owed.add(key)
                yield key

    def give_up(self, key: TrialKey, latest: KeptTrial | None = None) -> bool:
        """Say whether the baseline cannot run a trial. If it had to, its case is then not comparable."""
        if latest is not None:
            self._of_baseline[key.case].append(latest)
        if why := self._cannot_run(key):
            self._owed.discard(key)
            if key in self.history:
                self._not_comparable |= {slot.case: why for slot in self._sheet.slots[key]}
        return why is not None

    @property
    def can_repeat(self) -> bool:
        """Whether every arm could run more repeats of some case."""
        keys = [key for key in self._sheet.slots if self.is_baseline(key)]
        return not keys or not all(map(self._cannot_run, keys))

    def _cannot_run(self, key: TrialKey) -> str | None:
        arm, trials = self._sheet.arms[0], self._of_baseline.get(key.case, ())
        if self.baseline_refusal:
            return self.baseline_refusal
        for tool in sorted(
            arm.edited.intersection(t for kept in trials for t in kept.notes.summary.tools_called)
        ):
            return f"{arm.spec.name} cannot be run again: the code that {tool} had then is gone."
        if self._options.reuse == "checked" and not self._has_state:
            for call in (call for kept in trials for call in kept.made_calls() if call.ran):
                if arm.effect_of(call.tool) != "read" and not arm.is_recorded(call.tool):
                    return f'{call.tool} may write, so {arm.spec.name} runs again only with reuse="none".'
        return None

    def world(self) -> World:
        sheet, found = self._sheet, self._findings
        unchecked = {s.case: f.why for k, f in found.items() if f.kind == "unchecked" for s in sheet.slots[k]}
        unchecked |= self._unchecked_new
        return World(
            trusted=self._options.trusts,
            edited=_summed({key: each.edited for key, each in found.items()}),
            unchecked=dict(sorted(unchecked.items())) if sheet.design.evaluation else {},
            not_comparable=dict(sorted(self._not_comparable.items())),
            owed=self._slots_of(self._owed - sheet.kept.keys()),
        )

    def news(self, teardown_error: str | None) -> News:
        return News(
            changed=_summed({key: each.changed for key, each in self._findings.items()}),
            stale=self._slots_of(self.stale),
            volatile=tuple(sorted(self._checker.volatile)),
            checked=len(self._findings),
            taken_over=self._taken,
            teardown_error=teardown_error,
        )

    def _slots_of(self, keys: Iterable[TrialKey]) -> tuple[Slot, ...]:
        return tuple(sorted(slot for key in keys for slot in self._sheet.slots[key]))

    def first_grades(self, arm: int) -> dict[int, Tally]:
        """Tally the first trials of the cases in which one has been superseded, or no longer counts."""
        sheet, grades, superseded = self._sheet, defaultdict[int, list[bool | None]](list), set[int]()
        own = {key: trials for key, trials in self.history.items() if sheet.arm_of(key) == arm}
        for key, trials in own.items():
            if first := next((kept for kept in trials if not kept.notes.outage), None):
                is_current = key in sheet.kept and sheet.kept[key].id == first.id
                for number, slot in enumerate(sheet.slots[key]):
                    by_code = first.notes.grades.get(str(number))
                    trial = sheet.trials[slot] if is_current else sheet.measure(slot, first, by_code)
                    grades[slot.case] += [trial.grade.correct] * (trial.grade.correct is not None)
                    superseded |= set() if is_current else {slot.case}
        return {case: Tally(sum(map(bool, grades[case])), len(grades[case])) for case in sorted(superseded)}


def _unreached(kept: KeptTrial) -> list[MadeCall]:
    ids = {*kept.notes.unreached, *kept.notes.unreached_in_check}
    return [call for call in kept.made_calls() if call.id in ids] if ids else []


def _summed(differences: dict[TrialKey, Sequence[Difference]]) -> tuple[Difference, ...]:
    """Give one difference for each field, with the count of its cases, the commonest first."""
    examples, cases = dict[str, Difference](), defaultdict[str, set[str]](set)
    for key in sorted(key for key, found in differences.items() if found):
        for each in differences[key]:
            examples.setdefault(each.name, each)
            cases[each.name].add(key.case)
    counted = (dataclasses.replace(each, cases=len(cases[name])) for name, each in examples.items())
    return tuple(sorted(counted, key=lambda each: (-each.cases, each.name)))
