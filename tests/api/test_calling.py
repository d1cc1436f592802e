import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ptc_notebook as ptc
from tests.support.shop import payer, scripted, stock

CODE = "text((await tools.stock({sku: 'dock'})).available_units)"


def test_the_blocking_forms_work_inside_a_running_loop():
    async def cell():
        return ptc.execute(CODE, tools=[stock]).output, ptc.run(
            "Hi.", tools=[stock], model=scripted(CODE)
        ).answer

    assert asyncio.run(cell()) == ("22", "22")


def test_a_plain_def_runs_on_the_thread_that_started_the_run():
    def thread() -> str:
        return threading.current_thread().name

    with ThreadPoolExecutor(1, "mine") as pool:
        assert (
            pool.submit(ptc.execute, "text(await tools.thread())", tools=[thread]).result().output == "mine_0"
        )


def test_the_async_forms_run_tools_on_the_callers_loop():
    async def cell():
        mine = asyncio.get_running_loop()

        @ptc.tool(allowed_callers=["programmatic"], needs_approval=True)
        async def same() -> bool:
            return asyncio.get_running_loop() is mine

        code = "text(await tools.same())"
        paused = await ptc.arun("Hi.", tools=[same], model=scripted(code))
        executed = await ptc.aexecute(code, tools=[same], approver=lambda call: True)
        return (await paused.aresume(True)).answer, executed.output

    assert asyncio.run(cell()) == ("true", "true")


def test_a_listener_that_raises_does_not_cost_the_run():
    pay, paid = payer(writes=True)
    with pytest.warns(UserWarning, match="on_event raised ZeroDivisionError"):
        run = ptc.execute("text(await tools.pay({order: 'A'}))", tools=[pay], on_event=lambda event: 1 / 0)
    assert (run.output, paid) == ("paid A", ["A"])


def test_raise_for_status_raises_only_for_a_failed_run():
    ptc.execute("text(1)").raise_for_status()
    with pytest.raises(ptc.RunError, match="line 2") as raised:
        ptc.execute("text(1);\nnull.x").raise_for_status()
    assert raised.value.run.output == "1"
