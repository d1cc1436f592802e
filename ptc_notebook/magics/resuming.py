"""Go on with a run: `%ptc_resume`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import output_flag, parse, tools_flag
from ptc_notebook.magics.running import keep_flag
from ptc_notebook.magics.showing import run_in_cell, show_in_cell
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError, RunError

if TYPE_CHECKING:
    from ptc_notebook.api.resuming import Decisions


@magics_class
class ResumeMagics(BenchMagics):
    @magic_arguments()
    @argument("run", nargs="?", metavar="RUN", help="A variable, an id or a file. By default, the latest.")
    @output_flag
    @argument("--approve", nargs="*", metavar="N", help="Approve the calls with these numbers, or all.")
    @argument("--reject", nargs="*", metavar="N", help="Reject the calls with these numbers, or all.")
    @argument("--model", help="For a saved run whose model's name is not enough. By default, PTC.model.")
    @argument("--user", metavar="VAR", help="For a saved conversation whose user is a function or a model.")
    @argument("--settings", metavar="VAR", help="For a saved run whose settings held headers or a key.")
    @tools_flag
    @keep_flag
    @no_var_expand
    @line_magic
    def ptc_resume(self, line: str) -> None:
        """Go on with a run that is paused or interrupted, or whose model request failed.

        With no decision, a paused run gets its Approve and Reject buttons, and nothing runs yet. With no
        run named, it finds the latest that can go on, even after a restart.

        Examples::

            %ptc_resume

            %ptc_resume held --approve -o done

            %ptc_resume held --approve 3 5 --reject 4
        """
        bench, flags = self.bench, parse(self.ptc_resume, line)
        given = {True: flags.approve, False: flags.reject}
        given = {approved: words for approved, words in given.items() if words is not None}
        for words in given.values():  # As in `%ptc_resume --approve held`.
            if flags.run is None and words and not words[-1].isdecimal():
                flags.run = words.pop()
        if len(given) > 1 and not all(given.values()):
            raise ConfigError(
                "Give --approve or --reject, not both, or give each the numbers of its calls.",
                code="conflicting-flags",
            )
        run, was_meant = self._run(flags.run, is_deciding=bool(given))
        variable = flags.output or bench.name_of(run)
        if not was_meant and run.status != "paused":  # Nobody has seen this run, and it would call tools.
            display(run)
            raise RunError(
                f"The latest run that can go on is {run.status}. Run %ptc_resume {run.id}",
                run,
                code="name-the-run",
            )
        needs = self._needs(run, flags)
        if not given and run.status == "paused":
            run.check_resume(**needs)  # A mistake is named before any button shows.
            show_in_cell(bench, run, variable, needs | {"keep": bench.keeps(flags, run)})
            return
        decisions, keep = _decisions(run, given), bench.keeps(flags, run)
        run_in_cell(
            bench, lambda on_event: run.resume(decisions, on_event=on_event, keep=keep, **needs), variable
        )

    def _run(self, word: str | None, is_deciding: bool) -> tuple[ptc.Run, bool]:
        """Return the run to go on with, and whether it is the very one that the user meant."""
        from ptc_notebook.api.history import latest_resumable

        meant = self.bench.run(word) if word or self.bench.runs else None
        if meant is not None and is_deciding and (word or meant.record.resumable):
            return meant, True
        candidates = (run.latest() for run in ([meant] if word and meant else reversed(self.bench.runs)))
        found = next((run for run in candidates if run.record.resumable), None)
        found = found or (meant if word else latest_resumable() or meant)
        if found is None:
            raise ConfigError(
                "No magic has made a run yet, and this folder has no kept run that can go on. Name a "
                "variable or a file, or an id from %ptc_history --everywhere.",
                code="no-run",
            )
        if is_deciding and found is not meant:
            raise ConfigError(
                "A decision needs the run's id, so that it cannot touch calls that you have not seen. "
                f"Look at them with %ptc_resume {found.id}",
                code="name-the-run",
            )
        return found, found is meant

    def _needs(self, run: ptc.Run, flags: Any) -> dict[str, Any]:
        """Take from the notebook what a file cannot hold."""
        held, info = run.context, run.record.setup.model
        is_lost = held.model is None and info is not None and not info.name_is_enough
        return {
            "tools": self.bench.tools(flags.tools) if flags.tools or not held.tools else None,
            "model": self.bench.model(flags.model) if flags.model or is_lost else self._corrected_model(run),
            "user": flags.user and self.bench.value(flags.user, "--user"),
            "settings": flags.settings and self.bench.value(flags.settings, "--settings"),
        }

    def _corrected_model(self, run: ptc.Run) -> Any:
        """Look the model up again after a failed request, since its key may have been corrected."""
        from ptc_notebook.models.base import Model

        setup = run.record.setup
        if run.status != "failed" or setup.model is None or setup.id not in self.bench.model_words:
            return None
        model = self.bench.model(self.bench.model_words[setup.id])
        is_same = isinstance(model, Model) and model.info.kind == setup.model.kind
        return model if is_same or not (run.record.response_spans or setup.history) else None


def _decisions(run: ptc.Run, given: dict[bool, list[str]]) -> Decisions:
    """Turn the flags into what `resume` takes. Calls are numbered from 1, as in the views."""
    if not any(given.values()):
        return next(iter(given), None)
    calls = {str(number): call for number, call in enumerate(run.record.calls, 1)}
    decisions: dict[str, bool] = {}
    for approved, words in given.items():
        for word in " ".join(words).replace(",", " ").split():
            if word not in calls or calls[word].status not in ("pending", "unknown"):
                raise ConfigError(
                    f"No call with the number {word} waits. See those that do with %ptc_resume {run.id}",
                    code="not-pending",
                )
            if decisions.setdefault(calls[word].id, approved) != approved:
                raise ConfigError(
                    f"Call {word} cannot be both approved and rejected.", code="conflicting-flags"
                )
    return decisions
