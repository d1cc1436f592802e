"""A test asks for `lab`, and calls `lab.open(*cells)`; or for `open_page`, to open a one-file page."""

from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import PATIENCE_SECONDS, VIEWPORT, Lab, find_chromium, jupyterlab


@pytest.fixture(scope="package")
def chromium():
    """It does not last the session, since Playwright keeps an event loop running on this thread."""
    with sync_playwright() as playwright:
        path = find_chromium(playwright)
        if not Path(path).exists():
            pytest.skip("no Chromium: put one on PATH, or run `playwright install chromium`")
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def jupyter_server(chromium, tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture(scope="package")
def lab_page(chromium):
    """Loading JupyterLab is the slow part, so the tests share one page, each with a notebook of its own."""
    context = new_context(chromium)
    yield context.new_page()
    context.close()


@pytest.fixture
def lab(lab_page, jupyter_server):
    lab = Lab(lab_page, *jupyter_server)
    yield lab
    lab.close()


@pytest.fixture
def open_page(chromium, tmp_path):
    """Return a function that opens a page from a file, offline. Any error in it fails the test."""
    context, errors = new_context(chromium, offline=True), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_page(html):
        path = tmp_path / f"page-{len(context.pages)}.html"
        path.write_text(html, "utf-8")
        page = context.new_page()
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert errors == []


def new_context(chromium, **options):
    context = chromium.new_context(viewport=VIEWPORT, permissions=["clipboard-read"], **options)
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    return context
