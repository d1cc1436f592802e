"""Be the worker process: give each program a fresh V8 isolate, prepared before it is needed.

V8 can abort its process, and cannot be interrupted once a program has awaited. So it lives here, and
every hard stop is an exit of this process.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import re
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from ptc_notebook.sandbox import framing
from ptc_notebook.sandbox.isolate import Driver, Handle, Isolate

_PARTS = ("determinism", "compile", "runtime")
_RUNTIME = "(() => {{'use strict';\n{}\n}})()".format(
    "\n".join(Path(__file__).with_name(f"{part}.js").read_text("utf-8") for part in _PARTS)
).encode()
_WATCH_INTERVAL = 0.05
_MB = 1 << 20
_MOST_MB = 1 << 30  # More would overflow the system's own limit.
# V8 checks its heap limit only after a collection, and needs room to get that far.
_HEADROOM_FACTOR, _HEADROOM = 1.5, 96 * _MB


_cpu_deadline: float | None = None
"""At this process time, the running program has used up its allowance."""


def _serve(channel: framing.Channel) -> NoReturn:
    global _cpu_deadline
    isolate = Isolate(_RUNTIME)
    while True:
        isolate.drive(_run_program(isolate, [isolate.export(index) for index in range(3)], channel))
        _cpu_deadline = None
        _limit_data_size(None)
        # The two overlap, since V8 would unpack its read-only heap again after losing its last isolate.
        used, isolate = isolate, Isolate(_RUNTIME)
        used.close()


def _run_program(isolate: Isolate, exports: list[Handle], channel: framing.Channel) -> Driver:
    advance, take_report, no_arguments = exports
    baseline = _data_size()
    while (message := channel.receive()) != framing.END:
        before, content = time.process_time(), bytes(memoryview(message)[1:])
        if message.startswith(framing.START):
            _apply_limits(isolate, json.loads(content)["limits"], baseline)
        # V8 lets the program run between two operations, until it has to wait.
        isolate.tell(advance, content, no_arguments)
        del message, content
        isolate.call(take_report, no_arguments)
        report, failed = isolate.take((yield))
        if failed:
            raise MemoryError if isolate.ran_out_of_memory else RuntimeError(report.decode(errors="replace"))
        if isolate.ran_out_of_memory:
            report = _out_of_memory(report)
        elif report.startswith(b'{"uncompiled"'):
            # JavaScript is not told where a syntax error is, but the embedder is.
            step = json.loads(report)
            isolate.evaluate(step.pop("uncompiled").encode())
            if place := re.match(rb"<anonymous>:(\d+): SyntaxError", isolate.take((yield))[0]):
                step["failure"]["line"] = int(place[1])
            report = json.dumps(step).encode()
        channel.send(framing.CPU_SECONDS.pack(time.process_time() - before) + report)


def _apply_limits(isolate: Isolate, limits: dict[str, Any], baseline: int) -> None:
    global _cpu_deadline
    _cpu_deadline = time.process_time() + limits["cpu_seconds"]
    memory = min(limits["memory_mb"], _MOST_MB) * _MB
    isolate.limit_memory(memory)
    _limit_data_size(baseline + int(memory * _HEADROOM_FACTOR) + _HEADROOM)


def _out_of_memory(step: bytes) -> bytes:
    """Correct the report of a program that V8 dropped, which looks finished or stalled."""
    report = json.loads(step)
    if report["failure"] is None or report["failure"]["kind"] == "stalled":
        report["failure"] = {"kind": "limit", "message": "memory_mb", "line": None}
    return json.dumps(report | {"done": True}).encode()


def _data_size() -> int:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_bytes().split()[5]) * os.sysconf("SC_PAGE_SIZE")


def _limit_data_size(size: int | None) -> None:
    """Limit typed arrays, which live outside V8's heap. Only Linux can."""
    if sys.platform == "linux":
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        if size is None or (ceiling != resource.RLIM_INFINITY and size > ceiling):
            size = ceiling
        resource.setrlimit(resource.RLIMIT_DATA, (size, ceiling))


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _exit_past_cpu_deadline() -> None:
    while True:
        time.sleep(_WATCH_INTERVAL)
        deadline = _cpu_deadline
        if deadline is not None and time.process_time() > deadline:
            os._exit(framing.EXIT_CPU)


def _serve_forks(control: socket.socket) -> socket.socket:
    """Answer the kernel's requests. Return only in a new worker, with that worker's connection."""
    gc.freeze()  # A collection would write to every page that the workers share.
    pids: dict[int, int] = {}
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, framing.REQUEST.size, 2)
        if not request:
            os._exit(0)
        action, number = framing.REQUEST.unpack(request)
        if action == framing.FORK:
            with contextlib.suppress(OSError):  # With no worker at its end, the connection just closes.
                if (pid := os.fork()) == 0:
                    control.close()
                    os.dup2(descriptors[1], sys.stderr.fileno())
                    return socket.socket(fileno=descriptors[0])
                pids[number] = pid
            for descriptor in descriptors:
                os.close(descriptor)
            continue
        code = -signal.SIGTERM
        if pid := pids.pop(number, 0):
            os.kill(pid, signal.SIGKILL)  # One that has already ended keeps its own code.
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if action == framing.WAIT:
            control.sendall(framing.REQUEST.pack(action, code))


def main() -> None:
    role, handle = sys.stdin.readline().split()
    if sys.platform == "win32":
        connection = socket.fromshare(bytes.fromhex(handle))
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold tool results.
        connection = socket.socket(fileno=int(handle))
    connection.setblocking(True)
    if role == "server":  # V8 has started no thread yet, so the process can be forked.
        connection = _serve_forks(connection)
    for watch in (_exit_with_parent, _exit_past_cpu_deadline):
        threading.Thread(target=watch, daemon=True).start()
    # os._exit, because an isolate that is still open hangs a normal exit.
    try:
        _serve(framing.Channel(connection))
    except MemoryError:
        os._exit(framing.EXIT_MEMORY)
    except (EOFError, ConnectionError):
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
