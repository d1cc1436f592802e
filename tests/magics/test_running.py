import gc
import subprocess
import sys
import weakref

import pytest

import ptc_notebook as ptc

SET_UP = """\
called = []
program = Script.program('text(await tools.get_units({ sku: "dock" }))')
script = Script(program, lambda seen: f"{seen[-1]} units")
%config PTC.model = script"""
TOOLS = """\
%%ptc_tool
def get_units(sku: str) -> int:
    called.append(sku)
    return len(sku)

def stop():
    raise KeyboardInterrupt"""


@pytest.fixture
def shop(notebook):
    notebook.run(SET_UP)
    notebook.run(TOOLS)
    return notebook


def test_a_run_is_shown_once_and_bound(shop):
    cell = shop.run("%%ptc_run -o first\nHow many?\n")
    assert shop["first.answer"] == "4 units"
    assert [set(data) for data in cell.displayed] == [{"text/plain", "text/html"}]
    assert cell.text == repr(shop["first"])


@pytest.mark.parametrize("prompt", ["{called} $called {{called}}", ">>> 1 + 1\n... 2", "  a\n \n  b?"])
def test_a_prompt_is_sent_as_typed(shop, prompt):
    shop.run(f"%%ptc_run -o first\n{prompt}\n")
    assert shop["first.record.setup.prompt"] == prompt


def test_vars_fills_only_double_braces_and_only_once(shop):
    shop.run("place = '{{place}} east'")
    shop.run('%%ptc_run -o first --vars\n{{ place }} {place} {"a": {"b": 1}}')
    assert shop["first.record.setup.prompt"] == '{{place}} east {place} {"a": {"b": 1}}'


def test_a_magics_line_may_end_in_a_comment(shop, tmp_path):
    shop.run("%%ptc_run -o first --cassette '#1 try.json'  # Don't pay twice.\nHow many?")
    assert (tmp_path / "#1 try.json").exists()


def test_a_magic_called_from_python_takes_the_body_that_it_is_given(shop):
    shop.run("get_ipython().run_cell_magic('ptc_run', '-o first', 'From Python')")
    assert shop["first.record.setup.prompt"] == "From Python"


def test_flags_reach_the_run(shop, tmp_path):
    shop.run("brief = 'Be brief.'\nother = Script(Script.calls(('get_units', {'sku': 'a'})), 'Direct.')")
    shop.run(
        "%%ptc_run -o first --model other --route direct --tools get_units --instructions brief "
        "--tool-choice required --cassette 'my $brief.json'\nHow many?"
    )
    setup = shop["first.record.setup"]
    assert (setup.route, setup.instructions, setup.tool_choice) == ("direct", "Be brief.", "required")
    assert [tool.name for tool in setup.tools] == ["get_units"]
    assert shop["first.answer"] == "Direct."
    assert (tmp_path / "my $brief.json").exists()


def test_a_conversation_keeps_its_model_and_route_until_config_changes_them(shop):
    shop.run("other = Script('Other.')")
    shop.run("%%ptc_run -o first --model other --route direct\nOne")
    shop.run("%%ptc_run -o second --after first\nTwo")
    assert shop["second.answer, second.route"] == ("Other.", "direct")
    assert shop["second.record.items[0]['content']"] == "One"
    shop.run("%config PTC.model = Script('Changed.')")
    shop.run("%%ptc_run -o third --after\nThree")
    assert shop["third.answer, third.route, len(third.record.items)"] == ("Changed.", "direct", 6)


def test_config_takes_a_model_that_holds_a_client(notebook):
    notebook.run("import openai\nmine = ptc.OpenAIModel('m', client=openai.OpenAI(api_key='unused'))")
    notebook.run("%config PTC.model = mine\nheld = %config PTC.model")
    assert notebook["held is mine"]


