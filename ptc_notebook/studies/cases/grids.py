"""Read the rows of a CSV or TSV file or a workbook, under whichever row is its header."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import python_calamine as calamine

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies.cases.columns import TITLES, Row, columns_in, names_a_prompt, plain_title

_ROWS_ABOVE_HEADER = 20
_QUOTED_CELL = re.compile(r' *"((?:[^"]++|"")*+)" *(?=[\t\n]|\Z)')
_PLAIN_CELL = re.compile(r"[^\t\n]*")
_Numbered = tuple[int, list[Any]]


def delimited_rows(text: str, name: str) -> Iterator[Row]:
    lines = list(itertools.islice(io.StringIO(text), _ROWS_ABOVE_HEADER))
    candidates = [
        (rank, above, position, delimiter)
        for above, line in enumerate(lines)
        for position, delimiter in enumerate("\t,;" if name.lower().endswith(".tsv") else ",;\t")
        if (rank := _rank_as_header(line.split(delimiter)))
    ]
    if not candidates:
        raise _no_header(name, "parted by commas, semicolons or tabs")
    _, above, _, delimiter = min(candidates)
    body = text[sum(map(len, lines[:above])) :]
    rows = _split_at_tabs(body) if delimiter == "\t" else _split_as_csv(body, delimiter, name, above)
    return _under_header(((above + line, cells) for line, cells in rows), f"{name}, line", delimiter)


def workbook_rows(data: bytes, name: str) -> Iterator[Row]:
    """Read the first visible sheet that has a column of prompts, and name any others that have one."""
    tables = {}
    for title, grid in _sheets(data, name):
        ranks = [
            (rank, at)
            for at, cells in enumerate(grid[:_ROWS_ABOVE_HEADER])
            if (rank := _rank_as_header(cells))
        ]
        if ranks:
            tables[title] = min(ranks), grid
    if not tables:
        raise _no_header(name, "on a visible sheet")
    title = min(tables, key=lambda title: tables[title][0][0])
    (_, above), grid = tables.pop(title)
    if tables:
        warnings.warn(
            f"Only the sheet {title} of {name} is read, and not {', '.join(tables)}. "
            "For another, pass pandas.read_excel(path, sheet_name=...).",
            stacklevel=2,
        )
    return _under_header(enumerate(grid[above:], above + 1), f"{name}, sheet {title}, row", "\t")


def _sheets(data: bytes, name: str) -> Iterator[tuple[str, list[list[Any]]]]:
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in book.sheets_metadata:
            if (
                about.visible != calamine.SheetVisibleEnum.Visible
                or about.typ != calamine.SheetTypeEnum.WorkSheet
            ):
                continue
            has_merges = not name.lower().endswith(".ods")
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
            grid = [
                list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
            ]
            # A cell that is merged down a column holds for each of its rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                for row in grid[top + 1 : bottom + 1]:
                    row[left : left + 1] = grid[top][left : left + 1]
            yield about.name, grid
    except calamine.CalamineError as error:
        raise ConfigError(
            f"{name} cannot be read as a workbook ({error}). Save it again, with no password.",
            code="bad-file",
        ) from None


def _cell(value: object) -> object:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
    if isinstance(value, float):  # A spreadsheet shows 15 digits, and has no integers of its own.
        return int(value) if value.is_integer() else float(f"{value:.15g}")
    return value.value if isinstance(value, calamine.CellError) else value


def _rank_as_header(cells: list[Any]) -> tuple[int, bool] | None:
    """Rank a row, lowest first. A title may read "Questions", so the row that names most fields wins."""
    titles = {plain_title(cell) for cell in cells if isinstance(cell, str) and len(cell) < 100}
    if not names_a_prompt(titles):
        return None
    return -sum(not titles.isdisjoint(names) for names in TITLES.values()), titles.isdisjoint(
        ("prompt", "question")
    )


def _no_header(name: str, how: str) -> ConfigError:
    return ConfigError(
        f"{name} has no column called prompt. Begin it with a header such as prompt,expect,evidence, {how}.",
        code="no-prompt-column",
    )


def _under_header(rows: Iterable[_Numbered], place: str, delimiter: str) -> Iterator[Row]:
    stripped = ((line, [c.strip() if isinstance(c, str) else c for c in cells]) for line, cells in rows)
    line, header = next(stripped)
    with Row(f"{place} {line}").named_in_errors():
        for title in columns_in(tuple(header)).values():
            if header.count(title) > 1:
                raise ConfigError(f"There are two columns called {title}. Keep one.", code="duplicate-column")
    width = max(position for position, title in enumerate(header, 1) if title != "")
    is_text = place.endswith("line")
    for line, cells in stripped:
        if is_text and any(cells[width:]):
            raise ConfigError(
                f"{place} {line}, has more cells than the header. "
                f"Put quotes round a cell that holds a {delimiter!r}.",
                code="bad-file",
            )
        # A table that was pasted from a chat ends with a fence.
        if any(cell != "" for cell in cells[:width]) and cells not in (header, ["```"]):
            by_title = dict(itertools.zip_longest(header[:width], cells[:width], fillvalue=""))
            yield Row(f"{place} {line}", by_title, True, delimiter)


def _split_as_csv(text: str, delimiter: str, name: str, above: int) -> Iterator[_Numbered]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    # The limit is the whole process's, so it is put back.
    usual_limit = csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"{name}, line {above + line}, is not CSV ({error}). Check its quotes.", code="bad-file"
        ) from None
    finally:
        csv.field_size_limit(usual_limit)


def _split_at_tabs(text: str) -> Iterator[_Numbered]:
    """Split TSV. A quote is plain text there, unless it encloses a whole cell as Excel writes one."""
    most_tabs = text.partition("\n")[0].count("\t")
    position, line = 0, 1
    while position < len(text):
        start, cells = position, list[str]()
        while not cells or text[position - 1 : position] == "\t":
            quoted = _QUOTED_CELL.match(text, position)
            if quoted and not _spans_plain_rows(quoted, most_tabs):
                cells.append(quoted[1].replace('""', '"'))
                position = quoted.end() + 1
            elif plain := _PLAIN_CELL.match(text, position):
                cells.append(plain[0])
                position = plain.end() + 1
        yield line, cells
        line += text.count("\n", start, position)


def _spans_plain_rows(quoted: re.Match[str], most_tabs: int) -> bool:
    """Say whether the lines between two quotes are rows as they stand, as from `"Big` down to `27"`."""
    if "\t" not in quoted[1]:
        return False
    text = quoted.string
    start, end = text.rfind("\n", 0, quoted.start()) + 1, text.find("\n", quoted.end())
    lines = [line for line in text[start : None if end < 0 else end].split("\n") if line.strip()]
    return all(1 <= line.count("\t") <= most_tabs for line in lines)
