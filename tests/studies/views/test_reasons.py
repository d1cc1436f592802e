import pytest
from pydantic import BaseModel

import ptc_notebook as ptc
from ptc_notebook.studies.grading import diagnosis
from ptc_notebook.studies.verdict import insights
from tests.studies.views.faulty import cases, evaluate, serve
from tests.support.shop import scripted


def test_every_wrong_trial_is_in_one_group_and_the_largest_comes_first(server):
    serve(server, Plain=["field"] * 20, Careful=["raises"] * 7 + ["await"] * 9 + ["field"] * 14)
    assert evaluate(server, cases(100), "Plain").reasons[0].before is None
    report = evaluate(server, cases(100), "Careful")
    assert [(r.code, len(r.cases), r.before) for r in report.reasons] == [
        ("absent-field", 14, 20),
        ("missing-await", 9, 0),
        ("failed-call", 7, 0),
    ]
    field, _, call = report.reasons
    assert "get_stock" in field.cause and "quantity" in field.cause
    assert "get_price" in call.cause and call.cases == cases(7)
    assert report.run(*call.trials[0]).calls[0].tool == "get_price"
    for view in (repr(report), report._repr_mimebundle_()["text/html"], report.to_markdown()):
        assert (
            view.index("14 cases (was 20)")
            < view.index("9 cases")
            < view.index("7 cases")
            < view.index("broke ", view.index("7 cases"))
        )


def test_programs_that_fail_in_different_ways_are_different_reasons(server):
    serve(server, Plain=["garbled", "unknown", "garbled"])
    syntax, unknown = evaluate(server, cases(3), "Plain").reasons
    assert (len(syntax.cases), len(unknown.cases)) == (2, 1) and "get_bin" in unknown.cause


@pytest.mark.parametrize(
    ("steps", "evidence", "code", "named"),
    [
        ("refused", False, "refused-call", "get_stock"),
        ("throws", False, "failed-program", "no item 1"),
        ("spins", False, "program-limit", "limit"),
        ("right right right right", False, "limit", "max_turns"),
        ("drops", True, "dropped", "`units`"),
        ("drops", False, "dropped", "get_stock"),
        ("misses", True, "never-fetched", "get_stock"),
        ("misses", False, "answered", "As far as can be seen"),
        ("shrug", False, "no-call", "no call"),
        ("right shrug", False, "answered", "The model had what it needed"),
        ("field right shrug", True, "answered", "The model had what it needed"),
        ("refused right shrug", False, "answered", "The model had what it needed"),
        ("field field field field", False, "absent-field", "quantity"),
    ],
)
def test_a_trial_is_put_down_to_its_most_specific_cause_that_was_not_made_good(
    server, steps, evidence, code, named
):
    serve(server, Plain=[steps])
    limits = ptc.Limits(max_turns=3, cpu_seconds=0.2 if steps == "spins" else 5)
    [reason] = evaluate(server, cases(1, evidence), "Plain", limits=limits).reasons
    assert (reason.code, reason.before) == (code, None) and named in reason.cause and reason.edit


def test_a_finding_is_counted_in_every_trial_of_both_versions_and_fixed_cases_come_first(server):
    serve(server, Plain=["field"] * 45 + ["shrug"] * 10, Careful=["field"] * 45)
    evaluate(server, cases(55), "Plain")
    report = evaluate(server, cases(55), "Careful")
    text, html = repr(report), report._repr_mimebundle_()["text/html"].partition(">Cases<")[2]
    assert "45 in v1, 45 in v2" in text and "45 in v1, 45 in v2" in html
    assert text.index("fixed case 46") < text.index("wrong case 1:")
    assert html.count(">fixed<") == 10 and html.rindex(">fixed<") < html.index(">wrong<")


def test_like_programs_share_a_replay_and_a_run_is_read_once(server, monkeypatch):
    replayed, run = [], diagnosis.Run
    monkeypatch.setattr(diagnosis, "Run", lambda record: replayed.append(1) or run(record))
    serve(server, Plain=["field"] * 30)
    for _ in range(2):
        assert len(evaluate(server, cases(30), "Plain").reasons[0].trials) == 30
    assert len(replayed) <= 1


def test_a_program_that_branches_on_a_value_shares_no_replay():
    values = iter([1, 9])

    @ptc.tool(allowed_callers=["programmatic"])
    def level() -> dict:
        return {"units": next(values)}

    model = scripted("const r = await tools.level({});\ntext(r.units > 5 ? `${r.quantity}` : 'few');")
    report = ptc.compare(
        [ptc.Case("A?", "x"), ptc.Case("B?", "x")], arms=["local"], tools=[level], model=model
    )
    assert sorted(reason.code for reason in report.reasons) == ["absent-field", "answered"]


def test_a_view_that_cannot_afford_every_trial_counts_no_sample(server, monkeypatch):
    serve(server, Plain=["field"] * 5)
    monkeypatch.setattr(insights, "_MOST_TRIALS", 1)
    assert "Findings in wrong trials:\n  absent-field on get_stock: 5 in v1" in repr(
        evaluate(server, cases(8), "Plain")
    )
    monkeypatch.setattr(insights, "_MOST_TRIALS", 0)
    report = evaluate(server, cases(8), "Plain")
    assert "absent-field" not in repr(report) and "too many wrong trials" in repr(report)
    assert "5 cases" in repr(report.reasons) and "5 cases" in report.to_html()


def test_an_unread_field_costs_what_declaring_it_adds():
    class Line(BaseModel):
        units: int
        note: str

    class Order(BaseModel):
        id: int
        lines: list[Line]

    @ptc.tool(allowed_callers=["programmatic"])
    def get_order() -> Order:
        return Order(id=1, lines=[Line(units=2, note="rush")])

    model = scripted("text((await tools.get_order({})).lines[0].units)")
    unused = ptc.evaluate([ptc.Case("How many?", 2)], tools=[get_order], model=model).unused()
    assert [(u.field, u.characters) for u in unused] == [
        ("lines[].note", len("; note: string")),
        ("id", len("id: number; ")),
    ]


def test_a_tool_that_has_a_shape_is_not_told_to_get_one(world):
    shape = {"type": "object", "properties": {"units": {"type": "integer"}, "shelf": {"type": "string"}}}
    world.program = "text(`${(await tools.get_stock({item: ITEM})).count}`)"
    edits = [
        world.evaluate(cases=world.cases(1), tools=[world.tool(**options)]).reasons[0].edit
        for options in ({}, {"output_json_schema": shape})
    ]
    assert ["return type" in edit for edit in edits] == [True, False]


def test_a_functions_refusal_names_the_writes_and_asks_for_its_reason(world):
    asked = [ptc.Case(world.cases(1)[0].prompt, lambda run: False)]
    report = world.evaluate(cases=asked, tools=[world.tool(writes=True)], route="direct", allow_writes=True)
    [reason] = report.reasons
    assert "after writes by get_stock" in reason.cause and "(False, reason)" in reason.edit
