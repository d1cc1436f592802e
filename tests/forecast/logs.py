"""Write seeded logs with planted stretches. No model wrote any of them."""

import itertools
import json
import random

WORDS = ["open", "closed", "red", "blue", "north", "south", "small", "large"]
_numbers = itertools.count(1)


class Talk:
    """One conversation in the shape of Chat Completions, written a turn at a time."""

    def __init__(self, prompt, system="Help the customers of a shop."):
        self.messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]

    def call(self, tool, result, saying=None, **arguments):
        return self.calls((tool, arguments, result), saying=saying)

    def calls(self, *calls, saying=None):
        asked, answers = [], []
        for tool, arguments, result in calls:
            call_id, function = f"call_{next(_numbers)}", {"name": tool, "arguments": json.dumps(arguments)}
            asked.append({"id": call_id, "type": "function", "function": function})
            text = result if isinstance(result, str) else json.dumps(result)
            answers.append({"role": "tool", "tool_call_id": call_id, "content": text})
        self.messages += [{"role": "assistant", "content": saying, "tool_calls": asked}, *answers]
        return self

    def reply(self, text="Done.", then=None):
        self.messages.append({"role": "assistant", "content": text})
        self.messages += [{"role": "user", "content": then}] if then else []
        return self


def log_of(write, conversations=12, seed=0):
    """Return a log, and the requests that `write(random)` says it planted in each conversation."""
    chance = random.Random(seed)
    written = [write(chance) for _ in range(conversations)]
    return [{"history": talk.reply().messages} for talk, _ in written], sum(saved for _, saved in written)


def ids(chance, prefix, number):
    return [f"{prefix}-{n}" for n in chance.sample(range(10_000, 100_000), number)]


def fan_out(chance, new_ids=ids):
    (customer,), orders = ids(chance, "C", 1), new_ids(chance, "O", chance.randint(2, 5))
    talk = Talk(f"What has {customer} ordered?")
    talk.call("get_customer", {"tier": chance.choice(WORDS), "orders": orders}, customer_id=customer)
    for order in orders:
        talk.call("get_order", {"id": order, "units": chance.randint(1, 9)}, order_id=order)
    return talk, len(orders)


def lookups(chance):
    order, parcel, depot = ids(chance, "X", 3)
    talk = Talk(f"Where is {order}?").call("find_order", {"shipping": {"parcel": parcel}}, order_id=order)
    talk.call("get_parcel", {"depot": depot}, parcel_id=parcel)
    return talk.call("get_depot", {"town": chance.choice(WORDS)}, depot_id=depot), 2


def cursors(chance):
    talk, tokens = Talk("List the invoices."), ids(chance, "T", chance.randint(1, 4))
    for cursor, following in itertools.pairwise([None, *tokens, None]):
        page = {"items": ids(chance, "I", 3), "next_cursor": following}
        talk.call("list_invoices", page, **({"cursor": cursor} if cursor else {}))
    return talk, len(tokens)


def independent(chance):
    skus = ids(chance, "S", chance.randint(2, 4))
    talk = Talk(f"Are {', '.join(skus)} in stock?")
    for sku in skus:
        talk.call("get_stock", {"units": chance.randint(0, 50)}, sku=sku)
    return talk, len(skus) - 1


def chosen(chance):
    """The model picks each argument, among small numbers and common words that the results also hold."""
    talk = Talk("Look around.", system="Rules: 1. Be brief. 2. Be kind. 3. Look. 4. Ask. 5. Answer.")
    for _ in range(6):
        result = {"count": chance.randint(1, 5), "sizes": chance.sample(range(1, 6), 3)}
        result["tags"] = chance.sample(WORDS, 4)
        if chance.random() < 0.5:
            talk.call("get_shelf", result, shelf=chance.randint(1, 5))
        else:
            talk.call("search", result, tag=chance.choice(WORDS))
    return talk, 0


def single(chance):
    (sku,) = ids(chance, "S", 1)
    return Talk(f"Is {sku} in stock?").call("get_stock", {"units": 3}, sku=sku), 0
