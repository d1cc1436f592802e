"""MCP servers that misbehave, and connections that are used from several threads and processes."""

import asyncio
import concurrent.futures
import gc
import json
import pickle
import subprocess
import sys
import time

import psutil
import pytest
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.requests import Request
from starlette.responses import Response

import ptc_notebook as ptc
from ptc_notebook.interop import from_mcp
from tests.integrations.connectors.support import call, serving
from tests.support.errors import refused
from tests.support.mcp_servers import BY_HAND

TOKEN = "sesame-0123456789"
KEY = {"Authorization": f"Bearer {TOKEN}"}


class Shop:
    """A real server behind a gateway, which makes it speak the 2025 protocol with its sessions."""

    def __init__(self):
        self.orders, self.token, self.sessions = [], TOKEN, set()
        self.restart_after = self.forgotten = None
        server = MCPServer("shop", log_level="CRITICAL")

        @server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
        def whoami(fail: bool = False):
            if fail:
                raise ToolError(f"{TOKEN} has expired")
            return {"token": TOKEN, "orders": len(self.orders)}

        @server.tool()
        def order(sku: str) -> str:
            self.orders.append(sku)
            return sku

        self.app = server.streamable_http_app(json_response=True)

    def restart(self):
        self.sessions.clear()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        body, session = await request.body(), request.headers.get("mcp-session-id")
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return await Response(status_code=401)(scope, receive, send)
        if request.method == "GET" or b"server/discover" in body:
            return await Response(status_code=405)(scope, receive, send)
        if session and session not in self.sessions:
            if self.forgotten:
                return await self.forgotten(scope, receive, send)
            scope["headers"] = [(k, b"0" if k == b"mcp-session-id" else v) for k, v in scope["headers"]]

        async def replay():
            return {"type": "http.request", "body": body}

        async def answer(message):
            if message["type"] == "http.response.start":
                if not session:
                    self.sessions.add(dict(message["headers"])[b"mcp-session-id"].decode())
                if self.restart_after and self.restart_after in body:
                    message["status"] = 404
                    self.restart()
            await send(message)

        return await self.app(scope, replay, answer)


@pytest.fixture
def shop():
    shop = Shop()
    with serving(shop) as url, from_mcp(f"{url}/mcp", headers=KEY) as shop.tools:
        yield shop


def test_a_flawed_schema_costs_no_other_tool():
    with pytest.warns(UserWarning, match="broken is left out. Its properties"):
        tools = from_mcp([*BY_HAND, "flawed"])
    assert [tool.name for tool in tools] == ["first", "untyped", "rows"]
    assert tools[1].output_schema == {"properties": {"count": {"type": "integer"}}}
    assert [call(tools, tool.name).result for tool in tools] == ["done", {"count": 2}, [{"count": 1}]]


def test_include_and_exclude_pick_tools():
    assert [tool.name for tool in from_mcp(BY_HAND, include=["*s*"], exclude=["refuse"])] == [
        "first",
        "letters",
        "miscount",
    ]
    with refused("unknown-tool", "frist", "first"):
        from_mcp(BY_HAND, exclude=["frist"])


NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No valid session ID"}}


@pytest.mark.parametrize(
    "forgotten", [None, Response(json.dumps(NO_SESSION), 400, media_type="application/json")]
)
def test_a_restart_costs_no_call_and_repeats_no_write(shop, forgotten):
    shop.forgotten = forgotten
    shop.restart()
    assert call(shop.tools, "order", sku="dock").status == "ok"
    shop.restart()
    code = "text((await Promise.all([1, 2, 3, 4].map(() => tools.whoami({})))).map(me => me.orders))"
    assert ptc.execute(code, tools=shop.tools).output == "[1,1,1,1]"
    assert len(shop.sessions) == 1


def test_a_write_that_gets_a_404_is_not_sent_again(shop):
    shop.restart_after = b'"order"'
    lost = call(shop.tools, "order", sku="dock")
    assert (lost.status, shop.orders) == ("unknown", ["dock"])
    assert call(shop.tools, "whoami").result["orders"] == 1


def test_a_read_that_the_user_marks_as_a_write_is_not_sent_again(shop):
    shop.restart_after = b'"whoami"'
    assert call([shop.tools[0].with_options(writes=True)], "whoami").status == "unknown"


