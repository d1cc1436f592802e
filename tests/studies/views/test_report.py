import csv
import dataclasses
import re
import uuid
from html import unescape

import pytest
from markdown_it import MarkdownIt

import ptc_notebook as ptc
from ptc_notebook.studies.views.progress import progress_html, progress_line
from ptc_notebook.views.palette import PALETTE
from tests.studies.shop import get_stock, prompt, serve, study
from tests.studies.views import faulty
from tests.support.errors import refused
from tests.support.shop import payer

Script = ptc.ScriptedModel


def grouped(server):
    serve(server, wrong={2}, local=lambda item: 40 if item <= 2 else 140, direct=lambda item: 90)
    given = [ptc.Case(prompt(n), 1000 + n, group="fan-out" if n <= 2 else "one call") for n in (1, 2, 3)]
    return study(server, given, model=server.model(prices={"input": 100, "output": 100}))


def test_the_text_shows_where_an_arm_pays_and_where_the_arms_disagree(server):
    assert repr(grouped(server)).endswith(
        """
By group, direct → local:
  group      cases   correct       lost   won   total tokens   change
  fan-out    2       100% → 50%    1      0     200 → 100      -50%
  one call   1       100% → 100%   0      0     200 → 300      +50%

Where local and direct disagree:
  lost case 2. direct: right. local: wrong, lacks "1002"."""
    )


def test_every_cell_of_the_html_opens_its_run_and_the_broken_case_comes_first(server):
    html = grouped(server).to_html()
    assert html.count('class="ptc-run ') == 6
    assert html.index("There are 1002.") < html.index("There are 1001.")


def test_progress_shows_the_spend_so_far(server):
    assert "6 of 6 trials · 1,100 tokens so far · about $0.1100 so far" in progress_html(
        grouped(server)._study
    )


