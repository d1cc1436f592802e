import inspect
import json

import IPython
import pytest

import ptc_notebook as ptc
from ptc_notebook.magics.workbench import Workbench
from ptc_notebook.studies.versions.tool_source import source_of

STOCK = '''\
%%ptc_tool

from pydantic import BaseModel

class Stock(BaseModel):
    units: int

def _units(sku):
    return {"dock": 4}[sku]

def get_stock(sku: str) -> Stock:
    """Units on hand.

    >>> get_stock("dock")
    """
    return Stock(units=_units(sku))
'''


def registered(notebook):
    return Workbench.of(notebook.shell).registered


def test_each_public_function_becomes_a_tool_that_is_still_callable(notebook):
    cell = notebook.run(STOCK)
    assert list(registered(notebook)) == ["get_stock"]
    assert isinstance(notebook["get_stock"], ptc.Tool)
    assert notebook["get_stock('dock').units"] == 4
    assert "get_stock(args: { sku: string }): Promise<{ units: number }>" in cell.text


def test_the_source_of_a_tool_and_of_its_cell_is_kept(notebook):
    notebook.run(STOCK)
    assert inspect.getsource(notebook["get_stock.function"]) == STOCK[STOCK.index("def get_stock") :]
    assert "class Stock(BaseModel):" in registered(notebook)["get_stock"].source


def test_a_tool_that_raises_is_reported_with_its_line_in_the_cell(notebook):
    notebook.run(STOCK)
    cell = notebook.attempt('%%ptc_js\nawait tools.get_stock({ sku: "lamp" })')
    assert "Your cell, line 9, in _units" in cell.text
    assert "Cell In[2], line 9, in _units" in cell.displayed[0]["text/html"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"allowed_callers": ("programmatic",), "writes": False}),
        ("--writes", {"allowed_callers": ("direct",), "writes": True, "needs_approval": False}),
        ("--approve", {"allowed_callers": ("direct",), "writes": True, "needs_approval": True}),
        ("--approve --callers both", {"allowed_callers": ("direct", "programmatic")}),
        ("--namespace 'shop' --defer", {"full_name": "shop__f", "defer_loading": True}),
    ],
)
def test_flags_set_the_options_of_a_tool(notebook, flags, expected):
    notebook.run(f"%%ptc_tool {flags}\nasync def f(): ...")
    assert {name: getattr(notebook["f.spec"], name) for name in expected} == expected


def test_a_functions_own_options_win_and_the_rest_still_apply(notebook):
    notebook.run("%%ptc_tool --timeout 5 --concurrency 2\n@ptc.tool(timeout=1)\ndef f(): ...")
    assert notebook["f.options"] == {"timeout": 1, "concurrency": 2, "allowed_callers": ["programmatic"]}


def test_a_tool_made_by_a_call_is_registered(notebook):
    notebook.run("%%ptc_tool\ndouble = ptc.tool(lambda n: 2 * n, name='twice')\nsize = len('abc')")
    assert list(registered(notebook)) == ["twice"]


def test_running_a_cell_again_replaces_its_tools_and_no_others(notebook):
    notebook.run("%%ptc_tool\ndef old(): ...\ndef kept(): return 1", cell_id="a")
    notebook.run("%%ptc_tool\ndef other(): ...", cell_id="b")
    cell = notebook.run("%%ptc_tool\ndef new(): ...\ndef kept(): return 2", cell_id="a")
    assert set(registered(notebook)) == {"kept", "other", "new"}
    assert registered(notebook)["kept"].tool() == 2
    assert "Removed: old." in cell.text


@pytest.mark.parametrize("fault", ["1 / 0", "def (", "def a_b(): ...\nclash = ptc.tool(a_b, name='a-b')"])
def test_a_cell_that_fails_registers_nothing_and_keeps_the_earlier_tools(notebook, fault):
    notebook.run("%%ptc_tool\ndef f(): return 1", cell_id="a")
    assert notebook.attempt(f"%%ptc_tool\ndef f(): return 2\ndef g(): ...\n{fault}", cell_id="a").error
    assert list(registered(notebook)) == ["f"]
    assert notebook["f()"] == registered(notebook)["f"].tool() == 1


def test_an_error_in_the_cell_shows_its_line_and_none_of_ours(notebook):
    cell = notebook.attempt("%%ptc_tool\ndef f(): ...\n1 / 0")
    assert isinstance(cell.error, ZeroDivisionError)
    assert ("Cell In[2], line 3" if IPython.version_info >= (8,) else "----> 3 1 / 0") in cell.printed
    assert "tool_cells.py" not in cell.printed
    assert "run_cell_magic" not in cell.printed


def test_a_cell_with_no_tool_says_so(notebook):
    assert "defines no tool" in notebook.attempt("%%ptc_tool\ndef _hidden(): ...").printed


