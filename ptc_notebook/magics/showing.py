"""A run in a cell: live while it goes on, then static, with buttons if it paused."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

from IPython.display import DisplayHandle, clear_output, display

import ptc_notebook as ptc
from ptc_notebook.magics.workbench import Workbench
from ptc_notebook.record.errors import ConfigError, RunError
from ptc_notebook.record.text import count, shorten

if TYPE_CHECKING:
    from ptc_notebook.views.live import LiveView
    from ptc_notebook.views.markup import View

Start = Callable[[Any], "ptc.Run"]
"""Starts a run, given what to pass as its `on_event`."""
_NO_BUTTONS = "<small>With a running kernel, Approve and Reject buttons are here.</small>"


def run_in_cell(bench: Workbench, start: Start, variable: str | None) -> None:
    with _live_in_cell() if hasattr(bench.shell, "kernel") else contextlib.nullcontext() as live:
        run = _to_the_end(start, live)
    show_in_cell(bench, run, variable, {})


def show_in_cell(bench: Workbench, run: ptc.Run, variable: str | None, needs: dict[str, Any]) -> None:
    """Binds and shows. Unless the run completed, the cell then ends in an error, so Run All stops.

    `needs` holds the tools and the model that a loaded run is to resume with.
    """
    has_widgets = hasattr(bench.shell, "kernel")
    bench.keep(run, variable)
    if run.status == "paused" and has_widgets:
        bench.keep_paused(PausedCell(bench, run, variable, needs))
    else:
        display(view_of(bench, run))
    if run.status == "paused":
        waiting = count(len(run.pending), "call")
        # A replay never becomes the latest run, which is the one that the magic takes by default.
        name = variable or ("sys.last_value.run" if run.record.setup.mode == "replay" else None)
        fix = " ".join(filter(None, ["run %ptc_resume", name, "--approve"]))
        buttons = "Click Approve or Reject above, or" if has_widgets else "To approve,"
        raise RunError(f"The run is paused, with {waiting} waiting for a decision. {buttons} {fix}", run)
    if run.status == "interrupted":
        raise _short_interrupt(run)
    if run.error:
        said = shorten(str(run.error).partition("\n")[0], 400)
        raise RunError(f"The run failed ({run.error.kind}): {said}", run)


def view_of(bench: Workbench, run: ptc.Run) -> object:
    """What to display for a run that has ended."""
    return inspector_of(bench, run) if bench.settings.view == "inspector" else run


def inspector_of(bench: Workbench, run: ptc.Run) -> object:
    """A terminal has no widgets, so there it is the run itself."""
    return bench.keep_inspector(run.inspect()) if hasattr(bench.shell, "kernel") else run


def _to_the_end(start: Start, live: LiveView | None) -> ptc.Run:
    try:
        return start(live)
    except KeyboardInterrupt as interrupt:
        partial: ptc.Run | None = getattr(interrupt, "run", None)
        if partial is None:
            raise
        return partial


def _short_interrupt(run: ptc.Run) -> KeyboardInterrupt:
    # A plain KeyboardInterrupt, since front ends know an interrupt by that name.
    interrupt = KeyboardInterrupt("The run was interrupted. What it had done is shown above.")
    vars(interrupt).update(run=run, _render_traceback_=[f"KeyboardInterrupt: {interrupt}"].copy)
    return interrupt


@contextlib.contextmanager
def _live_in_cell() -> Iterator[LiveView]:
    """A saved widget cannot be reopened, so the cell is cleared at the end. Warnings wait until then."""
    from ptc_notebook.views.live import LiveView

    with warnings.catch_warnings(record=True) as caught, LiveView() as live:
        live.show()
        try:
            yield live
        finally:
            clear_output(wait=True)
            for warning in caught:
                print(f"{warning.category.__name__}: {warning.message}", file=sys.stderr)


def _on_this_thread(decide: Callable[[dict[str, bool]], None]) -> Callable[[dict[str, bool]], object]:
    """JupyterLab may send a click to a subshell, whose thread cannot use the notebook's connections."""
    loop, thread = asyncio.get_running_loop(), threading.current_thread()
    return lambda decisions: (
        decide(decisions)
        if threading.current_thread() is thread
        else loop.call_soon_threadsafe(decide, decisions)
    )


class PausedCell:
    """Shows a paused run under its buttons, and puts the run that each decision leads to in its place."""

    def __init__(self, bench: Workbench, run: ptc.Run, variable: str | None, needs: dict[str, Any]) -> None:
        from ptc_notebook.views.approvals import Approvals
        from ptc_notebook.views.live import widget_bundle

        self._bench, self._variable, self._needs = bench, variable, needs
        self._run: ptc.Run | None = run
        self._approvals = Approvals(run.record, _on_this_thread(self._resume))
        self._shell = cast(Any, bench.shell)  # A kernel's shell, which has more than its base class.
        self._request = self._shell.get_parent()
        self._buttons, self._view = DisplayHandle(), DisplayHandle()
        self._buttons.display(widget_bundle(self._approvals.widget) | {"text/html": _NO_BUTTONS}, raw=True)
        self._view.display(run)

    def _resume(self, decisions: dict[str, bool]) -> None:
        from ptc_notebook.views.live import LiveView, widget_bundle

        if (paused := self._run) is None:
            return
        run = paused
        with LiveView() as live:
            self._view.update(widget_bundle(live.widget), raw=True)
            try:
                run = _to_the_end(
                    lambda on_event: paused.resume(decisions, on_event=on_event, **self._needs), live
                )
            except ConfigError as error:
                self._approvals.withdraw(decisions)
                self.end(f"That click did nothing. {error}")
                return
            finally:
                self._view.update(run if run.status == "paused" else view_of(self._bench, run))
        self._run = run
        self._bench.keep(run, self._variable)
        if run.status == "paused":
            self._approvals.update(run.record)
        else:
            holder = f"`{self._variable}` now holds the" if self._variable else "The latest run is now the"
            self._replace_outputs(self.end(f"{holder} {run.status} run."), view_of(self._bench, run))

    def end(self, message: str) -> View:
        """Puts the decisions and `message` in place of the buttons."""
        self._run = None
        self._bench.paused_cells.remove(self)
        decisions = self._approvals.end(message)
        self._buttons.update(decisions)
        return decisions

    def _replace_outputs(self, *views: object) -> None:
        """Drops the error that says the run is paused. An output goes to the cell that is its parent."""
        click = self._shell.get_parent()
        self._shell.set_parent(self._request)
        try:
            clear_output(wait=True)
            display(*views)
        finally:
            self._shell.set_parent(click)
