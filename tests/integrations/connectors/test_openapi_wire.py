"""What an OpenAPI tool puts on the wire, and what it makes of a reply's headers."""

import base64
import json
from urllib.parse import parse_qsl

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

import ptc_notebook as ptc
from ptc_notebook.models.outages import is_outage
from tests.integrations.connectors.support import call, serving
from tests.integrations.connectors.test_openapi_documents import content, document, ref
from tests.support import server as wire

KEY = "canary-4815162342"
PNG = b"\x89PNG\x00\xff"
DATA_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
TEXT, OBJECT = {"type": "string"}, {"type": "object"}
PAGE = {"name": "page", "in": "query", "schema": {"type": "integer"}}
STATE = {"name": "state", "in": "query", "schema": TEXT}


class Service:
    """It answers with `reply`, a response or a function of the request, and keeps the last request."""

    reply = JSONResponse("done")

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.request = Request(scope, receive)
            self.body, self.query = await self.request.body(), scope["query_string"].decode()
            reply = self.reply if isinstance(self.reply, Response) else self.reply(self.request)
            await reply(scope, receive, send)

    def tools(self, operation, method="post", components=(), headers=None, **schemas):
        source = document({"operationId": "f", **operation}, method=method, **schemas)
        source["components"].update(components)
        return ptc.tools_from(source, base_url=self.url, headers=headers)


@pytest.fixture(scope="module")
def running():
    service = Service()
    with serving(service) as service.url:
        yield service


@pytest.fixture
def service(running):
    running.reply, running.body = Service.reply, None
    return running


def three_pages(request):
    page = int(request.query_params.get("page", 1))
    link = f'<{request.url.include_query_params(page=page + 1)}>; rel="next", <{request.url}>; rel="self"'
    return JSONResponse([page * 10], headers={"Link": link} if page < 3 else {})


def listing(*headers, parameters=(PAGE, STATE)):
    reply = content({"type": "array"}) | {"headers": {name: {"schema": TEXT} for name in headers}}
    return {"parameters": list(parameters), "responses": {"200": reply}}


def test_a_declared_link_lets_a_program_fetch_every_page(service):
    service.reply = three_pages
    tools = service.tools(listing("Link", "X-RateLimit-Limit"), "get")
    code = """let total = 0;
        for (let next = {state: "open"}; next; ) {
          const page = await tools.f(next);
          total += page.body[0];
          next = page.next;
        }
        text(total)"""
    run = ptc.execute(code, tools=tools)
    assert (run.output, run.calls[2].arguments) == ("60", {"state": "open", "page": 3})
    assert run.calls[2].result == {"body": [30], "headers": {"link": None}, "next": None}
    assert [call.note for call in run.calls] == [""] * 3
    assert "call again with `next`" in json.dumps(tools[0].output_schema)


@pytest.mark.parametrize("route", ["local", "direct"])
def test_an_undeclared_link_leaves_the_result_alone_and_the_model_is_told(service, route):
    service.reply = three_pages
    tools = [service.tools(listing(), "get")[0].with_options(allowed_callers=["direct", "programmatic"])]
    model = ptc.ScriptedModel
    first = model.program("text((await tools.f({}))[0])") if route == "local" else model.calls(("f", {}))
    run = ptc.run("Total?", tools=tools, model=model(first, lambda seen: seen[-1]), route=route)
    assert run.calls[0].result == [10]
    assert 'one page of more. The next takes the arguments {"page": 2}' in run.answer
    assert call(tools, "f", page=3).note == ""


@pytest.mark.parametrize(("last", "codes"), [(1, ["one-page"]), (3, [])])
def test_a_program_with_no_model_gets_a_finding_if_it_leaves_a_page(service, last, codes):
    service.reply = three_pages
    code = f"text(await tools.f({{page: {last}}}))"
    assert [
        found.code for found in ptc.execute(code, tools=service.tools(listing(), "get")).findings()
    ] == codes


def test_a_tool_that_is_called_by_hand_warns_of_a_next_page(service):
    service.reply = three_pages
    (tool,) = service.tools(listing(), "get")
    with pytest.warns(UserWarning, match='{"page": 2}'):
        assert tool() == [10]


def hosted_paging(name, pages, answer):
    """The responses of a hosted program that fetches these pages, one after another."""
    calls = [wire.call("f", {"page": page}, program=name) for page in pages]
    ending = [wire.program_output("sum", name), wire.message(answer)]
    return [wire.program("...", name), calls[0]], *calls[1:], ending


