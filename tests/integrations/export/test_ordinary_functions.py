"""Functions as people write them are exported, and answer as they did in the notebook."""

import json
import subprocess
import sys

import pytest

import ptc_notebook as ptc
from tests.integrations.export.test_export_sources import invoked, module_of, noted
from tests.magics.conftest import notebook as notebook

ORDINARY = """
import datetime, decimal, enum, functools, re
from dataclasses import dataclass
from typing import Annotated, Literal, Optional
from pydantic import Field

DB = {"users": {"u1": {"name": "Ann"}}, "orders": {"o1": {"total": 5}}}

def getter(db, table):
    def get(id: Annotated[str, Field(min_length=2, description=f"One of {table}.")]):
        if id not in db[table]:
            raise ptc.ToolError(f"No such row in {table}.")
        return db[table][id]
    get.__name__ = f"get_{table}"
    return get

def remover(db, table):
    return ptc.tool(lambda id: db[table].pop(id), name=f"remove_{table}")

def counter(step, kind):
    count = 0
    def bump(times: kind = step) -> int:
        nonlocal count
        count += times
        return count
    def peek():
        return (lambda count: count)(count)
    return [ptc.tool(bump, name=f"bump_{step}"), ptc.tool(peek, name=f"peek_{step}")]

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return {"logged": function(*args, **kwargs)}
    return wrapper

def weekday(day: datetime.date):
    return day.weekday()

weekday = logged(weekday)

class Unit(enum.Enum):
    KG = "kg"

def converter(rate, unit, pattern):
    @functools.cache
    def convert(amount: int = Field(2, ge=1)):
        return f"{amount * rate} {unit.value} {bool(pattern.match('a'))}"
    return convert

convert = converter(decimal.Decimal("1.5"), Unit.KG, re.compile("A", re.I))

def size(db, table):
    return len(db[table])

class Cart:
    def __init__(self):
        self.lines = []
    def add(self, sku: str):
        self.lines.append(sku)
    def total(self):
        return len(self.lines)
    @staticmethod
    def currency():
        return "EUR"

cart = Cart()

@dataclass
class Greeter:
    word: str
    def __call__(self, name: str):
        return f"{self.word}, {name}"

greet = Greeter("Hello")

tools = [
    *(getter(DB, table) for table in DB), *(remover(DB, table) for table in DB),
    *counter(1, int), *counter(10, Optional[Literal[10, 20]]),
    weekday, convert, ptc.tool(functools.partial(size, DB), name="size"),
    *ptc.tools_from(cart), ptc.tool(greet, name="greet"), ptc.tool(re.escape, name="escape"),
]
tools = [ptc.tool(tool, allowed_callers=["programmatic"]) for tool in tools]
"""
CALLS = [
    *(("get_users", {"id": id}) for id in ("u1", "o1", "u")),
    ("get_orders", {"id": "o1"}),
    ("remove_orders", {"id": "o1"}),
    ("get_orders", {"id": "o1"}),
    ("remove_users", {"id": "gone"}),
    ("size", {"table": "orders"}),
    ("bump_1", {}),
    *(("bump_10", given) for given in ({}, {"times": 20}, {"times": 3})),
    ("peek_1", {}),
    ("peek_10", {}),
    ("weekday", {"day": "2026-01-02"}),
    *(("convert", given) for given in ({}, {"amount": 0})),
    ("add", {"sku": "dock"}),
    ("total", {}),
    ("currency", {}),
    ("greet", {"name": "Ann"}),
    ("escape", {"pattern": "a.b"}),
]