def test_config_limits_apply_and_a_bad_value_changes_nothing(shop, caplog):
    shop.run("%config PTC.limits = {'max_calls': 1}\n%config PTC.limits = 5\n%config PTC.modle = 'x'")
    shop.run("%config PTC.limits = {'max_cals': 9}")
    assert "Did you mean max_calls" in caplog.text
    assert "must be a ptc.Limits" in caplog.text
    assert "Did you mean model?" in caplog.text
    cell = shop.attempt("%%ptc_js\nfor (const sku of 'ab') await tools.get_units({ sku })")
    assert "max_calls=1" in str(cell.error)


def test_a_failed_run_is_shown_and_bound_and_ends_the_cell_in_one_line(shop):
    cell = shop.attempt("%%ptc_js -o broken\n\ntext('so far');\nnull.x")
    assert isinstance(cell.error, ptc.RunError)
    assert shop["broken.output, broken.error.line"] == ("so far", 3)
    assert cell.text.startswith("failed")
    assert len(cell.printed.strip().splitlines()) == 1


def test_a_paused_run_says_how_to_go_on_in_a_terminal(shop):
    shop.run("%%ptc_tool --approve --callers programmatic\ndef pay(): called.append('paid')")
    cell = shop.attempt("%%ptc_js -o held\nawait tools.pay()")
    shop.run(str(cell.error).partition("To approve, run ")[2])
    assert shop["held.status, called"] == ("completed", ["paid"])


def test_an_interrupted_run_is_shown_and_bound(shop):
    cell = shop.attempt("%%ptc_js -o cut\nawait tools.get_units({ sku: 'a' }); await tools.stop()")
    assert type(cell.error) is KeyboardInterrupt
    assert cell.error.run is shop["cut"]
    assert [call.status for call in shop["cut.calls"]] == ["ok", "unknown"]
    assert "Traceback" not in cell.printed


def test_a_replay_runs_no_tool_unless_it_is_live(shop):
    shop.run("%%ptc_run -o first\nHow many?")
    shop.run("first.save('first.json')")
    for source in ("first", "", "first.json", "[first][0]"):
        shop.run(f"%%ptc_js -o again --replay {source}\ntext(1 + await tools.get_units({{ sku: 'dock' }}))")
        assert shop["again.output"] == "5"
    unrecorded = "text(await tools.get_units({ sku: 'new' }))"
    assert shop.attempt(f"%%ptc_js --replay first\n{unrecorded}").error.run.error.kind == "replay"
    assert shop["called"] == ["dock"]
    shop.run(f"%%ptc_js --replay first.json --live\n{unrecorded}")
    assert shop["called"] == ["dock", "new"]


def test_edit_offers_the_program_of_the_latest_run_that_is_not_a_replay(shop):
    shop.run("%%ptc_run -o first\nHow many?")
    shop.run("%%ptc_js --replay first\ntext('a replay')")
    shop.run("%ptc_edit")
    offered = shop.shell.rl_next_input
    assert offered == '%%ptc_js -o edited --replay first\ntext(await tools.get_units({ sku: "dock" }))'
    assert "Output: 4" in shop.run(offered).text


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ("%%ptc_run --modle x\nHi", "Did you mean --model?"),
        ("%%ptc_run --route cloud\nHi", "hosted"),
        ("%%ptc_run --model gpt-5.6\nHi", "OPENAI_API_KEY"),
        ("%%ptc_run --tools get_unit\nHi", "Did you mean get_units?"),
        ("%%ptc_run --vars\n{{caled}}", "Did you mean called"),
        ("%%ptc_run --instructions called\nHi", "instructions must be"),
        ("%%ptc_run --cassette 'open\nHi", "quotation"),
        ("%%ptc_run -o 2nd\nHi", "not a name"),
        ("%%ptc_run What is low?\n \n", "%ptc_run?"),
        ("%%ptc_run\n \n", "prompt is empty"),
        ("%%ptc_js --live\ntext(1)", "--replay"),
        ("%%ptc_js --replay called\ntext(1)", "not a run"),
        ("%%ptc_js --replay missing.json\ntext(1)", "missing.json"),
        ("%ptc_edit", "a run yet"),
        ("%config PTC.model = None\nget_ipython().run_cell_magic('ptc_run', '', 'Hi')", "%config PTC.model"),
    ],
)
def test_a_mistake_gets_one_line_with_the_fix(shop, source, fix):
    cell = shop.attempt(source)
    assert isinstance(cell.error, ptc.ConfigError)
    (line,) = cell.printed.strip().splitlines()
    assert fix in line
    assert shop["called"] == []


