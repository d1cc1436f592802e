"""Each hint that a view prints, and each cell that it writes, is run as it stands, after other runs."""

import html
import re

import pytest

from ptc_notebook.api import launch
from ptc_notebook.views import hints
from tests.forecast.test_view import saved_log
from tests.support.server import error, run_program
from tests.views.test_inspector import ask

TOOL = "%%ptc_tool --callers programmatic\ndef double(n: int): return 2 * n"
PAY = """\
%%ptc_tool --callers programmatic
@ptc.tool(needs_approval=True)
def pay(cents: int): paid.append(cents)

@ptc.tool(writes=True)
def send(cents: int):
    paid.append(cents)
    if stops:
        raise stops.pop()"""
SET_UP = """\
paid, stops = [], []
def script(name): return Script(Script.program("text(await tools.double({ n: 4 }))"), f"It is {name}.")
%config PTC.model = script("mine")"""
MANY = "await Promise.all(Array.from({ length: 130 }, (_, n) => tools.double({ n }))); text('many')"


@pytest.fixture
def shop(notebook):
    for cell in (SET_UP, TOOL, PAY):
        notebook.run(cell)
    return notebook


def hints_in(cell):
    """List the hints of a cell's views, and fail on code that names a variable in place of an id."""
    page = "".join(shown.get("text/html", "") for shown in cell.displayed)
    found = [html.unescape(code) for code in re.findall(r"<code[^>]*>([^<]+)</code>", page)]
    assert not [code for code in found if re.match(r"(_\w+|run|report|forecast)\.|resume\(", code)]
    return list(dict.fromkeys(code for code in found if code.startswith(("%ptc_", hints.IMPORT))))


def run_js(code, in_magic, keep=True):
    if in_magic:
        return f"%%ptc_js -o run {'' if keep else '--no-keep'}\n{code}"
    return f"""\
try:
    run = ptc.execute({code!r}, tools=[double, pay, send], keep={keep})
except KeyboardInterrupt as stop:
    run = stop.run
display(run)"""


def paste(notebook, hint):
    """Run a hint in a notebook that never imported ptc, and return the text of what it gave."""
    notebook.shell.user_ns.pop("ptc", None)
    first, _, last = hint.rpartition("; ")
    cell = notebook.attempt(f"{first}\nprint(repr({last}))" if first else hint)
    notebook.run("import ptc_notebook as ptc")
    assert cell.error is None or cell.error.code == "run-paused", cell.printed
    return cell.printed + "".join(shown.get("text/plain", "") for shown in cell.displayed)


def restart(notebook):
    """Forget all that a kernel holds. The tools are then defined again."""
    hints._shown.clear()
    launch.sent_settings.clear()
    notebook.shell.meta.pop("ptc_notebook")
    for cell in ("%reload_ext ptc_notebook\nrun = report = None", TOOL, PAY):
        notebook.run(cell)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("in_magic", [True, False])
def test_a_runs_hint_opens_it_after_its_variable_holds_another(shop, in_magic, keep):
    (hint,) = hints_in(shop.run(run_js(MANY, in_magic, keep)))
    assert hint.startswith("%") is in_magic
    assert shop["run.id"] in hint
    shop.run(run_js("text('later')", in_magic, keep))
    assert "130 calls" in paste(shop, hint)
    if keep:
        restart(shop)
        assert "130 calls" in paste(shop, hint)


@pytest.mark.parametrize(("position", "paid"), [(0, [5]), (1, [])])
@pytest.mark.parametrize(
    "how", ["magic", "magic, after a restart", "python", "python, after a restart", "python, not kept"]
)
def test_the_hints_of_a_paused_run_decide_on_it_and_no_other(shop, how, position, paid):
    cells = [
        run_js(f"await tools.pay({{ cents: {n} }}); text(1)", "magic" in how, "not" not in how)
        for n in (5, 7)
    ]
    found = hints_in(shop.attempt(cells[0]))
    shop.attempt(cells[1])
    if "restart" in how:
        restart(shop)
    assert len(found) == 2
    assert paste(shop, found[position]).startswith("completed")
    assert shop["paid"] == paid


@pytest.mark.parametrize(("position", "paid"), [(0, [1, 2]), (1, [1, 2, 2])])
@pytest.mark.parametrize("in_magic", [True, False])
def test_following_the_hints_of_a_stopped_run_repeats_a_write_only_if_asked(shop, in_magic, position, paid):
    shop.run("def stop_next(n): stops.extend([KeyboardInterrupt()] * (n == 1))")
    shop.run("%%ptc_tool --callers programmatic\ndef double(n: int): stop_next(n)")
    code = "for (const n of [1, 2]) { await tools.send({ cents: n }); await tools.double({ n }); } text(1)"
    (resume,) = hints_in(shop.attempt(run_js(code, in_magic)))
    paused = shop.attempt(resume if in_magic else resume.replace("; ", "; display(") + ")")
    assert shop["paid"] == [1, 2]
    assert paste(shop, hints_in(paused)[position]).startswith("completed")
    assert shop["paid"] == paid


