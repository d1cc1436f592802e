"""What was evaluated is what is shipped: by `run(version=)`, `export` and `%ptc_restore`."""

import json
import subprocess
import sys

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export
from tests.integrations.export.test_export import evaluated, executed, pytest_on
from tests.integrations.export.test_export_sources import invoked, module_of, noted
from tests.magics.conftest import notebook as notebook
from tests.support.errors import refused
from tests.support.provider_servers import AnthropicServer, ChatServer, ResponsesServer
from tests.support.server import KEY
from tests.support.shop import get_stock, scripted

INSTRUCTIONS = 'Count with care: "é" and\n*/ all.'
SHAPE = {
    "type": "object",
    "properties": {"units": {"type": "integer"}, "sku": {"type": "string"}},
    "required": ["units", "sku"],
}
TUNED = ptc.tool(
    get_stock,
    description="Units, tuned.",
    parameters={"sku": "Such as dock."},
    returns=SHAPE,
    allowed_callers=["direct", "programmatic"],
)
ELSEWHERE = """
import sys
import ptc_notebook as ptc
from ptc_notebook.interop import export

def get_stock(sku: str) -> dict: ...

version = ptc.load("version.json")
ptc.run("Docks?", tools=[get_stock], version=version).raise_for_status()
export(version, path="request.json")
"""


@pytest.mark.parametrize(
    ("kind", "route", "stream"),
    [(ResponsesServer, "hosted", True), (ChatServer, "local", False), (AnthropicServer, "local", True)],
)
def test_another_process_sends_and_exports_the_request_that_was_evaluated(
    kind, route, stream, tmp_path, monkeypatch
):
    server, bodies = kind(), []
    server.fallback = '{"units": 22}'
    # The server keeps what it parsed, and the bytes are what is promised.
    parse = json.loads
    monkeypatch.setattr(json, "loads", lambda data, **more: bodies.append(data) or parse(data, **more))
    try:
        options = {
            "instructions": INSTRUCTIONS,
            "settings": {"temperature": 0.5},
            "output_type": dict[str, int],
        }
        case, model = ptc.Case("Docks?", expect="22"), server.model(stream=stream)
        ptc.evaluate([case], tools=[TUNED], model=model, route=route, **options).best.save(
            tmp_path / "version.json"
        )
        for name, address in ("OPENAI", server.url), ("ANTHROPIC", server.origin):
            monkeypatch.setenv(f"{name}_BASE_URL", address)
            monkeypatch.setenv(f"{name}_API_KEY", KEY)
        done = subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, capture_output=True, text=True)
    finally:
        server.close()
    assert done.returncode == 0, done.stderr
    first, second = (
        body
        for body in bodies
        if isinstance(body, bytes) and b'"tools"' in body[:9999] and parse(body) in server.requests
    )
    assert first == second and b"Units, tuned." in first
    sent, field = parse(first), "input" if kind is ResponsesServer else "messages"
    assert "Docks?" in str(sent[field].pop())
    assert json.dumps(parse((tmp_path / "request.json").read_bytes())) == json.dumps(sent)


@pytest.fixture
def version():
    def names() -> list: ...

    tools = [
        TUNED,
        ptc.tool(names, allowed_callers=["programmatic"], returns={"type": "array", "items": SHAPE}),
    ]
    options = {"instructions": INSTRUCTIONS, "settings": {"temperature": 0.5}, "stop_after": ["names"]}
    report = ptc.evaluate([ptc.Case("Docks?", expect="1")], tools=tools, model=scripted("text(1)"), **options)
    return report.best, [get_stock, names]


def test_the_python_module_has_the_versions_set_up_over_todays_functions(version):
    names = module_of(export(version[0], "python", tools=version[1]))
    agent, (stock, listing, _) = names["agent"], names["tools"]
    assert (agent.instructions, agent.model_settings.temperature) == (INSTRUCTIONS, 0.5)
    assert agent.tool_use_behavior == {"stop_at_tool_names": ["names"]}
    assert (stock.description, stock.params_json_schema) == (TUNED.description, TUNED.parameters)
    assert stock.output_json_schema == SHAPE | {"additionalProperties": False}
    assert listing.description == "Returns: Array<{ units: number; sku: string }>"
    assert invoked(stock, sku="dock") == {"sku": "dock", "units": 22}
    text, notes = noted(version[0])
    assert "export it with tools=" in notes and module_of(text)["agent"].instructions == INSTRUCTIONS


