"""Adapt studies to `gepa`, which searches. It is given the search cases, and never a held-out one.

Every request is a trial of a study, a reflection too, so each is budgeted, kept, and paid for once. `gepa` is
deterministic under its seed, so a search that is started again retraces its steps from the kept trials for
nothing, and goes on from where it stopped. Nothing is pickled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ptc_notebook.api.options import RunOptions
from ptc_notebook.extras import importing_for
from ptc_notebook.integrations.optimizer.budget import MINIBATCH, SearchBudget
from ptc_notebook.integrations.optimizer.reflection import feedback_on, proposal_in, reflection_prompt
from ptc_notebook.record.text import count
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.comparing import plan_comparison
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.options import StudyOptions
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.studies.verdict.pairing import Paid
from ptc_notebook.tools.definition import Tool

INSTRUCTIONS = ""
"""A candidate has its instructions under this key, and each description under its tool's full name."""
Candidate = dict[str, str]
_PATIENCE = 20
"""After so many proposals with no new best, the search gives up, though its budget may be far from spent."""


class _Stop(BaseException):
    """Ends the search from inside an iteration. `gepa` would swallow an `Exception`, and try again."""


@dataclass(kw_only=True)
class Search:
    cases: Sequence[Case]
    original: Candidate
    tuned: Sequence[str]
    """The keys of a candidate that may change."""
    tools: Sequence[Tool]
    run_options: Mapping[str, Any]
    reflection_options: Mapping[str, Any]
    study_options: StudyOptions
    storage: Storage
    budget: SearchBudget
    show: Callable[[str], None] | None = None
    """Shows a line of progress."""
    paid: Paid = field(default_factory=Paid)
    proposals: int = 0
    best: Candidate = field(init=False)
    right: dict[str, int] = field(default_factory=dict)
    """How many search cases the "original" and the "best" got right."""
    _best_found_at: int = 0
    _trials: defaultdict[tuple[str, ...], dict[int, Trial]] = field(default_factory=lambda: defaultdict(dict))
    _proposed: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _failed_reflections: int = 0

    def __post_init__(self) -> None:
        self.best = self.original

    def run(self, seed: int) -> str:
        """Search until it must stop, and say why it did."""
        with importing_for("ptc.optimize"):
            from gepa.api import optimize

        try:
            self._run_cases(self.original, [0])  # Trials run together only once the cost of one is known.
            optimize(
                seed_candidate=self.original,
                trainset=list(range(len(self.cases))),
                adapter=self,  # type: ignore[arg-type]
                module_selector=self._choose_text,  # type: ignore[arg-type]
                reflection_minibatch_size=min(MINIBATCH, len(self.cases)),
                stop_callbacks=lambda gepa_state: self._reason_to_stop() is not None,
                logger=self,
                seed=seed,
            )
        except _Stop as stop:
            if stop.__cause__:
                raise stop.__cause__ from None
            return str(stop)
        return self._reason_to_stop() or ""

    def _reason_to_stop(self) -> str | None:
        if self.right.get("best") == len(self.cases):
            return "Every search case is right."
        if self.proposals - self._best_found_at >= _PATIENCE:
            return f"The last {_PATIENCE} proposals brought no gain."
        return None

    def options_of(self, candidate: Candidate) -> dict[str, Any]:
        """Return the options of `run` that a candidate stands for."""
        tools = [
            tool
            if (text := candidate[tool.spec.full_name]) == tool.description
            else tool.with_options(description=text)
            for tool in self.tools
        ]
        instructions = candidate[INSTRUCTIONS] or self.run_options.get("instructions")
        return {**self.run_options, "instructions": instructions, "tools": tools}

    def study(
        self, cases: Sequence[Case], arms: Mapping[str, Any], progress: bool, is_last: bool = False
    ) -> Report:
        """Run the trials that the storage lacks, and add what they cost to `paid`."""
        setup = None if self.budget.reflecting else self.study_options.setup
        options = replace(self.study_options, budget=self.budget, progress=progress, setup=setup)
        report = plan_comparison(cases, arms, RunOptions(), options, self.storage, is_last).run()
        self.paid += report.paid
        return report

    def _finished(self, cases: Sequence[Case], options: Mapping[str, Any]) -> list[Trial]:
        for _ in range(2):  # The second pass runs only the trials that the server failed.
            if refusal := self.budget.refusal():
                raise _Stop(refusal)
            self._show_progress()
            is_long = self.show is not None and len(cases) > MINIBATCH
            study = self.study(cases, {"candidate": options}, progress=is_long)._study
            if not study.missing:
                return [study.trials[Slot(case, 0, 0)] for case in range(len(cases))]
        outage = next(iter(study.outages.values()), None)
        raise _Stop(f"An outage stopped the search: {outage}" if outage else study.stopped)

    def _show_progress(self) -> None:
        if self.show:
            best = f"best so far {self.right['best']} of {len(self.cases)}" if self.right else "the original"
            self.show(f"Searching: {best} · {count(self.proposals, 'proposal')} · {self.budget.progress}")

    def _run_cases(self, candidate: Candidate, batch: Sequence[int]) -> list[Trial]:
        known = self._trials[tuple(candidate[key] for key in self.original)]
        if new := sorted(set(batch) - known.keys()):
            trials = self._finished([self.cases[case] for case in new], self.options_of(candidate))
            known |= zip(new, trials, strict=True)
            if len(known) == len(self.cases):
                self._consider(candidate, list(known.values()))
        return [known[case] for case in batch]

    def _consider(self, candidate: Candidate, trials: Sequence[Trial]) -> None:
        right = sum(bool(trial.grade.correct) for trial in trials)
        if not self.right and all(trial.grade.correct is None for trial in trials):
            raise _Stop(f"No search case could be graded. {trials[0].grade.reason}")
        if right > self.right.get("best", -1):
            self.best, self._best_found_at = candidate, self.proposals
            self.right = {"original": right} | self.right | {"best": right}

    def _choose_text(
        self, state: Any, trials: Sequence[tuple[int, Trial]], scores: Any, index: int, candidate: Candidate
    ) -> list[str]:
        """Pick the instructions every other turn, and else first the tools that wrong trials called."""
        tools = [key for key in self.tuned if key != INSTRUCTIONS]
        if INSTRUCTIONS in self.tuned and (not tools or self.proposals % 2 == 0):
            return [INSTRUCTIONS]
        called = {
            call.tool for _, trial in trials if not trial.grade.correct for call in trial.kept.record().calls
        }
        return [
            min(tools, key=lambda tool: len(self._proposed[tool]) + (tool not in called) * len(tools) / 4)
        ]

    # The methods below are those that `gepa` calls.

    def evaluate(self, batch: list[int], candidate: Candidate, capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        trials = self._run_cases(candidate, batch)
        scores = [float(bool(trial.grade.correct)) for trial in trials]
        return EvaluationBatch([None] * len(batch), scores, list(zip(batch, trials, strict=True)))

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, keys: list[str]) -> Any:
        return {key: [{"case": case, "trial": trial} for case, trial in batch.trajectories] for key in keys}

    def propose_new_texts(self, candidate: Candidate, dataset: Any, keys: list[str]) -> Candidate:
        [key] = keys
        try:
            text = self._reflect(candidate, key, {each["case"]: each["trial"] for each in dataset[key]})
        except Exception as error:
            raise _Stop from error
        self.proposals += 1
        self._proposed[key].append(text)
        return {key: text} if text and text != candidate[key] else {}

    def _reflect(self, candidate: Candidate, key: str, trials: Mapping[int, Trial]) -> str:
        specs = [tool.spec for tool in self.options_of(candidate)["tools"]]
        prompt = reflection_prompt(
            tool=key or None,
            text=candidate[key],
            instructions=candidate[INSTRUCTIONS],
            tools=sorted(specs, key=lambda spec: spec.full_name != key),
            feedback=[feedback_on(self.cases[case], trial) for case, trial in trials.items()],
            rejected=[text for text in self._proposed[key] if text and text != candidate[key]],
            attempt=self.proposals + 1,
        )
        self.budget.reflecting = True
        try:
            [reply] = self._finished([Case(prompt)], self.reflection_options)
        finally:
            self.budget.reflecting = False
        self._failed_reflections = self._failed_reflections + 1 if reply.summary.error else 0
        if self._failed_reflections == MINIBATCH:
            raise _Stop(f"The reflection model failed {MINIBATCH} times in a row: {reply.summary.error}")
        return "" if reply.summary.error else proposal_in(reply.summary.answer or "")

    def log(self, message: str) -> None:
        """Drop what `gepa` would print of each step."""
