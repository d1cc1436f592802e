"""Read the exception of a failed request: whether to try again, and what to tell the user.

A status, a body and headers mean the same in every client, and are read here. What only one library knows,
its adapter says by raising `RequestError` from that library's exception.
"""

from __future__ import annotations

import contextlib
import email.utils
import json
import random
import time
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from ptc_notebook.models import outages, quirks
from ptc_notebook.models.base import Model
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.text import shorten, valid_unicode

_FIRST_WAIT = 0.25
# Past this, a run that can be resumed serves better than a cell that seems to hang.
_LONGEST_WAIT = 60
_ADVICE = {
    400: "Check `settings` and the tools' schemas.",
    401: "Check the model's key.",
    402: "Add credit to the account or raise its quota, then resume the run.",
    403: "Check that the key may use this model.",
    404: "Check the name of the model and its address.",
    429: "Check your rate limit and quota, then resume the run.",
}

Kind = Literal["timeout", "connection", "bad-key", "spent", "no-model", "unreadable", "unsupported"]


_MEANINGS: dict[Kind | None, int] = {"bad-key": 401, "spent": 402, "no-model": 404}
"""The status that says what is wrong, where a server sends another, such as a 400."""


class ReplyError(Exception):
    """A server reported an error inside a reply whose status was 200. `body` is what it said."""

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        self.body = body


class RequestError(Exception):
    """An adapter's reading of its library's exception, which is the `__cause__`."""

    def __init__(self, kind: Kind | None, *, retry_after: float | None = None, message: str = "") -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after


def is_outside_setup(status: int | None) -> bool:
    """Say whether `status` blames the account, the address or the server, and not what was asked."""
    return status not in (None, 400, 413, 422)


def server_of(model: Model) -> str:
    """Name a model's server by its host alone, since the rest of an address may hold a key."""
    return urlsplit(model.address or "").netloc.rpartition("@")[2] or model.info.name


class RequestFailure:
    """The explanation of an `error` that `model` raised. With `midway`, some of the reply had been shown."""

    def __init__(self, error: Exception, model: Model, *, timeout: float | None, midway: bool) -> None:
        self._reading = error if isinstance(error, RequestError) else RequestError(None)
        self.cause = (error.__cause__ or error) if error is self._reading else error
        self._model, self._timeout = model, timeout
        self._midway = midway
        self._chain = chain = list(outages.causes(self.cause))
        self._body = quirks.error_in(_first(chain, "body"))
        headers = _first([h for link in chain for h in (link, getattr(link, "response", None))], "headers")
        self._headers = headers if isinstance(headers, Mapping) else {}
        self._status = next(filter(None, map(outages.status_of, chain)), None) or quirks.status_in(self._body)
        self._kind = self._find_kind()
        self.timed_out = self._kind == "timeout"
        self._meaning = _MEANINGS.get(self._kind, self._status)
        asked = self._headers.get("x-should-retry")
        self.failure = Failure(
            "model",
            valid_unicode(self._message()),
            transient=self._kind != "unsupported"
            and (bool(self._kind) or is_outside_setup(self._meaning) or asked == "true"),
            cut_off=self._midway,
        )

    def _find_kind(self) -> Kind | None:
        if self._status is None and any(map(outages.is_connect_timeout, self._chain)):
            return "connection"
        if self._reading.kind is not None:
            return self._reading.kind
        if refusal := quirks.refusal_in(self._body, self._status):
            return refusal
        if self._status is not None:
            return None
        if any(map(outages.is_timeout, self._chain)):
            return "timeout"
        if any(map(outages.is_connection_error, self._chain)):
            return "connection"
        # Something else answered, such as a gateway's page. A model of the user's may parse what it likes.
        said = str(self._body.get("message"))
        is_no_reply = (
            isinstance(self.cause, json.JSONDecodeError | KeyError) or quirks.page_title_or(said) != said
        )
        return "unreadable" if is_no_reply and self._model._advice(None) else None

    def wait_before_retry(self, retries: int) -> float | None:
        """Return the seconds to wait, or None if another attempt would not help."""
        asked = self._headers.get("x-should-retry")
        if self._midway or self._kind in ("spent", "unsupported") or asked == "false":
            return None
        may_pass = self._kind in ("timeout", "connection") or outages.is_outage_status(self._status)
        if not (may_pass or self._status == 409 or asked == "true"):
            return None
        if (wait := self._retry_after()) is not None:
            return max(wait, 0) if wait <= _LONGEST_WAIT else None
        return min(_FIRST_WAIT * 2.0 ** min(retries, 10) * random.uniform(1, 1.5), _LONGEST_WAIT)

    def _retry_after(self) -> float | None:
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with contextlib.suppress(KeyError, ValueError):
                return float(self._headers[header]) * unit
        if date := email.utils.parsedate_tz(self._headers.get("retry-after", "")):
            return email.utils.mktime_tz(date) - time.time()
        return self._reading.retry_after

    def _quote(self, text: str, longest: int) -> str:
        return shorten(secrets.clean(text), longest).rstrip(".")

    def _message(self) -> str:
        model, server = self._model, server_of(self._model)
        raised = f"{type(self.cause).__name__}: {self.cause}".removesuffix(": ")
        said = self._quote(quirks.page_title_or(str(self._body.get("message") or raised)), 1000)
        if self._kind == "unsupported":
            return f"{self._quote(str(self._reading), 1000)}."
        if self.timed_out and self._status is None:
            limit = f"within {self._timeout:g} s" if self._timeout else "in time"
            what = (
                "stopped in the middle of its reply, and did not go on" if self._midway else "did not answer"
            )
            return f"{server} {what} {limit}. Allow longer with the model's timeout=, or resume the run."
        if self._midway:
            return f"The reply from {server} was cut off, so nothing of it ran: {said}."
        if self._kind == "connection" and self._status is None:
            reason = self._quote(str(self._chain[-1]), 200)
            if any(map(outages.is_dropped_connection, self._chain)):
                return f"The connection to {server} broke ({reason or said}). Resume the run to try again."
            return (
                f"Could not connect to {server}{f' ({reason})' if reason else ''}. "
                "Check that the server is running, and the model's base_url."
            )
        if self._status is not None:
            meaning = self._meaning or self._status
            fix = model._advice(meaning) or _ADVICE.get(meaning, "Resume the run to try again.")
            if wait := self._retry_after():
                fix = f"It asks for a wait of {wait:.0f} s. {fix}"
            return f"{server} answered {self._status}: {said}. {fix}"
        if fix_for_nonsense := model._advice(None):
            what = "reported an error" if self._body else "gave no reply that could be read"
            return f"{server} {what}: {said}. {fix_for_nonsense}"
        return f"{type(model).__name__}.respond raised {said}."


def _first(holders: list[Any], attribute: str) -> Any:
    return next(filter(None, (getattr(holder, attribute, None) for holder in holders)), None)
