"""Real JupyterLab in real Chromium. A test asks for `lab`, and calls `lab.open(*cells)`."""

import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 120
_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def chromium():
    """Not for the whole session: Playwright keeps an event loop running on this thread while it is open."""
    with sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome")
        path = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(path).exists():
            pytest.skip("no Chromium: put one on PATH, or run `playwright install chromium`")
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def jupyter_server(chromium, tmp_path_factory):
    """The address, token and folder of a JupyterLab that shares no settings with the user's."""
    home = tmp_path_factory.mktemp("jupyter")
    folder = home / "work"
    folder.mkdir()
    token = secrets.token_hex(16)
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    environment |= {name: str(home / name) for name in places} | {"JUPYTER_TOKEN": token}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_until(lambda: server.poll() is not None or "is running at" in (home / "log").read_text())
        assert server.poll() is None, (home / "log").read_text()
        details = json.loads(next((home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")).read_text())
        yield f"http://127.0.0.1:{details['port']}", token, folder
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@pytest.fixture
def lab(chromium, jupyter_server):
    context = chromium.new_context(viewport={"width": 1200, "height": 1600})
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    lab = Lab(context.new_page(), *jupyter_server)
    yield lab
    lab.stop_kernels()
    context.close()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


class Lab:
    """One page of JupyterLab. Kernels work in `folder`, so a test and its tools can share files."""

    def __init__(self, page, address, token, root):
        self.page, self._address, self._token, self._root = page, address, token, root
        self.folder = root / f"test-{next(_numbers)}"
        self.folder.mkdir()
        self.path = self.folder / "notebook.ipynb"

    def open(self, *cells):
        """Opens a new notebook with these code cells, and waits for its kernel."""
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        code = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), self.path)
        self._visit()

    def _visit(self):
        place = self.path.relative_to(self._root).as_posix()
        workspace = f"w{next(_numbers)}"
        self.page.goto(f"{self._address}/lab/workspaces/{workspace}/tree/{place}?token={self._token}")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def command(self, name, **arguments):
        """Starts one of JupyterLab's commands, such as `notebook:run-all-cells`."""
        self.page.evaluate(
            "([name, args]) => { jupyterapp.commands.execute(name, args); }", [name, arguments]
        )

    def use_theme(self, name):
        """`Light` or `Dark`. It lasts for the tests that follow."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run(self, index):
        self.page.evaluate("(n) => { jupyterapp.shell.currentWidget.content.activeCellIndex = n; }", index)
        self.command("notebook:run-cell")

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def save(self):
        """Saves the notebook, and gives it as it is on disk."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reopen(self, *, trusted):
        """Ends the kernel and opens the saved file again. What is not trusted goes through the sanitiser."""
        self.page.goto("about:blank")
        self.stop_kernels()
        if not trusted:
            notebook = nbformat.read(self.path, as_version=4)
            notebook.metadata["title"] = "Changed elsewhere, so that its signature no longer holds"
            nbformat.write(notebook, self.path)
        self._visit()

    def stop_kernels(self):
        headers = {"Authorization": f"token {self._token}"}
        for running in self.page.request.get(f"{self._address}/api/sessions", headers=headers).json():
            self.page.request.delete(f"{self._address}/api/sessions/{running['id']}", headers=headers)