def test_the_other_formats_carry_its_instructions_and_shapes(version):
    document = json.loads(export(version[0], "json"))
    assert (document["instructions"], document["tools"][0]["output_schema"]) == (INSTRUCTIONS, SHAPE)
    declared = export(version[0], "typescript")
    assert "// */ all." in declared and "Promise<{ units: number; sku: string }>" in declared
    module, notes = noted(version[0], "javascript")
    assert json.dumps(INSTRUCTIONS) in module and "settings.temperature" in notes
    assert evaluated(module)[0]["outputSchema"]["properties"] == SHAPE["properties"]
    text, notes = noted(version[0], "request")
    assert json.loads(text)["instructions"] == INSTRUCTIONS and "scripted" in notes


@pytest.mark.filterwarnings("ignore:The model was scripted")
def test_a_versions_test_and_notebook_run(version, tmp_path):
    text = export(version[0], path=tmp_path / "test_shipped.py")
    (tmp_path / "test_drifted.py").write_text(
        text.replace("TOOLS = None", "TOOLS = []").replace("tuned", "x", 1)
    )
    assert "2 failed, 1 passed, 1 skipped" in pytest_on(tmp_path)
    assert "Units, tuned." in executed(export(version[0], "notebook", tools=version[1]), tmp_path)[0]


def test_what_is_no_version_is_refused():
    with refused("needs-version", "json"):
        export([get_stock], "request")
    with refused("not-a-version", "tools="):
        export([get_stock], "python", tools=[get_stock])


STOCK = '%%ptc_tool\ndef stock(sku: str) -> dict:\n    """First words."""\n    return {"on_hand": 3}'


@pytest.fixture
def two_versions(notebook, server):
    server.fallback = lambda body: "3" if "Be exact." in str(body) else "Some."
    notebook.shell.user_ns |= {"one": server.model("one"), "two": server.model("two")}
    notebook.run("cases = [ptc.Case('Docks?', expect='3')]\n%config PTC.model = one")
    for cell in STOCK, "%%ptc_js\nawait tools.stock({sku: 'a'})", "%ptc_learn":
        notebook.run(cell)
    notebook.run("%%ptc_eval stock --cases cases -o first\nBe exact.")
    notebook.run("%ptc_tools --clear\n%config PTC.model = two\n%config PTC.route = 'direct'")
    notebook.run(STOCK.replace("First", "Second") + "\ndef extra(): ...")
    notebook.run("%%ptc_eval stock --cases cases -o report\nBe vague.")
    notebook.run("report.versions[1].save('one.json')")


@pytest.mark.parametrize(
    "line", ["", "1", "best", "stock 1", "report --version v1", "one.json", "first.best"]
)
def test_a_restored_version_is_evaluated_again_for_nothing(notebook, server, two_versions, line):
    assert "did not have extra" in notebook.run(f"%ptc_restore {line}").printed
    asked = len(server.requests)
    notebook.run("%ptc_eval stock --cases cases -o again")
    assert (notebook["again.version"], len(server.requests)) == (1, asked)


def test_after_a_restore_runs_use_it_and_later_edits_count(notebook, server, two_versions):
    notebook.run("%ptc_restore stock 1")
    notebook.run("%%ptc_run\nDocks?")
    assert server.requests[-1] == server.requests[0]
    notebook.run(STOCK.replace("First", "Third"))
    notebook.run("%config PTC.model = two")
    notebook.run("%%ptc_run\nDocks?")
    assert server.requests[-1]["model"] == "two"
    assert all(words in str(server.requests[-1]) for words in ("Third", "on_hand", "Be exact."))
    assert "def stock" in notebook.run("%ptc_export --version best").printed
    assert "extra" in notebook.run("%ptc_restore 2\n%ptc_tools").text
    assert notebook.attempt("%ptc_restore stock accepted").error.code == "no-such-version"


def test_a_version_of_another_server_and_route_is_not_shipped_as_openais(server):
    server.fallback = "22"
    case = ptc.Case("Docks?", expect="22")
    text, notes = noted(ptc.evaluate([case], tools=[TUNED], model=server.model("toy"), route="local").best)
    assert module_of(text)["agent"].model is None
    assert "toy, is not known to be at OpenAI" in notes and 'route="hosted"' in notes


def test_a_cells_tool_is_exported_with_the_builtins_of_ipython(notebook, tmp_path):
    (tmp_path / "note.txt").write_text("Hello.")
    notebook.run(
        "%%ptc_tool\ndef read(path: str):\n    display(path)\n    with open(path) as f: return f.read()"
    )
    assert "To do" not in notebook.run("%ptc_export agent.py").printed
    names = module_of((tmp_path / "agent.py").read_text())
    assert (names["read"]("note.txt"), "display" in names) == ("Hello.", True)


def test_a_tool_that_needs_a_trial_is_named():
    def balance() -> int:
        return ptc.current_trial().state

    assert "balance calls current_trial()" in noted([balance])[1]
