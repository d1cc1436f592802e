import json
import shlex

import psutil
import pytest

from ptc_notebook.integrations.connectors.mcp.servers import close_all
from tests.magics.conftest import notebook as notebook
from tests.support.mcp_servers import BY_HAND, PATIENCE, WAREHOUSE, over_http

MAGIC = f"%ptc_mcp --connect-timeout {PATIENCE}"
FACTS = "%%ptc_js -o facts\ntext(await tools.server_facts())"


@pytest.fixture(autouse=True)
def no_server_is_left():
    yield
    close_all()


def test_a_connection_lasts_across_cells_and_its_line_can_be_run_again(notebook, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    line = f"{MAGIC} --env REGION {shlex.join(WAREHOUSE)} --timeout 'a b' --callers both"
    assert "get-stock" in notebook.run(line).text
    notebook.run("%%ptc_tool\ndef get_demand(sku: str) -> int:\n    return 10")
    notebook.run(
        "%%ptc_js -o joined\nconst sku = 'dock';\n"
        "const units = await tools.get_demand({sku}) - (await tools.get_stock({sku})).units;\n"
        "text(await tools.order({sku, units}))"
    )
    assert notebook["joined.output"] == '{"sku":"dock","units":7}'
    notebook.run(FACTS)
    first = notebook["facts.calls[0].result"]
    assert (first["orders"], first["argv"], first["env"]["REGION"]) == (
        ["dock"],
        ["--timeout", "a b"],
        "north",
    )
    notebook.run(line)
    notebook.run(FACTS)
    assert notebook["facts.calls[0].result['orders']"] == []
    assert not psutil.pid_exists(first["pid"])


def test_a_url_takes_flags_on_either_side_and_variables(notebook):
    with over_http("guarded") as url:
        notebook.run(f"url, token = {url!r}, 'sesame'")
        notebook.run(f'{MAGIC} --header "Authorization: Bearer $token" $url --namespace shop')
        notebook.run("%%ptc_js -o run\ntext((await tools.shop__get_stock({sku: 'dock'})).units)")
    assert notebook["run.output"] == "3"


def test_a_server_with_no_read_only_tool_says_how_to_open_it_to_programs(notebook):
    assert "--callers both" in notebook.run(f'{MAGIC} "{shlex.join(BY_HAND)}"').printed
    notebook.run(f'{MAGIC} --reads "fir*" "{shlex.join(BY_HAND)}"')
    tools = {name: entry.tool for name, entry in notebook.shell.meta["ptc_notebook"].registered.items()}
    assert [(name, t.allowed_callers) for name, t in tools.items() if t.is_read] == [
        ("first", ["programmatic"])
    ]


def test_a_server_never_takes_the_place_of_a_notebook_tool(notebook):
    notebook.run("%%ptc_tool\ndef first() -> str:\n    return 'mine'")
    assert "already a tool first" in str(notebook.attempt(f"{MAGIC} {shlex.join(BY_HAND)}").error)
    notebook.run("%%ptc_js -o run\ntext(await tools.first())")
    assert notebook["run.output"] == "mine"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "Give the command"),
        ("--callers all server", "invalid choice"),
        ("--env NOT_SET_ANYWHERE server", "no such variable"),
        ("--header Bearer server", "Write a header in quotes"),
    ],
)
def test_a_mistake_in_the_line_names_its_fix(notebook, line, said):
    assert said in str(notebook.attempt(f"%ptc_mcp {line}").error)


def facts_of(notebook, namespace):
    notebook.run(f"%%ptc_js -o facts\ntext(await tools.{namespace}__first())")
    return notebook["facts.calls[0].result"]


def test_one_command_with_other_arguments_is_another_server(notebook):
    command = shlex.join([*BY_HAND, "facts"])
    lines = {"a": command, "b": f"{command} more", "c": f"--env REGION=c {command}", "d": command}
    for namespace, line in lines.items():
        notebook.run(f"{MAGIC} --callers both --namespace {namespace} {line}")
    facts = [facts_of(notebook, namespace) for namespace in lines]
    assert [(fact["argv"], fact["region"]) for fact in facts] == [
        ([], None),
        (["more"], None),
        ([], "c"),
        ([], None),
    ]
    assert "Add --namespace" in str(notebook.attempt(f"{MAGIC} --namespace a {command} other").error)


def test_a_line_that_is_run_again_with_a_new_variable_replaces_its_server(notebook):
    command = shlex.join([*BY_HAND, "facts"])
    notebook.run(f"{MAGIC} --callers both --namespace a --env REGION=old {command}")
    notebook.run(f"{MAGIC} --callers both --namespace a --env REGION=new --include first,letters {command}")
    assert facts_of(notebook, "a")["region"] == "new"
    assert list(notebook.shell.meta["ptc_notebook"].registered) == ["a__first", "a__letters"]


def test_a_configuration_file_adds_each_of_its_servers(notebook, tmp_path):
    server = {"command": BY_HAND[0], "args": [BY_HAND[1], "facts"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"north": server, "south": server}}))
    notebook.run(f"{MAGIC} mcp.json --callers both --exclude refuse")
    assert facts_of(notebook, "north")["pid"] != facts_of(notebook, "south")["pid"]
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"north": server}}))
    notebook.run(f"{MAGIC} --include first mcp.json")
    assert list(notebook.shell.meta["ptc_notebook"].registered) == ["north__first"]
