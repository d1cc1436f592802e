"""Find which of a case's texts, patterns and numbers an answer states."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ptc_notebook.analysis.markdown import as_shown
from ptc_notebook.studies.grading.answers import Answer, has_mark
from ptc_notebook.studies.grading.expectations import ONE_NUMBER, AnyOf, Expectation, Number


def find(answer: Answer, expectation: Expectation) -> str | None:
    """Return the words of `answer` that satisfy the expectation, whatever result it marks."""
    if isinstance(expectation, str):
        return answer.find(expectation)
    if isinstance(expectation, Number):
        return next((written for written, readings in answer.numbers if expectation.accepts(readings)), None)
    if isinstance(expectation, re.Pattern):
        found = expectation.search(answer.raw) or expectation.search(as_shown(answer.raw))
        return found[0] if found else None
    members = expectation.members if isinstance(expectation, AnyOf) else ()
    return next((words for member in members if (words := find(answer, member)) is not None), None)


def marked_result(answer: Answer, expectations: Sequence[Expectation]) -> Answer:
    """Return the part of `answer` that counts: its last marked result, or all of them for a list."""
    if answer.results and not any(isinstance(each, str) and has_mark(each) for each in expectations):
        answer = Answer(answer.raw, "\n".join(answer.results[-len(expectations) :]))
    return answer.conclusion if len(expectations) == 1 and _is_number(expectations[0]) else answer


def lacking(answer: Answer, expectations: Sequence[Expectation]) -> list[Expectation]:
    """Return the expectations that `answer` does not satisfy."""
    result = marked_result(answer, expectations)
    missing = [each for each in expectations if find(result, each) is None]
    if result is answer:
        return missing
    met = [each for each in expectations if each not in missing and not isinstance(each, re.Pattern)]
    if not met:
        return missing
    # "The dock is short. Answer: 22" marks its number alone, so the words may stand outside it.
    marks = {_is_number(each) for each in met} | ({True} if result.numbers else set())
    return [each for each in missing if _is_number(each) in marks or find(answer, each) is None]


def _is_number(expectation: Expectation) -> bool:
    if isinstance(expectation, AnyOf):
        return any(map(_is_number, expectation.members))
    return (
        bool(ONE_NUMBER.fullmatch(expectation))
        if isinstance(expectation, str)
        else type(expectation) is Number
    )
