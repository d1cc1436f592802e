"""What the caller receives when an MCP result has both a structure and content."""

import pytest
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

import ptc_notebook as ptc
from tests.integrations.connectors.support import call

IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
PICTURE = {"type": "image", "url": "data:image/png;base64,AAAA"}
CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


def text(said):
    return {"type": "text", "text": said}


def answered(content, schema=None, **fields):
    async def listing(context, params):
        return types.ListToolsResult(
            tools=[types.Tool(name="f", input_schema={"type": "object"}, output_schema=schema)]
        )

    async def calling(context, params):
        return types.CallToolResult.model_validate({"content": content, **fields})

    with ptc.tools_from(Server("s", on_list_tools=listing, on_call_tool=calling)) as tools:
        return call(tools, "s__f")


@pytest.mark.parametrize(
    ("structure", "content", "result"),
    [
        ({"n": 1}, [text('{"n": 1.0}')], {"n": 1}),
        ({"n": 1}, [text('{"n": 1}'), text("Stale.")], {"n": 1, "content": "Stale."}),
        ({"n": 1}, [IMAGE], {"n": 1, "content": PICTURE}),
        ({"content": 1}, [text("Stale.")], {"content": 1, "_content": "Stale."}),
        ({}, [text("Three docks.")], "Three docks."),
        ({"result": None}, [IMAGE], PICTURE),
        ({"result": None}, [], {"result": None}),
    ],
)
def test_content_that_does_not_repeat_the_structure_reaches_the_caller(structure, content, result):
    assert answered(content, structuredContent=structure).result == result


def test_an_output_schema_checks_only_the_structure():
    assert answered([text("Stale.")], CLOSED, structuredContent={"n": 1}).result == {
        "n": 1,
        "content": "Stale.",
    }
    assert answered([text("Stale.")], CLOSED, structuredContent={"n": "one"}).status == "error"


def test_a_list_stays_a_list_and_the_text_beside_it_goes_to_the_model():
    made = answered([text("Only the first 2.")], structuredContent=[1, 2])
    assert (made.result, "Only the first 2." in made.note) == ([1, 2], True)


class Row(BaseModel):
    sku: str
    note: str | None = None


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str, "3"),
        (float, 3),
        (bool, True),
        (list[str], ["a", "1"]),
        (list[list[int]], [[1], [2]]),
        (list[Row], [Row(sku="a")]),
    ],
)
def test_a_python_servers_own_spelling_of_its_result_is_not_added(kind, value):
    server = MCPServer("s", log_level="CRITICAL")

    @server.tool()
    def f() -> kind:
        return value

    with ptc.tools_from(server) as tools:
        assert list(call(tools, "s__f").result) == ["result"]


def test_an_error_whose_only_content_is_a_resource_keeps_its_text():
    resource = {"type": "resource", "resource": {"uri": "log://1", "text": "The disk is full."}}
    assert answered([resource], isError=True).result == {"error": "The disk is full."}


@pytest.mark.parametrize(
    "pages",
    [
        {None: ("a", ""), "": ("b", None)},
        {None: ("a", "1"), "1": ("b", ""), "": ("a", "1")},
        {None: ("a", "1"), "1": ("b", ""), "": ("", "")},
        {None: ("a", "1"), "1": ("b", "")},
    ],
    ids=["a real cursor", "starts again", "has no more", "refuses it"],
)
def test_an_empty_cursor_is_a_cursor(pages):
    async def listing(context, params):
        names, following = pages[params and params.cursor]
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]
        return types.ListToolsResult(tools=tools, next_cursor=following)

    with ptc.tools_from(Server("s", on_list_tools=listing)) as tools:
        assert [tool.name for tool in tools] == ["a", "b"]