@pytest.mark.filterwarnings("ignore:The output schema")
def test_an_answer_from_page_one_of_a_hosted_program_is_asked_for_again(service, server, tmp_path):
    service.reply = three_pages
    server.will(*hosted_paging("first", [1], "10"), *hosted_paging("second", [1, 2, 3], "60"))
    options = {"tools": service.tools(listing(), "get"), "route": "hosted", "cassette": tmp_path / "c.json"}
    run = ptc.run("Total?", model=server.model(), **options)
    assert [message["content"] for message in run.messages] == ["Total?", "60"]
    assert server.requests[1]["input"][-1]["output"] == "[10]"
    assert '{"page": 2}' in server.requests[2]["input"][-1]["content"]
    assert (len(server.requests), ptc.run("Total?", **options).answer) == (6, "60")


@pytest.mark.filterwarnings("ignore:The output schema")
def test_a_hosted_cassette_that_heard_of_no_next_page_plays_as_it_ran(service, server, tmp_path):
    service.reply = JSONResponse([10])
    server.will(*hosted_paging("first", [1], "10"))
    options = {"tools": service.tools(listing(), "get"), "route": "hosted", "cassette": tmp_path / "c.json"}
    ptc.run("Total?", model=server.model(), **options)
    service.reply = three_pages
    assert ptc.run("Total?", **options).answer == "10"


@pytest.mark.filterwarnings("ignore:The output schema")
def test_a_hosted_direct_call_keeps_its_json_and_its_note_follows(service, server):
    service.reply = three_pages
    tool = service.tools(listing(), "get")[0].with_options(allowed_callers=["direct", "programmatic"])
    server.will(wire.call("f", {}), "10, on the first page")
    assert ptc.run("Total?", tools=[tool], model=server.model(), route="hosted").status == "completed"
    output, note = server.requests[1]["input"][-2:]
    assert (output["output"], "one page of more" in note["content"]) == ("[10]", True)


def test_a_program_that_fetched_every_page_is_told_of_no_more(service):
    service.reply = three_pages
    code = "for (const page of [1, 2, 3]) text((await tools.f({ page }))[0])"
    model = ptc.ScriptedModel(ptc.ScriptedModel.program(code), lambda seen: seen[-1])
    assert ptc.run("Total?", tools=service.tools(listing(), "get"), model=model).answer == "10\n20\n30"


def test_a_next_page_that_the_tool_cannot_ask_for_is_never_called_the_last(service):
    service.reply = three_pages
    assert "cannot fetch the next" in call(service.tools(listing("Link", parameters=()), "get"), "f").note


def test_location_and_retry_after_are_not_lost(service):
    service.reply = Response(status_code=202, headers={"Location": "/jobs/7", "Retry-After": "5"})
    declared = service.tools({"responses": {"202": {"headers": {"Location": {}, "Retry-After": {}}}}})
    assert call(declared, "f").result == {
        "body": None,
        "headers": {"location": "/jobs/7", "retry-after": "5"},
    }
    plain = call(service.tools({}), "f")
    assert (plain.result, "/jobs/7" in plain.note, "retry-after: 5" in plain.note) == (None, True, True)
    service.reply = Response(status_code=429, headers={"Retry-After": "30"})
    assert "Retry-After: 30" in call(declared, "f").result["error"]


@pytest.mark.parametrize(("status", "outage"), [(404, False), (408, True), (429, True), (503, True)])
def test_a_service_that_cannot_answer_is_an_outage_and_its_page_gives_a_title(service, status, outage):
    service.reply = Response("<html><title>Sorry</title><body>...</body></html>", status)
    with pytest.raises(Exception, match='an HTML page, "Sorry"') as raised:
        service.tools({})[0]()
    assert (raised.value.outage, is_outage(raised.value)) == (outage, outage)


def form(kind, encoding, **fields):
    return {"requestBody": {"content": {kind: {"schema": {"properties": fields}, "encoding": encoding}}}}


