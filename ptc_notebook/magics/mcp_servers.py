"""Define `%ptc_mcp`, which adds the tools of MCP servers to the notebook."""

from __future__ import annotations

import argparse
import os
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import line_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.integrations.connectors.mcp.address import is_url, split_command
from ptc_notebook.magics.arguments import names
from ptc_notebook.magics.tool_cells import CALLERS
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import identifier


@magics_class
class McpMagics(BenchMagics):
    @magic_arguments()
    @argument(
        "--callers",
        choices=CALLERS,
        help="Who may call them. By default programs call the read-only tools, and the model the rest.",
    )
    @argument("--approve", action="store_true", help="Each call of a write waits for your approval.")
    @argument("--timeout", type=float, metavar="SECONDS", help="How long a call may take; 60 by default.")
    @argument(
        "--connect-timeout", type=float, default=30, metavar="SECONDS", help="How long it may take to start."
    )
    @argument("--namespace", metavar="NAME", help="Programs call them as tools.NAME__tool.")
    @argument("--defer", action="store_true", help="Keep them out of the prompt until the model searches.")
    @argument("--env", action="append", metavar="NAME[=VALUE]", help="Pass the command a variable.")
    @argument("--header", action="append", metavar="'NAME: VALUE'", help="Send a header to the URL.")
    @argument(
        "--include", action="append", metavar="NAMES", help="Add only these: names or globs, with commas."
    )
    @argument(
        "--exclude", action="append", metavar="NAMES", help="Leave these out: names or globs, with commas."
    )
    @argument("--reads", action="append", metavar="NAMES", help="These change nothing: names or globs.")
    @argument(
        "server", nargs=argparse.REMAINDER, metavar="COMMAND_URL_OR_FILE", help="Put options before it."
    )
    @line_magic
    def ptc_mcp(self, line: str) -> None:
        """Add the tools of an MCP server, given as a command or a URL, or of all those in a `.json` file.

        The file is a configuration of Claude Desktop, Cursor or VS Code. A tool that its server does not
        mark read-only counts as a write. Running the line again reconnects and replaces its tools. As after
        `!`, `$name` and `{expression}` are filled in.

        Examples::

            %ptc_mcp {sys.executable} warehouse.py

            %ptc_mcp --namespace crm --header "Authorization: Bearer $token" http://localhost:8000/mcp

            %ptc_mcp --include "github__get_*" .vscode/mcp.json
        """
        from ptc_notebook.views.tool_card import tool_card

        flags = self._read(split_command(line))
        tools = _connect(flags)
        # The line stands in for a cell, so that the tools which its servers no longer list are removed.
        settings = None if _is_file(flags.server) else tools.address
        origin = f"mcp:{hash(tuple(flags.server))}:{hash((settings, flags.namespace))}"
        try:
            replaced = self._replaced_by(tools, origin)
        except ConfigError:
            tools.close()
            raise
        tools = list(map(self.bench.with_learned_shape, tools))
        new = {tool.spec.full_name for tool in tools}
        gone = [name for name in replaced if self.bench.registered.pop(name) and name not in new]
        display(tool_card(tools, gone + self.bench.add_tools(tools, cell_id=origin)))
        if tools and not flags.callers and all(tool.spec.writes for tool in tools):
            print(
                "The server marks no tool read-only, so programs can call none. Name its reads with --reads, "
                "or allow all with --callers both."
            )

    def _read(self, words: list[str]) -> argparse.Namespace:
        """Parse the flags. The words after a command are the server's own, except `--callers`."""
        parser = self.ptc_mcp.parser
        parser.allow_abbrev = False
        try:
            flags: argparse.Namespace = parser.parse_args(words)
            server = flags.server[flags.server[:1] == ["--"] :]
            ours = (n for n, word in enumerate(server) if word.partition("=")[0] == "--callers")
            end = 1 if server and (is_url(server[0]) or _is_file(server[:1])) else next(ours, len(server))
            parser.parse_args(server[end:], flags)
        except UsageError as error:
            raise ConfigError(f"ptc_mcp: {error}. `%ptc_mcp?` shows the options.", code="bad-flags") from None
        flags.server = server[:end] + flags.server
        return flags

    def _replaced_by(self, tools: list[ptc.Tool], origin: str) -> list[str]:
        """Name the tools of the same command or URL with other credentials, where their names clash.

        A server names its own tools, so one of them must not quietly take the place of any other.
        """
        holders = {identifier(name): entry.cell_id or "" for name, entry in self.bench.registered.items()}
        superseded = set()
        for tool in tools:
            holder = holders.get(identifier(tool.spec.full_name), origin)
            if holder.rpartition(":")[0] != origin.rpartition(":")[0]:
                raise ConfigError(
                    f"There is already a tool {tool.spec.full_name}, from elsewhere. Add --namespace NAME to "
                    "keep both, or take the earlier ones out with %ptc_tools --remove or --clear.",
                    code="tool-name-taken",
                )
            superseded.add(holder)
        return [name for name, entry in self.bench.registered.items() if entry.cell_id in superseded]


def _is_file(server: list[str]) -> bool:
    return len(server) == 1 and not is_url(server[0]) and server[0].lower().endswith((".json", ".jsonc"))


def _connect(flags: argparse.Namespace) -> Any:
    options: dict[str, Any] = {
        "allowed_callers": CALLERS.get(flags.callers),
        "include": flags.include and names(flags.include),
        "exclude": flags.exclude and names(flags.exclude),
        "reads": flags.reads and names(flags.reads),
        "headers": dict(map(_header, flags.header or ())),
        "connect_timeout": flags.connect_timeout,
        "needs_approval": flags.approve or None,
        "timeout": flags.timeout,
        "namespace": flags.namespace,
        "defer_loading": flags.defer or None,
    }
    if not _is_file(flags.server):
        target = flags.server[0] if len(flags.server) == 1 else flags.server
        return ptc.interop.from_mcp(target, env=dict(map(_variable, flags.env or ())), **options)
    if flags.env:
        raise ConfigError(
            '--env is for a command. In a configuration file, each server has its own "env".',
            code="bad-flags",
        )
    tools = ptc.tools_from(flags.server[0], **options)
    if not hasattr(tools, "close"):
        raise ConfigError(
            f"{flags.server[0]} lists no MCP server. For an OpenAPI file, use %ptc_tools --add.",
            code="no-mcp-server",
        )
    return tools


def _variable(word: str) -> tuple[str, str]:
    name, given, value = word.partition("=")
    if not given and name not in os.environ:
        raise ConfigError(
            f"--env {name}: the kernel has no such variable. Set it, or write {name}=VALUE.",
            code="unset-variable",
        )
    return name, value if given else os.environ[name]


def _header(word: str) -> tuple[str, str]:
    name, given, value = word.partition(":")
    if not given:
        raise ConfigError('Write a header in quotes, as --header "Name: value".', code="bad-flags")
    return name.strip(), value.strip()
