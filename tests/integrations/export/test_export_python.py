"""Exported modules run under the real Agents SDK, in a process that cannot import this package."""

import cProfile
import datetime
import functools
import json
import pstats
import re
import subprocess
import sys

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export
from tests.magics.conftest import notebook as notebook
from tests.support import shop
from tests.support.server import KEY, call, message, program, program_output

DRIVER = """
import sys
sys.modules["ptc_notebook"] = None
import agents, openai, exported
agents.set_tracing_disabled(True)
client = openai.AsyncOpenAI(base_url=sys.argv[1], api_key=sys.argv[2])
agent = exported.agent.clone(model=agents.OpenAIResponsesModel("test-model", client))
result = agents.Runner.run_sync(agent, "Go.")
print([item.name for item in result.interruptions] or result.final_output)
"""


def under_the_sdk(folder, server):
    command = [sys.executable, "-c", DRIVER, server.url, KEY]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def outputs(server):
    return [item["output"] for item in server.requests[-1]["input"] if "call_output" in item.get("type", "")]


def our_definitions(tools, server):
    server.will("Done.")
    ptc.run("Go.", tools=tools, model=server.model(), route="hosted").raise_for_status()
    return server.requests[-1]["tools"]


def source_of(notebook):
    """The exported tools, less the adapter, and what the magic said."""
    printed = notebook.run("%ptc_export exported.py --overwrite").printed
    return notebook["open('exported.py').read()"].partition("# The tools.")[2], printed


def exported(notebook):
    """The module's names, after running it here."""
    source_of(notebook)
    names = {"__name__": "__main__"}
    exec(notebook["open('exported.py').read()"], names)
    return names


EARLIER = """
import datetime as dt
import enum
from typing import Literal, TypedDict
from pydantic import BaseModel, Field

class Size(enum.Enum):
    SMALL = "small"

class Thing(BaseModel):
    sku: str

Site = Literal["east", "west"]
shelves = {"dock": 22, "lamp": 3}
unrelated = "never needed"
"""
TOOLS = '''%%ptc_tool
import sqlite3

class Stock(Thing):
    available_units: int = Field(description='Units "on hand"')
    size: Size

class Due(TypedDict):
    day: dt.date

db = sqlite3.connect(":memory:")
db.execute("create table prices as select 'dock' as sku, 90 as price")

def _units(sku):
    if sku not in shelves:
        raise ptc.ToolError(f"No SKU {sku}.")  # A value, not a crash.
    return shelves[sku]

def get_stock(sku: str, site: Site) -> Stock:
    """Units on hand.

    Args:
        sku: The product's code.
    """
    return {"sku": sku, "available_units": _units(sku), "size": "small"}

@ptc.tool(name='odd "name"', namespace="dates",
          description="Say \\"\\"\\" or \'\'\' and\\n{x} \\\\ */ </script>\\u2028é")
async def next_day(day: dt.date, step: int = 1) -> Due:
    return {"day": day + dt.timedelta(days=step)}

@ptc.tool(allowed_callers=["direct", "programmatic"], defer_loading=True)
def prices(connection=db):
    return connection.execute("select * from prices")
'''


def test_a_notebooks_tools_send_our_schemas_and_give_our_results(notebook, server, tmp_path):
    notebook.run(EARLIER)
    notebook.run(TOOLS)
    source, printed = source_of(notebook)
    ours = our_definitions(notebook["[get_stock, next_day, prices]"], server)
    asked = [
        call("get_stock", {"sku": "dock", "site": "east"}, program="call_p"),
        call("get_stock", {"sku": "pen", "site": "east"}, program="call_p"),
        call("get_stock", {"sku": "dock", "site": "north"}, program="call_p"),
        call("odd__name_", {"day": "2026-02-28"}, program="call_p", namespace="dates"),
    ]
    server.will(
        [program("..."), *asked], [program_output("x"), call("prices", {}, namespace="prices")], "Done."
    )
    assert under_the_sdk(tmp_path, server) == "Done."
    assert (
        server.requests[-1]["tools"]
        == ours
        == json.loads(export(notebook["[get_stock, next_day, prices]"], "json"))
    )
    assert list(map(json.loads, outputs(server))) == [
        {"sku": "dock", "available_units": 22, "size": "small"},
        {"error": "No SKU pen."},
        {
            "error": "Bad arguments: site: Input should be 'east' or 'west', got 'north'. "
            "Call it as get_stock({sku, site})."
        },
        {"day": "2026-03-01"},
        [["dock", 90]],
    ]
    assert printed == "Wrote exported.py (python).\n"
    assert "# A value, not a crash." in source and "unrelated" not in source


