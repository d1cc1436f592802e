"""`%%ptc_eval`, as a user runs it: the same cell again after each edit."""

import html
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.studies.shop import serve

START = """%load_ext ptc_notebook
import ptc_notebook as ptc
model = ptc.OpenAIModel("m", base_url="URL")
%config PTC.model = model
cases = [ptc.Case(f"item {n}", 1000 + n) for n in (1, 2)]
FLOOR = 1000
def units_of(item):
    return FLOOR + item"""
TOOL = '''%%ptc_tool
def get_stock(item: int) -> dict:
    """Units on hand."""
    with open("calls.log", "a") as log:
        log.write("x")
    return {"units": units_of(item)}'''
EVAL = "%%ptc_eval stock --cases cases\nQuote the figures."
# Each edit, with the requests and the tool calls that evaluating it must take.
# A check makes each read once, and twice if it differs.
STEPS = [
    (TOOL, (4, 2)),
    ("pass", (0, 2)),
    ('cases = [ptc.Case(f"item {n}", "There are") for n in (1, 2)]', (0, 2)),
    ('cases.append(ptc.Case("item 3", 1003))', (2, 3)),
    (TOOL.replace("Units on hand.", "The units in stock."), (6, 6)),
    (TOOL.replace("units_of(item)", "int(units_of(item))"), (6, 6)),
    (TOOL.replace("    return", "    # A comment changes nothing.\n    return"), (0, 3)),
    ("def units_of(item):\n    return item + FLOOR", (0, 3)),
    ("FLOOR = 2000", (6, 9)),
    ("FLOOR = 1000", (0, 6)),
]


@pytest.fixture
def shop(notebook, server):
    serve(server)
    notebook.run(START.replace("URL", server.url))
    notebook.run(TOOL)
    return notebook


def test_each_edit_pays_for_what_it_changed_before_and_after_a_restart(server, tmp_path):
    def kernel(steps, set_up):
        cells = [START.replace("URL", server.url), *set_up]
        book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        client = NotebookClient(book, timeout=300, resources={"metadata": {"path": tmp_path}})
        with client.setup_kernel():
            for index, cell in enumerate(book.cells):
                client.execute_cell(cell, index)
            for edit, paid in steps:
                server.requests.clear()
                (tmp_path / "calls.log").write_text("")
                for source in (edit, EVAL):
                    book.cells.append(nbformat.v4.new_code_cell(source))
                    client.execute_cell(book.cells[-1], len(book.cells) - 1)
                assert (len(server.requests), len((tmp_path / "calls.log").read_text())) == paid, edit
        return book.cells[-1].outputs[-1].data["text/plain"]

    serve(server)
    assert kernel(STEPS, []).startswith("stock v4 against v5")
    after_restart = [
        *((edit, (0, calls)) for (edit, _), calls in zip(STEPS, [2, 2, 2, 3, 3, 3, 3, 3, 6, 6], strict=True)),
        ('cases.append(ptc.Case("item 4", 1004))', (2, 7)),
        (TOOL.replace("Units on hand.", "Stock."), (8, 8)),
        ("FLOOR = 3000", (8, 12)),
    ]
    assert kernel(after_restart, [TOOL]).startswith("stock v7 against v6")


def test_the_report_is_bound_unless_the_name_is_taken_and_every_hint_runs(shop):
    shop.run(EVAL)
    shop.run("%%ptc_eval stock --cases cases")
    assert shop["report.version"] == 2
    shop.run("report = 'mine'")
    page = shop.run(EVAL).displayed[-1]["text/html"]
    assert shop["report"] == "mine"
    hints = {html.unescape(hint) for hint in re.findall(r">(%ptc_[^<]+)</code>", page)}
    assert len(hints) == 4
    for hint in hints:
        shop.run(hint)


def test_with_keep_off_the_versions_stay_in_memory(shop, ptc_home):
    shop.run("%config PTC.keep = False")
    shop.run(EVAL)
    shop.run("second = ptc.evaluate(cases, 'stock', model=model, route='direct')")
    assert shop["second.version"] == 2 and shop["len(ptc.history())"] == 0


def test_a_budget_in_tokens(shop, server):
    assert (
        "The budget for total tokens is spent" in shop.run("%ptc_eval --cases cases --budget 100tokens").text
    )
    assert len(server.requests) == 2


def test_a_comparison_with_no_output_is_the_latest_report_and_in_the_history(shop, server):
    for _ in range(2):
        shop.run("%%ptc_compare --expect 1001\nitem 1")
    assert len(server.requests) == 8 and shop["len(ptc.history())"] == 4
    shop.run('%ptc_inspect report.run(1, "local")')


def test_instructions_with_no_cases_are_not_taken_for_a_prompt(shop, server):
    assert "Pass --cases" in str(shop.attempt("%%ptc_eval\nQuote the figures.").error) and not server.requests
