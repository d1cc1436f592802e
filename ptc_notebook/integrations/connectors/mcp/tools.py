"""Bring in the tools of MCP servers: one by its address, or all those of a configuration."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from mcp import Client, ClientSession, types
from mcp.server.lowlevel import Server as LowLevelServer
from mcp.server.mcpserver import MCPServer

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.integrations.connectors.credentials import Pairs
from ptc_notebook.integrations.connectors.documents import Node, recordable
from ptc_notebook.integrations.connectors.mcp.address import Address, address_of
from ptc_notebook.integrations.connectors.mcp.calls import McpFunction, McpResults
from ptc_notebook.integrations.connectors.mcp.configuration import Configuration
from ptc_notebook.integrations.connectors.mcp.repairs import unwrapped
from ptc_notebook.integrations.connectors.mcp.servers import CONNECT_TIMEOUT, Server, server_at
from ptc_notebook.integrations.connectors.selection import Candidate, Kind, Patterns, Selection
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Caller, qualify
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool

_DEFAULT_TIMEOUT = 60


class McpTools(list[Tool]):
    """A list of tools that disconnects from its servers on `close()`, or at the end of a `with` block."""

    def __init__(self, tools: Iterable[Tool], servers: Iterable[Server]) -> None:
        super().__init__(tools)
        self.servers = list(servers)

    @property
    def address(self) -> Address:
        return self.servers[0].address

    def close(self) -> None:
        for server in self.servers:
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def from_mcp(
    command_or_url: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    allowed_callers: Sequence[Caller] | None = None,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    reads: Patterns = None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    connect_timeout: float = CONNECT_TIMEOUT,
    namespace: str | None = None,
    needs_approval: bool | Callable[[Call], Any] | None = None,
    timeout: float | None = _DEFAULT_TIMEOUT,
    **options: Any,
) -> McpTools:
    """Connect to an MCP server, and return its tools.

    The connection lasts while any of the tools is in use, or until this is called for the same server again.

    Args:
        command_or_url: A command that serves over stdio, as a string or a list of words, which no shell
            reads; or the URL of a streamable HTTP endpoint.
        allowed_callers: Who may call the tools. By default programs call those that the server marks
            read-only, and the model calls the rest, which count as writes.
        include: Names or glob patterns. Only the tools that match are returned.
        exclude: Names or glob patterns of tools to leave out.
        reads: Names or glob patterns of tools that change nothing, though their server does not say so.
        env: Variables for the command. It inherits only the likes of PATH and HOME.
        cwd: Where the command runs.
        headers: Sent with each HTTP request, and never recorded.
        connect_timeout: Seconds for the server to start and list its tools.
        namespace: A group, which keeps the names of two servers apart.
        needs_approval: True, or a function of the call. It applies only to the writes.
        timeout: Seconds for a call.
        **options: Other options of `ptc.tool`, for every tool, such as `defer_loading` and `writes`.
    """
    named = {"namespace": namespace, "needs_approval": needs_approval, "timeout": timeout}
    selection = Selection(
        "from_mcp", options | named | {"allowed_callers": allowed_callers}, include, exclude, reads
    )
    servers = _connect([address_of(command_or_url, env, cwd, headers)], connect_timeout)
    return _selected(selection, servers, _candidates(servers[0], None))


def kind_of(value: Any) -> Kind | None:
    """Recognise the servers and clients of `mcp` and of `fastmcp`."""
    fastmcp = sys.modules.get("fastmcp")
    if isinstance(value, (MCPServer, LowLevelServer)) or (fastmcp and isinstance(value, fastmcp.FastMCP)):
        return "mcp-server"
    is_client = isinstance(value, Client | ClientSession) or (fastmcp and isinstance(value, fastmcp.Client))
    return "mcp-client" if is_client else None


def from_server_object(given: Any, selection: Selection, connect_timeout: float) -> McpTools:
    # An unnamed FastMCP server makes up a name, which differs from run to run.
    name = None if re.fullmatch(r"FastMCP-[0-9a-f]{4}", given.name) else given.name or None
    servers = _connect([Address(server=given, name=name)], connect_timeout)
    return _selected(selection, servers, _candidates(servers[0], name))


def from_configuration(root: Node, selection: Selection, headers: Pairs, connect_timeout: float) -> McpTools:
    """Connect to a configuration's servers. Warn of one that cannot be reached, unless none can be."""
    configuration = Configuration(root)
    if not configuration.entries:
        configuration.listing.fail("no server is listed here, or all are disabled")
    addresses, failures = [], []
    for name in selection.servers(configuration.entries):
        try:
            addresses.append(configuration.address(name))
        except ConfigError as error:
            failures.append(str(error))
    servers = _connect(_with_headers(addresses, headers), connect_timeout)
    prefix = selection.options.pop("namespace", None)
    candidates, listed = [], []
    for server in servers:
        name = str(server.address.name)
        namespace = (
            name if prefix is None else prefix if len(configuration.entries) == 1 else f"{prefix}_{name}"
        )
        try:
            candidates += _candidates(server, namespace)
            listed.append(name)
        except ConfigError as error:
            failures.append(str(error))
    if failures and not listed:
        raise ConfigError("\n".join(failures), code="mcp-not-connected")
    for failure in failures:
        warnings.warn(f"A server is left out. {failure}", stacklevel=4)
    return _selected(selection, servers, candidates, [n for n in configuration.entries if n not in listed])