GATED = """%%ptc_tool --callers both
import asyncio
import pandas as pd

def _no_sundays(call):
    if call.arguments["order"] == "sunday":
        raise ptc.ToolError("Closed.")

def _no_cards(call, result):
    if "card" in result:
        raise ptc.ToolError("Withheld.")

@ptc.tool(
    needs_approval=lambda call: call.arguments["cents"] > 100,
    tool_input_guardrails=[_no_sundays],
    tool_output_guardrails=[_no_cards],
)
def refund(order: str, cents: int) -> str:
    return f"{order} by {ptc.current_call().caller}"

@ptc.tool(timeout=0.01)
async def slow():
    await asyncio.Event().wait()

@ptc.tool(failure_error_function=lambda error: {"failed": str(error)}, concurrency=2)
def broken():
    raise OSError("down")

def frame():
    return pd.DataFrame({"sku": ["a", "a"], "n": [1, None]}).groupby("sku").sum()
"""


def test_approvals_guardrails_timeouts_and_handlers_still_apply(notebook, server, tmp_path):
    notebook.run(GATED)
    source_of(notebook)
    refunds = [call("refund", {"order": order, "cents": 5}) for order in ("A", "sunday", "card")]
    server.will([*refunds, call("slow", {}), call("broken", {}), call("frame", {})])
    server.will(call("refund", {"order": "B", "cents": 500}))
    assert under_the_sdk(tmp_path, server) == "['refund']"
    assert outputs(server) == [
        "A by direct",
        '{"error":"Closed."}',
        '{"error":"Withheld."}',
        '{"error":"slow timed out after 0.01 s. It may still complete."}',
        '{"failed":"down"}',
        '[{"sku":"a","n":1.0}]',
    ]


KINDS = '''%%ptc_tool --callers both
def _pretend(command):
    return {"stdout": f"would run {command}", "exit_code": 3}

class Editor:
    def create_file(self, operation):
        return f"made {operation.path}"
    update_file = delete_file = create_file

_editor = Editor()

@ptc.custom_tool(format={"type": "grammar", "syntax": "regex", "definition": "\\\\w+"})
def shout(text: str) -> str:
    """Upper case."""
    return text.upper()

shell = ptc.shell_tool(_pretend)
patch = ptc.apply_patch_tool(_editor)
python = ptc.hosted_tool({"type": "code_interpreter", "container": {"type": "auto"}})
crm = ptc.hosted_tool({"type": "mcp", "server_label": "crm", "connector_id": "connector_dropbox"})
'''


def test_the_other_kinds_of_tool(notebook, server, tmp_path):
    notebook.run(KINDS)
    source_of(notebook)
    ours = our_definitions(notebook["[shout, shell, patch, python, crm]"], server)
    operation = {"type": "create_file", "path": "a.txt", "diff": "+a"}
    server.will(
        {"type": "custom_tool_call", "id": "1", "call_id": "c1", "name": "shout", "input": "hi"},
        {
            "type": "shell_call",
            "id": "2",
            "call_id": "c2",
            "status": "completed",
            "action": {"commands": ["ls"]},
        },
        {
            "type": "apply_patch_call",
            "id": "3",
            "call_id": "c3",
            "status": "completed",
            "operation": operation,
        },
        message("Done."),
    )
    assert under_the_sdk(tmp_path, server) == "Done."
    assert server.requests[-1]["tools"] == ours
    ran = {"stdout": "would run ls", "stderr": "", "outcome": {"type": "exit", "exit_code": 3}}
    assert outputs(server) == ["HI", [ran], "made a.txt"]


def test_tools_from_a_module_a_closure_and_a_partial(server, tmp_path):
    def scale(number: int, by: int) -> int:
        return number * by

    pay, _ = shop.payer()
    export([shop.stock, pay, functools.partial(scale, by=3)], path=tmp_path / "exported.py")
    server.will([program("..."), call("stock", {"sku": "lamp"}, program="call_p")])
    server.will([program_output("x"), call("pay", {"order": "A"}), call("scale", {"number": 2})], "Done.")
    under_the_sdk(tmp_path, server)
    assert outputs(server) == ['{"available_units":3,"sku":"lamp"}', "paid A", "6"]


