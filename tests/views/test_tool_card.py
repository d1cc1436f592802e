from pydantic import BaseModel

import ptc_notebook as ptc
from ptc_notebook.tools.imported import ImportedTool
from ptc_notebook.views.tool_card import tool_card


class Stock(BaseModel):
    units: int


def get_stock(sku: str) -> Stock:
    """Units <b>on hand</b>."""


def list_skus() -> list[str]: ...


def card(function, **options):
    return tool_card([ptc.tool(function, **{"allowed_callers": ["programmatic"]} | options)])


def test_a_card_shows_the_declaration_and_the_schema_as_text():
    shown = card(get_stock)
    assert "get_stock(args: { sku: string }): Promise<{ units: number }>;" in shown.text
    assert "output_schema" in shown.html
    assert "&lt;b&gt;on hand" in shown.html
    assert "<b>on hand" not in shown.html + card(get_stock, allowed_callers=["direct"]).html


def test_only_an_output_that_is_not_strict_is_marked():
    assert "output not strict" in card(list_skus).html
    assert "not strict" not in card(get_stock).html


def test_only_a_write_warns_that_a_cell_run_again_is_a_new_run():
    shown = card(get_stock, writes=True)
    assert all("running its cell again is new work" in form for form in (shown.text, shown.html))
    assert "new work" not in card(get_stock).text


def test_hundreds_of_tools_fit_in_one_view():
    tools = [ptc.tool(get_stock, name=f"tool_{n}", description="<long> " * 500) for n in range(300)]
    shown = tool_card(tools)
    assert len(shown.html.encode()) < 500_000
    assert "300 tools" in shown.html


def test_hundreds_of_tools_get_a_line_each_under_their_source():
    schema = {"properties": {f"p{n}": {"description": "<long> " * 50} for n in range(20)}}
    tools = [
        ImportedTool(
            dict, f"<i>server {n // 100}", name=f"t{n}_", input_json_schema=schema, writes=n > 150 or None
        )
        for n in range(300)
    ]
    shown = tool_card(tools)
    assert all(tool.name in form for tool in tools for form in (shown.text, shown.html))
    assert len(shown.text.splitlines()) < 310
    assert "<i>server 0: 100 tools, direct, unknown effect" in shown.text
    assert "  t151_ (writes)" in shown.text
    assert "<i>" not in shown.html
