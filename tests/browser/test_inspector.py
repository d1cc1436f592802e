import json
import re

from playwright.sync_api import expect

from tests.browser.lab import audit, wait_until

TOOL = """%%ptc_tool --callers programmatic
def stock(sku: str):
    calls.append(sku)
    units = {"lamp": 3, "dock": 22}[sku]
    return {"sku": sku, "available_units": units, "bins": [{"aisle": "A1"}], "seen": True}"""
PROGRAM = """const lamp = await tools.stock({ sku: "lamp" });
const dock = await tools.stock({ sku: "dock" });
const both = [lamp, dock].filter((item) => item.seen);
text(`total ${lamp.available_units + dock.units}`);"""
SET_UP = f"""%load_ext ptc_notebook
import ptc_notebook as ptc
calls, Script = [], ptc.ScriptedModel
%config PTC.model = Script(Script.program("null.x"), Script.program({PROGRAM!r}), "It is **NaN**.")"""
DOCUMENTS = """%%ptc_tool --callers programmatic
async def read(doc_id: int):
    if doc_id == 250:
        raise ptc.ToolError("It is gone.")
    return {"id": doc_id, "body": "word " * 60_000 * (doc_id == 400) + f"closing {doc_id}."}"""
READ_ALL = "await Promise.all(Array.from({ length: 500 }, (_, n) => tools.read({ doc_id: n + 1 })));\ntext(1)"


def inspect(lab):
    lab.open(SET_UP, TOOL, "%%ptc_run -o first\nHow many?", "inspector = first.inspect()\ninspector", "calls")
    lab.run_all()
    view = lab.output(3).locator(".ptc-inspector")
    expect(view.locator(".cm-content")).to_contain_text("dock.units")
    return view


def line(view, number):
    return view.locator(".cm-line:visible").nth(number - 1)


def tab_to(target, key="Tab"):
    for _ in range(40):
        target.page.keyboard.press(key)
        if target.evaluate("(element) => element === document.activeElement"):
            return
    raise AssertionError(f"{key} never came to it")


def test_a_program_and_a_result_are_edited_and_replayed_by_mouse(lab):
    view = inspect(lab)
    output, editor = view.locator(".ptc-output"), view.locator(".cm-content:visible")
    expect(output).to_have_text("total NaN")
    expect(line(view, 4).locator(".ptc-below")).to_contain_text("available_units")
    expect(line(view, 1).get_by_text("const")).to_have_class(re.compile("ptc-purple"))
    expect(view.locator(".cm-gutters")).to_contain_text("1234")
    expect(lab.output(3).locator(".ptc-run")).to_have_count(0)

    line(view, 3).get_by_role("button", name="both: 2 items").click()
    expect(view.get_by_role("tree", name="the value of both")).to_contain_text('sku: "lamp"')
    view.get_by_role("button", name="Close the variable").click()

    line(view, 1).get_by_role("button", name="1 call").click()
    expect(view.locator(".ptc-call")).to_have_count(1)
    view.locator(".ptc-call").click()
    fields = view.get_by_role("treeitem")
    expect(fields.filter(has_text="seen: true")).to_contain_text("read")
    expect(fields.filter(has_text="aisle:").last).to_contain_text("never touched")

    editor.fill("\n" + PROGRAM.replace("dock.units", "dock.available_units") + "\ntext(lamp.sku);")
    view.get_by_role("button", name="Replay", exact=True).click()
    expect(output).to_have_text("total 25\nlamp")
    expect(view.locator(".ptc-diff > div")).to_have_text(["- total NaN", "+ total 25", "+ lamp"])
    expect(view.locator(".ptc-below:visible")).to_have_count(0)
    view.get_by_role("button", name="From line 1").click()
    expect(fields.filter(has_text='sku: "lamp"')).to_contain_text("reached the model")
    view.get_by_role("button", name="Go to line 2").click()
    expect(view.locator(".cm-activeLine:visible")).to_contain_text("const lamp")
    for theme in ("Dark", "Light"):
        lab.use_theme(theme)
        audit(view, f"inspector-{theme}")
    lab.page.set_viewport_size({"width": 600, "height": 2000})
    audit(view, "inspector-narrow")

    view.get_by_role("button", name="Edit result").click()
    view.locator("textarea").fill("{oops")
    expect(view).to_contain_text("This is not JSON")
    view.locator("textarea").fill('{"available_units": 100, "sku": "mine"}')
    view.get_by_label("Filter calls").fill("dock")
    view.get_by_label("Program", exact=True).select_option("0")
    expect(view.locator(".ptc-below:visible")).to_contain_text("Cannot read properties of null")
    view.get_by_role("button", name="Replay", exact=True).click()
    expect(view).to_contain_text("never made call 1, so its edited result had no effect")
    view.get_by_label("Program", exact=True).select_option("1")
    view.get_by_role("button", name="Replay", exact=True).click()
    expect(output).to_have_text("total 122\nmine")

    view.get_by_role("button", name="Make a cell").click()
    expect(lab.cell(4)).to_contain_text("edited = first.replay(")
    lab.run(4)
    expect(lab.output(4)).to_contain_text("total 122")
    lab.cell(5).locator(".cm-content").fill("print(calls, inspector.replayed.output == edited.output)")
    lab.run(5)
    expect(lab.output(5)).to_contain_text("['lamp', 'dock'] True")

    lab.save()
    lab.reopen(trusted=True)
    expect(lab.output(3).locator(".ptc-run")).to_contain_text("total NaN")
    expect(lab.output(3).get_by_text("Error displaying widget")).to_have_count(1)
    expect(lab.output(3).get_by_text("Error displaying widget")).to_be_hidden()
    audit(lab.output(3), "inspector-no-kernel")


