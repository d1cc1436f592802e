import asyncio
import contextlib
import gc
import sqlite3
import sys
import threading
import tracemalloc

import pytest

import ptc_notebook as ptc
from tests.support.shop import Stock

SIX = "text(await Promise.all([1, 2, 3, 4, 5, 6].map(n => tools.work({n}))))"


def programmatic(function, **options):
    return ptc.tool(function, allowed_callers=["programmatic"], **options)


def test_a_plain_def_can_use_the_callers_sqlite_connection():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row

        def work(n: int):
            return database.execute("select ? as n", (n,)).fetchone()

        assert ptc.execute(SIX, tools=[work]).output.startswith('[{"n":1},{"n":2}')


def test_concurrency_puts_a_plain_def_on_that_many_threads():
    together = threading.Barrier(3, timeout=30)

    def work(n: int) -> int:
        together.wait()
        return n

    assert ptc.execute(SIX, tools=[programmatic(work, concurrency=3)]).output == "[1,2,3,4,5,6]"


def most_at_once(limits=None, **options):
    running, most = set(), []

    async def work(n: int):
        running.add(n)
        await asyncio.sleep(0.01)
        most.append(len(running))
        running.remove(n)

    ptc.execute(SIX, tools=[programmatic(work, **options)], limits=limits)
    return max(most)


def test_async_tools_run_together_up_to_each_cap():
    assert (most_at_once(), most_at_once(concurrency=2), most_at_once(ptc.Limits(concurrency=3))) == (6, 2, 3)
    assert most_at_once(ptc.Limits(concurrency=2), concurrency=4) == 2


def test_a_queue_for_one_tool_does_not_keep_out_another():
    opened = asyncio.Event()

    async def queue():
        await opened.wait()

    async def open_up():
        opened.set()

    run = ptc.execute(
        "await Promise.all([tools.queue(), tools.queue(), tools.queue(), tools.open_up()]);",
        tools=[programmatic(queue, concurrency=1), open_up],
        limits=ptc.Limits(concurrency=2, wall_seconds=30),
    )
    assert run.status == "completed", run.error


def test_prints_stay_with_their_own_call(capsys):
    async def work(n: int):
        print("start", n)
        await asyncio.sleep(0)
        print("end", n, file=sys.stderr)

    run = ptc.execute(SIX, tools=[work])
    assert [call.printed for call in run.calls] == [f"start {n}\nend {n}\n" for n in range(1, 7)]
    print("mine")
    assert capsys.readouterr() == ("mine\n", "")


def test_a_running_tool_knows_its_call():
    def work(n: int) -> str:
        return ptc.current_call().id

    for tool in (work, programmatic(work, concurrency=2)):
        run = ptc.execute(SIX, tools=[tool])
        assert [call.result for call in run.calls] == [call.id for call in run.calls]
        assert len({call.id for call in run.calls}) == 6


@pytest.mark.parametrize("returns", [Stock, dict])
@pytest.mark.parametrize("options", [{"timeout": 60}, {"concurrency": 2}, None], ids=str)
def test_a_connection_of_another_thread_gets_its_own_fix(options, returns):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:

        def plain():
            return database.execute("select 1")

        async def awaiting():
            return plain()

        options = {"name": "get", "allowed_callers": ["programmatic"], "output_type": returns} | (
            options or {}
        )
        tool = ptc.tool(plain if options.keys() & {"timeout", "concurrency"} else awaiting, **options)
        run = ptc.execute("text(await tools.get({}))", tools=[tool])
    assert "plain def" in run.calls[0].detail
    assert "check_same_thread=False" in run.calls[0].detail
    assert "failure_error_function" not in run.calls[0].detail


def test_a_small_result_costs_the_record_little_memory():
    def work(n: int) -> int:
        return n

    code = "await Promise.all(Array.from({length: 500}, (_, n) => tools.work({n})))"
    ptc.execute(code, tools=[work])
    tracemalloc.start()
    try:
        run = ptc.execute(code, tools=[work])
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held / len(run.calls) < 3000
