"""The loop of edit and evaluate, through the real client and a loopback server, in each kind of storage.

These tests freeze the tools' results, with reuse="all". trials/test_checks.py has the default, which checks.
"""

import asyncio
import dataclasses
import pickle
import re
import sqlite3

import pytest

import ptc_notebook as ptc
from ptc_notebook.store import kept
from tests.studies.shop import asked, cases, outputs, prompt
from tests.support.errors import refused
from tests.support.server import Reply, error, message, run_program


class Shop:
    """Its model is right on the items up to the number in its instructions, but for those after "not"."""

    def __init__(self, server, **options):
        self.server, self.options, self.calls = server, options, []
        self.program = "text((await tools.get_stock({item: ITEM})).units)"
        calls = self.calls

        def get_stock(item: int) -> dict:
            """Units on hand."""
            calls.append(item)
            return {"units": 1000 + item, "shelf": "top"}

        self.tool = ptc.tool(get_stock, allowed_callers=["programmatic"])
        server.fallback = self.reply

    def reply(self, body):
        item, told = asked(body)[0], body.get("instructions", "")
        if not outputs(body):
            return Reply([run_program(self.program.replace("ITEM", str(item)))], (100 + len(told), 10))
        most, *spoilt = map(int, re.findall(r"\d+", told) or [0])
        right = item <= most and item not in spoilt
        return Reply([message(f"There are {1000 + item}." if right else "None.")], (100 + len(told), 10))

    def evaluate(self, given=3, instructions="Up to 1.", **options):
        self.server.requests.clear()
        self.calls.clear()
        options = {
            "name": "stock",
            "reuse": "all",
            "tools": [self.tool],
            "model": self.server.model(),
            **self.options,
            **options,
        }
        given = cases(given) if isinstance(given, int) else given
        return ptc.evaluate(given, instructions=instructions, **options)

    def paid(self, *arguments, **options):
        """This gives the requests and tool calls that were really made, which the report must agree with."""
        self.report = self.evaluate(*arguments, **options)
        made = len(self.server.requests), len(self.calls)
        assert (self.report.paid.requests, self.report.paid.tool_calls) == made
        return made


