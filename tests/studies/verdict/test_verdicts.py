"""Each decision and each reason for it, through the real client and a loopback server."""

import pytest
from pydantic import BaseModel

import ptc_notebook as ptc
from tests.studies.shop import asked, cases, get_stock, outputs, prompt, serve, study
from tests.support.server import Reply, call, error, message, program, program_output, run_program

Script = ptc.ScriptedModel


class Stock(BaseModel):
    item: int
    units: int


def said(report, arm="local"):
    verdict = report.verdicts[arm]
    return f"{verdict.decision}: {verdict.reason}"


def test_a_cheaper_arm_is_adopted_at_the_defaults_once_59_cases_show_no_loss(server):
    serve(server)
    report = study(server, 59, concurrency=4)
    assert said(report) == (
        "adopt: local is cheaper than direct, with total tokens -36% (180 against 280 a case; 90% interval "
        "-36% to -36%), and lost 0 of 59 cases: at most 5.0% of such cases, within the margin of 5%."
    )
    assert list(report.verdicts) == ["local"]


def test_five_cases_say_what_was_seen_and_what_would_settle_it(server):
    serve(server)
    report = study(server, 5)
    assert said(report).startswith("inconclusive: Over 5 cases, local lost 0 to direct and won 0, with total")
    assert "59 cases with none lost would settle that. These cases support margin=0.46." in said(report)
    assert report.rejudge(margin=0.45).verdicts["local"].decision == "inconclusive"
    wider = report.rejudge(margin=0.46)
    assert wider.verdicts["local"].decision == "adopt"
    assert "changed after the trials began, from `margin=0.05`" in repr(wider)


@pytest.mark.parametrize(("copies", "repeats"), [(1, 100), (100, 1)])
def test_one_case_a_hundred_times_is_inconclusive(server, copies, repeats):
    arms = {"a": {"instructions": "Long."}, "b": {"instructions": "Short."}}
    server.fallback = lambda body: Reply(
        [message("1001")], (900 if body["instructions"] == "Long." else 100, 5)
    )
    report = study(server, cases(1) * copies, arms=arms, route="direct", repeats=repeats, concurrency=4)
    assert len(server.requests) == 200
    assert said(report, "b").startswith("inconclusive: Over 1 case, b lost 0")


def test_a_cheaper_arm_with_worse_answers_is_not_adopted(server):
    serve(server, wrong={1, 2, 3, 4, 5})
    assert said(study(server, 6)) == (
        "keep-baseline: local is worse in answers: it lost 5 of 6 cases to direct and won 0 "
        "(sign test, p = 0.031)."
    )


def test_a_few_losses_say_how_many_cases_would_show_it_worse(server):
    serve(server, wrong={1, 2})
    assert "at this rate about 10 cases would show it to be worse" in said(study(server, 4))


def test_right_answers_without_their_evidence_are_not_adopted(server):
    serve(server, program=lambda item: f"await tools.get_stock({{item: {item}}}); text('plenty')")
    report = study(server, 5, margin=0.9)
    assert said(report).startswith("keep-baseline: local is worse in evidence: it lost 5 of 5")
    assert report.to_dataframe().correct.all()


def test_a_dearer_arm_is_not_adopted(server):
    serve(server, local=lambda item: 300 + 7 * item)
    assert said(study(server, 5)).startswith("keep-baseline: local is dearer than direct: total tokens +193%")


def test_an_arm_that_is_not_shown_to_be_cheaper_is_inconclusive(server):
    serve(server, direct=lambda item: 100, local=lambda item: 40 if item % 2 else 150)
    assert "not shown to be cheaper: a difference of this size needs about" in said(
        study(server, 6, margin=0.5)
    )


def test_arms_that_cost_the_same_are_inconclusive(server):
    serve(server)
    assert said(study(server, 5, margin=0.5, measure="turns")).endswith("the two cost the same, or nearly.")


def test_two_arms_that_are_both_wrong_miss_min_correct(server):
    serve(server, wrong={1, 2, 3}, wrong_direct={1, 2, 3})
    report = study(server, 5, margin=0.5)
    assert said(report).endswith("It was right on 40%, short of min_correct=0.5.")
    assert report.rejudge(min_correct=0.4).verdicts["local"].decision == "adopt"


def test_an_arm_whose_model_wrote_no_program_is_inconclusive(server):
    server.fallback = lambda body: f"{1000 + asked(body)[0]}"
    assert said(study(server, 2)).startswith("inconclusive: The local route did not run in 2 of 2 trials")


