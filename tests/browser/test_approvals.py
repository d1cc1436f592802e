from playwright.sync_api import expect

from tests.browser.lab import audit, wait_until

SET_UP = '''\
%load_ext ptc_notebook
import pathlib, sqlite3, time
import ptc_notebook as ptc
ledger = sqlite3.connect("ledger.db")
ledger.execute("create table if not exists refunds (order_id)")
program = """
text(await tools.refund({ order_id: "A-1" }));
text(await tools.refund({ order_id: "A-2" }));"""
%config PTC.model = ptc.ScriptedModel(ptc.ScriptedModel.program(program), "Both are settled.")'''
TOOLS = """\
%%ptc_tool --approve --callers programmatic
def refund(order_id: str, memo: str = "", amount: int = 0) -> str:
    with ledger:
        ledger.execute("insert into refunds values (?)", (order_id,))
    return "refunded " + order_id"""
ASK = "%%ptc_run -o refunds\nRefund A-1 and A-2."
REPORT = """\
rows = ledger.execute("select * from refunds").fetchall()
print(refunds.status, [call.status for call in refunds.calls], rows)"""
TWENTY = """\
%%ptc_js -o refunds
const memo = (n) => n === 17 ? "Please pay. ".repeat(1250) + "The end." : "A short memo.";
await Promise.all(Array.from({ length: 20 }, (_, n) =>
  tools.refund({ order_id: `B-${n + 1}`, memo: memo(n + 1), amount: 9001 + n })));
text("settled");"""
BUSY = "print('busy')\nwhile not pathlib.Path('go').exists(): time.sleep(0.05)"


def card(lab, number, cell=2):
    return lab.output(cell).get_by_role("group", name=f"Approval of call {number}", exact=True)


def button(lab, name, number, cell=2):
    return card(lab, number, cell).get_by_role("button", name=name)


def pause(lab, *cells):
    lab.open(SET_UP, TOOLS, *cells)
    lab.run_all()
    expect(lab.output(2)).to_contain_text("RunError: The run is paused")
    expect(button(lab, "Approve", 1)).to_be_enabled()


def test_a_double_click_on_approve_runs_one_call_once_and_the_run_finishes(lab):
    pause(lab, ASK, REPORT)
    expect(lab.output(3)).to_be_empty()

    button(lab, "Approve", 1).dblclick()
    expect(card(lab, 2)).to_contain_text('"A-2"')
    lab.run(3)
    expect(lab.output(3)).to_contain_text("paused ['ok', 'pending'] [('A-1',)]")

    expect(button(lab, "Reject", 2)).to_be_enabled()  # A key, unlike a click, does not wait for that.
    button(lab, "Reject", 2).press("Enter")
    expect(lab.output(2).locator(".ptc-run")).to_contain_text("Both are settled.")
    expect(lab.output(2)).not_to_contain_text("RunError")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("completed ['ok', 'rejected'] [('A-1',)]")

    decisions, view = lab.save().cells[2].outputs
    assert set(decisions.data) == set(view.data) == {"text/html", "text/plain"}
    assert 'Approved: refund({"order_id":"A-1"})\nRejected: refund' in decisions.data["text/plain"]
    assert view.data["text/plain"].startswith("completed")


def test_each_of_twenty_calls_is_read_whole_and_locks_at_once_while_the_kernel_is_busy(lab):
    pause(
        lab,
        TWENTY,
        "refunds = 'a newer run'\n" + BUSY,
        "print(refunds, *ledger.execute('select * from refunds'))",
    )
    view = lab.output(2).locator(".ptc-approvals")
    expect(view.get_by_role("button", name="Approve call")).to_have_count(20)
    lab.page.set_viewport_size({"width": 700, "height": 2000})
    card(lab, 17).scroll_into_view_if_needed()
    expect(card(lab, 17)).to_contain_text("The end.")
    expect(card(lab, 17).get_by_text("9017")).to_be_in_viewport()
    outer = card(lab, 17).bounding_box()
    for name in ("Approve", "Reject"):
        assert 0 < button(lab, name, 17).bounding_box()["y"] - outer["y"] < 20

    lab.run(3)
    expect(lab.output(3)).to_contain_text("busy")
    button(lab, "Approve", 17).click()
    expect(card(lab, 17)).to_contain_text("approving…")
    expect(button(lab, "Reject", 17)).to_be_disabled()
    button(lab, "Reject", 17).click(force=True)
    button(lab, "Reject", 18).press("Space")
    expect(card(lab, 18)).to_contain_text("rejecting…")
    audit(view, "approvals-locked")

    (lab.folder / "go").touch()
    expect(card(lab, 17)).to_contain_text("✓ approved")
    expect(card(lab, 18)).to_contain_text("✕ rejected")
    view.get_by_role("button", name="Reject all").click()
    expect(lab.output(2).locator(".ptc-run")).to_contain_text("completed")
    lab.run(4)
    expect(lab.output(4).locator("pre")).to_have_text("a newer run ('B-17',)")


