"""How OpenAPI documents are read: their schemas, their styles, and their faults."""

import json
import socket

import jsonschema
import pytest

import ptc_notebook as ptc
from tests.integrations.connectors.support import call, serving
from tests.support.errors import refused

NOWHERE = "http://127.0.0.1:1"


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def content(schema, kind="application/json"):
    return {"content": {kind: {"schema": schema}}}


def document(operation, path="/pets", method="post", **schemas):
    return {"openapi": "3.0.3", "paths": {path: {method: operation}}, "components": {"schemas": schemas}}


def only_tool(source):
    [tool] = ptc.tools_from(source, base_url=NOWHERE)
    return tool


@pytest.fixture(scope="module")
def echo():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            target = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": target + (await receive())["body"]})

    with serving(app) as url:
        yield url


@pytest.mark.parametrize(
    ("location", "style", "explode", "value", "sent"),
    [
        ("path", "simple", False, [1, 2], "/c/1,2"),
        ("path", "simple", True, {"R": 1, "G": 2}, "/c/G=2,R=1"),
        ("path", "label", True, ["a", "b"], "/c/.a.b"),
        ("path", "matrix", True, ["a", "b"], "/c/;color=a;color=b"),
        ("query", "form", False, ["a,b", "c"], "/c?color=a%2Cb,c"),
        ("query", "form", True, {"R": 1, "G": False}, "/c?G=false&R=1"),
        ("query", "form", True, 0, "/c?color=0"),
        ("query", "form", True, "", "/c?color="),
        ("query", "spaceDelimited", False, ["a", "b"], "/c?color=a%20b"),
        ("query", "pipeDelimited", False, ["a", "b"], "/c?color=a%7Cb"),
        ("query", "deepObject", True, {"R": [1]}, "/c?color%5BR%5D%5B0%5D=1"),
    ],
)
def test_each_style_is_written_as_the_specification_shows(echo, location, style, explode, value, sent):
    parameter = {"name": "color", "in": location, "style": style, "explode": explode}
    source = document({"parameters": [parameter]}, "/c/{color}" if location == "path" else "/c", "get")
    assert ptc.tools_from(source, base_url=echo)[0](color=value) == sent


def test_the_documents_own_server_is_the_default(echo):
    source = document({"requestBody": content({"type": "array"})})
    source["servers"] = [{"url": echo + "/{version}/", "variables": {"version": {"default": "v2"}}}]
    assert call(ptc.tools_from(source), "post_pets", body=[1]).result == "/v2/pets[1]"
    with refused("bad-document", 'base_url="http://localhost:8000/api"'):
        ptc.tools_from(source | {"servers": [{"url": "/api"}]})


def test_the_schemas_of_3_0_become_json_schema():
    pet = {
        "required": ["id", "name"],
        "properties": {
            "id": {"type": "integer", "readOnly": True},
            "name": {"type": "string", "nullable": True, "example": "Rex"},
            "pin": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "writeOnly": True},
            "mother": {"allOf": [ref("Pet")], "nullable": True, "description": "If known."},
        },
    }
    cat = {"allOf": [ref("Pet"), {"properties": {"toy": ref("a~1b")}, "required": ["toy"]}]}
    operation = {
        "requestBody": content(ref("Cat")) | {"required": True},
        "responses": {200: content(ref("Pet"))},
    }
    tool = only_tool(document(operation, Pet=pet, Cat=cat, **{"a/b": {"enum": ["ball"]}}))
    jsonschema.Draft202012Validator.check_schema(tool.parameters)
    assert tool.parameters["required"] == ["name", "toy"]
    assert tool.parameters["properties"] == {
        "name": {"type": ["string", "null"]},
        "pin": {"type": "number", "exclusiveMinimum": 0},
        "mother": {
            "anyOf": [{"allOf": [{"$ref": "#/$defs/Pet"}]}, {"type": "null"}],
            "description": "If known.",
        },
        "toy": {"$ref": "#/$defs/a_b"},
    }
    assert list(tool.output_schema["properties"]) == ["id", "name", "mother"]


def test_a_bound_beyond_64_bits_is_kept_as_a_float():
    tool = only_tool(with_body({"properties": {"seed": {"type": "integer", "minimum": -(2**63) - 192}}}))
    assert tool.parameters["properties"]["seed"]["minimum"] == -(2.0**63)


def test_names_are_kept_whole_and_never_clash():
    long = "read_item_items__item_id__get_" + "x" * 30
    paths = {"/a": {"get": {"operationId": long}, "put": {"operationId": long}}, "/b.c/": {"get": {}}}
    tools = ptc.tools_from({"openapi": "3.1.0", "paths": paths}, base_url=NOWHERE)
    assert [tool.name for tool in tools] == [long, f"{long}_2", "get_b_c"]


