"""Hold a connection to an MCP server open on a thread of its own.

Runs come and go on several threads and event loops, so each call is handed over to the connection's loop.
When a server forgets its session, the connection opens another. It then sends a read again, but never a
write: the specification does not promise that a request which got a 404 was left undone. So that a restart
costs no write either, a ping goes ahead of each write and finds a lost session first.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import warnings
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError

from ptc_notebook.api.blocking import WAKE_EVERY
from ptc_notebook.integrations.connectors.failing import not_run
from ptc_notebook.integrations.connectors.mcp.address import Address
from ptc_notebook.integrations.connectors.mcp.session import NotAuthorized, Session, SessionLost, Unavailable
from ptc_notebook.record.errors import ConfigError, MayHaveActed, ToolError

AGAIN = "Run from_mcp, tools_from or %ptc_mcp again to reconnect."
_SECONDS_TO_CLOSE = 8  # The client's own steps, from closing stdin to killing the process, add up to 6.5.
_SECONDS_TO_DRAIN = 5


class Connection:
    """A new connection opens by itself, once the `earlier` one that it replaces has ended."""

    def __init__(self, address: Address, timeout: float, earlier: Connection | None = None) -> None:
        self.process = os.getpid()
        self._address, self._timeout = address, timeout
        self._name = f"The MCP server {address}"
        self._redactor = address.redactor()
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._drains = False
        self._listed: concurrent.futures.Future[tuple[list[types.Tool], list[str]]] = (
            concurrent.futures.Future()
        )
        self._session: Session | None = None
        self._sessions: set[Session] = set()
        # Under this lock, a call is either refused or handed to a loop that will still run it.
        self._lock = threading.Lock()
        self._ended: str | None = None
        self._thread = threading.Thread(target=self._run, args=[earlier], name="ptc-mcp", daemon=True)
        self._thread.start()

    def tools(self) -> list[types.Tool]:
        """Wait for the connection to open, and return every tool that the server lists."""
        try:
            while not concurrent.futures.wait([self._listed], WAKE_EVERY).done:
                pass
        except BaseException:
            self.begin_closing()
            raise
        if (error := self._listed.exception()) is not None:
            self.close()
            raise ConfigError(self._redactor.message(f"{self._name} {error}"), code="mcp-not-connected")
        tools, left_out = self._listed.result()
        for sentence in left_out:
            warnings.warn(f"{self._name} lists a tool that is not valid MCP. {sentence}", stacklevel=4)
        return tools

    def begin_closing(self, *, drain: bool = False) -> None:
        """Start to close. With `drain`, the calls under way get a few seconds to finish."""
        self._drains = drain
        with contextlib.suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._stop.set)

    def close(self, seconds: float = _SECONDS_TO_CLOSE) -> None:
        self.begin_closing()
        self._thread.join(seconds)

    async def call(self, tool: str, arguments: dict[str, Any], is_read: bool) -> types.CallToolResult:
        """Call a tool. Raise `ToolError` if it did not run, and `MayHaveActed` for any other failure."""
        with self._lock:
            if self._ended:
                raise self._not_run(tool)
            sent = asyncio.run_coroutine_threadsafe(self._call(tool, arguments, is_read), self._loop)
        try:
            return await asyncio.wrap_future(sent)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._cut_off(tool) from None  # The end of the connection cancelled it.

    async def _call(self, tool: str, arguments: dict[str, Any], is_read: bool) -> types.CallToolResult:
        for _ in range(2):
            session, sent = await self._open_session(tool), False
            try:
                if session.can_be_lost and not is_read:
                    await session.ping()
                sent = True
                return await session.call(tool, arguments)
            except SessionLost:
                self._retire(session)
                if sent and not is_read:
                    message = f"{self._name} lost its session during {tool}, which was not sent again."
                    raise MayHaveActed(f"{message} It may have completed.", "unknown", outage=True) from None
            except Exception as error:
                raise self._failure(tool, error, session) from None
        raise not_run(f"{self._name} keeps losing its session, so {tool} did not run.", outage=True)

    async def _open_session(self, tool: str) -> Session:
        if self._stop.is_set():
            raise self._not_run(tool)
        session = self._session or self._new_session()
        outcomes: list[asyncio.Future[Any]] = [session.listed, session.task]
        await asyncio.wait(outcomes, return_when="FIRST_COMPLETED")
        if self._stop.is_set() or not session.listed.done():
            raise self._not_run(tool)
        if (error := session.listed.exception()) is not None:
            self._retire(session)
            raise not_run(self._redactor.message(f"{tool} did not run. {self._name} {error}"), outage=True)
        return session

    def _new_session(self) -> Session:
        self._session = session = Session(self._address, self._timeout)
        self._sessions.add(session)
        session.task.add_done_callback(lambda _: self._session_ended(session))
        return session

    def _session_ended(self, session: Session) -> None:
        self._sessions.discard(session)
        self._retire(session)

    def _retire(self, session: Session) -> None:
        """End a session. A URL gets a new one at its next call, but a command is not started again."""
        session.retire()
        if self._address.url is None:
            self._end("has stopped")
        elif self._session is session:
            self._session = None

    def _end(self, how: str) -> None:
        with self._lock:
            self._ended = self._ended or ("was disconnected" if self._stop.is_set() else how)
        self._stop.set()

    def _failure(self, tool: str, error: Exception, session: Session) -> Exception:
        if isinstance(error, NotAuthorized):
            return ToolError(f"{tool} did not run. {self._name} {error}")
        if isinstance(error, Unavailable):
            message = f"{self._name} answered {tool} with HTTP {error.status}."
            return MayHaveActed(message, "unknown" if error.status in (502, 504) else "error", outage=True)
        if not isinstance(error, ConnectionClosedError):
            said = self._redactor.message(str(error))
            return MayHaveActed(f"{self._name} answered {tool} with an error: {said}", "error")
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return not_run(f"{self._name} cannot be reached, so {tool} did not run.", outage=True)
        if self._address.url is None:
            self._retire(session)
        return self._cut_off(tool, self._redactor.message(session.stderr_tail()))

    def _not_run(self, tool: str) -> ToolError:
        how = self._ended or "was disconnected"
        return not_run(f"{self._name} {how}, so {tool} did not run. {AGAIN}", outage=True)

    def _cut_off(self, tool: str, detail: str = "") -> MayHaveActed:
        message = (
            f"{self._name} {self._ended or 'broke off'} with no answer to {tool}, which may have completed."
        )
        return MayHaveActed(f"{message} {AGAIN}" if self._ended else message, "unknown", detail, outage=True)

    def _run(self, earlier: Connection | None) -> None:
        try:
            if earlier is not None:  # It may hold a port or a lock that this one needs.
                earlier.begin_closing(drain=True)
                earlier._thread.join(_SECONDS_TO_DRAIN + _SECONDS_TO_CLOSE)
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._hold())
        finally:
            self._end("has stopped")
            if not self._listed.done():
                self._listed.set_exception(
                    ConfigError("was disconnected before it had listed its tools.", code="mcp-not-connected")
                )

    async def _hold(self) -> None:
        if not self._stop.is_set():
            first = self._session or self._new_session()
            first.listed.add_done_callback(lambda _: self._publish(first))
        await self._stop.wait()
        self._end("was disconnected")
        await asyncio.sleep(0)  # The calls that were handed over before the end become tasks.
        for session in self._sessions:
            session.retire()
        for last in (False, True):
            if tasks := [session.task for session in self._sessions]:
                await asyncio.wait(tasks, timeout=None if last else _SECONDS_TO_DRAIN * self._drains)
            for session in self._sessions:
                session.stop()

    def _publish(self, first: Session) -> None:
        if (error := first.listed.exception()) is None:
            self._listed.set_result((first.listed.result(), first.repairs.left_out))
        else:
            self._listed.set_exception(error)
