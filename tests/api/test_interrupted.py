"""A run that was stopped can go on, and one that is continued tells the model of its writes."""

import asyncio
import contextlib
import json
import signal
import threading

import pytest

import ptc_notebook as ptc
from ptc_notebook.api import resuming
from ptc_notebook.record.recorder import current_record
from tests.support.errors import refused
from tests.support.server import call, message, program, program_output, run_program
from tests.support.shop import BOTH, payer, stock

THREE = "text(await Promise.all(['A', 'B', 'C'].map((order) => tools.pay({order}))))"


def stopping_payer(**options):
    """Stop is pressed during the first payment."""
    paid = []

    def pay(order: str) -> str:
        paid.append(order)
        if len(paid) == 1:
            raise KeyboardInterrupt
        return "paid"

    return ptc.tool(pay, allowed_callers=BOTH, **options), paid


def stopped(start):
    with pytest.raises(KeyboardInterrupt) as interrupt:
        start()
    return interrupt.value.run


@pytest.mark.parametrize("form", ["blocking", "async"])
@pytest.mark.parametrize("approve_all", [True, False])
def test_stop_during_one_approved_write_leaves_the_others_as_they_were(tmp_path, form, approve_all):
    pay, paid = stopping_payer(needs_approval=True)
    paused = ptc.execute(THREE, tools=[pay])
    decisions = approve_all or {paused.pending[0].id: True}
    run = stopped(
        lambda: paused.resume(decisions) if form == "blocking" else asyncio.run(paused.aresume(decisions))
    )
    others = "queued" if approve_all else "pending"
    assert ([call.status for call in run.calls], paid) == (["unknown", others, others], ["A"])
    run.save(tmp_path / "run.json")
    again = ptc.load(tmp_path / "run.json").resume(True, tools=[pay])
    assert ([call.reason for call in again.pending], paid) == (["unknown"], ["A", "B", "C"])
    assert json.loads(again.resume(False).output)[1:] == ["paid", "paid"]
    assert paid == ["A", "B", "C"]


ROUTES = {
    "direct": lambda: [call("pay", {"order": "A"})],
    "local": lambda: [run_program("await tools.pay({order: 'A'})")],
    "hosted": lambda: [program("1"), call("pay", {"order": "A"}, program="call_p")],
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_interrupted_run_goes_on_without_asking_the_model_again(server, route):
    pay, paid = stopping_payer(writes=False)
    server.will(ROUTES[route](), [*[program_output("")] * (route == "hosted"), message("Done.")])
    done = stopped(lambda: ptc.run("Pay.", tools=[pay], model=server.model(), route=route)).resume()
    assert (done.answer, len(server.requests), paid) == ("Done.", 2, ["A", "A"])
    assert [call.status for call in done.calls] == ["ok"]
    assert all(program.status == "completed" for program in done.programs)


def test_stop_while_the_model_is_asked_gives_a_run_that_resumes(server):
    async def cancelled():
        task = asyncio.current_task()

        def stop(event):
            if event.kind == "turn_started":
                task.cancel()

        try:
            await ptc.arun("Hello.", tools=[stock], model=server.model(), on_event=stop)
        except asyncio.CancelledError as cancellation:
            return cancellation.run

    server.will("Done.")
    assert asyncio.run(cancelled()).resume().answer == "Done."


@pytest.mark.parametrize("route", ROUTES)
def test_a_run_that_continues_a_failed_one_tells_the_model_of_its_write(server, route):
    def broken(call, result):
        raise OSError("down")

    pay, _ = payer(writes=True, tool_output_guardrails=[broken])
    server.will(ROUTES[route](), "Sorry.")
    failed = ptc.run("Pay.", tools=[pay], model=server.model(), route=route)
    assert (failed.status, ptc.run("Go on.", after=failed).answer) == ("failed", "Sorry.")
    told, asked = server.requests[-1]["input"][-2:]
    assert 'do not repeat them:\n- pay({"order":' in told["content"]
    assert asked["content"] == "Go on."


def test_a_loop_of_pauses_meets_a_limit_that_an_approver_lifts(monkeypatch):
    monkeypatch.setattr(resuming, "_MOST_PAUSES", 3)
    pay, paid = payer(needs_approval=True)
    run = ptc.execute("for (let n = 0; n < 9; n++) await tools.pay({order: `${n}`})", tools=[pay])
    with refused("too-many-pauses", "approver="):
        while True:
            run = run.resume(True)
    assert (len(paid), run.resume(approver=lambda call: True).status, len(paid)) == (3, "completed", 9)
    run = ptc.execute("await Promise.all([...'abcdef'].map((order) => tools.pay({order})))", tools=[pay])
    while run.pending:
        run = run.resume({run.pending[0].id: True})
    assert run.status == "completed"


def test_a_replay_of_a_replay_is_the_same_after_save_and_load(tmp_path):
    both = "text([await tools.stock({sku: 'dock'}), await tools.stock({sku: 'lamp'})])"
    run = ptc.execute(both, tools=[stock])
    replay = run.replay("text(await tools.stock({sku: 'dock'}))").replay("text(1)")
    replay.save(tmp_path / "replay.json")
    assert ptc.load(tmp_path / "replay.json").replay(both).output == replay.replay(both).output == run.output


def test_a_paused_live_replay_keeps_its_recorded_results_after_save_and_load(tmp_path):
    pay, paid = payer(needs_approval=True)
    run = ptc.execute("await tools.pay({order: 'A'})", tools=[pay], approver=lambda call: True)
    run.replay("await tools.pay({order: 'B'}); await tools.pay({order: 'A'})", live=True).save(tmp_path / "r")
    assert (ptc.load(tmp_path / "r").resume(True, tools=[pay]).status, paid) == ("completed", ["A", "B"])


def test_a_reader_cannot_change_a_call_or_a_program():
    run = ptc.execute("await tools.stock({sku: 'dock'})", tools=[stock])
    with pytest.raises(AttributeError):
        run.calls[0].status = "error"
    run.programs[0].calls.clear()
    assert [call.status for call in run.programs[0].calls] == ["ok"]


@pytest.mark.parametrize("keep", [True, False])
def test_writes_behind_an_async_tool_that_blocks_do_not_start_after_stop(keep):
    paid, loops, given_up = [], [], threading.Event()

    async def pay(order: str) -> str:
        paid.append(order)
        if len(paid) == 1:
            loops.append(asyncio.get_running_loop())
            signal.raise_signal(signal.SIGINT)
            given_up.wait(30)
        return "paid"

    tools = [ptc.tool(pay, allowed_callers=BOTH, writes=True)]
    run = stopped(lambda: ptc.execute(THREE, tools=tools, keep=keep))
    given_up.set()
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0.05), loops[0]).result(30)
    assert ([call.status for call in run.calls], paid) == (["unknown", "rejected", "rejected"], ["A"])
    done = (ptc.load(run.id) if keep else run).resume(False, tools=tools)
    assert (done.status, paid) == ("completed", ["A", "B", "C"])


