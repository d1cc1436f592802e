import pytest

import ptc_notebook as ptc
from tests.support import shop
from tests.support.server import call, run_program

PNG = "data:image/png;base64,iVBORw0KGgo="
CODE = f'text("Stock"); image("{PNG}")'
PARTS = [{"type": "input_text", "text": "Stock"}, {"type": "input_image", "image_url": PNG, "detail": "auto"}]
CHAT_PICTURE = {"type": "image_url", "image_url": {"url": PNG}}


get_stock = ptc.tool(shop.get_stock, allowed_callers=["direct", "programmatic"])


def test_an_image_is_shown_and_goes_in_the_programs_output(server):
    server.will(run_program(CODE), "Done.")
    run = ptc.run("Go.", tools=[get_stock], model=server.model())
    assert server.requests[1]["input"][-1]["output"] == PARTS
    assert f'<img src="{PNG}"' in run._repr_mimebundle_()["text/html"]


def test_a_chat_model_gets_it_after_the_last_tool_message(server):
    server.will([run_program(CODE), call("get_stock", {"sku": "lamp"})], "Done.")
    assert ptc.run("Go.", tools=[get_stock], model=server.model(api="chat")).answer == "Done."
    output, _, pictures = server.requests[1]["messages"][-3:]
    assert (output["content"], pictures["role"], pictures["content"][1:]) == ("Stock", "user", [CHAT_PICTURE])


@pytest.mark.parametrize(("api", "field"), [("chat", "messages"), ("responses", "input")])
def test_a_program_written_as_text_gets_it_in_the_reply(api, field, server):
    server.will(f"```js\n{CODE}\n```", "Done.")
    ptc.run("Go.", tools=[get_stock], model=server.model(api=api, programs="text"))
    assert server.requests[1][field][-1]["content"][1] == (CHAT_PICTURE if api == "chat" else PARTS[1])


def test_a_type_that_the_api_refuses_is_shown_but_not_sent(server):
    server.will(run_program('image("data:image/svg+xml;base64,PHN2Zy8+")'), "Done.")
    run = ptc.run("Go.", tools=[get_stock], model=server.model())
    assert "1 image left out" in server.requests[1]["input"][-1]["output"]
    assert "PHN2Zy8+" in run._repr_mimebundle_()["text/html"]