def test_tools_are_listed_removed_and_cleared(notebook):
    notebook.run("%%ptc_tool\ndef first(): ...\ndef second(): ...\ndef third(): ...")
    assert notebook.run("%ptc_tools").text.startswith("3 tools")
    assert "first" not in notebook.run("%ptc_tools second").text
    assert "Did you mean first?" in notebook.attempt("%ptc_tools --remove second,frist").printed
    assert len(registered(notebook)) == 3
    notebook.run("%ptc_tools --remove second")
    assert list(registered(notebook)) == ["first", "third"]
    assert notebook.run("%ptc_tools --clear").text.startswith("0 tools")


@pytest.mark.parametrize(
    ("line", "said"),
    [("def broken(:", "SyntaxError on line 3"), ("rows = await fetch()", "Await it in a cell of its own")],
)
def test_a_cell_that_does_not_compile_gets_a_short_error_with_its_line(notebook, line, said):
    message, quoted = notebook.attempt(f"%%ptc_tool\nx = 1\n{line}").printed.strip().splitlines()
    assert said in message
    assert quoted.strip() == line


def test_a_tools_source_holds_the_cells_other_statements_and_not_its_other_tools(notebook):
    def source(units="4", other="1", note=""):
        cell = f"shelves = {{'dock': {units}}}  {note}\ndef a(): return shelves\ndef b(): return {other}"
        notebook.run(f"%%ptc_tool\n{cell}", "cell")
        return source_of(notebook["a"].with_options(description="Another."))[0]

    assert source() == source(other="2") == source(note="# Counted.") != source(units="5")


SHOP = """
class Shop:
    def get_price(self, sku): return 3
    def get_stock(self, sku): return 4
    def refund(self, order): ...
    def tidy(self): ...

shop = Shop()
"""


def test_a_source_is_added_with_its_marks_and_shown_with_its_origin(notebook):
    notebook.run(SHOP)
    shown = notebook.run("%ptc_tools --add shop --reads get_* --writes refund").text
    assert "get_stock: programmatic, output not strict · from Shop object" in shown
    assert "refund: programmatic, writes," in shown
    assert "tidy: programmatic, unknown effect," in shown
    notebook.run("%%ptc_js -o run\ntext(await tools.get_stock({sku: 'dock'}))")
    assert notebook["run.output"] == "4"
    assert "Removed: get_price, get_stock" in notebook.run("%ptc_tools --add shop --exclude get_*").text


def test_a_file_or_an_expression_is_a_source(notebook, tmp_path):
    paths = {"/pets": {"get": {"operationId": "list_pets", "responses": {}}}}
    (tmp_path / "my api.json").write_text(json.dumps({"openapi": "3.1.0", "info": {}, "paths": paths}))
    notebook.run(SHOP)
    notebook.run('%ptc_tools --add "my api.json" --base-url http://127.0.0.1:9')
    notebook.run("%ptc_tools --add [shop.tidy, shop.refund] --namespace shop")
    assert list(registered(notebook)) == ["list_pets", "shop__tidy", "shop__refund"]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("--add shops", "Did you mean shop"),
        ("--add gone.yaml --clear", "gone.yaml"),
        ("--reads tidy", "go with --add"),
        ("--add Shop()", "already a tool get_price"),
    ],
)
def test_a_source_that_cannot_be_added_changes_nothing(notebook, line, says):
    notebook.run(f"{SHOP}\n%ptc_tools --add shop")
    before = dict(registered(notebook))
    assert says in str(notebook.attempt(f"%ptc_tools {line}").error)
    assert registered(notebook) == before


def test_a_cell_marks_its_reads_and_their_volatile_fields(notebook):
    notebook.run("%%ptc_tool --reads --volatile id items[].at\ndef look() -> dict: return {}")
    assert notebook["look.is_read"]
    assert notebook["look.options['volatile']"] == ["id", "items[].at"]
    assert notebook.attempt("%%ptc_tool --reads --approve\ndef f(): ...").error.code == "conflicting-flags"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("RATE = 2", "RATE = 3", ["cost source"]),
        ("'dock': 4", "'dock': 5", ["units source"]),
        ("= 7", "= 8", ["units source"]),
        ("SPARE = 1", "SPARE = 0", ["tool cell"]),
    ],
)
def test_an_edit_of_a_cell_names_only_the_tools_that_use_it(notebook, old, new, named):
    cell = (
        "%%ptc_tool\nRATE = 2\nSPARE = 1\nrows = {'dock': 4}\ndef _fill(): rows['lamp'] = 7\n_fill()\n"
        "def units(): return rows\ndef cost(): return RATE"
    )
    for text in cell, cell.replace(old, new):
        notebook.run(text, "cell")
        tools = [notebook["units"], notebook["cost"]]
        report = ptc.evaluate([ptc.Case("Go.", "Done")], tools=tools, model=ptc.ScriptedModel("Done."))
    assert list(report.versions[2].changed) == named
