"""List and erase kept runs: `%ptc_history`."""

from __future__ import annotations

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import parse, unquoted
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import count


@magics_class
class HistoryMagics(BenchMagics):
    @magic_arguments()
    @argument("--limit", type=int, default=20, metavar="N", help="The most runs to list. By default, 20.")
    @argument("--paused", action="store_true", help="Only the runs that wait for a decision.")
    @argument("--search", type=unquoted, metavar="TEXT", help="Look in prompts, programs and tool names.")
    @argument("--everywhere", action="store_true", help="The runs of every folder, not only this one.")
    @argument("--forget", type=unquoted, metavar="ID", help="Erase that run and its copies for good.")
    @argument("--clear", action="store_true", help="Erase every folder's runs, trials and results for good.")
    @no_var_expand
    @line_magic
    def ptc_history(self, line: str) -> None:
        """List the kept runs of this folder, newest first.

        Erasing keeps the claims that stop a write from running twice, which hold no content.

        Examples::

            %ptc_history --search refund

            %ptc_history --forget k3m9x2qa
        """
        from ptc_notebook.store import kept

        flags = parse(self.ptc_history, line)
        if (flags.forget or flags.clear) and (flags.paused or flags.search or (flags.forget and flags.clear)):
            raise ConfigError(
                "--clear erases all runs and --forget erases one. Give either, with no filter.",
                code="conflicting-flags",
            )
        if flags.clear:
            erased, going_on = kept.clear()
            left = f" {count(going_on, 'run')} still going on will be kept." if going_on else ""
            print(f"Erased {count(erased, 'kept run')}, with all trials and reused results.{left}")
        elif flags.forget:
            touched = kept.forget(flags.forget)
            print(f"Erased {count(len(touched), 'kept run')}:")
            print("\n".join(f"  {run_id}  {what}" for run_id, what in touched.items()))
        else:
            status = "paused" if flags.paused else None
            display(ptc.history(flags.limit, status=status, search=flags.search, everywhere=flags.everywhere))
