"""Drive real JupyterLab in real Chromium, for the browser tests and the inspector's benchmark.

Set PTC_SCREENSHOTS to a folder to keep a picture of each state that `audit` checks.
"""

import contextlib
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

PATIENCE_SECONDS = int(os.environ.get("PTC_PATIENCE", 120))
AXE = Path(__file__).parents[2] / "frontend/node_modules/axe-core/axe.min.js"
VIEWPORT = {"width": 1200, "height": 2000}
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "docmanager-extension/plugin": {"autosave": False},  # It could write a file while a test reads it.
}
_numbers = itertools.count(1)


def find_chromium(playwright):
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)


@contextlib.contextmanager
def jupyterlab(home):
    """Yield the address, token and folder of a JupyterLab that shares no settings with the user's."""
    folder = home / "work"
    folder.mkdir()
    token = secrets.token_hex(16)
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "PTC_HOME")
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
    for name, chosen in _SETTINGS.items():
        path = home / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(chosen))

    def details():
        return "".join(path.read_text() for path in (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"))

    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_until(lambda: server.poll() is not None or details().endswith("}"))
        assert server.poll() is None, (home / "log").read_text()
        yield f"http://127.0.0.1:{json.loads(details())['port']}", token, folder
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


def audit(view, name):
    """Fail if axe-core finds a serious fault in `view`, or if the view is wider than its place."""
    if folder := os.environ.get("PTC_SCREENSHOTS"):
        view.screenshot(path=Path(folder, f"{name}.png"))
    wait_until(lambda: view.evaluate("(view) => view.scrollWidth <= view.clientWidth"))  # Resizing is late.
    if not AXE.exists():
        pytest.skip("no axe-core: run `npm install` in frontend/")
    if not view.page.evaluate("'axe' in window"):
        view.page.evaluate(AXE.read_text("utf-8"))
    found = view.evaluate("(view) => axe.run(view, { preload: false, resultTypes: ['violations'] })")
    serious = [fault for fault in found["violations"] if fault["impact"] in ("serious", "critical")]
    assert not serious, "\n".join(
        f"{node['html'][:200]}\n{node['failureSummary']}" for fault in serious for node in fault["nodes"][:5]
    )


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


class Lab:
    """One notebook in JupyterLab. A test shares files with its kernel in `folder`."""

    def __init__(self, page, address, token, root):
        self.page, self._address, self._token, self._root = page, address, token, root
        self.folder = root / f"test-{next(_numbers)}"
        self.folder.mkdir()
        self.path = self.folder / "notebook.ipynb"

    def open(self, *cells):
        """Open a new notebook with these code cells, and wait for its kernel."""
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        code = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), self.path)
        self._open()

    def _open(self, busy=False):
        if self.page.url == "about:blank":
            self.page.goto(f"{self._address}/lab/workspaces/w{next(_numbers)}?token={self._token}")
            self.page.wait_for_function("window.jupyterapp")
            self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        self.command("docmanager:open", path=self.path.relative_to(self._root).as_posix())
        self.page.wait_for_function(
            "(busy) => { const kernel = jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel;"
            " return busy ? kernel : kernel?.status === 'idle'; }",
            arg=busy,
        )

    def close(self):
        self.page.set_viewport_size(VIEWPORT)
        self.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach((widget) => widget.dispose())")
        self.stop_kernels()

    def reload(self, *, busy=False):
        """Save the notebook and open it in a fresh page, with the same kernel."""
        self.save()
        self.page.goto("about:blank")
        self._open(busy)

    def command(self, name, **arguments):
        """Start one of JupyterLab's commands, such as `notebook:run-all-cells`."""
        self.page.evaluate(
            "([name, args]) => { jupyterapp.commands.execute(name, args); }", [name, arguments]
        )

    def use_theme(self, name):
        """The name is `Light` or `Dark`. It lasts for the tests that follow."""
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
        """Save the notebook, and return it as it is on disk."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reopen(self, *, trusted):
        """End the kernel and open the saved file again. Untrusted output is sanitised."""
        self.close()
        if not trusted:
            notebook = nbformat.read(self.path, as_version=4)
            notebook.metadata["title"] = "Changed elsewhere, so that its signature no longer holds"
            nbformat.write(notebook, self.path)
        self._open()

    def stop_kernels(self):
        headers = {"Authorization": f"token {self._token}"}
        for running in self.page.request.get(f"{self._address}/api/sessions", headers=headers).json():
            self.page.request.delete(f"{self._address}/api/sessions/{running['id']}", headers=headers)
