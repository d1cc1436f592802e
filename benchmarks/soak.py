"""Runs programs with faults mixed in, and fails unless what the process holds stays flat.

python benchmarks/soak.py [PROGRAMS]
"""

import argparse
import asyncio
import gc
import random
import sys
import threading
import time
from typing import NamedTuple

import psutil

import ptc_notebook as ptc

MB = 1 << 20
# Allocators keep some of what is freed. Over 5,000 programs, a leak of 10 kB each is past these.
KERNEL_SLACK, WORKER_SLACK = 20 * MB, 40 * MB


async def echo(n: int) -> int:
    return n


def page(size: int) -> str:
    print("fetching")
    return "x" * size


async def hang():
    await asyncio.sleep(600)


def leave():
    sys.exit(1)


def kill_worker():
    for worker in psutil.Process().children():
        worker.kill()


TOOLS = [
    *(ptc.tool(function, allowed_callers=["programmatic"]) for function in (echo, page, leave, kill_worker)),
    ptc.tool(page, name="threaded", concurrency=4, allowed_callers=["programmatic"]),
    ptc.tool(hang, timeout=0.005, allowed_callers=["programmatic"]),
    ptc.tool(echo, name="write", needs_approval=True, allowed_callers=["programmatic"]),
]
# How often, the program, its limits, and its output or else its error's kind or else its status.
MIX = [
    (40, "text(await tools.echo({n: 1}));", {}, "1"),
    (10, "text((await Promise.all([1, 2, 3].map((n) => tools.echo({n})))).join());", {}, "1,2,3"),
    (10, "text((await tools.page({size: 2e5})).length);", {}, "200000"),
    (5, "text((await tools.threaded({size: 10})).length);", {}, "10"),
    (5, "await new Promise((wake) => setTimeout(wake, 1)); text('woken');", {}, "woken"),
    (4, "text('error' in await tools.hang());", {}, "true"),
    (4, "text('error' in await tools.leave());", {}, "true"),
    (4, "await tools.write({n: 1});", {}, "paused"),
    (4, "const = 1;", {}, "syntax"),
    (4, "tools.echo({n: 1}); null.field;", {}, "exception"),
    (3, "await new Promise(() => {});", {}, "stalled"),
    (3, "for (;;) tools.echo({n: 1});", {"max_calls": 20}, "limit"),
    (3, "for (;;) text('x'.repeat(200));", {"output_bytes": 100}, "limit"),
    (1, "const all = []; for (;;) all.push(new Array(1e5).fill(1));", {"memory_mb": 32}, "limit"),
    (0.5, "await tools.echo({n: 1}); for (;;);", {"cpu_seconds": 0.02}, "limit"),
    (0.5, "for (;;);", {"wall_seconds": 0.02}, "limit"),
    (0.5, "await tools.kill_worker(); for (;;);", {}, "crashed"),
    (0.5, "'x'.repeat(2 ** 28).split('');", {}, "crashed"),
]
# A new worker would hide a leak in the old one, so the last part of the soak keeps one alive throughout.
SPARING_THE_WORKER = MIX[:-4]


class Held(NamedTuple):
    processes: int
    threads: int
    descriptors: int
    kernel_bytes: int
    worker_bytes: int


def play(case):
    _, code, limits, expected = case
    run = ptc.execute(code, tools=TOOLS, limits=ptc.Limits(**limits))
    outcome = run.output or (run.error.kind if run.error else run.status)
    if outcome != expected:
        raise SystemExit(f"{code} ended in {outcome!r} ({run.error}), and not in {expected!r}.")


def held():
    play(MIX[0])  # Leaves one worker that has started and is idle.
    gc.collect()
    for thread in threading.enumerate():
        if thread.name in ("ptc-tool", "ptc-sandbox"):
            thread.join(30)  # One that has given its answer may not have ended yet.
    kernel = psutil.Process()
    workers = kernel.children(recursive=True)
    return Held(
        len(workers),
        threading.active_count(),
        kernel.num_handles() if sys.platform == "win32" else kernel.num_fds(),
        kernel.memory_info().rss,
        sum(worker.memory_info().rss for worker in workers),
    )


def soak(programs):
    """Yields how many programs have run and what is held, at the start and after each fifth."""
    choice = random.Random(7)
    for case in [*MIX, *SPARING_THE_WORKER]:
        play(case)
    yield 0, held()
    for fifth in range(1, 6):
        mix = MIX if fifth <= 3 else SPARING_THE_WORKER
        for case in choice.choices(mix, [case[0] for case in mix], k=programs // 5):
            play(case)
        yield fifth * (programs // 5), held()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="?", type=int, default=5000)
    began, seen = time.perf_counter(), []
    print("| Programs | Workers | Threads | Descriptors | Kernel | Worker |\n|---|---|---|---|---|---|")
    for done, now in soak(parser.parse_args().programs):
        seen.append(now)
        cells = [f"{done:,}", *map(str, now[:3]), *(f"{size / MB:.0f} MB" for size in now[3:])]
        print(f"| {' | '.join(cells)} |", flush=True)
    slack = Held(0, 0, 0, KERNEL_SLACK, WORKER_SLACK)
    if grown := [name for n, name in enumerate(Held._fields) if seen[-1][n] > seen[0][n] + slack[n]]:
        raise SystemExit(f"Not flat: {', '.join(grown)}.")
    print(f"\nFlat, in {time.perf_counter() - began:.0f} s.")


if __name__ == "__main__":
    main()
