"""Exchange length-prefixed messages between the kernel and the worker, over a socket."""

from __future__ import annotations

import socket
import struct

START, SETTLE, END = b"S", b"R", b"E"
"""One of these is the first byte of a message to the worker. END has no reply."""

CPU_SECONDS = struct.Struct("!d")
"""Each reply begins with the processor time that its step took."""

EXIT_CPU, EXIT_MEMORY = 90, 91
"""The worker's exit code says which limit made it stop itself."""

FORK, KILL, WAIT = b"F", b"K", b"W"
REQUEST = struct.Struct("!ci")
"""A request to a fork server is one of those and a worker's number. WAIT is answered with the exit code."""

_LENGTH = struct.Struct("!Q")
_CHUNK = 1 << 16


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._buffer = bytearray()
        # On Windows the pair is TCP, which would hold a small message back until the last was acknowledged.
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, message: bytes) -> None:
        length = _LENGTH.pack(len(message))
        # Joining saves a small message a system call, and would cost a large one a copy.
        for part in [length + message] if len(message) < _CHUNK else [length, message]:
            self.connection.sendall(part)

    def receive(self) -> bytes | bytearray:
        """Return the next message. After a timeout, what had arrived is kept for the next attempt."""
        if not self._buffer:
            chunk = self.connection.recv(_CHUNK)
            if chunk[: _LENGTH.size] == _LENGTH.pack(max(len(chunk) - _LENGTH.size, 0)):
                return chunk[_LENGTH.size :]  # Nearly every message comes whole, and alone.
            self._buffer += chunk
        self._fill(_LENGTH.size)
        end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
        self._fill(end)
        message, self._buffer = self._buffer, self._buffer[end:]
        del message[end:], message[: _LENGTH.size]
        return message

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            chunk = self.connection.recv(_CHUNK)
            if not chunk:
                raise EOFError
            self._buffer += chunk
