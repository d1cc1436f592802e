import pytest

import ptc_notebook as ptc
from tests.support.shop import stock

PROGRAMMATIC = "programmatic_tool_calling"


def plain(): ...


def named(name):
    return ptc.tool(plain, name=name, allowed_callers=["programmatic"])


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"model": None}, "No model was given"),
        ({"model": "gpt-5.6"}, "Set OPENAI_API_KEY"),
        ({"route": "hostd"}, "Did you mean hosted"),
        ({"route": "hosted", "model": ptc.OpenAIModel("m", api="chat", api_key="k")}, 'route="local"'),
        ({"tools": [plain]}, "allowed_callers"),
        ({"tools": [], "route": "hosted"}, "allowed_callers"),
        ({"tools": [stock, {"type": PROGRAMMATIC}], "route": "hosted"}, PROGRAMMATIC),
        ({"tools": [named("a-b"), named("a.b")]}, "a_b"),
        ({"tools": [stock, named("stock")]}, "stock"),
        ({"tool_choice": "stock"}, "only a program can call"),
        ({"tool_choice": "stok"}, "is not a tool"),
        ({"tool_choice": PROGRAMMATIC, "route": "direct"}, "cannot be met"),
        ({"settings": {"tools": []}}, "Pass tools="),
        ({"settings": {"extra_body": {"input": []}}}, "Pass a prompt"),
        ({"settings": {"extra_body": 1}}, "must be a dict"),
        ({"cassette": True}, "name of a file"),
        ({"temperature": 0}, "settings="),
        ({"limits": {"max_calls": 1}}, "ptc.Limits"),
        ({"approver": True}, "function of the call"),
        ({"after": "first"}, "earlier Run"),
    ],
)
def test_a_mistake_is_refused_before_any_request(server, options, fix):
    with pytest.raises(ptc.ConfigError) as raised:
        ptc.run("Hi.", **{"tools": [stock], "model": server.model()} | options)
    assert fix in str(raised.value)
    assert server.requests == []


def test_a_stored_prompt_may_bring_the_tools(server):
    server.will("Hi.")
    run = ptc.run("Hi.", model=server.model(), route="hosted", settings={"prompt": {"id": "pmpt_1"}})
    assert (run.answer, server.requests[0]["prompt"]) == ("Hi.", {"id": "pmpt_1"})


@pytest.mark.parametrize("value", [0, -1, float("inf"), None, "5", True])
def test_a_limit_must_be_a_positive_number(value):
    with pytest.raises(ptc.ConfigError, match="cpu_seconds"):
        ptc.Limits(cpu_seconds=value)
