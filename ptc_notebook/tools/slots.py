"""Cap how many calls may run at once: in a run, and of each tool."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager

from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.execution import runs_on_caller_thread

Slot = AbstractAsyncContextManager[None]


class Slots(dict[Tool, Slot]):
    """For each tool, what its calls enter before they run."""

    def __init__(self, most_in_flight: int) -> None:
        self._in_flight = asyncio.Semaphore(most_in_flight)
        self._at_home = _Capped(1, self._in_flight)

    def __missing__(self, tool: Tool) -> Slot:
        if runs_on_caller_thread(tool):
            return self.setdefault(tool, self._at_home)
        # A timeout moves a plain def to a thread, but does not say that it is safe to run twice at once.
        cap = tool.options.get("concurrency", None if tool.is_async else 1)
        return self.setdefault(tool, _Capped(cap, self._in_flight) if cap else self._in_flight)


class _Capped:
    """A tool's own cap. It is taken first, so that one tool's queue does not keep out the others."""

    def __init__(self, cap: int, shared: asyncio.Semaphore) -> None:
        self._own, self._shared = asyncio.Semaphore(cap), shared

    async def __aenter__(self) -> None:
        await self._own.acquire()
        try:
            await self._shared.acquire()
        except BaseException:
            self._own.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._shared.release()
        self._own.release()
