"""Read the rows of a file of cases: JSON, YAML or Parquet here, and the tables through `grids`."""

from __future__ import annotations

import ctypes
import importlib.util
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ptc_notebook.extras import importing_for
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import read_bytes, read_text
from ptc_notebook.studies.cases.columns import Row, names_a_prompt, read_json
from ptc_notebook.studies.cases.grids import delimited_rows, workbook_rows

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet", *_WORKBOOKS)
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
# What people leave in JSON that they edit by hand. Strings are matched first, so that they are kept.
_COMMENT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\\n]++|\\.)*+")|//[^\n]*|,(?=(?:\s|//[^\n]*)*+[]}])')


def file_rows(path: Path) -> Iterator[Row]:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return delimited_rows(read_text(path), path.name)
        case suffix if suffix in _WORKBOOKS:
            return workbook_rows(read_bytes(path), path.name)
        case ".json" | ".jsonl" | ".ndjson":
            return _json_rows(_COMMENT_OR_LAST_COMMA.sub(r"\1", _FENCE.sub("", read_text(path))), path.name)
        case ".yaml" | ".yml":
            with importing_for("Reading YAML"):
                from ptc_notebook.store.yaml_values import parse_yaml
            return _document_rows(parse_yaml(_FENCE.sub("", read_text(path)), path), path.name)
        case ".parquet":
            return frame_rows(_read_parquet(path), f"{path.name}, row")
    raise ConfigError(
        f"{str(path)!r:.100} is not a .csv, .tsv, .xlsx, .json, .jsonl, .yaml or .parquet file. Save the "
        "cases as one of those; or, if this is a prompt, pass [ptc.Case(prompt, expect=...)].",
        code="unknown-format",
    )


def frame_rows(frame: Any, place: str) -> Iterator[Row]:
    """Yield the rows of a polars or pandas frame."""
    if hasattr(frame, "to_dicts"):
        rows = frame.to_dicts()
    else:
        is_named = any(name is not None and name not in frame.columns for name in frame.index.names)
        frame = frame.reset_index(allow_duplicates=True) if is_named else frame
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for number, row in enumerate(rows, 1):
        yield Row(f"{place} {number}", {title: _as_typed(c) for title, c in row.items()}, cells_are_text=True)


def _as_typed(cell: Any) -> Any:
    """Undo what a frame does to a value: a list becomes an array, 47 is 47.0, and 0.1 is 0.10000000149."""
    if not isinstance(cell, float):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    if math.isnan(cell) or cell.is_integer():
        return None if math.isnan(cell) else int(cell)
    short = float(f"{cell:.7g}")
    return short if len(repr(cell)) > 15 and ctypes.c_float(short).value == cell else cell


def _read_parquet(path: Path) -> Any:
    data = io.BytesIO(read_bytes(path))
    with importing_for("Reading Parquet", "polars"):
        library = importlib.import_module("polars" if importlib.util.find_spec("polars") else "pandas")
        try:
            return library.read_parquet(data)
        except ImportError:  # pandas needs pyarrow for this.
            raise
        except Exception as error:  # Each library, and each engine of pandas, has errors of its own.
            raise ConfigError(
                f"{path.name} cannot be read as Parquet ({error}). Write it again.", code="bad-file"
            ) from None


def _json_rows(text: str, name: str) -> Iterator[Row]:
    """Read one document, or one case on each line, whichever of the two suffixes the file has."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    has_many = (
        len(lines) > 1 and lines[0][1].rstrip().endswith(("}", '"')) and lines[1][1].startswith(("{", '"'))
    )
    for number, piece in lines if has_many or len(lines) <= 1 else [(1, text)]:
        place = Row(f"{name}, line {number}")
        try:
            with place.named_in_errors():
                value = read_json(piece)
        except json.JSONDecodeError as error:
            line = piece.split("\n")[error.lineno - 1].strip()
            raise ConfigError(
                f"{name}, line {number + error.lineno - 1}, is not JSON ({error.msg}): {line!r:.60}. Give a "
                "list of objects, or one object on each line.",
                code="bad-file",
            ) from None
        if has_many or (isinstance(value, Mapping) and _is_one_case(value)):
            yield place._replace(cells=value)
        else:
            yield from _document_rows(value, name)


def _is_one_case(document: Mapping[Any, Any]) -> bool:
    asked = [value for title, value in document.items() if names_a_prompt([title])]
    return any(isinstance(value, str) or _is_messages(value) for value in asked)


def _is_messages(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(part, Mapping) and "role" in part for part in value)


def _document_rows(document: Any, name: str) -> Iterator[Row]:
    return (Row(f"{name}, case {number}", row) for number, row in enumerate(_records(document, name), 1))


def _records(document: Any, name: str) -> list[Any]:
    if not isinstance(document, Mapping) or _is_one_case(document):
        return document if isinstance(document, list) else [] if document is None else [document]
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], Mapping) and names_a_prompt(value[0])
    ]
    if len(lists) == 1:  # As in {"version": 2, "cases": [...]}.
        return lists[0]
    if all(isinstance(value, Mapping) and _is_one_case(value) for value in document.values()):
        return [{"name": key, **value} for key, value in document.items()]
    if names_a_prompt(document) and all(isinstance(value, dict | list) for value in document.values()):
        # pandas writes a column at a time.
        columns = {title: v if isinstance(v, dict) else dict(enumerate(v)) for title, v in document.items()}
        labels = {label: None for column in columns.values() for label in column}
        return [{title: column.get(label) for title, column in columns.items()} for label in labels]
    raise ConfigError(
        f"{name} has {'several lists' if lists else 'no list'} of cases. Give one list of objects, each with "
        f"a prompt. Its keys are {', '.join(map(str, document)):.200}.",
        code="bad-file",
    )
