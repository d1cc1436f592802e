"""A `Report` is the user's handle on a study."""

from __future__ import annotations

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ptc_notebook.api.frames import frame
from ptc_notebook.api.handle import Run
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.text import count
from ptc_notebook.store import files
from ptc_notebook.studies.cases.case import Case, case_from
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.trials.trial import Measures, Trial
from ptc_notebook.studies.verdict import gate
from ptc_notebook.studies.verdict.decision import Verdict, judge
from ptc_notebook.studies.verdict.insights import FindingCount, Insights, Unused
from ptc_notebook.studies.verdict.pairing import Paid, Study
from ptc_notebook.studies.versions.changes import differences
from ptc_notebook.studies.views.results import FindingCounts, UnusedParts, Versions

if TYPE_CHECKING:
    import pandas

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
    """A report has all that a study found. Its first arm is the baseline.

    In an evaluation the arms are the versions, such as "v1" and "v2". `score`, `verdicts`, `fixed`, `broken`,
    `failing` and `paid` sum it up, and `run(case)` opens one trial. `findings()`, `unused()` and `versions`
    suggest the next edit, and `to_dataframe()` has a row for each trial.
    """

    def __init__(self, study: Study, cases: Sequence[Case] | None = None) -> None:
        self._study, self._cases = study, cases
        self._insights = Insights(study)

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy of the study leaves its caches behind, and the cases stay too, since they may hold code.
        return Report, (dataclasses.replace(self._study),)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """Each arm but the baseline has a verdict, with its `quality`, `decision` and `reason`."""
        arms = self._study.design.arms
        return {arms[arm].name: judge(self._study, arm) for arm in range(1, len(arms))}

    @property
    def differences(self) -> dict[str, list[str]]:
        """This says, for each arm but the baseline, how its set-up differed."""
        baseline, *others = self._study.design.arms
        return {arm.name: differences(baseline, arm) for arm in others}

    @property
    def complete(self) -> bool:
        """This is False if a budget, an interrupt or a failing server left trials to run."""
        return not self._study.missing

    @property
    def version(self) -> int | None:
        """This is the number of the version that was evaluated. A comparison has none."""
        return self._study.design.version

    @property
    def versions(self) -> Versions:
        """These are all the versions by number, each with its `instructions`, `tools` and `score`."""
        return Versions(self._study.versions, self.version)

    @property
    def score(self) -> float | None:
        """This is the share of its graded cases that the last arm got right, or None if none was graded."""
        return self._study.mean(self._study.design.last, "correct")

    @property
    def fixed(self) -> list[Case]:
        """The last arm got these cases right more often than the first did."""
        return self._cases_at(self._study.moved(self._study.design.last, 1))

    @property
    def broken(self) -> list[Case]:
        """The last arm got these cases right less often than the first did."""
        return self._cases_at(self._study.moved(self._study.design.last, -1))

    @property
    def failing(self) -> list[Case]:
        """The last arm got these cases wrong, in any repeat."""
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
        """This has the `requests`, `tool_calls` and `cost` of the one call that made this report."""
        return self._study.paid

    def findings(self) -> list[FindingCount]:
        """This replays every trial's programs, and counts their findings by `code` and `tool`.

        Each entry has its `count`, a `message`, and the `trials` that show it, which `run(*trial)` opens.
        """
        return FindingCounts(self._insights.findings(self._study.trials.values()), self._study)

    def unused(self) -> list[Unused]:
        """This lists the last arm's tools that were never called, and result fields that no program read.

        Each entry has its `tool`, its `field`, and the `characters` that it adds to every prompt.
        """
        return UnusedParts(self._insights.unused())

    def raise_for_regression(self) -> None:
        """This raises `AssertionError` if a case broke, a trial is missing, or there is no baseline."""
        __tracebackhide__ = True  # pytest then shows the caller's line, and not this one.
        if found := list(gate.problems(self._study)):
            raise AssertionError("\n".join(found))

    def run(self, case: Case | str | int, arm: str | None = None, repeat: int = 1) -> Run:
        """This gives the run of one trial.

        Args:
            case: The case itself, as in `report.failing[0]`, or its name, or its number from 1.
            arm: The arm's name, such as "local" or "v2". By default it is the last arm.
            repeat: The repeat's number, from 1.
        """
        design = self._study.design
        cases, arms = [spec.name for spec in design.cases], [spec.name for spec in design.arms]
        arm = arms[-1] if arm is None else arm
        if isinstance(case, Case):
            own = self._cases_at(range(len(cases)))
            if case not in own:
                raise ConfigError("That case is not one of this study's. Give a case's name or its number.")
            case = own.index(case) + 1
        if isinstance(case, str) and cases.count(case) != 1:
            near = "" if case in cases else did_you_mean(case, cases)
            raise ConfigError(f"{cases.count(case)} cases are called {case!r}.{near or ' Give its number.'}")
        if arm not in arms:
            raise ConfigError(f"There is no arm {arm!r}. The arms are {', '.join(arms)}.")
        slot = Slot(cases.index(case) if isinstance(case, str) else case - 1, arms.index(arm), repeat - 1)
        if slot not in self._study.trials:
            size = f"{count(len(cases), 'case')} and {count(design.repeats, 'repeat')}"
            raise ConfigError(f"That trial has not run. The study has {size}, which count from 1.")
        return _run_of(self._study.trials[slot])

    def _runs(self) -> Iterator[Run]:
        return (_run_of(trial) for _, trial in sorted(self._study.trials.items()))

    def rejudge(
        self, *, measure: str | None = None, margin: float | None = None, min_correct: float | None = None
    ) -> Report:
        """This judges the same trials by other criteria. That report says that they came afterwards."""
        given: dict[str, Any] = {"measure": measure, "margin": margin, "min_correct": min_correct}
        criteria = dataclasses.replace(
            self._study.criteria, **{k: v for k, v in given.items() if v is not None}
        )
        return Report(dataclasses.replace(self._study, criteria=criteria), self._cases)

    def to_dataframe(self) -> pandas.DataFrame:
        """The frame has a row for each trial, failed ones too. An unknown figure is missing, never zero."""
        types = {field.name: _DTYPES.get(str(field.type), "object") for field in dataclasses.fields(Measures)}
        return frame(self._rows(), _COLUMNS, types).infer_objects()

    def to_csv(self, path: files.StrPath) -> None:
        """This writes the rows of `to_dataframe`. Text that a spreadsheet would run gets a leading '."""
        text = io.StringIO()
        csv.writer(text).writerows([_COLUMNS, *([_inert(cell) for cell in row] for row in self._rows())])
        files.write(path, text.getvalue().encode("utf-8-sig"))

    def to_html(self, path: files.StrPath | None = None) -> str:
        """This gives the report as one self-contained page. With `path`, it is also written there."""
        from ptc_notebook.views.markup import page

        html = page(self._study.design.evaluation or "Comparison", self._repr_mimebundle_()["text/html"])
        if path is not None:
            files.write(path, html.encode())
        return html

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
        from ptc_notebook.views.naming import name_of

        html = study_html(self._study, self.verdicts, self._insights, name_of(self) or "report")
        return {"text/plain": repr(self), "text/html": html}


def _run_of(trial: Trial) -> Run:
    return Run(trial.kept.record())


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_STARTS_A_FORMULA) else cell
