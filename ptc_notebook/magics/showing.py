"""Show a cell's run live while it goes on, and then static, or with buttons if it paused."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

from IPython.display import DisplayHandle, clear_output, display

import ptc_notebook as ptc
from ptc_notebook.magics.workbench import Workbench
from ptc_notebook.record.errors import ConfigError, RunError
from ptc_notebook.record.text import count, shorten

if TYPE_CHECKING:
    from ptc_notebook.views.explorer import Explorer
    from ptc_notebook.views.live import LiveView

Start = Callable[[Any], "ptc.Run"]
"""A function that starts a run, given what to pass as its `on_event`."""
_UNDER_WAY = (
    "<p>The run is starting. If this stays, <code>%ptc_history</code> lists the runs that were kept.</p>"
)


def run_in_cell(bench: Workbench, start: Start, variable: str | None, cell_id: str | None = None) -> None:
    from ptc_notebook.store.reruns import in_cell

    with in_cell(cell_id), live_in_cell(bench) if _has_widgets(bench) else contextlib.nullcontext() as live:
        run = _to_the_end(start, live)
    show_in_cell(bench, run, variable, {})


def show_in_cell(bench: Workbench, run: ptc.Run, variable: str | None, needs: dict[str, Any]) -> None:
    """Bind a run and show it. Unless it completed, end the cell in an error, so that Run All stops.

    `needs` holds the tools and the model that a loaded run is to resume with.
    """
    bench.keep(run, variable)
    if run.status == "paused" and _has_widgets(bench):
        bench.keep_paused(PausedCell(bench, run, variable, needs))
    else:
        display(_view_of(bench, run))
    # Notebook tests compare an error's message, and not the line that is shown. So only that line has the id.
    if run.status == "paused":
        word = variable or (
            run.id if run.record.setup.mode == "replay" else ""
        )  # It is never the latest run.
        error = RunError(_why_paused(bench, run, word), run, code="run-paused")
        raise _shown_as(error, f"RunError: {_why_paused(bench, run, run.id)}", run)
    if run.status == "interrupted":
        # Front ends know an interrupt by this name, so it is no subclass.
        interrupt = KeyboardInterrupt("The run was interrupted. What it had done is shown above.")
        advice = f" To go on, run %ptc_resume {run.id}" if run.record.resumable else ""
        raise _shown_as(interrupt, f"KeyboardInterrupt: {interrupt}{advice}", run)
    if run.error:
        failed, said = f"The run failed ({run.error.kind})", str(run.error).partition("\n")[0]
        error = RunError(f"{failed}: {shorten(said, 400)}", run, code="run-failed")
        raise _shown_as(error, f"RunError: {failed}, as shown above.", run) if _has_widgets(bench) else error


def _why_paused(bench: Workbench, run: ptc.Run, word: str) -> str:
    from ptc_notebook.views.approvals import is_doubtful

    resume = f"run %ptc_resume {word}".rstrip()
    advice = (
        f"{'Click Approve or Reject above, or' if _has_widgets(bench) else 'To approve,'} {resume} --approve"
    )
    if number := next((n for n, call in enumerate(run.record.calls, 1) if is_doubtful(call)), None):
        advice = (
            f"Call {number} may already have happened, so look in your own system first. If it did, skip it: "
            f"{resume} --reject {number}. If not, {resume} --approve {number}"
        )
    return f"The run is paused, with {count(len(run.pending), 'call')} waiting for a decision. {advice}"


def _shown_as(error: BaseException, line: str, run: ptc.Run) -> BaseException:
    vars(error).update(run=run, _render_traceback_=[line].copy)
    return error


def _has_widgets(bench: Workbench) -> bool:
    return hasattr(bench.shell, "kernel")


def _view_of(bench: Workbench, run: ptc.Run) -> object:
    return inspector_of(bench, run) if bench.settings.view == "inspector" else run


def inspector_of(bench: Workbench, run: ptc.Run) -> object:
    """Return the run's inspector, or in a terminal the run itself."""
    return bench.keep_inspector(run.inspect()) if _has_widgets(bench) else run


def _to_the_end(start: Start, live: LiveView | None) -> ptc.Run:
    try:
        return start(live)
    except KeyboardInterrupt as interrupt:
        partial: ptc.Run | None = getattr(interrupt, "run", None)
        if partial is None:
            raise
        return partial


def _display_each(bundles: list[dict[str, object]]) -> list[DisplayHandle]:
    return [display(bundle, raw=True, display_id=True) for bundle in bundles]


def _updater(stand_in: DisplayHandle, explorer: Explorer) -> Callable[[str], None]:
    return lambda html: stand_in.update(explorer.outputs({"text/html": html})[0], raw=True)