def test_what_cannot_be_carried_is_named_and_fails_by_name(notebook):
    notebook.run("import sqlite3, pathlib\nconn = sqlite3.connect(':memory:')\ncursor = conn.cursor()")
    notebook.run(
        "pathlib.Path('rows').write_text('private')\nrows = pathlib.Path('rows').read_text().split()"
    )
    notebook.run("%%ptc_tool\ndef look(n: int, c=cursor):\n    return conn.execute('select 1') and rows[n]")
    source, printed = source_of(notebook)
    assert sorted(re.findall(r"To do: (\w+) could not be carried", printed)) == ["conn", "cursor", "rows"]
    assert "private" not in source
    with pytest.raises(NameError, match="conn was not exported"):
        exported(notebook)["look"](0)
    with pytest.warns(UserWarning, match="could not be carried") as caught:
        text = export(notebook["look"], "python")
    assert len(caught) == 3 and text.startswith("# TODO: ")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["data = {}", "for n in range(2):\n    data[n] = n"], {0: 0, 1: 1}),
        (["a = 1\ndata = a * 2", "a = 5"], 2),
        (["data = 1", "data = data + 1"], 2),
        (["data = 1", "1 / 0\ndata = 2"], 1),
        (["from datetime import date\ndata = {1: date.min}", "data.keys()"], {1: datetime.date.min}),
        (["data, other = [1], 2"], [1]),
        (["from decimal import Decimal as D\ndata = str(D('1.10') * 2)"], "2.20"),
    ],
)
def test_a_variable_has_the_value_that_it_had_in_the_notebook(notebook, cells, expected):
    for cell in cells:
        notebook.attempt(cell)
    notebook.run("%%ptc_tool\ndef read():\n    return data")
    assert exported(notebook)["read"]() == notebook["read()"] == expected


def test_a_frame_that_was_typed_is_carried(notebook):
    notebook.run("import pandas as pd\ndata = pd.DataFrame({'n': [1, 2]})")
    notebook.run("%%ptc_tool\ndef total():\n    return data.n.sum()")
    assert exported(notebook)["total"]() == 3


def test_what_a_tool_wrote_while_it_was_tried_is_not_shipped(notebook):
    notebook.run("refunds = []")
    notebook.run("%%ptc_tool --writes --callers both\ndef refund(order: str):\n    refunds.append(order)")
    notebook.run("%%ptc_js\nawait tools.refund({order: 'A'})")
    assert (notebook["refunds"], exported(notebook)["refunds"]) == (["A"], [])
    assert "does not stop a write from being repeated" in source_of(notebook)[1]


def test_the_live_definitions_are_exported_with_their_decorators(notebook):
    notebook.run("from dataclasses import dataclass\nimport functools\n@dataclass\nclass Row:\n    old: int")
    notebook.run("@dataclass\nclass Row:\n    new: 'Cell'\n\n@dataclass\nclass Cell:\n    n: int")
    notebook.attempt("1 / 0\nclass Row:\n    never: int")
    notebook.run("def twice(f):\n    return lambda n: 2 * f(n)\n@twice\ndef inner(n):\n    return n")
    notebook.run("%%ptc_tool\n@functools.cache\ndef row(n: int):\n    return Row(inner(n))")
    names = exported(notebook)
    assert names["row"](2) is names["row"](2) and names["row"](2).new == 4 and "Cell" in names


def test_tools_that_a_factory_or_an_object_made_leave_a_module_that_imports(notebook):
    notebook.run(
        "def make(step):\n    from pydantic import BaseModel\n    class Sum(BaseModel):\n        n: int\n"
        "    def add(n: int) -> Sum:\n        return Sum(n=n + step)\n"
        "    return ptc.tool(add, name=f'add_{step}')\n"
        "class Shop:\n    def sell(self): ...\nshop = Shop()\nmade = [make(1), make(2), ptc.tool(shop.sell)]"
    )
    exec(export(notebook["made"], "python"), names := {"__name__": "__main__"})
    assert (names["add"](1).n, names["add_2"](1).n, len(names["tools"])) == (2, 3, 3)
    assert "NotCarried" not in names


