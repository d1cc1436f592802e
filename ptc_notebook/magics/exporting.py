"""Define the magics that take a version back or out: `%ptc_restore` and `%ptc_export`."""

from __future__ import annotations

from dataclasses import replace

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import parse, tools_flag, unquoted
from ptc_notebook.magics.workbench import BenchMagics, Registered
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import count


@magics_class
class ExportMagics(BenchMagics):
    @magic_arguments()
    @argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="An evaluation's name, a report, a version or its file. By default, the latest report.",
    )
    @argument(
        "which",
        nargs="?",
        metavar="WHICH",
        help="A version's number or id, best, or accepted. By default the accepted one, or else the best.",
    )
    @argument("--version", metavar="WHICH", help="The same as WHICH.")
    @argument("--folder", type=unquoted, metavar="PATH", help="The folder that holds the evaluation.")
    @argument("--clear", action="store_true", help="Stop using its instructions, model, route and settings.")
    @no_var_expand
    @line_magic
    def ptc_restore(self, line: str) -> None:
        """Go back to a version: give the tools its definitions, and make its other options the defaults.

        Your functions stay as they are. Flags, a later `%config` and later edits of a tool still count.

        Examples::

            %ptc_restore stock 2

            %ptc_restore best

            %ptc_restore stock.json
        """
        bench, flags = self.bench, parse(self.ptc_restore, line)
        if flags.clear:
            bench.restored = {}
            print(
                "The magics use their own defaults again. Run a tool's cell to get its own definition back."
            )
            return
        version = bench.version(flags.source, flags.version or flags.which, flags.folder)
        # A tool that an earlier restore took out is still in its variable.
        held = [value for value in bench.shell.user_ns.values() if isinstance(value, ptc.Tool)]
        own = {tool.spec.full_name: tool for tool in [*held, *bench.tools()]}
        options = version.run_options(list(own.values()))
        removed = self._take_tools(options.pop("tools"), own)
        if model := bench.model_of(version, options.pop("model", None)):
            options["model"] = model
        bench.restored = options
        parts = [
            count(len(version.tools), "tool"),
            *["its instructions"] * bool(version.instructions),
            *[f"the model {version.setup.model}"] * bool(model),
            f"the {version.setup.route} route",
        ]
        print(f"Restored version {version.number}: {', '.join(parts)}, and its settings and limits.")
        if removed:
            print(f"It did not have {', '.join(removed)}, so the model is no longer offered that.")
        if not model:
            print(f"Its model, {version.setup.model}, had its own code or server. Pass that with --model.")

    def _take_tools(self, tools: list[ptc.Tool], own: dict[str, ptc.Tool]) -> list[str]:
        """Register just these tools, in their order, and name those that are left out."""
        from ptc_notebook.analysis.learning import lacks_shape
        from ptc_notebook.api.learning import LearnedShapes

        bench, new = self.bench, {tool.spec.full_name: tool for tool in tools}
        before = bench.registered
        bench.replace_tools((own.get(name) or own[tool.name], tool) for name, tool in new.items())
        bench.registered = {
            name: replace(before.get(name) or Registered(tool), tool=tool) for name, tool in new.items()
        }
        bench.shapes = LearnedShapes()
        for tool in tools:
            if tool.options.get("returns") and not lacks_shape(tool.spec):
                bench.shapes.remember(tool)
        return [name for name in before if name not in new]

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