@pytest.fixture
def shop(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shop(server)


@pytest.fixture(params=[{}, {"folder": "evals"}, {"keep": False}], ids=["store", "folder", "memory"])
def any_shop(shop, request):
    shop.options = request.param
    return shop


def test_only_what_changed_is_paid_for(any_shop, ptc_home):
    shop = any_shop
    assert shop.paid() == (6, 3) and (shop.report.version, shop.report.verdicts) == (1, {})
    assert shop.paid() == (0, 0)
    assert shop.paid([ptc.Case(prompt(n), "None", name=f"n{n}") for n in (3, 2, 1)]) == (0, 0)
    assert shop.report.score == pytest.approx(2 / 3)
    assert shop.paid(4) == (2, 1)
    reworded = shop.tool.with_options(description="The stock.")
    assert shop.paid(4, tools=[reworded]) == (8, 0) and list(shop.report.verdicts) == ["v2"]
    assert repr(shop.report).splitlines()[1] == (
        "Changed: get_stock description.   Paid: 8 requests. Reused: 4 tool results."
    )
    assert "The stock." in shop.report.versions[2].tools["get_stock"]["description"]
    assert shop.paid(4) == (0, 0) and repr(shop.report).startswith("stock v1 against v2: not shown.")
    assert shop.paid(4, "Up to 2.", reuse="trials") == (8, 4)
    assert shop.paid(4, "Up to 2.", reuse="none") == (16, 8) and shop.report.version == 3
    assert shop.paid(4, "Up to 2.", repeats=2) == (16, 0) and shop.report.complete
    assert shop.paid(name="other", folder="b" if "folder" in shop.options else None) == (6, 3)
    assert (ptc_home / "store.sqlite3").exists() == (not shop.options)


def test_an_edit_that_fixes_every_case_is_better_and_adopted_though_dearer(shop):
    shop.evaluate(12, "Up to 0.")
    report = shop.evaluate(12, "Up to 12. Quote the figures that you used.")
    assert repr(report).splitlines()[0] == (
        "stock v2 against v1: better. 12 of 12 right (was 0). Fixed 12, broke 0. Tokens +29%. "
        "95% interval of the change: +59 to +100 points."
    )
    assert (report.verdicts["v2"].quality, report.verdicts["v2"].decision) == ("better", "adopt")
    assert (report.fixed, report.broken, report.failing, report.score) == (cases(12), [], [], 1)
    assert {n: version.score for n, version in report.versions.items()} == {1: 0, 2: 1}
    report.raise_for_regression()
    undone = shop.evaluate(12, "Up to 0.")
    assert (undone.verdicts["v1"].quality, undone.verdicts["v1"].decision) == ("worse", "keep-baseline")


def test_the_report_says_why_and_that_a_few_cases_could_be_chance(shop):
    shop.evaluate(5, "Up to 2.")
    shop.program = "const stock = await tools.get_stock({item: ITEM}); text(stock.units + stock.unit)"
    unused = ptc.tool(lambda: 1, name="ping", description="Pings.", allowed_callers=["programmatic"])
    shape = {"type": "object", "properties": {"units": {"type": "integer"}, "shelf": {"type": "string"}}}
    given = [ptc.Case(prompt(n), 1000 + n) for n in range(1, 7)]
    report = shop.evaluate(given, "Up to 4, not 1.", tools=[shop.tool.with_options(returns=shape), unused])
    text = " ".join(repr(report).split())
    for said in (
        "not shown. 3 of 6 right (was 2 of 5). Fixed 2, broke 1.",
        "1 new case.",
        "which could be chance",
        "- Up to 2. + Up to 4, not 1.",
        '+ properties.shelf.type: "string"',
        'broke case 1: How many units of item 1? v1: "There are 1001."',
        'v2: "None." The answer lacks "1001".',
        "absent-field on get_stock: 0 in v1, 6 in v2",
        "ping never called",
    ):
        assert said in text
    assert report.complete and (report.broken, report.failing) == (given[:1], [given[0], *given[4:]])
    (finding,) = report.findings()
    assert (finding.code, finding.tool, finding.count) == ("absent-field", "get_stock", 6)
    assert report.run(*finding.trials[0]).findings()[0].code == "absent-field"
    ping, shelf = report.unused()
    assert (ping.tool, ping.field, shelf.field, shelf.characters) == (
        "ping",
        None,
        "shelf",
        len("; shelf?: string"),
    )
    with pytest.raises(AssertionError, match=r"v2 broke 1 case against v1:\n  case 1 \(How many"):
        report.raise_for_regression()


def test_the_baseline_is_the_latest_other_version_and_new_cases_stay_new(any_shop):
    shop = any_shop
    for most in (1, 2, 3):
        report = shop.evaluate(3, f"Up to {most}.")
    assert report._study.versions_judged == 3
    assert repr(shop.evaluate(3, "Up to 3.")).startswith("stock v3 against v2")
    assert shop.paid(4, "Up to 3.", against=1) == (2, 1) and shop.report.complete
    assert repr(shop.report).startswith("stock v3 against v1: not shown. 3 of 4 right (was 1 of 3).")
    assert "have judged" not in repr(shop.evaluate([ptc.Case(prompt(9), "x")], "Up to 3."))
    assert shop.report.versions[1].instructions == "Up to 1."
    with refused("unknown-version", "v3", "1, 2"):
        shop.evaluate(3, "Up to 3.", against=3)


def test_only_failing_runs_what_the_baseline_got_wrong_and_shows_nothing(any_shop):
    shop = any_shop
    with refused("no-baseline"):
        shop.evaluate(only="failing")
    given = [ptc.Case(prompt(n), lambda run: "There are" in run.answer) for n in range(1, 9)]
    shop.evaluate(given, "Up to 2.")
    assert shop.paid(given, "Up to 8.", only="failing") == (12, 0)
    assert shop.report.verdicts["v2"].quality == "not shown" and shop.report.fixed == given[2:]
    assert "leaving 2 other cases unchecked" in repr(shop.report) and shop.report.complete
    with pytest.raises(AssertionError, match="unchecked"):
        shop.report.raise_for_regression()
    assert shop.paid(given, "Up to 8.") == (4, 0) and shop.report.verdicts["v2"].quality == "better"


@pytest.mark.parametrize(("status", "is_missing"), [(429, True), (401, True), (503, True), (400, False)])
def test_a_server_that_fails_in_the_middle_of_a_trial(shop, status, is_missing):
    shop.evaluate(2, "Up to 2.")
    shop.server.fallback = lambda body: (
        error(status) if outputs(body) and asked(body)[0] == 2 else shop.reply(body)
    )
    report = shop.evaluate(2, "Up to 3.", model=shop.server.model(max_retries=0))
    assert (report.complete, len(report.broken)) == (not is_missing, not is_missing)
    with pytest.raises(AssertionError, match="case 2"):
        report.raise_for_regression()
    shop.server.fallback = shop.reply
    assert shop.paid(2, "Up to 3.") == (2 * is_missing, 0)


def test_a_wrong_key_stops_early_and_leaves_no_baseline(shop):
    shop.server.fallback = error(401)
    report = shop.evaluate(30, "Up to 1.")
    assert len(shop.server.requests) == 20 and "failed 20 trials in a row" in repr(report)
    shop.server.fallback = shop.reply
    with pytest.raises(AssertionError, match=r"no baseline.*folder="):
        shop.evaluate(1, "Up to 2.").raise_for_regression()


def test_a_case_counts_only_once_all_its_repeats_have_finished(shop):
    shop.evaluate(5, "Up to 0.", repeats=2)
    report = shop.evaluate(5, "Up to 5.", repeats=2, budget={"requests": 12})
    assert report.verdicts["v2"].decision == "inconclusive" and report.fixed == cases(1)


def test_writes_failures_faults_and_repeats_are_not_reused(shop):
    orders = []

    def order(item: int) -> None:
        orders.append(item)

    def flaky() -> int:
        orders.append("flaky")
        raise ptc.ToolError("Down.")

    more = [ptc.tool(f, allowed_callers=["programmatic"], writes=f is order) for f in (order, flaky)]
    options = {"tools": [shop.tool, *more], "allow_writes": True}
    read = "await tools.get_stock({item: ITEM});"
    shop.program = f"{read} await tools.flaky(); await tools.order({{item: ITEM}}); {read}"
    shop.evaluate(1, "A", **options)
    shop.evaluate(1, "B", **options)
    assert (shop.calls, orders) == ([1], ["flaky", 1] * 2)
    shop.program = read * 2
    assert shop.paid(1, "C") == (2, 1) and shop.paid(1, "D") == (2, 0)
    shop.program = read
    assert shop.paid([ptc.Case(prompt(7), "x", faults={"get_stock": "incomplete"})]) == (2, 1)
    assert shop.paid([ptc.Case(prompt(7), "x")]) == (2, 1)
    assert "shelf" in shop.report.run(1, f"v{shop.report.version}").calls[0].result


def test_a_tool_of_unknown_effect_is_warned_of_and_never_reused(shop):
    tools = ptc.tools_from([shop.tool.function])
    for instructions in "AB":
        with pytest.warns(UserWarning, match="The effect of get_stock is unknown") as caught:
            assert shop.paid(1, instructions, tools=tools) == (2, 1)
    assert caught[0].filename == __file__ and "is unknown" in repr(shop.report)


def test_a_call_that_recorded_tools_cannot_answer_leaves_its_trial_unmeasured(shop):
    logged = shop.evaluate(1).run(1, "v1")
    report = shop.evaluate(2, "Up to 2.", name="logs", tools=ptc.interop.recorded_tools([logged]))
    assert report.to_dataframe().status.tolist() == ["completed", "not measured"]
    assert (report.score, report.failing, report.complete) == (1, [], True)


def test_latency_is_compared_only_between_trials_that_reused_nothing(shop):
    shop.evaluate(1, "A")
    report = shop.evaluate(1, "B", measure="latency")
    assert report.to_dataframe().latency.isna().tolist() == [False, True]
    assert "reused nothing" in report.verdicts["v2"].reason


def test_a_judge_is_paid_once_for_each_answer(any_shop):
    shop = any_shop
    shop.server.fallback = lambda body: shop.reply(body) if body.get("tools") else "Fine. VERDICT: PASS"
    given = [ptc.Case(prompt(1), ptc.Judge("It gives the units.", shop.server.model("judge")))]
    assert shop.paid(given, "Up to 1.") == (3, 1) and shop.paid(given, "Up to 1.") == (0, 0)
    assert shop.paid(given, "Up to 2.") == (2, 0) and "model-graded" in repr(shop.report)


def test_cases_that_differ_only_in_what_they_expect_share_a_trial(shop):
    given = [ptc.Case(prompt(1), lambda run: True), ptc.Case(prompt(1), lambda run: False)]
    assert shop.paid(given, folder="evals") == (2, 1) and shop.report.failing == given[1:]
    assert ptc.load("evals").to_dataframe().correct.tolist() == [True, False]


def test_the_address_counts_in_the_store_and_not_in_a_folder(shop):
    elsewhere = ptc.OpenAIModel("test-model", base_url=shop.server.url.replace("/v1", "/v2"))
    for options, version in (({}, 2), ({"folder": "evals"}, 1)):
        shop.evaluate(1, **options)
        assert shop.evaluate(1, model=elsewhere, **options).version == version


def test_a_name_belongs_to_the_current_folder(shop, tmp_path, monkeypatch):
    shop.evaluate(1, "A")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert shop.paid(1, "B") == (2, 1) and shop.report.version == 1


def test_a_folder_reopens_with_its_versions_and_no_write(shop, tmp_path):
    shop.evaluate(2, "Up to 1.", folder="evals")
    shop.evaluate(2, "Up to 2.", folder="evals")
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.json")}
    again = shop.evaluate(2, "Up to 2.", folder="evals", model="test-model")
    assert repr(ptc.load("evals")) == repr(again) and ptc.load("evals").fixed == cases(2)[1:]
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.json")}


def test_a_pickled_report_has_its_runs_and_no_code(shop, ptc_home):
    connection = sqlite3.connect(":memory:")
    given = [ptc.Case(prompt(1), lambda run: bool(connection) and "1001" in run.answer)]
    shop.evaluate(given, "Up to 0.")
    report = shop.evaluate(given, "Up to 1.")
    text, pickled = repr(report), pickle.dumps(report)
    kept.clear()
    copy = pickle.loads(pickled)
    assert repr(copy) == text and copy.run(1, "v2").answer == "There are 1001."
    assert [case.prompt for case in copy.fixed] == [prompt(1)]


def test_forgetting_a_run_erases_its_trial_and_its_results(shop, ptc_home):
    report = shop.evaluate(2, "Up to 2.")
    kept.forget(report.run(2, "v1").id)
    assert b"1002" not in re.sub(rb"[\d.a-f]{6,}", b"", (ptc_home / "store.sqlite3").read_bytes())
    assert "no longer in the store" in report.to_html()
    assert shop.paid(2, "Up to 2.") == (2, 1)
    kept.clear()
    assert b"Up to 2." not in (ptc_home / "store.sqlite3").read_bytes()
    assert shop.paid(2, "Up to 1.") == (4, 2) and shop.report.version == 1


def test_the_size_cap_spares_the_last_two_versions(shop, monkeypatch):
    monkeypatch.setenv("PTC_KEEP_MB", "0.001")
    for most in (1, 2, 3):
        shop.evaluate(2, f"Up to {most}.")
    assert shop.paid(2, "Up to 2.")[0] == shop.paid(2, "Up to 3.")[0] == 0
    assert shop.paid(2, "Up to 1.")[0] == 4


def test_a_large_study_does_not_bury_the_history(shop):
    report = shop.evaluate(12)
    assert len(ptc.history()) == 10 and ptc.load(report.run(12, "v1").id).answer == "None."


def test_an_edited_script_is_a_new_version_and_is_never_adopted(shop):
    given = [ptc.Case(f"Question {n}", "yes") for n in range(6)]
    for answer in ("no", "yes"):
        report = asyncio.run(ptc.aevaluate(given, model=ptc.ScriptedModel(answer), route="direct"))
    assert (report.verdicts["v2"].quality, report.verdicts["v2"].decision) == ("better", "inconclusive")
    assert "Changed: script." in repr(report)


def test_messages_review_and_output_type_belong_to_the_key(shop):
    @dataclasses.dataclass
    class Stock:
        units: int

    shop.server.fallback = '{"units": 22}'
    given = [ptc.Case([{"role": "user", "content": "Docks?"}], lambda run: run.value == Stock(22))]
    assert shop.paid(given) == (1, 0) and shop.paid(given) == (0, 0)
    assert shop.paid(given, output_type=Stock) == (1, 0) and shop.report.fixed == given
    assert shop.paid(given, output_type=Stock, review=True) == (1, 0) and "Changed: review." in repr(
        shop.report
    )
    with refused("no-question"):
        ptc.Case([{"role": "system", "content": "Hi."}])
