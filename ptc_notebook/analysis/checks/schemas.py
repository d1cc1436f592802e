"""Check for `schema-mismatch`: a result does not fit a schema that only describes it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.record.calls import Call
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.text import count
from ptc_notebook.tools.validation import SchemaCheck


def described_calls(setup: Setup, calls: Iterable[Call]) -> list[Call]:
    """Pick the successful calls whose results have not been checked against their schema."""
    names = {tool.full_name for tool in setup.tools if tool.output_described and tool.output_schema}
    return [call for call in calls if call.tool in names and call.status == "ok"]


def schema_mismatches(setup: Setup, calls: Iterable[Call]) -> Iterator[Detected]:
    by_tool: dict[str, list[Call]] = defaultdict(list)
    for call in described_calls(setup, calls):
        by_tool[call.tool].append(call)
    for tool in setup.tools:
        if tool.full_name not in by_tool:
            continue
        check = SchemaCheck(tool.output_schema or {})
        misfits = [(c, why) for c in by_tool[tool.full_name] if (why := check.problem(c.result, "result"))]
        if misfits:
            call, why = min(misfits, key=lambda misfit: misfit[0].arguments_json)
            others = f", as did {count(len(misfits) - 1, 'other call')}" if misfits[1:] else ""
            yield Detected(
                call.line,
                f"`{call.label}` returned what its declaration rules out{others}: `{why}`. The caller got "
                "the value as it was. Correct the return annotation, or give the tool `returns=`.",
                tool.full_name,
            )
