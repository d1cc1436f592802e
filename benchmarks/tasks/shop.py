"""The tasks on which the local route's wording is tuned: a made-up shop."""

from typing import Literal, TypedDict

import ptc_notebook as ptc
from benchmarks.tasks.task import Task

# SKU: category, price, supplier, units in stock, days to deliver (None where the carrier is down).
_PRODUCTS = {
    "kettle": ("kitchen", 46, "S-2", 7, 3),
    "toaster": ("kitchen", 59, "S-1", 64, None),
    "blender": ("kitchen", 112, "S-3", 19, 9),
    "monitor": ("office", 238, "S-3", 4, 2),
    "stapler": ("office", 13, "S-2", 87, 4),
    "shredder": ("office", 94, "S-1", 31, None),
    "hose": ("garden", 27, "S-2", 9, 14),
    "rake": ("garden", 21, "S-1", 52, 5),
}
_SUPPLIERS = {"S-1": ("Portugal", 16), "S-2": ("Vietnam", 38), "S-3": ("Mexico", 23)}
_ORDERS = [
    (f"A{700 + n}", list(_PRODUCTS)[n * 5 % 8], 1 + n * 7 % 11, "open" if n % 3 else "shipped")
    for n in range(17)
]
_PAGE = 6


class Product(TypedDict):
    sku: str
    category: Literal["kitchen", "office", "garden"]
    price: int
    supplier_id: str


class Stock(TypedDict):
    sku: str
    units: int


class Supplier(TypedDict):
    id: str
    country: str
    lead_days: int


class Order(TypedDict):
    id: str
    sku: str
    quantity: int
    status: Literal["open", "shipped"]


class Orders(TypedDict):
    orders: list[Order]
    next_page: int | None


class Delivery(TypedDict):
    sku: str
    days: int


def _row(sku: str) -> tuple[str, int, str, int, int | None]:
    if sku not in _PRODUCTS:
        raise ptc.ToolError(f"Unknown SKU {sku}.")
    return _PRODUCTS[sku]


def list_skus() -> list[str]:
    """The SKU of every product."""
    return list(_PRODUCTS)


def get_product(sku: str) -> Product:
    """The category, price and supplier of one product."""
    category, price, supplier, _, _ = _row(sku)
    return {"sku": sku, "category": category, "price": price, "supplier_id": supplier}


def get_stock(sku: str) -> Stock:
    """Units in stock of one product."""
    return {"sku": sku, "units": _row(sku)[3]}


def get_supplier(supplier_id: str) -> Supplier:
    """The country and lead time of one supplier."""
    if supplier_id not in _SUPPLIERS:
        raise ptc.ToolError(f"Unknown supplier {supplier_id}.")
    country, lead_days = _SUPPLIERS[supplier_id]
    return {"id": supplier_id, "country": country, "lead_days": lead_days}


def list_orders(page: int = 1) -> Orders:
    """One page of orders. next_page is null on the last page."""
    rows = _ORDERS[(page - 1) * _PAGE : page * _PAGE]
    orders = [dict(zip(Order.__annotations__, row, strict=True)) for row in rows]
    return {"orders": orders, "next_page": page + 1 if page * _PAGE < len(_ORDERS) else None}


def quote_delivery(sku: str) -> Delivery:
    """Asks the carrier how many days one product takes to deliver."""
    if (days := _row(sku)[4]) is None:
        raise ptc.ToolError("The carrier is unavailable.")
    return {"sku": sku, "days": days}


TOOLS = [list_skus, get_product, get_stock, get_supplier, list_orders, quote_delivery]


_QUOTED = [name for name, row in _PRODUCTS.items() if row[4] is not None]
TASKS = [
    Task("lookup", "How many units of blender are in stock?", [19]),
    Task("lookup", "What is the lead time of supplier S-2?", [38]),
    Task(
        "fan-out",
        "Which products have fewer than 10 units in stock?",
        ["kettle", "monitor", "hose"],
        _PRODUCTS,
    ),
    Task("fan-out", "How many units are in stock in total, over all products?", [273]),
    Task("fan-out", "Which product is the most expensive?", ["monitor"], _PRODUCTS),
    Task("join", "In which country is the supplier of shredder?", ["Portugal"], ["Vietnam", "Mexico"]),
    Task("join", "How many units of kitchen products are in stock?", [90]),
    Task("join", "Which products come from a supplier in Mexico?", ["blender", "monitor"], _PRODUCTS),
    Task("paging", "How many orders are open?", [sum(row[3] == "open" for row in _ORDERS)]),
    Task("paging", "What is the total quantity of all orders?", [sum(row[2] for row in _ORDERS)]),
    Task(
        "failing tool", "For which products does the delivery quote fail?", ["toaster", "shredder"], _PRODUCTS
    ),
    Task(
        "failing tool",
        "Of the products that can be quoted, which is the slowest to deliver?",
        ["hose"],
        _QUOTED,
    ),
]
