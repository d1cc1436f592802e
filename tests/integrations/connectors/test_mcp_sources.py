"""MCP servers that `tools_from` is given as an object or in a configuration file."""

import contextlib
import json
import sys

import fastmcp
import pytest
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

import ptc_notebook as ptc
from tests.integrations.connectors.support import call, marks, serving
from tests.support.mcp_servers import BY_HAND
from tests.support.shop import get_stock

FACTS = {"command": BY_HAND[0], "args": [BY_HAND[1], "facts"]}


def order(sku: str) -> dict[str, str]:
    return {"ordered": sku}


def depot(kind, **options):
    server = kind("depot", **options)
    server.tool(annotations=ToolAnnotations(read_only_hint=True))(get_stock)
    server.tool()(order)
    return server


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("kind", [MCPServer, fastmcp.FastMCP])
def test_a_server_object_runs_in_this_process_under_its_name(kind):
    stages = []

    @contextlib.asynccontextmanager
    async def lifespan(_):
        stages.append("up")
        yield
        stages.append("down")

    with ptc.tools_from(depot(kind, lifespan=lifespan)) as tools:
        assert marks(tools) == {"depot__get_stock": "programmatic read", "depot__order": "direct write"}
        assert call(tools, "depot__get_stock", sku="dock").result == get_stock("dock")
        assert (tools[0].origin, list(tools[0].source_parts())) == (
            "MCP server depot in this process",
            [get_stock],
        )
    assert stages == ["up", "down"]


def test_marks_and_a_namespace_override_the_servers_own():
    tools = ptc.tools_from(depot(fastmcp.FastMCP), reads=["order"], writes=["get_*"], namespace="x")
    assert marks(tools) == {"x__get_stock": "direct write", "x__order": "programmatic read"}


def test_a_file_of_claude_desktop_gives_each_server_a_namespace_and_a_process(tmp_path):
    servers = {
        "north": FACTS | {"env": {"REGION": "n"}},
        "my twin": FACTS,
        "twin": FACTS,
        "off": {"disabled": True},
    }
    path = write(tmp_path / "claude_desktop_config.json", {"mcpServers": servers})
    with ptc.tools_from(path, include=["first"], reads=["north"]) as tools:
        assert list(marks(tools).values()) == ["programmatic read", "direct write", "direct write"]
        facts = [call(tools, f"{name}__first").result for name in ("north", "my twin", "twin")]
    assert [fact["region"] for fact in facts] == ["n", None, None]
    assert len({fact["pid"] for fact in facts}) == 3


def test_a_file_of_vs_code_has_comments_and_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "t1")
    monkeypatch.setenv("SCRIPT", BY_HAND[1])
    write(tmp_path / ".env", "export REGION='far north'\n")
    text = """{
        // See https://example.com/
        "inputs": [{"id": "api-token"}, {"id": "zone", "default": "z1"}],
        "servers": {"shop": {
            "type": "stdio", "command": PYTHON, "envFile": "${workspaceFolder}/.env",
            "args": ["${env:SCRIPT}", "facts", "${input:api-token}",
                     "${input:zone}", "${NO:-d}", "${REGION}", 80,],
        }},
    }"""
    path = write(tmp_path / ".vscode" / "mcp.json", text.replace("PYTHON", json.dumps(sys.executable)))
    with ptc.tools_from(path) as tools:
        facts = call(tools, "shop__first").result
    assert facts["argv"] == ["t1", "z1", "d", "${REGION}", "80"]
    assert (facts["cwd"], facts["region"]) == (str(tmp_path), "far north")


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_url_gets_its_headers(transport, monkeypatch):
    server, keys = depot(MCPServer), set()
    app = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def noting(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", ()) if name.startswith(b"x-"))
        await app(scope, receive, send)

    monkeypatch.setenv("KEY", "from-env")
    with serving(noting) as url:
        entry = {"url": f"{url}/{'sse' if transport == 'sse' else 'mcp'}", "headers": {"X-Key": "${env:KEY}"}}
        with ptc.tools_from({"mcpServers": {"depot": entry}}, headers={"X-More": "given"}) as tools:
            assert call(tools, "depot__get_stock", sku="dock").result == get_stock("dock")
    assert keys == {b"from-env", b"given"}


def test_a_server_that_fails_costs_no_other_and_one_that_is_ruled_out_is_not_started(tmp_path):
    started = tmp_path / "started"
    broken = {"command": sys.executable, "args": ["-c", f"open({str(started)!r}, 'w'); exit('no database')"]}
    configuration = {"mcpServers": {"good": FACTS, "broken": broken}}
    for options in ({"exclude": ["broken"]}, {"include": ["good__*"]}, {"include": ["good"]}):
        assert len(ptc.tools_from(configuration, **options)) == 4
    assert not started.exists()
    with pytest.warns(UserWarning, match="(?s)A server is left out. The MCP server broken .*no database"):
        assert len(ptc.tools_from(configuration)) == 4


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"mcpServers": {\n"a": {"command" "x"}}}', "line 2, column 17: this is not valid JSON"),
        ({"mcpServers": []}, "at mcpServers: this must be an object, but it is a list"),
        ({"mcpServers": {"a": {"url": "localhost:80"}}}, "at mcpServers.a.url: this must start with http"),
        ({"mcpServers": {}}, "no server is listed"),
        ({"mcpServers": {"a": {}}}, 'at mcpServers.a: a server needs a "command" or a "url"'),
        (
            {"mcpServers": {"a": {"command": "x", "args": "-y"}}},
            "a.args: this must be a list, but it is text",
        ),
        ({"servers": {"a": {"type": "ws", "url": "ws://x"}}}, "'ws' is not a transport"),
        (
            {"servers": {"a": {"command": "x", "env": {"K": "${input:my-key}"}}}},
            "environment variable MY_KEY",
        ),
        ({"mcp": {"servers": {"a": {"command": "${command:pick}"}}}}, "only the editor knows"),
    ],
)
def test_a_faulty_file_gets_the_place_and_the_cause(tmp_path, content, said):
    with pytest.raises(ptc.ConfigError, match=f"mcp.json.*{said}"):
        ptc.tools_from(write(tmp_path / "mcp.json", content))
