"""Read the MCP configuration files of Claude Desktop, Claude Code, Cursor and VS Code."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from pathlib import Path

from ptc_notebook.extras import importing_for
from ptc_notebook.integrations.connectors.documents import Node
from ptc_notebook.integrations.connectors.mcp.address import Address, address_of, is_url
from ptc_notebook.record.errors import ConfigError

_VARIABLE = re.compile(r"\$\{([^{}]+)\}")
_TRANSPORTS = ("stdio", "http", "sse", "streamable-http", "streamableHttp", "streamable_http")


class Configuration:
    """A configuration lists servers by name, and says how to reach each one."""

    def __init__(self, root: Node) -> None:
        section = (
            root["mcp"] if isinstance(root["mcp"].value, dict) else root
        )  # As in VS Code's settings.json.
        self.listing = section["mcpServers" if "mcpServers" in section.value else "servers"]
        self.entries = {name: entry for name, entry in self.listing.fields() if not entry["disabled"].flag()}
        self._defaults = {
            str(entry["id"].value): entry["default"].value for entry in section["inputs"].elements()
        }
        folder = root.file.absolute().parent if root.file else Path.cwd()
        self._workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder

    def address(self, name: str) -> Address:
        entry = self.entries[name]
        transport = entry["type"].expect(str, None)
        if transport not in (None, *_TRANSPORTS):
            entry["type"].fail(
                f"{transport!r:.40} is not a transport that is supported. Use stdio, http or sse"
            )
        if entry["url"].value is None and entry["command"].value is None:
            entry.fail('a server needs a "command" or a "url"')
        if entry["command"].value is None:
            url = self._text(entry["url"]).strip()
            if not is_url(url):
                entry["url"].fail("this must start with http:// or https://")
            headers = {header: self._text(value) for header, value in entry["headers"].fields()}
            sse = transport == "sse" if transport else url.partition("?")[0].rstrip("/").endswith("/sse")
            return dataclasses.replace(_checked(entry, url, headers=headers), sse=sse, name=name)
        env = self._env_file(entry["envFile"])
        env |= {key: self._text(value) for key, value in entry["env"].fields() if value.value is not None}
        program = self._text(entry["command"], for_the_server=env)
        words = [self._text(word, for_the_server=env) for word in entry["args"].elements()]
        cwd = self._path(entry["cwd"]) if entry["cwd"].value else self._workspace
        if not cwd.is_dir():
            entry["cwd"].fail(f"there is no folder {cwd}")
        # Cursor also takes a whole command line in place of a program and its arguments.
        command = [program, *words] if words or os.path.isfile(cwd / program) else program  # noqa: PTH113
        return dataclasses.replace(_checked(entry, command, env=env, cwd=cwd), name=name)

    def _env_file(self, node: Node) -> dict[str, str]:
        if node.value is None:
            return {}
        with importing_for("envFile"):
            import dotenv
        path = self._path(node)
        try:
            with path.open(encoding="utf-8-sig") as file:
                return {name: value or "" for name, value in dotenv.dotenv_values(stream=file).items()}
        except (OSError, UnicodeDecodeError) as error:
            node.fail(f"{path} cannot be read ({getattr(error, 'strerror', 'it is not UTF-8 text')})")

    def _path(self, node: Node) -> Path:
        return self._workspace / Path(self._text(node)).expanduser()

    def _text(self, node: Node, for_the_server: dict[str, str] | None = None) -> str:
        """Fill in variables. In a command, a bare `${NAME}` may be one for the server to fill in."""

        def value_of(match: re.Match[str]) -> str:
            written, has_default, default = match[1].partition(":-")
            kind, _, name = written.rpartition(":")
            if known := self._built_in(written):
                return known
            variable = re.sub(r"\W", "_", name).upper() if kind == "input" else name
            is_unknown = variable not in os.environ and not has_default
            if not kind and for_the_server is not None and (is_unknown or variable in for_the_server):
                return match[0]
            if kind not in ("", "env", "input"):
                node.fail(f"only the editor knows {match[0]}. Write its value here")
            fallback = default if has_default else self._defaults.get(name) if kind == "input" else None
            if (value := os.environ.get(variable, fallback)) is None:
                node.fail(f"{match[0]} has no value. Set the environment variable {variable}")
            return str(value)

        if isinstance(node.value, int | float):
            return json.dumps(node.value)
        return _VARIABLE.sub(value_of, node.expect(str))

    def _built_in(self, name: str) -> str | None:
        return {
            "workspaceFolder": str(self._workspace),
            "workspaceFolderBasename": self._workspace.name,
            "userHome": os.path.expanduser("~"),  # noqa: PTH111 - Path.home raises where there is none.
            "cwd": str(Path.cwd()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }.get(name)


def _checked(entry: Node, target: object, **parts: object) -> Address:
    try:
        return address_of(target, **parts)
    except ConfigError as error:
        entry.fail(str(error).removesuffix("."))
