import asyncio
import contextlib
import socket
import subprocess
import sys
from unittest.mock import ANY

import psutil
import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.mcp_servers import BY_HAND, PATIENCE, WAREHOUSE, over_http


def connect(target, *callers, **options):
    return ptc.interop.from_mcp(target, list(callers) or None, connect_timeout=PATIENCE, **options)


@contextlib.contextmanager
def warehouse_over(transport, *flags):
    where = over_http() if transport == "http" else contextlib.nullcontext([*WAREHOUSE, *flags])
    with where as target, connect(target) as tools:
        yield tools


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request):
    with warehouse_over(request.param, "shared") as tools:
        yield tools


def call(expression, tools, **options):
    open_to_programs = [tool.with_options(allowed_callers=["programmatic"], **options) for tool in tools]
    return ptc.execute(f"text(await tools.{expression})", tools=open_to_programs).calls[0]


def test_a_program_joins_a_server_and_a_notebook_tool(tools):
    def get_demand(sku: str) -> int:
        return 10

    code = """
        const sku = "dock";
        const [stock, demand] = await Promise.all([tools.get_stock({sku}), tools.get_demand({sku})]);
        text({short: demand - stock.units, same: await tools["get-stock"]({sku: "dock"})});"""
    run = ptc.execute(code, tools=[*tools, get_demand])
    assert run.output == '{"short":7,"same":{"sku":"dock","units":3}}'


@pytest.mark.parametrize("route", ["local", "hosted"])
@pytest.mark.filterwarnings("ignore:The output schema")
def test_a_model_reaches_names_with_dots_and_hyphens(tools, route):
    code = "text((await tools.get_stock({sku: 'dock'})).units); text((await tools.server_facts()).pid > 0)"
    model = ptc.ScriptedModel(ptc.ScriptedModel.program(code), lambda outputs: outputs[-1])
    assert ptc.run("Check.", tools=tools, model=model, route=route).answer == "3\ntrue"


def test_only_a_tool_marked_read_only_is_open_to_programs_and_no_write(tools):
    specs = {tool.name: tool.spec for tool in tools}
    assert (specs["get-stock"].allowed_callers, specs["get-stock"].writes) == (("programmatic",), False)
    assert (specs["order"].allowed_callers, specs["order"].writes) == (("direct",), True)
    assert specs["get-stock"].description == "Units on hand."
    assert list(specs["get-stock"].output_schema["properties"]) == ["sku", "units"]


def test_is_error_arrives_as_an_error_value(tools):
    failed = call("get_stock({sku: 'lamp'})", tools)
    assert failed.status == "error"
    assert "No such SKU: lamp" in failed.result["error"]


@pytest.mark.parametrize(("sku", "again"), [("dock", ", units: 1"), ("lamp", "")])
def test_a_write_is_not_repeated_unasked_even_after_it_failed(tools, sku, again):
    order = next(tool for tool in tools if tool.name == "order").with_options(
        allowed_callers=["programmatic"]
    )
    run = ptc.execute(
        f"await tools.order({{sku: '{sku}'}}); await tools.order({{sku: '{sku}'{again}}})", tools=[order]
    )
    assert run.status == "paused"
    assert call("server_facts()", tools).result["orders"].count(sku) == 1


def test_bad_arguments_never_reach_the_server(tools):
    refused = call("order({sku: 5})", tools)
    assert refused.result["error"].startswith("Bad arguments: sku: 5 is not of type 'string'")
    assert refused.started is None


@pytest.mark.parametrize(
    ("text", "result"),
    [("plain", "plain"), ("007", "007"), ("12", "12"), ("[12345678901234567890]", "[12345678901234567890]")],
)
def test_text_stays_text_unless_it_is_an_object_that_javascript_can_hold(tools, text, result):
    assert call(f"echo({{text: '{text}'}})", tools).result == result


def test_a_picture_arrives_as_a_data_url(tools):
    picture = {"type": "image", "url": "data:image/png;base64,iVBORw=="}
    assert call("label()", tools).result == ["The label:", picture]


def test_a_large_result_arrives_whole(tools):
    run = ptc.execute("text((await tools.echo({text: 'x'.repeat(2e6)})).length)", tools=tools)
    assert run.output == "2000000"


def test_one_connection_serves_every_event_loop(tools):
    on_new_loop = asyncio.run(ptc.aexecute("text((await tools.server_facts()).pid)", tools=tools))
    assert int(on_new_loop.output) == call("server_facts()", tools).result["pid"]


def test_a_call_that_hangs_times_out_and_the_connection_lives_on(tools):
    hung = call("hang()", tools, timeout=0.2)
    assert (hung.status, hung.result) == (
        "unknown",
        {"error": "hang timed out after 0.2 s. It may still complete."},
    )
    assert call("get_stock({sku: 'dock'})", tools).status == "ok"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_that_dies_leaves_its_call_unknown_and_later_ones_not_run(transport):
    with warehouse_over(transport) as tools:
        cut_off, later = call("die()", tools), call("get_stock({sku: 'dock'})", tools)
    assert cut_off.status == "unknown"
    assert "no answer to die, which may have completed" in cut_off.result["error"]
    assert ("out of shelves" in cut_off.detail) == (transport == "stdio")
    assert "get-stock did not run" in later.result["error"]