def test_the_keyboard_alone_completes_replays_and_makes_a_cell(lab):
    view, keys = inspect(lab), lab.page.keyboard
    options = view.locator(".cm-tooltip-autocomplete .cm-completionLabel")

    view.get_by_role("button", name="See program 2, line 4").press("Enter")
    expect(view.locator(".cm-activeLine")).to_contain_text("text(")
    keys.press("Control+End")
    keys.type("\ntools.")
    expect(options).to_have_text(["stock"])
    keys.type("stock({ ")
    expect(options).to_have_text(["sku"])
    keys.press("Escape")
    keys.press("Control+End")
    keys.press("Shift+Home")
    keys.type("text(dock.bins[0].")
    expect(options).to_have_text(["aisle"])
    for _ in "bins[0].":
        keys.press("Backspace")
    keys.press("Control+Space")
    expect(options).to_have_text(["available_units", "bins", "seen", "sku"])
    audit(view, "inspector-completion")
    keys.press("Enter")
    keys.press("Control+Enter")
    expect(view.locator(".ptc-diff")).to_contain_text("+ 22")
    expect(lab.cell(3).locator(".jp-InputPrompt")).to_have_text("[4]:")

    tab_to(line(view, 2).get_by_role("button", name="dock:"))
    keys.press("Enter")
    expect(view.get_by_role("tree")).to_contain_text("available_units: 22")
    keys.press("Tab")
    keys.press("Enter")
    expect(view.get_by_role("listbox", name="Tool calls")).to_be_focused()
    keys.press("ArrowDown")
    expect(view.get_by_role("group", name="Call 2")).to_contain_text("reached the model")
    tab_to(view.get_by_role("button", name="Edit result"))
    keys.press("Enter")
    expect(view.locator("textarea")).to_be_focused()
    keys.press("Control+a")
    keys.type('{"available_units": 7}')
    keys.press("Control+Enter")
    expect(view.locator(".ptc-diff").first).to_contain_text("+ 7")
    tab_to(view.get_by_role("button", name="Restore"))
    keys.press("Enter")

    view.get_by_role("button", name="Make a cell").press("Enter")
    expect(lab.cell(4)).to_contain_text("edited = first.replay(")
    lab.run(4)
    expect(lab.output(4)).to_contain_text("total NaN\n22")