YAML = """\
openapi: 3.0
paths:
  /pets:
    get:
      parameters:
        - &base {name: on, in: query, schema: {enum: [NO, yes, 2024-01-01, 12:30, 1e3, 010, true, null]}}
        - <<: *base
          name: café
          schema: {$ref: 'parts/more.yaml#/Name'}
      responses:
        200: {$ref: '#/components/responses/404'}
components:
  responses:
    404: {content: {application/json: {schema: {type: [string, null]}}}}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_by_the_rules_of_1_2_and_may_refer_to_a_file_beside_it(tmp_path, encoding):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "more.yaml").write_text("Name: {$ref: '#/Text'}\nText: {type: string}")
    (tmp_path / "api.yaml").write_text(YAML, encoding, newline="\r\n")
    tool = only_tool(tmp_path / "api.yaml")
    values = ["NO", "yes", "2024-01-01", "12:30", 1000.0, "010", True, None]
    assert tool.parameters["properties"] == {"on": {"enum": values}, "café": {"$ref": "#/$defs/Text"}}
    assert tool.output_schema == {"type": ["string", "null"]}


def test_the_slips_of_editing_by_hand_are_read_as_meant(tmp_path):
    (tmp_path / "api.json").write_text("""{"openapi": "3.0.0", // Ours.
        "paths": {"/a": {"get": {"parameters": [
            {"name": "n", "in": "Query", "required": "true", "schema": {"type": "Integer", "minimum": "1"}},
        ]}}}}""")
    parameters = only_tool(tmp_path / "api.json").parameters
    assert (parameters["properties"], parameters["required"]) == (
        {"n": {"type": "integer", "minimum": 1}},
        ["n"],
    )


def test_300_operations_whose_schemas_all_lead_to_one_another(echo):
    def model(n):
        links = {"next": ref(f"M{(n + 1) % 300}"), "all": {"type": "array", "items": ref(f"M{n * 7 % 300}")}}
        return {"type": "object", "properties": {"name": {"type": "string"}, **links}}

    def operation(n):
        return {"requestBody": content(ref(f"M{n}")), "responses": {"200": content(ref(f"M{n}"))}}

    source = {
        "openapi": "3.1.0",
        "paths": {f"/m{n}": {"post": operation(n)} for n in range(300)},
        "components": {"schemas": {f"M{n}": model(n) for n in range(300)}},
    }
    tools = ptc.tools_from(source, base_url=echo)
    assert len(tools) == 300
    assert call(tools, "post_m299", next={"all": [{"name": "x"}]}).status == "ok"
    assert "next.all[0].name" in call(tools, "post_m299", next={"all": [{"name": 1}]}).result["error"]


def with_body(schema, **schemas):
    return document({"requestBody": content(schema)}, **schemas)


BODY = "paths./pets.post.requestBody.content.application/json.schema"
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ('{"openapi": "3.1.0",\n "paths": {,}}', ", line 2, column 12: this is not valid JSON"),
        (
            "openapi: 3.1.0\npaths:\n\t/a: 1",
            ", line 3, column 1: this is not valid YAML (nothing can start with '\\t')",
        ),
        ("openapi: !!python/name:os.getcwd ''", ", line 1, column 10: this is not valid YAML"),
        (" ", " is empty"),
        ("title: Pets", ': there is no "openapi" field'),
        ('// Ours.\n{"openapi" 3}', ", line 2, column 12: this is not valid JSON (unexpected '3')"),
        pytest.param("a: " + "[" * 300 + "]" * 300, ", line 1: this is past the limit", id="deep YAML"),
        pytest.param('{"a":' * 100_000, " is nested deeper than", id="deep JSON"),
        pytest.param(BOMB, ", line 22: this is past the limit", id="aliases"),
        ({"swagger": "2.0"}, ": this is Swagger 2"),
        ({"openapi": "4"}, ", at openapi: this must be a version"),
        ({"openapi": "3.1.0"}, ", at paths: there is no operation here"),
        ({"openapi": "3.1.0", "paths": []}, ", at paths: this must be an object, but it is a list"),
        (document({}, method="fetch"), ", at paths./pets.fetch: this is no method"),
        (
            document({}, "/pets/{id}"),
            ", at paths./pets/{id}.post.parameters: no parameter describes the {id}",
        ),
        (
            document({"parameters": [{"in": "query"}]}),
            ", at paths./pets.post.parameters.0.name: this is missing",
        ),
        (
            document({"parameters": [{"name": "a", "in": "body"}]}),
            ", at paths./pets.post.parameters.0.in: 'body'",
        ),
        (with_body({"type": "string", "maxLength": "long"}), f", at {BODY}.maxLength: this must be a finite"),
        (with_body({"type": "strng"}), f", at {BODY}.type: 'strng' is not a type"),
        (with_body(ref("Pte"), Pet={}), f", at {BODY}.$ref: #/components/schemas/Pte points to nothing"),
        (with_body(ref("A"), A=ref("A")), ", at components.schemas.A.$ref: this reference leads back"),
        (with_body({"$ref": "../up.json"}), f", at {BODY}.$ref: ../up.json is outside the document's folder"),
    ],
)
def test_a_malformed_document_gets_the_file_the_place_and_the_cause(tmp_path, source, said):
    path = tmp_path / "api"
    path.write_text(source if isinstance(source, str) else json.dumps(source))
    with pytest.raises(ptc.ConfigError) as raised:
        only_tool(path)
    assert str(raised.value).startswith(f"{path}{said}")


def test_a_reference_to_a_url_is_never_fetched_and_exclude_goes_round_it():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = with_body({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/pet.json"})
        with refused("bad-document", "pet.json is a URL", 'exclude=["post_pets"]'):
            only_tool(source)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    source["paths"]["/pets"]["get"] = {}
    assert len(ptc.tools_from(source, base_url=NOWHERE, exclude=["POST /pets"])) == 1
