"""Find the kind of source that `tools_from` was given, and hand it to the connector for that kind."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from pathlib import Path
from types import GeneratorType, ModuleType
from typing import Any, Literal, TypeGuard

from ptc_notebook.extras import importing_for
from ptc_notebook.integrations.connectors.credentials import headers_of
from ptc_notebook.integrations.connectors.documents import Node, read_document
from ptc_notebook.integrations.connectors.mcp.address import is_url
from ptc_notebook.integrations.connectors.python_objects import (
    function_candidate,
    members_of_module,
    members_of_object,
    tool_candidate,
)
from ptc_notebook.integrations.connectors.selection import Candidate, Kind, Patterns, Selection
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import Caller
from ptc_notebook.record.signatures import refuse_unknown
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.options import ToolOptions
from ptc_notebook.tools.toolbox import Toolbox

# A connector is asked only about objects of its own library, so no library is imported just to rule it out.
# Each key is a module that the library always loads, which tells it from a user's package of the same name.
_CONNECTORS = {
    "agents.tool_context": "agents.tools",
    "fastapi.applications": "openapi.tools",
    "fastmcp": "mcp.tools",
    "langchain_core": "langchain_tools",
    "mcp.shared": "mcp.tools",
    "pydantic_ai": "pydantic_ai_tools",
}
_SOURCES = (
    "an object, a class, a module, a list of functions or tools, an OpenAPI document, an MCP server, "
    "or the path of an OpenAPI or MCP configuration file"
)


def tools_from(
    source: Any,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    reads: Patterns = None,
    writes: Patterns = None,
    namespace: str | None = None,
    allowed_callers: Sequence[Caller] | None = None,
    needs_approval: bool | Callable[[Call], Any] | None = None,
    big_integers: Literal["string"] | None = None,
    base_url: str | None = None,
    headers: Mapping[str, str] | None = None,
    connect_timeout: float = 30,
    context: Any = None,
    **tool_options: Any,
) -> list[Tool]:
    """Make tools of code and services that you already have.

    A return annotation describes a result to the model, and is not enforced. A tool that neither its source
    nor `reads` or `writes` marks has an unknown effect.

    Args:
        source: An object or a module; a class, whose instance is in each trial's state; a list of functions,
            or of tools of LangChain, pydantic-ai or the Agents SDK; an OpenAPI 3 document or an MCP
            configuration, as a dict or a path; or an MCP server object.
        include: Names or glob patterns. Only the tools that match are returned.
        exclude: Names or glob patterns of tools to leave out.
        reads: Names or glob patterns of tools that change nothing.
        writes: Names or glob patterns of tools with a side effect, which a run never repeats unasked.
        namespace: A group. Programs call its tools as `tools.namespace__name`.
        allowed_callers: Who may call the tools. By default programs do, except that the model calls a Python
            tool that needs approval, and a write of an OpenAPI or MCP server.
        needs_approval: True, or a function of the call. It applies to the writes, and also to tools of
            unknown effect unless `writes` is given.
        big_integers: With "string", an integer beyond 2^53 passes as a string of digits, both ways.
        base_url: The address of an OpenAPI server, in place of the document's own.
        headers: Sent with each HTTP request, and never recorded. A key that an OpenAPI document wants in
            the query or a cookie is sent there.
        connect_timeout: Seconds for an MCP server to start and list its tools.
        context: What a framework gives its tools: `ctx.deps` in pydantic-ai, `ctx.context` in the Agents SDK,
            or a dict of injected arguments in LangChain.
        **tool_options: Other options of `ptc.tool`, for every tool, such as `timeout` and `defer_loading`.
    """
    refuse_unknown(
        tool_options, [*inspect.signature(tools_from).parameters, *ToolOptions.__annotations__], "tools_from"
    )
    tool_options.update(namespace=namespace, allowed_callers=allowed_callers)
    tool_options.update(needs_approval=needs_approval, big_integers=big_integers)
    selection = Selection("tools_from", tool_options, include, exclude, reads, writes)
    document = _document(source)
    if document is not None and not _is_mcp_configuration(document.value):
        openapi = _connector("openapi.tools", "An OpenAPI document")
        return selection.tools(openapi.OpenApiDocument(document, base_url, headers_of(headers)).candidates())
    if base_url is not None or (headers and document is None):
        raise ConfigError(
            f"{'headers' if base_url is None else 'base_url'} is for an OpenAPI document. Leave it out.",
            code="option-for-other-source",
        )
    tools: list[Tool]
    if document is not None:
        mcp = _connector("mcp.tools", "An MCP configuration")
        tools = mcp.from_configuration(document, selection, headers_of(headers), connect_timeout)
    elif _kind(source) == "mcp-server":
        mcp = _connector("mcp.tools", "An MCP server")
        tools = mcp.from_server_object(source, selection, connect_timeout)
    else:
        tools = selection.tools(list(_candidates(source, context)))
    Toolbox.of(tools)  # This refuses two tools with one name.
    return tools


def _connector(name: str, feature: str) -> Any:
    with importing_for(feature):
        return importlib.import_module(f"ptc_notebook.integrations.connectors.{name}")


def _recognise(value: Any) -> tuple[Kind | None, Any]:
    """Return what an object of another library is, and the connector that says so."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    for module, name in _CONNECTORS.items():
        if module.partition(".")[0] in packages and module in sys.modules:
            connector = _connector(name, "tools_from")
            if kind := connector.kind_of(value):
                return kind, connector
    return None, None


