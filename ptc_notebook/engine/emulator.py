"""Put local V8 behind hosted items, for scripted models and the Agents SDK.

As on the hosted runtime, a program is rebuilt from the conversation alone: its fingerprint holds its
seed and its clock. This follows what is known of that runtime, and is not it.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence

from ptc_notebook.engine.routes import for_programs, why_refused
from ptc_notebook.engine.timers import Timers
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import (
    call_item,
    called_name,
    is_call_output,
    is_program,
    is_program_output,
    program_item,
    program_of,
    program_output,
    result_of,
)
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Item, ToolSpec
from ptc_notebook.sandbox.session import Determinism, Sandbox, Step

_DIVERGED = Failure(
    "replay",
    "The program cannot go on: its earlier calls or results were changed or left out of the history.",
)


def emulated_program(code: str, call_id: str) -> Item:
    determinism = Determinism.fresh()
    return program_item(call_id, code, f"local-v8:{determinism.seed}:{determinism.epoch_ms}")


def determinism_of(program: Item) -> Determinism | None:
    """Return the seed and clock of an item from `emulated_program`, or None for any other."""
    found = re.fullmatch(r"local-v8:(\d+):(\d+)", str(program.get("fingerprint")))
    return Determinism(int(found[1]), int(found[2]), virtual=True) if found else None


def open_program(items: Sequence[Item]) -> Item | None:
    """Return the first emulated program that has no output yet."""
    ended = {item.get("call_id") for item in items if is_program_output(item)}
    programs = (item for item in items if is_program(item) and determinism_of(item))
    return next((program for program in programs if program["call_id"] not in ended), None)


class Emulator:
    """One `program` item, run step by step. It keeps its isolate between steps, so `close` it."""

    def __init__(
        self,
        program: Item,
        tools: Sequence[ToolSpec],
        limits: Limits,
        loaded: Sequence[ToolSpec] | None = None,
    ) -> None:
        """Prepare the program. If a search has yet to load some of `tools`, `loaded` lists the others."""
        self.program = program
        self._tools = {
            tool.full_name: tool
            for tool in for_programs(tools if loaded is None else loaded)
            if tool.kind != "hosted"
        }
        self._refused = {
            tool.full_name: why_refused(tool) for tool in tools if tool.full_name not in self._tools
        }
        self._sandbox = Sandbox(limits)
        self._step: Step | None = None
        self._timers, self._now = Timers(), 0.0
        self._issued = 0
        self._waiting: list[tuple[int, Item]] = []
        self._output: list[str] = []

    def close(self) -> None:
        self._sandbox.close()

    async def advance(self, conversation: Sequence[Item]) -> list[Item]:
        """Return the calls that the program now waits for, or its `program_output`."""
        own = [item for item in conversation if program_of(item) == self.program["call_id"]]
        asked = {item["call_id"]: _gist(item) for item in own if not is_call_output(item)}
        answers = {item["call_id"]: item for item in own if is_call_output(item)}
        if self._step is None:
            determinism = determinism_of(self.program)
            assert determinism is not None
            code = self.program["code"]
            self._step = self._take(
                await self._sandbox.start(code, self._tools, determinism, refused=self._refused)
            )
        while not self._step.done:
            waiting = [call for _, call in self._waiting]
            unanswered = [call for call in waiting if call["call_id"] not in answers]
            # A batch is answered whole, so a gap means lost history. Asking again could repeat a write.
            has_gap = unanswered and len(answers) > self._issued - len(waiting)
            if has_gap or any(asked.get(call["call_id"], _gist(call)) != _gist(call) for call in waiting):
                self._step = Step(True, _DIVERGED)
            elif unanswered:
                return unanswered
            else:
                self._step = self._take(await self._next_step(answers))
        self.close()
        return [self._program_output(self._step)]

    async def _next_step(self, answers: dict[str, Item]) -> Step:
        await asyncio.sleep(0)
        if self._waiting:
            waiting, self._waiting = self._waiting, []
            return await self._sandbox.settle((n, result_of(answers[call["call_id"]])) for n, call in waiting)
        first = self._timers.first()
        assert first is not None
        self._now, timer = first
        del self._timers.open[timer]
        return await self._sandbox.fire(timer)

    def _take(self, step: Step) -> Step:
        self._output += step.output
        self._timers.follow(step, self._now)
        caller = {"type": "program", "caller_id": self.program["call_id"]}
        for tool, arguments, _ in step.calls:
            call_id = f"{self.program['call_id']}_{self._issued + 1}"
            item = call_item(self._tools[tool], call_id, arguments)
            self._waiting.append((self._issued, {**item, "caller": caller}))
            self._issued += 1
        return step

    def _program_output(self, last: Step) -> Item:
        lines = [*self._output, str(last.failure)] if last.failure else self._output
        return program_output(self.program, "\n".join(lines), completed=not last.failure)


def _gist(call: Item) -> tuple[object, ...]:
    """Return what a call asks for, without the fields that the Agents SDK may add."""
    inner = call.get("action") or call.get("operation")
    given = {key: value for key, value in inner.items() if value} if isinstance(inner, dict) else None
    return call["type"], called_name(call), call.get("arguments"), call.get("input"), given
