from playwright.sync_api import expect

SET_UP = '''\
%load_ext ptc_notebook
import sqlite3
import ptc_notebook as ptc
ledger = sqlite3.connect("ledger.db")
ledger.execute("create table refunds (order_id)")
program = """
text(await tools.refund({ order_id: "A-1" }));
text(await tools.refund({ order_id: "A-2" }));"""
%config PTC.model = ptc.ScriptedModel(ptc.ScriptedModel.program(program), "Both are settled.")'''
TOOLS = """\
%%ptc_tool --approve --callers programmatic
def refund(order_id: str) -> str:
    with ledger:
        ledger.execute("insert into refunds values (?)", (order_id,))
    return "refunded " + order_id"""
ASK = "%%ptc_run -o refunds\nRefund A-1 and A-2."
REPORT = """\
rows = ledger.execute("select * from refunds").fetchall()
print(refunds.status, [call.status for call in refunds.calls], rows)"""


def button(lab, name):
    return lab.output(2).get_by_role("button", name=name, disabled=False)


def test_a_double_click_on_approve_runs_one_call_once_and_the_run_finishes(lab):
    lab.open(SET_UP, TOOLS, ASK, REPORT)
    lab.run_all()
    expect(lab.output(2)).to_contain_text("RunError: The run is paused")
    expect(lab.output(3)).to_be_empty()

    button(lab, "Approve").dblclick()
    expect(lab.output(2).locator(".ptc-run")).to_contain_text('{"order_id":"A-2"}')
    lab.run(3)
    expect(lab.output(3)).to_contain_text("paused ['ok', 'pending'] [('A-1',)]")

    button(lab, "Reject").press("Enter")
    expect(lab.output(2).locator(".ptc-run")).to_contain_text("Both are settled.")
    expect(lab.output(2)).not_to_contain_text("RunError")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("completed ['ok', 'rejected'] [('A-1',)]")

    decisions, view = lab.save().cells[2].outputs
    assert set(decisions.data) == set(view.data) == {"text/html", "text/plain"}
    assert 'Approved: refund({"order_id":"A-1"})\nRejected: refund' in decisions.data["text/plain"]
    assert view.data["text/plain"].startswith("completed")


def test_a_saved_run_gets_its_buttons_back_after_a_restart(lab):
    set_up = SET_UP.replace("create table", "create table if not exists")
    lab.open(
        set_up,
        TOOLS,
        ASK,
        'refunds.save("held.json"); print("saved")',
        "%ptc_resume held.json -o refunds",
        REPORT,
    )
    lab.run_all()
    expect(lab.output(2)).to_contain_text("RunError: The run is paused")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("saved")
    gone = lab.output(2).get_by_text("The kernel that held this run is gone")
    expect(gone).to_be_hidden()

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(gone).to_be_visible()
    for index in (0, 1, 4):
        lab.run(index)
    approve = lab.output(4).get_by_role("button", name="Approve", disabled=False)
    approve.click()
    expect(lab.output(4).locator(".ptc-run")).to_contain_text('{"order_id":"A-2"}')
    approve.click()
    expect(lab.output(4).locator(".ptc-run")).to_contain_text("Both are settled.")
    lab.run(5)
    expect(lab.output(5)).to_contain_text("completed ['ok', 'ok'] [('A-1',), ('A-2',)]")


def test_a_click_on_a_run_that_was_decided_elsewhere_is_not_shown_as_a_decision(lab):
    lab.open(SET_UP, TOOLS, ASK, "print(refunds.resume(False).calls[0].status)")
    lab.run_all()
    expect(lab.output(2)).to_contain_text("RunError: The run is paused")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("rejected")
    button(lab, "Approve").click()
    expect(lab.output(2)).to_contain_text("That click did nothing. This run has already been resumed")
    expect(lab.output(2)).not_to_contain_text("✓ approved")


def test_a_click_that_arrives_on_another_thread_runs_the_tool_on_the_notebooks_own(lab):
    click = """\
import gc, ipywidgets, threading
(approve,) = [b for b in gc.get_objects() if type(b) is ipywidgets.Button and b.description == "Approve"]
threading.Thread(target=approve.click).start()"""
    lab.open(SET_UP, TOOLS, ASK, click, REPORT)
    lab.run_all()
    expect(lab.output(2)).to_contain_text("RunError: The run is paused")
    lab.run(3)
    expect(lab.output(2).locator(".ptc-run")).to_contain_text('{"order_id":"A-2"}')
    lab.run(4)
    expect(lab.output(4)).to_contain_text("paused ['ok', 'pending'] [('A-1',)]")