def test_the_keyboard_alone_changes_program_and_the_edit_stays(lab):
    view, keys = inspect(lab), lab.page.keyboard
    picker, editor = view.get_by_label("Program", exact=True), view.locator(".cm-content:visible")
    view.get_by_role("button", name="See program 2, line 4").press("Enter")
    expect(editor).to_be_focused()
    keys.press("Control+End")
    keys.type(" // mine")

    tab_to(picker, "Shift+Tab")
    keys.press("ArrowUp")
    expect(view.locator(".ptc-below:visible")).to_contain_text("Cannot read properties of null")
    keys.press("ArrowDown")
    expect(editor).to_contain_text("// mine")

    tab_to(line(view, 2).get_by_role("button", name="1 call"))
    keys.press("Enter")
    expect(view.get_by_role("listbox", name="Tool calls")).to_be_focused()
    expect(view.locator(".ptc-call")).to_have_text([re.compile("^2 stock")])
    keys.press("Home")
    tab_to(view.get_by_role("button", name="Go to line 2"))
    keys.press("Enter")
    expect(editor).to_be_focused()
    expect(view.locator(".cm-activeLine:visible")).to_contain_text("const dock")
    tab_to(view.get_by_role("button", name="From line 2"))
    keys.press("Enter")
    expect(view.locator(".ptc-call")).to_have_count(2)


