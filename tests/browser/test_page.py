"""The one-file pages need no kernel, so these tests open them in Chromium alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import ptc_notebook as ptc
from tests.browser.lab import audit
from tests.support.shop import payer, stock

MARKUP = '</script><!--<script><img src=x onerror="document.title=1">'
PROGRAM = f"""const page = await tools.fetch_page({{ url: {MARKUP!r} }});
const wanted = page.rows.filter((row) => row.n === 12345);
await tools.fetch_page({{ url: "gone" }});
text([wanted, page.title, page.missing]);"""


@ptc.tool(allowed_callers=["programmatic"])
def fetch_page(url: str) -> dict:
    if url == "gone":
        raise ptc.ToolError(MARKUP)
    return {"title": MARKUP, MARKUP: 1, "rows": [{"n": n, "name": f"row {n}"} for n in range(12_500)]}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    def make():
        script = ptc.ScriptedModel(ptc.ScriptedModel.program(PROGRAM), f"{MARKUP} [x](javascript:alert(1))")
        run = ptc.run(MARKUP, tools=[fetch_page], model=script)
        return {"static": run.to_html(), "explorer": run.to_html(interactive=True)}

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:  # Playwright has this thread.
        patch.setenv("PTC_HOME", str(tmp_path_factory.mktemp("ptc_home")))
        return pool.submit(make).result()


@pytest.mark.parametrize("kind", ["static", "explorer"])
def test_text_stays_text_and_reads_well_in_either_theme(open_page, pages, kind):
    page = open_page(pages[kind])
    if kind == "explorer":
        page.locator(".ptc-call").first.click()
        expect(page.get_by_role("tree")).to_contain_text(f"{MARKUP}: 1")
    expect(page.locator(".ptc-answer")).to_contain_text(MARKUP)
    assert page.locator("img, a").count() == 0
    assert page.locator("script").count() == (2 if kind == "explorer" else 0)
    assert page.title() == MARKUP
    for scheme, width in (("light", 1000), ("dark", 600)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 1400})
        audit(page.locator("main"), f"page-{kind}-{scheme}")


def test_the_explorer_reads_any_value_offline_and_edits_nothing(open_page, pages):
    page = open_page(pages["explorer"])
    expect(page.get_by_role("button", name="Replay")).to_have_count(0)
    page.get_by_role("button", name="wanted: 1 item").click()
    expect(page.get_by_role("tree")).to_contain_text('name: "row 12345"')
    page.get_by_role("button", name="Close the variable").click()

    page.get_by_label("Filter calls").fill('"row 12499"')
    page.locator(".ptc-call").click()
    tree, chosen = page.get_by_role("tree"), page.get_by_role("treeitem", selected=True)
    page.get_by_label("Search the result").fill("row 1234")
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_text("11 of 11")).to_be_visible()
    expect(chosen).to_have_text('name: "row 12349"never touched')
    expect(chosen).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 400
    for key in ("ArrowLeft", "ArrowLeft", *["ArrowUp"] * 4):
        tree.press(key)
    expect(chosen).to_contain_text('12345: {n: 12345, name: "row 12345"}reached the model')
    page.get_by_role("button", name="Copy").press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == '{"n":12345,"name":"row 12345"}'

    page.get_by_role("button", name="Go to line 1").click()
    expect(page.locator(".ptc-target")).to_be_focused()


def conversation():
    Script = ptc.ScriptedModel
    pay, _ = payer(writes=True)
    check = "for (const sku of ['lamp', 'dock', 'sofa']) text(await tools.stock({ sku }));"
    model = Script(Script.program(check), "We have **3 lamps** and 22 docks. Sofas are not sold here.")
    first = ptc.run("What do you have in stock?", tools=[stock, pay], model=model)

    ordering = Script(*[Script.calls(("pay", {"order": "A-7"})), "Order A-7 is paid. Anything else?"] * 2)
    return ptc.run(
        "I will take a lamp. It is order A-7.", after=first, model=ordering, user=["Pay it again."]
    )


@pytest.mark.parametrize("interactive", [False, True])
def test_a_conversation_reads_well_in_either_theme_and_in_a_narrow_window(open_page, interactive):
    with ThreadPoolExecutor() as pool:
        page = open_page(pool.submit(lambda: conversation().to_html(interactive=interactive)).result())
    expect(page.locator(".ptc-message")).to_have_count(6)
    expect(page.locator(".ptc-message").first).to_contain_text("What do you have in stock?")
    if interactive:
        page.get_by_role("button", name="2 pay").click()
        expect(page.get_by_role("group", name="Call 2")).to_contain_text("paid A-7")
    for scheme, width in (("light", 1000), ("dark", 1000), ("light", 420)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 1400})
        audit(
            page.locator("main"), f"conversation-{'explorer' if interactive else 'static'}-{scheme}-{width}"
        )
