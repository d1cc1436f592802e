"""This module reads the exception of a failed request: whether to try again, and what to tell the user.

Each provider's client has exceptions of its own, and a user's model may use any client. They agree on a
`status_code` and on a few class names, so those are read here, and no client is imported.
"""

from __future__ import annotations

import contextlib
import email.utils
import os
import random
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from ptc_notebook.models import quirks
from ptc_notebook.models.base import Model
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.text import shorten, valid_unicode

_FIRST_WAIT = 0.25
# Past this, a run that can be resumed serves better than a cell that seems to hang.
_LONGEST_WAIT = 60
_TIMEOUTS = {"TimeoutError", "Timeout", "TimeoutException", "APITimeoutError", "ModelTimeoutError"}
_LOST_CONNECTIONS = {"ConnectionError", "TransportError", "APIConnectionError", "ModelConnectionError"}
_ADVICE = {
    400: "Check `settings` and the tools' schemas.",
    401: "Check the model's key.",
    402: "Add credit to the account, then resume the run.",
    403: "Check that the key may use this model.",
    404: "Check the name of the model and its address.",
    429: "Check your rate limit and quota, then resume the run.",
}
_SHORTEST_KEY = 8


class ReplyError(Exception):
    """A server reported an error inside a reply whose status was 200. `body` is what it said."""

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        self.body = body


def may_pass(status: int | None) -> bool:
    """This says whether the same request may succeed a moment after it got `status`."""
    return status is not None and (status in (408, 429) or status >= 500)


def is_outside_setup(status: int | None) -> bool:
    """Say whether `status` blames the account, the address or the server, and not what was asked."""
    return status in (401, 402, 403, 404) or may_pass(status)


class RequestFailure:
    """This class explains `error`, which `model` raised. With `midway`, some of the reply had been shown."""

    def __init__(self, error: Exception, model: Model, *, timeout: float | None, midway: bool) -> None:
        self._error, self._model, self._timeout, self._midway = error, model, timeout, midway
        chain = list(_with_causes(error))
        classes = {kind.__name__ for link in chain for kind in type(link).__mro__}
        # A client keeps the status and the headers on its exception, or on that exception's response.
        holders = [holder for link in chain for holder in (link, getattr(link, "response", None))]
        self._body = quirks.error_in(_first(chain, "body"))
        self._headers = _first(holders, "headers") or {}
        statuses = (getattr(holder, "status_code", None) for holder in holders)
        self._status = next(filter(quirks.is_error_status, statuses), None) or quirks.status_in(self._body)
        self._timed_out = self._status is None and bool(classes & _TIMEOUTS)
        self._lost = self._status is None and bool(classes & _LOST_CONNECTIONS)
        self._dropped = bool(classes & {"RemoteProtocolError", "ReadError", "ConnectionResetError"})
        # Gemini refuses a key with a 400, and a spent quota is a 429 like any other.
        self._bad_key = self._status == 401 or (self._status == 400 and "ModelAuthenticationError" in classes)
        self._spent = "ModelQuotaExceededError" in classes or self._body.get("code") == "insufficient_quota"
        self._may_pass = self._timed_out or self._lost or may_pass(self._status)
        self.failure = Failure(
            "model",
            valid_unicode(self._message()),
            transient=self._may_pass or self._bad_key or self._spent or is_outside_setup(self._status),
            cut_off=midway,
        )

    def wait_before_retry(self, retries: int) -> float | None:
        """This returns the seconds to wait, or None if another attempt would not help."""
        if self._midway or self._spent or not self._may_pass:
            return None
        if (asked := self._retry_after()) is not None:
            return max(asked, 0) if asked <= _LONGEST_WAIT else None
        return min(_FIRST_WAIT * 2.0 ** min(retries, 10) * random.uniform(1, 1.5), _LONGEST_WAIT)

    def _retry_after(self) -> float | None:
        headers = self._headers if isinstance(self._headers, Mapping) else {}
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with contextlib.suppress(KeyError, ValueError):
                return float(headers[header]) * unit
        if date := email.utils.parsedate_tz(headers.get("retry-after", "")):
            return email.utils.mktime_tz(date) - time.time()
        asked = getattr(self._error, "retry_after", None)  # Gemini asks in its body, which pydantic-ai reads.
        return asked if isinstance(asked, int | float) else None

    def _message(self) -> str:
        """The message is saved with the run, so it holds no key and no more of the address than its host."""
        model, error = self._model, self._error
        server = urlsplit(model.address or "").netloc.rpartition("@")[2] or model.info.name
        raised = f"{type(error).__name__}: {error}".removesuffix(": ")
        said = shorten(self._without_keys(str(self._body.get("message") or raised)), 1000).rstrip(".")
        if self._timed_out:
            limit = f"within {self._timeout:g} s" if self._timeout else "in time"
            what = (
                "stopped in the middle of its reply, and did not go on" if self._midway else "did not answer"
            )
            return f"{server} {what} {limit}. Allow longer with the model's timeout=, or resume the run."
        if self._midway:
            return f"The reply from {server} was cut off, so nothing of it ran: {said}."
        if self._lost:
            reason = shorten(self._without_keys(str(list(_with_causes(error))[-1])), 200).rstrip(".")
            if self._dropped:
                return f"The connection to {server} broke ({reason or raised}). Resume the run to try again."
            return (
                f"Could not connect to {server}{f' ({reason})' if reason else ''}. "
                "Check that the server is running, and the model's base_url."
            )
        if self._status is not None:
            meaning = 401 if self._bad_key else self._status
            fix = model._advice(meaning) or _ADVICE.get(meaning, "Resume the run to try again.")
            if wait := self._retry_after():
                fix = f"It asks for a wait of {wait:.0f} s. {fix}"
            return f"{server} answered {self._status}: {said}. {fix}"
        if fix_for_nonsense := model._advice(None):
            what = "reported an error" if self._body else "gave no reply that could be read"
            return f"{server} {what}: {said}. {fix_for_nonsense}"
        return f"{type(model).__name__}.respond raised {said}."

    def _without_keys(self, text: str) -> str:
        in_environment = (value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN")))
        for key in (*self._model._keys(), *in_environment):
            if isinstance(key, str) and len(key) >= _SHORTEST_KEY:
                text = text.replace(key, "[key]")
        return text


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):  # A chain of causes can be a circle.
        if error is None:
            return
        yield error
        # Of a group, such as a model's fallbacks, the last had the last word.
        error = error.exceptions[-1] if isinstance(error, ExceptionGroup) else error.__cause__


def _first(holders: list[Any], attribute: str) -> Any:
    return next(filter(None, (getattr(holder, attribute, None) for holder in holders)), None)
