"""Time replay, findings and evidence: `python benchmarks/analysis.py`.

Each figure is the median of its repeats, after one that is not timed.
"""

import os
import platform
import statistics
import time
from collections.abc import Callable

import ptc_notebook as ptc

TOGETHER = """
const all = await Promise.all(Array.from({ length: COUNT }, (_, n) => tools.stock({ n })));
text(all.filter((s) => s.units < 3).length);"""
ONE_BY_ONE = """
let low = 0;
for (let n = 0; n < COUNT; n++) low += (await tools.stock({ n })).units < 3;
text(low);"""
PAUSE_SECONDS = 0.05
"""Between repeats, as between a person's edits. The worker prepares its next isolate meanwhile."""


def stock(n: int) -> dict[str, object]:
    return {"sku": f"sku-{n}", "units": n % 50, "warehouse": "east"}


def recorded(program: str, calls: int) -> ptc.Run:
    run = ptc.execute(program.replace("COUNT", str(calls)), tools=[stock])
    run.raise_for_status()
    assert run.replay().output == run.output
    return run


def report(name: str, work: Callable[[], object], repeats: int, aim: str = "") -> None:
    times = []
    for _ in range(repeats + 1):
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    timed = times[1:]
    print(f"| {name} | {statistics.median(timed):,.1f} | {min(timed):,.1f} to {max(timed):,.1f} | {aim} |")


def main() -> None:
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| What | Median, ms | Range, ms | Aim, ms |\n|---|---|---|---|")
    together, serial = recorded(TOGETHER, 100), recorded(ONE_BY_ONE, 100)
    most = recorded(TOGETHER, 10_000)
    report("Replay 100 calls made together", together.replay, 30, "20")
    report("Replay 100 calls made one by one", serial.replay, 30, "20")
    report("Findings of 100 calls", lambda: ptc.Run(together.record).findings(), 30)
    report("Findings of 10,000 calls", lambda: ptc.Run(most.record).findings(), 5)
    report("Evidence of 10,000 calls", lambda: ptc.Run(most.record).evidence(), 5)


if __name__ == "__main__":
    main()