def _kind(value: Any) -> Kind | None:
    return _recognise(value)[0]


def _document(source: Any) -> Node | None:
    if _kind(source) == "web-app":
        return Node(source.openapi())
    if _is_plain_dict(source):
        holds_tools = source and all(callable(value) or _is_tool(value) for value in source.values())
        return None if holds_tools else _recognised(Node(source))
    if not isinstance(source, str | os.PathLike):
        return None
    if is_url(os.fspath(source)):
        raise ConfigError(
            "tools_from does not fetch a URL. For an OpenAPI document, pass the parsed dict or a saved file. "
            "For an MCP server, use ptc.interop.from_mcp or %ptc_mcp.",
            code="url-as-source",
        )
    if isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{")):
        raise ConfigError(
            "tools_from takes the path of a document, or its parsed dict, and not its text.",
            code="text-as-source",
        )
    path = Path(source).expanduser()
    return _recognised(Node(read_document(path), path))


def _recognised(root: Node) -> Node:
    fields = root.value if isinstance(root.value, dict) else {}
    if not (fields.keys() & {"openapi", "swagger"} or _is_mcp_configuration(fields)):
        root.fail('there is no "openapi" field, nor "mcpServers" as in an MCP configuration')
    return root


def _is_mcp_configuration(fields: dict[str, Any]) -> bool:
    if "openapi" in fields:
        return False
    return "mcpServers" in fields or any(isinstance(fields.get(key), dict) for key in ("servers", "mcp"))


def _is_tool(value: Any) -> bool:
    return _kind(value) == "tool"


def _candidates(source: Any, context: Any, listed: bool = False) -> Iterator[Candidate]:
    """List a source's tools. A callable object is one tool if it is in a list, or has no methods."""
    kind, connector = _recognise(source)
    if kind in ("tool", "toolset"):
        yield from connector.candidates(source, context)
    elif _is_plain_dict(source) and not listed:
        yield from _members(source.items(), "function", context, optional=False)
    elif isinstance(source, list | tuple | ValuesView | GeneratorType | map | filter):
        for item in source:
            yield from _candidates(item, context, listed=True)
    elif isinstance(source, Tool) or inspect.isroutine(source) or (listed and _is_plain_callable(source)):
        yield _one_function(source)
    elif inspect.isclass(source):
        if not (found := list(_connector("trial_state", "tools_from").candidates(source))):
            raise ConfigError(
                f"The class {source.__name__} has no public method. tools_from takes {_SOURCES}.",
                code="no-tools",
            )
        yield from found
    else:
        _refuse_unless_plain(source, listed)
        is_module = isinstance(source, ModuleType)
        origin = f"module {source.__name__}" if is_module else f"{type(source).__name__} object"
        members = list((members_of_module if is_module else members_of_object)(source, _is_tool))
        if callable(source) and (not members or hasattr(source, "__wrapped__")):
            yield _one_function(source)
        elif members:
            yield from _members(members, origin, context, optional=True)
        else:
            raise ConfigError(
                f"The {origin} has no public function of its own. tools_from takes {_SOURCES}.",
                code="no-tools",
            )


def _one_function(function: Any) -> Candidate:
    return tool_candidate(function if isinstance(function, Tool) else ImportedTool(function, "function"))


def _is_plain_dict(value: Any) -> TypeGuard[dict[Any, Any]]:
    """Say whether `value` is a dict, and not an object of the user's class that extends one."""
    return isinstance(value, dict) and type(value).__module__ in ("builtins", "collections")


def _is_plain_callable(value: Any) -> bool:
    return callable(value) and not inspect.isclass(value) and _kind(value) != "web-app"


def _members(
    members: Iterable[tuple[str, Any]], origin: str, context: Any, optional: bool
) -> Iterator[Candidate]:
    for name, member in members:
        if _is_tool(member):
            yield from _candidates(member, context)
        else:
            yield function_candidate(member, name, origin, optional)


def _refuse_unless_plain(source: Any, listed: bool) -> None:
    """Refuse an object whose public methods would be tools that nobody meant."""
    kind = _kind(source)
    if kind == "mcp-client":
        raise ConfigError(
            "That is a client of an MCP server. Give ptc.interop.from_mcp the server's command or URL.",
            code="mcp-client",
        )
    if listed and (kind in ("mcp-server", "web-app") or isinstance(source, str | os.PathLike)):
        raise ConfigError(
            "A file or a server needs a tools_from call of its own. Add the lists that they return.",
            code="source-in-list",
        )
    if listed and isinstance(source, dict):
        raise ConfigError(
            "A definition alone cannot run. Use ptc.tool(function, input_json_schema=..., name=...).",
            code="bare-definition",
        )
    if kind == "runnable":
        raise ConfigError(
            f"This {type(source).__name__} is not a tool. Give tools_from its tools, or its as_tool().",
            code="not-a-tool",
        )
    if isinstance(source, int | float | bytes | set | frozenset | None):
        given = "None" if source is None else f"a value of type {type(source).__name__}"
        raise ConfigError(f"tools_from takes {_SOURCES}, not {given}.", code="not-a-source")
