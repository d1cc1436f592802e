"""Send the request of an OpenAPI operation, and say what its response means for the call."""

from __future__ import annotations

import atexit
import base64
import contextlib
import functools
import json
import os
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from ptc_notebook.integrations.connectors.credentials import Pairs, Redactor, host_of
from ptc_notebook.integrations.connectors.failing import not_run, serves_a_read
from ptc_notebook.integrations.connectors.openapi.operations import Operation, is_json
from ptc_notebook.integrations.connectors.openapi.paging import with_headers
from ptc_notebook.integrations.connectors.openapi.requests import build_request
from ptc_notebook.models.outages import is_outage_status
from ptc_notebook.models.quirks import page_title_or
from ptc_notebook.record.errors import MayHaveActed
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.capture import leave_note

_MOST_REDIRECTS = 5
_MOST_BYTES = 100_000_000
_LONGEST_ERROR = 1000
# The tool's own timeout ends the caller's wait. This one only frees the thread of a call that was given up.
_TIMEOUT = httpx2.Timeout(3600, connect=20)


@functools.cache
def _client(process: int, reuse: bool) -> httpx2.Client:
    """Return this process's client, since a forked child must not share its parent's sockets."""
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20 if reuse else 0)
    client = httpx2.Client(limits=limits, cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))
    atexit.register(client.close)
    return client


def _open(request: httpx2.Request) -> httpx2.Response:
    """Send a write on a new connection, and a read again on one if the connection that it reused had closed.

    A server may close an idle connection just as it is reused, which a write could not tell from a crash.
    """
    request.extensions["timeout"] = _TIMEOUT.as_dict()
    if request.method in ("GET", "HEAD") and serves_a_read():
        with contextlib.suppress(httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            return _client(os.getpid(), reuse=True).send(request, stream=True)
    return _client(os.getpid(), reuse=False).send(request, stream=True)


class OpenApiFunction:
    """The adapter that calls one operation. It never sends a write twice."""

    connector = "openapi"

    def __init__(self, operation: Operation, base_url: str, headers: Pairs, keys: Mapping[str, str]) -> None:
        """Keep the operation. `keys` puts each API key of `headers` in a "header", "query" or "cookie"."""
        self._operation, self._base_url, self.headers, self._keys = operation, base_url, headers, keys
        self._redactor = Redactor(headers, base_url, keys)
        self._name = f"{operation.method} {operation.path}"

    def __call__(self, /, **arguments: Any) -> Any:
        self._redactor.register()
        request = build_request(self._operation, self._base_url, self.headers, self._keys, arguments)
        acted = False
        try:
            for _ in range(_MOST_REDIRECTS):
                response, content = self._send(request)
                # A redirect to another server is not followed, since the user's headers would go with it.
                if response.next_request is None or _origin(response.next_request) != _origin(request):
                    break
                request, acted = response.next_request, acted or response.status_code not in (307, 308)
        except httpx2.HTTPError as error:
            cause = self._redactor.message(str(error) or type(error).__name__)
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and not acted:
                raise not_run(
                    f"{host_of(self._base_url)} cannot be reached ({cause}), so {self._name} did not run. "
                    "Check base_url, and that the server is running.",
                    outage=True,
                ) from None
            raise MayHaveActed(
                f"{self._name} got no answer ({cause}), and may have completed.", "unknown", outage=True
            ) from None
        if response.is_success:
            return self._result(response, content, arguments)
        message, outage = self._explain(response, content), is_outage_status(response.status_code)
        if response.is_client_error and not acted:  # The server refused, so the call can be made again.
            raise not_run(message, outage=outage)
        raise MayHaveActed(
            message, "unknown" if response.status_code in (502, 504) else "error", outage=outage
        )

    def _result(self, response: httpx2.Response, content: bytes, arguments: dict[str, Any]) -> Any:
        parameters = self._operation.parameters.items()
        query = {p.name: (argument, p.schema) for argument, p in parameters if p.location == "query"}
        result, note = with_headers(
            _value(response, content), response, self._operation.headers, query, arguments
        )
        if note:
            leave_note(self._redactor.result(note))
        return self._redactor.result(result)

    def _send(self, request: httpx2.Request) -> tuple[httpx2.Response, bytes]:
        content = bytearray()
        with contextlib.closing(_open(request)) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _MOST_BYTES:
                    raise MayHaveActed(
                        f"{self._name} answered with more than {_MOST_BYTES:,} bytes.", "error"
                    )
        return response, bytes(content)

    def _explain(self, response: httpx2.Response, content: bytes) -> str:
        text = page_title_or(content.decode(response.encoding or "utf-8", "replace"))
        said = self._redactor.message(text[: 100 * _LONGEST_ERROR]).strip()
        message = f"{self._name} answered HTTP {response.status_code}"
        if wait := response.headers.get("Retry-After"):
            message += f" (Retry-After: {wait})"
        message += f": {shorten(said, _LONGEST_ERROR)}" if said else "."
        if response.status_code == 401:
            return f"{message} Give tools_from valid credentials with headers=."
        if response.next_request is not None:
            host = response.next_request.url.host
            return f"{message} Its redirect to {host} was not followed. Check base_url."
        return message


def _origin(request: httpx2.Request) -> tuple[str, bytes]:
    return request.url.scheme, request.url.netloc


def _value(response: httpx2.Response, content: bytes) -> Any:
    if not content:
        return None
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    # Many servers send JSON under another type, or under none.
    if is_json(kind) or content.lstrip().startswith((b"{", b"[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(content)
    if not kind.startswith(("image/", "audio/")):
        with contextlib.suppress(UnicodeDecodeError):
            return content.decode(response.encoding or "utf-8")
    block = kind.partition("/")[0] if kind.startswith(("image/", "audio/")) else "file"
    return {"type": block, "url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}