def test_what_a_user_or_a_model_wrote_stays_text(tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    arms = {
        f"{markup}a": {"model": Script("=1+1")},
        f"{markup}b": {"model": Script(markup), "instructions": markup},
    }
    given = [
        ptc.Case(f"=HYPERLINK({markup})", expect=["1", markup[:4]], name=f"@{markup}", group=f"-{markup}")
    ]
    given.append(ptc.Case("+b", expect=markup))
    report = ptc.compare(given, arms=arms, route="direct")
    assert "<img" not in report.to_html() + progress_html(report._study)
    report.to_csv(tmp_path / "trials.csv")
    first = next(csv.DictReader((tmp_path / "trials.csv").read_text("utf-8-sig").splitlines()))
    assert [first[column][:2] for column in ("answer", "prompt", "case", "group")] == ["'=", "'=", "'@", "'-"]
    assert first["total_tokens"] == ""


def test_a_large_study_has_a_view_of_bounded_size():
    many = Script.calls(*[("get_stock", {"item": n}) for n in range(30)])
    arms = {"a": {"model": Script(many, "yes")}, "b": {"model": Script("<" * 20_000)}}
    given = [ptc.Case(f"{n} " + "&" * 2000, expect="yes", group=str(n)) for n in range(120)]
    bundle = ptc.compare(given, arms=arms, route="direct", tools=[get_stock])._repr_mimebundle_()
    assert len(bundle["text/html"].encode()) < 450_000 and len(bundle["text/plain"]) < 10_000
    assert "more cases in" in bundle["text/html"]


def test_a_study_with_no_trial_still_has_a_report(server):
    report = study(server, 2, budget=0)
    assert report.verdicts["local"].reason == "No case has finished in both direct and local."
    assert "0 of 4 trials finished" in report.to_html() and report.to_dataframe().empty


@pytest.mark.parametrize(
    ("place", "code", "named"),
    [
        (("cas 1", "local"), "unknown-case", "case 1"),
        ((1, "hosted"), "unknown-arm", "direct, local"),
        ((0, "local"), "no-trial", "1 case"),
    ],
)
def test_asking_for_a_run_that_is_not_there(server, place, code, named):
    server.fallback = "1001"
    with refused(code, named):
        study(server, 1).run(*place)


def test_arms_that_differ_only_in_a_shape_show_the_diff():
    def one(item: int) -> list[int]: ...
    def other(item: list[int]) -> list[str]: ...

    arms = {f.__name__: {"tools": [ptc.tool(f, name="get")]} for f in (one, other)}
    report = ptc.compare(["Hello"], arms=arms, route="direct", model=Script("Hi."))
    assert report.differences["other"][0].startswith("tool get: another input schema and output_schema")
    assert '- items.type: "integer"\n    + items.type: "string"' in repr(report)
    assert "+ properties.item.type: &#34;array&#34;" in report.to_html()


def test_an_edit_at_the_end_of_a_long_paragraph_is_shown():
    arms = {word: {"instructions": "Be thorough. " * 100 + f"Then be {word}."} for word in ("brief", "kind")}
    report = ptc.compare(["Hello"], arms=arms, route="direct", model=Script("Hi."))
    assert "- Then be brief.\n    + Then be kind." in repr(report)


def test_one_arm_has_a_score_and_no_verdict(server):
    serve(server, wrong={2})
    report = study(server, 2, arms=["local"])
    assert (report.score, report.verdicts, report.version, len(report.versions)) == (0.5, {}, None, 0)
    assert repr(report).startswith("local: 1 of 2 right.") and "lacks" in report.to_html()


def test_a_trial_opens_by_its_case_and_by_default_in_the_last_arm():
    cases = [ptc.Case("One?", expect="1"), ptc.Case("Two?", expect="2")]
    arms = {name: {"model": ptc.ScriptedModel(name)} for name in ("2", "1")}
    report = ptc.compare(cases, route="direct", arms=arms)
    run = report.run(report.failing[0])
    assert (run.record.setup.prompt, run.answer) == ("Two?", "1")
    with refused("unknown-case"):
        report.run(ptc.Case("Three?"))


def test_conversations_that_open_alike_are_told_apart_by_their_later_lines():
    cases = [ptc.Case("Hello.", "done", user=[f"Order {n}."]) for n in (7, 8)]
    report = ptc.evaluate(cases, model=Script("Which?", "Sorry."), route="direct")
    assert all("Hello. › Order 8." in view for view in (repr(report), report.to_markdown(), report.to_html()))


def test_with_repeats_a_case_shows_its_counts(server):
    answers = iter(["no", "yes", "yes", "yes"])
    server.fallback = lambda body: next(answers, "no")
    for instructions in ("Plain.", "Careful."):
        given = {"model": server.model(), "route": "direct", "repeats": 4, "instructions": instructions}
        report = ptc.evaluate([ptc.Case("Is it in?", "yes")], **given)
    assert 'v1: 3 of 4 right. "yes"' in repr(report) and 'v2: 0 of 4 right. "no"' in repr(report)
    for view in (repr(report), report.to_html(), report.to_markdown()):
        assert all(part in view for part in ("3 of 4", "0 of 4", "pass^4", "disagree on 100%"))
    assert report.to_html().count('class="ptc-run ') == 8


def edited(server, fixed, broken=0):
    faulty.serve(server, Plain=["shrug"] * fixed, Careful=["right"] * fixed + ["shrug"] * broken)
    return [faulty.evaluate(server, faulty.cases(fixed + broken), name) for name in ("Plain", "Careful")][1]


@pytest.mark.parametrize(("fixed", "word", "is_green"), [(6, "likely better", False), (8, "better", True)])
def test_a_headline_is_green_only_for_adopt(server, fixed, word, is_green):
    report = edited(server, fixed)
    assert f"against v1: {word}. " in repr(report) and "95% interval" in repr(report).splitlines()[0]
    banner = report._repr_mimebundle_()["text/html"].partition('class="ptc-reason"')[0]
    assert (PALETTE["green"] in banner) == is_green


def test_many_broken_cases_hide_no_fixed_one(server):
    report = edited(server, fixed=2, broken=45)
    assert report._repr_mimebundle_()["text/html"].count(">fixed<") == 2
    assert report.to_markdown().count("| fixed |") == 2


def test_a_hint_opens_its_own_reports_trial_after_another_was_evaluated(server):
    faulty.serve(server, Plain=["shrug"], Careful=[])
    html = faulty.evaluate(server, faulty.cases(1), "Plain", name="a")._repr_mimebundle_()["text/html"]
    faulty.evaluate(server, faulty.cases(1), "Careful", name="b")
    hint = unescape(re.search(r">import ptc_notebook as ptc; ([^<]*)\.inspect\(\)<", html)[1])
    assert eval(hint).answer == "I cannot tell."


def test_a_row_opens_both_conversations_whole():
    lines = [f"Line {n}." for n in range(1, 13)]
    arms = {name: {"model": Script(*(f"{name} reply {n}." for n in range(13)))} for name in ("old", "new")}
    report = ptc.compare([ptc.Case("Hello.", "new", user=lines)], arms=arms, route="direct")
    sides = report._repr_mimebundle_()["text/html"].split('class="ptc-side"')[1:]
    for name, side in zip(arms, sides, strict=True):
        assert all(line in side for line in lines) and all(f"{name} reply {n}." in side for n in range(13))


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        "a | b \\| c\n\n# Title\n- item",
        "[x](http://evil.test) www.evil.test @everyone #12",
        "``` `x` **bold** ~~gone~~ `",
        "`<b>` ` <i>",
    ],
)
def test_what_a_user_or_a_model_wrote_stays_text_in_markdown(text):
    arms = {
        f"a {text}": {"model": Script("right")},
        f"b {text}": {"model": Script(text), "instructions": text},
    }
    report = ptc.compare([ptc.Case(text, "right", name=text)], arms=arms, route="direct")
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report.to_markdown())
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(re.search("@|www|http|#1", token.content) for token in inline if token.type == "text")
    kinds = [block.tag for block in blocks if block.nesting == 1]
    assert (kinds.count("td"), kinds.count("h3"), kinds.count("h1")) == (4, 1, 0)
    assert " ".join(text.replace("\\|", "\\ |").split()) in [token.content for token in inline]


