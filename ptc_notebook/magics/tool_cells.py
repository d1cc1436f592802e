"""Define `%%ptc_tool`, which makes tools, and `%ptc_tools`, which lists, adds and removes them."""

from __future__ import annotations

import argparse
import ast
import linecache
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, argument_group, magic_arguments
from IPython.display import display

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import names, parse, unquoted
from ptc_notebook.magics.workbench import BenchMagics
from ptc_notebook.record.errors import ConfigError, ShortError

if TYPE_CHECKING:
    from ptc_notebook.tools.options import ToolOptions

CALLERS = {"programmatic": ["programmatic"], "direct": ["direct"], "both": ["direct", "programmatic"]}


@magics_class
class ToolMagics(BenchMagics):
    @magic_arguments()
    @argument(
        "--callers",
        choices=CALLERS,
        help="Who may call them. By default programmatic; with --writes or --approve, direct.",
    )
    @argument("--reads", action="store_true", help="They change nothing, so they may run again unasked.")
    @argument(
        "--writes", action="store_true", help="They have side effects, which a run never repeats unasked."
    )
    @argument("--approve", action="store_true", help="Each call waits for your approval. Implies --writes.")
    @argument(
        "--volatile",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="Fields of their results that differ from call to call, such as items[].fetched_at.",
    )
    @argument("--timeout", type=float, metavar="SECONDS", help="How long a caller waits for a result.")
    @argument(
        "--concurrency", type=int, metavar="N", help="How many calls of each may run at once, on threads."
    )
    @argument(
        "--namespace", type=unquoted, metavar="NAME", help="Programs call them as tools.NAME__function."
    )
    @argument("--defer", action="store_true", help="Keep them out of the prompt until the model searches.")
    @no_var_expand
    @cell_magic
    def ptc_tool(self, line: str, cell: str) -> None:
        """Run the cell as Python, and make a tool of each function whose name does not start with `_`.

        Schemas come from annotations, and descriptions from docstrings. Options given to a function's
        own `@ptc.tool(...)` override the cell's. Running the cell again replaces its tools.

        Example::

            %%ptc_tool --timeout 5
            def get_inventory(sku: str) -> Stock:
                "Units on hand for one SKU."
                return Stock(sku=sku, available_units=shelves[sku])
        """
        from ptc_notebook.tools.tracebacks import label_files_with
        from ptc_notebook.views.tool_card import tool_card

        options = _options(parse(self.ptc_tool, line))
        shell, namespace = self.bench.shell, self.bench.shell.user_ns
        body, cell_id = self.bench.typed("ptc_tool", cell)
        label_files_with(lambda filename: _cell_label(shell, filename))
        earlier = {name: value for name, value in namespace.items() if isinstance(value, ptc.Tool)}
        try:
            source, module = _execute(shell, body)
            tools = dict(_tools_defined(module, namespace, options))
            if not tools:
                raise ConfigError(
                    "The cell ran, but defines no tool. Add a `def` whose name does not start with `_`.",
                    code="no-tools",
                )
            _note_source(tools, module)
            shaped = {tool: self.bench.with_learned_shape(tool) for tool in tools.values()}
            tools = {name: shaped[tool] for name, tool in tools.items()}
            removed = self.bench.add_tools(tools.values(), source, cell_id)
        except BaseException:
            namespace.update(earlier)
            raise
        namespace.update(tools)
        display(tool_card(list(dict.fromkeys(tools.values())), removed))

    @magic_arguments()
    @argument("names", nargs="*", metavar="NAME", help="Show only these tools or namespaces.")
    @argument(
        "--remove", nargs="+", action="extend", metavar="NAME", help="Stop offering these to the model."
    )
    @argument("--clear", action="store_true", help="Remove every tool.")
    @argument(
        "--add",
        nargs="+",
        metavar="SOURCE",
        help="Add the tools of a variable, an expression or a file, as ptc.tools_from does.",
    )
    @argument_group("With --add; PATTERN is a name or a glob")
    @argument("--include", nargs="+", metavar="PATTERN", help="Add only these.")
    @argument("--exclude", nargs="+", metavar="PATTERN", help="Leave these out.")
    @argument("--reads", nargs="+", metavar="PATTERN", help="These change nothing.")
    @argument("--writes", nargs="+", metavar="PATTERN", help="These have side effects.")
    @argument("--approve", action="store_true", help="Each call of a write waits for your approval.")
    @argument("--callers", choices=CALLERS, help="Who may call them.")
    @argument("--namespace", type=unquoted, metavar="NAME", help="Programs call them as tools.NAME__tool.")
    @argument("--timeout", type=float, metavar="SECONDS", help="How long a caller waits for a result.")
    @argument("--defer", action="store_true", help="Keep them out of the prompt until the model searches.")
    @argument("--big-integers", action="store_true", help="Pass integers beyond 2^53 as strings.")
    @argument("--base-url", type=unquoted, metavar="URL", help="The address of an OpenAPI server.")
    @argument("--headers", metavar="VAR", help="A variable with a dict of HTTP headers.")
    @no_var_expand
    @line_magic
    def ptc_tools(self, line: str) -> None:
        """List, add or remove tools. The list has their sources, declarations and size in the prompt.

        Examples::

            %ptc_tools

            %ptc_tools --add shop --reads get_* list_* --writes refund

            %ptc_tools --add openapi.yaml --base-url http://localhost:8000

            %ptc_tools --remove get_demand
        """
        from ptc_notebook.views.tool_card import tool_card

        bench, flags = self.bench, parse(self.ptc_tools, line)
        options = self._import_options(flags)
        if options and not flags.add:
            raise ConfigError(
                "ptc_tools: those flags go with --add SOURCE. To change tools, add their source again.",
                code="bad-flags",
            )
        # Read first, so that a source which fails leaves the tools as they were.
        source = " ".join(flags.add or ())
        added = ptc.tools_from(self._source(source), **options) if source else []
        unwanted = bench.tools(None if flags.clear else flags.remove or [])
        removed = [name for tool in unwanted if bench.registered.pop(name := tool.spec.full_name, None)]
        if bench.shapes:
            bench.shapes.forget(removed)
        if source:
            added = list(map(bench.with_learned_shape, added))
            # The source stands in for a cell, so that adding it again replaces its tools.
            removed += self._add(added, f"added:{source}:{flags.namespace}")
        display(tool_card(added if source and not flags.names else bench.tools(flags.names or None), removed))

    def _source(self, text: str) -> Any:
        name = unquoted(text)
        is_file = name != text or name.lower().endswith((".json", ".jsonc", ".yaml", ".yml")) or "://" in name
        return name if is_file else self.bench.value(text, "--add")

    def _import_options(self, flags: argparse.Namespace) -> dict[str, Any]:
        options = {
            **{key: names(getattr(flags, key) or []) for key in ("include", "exclude", "reads", "writes")},
            "needs_approval": flags.approve,
            "allowed_callers": CALLERS.get(flags.callers),
            "namespace": flags.namespace,
            "defer_loading": flags.defer,
            "big_integers": flags.big_integers and "string",
            "base_url": flags.base_url,
            "headers": flags.headers and self.bench.value(flags.headers, "--headers"),
        }
        given = {key: value for key, value in options.items() if value}
        return given if flags.timeout is None else given | {"timeout": flags.timeout}

    def _add(self, tools: list[ptc.Tool], cell_id: str) -> list[str]:
        """A source names its own tools, so one of them must not quietly take the place of another's."""
        for tool in tools:
            held = self.bench.registered.get(name := tool.spec.full_name)
            if held and held.cell_id != cell_id:
                raise ConfigError(
                    f"There is already a tool {name}, from elsewhere. Add --namespace NAME to keep both, "
                    f"or --remove {name} to replace it.",
                    code="tool-name-taken",
                )
        return self.bench.add_tools(tools, cell_id=cell_id)


