"""Small tools that many tests share."""

from pydantic import BaseModel

import ptc_notebook as ptc

SHELVES = {"lamp": 3, "dock": 22}
BOTH = ["direct", "programmatic"]


class Stock(BaseModel):
    sku: str
    available_units: int


@ptc.tool(allowed_callers=["programmatic"])
def stock(sku: str) -> Stock:
    """Units on hand for one SKU."""
    if sku not in SHELVES:
        raise ptc.ToolError("unknown SKU")
    return Stock(sku=sku, available_units=SHELVES[sku])


def payer(**options):
    """A tool `pay` that a program or the model can call, and the list of what it has paid."""
    paid = []

    def pay(order: str, cents: int = 100) -> str:
        paid.append(order)
        return f"paid {order}"

    return ptc.tool(pay, allowed_callers=BOTH, **options), paid


def scripted(*programs):
    """A scripted model that sends each program in turn, and answers with the last output that it saw."""
    return ptc.ScriptedModel(*map(ptc.ScriptedModel.program, programs), lambda seen: seen[-1] or "nothing")


def get_stock(sku: str) -> dict:
    """Units on hand for one SKU."""
    return {"sku": sku, "units": SHELVES[sku]}
