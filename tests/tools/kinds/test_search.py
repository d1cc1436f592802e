import json

import pytest

import ptc_notebook as ptc
from ptc_notebook.views.tool_card import tool_card
from tests.support.errors import refused
from tests.support.server import Raw, call, run_program
from tests.support.shared import shared

Script = ptc.ScriptedModel
BOTH = ["direct", "programmatic"]
SEARCH = Script.calls(("search_tools", {"query": "weather"}))
CODE = 'text(await tools.get_weather({location: "Oslo", unit: "celsius"}))'
DIRECTLY = ("get_weather", {"location": "Oslo", "unit": "celsius"})


@ptc.tool(allowed_callers=BOTH, defer_loading=True)
def get_weather(location: str, unit: str):
    """The weather at a place."""
    return f"Sunny in {location}"


@ptc.tool(allowed_callers=BOTH, defer_loading=True, namespace="billing")
def list_invoices(customer_id: str):
    """The unpaid invoices of a customer."""
    return [customer_id]


@ptc.tool(allowed_callers=BOTH, defer_loading=True, namespace="billing")
def sendReminder(invoice_id: str):
    """Emails the customer."""


TOOLS = [get_weather, list_invoices, sendReminder]


def many(deferred, namespaced=False):
    def lookup(sku: str, warehouse: str) -> int:
        """Units on hand for one SKU."""

    options = {"allowed_callers": ["programmatic"], "defer_loading": deferred}
    spaces = [f"region_{n // 10}" if namespaced else None for n in range(200)]
    return [ptc.tool(lookup, name=f"lookup_{n}", namespace=spaces[n], **options) for n in range(200)]


def found(query, tools=TOOLS):
    model = Script(Script.calls(("search_tools", {"query": query})), lambda seen: seen[0])
    return json.loads(ptc.run("Go.", tools=tools, model=model).answer)


@pytest.mark.parametrize("callers", [["direct"], BOTH])
def test_the_recorded_search_leads_to_its_call(callers, server):
    recorded = json.loads(shared("recordings/vercel-ai/openai-tool-search.1.json").read_text("utf-8"))
    server.will(Raw(recorded), "Sunny.")
    tools = [get_weather.with_options(allowed_callers=callers)]
    run = ptc.run("Weather?", tools=tools, route="hosted", model=server.model(stream=False))
    assert [(c.tool, c.result) for c in run.calls] == [("get_weather", "Sunny in San Francisco, CA")]
    assert server.requests[1]["input"][1:4] == recorded["output"]
    assert server.requests[1]["input"][3]["namespace"] == "get_weather"
    assert (run.answer, "loaded 1 tool: get_weather" in repr(run)) == ("Sunny.", True)


def test_the_hosted_route_asks_for_the_apis_search(server):
    server.will(call("list_invoices", {"customer_id": "c1"}, namespace="billing"), "Done.")
    run = ptc.run("Go.", tools=TOOLS, route="hosted", model=server.model())
    function, namespace, *added = server.requests[0]["tools"]
    assert [tool["defer_loading"] for tool in [function, *namespace["tools"]]] == [True] * 3
    assert namespace["description"] == "The billing tools: list_invoices, sendReminder"
    assert added == [{"type": "tool_search"}, {"type": "programmatic_tool_calling"}]
    assert run.calls[0].result == ["c1"]


@pytest.mark.parametrize("namespaced", [False, True])
@pytest.mark.parametrize(
    ("route", "api"), [("local", "responses"), ("local", "chat"), ("direct", "responses")]
)
def test_deferring_200_tools_leaves_under_a_tenth_of_the_first_request(route, api, namespaced, server):
    server.will("Done.", "Done.")
    for deferred in (False, True):
        ptc.run("Go.", tools=many(deferred, namespaced), route=route, model=server.model(api=api))
    whole, small = (len(json.dumps(request)) for request in server.requests)
    assert small < whole / 10


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_search_declares_only_what_it_found(api, server):
    server.will(call("search_tools", {"query": "weather"}), run_program(CODE), "Done.")
    run = ptc.run("Go.", tools=TOOLS, model=server.model(api=api), tool_choice="search_tools")
    first, second, _ = (json.dumps(request["tools"]) for request in server.requests)
    assert ("location" in first, "location" in second, "customer_id" in second) == (False, True, False)
    assert run.output == "Sunny in Oslo"


