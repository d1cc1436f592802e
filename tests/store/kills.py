"""Kill cells at seeded moments, recover each in a new shell as its view advises, and print a line for each.

It forks, since starting Python 200 times would take minutes. This parent never starts a run or a thread.
"""

import html
import importlib
import itertools
import json
import os
import random
import re
import signal
import sys
import traceback
import warnings
from pathlib import Path

import bank
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import ptc_notebook as ptc
from ptc_notebook.magics.workbench import Workbench
from ptc_notebook.store.keeper import Keeper
from ptc_notebook.views.run_view import run_html

CELL = """%%ptc_js
await tools.pay({name: "first"});
await Promise.all(["a", "b"].map(async (name) => tools.pay({name: await tools.look({name})})));
await tools.place_order({name: "ordered"});
await Promise.all(["x", "y", "z"].map((name) => tools.refund({name})));
await tools.pay({name: "last"});
"""
SHELL = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), colors="nocolor")


def in_a_child(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        report = os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        SHELL.run_line_magic("load_ext", "ptc_notebook")
        Workbench.of(SHELL).add_tools(bank.TOOLS)
        print(json.dumps(work(*arguments)), file=report, flush=True)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def work(cell, moment, delay):
    """Die `delay` seconds after the nth thing that happens: an event, or either side of a payment."""
    things = itertools.count()

    def counting(function):
        def counted(*arguments):
            tick()
            function(*arguments)
            tick()

        return counted

    def tick():
        if next(things) == moment:
            signal.setitimer(signal.ITIMER_REAL, delay) if delay else die()

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGALRM, die)
    Keeper.changed, bank.insert = counting(Keeper.changed), counting(bank.insert)
    SHELL.run_cell(cell)
    SHELL.run_cell("%ptc_resume --approve")
    die()


def hints_after(cell):
    """Run a cell. Return the run that it leaves, and the hints in its view."""
    with capture_output() as shown:
        error = SHELL.run_cell(cell).error_in_exec
    assert not isinstance(error, ptc.ConfigError), error
    page = "".join(output.data.get("text/html", "") for output in shown.outputs)
    assert "cell again" not in page
    return getattr(error, "run", None), [html.unescape(h) for h in re.findall(">(%ptc_resume [^<]*)<", page)]


def choose(run, hints):
    """Do as the view says: skip a call that the bank shows to have happened, and run one that it does not."""
    made = {name for name, _ in bank.rows()}
    for number, call in enumerate(run.calls, 1):
        flag = f"--{'reject' if call.arguments['name'] in made else 'approve'} {number}"
        if own := next((hint for hint in hints if hint.endswith(flag)), None):
            return own
    return hints[0]


def recover(first_cell):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        found = ptc.history()[0]
    facts = {"found": found.status, "warned": any("damaged" in str(w.message) for w in warned)}
    facts["lost"], reasons = bool(found.error), set()
    run, hints = hints_after(first_cell) if found.status != "completed" else (None, [])
    while run is not None:
        reasons |= {f"{call.reason} {call.tool}" for call in run.pending}
        run, hints = hints_after(choose(run, hints))
    made = sorted(name for name, _ in bank.rows())
    return facts | {"status": ptc.history()[0].status, "made": made, "reasons": sorted(reasons)}


def damage(seeded):
    for journal in Path(os.environ["PTC_HOME"], "live").glob("*.jsonl"):
        if data := bytearray(journal.read_bytes()):
            data[-1 - seeded.randrange(min(len(data), 2500))] ^= 1 << seeded.randrange(8)
            journal.write_bytes(data)


def main():
    seeded, top = random.Random(12), Path.cwd()
    # The modules and the templates are loaded once, here.
    for module in "api.running", "api.history", "api.analysing", "magics":
        importlib.import_module(f"ptc_notebook.{module}")
    run_html(ptc.load(Path(__file__).parents[1] / "api/saved/1/replay.json").record)
    for trial in range(int(sys.argv[1])):
        (folder := top / str(trial)).mkdir()
        os.chdir(folder)
        bank.rows()
        runs_again = trial % 4 == 3
        delay = seeded.choice([0, 0, seeded.random() * 0.005])
        os.waitpid(in_a_child(work, CELL, seeded.randrange(8, 125), delay), 0)
        if trial % 3 == 2:
            damage(seeded)
        if os.waitpid(in_a_child(recover, CELL if runs_again else "%ptc_resume"), 0)[1]:
            sys.exit(f"Trial {trial} was not recovered.")


main()
