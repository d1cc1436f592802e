"""Recorded tools answer from the calls of earlier runs, so a prompt can be tried with no service running."""

from __future__ import annotations

import itertools
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import genson

from ptc_notebook.api.handle import Run
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, MayHaveActed, NotRecorded
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.recorder import current_record
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.tools.arguments import Bound
from ptc_notebook.tools.capture import current_call
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.encoding import INTEGER_LIMIT
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.kinds import custom_tool
from ptc_notebook.tools.options import CALLERS, ToolOptions
from ptc_notebook.tools.schema_arguments import SchemaArguments

_LONG_INTEGER = re.compile(rb"[:\[,]\s*-?(\d{16,})\s*[,}\]]")


def recorded_tools(runs: Run | Iterable[Run]) -> list[Tool]:
    """This returns tools that answer from the calls of `runs`, for the model and its programs alike.

    A call gets the result that the same arguments got. Where the runs disagree, it gets that of a run with
    the same prompt, or else that of the last run. Any other call gets an error that says it was not
    recorded, and a study shows its trial as not measured.

    Args:
        runs: A run or a list of them, such as `import_runs` returns.
    """
    records = [run.record for run in _listed(runs)]
    every = [spec for record in records for spec in record.setup.tools if spec.name != PROGRAM_TOOL]
    # A tool that one log defines may be known to another only by its calls.
    specs = {spec.full_name: spec for spec in [*every, *(spec for spec in every if spec.parameters)]}
    if others := [name for name, spec in specs.items() if spec.kind not in ("function", "custom")]:
        warnings.warn(
            f"Only functions and custom tools can be recorded. Left out: {', '.join(others)}.", stacklevel=2
        )
    recordings = {name: Recording(spec) for name, spec in specs.items() if name not in others}
    if not recordings:
        raise ConfigError("These runs define no function and call none, so there is no tool to record.")
    for record in records:
        for call in record.calls:
            if call.tool in recordings and _was_answered(call, record):
                recordings[call.tool].add(call, record)
    return [recording.as_tool() for recording in recordings.values()]


def _listed(runs: object) -> list[Run]:
    given: list[Any] = (
        list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str | Run) else [runs]
    )
    for run in given:
        if not isinstance(run, Run):
            raise ConfigError(
                f"recorded_tools takes runs, not {run!r:.80}. Open a log with import_runs first."
            )
    return given


def _was_answered(call: Call, record: Record) -> bool:
    """A refusal of ours, such as of bad arguments or of the caller, is not the tool's answer."""
    reached_tool = record.setup.mode == "import" or call.started is not None
    has_result = call.status in ("ok", "error") and call.result_json is not None and not call.unrecorded
    return reached_tool and has_result and call.arguments is not None


class Recording:
    """A recording holds the calls of one tool. It is that tool's function, and checks its arguments."""

    connector = "recorded"

    def __init__(self, spec: ToolSpec) -> None:
        self._spec = spec
        self._calls: dict[bytes, dict[Record, list[Call]]] = {}
        fields = (spec.parameters.get("properties") or {}).items()
        self._defaults = {name: f["default"] for name, f in fields if isinstance(f, dict) and "default" in f}
        self.schema: Schema = spec.parameters

    def add(self, call: Call, record: Record) -> None:
        self._calls.setdefault(self.identity(call.arguments_json), {}).setdefault(record, []).append(call)

    def as_tool(self) -> Tool:
        spec, calls = self._spec, list(self._every_call())
        origin = f"recorded from {count(len(calls), 'call')}"
        options = ToolOptions(
            name=spec.name,
            namespace=spec.namespace,
            description=spec.description,
            allowed_callers=CALLERS,
            writes=spec.writes,
            defer_loading=spec.defer_loading,
        )
        if spec.kind == "custom":
            tool = custom_tool(_TextRecording(self), **(spec.definition or {}), **options)
            tool.origin, tool.source_parts = origin, self._source_parts
            return tool
        self.schema = self.schema or _parameters_of(calls)
        texts = (text for call in calls for text in (call.arguments_json, call.result_json or b""))
        if any(int(digits) >= INTEGER_LIMIT for text in texts for digits in _LONG_INTEGER.findall(text)):
            options["big_integers"] = "string"
        self._declared = SchemaArguments(self.schema, spec.full_name)
        options |= {"input_json_schema": self.schema, "returns": spec.output_schema}
        return ImportedTool(self, origin, source_parts=self._source_parts, validator=self, **options)

    def _every_call(self) -> Iterator[Call]:
        return (call for by_run in self._calls.values() for calls in by_run.values() for call in calls)

    def _source_parts(self) -> Iterator[object]:
        for key, by_run in self._calls.items():
            for record, calls in by_run.items():
                yield from (key, record.setup.prompt or "", *(call.result_json or b"" for call in calls))

    def identity(self, arguments_json: bytes) -> bytes:
        """Two calls are the same whatever the order of their keys, and whether they spell out a default."""
        given = json.loads(arguments_json, parse_float=_number)
        if isinstance(given, dict):
            given = {name: value for name, value in given.items() if value != self._defaults.get(name)}
        return json.dumps(given, sort_keys=True).encode()

    def bind(self, arguments_json: bytes) -> Bound:
        """The service answered a recorded call, whatever its schema says."""
        is_known = self.identity(arguments_json) in self._calls and arguments_json.lstrip().startswith(b"{")
        return ([], json.loads(arguments_json)) if is_known else self._declared.bind(arguments_json)

    def __call__(self, /, **arguments: Any) -> Any:
        return self.answer(arguments)

    def answer(self, arguments: Any) -> Any:
        text = json.dumps(arguments, ensure_ascii=False)
        if (by_run := self._calls.get(key := self.identity(text.encode()))) is None:
            raise NotRecorded(
                f"{self._spec.full_name}({shorten(text, 200)}) was not recorded, so it has no result."
            )
        asking = current_record.get()
        alike = (
            calls for record, calls in by_run.items() if asking and record.setup.prompt == asking.setup.prompt
        )
        calls = next(alike, None) or next(reversed(by_run.values()))
        call = calls[min(self._earlier(key, asking), len(calls) - 1) if len(calls) > 1 else 0]
        if call.failed:
            raise MayHaveActed("The recorded call failed.", "error", result_json=call.result_json)
        return json.loads(call.result_json or b"null")

    def _earlier(self, key: bytes, asking: Record | None) -> int:
        """This counts the same calls before the present one, so that a poll sees its results in order."""
        if asking is None or (present := current_call()) is None:
            return 0
        before = itertools.takewhile(lambda call: call.id != present.id, asking.calls)
        return sum(call.tool == present.tool and self.identity(call.arguments_json) == key for call in before)


class _TextRecording:
    """This is the function of a custom tool, which takes one text."""

    connector = "recorded"

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __call__(self, text: str) -> Any:
        return self._recording.answer(text)


def _number(text: str) -> float | int:
    """JavaScript writes 2.0 as 2."""
    return int(number) if (number := float(text)).is_integer() else number


def _parameters_of(calls: Iterable[Call]) -> Schema:
    """A log with no definitions still shows the names and types of the arguments."""
    builder = genson.SchemaBuilder(schema_uri=None)
    builder.add_schema({"type": "object"})
    for call in calls:
        if isinstance(arguments := call.arguments, dict):
            builder.add_object(arguments)
    schema: Schema = builder.to_schema()
    return schema
