"""Run one program in local V8, until it ends or only decisions are left to wait for.

A paused program holds no process. To go on, a new isolate is fed the recorded steps, which brings it to
the same state, because a program sees nothing but its results, its timers, its clock and its seed.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from ptc_notebook.engine.call_group import CallGroup
from ptc_notebook.engine.routes import why_refused
from ptc_notebook.engine.tape import Tape
from ptc_notebook.engine.timers import Timers
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.events import CallRunning, CallStarted, ProgramFinished, ProgramStepped
from ptc_notebook.record.items import arguments_json
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.sandbox.session import Determinism, Sandbox, Step
from ptc_notebook.tools.lifecycle import CallPath, Outcome

_STEPS_BETWEEN_YIELDS = 50
_DIVERGED = Failure(
    "replay",
    "The paused program did not take the same course again, so none of its calls ran. Resume it with the "
    "version of mini-racer that started it, or start a new run.",
)
_ALLOW_PROGRAMS = 'To allow that, give it --callers both, or allowed_callers=["direct", "programmatic"]'
_CUT_SHORT = Failure("tool", "Another call ended the run.")


class LocalProgram:
    """A program in local V8, which is fed its results and timers step by step.

    Args:
        clock: Readings to give the program first, as a replay or a cassette does.
        tape: Recorded results, for a replay.
        probe: See `Sandbox.start`. What it reported at each step is in `probe_reports`.
    """

    def __init__(
        self,
        recorder: Recorder,
        path: CallPath,
        program: Program,
        *,
        clock: Sequence[tuple[int, int]] = (),
        tape: Tape | None = None,
        probe: str | None = None,
    ) -> None:
        self.probe_reports: list[Any] = []
        self._recorder, self._record = recorder, recorder.record
        self._path, self._program, self._tape, self._probe = path, program, tape, probe
        self._virtual = tape is not None and not tape.live
        read = program.clock
        self._clock = [*read, *_after(clock, sum(times for _, times in read))]
        self._sandbox = Sandbox(self._record.setup.limits)
        self._group = CallGroup(path, self._record.setup.limits)
        self._timers = Timers()
        self._positions = {call.id: position for position, call in enumerate(program.calls)}

    async def run(self) -> None:
        with self._sandbox, self._group:
            step: Step | None = await (self._rebuild() if self._program.steps else self._begin())
            while step is not None and not step.done:
                step = await self._advance()
                # A resume cannot go on from a last step, so the ending is recorded with no pause after it.
                if step and not step.done and len(self._program.steps) % _STEPS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)  # Quick steps never wait, and would shut out an interrupt.
            if step is not None:
                await self._finish(step)

    async def _start(self) -> Step:
        program = self._program
        others = (tool for tool in self._record.setup.tools if tool.full_name not in program.tools)
        refused = {tool.full_name: why_refused(tool) for tool in others}
        if self._record.setup.mode == "execute":  # The user wrote the program, and can change the tool.
            refused = {name: f"{why}. {_ALLOW_PROGRAMS}" for name, why in refused.items()}
        determinism = Determinism(program.seed, program.epoch_ms, self._clock, self._virtual)
        return await self._sandbox.start(
            program.code,
            program.tools,
            determinism,
            refused=refused,
            inputs=self._record.setup.inputs_json,
            probe=self._probe,
        )

    async def _begin(self) -> Step:
        return self._take(await self._start())

    async def _rebuild(self) -> Step:
        calls, issued, step = self._program.calls, 0, Step(False)
        for number, recorded in enumerate(self._program.steps):
            if number == 0:
                step = await self._start()
            elif recorded.timer is None:
                step = await self._sandbox.settle(
                    (n, calls[n].result_json or b"null") for n in recorded.settled
                )
            else:
                self._timers.open.pop(recorded.timer, None)
                step = await self._sandbox.fire(recorded.timer)
            made = [(tool, arguments_json(arguments)) for tool, arguments, _ in step.calls]
            if step.done or made != [(c.tool, c.arguments_json) for c in calls[issued : issued + len(made)]]:
                return Step(True, step.failure or _DIVERGED)
            issued += len(made)
            self._timers.follow(step, self._now())
        if issued < len(calls):
            return Step(True, _DIVERGED)
        settled = {position for recorded in self._program.steps for position in recorded.settled}
        for position, call in enumerate(calls):
            if position not in settled:
                self._group.launch(call)
        return step

    def _now(self) -> float:
        return self._tape.now if self._tape is not None and self._virtual else time.monotonic()

    async def _advance(self) -> Step | None:
        """Give the program whatever comes next, or return None if that is a decision."""
        played = self._tape.next(self._timers) if self._tape is not None else None
        if isinstance(played, int):
            return await self._fire(played)
        if played is not None:
            return await self._settle([self._play(call, outcome) for call, outcome in played])
        while True:
            # Timers stand still during a pause: a timeout must not run out while a person decides.
            if not self._group.busy and self._awaits_decision():
                return None
            due, timer = self._timers.first() or (self._sandbox.deadline, None)
            landed = await self._group.landed(min(due, self._sandbox.deadline))
            if self._group.overload:
                return Step(True, self._group.overload)
            if landed:
                return await self._settle(landed)
            if (now := time.monotonic()) >= self._sandbox.deadline:
                return Step(True, self._record.setup.limits.breach("wall_seconds"))
            if timer is not None and now >= due:
                return await self._fire(timer)

    def _awaits_decision(self) -> bool:
        return self._path.has_held and any(call.status == "pending" for call in self._program.calls)

    def _play(self, call: Call, outcome: Outcome) -> Call:
        if outcome.played:
            self._recorder.emit(CallRunning(at=self._recorder.now(), call_id=call.id))
        self._path.finish(call, outcome)
        return call

    async def _fire(self, timer: int) -> Step:
        del self._timers.open[timer]
        return self._take(await self._sandbox.fire(timer), timer=timer)

    async def _settle(self, calls: list[Call]) -> Step:
        results = []
        for call in calls:
            if call.failure or call.result_json is None:
                return Step(True, next((call.failure for call in calls if call.failure), _CUT_SHORT))
            results.append((self._positions[call.id], call.result_json))
        return self._take(await self._sandbox.settle(results), settled=tuple(n for n, _ in results))

    def _take(self, step: Step, settled: tuple[int, ...] = (), timer: int | None = None) -> Step:
        """Record a step, and set off the calls and timers that it asked for."""
        self._recorder.emit(
            ProgramStepped(
                at=self._recorder.now(),
                program_id=self._program.id,
                settled=settled,
                timer=timer,
                clock=step.clock,
                output=step.output,
                images=step.images,
                unportable=step.unportable,
                cpu_seconds=step.cpu_seconds,
            )
        )
        if step.probe:
            self.probe_reports.append(step.probe)
        self._timers.follow(step, self._now())
        for tool, arguments, line in step.calls:
            self._issue(tool, arguments_json(arguments), line, wanted=not step.done)
        return step

    def _issue(self, tool: str, arguments_json: bytes, line: int | None, wanted: bool) -> None:
        tape = self._tape
        recorded = tape.match(tool, arguments_json) if tape is not None else None
        call_id = recorded.id if recorded else self._record.new_call_id()
        self._positions[call_id] = len(self._program.calls)
        self._recorder.emit(
            CallStarted(
                at=self._recorder.now(),
                call_id=call_id,
                tool=tool,
                arguments_json=arguments_json,
                caller="programmatic",
                program_id=self._program.id,
                line=line,
            )
        )
        call = self._program.calls[-1]
        if wanted and tape is not None and (recorded or not tape.live):
            tape.expect(call, recorded)
        elif wanted:
            if stopper := self._record.stopped_by:  # On the hosted route, this call would never be made.
                message = f"Not run: {stopper.tool} has ended the conversation."
                self._path.finish(call, Outcome.of_error("rejected", message, message))
            self._group.launch(call)

    async def _finish(self, step: Step) -> None:
        was_stopped = step.failure is not None and step.failure.kind == "limit"
        if self._probe and not was_stopped and (last := await self._sandbox.end_probe()):
            self.probe_reports.append(last)
        self._sandbox.close()
        if step.failure:
            for call, outcome in self._tape.leftovers() if self._tape is not None else ():
                self._play(call, outcome)
            await self._group.wind_down(self._program.calls, self._sandbox.deadline)
        self._recorder.emit(
            ProgramFinished(
                at=self._recorder.now(),
                program_id=self._program.id,
                status="incomplete" if step.failure else "completed",
                output=self._program.output,
                error=step.failure,
            )
        )


def _after(clock: Sequence[tuple[int, int]], used: int) -> list[tuple[int, int]]:
    """Return what is left of a clock's readings when `used` of them have been read."""
    left = []
    for reading, times in clock:
        if times > used:
            left.append((reading, times - used))
        used = max(0, used - times)
    return left
