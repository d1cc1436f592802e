import re

from playwright.sync_api import expect

from tests.browser.lab import audit, wait_until

SET_UP = '''\
%load_ext ptc_notebook
import pathlib, time
import ptc_notebook as ptc
program = """for (const sku of ["lamp", "dock", "held", "last"]) text(await tools.get_units({ sku }));"""
answer = "It costs $5 or $6. <img src=x onerror='document.title=1'>"
%config PTC.model = ptc.ScriptedModel(ptc.ScriptedModel.program(program), answer)'''
TOOLS = """\
%%ptc_tool
def get_units(sku: str) -> int:
    while sku in ("dock", "held") and not pathlib.Path(sku).exists():
        time.sleep(0.05)
    return len(sku)"""
ASK = "%%ptc_run -o first\nHow many <b>units</b>?"

# What decides the look of each element, so that two renderings can be compared. The sanitiser makes
# coloured text plain, so the colour of text is left to `audit`.
LOOKS = """(view) => [...view.querySelectorAll("*")].filter((e) => e.checkVisibility()).map((element) => {
  const style = getComputedStyle(element), box = element.getBoundingClientRect();
  return [element.tagName, style.backgroundColor, style.opacity, style.borderRadius,
    style.whiteSpace, style.overflowX, style.listStylePosition,
    Math.round(box.width), Math.round(box.height)];
})"""


def test_calls_appear_while_the_cell_runs_and_the_view_survives_reopening(lab):
    lab.open(SET_UP, TOOLS, ASK)
    lab.run_all()
    expect(lab.output(1).locator(".ptc-tools")).to_contain_text("get_units(args: { sku: string })")
    live = lab.output(2).locator(".ptc-live")
    expect(live.locator(".ptc-call")).to_have_count(2)
    live.locator(".ptc-call").first.click()
    (lab.folder / "dock").touch()
    expect(live.locator(".ptc-call")).to_have_count(3)
    expect(live.get_by_role("group", name="Call 1")).to_contain_text('{"sku":"lamp"}')
    audit(live, "live")
    expect(live.locator(".ptc-call").last).to_contain_text("running")
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_contain_text("*")

    (lab.folder / "held").touch()
    view = lab.output(2).locator(".ptc-run")
    expect(view).to_contain_text("completed")
    expect(live).to_have_count(0)
    for theme in ("Dark", "Light"):
        lab.use_theme(theme)
        audit(view, f"static-{theme}")
    as_run = view.evaluate(LOOKS)
    (saved,) = lab.save().cells[2].outputs
    assert set(saved.data) == {"text/html", "text/plain"}

    lab.reopen(trusted=False)
    expect(view.locator(".ptc-call")).to_have_count(4)
    assert lab.page.evaluate("jupyterapp.shell.currentWidget.content.widgets[2].model.trusted") is False
    expect(view).to_contain_text("How many <b>units</b>?")
    expect(view.locator(".ptc-answer")).to_contain_text("It costs $5 or $6. <img src=x")
    assert view.locator("img, mjx-container").count() == 0
    assert view.evaluate(LOOKS) == as_run
    view.locator(".ptc-call summary").first.press("Enter")
    expect(view.get_by_text('{"sku":"lamp"}')).to_be_visible()

    lab.page.set_viewport_size({"width": 480, "height": 1600})
    lab.page.wait_for_function("document.querySelector('.ptc-run').clientWidth < 480")
    audit(view, "static-untrusted-narrow")


def test_an_interrupt_leaves_the_partial_run_the_earlier_output_and_a_working_kernel(lab):
    ask = 'print("Before the run.")\nget_ipython().run_cell_magic("ptc_run", "", "How many?")'
    lab.open(SET_UP, TOOLS, ask, "%%ptc_js\ntext(6 * 7)")
    lab.run_all()
    expect(lab.output(2).locator(".ptc-live .ptc-call")).to_have_count(2)
    lab.command("notebook:interrupt-kernel")
    expect(lab.output(2).locator(".ptc-run")).to_contain_text(re.compile("interrupted.*unknown", re.DOTALL))
    expect(lab.output(2)).to_contain_text("KeyboardInterrupt: The run was interrupted")
    expect(lab.output(2)).not_to_contain_text("Traceback")
    expect(lab.output(2)).to_contain_text("Before the run.")
    assert "widget-view" not in str(lab.save().cells[2].outputs)
    lab.run(3)
    expect(lab.output(3).locator(".ptc-run")).to_contain_text("42")


