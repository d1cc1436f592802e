"""Prints the tables of docs/performance.md: `python benchmarks/speed.py`, on an idle machine.

It needs the `bench` extra. Name sections (`peers`, `step`, `notebook`, `growth`) to run only those.
"""

import argparse
import contextlib
import gc
import importlib.metadata
import os
import platform
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import speed_contenders as contenders
import speed_floors
import speed_notebook

import ptc_notebook as ptc

PAUSE_SECONDS = 0.03
"""Before each sample, so that no product's clearing up is counted against the next."""


def table(title, head, rows):
    print(f"\n### {title}\n")
    for row in [head, ["---"] * len(head), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.02 else 0}f} ms"


def judged(target, holds):
    return f"{target}: {'met' if holds else '**missed**'}"


def settle():
    gc.collect()
    time.sleep(PAUSE_SECONDS)


def race(work, runners, rounds):
    """Each runner's median. They take turns, each round led by the next; the first round is not counted."""
    names, samples = list(runners), {name: [] for name in runners}
    for number in range(rounds + 1):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            settle()
            seconds, answer = runners[name](work)
            if answer != work.answer:
                raise SystemExit(f"{name} gave {answer!r} for '{work.name}', and not {work.answer}.")
            samples[name].append(seconds)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def peers(rounds):
    # The work, the aim in seconds, the most time allowed as a share of Monty's, and as a multiple of Node's.
    plan = [
        (contenders.TRIVIAL, 0.005, None, None),
        (contenders.parallel(1000), 0.06, 0.25, None),
        (contenders.sequential(1000), 0.5, 2.0, None),
        (contenders.large_result(100_000), 0.3, 0.2, None),
        (contenders.computation(200_000), None, 0.5, 1.5),
        (contenders.parallel_by_alias(1000), None, None, None),
        (contenders.sequential_to_def(1000), None, None, None),
    ]
    times, ratios = [], []
    with contenders.monty() as monty, contenders.quickjs() as quickjs:
        runners = {"ptc_notebook": contenders.ours, "Monty": monty, "quickjs-rs": quickjs}
        runners |= {"Node": contenders.node} if contenders.NODE else {}
        for work, aim, of_monty, of_node in plan:
            took = race(work, runners, rounds)
            ours = took["ptc_notebook"]
            times.append([work.name, *map(ms, took.values()), judged(ms(aim), ours <= aim) if aim else ""])
            share = {name: ours / seconds for name, seconds in took.items()}
            allowed = [judged(f"{of_monty} of Monty", share["Monty"] <= of_monty)] if of_monty else []
            if of_node and "Node" in share:
                allowed.append(judged(f"{of_node} of Node", share["Node"] <= of_node))
            ratios.append(
                [work.name, *(f"{share[name]:,.2f}" for name in list(runners)[1:]), "; ".join(allowed)]
            )
    table("Whole programs", ["Work", *runners, "Our aim"], times)
    table("Our time as a share of theirs", ["Work", *list(runners)[1:], "Most allowed"], ratios)


def step(rounds):
    work = contenders.sequential(1000)
    whole = race(work, {"ptc_notebook": contenders.ours}, rounds)["ptc_notebook"] / 1000
    parts = speed_floors.measure(rounds)
    parts["The rest: validation, the tool's task, the record, the call's line"] = whole - sum(parts.values())
    rows = [[name, f"{seconds * 1e6:.0f} µs", f"{seconds / whole:.0%}"] for name, seconds in parts.items()]
    table(f"One sequential call ({whole * 1e6:.0f} µs)", ["Part", "Time", "Share"], rows)


def notebook(rounds):
    starts = [speed_notebook.start_up() for _ in range(3)]
    load, first = (statistics.median(start[n] for start in starts) for n in (0, 1))
    heavy = sorted({name for start in starts for name in start[2]})
    with speed_notebook.Kernel() as kernel:
        pairs = kernel.with_and_without_live_view(contenders.sequential(10_000), 3 * rounds)
        interrupt = kernel.time_an_interrupt()
    plain = statistics.median(without for without, _ in pairs)
    low, added, high = statistics.quantiles([live / without - 1 for without, live in pairs], n=4)
    rows = [
        ["`%load_ext`", ms(load), judged("300 ms", load <= 0.3)],
        ["Heavy libraries that it imports", ", ".join(heavy) or "none", judged("none", not heavy)],
        ["The first `%%ptc_js`, its view included", ms(first), judged("500 ms", first <= 0.5)],
        [
            f"The live view, on 10,000 sequential calls ({ms(plain)})",
            f"{added:+.0%} (middle half of {len(pairs)} pairs: {low:+.0%} to {high:+.0%})",
            judged("10%", added < 0.1),
        ],
        ["Back from an interrupt of an endless loop", ms(interrupt), judged("1 s", interrupt <= 1)],
    ]
    table("In a Jupyter kernel", ["What", "Measured", "Our aim"], rows)


