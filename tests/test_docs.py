"""Run the examples in the README and the manual, each page in one kernel, and check outputs and links."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.server import KEY, run_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
EXAMPLE = re.compile(
    r"^(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    """List the code of each example that can run, with the output that the page shows for it."""
    return [(code, shown) for skipped, code, shown in EXAMPLE.findall(page.read_text("utf-8")) if not skipped]


def matches(shown, output):
    """Compare two texts, however they are wrapped. In `shown`, "..." stands for anything."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(pattern, " ".join(output.split())) is not None


def run_examples(pairs, folder):
    for data in folder / "data", folder / "notebooks" / "data":  # Beside the tutorials, and in a clone.
        data.mkdir(parents=True)
        shutil.copy(ROOT / "notebooks" / "data" / "scripted-chat-log.jsonl", data)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code, _ in pairs])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    for cell, (code, shown) in zip(notebook.cells, pairs, strict=True):
        assert "UsageError" not in "".join(each.get("text", "") for each in cell.outputs)
        output = "".join(text_of(each) for each in cell.outputs if each.get("name") != "stderr")
        assert not shown or matches(shown, output), f"{code}\ngave:\n{output}\nThe page shows:\n{shown}"


def text_of(output):
    return output.get("text") or output.get("data", {}).get("text/plain", "")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_give_the_output_shown(page, tmp_path):
    run_examples(examples(page), tmp_path)


def test_the_first_page_goes_from_a_log_to_a_shipped_version(server, tmp_path, monkeypatch):
    def reply(body):
        last = body["input"][-1]
        sku = "dock" if "dock" in str(last) else "keyboard"
        return last.get("output") or run_program(f"text((await tools.get_stock({{sku: '{sku}'}})).units)")

    server.fallback = reply
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    every = [(code, shown) for _, code, shown in EXAMPLE.findall((ROOT / "docs/index.md").read_text("utf-8"))]
    afterwards = "test_answers_hold()\nprint(report.score, run.answer)", "1.0 7"
    run_examples([*every, afterwards], tmp_path)
    # Two requests each for the first run, both cases and the shipped run. The test in CI sends none.
    assert len(server.requests) == 8
    assert "Quote the figures" in server.requests[-1]["instructions"]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
