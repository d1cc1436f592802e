"""Run calls together, and collect them as they finish."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection
from typing import Self

from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.limits import Limits
from ptc_notebook.tools.capture import streams
from ptc_notebook.tools.lifecycle import CallPath

# After a failure, a read is waited for only this long: its result is for the record, and nothing needs it.
_GRACE_SECONDS = 2.0
# A program can drop a result once it has used it, but the record keeps them all, in the kernel.
_KEPT_PER_MEMORY = 4
# A quick call needs no alarm: it lands in one turn of the loop if it is async, and in two if it is plain.
_TURNS_OF_A_QUICK_CALL = 2


class CallGroup:
    """The calls under way together. Leaving the group cancels them. Its times are `time.monotonic()`."""

    def __init__(self, path: CallPath, limits: Limits | None = None) -> None:
        self.overload: Failure | None = None
        """Set once the calls have carried more than `limits` allow. No more are started then."""
        self._path = path
        self._limits = limits
        self._kept = 0
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[str, tuple[Call, asyncio.Task[None]]] = {}
        self._landed: list[Call] = []
        self._raised: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        streams.hold()  # Once for all the calls, each of which would otherwise swap them in and out.
        return self

    def __exit__(self, *_: object) -> None:
        streams.release()
        self._cancel()

    def _cancel(self) -> None:
        for call, task in self._tasks.values():
            self._path.cancelled.add(call.id)
            task.cancel()

    @property
    def busy(self) -> bool:
        return bool(self._tasks or self._landed or self._raised)

    def launch(self, call: Call) -> None:
        self._keep(call, call.arguments_json)
        if call.finished:
            self._landed.append(call)
        elif call.status != "pending" or self._path.can_decide(call):
            self._tasks[call.id] = call, self._loop.create_task(self._perform(call))

    async def landed(self, until: float) -> list[Call]:
        """Return the calls that finished since the last time, in order. It may return early with none."""
        if not self._landed and self._raised is None:
            self._waiter = self._loop.create_future()
            for _ in range(_TURNS_OF_A_QUICK_CALL):
                await asyncio.sleep(0)
                if self._waiter.done():
                    break
            else:
                alarm = self._loop.call_later(until - time.monotonic(), self._wake)
                try:
                    await self._waiter
                finally:
                    alarm.cancel()
        if self._raised is not None:
            raise self._raised
        landed, self._landed = self._landed, []
        return landed

    async def wind_down(self, calls: Collection[Call], deadline: float) -> None:
        """Start no more of `calls`, and wait for those running: for a write, until `deadline`."""
        for call, task in list(self._tasks.values()):
            if call.status != "running":
                task.cancel()
                del self._tasks[call.id]
        for call in calls:
            if call.status in ("queued", "pending"):
                self._path.abandon(call)
        grace = min(deadline, time.monotonic() + _GRACE_SECONDS)
        while self._tasks:
            writing = any(self._path.tools[call.tool].spec.writes for call, _ in self._tasks.values())
            until = deadline if writing else grace
            if time.monotonic() >= until:
                break
            await self.landed(until)
        self._cancel()
        await asyncio.sleep(0)  # A cancelled call closes itself, with what it had printed.
        for call in calls:
            self._path.abandon(call)

    async def _perform(self, call: Call) -> None:
        try:
            if self.overload is None:
                await self._path.perform(call)
        except Exception as error:
            self._raised = error
        finally:
            self._tasks.pop(call.id, None)
        if call.finished:
            self._keep(call, call.result_json or b"")
            self._landed.append(call)
        self._wake()

    def _keep(self, call: Call, data: bytes) -> None:
        self._kept += len(data)
        if self._limits is not None and self._kept > (self._limits.memory_mb * _KEPT_PER_MEMORY) << 20:
            self.overload = self.overload or Failure(
                "limit",
                f"The arguments and results of the program's calls, which the run keeps, came to more than "
                f"{_KEPT_PER_MEMORY} times Limits.memory_mb={self._limits.memory_mb}. "
                "Have the tools take and return less, or raise the limit.",
                call.line,
            )

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