def test_a_notebook_saved_during_a_run_reopens_with_what_was_known(lab):
    warn = "%%ptc_tool\ndef warn():\n    display('From the tool.')"
    lab.open(SET_UP, TOOLS, ASK, warn, "%%ptc_js\ntext(await tools.warn())")
    lab.run_all()
    expect(lab.output(2).locator(".ptc-live .ptc-call")).to_have_count(2)
    expect(lab.output(2)).not_to_contain_text("what was known")
    run_id = lab.output(2).get_by_title("The id of this run").inner_text()
    wait_until(lambda: "1 call had finished" in str(lab.save().cells[2].outputs))
    lab.reopen(trusted=True)
    expect(lab.output(2).get_by_text("Error displaying widget")).to_have_count(1)
    known = re.compile(rf"running.*{run_id}.*1 call had finished.*%ptc_resume {run_id}\.\s*$", re.DOTALL)
    expect(lab.output(2)).to_have_text(known, use_inner_text=True)
    audit(lab.output(2), "saved-during-a-run")

    for index in (0, 3, 4):
        lab.run(index)
    expect(lab.output(4).locator(".ptc-run")).to_contain_text("completed")
    expect(lab.output(4)).to_contain_text("From the tool.")


def test_a_page_reloaded_during_a_run_shows_its_id_and_how_to_open_it(lab):
    lab.open(SET_UP, TOOLS, ASK, "")
    lab.run_all()
    expect(lab.output(2).locator(".ptc-live .ptc-call")).to_have_count(2)
    run_id = lab.output(2).get_by_title("The id of this run").inner_text()
    lab.reload(busy=True)
    expect(lab.output(2)).to_contain_text(run_id, use_inner_text=True)
    expect(lab.output(2)).not_to_contain_text("widget", use_inner_text=True)

    for name in ("dock", "held"):
        (lab.folder / name).touch()
    hint = lab.output(2).locator(".ptc-glimpse code").first
    expect(hint).to_have_text(f"%ptc_inspect {run_id}")
    lab.cell(3).locator(".cm-content").fill(hint.inner_text())
    lab.run(3)
    expect(lab.output(3).locator(".ptc-inspector")).to_contain_text("It costs $5")


def test_a_silent_server_is_told_of_and_a_stop_marks_the_answer_as_cut_off(lab):
    server = """\
import http.server, json, threading
class Stalls(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        piece = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "The total is 1"}}]}
        self.wfile.write(f"data: {json.dumps(piece)}\\n\\n".encode())
        time.sleep(600)
    def log_message(self, *_): ...
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stalls)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}/v1"
%config PTC.model = ptc.OpenAIModel("local", api="chat", base_url=url, api_key="unused")"""
    lab.open(SET_UP + "\n" + server, TOOLS, ASK)
    lab.run_all()
    live = lab.output(2).locator(".ptc-live")
    expect(live).to_contain_text(re.compile(r"silent for 1\d s.*interrupt"))
    audit(live, "live-silent")
    lab.command("notebook:interrupt-kernel")
    view = lab.output(2).locator(".ptc-run")
    expect(view.locator(".ptc-answer")).to_contain_text(re.compile(r"The total is 1\s*cut off here"))
    audit(view, "static-stopped")


def test_a_reports_button_accepts_it_and_is_hidden_when_the_notebook_is_reopened(lab):
    for name in ("dock", "held"):
        (lab.folder / name).touch()
    lab.open(
        SET_UP, TOOLS, "%%ptc_eval units --expect costs\nHow many?", "print(report.accepted is not None)"
    )
    lab.run_all()
    expect(lab.output(3)).to_contain_text("False")
    accept = lab.output(2).get_by_role("button", name="Accept")
    accept.dblclick()
    expect(accept).to_be_disabled()
    audit(lab.output(2), "report-accepted")
    lab.run(3)
    expect(lab.output(3)).to_contain_text("True")
    assert ["text/plain" in output.data for output in lab.save().cells[2].outputs][-2:] == [False, True]
    lab.reopen(trusted=True)
    expect(lab.output(2).get_by_text("Error displaying widget")).to_have_count(1)
    expect(lab.output(2).get_by_text("Error displaying widget")).to_be_hidden()


def test_tab_completes_a_tool_in_a_program(lab):
    lab.open(SET_UP, TOOLS, "%%ptc_js\ntext(await tools.get_")
    for index in (0, 1):
        lab.run(index)
    expect(lab.output(1).locator(".ptc-tools")).to_be_visible()
    lab.cell(2).locator(".cm-content").click()
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.press("Tab")
    lab.page.locator(".jp-Completer-item").get_by_text("units").click()
    expect(lab.cell(2).locator(".cm-line").last).to_have_text("text(await tools.get_units")