def checked(work, tools=contenders.TOOLS):
    run = contenders.execute(work, tools)
    if run.output != str(work.answer):
        raise SystemExit(f"'{work.name}' gave {run.output}, and not {work.answer}.")
    return run


def running(make_work):
    def prepare(size):
        work = make_work(size)
        return lambda: checked(work)

    return prepare


def defining_tools(count):
    calls = ", ".join(f"tools.echo{n}({{n: {n}}})" for n in range(count))
    code = f"const answer = (await Promise.all([{calls}])).reduce((sum, n) => sum + n, 0);"
    work = contenders.Work("tools", code, "", sum(range(count)))
    return lambda: checked(
        work,
        [ptc.tool(contenders.echo, name=f"echo{n}", allowed_callers=["programmatic"]) for n in range(count)],
    )


def saving(calls):
    run = checked(contenders.parallel(calls))

    def save_and_load():
        with tempfile.TemporaryDirectory() as folder:
            run.save(Path(folder, "run.json"))
            if ptc.load(Path(folder, "run.json")).calls != run.calls:
                raise SystemExit("A loaded run differs from the one saved.")

    return save_and_load


def cost(job, rounds):
    """The first time, the median of the rest, and the peak of Python's allocations in a further run."""
    times = []
    for _ in range(rounds + 1):
        settle()
        checked(contenders.TRIVIAL)  # Waits for the worker to free what the last round held.
        settle()
        times.append(contenders.timed(job)[0])
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return times[0], statistics.median(times[1:]), peak


def growth(rounds):
    rows = []
    for name, prepare, size in [
        ("1,000 and 10,000 parallel calls", running(contenders.parallel), 1000),
        ("1,000 and 10,000 sequential calls", running(contenders.sequential), 1000),
        ("A result of 5 and 50 MB", running(contenders.large_result), 50_000),
        ("50 and 500 tools, defined and each called", defining_tools, 50),
        ("A run of 1,000 and 10,000 calls, saved and loaded", saving, 1000),
    ]:
        (_, short, small), (first, long, large) = (cost(prepare(n), rounds) for n in (size, 10 * size))
        memory = [f"{small / 1e6:,.1f} MB", f"{large / 1e6:,.1f} MB", f"{large / small:.1f}"]
        rows.append([name, ms(short), ms(long), f"{long / short:.1f}", ms(first), *memory])
    table(
        "At ten times the size",
        ["Job", "Time", "At 10×", "Factor", "First at 10×", "Kernel memory", "At 10×", "Factor"],
        rows,
    )


def describe_machine(rounds):
    names = ["mini-racer", "pydantic-monty", "quickjs-rs"]
    versions = [f"{name} {importlib.metadata.version(name)}" for name in names]
    node = contenders.NODE and subprocess.check_output([contenders.NODE, "-v"], text=True).strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    load = ""
    with contextlib.suppress(AttributeError):  # Windows has no load average.
        load = f", load {os.getloadavg()[0]:.1f} at the start"
    print(
        f"{platform.system()} on {cores} {platform.machine()} core{'s' * (cores > 1)}{load}; "
        f"Python {platform.python_version()}, {', '.join(versions)}, Node {node or 'not found'}. "
        f"Medians of {rounds} rounds."
    )


def main():
    sections = {section.__name__: section for section in (peers, step, notebook, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1 or set(options.sections) - sections.keys():
        parser.error(f"the sections are {', '.join(sections)}, and there must be at least one round")
    describe_machine(options.rounds)
    for name in options.sections or sections:
        sections[name](options.rounds)


if __name__ == "__main__":
    main()