def _options(flags: argparse.Namespace) -> ToolOptions:
    writes = flags.writes or flags.approve
    if flags.reads and writes:
        raise ConfigError(
            "ptc_tool: --reads cannot go with --writes or --approve. Put the writes in a cell of their own.",
            code="conflicting-flags",
        )
    callers = flags.callers or ("direct" if writes else "programmatic")
    options: Any = {
        "allowed_callers": CALLERS[callers],
        "writes": False if flags.reads else writes or None,
        "volatile": names(flags.volatile or []) or None,
        "needs_approval": flags.approve or None,
        "timeout": flags.timeout,
        "concurrency": flags.concurrency,
        "namespace": flags.namespace,
        "defer_loading": flags.defer or None,
    }
    given: ToolOptions = options
    return given


def _execute(shell: InteractiveShell, body: str) -> tuple[str, ast.Module]:
    """Run `body` so that its line numbers are those of the cell, and `inspect.getsource` finds it."""
    source = shell.transform_cell(body)
    # IPython has dropped the blank lines at the top, and the magic's own line counts too.
    padded = "\n" * (1 + body[: len(body) - len(body.lstrip())].count("\n")) + source
    filename = shell.compile.cache(padded, shell.displayhook.prompt_count, raw_code=padded)
    try:
        module: Any = shell.compile.ast_parse(padded, filename=filename)
        code = shell.compile(module, filename, "exec")
    except SyntaxError as error:
        # IPython would show a SyntaxError under every frame that leads to this one.
        fix = " Await it in a cell of its own." if error.msg == "'await' outside function" else ""
        line = linecache.getline(filename, error.lineno or 0).strip()
        raise ConfigError(
            f"SyntaxError on line {error.lineno}: {error.msg}.{fix}\n    {line}", code="syntax-error"
        ) from error
    try:
        exec(code, shell.user_global_ns, shell.user_ns)
    except Exception as error:
        if not isinstance(error, ShortError | SyntaxError):
            # Without the frames that lead from IPython through this magic to the user's line.
            frames = error.__traceback__ and error.__traceback__.tb_next
            lines = shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0)
            vars(error)["_render_traceback_"] = lines.copy
        raise
    return source, module