def _with_headers(addresses: list[Address], headers: Pairs) -> list[Address]:
    if not headers:
        return addresses
    if sum(address.url is not None for address in addresses) != 1:
        raise ConfigError(
            'headers= is for a configuration with one URL. Otherwise give each server its own "headers", '
            "in which ${env:NAME} stands for an environment variable.",
            code="option-for-other-source",
        )
    given = {name.lower() for name, _ in headers}
    return [
        dataclasses.replace(a, headers=(*(h for h in a.headers if h[0].lower() not in given), *headers))
        if a.url is not None
        else a
        for a in addresses
    ]


def _connect(addresses: Iterable[Address], timeout: float) -> list[Server]:
    """Start all the servers at once."""
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigError(
            f"connect_timeout must be a number of seconds above zero, not {timeout!r}.", code="bad-timeout"
        )
    servers = list(map(server_at, addresses))
    for server in servers:
        server.connect(timeout)
    return servers


def _selected(
    selection: Selection, servers: list[Server], candidates: list[Candidate], unseen: Iterable[str] = ()
) -> McpTools:
    tools = McpTools((), servers)
    try:
        tools += selection.tools(candidates, unseen)
    except ConfigError:
        tools.close()
        raise
    return tools


def _candidates(server: Server, namespace: str | None) -> list[Candidate]:
    candidates = []
    for listed in server.tools():
        read_only = bool(listed.annotations and listed.annotations.read_only_hint)
        options = {"writes": not read_only, "timeout": _DEFAULT_TIMEOUT, "namespace": namespace}
        aliases = (name, qualify(listed.name, name)) if (name := server.address.name) else ()
        build = functools.partial(_build, server, listed)
        candidates.append(Candidate(listed.name, build, options, aliases, remote=True, optional=True))
    return candidates


def _build(server: Server, listed: types.Tool, /, **options: Any) -> Tool:
    return ImportedTool(
        McpFunction(server, listed.name, has_schema=bool(unwrapped(listed.output_schema))),
        f"MCP server {server.address}",
        source_parts=functools.partial(_source_parts, server, listed.name),
        result_check=McpResults,
        name=listed.name,
        description=(listed.description or listed.title or "").strip(),
        input_json_schema=recordable(listed.input_schema),
        output_json_schema=recordable(unwrapped(listed.output_schema)) or None,
        **options,
    )


def _source_parts(server: Server, name: str) -> Iterator[Any]:
    """Yield a tool's source. A file edited since the server started counts in both its forms."""
    if (given := server.address.server) is None:
        yield from (*server.started_from, *server.address.source_parts())
    elif hasattr(given, "get_tool"):
        yield getattr(wait_for(lambda _: given.get_tool(name)), "fn", given)
    elif isinstance(given, MCPServer):
        yield getattr(given._tool_manager.get_tool(name), "fn", given)
    else:
        yield given