def test_the_hint_of_a_failed_request_sends_it_again(shop, server):
    server.will(error(400, "Not today."), "Now it works.")
    shop.run(f"%config PTC.model = ptc.OpenAIModel('m', base_url={server.url!r}, api_key='unused')")
    (hint,) = hints_in(shop.attempt("%%ptc_run\nHello."))
    shop.run("%%ptc_js\ntext('later')")
    assert "Answer: Now it works." in paste(shop, hint)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("in_magic", [True, False])
def test_a_reports_hints_open_its_own_trials_after_another_report(shop, in_magic, keep):
    def evaluate(name):
        shop.run(f"model, cases = script({name!r}), [ptc.Case('Case `{name}`', 'never')]")
        if in_magic:
            return shop.run(
                f"%ptc_eval {name} --cases cases --model model --tools double" + " --no-keep" * (not keep)
            )
        return shop.run(
            f"report = ptc.evaluate(cases, name={name!r}, model=model, tools=[double], keep={keep})\n"
            "display(report)"
        )

    found = hints_in(evaluate("first"))
    evaluate("second")
    if keep:
        restart(shop)
    opened = [paste(shop, hint) for hint in found]
    assert any("It is first." in text for text in opened)
    assert not any("second" in text for text in opened)


@pytest.mark.parametrize("cell", ["%ptc_history --limit 2", "display(ptc.history(2))"])
def test_the_hints_of_the_history_open_each_run_and_the_whole_list(shop, cell):
    for number in range(3):
        shop.run(f"%%ptc_js\ntext('run {number}')")
    found = hints_in(shop.run(cell))
    shop.run("%%ptc_js\ntext('later')")
    newest, older, everything = (paste(shop, hint) for hint in found)
    assert ("Output: run 2" in newest, "Output: run 1" in older, "run 1" in everything) == (True, True, True)


def test_the_cell_that_a_forecast_offers_finds_its_own_log(shop, tmp_path):
    saved_log(tmp_path / "log.json")
    shop.run("logs = ptc.interop.import_runs('log.json')")
    cell = shop.run("%ptc_forecast logs -o forecast")
    assert all(paste(shop, hint) for hint in hints_in(cell))
    opening = re.search(
        r"forecast = (.*)", html.unescape(re.sub("<[^>]+>", "", cell.displayed[0]["text/html"]))
    )
    requests = shop["forecast.requests"]
    shop.run("logs = forecast = None")
    assert shop[f"({opening[1]}).requests"] == requests > 0


def test_the_id_of_a_run_that_was_erased_opens_nothing(shop):
    shop.run("%%ptc_js -o run\ntext('private')")
    shop.run(f"%ptc_history --forget {shop['run.id']}")
    assert "private" not in shop.attempt(f"%ptc_inspect {shop['run.id']}").text


@pytest.mark.parametrize("flags", ["", "--no-keep"])
def test_the_cell_that_edit_writes_names_its_run_and_its_result(shop, flags):
    shop.run(f"%%ptc_js {flags}\ntext(await tools.double({{ n: 4 }}))")
    shop.run("edited = 'mine'")
    shop.run("%ptc_edit")
    cell = shop.shell.rl_next_input
    shop.run("%%ptc_js\ntext('later')")
    shop.run(cell)
    assert shop["edited, edited2.output"] == ("mine", "8")


@pytest.mark.parametrize("literal", ["`'''\"\"\"\\\\`", "'\\n>>> %\\''"])
def test_the_cell_made_of_an_edit_keeps_the_program_and_the_edited_results(shop, literal):
    shop.run("%%ptc_js -o first\ntext(await tools.double({ n: 4 }))")
    code = f"const got = await tools.double({{ n: 4 }});\n  \nconst odd = 7\n% 2;\ntext([got, {literal}]);"
    shop.run(ask(shop["first.inspect()"], "cell", program=0, code=code, results={"1": '{"a": null}'}))
    assert shop["edited.output"].startswith('[{"a":null},')
    assert shop["edited.programs[0].code"].split() == code.split()


def test_ids_and_the_notice_of_the_store_are_in_the_html_alone(notebook, ptc_home):
    (shown,) = notebook.run("%%ptc_js -o first\ntext(1)").displayed
    for part in (notebook["first.id"], str(ptc_home)):
        assert part in shown["text/html"]
        assert part not in shown["text/plain"]
    assert str(ptc_home) not in notebook.run("%%ptc_js\ntext(1)").displayed[0]["text/html"]


