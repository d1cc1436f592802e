"""Whatever is known to be a credential reaches no model, store, view, folder or export."""

import json
import sys
from pathlib import Path

import fastapi
import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

import ptc_notebook as ptc
from ptc_notebook import interop
from ptc_notebook.record import secrets
from tests.integrations.connectors.support import serving
from tests.integrations.importing.test_credentials import log_with
from tests.store.test_history import contents
from tests.support.server import error, message, run_program
from tests.support.shop import BOTH, scripted

PLACES = [
    "query",
    "userinfo",
    "variable",
    "header",
    "body",
    "path",
    "query2",
    "guarded",
    "cause",
    "handled",
    "grader",
    "key",
    "setup",
    "user",
    "api",
    "mcp",
    "judge",
    "log",
]
KEYS = {place: f"canary{number}x{place}" for number, place in enumerate(PLACES)}
CALL_ALL = (
    "for (const name of ['fetch', 'login', 'handled', 'person', 'me', 'sync']) text(await tools[name]({}))"
)

MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("crm")

@server.tool(annotations={"readOnlyHint": True}, structured_output=False)
def sync():
    raise ToolError(os.environ["CRM_TOKEN"] + " has expired")

server.run()
"""


def refuse(url):
    httpx.Response(401, request=httpx.Request("GET", url)).raise_for_status()


def fetch() -> str:
    print("using", KEYS["variable"], f"postgres://app:{KEYS['userinfo']}@db/shop")
    refuse(f"https://shop.example/items?sku=dock&api_key={KEYS['query']}")


def login() -> str:
    try:
        refuse(f"https://shop.example/login?access_token={KEYS['cause']}")
    except httpx.HTTPError as cause:
        raise ptc.ToolError(f"{KEYS['variable']} was refused") from cause


def handled() -> dict:
    refuse(f"https://shop.example/?client_secret={KEYS['handled']}")


class Person(BaseModel):
    age: int


def person() -> Person:
    return {"age": KEYS["guarded"]}


def leaking(place):
    return lambda *_: refuse(f"https://shop.example/?api_key={KEYS[place]}")


@pytest.fixture
def remote_api():
    """An OpenAPI tool whose server echoes its header in an error."""
    app = fastapi.FastAPI()

    @app.get("/me", operation_id="me")
    def me(request: fastapi.Request):
        raise fastapi.HTTPException(403, f"{request.headers['x-shop']} may not")

    with serving(app) as address:
        yield ptc.tools_from(
            app.openapi(), base_url=address, headers={"X-Shop": KEYS["api"]}, allowed_callers=BOTH
        )


@pytest.fixture
def local_server(tmp_path_factory):
    """An MCP tool whose process echoes its own secret variable in an error."""
    script = tmp_path_factory.mktemp("mcp") / "crm.py"
    script.write_text(MCP_SERVER)
    tools = interop.from_mcp([sys.executable, script], BOTH, env={"CRM_TOKEN": KEYS["mcp"]})
    yield tools
    tools.close()


def world(case):
    return case.prompt != "No." or leaking("setup")()


def tools():
    explain = {"failure_error_function": lambda error: {"said": str(error)}}
    guard = {"tool_output_guardrails": [lambda call, result: None]}
    options = {handled: explain, person: guard | {"failure_error_function": lambda error: {"age": 0}}}
    return [ptc.tool(f, allowed_callers=BOTH, **options.get(f, {})) for f in (fetch, login, handled, person)]


@pytest.mark.filterwarnings("ignore")
def test_a_canary_planted_in_every_place_is_in_no_output(
    server, remote_api, local_server, ptc_home, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_TOKEN", KEYS["variable"])
    model = ptc.OpenAIModel("test-model", base_url=server.url, api_key=KEYS["key"])
    settings = {
        "extra_headers": {"X-Team": KEYS["header"]},
        "extra_body": {"api_key": KEYS["body"], "top_k": 3},
    }
    options = {"tools": [*tools(), *remote_api, *local_server], "model": model, "settings": settings}
    address = f"https://mcp.example/s/{KEYS['path']}/mcp?key={KEYS['query2']}"
    remote = ptc.hosted_tool({"type": "mcp", "server_label": "crm", "server_url": address})
    echo = f"refused {KEYS['header']} {KEYS['body']} {KEYS['key']} at {address}"
    failed_call = {"type": "mcp_call", "id": "m", "server_label": "crm", "name": "f", "arguments": "{}"}

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    watched = {"keep": True, "on_event": interop.trace_to(provider, content=True)}
    judge = ptc.Judge("It is polite.", model, settings={"extra_headers": {"X-Judge": KEYS["judge"]}})

    server.will(run_program(CALL_ALL), "Done.")
    runs = [ptc.run("Go.", cassette="cassette.json", **options, **watched)]
    options_with_remote = options | watched | {"tools": [remote], "route": "direct"}
    server.will(error(400, echo), [failed_call | {"error": f"No answer from {address}"}, message("Down.")])
    runs += [ptc.run("Ask.", **options_with_remote) for _ in range(2)]
    runs.append(interop.import_run(log_with(f"Error: 401 for https://shop.example/?api_key={KEYS['log']}")))
    reports = []
    for place in ({"folder": "study"}, {"name": "kept"}):
        server.will(run_program(CALL_ALL), "Done.", "Hello.", "Bye.", error(400, f"refused {KEYS['judge']}"))
        cases = [
            ptc.Case("Go.", expect=leaking("grader")),
            ptc.Case("Hi.", user=leaking("user")),
            ptc.Case("No."),
            ptc.Case("Bye.", expect=judge),
        ]
        reports.append(ptc.evaluate(cases, setup=world, concurrency=1, **place, **options))

    assert [run.status for run in runs] == ["completed", "failed", "completed", "completed"]
    assert [call.status for call in runs[0].calls] == ["error"] * 6
    assert "has expired" in runs[0].output and "refused [redacted]" in reports[0].to_html()
    assert "sku=dock&api_key=[redacted]" in runs[0].calls[0].result["error"]
    assert (server.requests[0]["api_key"], server.requests[2]["tools"][0]["server_url"]) == (
        KEYS["body"],
        address,
    )
    outputs = {"the model's input": json.dumps([request["input"] for request in server.requests])}
    outputs["spans"] = "".join(span.to_json() for span in spans.get_finished_spans())
    for number, shown in enumerate([*runs, *reports]):
        outputs[f"view {number}"] = f"{shown}{shown._repr_mimebundle_()}{shown.to_html()}"
    for number, report in enumerate(reports):
        report.versions[1].save(f"version{number}.json")
        outputs[f"summary {number}"] = report.to_markdown()
    for number, run in enumerate(runs):
        run.save(f"{number}.json")
        outputs[f"inspector {number}"] = run.to_html(interactive=True)
        formats = ["json"] if run is runs[-1] else ["request", "json", "python"]
        formats += ["typescript", "javascript", "notebook", "pytest"] if run.programs else []
        outputs |= {f"{name} {number}": str(interop.export(run, format=name)) for name in formats}
    outputs |= {str(path): path.read_text(errors="ignore") for path in Path().rglob("*") if path.is_file()}
    outputs["store"] = contents(ptc_home).decode(errors="ignore")
    assert "HTTPStatusError" in outputs["spans"]
    assert "HTTPStatusError" in outputs["store"] and any(name.startswith("study") for name in outputs)
    assert [(name, place) for name, text in outputs.items() for place in KEYS if KEYS[place] in text] == []


def test_a_result_is_the_users_own(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEYS["variable"])
    link = f"https://shop.example/?api_key={KEYS['variable']}"
    assert (
        ptc.execute(
            "text(await tools.f())", tools=[ptc.tool(lambda: link, name="f", allowed_callers=BOTH)]
        ).output
        == link
    )


def test_an_invalid_result_is_quoted_only_if_no_guardrail_should_have_seen_it():
    for guardrails in ([], [lambda call, result: None]):
        tool = ptc.tool(person, allowed_callers=BOTH, tool_output_guardrails=guardrails)
        said = ptc.run("Go.", tools=[tool], model=scripted("await tools.person({})")).error.message
        assert ("result.age" in said, KEYS["guarded"] in said) == (True, not guardrails)


def test_a_credential_that_a_cut_would_split_is_hidden_whole(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEYS["variable"])

    def noisy():
        print("." * (64 * 1024 - 10) + KEYS["variable"])
        raise ptc.ToolError("." * 3990 + KEYS["variable"])

    (call,) = ptc.execute("await tools.noisy()", tools=[noisy]).calls
    assert "canary" not in call.printed + call.result["error"]


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("GET /w?q=Oslo&appid=0123456789ab", "GET /w?q=Oslo&appid=[redacted]"),
        ("?hapikey=abc&authtoken=def&code=DE", "?hapikey=[redacted]&authtoken=[redacted]&code=DE"),
        ("/api/stock?code=" + "aB3_" * 13, "/api/stock?code=[redacted]"),
        ("?X-Amz-Signature=0a1b2c3d4e5f&x=1", "?X-Amz-Signature=[redacted]&x=1"),
        ("{'x-api-key': 'abc', 'accept': 'json'}", "{'x-api-key': '[redacted]', 'accept': 'json'}"),
        ('connect(user="ada", password="pw")', 'connect(user="ada", password="[redacted]")'),
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer [redacted]"),
        ("Authorization: Basic YWRhOnNlY3JldA==", "Authorization: Basic [redacted]"),
        ("for url 'https://0a1b2c3d4e5f6a@git.example/a'", "for url 'https://[redacted]@git.example/a'"),
        ("https://0a1b2c3d4e5f6a:X@shop.example", "https://[redacted]@shop.example"),
        ("ssh://git@git.example and postgres://reporting_reader@db", None),
        ("https://api.telegram.org/bot123:ABCdefGHI/x", "https://api.telegram.org/bot[redacted]/x"),
        ("?page_token=abcdefgh1234&key=dock&sort_key=created_at", None),
        (
            "KeyError: 'sku' in {'key': 'desk-lamp', 'token': 'the'} by customer_name in /etc/app/key.json",
            None,
        ),
    ],
)
def test_only_credentials_are_cleaned(monkeypatch, text, cleaned):
    monkeypatch.setenv("SORT_KEY", "customer_name")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/key.json")
    assert secrets.clean(text) == secrets.clean(secrets.clean(text)) == (cleaned or text)


@pytest.mark.parametrize(
    "address", ["https://mcp.deepwiki.com/mcp", "https://x.example/@org/github-mcp/gpt-4o-mini/v1beta1/sse"]
)
def test_an_address_with_no_key_is_kept_whole(address):
    assert secrets.clean_url(address) == address


def test_a_setting_that_holds_several_credentials_is_not_saved_and_a_schema_is():
    schema = {"password": {"type": "string", "description": "8 letters"}, "headers": {"$ref": "#/$defs/H2"}}
    plain = {"schema": schema, "extra_headers": {"anthropic-beta": "tools-2025-01-01"}}
    several = {"api_keys": ["canary12"], "credentials": {"a": "canary34"}, "headers": {"X": "Key canary56"}}
    assert secrets.without_secrets(plain | several) == plain
