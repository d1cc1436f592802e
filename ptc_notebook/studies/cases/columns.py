"""Turn one row of a table into a case, by the titles and cell formats that people use."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from ptc_notebook.analysis.matching import CURRENCY
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import MOST_LEVELS, parse_json
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.expectations import ONE_NUMBER, AnyOf, Number, listed, text_from

# A list under one of these titles holds alternatives. Under any other, the answer must have all of it.
_ALTERNATIVES = (
    *("expected_answers", "correct_answers", "reference_answers", "gold_answers", "golden_answers"),
    *("accepted_answers", "acceptable_answers", "possible_answers", "valid_answers", "ground_truths"),
    *("ideal", "references", "target", "targets", "answers", "answer_aliases", "aliases"),
)
# Where a table has several names of one field, the first wins: `answer` may be what some model once said.
TITLES = {
    "prompt": ("prompt", "question", "messages", "input", "query", "user_input", "prompts", "questions"),
    "expect": (
        *("expect", "expected", "expected_answer", "expected_output", "expected_result", "expected_response"),
        *("expected_value", "correct_answer", "reference_answer", "gold_answer", "ground_truth", "ideal"),
        *(
            "reference",
            "reference_output",
            "reference_response",
            "ground_truth_answer",
            "golden_answer",
            "gold",
        ),
        *("true_answer", "ideal_answer", "target_answer"),
        *(
            title
            for title in _ALTERNATIVES
            if title not in ("references", "answers", "answer_aliases", "aliases")
        ),
        # Beside `answer`, a column of `references` holds its sources.
        *("answers", "answer", "references", "answer_aliases", "aliases"),
    ),
    "evidence": ("evidence",),
    "user": ("user",),
    "data": ("data",),
    "faults": ("faults",),
    "name": ("name",),
    "group": ("group", "tag"),
}
_WORKED_SOLUTION = re.compile(r"(?:^|\s)####[ \t]*([^#\s][^\n]*)\Z")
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


class Row(NamedTuple):
    place: str
    """Where the row is, for an error."""
    cells: Any = None
    cells_are_text: bool = False
    """A cell of text may hold a list, as in a CSV file."""
    delimiter: str | None = None
    """Set if a spreadsheet may have written the row. A workbook has the tab."""

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{self.place}: {error}", code=error.code) from None
        except RecursionError:  # Python gives up a little before the limit.
            raise ConfigError(
                f"{self.place}: The case is nested too near the limit of {MOST_LEVELS:,} levels. Flatten it.",
                code="too-deep",
            ) from None


def plain_title(title: object) -> str:
    """Write `Expected Output`, `expectedOutput` and `expected-output` as `expected_output`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(title)).lower()))


@functools.lru_cache(maxsize=64)
def columns_in(titles: tuple[Any, ...]) -> dict[str, Any]:
    """Return the title that holds each field. Refuse a slip that would leave the cases unchecked."""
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
                f"`{title}` is not a field of a case. Call it `{near}`, or something unlike it.",
                code="misspelt-column",
            )
    return found


def names_a_prompt(titles: Iterable[object]) -> bool:
    return any(plain_title(title) in TITLES["prompt"] for title in titles)


def foreign_fields(rows: Sequence[Row]) -> set[str]:
    """Find the columns that share a title with a field and hold something else, such as a user's name."""
    cells: dict[str, list[Any]] = {"evidence": [], "user": []}
    for row in rows:
        with row.named_in_errors():
            for field, title in (
                columns_in(tuple(row.cells)).items() if isinstance(row.cells, Mapping) else ()
            ):
                if field in cells and (cell := row.cells[title]) is not None:
                    is_json = row.cells_are_text and isinstance(cell, str) and cell.startswith(("[", "{"))
                    cells[field] += (
                        [(_structure_in(cell) or [cell]) if is_json else cell] if str(cell) else []
                    )
    is_foreign = {
        "evidence": any(_is_nested(part) for cell in cells["evidence"] for part in listed(cell)),
        "user": cells["user"]
        and all(isinstance(cell, str | int | float | Mapping) for cell in cells["user"]),
    }
    return {field for field, found in is_foreign.items() if found}


