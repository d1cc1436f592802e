"""Define the magics that look into runs: `%ptc_inspect`, `%ptc_diff`, `%ptc_check` and `%ptc_learn`."""

from __future__ import annotations

from typing import Any

from IPython.core.magic import line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import output_flag, parse, tools_flag
from ptc_notebook.magics.showing import inspector_of
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError

_RUNS_TO_LEARN_FROM = 200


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
    @argument(
        "second",
        nargs="?",
        metavar="B",
        help="By default, the latest run; or, if that is A, the latest replay of A.",
    )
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
            raise ConfigError(
                "There are not two runs yet. Name two, as in `%ptc_diff first fixed`.", code="no-run"
            )
        first, second = bench.run(flags.first) if flags.first else bench.runs[-2], bench.run(flags.second)
        if flags.second is None and second.id == first.id:
            second = self._latest_replay_of(first, flags.first)
        names = [
            flags.first or bench.name_of(first) or "earlier",
            flags.second or bench.name_of(second) or "latest",
        ]
        if first.record.setup.mode == "replay" and flags.second is None:
            first, second, names = second, first, names[::-1]
        display(diff_view(first.diff(second), *names))

    def _latest_replay_of(self, run: ptc.Run, name: str) -> ptc.Run:
        family, latest = {run.id}, None
        for replay in self.bench.replays:
            if replay.record.setup.parent_id in family:
                family.add(replay.id)
                latest = replay
        if latest is not None:
            return latest
        raise ConfigError(
            f"{name} is the latest run, and there is no replay of it to compare it with. "
            f"`%ptc_edit {name}` makes one. Or name two runs, as in `%ptc_diff {name} other`.",
            code="no-replay",
        )

    @magic_arguments()
    @argument("run", nargs="?", metavar="RUN", help="By default, the latest run that is not a replay.")
    @output_flag
    @tools_flag
    @no_var_expand
    @line_magic
    def ptc_check(self, line: str) -> None:
        """Run a run's programs against today's tools, with no model. Reads are live, and no write runs.

        Examples::

            %ptc_check

            %ptc_check monday.json -o result
        """
        bench, flags = self.bench, parse(self.ptc_check, line)
        result = bench.run(flags.run).check(bench.tools(flags.tools))
        if flags.output:
            bench.shell.user_ns[flags.output] = result
        display(result)

    @magic_arguments()
    @argument(
        "source",
        nargs="?",
        metavar="RUN_OR_REPORT",
        help="A run, a report or a list of them. By default, this folder's recent history.",
    )
    @tools_flag
    @no_var_expand
    @line_magic
    def ptc_learn(self, line: str) -> None:
        """Give each tool that declares no shape for its results one that is learned from earlier results.

        A shape stays when the tool's cell or line is run again, until a result no longer fits it.

        Examples::

            %ptc_learn

            %ptc_learn report --tools get_stock
        """
        from ptc_notebook.api.learning import LearnedShapes
        from ptc_notebook.views.analyses import learned_view

        bench, flags = self.bench, parse(self.ptc_learn, line)
        tools = bench.tools(flags.tools)
        if not tools:
            raise ConfigError("There is no tool to learn a shape for. %%ptc_tool adds some.", code="no-tools")
        learned = ptc.learn_schemas(self._to_learn_from(flags.source), tools)
        changed = [(old, new) for old, new in zip(tools, learned, strict=True) if new.spec != old.spec]
        bench.replace_tools(changed)
        bench.shapes = bench.shapes or LearnedShapes()
        for _, new in changed:
            bench.shapes.remember(new)
        display(learned_view([tool.spec for tool in tools], [tool.spec for tool in learned]))

    def _to_learn_from(self, word: str | None) -> Any:
        bench = self.bench
        if word is None:
            return [*ptc.history(_RUNS_TO_LEARN_FROM), *bench.runs, *filter(None, [bench.report])]
        return bench.saved(word, "RUN_OR_REPORT")