def test_no_secret_is_written(notebook, monkeypatch):
    monkeypatch.setenv("BILLING_TOKEN", "tok9f8e7d6c5b4a3210")
    notebook.run(
        "import os\nAPI_KEY = 'plainvalue'\nopaque = 'sk-proj-abcdefghijklmnop12'\nSORT_KEY = 'created_at'\n"
        "billing = os.environ['BILLING_TOKEN']\nconfig = {'user': 'app', 'password': 'hunter2'}\n"
        "dsn = 'postgres://app:s3cr3t@db/shop'\ncopied = {}\ncopied['t'] = billing"
    )
    notebook.run(
        "%%ptc_tool\ndef charge(cents: int, auth_token: str = 'default-123'):\n"
        '    """Try it with hunter2."""\n'
        "    # curl -H 'Authorization: Bearer abc123def456'\n"
        "    return API_KEY, opaque, billing, config, dsn, copied, SORT_KEY, f'{cents}?api_key=q1w2e3r4'\n"
        "crm = ptc.hosted_tool({'type': 'mcp', 'server_label': 'crm', 'connector_id': 'connector_dropbox',"
        " 'authorization': 'oauthvalue'}, allowed_callers=['direct'])"
    )
    notebook.run("%%ptc_js --tools charge\ntext(1)")
    secrets = [
        "plainvalue",
        "sk-proj",
        "tok9f8e",
        "hunter2",
        "s3cr3t",
        "default-123",
        "abc123def",
        "q1w2e3r4",
    ]
    for format in ("python", "json", "typescript", "javascript", "notebook", "pytest"):
        text = notebook.run(f"%ptc_export --format {format}").printed
        assert [secret for secret in [*secrets, "oauthvalue"] if secret in text] == [], format
    monkeypatch.setenv("API_KEY", "from production")
    names = exported(notebook)
    assert (names["API_KEY"], names["SORT_KEY"]) == ("from production", "created_at")
    assert names["billing"] == "tok9f8e7d6c5b4a3210"
    assert "crm: secrets were left out of authorization" in source_of(notebook)[1]


def test_names_that_the_module_also_uses(notebook):
    notebook.run("import json\ntools = ['hammer']\nagents = ['a1']\nclass Agent: ...")
    notebook.run("%%ptc_tool\ndef listing():\n    return json.dumps([tools, agents, Agent.__name__])")
    names = exported(notebook)
    assert names["listing"]() == '[["hammer"], ["a1"], "Agent"]' and len(names["agent"].tools) == 2
    notebook.run("%%ptc_tool\ndef sdk_tool(part: str): ...")
    assert notebook.attempt("%ptc_export").error.code == "name-clash"


def test_an_output_schema_that_the_sdk_refuses_goes_in_the_description(notebook):
    notebook.run("%%ptc_tool\ndef skus() -> list[str]:\n    return ['a']")
    tool = exported(notebook)["tools"][0]
    assert (tool.output_json_schema, tool.description) == (None, "Returns: string[]")


def test_a_runs_module_has_its_instructions_and_a_loaded_runs_names_its_missing_code(tmp_path):
    run = ptc.run("Go.", tools=[shop.stock], model=shop.scripted("text(1)"), instructions='Be "brief".\n')
    run.save(tmp_path / "run.json")
    with pytest.warns(UserWarning, match="stock could not be carried: a saved or imported run holds no code"):
        exec(export(ptc.load(tmp_path / "run.json"), "python"), names := {"__name__": "__main__"})
    assert (names["agent"].instructions, names["agent"].model) == ('Be "brief".\n', None)
    assert names["tools"][0].output_json_schema == shop.stock.output_schema


def test_a_tool_may_have_the_name_of_a_built_in_or_of_a_helper_of_the_adapter(notebook, server, tmp_path):
    notebook.run("zip = '94107'\ndef _is_async(): return zip")
    notebook.run("%%ptc_tool --callers both\ndef list(n: int):\n    return [n, _is_async()]")
    source_of(notebook)
    server.will(call("list", {"n": 1}), "Done.")
    under_the_sdk(tmp_path, server)
    assert outputs(server) == ['[1,"94107"]']


def test_the_work_of_an_export_grows_in_step_with_its_tools(notebook):
    def steps(size):
        each = "LIMIT_{0} = {{'n': {0}}}\ndef tool_{0}():\n    import math\n    return LIMIT_{0}, math\n"
        notebook.run("".join(map(each.format, range(size))))
        tools = [ptc.tool(notebook[f"tool_{n}"]) for n in range(size)]
        with cProfile.Profile() as profile:
            assert export(tools, "python").count("sdk_tool(") == size + 1
        return pstats.Stats(profile).total_calls

    assert steps(40) * 8 > steps(320) * 0.9


def test_what_an_assignment_calls_is_defined_before_it(notebook):
    notebook.run("%%ptc_tool\nRATE = 2\ndef _double(n): return n * RATE\ndef first(n=_double): return n(1)")
    notebook.run("%%ptc_tool\nSIX = _double(3)\ndef second(): return SIX")
    assert exported(notebook)["second"]() == 6
