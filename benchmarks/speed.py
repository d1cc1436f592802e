"""Print the tables of docs/performance.md: `python benchmarks/speed.py --busy`, on an idle machine.

It needs the `bench` extra.
Name sections (`trials`, `reuse`, `calls`, `at_once`, `peers`, `notebook`, `growth`) to run only those.
"""

import argparse
import contextlib
import functools
import gc
import importlib.metadata
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import psutil
import speed_contenders as contenders
import speed_notebook
import speed_studies as studies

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


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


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


def peers(options):
    # The work, the aim in seconds, the most time allowed as a share of Monty's, and as a multiple of Node's.
    plan = [
        (contenders.TRIVIAL, 0.005, None, None),
        (contenders.large_result(100_000), 0.3, 0.2, None),
        (contenders.computation(200_000), None, 0.5, 1.5),
        (contenders.parallel_by_alias(1000), None, None, None),
    ]
    times, ratios = [], []
    with contenders.monty() as monty, contenders.quickjs() as quickjs:
        runners = {"ptc_notebook": contenders.ours, "Monty": monty, "quickjs-rs": quickjs}
        runners |= {"Node": contenders.node} if contenders.NODE else {}
        for work, aim, of_monty, of_node in plan:
            took = race(work, runners, options.rounds)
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


@contextlib.contextmanager
def every_core_busy():
    """Keep one process spinning for each core, and return their ids."""
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores())]
    try:
        yield {spinner.pid for spinner in spinners}
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def conditions(options):
    """Each condition has a name, and a context that gives the ids of the processes not to count."""
    return {"idle": contextlib.nullcontext(set())} | ({"busy": every_core_busy()} if options.busy else {})


def cpu_seconds(others):
    """Return the processor time of this process, and that of its workers, ours and Monty's alike."""
    workers = [child.cpu_times() for child in psutil.Process().children(True) if child.pid not in others]
    return time.process_time(), sum(times.user + times.system for times in workers)


def with_cpu(runner, spent, others):
    """The runner's processor time goes in `spent`, with the clearing up that follows it."""

    def run(work):
        before = cpu_seconds(others)
        result = runner(work)
        time.sleep(PAUSE_SECONDS)
        spent.append([after - start for start, after in zip(before, cpu_seconds(others), strict=True)])
        return result

    return run


def calls(options):
    # Each work has the most time allowed when idle and when busy, and the most CPU, as shares of Monty's.
    plan = [
        (contenders.parallel(1000), {"idle": 0.25, "busy": 0.25}, None),
        (contenders.sequential_to_def(1000), {"idle": 1.5, "busy": 2.5}, None),
        (contenders.sequential(1000), {"idle": 1, "busy": 1}, 1),
    ]
    rows = []
    with contenders.monty() as monty:
        for machine, condition in conditions(options).items():
            with condition as others:
                for work, most_time, most_cpu in plan:
                    spent = {"ours": [], "Monty": []}
                    runners = {"ours": contenders.ours, "Monty": monty}
                    runners = {name: with_cpu(run, spent[name], others) for name, run in runners.items()}
                    took = race(work, runners, 2 * options.rounds)
                    # Means, since the system counts another process's time in hundredths of a second.
                    kernel, worker = map(statistics.mean, zip(*spent["ours"][1:], strict=True))
                    theirs = statistics.mean(map(sum, spent["Monty"][1:]))
                    share, cpu_share = took["ours"] / took["Monty"], (kernel + worker) / theirs
                    aims = [judged(f"time {most_time[machine]}", share <= most_time[machine])]
                    aims += [judged(f"CPU {most_cpu}", cpu_share <= most_cpu)] if most_cpu else []
                    times = [ms(took["ours"]), ms(took["Monty"]), f"{share:.2f}"]
                    cpu = [f"{ms(kernel)} + {ms(worker)}", ms(theirs), f"{cpu_share:.2f}"]
                    rows.append([work.name, machine, *times, *cpu, "; ".join(aims)])
    head = ["Work", "Machine", "Our time", "Monty's", "Ratio", "Our CPU, kernel + worker", "Monty's", "Ratio"]
    table("Calls, beside Monty", [*head, "Our aim"], rows)


def at_once(options):
    def measure(*arguments):
        script = Path(__file__).with_name("speed_at_once.py")
        return json.loads(subprocess.check_output([sys.executable, script, *arguments]))

    rows = []
    for machine, condition in conditions(options).items():
        with condition:
            (seconds, size), (spawned_seconds, spawned_size) = measure(), measure("spawned")
        share = size / spawned_size
        memory = [f"{size / 1e6:,.0f} MB", f"{spawned_size / 1e6:,.0f} MB", f"{share:.2f}"]
        rows.append([machine, *memory, judged("0.5", share <= 0.5), ms(seconds), ms(spawned_seconds)])
    head = ["Machine", "Memory", "With every worker spawned", "Ratio", "Our aim", "Until all ran", "Spawned"]
    table("50 runs at once: all our processes", head, rows)


