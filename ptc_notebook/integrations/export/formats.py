"""Choose the format of an export, and write its text to a file."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from ptc_notebook.api.handle import Run
from ptc_notebook.integrations.export import literals
from ptc_notebook.integrations.export.agents_module import agents_module
from ptc_notebook.integrations.export.imports import MustImport
from ptc_notebook.integrations.export.javascript import declarations, javascript_module
from ptc_notebook.integrations.export.job import ExportJob
from ptc_notebook.integrations.export.request import first_request
from ptc_notebook.integrations.export.runs import notebook, regression_test
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.text import count
from ptc_notebook.store import files
from ptc_notebook.studies.versions.version import Version
from ptc_notebook.tools.toolbox import Tools

Format = Literal["request", "json", "typescript", "python", "javascript", "notebook", "pytest"]


def _definitions(job: ExportJob) -> str:
    tools = job.definitions()
    document = {"instructions": job.instructions, "tools": tools} if job.version else tools
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


# Each format's writer, and the sign that starts a comment in it.
_FORMATS: dict[str, tuple[Callable[[ExportJob], str], str | None]] = {
    "request": (first_request, None),
    "json": (_definitions, None),
    "typescript": (declarations, "//"),
    "python": (agents_module, "#"),
    "javascript": (javascript_module, "//"),
    "notebook": (notebook, None),
    "pytest": (regression_test, "#"),
}
_BY_FILE_NAME = {
    "*request.json": "request",
    "test_*.py": "pytest",
    "*_test.py": "pytest",
    "*.py": "python",
    "*.json": "json",
    "*.ts": "typescript",
    "*.js": "javascript",
    "*.mjs": "javascript",
    "*.ipynb": "notebook",
}


def export(
    tools_or_run: Tools | Callable[..., Any] | Run | Version,
    format: Format | None = None,
    *,
    tools: Tools | None = None,
    path: files.StrPath | None = None,
    overwrite: bool = False,
) -> str:
    """Write tools, a run or a version as source text. A warning names each thing that was not carried.

    Args:
        tools_or_run: A list of tools, a run, or a version of an evaluation.
        format: "request" for the first request of a version or a run, less its prompt; "json" for the
            `tools` of a Responses request; "typescript" for what a program can call; "python" for an Agents
            SDK module; "javascript" for a start on one; "notebook" for a run or a version to reopen; or
            "pytest" for a regression test of one. By default, what `path` suggests.
        tools: The functions of a version, which holds no code. "python" and "notebook" copy them.
        path: A file to write the text to.
        overwrite: Whether that file may exist already.
    """
    text, notes = write(tools_or_run, format_for(format, path), path, overwrite, tools)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return text


def format_for(format: str | None, path: files.StrPath | None) -> str:
    if format is None and path is not None:
        format = next((found for pattern, found in _BY_FILE_NAME.items() if Path(path).match(pattern)), None)
    if format is None or format not in _FORMATS:
        problem = (
            f"There is no format {format!r}.{did_you_mean(str(format), _FORMATS)}"
            if format
            else "Name a format."
        )
        raise ConfigError(f"{problem} The formats are {', '.join(_FORMATS)}.", code="unknown-format")
    return format


def write(
    given: object, format: str, path: files.StrPath | None, overwrite: bool, tools: Tools | None = None
) -> tuple[str, list[str]]:
    """Return the text of an export, and the notes that the user must read."""
    writer, sign = _FORMATS[format]
    imported: list[str] = []
    while True:
        job = ExportJob.of(given, tools, imported)
        try:
            text = writer(job)
            break
        except MustImport as needed:
            imported.append(needed.module)
    if hidden := len(job.secrets.placeholders):
        job.notes.append(f"The text has REDACTED in the place of {count(hidden, 'secret')}.")
    notes = list(dict.fromkeys(job.notes))
    if notes and sign:
        text = f"{literals.comment((f'TODO: {note}' for note in notes), sign)}\n\n{text}"
    if path is not None:
        _save(files.locate(path), text.encode(), overwrite)
    return text, notes


def _save(path: Path, data: bytes, overwrite: bool) -> None:
    try:
        if overwrite:
            files.write_atomically(path, data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.is_file():
            raise ConfigError(
                f"{path.name} exists, and was left as it is. Choose another name, "
                "or replace it with overwrite=True (--overwrite).",
                code="file-exists",
            ) from None
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}. Choose another path.", code="cannot-write"
        ) from None
