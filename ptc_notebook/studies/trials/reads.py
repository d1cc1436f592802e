"""Make a kept trial's calls again, with no model, on the path that every call takes."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import orjson

from ptc_notebook.record.call_key import CallKey, CallKeys
from ptc_notebook.record.calls import Call
from ptc_notebook.record.events import CallStarted, CallStatus
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.studies.cases.faults import cut_short
from ptc_notebook.studies.trials.arms import Arm
from ptc_notebook.studies.trials.made import MadeCall, digest_of_result, result_of
from ptc_notebook.studies.trials.running import outage_in
from ptc_notebook.studies.trials.workers import Job, Site, Workers
from ptc_notebook.tools.lifecycle import CallPath, Outcome
from ptc_notebook.tools.slots import Slots
from ptc_notebook.tools.threads import CallerThread
from ptc_notebook.tools.toolbox import Toolbox


class Result(NamedTuple):
    """What a call gives today."""

    status: CallStatus
    json: bytes
    digest: str
    ran: bool
    is_fatal: bool
    outage: str | None
    caller: str


async def make_calls(arm: Arm, calls: Sequence[MadeCall], thread: CallerThread) -> list[Result]:
    """Make calls with their guardrails and faults. Each has been approved before, so none is asked about."""
    cut, outages, ran = {call.id for call in calls if call.cut}, dict[str, str | None](), set[str]()
    refused = {call.id for call in calls if not call.ran and arm.effect_of(call.tool) != "read"}

    async def intercept(call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        if call.id in refused:  # No guardrail stops it now, which is all that a check needs to know.
            return Outcome("ok", dumps("no refusal"), played=True)
        ran.add(call.id)
        outcome = await execute()
        outages[call.id] = outage_in(outcome)
        if call.id in cut and outcome.status == "ok" and outcome.result_json is not None:
            outcome.result_json = dumps(cut_short(orjson.loads(outcome.result_json)))
        return outcome

    limits = arm.options.get("limits") or Limits()
    slots = Slots(limits.concurrency)

    async def make(made: MadeCall) -> Result:
        # On a shared path, a failure that ends a run would stop the other calls.
        tool = arm.tools[made.tool]
        recorder = Recorder(
            Record(Setup(id="check", created=0, mode="execute", tools=(tool.spec,), limits=limits))
        )
        is_allowed = made.caller in tool.spec.allowed_callers
        caller = made.caller if is_allowed else "direct"
        recorder.emit(
            CallStarted(
                at=0, call_id=made.id, tool=made.tool, arguments_json=made.arguments.encode(), caller=caller
            )
        )
        path = CallPath(
            recorder, Toolbox({made.tool: tool}), thread, _approve, intercept, has_programs=is_allowed
        )
        async with slots[tool]:
            await path.perform(call := recorder.record.calls[0])
        json = result_of(call)
        digest = digest_of_result(call.status, json)
        return Result(
            call.status, json, digest, call.id in ran, bool(call.failure), outages.get(call.id), made.caller
        )

    return [await make(calls[0])] if len(calls) == 1 else await asyncio.gather(*map(make, calls))


async def _approve(call: Call) -> bool:
    return True


async def _read(site: Site, job: Job, calls: Sequence[MadeCall]) -> tuple[list[Result], bool]:
    """Make reads, and say whether they asked which trial they serve."""
    trial = site.context_of(job)
    with trial.as_current():
        return await make_calls(site.bench.arms[job.arm], calls, site.thread), bool(trial.asked_by)


class Reader:
    """Makes each distinct read of a study once.

    Attributes:
        tool_calls: The calls that ran a tool.
    """

    def __init__(self, workers: Workers) -> None:
        self._workers, self.tool_calls = workers, 0
        self._answered: list[MadeCall] = []
        self._answered_keys: set[CallKey] = set()
        self._call_key = CallKeys(
            tool.spec for arm in workers.bench.arms.values() for tool in arm.tools.values()
        )
        self._known: dict[Hashable, asyncio.Future[Result | None]] = {}
        self._keys: dict[tuple[str, str], CallKey] = {}
        self._kinds: dict[tuple[int, str], Hashable] = {}

    async def read(
        self, job: Job, calls: Sequence[MadeCall], thread: CallerThread, again: bool = False
    ) -> list[Result]:
        """Return today's result of each call. With `again`, return that of a second call."""
        keys: list[Hashable] = [(self._key(job.arm, call), again) for call in calls]
        results = await self._share(job, dict(zip(keys, calls, strict=True)), thread)
        own = {key: call for key, call in zip(keys, calls, strict=True) if results[key] is None}
        if own:
            results |= zip(own, (await self._make(job, list(own.values()), thread))[0], strict=True)
        return [result for key in keys if (result := results[key])]

    async def _share(
        self, job: Job, calls: dict[Hashable, MadeCall], thread: CallerThread
    ) -> dict[Hashable, Result | None]:
        """Make the calls that no trial has made. Give None for one whose result was another trial's own."""
        new = {key: call for key, call in calls.items() if key not in self._known}
        self._known |= {key: asyncio.get_running_loop().create_future() for key in new}
        results: dict[Hashable, Result | None] = {}
        is_own = True
        try:
            if new:
                made, is_own = await self._make(job, list(new.values()), thread)
                results |= zip(new, made, strict=True)
        finally:
            for key in new:
                if not self._known[key].done():
                    self._known[key].set_result(None if is_own else results[key])
        for key in calls.keys() - new:
            result = await self._known[key]
            # An error is worded for its caller, so one that another kind of caller got will not do.
            results[key] = (
                result if result and (result.status == "ok" or result.caller == calls[key].caller) else None
            )
        return results

    async def _make(self, job: Job, calls: list[MadeCall], thread: CallerThread) -> tuple[list[Result], bool]:
        results, is_own = await self._workers.do(_read, thread, job, calls)
        self.count(calls, results)
        return results, is_own

    def count(self, calls: Sequence[MadeCall], results: Sequence[Result]) -> None:
        self.tool_calls += sum(result.ran for result in results)
        self.note_answered(
            c for c, result in zip(calls, results, strict=True) if result.ran and not result.outage
        )

    def note_answered(self, calls: Iterable[MadeCall]) -> None:
        self._answered += calls

    def fail_alone(self, calls: Iterable[MadeCall]) -> bool:
        """Say whether these calls have never been answered in this study, while their tools have."""
        self._answered_keys |= set(map(self.key_of, self._answered))
        self._answered = []
        tools = {tool for tool, _ in self._answered_keys}
        return all(call.tool in tools and self.key_of(call) not in self._answered_keys for call in calls)

    def key_of(self, call: MadeCall) -> CallKey:
        if (asked := (call.tool, call.arguments)) not in self._keys:
            self._keys[asked] = self._call_key(call.tool, call.arguments.encode())
        return self._keys[asked]

    def _key(self, arm: int, call: MadeCall) -> Hashable:
        """Two arms share a read if the same function, guardrails and checks of its result serve it."""
        tool = self._workers.bench.arms[arm].tools[call.tool]
        guards: list[Any] = [
            tool.options.get(f"tool_{side}_guardrails") or () for side in ("input", "output")
        ]
        if (arm, call.tool) not in self._kinds:
            held_to = None if tool.spec.output_described else tool.spec.output_schema
            code = [tool.function, tool.options.get("failure_error_function"), *guards[0], *guards[1]]
            self._kinds[arm, call.tool] = (*map(id, code), tool.options.get("big_integers"), dumps(held_to))
        caller = call.caller if any(guards) else None
        return self._kinds[arm, call.tool], self.key_of(call), call.cut, call.ran, caller
