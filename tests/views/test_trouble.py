"""What went wrong comes first, in the text and the HTML alike."""

import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.record import events as ev
from ptc_notebook.record.endings import interrupted
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.live import Frames
from ptc_notebook.views.run_view import decisions_view, run_html
from ptc_notebook.views.view_model import run_model
from tests.support.shop import scripted, stock
from tests.views.records import ask, begin, call, end
from tests.views.test_run_view import Parsed, both


def shown(run):
    bundle = run._repr_mimebundle_()
    return Parsed(bundle["text/html"]).text, bundle["text/plain"]


def test_one_failure_among_hundreds_of_doubtful_calls_is_first():
    record = begin()
    for n in range(1, 301):
        status = "error" if n == 290 else "unknown" if n % 2 else "ok"
        call(record, "get_stock", {"n": n}, {"error": "it broke" if n == 290 else "stale"}, status=status)
    html, text = both(end(record))
    assert re.search(r"(\d+) get_stock n=", html)[1] == "290"
    assert "1 failed, 150 with no known outcome, 149 returned an error. Call 290:" in html
    assert re.search(r"\w+: get_stock\(.*", text)[0] == 'error: get_stock({"n":290})'


def test_a_failure_in_a_step_that_is_left_out_is_still_shown():
    programs = ["text(await tools.stock({ sku: 'gone' }))", *(f"text({n})" for n in range(45))]
    run = ptc.run("Go.", tools=[stock], model=scripted(*programs), limits=ptc.Limits(max_turns=50))
    for view in shown(run):
        assert "earlier step" in view
        assert re.search(r'stock\(\{"sku":"gone"\}\) +unknown SKU', view)


def declined():
    raise ptc.ToolError("card declined")


@pytest.mark.parametrize("body", [declined, lambda: {"error": "card declined"}])
def test_an_approved_write_that_failed_leads_the_view_and_is_not_green(body):
    charge = ptc.tool(body, name="charge", needs_approval=True, allowed_callers=["programmatic"])
    model = ptc.ScriptedModel(ptc.ScriptedModel.program("text(await tools.charge({}))"), "All paid.")
    run = ptc.run("Charge it.", tools=[charge], model=model).resume(True)
    assert run.status == "completed"
    for view in shown(run):
        assert "completed, but a write went wrong" in view[:40]
        assert view.index("1 write failed.") < view.index("card declined") < view.index("All paid.")
    assert "✓" not in shown(run)[0] + decisions_view(run.record, "").html


def test_a_stopped_run_counts_its_calls_and_is_offered_a_resume():
    record = begin()
    for n in range(3):
        call(record, "get_stock", {"n": n}, 1)
    record.apply(ev.CallRunning(at=1, call_id=ask(record, "reorder", {})))
    ask(record, "get_stock", {"n": 4})
    record.starts.append(ev.RunStarted(at=0))
    for view in both(interrupted(record, record.id)):
        assert "3 of 5 calls finished, 1 cut off while running, 1 not started." in view
        assert "1 write may or may not have happened" in view
        assert "resume()" in view
        assert "cell" not in view


def test_an_answer_that_an_interrupt_cut_off_is_marked(server):
    def interrupt(event):
        if event.kind == "delta" and event.part == "answer":
            raise KeyboardInterrupt

    server.will("The total is 12 units, and 40 more are on their way.")
    with pytest.raises(KeyboardInterrupt) as stop:
        ptc.run("How many?", tools=[stock], model=server.model(), on_event=interrupt)
    html, text = shown(stop.value.run)
    assert re.search("The.* cut off here: not a whole answer", html)
    assert "Answer, cut off: The" in text


def test_a_silent_server_is_shown_in_the_middle_of_a_reply_too():
    record = begin(None)
    record.apply(ev.TurnStarted(at=0))
    record.apply(ev.Delta(at=1, part="answer", text="The total"))
    assert Frames().next(record, 5)["silence"] is None
    record.apply(ev.Silence(at=11, seconds=10, message="It has been silent for 10 s."))
    assert Frames().next(record, 12)["silence"] == "It has been silent for 10 s."


def test_a_write_that_may_have_happened_is_decided_alone():
    record = begin()
    for reason in ("unknown", "approval", "approval"):
        record.apply(
            ev.CallHeld(at=0, call_id=ask(record, "reorder", {"n": len(record.calls)}), reason=reason)
        )
    end(record, status="paused")
    assert [held["in_all"] for held in run_model(record)["approvals"]] == [False, True, True]
    html = run_html(record, hints=Hints("k3m9x2qa", in_magic=True))
    flags = re.findall(r"%ptc_resume k3m9x2qa ([^<]*)", html)
    assert flags == ["--approve 2 3", "--reject 2 3", "--reject 1", "--approve 1"]


def test_the_cause_of_a_tools_exception_is_shown():
    def fetch():
        raise RuntimeError("the lookup failed") from KeyError("row" + "-7")

    html, _ = shown(ptc.execute("text(await tools.fetch())", tools=[fetch]))
    assert "KeyError: 'row-7'" in html
