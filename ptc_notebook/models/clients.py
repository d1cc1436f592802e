"""Share clients between runs, because building one costs more than the rest of a short run.

An async client belongs to the event loop that first used it, so each loop has its own pool of connections.
A forked child runs another loop, and so never touches its parent's sockets. The provider's clients on top
of the pool own nothing: a changed key or environment just builds another.
"""

from __future__ import annotations

import asyncio
import functools
import http.cookiejar
import os
import ssl
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any, TypeVar

import httpx2

Client = TypeVar("Client")
Environment = tuple[tuple[str, str], ...]

_MOST_CLIENTS = 64
# These are the limits of the providers' own clients.
_TIMEOUT = httpx2.Timeout(600, connect=5)
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)


def environment() -> Environment:
    """Return the environment as a cache's key. Each provider reads variables of its own."""
    return tuple(os.environ.items())


class _LoopClients:
    def __init__(self) -> None:
        self.pools: dict[Environment, httpx2.AsyncClient] = {}
        self.clients: dict[Hashable, Any] = {}
        self.lifetime = self._close_with_loop()

    async def _close_with_loop(self) -> AsyncIterator[None]:
        """Close the pools when the loop closes its open generators, which is asyncio's only such hook."""
        try:
            yield
        finally:
            for pool in self.pools.values():
                await pool.aclose()


_by_loop: dict[asyncio.AbstractEventLoop, _LoopClients] = {}


async def shared_client(key: Hashable, build: Callable[[httpx2.AsyncClient], Client]) -> Client:
    """Return the running loop's client for `key`, which `build` makes over a pool of connections."""
    loop, variables = asyncio.get_running_loop(), environment()
    if (held := _by_loop.get(loop)) is None:
        for closed in [other for other in list(_by_loop) if other.is_closed()]:
            _by_loop.pop(closed, None)
        held = _by_loop[loop] = _LoopClients()
        await anext(held.lifetime)
    if (key, variables) not in held.clients:
        if len(held.clients) >= _MOST_CLIENTS:
            del held.clients[next(iter(held.clients))]
        network = tuple(pair for pair in variables if _bears_on_connections(pair[0].upper()))
        if network not in held.pools:
            held.pools[network] = _pool(network)
        held.clients[key, variables] = build(held.pools[network])
    client: Client = held.clients[key, variables]
    return client


def _bears_on_connections(variable: str) -> bool:
    return variable.endswith("_PROXY") or variable.startswith("SSL")


def _pool(network: Environment) -> httpx2.AsyncClient:
    # Clients with different keys share the pool, so it must carry no cookie from one to another.
    no_cookies = http.cookiejar.CookieJar(http.cookiejar.DefaultCookiePolicy(allowed_domains=()))
    return httpx2.AsyncClient(
        verify=_tls_context(network),
        timeout=_TIMEOUT,
        limits=_LIMITS,
        follow_redirects=True,
        cookies=no_cookies,
    )


@functools.lru_cache(maxsize=4)
def _tls_context(network: Environment) -> ssl.SSLContext:
    return httpx2.create_ssl_context()
