import functools
import json

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import import_runs
from tests.forecast.logs import WORDS, Talk, chosen, cursors, fan_out, ids, independent, log_of, lookups
from tests.support.shared import shared


def small_ids(chance, _, number):
    return chance.sample(range(1, 30), number)


def page_numbers(chance):
    talk, pages = Talk("List the invoices."), chance.randint(2, 5)
    for page in range(1, pages + 1):
        talk.call("list_invoices", {"rows": ids(chance, "I", 2), "has_more": page < pages}, page=page)
    return talk, pages - 1


def offsets(chance):
    talk, pages = Talk("List the invoices."), chance.randint(2, 5)
    for page in range(pages):
        talk.call(
            "list_invoices", {"rows": ids(chance, "I", 3), "total": 3 * pages}, offset=3 * page, limit=3
        )
    return talk, pages - 1


def after_the_last(chance):
    talk, pages, after = Talk("List the charges."), chance.randint(2, 4), {}
    for page in range(1, pages + 1):
        data = [{"id": each} for each in ids(chance, "ch", 3)]
        talk.call("list_charges", {"data": data, "has_more": page < pages}, **after)
        after = {"starting_after": data[-1]["id"]}
    return talk, pages - 1


def polls(chance):
    (job,), waits = ids(chance, "J", 1), chance.randint(1, 4)
    talk = Talk(f"Wait for {job}.")
    for state in [*["running"] * waits, "done"]:
        talk.call("get_job", {"state": state}, job=job)
    return talk, waits


def only_the_open(chance):
    states = ["open", "closed", *chance.choices(["open", "closed"], k=3)]
    chance.shuffle(states)
    orders = [{"id": each, "state": state} for each, state in zip(ids(chance, "O", 5), states, strict=True)]
    talk = Talk("What is late?").call("list_orders", orders)
    for order in orders:
        if order["state"] == "open":
            talk.call("get_order", {"late": True}, order_id=order["id"])
    return talk, states.count("open")


def each_customer_once(chance):
    customers = ids(chance, "C", 3)
    talk = Talk("Who ordered?").call("list_orders", [{"customer": each} for each in customers * 2])
    for customer in customers:
        talk.call("get_customer", {"tier": 1}, id=customer)
    return talk, 3


def nested(chance):
    """Each line's product is looked up, and then priced for the units of that line."""
    skus, codes = ids(chance, "S", 3), ids(chance, "P", 3)
    lines = [
        {"sku": sku, "units": units} for sku, units in zip(skus, chance.sample(range(2, 40), 3), strict=True)
    ]
    talk = Talk("Price my cart.").call("get_cart", {"lines": lines})
    for line, code in zip(lines, codes, strict=True):
        talk.call("get_product", {"price_code": code}, sku=line["sku"])
        talk.call("quote", {"cents": 100}, code=code, units=line["units"])
    return talk, 6


def pages_and_their_items(chance):
    talk, (token,), saved = Talk("Read every invoice."), ids(chance, "T", 1), -1
    for given, following in ({}, token), ({"cursor": token}, None):
        invoices = ids(chance, "I", chance.randint(1, 3))
        talk.call("list_invoices", {"items": invoices, "next": following}, **given)
        for invoice in invoices:
            talk.call("get_invoice", {"cents": 1}, id=invoice, verbose=True)
        saved += 1 + len(invoices)
    return talk, saved


def a_list_at_once(chance):
    found = ids(chance, "D", chance.randint(1, 4))
    talk = Talk("Read up.").call(
        "search", {"hits": [{"doc": each} for each in found]}, q=ids(chance, "q", 1)[0]
    )
    return talk.call("fetch_all", "Texts.", docs=found), 1


def lines_of_text(chance):
    files = [f"src/{name}.py" for name in ids(chance, "m", chance.randint(2, 4))]
    talk = Talk("Read the code.").call("Glob", "\n".join(files), pattern="*.py")
    for file in files:
        talk.call("Read", "pass", file_path=file)
    return talk, len(files)


