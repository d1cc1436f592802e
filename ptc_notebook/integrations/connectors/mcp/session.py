"""Hold one `mcp` client, from its handshake to its end. It lives on its connection's event loop.

The client must be entered and left by one task, so a task of the session's own holds it open.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable
from typing import IO, Any, TypeVar

import httpx2
from mcp import Client, ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ptc_notebook.integrations.connectors.mcp.address import Address
from ptc_notebook.integrations.connectors.mcp.repairs import Repairs
from ptc_notebook.models.outages import is_outage_status
from ptc_notebook.record.errors import ConfigError

T = TypeVar("T")

_MOST_PAGES = 10_000
_STDERR_SHOWN = 2000
# The client reports most HTTP errors without their status. It sends each request in its caller's context.
_statuses: contextvars.ContextVar[list[int]] = contextvars.ContextVar("ptc_mcp_statuses")


class SessionLost(Exception):
    """The server no longer knows this session, as after a restart."""


class NotAuthorized(Exception):
    """The server turned a request away for want of credentials. The message gives the fix."""


class Unavailable(Exception):
    """The server, or a proxy before it, answered 408, 429 or 5xx."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class Session:
    def __init__(self, address: Address, timeout: float) -> None:
        self.can_be_lost = address.sse
        """Whether the server keeps state for the session, which a restart would wipe."""
        self.repairs = Repairs()
        self.listed: asyncio.Future[list[types.Tool]] = asyncio.get_running_loop().create_future()
        """The server's tools once the session is open, or a `ConfigError` with the cause."""
        self._address, self._timeout = address, timeout
        self._client: Client | ClientSession
        self._stderr: IO[bytes] | None = None
        self._requests = 0
        self._retired = False
        self._stop = asyncio.Event()
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    def retire(self) -> None:
        """End the session once its requests have been answered."""
        self._retired = True
        if not self._requests:
            self.stop()

    def stop(self) -> None:
        if not self.listed.done() and not self._stop.is_set():
            self.task.cancel()
        self._stop.set()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await self._request(self._client.call_tool(tool, arguments))

    async def ping(self) -> None:
        """Ping, and raise only `SessionLost` or `NotAuthorized`: not every server answers a ping."""
        with contextlib.suppress(MCPError, Unavailable):
            await self._request(_bare(self._client).send_ping())

    def stderr_tail(self) -> str:
        if self._stderr is None or self._stderr.closed:
            return ""
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_SHOWN))
        said = self._stderr.read().decode(errors="replace").strip()
        return f"The end of its stderr:\n{said}" if said else ""

    async def _request(self, answer: Awaitable[T]) -> T:
        _statuses.set(statuses := [0])
        self._requests += 1
        try:
            return await answer
        except MCPError as error:
            if statuses[-1] in (401, 403):
                raise NotAuthorized(self._credentials_wanted(statuses[-1])) from None
            if is_outage_status(statuses[-1]):
                raise Unavailable(statuses[-1]) from None
            # The specification asks for a 404, but many servers answer a forgotten session with a 400.
            forgotten = self.can_be_lost and statuses[-1] == 400 and "session" in str(error).lower()
            stream_ended = self._address.sse and isinstance(error, ConnectionClosedError)
            if forgotten or stream_ended or isinstance(error, SessionNotFoundError):
                raise SessionLost from None
            raise
        finally:
            self._requests -= 1
            if self._retired:
                self.retire()

    async def _hold(self) -> None:
        _statuses.set(statuses := [0])
        with contextlib.ExitStack() as files:
            if self._address.command:
                # A kernel's own stderr is no real file, and a pipe that nobody reads would block the server.
                self._stderr = files.enter_context(tempfile.TemporaryFile("a+b"))
            try:
                async with contextlib.AsyncExitStack() as stack:
                    async with asyncio.timeout(self._timeout):
                        self._client = await stack.enter_async_context(self._connect())
                        tools = await _every_tool(_bare(self._client))
                    self.listed.set_result(tools)
                    await self._stop.wait()
            except Exception as error:
                if not self.listed.done():
                    cause = f"{self._why_not_connected(error, statuses[-1])}\n{self.stderr_tail()}"
                    self.listed.set_exception(ConfigError(cause.strip(), code="mcp-not-connected"))

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client | ClientSession]:
        address = self._address
        if (fastmcp := sys.modules.get("fastmcp")) and isinstance(address.server, fastmcp.FastMCP):
            async with fastmcp.Client(address.server) as own:
                yield own.session
            return
        async with contextlib.AsyncExitStack() as stack:
            transport = address.server or await self._transport(stack)
            # Results are checked on the call path, as those of any other tool are.
            client = Client(transport, validate_tool_results=False, cache=None, middleware=[self.repairs])
            yield await stack.enter_async_context(client)

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        address = self._address
        if address.url is None:
            program, *words = address.command
            server = StdioServerParameters(
                command=program, args=words, env=dict(address.env), cwd=address.cwd
            )
            log: Any = self._stderr
            return stdio_client(server, log)
        # No limit on time or size here: the tool's timeout and Limits.result_bytes are the ones that hold.
        hooks = {"response": [self._note_response]}
        http = httpx2.AsyncClient(headers=address.headers, timeout=None, event_hooks=hooks)
        if address.sse:
            return sse_client(
                address.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None
            )
        await stack.enter_async_context(http)
        return streamable_http_client(
            address.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        )

    async def _note_response(self, response: httpx2.Response) -> None:
        self.can_be_lost |= MCP_SESSION_ID in response.headers
        if response.request.method == "POST" or self._address.sse:
            _statuses.get([]).append(response.status_code)

    def _credentials_wanted(self, status: int) -> str:
        where = 'as "headers" in its entry' if self._address.name else "with headers=, or --header"
        return (
            f"answered HTTP {status}. Send {'valid' if self._address.headers else 'its'} credentials {where}."
        )

    def _why_not_connected(self, error: BaseException, status: int) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        over_http = self._address.url is not None
        if isinstance(error, TimeoutError):
            check = "the URL" if over_http else "that the command serves MCP over stdio"
            return f"did not answer within {self._timeout:g} s. Check {check}, or raise connect_timeout."
        if status in (401, 403):
            return self._credentials_wanted(status)
        if status >= 400:
            return f"answered HTTP {status}. Give its streamable HTTP endpoint, which often ends in /mcp."
        if isinstance(error, ConnectionClosedError | httpx2.TransportError) and over_http:
            return f"cannot be reached ({error.__cause__ or error}). Check the URL, and that it is running."
        if isinstance(error, ConnectionClosedError):
            return "exited before it had listed its tools. Check that the command serves MCP over stdio."
        if isinstance(error, OSError) and self._address.command:
            return f"could not be started: {error}. Check the command, or give the program's full path."
        return f"did not list its tools: {error}"


def _bare(client: Client | ClientSession) -> ClientSession:
    return client.session if isinstance(client, Client) else client


async def _every_tool(session: ClientSession) -> list[types.Tool]:
    """List every tool. An empty cursor is a cursor, but some servers end with one, or refuse it."""
    tools: dict[str, types.Tool] = {}
    cursors: set[str | None] = set()
    cursor = None
    for _ in range(_MOST_PAGES):
        try:
            page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        except MCPError as error:
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                return list(tools.values())
            raise
        is_repeat = (
            cursor == ""
            and all(tool.name in tools for tool in page.tools)
            and (page.tools or not page.next_cursor)
        )
        tools |= {tool.name: tool for tool in page.tools}
        if page.next_cursor is None or is_repeat:
            return list(tools.values())
        cursors.add(cursor or None)
        if (cursor := page.next_cursor) in cursors:
            break
    raise ValueError("its pages never end.")
