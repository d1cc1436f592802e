"""Open whatever was saved or kept: a run, a report or a version."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.ids import is_id
from ptc_notebook.store import files, kept
from ptc_notebook.store.reading import parse_json, read_bytes
from ptc_notebook.store.saved import Saved, decode
from ptc_notebook.views import hints


def load(path: files.StrPath) -> Run | Any:
    """Open a `Run`, a `Report` or a `Version`. Loading runs no code.

    Args:
        path: A file that `save` wrote, a kept run's id, a report's address, or a study's folder, which
            opens its latest report. A path that exists wins over an id.
    """
    place = files.locate(path)
    if not place.exists() and (shown := hints.recall(path)) is not None:
        return shown
    if is_id(path) and not place.exists():
        return _load_kept(str(path))
    # A study in a folder of an earlier format has an address before it has a file.
    if place.is_dir() or (place.parent.parent.name == "studies" and not place.exists()):
        return _load_report(path)
    return _load_file(path, place)


def _load_kept(kept_id: str) -> Any:
    try:
        return Run._loaded(kept.read(kept_id))
    except ConfigError as no_run:
        try:
            return _load_report(kept_id)
        except ConfigError as no_report:
            raise (no_run if no_report.code == "not-kept" else no_report) from None


def _load_file(path: files.StrPath, place: Path) -> Any:
    data = read_bytes(place)
    document: Any = None
    with contextlib.suppress(ValueError):  # `decode` names the cause.
        document = parse_json(data, place.name)
    match document:
        case {"format": "ptc_notebook.study"}:
            return _load_report(path)
        case {"format": "ptc_notebook.version"}:
            from ptc_notebook.studies.versions.version import version_from

            return version_from(document, place.name)
        case {"trial": {"tools": str(tools)}}:
            from ptc_notebook.studies.storage.opening import read_trial

            return Run._loaded(Saved(read_trial(place, data, tools), resumed=True))
    return Run._loaded(decode(data, place.name), place)


def _load_report(address: files.StrPath) -> Any:
    from ptc_notebook.studies.report import load_report

    return load_report(address)
