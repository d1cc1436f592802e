"""Watch a request for silence: say how long it has lasted, and end the request at its time limit."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable

FIRST_NOTICE = 10.0
NOTICE_EVERY = 5.0
_LOG_AGAIN_AFTER = 300

OnSilence = Callable[[float, str], None]
"""Takes the seconds of silence and a message for the user. It gets `0, ""` when the server speaks again."""

_log = logging.getLogger("ptc_notebook")
_logged_at = -float("inf")


def log_silence(seconds: float, message: str) -> None:
    """Write the notice to the log, which is stderr by default, at most once in five minutes.

    A silence that ends in an interrupt or a failure does not count, so the next try is reported too.
    """
    global _logged_at
    if message and time.monotonic() - _logged_at >= _LOG_AGAIN_AFTER:
        _logged_at = time.monotonic()
        _log.warning(message)


class SilenceWatch:
    """The clock of one attempt at a request. Each piece of the reply restarts it."""

    def __init__(self, server: str, limit: float | None, notify: OnSilence) -> None:
        self._server, self._limit, self._notify = server, limit, notify
        self._loop = asyncio.get_running_loop()
        self._heard_at = self._loop.time()
        self._began = self._noticed = False
        self._timeout = asyncio.timeout(limit)

    @property
    def seconds(self) -> float:
        return self._loop.time() - self._heard_at

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        global _logged_at
        self._timer = self._loop.call_later(FIRST_NOTICE, self._check)
        try:
            async with self._timeout:
                yield
        except BaseException:
            if self._noticed:
                _logged_at = -float("inf")
            raise
        finally:
            self._timer.cancel()

    def heard(self) -> None:
        self._heard_at, self._began = self._loop.time(), True
        if self._limit is not None and not self._timeout.expired():
            self._timeout.reschedule(self._heard_at + self._limit)
        if self._noticed:
            self._noticed = False
            self._notify(0, "")

    def _check(self) -> None:
        seconds = self.seconds
        self._timer = self._loop.call_later(max(FIRST_NOTICE - seconds, 0) or NOTICE_EVERY, self._check)
        if seconds >= FIRST_NOTICE:
            self._noticed = True
            where = "in the middle of its reply" if self._began else "since the request was sent"
            self._notify(
                seconds,
                f"{self._server} has been silent for {seconds:.0f} s, {where}. A reasoning model may still "
                "be thinking. If not, interrupt, check the server, and resume the run. The model's timeout= "
                "limits the wait.",
            )
