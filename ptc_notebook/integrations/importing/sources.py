"""Turn files and objects into JSON documents, each with a place that a message can name."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from ptc_notebook.integrations.importing.documents import CUT_SHORT, Document
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import valid_unicode
from ptc_notebook.store.files import locate
from ptc_notebook.store.reading import read_bytes

# A run with a deeper value could not be saved.
_MOST_LEVELS = 200
_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".sse", ".txt", ".log")
# White space, commas, comments, Markdown fences, and the framing of server-sent events.
_BETWEEN_DOCUMENTS = re.compile(r"(?:[\s,]+|data:(?: *\[DONE\])?|(?:(?:event|id|retry)?:|#|//|```)[^\r\n]*)*")


def is_path(source: str | os.PathLike[str]) -> bool:
    """Return whether a source names a file or a folder, and is not itself the text of a log."""
    return not (isinstance(source, str) and source.lstrip().startswith(("{", "[", "data:", "event:")))


def documents_in(source: object, place: str = "The source", container: object = None) -> Iterator[Document]:
    if isinstance(source, str) and not is_path(source):
        yield from _parse(source, place)
    elif isinstance(source, str | os.PathLike):
        yield from _read(locate(source))
    elif hasattr(source, "raw_responses") or hasattr(source, "run_data"):
        from ptc_notebook.integrations.importing.agents_result import documents_of

        yield from documents_in(documents_of(source), place)
    elif isinstance(source, Mapping | pydantic.BaseModel):
        _check_depth(source, place)
        text = valid_unicode(json.dumps(source, ensure_ascii=False, default=_plain))
        yield Document(json.loads(text), place, container)
    elif hasattr(source, "instrumentation_scope") and hasattr(source, "to_json"):  # It is a span of the SDK.
        yield from _parse(source.to_json(), place)
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        container = object()
        _check_depth(source, place, list | tuple)
        for number, part in enumerate(source, 1):
            yield from documents_in(part, f"{place}, entry {number}", container)
    else:
        raise ConfigError(
            f"{place} is {source!r:.60}, which is not a log. Pass an Agents SDK result, "
            "messages, requests, responses or spans, or the path of a file of them.",
            code="not-a-log",
        )


def _too_deep(place: str) -> ConfigError:
    return ConfigError(
        f"{place} is nested deeper than the limit of {_MOST_LEVELS} levels. Flatten that value.",
        code="too-deep",
    )


def _check_depth(value: Any, place: str, kinds: Any = dict | list | tuple) -> None:
    level = [value] if isinstance(value, kinds) else []
    for _ in range(_MOST_LEVELS):
        parts = (part for each in level for part in (each.values() if isinstance(each, dict) else each))
        if not (level := [*{id(part): part for part in parts if isinstance(part, kinds)}.values()]):
            return
    raise _too_deep(place)


def _plain(value: object) -> object:
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) else str(value)


def _read(path: Path) -> Iterator[Document]:
    if path.is_dir():
        logs = (file for file in path.glob("[!.]*") if file.suffix.lower() in _LOG_SUFFIXES)
        for file in sorted(logs, key=_numbers_in_order):
            yield from _read(file)
        return
    try:
        data = read_bytes(path)
        # A log that is still being written may end within a character.
        text = codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeDecodeError:
        raise ConfigError(
            f"{path.name} is not text in UTF-8. Unpack it, or save it as UTF-8.", code="not-text"
        ) from None
    yield from _parse(text, path.name)


def _numbers_in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def _parse(text: str, name: str) -> Iterator[Document]:
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    file = object()
    while (following := _next_document(text, end)) < len(text):
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = (
                f"{name}, line {error.lineno}, is cut short or is not JSON ({error.msg}: column "
                f"{error.colno}). Mend or remove it. A log is JSON, JSON Lines or server-sent events."
            )
            if not (end and text[start] in "{[" and text.find("\n", start) < 0):
                raise ConfigError(problem, code="not-json") from None
            yield Document({"type": CUT_SHORT, "problem": problem}, f"{name}, line {line}", file)
            return
        except RecursionError:
            raise _too_deep(f"{name}, line {line},") from None
        _check_depth(value, f"{name}, line {line},", list)
        yield from _objects(value, f"{name}, line {line}", file)


def _next_document(text: str, position: int) -> int:
    between = _BETWEEN_DOCUMENTS.match(text, position)
    assert between is not None
    return between.end()


def _objects(value: object, place: str, container: object) -> Iterator[Document]:
    """Yield the objects in a parsed value. A string in it is never taken for a path."""
    if isinstance(value, list):
        container = object()
        for number, part in enumerate(value, 1):
            yield from _objects(part, f"{place}, entry {number}", container)
    elif isinstance(value, dict):
        yield from documents_in(value, place, container)
    else:
        raise ConfigError(
            f"{place} holds {value!r:.60}. Log each item, request or response as an object.", code="not-a-log"
        )