@pytest.mark.parametrize("magic", ["%%ptc_tool", "%ptc_tools", "%%ptc_run", "%%ptc_js", "%ptc_edit"])
def test_help_has_the_usage_and_an_example(notebook, magic):
    docstring = notebook.shell.object_inspect(magic)["docstring"]
    usage, _, example = docstring.partition("Example")
    assert f"%{magic.lstrip('%')} [" in usage
    assert magic in example


def test_old_runs_are_freed(shop):
    shop.run("%%ptc_js -o oldest\ntext(1)")
    oldest = weakref.ref(shop["oldest.record"])
    for _ in range(10):
        shop.run("%%ptc_js -o oldest\ntext(2)")
    gc.collect()
    assert oldest() is None


def test_loading_again_keeps_tools_and_settings(shop):
    shop.run("%reload_ext ptc_notebook")
    assert "4 units" in shop.run("%%ptc_run\nHow many?").text


def test_loading_starts_the_worker_and_imports_nothing_heavy(tmp_path):
    script = """if True:
        import sys, psutil, IPython
        IPython.InteractiveShell.instance(ipython_dir=sys.argv[1]).run_line_magic("load_ext", "ptc_notebook")
        heavy = {"openai", "scipy", "pandas", "pydantic", "ipywidgets", "py_mini_racer"}
        print(sorted(heavy & set(sys.modules)), len(psutil.Process().children()))"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout.strip() == "[] 1", done.stderr


def test_terminal_ipython_shows_the_views_as_text(tmp_path):
    cells = [
        "%load_ext ptc_notebook",
        "called = []",
        TOOLS,
        "%%ptc_js\ntext(await tools.get_units({ sku: 'dock' }))",
        "%%ptc_js --replay -o slip\ntext(tools.get_units({ sku: 'dock' }))",
        "slip.inspect()",
    ]
    script = f"for cell in {cells!r}: get_ipython().run_cell(cell)"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", script]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "get_units(args: { sku: string })" in done.stdout
    assert "Output: 4" in done.stdout
    assert done.stdout.count("Finding (missing-await") == 2
    assert "<div" not in done.stdout
    assert done.stderr == ""


def test_the_flags_of_a_conversation_reach_the_run(shop):
    shop.run("lines = ['And now?']\n%config PTC.model = Script(program, 'Four.', 'Still four.')")
    shop.run("%%ptc_run -o talk --user lines\nHow many?")
    assert shop["[turn['role'] for turn in talk.messages]"] == ["user", "assistant"] * 2
    cell = shop.run("%%ptc_run -o short --user lines --stop-after get_units\nHow many?")
    assert shop["short.status, len(short.messages)"] == ("completed", 1)
    assert "ended when `get_units` succeeded" in cell.text


def test_a_paused_cells_line_names_its_run_by_id_and_its_message_does_not(shop):
    shop.run("%%ptc_tool --approve --callers programmatic\ndef pay(n: int): called.append(n)")
    first = shop.attempt("%%ptc_js -o held\nawait tools.pay({ n: 1 })")
    assert first.error.code == "run-paused"
    assert shop["held.id"] not in str(first.error)
    shop.attempt("%%ptc_js -o held\nawait tools.pay({ n: 2 })")
    shop.run(first.printed.partition("To approve, run ")[2])
    assert shop["called"] == [1]


def test_a_run_takes_a_versions_set_up_by_variable_or_by_number(shop):
    shop.run("cases = [ptc.Case('How many?', 4)]")
    shop.run("%%ptc_eval units --cases cases --tools get_units\nBe brief.")
    for version in ("report.best", "1"):
        shop.run(f"%%ptc_run -o again --version {version}\nHow many?")
        assert shop["again.record.setup.instructions, again.answer"] == ("Be brief.", "4 units")
