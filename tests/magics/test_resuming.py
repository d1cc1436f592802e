import pytest

import ptc_notebook as ptc

TOOL = "%%ptc_tool --approve --callers programmatic\ndef pay(cents: int): paid.append(cents)"


@pytest.fixture
def held(notebook):
    notebook.run(
        'paid = []\nscript = Script(Script.program("await tools.pay({cents: 5}); text(1)"), "Done.")'
    )
    notebook.run("%config PTC.model = script")
    notebook.run(TOOL)
    notebook.attempt("%%ptc_run -o held\nPay.")
    notebook.run('held.save("held.json")')
    return notebook


@pytest.mark.parametrize(("flag", "paid"), [("--approve", [5]), ("--reject", [])])
def test_a_saved_run_goes_on_once_with_the_tools_and_model_of_the_notebook(held, flag, paid):
    held.run(f"%ptc_resume held.json {flag} -o done")
    for again in ("held.json", "held.json --approve", "held --approve"):
        assert "already been resumed" in str(held.attempt(f"%ptc_resume {again}").error)
    assert held["done.answer, paid"] == ("Done.", paid)


def test_with_no_decision_nothing_runs_and_the_error_says_what_does(held):
    error = held.attempt("%ptc_resume held.json").error
    assert isinstance(error, ptc.RunError)
    assert held["paid"] == []
    assert "Answer: Done." in held.run(str(error).partition("To approve, run ")[2]).text
    assert held["paid"] == [5]


def test_a_run_in_memory_keeps_its_own_tools_and_model(held):
    held.run(TOOL.replace("paid.append(cents)", "paid.append(-1)"))
    held.run("%config PTC.model = Script('Another.')")
    held.run("%ptc_resume --approve")
    assert held["held.answer, paid"] == ("Done.", [5])


def test_the_advice_for_a_paused_replay_does_not_approve_another_run(held):
    error = held.attempt("%%ptc_js --replay held --live\nawait tools.pay({cents: 7})").error
    held.run("import sys\n" + str(error).partition("To approve, run ")[2])
    assert held["paid"] == [7]


@pytest.mark.parametrize(
    ("before", "flags", "said"),
    [
        ("%ptc_tools --clear", "", "the tool pay is missing"),
        ("%config PTC.model = None", "", "Pass the model again"),
        ("pass", "--approve --reject", "not both"),
    ],
)
def test_a_mistake_is_named_at_once_and_does_not_use_up_the_run(held, before, flags, said):
    held.run(before)
    assert said in str(held.attempt(f"%ptc_resume held.json {flags}").error)
    held.run(TOOL)
    held.run("%ptc_resume held.json --approve --model script")
    assert held["paid"] == [5]


@pytest.mark.parametrize("flag", ["", "--no-keep"])
def test_a_pause_is_offered_after_another_run_has_finished(held, flag):
    paused = held.attempt(f"%%ptc_js {flag}\nawait tools.pay({{cents: 7}})").error.run
    held.run("%%ptc_js\ntext(1)")
    assert held.attempt("%ptc_resume --approve").error.code == "name-the-run"
    assert (held.attempt("%ptc_resume").error.run.id, held["paid"]) == (paused.id, [])
    held.run("%ptc_resume --approve")
    assert (held.attempt("%ptc_resume").error.run.id, held["paid"]) == (held["held.id"], [7])


def test_a_decision_touches_only_the_calls_that_it_names(held):
    held.attempt("%%ptc_js -o four\nawait Promise.all([1, 2, 3, 4].map((cents) => tools.pay({cents})))")
    for flags, code in [("--approve 9", "not-pending"), ("--approve 1 --reject 1", "conflicting-flags")]:
        assert held.attempt(f"%ptc_resume four {flags}").error.code == code
    held.attempt("%ptc_resume four --approve 1 3 --reject 2")
    assert held["[call.status for call in four.calls], paid"] == (["ok", "rejected", "ok", "pending"], [1, 3])
    held.run("%ptc_resume --approve four")
    assert held["paid"] == [1, 3, 4]
