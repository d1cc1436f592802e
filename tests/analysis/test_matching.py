import pytest

import ptc_notebook as ptc
from ptc_notebook.analysis.matching import contains, seen_by_model


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("22 units", "22"),
        ('{"n":22,"m":100}', 22),
        ("It is 22.", 22),
        ("$1,220.00", 1220),
        ("1220", "1,220"),
        ("[5,100,200]", 100),
        ("[5,100,200]", 5),
        ('[["a"],80,231]', 80),
        ("3,22,140", 140),
        ("lamp,3,140", 3),
        ("22.50", 22.5),
        ("22", 22.0),
        ("down -3", -3),
        ("**Dock** is short", "dock"),
        ('"one\\ndock"', "dock"),
        ('"caf\\u00e9"', "café"),
        ('"say \\"hi\\""', 'say "hi"'),
        ("C:\\new", "C:\\new"),
        ('"C:\\\\new"', "C:\\new"),
        ("库存22个", 22),
        ("a (b+c) d", "(b+c)"),
        ('{"ok":true}', True),
        ("desk\n lamp", "desk lamp"),
        ("It is O’Brien.", "O'Brien"),
        ("It is O'Brien.", "O’Brien"),
        ("cafe\u0301", "café"),
        ("down -3,100", "−3100"),
        ("down −3", -3),
        ("22 units", "２２"),
    ],
)
def test_a_value_is_found(text, value):
    assert contains(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1220", "22"),
        ("22.5", 22),
        ("1.22", 22),
        ("1,220", 220),
        ("1,220", 1),
        ("sku_22", 22),
        ("3", -3),
        ("7", "007"),
        ("docking", "dock"),
        ("v1.2.3", "v1.2"),
        ("anything", ""),
    ],
)
def test_part_of_a_token_is_not_found(text, value):
    assert not contains(text, value)


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_the_model_sees_the_output_and_not_the_programs_results(route):
    @ptc.tool(allowed_callers=["programmatic"])
    def pair():
        return {"kept": "lamp", "dropped": "dock"}

    model = ptc.ScriptedModel(ptc.ScriptedModel.program("text((await tools.pair({})).kept)"), "Done.")
    assert seen_by_model(ptc.run("Go.", tools=[pair], model=model, route=route).record) == "lamp"


def test_evidence_keeps_its_sign():
    assert contains('{"balance":-5}', -5) and not contains('{"balance":-5}', 5)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("not in stock", "in stock"),
        ("2024-03-15", 15),
        ("desk-lamp", "lamp"),
        ("18. Answer: 16", 18),
        ("no idea", "no"),
    ],
)
def test_evidence_need_only_appear_where_an_answer_would_have_to_state_it(text, value):
    assert contains(text, value)
