import json

import pytest

import ptc_notebook as ptc
from ptc_notebook.views.tool_card import tool_card
from tests.support import shop
from tests.support.errors import refused
from tests.support.server import call, error, message

Script = ptc.ScriptedModel
ROUTES = ["local", "hosted", "direct"]
DEFINITION = {
    "type": "mcp",
    "server_label": "shop",
    "server_url": "https://me:SECRET-1@shop.example/mcp?key=SECRET-2",
    "authorization": "SECRET-3",
    "headers": {"X-Key": "SECRET-4"},
}
INTERPRETER = {"type": "code_interpreter", "container": {"type": "auto"}}
ORDER = {"server_label": "shop", "name": "order", "arguments": '{"sku": "dock"}'}
LISTING = {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "shop", "tools": [{"name": "order"}]}
REQUEST = {"type": "mcp_approval_request", "id": "mcpr_1", **ORDER}
ORDERED = {"type": "mcp_call", "id": "mcp_1", "output": "<b>order 7</b>", **ORDER}


get_stock = ptc.tool(shop.get_stock, allowed_callers=["programmatic"])


@pytest.fixture
def tools():
    return [get_stock, ptc.hosted_tool(DEFINITION)]


def html(view):
    return view._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_request_is_shown_and_answered_after_a_restart(route, approved, server, tools, tmp_path):
    server.will([LISTING, REQUEST], [ORDERED, message("Done.")] if approved else "Done.")
    paused = ptc.run("Order a dock.", tools=tools, route=route, model=server.model())
    assert [(c.tool, c.arguments) for c in paused.pending] == [("shop__order", {"sku": "dock"})]
    assert "shop__order" in html(paused)
    paused.save(tmp_path / "run.json")
    run = ptc.load(tmp_path / "run.json").resume(approved, tools=tools, model=server.model())
    answer = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": approved}
    assert server.requests[1]["input"][1:] == [LISTING, REQUEST, answer]
    assert all(DEFINITION in request["tools"] for request in server.requests)
    assert (run.answer, run.calls[0].status) == ("Done.", "ok" if approved else "rejected")
    assert ("&lt;b&gt;order 7" in html(run)) == ("order 7" in repr(run)) == approved


def test_an_approver_answers_a_script(tools):
    model = Script(Script.items(REQUEST), "Done.")
    run = ptc.run("Go.", tools=tools, model=model, approver=lambda call: call.arguments["sku"] == "dock")
    assert (run.answer, run.calls[0].result) == ("Done.", {"approve": True})


def test_a_request_from_a_stored_prompts_server_still_waits(server):
    server.will(REQUEST)
    run = ptc.run("Go.", route="hosted", model=server.model(), settings={"prompt": {"id": "pmpt_1"}})
    assert run.status == "paused"


def test_secrets_are_never_saved_or_shown(server, tmp_path):
    policy = {"type": "allowlist", "allowed_domains": ["a.example"]}
    policy["domain_secrets"] = [{"domain": "a.example", "name": "KEY", "value": "SECRET-5"}]
    interpreter = {**INTERPRETER, "container": {"type": "auto", "network_policy": policy}}
    tools = [get_stock, ptc.hosted_tool(DEFINITION, defer_loading=True), ptc.hosted_tool(interpreter)]
    echo = {"type": "tool_search_output", "id": "tso_1", "tools": [DEFINITION]}
    server.will([echo, message("Done.")])
    run = ptc.run("Go.", tools=tools, route="hosted", model=server.model(), cassette=tmp_path / "tape.json")
    run.save(tmp_path / "run.json")
    assert json.dumps(server.requests[0]).count("SECRET") == 5
    shown = [run._repr_mimebundle_(), vars(tool_card(tools)), tools, [t.spec for t in tools]]
    saved = [(tmp_path / name).read_text() for name in ("run.json", "tape.json")]
    assert "SECRET" not in str([shown, saved])


