"""Define `%ptc_forecast`."""

from __future__ import annotations

import re

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import names, parse, unquoted, variable
from ptc_notebook.magics.workbench import BenchMagics


@magics_class
class ForecastMagics(BenchMagics):
    @magic_arguments()
    @argument("logs", metavar="LOGS", help="A file or a folder of logs, or a variable with logs or runs.")
    @argument("--writes", nargs="+", metavar="NAMES", help="The tools that write, as a,b or cancel_*.")
    @argument("--tools", nargs="+", metavar="NAMES", help="The agent's tools. By default, those in the log.")
    @argument("--model", help="The model whose prices count. By default, the logged one.")
    @argument("-o", "--output", type=variable, metavar="VAR", help="Bind the forecast to this variable.")
    @no_var_expand
    @line_magic
    def ptc_forecast(self, line: str) -> None:
        """Say what programs would save an agent, from its logs. No model or tool is called.

        Examples::

            %ptc_forecast logs/support.jsonl

            %ptc_forecast runs --writes cancel_*,book_* -o forecast
        """
        from ptc_notebook.store.files import locate

        bench, flags = self.bench, parse(self.ptc_forecast, line)
        is_python = (
            re.split(r"[.\[(]", flags.logs)[0] in bench.shell.user_ns and not locate(flags.logs).exists()
        )
        forecast = ptc.forecast(
            bench.value(flags.logs, "LOGS") if is_python else unquoted(flags.logs),
            tools=flags.tools and bench.tools(flags.tools),
            writes=flags.writes and names(flags.writes),
            model=flags.model and bench.model(flags.model),
        )
        if flags.output:
            bench.shell.user_ns[flags.output] = forecast
        display(forecast)
