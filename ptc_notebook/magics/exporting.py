"""Define `%ptc_export`."""

from __future__ import annotations

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import parse, tools_flag, unquoted
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError


@magics_class
class ExportMagics(BenchMagics):
    @magic_arguments()
    @argument(
        "file", nargs="?", type=unquoted, metavar="FILE", help="Write here. Without it, the text is printed."
    )
    @argument(
        "--format",
        help="request, json, typescript, python, javascript, notebook or pytest. By default, from FILE.",
    )
    @argument(
        "--run",
        metavar="RUN",
        help="Export this run, or its tools. For notebook and pytest, by default the latest.",
    )
    @argument(
        "--version", metavar="VERSION", help="Export this version, such as report.best or a saved file."
    )
    @tools_flag
    @argument("--overwrite", action="store_true", help="Replace FILE if it exists.")
    @no_var_expand
    @line_magic
    def ptc_export(self, line: str) -> None:
        """Write the tools, a run or a version out for production, and name what could not be carried.

        Examples::

            %ptc_export shop_agent.py

            %ptc_export --format json --tools get_inventory

            %ptc_export test_stock.py --run fixed

            %ptc_export request.json --version report.accepted
        """
        from ptc_notebook.integrations.export.formats import format_for, write

        bench, flags = self.bench, parse(self.ptc_export, line)
        if flags.file and flags.file.isidentifier():
            raise ConfigError(
                f"{flags.file} has no suffix. Name a file such as tools.py; a run goes after --run, "
                "tools after --tools and a format after --format.",
                code="bad-flags",
            )
        format = format_for(flags.format or (None if flags.file else "python"), flags.file)
        of_run = flags.run or (format in ("request", "notebook", "pytest") and not flags.version)
        if of_run and (flags.tools or flags.version):
            raise ConfigError(
                "A run is exported with its own tools. Leave --tools and --version out.", code="bad-flags"
            )
        tools = bench.tools(flags.tools)
        subject = bench.run(flags.run) if of_run else bench.version(flags.version) if flags.version else tools
        copies_code = flags.version and tools and format in ("python", "notebook")
        text, notes = write(subject, format, flags.file, flags.overwrite, tools if copies_code else None)
        print(f"Wrote {flags.file} ({format})." if flags.file else text.rstrip())
        for note in notes:
            print(f"To do: {note}")
        if isinstance(subject, ptc.Run) and not flags.run:
            name = bench.name_of(subject) or "a run with no name"
            print(
                f"This is of {name}, the latest run that is not a replay. "
                "To keep a fix, bind its replay with -o fixed, and add --run fixed."
            )