@pytest.mark.parametrize("tools", [[{"authorization": "SECRET", **DEFINITION}], DEFINITION, [[DEFINITION]]])
def test_a_bare_definition_is_refused_without_being_quoted(tools):
    with pytest.raises(ptc.ConfigError) as refusal:
        ptc.run("Go.", tools=tools, model=Script("Done."))
    assert "SECRET" not in str(refusal.value)


def test_a_new_token_does_not_stop_a_resume(server, tools):
    server.will(REQUEST, "Done.")
    paused = ptc.run("Go.", tools=tools, model=server.model())
    paused.resume(True, tools=[get_stock, ptc.hosted_tool({**DEFINITION, "authorization": "fresh"})])
    assert server.requests[1]["tools"][-1]["authorization"] == "fresh"


def test_callers_go_through_on_the_hosted_route_and_the_work_is_shown(server):
    outputs = [{"type": "logs", "logs": "42"}, {"type": "image", "url": "https://files.example/plot.png"}]
    ran = {"type": "code_interpreter_call", "id": "ci_1", "code": "print(6 * 7)", "outputs": outputs}
    failed = {
        **ORDERED,
        "output": None,
        "error": {"type": "http_error", "code": 502, "message": "Bad gateway"},
    }
    server.will([ran, failed, message("Done.")])
    definition = {**INTERPRETER, "allowed_callers": ["programmatic"]}
    run = ptc.run("Go.", tools=[ptc.hosted_tool(definition)], route="hosted", model=server.model())
    assert server.requests[0]["tools"][0] == definition
    assert "code_interpreter print(6 * 7): 42" in repr(run)
    assert "Bad gateway" in html(run)
    assert "files.example" not in html(run)


def test_a_local_program_cannot_be_given_one():
    tools = [ptc.hosted_tool(INTERPRETER, allowed_callers=["direct", "programmatic"])]
    with refused("hosted-tool-in-program", 'route="hosted"'):
        ptc.run("Go.", tools=tools, model=Script("Done."))
    with refused("hosted-tool-in-program", 'route="hosted"'):
        ptc.execute("text(1)", tools=tools)


def test_a_chat_model_cannot_be_given_one(server, tools):
    with refused("needs-responses-api"):
        ptc.run("Go.", tools=tools, model=server.model(api="chat"))


def test_a_function_call_cannot_pass_for_one(server, tools):
    server.will([call("shop", {}), call("shop__order", {})], "Done.")
    assert [c.status for c in ptc.run("Go.", tools=tools, model=server.model()).calls] == ["error", "error"]


def test_a_request_that_may_have_reached_the_server_is_not_retried(server, tools):
    server.will(error(500), "Done.")
    assert ptc.run("Go.", tools=tools, model=server.model()).status == "failed"
    assert len(server.requests) == 1


def test_a_chat_model_can_continue_from_its_results(server, tools):
    server.will([LISTING, ORDERED, message("Done.")], "Seven.")
    first = ptc.run("Go.", tools=tools, model=server.model())
    assert (
        ptc.run("Which?", after=first, tools=[get_stock], model=server.model(api="chat")).answer == "Seven."
    )
    assert "order 7" in json.dumps(server.requests[1]["messages"])


@pytest.mark.parametrize(
    ("definition", "options", "code"),
    [
        ("mcp", {}, "bad-hosted-tool"),
        ({"type": "mcp"}, {}, "bad-hosted-tool"),
        ({"type": "shell"}, {}, "not-a-hosted-tool"),
        ({"type": "programmatic_tool_calling"}, {}, "not-a-hosted-tool"),
        ({"type": "web_search"}, {"allowed_callers": ["programmatic"]}, "hosted-tool-option"),
        ({**INTERPRETER, "allowed_callers": ["program"]}, {}, "bad-option"),
        (INTERPRETER, {"defer_loading": True}, "hosted-tool-option"),
        (DEFINITION, {"needs_approval": True}, "hosted-tool-option"),
        ({**DEFINITION, "headers": {"a": object()}}, {}, "bad-hosted-tool"),
    ],
)
def test_a_mistake_names_its_fix(definition, options, code):
    with refused(code):
        ptc.hosted_tool(definition, **options)
