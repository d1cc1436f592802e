"""The extension is installed with the package, so reinstall that after `npm run build` in labextension/."""

import os
from pathlib import Path

from playwright.sync_api import expect

PROGRAM = """%%ptc_js --replay "it's"
// It's a comment here, and none in Python.
const low = (await tools.list_stock({})).filter((item) => item.units < 5);
text(`${low.length} are low`);"""
PROMPT = "What's low in stock, and is it for sale?\nDon't list more than 3."


def colour(lab, cell, word):
    """Return the colour in which the editor draws the first `word` after the magic's line."""
    return lab.cell(cell).evaluate(
        """(cell, word) => {
            for (const line of [...cell.querySelectorAll(".cm-line")].slice(1)) {
                const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
                while (texts.nextNode()) {
                    const node = texts.currentNode;
                    if (node.data.includes(word)) return getComputedStyle(node.parentElement).color;
                }
            }
        }""",
        word,
    )


def marked(lab, cell):
    """Locate the coloured pieces of a cell, after its first line."""
    return lab.cell(cell).locator(".cm-line:not(:first-child) span[class^='ͼ']")


def test_programs_are_javascript_prompts_are_plain_and_the_rest_stays_python(lab):
    python = "# Python.\ndef stock(sku):\n    # A comment.\n    return 'lamp'"
    prompts = [f"%%ptc_{magic} --model m\n{PROMPT}" for magic in ("run", "eval", "compare", "optimize")]
    lab.open(python, PROGRAM, python.replace("# Python.", "%%ptc_tool"), *prompts)
    expect(marked(lab, 0).first).to_have_text("def")
    keyword, comment = colour(lab, 0, "def"), colour(lab, 0, "A comment")
    expect(marked(lab, 1).first).to_have_text("// It's a comment here, and none in Python.")
    assert (colour(lab, 1, "const"), colour(lab, 1, "a comment here")) == (keyword, comment)
    expect(marked(lab, 2).first).to_have_text("def")
    assert colour(lab, 2, "def") == keyword != comment
    for cell in range(3, 7):
        expect(lab.cell(cell)).to_contain_text("Don't list")
        expect(marked(lab, cell)).to_have_count(0)
    if folder := os.environ.get("PTC_SCREENSHOTS"):
        lab.page.screenshot(path=Path(folder, "highlighting.png"))


def test_the_language_follows_the_first_line_as_it_is_typed(lab):
    lab.open("\nconst total = 1;")
    keys, declaration = lab.page.keyboard, marked(lab, 0).get_by_text("const", exact=True)
    expect(marked(lab, 0).last).to_have_text(";")
    plain = colour(lab, 0, "const")
    lab.cell(0).locator(".cm-line").first.click()
    keys.type("%%ptc_js")
    expect(declaration).not_to_have_css("color", plain)
    keys.press("ArrowDown")
    keys.press("Control+/")
    expect(lab.cell(0)).to_contain_text("// const total")
    keys.press("Control+Home")
    keys.press("End")
    keys.press("Backspace")
    keys.press("Backspace")
    keys.type("run")
    expect(marked(lab, 0)).to_have_count(0)
