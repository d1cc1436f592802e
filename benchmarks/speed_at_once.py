"""Print the memory of 50 runs that all wait in a tool at once. speed.py runs it in a fresh process.

With the argument `spawned`, no worker is forked, as on macOS and Windows.
"""

import asyncio
import json
import sys
import time

import psutil

import ptc_notebook as ptc
from ptc_notebook.sandbox import pool

RUNS = 50


def memory():
    """Each process counts its own pages and, where the system tells, its share of those that it shares."""
    kernel = psutil.Process()
    sizes = [process.memory_full_info() for process in (kernel, *kernel.children(recursive=True))]
    return sum(getattr(size, "pss", size.uss) for size in sizes)


async def main():
    everyone, measured = asyncio.Barrier(RUNS), []

    async def meet(n: int) -> int:
        if await everyone.wait() == 0:
            measured.extend([time.perf_counter() - began, memory()])
        await everyone.wait()
        return n

    began = time.perf_counter()
    programs = (f"text(await tools.meet({{n: {n}}}))" for n in range(RUNS))
    runs = await asyncio.gather(*(ptc.aexecute(code, tools=[meet]) for code in programs))
    if [run.output for run in runs] != [str(n) for n in range(RUNS)]:
        raise SystemExit("A run gave a wrong output.")
    print(json.dumps(measured))


if __name__ == "__main__":
    if sys.argv[1:] == ["spawned"]:
        pool.CAN_FORK = False
    asyncio.run(main())
