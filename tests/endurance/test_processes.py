import errno
import gc
import os
import subprocess
import sys
import threading
import weakref

import psutil
import pytest

import ptc_notebook as ptc
from ptc_notebook.sandbox import pool
from tests.endurance.support import (
    PATIENCE,
    assert_stopped_by,
    attempt,
    has_ended,
    running_worker,
    wait_until,
    wait_until_spinning,
)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or setrlimit")


def python(source, *arguments):
    return subprocess.Popen([sys.executable, "-c", source, *arguments], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("spinning", [False, True], ids=["while it waits", "while it computes"])
def test_a_worker_killed_mid_program_is_a_crash(spinning):
    def kill(worker):
        if spinning:
            wait_until_spinning(worker)
        worker.kill()

    def strike():
        killer = threading.Thread(target=kill, args=[running_worker()])
        killer.start()
        if not spinning:
            killer.join()

    run = attempt("text('before'); await tools.strike(); for (;;);", strike)
    assert_stopped_by(run, "memory_mb", kind="crashed")
    assert "killed from outside" in run.error.message
    assert (run.output, run.calls[0].status) == ("before", "ok")


def test_a_worker_killed_between_programs_costs_nothing():
    attempt("text(1);")
    for worker in pool._idle:
        psutil.Process(worker.pid).kill()
    assert attempt("text(2);").output == "2"


BUSY_KERNEL = """
import os, sys, time, ptc_notebook as ptc
def announce():
    child = os.fork() if sys.argv[1] == "forked" else None
    if child == 0:
        time.sleep(600)
    print(child, flush=True, file=sys.__stdout__)
ptc.execute(
    "await tools.announce(); for (;;);", tools=[announce], limits=ptc.Limits(cpu_seconds=600),
)
"""


@pytest.mark.parametrize("kernel_has", ["nothing else", pytest.param("forked", marks=posix_only)])
def test_a_busy_worker_ends_when_its_kernel_is_killed(kernel_has):
    with python(BUSY_KERNEL, kernel_has) as kernel:
        forked = kernel.stdout.readline().strip()
        family = psutil.Process(kernel.pid).children()
        [worker] = [child for child in family if str(child.pid) != forked]
        try:
            wait_until_spinning(worker)
            kernel.kill()
            wait_until(lambda: has_ended(worker))
        finally:
            for process in (kernel, *(child for child in family if not has_ended(child))):
                process.kill()


FORKING_KERNEL = """
import os, sys, ptc_notebook as ptc
async def pid(): return os.getpid()
def works(): return ptc.execute("text(await tools.pid());", tools=[pid]).output == str(os.getpid())
print(works(), flush=True)
if (child := os.fork()) == 0:
    print(works(), flush=True)
    sys.exit()  # Runs the exit handlers, which must leave the parent's worker alone.
os.waitpid(child, 0)
import psutil
[worker] = psutil.Process().children()
print(works() and psutil.Process().children() == [worker], worker.pid)
"""


@posix_only
def test_both_sides_of_a_fork_can_run_programs_and_exit_cleanly():
    with python(FORKING_KERNEL) as kernel:
        try:
            *worked, worker = kernel.communicate(timeout=PATIENCE)[0].split()
        finally:
            kernel.kill()
    assert (worked, kernel.returncode) == (["True"] * 3, 0)
    assert not psutil.pid_exists(int(worker))


def test_the_worker_has_none_of_the_kernels_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret")
    pool.shut_down()

    def environment():
        return running_worker().environ()

    seen = attempt("await tools.environment();", environment).calls[0].result
    assert seen["TZ"] == "UTC"
    assert not {"OPENAI_API_KEY", "HOME", "PATH"} & seen.keys()


SAVING_KERNEL = """
import resource, signal, sys, ptc_notebook as ptc
run = ptc.execute("text('x'.repeat(1e5));")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    run.save(sys.argv[1])
except Exception as error:
    print(error)
"""


@posix_only
def test_a_disk_that_fills_while_saving_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "run.json"
    attempt("text('earlier');").save(path)
    with python(SAVING_KERNEL, path) as kernel:
        assert os.strerror(errno.EFBIG) in kernel.stdout.read()
    assert ptc.load(path).output == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_run_that_is_dropped_is_freed():
    record = weakref.ref(attempt("await tools.echo({value: 1});").record)

    def is_freed():
        gc.collect()
        return record() is None

    wait_until(is_freed)
