"""A report's page needs no kernel, so these tests open it in Chromium alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import ptc_notebook as ptc
from ptc_notebook.views.markup import page as plain_page
from tests.browser.lab import audit
from tests.support.shop import get_stock

MARKUP = '</style></script><img src=x onerror="document.title=1">'
REFUSAL = "I am sorry, but I could not find that order among the open ones."
Script = ptc.ScriptedModel


def compared(count):
    """The new arm fixes every 50th case and breaks the last. Each case is a conversation with one call."""

    def model(wrong):
        def answer(seen):
            number = ptc.current_trial().case.data
            return (
                REFUSAL if wrong(number) else f"Order {number} is cancelled, and the dock is back in stock."
            )

        return Script("Which order?", Script.calls(("get_stock", {"sku": "dock"})), answer)

    cases = [
        ptc.Case(
            f"Cancel my order, says customer {n}. {MARKUP}", "cancelled", user=[f"It is order {n}."], data=n
        )
        for n in range(1, count + 1)
    ]
    arms = {
        "old": {"model": model(lambda n: n % 50 == 1)},
        "new": {"model": model(lambda n: n == count), "instructions": "Look the order up."},
    }
    return ptc.compare(cases, arms=arms, tools=[get_stock], route="direct", measure="correct")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    def make():
        small = compared(6)
        view = plain_page("In a notebook", small._repr_mimebundle_()["text/html"])
        return {"large": compared(500).to_html(), "page": small.to_html(), "view": view}

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:  # Playwright has this thread.
        patch.setenv("PTC_HOME", str(tmp_path_factory.mktemp("ptc_home")))
        return pool.submit(make).result()


def shown(page):
    """The outcome of each visible row. Playwright's own CSS engine is slow on a page of this size."""
    rows = "[...document.querySelectorAll('.ptc-case')].filter((row) => row.checkVisibility())"
    return page.evaluate(rows + ".map((row) => row.querySelector('span span').textContent)")


def test_500_cases_open_offline_filter_to_the_changed_and_show_any_conversation(open_page, pages):
    assert not any(
        advice in pages["large"] for advice in ("ptc.load", "%ptc_", "report.", "report&#39;s", "inspect")
    )
    page = open_page(pages["large"])
    assert len(shown(page)) == 500 and page.evaluate("document.querySelector('img, script')") is None

    row = page.locator("xpath=id('case-437')/..")
    row.locator("summary").first.click()
    old, new = row.locator(".ptc-side").all()
    for side in (old, new):
        for said in ("Which order?", "It is order 437.", "get_stock", "Order 437 is cancelled"):
            expect(side).to_contain_text(said, use_inner_text=True)
    assert old.bounding_box()["y"] == new.bounding_box()["y"]

    page.click("xpath=id('ptc-changed')")
    assert shown(page) == ["broke"] + ["fixed"] * 10
    page.click("xpath=id('ptc-wrong')")
    assert shown(page) == ["broke"]
    page.click("xpath=//*[@class='ptc-cause']/summary")
    page.click("xpath=//*[@class='ptc-cause']//a")
    expect(page.locator("xpath=id('case-500')")).to_be_in_viewport()


@pytest.mark.parametrize("kind", ["page", "view"])
def test_a_report_reads_well_in_either_theme_and_in_a_narrow_window(open_page, pages, kind):
    page = open_page(pages[kind])
    row = page.locator(".ptc-case").first
    row.locator("summary").first.click()
    # In a window of 700 px, JupyterLab leaves an output about 520.
    for scheme, width in (("light", 1100), ("dark", 520)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 1400})
        said = row.locator(".ptc-said").last
        expect(said).to_contain_text(REFUSAL)
        assert said.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth && cell.clientWidth > 200")
        audit(page.locator("main"), f"report-{kind}-{scheme}")
