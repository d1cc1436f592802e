"""Time the inspector in real JupyterLab and Chromium: `python benchmarks/explorer.py`.

The browser takes each time, from the event to the first frame that is painted with the result in it. So
the kernel's share and the connection's are included. The first repeat of each is not counted.
"""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import Playwright, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.browser.lab import Lab, find_chromium, jupyterlab, wait_until

REPEATS = 5
SET_UP = """%load_ext ptc_notebook
import ptc_notebook as ptc

async def stock(n: int):
    return {"sku": f"sku-{n}", "units": n % 50, "warehouse": "east"}

async def export():
    return [{"id": n, "name": f"customer {n}", "note": "x" * 54} for n in range(100_000)]

def program(calls):
    asked = f"Array.from({{ length: {calls} }}, (_, n) => tools.stock({{ n }}))"
    return f"const all = await Promise.all({asked});\\ntext(all.filter((s) => s.units < 3).length);"

many, few = (ptc.execute(program(calls), tools=[stock]) for calls in (10_000, 100))
limits = ptc.Limits(result_bytes=20_000_000)
large = ptc.execute("text((await tools.export()).length)", tools=[export], limits=limits)
assert len(large.calls[0].result_json) > 10_000_000 and len(many.calls) == 10_000
print("ready")"""
# A new handle has not been analysed, as after ptc.load.
CELLS = [
    SET_UP,
    *(f"fresh = ptc.Run({name}.record)\n%ptc_inspect fresh" for name in ("many", "large", "few")),
]

ROWS = {
    "open": ("Open 10,000 calls, from running the cell", "1,000"),
    "filter": ("Filter them", "100"),
    "result": ("Open a 10 MB result", ""),
    "frame": ("The longest frame meanwhile", ""),
    "replay": ("Replay 100 calls, from the key", "200"),
}


def start(playwright: Playwright, port: str, server: tuple[str, str, Path]) -> None:
    """Set the page to work. Playwright then leaves, since it would copy every kernel message."""
    browser = playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}")
    print(f"Chromium {browser.version}, Python {platform.python_version()}, {os.cpu_count()} cores\n")
    page = browser.contexts[0].pages[0]
    page.set_default_timeout(300_000)
    lab = Lab(page, *server)
    lab.open(*CELLS)
    lab.run(0)
    lab.output(0).get_by_text("ready", exact=True).wait_for()
    script = Path(__file__).with_suffix(".js").read_text("utf-8")
    page.evaluate(f"(given) => void setTimeout({script}, 2000, given)", ["times.json", REPEATS + 1])


def measure(home: Path) -> dict[str, list[float]]:
    port, saved = home / "chromium/DevToolsActivePort", home / "work/times.json"
    with jupyterlab(home) as server, ExitStack() as stop:
        with sync_playwright() as playwright:
            options = ["--headless", "--no-sandbox", "--remote-debugging-port=0", "--window-size=1200,1600"]
            options += ["--disable-background-networking", f"--user-data-dir={port.parent}", "about:blank"]
            chromium = subprocess.Popen([find_chromium(playwright), *options], stderr=subprocess.DEVNULL)
            stop.callback(chromium.wait)
            stop.callback(chromium.terminate)
            wait_until(lambda: port.exists() and port.read_text())
            start(playwright, port.read_text().split()[0], server)
        wait_until(lambda: saved.exists() and saved.read_text().endswith("}"))
    return json.loads(saved.read_text())


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        times = measure(Path(home))
    if "error" in times:
        raise SystemExit(times["error"])
    print("| What | Median, ms | Range, ms | Aim, ms |\n|---|---|---|---|")
    for key, (name, aim) in ROWS.items():
        timed = times[key][1:]
        print(
            f"| {name} | {statistics.median(timed):,.0f} | {min(timed):,.0f} to {max(timed):,.0f} | {aim} |"
        )


if __name__ == "__main__":
    main()
