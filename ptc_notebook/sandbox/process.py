"""Start, ask and stop a worker process."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import socket
import tempfile
import threading

from ptc_notebook.sandbox import framing, spawning

# Most steps take well under this, even on a busy machine, and waiting in place is far cheaper than a thread.
_QUICK_SECONDS = 0.005
_QUICK_BYTES = 4096
_LONGEST_WAIT = 2e6  # A socket counts its timeout in milliseconds, in 32 bits.


class WorkerDied(Exception):
    def __init__(self, code: int, stderr: str, while_idle: bool) -> None:
        self.while_idle = while_idle
        """Whether it had served a program before, and died without reading this message."""
        self.code = code
        self.stderr = stderr


class Worker:
    def __init__(self, *, forked: bool = False) -> None:
        self.is_forked = forked
        self._has_served = False
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self._log = on_failure.enter_context(tempfile.TemporaryFile())
            self._process = (spawning.fork if forked else spawning.Spawned)(theirs, self._log)
            on_failure.pop_all()
        self._channel = framing.Channel(ours)
        ours.settimeout(_QUICK_SECONDS)

    @property
    def pid(self) -> int | None:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.alive

    async def ask(self, message: bytes, timeout: float) -> bytes | bytearray:
        """Send a message and return the reply. After any exception the worker must be killed."""
        try:
            if len(message) > _QUICK_BYTES:
                return await self._ask_in_thread(message, timeout)
            self._channel.send(message)
            try:
                return self._channel.receive()
            except TimeoutError:
                return await self._ask_in_thread(None, timeout)
        except (EOFError, ConnectionError) as error:
            code = self._process.wait()
            self._log.seek(0)
            unread = self._has_served and isinstance(error, ConnectionError)
            raise WorkerDied(code, self._log.read(8192).decode(errors="replace"), unread) from None

    async def _ask_in_thread(self, message: bytes | None, timeout: float) -> bytes | bytearray:
        # A thread of its own, because a pool's may all be busy, and the socket serves many event loops.
        reply: concurrent.futures.Future[bytes | bytearray] = concurrent.futures.Future()
        reply.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                self._channel.connection.settimeout(min(max(timeout, _QUICK_SECONDS), _LONGEST_WAIT))
                if message is not None:
                    self._channel.send(message)
                received = self._channel.receive()
                self._channel.connection.settimeout(_QUICK_SECONDS)
            except Exception as error:
                reply.set_exception(error)
            else:
                reply.set_result(received)

        threading.Thread(target=wait, name="ptc-sandbox", daemon=True).start()
        return await asyncio.wrap_future(reply)

    def end_program(self) -> None:
        self._has_served = True
        self._channel.send(framing.END)

    def kill(self) -> None:
        self._process.kill()
        self._close()

    def disown(self) -> None:
        """Close the kernel's ends and leave the worker alone, as a forked kernel must."""
        self._process.disown()
        self._close()

    def _close(self) -> None:
        self._channel.connection.close()
        self._log.close()
