"""Work out what went wrong in one run, whatever its case expects.

Finding a program's faults takes a replay in V8. A study has thousands of runs, so each is read once in a
process, and runs that must replay alike share one replay.
"""

from __future__ import annotations

import hashlib
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ptc_notebook.analysis.findings import Finding, direct_findings
from ptc_notebook.analysis.shapes import data_of, values_in
from ptc_notebook.api.handle import Run
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.views.wording import state_of

# These findings make a program's output wrong, in this order of blame. The rest only make it wasteful.
_MISREADINGS = ("missing-await", "absent-field", "lost-value", "text-arithmetic")
_LITERAL = re.compile(r"""(?<=:)\s*(?:"[^"\\\n]*"|'[^'\\\n]*'|\d+(?:\.\d+)?)(?=\s*[,}])""")
_MAY_BRANCH = re.compile(
    r"\b(?:if|for|while|switch|catch|filter|find\w*|some|every|sort|slice|split|parse|match\w*|Math|Date)\b"
    r"|\?|&&|\|\||[\w)\]]\["
)
_MOST_CACHED = 50_000


class Cause(NamedTuple):
    """Why one trial is wrong. Trials share a reason by their `kind`, `tool` and sort of error."""

    kind: str
    tool: str | None = None
    about: str | None = None
    """The field or tool to name, which may vary within a reason."""
    detail: str = ""


class Replay(NamedTuple):
    findings: list[Finding]
    read: dict[tuple[str, str], bool | None]
    """For each tool and field, whether a program read it, if that is known."""


class _Step(NamedTuple):
    tools: frozenset[str]
    has_failure: bool
    error: Cause | None


@dataclass
class Diagnosis:
    """The facts of a run that explain a wrong answer.

    Attributes:
        exact_key: A digest of all that its replay depends on.
        shared_key: The same without the values that cannot change which faults are found.
        ending: Why the run did not complete.
        failed_call: The first call that failed and was not made good.
    """

    exact_key: bytes
    shared_key: bytes
    ending: Cause | None
    failed_call: Cause | None
    steps: list[_Step]
    direct: list[Finding]

    def replay(self, record: Callable[[], Record], *, exact: bool = False) -> Replay:
        """Return the run's findings. Unless `exact`, their messages may quote a like run's values."""
        if not self.steps:
            return Replay(self.direct, {})
        found: Replay | None = _cache.get(self.exact_key) or (None if exact else _cache.get(self.shared_key))
        if found is None:
            run = Run(record())
            read = {(field.tool, field.path): field.read for field in run.evidence().fields if field.path}
            found = Replay(list(run.findings()), read)
            _remember(self.exact_key, found)
            _remember(self.shared_key, found)
        return found

    def cause(self, findings: Sequence[Finding], *, has_its_evidence: bool) -> Cause | None:
        """Return the most specific fault of the run that a later program did not make good."""
        if self.ending and self.ending.kind not in ("limit", "failed-run"):
            return self.ending
        faulty = {f.program for f in findings if f.code in (*_MISREADINGS, "no-output")}
        sound = [
            (at, s.tools) for at, s in enumerate(self.steps) if not (at in faulty or s.has_failure or s.error)
        ]
        open_steps = [
            at
            for at, step in reversed(list(enumerate(self.steps)))
            if not any(later > at and tools >= step.tools for later, tools in sound)
        ]

        def found(*codes: str) -> Iterator[Cause]:
            for code in codes:
                for f in (f for at in open_steps for f in findings if (f.code, f.program) == (code, at)):
                    yield Cause(
                        code, *((f.tool, f.field) if code == "absent-field" else (None, f.tool)), f.message
                    )

        causes = [
            *found(*_MISREADINGS),
            None if has_its_evidence else self.failed_call,
            *(self.steps[at].error for at in open_steps),
            *found("no-output"),
            self.ending,
        ]
        return next(filter(None, causes), None)


_cache: OrderedDict[object, Any] = OrderedDict()


def _remember(key: object, value: object) -> None:
    _cache[key] = value
    if len(_cache) > _MOST_CACHED:
        _cache.popitem(last=False)


