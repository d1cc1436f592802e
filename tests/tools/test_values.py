"""No column, label, number or order of a result is lost in silence."""

import collections
import json
import sqlite3
from dataclasses import dataclass
from typing import Any

import mpmath
import pandas as pd
import pytest
import sympy
from pydantic import BaseModel

import ptc_notebook as ptc
from tests.tools.test_results import Point, returning


def row(query):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute(query).fetchone()


SALES = pd.DataFrame({"sku": ["a", "b", "c"], "n": [3, 1, 2]})
KEPT = {
    "columns that differ in case": (row("select 1 as id, 2 as ID"), {"id": 1, "ID": 2}),
    "a column that a join repeats": (row("select 1 as id, 1 as id"), {"id": 1}),
    "counts of years": (pd.Series([2023, 2025, 2025]).value_counts(), {"2025": 2, "2023": 1}),
    "counts of 0 and 1": (pd.Series([1, 0, 1]).value_counts(), {"1": 2, "0": 1}),
    "a series by year": (pd.Series({2023: 5, 2024: 7}), {"2023": 5, "2024": 7}),
    "repeated labels": (
        pd.Series([1, 2], index=["a", "a"]),
        [{"index": "a", "value": 1}, {"index": "a", "value": 2}],
    ),
    "years as an index": (pd.DataFrame({"n": [5]}, index=[2023]), [{"index": 2023, "n": 5}]),
    "a range of years": (pd.Series([5, 7], index=range(2023, 2025)), {"2023": 5, "2024": 7}),
    "a level that is a column too": (
        SALES[:1].set_index("n").set_index("sku", drop=False, append=True),
        [{"n": 3, "sku": "a"}],
    ),
    "sorted rows": (SALES.sort_values("n")[["n"]], [{"n": 1}, {"n": 2}, {"n": 3}]),
    "joined rows": (pd.concat([SALES.n, SALES.n]), [3, 1, 2, 3, 1, 2]),
    "a slice of rows": (SALES[1:].sku, ["b", "c"]),
    "one row of many": (pd.DataFrame({"n": range(100)}).iloc[57:58], [{"n": 57}]),
    "the first rows": (SALES.head(2).sku, ["a", "b"]),
    "repeated numbers": (
        pd.Series([5, 6, 7], index=[0, 1, 1]),
        [{"index": 0, "value": 5}, {"index": 1, "value": 6}, {"index": 1, "value": 7}],
    ),
    "months": (
        pd.DataFrame({"n": 5}, index=range(1, 13)),
        [{"index": month, "n": 5} for month in range(1, 13)],
    ),
    "no rows": (SALES[SALES.n > 5], []),
}


@pytest.mark.parametrize("case", KEPT)
def test_columns_and_labels_are_kept(case):
    value, expected = KEPT[case]
    assert returning(value).calls[0].result == expected


@pytest.mark.parametrize("annotation", [None, list, list[dict]])
@pytest.mark.parametrize(
    "value",
    [
        [row("select 1 as id, 2 as id")],
        pd.DataFrame([[1, 2]], columns=["id", "id"]),
        pd.DataFrame({"id": [1]}, index=pd.Index([2], name="id")),
    ],
)
def test_two_columns_of_one_name_are_refused_by_name(value, annotation):
    assert "two columns are named 'id'" in returning(value, annotation).calls[0].result["error"]


class Measure(BaseModel):
    value: Any


def test_the_numbers_of_other_libraries_are_numbers():
    given = [mpmath.mpf("1.5"), sympy.Integer(3), sympy.Rational(1, 4), sympy.sqrt(4.0), mpmath.eye(1)]
    assert returning(given).output == "[1.5,3,0.25,2,[[1]]]"
    assert returning(mpmath.mpf(2), float).output == "2"
    assert returning(Measure(value=mpmath.mpf(2)), Measure).output == '{"value":2}'
    for refused in mpmath.mpf("1e400"), sympy.Symbol("x"), sympy.Integer(2**60):
        assert returning({"n": refused}).calls[0].result["error"].count("result.n") == 1


RANKED = {"pear": 9, "apple": 5, "fig": 1}


class Board(BaseModel):
    scores: dict[str, int]
    points: list[Point]


@dataclass
class Boxed:
    z: Any
    a: int = 0


def moved():
    ordered = collections.OrderedDict(sorted(RANKED.items()))
    ordered.move_to_end("pear", last=False)
    return ordered


@pytest.mark.parametrize("annotation", [None, dict, dict[str, int], dict[str, int] | None])
@pytest.mark.parametrize("value", [RANKED, moved(), collections.Counter(RANKED), pd.Series(RANKED)])
def test_a_dict_keeps_its_order(value, annotation):
    assert list(json.loads(returning(value, annotation).output)) == list(RANKED)


@pytest.mark.parametrize("typed", [False, True])
def test_a_records_fields_are_sorted_round_a_dict_that_is_not(typed):
    ranked = json.dumps(RANKED, separators=(",", ":"))
    board = returning(Board(scores=RANKED, points=[Point(1, 2)]), Board if typed else None)
    assert board.output == f'{{"points":[{{"x":2,"y":1}}],"scores":{ranked}}}'
    assert returning(Boxed(RANKED), Boxed if typed else None).output == f'{{"a":0,"z":{ranked}}}'


def test_a_strict_schema_sorts_a_dict_and_one_that_only_describes_does_not():
    schema = ptc.tool(lambda: 0, name="f", output_type=Point).output_schema
    assert returning({"y": 1, "x": 2}, output_json_schema=schema).output == '{"x":2,"y":1}'
    assert returning({"y": 1, "x": 2}, returns=schema).output == '{"y":1,"x":2}'


def test_the_model_gets_a_dict_in_its_order_on_the_direct_route():
    model = ptc.ScriptedModel(ptc.ScriptedModel.calls(("top", {})), lambda seen: seen[-1])
    run = ptc.run("Go.", tools=[ptc.tool(lambda: RANKED, name="top")], model=model, route="direct")
    assert list(json.loads(run.answer)) == list(RANKED)
