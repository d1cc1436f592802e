"""Shared by the endurance tests. Deadlines here only keep a failing test from hanging."""

import time

import psutil

import ptc_notebook as ptc
from ptc_notebook.sandbox import pool

PATIENCE = 120


async def echo(value=None):
    return value


def attempt(code, *tools, **limits):
    """Runs `code` with `echo` and `tools`. A limit that fails to hold shows as `wall_seconds`."""
    return ptc.execute(code, tools=[echo, *tools], limits=ptc.Limits(**{"wall_seconds": PATIENCE, **limits}))


def assert_stopped_by(run, limit, kind="limit"):
    assert run.status == "failed"
    assert run.error.kind == kind, run.error
    assert f"Limits.{limit}={getattr(run.record.setup.limits, limit)}" in run.error.message


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def running_worker():
    [worker] = pool._busy
    return psutil.Process(worker.pid)


def wait_until_spinning(worker):
    spent = worker.cpu_times().user
    wait_until(lambda: worker.cpu_times().user > spent + 0.1)


def has_ended(process):
    """A zombie counts, since in a container nobody may be there to collect an orphan."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