def test_sixteen_functions_are_carried_and_share_what_they_shared(notebook):
    notebook.run(ORDINARY)
    text, notes = noted(notebook["tools"])
    assert (len(notebook["tools"]), notes) == (16, "")
    theirs = {tool.name: tool for tool in module_of(text)["tools"]}
    code = "".join(f"await tools.{name}({json.dumps(given)});" for name, given in CALLS)
    ours = [call.result for call in ptc.execute(code, tools=notebook["tools"]).calls]
    assert [invoked(theirs[name], **given) for name, given in CALLS] == ours
    assert ours[5:8] == [{"error": "No such row in orders."}, {"error": "KeyError: 'gone'"}, 0]
    assert ours[12:14] == [1, 30]


FACTORY = """
import ptc_notebook as ptc

def reader(db, column):
    def read():
        if not (row := db.execute(f"select {column} from stock").fetchone()):
            raise ptc.ToolError("Empty.")
        return row[0]
    return read
"""
BACK_END = """
import sqlite3
import ptc_notebook as ptc
from factory import reader

def _connect():
    db = sqlite3.connect(":memory:")
    db.execute("create table stock as select 'dock' as sku, 22 as units")
    return db

_db = _connect()
sku, units = reader(_db, "sku"), reader(_db, "units")
EMPTIED = []

@ptc.tool
def empty():
    EMPTIED.append(_db.execute("delete from stock").rowcount)

def emptied():
    return EMPTIED

exec("def made_up(): return 7")
"""
DRIVER = """
import asyncio, types, exported
context = types.SimpleNamespace(tool_call_id="c1", tool_call=None)
print(*(asyncio.run(exported.tools[n].on_invoke_tool(context, "{}")) for n in (0, 1, 2, 3, 4, 0)))
"""


@pytest.fixture
def back_end(notebook, tmp_path, monkeypatch):
    (tmp_path / "factory.py").write_text(FACTORY)
    (tmp_path / "back_end.py").write_text(BACK_END)
    monkeypatch.syspath_prepend(tmp_path)
    notebook.run("import back_end as b")
    yield
    del sys.modules["back_end"], sys.modules["factory"]


def test_a_module_that_cannot_be_copied_whole_is_imported(notebook, back_end, tmp_path):
    text, notes = noted(notebook["[ptc.tool(b.sku, name='sku'), b.units, b.empty, b.emptied, b.made_up]"])
    assert notes == "The tools import back_end. Ship that with them."
    (tmp_path / "exported.py").write_text(text, "utf-8")
    done = subprocess.run([sys.executable, "-c", DRIVER], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == 'dock 22 null [1] 7 {"error":"Empty."}', done.stderr


def test_one_placeholder_stands_for_an_object_that_many_tools_use(notebook):
    notebook.run(
        "import sqlite3\nclass Shop:\n    def __init__(self): self.db = sqlite3.connect(':memory:')\n"
        "    def one(self): return 1\n    def two(self): return 2\nshop = Shop()"
    )
    text, notes = noted(notebook["ptc.tools_from(shop)"])
    assert notes.count("could not be carried") == 1
    assert "shop was not exported" in invoked(module_of(text)["tools"][0])["error"]
    mended = text.replace('shop = NotCarried("shop")', "shop = Shop()")
    assert [invoked(tool) for tool in module_of(mended)["tools"][:2]] == [1, 2]


def test_closures_share_a_lock_and_a_class_that_differs_by_call_is_named(notebook):
    notebook.run(
        "from pydantic import BaseModel, Field\n"
        "def guarded(lock):\n    def held(): return id(lock)\n    return held\n"
        "def both():\n    import threading\n    return map(guarded, [threading.Lock()] * 2)\n"
        "def capped(most):\n    class Order(BaseModel):\n        n: int = Field(le=most)\n"
        "    def order(it: Order): return it.n\n    return order\n"
        "made = [ptc.tool(f, name=f't{n}') for n, f in enumerate([*both(), capped(1), capped(9)])]"
    )
    text, notes = noted(notebook["made"])
    first, second, *_ = module_of(text)["tools"]
    assert invoked(first) == invoked(second)
    assert notes.startswith("Order could not be carried") and "\n" not in notes
