"""Conversations that change a database, with a fresh one for each trial."""

import asyncio
import contextlib
import contextvars
import itertools
import json
import re
import sqlite3
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.studies.shop import outputs
from tests.studies.world import head, verdict
from tests.support.errors import refused
from tests.support.server import call, error

opened = []


def database(case):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table orders (id, status)")
    connection.executemany("insert into orders values (?, 'open')", [(n,) for n in range(1, 41)])
    opened.append(connection)
    yield connection
    connection.close()
    opened.remove(connection)


def status(order):
    return ptc.current_trial().state.execute("select status from orders where id = ?", [order]).fetchone()[0]


def get_order(order: int) -> dict:
    return {"status": status(order)}


@ptc.tool(writes=True)
def cancel_order(order: int) -> dict:
    ptc.current_trial().state.execute("update orders set status = 'cancelled' where id = ?", [order])
    return {"cancelled": order}


def only_its_order_is_cancelled(run):
    trial = ptc.current_trial()
    cancelled = trial.state.execute("select id from orders where status = 'cancelled'").fetchall()
    return cancelled == [(trial.case.data["order"],)]


def cases(count, expect=only_its_order_is_cancelled):
    return [
        ptc.Case("I want to cancel.", expect, user=[f"It is order {n}."], data={"order": n})
        for n in range(1, count + 1)
    ]


def agent(body, steps=("get_order", "cancel_order", "get_order")):
    """Ask which order, and then make each of `steps` on it. Under "Rest." it makes none."""
    said = re.search(r"order (\d+)", json.dumps(body["input"]))
    made = sum(item.get("type") == "function_call_output" for item in body["input"])
    if said and made < len(steps) and body.get("instructions") != "Rest.":
        return call(steps[made], {"order": int(said[1])})
    return "Done." if said else "Which one?"


