"""Replay a program under faults that its tools did not happen to have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from ptc_notebook.analysis import hosted
from ptc_notebook.analysis.checks.failures import unrecovered, unreported
from ptc_notebook.analysis.matching import Haystack
from ptc_notebook.analysis.observation import FieldPath, Observation, observe
from ptc_notebook.analysis.shapes import path_text, schemas_at, values_in
from ptc_notebook.engine.replaying import chosen_program
from ptc_notebook.engine.tape import Tape
from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record

Outcome = Literal["reported", "crashed", "silent", "unchanged", "unrecorded"]

_MOST_FAULTS = 100
_FAILURE = "Rehearsed outage of the service"
_SAYS_ABSENT = re.compile(
    r"\b(?:no|none|not|nothing|empty|missing|unknown|unavailable|n/a|error|failed)\b", re.I
)


@dataclass(frozen=True, slots=True)
class Scenario:
    """A scenario is one fault and what the program did under it. `output` is its error, if it failed."""

    tool: str
    fault: Literal["fails-once", "fails-always", "empty-list", "null"]
    field: str
    outcome: Outcome
    output: str


@dataclass(frozen=True, repr=False)
class Rehearsal:
    """A rehearsal shows how a program behaves when its tools fail or return nothing.

    Attributes:
        output: The program's output with no fault.
        scenes: One scenario for each fault that was tried.
        left_out: The number of faults that were not tried.
    """

    output: str
    scenes: list[Scenario]
    left_out: int


@dataclass(frozen=True, slots=True)
class _Fault:
    tool: str
    kind: Literal["fails-once", "fails-always", "empty-list", "null"]
    path: FieldPath = ()
    arguments: bytes = b""
    """The arguments of the call that fails once."""


async def rehearse(record: Record, index: int) -> Rehearsal:
    if not record.programs:
        raise ConfigError(
            "This run has no program to rehearse: the model answered without one.", code="no-program"
        )
    program = chosen_program(record, index)
    if program.status != "completed":
        raise ConfigError(
            f"That program is {program.status}, so there is no result to hold a fault against. "
            "Rehearse a run, or a replay, in which it completed.",
            code="program-incomplete",
        )
    if hosted.lacks_results(program):
        raise ConfigError(
            "The log lacks the results of that program's calls. Import the requests too.",
            code="results-missing",
        )
    if difference := hosted.divergence(program, await observe(record, program)):
        raise ConfigError(
            f"A rehearsal would not be of the hosted program. {difference}", code="replay-differs"
        )
    faults = sorted(_faults(record, program), key=lambda fault: not fault.kind.startswith("fails"))
    # A program that retries for ever is stopped well before its own limit.
    bounds: dict[str, Any] = {
        "max_calls": 20 * len(program.calls) + 100,
        "cpu_seconds": 2 + 20 * (program.cpu_seconds or 0.1),
    }
    scenarios = []
    for fault in sorted(faults[:_MOST_FAULTS], key=lambda fault: fault.tool):
        observed = await observe(record, program, _FaultyTape(record, program, fault), **bounds)
        output = str(observed.replayed.error or observed.replayed.output)
        scenarios.append(
            Scenario(
                fault.tool, fault.kind, path_text(fault.path), _outcome(program, fault, observed), output
            )
        )
    return Rehearsal(program.output, scenarios, max(0, len(faults) - _MOST_FAULTS))


def _faults(record: Record, program: Program) -> Iterator[_Fault]:
    output = Haystack(program.output)
    for tool in sorted({call.tool for call in program.calls}):
        calls = [call for call in program.calls if call.tool == tool and call.status == "ok"]
        if not calls:
            continue
        # The call that shows most in the output is the one whose loss would matter.
        chosen = min(
            calls, key=lambda c: (-sum(output.has(v) for _, v in values_in(c.arguments)), c.arguments_json)
        )
        yield from (_Fault(tool, "fails-once", (), chosen.arguments_json), _Fault(tool, "fails-always"))
        types: dict[FieldPath, set[type]] = {}
        for call in calls:
            for path, value in values_in(call.result):
                if value != []:
                    types.setdefault(path, set()).add(type(value))
        for path, held in types.items():
            if list in held:
                yield _Fault(tool, "empty-list", path)
            if held != {type(None)} and (type(None) in held or _is_nullable(record, tool, path)):
                yield _Fault(tool, "null", path)


def _is_nullable(record: Record, tool: str, path: FieldPath) -> bool:
    return any(
        "null" in form.get("type", ()) or form.get("nullable") for form in schemas_at(record, tool, path)
    )


class _FaultyTape(Tape):
    """A tape that gives a recorded result as often as it is asked for, so that a retry can succeed."""

    def __init__(self, record: Record, program: Program, fault: _Fault) -> None:
        super().__init__(record, program, edited=False, overrides={}, live=False)
        self._fault, self._served, self._struck = fault, 0, False
        self._again = {(c.tool, canonical(c.arguments_json)): c for c in program.calls if c.result_json}

    def match(self, tool: str, arguments_json: bytes) -> Call | None:
        fault = self._fault
        recorded = super().match(tool, arguments_json)
        known = recorded or self._again.get((tool, canonical(arguments_json)))
        self._served += 1
        call = Call(
            recorded.id if recorded else f"again_{self._served}", tool, arguments_json, "programmatic"
        )
        first_good = (
            not self._struck
            and known is not None
            and not known.failed
            and known.arguments_json == fault.arguments
        )
        if tool == fault.tool and (
            fault.kind == "fails-always" or (fault.kind == "fails-once" and first_good)
        ):
            self._struck = True
            return replace(call, status="error", result_json=orjson.dumps({"error": _FAILURE}))
        if known is None:
            return None
        result = known.result_json
        if tool == fault.tool and fault.kind in ("empty-list", "null") and not known.failed:
            result = orjson.dumps(_altered(known.result, fault.path, fault.kind == "null"))
        return replace(call, status=known.status, result_json=result, duration=known.duration)


def _altered(value: Any, path: FieldPath, to_null: bool) -> Any:
    if not path:
        return None if to_null else [] if isinstance(value, list) else value
    if isinstance(value, list) and path[0] is None:
        return [_altered(item, path[1:], to_null) for item in value]
    if isinstance(value, dict) and path[0] in value:
        return value | {path[0]: _altered(value[path[0]], path[1:], to_null)}
    return value


def _outcome(original: Program, fault: _Fault, observed: Observation) -> Outcome:
    error, output = observed.replayed.error, observed.replayed.output
    if error is not None:
        if _FAILURE in error.message:
            return "reported"
        return "unrecorded" if error.kind == "replay" else "crashed"
    if output == original.output:
        return "unchanged"
    if fault.kind in ("empty-list", "null"):
        says_more = len(_SAYS_ABSENT.findall(output)) > len(_SAYS_ABSENT.findall(original.output))
        return "reported" if says_more else "silent"
    struck = [call for _, call in unrecovered(observed) if call.result == {"error": _FAILURE}]
    dropped = {call.id for call in unreported(observed)}
    return "reported" if struck and not any(call.id in dropped for call in struck) else "silent"
