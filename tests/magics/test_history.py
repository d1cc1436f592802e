"""What the magics keep, and how they find it again."""

import html
import re

import pytest

import ptc_notebook as ptc
from tests.support.server import error

TOOL = "%%ptc_tool --approve --callers programmatic\ndef pay(cents: int): paid.append(cents)"
FIVE = "%%ptc_js -o held\nawait Promise.all([1, 2, 3, 4, 5].map((cents) => tools.pay({cents})))"


def restart(notebook):
    """A new kernel has no runs, tools or variables."""
    notebook.run("%reset -f")
    del notebook.shell.meta["ptc_notebook"]
    notebook.run("%reload_ext ptc_notebook\npaid = []")
    notebook.run(TOOL)


def test_the_magics_keep_their_runs_unless_told_not_to(notebook):
    notebook.run("%%ptc_js -o kept\ntext('one')")
    notebook.run("%%ptc_js --no-keep\ntext('two')")
    notebook.run("%config PTC.keep = False")
    notebook.run("%%ptc_js\ntext('three')")
    assert notebook.run("%ptc_history").text == "1 kept run in this folder\n  0  completed    text('one')"
    assert "again" in notebook.run(f"%%ptc_js --replay {notebook['kept.id']}\ntext('again')").text


@pytest.mark.parametrize("named", ["", "held.json"])
def test_after_a_restart_the_calls_that_still_wait_are_offered(notebook, named):
    restart(notebook)
    notebook.attempt(FIVE)
    notebook.run("held.save('held.json'); held.resume({held.pending[0].id: True})")
    restart(notebook)
    assert isinstance(notebook.attempt(f"%ptc_resume {named} --approve").error, ptc.ConfigError)
    offered = notebook.attempt(f"%ptc_resume {named}").error.run
    assert ([call.arguments["cents"] for call in offered.pending], notebook["paid"]) == ([2, 3, 4, 5], [])
    notebook.run(f"%ptc_resume {offered.id} --approve")
    assert notebook["paid"] == [2, 3, 4, 5]


@pytest.mark.parametrize("flag", ["--clear", "--forget {}"])
def test_erasing_leaves_no_content_and_keeps_the_claims(notebook, ptc_home, flag):
    restart(notebook)
    notebook.attempt("%%ptc_js -o held\nawait tools.pay({cents: 987654321})")
    notebook.run("import shutil; held.save('held.json'); shutil.copy('held.json', 'copy.json')")
    notebook.run("%ptc_resume held --approve")
    assert "Erased 2 kept runs" in notebook.run(f"%ptc_history {flag.format(notebook['held.id'])}").printed
    assert notebook.run("%ptc_history").text == "No kept runs in this folder"
    assert not any(b"987654321" in path.read_bytes() for path in ptc_home.rglob("*") if path.is_file())
    assert "already been resumed" in str(notebook.attempt("%ptc_resume copy.json --approve").error)


@pytest.mark.parametrize(("flag", "setting"), [("", "%config PTC.model = model"), ("--model model", "")])
def test_a_resume_sends_the_corrected_key(notebook, server, flag, setting):
    server.will(error(401), "Done.")
    define = f"model = ptc.OpenAIModel('m', base_url={server.url!r}, api_key='%s')\n"
    notebook.run(define % "wrong" + setting)
    notebook.attempt(f"%%ptc_run --route direct {flag}\nHello.")
    notebook.run(define % "right" + setting)
    assert "Done." in notebook.run("%ptc_resume").text
    assert [headers["authorization"] for headers in server.headers] == ["Bearer wrong", "Bearer right"]


def test_the_flags_for_a_typed_answer_a_budget_and_inputs(notebook):
    notebook.run("model, count = Script('[1, 2]'), 21")
    notebook.run("%%ptc_run -o run --route direct --model model --output-type list[int] --budget 9tokens\n?")
    assert notebook["run.value, run.record.setup.budget"] == ([1, 2], {"total_tokens": 9})
    notebook.run("%%ptc_js -o run --inputs count\ntext(inputs.count * 2)")
    assert notebook["run.output"] == "42"


def test_the_advice_on_a_write_that_may_have_happened_does_not_repeat_it(notebook):
    restart(notebook)
    notebook.run(TOOL.replace("--approve", "--writes") + "; raise KeyboardInterrupt")
    notebook.attempt("%%ptc_js -o cut\nawait tools.pay({cents: 5})")
    advice = str(notebook.attempt("%ptc_resume").error)
    notebook.run(advice.partition("skip it: run ")[2].partition(". ")[0])
    assert notebook["cut.status, paid"] == ("completed", [5])


@pytest.mark.parametrize("first", ["", "--no-keep"])
def test_a_resume_a_continuation_and_a_replay_are_kept_only_if_their_parent_is(notebook, first):
    restart(notebook)
    notebook.run("import ptc_notebook as ptc; S = ptc.ScriptedModel")
    notebook.run("paying, talking = S(S.program('await tools.pay({cents: 1})'), 'Paid.'), S('Yes.')")
    notebook.attempt(f"%%ptc_run --model paying {first}\nPay.")
    notebook.run("%ptc_resume --approve -o done")
    notebook.run("%%ptc_run --model talking --after done\nReally?")
    notebook.run("%%ptc_js --replay done\ntext(1)")
    assert len(ptc.history()) == (0 if first else 3)


@pytest.mark.parametrize("between", ["", "restart", "--no-keep"])
@pytest.mark.parametrize("edit", ["", "// Edited.\n"])
def test_a_cell_that_is_run_again_holds_the_writes_of_its_unfinished_run(notebook, between, edit):
    restart(notebook)
    notebook.run("%%ptc_tool --writes --callers programmatic\ndef note(n: int): paid.append(n)")
    note = notebook["note"]
    header, code = (
        f"%%ptc_js {between.removeprefix('restart')}\n",
        "await tools.note({n: 7}); await tools.pay({cents: 1})",
    )
    notebook.attempt(header + code, cell_id="one")
    if between == "restart":
        restart(notebook)
        notebook.shell.meta["ptc_notebook"].add_tools([note])
    made = list(notebook["paid"])
    again = notebook.attempt(header + edit + code, cell_id="one").error.run
    assert ([(call.tool, call.reason) for call in again.pending], notebook["paid"]) == (
        [("note", "repeat")],
        made,
    )
    notebook.run(f"{header}await tools.note({{n: 7}})", cell_id="another")
    assert notebook["paid"] == [*made, 7]


def test_the_limit_and_the_hint_that_lifts_it(notebook):
    for number in range(3):
        notebook.run(f"%%ptc_js\ntext({number})")
    cell = notebook.run("%ptc_history --limit 1 --search 'text('")
    hint = html.unescape(re.search(">(%ptc_history [^<]*)<", cell.displayed[0]["text/html"])[1])
    assert [len(shown.text.splitlines()) for shown in (cell, notebook.run(hint))] == [2, 4]
