"""Turn trials, versions and studies into JSON and back, for the folder and the store alike.

Tool definitions are large and seldom change. So they are kept apart, as a *part* named by its digest, and
trials, versions and studies hold only that name. docs/study-folder.md describes the files.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import orjson
import pydantic

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.store.reading import parse_json
from ptc_notebook.store.saved import decode, record_from
from ptc_notebook.studies.storage.base import Accepted, SavedStudy
from ptc_notebook.studies.trials.trial import Notes, TrialKey, saved_form
from ptc_notebook.studies.versions.spec import ArmSpec, definitions_of
from ptc_notebook.studies.versions.version import Version

T = TypeVar("T")
Json = dict[str, Any]
PutTools = Callable[[bytes], str]
"""Keep tool definitions, and return their name."""
GetTools = Callable[[str], bytes]

FORMAT = "ptc_notebook.study"
FORMAT_VERSION = 3
HEAD = {"format": FORMAT, "format_version": FORMAT_VERSION}
RESTORE = "Restore it from a copy."
DELETE_TRIAL = "If it is deleted, the study runs that trial again."

_adapter: Any = functools.cache(pydantic.TypeAdapter)


def read(kind: type[T], value: object) -> T:
    valid: T = _adapter(kind).validate_python(value)
    return valid


def plain(value: object) -> Json:
    """Return a dataclass as JSON values, without the fields that have their default."""
    fields: Json = _adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)
    return fields


def indented(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def one_a_line(values: Iterable[object]) -> bytes:
    return b"[\n" + b",\n".join(map(orjson.dumps, values)) + b"\n]\n"


def name_of(part: bytes) -> str:
    return hashlib.sha256(part).hexdigest()[:16]


@contextlib.contextmanager
def reading(name: str, fix: str = RESTORE) -> Iterator[None]:
    """Blame the file `name` for whatever the block cannot make sense of."""
    try:
        yield
    except ConfigError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        if isinstance(error, pydantic.ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise ConfigError(f"{name} is damaged ({cause}). {fix}", code="damaged-study") from None


def format_of(document: Any, name: str) -> int:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ConfigError(
            f"{name} is not a study of ptc_notebook. Choose another folder.", code="not-a-study"
        )
    if (version := document.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise ConfigError(
            f"{name} has format_version {version}, and this ptc_notebook reads up to version "
            f"{FORMAT_VERSION}. Upgrade ptc_notebook to open it.",
            code="newer-format",
        )
    return int(document["format_version"])


def pack_arm(arm: ArmSpec, put: PutTools) -> Json:
    fields = plain(dataclasses.replace(arm, specs=()))
    if arm.specs:
        fields["specs"] = put(one_a_line(arm.specs))
        if arm.tools == definitions_of(arm.specs):
            del fields["tools"]
    return fields


def unpack_arm(fields: Json, get: GetTools) -> ArmSpec:
    specs = parse_json(get(fields["specs"]), "The tools") if "specs" in fields else ()
    arm = read(ArmSpec, {"tools": {}} | fields | {"specs": specs})
    return arm if "tools" in fields else dataclasses.replace(arm, tools=definitions_of(arm.specs))


def pack_version(version: Version, put: PutTools) -> Json:
    bare = dataclasses.replace(version.setup, tools={}, specs=())
    return plain(dataclasses.replace(version, setup=bare)) | {"setup": pack_arm(version.setup, put)}


def unpack_version(fields: Json, get: GetTools) -> Version:
    return read(Version, fields | {"setup": unpack_arm(fields["setup"], get)})


def pack_study(study: SavedStudy, put: PutTools) -> Json:
    fields = plain(dataclasses.replace(study, design=dataclasses.replace(study.design, arms=())))
    fields["design"]["arms"] = [pack_arm(arm, put) for arm in study.design.arms]
    return fields


def unpack_study(fields: Json, get: GetTools) -> SavedStudy:
    arms = [unpack_arm(arm, get) for arm in fields["design"]["arms"]]
    return read(SavedStudy, fields | {"design": fields["design"] | {"arms": arms}})


def encode_accepted(evaluation: str | None, accepted: Accepted) -> bytes:
    """Give each case a line, so that a review shows which grades moved."""
    head = indented({"evaluation": evaluation, "version_id": accepted.version_id})
    cases = (b"    %b: %b" % (orjson.dumps(key), orjson.dumps(case)) for key, case in accepted.cases.items())
    return head.removesuffix(b"\n}\n") + b',\n  "cases": {\n' + b",\n".join(cases) + b"\n  }\n}\n"


def without_tools(record: Record) -> Record:
    """Return a record that is only fit to be encoded, as its events lack the tool definitions."""
    bare, setup = copy.copy(record), dataclasses.replace(record.setup, tools=())
    bare.events = [dataclasses.replace(record.starts[0], setup=setup), *record.events[1:]]
    return bare


def encode_trial(key: TrialKey, record: Record, notes: Notes, put: PutTools) -> bytes:
    """Encode a saved run with one more key, `trial`, which has its notes and names its tools."""
    head = {**key._asdict(), "id": record.id, "tools": put(one_a_line(record.setup.tools)), **plain(notes)}
    return b'{"trial":' + orjson.dumps(head) + b",\n" + saved_form(without_tools(record))[1:]


def trial_head(data: bytes, name: str) -> Json:
    """Return what a trial's file has under `trial`, and leave its run unchecked."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if isinstance(head := parse_json(data, name)["trial"], dict):
            return head
    try:
        decode(data, name)  # It names the cause, if the file is not even a saved run.
    except ConfigError as error:
        raise ConfigError(f"{error} {DELETE_TRIAL}", code="damaged-study") from None
    raise ConfigError(f"{name} is a saved run, and not a trial. {DELETE_TRIAL}", code="damaged-study")


def decode_trial(data: bytes, tools: bytes, name: str) -> Record:
    with reading(name, DELETE_TRIAL):
        document = parse_json(data, name)
        document["events"][0]["setup"]["tools"] = parse_json(tools, name)
    return record_from(document["events"], document.get("format_version"), name)
