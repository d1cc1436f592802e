"""Find the faults in a record's programs, by replaying each."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from ptc_notebook.analysis import hosted
from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.checks.awaits import missing_awaits
from ptc_notebook.analysis.checks.failures import dropped_failures
from ptc_notebook.analysis.checks.fields import absent_fields
from ptc_notebook.analysis.checks.schemas import described_calls, schema_mismatches
from ptc_notebook.analysis.checks.values import key_order, lost_values, text_arithmetic
from ptc_notebook.analysis.checks.waste import duplicate_calls, serial_calls
from ptc_notebook.analysis.observation import FieldPath, Observation, Variable, observe
from ptc_notebook.analysis.rewriting import exposing_operands
from ptc_notebook.record.calls import ONE_PAGE, Call, Program
from ptc_notebook.record.state import Record

Code = Literal[
    "missing-await",
    "absent-field",
    "lost-value",
    "text-arithmetic",
    "failure-dropped",
    "schema-mismatch",
    "serial-calls",
    "duplicate-call",
    "no-output",
    "one-page",
    "not-portable",
    "hosted-divergence",
]

_UNPORTABLE = {
    "fence": "opens a Markdown fence, which only local V8 takes away. Send the code alone.",
    "console": "uses `console`, which the hosted runtime does not have. Write `text(value)`.",
    "return": "returns from the top level, which the hosted runtime may refuse. Write `text(value)`.",
    "timer": "uses `setTimeout`, which the hosted runtime may not have. Leave the wait out.",
    "inputs": "reads `inputs`, which the hosted runtime does not have. Get the values from a tool, or write "
    "them in the program.",
    "outstanding": "makes a call that is still under way when the top level ends, and the hosted runtime "
    "may drop it. Put `await` before it, or before the function that makes it: `await main();`.",
}
# A bounded analysis does not begin what it could not end. These are about what a modest machine does.
_CALLS_A_SECOND = 3000
_BYTES_A_SECOND = 2_000_000
_BYTES_VALIDATED_A_SECOND = 1_000_000


@dataclass(frozen=True, slots=True)
class Finding:
    """A finding is one fault in a program.

    Attributes:
        code: The kind of fault.
        line: The line of the program, counted from 1, if the fault has one.
        message: What is wrong, and the fix.
        program: The index of the program in `run.programs`. It is None for a direct call.
        tool: The tool that the fault concerns, if there is one.
        field: The path in that tool's result that it concerns, if there is one.
    """

    code: Code
    line: int | None
    message: str
    program: int | None
    tool: str | None = None
    field: str | None = None


@dataclass
class ProgramAnalysis:
    """What the replay of one program showed."""

    findings: list[Finding] = field(default_factory=list)
    read: set[tuple[str, FieldPath]] | None = None
    """The fields that the program read, by tool, or None if they are not known."""
    lines: dict[str, int | None] = field(default_factory=dict)
    """The line that made each call of a hosted program, by the call's id."""
    variables: list[Variable] = field(default_factory=list)
    skipped: Literal["time", "limit", "results", "differs", "language"] | None = None
    """Why the program was not checked in full."""


async def findings_of(record: Record, program: Program, seconds: float | None = 2.0) -> list[Finding]:
    """Check one program, even while its run goes on. Return up the replay after `seconds`."""
    return (await analyse_program(record, program, seconds)).findings


async def analyse_programs(record: Record, seconds: float | None = None) -> list[ProgramAnalysis]:
    """Analyse each program. They share `seconds`, and the last, which matters most, goes first."""
    began, found = time.monotonic(), []
    for program in reversed(record.programs):
        found.append(await analyse_program(record, program, seconds and seconds - (time.monotonic() - began)))
    return found[::-1]


