"""A Jupyter workbench for Programmatic Tool Calling."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ptc_notebook import interop as interop
    from ptc_notebook.api.comparing import acompare as acompare
    from ptc_notebook.api.comparing import compare as compare
    from ptc_notebook.api.handle import Run as Run
    from ptc_notebook.api.loading import load as load
    from ptc_notebook.api.report import Report as Report
    from ptc_notebook.api.running import aexecute as aexecute
    from ptc_notebook.api.running import arun as arun
    from ptc_notebook.api.running import execute as execute
    from ptc_notebook.api.running import run as run
    from ptc_notebook.comparison.cases import Case as Case
    from ptc_notebook.comparison.faults import Fault as Fault
    from ptc_notebook.models.openai_model import OpenAIModel as OpenAIModel
    from ptc_notebook.models.scripted import ScriptedModel as ScriptedModel
    from ptc_notebook.record.errors import ConfigError as ConfigError
    from ptc_notebook.record.errors import RunError as RunError
    from ptc_notebook.record.errors import ToolError as ToolError
    from ptc_notebook.record.limits import Limits as Limits
    from ptc_notebook.tools.capture import current_call as current_call
    from ptc_notebook.tools.definition import Tool as Tool
    from ptc_notebook.tools.definition import tool as tool
    from ptc_notebook.tools.hosted import hosted_tool as hosted_tool
    from ptc_notebook.tools.kinds import apply_patch_tool as apply_patch_tool
    from ptc_notebook.tools.kinds import custom_tool as custom_tool
    from ptc_notebook.tools.kinds import shell_tool as shell_tool

# Each name is imported on first use, which keeps `%load_ext` and the V8 worker quick to start.
_HOMES = {
    "Case": "comparison.cases",
    "ConfigError": "record.errors",
    "Fault": "comparison.faults",
    "Limits": "record.limits",
    "OpenAIModel": "models.openai_model",
    "Report": "api.report",
    "Run": "api.handle",
    "RunError": "record.errors",
    "ScriptedModel": "models.scripted",
    "Tool": "tools.definition",
    "ToolError": "record.errors",
    "acompare": "api.comparing",
    "aexecute": "api.running",
    "apply_patch_tool": "tools.kinds",
    "arun": "api.running",
    "compare": "api.comparing",
    "current_call": "tools.capture",
    "custom_tool": "tools.kinds",
    "execute": "api.running",
    "hosted_tool": "tools.hosted",
    "load": "api.loading",
    "run": "api.running",
    "shell_tool": "tools.kinds",
    "tool": "tools.definition",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "interop":
        return importlib.import_module(f"{__name__}.interop")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "interop"]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext ptc_notebook`."""
    from ptc_notebook.magics import register

    register(shell)
