"""Keep one connection to each MCP server, for as long as any of its tools is in use."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from typing import Any

from mcp import types

from ptc_notebook.integrations.connectors.failing import not_run
from ptc_notebook.integrations.connectors.mcp.address import Address
from ptc_notebook.integrations.connectors.mcp.connection import AGAIN, Connection
from ptc_notebook.record.errors import ConfigError, ToolError

CONNECT_TIMEOUT = 30
_SECONDS_AT_EXIT = 4.8  # A server that ignores its stdin and SIGTERM is killed after 4.5.

_lock = threading.RLock()
_servers: weakref.WeakValueDictionary[Address, Server] = weakref.WeakValueDictionary()
# A connection's thread keeps it here until it has closed, so that its successor can wait for it.
_connections: weakref.WeakValueDictionary[Address, Connection] = weakref.WeakValueDictionary()


def server_at(address: Address) -> Server:
    with _lock:
        return _servers.setdefault(address, Server(address))


class Server:
    """All the tools from one address share this, so that connecting again revives the older ones too."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.started_from: list[str] = []
        """The address had these source parts when the connection was made."""
        self._connection: Connection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return server_at, (self.address,)

    def connect(self, timeout: float) -> Connection:
        """Begin a new connection, in place of any that there is, and do not wait for it."""
        self.started_from = list(self.address.source_parts())
        with _lock:
            connection = Connection(self.address, timeout, _connections.get(self.address))
            self._connection = _connections[self.address] = connection
        weakref.finalize(self, connection.begin_closing).atexit = False
        return connection

    def tools(self) -> list[types.Tool]:
        while True:
            connection = self._connection
            assert connection is not None
            try:
                return connection.tools()
            except ConfigError:
                if not self._has_replaced(connection):
                    raise

    async def call(self, tool: str, arguments: dict[str, Any], is_read: bool) -> types.CallToolResult:
        while True:
            connection = self._own_connection(tool)
            try:
                return await connection.call(tool, arguments, is_read)
            except ToolError:
                if not self._has_replaced(connection):
                    raise

    def _has_replaced(self, connection: Connection) -> bool:
        """Say whether another thread has connected again. It holds the lock until the new one is set."""
        with _lock:
            return connection is not self._connection

    def close(self) -> None:
        if self._connection is not None and self._connection.process == os.getpid():
            self._connection.close()

    def _own_connection(self, tool: str) -> Connection:
        with _lock:
            if self._connection is not None and self._connection.process == os.getpid():
                return self._connection
            if self.address.url is not None:
                return self.connect(CONNECT_TIMEOUT)
        # A second copy of the server would quietly keep its state apart from the first.
        raise not_run(
            f"The MCP server {self.address} is connected to another process, which this one was forked or "
            f"spawned from, so {tool} did not run. {AGAIN.removesuffix('.')} in this process.",
            outage=True,
        )


@atexit.register
def close_all() -> None:
    connections, deadline = list(_connections.values()), time.monotonic() + _SECONDS_AT_EXIT
    for connection in connections:
        connection.begin_closing()
    for connection in connections:
        connection.close(max(0, deadline - time.monotonic()))


def _forget_connections() -> None:
    global _lock, _connections
    _lock, _connections = threading.RLock(), weakref.WeakValueDictionary()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_connections)
