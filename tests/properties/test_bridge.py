import json
import math

from hypothesis import example, given
from hypothesis import strategies as st

import ptc_notebook as ptc
from tests.properties.values import SAFE, json_values

given_values, taken_values = [], []


@ptc.tool(allowed_callers=["programmatic"])
def give():
    return given_values.pop()


@ptc.tool(allowed_callers=["programmatic"])
def take(value):
    taken_values.append(value)


def run_with(value, code):
    given_values[:], taken_values[:] = [value], []
    return ptc.execute(code, tools=[give, take])


@given(json_values)
def test_a_value_goes_into_a_program_and_comes_out_the_same(value):
    run = run_with(value, "const value = await tools.give(); await tools.take({value}); text([value]);")
    assert run.status == "completed"
    assert taken_values == json.loads(run.output) == [value]
    assert (run.calls[0].result, run.calls[1].arguments) == (value, {"value": value})


@given(st.lists(st.sampled_from([0, 0x22, 0x5C, 0x75, 0x64, 0xE9, 0xD83D, 0xDE00, 0xDBFF, 0xFFFF])))
def test_any_javascript_string_comes_out_as_valid_unicode(units):
    run = run_with(units, "const value = String.fromCharCode(...await tools.give());"
                          "await tools.take({value}); text(value);")  # fmt: skip
    expected = b"".join(unit.to_bytes(2) for unit in units).decode("utf-16-be", "replace")
    assert (run.output, taken_values) == (expected, [expected])


@given(st.integers() | st.integers(SAFE - 2, SAFE + 4))
@example(-(2**53) - 1)
@example(2**64)
def test_an_integer_arrives_exactly_or_is_refused_by_name(number):
    run = run_with({"id": number}, "const got = await tools.give(); text(got.error ?? BigInt(got.id));")
    if abs(number) <= 2**53:
        assert run.output == str(number)
    else:
        assert "result.id is an integer beyond 2^53" in run.output


@given(st.floats())
def test_a_float_arrives_exactly_or_as_null(number):
    run = run_with(number, "text((await tools.give())?.toExponential() ?? 'null');")
    assert json.loads(run.output) == (number if math.isfinite(number) else None)


@given(st.dictionaries(st.text("abzAZ_é", min_size=1), st.none()))
def test_keys_arrive_in_the_order_of_the_dict(mapping):
    assert json.loads(run_with(mapping, "text(Object.keys(await tools.give()));").output) == list(mapping)
