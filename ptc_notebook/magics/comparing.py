"""Define `%%ptc_eval`, `%%ptc_compare` and `%ptc_optimize`, which run studies on the registered tools."""

from __future__ import annotations

import argparse
import functools
import re
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.magic import line_cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.api.options import ARM_OPTIONS
from ptc_notebook.magics.arguments import names, parse, tools_flag, unquoted, variable
from ptc_notebook.magics.option_flags import given_options, option_flags
from ptc_notebook.magics.settings import ROUTES
from ptc_notebook.magics.workbench import BenchMagics, Workbench
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.studies import defaults

_PASSED_ON = ("repeats", "measure", "margin", "min_correct", "concurrency", "reuse", "folder", "allow_writes")
_TEXTS: dict[str, Any] = {"nargs": "+", "action": "extend", "type": unquoted, "metavar": "TEXT"}
_STUDY_FLAGS = (
    argument("-o", "--output", type=variable, metavar="VAR", help="Bind the result to this variable."),
    argument("--cases", metavar="VAR", help="A variable that holds the cases, or their file."),
    argument("--model", help="A model's name, or a variable that holds a model. By default, PTC.model."),
    argument("--route", choices=ROUTES, help="Where programs run. By default, PTC.route."),
    tools_flag,
    argument("--settings", metavar="VAR", help="A variable that holds further parameters of the API."),
    option_flags(ARM_OPTIONS - {"instructions"} | {"budget"}),
    argument("--setup", metavar="VAR", help="A function of the case that gives each trial its own state."),
    argument("--concurrency", type=int, metavar="N", help="Trials at once."),
    argument(
        "--reuse", type=unquoted, metavar="checked|trials|all|none", help="What to take from earlier trials."
    ),
    argument("--folder", type=unquoted, help="Keep the trials in this folder, and not in the store."),
    argument("--no-keep", action="store_true", help="Keep nothing in the store."),
    argument("--allow-writes", action="store_true", help="Let tools write without approval, in every trial."),
)
_VERDICT_FLAGS = (
    argument("--expect", **_TEXTS, help="What the answer must hold, if the cell is a prompt."),
    argument("--evidence", **_TEXTS, help="What the model must see, if the cell is a prompt."),
    argument(
        "--repeats",
        type=lambda word: int(word) if word.isdecimal() else unquoted(word),
        metavar="N|auto",
        help="Trials of each case in each arm.",
    ),
    argument(
        "--measure", type=unquoted, help="What an arm must win on: correct, total_tokens, cost and so on."
    ),
    argument("--margin", type=float, metavar="SHARE", help="The share of cases that a cheaper arm may lose."),
    argument("--min-correct", type=float, metavar="SHARE", help="The share that an arm must get right."),
)


def _flags(*flags: Any) -> Callable[[Any], Any]:
    return lambda magic: functools.reduce(lambda decorated, flag: flag(decorated), reversed(flags), magic)


