"""Spawn a worker's process afresh, or fork it from a server that has already loaded V8.

A spawned worker takes a fifth of a second and 27 MB. A forked one shares most of that with its server, so
many programs at once use forked workers. That needs Linux: macOS's system libraries do not survive a fork.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any

import lazy_loader

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.sandbox import framing

CAN_FORK = sys.platform == "linux"

_BOOT = "import sys; sys.path += sys.argv[1:]; from ptc_notebook.sandbox.worker import main; main()"
# What Python itself may need in order to start. Nothing else of the kernel's environment is passed on.
_INHERITED = ("PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT")
# Fixed, so that dates and numbers print alike wherever a program is replayed.
_LOCALE = {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"}


class Spawned:
    """A child process of the kernel, which serves `connection` as a worker or as a fork server."""

    def __init__(self, connection: socket.socket, log: IO[bytes] | None, role: str = "worker") -> None:
        self._process = subprocess.Popen(
            [_python(), "-S", "-P", "-c", _BOOT, *_import_roots()],
            stdin=subprocess.PIPE,  # Its closing tells the worker that the kernel is gone.
            stdout=subprocess.DEVNULL,
            stderr=log or subprocess.DEVNULL,
            bufsize=0,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ} | _LOCALE,
            **_own_process_group(connection),
        )
        self.pid = self._process.pid
        assert self._process.stdin is not None
        self._stdin = self._process.stdin
        self._stdin.write(f"{role} {_handle_for(self.pid, connection)}\n".encode())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> int:
        return self._process.wait()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.disown()

    def disown(self) -> None:
        self._stdin.close()
        self._process.poll()  # In a forked kernel, this teaches Popen that the process is not its own.


class ForkServer:
    """A process that forks, kills and reaps workers on request. It ends with its last worker."""

    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = Spawned(theirs, None, "server")
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._workers: set[int] = set()

    def fork(self, connection: socket.socket, log: IO[bytes]) -> Forked | None:
        """Ask for a worker without waiting for it. Return None if the server has ended."""
        with self._lock:
            if not self._process.alive:
                return None
            number = next(self._numbers)
            request = framing.REQUEST.pack(framing.FORK, number)
            socket.send_fds(self._control, [request], [connection.fileno(), log.fileno()])
            self._workers.add(number)
            return Forked(self, number)

    def wait(self, number: int) -> int:
        with self._lock, contextlib.suppress(OSError):
            self._control.sendall(framing.REQUEST.pack(framing.WAIT, number))
            if reply := self._control.recv(framing.REQUEST.size, socket.MSG_WAITALL):
                return int(framing.REQUEST.unpack(reply)[1])
        return -signal.SIGTERM  # The server is gone, and the worker's own code with it.

    def kill(self, number: int) -> None:
        with self._lock:
            if number not in self._workers:
                return
            self._workers.remove(number)
            with contextlib.suppress(OSError):
                self._control.sendall(framing.REQUEST.pack(framing.KILL, number))
            if not self._workers:
                with contextlib.suppress(OSError):  # Closing is not enough if a forked kernel has a copy.
                    self._control.shutdown(socket.SHUT_WR)
                self._control.close()
                self._process.wait()
                self._process.disown()

    def disown(self) -> None:
        self._lock, self._workers = threading.Lock(), set()
        self._control.close()
        self._process.disown()


class Forked:
    """A child process of a fork server. The kernel knows it by a number, since ids are reused."""

    pid = None
    alive = True  # If it has died, the next message finds that out.

    def __init__(self, server: ForkServer, number: int) -> None:
        self._server, self._number = server, number

    def wait(self) -> int:
        return self._server.wait(self._number)

    def kill(self) -> None:
        self._server.kill(self._number)

    def disown(self) -> None:
        self._server.disown()


_server: ForkServer | None = None


def fork(connection: socket.socket, log: IO[bytes]) -> Forked:
    """Fork a worker, and start a server first if none is running. The pool's lock guards it."""
    global _server
    while _server is None or (forked := _server.fork(connection, log)) is None:
        _server = ForkServer()
    return forked


def _python() -> str:
    """Find the interpreter. On Windows, a virtual environment's is a launcher with its own process id.

    The worker is told where its packages are, so the interpreter behind the launcher will do.
    """
    return getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable


def _import_roots() -> list[str]:
    """List all that joins the worker's path, so that a user's own `random.py` cannot shadow anything."""
    v8 = importlib.util.find_spec("py_mini_racer")
    if v8 is None or v8.origin is None:
        raise ConfigError("Programs need V8. Install it with: pip install mini-racer", code="missing-package")
    packages = (v8.origin, lazy_loader.__file__, Path(__file__).parent)
    return [str(Path(inside).parents[1]) for inside in packages]


def _own_process_group(connection: socket.socket) -> dict[str, Any]:
    """Keep the worker out of the kernel's process group, so that an interrupt does not reach it."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    # Not a new session: Linux schedules sessions apart, and on a busy machine each step would lose its turn.
    return {"process_group": 0, "pass_fds": [connection.fileno()]}


def _handle_for(pid: int, connection: socket.socket) -> str:
    if sys.platform == "win32":
        return connection.share(pid).hex()
    return str(connection.fileno())
