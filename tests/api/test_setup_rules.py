import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.shop import stock

PROGRAMMATIC = "programmatic_tool_calling"
CHAT = ptc.OpenAIModel("m", api="chat", api_key="k")


def plain(): ...


def named(name):
    return ptc.tool(plain, name=name, allowed_callers=["programmatic"])


@pytest.mark.parametrize(
    ("options", "code", "fix"),
    [
        ({"model": None}, "no-model", "model="),
        ({"route": "hostd"}, "unknown-route", "Did you mean hosted"),
        ({"route": "hosted", "model": CHAT}, "needs-responses-api", 'route="local"'),
        ({"tools": [plain]}, "no-programmatic-tool", "allowed_callers"),
        ({"tools": [], "route": "hosted"}, "no-programmatic-tool", "allowed_callers"),
        ({"tool_choice": "stock"}, "tool-choice-unmet", "allowed_callers"),
        ({"tool_choice": "stok"}, "bad-tool-choice", "stok"),
        ({"tool_choice": PROGRAMMATIC, "route": "direct"}, "tool-choice-unmet", PROGRAMMATIC),
        ({"settings": {"tools": []}}, "reserved-setting", "tools="),
        ({"settings": {"extra_body": {"input": []}}}, "reserved-setting", "after="),
        ({"settings": {"extra_body": 1}}, "bad-settings", "extra_body"),
        ({"temperature": 0}, "unknown-option", "settings="),
        ({"limits": {"max_calls": 1}}, "bad-limits", "ptc.Limits"),
        ({"after": "first"}, "not-a-run", "ptc.load"),
    ],
)
def test_a_mistake_is_refused_by_its_code_before_any_request(server, options, code, fix):
    with refused(code, fix):
        ptc.run("Hi.", **{"tools": [stock], "model": server.model()} | options)
    assert server.requests == []


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"model": "gpt-5.6"}, "OPENAI_API_KEY"),
        ({"tools": [stock, {"type": PROGRAMMATIC}], "route": "hosted"}, PROGRAMMATIC),
        ({"tools": [named("a-b"), named("a.b")]}, "a_b"),
        ({"tools": [stock, named("stock")]}, "stock"),
        ({"cassette": True}, "name of a file"),
        ({"approver": True}, "function of the call"),
    ],
)
def test_a_mistaken_model_tool_or_callback_is_refused_before_any_request(server, options, fix):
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
    with refused("bad-limits", "cpu_seconds"):
        ptc.Limits(cpu_seconds=value)


def test_a_run_with_only_direct_tools_names_them_and_the_flag():
    refund = ptc.tool(lambda order: None, name="refund", writes=True)
    with refused("no-programmatic-tool", "refund", "--callers programmatic"):
        ptc.run("Refund it.", tools=[refund], model=ptc.ScriptedModel("Done."))
