"""Bring tools, logs and traces in from production, and take code back out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ptc_notebook.extras import MissingExtra as MissingExtra
from ptc_notebook.extras import lazy_names

if TYPE_CHECKING:
    from ptc_notebook.integrations.connectors.agents.model import LocalV8Model as LocalV8Model
    from ptc_notebook.integrations.connectors.agents.tools import from_agents as from_agents
    from ptc_notebook.integrations.connectors.mcp.tools import from_mcp as from_mcp
    from ptc_notebook.integrations.export.formats import export as export
    from ptc_notebook.integrations.export.tracing import trace_to as trace_to
    from ptc_notebook.integrations.importing.recorded import recorded_tools as recorded_tools
    from ptc_notebook.integrations.importing.runs import import_run as import_run
    from ptc_notebook.integrations.importing.runs import import_runs as import_runs

# Each name is imported on first use, since some need a package that only an extra installs.
_MODULES = {
    "LocalV8Model": "integrations.connectors.agents.model",
    "export": "integrations.export.formats",
    "from_agents": "integrations.connectors.agents.tools",
    "from_mcp": "integrations.connectors.mcp.tools",
    "import_run": "integrations.importing.runs",
    "import_runs": "integrations.importing.runs",
    "recorded_tools": "integrations.importing.recorded",
    "trace_to": "integrations.export.tracing",
}
__all__ = list(_MODULES)
__getattr__ = lazy_names(_MODULES)
__dir__ = __all__.copy
