"""Time a forecast of a log, and of ten times as many conversations: `python benchmarks/forecast.py LOG`.

LOG is a JSON file with a list of conversations. The larger log is that list ten times over.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

import ptc_notebook as ptc


def cpu_seconds() -> float:
    """Return the processor time of this process and of its V8 workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(title: str, path: Path) -> None:
    wall, cpu = time.perf_counter(), cpu_seconds()
    forecast = ptc.forecast(path)
    forecast.to_html()
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    print(f"{title:<22}{len(forecast.runs):>14,}{forecast.requests:>10,}{wall:>9.2f}{cpu:>9.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    log = Path(sys.argv[1])
    print(f"{'':<22}{'conversations':>14}{'requests':>10}{'wall s':>9}{'CPU s':>9}")
    measure("first, with imports", log)
    measure("again", log)
    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder, "log.json")
        larger.write_text(json.dumps(json.loads(log.read_bytes()) * 10), "utf-8")
        measure("ten times as many", larger)
