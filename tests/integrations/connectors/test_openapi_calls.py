"""OpenAPI tools that call a real FastAPI application on loopback."""

import socket
import socketserver
import threading
from typing import Annotated

import fastapi
import pydantic
import pytest
from fastapi.responses import PlainTextResponse, RedirectResponse

import ptc_notebook as ptc
from tests.integrations.connectors.support import call, marks, serving

KEY = "sesame-0123456789"
app = fastapi.FastAPI(generate_unique_id_function=lambda route: route.name)
orders = []


class Order(pydantic.BaseModel):
    sku: str = pydantic.Field(description="The product.")
    units: int = 1
    parts: list["Order"] = []


@app.get("/stock/{sku:path}")
def get_stock(sku: str, fresh: bool = False, tags: Annotated[list[str] | None, fastapi.Query()] = None):
    """Counts one product."""
    if sku == "lamp":
        raise fastapi.HTTPException(404, "No such SKU")
    return {"sku": sku, "fresh": fresh, "tags": tags}


@app.get("/orders", response_model=list[Order])
def list_orders():
    return fastapi.responses.JSONResponse([{"sku": 7}])


@app.post("/orders", status_code=201)
def place_order(order: Order, rush: bool = False) -> Order:
    orders.append((order.sku, rush))
    if order.sku == "crash":
        raise RuntimeError
    return order


@app.put("/orders/{sku}")
def replace_order(sku: str, order: Order):
    return [sku, order.sku]


@app.delete("/orders/{sku}", status_code=204)
def cancel_order(sku: str):
    pass


@app.post("/labels")
async def upload(title: Annotated[str, fastapi.Form()], file: fastapi.UploadFile):
    return [title, (await file.read()).decode()]


@app.post("/login")
def login(user: Annotated[str, fastapi.Form()], days: Annotated[int, fastapi.Form()]):
    return PlainTextResponse(f"{user} {days}")


@app.get("/me")
def me(
    x_api_key: Annotated[str, fastapi.Header()],
    x_trace: Annotated[str, fastapi.Header()] = "",
    theme: Annotated[str, fastapi.Cookie()] = "",
):
    if x_trace == "refuse":
        raise fastapi.HTTPException(401, f"{x_api_key} has expired")
    return {"key": x_api_key, "matches": x_api_key == KEY, "trace": x_trace, "theme": theme}


@app.get("/moved")
def moved(to: str):
    return RedirectResponse(to)


@pytest.fixture(scope="module")
def url():
    with serving(app) as url:
        yield url


@pytest.fixture
def tools(url):
    orders.clear()
    return ptc.tools_from(app.openapi(), base_url=url, headers={"X-API-Key": KEY})


def test_a_get_is_a_read_for_programs_and_the_rest_are_direct_writes(tools, url):
    assert {name for name, mark in marks(tools).items() if mark == "programmatic read"} == {
        "get_stock",
        "list_orders",
        "me",
        "moved",
    }
    assert set(marks(tools).values()) == {"programmatic read", "direct write"}
    assert tools[0].description == "Get Stock\nCounts one product."
    assert tools[0].origin == f"OpenAPI GET /stock/{{sku}} at {url.removeprefix('http://')}"
    picked = ptc.tools_from(app, base_url=url, include=["* /orders"], reads=["place_order"])
    assert marks(picked) == {"list_orders": "programmatic read", "place_order": "programmatic read"}


def test_path_and_query_parameters_arrive_exactly(tools):
    arguments = {"sku": "a b/é?#%2F", "fresh": True, "tags": ["x&y=1", "z,w"]}
    assert call(tools, "get_stock", **arguments).result == arguments
    assert call(tools, "get_stock", sku="dock", tags=None).result == {
        "sku": "dock",
        "fresh": False,
        "tags": None,
    }


@pytest.mark.parametrize("sku", ["..", ".", "", "../me"])
def test_a_path_parameter_cannot_lead_to_another_operation(tools, sku):
    assert "sku is part of a path" in call(tools, "get_stock", sku=sku).result["error"]


def test_a_404_is_an_error_that_the_program_can_read(tools):
    run = ptc.execute("text((await tools.get_stock({sku: 'lamp'})).error)", tools=tools)
    assert run.output == 'GET /stock/{sku} answered HTTP 404: {"detail":"No such SKU"}'


def test_a_reply_that_does_not_fit_its_schema_arrives_as_it_is(tools):
    assert tools[1].output_schema["type"] == "array"
    assert call(tools, "list_orders").result == [{"sku": 7}]