def test_the_first_cell_follows_a_run_that_goes_on_in_another_cell_and_after_a_reload(lab):
    pause(lab, ASK, "print(refunds.resume(False).status)")
    lab.run(3)
    expect(card(lab, 1)).to_contain_text("✕ rejected")
    expect(button(lab, "Approve", 1)).to_be_disabled()

    lab.reload()
    button(lab, "Approve", 2).click()
    expect(lab.output(2).locator(".ptc-answer")).to_have_text("Both are settled.")
    expect(card(lab, 2)).to_contain_text("✓ approved")
    expect(lab.output(2)).not_to_contain_text("paused")
    audit(lab.output(2), "approvals-after-reload")


def test_a_pause_and_its_decisions_outlast_the_kernel_with_no_file_saved(lab):
    pause(lab, ASK, "%ptc_resume -o refunds", REPORT)
    button(lab, "Approve", 1).click()
    expect(button(lab, "Approve", 2)).to_be_enabled()

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(lab.output(2).get_by_text("The kernel that held this run is gone")).to_be_visible()
    expect(card(lab, 2)).to_contain_text("no longer applies")
    expect(button(lab, "Approve", 2)).to_be_disabled()
    audit(lab.output(2), "approvals-kernel-gone")
    for index in (0, 1, 3):
        lab.run(index)
    expect(card(lab, 1, cell=3)).to_contain_text("✓ approved")
    button(lab, "Approve", 2, cell=3).click()
    expect(lab.output(3).locator(".ptc-run")).to_contain_text("Both are settled.")
    lab.run(4)
    expect(lab.output(4)).to_contain_text("completed ['ok', 'ok'] [('A-1',), ('A-2',)]")


def test_a_saved_run_gets_buttons_and_both_of_its_cells_show_how_it_ended(lab):
    resume = 'refunds.save("held.json"); print("saved")\n%ptc_resume held.json -o refunds'
    pause(lab, ASK, resume)
    lab.run(3)
    for number in (1, 2):
        button(lab, "Approve", number, cell=3).click()
    expect(lab.output(3).locator(".ptc-answer")).to_have_text("Both are settled.")
    expect(lab.output(3)).to_contain_text("saved")
    expect(lab.output(2).locator(".ptc-run")).to_contain_text("Both are settled.")
    expect(lab.output(2)).not_to_contain_text("RunError")


def test_a_click_on_a_run_that_was_decided_unseen_is_not_shown_as_a_decision(lab):
    unseen = """\
import threading
def reject():
    while not pathlib.Path("go").exists(): time.sleep(0.05)
    refunds.resume(False).resume(False)
    pathlib.Path("done").touch()
threading.Thread(target=reject).start()
print("started")"""
    pause(lab, ASK, unseen)
    lab.run(3)
    expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text("[4]:")
    (lab.folder / "go").touch()
    wait_until((lab.folder / "done").exists)
    button(lab, "Approve", 1).click()
    expect(lab.output(2)).to_contain_text("That click did nothing. This run has already been resumed")
    expect(lab.output(2)).not_to_contain_text("✓ approved")


def test_a_click_that_arrives_on_another_thread_runs_the_tool_on_the_notebooks_own(lab):
    click = """\
import gc, threading
(widget,) = [w for w in gc.get_objects() if type(w).__name__ == "Explorer" and w.comm]
request = {"id": "1", "kind": "decide", "given": {"decisions": {refunds.pending[0].id: True}}}
threading.Thread(target=widget._handle_custom_msg, args=(request, [])).start()"""
    pause(lab, ASK, click, REPORT)
    lab.run(3)
    expect(card(lab, 2)).to_contain_text('"A-2"')
    lab.run(4)
    expect(lab.output(4)).to_contain_text("paused ['ok', 'pending'] [('A-1',)]")


def test_approve_all_leaves_out_a_write_that_may_have_happened_and_a_dead_run_is_offered_a_resume(lab):
    stall = '    pathlib.Path(order_id).touch()\n    while order_id == "C-1": time.sleep(0.05)\n'
    slow = TOOLS.replace("    return", f"{stall}    return")
    three = (
        "%%ptc_js\nawait Promise.all([1, 2, 3].map((n) => tools.refund({ order_id: `C-${n}` })));\ntext(1)"
    )
    lab.open(SET_UP, slow, three, "", "print(*ledger.execute('select * from refunds'))")
    lab.run_all()
    button(lab, "Approve", 1).click()
    expect(lab.output(2).locator(".ptc-call").first).to_contain_text("running")
    wait_until((lab.folder / "C-1").exists)  # A call shows as running before its tool has written.
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    gone = lab.output(2).get_by_text("The kernel that held this run is gone")
    expect(gone).not_to_contain_text("cell again")
    lab.cell(3).locator(".cm-content").fill(gone.locator("code").inner_text())
    for index in (0, 1, 3):
        lab.run(index)

    view = lab.output(3).locator(".ptc-approvals")
    expect(view).to_contain_text('"All" leaves out 1 call')
    audit(view, "approvals-in-doubt")
    view.get_by_role("button", name="Approve all").click()
    expect(card(lab, 3, cell=3)).to_contain_text("✓ approved")
    button(lab, "Reject", 1, cell=3).click()
    expect(lab.output(3).locator(".ptc-run")).to_contain_text("completed")
    lab.run(4)
    expect(lab.output(4).locator("pre")).to_have_text("('C-1',) ('C-2',) ('C-3',)")
