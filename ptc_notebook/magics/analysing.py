"""`%ptc_inspect` and `%ptc_diff`."""

from __future__ import annotations

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from ptc_notebook.magics.arguments import parse
from ptc_notebook.magics.showing import inspector_of
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError


@magics_class
class AnalysisMagics(BenchMagics):
    @magic_arguments()
    @argument("run", nargs="?", metavar="RUN", help="By default, the latest run that is not a replay.")
    @no_var_expand
    @line_magic
    def ptc_inspect(self, line: str) -> None:
        """Look through a run's calls, edit its program or a result, and replay with no model and no tool.

        Examples::

            %ptc_inspect

            %ptc_inspect first
        """
        display(inspector_of(self.bench, self.bench.run(parse(self.ptc_inspect, line).run)))

    @magic_arguments()
    @argument("first", nargs="?", metavar="A", help="With no run named, the last two that are not replays.")
    @argument("second", nargs="?", metavar="B", help="By default, the latest run that is not a replay.")
    @no_var_expand
    @line_magic
    def ptc_diff(self, line: str) -> None:
        """Show what differs between two runs: prompt, schemas, program, calls, output and usage.

        Examples::

            %ptc_diff first fixed

            %ptc_diff yesterday.json
        """
        from ptc_notebook.views.analyses import diff_view

        bench, flags = self.bench, parse(self.ptc_diff, line)
        if flags.first is None and len(bench.runs) < 2:
            raise ConfigError("There are not two runs yet. Name two, as in `%ptc_diff first fixed`.")
        first, second = bench.run(flags.first) if flags.first else bench.runs[-2], bench.run(flags.second)
        names = [
            flags.first or bench.name_of(first) or "earlier",
            flags.second or bench.name_of(second) or "latest",
        ]
        if first.record.setup.mode == "replay" and flags.second is None:
            first, second, names = second, first, names[::-1]
        display(diff_view(first.diff(second), *names))
