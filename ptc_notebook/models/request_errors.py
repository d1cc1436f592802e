"""What to make of a request that failed: whether to try again, and what to tell the user."""

from __future__ import annotations

import contextlib
import email.utils
import random
import time

import openai

from ptc_notebook.record.text import shorten, valid_unicode

_FIRST_WAIT = 0.25
# Past this, a run that can be resumed serves better than a cell that seems to hang.
_LONGEST_WAIT = 60
_FIXES = {
    400: "Check `settings` and the tools' schemas.",
    401: "Check OPENAI_API_KEY, or the model's api_key.",
    403: "Check that the key may use this model.",
    404: 'Check the name of the model and base_url. A server without the Responses API needs api="chat".',
    429: "Check your rate limit and quota, then resume the run.",
}


def wait_before_retry(error: Exception, retries: int) -> float | None:
    """Seconds to wait, or None if another attempt would not help."""
    backoff = _FIRST_WAIT * 2.0**retries * random.uniform(1, 1.5)
    if isinstance(error, openai.APIConnectionError):
        return backoff
    if not isinstance(error, openai.APIStatusError) or error.code == "insufficient_quota":
        return None
    if error.status_code not in (408, 429) and error.status_code < 500:
        return None
    asked = _retry_after(error)
    return backoff if asked is None else max(asked, 0) if asked <= _LONGEST_WAIT else None


def _retry_after(error: openai.APIStatusError) -> float | None:
    headers = error.response.headers
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return float(headers[header]) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return email.utils.mktime_tz(date) - time.time() if date else None


def describe(error: Exception, client: openai.OpenAI | openai.AsyncOpenAI, *, midway: bool) -> str:
    """The message is saved with the run, so it holds no key and no more of the address than its host."""
    server = client.base_url.netloc.decode()
    said = shorten(_said(error), 1000)
    if midway:
        message = f"The reply from {server} was cut off, so nothing of it ran: {said}"
    elif isinstance(error, openai.APITimeoutError):
        message = f'{server} did not answer in time. Allow longer with settings={{"timeout": seconds}}.'
    elif isinstance(error, openai.APIConnectionError):
        message = (
            f"Could not connect to {server}. Check that the server is running, and the model's base_url."
        )
    elif isinstance(error, openai.APIStatusError):
        fix = _FIXES.get(error.status_code, "Resume the run to try again.")
        if wait := _retry_after(error):
            fix = f"It asks for a wait of {wait:.0f} s. {fix}"
        message = f"{server} answered {error.status_code}: {said.rstrip('.')}. {fix}"
    elif isinstance(error, openai.APIError):
        message = f"{server} reported an error: {said}"
    else:
        message = f"The reply from {server} could not be read ({said}). Check the model's base_url and api."
    secret = client.api_key
    return valid_unicode(message.replace(secret, "[key]") if len(secret or "") >= 8 else message)


def _said(error: Exception) -> str:
    if not isinstance(error, openai.APIError):
        return f"{type(error).__name__}: {error}"
    return str(error.body.get("message") or error.message) if isinstance(error.body, dict) else error.message
