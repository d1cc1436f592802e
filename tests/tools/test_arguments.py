import datetime
import enum
import functools
import json
import sqlite3
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

import ptc_notebook as ptc
from tests.support.errors import refused


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Line(BaseModel):
    sku: str
    size: Size


class Window(TypedDict):
    start: datetime.date


@dataclass
class Address:
    city: str
    window: Window


def call(function, arguments):
    return ptc.execute(f"text(await tools.{ptc.tool(function).name}({arguments}))", tools=[function])


def test_arguments_arrive_as_their_annotated_types():
    got = []

    def order(lines: list[Line], to: Address, price: Decimal, at: datetime.datetime, tags: set[str], f: Path):
        got.extend([lines, to, price, at, tags, f])

    arguments = {
        "lines": [{"sku": "dock", "size": "large"}],
        "to": {"city": "Oslo", "window": {"start": "2026-03-01"}},
        "price": "1.10",
        "at": "2026-03-01T09:30:00",
        "tags": ["a"],
        "f": "notes.txt",
    }
    assert call(order, json.dumps(arguments)).calls[0].status == "ok"
    assert got == [
        [Line(sku="dock", size=Size.LARGE)],
        Address("Oslo", {"start": datetime.date(2026, 3, 1)}),
        Decimal("1.10"),
        datetime.datetime(2026, 3, 1, 9, 30),
        {"a"},
        Path("notes.txt"),
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("{}", "sku is required"),
        ("{sku: 'a', skus: 1}", "skus is not a known name"),
        ("{sku: 'a', limit: 'many'}", "limit: Input should be a valid integer"),
        ("'dock'", "must be one JSON object"),
    ],
)
def test_bad_arguments_are_an_error_value_and_the_tool_does_not_run(arguments, complaint):
    ran = []

    def find(sku: str, limit: int = 5):
        ran.append(sku)

    run = call(find, arguments)
    assert complaint in json.loads(run.output)["error"]
    assert (run.status, run.calls[0].status, ran) == ("completed", "error", [])


@pytest.mark.parametrize(
    "docstring",
    [
        "Finds stock.\n\nArgs:\n    sku: The product.",
        "Finds stock.\n\n:param sku: The product.",
        "Finds stock.\n\nParameters\n----------\nsku : str\n    The product.",
    ],
)
def test_descriptions_come_from_the_docstring(docstring):
    def find(sku: str): ...

    find.__doc__ = docstring
    tool = ptc.tool(find)
    assert (tool.description, tool.parameters["properties"]["sku"]["description"]) == (
        "Finds stock.",
        "The product.",
    )


def test_a_definition_is_strict_only_where_that_keeps_its_meaning():
    def exact(sku: str, side: Literal["east", "west"]): ...
    def with_default(sku: str, limit: int = 5): ...
    def open_ended(filters: dict[str, str]): ...

    assert [ptc.tool(f).spec.strict for f in (exact, with_default, open_ended)] == [True, False, False]


def test_constraints_are_declared_and_enforced():
    def page(size: Annotated[int, Field(le=10)]):
        return size

    assert ptc.tool(page).parameters["properties"]["size"]["maximum"] == 10
    assert "less than or equal to 10" in call(page, "{size: 11}").output


def test_odd_signatures_work():
    def unannotated(a, b=2):
        return a + b

    def reserved(schema: str, /, _hidden: int, *rest, model_config: str = "m", **more):
        return [schema, _hidden, model_config, more]

    class Shelf:
        def count(self, sku: str) -> int:
            return len(sku)

        @ptc.tool(allowed_callers=["programmatic"])
        def marked(self, sku: str) -> str:
            return sku

    assert call(unannotated, "{a: 1}").output == "3"
    assert call(reserved, "{schema: 's', _hidden: 1, x: 2}").output == '["s",1,"m",{"x":2}]'
    assert call(Shelf().count, "{sku: 'dock'}").output == "4"
    assert call(Shelf().marked, "{sku: 'dock'}").output == "dock"
    assert call(functools.partial(unannotated, b=10), "{a: 1}").output == "11"
    assert call(functools.cache(unannotated), "{a: 1}").output == "3"


def test_a_parameter_with_no_json_form_is_hidden_by_a_default_and_refused_without():
    connection = sqlite3.connect(":memory:")

    def hidden(n: int, db: sqlite3.Connection = connection):
        return db.execute("select ? + 1", (n,)).fetchone()[0]

    def needed(db: sqlite3.Connection): ...

    assert list(ptc.tool(hidden).parameters["properties"]) == ["n"]
    assert call(hidden, "{n: 1}").output == "2"
    with refused("parameter-not-json", "`db`"):
        ptc.tool(needed)
    connection.close()


def test_a_tool_is_still_the_function():
    @ptc.tool
    def double(n: int) -> int:
        """Twice n."""
        return 2 * n

    assert (double(4), double.__name__, double.__doc__) == (8, "double", "Twice n.")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        *(
            ({"allowed_callers": callers}, ["bad-option", "allowed_callers"])
            for callers in ([], ["program"], "programmatic", ["direct", "direct"])
        ),
        ({"output_type": Line, "output_json_schema": {"type": "object"}}, ["conflicting-options"]),
        ({"output_json_schema": {"type": "thing"}}, ["bad-schema"]),
        ({"timeout": 0}, ["bad-option", "timeout"]),
        ({"need_approval": True}, ["unknown-option", "needs_approval"]),
    ],
)
def test_a_bad_option_names_its_fix(options, error):
    def find(): ...

    with refused(*error):
        ptc.tool(find, **options)


@pytest.mark.parametrize("make", [ptc.tool, ptc.custom_tool])
def test_a_built_in_with_no_signature_names_the_fix(make):
    with refused("unknown-signature", "max"):
        make(max)


@pytest.mark.parametrize("option", ["description", "writes", "defer_loading"])
def test_an_option_of_the_wrong_type_is_named(option):
    with refused("bad-option", option):
        ptc.tool(lambda: 1, name="one", **{option: ["no"]})


def test_a_default_that_the_schema_leaves_out_is_kept_for_replays():
    def find(tags: list[str] = [], page: int = 1, login: dict = {"password": "hunter2!"}):  # noqa: B006
        return len(tags)

    run = ptc.execute("text(await tools.find())", tools=[find])
    assert run.replay("text(await tools.find({tags: [], page: 1}))").output == "0"
    assert "hunter2" not in repr(run.record.setup.tools)