def keys_of_a_map(chance):
    numbers = chance.sample(range(10_000, 99_999), 3)
    talk = Talk("Check the cards.").call("get_wallet", {"cards": {str(n): {"kind": "gift"} for n in numbers}})
    for number in numbers:
        talk.call("get_balance", {"cents": 5}, card=number)
    return talk, 3


def named_by_the_user(chance):
    towns = chance.sample(["Oslo", "Rome", "Lima", "Pune", "Kobe"], 3)
    talk = Talk(f"How warm is it in {', '.join(towns)}?")
    for town in towns:
        talk.call("get_weather", {"celsius": chance.randint(0, 30)}, town=town)
    return talk, 2


def hostile_names(chance):
    (key,), odd = ids(chance, "K", 1), '"]; throw 1; //\u2028</script>'
    talk = Talk("Go.").call("class", {odd: {"__proto__": [key]}})
    return talk.call("a-b.c", "ok", **{odd: key, "__proto__": key}), 1


PLANTED = [
    *(fan_out, functools.partial(fan_out, new_ids=small_ids), lookups, independent, named_by_the_user),
    *(cursors, page_numbers, offsets, after_the_last, polls, only_the_open, each_customer_once, nested),
    *(pages_and_their_items, a_list_at_once, lines_of_text, keys_of_a_map, hostile_names),
]


@pytest.mark.parametrize("write", PLANTED)
def test_a_planted_stretch_gives_exactly_its_saving_and_a_program_that_replays(write):
    log, planted = log_of(write, 8)
    forecast = ptc.forecast(log)
    (chain,) = forecast.chains
    assert (forecast.requests_saved, chain.requests_saved, chain.times, chain.verified) == (
        planted,
        planted,
        8,
        8,
    )


@pytest.mark.parametrize("seed", range(3))
def test_stretches_are_found_among_choices_and_best_comes_first(seed):
    log, planted = log_of(lambda r: r.choice([fan_out, lookups, cursors, independent, chosen])(r), 40, seed)
    forecast = ptc.forecast(log)
    savings = [chain.requests_saved for chain in forecast.chains]
    assert forecast.requests_saved == planted == sum(savings) and savings == sorted(savings, reverse=True)


@pytest.mark.parametrize(("conversations", "seed"), [(n, seed) for n in (1, 3, 10, 150) for seed in range(5)])
def test_small_numbers_and_common_words_that_match_by_chance_save_nothing(conversations, seed):
    forecast = ptc.forecast(log_of(chosen, conversations, seed)[0])
    assert (forecast.requests_saved, forecast.chains) == (0, [])


def test_ids_from_a_small_set_match_by_chance_too():
    def guesses(chance):
        talk, shelves = Talk("Look around."), [f"shelf-{n}" for n in range(12)]
        for shelf in chance.sample(shelves, 4):
            talk.call("get_shelf", {"near": chance.sample(shelves, 3)}, shelf=shelf)
        return talk, 0

    assert ptc.forecast(log_of(guesses, 40)[0]).requests_saved == 0


def test_a_program_reads_as_a_person_would_write_it_and_runs_on_the_forecasts_tools():
    forecast = ptc.forecast(log_of(fan_out)[0])
    (chain,) = forecast.chains
    assert chain.tools == ["get_customer", "get_order"]
    assert chain.program.splitlines() == [
        "const customer = await tools.get_customer({ customer_id: inputs.customer_id });",
        "const orders = await Promise.all(",
        "  customer.orders.map((order_id) => tools.get_order({ order_id })),",
        ");",
        "text({ customer, orders });",
    ]
    output = json.loads(ptc.execute(chain.program, tools=forecast.tools, inputs=chain.inputs).output)
    assert [order["id"] for order in output["orders"]] == output["customer"]["orders"]


def test_nine_calls_in_a_row_in_one_conversation_are_a_chain():
    talk = Talk("Count the shelves.").call("list_shelves", [*range(1, 10)])
    for shelf in range(1, 10):
        talk.call("get_shelf", {"units": 4}, shelf=shelf)
    (chain,) = ptc.forecast(talk.reply().messages).chains
    assert (chain.times, chain.requests_saved, chain.verified) == (1, 9, 1)


