"""On a clock that moves only when it is read, so that nothing here is timed."""

import itertools
import socket
import sys
import types

import pytest

from ptc_notebook.sandbox import polling

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux polls")


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        yield near, far


@pytest.fixture
def waiter(monkeypatch, ends):
    """Makes a function that waits once, and says for how many ticks of 100 µs it stayed awake."""
    ticks = itertools.count()
    monkeypatch.setattr(polling, "time", types.SimpleNamespace(perf_counter=lambda: next(ticks) / 10_000))

    def make(cores):
        monkeypatch.setattr(polling.os, "sched_getaffinity", lambda _: set(range(cores)))
        poller = polling.Poller(ends[0])

        def wait():
            before = next(ticks)
            poller.linger()
            return next(ticks) - before - 1

        return wait

    return make


def test_it_gives_up_after_two_milliseconds(waiter):
    assert 20 <= waiter(cores=2)() <= 22


def test_it_seldom_stays_awake_for_a_side_that_is_slow(waiter):
    wait = waiter(cores=2)
    assert 10 < sum(wait() > 0 for _ in range(1000)) < 20


def test_it_stays_awake_again_once_the_other_side_is_quick(waiter, ends):
    wait = waiter(cores=2)
    for _ in range(5000):
        wait()
    ends[1].send(b"x")
    assert [wait() for _ in range(170)][-40:] == [1] * 40
    assert ends[0].recv(1) == b"x"
    assert wait() and wait()  # One slow reply does not put it back to sleep.


def test_it_never_stays_awake_on_one_core(waiter):
    assert waiter(cores=1)() == 0
