"""`%ptc_resume`."""

from __future__ import annotations

from typing import Any

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import output_flag, parse, tools_flag
from ptc_notebook.magics.showing import run_in_cell, show_in_cell
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError


@magics_class
class ResumeMagics(BenchMagics):
    @magic_arguments()
    @argument("run", nargs="?", metavar="RUN", help="A variable or a saved file. By default, the latest run.")
    @output_flag
    @argument("--approve", action="store_true", help="Approve every call that waits.")
    @argument("--reject", action="store_true", help="Reject every call that waits.")
    @argument("--model", help="For a saved run whose model's name is not enough. By default, PTC.model.")
    @tools_flag
    @no_var_expand
    @line_magic
    def ptc_resume(self, line: str) -> None:
        """Go on with a paused run, even after a restart, or with one whose model request failed.

        With no decision, a paused run gets its Approve and Reject buttons, and nothing runs yet.

        Examples::

            %ptc_resume refund.json -o done

            %ptc_resume held --approve
        """
        bench, flags = self.bench, parse(self.ptc_resume, line)
        if flags.approve and flags.reject:
            raise ConfigError("Give --approve or --reject, not both. With neither, each call gets buttons.")
        run = bench.run(flags.run)
        variable = flags.output or bench.name_of(run)
        needs = self._needs(run, flags.tools, flags.model)
        decision = flags.approve if flags.approve or flags.reject else None
        if decision is None and run.status == "paused":
            show_in_cell(bench, run, variable, needs)
        else:
            run_in_cell(bench, lambda on_event: run.resume(decision, on_event=on_event, **needs), variable)

    def _needs(self, run: ptc.Run, tools: list[str] | None, model: str | None) -> dict[str, Any]:
        """What the notebook gives a run that a file could not hold. Checked now, before any button shows."""
        from ptc_notebook.api import resuming

        resuming.check_resumable(run.record)
        run._copies.check_unclaimed()
        held, info, needs = run._context, run.record.setup.model, {}
        if tools or not held.tools:
            needs["tools"] = self.bench.tools(tools)
        run._tools(needs.get("tools"))
        is_lost = held.model is None and info is not None and not info.name_is_enough
        given = self.bench.model(model) if model or is_lost else None
        resuming.model_to_resume_with(run.record, held, given)
        return {**needs, "model": given}
