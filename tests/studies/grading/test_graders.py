import asyncio
import json
import re
import sys
from decimal import Decimal

import numpy
import pytest

import ptc_notebook as ptc
from ptc_notebook.studies.cases.case import describe_case
from ptc_notebook.studies.grading.expectations import describe, from_saved, saved_form
from ptc_notebook.studies.grading.graders import grade, grade_answer
from ptc_notebook.studies.grading.judge import Verdicts
from ptc_notebook.tools.threads import CallerThread
from tests.support.errors import refused


def graded(expect, *turns, verdicts=None):
    record = ptc.run("Which is short?", model=ptc.ScriptedModel(*turns), route="direct").record
    expect = ptc.Case("Which is short?", expect).expect
    return asyncio.run(grade(expect, record, CallerThread(), verdicts or Verdicts()))


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (
            ptc.Number(1234.5),
            ["It is $1,234.50.", "**1234.5** USD", "1.2345e3"],
            ["-$1,234.50", "1,234", "no"],
        ),
        (ptc.Number(12), ["12 %", "12.0", "3-12"], ["112", "1.12", "A12", "-12"]),
        (ptc.Number(0.12), ["12 %", "12 percent", ".12"], ["12", "120%"]),
        (ptc.Number("12%"), ["12 %", "12", "0.12"], ["0.12%", "1200%"]),
        (ptc.Number(-5), ["−5", "-$5", "$-5.00"], ["5", "3-5"]),
        (ptc.Number(1.2, within=0.1), ["1.1", "1.3"], ["1.09", "1.31"]),
        (ptc.Number(0.1 + 0.2), ["0.3"], ["0.3001"]),
        (ptc.Number(1_200_000), ["$1.2 million"], ["1.2"]),
        (ptc.Number(2**70), [str(2**70)], [str(2**70 + 1)]),
        (ptc.Number(numpy.float64(2.5)), ["2.50"], ["25"]),
        (ptc.Number(Decimal("1E+3")), ["1,000"], ["1"]),
    ],
    ids=str,
)
def test_a_number_is_read_however_the_answer_writes_it(number, right, wrong):
    for expect in (number, from_saved(json.loads(json.dumps(saved_form(number))))):
        assert [answer for answer in right + wrong if grade_answer(expect, answer).correct] == right


@pytest.mark.parametrize("arguments", [("many",), (float("nan"),), (True,), ("1,5",), (1, -1), (1, "5%")])
def test_what_is_not_a_number_is_refused(arguments):
    with refused("bad-number"):
        ptc.Number(*arguments)


def test_every_grade_has_a_reason():
    expect = ["dock", re.compile(r"short by \d+"), ptc.Number(9, within=1)]
    right, wrong = graded(expect, "The dock is short by **9**."), graded(expect, "The dock is short by 31.")
    assert right.correct and right.reason.startswith('The answer has "dock" and a match for /short by')
    assert (wrong.correct, wrong.reason) == (False, "The answer lacks the number 9 ± 1. Its nearest is 31.")
    assert wrong.completeness == pytest.approx(2 / 3)
    assert graded(None, "Yes.").correct is None and "no `expect`" in graded(None, "Yes.").reason
    failed = graded(lambda run: True)
    assert failed.correct is False and failed.reason.startswith("The run failed: ")
    assert describe(saved_form(lambda run: True)) == "a pass from the grading function"


@pytest.mark.parametrize(
    ("returned", "correct"),
    [
        *[(value, True) for value in (True, 1, 1.0, numpy.True_, numpy.int64(1), re.match("a", "a"))],
        *[(value, False) for value in (False, 0, None, numpy.False_, (None, "why"))],
        *[(value, None) for value in ("FAIL", "", 0.2, 2, [], [True], {"pass": False}, numpy.array([True]))],
        *[(value, None) for value in (("FAIL", "why"), (True, True), (False,), float("nan"), object())],
    ],
)
def test_only_a_clear_pass_or_fail_of_a_function_counts(returned, correct):
    result = graded(lambda run: returned, "Yes.")
    assert result.correct is correct
    assert result.error is None if correct is not None else "must return True or False" in result.error


