"""Run a tool's function on the right thread, within its timeout, and keep its prints."""

from __future__ import annotations

import asyncio
import inspect
import sqlite3
from collections.abc import Awaitable
from typing import Any

from ptc_notebook.tools.arguments import Bound
from ptc_notebook.tools.capture import Capture
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.threads import CallerThread, awaited, run_here, run_on_new_thread


class TimedOut(Exception):
    """The tool's `timeout` passed. Not a TimeoutError, which the tool itself may raise."""


def runs_on_caller_thread(tool: Tool) -> bool:
    return not tool.is_async and "timeout" not in tool.options and "concurrency" not in tool.options


def advice_on_threads(tool: Tool, error: BaseException) -> str | None:
    """Return the fix, if the tool failed on a connection that belongs to another thread."""
    if not (isinstance(error, sqlite3.ProgrammingError) and "same thread" in str(error)):
        return None
    share = "open the connection with sqlite3.connect(..., check_same_thread=False)."
    if runs_on_caller_thread(tool):
        return f"Start the run on the thread that opened the connection, or {share}"
    return (
        "A tool that is async, or has a timeout or concurrency, runs on another thread. "
        f"Make it a plain def with neither option, or {share}"
    )


def execute(tool: Tool, bound: Bound, capture: Capture, caller_thread: CallerThread) -> Awaitable[bytes]:
    """Call the tool, and return its result as JSON."""
    timeout = tool.options.get("timeout")
    if timeout is None:
        return _execute(tool, bound, capture, caller_thread)
    return _execute_within(timeout, tool, bound, capture, caller_thread)


async def _execute_within(
    timeout: float, tool: Tool, bound: Bound, capture: Capture, caller_thread: CallerThread
) -> bytes:
    # A task and not asyncio.timeout, which would wait for a tool that ignores its cancellation.
    task = asyncio.create_task(_execute(tool, bound, capture, caller_thread))
    try:
        finished, _ = await asyncio.wait([task], timeout=timeout)
    finally:
        task.cancel()
    if not finished:
        raise TimedOut
    return task.result()


async def _execute(tool: Tool, bound: Bound, capture: Capture, caller_thread: CallerThread) -> bytes:
    if tool.is_async:
        with capture:
            return tool.results.to_json(await awaited(run_here(lambda: tool.function(*bound[0], **bound[1]))))

    def call() -> Any:
        with capture:
            value = tool.function(*bound[0], **bound[1])
            # Encoded on this thread, since a cursor or a generator may belong to it.
            return (
                value
                if inspect.isawaitable(value) or inspect.isasyncgen(value)
                else tool.results.to_json(value)
            )

    value = await (caller_thread.run(call) if runs_on_caller_thread(tool) else run_on_new_thread(call))
    if isinstance(value, bytes):
        return value
    with capture:
        return tool.results.to_json(await awaited(value))
