"""`strict: true` is sent only where OpenAI's strict mode takes the schema."""

import decimal

import pytest
from pydantic import BaseModel

import ptc_notebook as ptc

TEXT = {"type": "string"}


def with_field(field, **more):
    schema = {"properties": {"a": field, "b": TEXT}, "required": ["a", "b"], "additionalProperties": False}
    return ptc.tool(lambda **given: given, name="f", input_json_schema=schema | more)


@pytest.mark.parametrize(
    ("field", "is_strict"),
    [
        *(({**TEXT, "pattern": f"({start}a)b"}, False) for start in ("?=", "?!", "?<=", "?<!")),
        *(({**TEXT, "pattern": pattern}, True) for pattern in (r"\(?=", "[(?=]", "(?:a)", "^a+$")),
        ({"$ref": "#/properties/b"}, False),
        ({"$ref": "#/$defs/pair/items"}, False),
        ({"$ref": "#/$defs/pair"}, True),
        ({"anyOf": [{"$ref": "#"}, {"type": "null"}]}, True),
        ({"type": "array"}, False),
        ({"type": ["array", "null"]}, False),
        ({"type": "array", "items": True}, False),
        ({"type": ["object", "null"]}, False),
        (True, False),
    ],
)
def test_strict_mode_is_asked_for_only_where_it_is_allowed(field, is_strict):
    definitions = {"$defs": {"pair": {"type": "array", "items": TEXT}}}
    assert with_field(field, **definitions).spec.strict is is_strict


def test_a_decimal_has_lookaround_and_its_result_is_still_a_strict_object():
    class Paid(BaseModel):
        amount: decimal.Decimal

    def pay(amount: decimal.Decimal) -> Paid: ...

    spec = ptc.tool(pay).spec
    assert (spec.strict, spec.strict_output) == ("(?!" not in str(spec.parameters), True)


@pytest.mark.parametrize(("price", "status"), [(19.99, "ok"), (0.07, "ok"), (20, "ok"), (19.995, "error")])
def test_a_price_is_a_multiple_of_a_cent(price, status):
    tool = with_field({"type": "number", "multipleOf": 0.01}).with_options(allowed_callers=["programmatic"])
    assert ptc.execute(f"await tools.f({{a: {price}, b: ''}})", tools=[tool]).calls[0].status == status
