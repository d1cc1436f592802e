"""Compare a hosted program with its replay in local V8."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Mapping

from ptc_notebook.analysis.differences import excerpts
from ptc_notebook.analysis.observation import Observation
from ptc_notebook.record.calls import Program
from ptc_notebook.record.events import CallStarted
from ptc_notebook.record.setup import identifier
from ptc_notebook.record.state import Record


def lacks_results(program: Program) -> bool:
    """Say whether a program's results are missing, as in a log of responses alone."""
    ended = program.status == "completed" or (program.error is not None and program.error.kind == "exception")
    return program.hosted and ended and any(call.result_json is None for call in program.calls)


def divergence(program: Program, observed: Observation) -> str | None:
    """Say what differs, if the local replay does not do what the hosted program did."""
    local = observed.replayed
    if program.status == "completed":
        same = local.status == "completed" and local.output == program.output
    else:  # What the hosted runtime says of a failure is not known, and a run may end before its program.
        threw = program.error is not None and program.error.kind == "exception"
        same = not (threw and local.status == "completed")
    if same or not program.hosted:
        return None
    old, new = excerpts(program.output, local.output)
    there = ("gave " if program.status == "completed" else "failed with ") + old
    here = f"fails with `{local.error}`" if local.error else f"gives {new}"
    if re.search(r"\bDate\b|Math\.random|Temporal", program.code):
        why = " The program reads the clock or random numbers, which the hosted runtime does not record."
    elif "".join(program.output.split()) == "".join(local.output.split()):
        why = " They differ only in white space."
    else:
        why = ""
    return (
        f"The hosted runtime {there}, and local V8 {here}.{why} The model saw the hosted output, so "
        "nothing else is concluded from the local replay. `run.diff(run.replay())` shows both in full."
    )


def with_lines(record: Record, lines: Mapping[str, int | None]) -> Record:
    """Copy a record, and return hosted calls the lines that the local replay found."""
    if not lines:
        return record
    events = (
        dataclasses.replace(event, line=lines[event.call_id])
        if isinstance(event, CallStarted) and event.call_id in lines
        else event
        for event in record.events
    )
    return Record(record.setup, events)


def lines_in_text(record: Record) -> dict[str, int]:
    """Find the lines of hosted calls with no replay, for tools that are named on one line only."""
    lines = {}
    for program in (program for program in record.programs if program.hosted):
        places = defaultdict(set)
        for number, line in enumerate(program.code.split("\n"), 1):
            for name in re.findall(r"\btools\.([\w$]+)", line):
                places[name].add(number)
        for call in program.calls:
            if len(found := places[identifier(call.tool)]) == 1:
                lines[call.id] = min(found)
    return lines