def test_the_keyboard_alone_filters_calls_and_searches_and_copies_a_result(lab):
    program = "await tools.stock({ sku: 'lamp' });\n" + READ_ALL
    lab.open(SET_UP, TOOL, DOCUMENTS, f"%%ptc_js -o first\n{program}", "%ptc_inspect first")
    lab.run_all()
    view, keys = lab.output(4).locator(".ptc-inspector"), lab.page.keyboard
    rows, text = view.locator(".ptc-call"), view.get_by_label("Filter calls")
    view.get_by_role("button", name="Replay", exact=True).focus()

    tab_to(view.get_by_label("Tool", exact=True))
    keys.type("s")
    expect(rows).to_have_text([re.compile("^1 stock")])
    keys.press("ArrowUp")
    tab_to(view.get_by_label("Status"))
    keys.type("e")
    expect(rows).to_have_text([re.compile("^251 read")])
    keys.press("Home")

    tab_to(text, "Shift+Tab")
    keys.type("doc_id=400")
    expect(rows).to_have_text([re.compile("^401 read")])
    tab_to(view.get_by_role("listbox", name="Tool calls"))
    keys.press("Enter")
    expect(view.get_by_role("tree")).to_contain_text("id: 400")
    tab_to(view.get_by_label("Search the result"))
    keys.type("closing")
    expect(view.locator("mark")).to_be_in_viewport()
    tab_to(view.get_by_role("button", name="Copy"))
    keys.press("Space")
    assert lab.page.evaluate("navigator.clipboard.readText()") == "word " * 60_000 + "closing 400."

    # In JupyterLab these letters cut the cell, delete it, add one, and turn it into Markdown.
    for role in ("button", "combobox", "listbox", "tree"):
        view.get_by_role(role).last.focus()
        keys.type("xddam")
        expect(view.get_by_role(role).last).to_be_focused()
    expect(lab.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(5)


def test_the_notebook_is_saved_by_its_usual_key_from_inside_the_editor(lab):
    view = inspect(lab)
    line(view, 1).click()
    lab.page.keyboard.press("Control+s")
    wait_until(lambda: "ptc-" in lab.path.read_text())
    expect(view.locator(".cm-content:visible")).to_be_focused()


def test_every_call_and_the_whole_of_a_large_result_can_be_reached(lab):
    lab.open(SET_UP + "\n%config PTC.view = 'inspector'", DOCUMENTS, f"%%ptc_js\n{READ_ALL}")
    # The widget loads too late for anywidget's time limit, as it does on a busy page.
    lab.page.evaluate("void (window.timeout = AbortSignal.timeout.bind(AbortSignal))")
    lab.page.evaluate("void (AbortSignal.timeout = () => timeout(0))")
    lab.run_all()
    view = lab.output(2).locator(".ptc-inspector")
    rows, text = view.locator(".ptc-call"), view.get_by_label("Filter calls")
    expect(view.locator(".ptc-output")).to_have_text("1")
    lab.page.evaluate("void (AbortSignal.timeout = timeout)")
    assert rows.count() < 50
    view.get_by_role("listbox").hover()
    lab.page.mouse.wheel(0, 20_000)
    expect(rows.last).to_contain_text("500 read doc_id=500")
    view.get_by_role("listbox").press("Home")
    expect(view.get_by_role("tree")).to_contain_text("closing 1.")

    for query, number in (("doc_id=123", 123), ("doc_id=12", 12), ('"CLOSING 400"', 400)):
        text.fill(query)
        expect(rows).to_have_text([re.compile(f"^{number} read")])
    rows.click()
    view.get_by_label("Search the result").fill("closing")
    expect(view.locator("mark")).to_be_in_viewport()
    view.get_by_role("treeitem").first.click()
    view.get_by_role("button", name="Copy").click()
    copied = lab.page.evaluate("navigator.clipboard.readText()")
    assert json.loads(copied) == {"id": 400, "body": "word " * 60_000 + "closing 400."}

    text.fill("")
    view.get_by_label("Tool", exact=True).select_option("read")
    view.get_by_label("Status").select_option("error")
    expect(rows).to_have_text([re.compile("^250 read")])


def test_a_failure_leads_and_any_call_or_match_is_found_as_it_is_shown(lab):
    lab.open(SET_UP + "\n%config PTC.view = 'inspector'", DOCUMENTS, f"%%ptc_js\n{READ_ALL}")
    lab.run_all()
    view = lab.output(2).locator(".ptc-inspector")
    rows = view.locator(".ptc-call")
    expect(view.locator(".ptc-trouble")).to_contain_text("It is gone.")
    view.get_by_role("button", name="Call 250").click()
    expect(view.get_by_role("group", name="Call 250")).to_contain_text("It is gone.")
    audit(view, "inspector-trouble")

    queries = {"call 321": 321, "#7": 7, "doc_id: 412": 412, '{"doc_id":41}': 41, '"id": 400,': 400}
    for query, number in queries.items():
        view.get_by_label("Filter calls").fill(query)
        expect(rows).to_have_text([re.compile(f"^{number} read")])
    view.get_by_label("Filter calls").fill("40")
    expect(rows.first).to_contain_text("40 read doc_id=40 ")

    view.get_by_label("Filter calls").fill("call 400")
    rows.click()
    search = view.get_by_label("Search the result")
    search.fill("id: 400")
    expect(view.get_by_text("1 of 1", exact=True)).to_be_visible()
    search.fill("word")
    search.press("Enter")
    search.press("Enter")
    expect(view.get_by_text("3 of 1,000+")).to_be_visible()
    assert view.locator("mark").evaluate("(mark) => mark.previousSibling.textContent") == "word word "


def test_an_endless_replay_is_stopped_and_an_edit_marks_the_last_one_as_old(lab):
    limits = "\n%config PTC.limits = {'cpu_seconds': 3600}"
    lab.open(SET_UP + limits, TOOL, f"%%ptc_js\n{PROGRAM}", "%ptc_inspect")
    lab.run_all()
    view = lab.output(3).locator(".ptc-inspector")
    editor, replay = view.locator(".cm-content"), view.get_by_role("button", name="Replay", exact=True)
    editor.fill("while (true) {}")
    replay.click()
    view.get_by_role("button", name="Stop").click()
    expect(view.get_by_role("alert")).to_have_text("It was stopped.")
    expect(view.get_by_role("button", name="Stop")).to_have_count(0)

    editor.fill("text(1)")
    replay.click()
    expect(view.locator(".ptc-diff").first).to_contain_text("+ 1")
    expect(view).not_to_contain_text("before your last edit")
    editor.fill("text(2)")
    expect(view).to_contain_text("before your last edit")
    audit(view, "inspector-old")
    replay.click()
    expect(view.locator(".ptc-output")).to_have_text("2")
    expect(view).not_to_contain_text("before your last edit")


def test_a_double_click_in_an_untrusted_notebook_makes_one_cell_with_the_program(lab):
    lab.open(SET_UP, TOOL, f"%%ptc_js -o first\n{PROGRAM}", "%ptc_inspect first", "display(first)")
    lab.run_all()
    expect(lab.output(4).locator(".ptc-run")).to_be_visible()
    lab.save()
    lab.reopen(trusted=False)
    for index in range(4):
        lab.run(index)
    assert lab.page.evaluate("jupyterapp.shell.currentWidget.content.widgets[4].model.trusted") is False
    lab.output(3).get_by_role("button", name="Make a cell").dblclick()
    expect(lab.cell(4)).to_contain_text("dock.units")
    made = [cell.source for cell in lab.save().cells[4:]]
    assert made == [f"%%ptc_js -o edited --replay first\n{PROGRAM}", "display(first)"]
