"""Ways in from production and back out: MCP servers, the Agents SDK, logged runs and exports."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ptc_notebook.record.errors import ConfigError

if TYPE_CHECKING:
    from ptc_notebook.interop.agents_model import LocalV8Model as LocalV8Model
    from ptc_notebook.interop.agents_tools import from_agents as from_agents
    from ptc_notebook.interop.exporting import export as export
    from ptc_notebook.interop.importing import import_run as import_run
    from ptc_notebook.interop.mcp_tools import from_mcp as from_mcp

# Each name is imported on first use, since some need a package that only an extra installs.
_HOMES = {
    "LocalV8Model": "agents_model",
    "export": "exporting",
    "from_agents": "agents_tools",
    "from_mcp": "mcp_tools",
    "import_run": "importing",
}
__all__ = list(_HOMES)
# By the name of its extra, which is also the name that it is imported by.
_PACKAGES = {"agents": "openai-agents", "mcp": "mcp"}


class MissingExtra(ConfigError, ImportError):
    """A feature was used without the package that it needs."""


def _load(name: str) -> Any:
    try:
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ImportError as error:
        extra = (error.name or "").partition(".")[0]
        if extra not in _PACKAGES:
            raise
        fix = f'pip install "ptc-notebook[{extra}]"'
        raise MissingExtra(
            f"{name} needs a recent {_PACKAGES[extra]} package ({error}). Run: {fix}"
        ) from None
    return value


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return _load(name)
    except MissingExtra:
        # Refused when called, so that `import *` and completion work, and so does installing it afterwards.
        return lambda *args, **kwargs: _load(name)(*args, **kwargs)


def __dir__() -> list[str]:
    return __all__
