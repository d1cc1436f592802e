"""Build the parts that every exported notebook has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as markdown

from ptc_notebook.integrations.export import literals
from ptc_notebook.integrations.export.bundle import Bundle
from ptc_notebook.integrations.export.imports import import_lines
from ptc_notebook.integrations.export.job import ExportJob
from ptc_notebook.integrations.export.rewriting import PACKAGE
from ptc_notebook.record.setup import identifier
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool

_LOAD = """\
{constant} = {text}

with tempfile.TemporaryDirectory() as folder:
    path = pathlib.Path(folder, "saved.json")
    path.write_text({constant}, encoding="utf-8")
    {variable} = ptc.load(path)"""


def written(title: str, *cells: Any) -> str:
    opening = [
        markdown(f"# {title}\n\nEvery cell runs with no key. No model is asked, and no tool is called."),
        code("%load_ext ptc_notebook\nimport pathlib\nimport tempfile\n\nimport ptc_notebook as ptc"),
    ]
    for number, cell in enumerate([*opening, *cells], 1):
        cell.id = f"cell-{number}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    book = nbformat.v4.new_notebook(cells=[*opening, *cells], metadata={"kernelspec": kernel})
    return str(nbformat.writes(book)) + "\n"


def loading(constant: str, variable: str, saved: str) -> Any:
    """Return a folded cell that holds a saved file, and loads it into `variable`."""
    source = _LOAD.format(constant=constant, variable=variable, text=literals.json_text(saved))
    return code(source, metadata={"jupyter": {"source_hidden": True}})


def tool_section(job: ExportJob) -> list[Any]:
    """Return the cells that define the tools again, after what the user must do first."""
    if not (sources := list(_tool_cells(job))):
        return []
    notes = [markdown("Before you run the tools:\n\n" + fenced("\n".join(job.notes), "text"))]
    return [markdown("## The tools"), *(notes if job.notes else ()), *map(code, sources)]


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _tool_cells(job: ExportJob) -> Iterator[str]:
    """Yield a cell with the source of the tools, and a cell that registers them."""
    bundle = job.bundle({"ptc": PACKAGE}, standalone=False)
    lines = [_registration(tool, bundle, job) for tool in job.tools.values()]
    source = bundle.finish()
    job.notes += bundle.notes
    job.note_withheld()
    if source or bundle.imports:
        yield f"{import_lines(bundle.imports)}\n\n\n{source}".strip()
    if any(lines):
        yield "%%ptc_tool --callers direct\n" + "\n".join(filter(None, lines))


def _registration(tool: Tool, bundle: Bundle, job: ExportJob) -> str | None:
    """Return the line that makes a tool again, or None if its function could not be carried."""
    spec = tool.spec
    function = None if spec.kind == "hosted" else bundle.function_of(tool)
    if function and function.startswith("NotCarried("):
        return None
    options = {
        name: bundle.reference(value, f"the {name} of {spec.full_name}")
        for name, value in tool.options.items()
    }
    variable = "tool_" + identifier(spec.full_name).replace("$", "_")
    if function is None:
        definition = job.secrets.hide_in(spec.definition)
        return f"{variable} = {literals.call('ptc.hosted_tool', definition, **options)}"
    if isinstance(tool, ImportedTool):  # Its return annotation must stay unenforced.
        return f"{variable} = {literals.call(f'ptc.tools_from([{function}])[0].with_options', **options)}"
    maker = "ptc.tool" if spec.kind == "function" else f"ptc.{spec.kind}_tool"
    return f"{variable} = {literals.call(maker, function, **(spec.definition or {}), **options)}"
