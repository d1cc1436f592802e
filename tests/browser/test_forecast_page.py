import pytest
from playwright.sync_api import expect

import ptc_notebook as ptc
from tests.browser.lab import audit
from tests.forecast.logs import cursors, fan_out, independent, log_of, single


@pytest.mark.parametrize(("scheme", "width"), [("light", 1000), ("dark", 1000), ("light", 380)])
def test_the_page_is_readable_and_a_chain_opens_to_its_program(open_page, scheme, width):
    log, _ = log_of(lambda chance: chance.choice([fan_out, cursors, independent, single])(chance), 24)
    page = open_page(ptc.forecast(log).to_html())
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    paging = page.locator(".ptc-chain", has_text="page by page")
    paging.locator("summary").click()
    expect(paging.get_by_text("while", exact=True)).to_be_visible()
    audit(page.locator(".ptc-forecast"), f"forecast-{scheme}-{width}")
