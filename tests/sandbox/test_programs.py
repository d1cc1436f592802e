import json
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.support.shared import shared
from tests.support.shop import stock


def first(n: int = 3) -> list[int]:
    return list(range(n))


def raw() -> str:
    return '{"n":2}'


def execute(code, **options):
    return ptc.execute(code, tools=[stock, first, raw], **options)


def test_every_shared_program_gives_its_output():
    cases = json.loads(shared("programs.json").read_text("utf-8"))["cases"]
    assert cases
    for case in cases:
        run = execute(case["code"])
        assert (run.output, run.error and run.error.kind) == (case["output"], case.get("error")), case["name"]
        if "line" in case:
            assert run.error.line == case["line"], case["name"]
        if "calls" in case:
            assert len(run.calls) == case["calls"], case["name"]


@pytest.mark.parametrize(
    ("code", "kind", "line", "hint"),
    [
        ("", "syntax", 1, "empty"),
        ("text(1);\nlet n: number = 1;", "syntax", 2, "TypeScript"),
        ("declare const tools: {};", "syntax", 1, "TypeScript"),
        ("import fs from 'fs';", "syntax", 1, "no modules"),
        ("if (true) {\n  text(1);\n", "syntax", 2, "not closed"),
        ("[1].filter(n => await tools.first({n}));", "syntax", 1, "not async"),
        ("const n = 1;\nn = 2;", "exception", 2, "`let`"),
        ("undeclared = 1;", "exception", 1, "Declare"),
        ("require('fs');", "exception", 1, "no Node"),
        ("\n\nawait stock({sku: 'dock'});", "exception", 3, "await tools.stock("),
        ("await tools.first().map(String);", "exception", 1, "Store it first"),
        ("await tools.stok({});", "exception", 1, "stock"),
        ("JSON.parse(await tools.stock({sku: 'dock'}));", "exception", 1, "already parsed"),
        ("text(1);\nthrow 'no';", "exception", 2, "no"),
        ("```js\ntext(1);\nnull.x;\n```", "exception", 3, "null"),
        ("text(1);\r\nnull.x;\r\n", "exception", 2, "null"),
        ("(async () => {\n  await tools.first();\n  null.x;\n})();", "exception", 3, "null"),
        ("[1].forEach(async () => {\n  await tools.first();\n  null.x;\n});", "exception", 3, "null"),
    ],
)
def test_a_failure_gives_its_line_and_the_likely_fix(code, kind, line, hint):
    run = execute(code)
    assert (run.status, run.error.kind, run.error.line) == ("failed", kind, line)
    assert hint in run.error.message


def test_a_failure_keeps_calls_and_earlier_output():
    run = execute("text(await tools.first());\nthrow new Error('late')")
    assert (run.output, [call.status for call in run.calls]) == ("[0,1,2]", ["ok"])
    assert run.programs[0].status == "incomplete"


def test_each_call_knows_its_line():
    run = execute("await tools.first();\n\nawait Promise.all([{}, {n: 1}].map(tools.first));")
    assert [call.line for call in run.calls] == [1, 3, 3]


LINES = {
    "one line for each tool": ("\nawait tools.first();\nawait tools.raw();", [2, 3]),
    "two lines for one tool": ("await tools.raw();\nawait tools.first();\nawait tools.raw();", [1, 2, 3]),
    "in a helper": ("const get = () =>\n  tools.raw();\nawait get();\nawait get();", [2, 2]),
    "arguments below": ("await tools.first(\n{n: (await tools.raw()).length});", [2, 1]),
    "also by another name": ("await tools.raw();\nconst { raw } = tools;\nawait raw();", [1, 3]),
    "also by its key": ("await tools.raw();\nawait tools['raw']();", [1, 2]),
    "also split over lines": ("await tools.raw();\nawait tools\n  .raw();", [1, 3]),
    "named in a comment": ("// tools.raw() is next\nawait tools.raw();", [2]),
    "named only in a string": ("'tools.raw()';\nconst get = tools.raw;\nawait get();", [3]),
    "Windows line ends": ("\r\n\r\nawait tools.raw();", [3]),
    "other line ends": ("\r\u2028\u2029await tools.raw();", [4]),
}


@pytest.mark.parametrize(("code", "lines"), LINES.values(), ids=LINES)
@pytest.mark.parametrize("ending", ["", "\ntools;"], ids=["as written", "by stack trace"])
def test_a_line_read_from_the_text_is_the_one_that_v8_gives(code, lines, ending):
    assert [call.line for call in execute(code + ending).calls] == lines


def test_nothing_lasts_between_programs():
    execute("globalThis.kept = 1; Array.prototype.kept = 1")
    assert execute("text(typeof kept + typeof [].kept)").output == "undefinedundefined"


def test_a_direct_only_tool_is_refused_as_that():
    run = ptc.execute("await tools.first()", tools=[stock, ptc.tool(first)])
    assert "direct-only" in run.error.message and "--callers both" in run.error.message
    assert run.calls == []


