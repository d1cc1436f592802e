import shlex

import pytest

from ptc_notebook.integrations.connectors.mcp.servers import close_all
from ptc_notebook.magics.workbench import Workbench
from tests.support.mcp_servers import PATIENCE, WAREHOUSE

TOOL = "%%ptc_tool\ndef units(sku: str):\n    made.append(sku)\n    return {'lamp': 3, 'dock': 22}[sku]"


@pytest.fixture
def first(notebook):
    notebook.run("made = []")
    notebook.run(TOOL)
    notebook.run("%%ptc_js -o first\ntext(await tools.units({sku: 'dock'}))")


def test_the_cell_that_edit_writes_replays_and_live_runs_only_what_is_new(notebook, first, monkeypatch):
    written = []
    monkeypatch.setattr(notebook.shell, "set_next_input", written.append)
    notebook.run("%ptc_edit")
    edited = written[0] + " \ntext(await tools.units({sku: 'lamp'}))"
    assert "was not recorded" in str(notebook.attempt(edited).error)
    notebook.run(edited.replace("first", "first --live -o live"))
    assert notebook["live.output, made"] == ("22\n3", ["dock", "lamp"])


@pytest.mark.parametrize("line", ["%ptc_diff first second", "%ptc_diff first", "%ptc_diff"])
def test_diff_goes_from_the_earlier_run_to_the_later(notebook, first, line):
    notebook.run("%%ptc_js -o second\ntext(await tools.units({sku: 'lamp'}))")
    assert "Output:\n- 22\n+ 3" in notebook.run(line).text


def test_diff_of_one_replay_is_against_the_latest_run(notebook, first):
    notebook.run("%%ptc_js --replay -o again\ntext(1)")
    assert "Output:\n- 22\n+ 1" in notebook.run("%ptc_diff again").text


def test_diff_needs_two_runs(notebook, first):
    assert "not two runs" in str(notebook.attempt("%ptc_diff").error)


def test_a_terminal_shows_the_run_in_place_of_the_inspector(notebook, first):
    assert notebook.run("%ptc_inspect").text == notebook["repr(first)"]


def test_a_diff_calls_each_run_by_its_name(notebook):
    notebook.run("%%ptc_js -o first\ntext(1)")
    notebook.run("%%ptc_js -o second\ntext(2)")
    html = notebook.run("%ptc_diff second first").displayed[0]["text/html"]
    assert "− second" in html
    assert "+ first" in html


def test_an_export_says_that_it_passed_over_a_replay(notebook):
    notebook.run("%%ptc_js -o faulty\ntext(1)")
    notebook.run("%%ptc_js --replay faulty -o fixed\ntext(2)")
    assert "This is of faulty" in notebook.run("%ptc_export test_one.py").printed
    assert "This is of" not in notebook.run("%ptc_export test_two.py --run fixed").printed


def test_diff_of_the_latest_run_is_against_its_latest_replay(notebook, first):
    assert "no replay of it" in str(notebook.attempt("%ptc_diff first").error)
    notebook.run("%%ptc_js --replay first\ntext(1)")
    notebook.run("%%ptc_js --replay first\ntext(2)")
    assert "Output:\n- 22\n+ 2" in notebook.run("%ptc_diff first").text


def test_check_runs_the_latest_run_against_the_tools_as_they_are_now(notebook, first):
    assert notebook.run("%ptc_check").text.startswith("Check passed")
    notebook.run(TOOL.replace("sku", "code"))
    assert "is refused" in notebook.run("%ptc_check first -o result").text
    assert notebook["result.ok"] is False


@pytest.mark.parametrize(
    "line", ["%ptc_learn", "%ptc_learn seen", "%ptc_learn [seen]", "%ptc_learn seen.json"]
)
def test_learn_gives_the_registered_tools_their_shapes(notebook, line):
    notebook.run("%%ptc_tool\ndef stock(sku: str) -> dict:\n    return {'on_hand': 3}\ndef idle(): ...")
    notebook.run("%%ptc_js -o seen\ntext(await tools.stock({sku: 'dock'}))")
    notebook.run("seen.save('seen.json')")
    shown = notebook.run(line).text
    assert "- stock(args: { sku: string }): Promise<Record<string, any>>;" in shown
    assert "+ stock(args: { sku: string }): Promise<{ on_hand: number }>;" in shown
    assert "No result shows the shape of `idle`" in shown
    assert "on_hand" in notebook.run("%ptc_tools stock").text
    assert "on_hand" in notebook["stock.output_schema"]["properties"]


LOOSE = "%%ptc_tool\ndef stock(sku: str) -> dict:\n    return {'on_hand': 3}"
CALL = "%%ptc_js\ntext(await tools.stock({sku: 'dock'}))"


def fields(notebook):
    assert notebook["stock"] is Workbench.of(notebook.shell).tools()[0]
    return list(notebook["stock.output_schema"].get("properties", ()))


@pytest.fixture
def learned(notebook):
    for cell in LOOSE, CALL, "%ptc_learn":
        notebook.run(cell)
    return notebook["stock.spec"]


def test_a_learned_shape_survives_its_cell_while_the_results_fit(notebook, learned):
    assert "on_hand" in notebook.run(LOOSE).text
    assert notebook["stock.spec"] == learned
    notebook.run(LOOSE.replace("3", "2.5, 'more': 1"))
    assert "dropped" not in notebook.run(CALL).printed
    assert fields(notebook) == ["on_hand"]


@pytest.mark.parametrize(
    "call",
    [
        CALL,
        "seen = ptc.execute('await tools.stock({sku: `a`})', tools=[stock])",
        "model = Script(Script.program('await tools.stock({sku: `a`})'), 'Done.')\n"
        "report = ptc.evaluate([ptc.Case('Go.', expect='Done')], tools=[stock], model=model)",
    ],
)
def test_a_learned_shape_goes_once_an_edited_tool_misfits_it(notebook, learned, call):
    notebook.run(edited := LOOSE.replace("on_hand", "units"))
    assert "stock no longer fits its learned shape" in notebook.run(call).printed
    assert fields(notebook) == []
    notebook.run(edited)
    assert fields(notebook) == []


def test_a_declared_shape_or_removing_the_tool_ends_a_learned_one(notebook, learned):
    notebook.run(LOOSE.replace("-> dict", "-> dict[str, int]"))
    assert fields(notebook) == []
    for cell in LOOSE, "%ptc_learn", "%ptc_tools --remove stock", LOOSE:
        notebook.run(cell)
    assert fields(notebook) == []


def test_a_learned_shape_survives_adding_its_server_again(notebook):
    line = f"%ptc_mcp --callers both --connect-timeout {PATIENCE} {shlex.join(WAREHOUSE)}"
    try:
        assert "orders" not in notebook.run(line).text
        for cell in "%%ptc_js\ntext(await tools.server_facts())", "%ptc_learn":
            notebook.run(cell)
        assert "orders" in notebook.run(line).text
        assert '"orders":[]' in notebook.run("%%ptc_js\ntext(await tools.server_facts())").text
    finally:
        close_all()