def test_changed_data_and_an_outage_stand_under_the_headline_in_every_view(server):
    shelves = {1: 1001, 2: 1002, 3: 1003}

    @ptc.tool(allowed_callers=["programmatic"])
    def get_stock(item: int) -> dict:
        if item not in shelves:
            raise ConnectionError("the warehouse is down")
        return {"units": shelves[item], "request_id": uuid.uuid4().hex}

    faulty.serve(server, Plain=[], Careful=[])
    given = {"tools": [get_stock], "model": server.model()}
    ptc.evaluate(faulty.cases(3), instructions="Plain", **given)
    shelves[1] = 7
    del shelves[2]
    report = ptc.evaluate(faulty.cases(3), instructions="Careful", **given)
    for view, end in (
        (repr(report), "Changed:"),
        (report.to_html(), "Changed:"),
        (report.to_markdown(), "differed"),
    ):
        head = " ".join(view.partition(end)[0].split())
        assert all(part in head for part in ("get_stock.units", "1001", "Missing, not wrong", "get_stock"))
    assert "missing case 2" in repr(report)


def test_a_check_shows_its_progress(server):
    checking = dataclasses.replace(grouped(server)._study, checking=(250, 1000))
    assert "250 of 1,000" in progress_line(checking) and "width:25.0%" in progress_html(checking)


def test_the_best_and_the_accepted_version_are_marked():
    def evaluate(answer):
        return ptc.evaluate([ptc.Case("Which?", "dock")], model=Script(answer), route="direct")

    evaluate("The hub.").accept()
    assert "This is the accepted version." in repr(evaluate("The hub."))
    evaluate("The dock.")
    versions = evaluate("The lamp.").versions
    assert (versions.accepted.number, versions.best.number) == (1, 2)
    assert (
        "v1 accepted" in repr(versions) and "v2 best" in repr(versions) and ">best<" in versions._repr_html_()
    )


def test_an_unclear_answer_is_counted_apart():
    given = [ptc.Case(f"Which is number {n}?", sku) for n, sku in enumerate(["dock", "lamp", "hub", "cable"])]
    report = ptc.evaluate(given, model=Script("We sell dock, lamp, hub and cable."), route="direct")
    assert (report.score, report.failing, report.reasons) == (None, [], [])
    assert "4 unclear answers" in repr(report).splitlines()[0] and "unclear case 1" in repr(report)


def test_a_paused_trial_is_explained_and_never_offered_for_resuming():
    pay, _ = payer(needs_approval=True)
    model = Script(Script.calls(("pay", {"order": "7"})), "Paid.")
    report = ptc.evaluate(
        [ptc.Case("Pay.", "paid")], tools=[pay], model=model, route="direct", allow_writes=True
    )
    assert [(reason.code, "pay" in reason.cause) for reason in report.reasons] == [("paused", True)]
    assert "resume(" not in report.to_html() + report._repr_mimebundle_()["text/html"]


def test_a_closed_row_says_that_its_data_changed_or_that_it_is_unchecked(world):
    def summaries(report):
        return re.findall(r"<summary.*?</summary>", report._repr_mimebundle_()["text/html"], re.DOTALL)

    options = {"cases": world.cases(2), "route": "direct"}
    world.evaluate(**options)
    world.units[2] = 7
    report = world.evaluate("B", **options)
    [row] = [row for row in summaries(report) if "(data changed)" in row]
    assert "case 2" in row and "data has changed" in report.reasons[0].edit

    options |= {"name": "writes", "tools": [world.tool(writes=True)], "allow_writes": True}
    world.evaluate(**options)
    assert sum("(unchecked)" in row for row in summaries(world.evaluate("B", **options))) == 2
