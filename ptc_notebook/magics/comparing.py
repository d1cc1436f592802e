"""`%%ptc_compare`."""

from __future__ import annotations

import argparse
from typing import Any

from IPython.core.magic import line_cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import names, parse, tools_flag, unquoted, variable
from ptc_notebook.magics.settings import ROUTES
from ptc_notebook.magics.workbench import BenchMagics, Workbench
from ptc_notebook.record.errors import ConfigError

_PASSED_ON = (
    "repeats",
    "measure",
    "margin",
    "min_correct",
    "concurrency",
    "budget",
    "folder",
    "allow_writes",
)
_FILES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")


@magics_class
class CompareMagics(BenchMagics):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        if _allow_empty_body not in bench.shell.input_transformers_cleanup:
            bench.shell.input_transformers_cleanup.append(_allow_empty_body)

    @magic_arguments()
    @argument("-o", "--output", type=variable, metavar="VAR", help="Bind the report to this variable.")
    @argument("--cases", metavar="VAR", help="A variable that holds the cases, or a .csv or .jsonl file.")
    @argument(
        "--expect",
        nargs="+",
        action="extend",
        type=unquoted,
        metavar="TEXT",
        help="What the answer must hold.",
    )
    @argument(
        "--evidence",
        nargs="+",
        action="extend",
        type=unquoted,
        metavar="TEXT",
        help="What the model must see.",
    )
    @argument(
        "--arms", nargs="+", help="Routes, the baseline first, or a variable. By default, direct,local."
    )
    @argument("--model", help="A model's name, or a variable that holds a model. By default, PTC.model.")
    @tools_flag
    @argument("--repeats", type=int, metavar="N", help="Trials of each case in each arm.")
    @argument("--measure", type=unquoted, help="What an arm must save. By default, total_tokens.")
    @argument("--margin", type=float, metavar="SHARE", help="The share of cases that an arm may lose.")
    @argument("--min-correct", type=float, metavar="SHARE", help="The share that it must get right.")
    @argument("--concurrency", type=int, metavar="N", help="Trials at once.")
    @argument("--budget", type=float, metavar="DOLLARS", help="Start no trial once this is spent.")
    @argument("--folder", type=unquoted, help="Keep each trial here, and run only those that are missing.")
    @argument("--allow-writes", action="store_true", help="Let tools write without approval, in every trial.")
    @no_var_expand
    @line_cell_magic
    def ptc_compare(self, line: str, cell: str | None = None) -> None:
        """Run the same work through each arm, and say whether to adopt an arm in place of the first.

        The cell is the prompt of one case. With --cases, it is the instructions for all of them, and may
        be empty. `ptc.compare` has further options.

        Examples::

            %%ptc_compare --expect dock --evidence 22
            Which SKU is short, and by how many units?

            %%ptc_compare -o report --cases cases.csv --repeats 3 --folder study
            Answer in one sentence.
        """
        bench, flags = self.bench, parse(self.ptc_compare, line)
        body = bench.typed("ptc_compare", cell or "")[0].lstrip("\r\n")
        arms = self._arms(flags.arms)
        try:
            report = ptc.compare(
                self._cases(flags, body),
                arms=arms,
                tools=bench.tools(flags.tools),
                model=bench.model(flags.model),
                route=bench.settings.route,
                limits=bench.settings.limits,
                instructions=body if flags.cases and body.strip() else None,
                **{name: getattr(flags, name) for name in _PASSED_ON},
            )
        except BaseException as error:
            if partial := getattr(error, "report", None):
                self._show(partial, flags.output)
            raise
        self._show(report, flags.output)

    def _show(self, report: ptc.Report, name: str | None) -> None:
        if name:
            self.bench.shell.user_ns[name] = report
        display(report)

    def _cases(self, flags: argparse.Namespace, body: str) -> Any:
        if flags.cases is None:
            if not body.strip():
                raise ConfigError("There are no cases. Write a prompt below %%ptc_compare, or pass --cases.")
            return [ptc.Case(body, flags.expect, flags.evidence)]
        if flags.expect or flags.evidence:
            raise ConfigError(
                "--expect and --evidence belong to a prompt. With --cases, each case has its own."
            )
        path = unquoted(flags.cases)
        return path if path.lower().endswith(_FILES) else self.bench.value(flags.cases, "--cases")

    def _arms(self, words: list[str] | None) -> Any:
        given = names(words) if words else ["direct", "local"]
        return self.bench.value(given[0], "--arms") if len(given) == 1 and given[0] not in ROUTES else given


def _allow_empty_body(lines: list[str]) -> list[str]:
    """IPython refuses a cell magic with no body, and with --cases this one needs none."""
    return [lines[0][1:]] if len(lines) == 1 and lines[0].split()[:1] == ["%%ptc_compare"] else lines
