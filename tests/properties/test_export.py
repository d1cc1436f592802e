"""An exported module gives what the notebook gives, for any result and any arguments."""

import collections
import dataclasses
import datetime
import enum
import json
import sqlite3
import sys
from typing import Any

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptc_notebook as ptc
from ptc_notebook.interop import export
from tests.integrations.export.test_export_sources import answer_of
from tests.properties.values import json_values, texts

WAITING = []


class Size(enum.Enum):
    SMALL = 1


@dataclasses.dataclass
class Pair:
    z: Any
    a: Any


class Box(pydantic.BaseModel):
    value: Any
    count: int = 0


def untyped():
    return WAITING.pop()


def as_dict() -> dict[str, Any]:
    return WAITING.pop()


def as_rows() -> list[dict]:
    return WAITING.pop()


def as_boxes() -> list[Box] | Box:
    return WAITING.pop()


def take(n: int, day: datetime.date | None = None, *rest: float, box: Box | None = None, anything=None):
    return repr((n, day, rest, box, anything))


TOOLS = [
    ptc.tool(function, name=function.__name__ + suffix, big_integers=option)
    for function in (untyped, as_dict, as_rows, as_boxes, take)
    for suffix, option in (("", None), ("_big", "string"))
]


def row(columns):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute("select " + ", ".join(f"{n} as {name}" for name, n in columns)).fetchone()


labels = st.lists(st.integers(0, 3) | st.integers(2020, 2023), max_size=3) | st.lists(st.sampled_from("ab"))
columns = st.lists(st.tuples(st.sampled_from(["id", "ID", "n"]), st.integers(0, 1)), min_size=1, max_size=3)
zones = st.none() | st.sampled_from([datetime.UTC, datetime.timezone(datetime.timedelta(hours=5.5))])
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.integers(2**53 - 1, 2**53 + 1), st.floats(), texts),
    *(st.dates(), st.datetimes(timezones=zones), st.times(), st.timedeltas(), st.uuids(), st.binary()),
    *(st.decimals(allow_nan=False), st.fractions(), st.just(Size.SMALL), st.just("\ud800")),
    st.floats(width=32).map(np.float32),
)
leaves = st.one_of(
    scalars,
    st.frozensets(st.integers(0, 99) | texts, max_size=3),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3).map(np.array),
    columns.map(row),
    columns.map(lambda pairs: pd.DataFrame([[n for _, n in pairs]], columns=[name for name, _ in pairs])),
    labels.map(lambda index: pd.Series(range(len(index)), index=index)),
    labels.map(lambda values: pd.Series(values).value_counts()),
    labels.map(lambda index: pd.DataFrame({"n": range(len(index))}, index=index)),
    st.builds(object),
)
results = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(texts | st.integers(0, 3) | st.dates() | st.none(), inner, max_size=3),
        st.dictionaries(texts, inner, max_size=3).map(collections.OrderedDict),
        st.builds(Pair, inner, inner),
        st.builds(Box, value=inner),
    ),
    max_leaves=5,
)
arguments = st.fixed_dictionaries(
    {"n": st.integers() | st.integers().map(str) | json_values},
    optional={
        "day": st.dates().map(str) | json_values,
        "rest": st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=2),
        "box": st.fixed_dictionaries({"value": json_values}) | json_values,
        "anything": json_values,
        "unknown": st.none(),
    },
)


@pytest.fixture(scope="module")
def exported():
    """The module's names, loaded as in production, where neither this package nor orjson is installed."""
    text, names = export(TOOLS, "python"), {"__name__": "__main__"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in sys.modules if name.startswith(("ptc_notebook", "orjson"))]:
            patch.setitem(sys.modules, name, None)
        exec(text, names)
    return names


def in_the_notebook(tool, given):
    model = ptc.ScriptedModel(ptc.ScriptedModel.calls((tool.name, given)), lambda seen: f"={seen[-1]}")
    return ptc.run("Go.", tools=[tool], model=model, route="direct").calls[0]


def assert_alike(call, answer):
    """Compare the order of keys too. A string goes to the model as it is."""
    ours = json.loads(call.result_json, object_pairs_hook=tuple)
    assert ours == (answer if isinstance(ours, str) else json.loads(answer, object_pairs_hook=tuple))


@settings(max_examples=200)
@given(results, st.integers(0, 7))
def test_any_result_is_encoded_or_refused_alike(exported, value, position):
    WAITING[:] = exported["WAITING"][:] = [value]
    if position > 5:  # Each side has a class Box of its own.
        WAITING[:] = exported["WAITING"][:] = [
            {"value": value} if not isinstance(value, Box) else vars(value)
        ]
    assert_alike(in_the_notebook(TOOLS[position], {}), answer_of(exported["tools"][position], {}))


@settings(max_examples=60)
@given(arguments, st.integers(8, 9))
def test_any_arguments_are_converted_or_refused_alike(exported, given, position):
    assert_alike(in_the_notebook(TOOLS[position], given), answer_of(exported["tools"][position], given))
