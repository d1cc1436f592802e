import asyncio
import re
from pathlib import Path

import pytest

import ptc_notebook as ptc
from ptc_notebook.analysis.findings import findings_of
from ptc_notebook.record.state import Record
from tests.analysis import shop


def programs(name):
    blocks = (Path(__file__).parent / "programs" / name).read_text("utf-8").split("\n// # ")[1:]
    return [pytest.param(block.partition("\n")[2], id=block.partition("\n")[0]) for block in blocks]


def found(run):
    return [(finding.code, finding.line) for finding in run.findings()]


@pytest.mark.parametrize("code", programs("faulty.js"))
def test_each_fault_is_found_on_its_line_and_nothing_else_is(code):
    lines = enumerate(code.split("\n"), 1)
    expected = [(kind, number) for number, line in lines for kind in re.findall(r"// ! (\S+)", line)]
    assert expected
    assert found(shop.execute(re.sub(r" // ! .*", "", code))) == expected


@pytest.mark.parametrize("code", programs("sound.js"))
def test_a_sound_program_raises_nothing(code):
    run = shop.execute(code)
    findings = run.findings()
    assert (run.status, findings, findings.skipped) == ("completed", [], [])


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("const s = await tools.stock({sku: 'dock'}); text(s.units)", "`s.available_units`"),
        ("const { sku, qty } = await tools.stock({sku: 'dock'}); text([sku, qty])", "`available_units`?"),
        ("const r = await tools.list_skus({}); text(r.length)", "`r.skus.length`"),
        ("const [row] = await tools.rows({}); text(row.width)", "`row.size.width`"),
        ("const r = await tools.raw({}); text(r.total_units)", "`JSON.parse(r).total_units`"),
        ("text({tags: new Set([1, 2])})", "a Set in `tags`. JSON writes that as `{}`, and loses its 2 items"),
        ("text([new RangeError('late')])", "loses its message, `RangeError: late`"),
        ("text(0 + (await tools.invoices({}))[0].amount)", '`0 + "1.50"`, which joins them into `"01.50"`'),
        ("const n = tools.total({}); text(n)", "`n = await tools.total({})`"),
        ("text(await tools.list_skus({}).skus)", "`const result = await tools.list_skus({});`"),
        ("const all = ['dock']; text(all.map(async (s) => s))", "`await Promise.all(all.map(...))`"),
        (
            "for (const sku of ['lamp', 'dock', 'stand', 'mouse']) text(await tools.stock({sku}))",
            "4 requests",
        ),
    ],
)
def test_a_message_gives_the_fix(code, fix):
    (finding,) = shop.execute(code).findings()
    assert fix in finding.message


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_lines_count_from_the_code_as_given(ending):
    code = ending.join(["```js", "const s = await tools.stock({sku: 'dock'});", "text(s.units);", "```"])
    assert found(shop.execute(code)) == [("absent-field", 3), ("not-portable", 1)]


def test_a_paused_program_is_checked_before_anyone_approves_it():
    @ptc.tool(allowed_callers=["programmatic"], needs_approval=True)
    def order(units: int = 1):
        return "ordered"

    code = "const s = await tools.stock({sku: 'dock'});\ntext(await tools.order({units: s.units}));"
    run = ptc.execute(code, tools=[*shop.tools(), order])
    assert (run.status, found(run)) == ("paused", [("absent-field", 2)])


def test_each_finding_names_its_program():
    script = ptc.ScriptedModel
    model = script(script.program("await tools.total({})"), script.program("text(tools.total({}))"), "Done.")
    findings = ptc.run("Go.", tools=shop.tools(), model=model).findings()
    assert [(f.program, f.code) for f in findings] == [(0, "no-output"), (1, "missing-await")]


def test_a_program_is_checked_while_its_run_goes_on():
    whole = shop.scripted("text((await tools.stock({sku: 'dock'})).units)").record
    end = [event.kind for event in whole.events].index("program_finished")
    record = Record(whole.setup, whole.events[: end + 1])
    (finding,) = asyncio.run(findings_of(record, record.programs[0], None))
    assert (record.status, finding.code) == ("running", "absent-field")


def test_analysis_runs_no_tool_and_leaves_the_run_as_it_was(tmp_path):
    made = []
    run = ptc.execute(
        "text((await tools.add({})).m)",
        tools=[ptc.tool(lambda: made.append(1) or {"n": 1}, name="add", allowed_callers=["programmatic"])],
    )
    run.save(tmp_path / "before.json")
    for analyse in (run.findings, run.evidence, run.rehearse, run.to_html, run.replay):
        analyse()
    run.save(tmp_path / "after.json")
    assert made == [1]
    assert (tmp_path / "before.json").read_bytes() == (tmp_path / "after.json").read_bytes()
    assert found(ptc.load(tmp_path / "after.json")) == [("absent-field", 1)]


def test_a_program_that_reached_a_limit_is_not_run_again_and_that_is_said():
    findings = shop.execute("for (;;);", limits=ptc.Limits(cpu_seconds=0.1)).findings()
    assert findings == []
    assert "limit" in repr(findings)


def test_a_program_that_breaks_the_built_ins_cannot_break_the_analysis():
    code = "Array.prototype.map = () => ['absent', 1]; Set.prototype.has = null;"
    run = shop.execute(code + "text((await tools.stock({sku: 'dock'})).units)")
    assert run.output == "undefined"
    assert "not checked" in repr(run.findings())


def test_a_lost_value_is_still_emitted_as_json_gives_it():
    run = shop.execute("text(new Set([1])); text({a: new Map([[1, 2]]), b: [new Error('x')]})")
    assert run.output == '{}\n{"a":{},"b":[{}]}'
    assert found(run) == [("lost-value", 1)] * 3


def test_a_finding_names_its_tool():
    run = shop.execute("text((await tools.stock({sku: 'dock'})).units);\ntext(tools.total({}))")
    assert {(f.code, f.tool) for f in run.findings()} == {
        ("absent-field", "stock"),
        ("missing-await", "total"),
    }


@pytest.mark.parametrize("caller", ["programmatic", "direct"])
def test_a_result_that_does_not_fit_a_describing_schema_is_a_finding(caller):
    def count(n: int):
        return {"n": n or None}

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tool = ptc.tool(count, returns=schema, allowed_callers=["direct", "programmatic"])
    script = ptc.ScriptedModel

    def findings(n):
        program = script.program(f"// Count\ntext(await tools.count({{n: {n}}}))")
        model = script(script.calls(("count", {"n": n})) if caller == "direct" else program, "Done.")
        return ptc.run("Count.", tools=[tool], model=model).findings()

    (finding,) = findings(0)
    assert (finding.code, finding.tool) == ("schema-mismatch", "count")
    assert finding.line == (None if caller == "direct" else 2)
    assert "result.n: None is not of type 'integer'" in finding.message
    assert findings(1) == []


@pytest.mark.parametrize(
    ("fields", "advice"),
    [(["sku", "on_hand"], " Did you mean `stock.on_hand`?"), (["sku", "on_hand", "shelf"], "`shelf`.")],
)
def test_a_field_is_suggested_only_if_it_could_be_the_one(fields, advice):
    def look_up(sku: str) -> dict:
        return dict.fromkeys(fields, sku)

    run = ptc.execute(
        "const stock = await tools.look_up({ sku: 'lamp' }); text(stock.units);", tools=[look_up]
    )
    assert run.findings()[0].message.endswith(advice)