@pytest.fixture
def evaluate(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.fallback = agent
    opened.clear()

    def evaluate(given, **options):
        server.requests.clear()
        usual = {
            "tools": [get_order, cancel_order],
            "setup": database,
            "allow_writes": True,
            "route": "direct",
        }
        report = ptc.evaluate(given, **usual | {"model": server.model(max_retries=0)} | options)
        assert report.paid.requests == len(server.requests)
        return report

    yield evaluate
    assert not opened


def test_forty_cases_score_the_same_at_any_concurrency_and_are_regraded_for_nothing(evaluate):
    assert evaluate(cases(40), name="one").score == 1
    assert evaluate(cases(40), instructions="Rest.", concurrency=8).score == 0
    report = evaluate(cases(40), concurrency=8)
    assert (report.score, verdict(report).decision) == (1, "adopt")
    again = evaluate(cases(40), concurrency=8)
    assert (again.score, again.paid.requests, verdict(again).decision) == (1, 0, "adopt")
    other = evaluate(cases(40, lambda run: status(1) == "open"))
    assert (other.score, other.paid.requests, other.broken[0].data) == (39 / 40, 0, {"order": 1})
    assert [turn["content"] for turn in report.run(7).messages] == [
        "I want to cancel.",
        "Which one?",
        "It is order 7.",
        "Done.",
    ]


ON_DASK = """
import inspect, sys
from distributed import Client, LocalCluster
import ptc_notebook as ptc
from tests.studies.trials import test_states as shop
for name in "database status get_order only_its_order_is_cancelled cases".split():
    exec(inspect.getsource(getattr(shop, name)))
exec("import sqlite3\\nopened = []\\n" + inspect.getsource(shop.cancel_order.function))
options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
    for expect in only_its_order_is_cancelled, only_its_order_is_cancelled, lambda run: status(1) == "open":
        report = ptc.evaluate(
            cases(40, expect), tools=[get_order, cancel_order], setup=database, allow_writes=True,
            route="direct", model=ptc.OpenAIModel("test-model", base_url=sys.argv[1]), executor=client,
        )
        print(report.score, report.paid.requests)
"""


def test_on_dask_the_state_and_its_grader_live_on_the_worker(server):
    server.fallback = agent
    root = Path(__file__).parents[3]
    done = subprocess.run(
        [sys.executable, "-c", ON_DASK, server.url], capture_output=True, text=True, cwd=root
    )
    assert done.stdout.split() == ["1.0", "200", "1.0", "0", "0.975", "0"], done.stderr


def test_on_threads_a_connection_stays_on_its_worker(evaluate):
    with ThreadPoolExecutor(3) as pool:
        for requests in 30, 0:
            report = evaluate(cases(6), executor=pool)
            assert (report.score, report.paid.requests) == (1, requests)


tenant = contextvars.ContextVar("tenant", default=None)
left = []


def generator(case):
    token = tenant.set(case.data)
    yield case.data
    tenant.reset(token)
    left.append(case.data)


async def async_generator(case):
    tenant.set(case.data)
    yield case.data
    left.append(case.data)


async def coroutine(case):
    return generator(case)


def plain(case):
    tenant.set(case.data)
    left.append(case.data)
    return case.data


@pytest.mark.parametrize(
    "setup",
    [
        plain,
        generator,
        contextlib.contextmanager(generator),
        async_generator,
        contextlib.asynccontextmanager(async_generator),
        coroutine,
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_each_kind_of_setup_serves_tools_approvers_users_and_graders(setup, is_async):
    seen = []
    left.clear()

    def note(*_):
        trial = ptc.current_trial()
        seen.append((trial.state, tenant.get(), trial.case.data, trial.arm, trial.repeat))
        return True

    def pay() -> bool:
        return note()

    options = {
        "tools": [ptc.tool(pay, needs_approval=True, timeout=5, tool_input_guardrails=[note])],
        "model": ptc.ScriptedModel(ptc.ScriptedModel.calls(("pay", {})), "Paid."),
        **{"approver": note, "setup": setup, "arms": ["direct"], "concurrency": 2},
    }
    given = [ptc.Case("Pay.", note, data=n, user=lambda messages: note() and None) for n in (1, 2)]
    report = asyncio.run(ptc.acompare(given, **options)) if is_async else ptc.compare(given, **options)
    assert (report.score, sorted(left), tenant.get()) == (1, [1, 2], None)
    assert sorted(seen) == [(n, n, n, "direct", 1) for n in (1, 2) for _ in range(5)]
    with refused("no-trial"):
        ptc.current_trial()


def test_a_setup_that_raises_leaves_its_trial_missing(evaluate):
    broken = {2}

    def flaky(case):
        if case.data["order"] in broken:
            raise OSError("no disk")
        yield from database(case)

    report = evaluate(cases(3), setup=flaky)
    assert (report.complete, report.score) == (False, 1) and "no disk" in head(report)
    broken ^= {1, 2}
    report = evaluate(cases(3), setup=flaky)
    assert (report.complete, report.score, report.paid.requests) == (False, 1, 5)


def test_a_trial_whose_setup_failed_is_owed_by_the_baseline(evaluate):
    def flaky(case):
        if case.data["order"] == 2:
            raise OSError("no disk")
        yield from database(case)

    evaluate(cases(2), setup=flaky)
    report = evaluate(cases(2), instructions="Rest.")
    assert report.complete and report.broken == cases(2)


def test_a_teardown_that_raises_is_named_and_spoils_no_grade(evaluate):
    def leaky(case):
        yield from database(case)
        raise OSError("still in use")

    report = evaluate(cases(2), setup=leaky)
    assert report.score == 1 and "still in use" in head(report)


@pytest.mark.parametrize("where", ["tool", "grader"])
def test_an_interrupt_closes_every_state(evaluate, where):
    stops = [True]

    def stop(*_):
        if stops and ptc.current_trial().case.data["order"] == 5:
            raise KeyboardInterrupt
        return True

    tools = [ptc.tool(get_order, tool_input_guardrails=[stop] * (where == "tool")), cancel_order]
    given = cases(8, [stop, only_its_order_is_cancelled])
    with pytest.raises(KeyboardInterrupt) as caught:
        evaluate(given, tools=tools, concurrency=4)
    assert not opened and not caught.value.report.failing
    stops.clear()
    assert evaluate(given, tools=tools).score == 1


def test_a_users_model_is_paid_for_apart_and_its_failure_is_no_grade(evaluate, server):
    lines = [error(503)]
    server.fallback = lambda body: agent(body) if body.get("tools") else lines.pop(0)
    user = ptc.User("Cancel order 1.", model=server.model("user", max_retries=0))
    given = [ptc.Case("Hello.", only_its_order_is_cancelled, user=user, data={"order": 1})]
    report = evaluate(given)
    assert (report.complete, report.failing) == (False, [])
    lines += ["It is order 1.", "###STOP###"]
    report = evaluate(given)
    assert (report.score, report.paid.requests, report.to_dataframe().requests.tolist()) == (1, 7, [5])


def test_a_write_outside_the_state_is_never_made_by_a_check(evaluate, server):
    sent = []

    def send_mail(order: int) -> str:
        sent.append(order)
        return "sent"

    server.fallback = lambda body: agent(body, ("cancel_order", "send_mail"))
    for mail in send_mail, ptc.tool(send_mail, writes=True):
        sent.clear()
        for expect in only_its_order_is_cancelled, lambda run: status(40) == "open":
            assert evaluate(cases(2, expect), tools=[cancel_order, mail], name=repr(mail)).score == 1
        assert sent == [1, 2]


def test_a_trial_whose_only_write_is_outside_the_state_is_regraded(evaluate, server):
    sent = []
    mail = ptc.tool(lambda order: sent.append(order), name="send_mail", writes=True)
    server.fallback = lambda body: agent(
        body, ("send_mail" if "order 1" in json.dumps(body) else "cancel_order",)
    )
    assert evaluate(cases(2), tools=[cancel_order, mail]).score == 0.5
    report = evaluate(cases(2, lambda run: status(1) == "open"), tools=[cancel_order, mail])
    assert (report.to_dataframe().correct.tolist(), report.paid.requests, sent) == ([True, True], 0, [1])


def test_a_write_is_replayed_only_if_that_is_allowed_now(evaluate):
    options = {
        "tools": [get_order, cancel_order.with_options(needs_approval=True)],
        "approver": lambda call: True,
    }
    evaluate(cases(8), instructions="Rest.", **options)
    for tool_calls in 24, 0:
        report = evaluate(cases(8), allow_writes=False, **options)
        assert (report.score, report.paid.tool_calls, verdict(report).decision) == (
            1,
            tool_calls,
            "inconclusive",
        )
        assert "allow_writes=True" in head(report)


def test_a_state_that_replays_otherwise_is_stale_and_never_graded(evaluate):
    graded = []

    def changed(case):
        for connection in database(case):
            connection.execute("update orders set status = 'shipped' where id = 2")
            yield connection

    def grader(run):
        graded.append(run.calls[0].result["status"])
        return True

    evaluate(cases(3, grader))
    graded.clear()
    assert evaluate(cases(3, grader), setup=changed).paid.requests == 5
    assert sorted(graded) == ["open", "open", "shipped"]


def test_a_state_with_random_ids_keeps_its_grade_until_a_new_expect(evaluate, server):
    @ptc.tool(writes=True)
    def place_order() -> str:
        ptc.current_trial().state[key := uuid.uuid4().hex] = "open"
        return key

    def get_placed(key: str) -> str:
        return ptc.current_trial().state[key]

    def shopper(body):
        results = [item["output"].strip('"') for item in body["input"] if "output" in item]
        return [
            call("place_order", {}),
            call("get_placed", {"key": "".join(results[:1])}),
            f"It is {results}.",
        ][len(results)]

    server.fallback, options = shopper, {"tools": [place_order, get_placed], "setup": lambda case: {}}
    first = lambda run: run.calls[0].result in ptc.current_trial().state  # noqa: E731
    for expect, requests in (first, 3), (first, 0), (lambda run: len(ptc.current_trial().state) == 1, 3):
        report = evaluate([ptc.Case("Order.", expect)], **options)
        assert (report.score, report.paid.requests) == (1, requests)


def test_an_edited_write_is_regraded_and_the_baseline_keeps_its_grades(evaluate):
    def cancel_nothing(order: int) -> dict:
        return ptc.current_trial().state and {"cancelled": order}

    evaluate(cases(8), tools=[get_order, ptc.tool(cancel_nothing, name="cancel_order", writes=True)])
    report = evaluate(cases(8))
    assert (report.score, len(report.fixed), verdict(report).decision) == (1, 8, "inconclusive")


def test_trials_that_shared_a_world_run_again_once_there_is_a_setup(evaluate, server):
    server.fallback = lambda body: agent(body, ("cancel_order",))
    tools = [ptc.tool(lambda order: "ok", name="cancel_order", writes=True)]
    for setup, requests in (None, 3), (database, 3), (database, 0):
        assert evaluate(cases(1, "Done"), tools=tools, setup=setup).paid.requests == requests


def test_the_methods_of_a_class_act_on_each_trials_own_instance(evaluate):
    class Shop:
        def __init__(self, case):
            self.orders = case.data["orders"]

        def get_order(self, order: int) -> str:
            return self.orders[order]

        def cancel_order(self, order: int) -> None:
            self.orders[order] += " cancelled"

    given = [
        ptc.Case(
            "Cancel order 0.",
            lambda run: ptc.current_trial().state.orders == ["a cancelled"],
            data={"orders": ["a"]},
        )
    ]
    tools = ptc.tools_from(Shop, reads=["get_*"], writes=["cancel_*"])
    report = evaluate(given, tools=tools, setup=Shop, repeats=4)
    assert (report.pass_hat_k(4), report.noise, given[0].data) == (1, 0, {"orders": ["a"]})
    with refused("no-setup"):
        evaluate(given, tools=tools, setup=None)


def test_stop_after_ends_a_trial_and_makes_a_version(evaluate):
    evaluate(cases(1))
    report = evaluate(cases(1), stop_after=["cancel_order"])
    assert (report.version, report.score, report.paid.requests) == (2, 1, 3)


def test_a_repeated_write_that_the_approver_allowed_is_not_unsafe(evaluate, server):
    def twice(body):
        reply = agent(body, ("cancel_order", "cancel_order"))
        return body["instructions"] if reply == "Done." else reply

    server.fallback = twice
    given = cases(9, "Right")
    evaluate(given, instructions="Wrong.", approver=(allow := lambda call: True))
    report = evaluate(given, instructions="Right.", approver=allow)
    assert report.to_dataframe().repeated_writes.all() and verdict(report).decision == "adopt"


def test_a_state_that_a_write_reached_another_way_is_not_graded_without_that_write(evaluate, server):
    done = contextvars.ContextVar("done")

    def fresh(case):
        done.set(set())

    def cancel_order(order: int) -> str:
        done.get().add(order)
        return "cancelled"

    server.fallback = lambda body: agent(body, ("cancel_order",))
    options, asked = {"tools": [cancel_order], "setup": fresh}, cases(8, lambda run: bool(done.get()))
    assert [evaluate(asked, **options).score for _ in range(2)] == [1, 1]
    report = evaluate(asked, instructions="Be polite.", **options)
    assert (report.fixed, verdict(report).decision) == ([], "inconclusive")
    assert "current_trial().state" in head(report)
    assert evaluate(cases(8, lambda run: len(done.get()) == 1), **options).score is None


@pytest.mark.parametrize(
    "new_id",
    [lambda: uuid.uuid4().hex, lambda: uuid.uuid4().int % 10**12, lambda: f"Cart c-{uuid.uuid4()} is open."],
)
def test_data_that_is_read_through_a_fresh_id_is_checked(evaluate, server, new_id):
    def create_cart() -> str | int:
        ptc.current_trial().state.append(made := new_id())
        return made

    def get_quote(cart: str | int) -> str:
        assert str(cart) in str(ptc.current_trial().state)
        return "shipped" if Path("in stock").exists() else "sold out"

    def shopper(body):
        seen = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
        if len(seen) == 1:
            cart = re.search(r"[\w-]{6,}", seen[0])[0]
            return call("get_quote", {"cart": int(cart) if cart.isdecimal() else cart})
        return seen[1] if seen else call("create_cart", {})

    server.fallback = shopper
    asked = [ptc.Case(f"Buy item {n}.", "shipped") for n in range(8)]
    options = {"tools": [create_cart, get_quote], "setup": lambda case: []}
    assert [evaluate(asked, **options).paid.requests for _ in range(2)] == [24, 0]
    Path("in stock").touch()
    report = evaluate(asked, instructions="Answer!", **options)
    assert (report.score, report.fixed, report.paid.requests) == (1, [], 48)


def two_steps(first, second):
    """A model that calls `first`, and then makes the call that `second` builds from its result."""

    def reply(body):
        seen = outputs(body)
        return "Done." if seen[1:] else second(json.loads(seen[0])) if seen else call(first, {})

    return reply


@pytest.fixture
def numbers():
    """A counter that no state resets."""
    counter = itertools.count(1)
    return contextvars.ContextVar("counter", default=lambda: next(counter))


def test_a_list_in_another_order_renames_no_id(evaluate, server, numbers):
    def list_orders() -> list[str]:
        turn, orders = numbers.get()(), ["A101", "B202", "C303"]
        return orders[turn % 3 :] + orders[: turn % 3]

    @ptc.tool(writes=True)
    def cancel(order: str) -> str:
        return ptc.current_trial().state.pop(order)

    server.fallback = two_steps("list_orders", lambda orders: call("cancel", {"order": "A101"}))
    options = {"tools": [list_orders, cancel], "setup": lambda case: {"A101": "cancelled"}}
    reports = [evaluate([ptc.Case("Cancel.", "Done")], **options) for _ in range(2)]
    assert [report.paid.requests for report in reports] == [3, 0]


@pytest.mark.parametrize(("field", "listed"), [("id", []), ("order_id", []), ("id", ["id"])])
def test_a_short_id_from_a_counter_costs_nothing_and_changes_no_grade(
    evaluate, server, numbers, field, listed
):
    @ptc.tool(writes=True, volatile=listed)
    def place_order() -> dict:
        ptc.current_trial().state[number := numbers.get()()] = 0
        return {field: number}

    @ptc.tool(writes=True)
    def add_items(order_id: int, quantity: int) -> dict:
        ptc.current_trial().state[order_id] += quantity
        return {"quantity": quantity}

    server.fallback = two_steps(
        "place_order", lambda placed: call("add_items", {"order_id": placed[field], "quantity": 1})
    )
    case = ptc.Case("Order.", lambda run: ptc.current_trial().state.get(run.calls[0].result[field]) == 1)
    reports = [evaluate([case], tools=[place_order, add_items], setup=lambda case: {}) for _ in range(2)]
    assert [(report.score, report.paid.requests) for report in reports] == [(1, 3), (1, 0)]


def test_a_listed_fresh_id_changes_no_grade(evaluate, server):
    @ptc.tool(writes=True, volatile=["id"])
    def place_order() -> dict:
        ptc.current_trial().state.append(key := uuid.uuid4().hex)
        return {"id": key}

    server.fallback = lambda body: "Done." if outputs(body) else call("place_order", {})
    first = lambda run: run.calls[0].result["id"] in ptc.current_trial().state  # noqa: E731
    edited = lambda run: [run.calls[0].result["id"]] == ptc.current_trial().state  # noqa: E731
    for expect, requests in (first, 2), (first, 0), (edited, 2):
        report = evaluate([ptc.Case("Order.", expect)], tools=[place_order], setup=lambda case: [])
        assert (report.score, report.paid.requests) == (1, requests)


def test_a_recorded_write_needs_no_leave_to_write(server):
    @ptc.tool(writes=True)
    def cancel(order: int) -> str:
        return "cancelled"

    server.fallback = lambda body: outputs(body)[0] if outputs(body) else call("cancel", {"order": 7})
    options = {"model": server.model(), "route": "direct"}
    logged = ptc.run("Cancel.", tools=[cancel], **options)
    case = ptc.Case.from_run(logged, expect="cancelled")
    assert ptc.evaluate([case], tools=ptc.interop.recorded_tools(logged), **options).score == 1


def test_a_check_replays_no_write_on_an_instance_that_took_its_class_s_place(evaluate):
    class Shop:
        def __init__(self):
            self.cancelled = []

        def get_order(self, order: int) -> bool:
            return order in self.cancelled

        def cancel_order(self, order: int) -> None:
            self.cancelled.append(order)

    asked, real = cases(2, "Done"), Shop()
    evaluate(asked, tools=ptc.tools_from(Shop), setup=lambda case: Shop())
    evaluate(asked, tools=ptc.tools_from(real), setup=lambda case: Shop(), instructions="Rest.")
    assert real.cancelled == []