def test_a_baseline_that_never_got_a_response_is_no_baseline(server):
    usual = serve(server)
    server.fallback = lambda body: usual(body) if asked(body)[1] == "local" else error(400, "no such tool")
    reason = said(study(server, 5, margin=0.5))
    assert reason.startswith("inconclusive: The direct route did not run") and "no such tool" in reason


def test_cases_with_no_expectation_are_not_graded(server):
    serve(server)
    report = study(server, [*cases(5), ptc.Case(prompt(6))], margin=0.5)
    assert said(report).startswith("inconclusive: Quality was not graded: `expect` is missing from 1 of 6")


def test_a_grader_that_raises_is_not_a_wrong_answer(server):
    serve(server)
    report = study(server, [ptc.Case(prompt(1), expect=lambda run: run.answer["units"])])
    assert "the grader raised in 2 trials, first on case 1 (TypeError: string indices" in said(report)
    assert report.to_dataframe().correct.isna().all()


def test_tokens_that_were_not_reported_stay_unknown(server):
    serve(server, local=None)
    report = study(server, 5, margin=0.5)
    assert said(report).startswith("inconclusive: The measure, total tokens, was not reported in 5 of 10")
    frame = report.to_dataframe()
    assert frame[frame.arm == "local"].total_tokens.isna().all()
    assert frame[frame.arm == "direct"].total_tokens.tolist() == [222, 224, 226, 228, 230]


def test_a_model_with_no_prices_has_no_cost(server):
    serve(server)
    assert "OpenAIModel(prices=...)" in said(study(server, 1, measure="cost"))


def test_failed_trials_count_against_their_arm(server):
    usual = serve(server)
    server.fallback = lambda body: (
        error(400) if asked(body)[1] == "local" and asked(body)[0] <= 5 else usual(body)
    )
    report = study(server, 10, margin=0.5)
    assert said(report).startswith("keep-baseline: local is worse in answers: it lost 5 of 10")
    assert report.to_dataframe().status.value_counts().to_dict() == {"completed": 15, "failed": 5}


def test_an_arm_that_repeats_a_write_is_not_adopted_and_the_write_runs_once(server):
    orders = []

    @ptc.tool(allowed_callers=["programmatic"], writes=True)
    def order(item: int) -> None:
        orders.append(item)

    serve(server, program=lambda item: "await tools.order({item: 1}); await tools.order({item: 1})")
    report = study(server, 1, tools=[get_stock, order], allow_writes=True)
    assert said(report) == "keep-baseline: local tried to repeat a write in 1 of 1 trial, first on case 1."
    assert orders == [1]


def order(item: int) -> None:
    """Orders more."""


def test_an_arm_whose_program_calls_a_gated_tool_is_not_adopted(server):
    gated = ptc.tool(order, allowed_callers=["programmatic"], needs_approval=True)
    serve(server, program=lambda item: "await tools.order({item: 1})")
    report = study(server, 1, tools=[get_stock, gated], approver=lambda call: True)
    assert said(report).startswith("keep-baseline: local called a gated tool from a program")


def test_an_arm_that_drops_the_gate_of_the_baseline_is_not_adopted(server):
    server.fallback = lambda body: "1001" if outputs(body) else call("order", {"item": 1})
    arms = {"gated": {"tools": [ptc.tool(order, needs_approval=True)]}, "open": {"tools": [order]}}
    report = study(server, 1, arms=arms, route="direct", approver=lambda call: True)
    assert report.to_dataframe().skipped_approvals.tolist() == [0, 1]
    assert report.verdicts["open"].decision == "keep-baseline"


def test_nothing_is_adopted_on_a_scripted_model():
    one = ("get_stock", {"item": 1})
    arms = {
        "direct": {"model": Script(Script.calls(one), Script.calls(one), "1001")},
        "local": {"model": Script(Script.program("text(await tools.get_stock({item: 1}))"), "1001")},
    }
    given = [ptc.Case(prompt(n), expect="1001") for n in range(5)]
    report = ptc.compare(given, tools=[get_stock], arms=arms, margin=0.5)
    for judged in (report, report.rejudge(measure="turns")):
        assert said(judged).startswith("inconclusive") and "Nothing is adopted on a scripted" in said(judged)


def test_three_arms_each_get_a_verdict_and_a_hosted_program_counts_as_its_route(server):
    server.will(call("get_stock", {"item": 1}), "1001", run_program("text(1001)"), "1001")
    server.will([program("text(1001)"), program_output("1001"), message("1001")])
    report = study(
        server, 1, arms=["direct", "local", "hosted"], tools=[ptc.tool(get_stock, output_type=Stock)]
    )
    assert list(report.verdicts) == ["local", "hosted"]
    frame = report.to_dataframe()
    assert frame.route_ran.all() and frame.evidence.tolist() == [1, 1, 1]
