import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.analysis import findings
from tests.analysis import shop

WRONG = "const s = await tools.stock({ sku: 'dock' });\ntext(s.units);"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def patient_views(monkeypatch):
    monkeypatch.setattr("ptc_notebook.api.analysing.VIEW_SECONDS", 600)


def test_findings_come_before_the_program_in_the_view_and_stay_out_of_the_text():
    bundle = shop.execute(WRONG)._repr_mimebundle_()
    assert bundle["text/html"].index("s.available_units") < bundle["text/html"].index(">Program<")
    assert "absent-field" not in bundle["text/plain"]


def test_the_view_says_when_it_skipped_the_check_and_findings_does_not_skip(monkeypatch):
    monkeypatch.setattr(findings, "_BYTES_A_SECOND", 0.001)
    run = shop.execute(WRONG)
    assert "was not checked" in run._repr_mimebundle_()["text/html"]
    assert [finding.code for finding in run.findings()] == ["absent-field"]
    assert "was not checked" not in run._repr_mimebundle_()["text/html"]


def test_a_tools_text_stays_text_in_every_view():
    tool = ptc.tool(lambda: {MARKUP: [MARKUP * 40]}, name="page", allowed_callers=["programmatic"])
    model = ptc.ScriptedModel(
        ptc.ScriptedModel.program(f"text((await tools.page({{}})).x + '{MARKUP}')"), "Done."
    )
    run = ptc.run(MARKUP, tools=[tool], model=model)
    views = (run.findings(), run.evidence([MARKUP]), run.rehearse(), run.diff(shop.execute("text(1)")))
    inspector = run.inspect()
    for html in [*(view._repr_html_() for view in views), run.to_html(), inspector._outcome.value]:
        assert "&lt;img" in html
        assert "<img" not in html


def test_the_page_stands_alone(tmp_path):
    html = shop.scripted(WRONG).to_html(tmp_path / "run.html")
    assert (tmp_path / "run.html").read_text("utf-8") == html
    assert all(part in html for part in ("<!doctype html>", "absent-field", "Evidence"))
    assert not re.search(r"<script|<link|https?://", html)


def test_the_frame_has_a_row_for_each_call():
    frame = shop.execute("await tools.stock({sku: 'ghost'});\nawait tools.total({})").to_dataframe()
    assert frame[["tool", "status", "line", "result"]].to_numpy().tolist() == [
        ["stock", "error", 1, {"error": "That product is not in the catalogue"}],
        ["total", "ok", 2, 231],
    ]
    assert list(shop.execute("text(1)").to_dataframe().columns) == list(frame.columns)


def test_the_inspector_filters_pages_and_follows_a_line():
    code = "await Promise.all(Array.from({length: 120}, (_, n) => tools.numbered({n})));\n"
    inspector = shop.execute(code + "await tools.stock({sku: 'ghost'})").inspect()
    calls = inspector._calls

    def listed():
        return [position for _, position in calls.list.options]

    calls.later.click()
    calls.later.click()
    assert (listed(), calls.later.disabled) == (list(range(100, 121)), True)
    calls.search.value = 'NUMBERED "n":77'
    assert listed() == [77]
    assert "77" in calls.result.value
    calls.search.value, calls.only_failed.value = "", True
    assert listed() == [120]
    inspector._lines.value = 1
    assert listed() == []
    calls.only_failed.value = False
    assert listed() == list(range(50))
    assert calls.edits == {}


def test_the_inspector_replays_an_edited_result_and_refuses_one_that_is_not_json():
    inspector = shop.execute(WRONG).inspect()
    inspector._calls.result.value = "{units: 5}"
    inspector._replay_button.click()
    assert inspector.replayed is None
    assert "is not JSON" in inspector._outcome.value
    inspector._calls.result.value = '{"units": 5}'
    inspector._replay_button.click()
    assert inspector.replayed.output == "5"
    inspector._reset_button.click()
    inspector._replay_button.click()
    assert inspector.replayed.output == "undefined"


def test_the_inspector_opens_a_run_with_no_program():
    inspector = ptc.run("Hello.", tools=shop.tools(), model=ptc.ScriptedModel("Hello.")).inspect()
    inspector._code.value = "text(6 * 7)"
    inspector._replay_button.click()
    assert inspector.replayed.output == "42"