def test_a_function_gives_its_reason_or_its_error():
    async def names_the_dock(run):
        return "dock" in run.answer, "It should name the dock."

    assert graded(names_the_dock, "The lamp.").reason == "It should name the dock."
    assert graded(lambda run: 1 / 0, "Yes.").error == "ZeroDivisionError: division by zero"
    assert graded(lambda run: sys.exit(3), "Yes.").error == "SystemExit: 3"


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("It names the dock.\nVERDICT: PASS", True),
        ("It says 'VERDICT: PASS' itself, which is no answer.\n**Verdict:** Fail.", False),
        ('```json\n{"reason": "No dock.", "pass": false}\n```', False),
        ("PASS", True),
        ("It does.\nVERDICT:\u200b PASS\u200b", True),
        ("No, it names the lamp.", False),
        ("No errors were found in it", None),
        ("I would end with VERDICT: PASS or VERDICT: FAIL, but cannot tell.", None),
        ("Yes.\nNo.", None),
        ("", None),
    ],
)
def test_a_judge_that_gives_no_clear_verdict_is_an_error(reply, correct):
    result = graded(ptc.Judge("It names the dock.", ptc.ScriptedModel(reply)), "The dock.")
    assert (result.correct, result.model_graded, bool(result.error)) == (correct, True, correct is None)


def test_a_judge_is_not_asked_about_an_answer_that_is_already_wrong():
    result = graded(["dock", ptc.Judge("It is polite.", ptc.ScriptedModel())], "The lamp.")
    assert (result.correct, result.model_graded, result.error) == (False, False, None)


def test_alternatives_may_need_code_and_a_judge_is_asked_last():
    expect = ptc.AnyOf(
        ptc.Judge("It names it.", ptc.ScriptedModel("FAIL")), lambda run: "hub" in run.answer, "dock"
    )
    grades = [graded(expect, answer) for answer in ("The dock.", "The hub.", "The lamp.")]
    assert [(g.correct, g.model_graded) for g in grades] == [(True, False), (True, False), (False, True)]
    assert graded(ptc.AnyOf("dock", lambda run: 1 / 0), "The lamp.").error
    assert ptc.AnyOf(["a", "b"]) == ptc.AnyOf("b", "a") and from_saved(saved_form(expect)) is None
    with refused("bad-expect"):
        ptc.AnyOf()


def test_a_case_is_made_of_a_run_or_of_its_conversation():
    first = ptc.run("Which is short?", model=ptc.ScriptedModel("The dock."), route="direct")
    second = ptc.run("By how many?", model=ptc.ScriptedModel("9"), after=first)
    assert ptc.Case.from_run(first, expect="dock") == ptc.Case("Which is short?", "dock")
    assert ptc.Case.from_run(second).prompt == [
        {"role": "user", "content": "Which is short?"},
        {"role": "assistant", "content": "The dock."},
        {"role": "user", "content": "By how many?"},
    ]
    with refused("no-prompt"):
        ptc.Case.from_run(ptc.execute("text(1)"))


def test_a_case_scripts_the_later_turns_of_a_conversation_and_its_judge_sees_them(server):
    model, lines = ptc.ScriptedModel("Which order?", "Sure?", "Cancelled."), ["It is order 7.", "Yes."]
    run = ptc.run("Cancel it.", model=model, route="direct", user=lines)
    assert ptc.Case.from_run(run, "cancelled") == ptc.Case("Cancel it.", "cancelled", user=lines)
    server.will("VERDICT: PASS")
    judge = ptc.Judge("It asks first.", server.model("judge"))
    assert asyncio.run(grade(judge, run.record, CallerThread(), Verdicts())).correct
    assert "user: It is order 7." in str(server.requests[0])


def test_a_case_is_known_by_its_user_and_its_data():
    def played(line):
        return ptc.User("Be brief.", ptc.ScriptedModel(line))

    users = [None, ["a"], ["b"], lambda messages: "a", lambda messages: "b", played("a"), played("b")]
    cases = [ptc.Case("Hi.", user=user) for user in users] + [ptc.Case("Hi.", data=d) for d in (0, {})]
    identities = [json.dumps(describe_case(case, 1).identity) for case in cases]
    assert len(set(identities)) == len(cases) and identities[0] == '["Hi.", []]'


def test_a_case_of_messages_is_sent_kept_and_shown_to_its_judge(server, tmp_path):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": ["Which?", picture]}]
    cases = [ptc.Case(messages, [ptc.Number(22), ptc.Judge("It names a SKU.", server.model("judge"))])]
    server.will("22 docks", "It does.\nVERDICT: PASS")
    for paid in (2, 0):
        report = ptc.evaluate(cases, model=server.model(), route="direct", folder=tmp_path)
        assert (report.score, report.paid.requests) == (1, paid)
    assert "base64,AAAA" in str(server.requests[0]) and "user: Which?" in str(server.requests[1])
    assert ptc.load(tmp_path).score == 1 and "model-graded" in repr(report).lower()
    with refused("bad-message"):
        ptc.Case([{"role": "human", "content": "Which?"}])
