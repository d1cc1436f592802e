"""Define `Report`, the user's handle on a study."""

from __future__ import annotations

import csv
import dataclasses
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ptc_notebook.api.frames import frame
from ptc_notebook.api.handle import Run
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.text import count
from ptc_notebook.store import files
from ptc_notebook.studies.cases.case import Case, case_from
from ptc_notebook.studies.recording import acceptance, study_from, with_versions
from ptc_notebook.studies.storage.base import Storage
from ptc_notebook.studies.storage.opening import load_study
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.trial import Measures, Trial, TrialKey
from ptc_notebook.studies.verdict import gate
from ptc_notebook.studies.verdict.decision import Verdict, judge
from ptc_notebook.studies.verdict.insights import FindingCount, Insights, Unused
from ptc_notebook.studies.verdict.pairing import Paid, Study
from ptc_notebook.studies.verdict.reasons import Reason, group_reasons
from ptc_notebook.studies.versions.changes import differences
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.views import hints

if TYPE_CHECKING:
    import pandas

    from ptc_notebook.studies.views.results import Versions

_COLUMNS = (
    "case",
    "group",
    "arm",
    "repeat",
    *(field.name for field in dataclasses.fields(Measures)),
    "prompt",
)
_DTYPES = {"int | None": "Int64", "float | None": "float64", "bool | None": "boolean"}
_STARTS_A_FORMULA = ("=", "+", "-", "@")


