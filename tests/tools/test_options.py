"""The options that change what a model is shown of a tool, and tools that come with a schema."""

import functools
import inspect
import json
import socket
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import ptc_notebook as ptc
from ptc_notebook.tools.declarations import declare, list_as_calls
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.tools.options import ToolOptions
from tests.support.errors import refused

TEXT = {"type": "string"}
SKU = {"type": "object", "properties": {"sku": TEXT}, "required": ["sku"]}


class Stock(BaseModel):
    units: int


def echo(**arguments):
    return arguments


def call(tool, arguments=None):
    tool = tool.with_options(allowed_callers=["programmatic"])
    return ptc.execute(f"await tools.{tool.name}({json.dumps(arguments or {})})", tools=[tool]).calls[0]


@pytest.mark.parametrize("function", [ptc.tool, ptc.Tool.with_options])
def test_help_shows_every_option(function):
    assert list(inspect.signature(function).parameters)[1:] == list(ToolOptions.__annotations__)


@pytest.mark.parametrize("function", [ptc.custom_tool, ptc.shell_tool, ptc.apply_patch_tool, ptc.hosted_tool])
def test_help_shows_the_options_of_each_kind(function):
    shown = inspect.signature(function).parameters
    assert "allowed_callers" in shown
    assert not {"options", "returns"} & shown.keys()


def test_with_options_corrects_a_misspelling_and_clears_an_option_given_none():
    tool = ptc.tool(echo, timeout=1, writes=True)
    assert tool.with_options(timeout=None).options == {"writes": True}
    with refused("unknown-option", "timeout"):
        tool.with_options(timeuot=2)


def test_parameters_win_over_other_descriptions_and_add_up():
    def move(sku: Annotated[str, Field(description="Old.")], stock: Stock): ...

    before = ptc.tool(move)
    after = before.with_options(parameters={"sku": "New."}).with_options(parameters={"stock": "Units."})
    assert [field["description"] for field in after.parameters["properties"].values()] == ["New.", "Units."]
    assert (after.spec.strict, before.parameters["properties"]["sku"]["description"]) == (True, "Old.")
    with refused("unknown-parameter", "`skus`", "sku?"):
        before.with_options(parameters={"skus": "New."})


def test_returns_is_shown_and_never_enforced():
    tool = ptc.tool(echo, returns=SKU)
    assert "Promise<{ sku: string }>" in declare([tool.spec])
    assert (tool.spec.output_described, call(tool, {"sku": 1}).result) == (True, {"sku": 1})


def test_returns_leaves_an_annotation_enforced():
    def count() -> int:
        return "many"

    assert call(ptc.tool(count, returns={"type": "string"})).status == "error"


def test_a_definition_and_a_dispatcher_make_a_tool():
    def dispatch(name, /, **arguments):
        return [name, arguments]

    tool = ptc.tool(
        functools.partial(dispatch, "stock"), input_json_schema=SKU, name="stock", description="Units."
    )
    assert (tool.parameters, call(tool, {"sku": "a"}).result) == (SKU, ["stock", {"sku": "a"}])
    assert call(tool, {"sku": 1}).result == {
        "error": "Bad arguments: sku: 1 is not of type 'string'. Call it as stock({sku})."
    }


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (
            echo,
            {"input_json_schema": {"name": "f", "parameters": SKU}},
            ["bad-schema", 'definition["parameters"]'],
        ),
        (echo, {"input_json_schema": {"properties": {"a": {"type": "str"}}}}, ["bad-schema"]),
        (echo, {"input_json_schema": TEXT}, ["bad-schema", "object"]),
        (echo, {"input_json_schema": {"default": object()}}, ["bad-schema"]),
        (lambda arguments: 0, {"input_json_schema": SKU}, ["schema-misses-function"]),
        (echo, {"parameters": SKU}, ["bad-option", "input_json_schema"]),
        (echo, {"returns": Stock}, ["bad-schema", "output_type"]),
        (echo, {"returns": {"units": "int", "type": "row"}}, ["bad-schema", "returns"]),
        (echo, {"big_integers": True}, ["bad-option", "big_integers"]),
    ],
)
def test_a_mistake_names_its_fix(function, options, error):
    with refused(*error):
        ptc.tool(function, name="f", **options)


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, None, 1),
        ({"$ref": "#/$defs/a~1b", "nullable": True}, None, "a"),
        ({"$ref": "#/$defs/a%20b"}, "a", 1),
        ({"$ref": "#/properties/other/anyOf/1"}, True, 1),
        ({"$ref": "#count"}, 1, "a"),
        ({"type": "array", "items": [TEXT]}, ["a"], [1]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "a", 1),
    ],
)
def test_schemas_from_the_wild_are_checked(field, good, bad):
    schema = {
        "properties": {"value": field, "other": {"anyOf": [TEXT, {"type": "boolean"}]}},
        "$defs": {"a/b": {"$anchor": "count", "type": "integer"}, "a b": TEXT},
    }
    tool = ptc.tool(echo, input_json_schema=schema)
    assert [call(tool, {"value": value}).status for value in (good, bad)] == ["ok", "error"]
    assert "value?: unknown" not in declare([tool.spec])


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf", "allOf"])
def test_parameters_under_a_top_level_branch_are_declared_and_can_be_described(keyword):
    by_id = {"properties": {"id": {"type": "integer", "description": "Its number."}}, "required": ["id"]}
    tool = ptc.tool(echo, input_json_schema={keyword: [SKU, by_id]}, parameters={"sku": "Its code."})
    for text in declare([tool.spec]), list_as_calls([tool.spec]):
        assert "/** Its code. */ sku: string" in text
        assert "/** Its number. */ id: number" in text
    assert "'sku' is a required property" in call(tool).result["error"]


def test_a_dangling_reference_is_unknown_with_a_warning_and_a_url_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        schema = {"properties": {"a": {"$ref": "#/$defs/gone"}, "b": {"$ref": url}, "c": TEXT}}
        with pytest.warns(UserWarning, match=r"echo's parameters refers to #/\$defs/gone, http"):
            tool = ptc.tool(echo, input_json_schema=schema)
            assert [call(tool, {"a": 1, "b": 2, "c": c}).status for c in ("c", 3)] == ["ok", "error"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "{ a?: unknown; b?: unknown; c?: string }" in declare([tool.spec])


def test_an_imported_tool_keeps_its_nature_under_other_options():
    def count(sku) -> Stock:
        return {"units": None}

    tool = ImportedTool(count, "Shop", source_parts=lambda: ["v1"]).with_options(parameters={"sku": "Code."})
    assert (tool.origin, tool.source_parts(), tool.spec.unknown_effect) == ("Shop", ["v1"], True)
    assert (tool.spec.output_described, tool.output_schema["required"]) == (True, ["units"])
    assert call(tool, {"sku": "a"}).result == {"units": None}
    for mark in {"writes": False}, {"writes": True}, {"needs_approval": True}:
        assert not tool.with_options(**mark).spec.unknown_effect


def test_an_imported_tool_with_an_invalid_schema_is_declared_and_left_to_its_owner():
    schema = {
        "properties": {"a": {"type": "file", "required": True, "description": "A file."}},
        "required": None,
    }
    tool = ImportedTool(echo, "Shop", input_json_schema=schema, output_json_schema={"type": "row"})
    assert "/** A file. */ a?: any" in declare([tool.spec])
    assert call(tool, {"a": 1}).result == {"a": 1}
    assert tool.with_options(output_type=Stock).spec.strict_output
