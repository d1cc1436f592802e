"""Grade a run against its case, with a reason for every grade.

Grading is apart from running, so a trial can be graded again for nothing. Only a judge's verdicts are kept.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from ptc_notebook.api.handle import Run
from ptc_notebook.record import secrets
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.studies.grading.answers import Answer
from ptc_notebook.studies.grading.expectations import (
    AnyOf,
    Expect,
    Expectation,
    Number,
    describe,
    each_of,
    needs_run,
    saved_form,
)
from ptc_notebook.studies.grading.judge import GraderError, Judge, Verdicts
from ptc_notebook.studies.grading.prompts import question_of
from ptc_notebook.studies.grading.rivals import Rivals
from ptc_notebook.studies.grading.stated import lacking, marked_result
from ptc_notebook.tools.threads import CallerThread, Exited, Interrupted
from ptc_notebook.tools.tracebacks import summary

_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Grade:
    """Whether one run met its case's `expect`, and why."""

    correct: bool | None
    """None if the case expects nothing, the grader failed, or the answer is unclear."""
    reason: str
    model_graded: bool = False
    error: str | None = None
    """What the grader raised, or what was wrong with the value that it returned."""
    completeness: float | None = None
    """The share of the expected texts, patterns and numbers that the answer has."""
    missing: tuple[str, ...] = ()
    unclear: bool = False
    """The answer would pass most other cases too, so it is neither right nor wrong."""


def grade_answer(expect: Expect, answer: str | None, rivals: Rivals | None = None) -> Grade | None:
    """Grade the answer of a completed run. Return None if a function or a judge must see the run."""
    matched = _match(expect, answer or "", rivals)
    return None if needs_run(expect) and matched.correct is not False else matched


class AnswerGrader:
    """Grades the answers of one study, each different one once, since versions and repeats often agree."""

    def __init__(self, expects: Iterable[Expect | None]) -> None:
        self._rivals = Rivals(expects)  # It keeps each `expect` alive, so that its id stays its own.
        self._grades: dict[tuple[int, str | None], Grade | None] = {}

    def grade(self, expect: Expect, answer: str | None) -> Grade | None:
        if (key := (id(expect), answer)) not in self._grades:
            self._grades[key] = grade_answer(expect, answer, self._rivals)
        return self._grades[key]


async def grade(
    expect: Expect,
    record: Record,
    thread: CallerThread,
    verdicts: Verdicts,
    run: Run | None = None,
    *,
    rivals: Rivals | None = None,
) -> Grade:
    """Grade a run. A grading function runs on `thread`, and what it raises is the grade's error."""
    matched = _match(expect, record.answer or "", rivals)
    if record.status != "completed":
        reason = f"The run failed: {record.error}" if record.error else f"The run is {record.status}."
        return replace(matched, correct=False, unclear=False, reason=shorten(reason, _LONGEST_REASON))

    async def by_code(expectation: Expectation) -> Grade:
        if isinstance(expectation, AnyOf):  # No judge is paid if a text or a function already passes.
            tried = []
            for member in sorted(
                expectation.members, key=lambda each: (isinstance(each, Judge), callable(each))
            ):
                tried.append(await grade(member, record, thread, verdicts, run))
                if tried[-1].correct:
                    return tried[-1]
            reason = shorten(" ".join(each.reason for each in tried), _LONGEST_REASON)
            wrong = Grade(False, reason, any(each.model_graded for each in tried))
            return next((each for each in tried if each.error), wrong)
        is_judge = isinstance(expectation, Judge)
        try:
            if isinstance(expectation, Judge):
                question = question_of(record)
                passed, reason = await verdicts.of(expectation, question, record.answer or "", thread)
                outcome = "a pass" if passed else "a fail"
                reason = f"Model-graded by {expectation.model.info.name} as {outcome}. {reason}".strip()
                return Grade(passed, reason, is_judge)
            assert callable(expectation)
            return Grade(*_understood(await thread.callback(expectation, run or Run(record))))
        except Interrupted:
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, Exited) and error.__cause__ else error
            said = valid_unicode(
                secrets.clean(str(cause)) if isinstance(cause, GraderError) else summary(cause, 300)
            )
            return Grade(None, f"The grader failed. {said}", is_judge, said)

    so_far = matched
    for expectation in filter(needs_run, each_of(expect)):
        if so_far.correct is False or so_far.error:  # No judge is paid for an answer that is already wrong.
            break
        part = await by_code(expectation)
        so_far = replace(
            so_far,
            correct=part.correct,
            reason=f"{so_far.reason} {part.reason}" if so_far.correct and not part.error else part.reason,
            model_graded=so_far.model_graded or part.model_graded,
            error=part.error,
        )
    return so_far


def _match(expect: Expect, text: str, rivals: Rivals | None) -> Grade:
    matchable = [each for each in each_of(expect) if not needs_run(each)]
    if not matchable:
        return Grade(None, "The case has no `expect`, so it is not graded.")
    answer = Answer(text)
    missing = lacking(answer, matchable)
    reason = f"The answer has {_worded(matchable)}."
    if missing:
        result = marked_result(answer, matchable)
        marked = "" if result is answer else f' The result that it marks is "{shorten(result.text, 80)}".'
        reason = f"The answer lacks {_worded(missing)}.{marked or _near_miss(answer, missing)}"
    elif rivals and len(each_of(expect)) == 1 and not (chosen := rivals.settle(answer, matchable[0])):
        lists = f"The answer has {_worded(matchable)}, but also what most other cases expect"
        if chosen is None:
            return Grade(None, f"{lists}, so it is unclear. Ask for one answer.", unclear=True)
        missing, reason = matchable, f"{lists}, and its last sentence chooses another."
    return Grade(
        correct=not missing,
        reason=shorten(reason, _LONGEST_REASON),
        completeness=1 - len(missing) / len(matchable),
        missing=tuple(each if isinstance(each, str) else _worded([each]) for each in missing),
    )


def _worded(expectations: Sequence[Expectation]) -> str:
    return describe(saved_form(tuple(expectations)))


def _near_miss(answer: Answer, missing: Sequence[Expectation]) -> str:
    if len(missing) == 1 and isinstance(missing[0], str):
        return answer.why_not(missing[0])
    if len(missing) > 1 or not isinstance(number := missing[0], Number):
        return ""
    nearest = min(answer.numbers, key=lambda found: number.distance(found[1]), default=None)
    return f" Its nearest is {nearest[0]}." if nearest else " It states no number."


def _understood(returned: object) -> tuple[bool, str]:
    """Read what a grading function returned. Any text is truthy, so "FAIL" must not count as a pass."""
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
    return bool(verdict), shorten(secrets.clean(valid_unicode(reason or default)), _LONGEST_REASON)