class Report:
    """All that a study found. Its first arm is the baseline.

    In an evaluation the arms are the versions, such as "v1" and "v2". `score`, `verdicts`, `fixed`, `broken`,
    `failing` and `paid` sum it up, and `run(case)` opens one trial. `reasons`, `findings()` and `unused()`
    suggest the next edit, and `to_dataframe()` has a row for each trial.

    Attributes:
        address: What `ptc.load` opens this report by, or None if its study kept nothing.
    """

    def __init__(
        self,
        study: Study,
        cases: Sequence[Case] | None = None,
        storage: Storage | None = None,
        address: str | None = None,
        rerun: Callable[[Sequence[int]], tuple[gate.Steadiness, Paid]] | None = None,
    ) -> None:
        self._study, self._cases, self._storage, self._rerun = study, cases, storage, rerun
        self.address = address
        self._insights = Insights(study)

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy of the study leaves its caches behind, and the cases stay too, since they may hold code.
        return Report, (dataclasses.replace(self._study),)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict on each later arm, with its `quality`, `decision`, `reason` and `interval`."""
        arms = self._study.design.arms
        return {arms[arm].name: judge(self._study, arm) for arm in range(1, len(arms))}

    @property
    def differences(self) -> dict[str, list[str]]:
        """How the set-up of each arm differed from the baseline's."""
        baseline, *others = self._study.design.arms
        return {arm.name: differences(baseline, arm) for arm in others}

    @property
    def complete(self) -> bool:
        """False if a budget, an interrupt or an outage left trials to run."""
        return not self._study.missing

    @property
    def version(self) -> int | None:
        """The number of the version that was evaluated. A comparison has none."""
        return self._study.design.version

    @property
    def versions(self) -> Versions:
        """All the versions by number, each with its `instructions`, `tools` and `score`."""
        from ptc_notebook.studies.views.results import Versions

        return Versions(self._study.versions, self.version, self._study.accepted)

    @property
    def best(self) -> Version | None:
        """The version with the highest score on the latest cases."""
        return self.versions.best

    @property
    def accepted(self) -> Version | None:
        """The version that was accepted, or None."""
        return self.versions.accepted

    @property
    def noise(self) -> float | None:
        """The share of cases whose repeats disagree within a version, or None without repeats."""
        return self._study.noise

    def pass_hat_k(self, k: int) -> float | None:
        """Estimate the chance that k repeats of a case are all right in the last arm, averaged over cases."""
        if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= self._study.design.repeats:
            raise ConfigError(
                f"k must be a whole number from 1 to {self._study.design.repeats}, this study's repeats; "
                f"not {k!r:.80}. For a larger k, run it with more repeats.",
                code="bad-k",
            )
        return self._study.pass_hat_k(self._study.design.last, k)

    @cached_property
    def reasons(self) -> list[Reason]:
        """Every wrong trial of the last arm, grouped by its cause, largest group first.

        Each group has its `cause`, its `cases`, and `before`, the baseline's count.
        """
        from ptc_notebook.studies.views.results import Reasons

        return Reasons(group_reasons(self._study, self._cases_at))

    @property
    def score(self) -> float | None:
        """The share of its graded cases that the last arm got right, or None if none was graded."""
        return self._study.mean(self._study.design.last, "correct")

    @property
    def fixed(self) -> list[Case]:
        """The cases that the last arm got right more often than the first did."""
        return self._cases_at(self._study.moved(self._study.design.last, 1))

    @property
    def broken(self) -> list[Case]:
        """The cases that the last arm got right less often than the first did."""
        return self._cases_at(self._study.moved(self._study.design.last, -1))

    @property
    def failing(self) -> list[Case]:
        """The cases that the last arm got wrong, in any repeat."""
        return self._cases_at(self._study.failing(self._study.design.last))

    def _cases_at(self, positions: Iterable[int]) -> list[Case]:
        return [self._cases[at] if self._cases else self._saved_case(at) for at in positions]

    def _saved_case(self, position: int) -> Case:
        case = case_from(self._study.design.cases[position])
        if case.name == f"case {position + 1}":  # It had no name of its own.
            case.name = None
        return case

    @property
    def paid(self) -> Paid:
        """The `requests`, `tool_calls` and `cost` of the call that made this report, and of its gate."""
        return self._study.paid

    def findings(self) -> list[FindingCount]:
        """Replay every trial's programs, and count their findings by `code` and `tool`.

        Each entry has its `count`, a `message`, and the `trials` that show it, which `run(*trial)` opens.
        """
        from ptc_notebook.studies.views.results import FindingCounts

        return FindingCounts(self._insights.findings(self._study.trials.values()), self._study)

    def unused(self) -> list[Unused]:
        """List the last arm's tools that were never called, and result fields that no program read.

        Each entry has its `tool`, its `field`, and the `characters` that it adds to every prompt.
        """
        from ptc_notebook.studies.views.results import UnusedParts

        return UnusedParts(self._insights.unused())

    def accept(self) -> None:
        """Pin this version as the baseline from now on, with each case's count of right trials."""
        study = self._study
        if study.design.evaluation is None or self._storage is None:
            raise ConfigError(
                "Only the report of an evaluation can be accepted, as ptc.evaluate or ptc.load gives it.",
                code="not-an-evaluation",
            )
        accepted = acceptance(study)
        if (
            study.design.only is not None
            or not accepted.cases
            or any(s.arm == study.design.last for s in study.missing)
        ):
            raise ConfigError(
                f"{study.design.arms[-1].name} has not been graded on every case, so the rest would go "
                "unguarded. Evaluate it whole, and accept that report.",
                code="incomplete",
            )
        self._storage.accept(accepted)
        self._study = with_versions(study, self._storage)

    def raise_for_regression(
        self, min_correct: float | None = None, max_tokens: float | str | None = None
    ) -> None:
        """Raise `AssertionError` for a real fall, whatever its cause, and not for noise.

        It compares with the accepted grades, or else with the version before and this version's first grades.
        If a case fell, those that moved are run again, to see whether the model is steady. Missing and
        ungraded trials fail too, and so does having no baseline.

        Args:
            min_correct: The share that must be right. The study's own `min_correct` holds as well.
            max_tokens: The most total tokens of a mean trial, or the most that they may rise, as "+10%".
        """
        __tracebackhide__ = True  # pytest then shows the caller's line, and not this one.

        def rerun(cases: Sequence[int]) -> gate.Steadiness:
            assert self._rerun is not None
            found, paid = self._rerun(cases)
            self._study = dataclasses.replace(self._study, paid=paid)
            return found

        if found := gate.problems(self._study, rerun if self._rerun else None, min_correct, max_tokens):
            raise AssertionError("\n".join(found))

    def run(self, case: Case | str | int, arm: str | None = None, repeat: int = 1) -> Run:
        """Return the run of one trial.

        Args:
            case: The case itself, as in `report.failing[0]`, or its name, or its number from 1.
            arm: The arm's name, such as "local", or any version's name or id. By default it is the last arm.
            repeat: The repeat's number, from 1.
        """
        design = self._study.design
        cases, arms = [spec.name for spec in design.cases], [spec.name for spec in design.arms]
        arm = arms[-1] if arm is None else arm
        if isinstance(case, Case):
            own = self._cases_at(range(len(cases)))
            if case not in own:
                raise ConfigError(
                    "That case is not one of this study's. Give a case's name or its number.",
                    code="unknown-case",
                )
            case = own.index(case) + 1
        if isinstance(case, str) and cases.count(case) != 1:
            near = "" if case in cases else did_you_mean(case, cases)
            raise ConfigError(
                f"{cases.count(case)} cases are called {case!r}.{near or ' Give its number.'}",
                code="unknown-case",
            )
        position = cases.index(case) if isinstance(case, str) else case - 1
        versions = {name: v.setup for v in self._study.versions for name in (v.setup.name, v.id)}
        specs = versions | {name: spec for spec in design.arms for name in (spec.name, spec.key)}
        if arm not in specs:
            names = ", ".join(dict.fromkeys(spec.name for spec in specs.values()))
            raise ConfigError(f"There is no arm {arm!r}. The arms are {names}.", code="unknown-arm")
        own_arm = design.arms.index(specs[arm]) if specs[arm] in design.arms else -1
        if trial := self._study.trials.get(Slot(position, own_arm, repeat - 1)):
            return _run_of(trial)
        if self._storage and 0 <= position < len(cases):
            key = TrialKey(self._storage.arm_ids([specs[arm]])[0], design.case_keys[position], repeat - 1)
            if trials := self._storage.history([key]).get(key):
                return Run(trials[-1].record())
        size = f"{count(len(cases), 'case')} and {count(design.repeats, 'repeat')}"
        raise ConfigError(
            f"That trial has not run. The study has {size}, which count from 1.", code="no-trial"
        )

    def _runs(self) -> Iterator[Run]:
        return (_run_of(trial) for _, trial in sorted(self._study.trials.items()))

    def rejudge(
        self, *, measure: str | None = None, margin: float | None = None, min_correct: float | None = None
    ) -> Report:
        """Judge the same trials by other criteria. That report says that they came afterwards."""
        given: dict[str, Any] = {"measure": measure, "margin": margin, "min_correct": min_correct}
        criteria = dataclasses.replace(
            self._study.criteria, **{k: v for k, v in given.items() if v is not None}
        )
        return Report(
            dataclasses.replace(self._study, criteria=criteria), self._cases, self._storage, rerun=self._rerun
        )

    def to_dataframe(self) -> pandas.DataFrame:
        """Return a row for each trial, failed ones too. An unknown figure is missing, never zero."""
        types = {field.name: _DTYPES.get(str(field.type), "object") for field in dataclasses.fields(Measures)}
        return frame(self._rows(), _COLUMNS, types).infer_objects()

    def to_csv(self, path: files.StrPath) -> None:
        """Write the rows of `to_dataframe`. Text that a spreadsheet would run gets a leading '."""
        text = io.StringIO()
        csv.writer(text).writerows([_COLUMNS, *([_inert(cell) for cell in row] for row in self._rows())])
        files.write(path, text.getvalue().encode("utf-8-sig"))

    def to_html(self, path: files.StrPath | None = None) -> str:
        """Return one offline page with every case and conversation. With `path`, write it there too."""
        from ptc_notebook.studies.views.html import study_page

        return files.page(study_page(self._study, self.verdicts), path)

    def to_markdown(self) -> str:
        """Return a short summary for a pull request."""
        from ptc_notebook.studies.views.markdown import study_markdown

        return study_markdown(self._study, self.verdicts, self._insights)

    def _rows(self) -> list[tuple[Any, ...]]:
        design, rows = self._study.design, []
        for slot, trial in sorted(self._study.trials.items()):
            case, arm = design.cases[slot.case], design.arms[slot.arm]
            rows.append(
                (
                    case.name,
                    case.group,
                    arm.name,
                    slot.repeat + 1,
                    *dataclasses.astuple(trial.measures),
                    case.prompt,
                )
            )
        return rows

    def __repr__(self) -> str:
        from ptc_notebook.studies.views.text import study_text

        return study_text(self._study, self.verdicts, self._insights)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        from ptc_notebook.studies.views.html import study_html

        html = study_html(self._study, self.verdicts, self._insights, hints.about(self, self.address))
        return {"text/plain": repr(self), "text/html": html}

    def _show(self) -> None:
        """Display the report, with a button to accept it if it can be."""
        from IPython.display import display

        from ptc_notebook.views.button import show_with_button

        design = self._study.design
        is_accepted = self._study.accepted == design.arms[-1].key
        if not design.evaluation or design.only is not None or is_accepted or not self.complete:
            display(self)
            return

        def accept() -> str:
            self.accept()
            return f"{design.arms[-1].name} is the baseline from now on."

        show_with_button(self._repr_mimebundle_(), f"Accept {design.arms[-1].name}", accept)


def load_report(address: files.StrPath) -> Report:
    """Open the report at an address, or a folder's latest. No code runs."""
    storage, saved = load_study(address)
    return Report(study_from(saved, storage), None, storage, saved.address)


def _run_of(trial: Trial) -> Run:
    return Run(trial.kept.record())


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_STARTS_A_FORMULA) else cell
