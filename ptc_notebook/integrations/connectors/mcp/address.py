"""Say how to reach an MCP server. This module needs no extra, so a magic can always use it."""

from __future__ import annotations

import functools
import hashlib
import os
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptc_notebook.integrations.connectors.credentials import (
    Pairs,
    Redactor,
    headers_of,
    host_of,
    is_credential,
    pairs_of,
)
from ptc_notebook.record.errors import ConfigError

_LARGEST_FILE_READ = 10_000_000


@dataclass(frozen=True, slots=True)
class Address:
    """A URL with headers, a command with an environment, or a server in this process.

    Most of its fields may hold a secret.
    """

    url: str | None = field(default=None, repr=False)
    headers: Pairs = field(default=(), repr=False)
    sse: bool = False
    """Whether the URL serves the older transport, HTTP with SSE."""
    command: tuple[str, ...] = field(default=(), repr=False)
    env: Pairs = field(default=(), repr=False)
    cwd: str | None = None
    server: Any = field(default=None, repr=False)
    name: str | None = None
    """A server object has its own name, and a configuration file gives one to each of its entries."""

    def __str__(self) -> str:
        """Name only the host or the program, since the text reaches models and saved runs."""
        if self.url is not None:
            where = f"at {host_of(self.url)}"
        else:
            where = f"run by {Path(self.command[0]).name}" if self.command else "in this process"
        return f"{self.name} {where}" if self.name else where

    def redactor(self) -> Redactor:
        return Redactor(
            [*self.headers, *(pair for pair in self.env if is_credential(pair[0]))], self.url or ""
        )

    def source_parts(self) -> Iterator[str]:
        """Yield what stands for the server's code, which a renewed credential does not change."""
        yield self.url or shlex.join(self.command)
        yield from (f"{name}={value}" for name, value in self.headers + self.env if not is_credential(name))
        for word in self.command:
            path = Path(self.cwd or "", word.partition("=")[2] if word.startswith("-") else word)
            if word != sys.executable and os.path.isfile(path):  # noqa: PTH113 - this one never raises.
                status = path.stat()
                yield _digest(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(256)
def _digest(path: Path, size: int, modified: int) -> str:
    if size > _LARGEST_FILE_READ or not os.access(path, os.R_OK):
        return f"{size} bytes at {modified}"
    return hashlib.sha256(path.read_bytes()).hexdigest()


def address_of(target: Any, env: Any = None, cwd: Any = None, headers: Any = None) -> Address:
    if isinstance(target, str) and is_url(target.strip()):
        if env or cwd:
            raise ConfigError(
                "env and cwd are for a command. For a URL, send credentials with headers.",
                code="option-for-other-source",
            )
        return Address(url=target.strip(), headers=headers_of(headers))
    if headers:
        raise ConfigError(
            "headers are for a URL, which starts with http:// or https://. A command takes env.",
            code="option-for-other-source",
        )
    if isinstance(target, str | os.PathLike):
        target = [target] if os.path.isfile(target) else split_command(os.fspath(target))  # noqa: PTH113
    words = target if isinstance(target, list | tuple) else ()
    if not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise ConfigError(
            'Give the command of an MCP server, such as "python server.py" or a list of strings, or its URL. '
            "ptc.tools_from takes a server object.",
            code="bad-command",
        )
    command = tuple(os.path.expanduser(word) for word in words)  # noqa: PTH111 - Path would rewrite other words.
    return Address(
        command=command, env=pairs_of(env, "env"), cwd=str(Path(cwd or ".").expanduser().resolve())
    )


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def split_command(line: str) -> list[str]:
    """Split and unquote a line as a shell would, except that Windows keeps its backslashes."""
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise ConfigError(
            f"The server's command cannot be split into words: {error}.", code="bad-command"
        ) from None
