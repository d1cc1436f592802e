"""This module turns one row of a table into a case, by the titles and cell formats that people use."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import json
import re
from collections.abc import Mapping
from typing import Any

import orjson

from ptc_notebook.analysis.matching import CURRENCY
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import parse_json
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.expectations import Number

# Where a table has several names of one field, the first wins: `answer` may be what some model once said.
TITLES = {
    "prompt": ("prompt", "question", "messages", "input", "query", "user_input", "prompts", "questions"),
    "expect": (
        *("expect", "expected", "expected_answer", "expected_output", "expected_result", "expected_response"),
        *("expected_value", "correct_answer", "reference_answer", "gold_answer", "ground_truth", "ideal"),
        *("answer", "answers"),
    ),
    "evidence": ("evidence",),
    "user": ("user",),
    "data": ("data",),
    "faults": ("faults",),
    "name": ("name",),
    "group": ("group", "tag"),
}
_ERROR_CELL = re.compile(r"#[A-Z¡¿][A-Z/0]+[!?]|#N/?[ADV]|#{4,}|Err:5\d\d")
_MARKS = re.compile(rf"\s?(?:{CURRENCY}|%)\s?")
_MARKED_NUMBER = re.compile(rf"[-−]?{CURRENCY}\s?-?[\d,.]+|[-−]?[\d,.]+\s?(?:{CURRENCY}|%)")
# Matched as text, these would fail every right answer: 1.2E+14, (5), 5-, 12 000 and 1.234,5.
_REFORMATTED = re.compile(
    r"-?\d(?:[.,]\d+)?E[+-]\d\d+|\(\d[\d.,]*\)|\d[\d.,]*-"
    r"|-?\d{1,3}(?:[\xa0\u202f]\d{3})+(?:[.,]\d+)?"
    r"|(?!-?[1-9]\d{0,2},\d{3}$)-?\d+(?:\.\d{3})*,\d+"
)
# Where semicolons part the cells, 1.234 may be a thousand and more, and 1,234 a little over one.
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3}|(?:\.\d{3})+)")


def plain_title(title: object) -> str:
    """`Expected Output`, `expectedOutput` and `expected-output` are all `expected_output`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(title)).lower()))


@functools.lru_cache(maxsize=64)
def columns_in(titles: tuple[Any, ...]) -> dict[str, Any]:
    """This gives the title that holds each field. It refuses a slip that would leave the cases unchecked."""
    by_plain = {plain_title(title): title for title in titles[::-1]}
    by_plain |= {title: title for title in titles if title in TITLES}
    found = {
        field: next(by_plain[name] for name in names if name in by_plain)
        for field, names in TITLES.items()
        if by_plain.keys() & names
    }
    for title in sorted(by_plain.keys() - {name for names in TITLES.values() for name in names}):
        for near in difflib.get_close_matches(
            title, TITLES.keys() - found.keys() - {"user", "data"}, n=1, cutoff=0.8
        ):
            raise ConfigError(
                f"`{title}` is not a field of a case. Call it `{near}`, or something unlike it."
            )
    return found


def case_from_row(row: Mapping[Any, Any], *, cells_are_text: bool, delimiter: str | None = None) -> Case:
    """This makes a case of a row. With `cells_are_text`, a cell may hold a list, as in a CSV file."""
    fields: dict[str, Any] = {}
    for field, title in columns_in(tuple(row)).items():
        fields[field] = value = row[title]
        if not isinstance(value, str):
            continue
        if not (cell := value.strip()):
            fields[field] = None
        elif _ERROR_CELL.fullmatch(cell) and field not in ("name", "group"):
            raise ConfigError(
                f"{cell} in the column {title} is a spreadsheet's error. Mend it, or write the value in."
            )
        elif field in ("expect", "evidence", "faults"):
            if field != "faults" and (delimiter or _MARKS.search(cell)):
                _refuse_reformatted(cell, title, delimiter)
            fields[field] = _values_in(value, field) if cells_are_text else _value(value, field)
        elif cells_are_text and field in ("user", "data"):
            fields[field] = _structure_in(cell) if cell.startswith(("[", "{")) else value
        elif cells_are_text and plain_title(title) == "messages" and cell.startswith("["):
            fields[field] = _structure_in(cell) or value
    if fields.get("prompt") is None:
        raise ConfigError("The prompt is missing. Fill it in, or delete the row.")
    return Case(**fields)


def read_json(text: str) -> Any:
    """This refuses JSON that is too deep. Unlike orjson, it reads NaN and keeps every digit of an integer."""
    with contextlib.suppress(orjson.JSONDecodeError):
        parse_json(text, "The case")
    return json.loads(text)


def _refuse_reformatted(cell: str, title: object, delimiter: str | None) -> None:
    digits = _MARKS.sub("", cell)
    if _REFORMATTED.fullmatch(digits) or (delimiter == ";" and _AMBIGUOUS.fullmatch(digits)):
        raise ConfigError(
            f"{cell} in the column {title} looks like a number in a spreadsheet's format. "
            f'Write it in full, like -1234.5; or, to look for just that text, as ["{cell}"].'
        )


def _values_in(cell: str, field: str) -> object:
    """A cell holds a list as `a|b`, or as JSON or pandas writes one, whose texts are taken as they are."""
    if cell.startswith(("[", "{")) and (written := _structure_in(cell)) is not None:
        return written
    values = [_value(part, field) for part in cell.split("|") if part.strip()]
    return values[0] if len(values) == 1 and isinstance(values[0], Number) else values


def _structure_in(cell: str) -> object:
    for read in (read_json, ast.literal_eval):
        try:
            return read(cell)
        except ConfigError:
            raise
        except (ValueError, SyntaxError, TypeError):
            pass
    return None


def _value(text: str, field: str) -> str | Number:
    """A spreadsheet shows a number as `$1,234.50` or `12%`, and neither an answer nor a tool need do so."""
    if field == "faults" or not _MARKED_NUMBER.fullmatch(text.strip()):
        return text
    try:
        number = Number(text.strip())
    except ConfigError:  # Such as 1.2.3%.
        return text
    return number if field == "expect" else _MARKS.sub("", text)
