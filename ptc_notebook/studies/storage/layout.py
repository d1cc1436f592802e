"""Name the files of a study's folder.

Branches merge because no two of them write different bytes under one name. A name holds a run's id, a
digest of the content, or a random token. Only the file of the accepted version is ever replaced.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ptc_notebook.studies.storage import saved
from ptc_notebook.studies.storage.base import SavedStudy
from ptc_notebook.studies.trials.trial import TrialKey
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.studies.versions.version import Version

MARKER = "study.json"
Put = Callable[[str, bytes], object]
"""Write a file, by its name within the folder."""

_WORD = "[a-z0-9][a-z0-9-]{0,39}"
_TRIAL = re.compile(rf"trials/({_WORD})_({_WORD})_(\d+)_(\w+)\.json")


def slug(name: str | None) -> str:
    """Spell a name so that every file system takes it and tells it from others. Comparisons have none."""
    if not name:
        return "_compare"
    if re.fullmatch(_WORD, name) and not re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name):
        return name
    return f"{re.sub('[^a-z0-9]+', '-', name.lower())[:30].strip('-')}_{digest(name)[:8]}"


def trial_file(key: TrialKey, run_id: str) -> str:
    """Put the key in the name where it fits, so that listing a folder opens no trial."""
    name = f"trials/{key.arm}_{key.case}_{key.repeat + 1}_{run_id}.json"
    return name if key_in(name) == (key, run_id) else f"trials/{run_id}.json"


def key_in(trial_file: str) -> tuple[TrialKey, str] | None:
    parts = _TRIAL.fullmatch(trial_file)
    return (TrialKey(parts[1], parts[2], int(parts[3]) - 1), parts[4]) if parts else None


def put_part(put: Put, kind: str, data: bytes) -> str:
    name = saved.name_of(data)
    put(part_file(kind, name), data)
    return name


def part_file(kind: str, name: str) -> str:
    if not name.isalnum():  # It comes from a file, and must not lead out of the folder.
        raise ValueError(f"{name!r} does not name {kind}")
    return f"{kind}/{name}.json"


def put_version(put: Put, evaluation: str | None, version: Version, stamp: int, entered: int) -> str:
    """Write a version's present state. `entered` is the stamp at which it last became the most recent."""
    fields = saved.pack_version(version, lambda data: put_part(put, "tools", data))
    data = saved.indented({"evaluation": evaluation, "id": version.id, "entered": entered, **fields})
    put(name := f"versions/{slug(evaluation)}/{stamp:013}_{version.id}_{saved.name_of(data)[:8]}.json", data)
    return name


def put_study(put: Put, study: SavedStudy, stamp: int) -> str:
    fields = saved.pack_study(study, lambda data: put_part(put, "tools", data))
    fields["design"]["cases"] = put_part(put, "cases", saved.one_a_line(fields["design"]["cases"]))
    data = saved.indented(saved.HEAD | fields)
    put(name := f"studies/{slug(study.design.evaluation)}/{stamp:013}_{saved.name_of(data)[:8]}.json", data)
    return name


def stamp_in(name: str) -> int:
    """Return the time in milliseconds with which a file's name opens, or -1 for a stray file."""
    stamp = re.match(r"\d{13}(?=_)", name.rpartition("/")[2])
    return int(stamp[0]) if stamp else -1