def test_a_gated_post_waits_and_is_sent_once(url):
    orders.clear()
    tools = ptc.tools_from(app.openapi(), base_url=url, needs_approval=True, allowed_callers=["programmatic"])
    code = """const {sku} = await tools.get_stock({sku: "dock"});
        text(await tools.place_order({sku, rush: true, parts: [{sku: "cable"}]}))"""
    run = ptc.execute(code, tools=tools)
    assert (run.status, orders) == ("paused", [])
    assert run.resume(True).calls[1].result["parts"] == [{"sku": "cable", "units": 1, "parts": []}]
    assert orders == [("dock", True)]


def test_a_write_that_got_a_500_is_not_repeated_unasked(tools):
    order = tools[2].with_options(allowed_callers=["programmatic"])
    run = ptc.execute("for (const _ of [1, 2]) await tools.place_order({sku: 'crash'})", tools=[order])
    assert (run.status, len(orders)) == ("paused", 1)


def test_bad_arguments_never_reach_the_server(tools):
    assert "parts[0].sku" in call(tools, "place_order", sku="a", parts=[{"sku": 1}]).result["error"]
    assert "'unit' was unexpected" in call(tools, "place_order", sku="a", unit=2).result["error"]
    assert orders == []


def test_each_kind_of_body_and_reply(tools):
    assert call(tools, "replace_order", sku="old", body={"sku": "new"}).result == ["old", "new"]
    assert call(tools, "upload", title="T", file="line é").result == ["T", "line é"]
    assert call(tools, "login", user="a&b", days=3).result == "a&b 3"
    cancelled = call(tools, "cancel_order", sku="dock")
    assert (cancelled.status, cancelled.result) == ("ok", None)


def test_a_header_is_sent_but_never_asked_for_or_recorded(tools, tmp_path):
    code = "text([await tools.me({'x-trace': 'a b', theme: 'dark'}), await tools.me({'x-trace': 'refuse'})])"
    run = ptc.execute(code, tools=tools)
    assert run.calls[0].result == {"key": "[X-API-Key]", "matches": True, "trace": "a b", "theme": "dark"}
    assert "headers=" in run.calls[1].result["error"]
    assert call(tools, "me", **{"x-api-key": "other"}).status == "error"
    run.save(tmp_path / "run.json")
    shown = [(tmp_path / "run.json").read_text(), *(f"{t.origin} {t.source_parts()}" for t in tools)]
    assert KEY not in " ".join(shown)


def test_a_redirect_is_followed_only_on_the_same_server(tools):
    assert call(tools, "moved", to="/me").result["matches"]
    assert "HTTP 307" in call(tools, "moved", to="/moved?to=" * 9 + "/me").result["error"]
    reached = []

    async def elsewhere(scope, receive, send):
        reached.append(scope["type"])

    with serving(elsewhere) as other:
        assert "was not followed" in call(tools, "moved", to=other).result["error"]
    assert "http" not in reached


def test_when_a_server_hangs_up_a_read_is_sent_again_and_a_write_is_not():
    requests = []

    class HangsUp(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().split()[0])

    with socketserver.TCPServer(("127.0.0.1", 0), HangsUp) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        tools = ptc.tools_from(app, base_url=f"http://127.0.0.1:{server.server_address[1]}")
        statuses = [call(tools, name, sku="dock").status for name in ("get_stock", "place_order")]
        server.shutdown()
    assert (statuses, requests) == (["unknown", "unknown"], [b"GET", b"GET", b"POST"])


def test_a_header_reaches_no_store_view_or_export(tools, ptc_home):
    script = ptc.ScriptedModel.program("text(await tools.me({}))"), lambda outputs: outputs[-1]
    me = [tool for tool in tools if tool.name == "me"]
    run = ptc.run("Who am I?", tools=me, model=ptc.ScriptedModel(*script), keep=True)
    assert '"matches":true' in run.answer
    with pytest.warns(UserWarning, match="me could not be carried"):
        exported = [ptc.interop.export(run, format=format) for format in ("python", "json")]
    kept = b"".join(path.read_bytes() for path in ptc_home.rglob("*") if path.is_file())
    assert b"Who am I?" in kept
    assert KEY not in f"{kept} {run} {run.to_html()} {exported}"


def test_a_server_that_is_down_did_not_run_the_call():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        tools = ptc.tools_from(app.openapi(), base_url=f"http://user:{KEY}@127.0.0.1:{held.getsockname()[1]}")
        failed = call(tools, "place_order", sku="dock")
    assert "cannot be reached" in failed.result["error"]
    assert not failed.took_effect
    assert KEY not in failed.result["error"] + tools[0].origin
