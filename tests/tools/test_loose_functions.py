"""Functions as people write them, with no thought of a schema."""

import datetime
import enum
import functools
import io
import json
import sqlite3
import types
from collections.abc import Collection, Iterable, Iterator
from typing import NotRequired, TypedDict, Unpack

import attrs
import numpy as np
import numpy.typing as npt
import pandas as pd
import polars as pl
import pytest

import ptc_notebook as ptc
from ptc_notebook.tools.declarations import declare
from tests.support.errors import refused


class Level(enum.Enum):
    LOW = enum.auto()
    HIGH = enum.auto()


class Filters(TypedDict):
    since: datetime.date
    colour: NotRequired[str]


@attrs.define
class Point:
    x: int


def call(function, **arguments):
    tool = ptc.tool(function, name="f", allowed_callers=["programmatic"])
    return ptc.execute(f"await tools.f({json.dumps(arguments)})", tools=[tool]).calls[0].result


@pytest.mark.parametrize(
    ("annotation", "sent", "use", "seen"),
    [
        (np.ndarray, [1, 2], lambda v: v * 2, [2, 4]),
        (npt.NDArray[np.float64] | None, [1, 2], lambda v: v.mean(), 1.5),
        (np.int64, 2, lambda v: v, 2),
        (pd.DataFrame, [{"a": 1}, {"a": 2}], lambda v: v.a.sum(), 3),
        (dict[str, pl.DataFrame], {"k": [{"a": 1}, {"a": 2}]}, lambda v: v["k"]["a"].sum(), 3),
        (pd.Series, {"a": 1}, lambda v: v.idxmax(), "a"),
        (pd.Timestamp, "2026-01-02", lambda v: v.day_name(), "Friday"),
        (Iterable[int], [1, 2], lambda v: [sum(v), sum(v)], [3, 3]),
        (Collection[int], [1, 2], len, 2),
        (Iterator[int], [1, 2], next, 1),
        (str | io.IOBase, "a", lambda v: v, "a"),
        ([int], ["1"], lambda v: v, [1]),
        ((int, float), 1.5, lambda v: v, 1.5),
        (any, {"a": 1}, lambda v: v, {"a": 1}),
        ("how many to take", 1, lambda v: v, 1),
        ("Sequence[Decimal]", ["0.1", "0.2"], sum, "0.3"),
    ],
)
def test_a_required_parameter_arrives_as_what_its_annotation_means(annotation, sent, use, seen):
    def function(value):
        return use(value)

    function.__annotations__["value"] = annotation
    assert call(function, value=sent) == seen


def test_a_name_that_only_type_checkers_see_is_named_or_hidden():
    def needed(style: "io.Style"): ...
    def optional(style: "io.Style" = "plain") -> "io.Style": ...

    assert ptc.tool(optional).parameters["properties"] == {}
    with refused("parameter-not-json", "`style`", "Style"):
        ptc.tool(needed)


def test_a_frame_with_a_default_stays_hidden():
    def rows(sales: pd.DataFrame = pd.DataFrame()): ...  # noqa: B008

    assert ptc.tool(rows).parameters["properties"] == {}


def test_a_default_says_what_an_unannotated_parameter_is():
    def report(since=datetime.date(2026, 1, 1), level=Level.LOW, most=float("inf")):
        return [repr(since), level.name]

    assert call(report, since="2026-02-03", level=2) == ["datetime.date(2026, 2, 3)", "HIGH"]
    assert call(report, since="today") == ["'today'", "LOW"]
    assert "/** (1 is LOW, 2 is HIGH) */ level?: 1 | 2" in declare([ptc.tool(report).spec])
    json.dumps(ptc.tool(report).parameters, allow_nan=False)


def test_star_args_are_an_array():
    connection = sqlite3.connect(":memory:")

    def total(first: int, db=connection, *rest: int, scale=1):
        return [db is connection, (first + sum(rest)) * scale]

    assert call(total, first=1, rest=[2, "3"], scale=2) == [True, 12]
    assert call(functools.partial(total, 5)) == [True, 5]
    connection.close()


def test_unpacked_keywords_are_parameters():
    def find(**filters: Unpack[Filters]):
        return repr(filters)

    assert ptc.tool(find).parameters["required"] == ["since"]
    assert call(find, since="2026-01-02") == "{'since': datetime.date(2026, 1, 2)}"


def test_two_writes_of_long_frames_that_differ_in_the_middle_are_not_a_repeat():
    def store(rows: pd.DataFrame): ...

    code = """for (const n of [1, 2])
        await tools.store({rows: Array.from({length: 99}, (_, i) => ({a: i == 50 ? n : 0}))})"""
    tool = ptc.tool(store, writes=True, allowed_callers=["programmatic"])
    assert [call.status for call in ptc.execute(code, tools=[tool]).calls] == ["ok", "ok"]


def test_more_kinds_of_result():
    value = [Point(1), types.SimpleNamespace(a=1), pd.DataFrame({"n": [1]}).dtypes, np.longdouble(1.5)]
    assert call(lambda: value) == [{"x": 1}, {"a": 1}, {"n": "int64"}, 1.5]
