"""The magics that start a run: `%%ptc_run`, `%%ptc_js` and `%ptc_edit`."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.magic import cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import names, output_flag, parse, tools_flag
from ptc_notebook.magics.option_flags import given_options, option_flags
from ptc_notebook.magics.settings import ROUTES
from ptc_notebook.magics.showing import run_in_cell
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import count

_PLACEHOLDER = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}")
keep_flag = argument("--no-keep", action="store_true", help="Do not keep this run in the history.")
_program_flag = argument(
    "--program",
    type=int,
    metavar="N",
    help="Which of the run's programs, counting from 1. By default, the last.",
)


@magics_class
class RunMagics(BenchMagics):
    @magic_arguments()
    @output_flag
    @argument("--route", choices=ROUTES, help="Where the program runs. By default, PTC.route.")
    @argument("--model", help="A model's name, or a variable that holds a model. By default, PTC.model.")
    @tools_flag
    @argument("--after", nargs="?", const="", metavar="RUN", help="Continue that run's conversation.")
    @option_flags()
    @keep_flag
    @argument("--vars", action="store_true", help="Fill each {{name}} from the notebook's variables.")
    @no_var_expand
    @cell_magic
    def ptc_run(self, line: str, cell: str) -> None:
        """Send the cell to a model, which answers by writing a program that calls your tools.

        The prompt is sent as typed. A run that fails or pauses is still shown and bound.

        Examples::

            %%ptc_run -o first --model gpt-5.6
            Which of desk-lamp, keyboard and dock have fewer than 10 units?

            %%ptc_run --after first --vars
            And in the {{warehouse}} warehouse?
        """
        bench, flags = self.bench, parse(self.ptc_run, line)
        prompt, cell_id = bench.typed("ptc_run", cell)
        prompt = prompt.lstrip("\r\n")
        if not prompt.strip():
            raise ConfigError(
                "The prompt is empty. Write it on the lines below %%ptc_run.", code="empty-prompt"
            )
        if flags.vars:
            prompt = _PLACEHOLDER.sub(lambda match: str(bench.value(match[1], "--vars")), prompt)
        after = None if flags.after is None else bench.run(flags.after)

        def inherited(setting: str, default: Any) -> Any:
            """Keep the model or route of a version, or of a conversation unless `%config` is newer."""
            is_newer = after is None or bench.settings.set_at.get(setting, 0) >= after.record.setup.created
            return default if is_newer and not flags.version else None

        options: dict[str, Any] = given_options(bench, flags) | {
            "model": bench.model(flags.model) if flags.model else inherited("model", bench.model()),
            "route": flags.route or inherited("route", bench.settings.route),
            "tools": bench.tools(flags.tools) or None,
            "after": after,
            "limits": None if flags.version else bench.settings.limits,
            "keep": bench.keeps(flags, after),
        }
        if flags.version and not flags.model:
            options["model"] = bench.model_of(options["version"])
        if not (flags.version or after):
            options |= {
                name: value for name, value in bench.restored.items() if not getattr(flags, name, None)
            }
        if options["model"] is None and not (after or flags.cassette or flags.version):
            raise ConfigError(
                'No model is set. Run `%config PTC.model = "gpt-5.6"`, or pass --model. With no key, '
                "a ptc.ScriptedModel plays turns that you write, and %%ptc_js runs a program with no model.",
                code="no-model",
            )

        def start(on_event: Any) -> ptc.Run:
            run = ptc.run(prompt, on_event=on_event, **options)
            bench.model_words[run.record.setup.id] = flags.model
            return run

        run_in_cell(bench, start, flags.output, cell_id)

    @magic_arguments()
    @output_flag
    @tools_flag
    @argument(
        "--replay",
        nargs="?",
        const="",
        metavar="RUN",
        help="Answer calls from that run's recorded results, running no tool. By default, the latest run.",
    )
    @_program_flag
    @argument(
        "--live", action="store_true", help="In a replay, run the tool for a call that was not recorded."
    )
    @argument("--inputs", nargs="+", metavar="NAMES", help="Variables for the global `inputs`, as a,b.")
    @keep_flag
    @no_var_expand
    @cell_magic
    def ptc_js(self, line: str, cell: str) -> None:
        """Run the cell as a program in local V8, with no model.

        `tools.name(args)` returns a promise, and `text(value)` emits output.

        Examples::

            %%ptc_js -o check
            const stock = await tools.get_inventory({ sku: "dock" });
            text(stock.available_units);

            %%ptc_js --replay first
            text(await tools.get_inventory({ sku: "dock" }));
        """
        bench, flags = self.bench, parse(self.ptc_js, line)
        (code, cell_id), tools = bench.typed("ptc_js", cell), bench.tools(flags.tools)
        if flags.replay is None and (flags.live or flags.program is not None):
            raise ConfigError(
                "--live and --program belong to a replay. Add --replay RUN, or leave them out.",
                code="flags-conflict",
            )
        if flags.replay is not None and flags.inputs:
            raise ConfigError(
                "A replay has the inputs of its run. Leave out --inputs, or --replay.", code="flags-conflict"
            )
        inputs = (
            {name: bench.value(name, "--inputs") for name in names(flags.inputs)} if flags.inputs else None
        )
        source = None if flags.replay is None else bench.run(flags.replay)

        def start(on_event: Any) -> ptc.Run:
            if source is None:
                return ptc.execute(
                    code,
                    tools=tools,
                    inputs=inputs,
                    keep=bench.keeps(flags),
                    limits=bench.settings.limits,
                    on_event=on_event,
                )
            return source.replay(
                code,
                program=_program_index(source, flags.program),
                live=flags.live,
                tools=(tools or None) if flags.live or flags.tools else None,
                keep=bench.keeps(flags, source),
                on_event=on_event,
            )

        run_in_cell(bench, start, flags.output, cell_id)

    @magic_arguments()
    @argument("run", nargs="?", metavar="RUN", help="By default, the latest run that is not a replay.")
    @_program_flag
    @no_var_expand
    @line_magic
    def ptc_edit(self, line: str) -> None:
        """Put a run's program in a new cell, to change it and replay it with no model and no tool.

        Examples::

            %ptc_edit

            %ptc_edit first --program 1
        """
        from ptc_notebook.views.cells import replay_cell
        from ptc_notebook.views.hints import about_run

        flags = parse(self.ptc_edit, line)
        run = self.bench.run(flags.run)
        index = _program_index(run, flags.program)
        if not run.programs:
            raise ConfigError(
                "That run has no program to edit: the model answered without one.", code="no-program"
            )
        self.bench.shell.set_next_input(
            replay_cell(run, about_run(run), run.programs[index].code, index, {}, flags.run)
        )


def _program_index(run: ptc.Run, number: int | None) -> int:
    if number is not None and not 1 <= number <= len(run.programs):
        raise ConfigError(
            f"--program counts from 1, and that run has {count(len(run.programs), 'program')}.",
            code="no-program",
        )
    return -1 if number is None else number - 1