def test_an_odd_name_answers_in_both_spellings():
    tool = ptc.tool(raw, name="read-raw.v2", allowed_callers=["programmatic"])
    run = ptc.execute("text(await tools.read_raw_v2()); text(await tools['read-raw.v2']())", tools=[tool])
    assert run.output == '{"n":2}\n{"n":2}'


def test_half_a_surrogate_pair_becomes_a_replacement_character():
    def echo(value: str) -> str:
        return value

    run = ptc.execute("text('😀'[0]); text(await tools.echo({value: 'a' + '😀'[1]}))", tools=[echo])
    assert run.output == "\ufffd\na\ufffd"


def test_console_and_outstanding_calls_are_accepted():
    run = execute("tools.first().then(list => console.log('got', list)); text('top')")
    assert (run.status, run.output) == ("completed", "top\ngot [0,1,2]")


def test_arguments_and_results_are_as_they_were_at_the_call():
    kept = {"items": [1]}

    def look(tags: list[str]) -> dict:
        tags.append("changed")
        return kept

    run = ptc.execute(
        "const tags = ['a']; const p = tools.look({tags}); tags.push('b'); await p", tools=[look]
    )
    kept["items"].append(2)
    run.calls[0].result["items"].append(3)
    assert (run.calls[0].arguments, run.calls[0].result) == ({"tags": ["a"]}, {"items": [1]})


LATER = "await tools.raw(); await tools.raw();"
FAILING = "async (n) => {\n  await tools.first({ n });\n  throw new Error('lost');\n}"


@pytest.mark.parametrize(
    "code",
    [
        f"[1, 2].map({FAILING});\ntext('done');",
        f"const kept = [1, 2].filter({FAILING});\ntext('done');",
        f"const work = {FAILING};\nconst all = Array.from([1], (n) => work(n));\ntext('done');",
        f"const work = {FAILING};\n[1].forEach((n) => work(n));\ntext('done');",
        f"const work = {FAILING}\nfor (const n of [1, 2]) work(n)\ntext('done')",
        f"const work = {FAILING};\nconst unused = work(1);\ntext('done');",
        f"const work = {FAILING};\nconst jobs = [];\nfor (const n of [1]) jobs.push(work(n));\ntext('done');",
        f"const work = {FAILING};\nif (tools) void work(1);\ntext('done');",
        f"const shop = {{ work: {FAILING} }};\nshop.work(1);\ntext('done');",
        "const shop = { async work() {\n\nthrow new Error('lost') } }, held = [shop?.work()]; text('done');",
        f"const job = ({FAILING})(1);\ntext('done');",
        f"({FAILING})(1);\ntext('done');",
        f"Promise.all([1].map({FAILING}));\ntext('done');",
        f"tools.first().then(() => 1).then({FAILING});\ntext('done');",
    ],
)
def test_an_error_that_nothing_awaits_fails_the_program_at_its_line(code):
    run = execute(code)
    assert (run.status, run.error.kind, run.error.line, run.output) == ("failed", "exception", 3, "done")
    assert "Error: lost" in run.error.message
    assert run.replay().error == run.error


@pytest.mark.parametrize(
    "code",
    [
        f"const all = [1, 2].map({FAILING});\n{LATER} await Promise.allSettled(all);",
        f"const [one] = [1].map({FAILING});\n{LATER} try {{ await one }} catch {{}}",
        f"await Promise.all([1, 2].map({FAILING})).finally(() => 1).catch(() => 1);",
        f"const work = {FAILING};\nwork(1).catch(() => 1);",
        f"const all = [1].map({FAILING});\ntry {{ await (async () => all[0])() }} catch {{}}",
        f"const work = {FAILING};\nconst job = work(1);\n{LATER} await job.catch(() => 1);",
        f"const work = {FAILING};\nawait Promise.allSettled([work(1), (async () => work(2))()]);",
        "class Shop { n = 1; async work() { return this.n } }\nconst shop = new Shop(), job = shop.work();\n"
        "if (await job + await shop.work() !== 2 || (() => void shop.work())() !== undefined) throw 1;",
        f"await Promise.any([...[1].map({FAILING}), tools.raw()]);",
        "async function work() {}\nconst held = { work() {} };\nif (`;work()` !== ';wo' + 'rk()') throw 1;",
    ],
)
def test_an_error_that_is_handled_however_late_fails_nothing(code):
    run = execute(f"{code}\ntext('done');")
    assert (run.error, run.output) == (None, "done")


def test_a_program_that_an_earlier_release_let_pass_replays_as_it_ran():
    run = ptc.load(Path(__file__).with_name("saved") / "2/unawaited.json")
    again = run.replay()
    assert (run.status, again.status, again.output) == ("completed", "completed", run.output)


@pytest.mark.parametrize(
    "reading", ["Temporal.Now.instant().epochMilliseconds", "globalThis['Tempo' + 'ral'].Now.plainTimeISO()"]
)
def test_temporal_reads_the_recorded_clock(reading):
    run = execute(f"text(String({reading}))")
    assert run.status == "completed" and run.record.programs[0].clock
    assert run.replay().output == run.output