def medians(measure):
    """A study takes seconds, so it gets three rounds."""
    return [statistics.median(column) for column in zip(*(measure() for _ in range(3)), strict=True)]


def trials(options):
    rows = []
    with studies.instant_server() as url:
        for machine, condition in conditions(options).items():
            with condition:
                own, *others = medians(lambda: studies.cpu_of_trials(url, options.inspect))
            rows.append([machine, f"{own:.2f} s"])
            for theirs, aim in zip(others, (3, 0.25), strict=False):
                rows[-1] += [f"{theirs:.2f} s", f"{own / theirs:.2f}", judged(f"{aim}", own / theirs <= aim)]
    head = ["Machine", "Our CPU", "The bare client's", "Ratio", "Our aim", "Inspect AI's", "Ratio", "Our aim"]
    table(f"{studies.TRIALS} trials of two requests and one program", head[: len(rows[0])], rows)


def reuse(options):
    rows = []
    for cases in (1000, 10_000) if options.large else (1000,):
        with studies.instant_server() as url, tempfile.TemporaryDirectory() as folder:
            studies.in_process(studies.fill, url, cases, folder=folder)
            measure = functools.partial(studies.in_process, studies.measure_reuse, url, cases, folder=folder)
            for machine, condition in conditions(options).items():
                with condition:
                    kept, checked = (
                        medians(functools.partial(measure, way)) for way in ("trials", "checked")
                    )
                times = (f"{each:.2f} s" for each in (kept[0], *checked[:3]))
                rows.append(
                    [f"{cases:,}", machine, f"{checked[0] / kept[0]:.2f}", *times, f"{checked[3]:.0f} MB"]
                )
    head = [
        "Cases",
        "Machine",
        "Checked / unchecked",
        "Unchecked",
        "Checked",
        "With its views",
        "Again",
        "Memory",
    ]
    table("An evaluation whose trials all stand, in a new process", head, rows)


def notebook(options):
    starts = [speed_notebook.start_up() for _ in range(3)]
    load, first = (statistics.median(start[n] for start in starts) for n in (0, 1))
    at_once = statistics.median(speed_notebook.start_up(pause=0)[1] for _ in range(3))
    heavy = sorted({name for start in starts for name in start[2]})
    with speed_notebook.Kernel() as kernel:
        pairs = kernel.with_and_without_live_view(contenders.sequential(10_000), 2 * options.rounds)
        interrupt = kernel.time_an_interrupt()
    plain = statistics.median(without for without, _ in pairs)
    low, added, high = statistics.quantiles([live / without - 1 for without, live in pairs], n=4)
    rows = [
        ["`%load_ext`", ms(load), judged("300 ms", load <= 0.3)],
        ["Heavy libraries that it imports", ", ".join(heavy) or "none", judged("none", not heavy)],
        ["The first `%%ptc_js` after a pause, its view included", ms(first), judged("300 ms", first <= 0.3)],
        ["The same with no pause, as in Run All", ms(at_once), ""],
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


def saving(count):
    run = checked(contenders.parallel(count))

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


def growth(options):
    rows = []
    for name, prepare, size in [
        ("1,000 and 10,000 parallel calls", running(contenders.parallel), 1000),
        ("1,000 and 10,000 sequential calls", running(contenders.sequential), 1000),
        ("A result of 5 and 50 MB", running(contenders.large_result), 50_000),
        ("50 and 500 tools, defined and each called", defining_tools, 50),
        ("A run of 1,000 and 10,000 calls, saved and loaded", saving, 1000),
    ]:
        (_, short, small), (first, long, large) = (
            cost(prepare(n), min(options.rounds, 3)) for n in (size, 10 * size)
        )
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
    load = ""
    with contextlib.suppress(AttributeError):  # Windows has no load average.
        load = f", load {os.getloadavg()[0]:.1f} at the start"
    print(
        f"{platform.system()} on {cores()} {platform.machine()} core{'s' * (cores() > 1)}{load}; "
        f"Python {platform.python_version()}, {', '.join(versions)}, Node {node or 'not found'}. "
        f"Medians of {rounds} rounds, and of twice as many for calls."
    )


def main():
    sections = {each.__name__: each for each in (trials, reuse, calls, at_once, peers, notebook, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--busy", action="store_true", help="run the first four with every core busy too")
    parser.add_argument("--large", action="store_true", help="reuse 10,000 cases too, which takes minutes")
    parser.add_argument("--inspect", metavar="PYTHON", help="a Python that has inspect-ai and openai")
    options = parser.parse_args()
    if options.rounds < 1 or set(options.sections) - sections.keys():
        parser.error(f"the sections are {', '.join(sections)}, and there must be at least one round")
    describe_machine(options.rounds)
    for name in options.sections or sections:
        sections[name](options)


if __name__ == "__main__":
    main()