async def analyse_program(record: Record, program: Program, seconds: float | None = None) -> ProgramAnalysis:
    if record.language_of(program) != "javascript":
        return ProgramAnalysis(skipped="language")
    named = partial(_named, record.programs.index(program))
    without_replay = named("no-output", _no_output(program)) + named("not-portable", _unportable(program))
    without_replay += named("one-page", _pages_left(record, program))
    if program.error is not None and program.error.kind in ("limit", "crashed"):
        return ProgramAnalysis(without_replay, skipped="limit")
    if hosted.lacks_results(program):
        return ProgramAnalysis(without_replay, skipped="results")
    if seconds is not None and seconds <= _least_seconds(record, program):
        return ProgramAnalysis(without_replay, skipped="time")
    allowed = seconds or record.setup.limits.wall_seconds
    observed = await observe(record, program, wall_seconds=allowed)
    local = observed.replayed
    if observed.cut_short:
        return ProgramAnalysis(without_replay, skipped="limit" if seconds is None else "time")
    if difference := hosted.divergence(program, observed):
        line = local.error.line if local.error else None
        return ProgramAnalysis(named("hosted-divergence", [Detected(line, difference)]))
    if not program.hosted and (
        local.output != program.output or (local.error and program.status == "completed")
    ):
        return ProgramAnalysis(without_replay, skipped="differs")

    analysis = ProgramAnalysis([], observed.read, _lines(program, observed), observed.variables)
    if observed.read_numeral and exposing_operands(program.code) != program.code:
        left = max(allowed - (local.cpu_seconds or 0), 0.001)
        again = await observe(record, program, detail="operands", wall_seconds=left)
        observed.operands = again.operands
        if again.cut_short:
            analysis.skipped = "limit" if seconds is None else "time"
    analysis.findings += named("one-page", _pages_left(record, program))
    for code, faults in _checks(record, program, observed):
        analysis.findings += named(code, faults)
    left = max(allowed - (local.cpu_seconds or 0), 0.001)
    for code, fault in (await key_order(record, program, left / 2)).items():
        analysis.findings += named(code, [fault])
    return analysis


def direct_findings(record: Record, seconds: float | None = None) -> list[Finding]:
    """Check the calls that the model made itself, unless that would take longer than `seconds`."""
    calls = [call for call in record.calls if call.program_id is None]
    if seconds is not None and seconds <= _seconds_to_validate(record, calls):
        return []
    return _named(None, "schema-mismatch", schema_mismatches(record.setup, calls))


def _checks(
    record: Record, program: Program, observed: Observation
) -> Iterator[tuple[Code, Iterable[Detected]]]:
    awaits = list(missing_awaits(observed))
    yield "missing-await", awaits
    yield "absent-field", absent_fields(record, observed)
    yield "lost-value", lost_values(observed)
    yield "text-arithmetic", text_arithmetic(observed)
    if program.status == "completed":  # Of any other, the model is told the failures anyway.
        yield "failure-dropped", dropped_failures(observed)
        yield "no-output", _no_output(observed.replayed)
    yield "schema-mismatch", schema_mismatches(record.setup, observed.replayed.calls)
    yield "serial-calls", serial_calls(observed)
    yield "duplicate-call", duplicate_calls(observed)
    # A program that OpenAI's runtime ran is portable, whatever local V8 makes of it.
    if not program.hosted or (record.setup.model and record.setup.model.scripted):
        yield "not-portable", _unportable(observed.replayed, but="outstanding" if awaits else "")


def _named(program: int | None, code: Code, faults: Iterable[Detected]) -> list[Finding]:
    in_order = sorted(faults, key=lambda fault: fault.line or 0)
    return [Finding(code, line, message, program, *about) for line, message, *about in in_order]


def _size(calls: Iterable[Call]) -> int:
    return sum(len(call.result_json or b"") for call in calls)


def _seconds_to_validate(record: Record, calls: Iterable[Call]) -> float:
    return _size(described_calls(record.setup, calls)) / _BYTES_VALIDATED_A_SECOND


def _least_seconds(record: Record, program: Program) -> float:
    calls = program.calls
    replay = max(len(calls) / _CALLS_A_SECOND, _size(calls) / _BYTES_A_SECOND, program.cpu_seconds or 0)
    return replay + _seconds_to_validate(record, calls)


def _lines(program: Program, observed: Observation) -> dict[str, int | None]:
    if not program.hosted:
        return {}
    lines = {call.id: call.line for call in observed.replayed.calls}
    return {call.id: lines[call.id] for call in program.calls if call.id in lines}


def _no_output(program: Program) -> Iterator[Detected]:
    emitted = program.output or any(step.output or step.images for step in program.steps)
    if program.status == "completed" and not emitted:
        line = program.code.rstrip().rstrip("`").rstrip().count("\n") + 1
        yield Detected(
            line,
            f"The program ends on line {line} with no output. End it with `text(value);`.",
        )


def _pages_left(record: Record, program: Program) -> Iterator[Detected]:
    """Report a tool's last call if it left a next page, where there is no model to be told."""
    for call in {call.tool: call for call in program.calls}.values():
        if ONE_PAGE in call.note and record.setup.mode != "run":
            yield Detected(call.line, f"{call.label}: {call.note}", call.tool)


def _unportable(program: Program, but: str = "") -> Iterator[Detected]:
    for step in program.steps:
        for feature, line in step.unportable:
            if feature != but:
                yield Detected(line, f"{f'Line {line}' if line else 'The program'} {_UNPORTABLE[feature]}")
