import asyncio
import dataclasses
import json
import uuid
from decimal import Decimal

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.shop import BOTH, payer, scripted, stock

PAY_A = "text(await tools.pay({order: 'A'}))"
PAY_BOTH = "text(await Promise.all(['A', 'B'].map(order => tools.pay({order}))))"


@pytest.fixture(params=["local", "hosted"])
def start(request):
    def start(tools, *programs, **options):
        return ptc.run("Pay.", tools=tools, model=scripted(*programs), route=request.param, **options)

    return start


def test_a_gated_call_waits_and_runs_once_when_approved(start):
    pay, paid = payer(needs_approval=True)
    paused = start([pay], PAY_A)
    assert (paused.status, paused.programs[0].status, paid) == ("paused", "paused", [])
    assert [(call.status, call.arguments) for call in paused.pending] == [("pending", {"order": "A"})]
    done = paused.resume(True)
    assert (done.answer, paid, paused.status) == ("paid A", ["A"], "paused")
    assert done.calls[0].id == paused.pending[0].id
    with refused("already-resumed"):
        paused.resume(True)


def test_a_direct_call_waits_too():
    pay, paid = payer(needs_approval=True)
    model = ptc.ScriptedModel(
        ptc.ScriptedModel.calls(("pay", {"order": "A"}), ("stock", {"sku": "dock"})), "Done."
    )
    paused = ptc.run("Pay.", tools=[pay, stock], model=model, route="direct")
    assert ([call.status for call in paused.calls], paid) == (["pending", "ok"], [])
    assert (paused.resume(True).answer, paid) == ("Done.", ["A"])


def test_each_call_can_have_its_own_decision_and_the_rest_stay_pending(start):
    pay, paid = payer(needs_approval=True)
    paused = start([pay], PAY_BOTH)
    first, second = paused.pending
    half = paused.resume({second.id: True})
    assert ([call.id for call in half.pending], paid) == ([first.id], ["B"])
    done = half.resume(False)
    assert "not approved" in json.loads(done.answer)[0]["error"]
    assert ([call.status for call in done.calls], paid) == (["rejected", "ok"], ["B"])


def test_independent_calls_finish_before_the_pause():
    pay, _ = payer(needs_approval=True)
    code = """const paying = tools.pay({order: 'A'});
    await tools.stock({sku: 'dock'}); await tools.stock({sku: 'lamp'}); await paying"""
    assert [call.status for call in ptc.execute(code, tools=[pay, stock]).calls] == ["pending", "ok", "ok"]


def test_a_function_can_gate_some_calls_and_an_approver_decide_them(start):
    pay, paid = payer(needs_approval=lambda call: call.arguments["order"] == "B")
    asked = []
    run = start([pay], PAY_BOTH, approver=lambda call: asked.append(call.arguments))
    assert (run.status, paid, asked) == ("completed", ["A"], [{"order": "B"}])


@pytest.mark.parametrize("decisions", [None, "yes", {"call_x": True}, 1])
def test_an_unclear_decision_is_refused_and_does_not_use_up_the_run(decisions):
    pay, paid = payer(needs_approval=True)
    paused = ptc.execute(PAY_A, tools=[pay])
    with pytest.raises(ptc.ConfigError):
        paused.resume(decisions)
    assert (paused.resume(True).output, paid) == ("paid A", ["A"])


@pytest.mark.parametrize("again", ["{order: 'A'}", "{cents: 100, order: 'A'}", "{order: 'A', cents: '100'}"])
def test_a_repaired_program_does_not_repeat_a_write_unasked(start, again):
    pay, paid = payer(writes=True)
    paused = start([pay], f"{PAY_A}; null.x", f"text(await tools.pay({again}))")
    assert (paused.status, paused.pending[0].reason, paid) == ("paused", "repeat", ["A"])
    assert "already been made" in paused.resume(False).answer
    assert paid == ["A"]


def test_two_identical_writes_at_once_run_once(start):
    pay, paid = payer(writes=True, concurrency=2)
    paused = start([pay], PAY_BOTH.replace("'B'", "'A'"))
    assert ([call.status for call in paused.calls], paid) == (["ok", "pending"], ["A"])


def test_a_write_that_timed_out_is_not_retried_without_a_decision(start):
    began = []

    @ptc.tool(allowed_callers=BOTH, writes=True, timeout=0.01)
    async def pay(order: str):
        began.append(order)
        await asyncio.Event().wait()

    paused = start([pay], f"{PAY_A}; {PAY_A}")
    assert ([call.status for call in paused.calls], began) == (["unknown", "pending"], ["A"])


def test_a_write_that_declined_may_be_tried_again(start):
    answers = [ptc.ToolError("busy"), None]

    @ptc.tool(allowed_callers=BOTH, writes=True)
    def pay(order: str):
        if problem := answers.pop(0):
            raise problem

    assert [call.status for call in start([pay], f"{PAY_A}; {PAY_A}").calls] == ["error", "ok"]


def test_the_guard_spans_a_conversation_but_not_a_new_run(start):
    pay, paid = payer(writes=True)
    first = start([pay], PAY_A)
    second = ptc.run("And B.", after=first, model=scripted("text(await tools.pay({order: 'B'}))"))
    assert (ptc.run("A again.", after=second, model=scripted(PAY_A)).status, paid) == ("paused", ["A", "B"])
    assert (start([pay], PAY_A).status, paid) == ("completed", ["A", "B", "A"])


def test_a_timer_stands_still_while_a_person_decides():
    pay, _ = payer(needs_approval=True)
    code = """let timer; const late = new Promise(r => timer = setTimeout(r, 60000, 'late'));
    text(await Promise.race([tools.pay({order: 'A'}), late])); clearTimeout(timer)"""
    paused = ptc.execute(code, tools=[pay])
    assert (paused.status, paused.resume(True).output) == ("paused", "paid A")


def test_a_call_held_when_its_program_fails_never_runs():
    pay, paid = payer(needs_approval=True)
    run = ptc.execute("tools.pay({order: 'A'}); await tools.stock({sku: 'dock'}); null.x", tools=[pay, stock])
    assert (run.status, run.pending, run.calls[0].status, paid) == ("failed", [], "rejected", [])


@dataclasses.dataclass
class Ticket:
    order: str
    key: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


@pytest.mark.parametrize(
    ("kind", "first", "again", "other"),
    [
        (Decimal, "10.00", 10, "10.01"),
        (set[int], [0, 8, 16], [16, 8, 0], [0, 8]),
        (Ticket, {"order": "A"}, {"order": "A"}, {"order": "B"}),
    ],
)
def test_a_write_is_a_repeat_if_it_was_sent_the_same_or_means_the_same(kind, first, again, other):
    @ptc.tool(allowed_callers=BOTH, writes=True)
    def send(value: kind): ...

    code = f"for (const value of {json.dumps([first, other, again])}) await tools.send({{value}})"
    assert [call.status for call in ptc.execute(code, tools=[send]).calls] == ["ok", "ok", "pending"]


def test_an_approver_that_answers_in_words_approves_nothing(start):
    pay, paid = payer(needs_approval=True)
    run = start([pay], PAY_A, approver=lambda call: "no")
    assert (run.status, paid) == ("failed", [])
    assert "True or False, not 'no'" in run.error.message