def test_a_server_killed_between_calls_gives_an_error_and_no_wait():
    with warehouse_over("stdio") as tools:
        psutil.Process(call("server_facts()", tools).result["pid"]).kill()
        assert "again to reconnect" in call("server_facts()", tools).result["error"]


def test_connecting_again_replaces_the_process_and_revives_the_earlier_tools(monkeypatch):
    monkeypatch.setenv("UNSHARED", "secret")
    earlier = connect(WAREHOUSE, env={"REGION": "north"})
    first = call("server_facts()", earlier).result
    assert first["env"] == {"REGION": "north", "UNSHARED": None}
    with connect(WAREHOUSE, env={"REGION": "north"}):
        assert not psutil.pid_exists(first["pid"])
        second = call("server_facts()", earlier).result
    assert not psutil.pid_exists(second["pid"])
    assert "was disconnected" in call("server_facts()", earlier).result["error"]


def test_a_server_is_stopped_at_exit_even_if_it_outlasts_its_stdin(tmp_path):
    pid_file = tmp_path / "pid"
    stubborn = (
        f"import os, runpy, time; open({str(pid_file)!r}, 'w').write(str(os.getpid())); "
        f"runpy.run_path({BY_HAND[1]!r}); time.sleep(600)"
    )
    command = [sys.executable, "-c", stubborn]
    script = f"import ptc_notebook as ptc; ptc.interop.from_mcp({command!r}, connect_timeout={PATIENCE})"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert not psutil.pid_exists(int(pid_file.read_text()))


def test_every_page_of_an_older_server_is_listed_and_its_oddities_are_borne():
    with connect(BY_HAND) as tools:
        assert [tool.name for tool in tools] == ["first", "letters", "miscount", "refuse"]
        assert tools[0].parameters == {"type": "object", "properties": {}}
        assert call("letters({word: 'é'})", tools).result == "done"
        assert "result.count: 'many' is not of type 'integer'" in call("miscount()", tools).result["error"]
        assert call("refuse()", tools).result["error"].endswith("answered refuse with an error: Not here")


def test_a_banner_on_stdout_does_no_harm():
    with connect([*BY_HAND, "chatty"]) as tools:
        assert call("first()", tools).result == "done"


def test_options_apply_to_every_tool_but_approval_only_to_writes():
    with connect(WAREHOUSE, "programmatic", namespace="shop", needs_approval=True) as tools:
        run = ptc.execute(
            "await tools.shop__order({sku: (await tools.shop__get_stock({sku: 'dock'})).sku})", tools=tools
        )
        assert [call.status for call in run.calls] == ["ok", "pending"]
        assert run.resume(True).calls[1].result == {"sku": "dock", "units": 1}


@pytest.mark.parametrize(
    ("target", "options", "code", "named"),
    [
        ([*BY_HAND, "endless"], {}, "mcp-not-connected", "pages"),
        ("no-such-mcp-server --flag", {}, "mcp-not-connected", "no-such-mcp-server"),
        (
            [sys.executable, "-c", "import absent_module"],
            {},
            "mcp-not-connected",
            "No module named 'absent_module'",
        ),
        ("python 'server.py", {}, "bad-command", "quotation"),
        ("", {}, "bad-command", "URL"),
        (None, {}, "bad-command", "URL"),
        (BY_HAND, {"headers": {"a": "b"}}, "option-for-other-source", "headers"),
        (BY_HAND, {"env": {"PORT": 80}}, "bad-pairs", "env"),
        (BY_HAND, {"name": "one"}, "option-of-one-tool", "name"),
        (BY_HAND, {"timeot": 3}, ANY, "timeout?"),
    ],
)
def test_a_mistake_names_its_cause(target, options, code, named):
    with refused(code, named):
        connect(target, **options)


def test_a_server_that_never_answers_is_given_up_on_and_stopped():
    silent = [sys.executable, "-c", "import time; time.sleep(600)"]
    with refused("mcp-not-connected", "0.5 s"):
        ptc.interop.from_mcp(silent, connect_timeout=0.5)
    alive = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    assert silent not in [child.cmdline() for child in alive]


def test_http_errors_name_their_fix_and_no_secret():
    key = {"Authorization": "Bearer sesame"}
    with over_http("guarded") as url:
        with refused("mcp-not-connected", "HTTP 401", "headers=") as raised:
            connect(f"{url}?key=hunter2")
        assert "hunter2" not in str(raised.value)
        with refused("mcp-not-connected", "HTTP 404", "/mcp"):
            connect(url.removesuffix("/mcp"), headers=key)
        with connect(url, headers=key) as tools:
            assert call("get_stock({sku: 'dock'})", tools).status == "ok"


def test_a_port_with_no_server_is_named():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        with refused("mcp-not-connected", f":{port} cannot be reached"):
            connect(f"http://127.0.0.1:{port}/mcp")
