"""Make tools that answer from the calls of earlier runs, so that a prompt can be tried with no service."""

from __future__ import annotations

import json
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import genson

from ptc_notebook.api.handle import Run
from ptc_notebook.forecasting.conversations import has_big_integer
from ptc_notebook.integrations.importing.recordings import Recordings
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, MayHaveActed
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.setup import Schema, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count
from ptc_notebook.tools.arguments import Bound
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.effects import looks_like_write
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.kinds import custom_tool
from ptc_notebook.tools.options import CALLERS, ToolOptions
from ptc_notebook.tools.schema_arguments import SchemaArguments


def recorded_tools(runs: Run | Iterable[Run]) -> list[Tool]:
    """Return tools that answer from the calls of `runs`, for the model and its programs alike.

    A call gets the result that the same arguments got at the same point of the same conversation, so a read
    after a write sees that write. Any other call gets an error that says it was not recorded, and a study
    shows its trial as not measured.

    Args:
        runs: A run or a list of them, such as `import_runs` returns.
    """
    records = [run.record for run in _listed(runs)]
    specs = _specs_in(records)
    if others := [name for name, spec in specs.items() if not _can_be_recorded(spec)]:
        warnings.warn(
            f"Only functions and custom tools can be recorded. Left out: {', '.join(others)}.", stacklevel=2
        )
    writes = {name for name, spec in specs.items() if spec.writes or looks_like_write(name)}
    if not (tools := tools_recorded_in(records, writes)):
        raise ConfigError(
            "These runs define no function and call none, so there is no tool to record.", code="no-tools"
        )
    return tools


def tools_recorded_in(records: Sequence[Record], writes: Collection[str]) -> list[Tool]:
    specs = [spec for spec in _specs_in(records).values() if _can_be_recorded(spec)]
    recordings = Recordings(records, specs, writes)
    return [_RecordedFunction(spec, recordings).as_tool() for spec in specs]


def _specs_in(records: Sequence[Record]) -> dict[str, ToolSpec]:
    every = [spec for record in records for spec in record.setup.tools if spec.name != PROGRAM_TOOL]
    # A tool that one log defines may be known to another only by its calls.
    return {spec.full_name: spec for spec in [*every, *(spec for spec in every if spec.parameters)]}


def _can_be_recorded(spec: ToolSpec) -> bool:
    return spec.kind in ("function", "custom")


def _listed(runs: object) -> list[Run]:
    given: list[Any] = (
        list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str | Run) else [runs]
    )
    for run in given:
        if not isinstance(run, Run):
            raise ConfigError(
                f"recorded_tools takes runs, not {run!r:.80}. Open a log with import_runs first.",
                code="not-a-run",
            )
    return given


class _RecordedFunction:
    """The function of one recorded tool, which also checks its arguments."""

    connector = "recorded"

    def __init__(self, spec: ToolSpec, recordings: Recordings) -> None:
        self._spec, self._recordings = spec, recordings
        self.schema: Schema = spec.parameters

    def as_tool(self) -> Tool:
        spec = self._spec
        calls = [call for _, _, calls in self._recordings.of_tool(spec.full_name) for call in calls]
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
            tool = custom_tool(_RecordedTextFunction(self), **(spec.definition or {}), **options)
            tool.origin, tool.source_parts = origin, self._source_parts
            return tool
        self.schema = self.schema or _parameters_of(calls)
        if any(map(has_big_integer, calls)):
            options["big_integers"] = "string"
        self._declared = SchemaArguments(self.schema, spec.full_name)
        options |= {"input_json_schema": self.schema, "returns": spec.output_schema}
        return ImportedTool(self, origin, source_parts=self._source_parts, validator=self, **options)

    def _source_parts(self) -> Iterator[object]:
        for arguments, record, calls in self._recordings.of_tool(self._spec.full_name):
            spaced = json.dumps(json.loads(arguments)).encode()  # Kept trials are found by these bytes.
            yield from (spaced, record.setup.prompt or "", *(call.result_json or b"" for call in calls))

    def identity(self, arguments_json: bytes) -> bytes:
        return self._recordings.key(self._spec.full_name, arguments_json)[1].encode()

    def bind(self, arguments_json: bytes) -> Bound:
        """Accept a recorded call whatever the schema says, since the service answered it."""
        if (
            self._recordings.holds(self._spec.full_name, arguments_json)
            and arguments_json.lstrip()[:1] == b"{"
        ):
            return [], json.loads(arguments_json)
        return self._declared.bind(arguments_json)

    def __call__(self, /, **arguments: Any) -> Any:
        return self.answer(arguments)

    def answer(self, arguments: Any) -> Any:
        call = self._recordings.find(self._spec.full_name, json.dumps(arguments, ensure_ascii=False).encode())
        if call.failed:
            raise MayHaveActed("The recorded call failed.", "error", result_json=call.result_json)
        return json.loads(call.result_json or b"null")


class _RecordedTextFunction:
    """The function of a recorded custom tool, which takes one text."""

    connector = "recorded"

    def __init__(self, function: _RecordedFunction) -> None:
        self._function = function

    def __call__(self, text: str) -> Any:
        return self._function.answer(text)


def _parameters_of(calls: Iterable[Call]) -> Schema:
    """Infer the names and types of a tool's arguments, for a log with no definitions."""
    builder = genson.SchemaBuilder(schema_uri=None)
    builder.add_schema({"type": "object"})
    for call in calls:
        if isinstance(arguments := json.loads(call.arguments_json), dict):
            builder.add_object(arguments)
    schema: Schema = builder.to_schema()
    return schema
