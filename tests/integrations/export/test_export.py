import json
import runpy
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

import ptc_notebook as ptc
from ptc_notebook.interop import export, import_run
from tests.magics.conftest import notebook as notebook
from tests.support.errors import refused
from tests.support.shop import payer, scripted, stock

AWKWARD = 'Say """ or \'\'\' and\r\n{x} \\ */ ``` \u2028 é \x00"'
BROKEN = 'const s = await tools.stock({sku: "dock"});\ntext(`${s.units} left`);'
FIXED = BROKEN.replace("s.units", "s.available_units")


def imported(code):
    return import_run(ptc.run("Docks?", tools=[stock], model=scripted(code), route="hosted").record.items)


def pytest_on(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-rfE", "-p", "no:cacheprovider", str(folder)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def executed(text, folder):
    book = nbformat.reads(text, as_version=4)
    nbformat.validate(book)
    NotebookClient(book, timeout=300, resources={"metadata": {"path": folder}}).execute()
    shown = (output.get("data", {}) for cell in book.cells for output in cell.get("outputs", ()))
    return [data["text/plain"] for data in shown if "text/plain" in data]


def test_exported_tests_pass_and_fail_when_the_program_changes(tmp_path):
    def echo(text: str):
        return text

    chancy = (
        f'text(await tools.echo({{text: {json.dumps(AWKWARD)}}})); text([Math.random(), Date.now()]) // """"'
    )
    run = imported(FIXED)
    export(run, path=tmp_path / "test_imported.py")
    export(ptc.execute(chancy, tools=[echo]), path=tmp_path / "test_awkward.py")
    overridden = run.replay(
        "text(await tools.stock({sku: 'dock'}))", overrides={run.calls[0].id: {"error": "down"}}
    )
    export(overridden, path=tmp_path / "test_overridden.py")
    fixed = export(imported(BROKEN).replay(FIXED), path=tmp_path / "test_fixed.py")
    assert 'EXPECTED_OUTPUT = "22 left"' in fixed
    (tmp_path / "test_broken_again.py").write_text(fixed.replace(FIXED, BROKEN))
    (tmp_path / "test_made_up.py").write_text(fixed.replace(FIXED, "text('22 left')"))
    report = pytest_on(tmp_path)
    assert "2 failed, 10 passed" in report, report
    assert "FAILED test_broken_again.py::test_the_program_gives_the_expected_output" in report
    assert "FAILED test_made_up.py::test_the_program_makes_the_expected_calls" in report
    assert runpy.run_path(tmp_path / "test_awkward.py")["PROGRAM"] == chancy


def test_a_secret_in_a_result_is_left_out_and_the_test_still_passes(tmp_path):
    def log_in():
        return {"access_token": "opaquevalue", "page_token": "p2"}

    def fetch(given: str):
        return 7

    code = "const s = await tools.log_in(); text([s.page_token, await tools.fetch({given: s.access_token})])"
    with pytest.warns(UserWarning, match="REDACTED in the place of 1 secret"):
        text = export(ptc.execute(code, tools=[log_in, fetch]), path=tmp_path / "test_secret.py")
    assert "opaquevalue" not in text and '"p2",7' in text
    assert "2 passed" in pytest_on(tmp_path)


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: [stock], "needs-run"),
        (lambda: ptc.execute("null.x"), "test-would-fail"),
        (lambda: import_run([{"role": "assistant", "content": "Hi"}]), "no-program"),
        (
            lambda: import_run(
                [
                    {"type": "program", "call_id": "p", "code": "text(1)"},
                    {"type": "program_output", "call_id": "p", "result": "2"},
                ]
            ),
            "replay-differs",
        ),
    ],
)
def test_a_test_that_could_not_pass_is_not_written(make, code):
    with refused(code):
        export(make(), "pytest")


def test_an_exported_notebook_runs_and_makes_no_write(notebook, tmp_path):
    notebook.run("import pathlib\nfrom pydantic import BaseModel\nclass Paid(BaseModel):\n    order: str")
    notebook.run(
        "%%ptc_tool --writes --callers both\n"
        f"@ptc.tool(description={AWKWARD!r})\n"
        "def pay(order: str) -> Paid:\n    pathlib.Path('paid').touch()\n    return Paid(order=order)\n"
        "@ptc.custom_tool(namespace='words', format={'type': 'text'})\ndef shout(text): return text.upper()"
    )
    notebook.run(
        "programs = map(Script.program, ['null.x', 'text(await tools.pay({order: `A`}))'])\n"
        "model = Script(*programs, 'Paid.')"
    )
    notebook.run("%%ptc_run --model model\nPay ``` A.")
    notebook.run("%ptc_export run.ipynb")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    run, *_, replay, tools = executed((tmp_path / "run.ipynb").read_text("utf-8"), elsewhere)
    assert "Answer: Paid." in run and 'Output: {"order":"A"}' in replay
    assert "pay" in tools and "words__shout" in tools
    assert list(elsewhere.iterdir()) == []


