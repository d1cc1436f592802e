"""Learn the shapes of tools' results from runs or a report, and remember them for a notebook."""

from __future__ import annotations

import itertools
import time
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from ptc_notebook.analysis.learning import lacks_shape, learned_schemas, misfit
from ptc_notebook.api.handle import Run
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.toolbox import Toolbox, Tools

_MOST_RESULTS = 200


@runtime_checkable
class Report(Protocol):
    """What is needed of `ptc.Report`, which lies in a package above this one."""

    def _runs(self) -> Iterable[Run]: ...


def learn_schemas(runs_or_report: Run | Report | Iterable[Run | Report], tools: Tools) -> list[Tool]:
    """Copy the tools, and give each that declares no shape one that is learned from its results.

    A tool declares no shape if it has no return annotation, or one such as `dict` or `list[dict]`. The
    learned schema becomes its `returns`, which the model is shown and which is never enforced. It holds
    names and types only: no value goes into it, nor a key that looks like data, such as an id.

    Args:
        runs_or_report: A run, a report, or a list of them, such as `ptc.history()`.
        tools: The tools, which are not changed. One that has no result in those runs is copied as it is.
    """
    given = list(runs_or_report) if isinstance(runs_or_report, Iterable) else [runs_or_report]
    if not all(isinstance(source, Run | Report) for source in given):
        raise ConfigError(
            f"learn_schemas takes a run, a list of runs or a report first, not {runs_or_report!r:.80}. "
            "ptc.load opens a saved one.",
            code="not-a-run",
        )
    runs = (run for source in given for run in (source._runs() if isinstance(source, Report) else [source]))
    records = [run.record for run in runs]
    tools = list(tools) if isinstance(tools, Iterator) else tools
    toolbox = Toolbox.of(tools)
    learned = learned_schemas(records, toolbox.specs)
    # `execute` lets programs call a plain function and `run` does not, so its copy follows the record.
    callers = {spec.full_name: spec.allowed_callers for record in records for spec in record.setup.tools}
    copies = []
    for name, tool in toolbox.items():
        is_plain = tool not in tools and name in callers
        copy = tool.with_options(allowed_callers=callers[name]) if is_plain else tool.with_options()
        copies.append(copy.with_options(returns=learned[name]) if name in learned else copy)
    return copies


@dataclass
class _Shape:
    schema: dict[str, Any]
    since: float = field(default_factory=time.time)
    """Only the runs that began after this can show that the shape is wrong."""
    carried: tuple[Tool, Tool] | None = None
    """The tool's new definition, if it has one: with this shape, and without."""
    misfit: str | None = None


class LearnedShapes:
    """The shapes by each tool's full name. One is carried to a new definition until a result misfits it."""

    def __init__(self) -> None:
        self._shapes: dict[str, _Shape] = {}
        self._seen: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()

    def remember(self, tool: Tool) -> None:
        self._shapes[tool.spec.full_name] = _Shape(tool.options["returns"] or {})

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._shapes.pop(name, None)

    def carried_to(self, tool: Tool) -> Tool:
        """Give a new definition the shape of its namesake, unless it now declares its own."""
        if (shape := self._shapes.get(tool.spec.full_name)) is None:
            return tool
        if shape.misfit or not lacks_shape(tool.spec):
            self.forget([tool.spec.full_name])
            return tool
        shape.carried, shape.since = (tool.with_options(returns=shape.schema), tool), time.time()
        return shape.carried[0]

    def outgrown(self, values: Iterable[object]) -> Iterator[tuple[Tool, Tool, str]]:
        """Check the new runs and reports among `values`, and yield `carried` and the misfit for each."""
        records = list(self._new_records(values)) if self._shapes else []
        for name, shape in list(self._shapes.items()):
            later = (record for record in records if record.setup.created > shape.since)
            calls = (call for record in later for call in record.calls if call.tool == name)
            made = (call for call in calls if call.status == "ok" and not call.played)
            shape.misfit = shape.misfit or misfit(shape.schema, itertools.islice(made, _MOST_RESULTS))
            if shape.misfit and shape.carried:
                self.forget([name])
                yield *shape.carried, shape.misfit

    def _new_records(self, values: Iterable[object]) -> Iterator[Record]:
        for value in values:
            if issubclass(type(value), (Run, Report)) and id(value) not in self._seen:
                self._seen[id(value)] = value
                runs: Any = value._runs() if isinstance(value, Report) else [value]
                yield from (run.record for run in runs)