def test_a_401_in_a_call_says_to_give_headers_and_that_nothing_ran(shop):
    shop.token = "another"
    for made in (call(shop.tools, "order", sku="dock"), call(shop.tools, "whoami")):
        assert "did not run" in made.result["error"]
        assert "HTTP 401. Send valid credentials with headers=" in made.result["error"]
        assert not made.took_effect


def test_a_header_that_the_server_echoes_is_not_recorded(shop, tmp_path):
    run = ptc.execute("text([await tools.whoami({}), await tools.whoami({fail: true})])", tools=shop.tools)
    assert run.calls[0].result["token"] == "[Authorization]"
    assert "[Authorization] has expired" in run.calls[1].result["error"]
    run.save(tmp_path / "run.json")
    shown = [
        (tmp_path / "run.json").read_text(),
        *(f"{t.origin} {list(t.source_parts())}" for t in shop.tools),
    ]
    assert TOKEN not in " ".join(shown)


def test_a_header_that_cannot_be_sent_is_refused_without_its_value():
    with refused("bad-header", "X-Key") as raised:
        from_mcp("http://127.0.0.1:1/mcp", headers={"X-Key": f"{TOKEN}\nmore"})
    assert TOKEN not in str(raised.value)


def test_threads_can_connect_to_one_server_and_call_it_at_once():
    def work(_):
        tools = from_mcp(BY_HAND)
        return [call(tools, "first").result for _ in range(3)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8), timeout=120)) == [["done"] * 3] * 8


FORKS = """
import os, sys
import ptc_notebook as ptc
from tests.integrations.connectors.support import call

command, url = sys.argv[1:3], sys.argv[3]
local = ptc.interop.from_mcp(command)
remote = ptc.interop.from_mcp(url, headers={"Authorization": sys.argv[4]})
if os.fork() == 0:
    print(call(local, "first").result["error"])
    print(call(remote, "whoami").status)
    local.close()
    print(call(ptc.interop.from_mcp(command), "first").result)
    sys.exit()
os.wait()
print(call(local, "first").result, call(remote, "whoami").status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_after_a_fork_a_url_works_and_a_command_says_why_not(shop):
    arguments = [*BY_HAND, shop.tools.address.url, KEY["Authorization"]]
    printed = subprocess.check_output([sys.executable, "-c", FORKS, *arguments], text=True, timeout=240)
    refusal, *others = printed.splitlines()
    assert "another process, which this one was forked or spawned from, so first did not run" in refusal
    assert others == ["ok", "done", "done ok"]


def test_a_copy_of_a_tool_shares_its_connection():
    tools = from_mcp([*BY_HAND, "facts"])
    copied = pickle.loads(pickle.dumps(tools[0]))
    assert call([copied], "first").result == call(tools, "first").result


def test_a_server_stops_once_none_of_its_tools_is_left():
    tools = from_mcp([*BY_HAND, "facts", "dropped"])
    pid = call(tools, "first").result["pid"]
    del tools
    deadline = time.monotonic() + 60
    while psutil.pid_exists(pid) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.05)
    assert not psutil.pid_exists(pid)


def test_the_source_of_a_tool_follows_the_files_in_its_command_but_not_a_key(tmp_path):
    script = tmp_path / "server.py"
    script.write_text(f"import runpy; runpy.run_path({BY_HAND[1]!r})")

    def source(**env):
        return list(from_mcp([sys.executable, "server.py"], cwd=tmp_path, env=env)[0].source_parts())

    before = source(API_KEY="one")
    assert source(API_KEY="two") == before != source(REGION="north")
    script.write_text(f"{script.read_text()}\nedited = True")
    assert source(API_KEY="one") != before


@pytest.mark.parametrize("status", [429, 503])
def test_a_gateway_that_turns_a_call_away_is_an_outage_and_a_tools_own_error_is_not(shop, status):
    with pytest.raises(Exception, match="has expired") as own:
        asyncio.run(shop.tools[0](fail=True))
    shop.forgotten = Response(status_code=status)
    shop.restart()
    with pytest.raises(Exception, match=f"HTTP {status}") as turned_away:
        asyncio.run(shop.tools[0]())
    assert (own.value.outage, turned_away.value.outage) == (False, True)


def test_a_server_that_has_died_is_an_outage():
    with from_mcp([*BY_HAND, "facts"]) as tools:
        psutil.Process(asyncio.run(tools[0]())["pid"]).kill()
        for _ in range(2):
            with pytest.raises(Exception, match="MCP server") as raised:
                asyncio.run(tools[0]())
            assert raised.value.outage
