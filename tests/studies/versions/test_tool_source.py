import importlib
import itertools
import os
import subprocess
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import ptc_notebook as ptc
from ptc_notebook.studies.versions.tool_source import digest_of, source_of

SHOP = '''
import dataclasses, enum, functools, logging, math, pathlib, re, sqlite3
from decimal import Decimal
from typing import Annotated
from pydantic import BaseModel, Field, field_validator
import ptc_notebook as ptc
# %%
TAX = Decimal("0.20")
SIZES = ("s", "m", frozenset({"a", "b", "c"}))
SKU = re.compile("[a-z]+")
DATA = pathlib.Path("data.csv").resolve()
UNUSED = "spare"
rows = {"dock": 22}
log = logging.getLogger("shop")
calls = 0
connection = None
# %%
class Unit(enum.Enum):
    BOX = "box"

class Stock(BaseModel):
    """A count."""
    units: int = Field(ge=0, description="How many.")

    @field_validator("units")
    @classmethod
    def capped(cls, units):
        return min(units, 999)

@dataclasses.dataclass(frozen=True)
class Fee:
    amount: int
# %%
def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs) * factor
        return wrapper
    return decorate

@functools.lru_cache
def rounded(n):
    return math.floor(n)  # Down.

@scaled(2)
def weight(n, per_unit=UNUSED.count("p")):
    return rounded(n * per_unit)

def counter(step):
    total = 0
    def count():
        nonlocal total
        total += step
        return f"{total:>{step}} in all"
    return count

def add(a, b):
    return a + b

def refuse(call):
    return "no refunds"

def parse(text):
    return text.strip()

class Base:
    def label(self):
        return "base"

class Shelf(Base):
    def __init__(self, aisle):
        self.aisle, self.visits, self.notes, self.token = aisle, 0, [], id(self)

    @property
    def place(self):
        return "aisle " + self.aisle

    def find(self):
        self.visits += 1
        self.notes.append(Fee(self.visits))
        return self.place
# %%
FEE, count, plus, find = Fee(amount=7), counter(3), functools.partial(add, b=4), Shelf("north").find
HANDLERS = {"parse": {"run": parse}, "upper": lambda text: text.upper()}
# %%
@ptc.tool(description="Units on hand.", tool_input_guardrails=[refuse], timeout=5)
def get_stock(sku: Annotated[str, Field(description="The SKU."), "A note."]) -> Stock:
    """It looks in the rows."""
    global calls, connection
    calls += 1
    connection = connection or sqlite3.connect(":memory:")
    log.info("%s", [TAX, SIZES, SKU, DATA, FEE, Unit.BOX, count(), plus(1), find(), HANDLERS])
    rows["asked"] = calls
    return Stock(units=rows[sku] + weight(1))
'''
numbers = itertools.count()


def in_notebook(cells):
    shell = InteractiveShell(user_ns={})
    shell.history_manager.enabled = False
    for cell in cells:
        shell.run_cell(cell, store_history=True).raise_error()
    return shell.user_ns


@pytest.fixture
def in_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text, name=None):
        name = name or f"shop_{next(numbers)}"
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module(name)

    return load


@pytest.fixture(autouse=True)
def main_module_is_put_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ weight(1)", "- weight(1)"),
        ("0.20", "0.25"),
        ('"c"}', '"d"}'),
        ("[a-z]+", "[a-y]+"),
        ("data.csv", "other.csv"),
        ('"box"', '"crate"'),
        ("ge=0", "ge=1"),
        ("999", "99"),
        ("amount=7", "amount=8"),
        ("* factor", "+ factor"),
        ("scaled(2)", "scaled(3)"),
        ("math.floor", "math.ceil"),
        ('"spare"', '"supper"'),
        ("counter(3)", "counter(4)"),
        ("b=4", "b=5"),
        ("a + b", "a - b"),
        ("no refunds", "refunds"),
        ("text.strip()", "text.lstrip()"),
        ("text.upper()", "text.lower()"),
        ('"base"', '"root"'),
        ('"aisle "', '"row "'),
        ("north", "south"),
        ("timeout=5", "timeout=6"),
    ],
)
def test_an_edit_to_what_a_tool_uses_changes_its_digest(in_module, old, new):
    before, after = (source_of(in_module(text).get_stock)[0] for text in (SHOP, SHOP.replace(old, new)))
    assert before != after


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Units on hand.", "The stock."),
        ('"""It looks in the rows."""', ""),
        ("The SKU.", "A code."),
        ("A note.", "Another."),
        ("How many.", "The count."),
        ("A count.", "Stock."),
        ("  # Down.", "\n\n\n"),
        ("a + b", "(a\n + b)"),
        ('"spare"', '"spore"'),
        ('"dock": 22', '"dock": 23'),
        ("calls = 0", "calls = 50\nsku = 'a loop variable'"),
    ],
)
def test_prose_layout_and_state_do_not(in_module, old, new):
    assert old in SHOP
    before, after = (source_of(in_module(text).get_stock) for text in (SHOP, SHOP.replace(old, new)))
    assert before == after


