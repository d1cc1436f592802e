"""Functions with generated signatures. jsonschema judges their schemas, independently of pydantic."""

import dataclasses
import datetime
import enum
import inspect
import json
import uuid
from typing import Literal

import jsonschema
import pydantic
import pydantic_core
from hypothesis import given
from hypothesis import strategies as st

import ptc_notebook as ptc
from tests.properties.values import floats, integers, texts


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Item(pydantic.BaseModel):
    sku: str
    size: Size = Size.SMALL


@dataclasses.dataclass
class Shelf:
    number: int
    items: list[Item]


items = st.builds(Item, sku=texts, size=st.sampled_from(Size))
# Each is an annotation with a strategy for its values.
leaves = st.sampled_from(
    [
        (int, integers),
        (float, floats),
        (str, texts),
        (bool, st.booleans()),
        (datetime.date, st.dates()),
        (uuid.UUID, st.uuids()),
        (Size, st.sampled_from(Size)),
        (Literal["a", "b"], st.sampled_from("ab")),
        (Item, items),
        (Shelf, st.builds(Shelf, integers, st.lists(items, max_size=2))),
    ]
)
kinds = st.recursive(
    leaves,
    lambda inner: st.one_of(
        inner.map(lambda kind: (list[kind[0]], st.lists(kind[1], max_size=2))),
        inner.map(lambda kind: (dict[str, kind[0]], st.dictionaries(texts, kind[1], max_size=2))),
        inner.map(lambda kind: (kind[0] | None, kind[1] | st.none())),
        inner.map(lambda kind: (tuple[kind[0], int], st.tuples(kind[1], integers))),
    ),
    max_leaves=3,
)
names = st.sampled_from(["sku", "schema", "model_config", "_private", "title", "type", "p0", "größe", "json"])


@st.composite
def calls(draw):
    """A signature, the arguments to send, and those that the function should then get."""
    parameters, sent, expected = [], {}, {}
    for name, (annotation, values) in draw(st.dictionaries(names, kinds, max_size=4)).items():
        parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
        if optional := draw(st.booleans()):
            parameter = parameter.replace(default=draw(values))
            expected[name] = parameter.default
        if not optional or draw(st.booleans()):
            expected[name] = sent[name] = draw(values)
        parameters.append(parameter)
    return inspect.Signature(parameters), pydantic_core.to_jsonable_python(sent), expected


def tool_with(signature, body):
    def function(**arguments):
        return body(arguments)

    function.__signature__ = signature
    return ptc.tool(function, allowed_callers=["programmatic"])


def call(tool, arguments):
    code = f"await tools.function(JSON.parse({json.dumps(json.dumps(arguments))}));"
    return ptc.execute(code, tools=[tool]).calls[0]


@given(calls())
def test_what_fits_a_signature_fits_its_schema_and_reaches_the_function(case):
    signature, sent, expected = case
    received = []
    tool = tool_with(signature, received.append)
    jsonschema.validate(sent, tool.parameters)
    assert list(tool.parameters["properties"]) == list(signature.parameters)
    assert call(tool, sent).status == "ok"
    assert received == [expected]


@given(calls(), st.data())
def test_a_missing_or_unknown_name_fits_neither_the_schema_nor_the_function(case, data):
    signature, sent, _ = case
    required = [name for name, p in signature.parameters.items() if p.default is p.empty]
    culprit = data.draw(st.sampled_from([*required, "unheard_of"]))
    wrong = {
        name: value for name, value in {**sent, "unheard_of": 1}.items() if name in sent.keys() ^ {culprit}
    }
    received = []
    tool = tool_with(signature, received.append)
    assert not jsonschema.Draft202012Validator(tool.parameters).is_valid(wrong)
    assert culprit in call(tool, wrong).result["error"]
    assert received == []


@given(kinds, st.data())
def test_a_result_fits_the_output_schema(kind, data):
    annotation, values = kind
    value = data.draw(values)
    tool = tool_with(inspect.Signature(return_annotation=annotation), lambda _: value)
    result = call(tool, {}).result
    assert result == pydantic_core.to_jsonable_python(value)
    jsonschema.validate(result, tool.output_schema)