def test_calls_that_were_made_in_one_turn_save_nothing_among_themselves():
    def together(chance):
        orders = ids(chance, "O", 4)
        talk = Talk("Orders?").call("list_orders", orders)
        return talk.calls(*[("get_order", {"id": order}, {}) for order in orders]), 1

    log, planted = log_of(together)
    assert ptc.forecast(log).requests_saved == planted


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda talk, order: talk.reply("Which?", then="Both.").call("get_order", {}, id=order),
        lambda talk, order: talk.call("get_order", {}, saying="One moment.", id=order),
        lambda talk, order: talk.call("cancel_order", {}, id=order).call("get_order", {}, id=order),
        lambda talk, order: talk.call("get_order", {}, id=order, note=f"{order} again, please"),
    ],
    ids=["user", "speech", "write", "a new argument"],
)
def test_a_stretch_ends_and_the_next_begins(interrupt):
    def write(chance):
        first, second = orders = ids(chance, "O", 2)
        talk = interrupt(Talk("Orders?").call("list_orders", orders), first)
        return talk.call("get_order", {}, id=second), 1

    log, planted = log_of(write)
    forecast = ptc.forecast(log)
    assert (forecast.requests_saved, forecast.chains[0].tools) == (planted, ["get_order"])


def test_a_value_in_the_middle_of_a_text_is_an_input_but_no_link():
    def write(chance):
        one, other = ids(chance, "O", 2)
        talk = Talk("Orders?").call("read_note", f"See {one}, and {other} too.")
        return talk.call("get_order", {}, id=one).call("get_order", {}, id=other), 1

    log, planted = log_of(write)
    forecast = ptc.forecast(log)
    assert (forecast.requests_saved, forecast.chains[0].tools) == (planted, ["get_order"])


def test_a_model_that_stopped_early_shows_in_verified():
    def until_found(chance, stops=iter([1, 2, 3, 4] * 3)):  # noqa: B008
        orders, stop = ids(chance, "O", 4), next(stops)
        talk = Talk("Find the lamp.").call("list_orders", orders)
        for order in orders[:stop]:
            talk.call("get_order", {"item": chance.choice(WORDS)}, id=order)
        return talk, stop

    log, planted = log_of(until_found, 12)
    forecast = ptc.forecast(log)
    (chain,) = forecast.chains
    assert (chain.requests_saved, chain.times, chain.verified) == (planted, 12, 3)
    assert "In 9 of 12, it made a call that the log lacks" in forecast._repr_html_()


def test_the_airline_log_as_it_is():
    forecast = ptc.forecast(shared("logs/gpt-4o-airline.json"))
    top = forecast.chains[0]
    assert (len(forecast.runs), forecast.requests) == (200, 2454)
    assert top.tools == ["get_user_details", "get_reservation_details"] and 0 < top.verified < top.times
    assert 300 < forecast.requests_saved < 400 and forecast.worthwhile
    assert {forecast.callers[name] for name in ("book_reservation", "transfer_to_human_agents")} == {"direct"}


def test_runs_of_our_own_are_read_and_their_programs_save_nothing_more():
    logged = import_runs(log_of(fan_out, 3)[0])
    forecast = ptc.forecast(logged)
    (chain,), script = forecast.chains, ptc.ScriptedModel
    code = f"const inputs = {json.dumps(chain.inputs)};\n{chain.program}"
    run = ptc.run("Orders?", tools=forecast.tools, model=script(script.program(code), "Done."))
    again = ptc.forecast([run, *logged])
    assert run.programs[0].status == "completed" and "1 request already used programs" in repr(again)
    assert (again.requests, again.requests_saved) == (forecast.requests + 2, forecast.requests_saved)


def test_an_id_that_a_result_gave_is_no_input_even_if_it_never_changes():
    def same_lookup(_):
        talk = Talk("Where is my order?").call("get_order", {"shipment": "SH-12345"})
        return talk.call("get_shipment", {"late": False}, id="SH-12345"), 1

    (chain,) = ptc.forecast(log_of(same_lookup)[0]).chains
    assert (chain.inputs, chain.verified) == ({}, 12)
    assert "order.shipment" in chain.program
