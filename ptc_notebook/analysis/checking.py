"""Run recorded programs against today's tools. Reads are live, and no write ever runs."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.analysis.data_keys import DataKeys
from ptc_notebook.analysis.differences import excerpts
from ptc_notebook.analysis.observation import FieldPath, Observation, observe
from ptc_notebook.analysis.shapes import data_of, is_map, path_text, schemas_at, values_in
from ptc_notebook.engine.routes import why_refused
from ptc_notebook.engine.tape import Tape
from ptc_notebook.record.call_key import RecordedCalls, canonical
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError, ToolError, did_you_mean
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.effects import effect_of
from ptc_notebook.tools.threads import CallerThread
from ptc_notebook.tools.toolbox import Toolbox
from ptc_notebook.tools.tracebacks import summary

_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


@dataclass(frozen=True, repr=False)
class Check:
    """Whether a run's programs still work with today's tools. It is true if they do.

    Attributes:
        problems: A sentence on each thing that breaks a program, with its line.
        changed: A sentence on each other difference from the record, such as a new value in the same shape.
        skipped: A sentence on each thing that was not run.
    """

    problems: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


async def check(record: Record, tools: Toolbox, caller_thread: CallerThread) -> Check:
    if not record.programs:
        raise ConfigError(
            "This run has no program to check. Check a run on the local or hosted route.", code="no-program"
        )
    result = Check()
    for number, program in enumerate(record.programs, 1):
        name = f"Program {number}" if record.programs[1:] else "The program"
        if program.status == "incomplete" and number < len(record.programs):
            result.skipped.append(f"{name} was not run: it had failed, and the model wrote another.")
        else:
            await _ProgramCheck(record, program, tools, name, result).run(caller_thread)
    if direct := sum(call.program_id is None for call in record.calls):
        result.skipped.append(f"The model's own {count(direct, 'direct call')} did not run again.")
    return result


def _may_write(record: Record, tool: Tool) -> bool:
    # A log does not say which of its tools are writes.
    return (
        effect_of(tool, tool.spec.full_name in record.setup.writers or record.setup.mode == "import")
        != "read"
    )


class _CheckingTape(Tape):
    """A tape that validates every call, and answers those whose tool must not run or is gone."""

    def __init__(self, record: Record, program: Program, tools: Toolbox, reads: Toolbox) -> None:
        super().__init__(record, program, edited=True, overrides={}, live=True)
        self.refusals: dict[tuple[str, bytes], str] = {}
        self._tools, self._reads, self._served = tools, reads, 0
        self._of_tool = {call.tool: call for call in program.calls if call.status == "ok"}

    def match(self, tool: str, arguments_json: bytes) -> Call | None:
        self._served += 1
        unanswered = Call(f"check_{self._served}", tool, arguments_json, "programmatic")
        try:
            if tool in self._tools:
                self._tools[tool].arguments.bind(arguments_json)
        except Exception as error:  # A validator of the user's may raise anything.
            said = str(error) if isinstance(error, ToolError) else summary(error)
            self.refusals[tool, arguments_json] = said
        else:
            if tool in self._reads:
                return None
        # With its recorded answer the program goes on, and any later problem is found too.
        known = super().match(tool, arguments_json) or self._of_tool.get(tool)
        return dataclasses.replace(known, id=unanswered.id) if known else unanswered


class _ProgramCheck:
    def __init__(self, record: Record, program: Program, tools: Toolbox, name: str, result: Check) -> None:
        self._record, self._program, self._name, self._result = record, program, name, result
        self._given = tools
        self._tools = Toolbox({n: t for n, t in tools.items() if "programmatic" in t.spec.allowed_callers})
        self._reads = Toolbox({n: t for n, t in self._tools.items() if not _may_write(record, t)})
        self._tape = _CheckingTape(record, program, self._tools, self._reads)

    async def run(self, caller_thread: CallerThread) -> None:
        record, program = self._record, self._program
        before = await observe(record, program)
        now = await observe(record, program, self._tape, live=(self._reads, caller_thread))
        problems = [*self._call_problems(now.replayed.calls), *self._field_problems(before, now)]
        error = now.replayed.error
        if error is not None and error.kind == "replay":
            last = next((c for c in now.replayed.calls if c.failure == error), now.replayed.calls[-1])
            self._result.skipped.append(
                f"{self._place(last.line)}: the record has no result for `{last.label}`, "
                "which a check does not run. The rest of the program was not checked."
            )
        elif error is not None:
            problems.append((error.line, f"the program fails: {error.message}"))
        elif now.replayed.output != program.output and program.status == "completed":
            old, new = excerpts(program.output, now.replayed.output)
            self._result.changed.append(f"{self._name} gave {old}, and now gives {new}.")
        problems.sort(key=lambda problem: problem[0] or 0)
        self._result.problems.extend(f"{self._place(line)}: {text}" for line, text in problems)

    def _place(self, line: int | None) -> str:
        if line is None:
            return self._name
        return f"{self._name}, line {line}" if self._record.programs[1:] else f"Line {line}"

    def _call_problems(self, calls: list[Call]) -> Iterator[tuple[int | None, str]]:
        """Yield one problem for each kind of trouble on a line, and note what merely changed."""
        recorded = RecordedCalls(self._program.calls, self._record.setup.tools)
        groups: dict[tuple[str, int | None, str], list[str]] = defaultdict(list)
        for call in calls:
            for kind, text in self._compare(call, recorded.take(call.tool, call.arguments_json)):
                groups[kind, call.line, call.tool].append(text)
        for (kind, line, _), texts in groups.items():
            others = len(set(texts)) - 1
            text = min(texts) + (f" That line has {count(others, 'more such call')}." if others else "")
            if kind == "problem":
                yield line, text
            else:
                notes = self._result.changed if kind == "changed" else self._result.skipped
                notes.append(f"{self._place(line)}: {text}")

    def _compare(self, call: Call, was: Call | None) -> Iterator[tuple[str, str]]:
        name, refusal = call.tool, self._tape.refusals.get((call.tool, call.arguments_json))
        if name not in self._given:
            yield "problem", f"the tool {name} is gone.{did_you_mean(name, self._given)}"
        elif name not in self._tools:
            yield "problem", f"{name} {why_refused(self._given[name].spec)}."
        elif refusal is not None:
            if not (was and was.failed and not was.took_effect and was.status == "error"):
                yield "problem", f"`{call.label}` is refused. {refusal}"
        elif name not in self._reads:
            yield "skipped", f"{name} may write, so its arguments were checked and it did not run."
            if was is None and call.result_json is not None:
                yield "changed", f"`{call.label}` is a new call. It got the recorded result of another."
        elif call.failed and call.result_json and was is not None and was.status == "ok":
            yield "problem", f"`{call.label}` worked, and now fails with `{_brief(call)}`."
        elif was is None:
            yield "changed", f"`{call.label}` is a new call."
        elif call.result_json and was.result_json and call.result != was.result:
            old, new = excerpts(*(canonical(c.result_json or b"").decode() for c in (was, call)))
            yield "changed", f"`{call.label}` gave {old}, and now gives {new}."

    def _field_problems(self, before: Observation, now: Observation) -> Iterator[tuple[int | None, str]]:
        old, new = _values_by_path(before.replayed.calls), _values_by_path(now.replayed.calls)
        keys = DataKeys([*before.replayed.calls, *now.replayed.calls])
        today = Record(dataclasses.replace(self._record.setup, tools=self._tools.specs))
        lines = {call.tool: call.line for call in reversed(now.replayed.calls)}
        read_at = {(read.tool, (*read.path, read.key)): read.line for read in reversed(now.absent)}
        read = {(tool, path[:n]) for tool, path in before.read for n in range(len(path) + 1)}
        for tool, path in sorted(read & old.keys(), key=lambda pair: (pair[0], path_text(pair[1]))):
            what = f"`{path_text(path)}` in the result of {tool}" if path else f"the result of {tool}"
            types = _types(old[tool, path]), _types(new.get((tool, path), []))
            line = read_at.get((tool, path), lines.get(tool))
            if all(types) and not types[0] & types[1]:
                yield line, f"{what} was {min(types[0])}, and is now {min(types[1])}."
            if not path or (key := path[-1]) is None:
                continue
            then, holders = (_objects(values.get((tool, path[:-1]), [])) for values in (old, new))
            forms = schemas_at(today, tool, path[:-1])
            if tool not in self._reads:  # Its result is the recorded one, so only its schema can tell.
                holders = [form["properties"] for form in forms if "properties" in form]
            if not holders or any(key in holder for holder in holders):
                continue
            is_optional = any(key in form.get("properties", ()) for form in forms)
            is_optional = is_optional or not all(key in holder for holder in then)
            if not (is_optional or is_map(forms) or key in keys.of(then) & keys.of([*then, *holders])):
                present = ", ".join(f"`{shorten(name, 40)}`" for name in list(holders[0])[:12]) or "none"
                yield line, f"the program read {what}, which is now absent. The fields there are {present}."


def _values_by_path(calls: list[Call]) -> dict[tuple[str, FieldPath], list[Any]]:
    found = defaultdict(list)
    for call in calls:
        for path, value in values_in(data_of(call)) if call.status == "ok" else ():
            found[call.tool, path].append(value)
    return dict(found)


def _types(values: list[Any]) -> set[str]:
    return {_TYPE_NAMES.get(type(value), "a number") for value in values if value is not None}


def _objects(values: list[Any]) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)]


def _brief(call: Call) -> str:
    return shorten((call.result_json or b"").decode(), 200)
