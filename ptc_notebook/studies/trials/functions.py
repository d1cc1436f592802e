"""Run a case's grading functions apart from the rest of its grading.

A function may need the trial's state, which can live in another process and is gone once the trial ends. So
each function's grade is taken where the state is, and kept under a digest of its code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.record.state import Record
from ptc_notebook.studies.grading.expectations import AnyOf, Expect, each_of
from ptc_notebook.studies.grading.graders import Grade, grade
from ptc_notebook.studies.grading.judge import GraderError, Verdicts
from ptc_notebook.tools.threads import CallerThread

Function = Callable[[Run], Any]


def functions_in(expect: Expect) -> Iterator[Function]:
    for expectation in each_of(expect):
        if isinstance(expectation, AnyOf):
            yield from functions_in(expectation.members)
        elif callable(expectation):
            yield expectation


async def run_functions(
    functions: Sequence[Function], record: Record, output_type: Any, thread: CallerThread
) -> list[Grade]:
    """Grade a completed run with each function. `output_type` makes `run.value` the user's own class."""
    if not functions or record.status != "completed":
        return []
    kind = None if output_type is None else OutputType.of(output_type)
    fits = kind is not None and kind.schema == record.setup.output_schema
    run = Run(record, Context(output_type=kind)) if fits else Run(record)
    return [await grade(function, record, thread, Verdicts(), run) for function in functions]


def with_grades(expect: Expect, grades: Mapping[int, Grade]) -> tuple[Any, ...]:
    """Replace each function with one that repeats its grade. `grades` is keyed by the function's `id`."""

    def replaced(expectation: Any) -> Any:
        if isinstance(expectation, AnyOf):
            return AnyOf(*with_grades(expectation.members, grades))
        if not callable(expectation):
            return expectation

        async def repeat(run: Run) -> tuple[bool | None, str]:
            if (known := grades[id(expectation)]).error:
                raise GraderError(known.error)
            return known.correct, known.reason

        return repeat

    return tuple(map(replaced, each_of(expect)))