def test_stop_at_the_last_step_of_a_program_does_not_fail_it():
    records = []

    async def tick() -> None:
        records.append(current_record.get())

    async def stop_at_step_fifty():
        code = "for (let n = 1; n < 50; n++) await tools.tick({}); text('end')"
        task = asyncio.create_task(ptc.aexecute(code, tools=[tick]))
        while not task.done() and not (records and len(records[0].programs[0].steps) == 50):
            await asyncio.sleep(0)
        task.cancel()
        try:
            return await task
        except asyncio.CancelledError as stop:
            return await stop.run.aresume()

    run = asyncio.run(stop_at_step_fifty())
    assert (run.status, run.output) == ("completed", "end")


def cut_off_together(**marks):
    """Stop a run while two calls of `pay` are under way, and a refund waits for approval."""
    paid = []

    async def pay(order: str) -> str:
        paid.append(order)
        if len(paid) == 2:
            signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(30 * (len(paid) <= 2))
        return "paid"

    refund, _ = payer(name="refund", needs_approval=True)
    code = "await Promise.all([tools.refund({order: 'R'}), tools.pay({order: 'A'}), tools.pay({order: 'B'})])"
    tools = [ptc.tool(pay, allowed_callers=BOTH, **marks), refund]
    return stopped(lambda: ptc.execute(code, tools=tools)), tools, paid


def test_approving_all_never_repeats_a_write_that_was_cut_off():
    run, _, paid = cut_off_together(writes=True)
    paused = run.resume().resume(True)
    assert ([call.reason for call in paused.pending], paid) == (["unknown"] * 2, ["A", "B"])
    with refused("decide-each-write"):
        paused.resume(True)
    last = paused.resume({paused.pending[0].id: False})
    assert (last.resume(True).status, paid) == ("completed", ["A", "B", "B"])


def test_one_decision_covers_all_the_unmarked_calls_that_were_cut_off():
    run, _, paid = cut_off_together()
    paused = run.resume(approver=lambda call: True)
    assert ([call.reason for call in paused.pending], paid) == (["unknown"] * 2, ["A", "B"])
    assert (paused.resume(True).status, paid) == ("completed", ["A", "B", "A", "B"])


def test_a_tool_that_is_marked_as_a_read_afterwards_runs_again_unasked():
    run, (pay, refund), paid = cut_off_together()
    assert (run.resume(True, tools=[pay.with_options(writes=False), refund]).status, len(paid)) == (
        "completed",
        4,
    )


@pytest.mark.parametrize("decision", [False, None])
def test_approved_writes_stay_approved_whatever_is_decided_on_the_one_that_was_cut_off(decision):
    pay, paid = stopping_payer(needs_approval=True)
    run = stopped(lambda: ptc.execute(THREE, tools=[pay]).resume(True)).resume(decision)
    assert ([call.status for call in run.calls[1:]], paid) == (["ok", "ok"], ["A", "B", "C"])


@pytest.mark.parametrize("form", ["blocking", "on a loop", "async tool"])
def test_a_tool_that_swallows_the_interrupt_does_not_keep_the_run_going(form):
    paid = []

    def pay(order: str) -> str:
        paid.append(order)
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        return "gave up"

    async def pay_async(order: str) -> str:
        with contextlib.suppress(BaseException):
            pay(order)
            await asyncio.sleep(30)
        return "gave up"

    tools = [ptc.tool(pay_async if form == "async tool" else pay, name="pay", allowed_callers=BOTH)]
    code = "for (const order of 'ABC') await tools.pay({order})"
    with contextlib.closing(asyncio.new_event_loop()) as loop:

        async def caught():
            with pytest.raises(KeyboardInterrupt) as interrupt:
                await ptc.aexecute(code, tools=tools)
            return interrupt.value.run

        on_loop = form == "on a loop"
        run = (
            loop.run_until_complete(caught()) if on_loop else stopped(lambda: ptc.execute(code, tools=tools))
        )
    assert (run.status, [call.status for call in run.calls], paid) == ("interrupted", ["unknown"], ["A"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