def _is_nested(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def case_from_row(row: Row, foreign: set[str]) -> Case:
    fields: dict[str, Any] = {
        field: _read_cell(row.cells[title], field, title, row)
        for field, title in columns_in(tuple(row.cells)).items()
        if field not in foreign
    }
    if fields.get("prompt") is None:
        raise ConfigError("The prompt is missing. Fill it in, or delete the row.", code="no-prompt")
    if isinstance(fields.get("user"), Iterable):
        fields["user"] = [text_from(line, "user") for line in listed(fields["user"])]
    if fields.get("expect") is not None:
        fields["expect"] = _alternatives(
            fields["expect"], plain_title(columns_in(tuple(row.cells))["expect"])
        )
    return Case(**fields)


def _read_cell(value: Any, field: str, title: object, row: Row) -> Any:
    if not isinstance(value, str):
        # A workbook holds 12% as 0.12, so an answer may give either.
        is_fraction = field == "expect" and row.delimiter and isinstance(value, float)
        return Number(value) if is_fraction else value
    if not (cell := value.strip()):
        return None
    if _ERROR_CELL.fullmatch(cell) and field not in ("name", "group"):
        raise ConfigError(
            f"{cell} in the column {title} is a spreadsheet's error. Mend it, or write the value in.",
            code="error-cell",
        )
    if field == "expect" and (worked := _WORKED_SOLUTION.search(cell)):
        return Number(worked[1]) if ONE_NUMBER.fullmatch(worked[1]) else worked[1]
    if field in ("expect", "evidence", "faults"):
        if field != "faults" and (row.delimiter or _MARKS.search(cell)):
            _refuse_reformatted(cell, title, row.delimiter)
        return _values_in(value, field) if row.cells_are_text else _value(value, field)
    if not row.cells_are_text:
        return value
    if field in ("user", "data"):
        return _json_in(cell, field)
    is_messages = plain_title(title) == "messages" and cell.startswith("[")
    return (_structure_in(cell) or value) if is_messages else value


def _json_in(cell: str, field: str) -> Any:
    if not cell.startswith(("[", "{")):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(cell) if field == "data" else cell
        return cell
    if (value := _structure_in(cell)) is None:
        raise ConfigError(
            f"{cell:.60} in the column {field} is not JSON. Check its quotes and brackets.", code="bad-file"
        )
    return value


def _alternatives(expect: Any, title: str) -> Any:
    """Read a list of accepted answers, or the object in which SQuAD or TriviaQA holds them."""
    if isinstance(expect, Mapping) and expect.keys() & {"text", "aliases"}:
        expect = [text for key in ("value", "text", "aliases") for text in listed(expect.get(key))]
    elif title not in _ALTERNATIVES:
        return expect
    members = [each.get("text", each) if isinstance(each, Mapping) else each for each in listed(expect)]
    distinct = list({repr(member): member for member in members}.values())
    return AnyOf(distinct) if len(distinct) > 1 else distinct[0] if distinct else None


def read_json(text: str) -> Any:
    """Parse JSON that is not too deep. Unlike orjson, read NaN and keep every digit of an integer."""
    with contextlib.suppress(orjson.JSONDecodeError):
        parse_json(text, "The case")
    return json.loads(text)


def _refuse_reformatted(cell: str, title: object, delimiter: str | None) -> None:
    digits = _MARKS.sub("", cell)
    if _REFORMATTED.fullmatch(digits) or (delimiter == ";" and _AMBIGUOUS.fullmatch(digits)):
        raise ConfigError(
            f"{cell} in the column {title} looks like a number in a spreadsheet's format. "
            f'Write it in full, like -1234.5; or, to look for just that text, as ["{cell}"].',
            code="ambiguous-number",
        )


def _values_in(cell: str, field: str) -> object:
    """Read a list written as `a|b`, or as JSON or pandas writes one, whose texts are taken as they are."""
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
    """Read `$1,234.50` or `12%` as a number, since neither an answer nor a tool need write it so."""
    if field == "faults" or not _MARKED_NUMBER.fullmatch(text.strip()):
        return text
    try:
        number = Number(text.strip())
    except ConfigError:  # Such as 1.2.3%.
        return text
    return number if field == "expect" else _MARKS.sub("", text)
