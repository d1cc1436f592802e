"""This module reads cases from a list, a data frame, or a CSV or JSON Lines file."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import shorten
from ptc_notebook.store.reading import MOST_LEVELS, read_bytes
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.cases.columns import TITLES, case_from_row, columns_in, plain_title, read_json
from ptc_notebook.studies.grading.expectations import each_of

_ROWS_ABOVE_HEADER = 20
_LOCAL_DATE = re.compile(
    r"\d\d?/\d\d?/(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d{4}/\d\d?/\d\d?"
    r"|\d\d?[- ][A-Z][a-z]{2}[- ](?:\d\d){1,2}|[A-Z][a-z]{2} \d\d?, \d{4}"
)


class _Row(NamedTuple):
    place: str
    """These words say where the row is, for an error."""
    cells: object
    cells_are_text: bool = False
    delimiter: str | None = None


def cases_from(given: Any) -> list[Case]:
    """This reads the cases, and warns if none is graded while some columns are ignored."""
    rows = list(_rows(given))
    cases = [_case(row) for row in rows]
    if not cases:
        where = f" in {given}" if isinstance(given, str | os.PathLike) else ""
        raise ConfigError(
            f'There are no cases{where}. Give at least one, as ptc.Case("A question", expect="42").'
        )
    if not any(case.expect for case in cases):
        _warn_of_ignored_columns(rows)
    _warn_of_local_dates(rows, cases)
    return cases


def _warn_of_ignored_columns(rows: list[_Row]) -> None:
    headers = dict.fromkeys(tuple(row.cells) for row in rows if isinstance(row.cells, Mapping))
    ignored = {
        str(t): None for titles in headers for t in titles if t and t not in columns_in(titles).values()
    }
    if ignored:
        warnings.warn(
            "No case has an `expect`, so no answer will be graded. These columns are ignored: "
            f"{shorten(', '.join(ignored), 300)}. If one holds the right answers, call it `expect`.",
            stacklevel=2,
        )


def _warn_of_local_dates(rows: list[_Row], cases: list[Case]) -> None:
    """A spreadsheet rewrites 2024-03-15 as it saves, but the user may really mean 15/03/2024."""
    for row, case in zip(rows, cases, strict=True):
        for text in (*each_of(case.expect), *case.evidence) if row.delimiter else ():
            if isinstance(text, str) and _LOCAL_DATE.fullmatch(text):
                warnings.warn(
                    f"{row.place}: {text} may be a date that a spreadsheet reformatted. Dates are matched "
                    "as text, so write each as your tools give it, such as 2024-03-15.",
                    stacklevel=2,
                )
                return


def _rows(given: Any) -> Iterator[_Row]:
    if isinstance(given, str | os.PathLike):
        return _file_rows(Path(given).expanduser())
    is_frame = True
    if hasattr(given, "to_dicts"):  # polars
        given = given.to_dicts()
    elif hasattr(given, "columns") and hasattr(given, "notna"):  # pandas
        given = given.astype(object).where(given.notna(), None).to_dict("records")
    elif isinstance(given, Case):
        given = [given]
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ConfigError(
            "cases must be a list of ptc.Case, a data frame, or the path of a .csv or .jsonl file; "
            f"not {given!r:.80}."
        )
    else:
        is_frame = False
    return (_Row(f"Case {number}", row, is_frame) for number, row in enumerate(given, 1))


def _file_rows(path: Path) -> Iterator[_Row]:
    readers = {".csv": _csv_rows, ".tsv": _csv_rows, ".jsonl": _json_rows, ".ndjson": _json_rows}
    if path.suffix.lower() not in readers:
        raise ConfigError(
            f"{str(path)!r:.100} is not a .csv, .tsv or .jsonl file. Save the cases as one of those; "
            "or, if this is a prompt, pass [ptc.Case(prompt, expect=...)]."
        )
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ConfigError(
            f'{path.name} is not in UTF-8 (at byte {error.start}). Save it as UTF-8: in Excel, "CSV UTF-8".'
        ) from None
    return readers[path.suffix.lower()](text, path.name)


def _json_rows(text: str, name: str) -> Iterator[_Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            with _at(place):
                row = read_json(line)
        except ConfigError:
            raise
        except ValueError as error:
            raise ConfigError(
                f"{place}, is not JSON ({getattr(error, 'msg', error)}): {line.strip()!r:.60}. "
                "Put each case on one line, as one object, with no list round them and no comments."
            ) from None
        yield _Row(place, row)


def _csv_rows(text: str, name: str) -> Iterator[_Row]:
    delimiter, above = _find_header(text, name)
    lines = itertools.islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    # The limit is the whole process's, so it is put back.
    usual_limit = csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    try:
        header = [cell.strip() for cell in next(reader)]
        with _at(name):
            for title in columns_in(tuple(header)).values():
                if header.count(title) > 1:
                    raise ConfigError(f"There are two columns called {title}. Keep one of them.")
        width = max(position for position, title in enumerate(header, 1) if title)
        line = above + reader.line_num + 1
        for row in ([cell.strip() for cell in row] for row in reader):
            if any(row[width:]):
                raise ConfigError(
                    f"{name}, line {line}, has more cells than the header. "
                    f"Put quotes round a cell that holds a {delimiter!r}."
                )
            if any(row) and row != header and row != ["```"]:  # A table that was pasted from a chat ends so.
                cells = dict(itertools.zip_longest(header[:width], row[:width], fillvalue=""))
                yield _Row(f"{name}, line {line}", cells, True, delimiter)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(f"{name}, line {line}, is not CSV ({error}). Check its quotes.") from None
    finally:
        csv.field_size_limit(usual_limit)


def _find_header(text: str, name: str) -> tuple[str, int]:
    """This finds the delimiter, and how many lines stand above the row that names the prompt's column."""
    found = []
    for above, line in enumerate(itertools.islice(io.StringIO(text), _ROWS_ABOVE_HEADER)):
        for position, delimiter in enumerate(",;\t"):
            titles = {plain_title(cell) for cell in line.split(delimiter) if len(cell) < 100}
            if not titles.isdisjoint(TITLES["prompt"]):
                # A title row may read "Questions", so the row that names most fields is the header.
                named = sum(not titles.isdisjoint(names) for names in TITLES.values())
                found.append((-named, titles.isdisjoint(("prompt", "question")), above, position, delimiter))
    if not found:
        raise ConfigError(
            f"{name} has no column called prompt. Begin it with a header such as prompt,expect,evidence, "
            "parted by commas, semicolons or tabs."
        )
    *_, above, _, delimiter = min(found)
    return delimiter, above


def _case(row: _Row) -> Case:
    with _at(row.place):
        if isinstance(row.cells, Case | str):
            return row.cells if isinstance(row.cells, Case) else Case(row.cells)
        if not isinstance(row.cells, Mapping):
            raise ConfigError(
                f"A case must be a ptc.Case, or an object with a prompt; not {row.cells!r:.80}."
            )
        return case_from_row(row.cells, cells_are_text=row.cells_are_text, delimiter=row.delimiter)


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None
    except RecursionError:  # Python gives up a little before the limit.
        raise ConfigError(
            f"{place}: The case is nested too near the limit of {MOST_LEVELS:,} levels. Flatten that value."
        ) from None