def diagnose(run_id: str, read_record: Callable[[], Record]) -> Diagnosis:
    """Read a kept run, unless this process has read it before. No program is replayed."""
    if (found := _cache.get(run_id)) is None:
        record = read_record()
        steps = [
            _Step(frozenset(c.tool for c in p.calls), any(c.failed for c in p.calls), _program_error(p))
            for p in record.programs
        ]
        direct = [] if steps else direct_findings(record)
        found = Diagnosis(*_keys(record), _ending(record), _failed_call(record), steps, direct)
        _remember(record.id, found)
    assert isinstance(found, Diagnosis)
    return found


def _ending(record: Record) -> Cause | None:
    if record.status == "paused":
        return Cause("paused", next((call.tool for call in record.pending), None))
    if record.status == "completed":
        return None
    kind = {"limit": "limit", "model": "failed-request"}.get(record.error.kind if record.error else "")
    return Cause(kind or "failed-run", detail=_first_line(record.error or f"The run is {record.status}."))


def _program_error(program: Program) -> Cause | None:
    if program.error is None:
        return None
    kind = "program-limit" if program.error.kind == "limit" else "failed-program"
    return Cause(
        kind, None, ", ".join(sorted({call.tool for call in program.calls})), _first_line(program.error)
    )


def _failed_call(record: Record) -> Cause | None:
    worked: set[object] = set()
    cause = None
    for call in reversed(record.calls):
        if (state := state_of(call)) == "ok":
            worked |= {call.tool, (call.tool, call.arguments_json)}
        elif state in ("error", "error value", "rejected", "unknown") and call.result_json:
            # Arguments that were refused are made good by other arguments.
            is_refused = state == "rejected" or (state == "error" and call.started is None)
            if (call.tool if is_refused else (call.tool, call.arguments_json)) not in worked:
                cause = Cause(
                    "refused-call" if is_refused else "failed-call", call.tool, None, _error_of(call)
                )
    return cause


def _error_of(call: Call) -> str:
    told = call.result.get("error") if isinstance(call.result, dict) else None
    return _first_line(told or call.failure or call.result)


def _first_line(error: object) -> str:
    return shorten(str(error).strip().partition("\n")[0], 300)


def _keys(record: Record) -> tuple[bytes, bytes]:
    called = {call.tool for call in record.calls}
    tools = [tool for tool in record.setup.tools if tool.full_name in called]
    fixed = [
        record.setup.route,
        [(t.full_name, t.output_schema, t.output_described, t.writes) for t in tools],
        [
            (p.status, p.hosted, str(p.error), len(p.steps), len(p.calls), bool(p.output))
            for p in record.programs
        ],
        [(call.tool, call.status, call.line) for call in record.calls],
    ]
    values = [part for call in record.calls for part in (call.arguments_json, call.result_json or b"")]
    exact = _digest(dumps([fixed, [(p.code, p.output) for p in record.programs]]), *values)
    # One straight program on results of one shape does the same, whatever the values are.
    is_straight = (
        len(record.programs) == 1
        and not (program := record.programs[0]).hosted
        and len(program.steps) <= 2
        and not _MAY_BRANCH.search(program.code)
        and all(call.status == "ok" for call in record.calls)
        and len(set(values[::2])) == len(record.calls)
        and not any(tool.output_described for tool in tools)
    )
    if not is_straight:
        return exact, exact
    shapes = [list(dict.fromkeys(_shape(call))) for call in record.calls]
    return exact, _digest(dumps([fixed, _LITERAL.sub("_", program.code), shapes]))


def _shape(call: Call) -> Iterator[object]:
    yield type(call.result).__name__
    for path, value in values_in(data_of(call)):
        # A number in a string can be added as text, and an object may lack a field that its siblings have.
        is_numeral = isinstance(value, str) and re.fullmatch(r"[-+\d.,eE\s]*", value)
        yield (
            path,
            type(value).__name__,
            value if is_numeral else tuple(value) if type(value) is dict else None,
        )


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()
