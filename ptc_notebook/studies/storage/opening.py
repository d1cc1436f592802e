"""Open a study, or a trial's file, from wherever it is kept."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.ids import is_id
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.store.reading import read_bytes
from ptc_notebook.studies.storage import layout, saved
from ptc_notebook.studies.storage.base import SavedStudy, Storage, in_memory
from ptc_notebook.studies.storage.database import find_study
from ptc_notebook.studies.storage.directory import Directory
from ptc_notebook.studies.storage.folder import open_study


def load_study(address: files.StrPath) -> tuple[Storage, SavedStudy]:
    """Open the study at an address that `save_study` gave, or a folder's latest."""
    place, path = files.locate(address), Path(address)
    if is_id(address) and not place.exists():
        if found := in_memory.get(str(address)) or find_study(str(address)):
            return found[0], dataclasses.replace(found[1], address=str(address))
        raise ConfigError(
            f"No report has the id {address}. Run its study again: the trials that are kept cost nothing.",
            code="not-kept",
        )
    if place.is_dir():
        return open_study(Directory(address), None)
    if place.name == layout.MARKER:
        return open_study(Directory(path.parent), None)
    if place.parent.parent.name != "studies":
        raise ConfigError(
            f"{address} is not a study's folder, nor a file in the `studies` of one.", code="not-a-study"
        )
    folder = path.parents[2] if len(path.parents) > 2 and ".." not in path.parts[-3:] else place.parents[2]
    return open_study(Directory(folder), "/".join(place.parts[-3:]))


def read_trial(file: Path, data: bytes, tools: str) -> Record:
    """Read a trial's file with its tool definitions, which its folder keeps under the name `tools`."""
    with saved.reading(file.name):
        part = layout.part_file("tools", tools)
    if not (definitions := file.parent.parent / part).exists():
        raise ConfigError(
            f"{file.name} is a trial whose tools are in {part} of its study's folder. Open it there. "
            "To move it, open it there and call save().",
            code="trial-outside-folder",
        )
    return saved.decode_trial(data, read_bytes(definitions), file.name)
