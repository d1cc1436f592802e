"""This module grades a run against its case, and gives a reason for every grade.

Grading is apart from running, so a trial can be graded again for nothing. Only a judge's verdicts are kept.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from ptc_notebook.analysis.markdown import as_shown
from ptc_notebook.analysis.matching import answer_contains, numbers_in
from ptc_notebook.api.handle import Run
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.studies.grading.expectations import (
    Expect,
    Expectation,
    Number,
    describe,
    each_of,
    saved_form,
)
from ptc_notebook.studies.grading.judge import GraderError, Judge, Verdicts
from ptc_notebook.studies.grading.prompts import prompt_of, prompt_text
from ptc_notebook.tools.threads import CallerThread, Exited, Interrupted
from ptc_notebook.tools.tracebacks import summary

_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Grade:
    """A grade says whether one run met its case's `expect`, and why."""

    correct: bool | None
    """It is None if the case expects nothing, or if the grader failed."""
    reason: str
    model_graded: bool = False
    error: str | None = None
    """This is what the grader raised, or what was wrong with the value that it returned."""
    completeness: float | None = None
    """This is the share of the expected texts, patterns and numbers that the answer has."""
    missing: tuple[str, ...] = ()
    unclear: bool = False
    """The answer would pass most other cases too, so it is neither right nor wrong."""


def grade_answer(expect: Expect, answer: str | None) -> Grade | None:
    """This grades the answer of a completed run. It gives None if a function or a judge must see the run."""
    matched = _match(expect, answer or "")
    needs_run = any(callable(each) or isinstance(each, Judge) for each in each_of(expect))
    return None if needs_run and matched.correct is not False else matched


async def grade(
    expect: Expect, record: Record, thread: CallerThread, verdicts: Verdicts, run: Run | None = None
) -> Grade:
    """This grades a run. A grading function runs on `thread`, and what it raises is the grade's error."""
    matched = _match(expect, record.answer or "")
    if record.status != "completed":
        reason = f"The run failed: {record.error}" if record.error else f"The run is {record.status}."
        return replace(matched, correct=False, reason=shorten(reason, _LONGEST_REASON))
    so_far = matched
    for expectation in each_of(expect):
        if so_far.correct is False:  # No judge is paid for an answer that is already wrong.
            break
        try:
            if isinstance(expectation, Judge):
                so_far = replace(so_far, model_graded=True)
                question = prompt_text(prompt_of(record))
                passed, reason = await verdicts.of(expectation, question, record.answer or "", thread)
                outcome = "a pass" if passed else "a fail"
                reason = f"Model-graded by {expectation.model.info.name} as {outcome}. {reason}".strip()
            elif callable(expectation):
                passed, reason = _understood(await thread.callback(expectation, run or Run(record)))
            else:
                continue
        except Interrupted:
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, Exited) and error.__cause__ else error
            said = valid_unicode(str(cause) if isinstance(cause, GraderError) else summary(cause, 300))
            return replace(so_far, correct=None, reason=f"The grader failed. {said}", error=said)
        so_far = replace(
            so_far, correct=passed, reason=f"{so_far.reason} {reason}" if so_far.correct else reason
        )
    return so_far


def _match(expect: Expect, answer: str) -> Grade:
    matchable = [each for each in each_of(expect) if isinstance(each, str | re.Pattern | Number)]
    if not matchable:
        return Grade(None, "The case has no `expect`, so it is not graded.")
    missing = [each for each in matchable if not _is_in(answer, each)]
    reason = (
        f"The answer lacks {_worded(*missing)}.{_nearest(answer, missing)}"
        if missing
        else f"The answer has {_worded(*matchable)}."
    )
    return Grade(
        correct=not missing,
        reason=shorten(reason, _LONGEST_REASON),
        completeness=1 - len(missing) / len(matchable),
        missing=tuple(each if isinstance(each, str) else _worded(each) for each in missing),
    )


def _is_in(answer: str, expectation: str | re.Pattern[str] | Number) -> bool:
    if isinstance(expectation, Number):
        return any(expectation.accepts(readings) for _, readings in numbers_in(answer))
    if isinstance(expectation, re.Pattern):
        return bool(expectation.search(answer) or expectation.search(as_shown(answer)))
    return answer_contains(answer, expectation)


def _worded(*expectations: Expectation) -> str:
    return describe(saved_form(expectations))


def _nearest(answer: str, missing: Sequence[Expectation]) -> str:
    if len(missing) > 1 or not isinstance(number := missing[0], Number):
        return ""
    nearest = min(numbers_in(answer), key=lambda found: number.distance(found[1]), default=None)
    return f" Its nearest is {nearest[0]}." if nearest else " It has no number."


def _understood(returned: object) -> tuple[bool, str]:
    """This reads what a grading function returned. Any text is truthy, so "FAIL" must not count as a pass."""
    verdict, reason = returned, None
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], str | None):
        verdict, reason = returned
    if getattr(verdict, "shape", None) == () and hasattr(verdict, "item"):  # A scalar of NumPy's.
        verdict = verdict.item()
    is_binary = isinstance(verdict, int | float | Decimal | Fraction) and verdict in (0, 1)
    if not (is_binary or verdict is None or isinstance(verdict, re.Match)):
        raise GraderError(
            f"The grading function returned {shorten(repr(returned), 80)}. "
            'It must return True or False, or a pair such as (False, "the reason").'
        )
    default = f"The grading function returned {'a match' if isinstance(verdict, re.Match) else verdict}."
    return bool(verdict), shorten(valid_unicode(reason or default), _LONGEST_REASON)
