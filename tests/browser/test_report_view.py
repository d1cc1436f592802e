from playwright.sync_api import expect

from tests.browser.lab import audit

ANSWER = "I am sorry, but I could not find that order among the open ones."
EVALUATE = f"""\
import ptc_notebook as ptc
cases = [ptc.Case(f"Please cancel my order {{n}}.", "cancelled", user=["Yes."]) for n in range(3)]
for answer in ("It is cancelled, and the dock is back in stock.", {ANSWER!r}):
    report = ptc.evaluate(cases, model=ptc.ScriptedModel("Are you sure?", answer), route="direct")
report"""


def test_a_report_is_readable_in_a_700_px_window_of_an_untrusted_notebook(lab):
    lab.open(EVALUATE)
    lab.run_all()
    view = lab.output(0).locator(".ptc-study")
    expect(view).to_contain_text("Fixed 0, broke 3")
    lab.save()
    lab.reopen(trusted=False)
    row = view.locator(".ptc-case").first
    row.locator("summary").first.click()
    before, after = row.locator(".ptc-side").all()
    expect(after).to_contain_text("Are you sure?", use_inner_text=True)
    assert before.bounding_box()["y"] == after.bounding_box()["y"]

    lab.page.set_viewport_size({"width": 700, "height": 1600})
    lab.page.wait_for_function("(view) => view.clientWidth < 700", arg=view.element_handle())
    said = row.locator(".ptc-said").last
    expect(said).to_contain_text(ANSWER)
    assert said.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth && cell.clientWidth > 200")
    audit(view, "report-700")
