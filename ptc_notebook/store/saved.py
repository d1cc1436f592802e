"""Save a record as one JSON document, which docs/saved-format.md describes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

import orjson
import pydantic
import pydantic_core

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import Event, RunStarted
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.store.migrations import FORMAT_VERSION, migrate
from ptc_notebook.store.reading import parse_json

FORMAT = "ptc_notebook.run"
_RESTORE = "Restore it from a copy, or save the run again."


@dataclass(frozen=True)
class Saved:
    record: Record
    resumed: bool = False
    """Some copy of this run has been resumed, so no other may be."""


@functools.cache
def _events() -> pydantic.TypeAdapter[list[Event]]:
    return pydantic.TypeAdapter(list[Annotated[Event, pydantic.Field(discriminator="kind")]])


def encode_events(events: Event | Sequence[Event]) -> bytes:
    return dumps(events, _plain, orjson.OPT_NON_STR_KEYS)


def _plain(value: object) -> object:
    return value.decode() if isinstance(value, bytes) else pydantic_core.to_jsonable_python(value)


def encode(saved: Saved) -> bytes:
    """Encode a run with each event on a line of its own, so that a diff of two files reads well."""
    if saved.record.status == "running":
        raise ConfigError(
            "This run is still going on. Open it again with ptc.load when it has ended.", code="still-running"
        )
    events = b",\n".join(map(encode_events, saved.record.events))
    head = orjson.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "resumed": saved.resumed})
    return head[:-1] + b',"events":[\n' + events + b"\n]}\n"


def decode(data: bytes, name: str) -> Saved:
    """Read the run in `data`. `name` is the file's, for the messages."""
    try:
        document = parse_json(data, name)
    except orjson.JSONDecodeError as error:
        raise ConfigError(
            f"{name} is cut short, or is not JSON in UTF-8 ({error}). {_RESTORE}", code="damaged-file"
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ConfigError(
            f"{name} is not a run saved by ptc_notebook. "
            "For a log or a trace, use ptc_notebook.interop.import_run.",
            code="not-a-saved-run",
        )
    record = record_from(document.get("events"), document.get("format_version"), name)
    if record.status == "running":
        raise ConfigError(f"{name} is damaged (its last event is missing). {_RESTORE}", code="damaged-file")
    return Saved(record, bool(document.get("resumed")))


def record_from(events: Any, version: object, name: str) -> Record:
    """Migrate and check the events of any released format version."""
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ConfigError(
            f"{name} has format_version {version}, from a newer ptc_notebook; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade ptc_notebook to open it.",
            code="newer-format",
        )
    try:
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"its format_version is {version!r}")
        match events:
            case [{"kind": "run_started", "setup": dict()}, *_]:
                checked = _events().validate_python(migrate(events, version))
                return Record(cast(Setup, cast(RunStarted, checked[0]).setup), checked)
        raise ValueError("it does not begin with the run's setup")
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"events.{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except LookupError as error:
        cause = f"{error} is missing"
    except (AttributeError, TypeError, ValueError) as error:  # A migration reads the events unchecked.
        cause = str(error)
    raise ConfigError(f"{name} is damaged ({cause}). {_RESTORE}", code="damaged-file")
