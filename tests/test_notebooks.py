"""nbval runs the tutorials. These tests hold what it would pass in silence."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
PRIVATE_PATH = re.compile(r"(?<![\w./:-])/(home|Users|root|work|tmp|var|usr|opt)/|\b[A-Z]:\\\\|site-packages")

each_tutorial = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def cells(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


@each_tutorial
def test_every_cell_was_run_once_and_in_order(path):
    counts = [cell.execution_count for cell in cells(path, "code")]
    assert counts == list(range(1, len(counts) + 1))


@each_tutorial
def test_no_error_was_saved_by_accident(path):
    for cell in cells(path, "code"):
        assert "UsageError" not in str(cell.outputs)
        raised = any(output.output_type == "error" for output in cell.outputs)
        assert raised == ("raises-exception" in cell.metadata.get("tags", ())), cell.source


@each_tutorial
def test_nothing_saved_needs_the_kernel_or_the_machine_that_ran_it(path):
    text = path.read_text("utf-8")
    assert "widgets" not in nbformat.read(path, as_version=4).metadata
    assert "vnd.jupyter.widget" not in text
    assert PRIVATE_PATH.search(text) is None


@each_tutorial
def test_it_shows_how_to_use_a_real_model_and_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in cells(path, "markdown"))
    assert re.search(r'model ?= ?"|ptc\.OpenAIModel\(', path.read_text("utf-8").replace('\\"', '"'))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (FOLDER / target).exists()] == []


def test_nbval_fails_on_the_one_cell_whose_saved_view_was_changed(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "01-quickstart.ipynb"
    notebook = nbformat.read(path, as_version=4)
    (view,) = next(cell for cell in notebook.cells if cell.source.startswith("%%ptc_run")).outputs
    view.data["text/plain"] = view.data["text/plain"].replace("81 calls", "80 calls")
    nbformat.write(notebook, path)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert re.search(r"^1 failed, \d+ passed", done.stdout, re.MULTILINE), done.stdout
    assert "80 calls" in done.stdout