def test_a_form_follows_its_encoding(service):
    deep = {"style": "deepObject", "explode": True}
    encoding = {"items": deep, "tags": {"explode": False}, "rows": {"contentType": "application/json"}}
    operation = form(
        "application/x-www-form-urlencoded", encoding, items={}, tags={}, rows={}, ids={}, note={}
    )
    items = [{"price": "a&b", "data": {"live": True}}]
    call(service.tools(operation), "f", items=items, tags=["x", "y"], rows=[1, 2], ids=[3, 4], note="é =")
    assert service.request.headers["content-type"] == "application/x-www-form-urlencoded"
    assert parse_qsl(service.body.decode()) == [
        ("items[0][price]", "a&b"),
        ("items[0][data][live]", "true"),
        ("tags", "x,y"),
        ("rows", "[1, 2]"),
        ("ids", "3"),
        ("ids", "4"),
        ("note", "é ="),
    ]


def test_a_data_url_is_sent_as_its_bytes(service):
    binary = TEXT | {"format": "binary"}
    tools = service.tools({"requestBody": content(binary, "image/*")})
    call(tools, "f", body=DATA_URL)
    assert (service.body, service.request.headers["content-type"]) == (PNG, "image/png")
    assert "cannot be decoded" in call(tools, "f", body="data:image/png;base64,A").result["error"]
    operation = form("multipart/form-data", {"link": {"style": "deepObject"}}, file=binary, link=OBJECT)
    call(service.tools(operation), "f", file=DATA_URL, link={"create": True})
    assert b"Content-Type: image/png\r\n\r\n" + PNG in service.body
    assert b'name="link[create]"\r\n\r\ntrue' in service.body


def test_an_optional_body_may_be_left_out_but_not_half_given(service):
    tools = service.tools({"requestBody": content({"properties": {"a": TEXT, "b": TEXT}, "required": ["a"]})})
    assert "also needs a" in call(tools, "f", b="x").result["error"]
    assert service.body is None
    assert (call(tools, "f").result, service.body) == ("done", b"")


def test_properties_beside_a_reference_are_kept(service):
    pet = {"properties": {"name": TEXT}, "required": ["name"]}
    dog = ref("Pet") | {"properties": {"breed": TEXT}}
    schema = ref("Dog") | {"properties": {"age": {"type": "integer"}}, "required": ["age"]}
    operation = {"requestBody": content(schema) | {"required": True}, "responses": {"200": content(schema)}}
    tools = service.tools(operation, Pet=pet, Dog=dog)
    call(tools, "f", name="Rex", breed="pug", age=3)
    assert json.loads(service.body) == {"name": "Rex", "breed": "pug", "age": 3}
    assert tools[0].parameters["required"] == ["name", "age"]
    assert all(name in json.dumps(tools[0].output_schema) for name in ("name", "breed", "age"))


def test_reserved_signs_pass_where_allowed_but_cannot_add_a_parameter(service):
    call(service.tools({"parameters": [STATE | {"allowReserved": True}]}), "f", state="a/b:c%2F 5%&x=1#+")
    assert service.query == "state=a/b:c%2F%205%25%26x=1%23%2B"


@pytest.mark.parametrize("place", ["query", "cookie", "header"])
def test_a_key_goes_where_its_scheme_says_and_is_never_recorded(service, place, tmp_path):
    schemes = {"securitySchemes": {"key": {"type": "apiKey", "in": place, "name": "appid"}}}
    operation = listing(parameters=[PAGE, {"name": "appid", "in": place, "required": True}])
    tools = service.tools(operation, "get", schemes, {"appid": KEY})
    service.reply = lambda request: JSONResponse(
        f"Saw {KEY}", 200 if "page" in service.query else 403, {"Link": f"</x?appid={KEY}&at=2>; rel=next"}
    )
    run = ptc.execute("text([await tools.f({page: 1}), await tools.f({})])", tools=tools)
    request = service.request
    places = {"query": request.query_params, "cookie": request.cookies, "header": request.headers}
    assert {name: found.get("appid") for name, found in places.items()} == dict.fromkeys(places) | {
        place: KEY
    }
    run.save(tmp_path / "run.json")
    assert run.calls[0].result == "Saw [appid]"
    assert KEY not in f"{(tmp_path / 'run.json').read_text()} {tools[0].source_parts()}"


def test_a_key_in_base_url_is_hidden_where_it_is_echoed(service):
    service.reply = lambda request: JSONResponse(str(request.url))
    tools = ptc.tools_from(document({"operationId": "f"}), base_url=f"{service.url}?api_key=in-url-0123")
    assert call(tools, "f").result.endswith("api_key=[api_key]")
