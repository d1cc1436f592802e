import pytest
from IPython.core.completer import provisionalcompleter

TOOLS = "%%ptc_tool\ndef get_units(sku: str): ...\ndef get_price(sku: str): ...\ndef list_skus(): ..."


def offered(notebook, cell):
    with provisionalcompleter():
        found = notebook.shell.Completer.completions(cell, len(cell))
        return [cell[: one.start].rpartition("\n")[2] + one.text for one in found]


@pytest.mark.parametrize(
    ("line", "names"),
    [("tools.", ["get_price", "get_units", "list_skus"]), ("text(await tools.get_u", ["get_units"])],
)
def test_tab_after_tools_offers_those_that_a_program_can_call(notebook, line, names):
    pytest.importorskip("IPython", "8.6")
    notebook.run("%reload_ext ptc_notebook\ntools = []")
    notebook.run(TOOLS)
    notebook.run("%%ptc_tool --callers direct\ndef get_help(): ...")
    before = line.rpartition(".")[0]
    assert offered(notebook, f"%%ptc_js -o run\nconst a = 1;\n{line}") == [f"{before}.{n}" for n in names]


def test_a_python_cell_completes_as_python(notebook):
    notebook.run(TOOLS)
    notebook.run("tools = []")
    found = offered(notebook, "tools.")
    assert "tools.append" in found
    assert "tools.get_units" not in found
