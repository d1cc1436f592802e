"""Measure what keeping a run costs, and how fast the history answers.

Run it with `python benchmarks/keeping.py`. It uses a temporary store.
"""

import os
import statistics
import tempfile
import threading
import time

import ptc_notebook as ptc
from ptc_notebook.store import erasing, runs
from ptc_notebook.store.database import Database

PAIRS = 41
READS = "text((await Promise.all(Array.from({length: 1000}, (_, n) => tools.read({n})))).length)"


def plain(n: int) -> dict[str, int]:
    return {"n": n, "units": n % 40}


async def awaited(n: int) -> dict[str, int]:
    return plain(n)


def timed(work):
    """Return the seconds until `work` returns, and our CPU until the store has finished with it too."""
    start, cpu = time.perf_counter(), time.process_time()
    work()
    returned = time.perf_counter() - start
    for thread in threading.enumerate():
        if thread.name == "ptc-store":
            thread.join()
    return returned, time.process_time() - cpu


def keeping(label, function):
    tools = [ptc.tool(function, name="read", allowed_callers=["programmatic"])]

    def run(keep):
        return timed(lambda: ptc.execute(READS, tools=tools, keep=keep).raise_for_status())

    run(True)
    pairs = [{keep: run(keep) for keep in (n % 2 == 0, n % 2 == 1)} for n in range(PAIRS)]
    base = statistics.median(pair[False][0] for pair in pairs)
    returned, stored = (statistics.median(p[True][n] / p[False][n] - 1 for p in pairs) for n in (0, 1))
    print(f"1,000 parallel reads, {label}: {base * 1000:.0f} ms; keep=True adds {returned:.1%}", end="")
    print(f" to its time, and {stored:.1%} to the kernel's CPU with its background commit")


def history():
    with Database.open().write() as connection:
        erasing.clear(connection)
        for n in range(10_000):
            code = f"const rows = await Promise.all([1, 2, 3].map((n) => tools.plain({{n}}))); text({n})"
            runs.add(connection, ptc.execute(code, tools=[plain]).record)
    for label, ask in {
        "history()": ptc.history,
        "history(), reading every run listed": lambda: [run.output for run in ptc.history()],
        "history(search=...), matching none": lambda: ptc.history(search="absent"),
    }.items():
        print(
            f"10,000 kept runs, {label}: {statistics.median(timed(ask)[0] for _ in range(9)) * 1000:.1f} ms"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["PTC_HOME"] = home
        keeping("async def", awaited)
        keeping("plain def", plain)
        history()
