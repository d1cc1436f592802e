"""Stand in for what an export cannot carry, and say why it could not."""

from __future__ import annotations

import inspect
from typing import Any

from ptc_notebook.integrations.export import origins, variables
from ptc_notebook.tools.definition import Tool

NOT_CARRIED = '''\
class NotCarried:
    """A placeholder for something that the export could not carry. Put the real thing in its place."""

    def __init__(self, name):
        self._name = name

    def require_exported(self, *args, **kwargs):
        error = NameError(f"{self._name} was not exported. Replace NotCarried({self._name!r}) with it.")
        error.not_exported = True  # No failure_error_function may pass this off as a result.
        raise error

    def __getattr__(self, name):
        return object.__getattribute__(self, name) if name.startswith("__") else self

    __call__ = __getitem__ = __iter__ = __len__ = __enter__ = __exit__ = __str__ = require_exported

    def __eq__(self, other):
        return NotImplemented if isinstance(other, type) else self.require_exported()

    __hash__ = object.__hash__'''

_BY_CONNECTOR = {
    "mcp": "an MCP server runs it, so give the agent that server in mcp_servers=",
    "openapi": "it calls an HTTP API, whose address and headers are never exported",
    "agents": "it is a tool of the Agents SDK already, so give the agent the original",
    "recorded": "it answers from a recording, and has no code",
    "state": "it runs on a trial's state, so export the tools of an instance of its class instead",
}


def why_connector_not_carried(tool: Tool) -> str:
    usual = "its framework calls it, so export its plain function instead"
    return f"{_BY_CONNECTOR.get(getattr(tool.function, 'connector', ''), usual)} ({tool.origin})"


def why_not_carried(value: Any) -> str:
    kind = type(value)
    if getattr(kind, "connector", None) == "state":
        return "only a trial gives it an instance of its class. Export tools_from(an_instance) to copy it"
    if variables.is_of_a_connector(value):
        return "it came from a server, another framework or a recording"
    if isinstance(value, origins.WRAPPERS) or inspect.isclass(value):
        return "it has no source of its own to copy"
    package = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__.partition('.')[0]}."
    return f"this {package}{kind.__name__} was loaded or built up as the code ran"
