"""A loopback model whose program, and so whose fault, depends on the item that it is asked about."""

import re

import ptc_notebook as ptc
from tests.support.server import Reply, message, run_program

PROGRAMS = {
    "right": "const r = await tools.get_stock({item: %d});\ntext(r.units);",
    "field": "const r = await tools.get_stock({item: %d});\ntext(`${r.quantity}`);",
    "await": "const r = tools.get_stock({item: %d});\ntext(`${r.units}`);",
    "raises": "const r = await tools.get_price({item: %d});\ntext(r.cents);",
    "refused": "text(await tools.get_stock({sku: %d}));",
    "throws": "throw new Error('no item %d');",
    "garbled": "fetch item %d",
    "unknown": "text(await tools.get_bin({item: %d}));",
    "drops": "const r = await tools.get_stock({item: %d});\ntext(r.note);",
    "misses": "const r = await tools.get_stock({item: 5000 + %d});\ntext(r.note);",
    "spins": "while (%d) {}",
}


@ptc.tool(allowed_callers=["programmatic"])
def get_stock(item: int) -> dict:
    """Units on hand."""
    return {"units": 1000 + item, "note": "counted"}


@ptc.tool(allowed_callers=["programmatic"])
def get_price(item: int) -> dict:
    """The price in cents."""
    raise KeyError("price list")


def cases(count, evidence=False):
    numbers = range(1, count + 1)
    return [ptc.Case(f"How many of item {n}?", 1000 + n, [1000 + n] * evidence) for n in numbers]


def serve(server, **plans):
    """Each plan is named by the instructions that choose it, and lists the programs for each item."""

    def reply(body):
        plan = next(plan for name, plan in plans.items() if name in body["instructions"])
        item = int(re.search(r"item (\d+)", str(body["input"][0]))[1])
        steps = plan[item - 1].split() if item <= len(plan) else ["right"]
        outputs = [each["output"] for each in body["input"] if each.get("type") == "function_call_output"]
        step = steps[len(outputs)] if len(outputs) < len(steps) else None
        if step in PROGRAMS:
            return Reply([run_program(PROGRAMS[step] % item)], (100, 10))
        return Reply([message("I cannot tell." if step else f"The count is {outputs[-1][:80]}.")], (100, 10))

    server.fallback = reply


def evaluate(server, given, instructions, **options):
    tools = [get_stock, get_price]
    return ptc.evaluate(given, tools=tools, model=server.model(), instructions=instructions, **options)
