"""Running the same work again, while its last run is unfinished, repeats no write unasked."""

import pytest

import ptc_notebook as ptc
from tests.api.test_interrupted import THREE, stopped, stopping_payer
from tests.support.shop import payer

CODE = "await tools.pay({order: 'A'}); await tools.pay({order: 'big'}); await tools.pay({order: 'C'})"


@pytest.fixture
def shop():
    pay, paid = payer(needs_approval=lambda call: call.arguments["order"] == "big")
    return lambda code=CODE, keep=True: ptc.execute(code, tools=[pay], keep=keep), paid


def reasons(run):
    return [(call.arguments["order"], call.reason) for call in run.pending]


def test_the_writes_of_a_paused_run_are_held_until_an_attempt_completes(shop):
    execute, paid = shop
    execute()
    execute().replay(keep=True)
    third = execute()
    assert (reasons(third), paid) == ([("A", "repeat")], ["A"])
    assert (third.resume(False).resume(True).status, paid) == ("completed", ["A", "big", "C"])
    assert (reasons(execute()), paid[3:]) == ([("big", "approval")], ["A"])


def test_the_first_run_does_not_repeat_what_the_second_went_on_to_do(shop):
    execute, paid = shop
    first = execute()
    execute().resume(False).resume(True)
    assert (reasons(first.resume(False)), paid) == ([("C", "repeat")], ["A", "big", "C"])


def test_the_second_run_does_not_repeat_what_the_first_went_on_to_do(shop):
    execute, paid = shop
    first, second = execute(), execute()
    first.resume(True)
    assert (reasons(second.resume(False)), paid) == ([("big", "repeat")], ["A", "big", "C"])


def test_other_work_and_a_scripts_runs_that_are_not_kept_are_left_alone(shop):
    execute, paid = shop
    execute()
    execute(f"// Other work.\n{CODE}")
    execute(keep=False)
    assert paid == ["A", "A", "A"]


def test_an_approval_from_before_a_crash_does_not_repeat_what_the_second_run_did():
    pay, paid = stopping_payer(needs_approval=True)
    first = stopped(lambda: ptc.execute(THREE, tools=[pay], keep=True).resume(True))
    second = ptc.execute(THREE, tools=[pay], keep=True)
    second.resume({call.id: call.reason != "repeat" for call in second.pending})
    assert (reasons(first.resume(False)), paid) == ([("B", "repeat"), ("C", "repeat")], ["A", "B", "C"])


@pytest.mark.parametrize(
    ("name", "mark", "is_held"),
    [
        ("place_order", {}, True),
        ("sendMail", {}, True),
        ("place_order", {"writes": False}, False),
        ("get_order", {}, False),
        ("order", {}, True),
        ("get_or_create_order", {}, True),
        ("ledger", {}, False),
        ("ledger", {"description": "Places an order."}, True),
        ("ledger", {"description": "Looks up an order."}, False),
    ],
)
def test_an_unmarked_tool_is_held_in_a_second_attempt_if_it_says_that_it_writes(name, mark, is_held):
    (unmarked, made), (pay, _) = payer(name=name, **mark), payer(needs_approval=True)
    code = f"for (const order of 'AA') await tools.{name}({{order}}); await tools.pay({{order: 'B'}})"
    first, second = (ptc.execute(code, tools=[unmarked, pay], keep=True) for _ in range(2))
    assert reasons(first) == [("B", "approval")]
    assert (reasons(second), len(made)) == (([("A", "repeat")], 2) if is_held else ([("B", "approval")], 4))
    if is_held:
        third = second.resume(False, tools=[unmarked.with_options(writes=False), pay])
        assert [call.status for call in third.calls] == ["rejected", "ok", "pending"]


def test_a_tool_that_was_marked_as_a_write_only_after_the_first_attempt_is_held():
    (unmarked, made), (pay, _) = payer(name="ledger"), payer(needs_approval=True)
    code = "await tools.ledger({order: 'A'}); await tools.pay({order: 'B'})"
    ptc.execute(code, tools=[unmarked, pay], keep=True)
    second = ptc.execute(code, tools=[unmarked.with_options(writes=True), pay], keep=True)
    assert (reasons(second), made) == ([("A", "repeat")], ["A"])


def test_other_work_that_opens_with_the_same_words_does_not_lift_the_guard(shop):
    execute, paid = shop
    opening = f"// {'The same long opening. ' * 20}\n"
    execute(opening + CODE)
    assert execute(opening + "text(1)").status == "completed"
    assert (reasons(execute(opening + CODE)), paid) == ([("A", "repeat")], ["A"])


@pytest.mark.parametrize(
    ("options", "is_held"),
    [
        ({"name": "ledger", "writes": True}, True),
        ({"name": "place_order"}, True),
        ({"name": "ledger", "description": "Places an order."}, True),
        ({"name": "stock"}, False),
        ({"name": "run_query"}, False),
    ],
)
def test_the_writes_of_a_run_that_failed_for_good_are_held_and_its_other_calls_are_not(options, is_held):
    tool, made = payer(**options)
    code = f"await tools.{tool.name}({{order: 'A'}}); boom()"
    first, second = (ptc.execute(code, tools=[tool], keep=True) for _ in range(2))
    assert (first.status, first.record.resumable) == ("failed", False)
    assert (reasons(second), made) == (([("A", "repeat")], ["A"]) if is_held else ([], ["A", "A"]))


def test_a_run_that_completed_holds_nothing():
    (order, made), (pay, paid) = payer(name="order"), payer(writes=True)
    for _ in range(2):
        ptc.execute(
            "await tools.order({order: 'A'}); await tools.pay({order: 'A'})", tools=[order, pay], keep=True
        )
    assert made == paid == ["A", "A"]
