import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ptc_notebook as ptc
from tests.endurance.support import PATIENCE, assert_stopped_by, attempt, echo, wait_until


@pytest.fixture
def release():
    """Set when the test ends, so that its hung tools end too."""
    event = threading.Event()
    yield event
    event.set()


def test_an_async_tool_that_hangs_is_cancelled_at_the_time_limit():
    cancelled = threading.Event()

    async def hang():
        try:
            await asyncio.sleep(PATIENCE)
        finally:
            cancelled.set()

    seconds = 0.25
    while not (run := attempt("await tools.hang();", hang, wall_seconds=seconds)).calls:
        seconds *= 2  # On a slow machine, the time ran out before the call.
    assert_stopped_by(run, "wall_seconds")
    assert [call.status for call in run.calls] == ["unknown"]
    assert cancelled.is_set()


@pytest.mark.parametrize("kind", ["def", "async def", "async def that will not be cancelled"])
def test_a_tool_that_hangs_is_left_at_its_timeout(kind, release):
    def plain():
        release.wait(20)

    async def waiting():
        await asyncio.sleep(20)

    async def stubborn():
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            await asyncio.to_thread(release.wait, 20)

    function = {"def": plain, "async def": waiting}.get(kind, stubborn)
    hang = ptc.tool(function, name="hang", timeout=0.05, allowed_callers=["programmatic"])
    run = attempt("text((await tools.hang()).error);", hang)
    assert run.output == "hang timed out after 0.05 s. It may still complete."
    assert run.calls[0].status == "unknown"


def leave():
    sys.exit(3)


async def leave_later():
    await asyncio.sleep(0)
    sys.exit(3)


async def leave_in_a_task():
    await asyncio.gather(leave_later())


@pytest.mark.parametrize(
    ("function", "options"),
    [(leave, {}), (leave, {"timeout": PATIENCE}), (leave_later, {}), (leave_in_a_task, {})],
)
def test_sys_exit_in_a_tool_is_an_error_of_its_call(function, options):
    tool = ptc.tool(function, name="leave", allowed_callers=["programmatic"], **options)
    run = attempt("text(await tools.leave());", tool)
    assert (run.output, run.calls[0].status) == ('{"error":"SystemExit: 3"}', "error")


def test_a_tool_that_prints_without_end_keeps_only_the_start(release, capsys):
    printed_plenty = threading.Event()

    @ptc.tool(allowed_callers=["programmatic"], concurrency=1)
    def chatter():
        for _ in range(1000):
            print("x" * 999)
        printed_plenty.set()
        while not release.wait(0.001):
            print("more")

    async def heard_enough():
        await asyncio.to_thread(printed_plenty.wait, PATIENCE)

    run = attempt("tools.chatter(); await tools.heard_enough(); throw 1;", chatter, heard_enough)
    assert len(run.calls[0].printed) < 70_000
    assert run.calls[0].printed.endswith("more characters not kept]")
    assert capsys.readouterr().out == ""
    release.set()
    wait_until(lambda: not any(thread.name == "ptc-tool" for thread in threading.enumerate()))


def test_every_kind_of_tool_can_start_a_run_itself():
    inner = "text(await tools.echo({value: 'in'}));"

    def plain():
        return ptc.execute(inner, tools=[echo]).output

    async def blocking():
        return plain()

    async def awaiting():
        return (await ptc.aexecute(inner, tools=[echo])).output

    async def twice_over():
        return ptc.execute("text(await tools.blocking());", tools=[blocking]).output

    threaded = ptc.tool(plain, name="threaded", concurrency=2, allowed_callers=["programmatic"])
    tools = [plain, blocking, awaiting, twice_over, threaded]
    code = "for (const call of Object.values(tools)) text(await call());"
    assert ptc.execute(code, tools=tools).output.split() == ["in"] * 5
    assert asyncio.run(ptc.aexecute(code, tools=tools)).output.split() == ["in"] * 5


def test_a_tool_that_starts_itself_without_end_is_stopped():
    def again():
        return ptc.execute("text(await tools.again());", tools=[again]).output

    assert "within one another" in again()


def test_twenty_runs_at_once_from_threads_and_tasks_keep_apart():
    everyone = threading.Barrier(20, timeout=PATIENCE)

    @ptc.tool(allowed_callers=["programmatic"], concurrency=1)
    def meet(n: int) -> int:
        everyone.wait()
        print(n)
        return n

    def code(n):
        return f"globalThis.own = {n}; text(await tools.meet({{n: {n}}}) + own);"

    async def as_tasks():
        return await asyncio.gather(*(ptc.aexecute(code(n), tools=[meet]) for n in range(10, 20)))

    with ThreadPoolExecutor(10) as threads:
        started = [threads.submit(ptc.execute, code(n), tools=[meet]) for n in range(10)]
        tasks = asyncio.run(as_tasks())
        runs = [future.result() for future in started] + tasks
    assert [(run.output, run.calls[0].printed) for run in runs] == [(f"{2 * n}", f"{n}\n") for n in range(20)]