@magics_class
class CompareMagics(BenchMagics):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._bound_unasked: dict[str, object] = {}
        defaults.keeps = lambda: get_ipython() is not bench.shell or bool(bench.settings.keep)
        if _allow_empty_body not in bench.shell.input_transformers_cleanup:
            bench.shell.input_transformers_cleanup.append(_allow_empty_body)

    @magic_arguments()
    @argument("name", nargs="?", default="default", type=unquoted, metavar="NAME", help="The evaluation.")
    @argument("--against", type=unquoted, metavar="N|accepted|best", help="The version to compare with.")
    @option_flags({"version"})
    @argument(
        "--only", type=unquoted, metavar="failing", help="Run just the cases that the baseline got wrong."
    )
    @_flags(*_STUDY_FLAGS, *_VERDICT_FLAGS)
    @no_var_expand
    @line_cell_magic
    def ptc_eval(self, line: str, cell: str | None = None) -> None:
        """Run the set-up on the cases, and say whether it is better than the version before.

        With --cases, the cell is the instructions, and may be empty. Edit them, or a tool, and run the cell
        again: only what changed is paid for. `ptc.evaluate` has further options.

        Examples::

            %%ptc_eval stock --cases cases.csv
            You answer questions about the warehouse. Quote the figures that you used.

            %ptc_eval stock --cases cases.csv --against 1 --only failing
        """
        flags = parse(self.ptc_eval, line)
        options = self._options("ptc_eval", flags, cell)
        self._show(ptc.evaluate, flags, options, name=flags.name, against=flags.against, only=flags.only)

    @magic_arguments()
    @argument(
        "--arms", nargs="+", help="Routes, the baseline first, or a variable. By default, direct,local."
    )
    @_flags(*_STUDY_FLAGS, *_VERDICT_FLAGS)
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
        flags = parse(self.ptc_compare, line)
        options = self._options("ptc_compare", flags, cell)
        # Each cell runs its trials anew, unless the last was cut short.
        if not (flags.folder or flags.reuse):
            options["reuse"] = "none"
        self._show(ptc.compare, flags, options, arms=self._arms(flags.arms))

    @magic_arguments()
    @argument("name", nargs="?", default="default", type=unquoted, metavar="NAME", help="The evaluation.")
    @argument(
        "--reflection-model", metavar="MODEL", help="The model that proposes texts. By default, --model."
    )
    @argument("--tune", nargs="+", metavar="PARTS", help="What may change: instructions,descriptions.")
    @argument("--held-out", type=float, metavar="SHARE", help="The share of cases that judge the result.")
    @argument("--seed", type=int, metavar="N", help="It decides which cases are held out.")
    @_flags(*_STUDY_FLAGS)
    @no_var_expand
    @line_cell_magic
    def ptc_optimize(self, line: str, cell: str | None = None) -> None:
        """Search for better instructions and tool descriptions, and judge them on held-out cases.

        It needs --cases and --budget. It starts from the cell's instructions, or else from those of the
        evaluation's latest version. It changes nothing of yours. With no -o, the result is `optimized`.

        Example::

            %ptc_optimize stock --cases cases.csv --budget 500000tokens -o best
        """
        from ptc_notebook.studies.planning import open_storage

        flags = parse(self.ptc_optimize, line)
        if flags.cases is None:
            raise ConfigError("There are no cases. Pass --cases, with a variable or a file.", code="no-cases")
        options = self._options("ptc_optimize", flags, cell)
        if "instructions" not in options:
            versions = open_storage(flags.name, flags.folder, options["keep"]).versions()
            options["instructions"] = versions[-1].instructions if versions else None
        own = {
            "reflection_model": flags.reflection_model and self.bench.model(flags.reflection_model),
            "tune": flags.tune and names(flags.tune),
            **{name: getattr(flags, name) for name in ("name", "held_out", "seed")},
        }
        result = ptc.optimize(**_given(options | own))
        self.bench.report = result.report
        self._display(result, flags.output, "optimized")

    def _options(self, magic: str, flags: argparse.Namespace, cell: str | None) -> dict[str, Any]:
        bench = self.bench
        body = bench.typed(magic, cell or "")[0].lstrip("\r\n")
        notebook = {"model": bench.model(), "route": bench.settings.route, "limits": bench.settings.limits}
        given = given_options(bench, flags)
        usual = (
            {"model": bench.model_of(given["version"])} if "version" in given else notebook | bench.restored
        )
        own = {
            "cases": self._cases(magic, flags, body),
            "tools": bench.tools(flags.tools),
            "model": flags.model and bench.model(flags.model),
            "route": flags.route,
            "instructions": body if flags.cases and body.strip() else None,
            "settings": flags.settings and bench.value(flags.settings, "--settings"),
            "setup": flags.setup and bench.value(flags.setup, "--setup"),
            "keep": bench.keeps(flags),
            **{name: getattr(flags, name, None) for name in _PASSED_ON},
        }
        return _given(usual) | _given(own) | given

    def _show(
        self, study: Callable[..., ptc.Report], flags: argparse.Namespace, options: dict[str, Any], **own: Any
    ) -> None:
        try:
            report = study(**options, **own)
        except BaseException as error:
            if partial := getattr(error, "report", None):
                self.bench.report = partial
                self._display(partial, flags.output)
            raise
        self.bench.report = report
        self._display(report, flags.output)

    def _display(self, result: object, name: str | None, usual: str = "report") -> None:
        """Show a result. With no -o it takes its usual name, unless that would replace the user's own."""
        variables, ours = self.bench.shell.user_ns, self._bound_unasked.get(usual)
        if name is None and variables.get(usual, ours) is ours:
            name, self._bound_unasked[usual] = usual, result
        if name:
            variables[name] = result
        result._show() if isinstance(result, ptc.Report) else display(result)

    def _cases(self, magic: str, flags: argparse.Namespace, body: str) -> Any:
        if flags.cases is None:
            if not body.strip():
                raise ConfigError(
                    f"There are no cases. Pass --cases, or write a prompt below %%{magic}.", code="no-cases"
                )
            if magic == "ptc_eval" and not (flags.expect or flags.evidence):
                raise ConfigError(
                    "There are no cases. Pass --cases, and the cell is their instructions; or pass --expect, "
                    "and the cell is the prompt of one case.",
                    code="no-cases",
                )
            return [ptc.Case(body, flags.expect, flags.evidence)]
        if getattr(flags, "expect", None) or getattr(flags, "evidence", None):
            raise ConfigError(
                "--expect and --evidence belong to a prompt. With --cases, each case has its own.",
                code="expect-with-cases",
            )
        from ptc_notebook.studies.cases.files import SUFFIXES

        path = unquoted(flags.cases)
        return path if path.lower().endswith(SUFFIXES) else self.bench.value(flags.cases, "--cases")

    def _arms(self, words: list[str] | None) -> Any:
        given = names(words) if words else ["direct", "local"]
        return self.bench.value(given[0], "--arms") if len(given) == 1 and given[0] not in ROUTES else given


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _allow_empty_body(lines: list[str]) -> list[str]:
    """Turn a cell magic with no body, which IPython refuses, into a line magic."""
    is_bare = len(lines) == 1 and re.match(r"\s*%%ptc_(compare|eval|optimize)(?!\S)", lines[0])
    return [lines[0][1:]] if is_bare else lines
