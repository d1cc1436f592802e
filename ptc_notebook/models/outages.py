"""Recognise a service that is out of reach, in an exception from code that may use any HTTP client."""

from __future__ import annotations

import socket
import sys
import urllib.error
from collections.abc import Iterable, Iterator

_HTTPX = ("httpx", "httpx2")


def is_outage(error: BaseException) -> bool:
    """Say whether `error`, or an error that led to it, is a timeout, a lost connection, a 408, 429 or 5xx."""
    return any(
        getattr(link, "outage", False) is True
        or is_timeout(link)
        or is_connection_error(link)
        or is_outage_status(status_of(link))
        for link in causes(error, context=True)
    )


def is_outage_status(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def is_timeout(error: BaseException) -> bool:
    clients = (*_imported(_HTTPX, "TimeoutException"), *_imported(["requests"], "Timeout"))
    return isinstance(error, (TimeoutError, *clients))


def is_connect_timeout(error: BaseException) -> bool:
    return isinstance(error, _imported([*_HTTPX, "requests"], "ConnectTimeout"))


def is_connection_error(error: BaseException) -> bool:
    clients = (
        *_imported(_HTTPX, "TransportError"),
        *_imported(["requests"], "ConnectionError"),
        *_imported(["aiohttp"], "ClientConnectionError"),
    )
    return isinstance(error, (ConnectionError, socket.gaierror, *clients))


def is_dropped_connection(error: BaseException) -> bool:
    return isinstance(error, (ConnectionResetError, *_imported(_HTTPX, "RemoteProtocolError", "ReadError")))


def status_of(error: BaseException) -> int | None:
    """Return the HTTP error status that a client keeps on its exception, or on that exception's response."""
    if isinstance(error, (urllib.error.HTTPError, *_imported(["aiohttp"], "ClientResponseError"))):
        return getattr(error, "status", None)
    statuses = (getattr(holder, "status_code", None) for holder in (error, getattr(error, "response", None)))
    return next((status for status in statuses if isinstance(status, int) and 300 <= status < 600), None)


def causes(error: BaseException | None, *, context: bool = False) -> Iterator[BaseException]:
    """Yield `error` and its chain of causes. With `context`, an error that was being handled counts too."""
    for _ in range(10):  # A chain of causes can be a circle.
        if error is None:
            return
        yield error
        if isinstance(error, BaseExceptionGroup):  # Of a model's fallbacks, the last had the last word.
            error = error.exceptions[-1]
        else:
            error = error.__cause__ or (error.__context__ if context else None)


def _imported(modules: Iterable[str], *names: str) -> tuple[type[BaseException], ...]:
    """Return these classes of the clients in use. One that was never imported cannot have raised."""
    found = (getattr(sys.modules.get(module), name, None) for module in modules for name in names)
    return tuple(filter(None, found))