@contextlib.contextmanager
def live_in_cell(bench: Workbench) -> Iterator[LiveView]:
    """Show a live view during the block. Whatever else the cell has shown stays."""
    from ptc_notebook.views.explorer import Explorer
    from ptc_notebook.views.live import LiveView

    with contextlib.closing(Explorer(None)) as explorer:
        places = _display_each(explorer.outputs({"text/html": _UNDER_WAY}))
        try:
            with _noticing_output(bench), LiveView(explorer, _updater(places[0], explorer)) as live:
                yield live
        finally:
            # An output cannot be removed alone, only emptied. nbval would not see the run if it went there.
            if bench.has_other_output:
                for place in places:
                    place.update({"text/html": ""}, raw=True)
            else:
                clear_output(wait=True)


@contextlib.contextmanager
def _noticing_output(bench: Workbench) -> Iterator[None]:
    """Note any warning, log line or display that reaches the cell during the block."""

    def noticed(method: Callable[..., object]) -> Callable[..., object]:
        def call(*given: object, **named: object) -> object:
            bench.has_other_output |= not named.get("update")
            return method(*given, **named)

        return call

    with contextlib.ExitStack() as undo:
        for owner, name in (
            (sys.stdout, "write"),
            (sys.stderr, "write"),
            (bench.shell.display_pub, "publish"),
        ):
            method = getattr(owner, name)
            undo.callback(setattr, owner, name, method)
            setattr(owner, name, noticed(method))
        yield


class PausedCell:
    """A cell that shows its paused run with buttons, and follows the run wherever it is resumed."""

    def __init__(self, bench: Workbench, run: ptc.Run, variable: str | None, needs: dict[str, Any]) -> None:
        from ptc_notebook.views.inspector import Inspector

        self._bench, self._run, self._variable, self._needs = bench, run, variable, needs
        self._shell = cast(Any, bench.shell)  # A kernel's shell has more than its base class.
        self._request, self._is_alone = self._shell.get_parent(), not bench.has_other_output
        self._inspector = Inspector(run, editable=bench.settings.view == "inspector", decide=self._decide)
        self._stand_in = _display_each(self._inspector.widget.outputs(run._repr_mimebundle_()))[0]

    def _decide(self, decisions: dict[str, bool]) -> None:
        from ptc_notebook.views.hints import in_magic
        from ptc_notebook.views.live import LiveView

        paused, pending = self._run, {call.id for call in self._run.pending}
        decisions = {call_id: approved for call_id, approved in decisions.items() if call_id in pending}
        if not decisions or self not in self._bench.paused_cells:
            return
        try:
            widget = self._inspector.widget
            with in_magic(), LiveView(widget, _updater(self._stand_in, widget), deciding=True) as live:
                run = _to_the_end(
                    lambda on_event: paused.resume(decisions, on_event=on_event, **self._needs), live
                )
        except ConfigError as error:
            self._run = self._run.latest()
            self.end(f"That click did nothing. {error}")
            return
        held = self._shell.user_ns.get(self._variable)
        is_ours = (
            isinstance(held, ptc.Run)
            and held.record.lineage == run.record.lineage[: len(held.record.lineage)]
        )
        self._bench.keep(run, self._variable if is_ours else None)
        holder = f"`{self._variable}` now holds the" if is_ours else "The latest run is now the"
        self._go_on(run, f"{holder} {run.status} run.")
        self._bench.follow_paused()

    def follow(self) -> None:
        if (run := self._run.latest()) is not self._run and run.status != "running":
            self._go_on(run, "The run went on elsewhere, so its buttons no longer apply.")

    def _go_on(self, run: ptc.Run, ending: str) -> None:
        self._run = run
        if run.pending and run.record.resumable:
            self._show(None)
        else:
            self.end(ending)

    def _show(self, closed: str | None) -> None:
        with self._in_own_cell():
            self._stand_in.update(self._inspector.widget.outputs(self._run._repr_mimebundle_())[0], raw=True)
        self._inspector.show(self._run, closed)

    def end(self, message: str) -> None:
        """Stop the buttons, and say why in `message`."""
        from ptc_notebook.views.run_view import decisions_view

        self._bench.paused_cells.remove(self)
        # A page that was reloaded takes no new outputs, so the widget stays open to show how the run ended.
        self._show(message)
        self._bench.keep_inspector(self._inspector)
        if self._is_alone and self._run.status != "paused":
            with self._in_own_cell():
                clear_output(wait=True)  # This drops the error that says the run is paused.
                display(decisions_view(self._run.record, message), _view_of(self._bench, self._run))

    @contextlib.contextmanager
    def _in_own_cell(self) -> Iterator[None]:
        """Send the block's outputs to this cell, by making its request their parent."""
        from ptc_notebook.views.hints import in_magic

        current = self._shell.get_parent()
        self._shell.set_parent(self._request)
        try:
            with in_magic():
                yield
        finally:
            self._shell.set_parent(current)