def test_an_imported_run_exports_as_a_notebook(tmp_path):
    run, replay = executed(export(imported(FIXED), "notebook"), tmp_path)
    assert "Imported from a log" in run and "Output: 22 left" in replay


def test_a_paused_run_in_a_notebook_cannot_be_resumed_a_second_time():
    pay, _ = payer(needs_approval=True)
    book = nbformat.reads(export(ptc.execute("await tools.pay({order: 'A'})", tools=[pay]), "notebook"), 4)
    loading = next(cell.source for cell in book.cells if cell.source.startswith("RECORDING"))
    exec(f"import pathlib, tempfile\n{loading}", names := {"ptc": ptc})
    with refused("already-resumed"):
        names["recorded"].resume(True, tools=[pay])


def evaluated(module):
    """Runs the module in V8, with functions that give back their options in the place of the SDK's."""
    body = "\n".join(line for line in module.split("\n") if not line.startswith("import "))
    sdk = """const tool = (o) => o;
    const programmaticToolCallingTool = () => "programs", toolSearchTool = () => "search";
    const toolNamespace = (o) => o.tools.map((t) => ({...t, namespace: o.name})); class Agent {}"""
    run = ptc.execute(f"{{{sdk}\n{body.replace('export const', 'const')}\ntext(tools)}}")
    run.raise_for_status()
    return json.loads(run.output)


def test_javascript_has_the_schemas_callers_and_gates():
    odd = stock.with_options(
        name='a "b"', description=AWKWARD, namespace="shop", defer_loading=True, timeout=2
    )
    pay, _ = payer(needs_approval=lambda call: False)
    with pytest.warns(UserWarning) as caught:
        first, second, *added = evaluated(export([odd, pay], "javascript"))
    assert "pay asks for approval of every call" in str(caught[0].message)
    assert first == {
        "namespace": "shop",
        "name": "a__b_",
        "description": AWKWARD,
        "parameters": stock.parameters,
        "strict": True,
        "allowedCallers": ["programmatic"],
        "outputSchema": stock.output_schema,
        "deferLoading": True,
        "timeoutMs": 2000,
    }
    assert (second["needsApproval"], second["strict"], added) == (True, False, ["search", "programs"])


def test_typescript_declares_what_a_program_can_call():
    text = export([stock.with_options(description=AWKWARD), ptc.tool(len, name="direct_only")], "typescript")
    assert "stock(args: { sku: string }): Promise<{ sku: string; available_units: number }>;" in text
    assert "direct_only" not in text and text.count("*/") == text.count("/**")


def test_json_has_no_programmatic_entry_without_a_tool_for_programs():
    (only,) = json.loads(export(stock.with_options(allowed_callers=["direct"], description=AWKWARD), "json"))
    assert only["description"] == AWKWARD


def test_nothing_is_overwritten_unasked(tmp_path):
    (path := tmp_path / "tools.json").write_text("mine")
    with refused("file-exists", "overwrite=True"):
        export([stock], path=path)
    assert path.read_text() == "mine"
    assert export([stock], path=path, overwrite=True) == path.read_text()
    with refused("cannot-write"):
        export([stock], path=path / "inside.json")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("tools.py", "no-tools"),
        ("--format pyton", "unknown-format"),
        ("tools.txt", "unknown-format"),
        ("first", "bad-flags"),
        ("test_it.py", "no-run"),
    ],
)
def test_the_magic_names_a_mistake_and_writes_nothing(notebook, tmp_path, line, code):
    assert notebook.attempt(f"%ptc_export {line}").error.code == code
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == []


def test_the_magic_exports_the_chosen_tools_or_run(notebook, tmp_path):
    notebook.run("%%ptc_tool\ndef one(): return 1\ndef two(): return 2")
    assert '"two"' not in notebook.run("%ptc_export --format json --tools one").printed
    notebook.run("%%ptc_js -o first\ntext(await tools.one())")
    notebook.run("%%ptc_js --replay first -o fixed\ntext(10 * await tools.one())")
    notebook.run('%ptc_export "my tests/test_one.py" --run fixed')
    assert 'EXPECTED_OUTPUT = "10"' in (tmp_path / "my tests/test_one.py").read_text()
    assert "--overwrite" in str(notebook.attempt('%ptc_export "my tests/test_one.py"').error)
