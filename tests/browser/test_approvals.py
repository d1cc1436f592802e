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