def test_running_or_marking_a_tool_leaves_its_digest(in_module):
    tool = in_module(SHOP).get_stock
    digest = source_of(tool).own
    tool("dock")
    assert source_of(tool).own == source_of(tool.with_options(writes=False, volatile=["units"])).own == digest
    assert source_of(tool.with_options(description="New.", allowed_callers=["programmatic"]))[0] == digest


def test_the_digest_is_the_same_in_any_order_of_cells_and_in_any_process(in_module, tmp_path):
    imports, constants, classes, helpers, made, tool = SHOP.split("# %%")
    edited = constants.replace("0.20", "0.3")
    digests = {
        source_of(in_notebook(cells)["get_stock"])[0]
        for cells in (
            [SHOP],
            [imports, classes, edited, helpers, tool, "1 + 1", classes, tool, made, constants],
        )
    }
    name = in_module(SHOP).__name__
    code = f"import {name}, {source_of.__module__} as s; print(s.source_of({name}.get_stock)[0])"
    elsewhere = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    # Committed folders hold such digests, so this one must hold on every machine and version of Python.
    assert digests == {elsewhere.stdout.strip()} == {"d33f8a3ba70e95f6"}


@pytest.mark.parametrize(
    "body",
    [
        "return helpers.price()",
        "return getattr(helpers, 'price')()",
        "from helpers import price; return price()",
    ],
)
def test_helpers_in_the_users_other_modules_count(in_module, body):
    def digest(helpers):
        in_module(helpers, "helpers")
        return source_of(ptc.tool(in_module(f"import helpers\ndef cost():\n    {body}").cost))[0]

    helpers = "RATE = 2\nOTHER = 1\ndef price():\n    return RATE"
    assert digest(helpers) == digest(helpers.replace("1", "11")) != digest(helpers.replace("2", "22"))


def test_a_file_that_was_edited_and_not_reloaded_is_not_taken_for_the_running_code(in_module, tmp_path):
    running = in_module("def cost():\n    return 1")
    (tmp_path / f"{running.__name__}.py").write_text("def cost():\n    return 22")
    assert digest_of(running.cost) != digest_of(in_module("def cost():\n    return 22").cost)


def test_code_with_no_source_counts_by_its_bytecode():
    def digest(body, rate=1):
        exec(f"def cost():\n    {body}", namespace := {"RATE": rate})
        return digest_of(namespace["cost"])

    assert digest("return RATE + 1") == digest("'Prose.'; return RATE + 1") != digest("return RATE + 2")
    assert digest("return RATE + 1") != digest("return RATE + 1", rate=2)


def test_a_value_that_raises_when_it_is_looked_at_is_left_out(in_module):
    module = in_module(
        "class Proxy:\n    def __getattribute__(self, name): raise RuntimeError\n"
        "request, loop = Proxy(), []\nloop.append(loop)\ndef user(): return request.user, loop, user"
    )
    assert digest_of(module.user) != digest_of(in_module("def user(): return 1").user)


def test_code_behind_a_librarys_wrappers_counts(in_module):
    text = (
        "import contextlib, functools\n"
        "@contextlib.contextmanager\ndef opened(): yield 1\n"
        "@functools.singledispatch\ndef shown(value): return 2\n"
        "@shown.register\ndef _(value: int): return 3\n"
        "def use(): return opened, shown"
    )
    assert len({digest_of(in_module(text.replace(edited, "0")).use) for edited in "0123"}) == 4


def test_a_script_counts_by_its_turns():
    def script(code, answer):
        return digest_of([ptc.ScriptedModel.calls(("run", {"code": code})), answer])

    assert (
        script("1", "a") == script("1", "a")
        and len({script("1", "a"), script("2", "a"), script("1", "b")}) == 3
    )