def test_a_cell_run_again_after_it_wrote_holds_its_writes_and_its_first_hint_skips_them(shop):
    cell = "%%ptc_js\nawait Promise.all([1, 2].map((cents) => tools.send({ cents })));\n"
    cell += "await tools.pay({ cents: 3 }); text(1)"
    shop.attempt(cell, cell_id="refunds")
    again = shop.attempt(cell, cell_id="refunds")
    assert again.text.count("would repeat a write") == 2
    assert "2 kept runs" in paste(shop, next(hint for hint in hints_in(again) if "history" in hint))
    assert 'pay({"cents":3})' in paste(shop, hints_in(again)[0])
    assert shop["paid"] == [1, 2]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_python_hint_names_what_a_resume_needs_after_a_restart(shop, server, is_loaded):
    server.will(run_program("text(await tools.pay({ cents: 5 }))"), "Paid.")
    cell = f"""\
def note(text: str): return text
def person(messages): return None
many = [pay, send.with_options(name="post")]
settings = {{"temperature": 0, "extra_headers": {{"x-team": "stock"}}}}
model = ptc.OpenAIModel("m", base_url={server.url!r}, api_key="unused")"""
    shop.run(cell)
    shown = shop.run(
        "display(ptc.run('Pay.', tools=[note, double, *many], model=model, user=person, keep=True, "
        f"settings={None if is_loaded else 'settings'}))"
    )
    history = hints_in(shop.run("display(ptc.history())"))
    restart(shop)
    shop.run(cell)
    if is_loaded:
        shown = shop.run(history[0].replace("; ", "; display(") + ")")
    assert "Paid." in paste(shop, hints_in(shown)[0])
    assert shop["paid"] == [5]


def test_a_python_hint_never_puts_a_tool_in_place_of_its_guarded_copy(shop):
    guarded = "pay.with_options(tool_output_guardrails=[print])"
    cell = shop.run(f"display(ptc.execute('await tools.pay({{ cents: 5 }})', tools=[{guarded}], keep=True))")
    assert hints_in(cell)[0].endswith(".resume(True)")
    assert "after a restart, add" in cell.displayed[0]["text/html"]


@pytest.mark.parametrize(
    "tool",
    [
        "ptc.tool(till.take, name='pay', needs_approval=always, allowed_callers=['programmatic'])",
        "pay.with_options(timeout=5, tool_input_guardrails=[always])",
        "stall.pay",
        "*stall.TOOLS, till.count",
    ],
)
def test_a_python_hint_makes_again_the_tools_that_no_variable_holds(shop, tool):
    cell = """\
import types
def always(call): return True
class Till:
    def take(self, cents: int): paid.append(cents)
    def count(self): return 0
till, stall = Till(), types.ModuleType("stall")
stall.pay = pay.with_options(needs_approval=lambda call: True)
stall.TOOLS = [stall.pay.with_options()]"""
    shop.run(cell)
    shown = shop.run(f"display(ptc.execute('await tools.pay({{ cents: 5 }})', tools=[{tool}], keep=True))")
    assert "after a restart" not in shown.displayed[0]["text/html"]
    restart(shop)
    shop.run(cell)
    assert paste(shop, hints_in(shown)[0]).startswith("completed")
    assert shop["paid"] == [5]


def test_the_hint_of_a_finding_names_its_run(shop):
    shop.run("from tests.analysis.test_hosted_runs import imported")
    cell = shop.run("display(imported(\"text((await tools.stock({sku: 'dock'})).sku)\", 'other').findings())")
    assert "run.diff" not in cell.text
    assert "other" in paste(shop, hints_in(cell)[0])


def test_a_cell_that_failed_after_it_wrote_holds_that_write_once_it_is_mended(shop):
    cell = "%%ptc_js\nawait tools.double({ n: 1 }); await tools.send({ cents: 1 }); text(boom)"
    shop.attempt(cell, cell_id="sending")
    mended = shop.attempt(cell.replace("boom", "1"), cell_id="sending")
    assert [call.status for call in mended.error.run.calls] == ["ok", "pending"]
    assert paste(shop, next(hint for hint in hints_in(mended) if "--reject" in hint)).startswith("completed")
    assert shop["paid"] == [1]


def test_a_magic_resumes_with_the_settings_that_its_refusal_asks_for(shop, server):
    server.will(run_program("text(await tools.pay({ cents: 5 }))"), "Paid.")
    shop.run(f"model = ptc.OpenAIModel('m', base_url={server.url!r}, api_key='unused')")
    shop.run("sent = {'extra_headers': {'x-team': 'stock'}}")
    line = shop["ptc.run('Pay.', tools=[pay], model=model, settings=sent, keep=True).id"]
    restart(shop)
    line = f"%ptc_resume {line} --model model --approve"
    assert shop.attempt(line).error.code == "settings-not-saved"
    assert "Paid." in shop.run(f"{line} --settings sent").text
    assert server.headers[-1]["x-team"] == "stock"
