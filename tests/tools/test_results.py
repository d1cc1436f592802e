import collections
import datetime
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, Field, computed_field

import ptc_notebook as ptc
from tests.support.shop import Stock


@dataclass
class Point:
    y: int
    x: int


class Row(TypedDict):
    sku: str
    units: int


@dataclass
class Page:
    rows: list[Row]


class Sparse(TypedDict):
    sku: str
    note: NotRequired[str]


def returning(value, annotation=None, **options):
    def get():
        return value

    if annotation is not None:
        get.__annotations__["return"] = annotation
    tool = ptc.tool(get, allowed_callers=["programmatic"], **options)
    return ptc.execute("text(JSON.stringify(await tools.get()))", tools=[tool])


FRAME = {"sku": ["a", "b"], "units": [1.5, None]}
RECORDS = '[{"sku":"a","units":1.5},{"sku":"b","units":null}]'


@pytest.mark.parametrize(
    ("value", "annotation", "seen"),
    [
        (None, None, "null"),
        ("007", str, '"007"'),
        ({"b": 1, "a": {"d": 1, "c": 2}}, dict, '{"b":1,"a":{"d":1,"c":2}}'),
        (Point(1, 2), Point, '{"x":2,"y":1}'),
        ([Point(1, 2)], None, '[{"x":2,"y":1}]'),
        ([Stock(sku="a", available_units=1)], list[Stock], '[{"available_units":1,"sku":"a"}]'),
        ({"sku": "a", "available_units": np.int64(1)}, Stock, '{"available_units":1,"sku":"a"}'),
        (None, Stock | None, "null"),
        (Page([{"sku": "a", "units": 1}]), Page | None, '{"rows":[{"sku":"a","units":1}]}'),
        ({"sku": "a"}, Sparse, '{"sku":"a"}'),
        (pd.DataFrame(FRAME), pd.DataFrame, RECORDS),
        (pl.DataFrame(FRAME), pl.DataFrame, RECORDS),
        (pd.DataFrame({"sku": ["a"], "units": [2]}), list[Row], '[{"sku":"a","units":2}]'),
        (pd.DataFrame(FRAME).groupby("sku").size(), None, '{"a":1,"b":1}'),
        (
            pd.DataFrame({"at": pd.to_datetime(["2026-01-02", None])}),
            None,
            '[{"at":"2026-01-02T00:00:00"},{"at":null}]',
        ),
        (np.array([[1, 2]]), np.ndarray, "[[1,2]]"),
        (np.float32(0.5), float, "0.5"),
        ([float("nan"), float("inf"), np.nan], None, "[null,null,null]"),
        ({3, 1, 2}, set[int], "[1,2,3]"),
        ({1: "a", datetime.date(2026, 1, 2): "b"}, None, '{"1":"a","2026-01-02":"b"}'),
        ([Decimal("1.10"), uuid.UUID(int=0)], None, '["1.10","00000000-0000-0000-0000-000000000000"]'),
        (collections.Counter("aab"), None, '{"a":2,"b":1}'),
        (range(2), None, "[0,1]"),
        ({"units": 1}, {"units": int}, '{"units":1}'),
        (2**53 - 1, int, "9007199254740991"),
    ],
)
def test_an_ordinary_return_reaches_the_program(value, annotation, seen):
    assert returning(value, annotation).output == seen


def test_a_generator_is_a_list():
    assert returning(n for n in range(3)).output == "[0,1,2]"


@pytest.mark.parametrize("big", [[2**53 + 1], np.array([2**60]), pd.Series([-(2**60)]), [2**70]])
def test_an_integer_that_would_be_rounded_names_its_field(big):
    run = returning({"ids": big})
    assert run.calls[0].status == "error"
    assert "result.ids[0] is an integer beyond 2^53" in run.output


@pytest.mark.parametrize("annotation", [Stock, Point, Row])
def test_a_class_becomes_a_strict_output_schema(annotation):
    def get() -> annotation: ...

    schema = ptc.tool(get).output_schema
    assert (schema["additionalProperties"], set(schema["required"])) == (False, set(schema["properties"]))


@pytest.mark.parametrize(
    "declared",
    [
        {"annotation": Row},
        {"output_type": Row},
        {"output_json_schema": ptc.tool(lambda: 0, name="f", output_type=Row).output_schema},
    ],
)
def test_each_way_to_give_a_schema_checks_the_result(declared):
    assert returning({"sku": "a", "units": 1}, **declared).status == "completed"
    run = returning({"sku": "a", "units": "many"}, **declared)
    assert (run.status, run.error.kind) == ("failed", "tool")
    assert "result.units" in run.error.message


@dataclass
class Lazy:
    a: list[int]
    z: dict[int, int]


@pytest.mark.parametrize("annotation", [None, dict, Lazy, dict[str, list[int] | dict[str, int]]])
@pytest.mark.parametrize("make", [dict, Lazy])
def test_an_iterator_inside_a_result_is_read_once(make, annotation):
    value = make(a=map(int, "12"), z={2024: 1})
    assert returning(value, annotation).output == '{"a":[1,2],"z":{"2024":1}}'


def test_an_inner_generator_that_raises_is_the_tools_failure():
    def rows():
        yield 1
        raise ValueError("The disk is gone.")

    assert returning({"rows": rows()}).calls[0].result == {"error": "ValueError: The disk is gone."}


@pytest.mark.parametrize("frame", [pd.DataFrame(FRAME), pl.DataFrame(FRAME), pl.LazyFrame(FRAME)])
def test_a_frame_is_records_under_any_annotation_of_a_list(frame):
    for annotation in list, list[Any], list[dict], tuple, list | None:
        assert returning(frame, annotation).output == RECORDS
    assert returning({"rows": frame}, dict[str, list]).output == f'{{"rows":{RECORDS}}}'
    assert returning(frame, list[str]).calls[0].status == "error"


LETTERS = list("abcdefghij")


class Tagged(BaseModel):
    tags: set[str] = Field(serialization_alias="Tags")
    anything: Any
    groups: frozenset[frozenset[str]]
    kept: list[str]

    @computed_field
    @property
    def upper(self) -> set[str]:
        return {tag.upper() for tag in self.tags}


@pytest.mark.parametrize("annotation", [None, list, list[Tagged]])
def test_every_set_in_a_pydantic_result_is_sorted(annotation):
    groups = {frozenset([letter, "z"]) for letter in LETTERS}
    value = Tagged(tags=set(LETTERS), anything={"k": [set(LETTERS)]}, groups=groups, kept=["b", "a"])
    assert returning([value], annotation).calls[0].result[0] == {
        "Tags": LETTERS,
        "anything": {"k": [LETTERS]},
        "groups": [[letter, "z"] for letter in LETTERS],
        "kept": ["b", "a"],
        "upper": [letter.upper() for letter in LETTERS],
    }


def test_a_set_under_an_annotation_of_a_list_is_sorted():
    assert returning(set(LETTERS), list[str]).calls[0].result == LETTERS


@pytest.mark.parametrize("value", [{"n": 3}, None])
def test_a_result_that_misses_its_annotation_suggests_tools_from(value):
    assert "ptc.tools_from" in returning(value, dict[str, str]).calls[0].result["error"]
    assert "tools_from" not in returning(value, output_type=dict[str, str]).calls[0].result["error"]