def test_a_model_that_writes_programs_as_text_is_told_what_was_loaded(server):
    server.will(call("search_tools", {"query": "weather"}), f"```js\n{CODE}\n```", "Done.")
    run = ptc.run("Go.", tools=TOOLS, model=server.model(programs="text"))
    assert ["get_weather" in request["instructions"] for request in server.requests] == [False, True, True]
    assert run.output == "Sunny in Oslo"


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_program_calls_only_what_was_loaded_before_it_started(route):
    too_soon = Script.calls(("run_program", {"code": CODE}), ("search_tools", {"query": "weather"}))
    run = ptc.run("Go.", tools=TOOLS, route=route, model=Script(too_soon, Script.program(CODE), "Done."))
    early, late = run.programs
    assert "was not loaded when this program started" in f"{early.error} {early.output}"
    assert (early.calls, late.output) == ([], "Sunny in Oslo")


def test_a_program_cannot_search():
    model = Script(Script.program('await tools.search_tools({query: "weather"})'), "Done.")
    assert "unknown tool" in ptc.run("Go.", tools=TOOLS, model=model).programs[0].error.message


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_a_direct_call_needs_a_search_first(route):
    model = Script(Script.calls(DIRECTLY), SEARCH, Script.calls(DIRECTLY), "Done.")
    early, late = ptc.run("Go.", tools=TOOLS, route=route, model=model).calls
    assert ("not loaded" in early.result["error"], late.result) == (True, "Sunny in Oslo")


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_loaded_tool_stays_loaded_after_a_restart(route, tmp_path):
    tools = [list_invoices.with_options(needs_approval=True)]
    code = 'text(await tools.billing__list_invoices({customer_id: "c1"}))'
    model = Script(Script.calls(("search_tools", {"query": "billing"})), Script.program(code), "Done.")
    ptc.run("Go.", tools=tools, route=route, model=model).save(tmp_path / "run.json")
    assert ptc.load(tmp_path / "run.json").resume(True, tools=tools, model=model).output == '["c1"]'


@pytest.mark.parametrize(("first", "second"), [("local", "local"), ("hosted", "hosted"), ("hosted", "local")])
def test_a_loaded_tool_stays_loaded_in_a_conversation(first, second):
    earlier = ptc.run("Go.", tools=TOOLS, route=first, model=Script(SEARCH, "Found."))
    run = ptc.run("More.", after=earlier, route=second, model=Script(Script.program(CODE), "Done."))
    assert run.output == "Sunny in Oslo"
    assert "tool search" in repr(earlier)
    assert "tool search" not in repr(run)


def test_a_cassette_plays_a_search(tmp_path):
    options = {"tools": TOOLS, "cassette": tmp_path / "tape.json"}
    ptc.run("Go.", model=Script(SEARCH, Script.program(CODE), "Done."), **options)
    assert ptc.run("Go.", **options).output == "Sunny in Oslo"


def test_a_program_with_no_model_needs_no_search():
    assert ptc.execute(CODE, tools=TOOLS).output == "Sunny in Oslo"


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("billing", ["billing__list_invoices", "billing__sendReminder"]),
        ("list_invoices, get_weather", ["get_weather", "billing__list_invoices"]),
        ("an unpaid invoice", ["billing__list_invoices", "billing__sendReminder"]),
        ("Reminders", ["billing__sendReminder"]),
        ("the flights", []),
        ("", []),
    ],
)
def test_a_query_is_names_or_keywords(query, names):
    assert found(query)["loaded"] == names


def test_a_broad_query_loads_the_best_and_counts_the_rest():
    result = found("units for lookup 137", many(True))
    assert (result["loaded"][0], len(result["loaded"])) == ("lookup_137", 8)
    assert "192 more" in result["note"]


def test_a_query_that_is_not_text_gets_an_error():
    assert "Bad arguments" in found(["weather"])["error"]


@pytest.mark.parametrize(
    ("tools", "options", "code"),
    [
        (
            [ptc.hosted_tool({"type": "tool_search"}), *many(False)[:1]],
            {"route": "hosted"},
            "nothing-to-search",
        ),
        ([{"type": "tool_search"}], {}, "added-for-you"),
        ([*TOOLS, ptc.tool(lambda: 1, name="search_tools")], {}, "reserved-name"),
        (TOOLS, {"tool_choice": "get_weather"}, "tool-choice-unmet"),
    ],
)
def test_a_mistake_names_its_fix(tools, options, code):
    with refused(code):
        ptc.run("Go.", tools=tools, model=Script("Done."), **options)


def test_the_card_says_what_deferring_saves():
    assert "Deferring 200 tools saves " in repr(tool_card(many(True)))
    assert "Deferring 1 tool saves nothing" in repr(tool_card([sendReminder]))
