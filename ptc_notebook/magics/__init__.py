"""Each magic parses its line, calls the API and displays the result.

They import the rest of the package when first used, which keeps `%load_ext` quick.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ptc_notebook.magics.analysing import AnalysisMagics
from ptc_notebook.magics.comparing import CompareMagics
from ptc_notebook.magics.completing import complete_tools
from ptc_notebook.magics.exporting import ExportMagics
from ptc_notebook.magics.forecasting import ForecastMagics
from ptc_notebook.magics.history import HistoryMagics
from ptc_notebook.magics.mcp_servers import McpMagics
from ptc_notebook.magics.resuming import ResumeMagics
from ptc_notebook.magics.running import RunMagics
from ptc_notebook.magics.tool_cells import ToolMagics
from ptc_notebook.magics.warming import warm_up_when_idle
from ptc_notebook.magics.workbench import Workbench
from ptc_notebook.sandbox import pool


def register(shell: InteractiveShell) -> None:
    """Add the magics to `shell`. Loading the extension again keeps its tools, runs and settings."""
    pool.warm_up()
    warm_up_when_idle()
    bench = Workbench.of(shell)
    for magics in (
        ToolMagics,
        RunMagics,
        ResumeMagics,
        HistoryMagics,
        AnalysisMagics,
        CompareMagics,
        McpMagics,
        ExportMagics,
        ForecastMagics,
    ):
        group = magics(bench)
        for table in group.magics.values():
            table.update({name: _speaking_magics(magic) for name, magic in table.items()})
        shell.register_magics(group)
    complete_tools(bench)
    _show_findings_in_a_terminal(shell.display_formatter)


def _show_findings_in_a_terminal(formatter: Any) -> None:
    """Show a run as `print` does where there is no HTML. A notebook's text has no findings, for nbval."""
    if "text/html" not in formatter.active_types:
        inspector = "ptc_notebook.views.inspector", "Inspector"
        for module, name in ("ptc_notebook.api.handle", "Run"), inspector:
            formatter.formatters["text/plain"].for_type_by_name(
                module, name, lambda run, printer, _: printer.text(str(run))
            )
        # IPython 7 turns this formatter off in a terminal, and later ones ask it first.
        formatter.ipython_display_formatter.for_type_by_name(*inspector, print)


def _speaking_magics(magic: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(magic)
    def call(*given: object, **named: object) -> object:
        from ptc_notebook.views.hints import in_magic

        with in_magic():
            return magic(*given, **named)

    return call