def _note_source(tools: dict[str, ptc.Tool], module: ast.Module) -> None:
    """The cell's other statements can change what a tool returns, as when they fill a table that it reads."""
    from ptc_notebook.tools.source.cell import statements_of

    others = statements_of(statement for statement in module.body if _bound_by(statement) not in tools)
    for tool in tools.values():
        tool.cell = (*(tool.cell or ()), *others)


def _bound_by(statement: ast.stmt) -> str | None:
    """Return the name that a `def`, or the assignment of a call's result, bind."""
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call()):
            return name
    return None


def _tools_defined(
    module: ast.Module, namespace: dict[str, Any], options: ToolOptions
) -> Iterator[tuple[str, ptc.Tool]]:
    """Each public `def` is a tool, and so is each that a call makes, as in `shell = ptc.shell_tool(run)`."""
    from ptc_notebook.tools.kinds import BuiltInTool, CustomTool

    # As a tool of its own, `run` would be a way round the approval that `shell` asks for.
    handlers = [tool.handler for tool in namespace.values() if isinstance(tool, CustomTool | BuiltInTool)]
    for statement in module.body:
        name = _bound_by(statement)
        if name is None or name.startswith("_"):
            continue
        value = namespace.get(name)
        is_def = not isinstance(statement, ast.Assign)
        if is_def and any(value is handler for handler in handlers):
            continue
        if isinstance(value, ptc.Tool):
            yield name, value.with_defaults(**options)
        elif is_def and callable(value):
            yield name, ptc.Tool(value, **options)


def _cell_label(shell: InteractiveShell, filename: str) -> str:
    if hasattr(shell.compile, "format_code_name"):
        return " ".join(shell.compile.format_code_name(filename) or ())
    number = re.match(r"<ipython-input-(\d+)-", filename)  # IPython 7 puts the number in the name.
    return f"Cell In[{number[1]}]" if number else ""
