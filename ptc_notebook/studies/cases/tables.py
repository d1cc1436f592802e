"""Read cases from a list, a data frame or a file."""

from __future__ import annotations

import datetime
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import shorten
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.cases.columns import Row, case_from_row, columns_in, foreign_fields
from ptc_notebook.studies.cases.files import file_rows, frame_rows
from ptc_notebook.studies.grading.dates import date_pattern
from ptc_notebook.studies.grading.expectations import each_of
from ptc_notebook.studies.grading.prompts import prompt_text

_LOCAL_DATE = re.compile(
    r"\d\d?/\d\d?/(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d{4}/\d\d?/\d\d?"
    r"|\d\d?[- ][A-Z][a-z]{2}[- ](?:\d\d){1,2}|[A-Z][a-z]{2} \d\d?, \d{4}"
)
_SERIAL = re.compile(r"(?:3[6-9]|4\d|5[0-4])\d{3}")  # From 1998 to 2050.
_ASKS_FOR_A_DATE = re.compile(r"\b(?:when|date|(?:what|which) day|deadline|due)\b", re.IGNORECASE)


def cases_from(given: Any) -> list[Case]:
    """Read the cases, and name the columns that they do not use."""
    rows = list(_rows(given))
    foreign = foreign_fields(rows)
    cases = [_case(row, foreign) for row in rows]
    if not cases:
        where = f" in {given}" if isinstance(given, str | os.PathLike) else ""
        raise ConfigError(
            f'There are no cases{where}. Give at least one, as ptc.Case("A question", expect="42").',
            code="no-cases",
        )
    _warn_of_unused_columns(rows, foreign, any(case.expect for case in cases))
    if doubt := next(itertools.chain.from_iterable(map(_misread_dates, rows, cases)), None):
        warnings.warn(f"{doubt} Write a date like 2024-03-15, or as your tools give it.", stacklevel=2)
    return cases


def _warn_of_unused_columns(rows: list[Row], foreign: set[str], are_graded: bool) -> None:
    unused: dict[str, None] = {}
    for titles in dict.fromkeys(tuple(row.cells) for row in rows if isinstance(row.cells, Mapping)):
        used = [title for field, title in columns_in(titles).items() if field not in foreign]
        # pandas writes its index under no title, and reads it back under this one.
        unused |= {str(t): None for t in titles if t and t not in used and not str(t).startswith("Unnamed: ")}
    if unused:
        named = f"These columns are ignored: {shorten(', '.join(unused), 300)}."
        warnings.warn(
            f"{named} The model sees only the prompt, so put there whatever it needs."
            if are_graded
            else f"No case has an `expect`, so no answer will be graded. {named} "
            "If one holds the right answers, call it `expect`.",
            stacklevel=2,
        )


def _misread_dates(row: Row, case: Case) -> Iterator[str]:
    """Find dates that a spreadsheet rewrote: 3/4/2024 may be either of two days, and 45366 a count."""
    texts = [each for each in each_of(case.expect) if isinstance(each, str) and not date_pattern(each)]
    for text in (*texts, *case.evidence) if row.delimiter else ():
        if _LOCAL_DATE.fullmatch(text):
            yield f"{row.place}: {text} may be a date that a spreadsheet reformatted, and is matched as text."
        elif _SERIAL.fullmatch(text) and _ASKS_FOR_A_DATE.search(prompt_text(case.prompt)):
            day = datetime.date(1899, 12, 30) + datetime.timedelta(int(text))
            yield f"{row.place}: {text} may be a spreadsheet's number for {day}, and is matched as a number."


def _rows(given: Any) -> Iterator[Row]:
    if isinstance(given, str | os.PathLike):
        return file_rows(Path(given).expanduser())
    if hasattr(given, "to_dicts") or (hasattr(given, "notna") and hasattr(given, "columns")):
        return frame_rows(given, "Case")
    if isinstance(given, Case):
        given = [given]
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ConfigError(
            f"cases must be a list of ptc.Case, a data frame, or the path of a file; not {given!r:.80}.",
            code="bad-cases",
        )
    return (Row(f"Case {number}", row) for number, row in enumerate(given, 1))


def _case(row: Row, foreign: set[str]) -> Case:
    with row.named_in_errors():
        if isinstance(row.cells, Case | str):
            return row.cells if isinstance(row.cells, Case) else Case(row.cells)
        if not isinstance(row.cells, Mapping):
            raise ConfigError(
                f"A case must be a ptc.Case, or an object with a prompt; not {row.cells!r:.80}.",
                code="bad-cases",
            )
        return case_from_row(row, foreign)
