"""A conversation is one run, on every route."""

import json

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import ModelServer, Reply, call, error, message, program, run_program
from tests.support.shop import BOTH, payer, stock

Script = ptc.ScriptedModel
ROUTES = pytest.mark.parametrize("route", ["local", "hosted", "direct"])
LINES = ["Order A.", "Once more."]
SAID = ["Pay.", "Which order?", "Order A.", "Paid.", "Once more.", "Paid again."]


def paying(route):
    """A script that asks which order, and then pays it in each of two turns."""
    pays = Script.program("text(await tools.pay({order: 'A'}))")
    pays = Script.calls(("pay", {"order": "A"})) if route == "direct" else pays
    return Script("Which order?", pays, "Paid.", pays, "Paid again.")


def said(run):
    assert [m["role"] for m in run.messages] == (["user", "assistant"] * 40)[: len(run.messages)]
    return [m["content"] for m in run.messages]


def by_function(messages):
    return [*LINES, None][len(messages) // 2 - 1]


async def by_coroutine(messages):
    return by_function(messages)


def by_model():
    return ptc.User("You want order A paid twice.", Script(*LINES, "Thanks. ###STOP###"))


@pytest.fixture
def person():
    """A second server, for the model that plays the user."""
    serving = ModelServer()
    yield serving
    serving.close()


@ROUTES
@pytest.mark.parametrize("user", [LINES, by_function, by_coroutine, by_model()])
def test_each_kind_of_user_talks_to_the_end_and_may_ask_for_a_write_twice(route, user, tmp_path):
    pay, paid = payer(writes=True)
    run = ptc.run("Pay.", tools=[pay], model=paying(route), route=route, user=user)
    assert (run.status, run.answer, said(run), paid) == ("completed", "Paid again.", SAID, ["A", "A"])
    run.save(tmp_path / "run.json")
    assert ptc.load(tmp_path / "run.json").messages == run.messages


def test_a_write_repeated_within_one_turn_still_waits():
    pay, paid = payer(writes=True)
    pays = Script.calls(("pay", {"order": "A"}))
    run = ptc.run("Pay.", tools=[pay], model=Script("Which?", pays, pays), user=["A."])
    assert ([call.reason for call in run.pending], paid) == (["repeat"], ["A"])


def test_the_guard_forgets_the_run_that_was_continued_once_the_user_speaks():
    pay, paid = payer(writes=True)
    pays = Script.calls(("pay", {"order": "A"}))
    first = ptc.run("Pay.", tools=[pay], model=Script(pays, "Paid."))
    second = ptc.run("Again.", after=first, model=Script("Sure?", pays, "Done."), user=["Yes."])
    assert (said(second), paid) == (["Pay.", "Paid.", "Again.", "Sure?", "Yes.", "Done."], ["A", "A"])


@ROUTES
@pytest.mark.parametrize("user", [LINES, by_function, by_model()])
def test_it_pauses_in_each_turn_and_goes_on_from_a_file(route, user, tmp_path):
    pay, paid = payer(needs_approval=True)
    run = ptc.run("Pay.", tools=[pay], model=paying(route), route=route, user=user)
    again = {"tools": [pay], "model": paying(route)} | ({} if user is LINES else {"user": user})
    for number in range(2):
        assert ([call.reason for call in run.pending], len(paid)) == (["approval"], number)
        run.save(path := tmp_path / f"{number}.json")
        run = ptc.load(path).resume(True, **again)
    assert (run.status, said(run), paid) == ("completed", SAID, ["A", "A"])


def test_a_loaded_run_asks_for_its_function_and_is_not_used_up(tmp_path):
    pay, _ = payer(needs_approval=True)
    ptc.run("Pay.", tools=[pay], model=paying("local"), user=by_function).save(tmp_path / "run.json")
    loaded, again = ptc.load(tmp_path / "run.json"), {"tools": [pay], "model": paying("local")}
    with refused("user-not-saved", "by_function", "user="):
        loaded.resume(True, **again)
    assert loaded.resume(True, user=by_function, **again).status == "paused"


def test_an_interrupt_while_the_user_thinks_resumes_with_the_user_and_not_the_model(server):
    lines = iter([KeyboardInterrupt(), "Order A.", None])

    def user(messages):
        if isinstance(line := next(lines), BaseException):
            raise line
        return line

    server.will("Which order?", "Paid.")
    with pytest.raises(KeyboardInterrupt) as stopped:
        ptc.run("Pay.", tools=[stock], model=server.model(), user=user)
    run = stopped.value.run.resume()
    assert (said(run), len(server.requests)) == (SAID[:4], 2)


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_text_beside_a_call_does_not_hand_the_turn_over_and_call_ids_may_repeat(server, api):
    pay, paid = payer(writes=True)
    first, second = (call("pay", {"order": order}, call_id="call_same") for order in "AB")
    server.will([message("One moment."), first], "Paid A.", [message("And B."), second], "Paid B.")
    run = ptc.run("Pay A.", tools=[pay], model=server.model(api=api), route="direct", user=["And B."])
    assert (said(run), paid) == (["Pay A.", "Paid A.", "And B.", "Paid B."], ["A", "B"])
    assert [call.result for call in run.calls] == ["paid A", "paid B"]


def test_programs_in_text_and_their_outputs_are_not_spoken(server):
    server.will("```js\ntext(await tools.stock({sku: 'dock'}))\n```", "22.", "Bye.", "Hello.")
    run = ptc.run("Docks?", tools=[stock], model=server.model(programs="text"), user=["Thanks."])
    assert said(ptc.run("Hi.", after=run)) == ["Docks?", "22.", "Thanks.", "Bye.", "Hi.", "Hello."]


def test_a_stored_conversation_sends_each_line_alone(server):
    server.will("Which?", "Paid.")
    ptc.run("Pay.", tools=[stock], model=server.model(), store=True, user=["A."])
    assert server.requests[1]["input"] == [{"role": "user", "content": "A."}]


def test_a_user_sees_only_what_was_said_and_its_tokens_are_apart(server, person):
    server.will(run_program("text(await tools.stock({sku: 'dock'}))"), "Enough.", "Bye.")
    person.will(Reply([message("Thanks.")], (7, 3)), Reply([message("Good. END")], (8, 2)))
    user = ptc.User("You sell docks.", person.model("person"), stop="END", settings={"temperature": 0})
    run = ptc.run("Docks?", tools=[stock], model=server.model(), instructions="Secret.", user=user)
    assert said(run) == ["Docks?", "Enough.", "Thanks.", "Bye."]
    assert (run.usage.total_tokens, run.record.user_usage.total_tokens) == (360, 20)
    sent = person.requests[1]
    assert [item["role"] for item in sent["input"]] == ["user", "assistant", "user", "assistant", "user"]
    assert (sent["temperature"], sent.get("tools") or None) == (0, None)
    assert all(part in sent["instructions"] for part in ("You sell docks.", "END"))
    assert not any(hidden in json.dumps(sent) for hidden in ("Secret.", "available_units", "tools.stock"))
    assert "You sell docks." not in json.dumps(server.requests)


def test_a_user_counts_against_the_budget(server, person):
    server.fallback, person.fallback = "Which?", Reply([message("A.")], (900, 0))
    user = ptc.User("Talk.", person.model())
    run = ptc.run("Pay.", tools=[stock], model=server.model(), user=user, budget={"total_tokens": 1000})
    assert (run.error.kind, len(server.requests), len(person.requests)) == ("limit", 1, 1)


@pytest.mark.parametrize("failure", [error(400), error(503), ""])
def test_a_user_whose_model_fails_is_nobodys_answer_and_is_asked_again(server, person, failure, tmp_path):
    server.will("Which order?", "Paid.")
    person.will(failure, "Order A.", "###STOP###")
    user = ptc.User("Pay.", person.model(max_retries=0))
    failed = ptc.run("Pay.", tools=[stock], model=server.model(), user=user)
    failed.save(tmp_path / "run.json")
    loaded = ptc.load(tmp_path / "run.json")
    assert (loaded.status, loaded.error.kind, loaded.error.transient) == ("failed", "user", True)
    assert (said(failed.resume()), len(server.requests)) == (SAID[:4], 2)


@pytest.mark.parametrize(("user", "named"), [(lambda m: 1 / 0, "ZeroDivisionError"), (lambda m: 7, "not 7")])
def test_a_function_that_fails_is_named(user, named):
    run = ptc.run("Hi.", tools=[stock], model=Script("Yes?"), user=user)
    assert (run.error.kind, named in run.error.message) == ("user", True)


def test_max_turns_counts_within_a_turn_and_max_user_turns_ends_it(server):
    server.fallback = "Yes?"
    limits = ptc.Limits(max_turns=1, max_user_turns=3)
    options = {"tools": [stock], "model": server.model(), "limits": limits}
    assert ptc.run("Hi.", user=["Hi.", "Hi."], **options).status == "completed"
    run = ptc.run("Hi.", user=lambda messages: "Hi.", **options)
    assert (run.error.kind, "max_user_turns=3" in run.error.message) == ("limit", True)
    assert (said(run), run.record.resumable) == (["Hi.", "Yes?"] * 3, False)


def test_each_reply_gets_its_own_second_try_at_the_output_type():
    model = Script("one", "1", "two", "2")
    run = ptc.run("Count.", tools=[stock], model=model, output_type=int, user=["Next."])
    assert (run.value, said(run)) == (2, ["Count.", "1", "Next.", "2"])


def test_on_event_hears_the_user():
    events = []
    ptc.run("Hi.", tools=[stock], model=Script("Yes?", "Bye."), user=["Nothing."], on_event=events.append)
    assert [event.text for event in events if event.kind == "user_spoke"] == ["Nothing.", ""]


@pytest.mark.parametrize("user", ["Yes.", ["Yes.", ""], [7], {"lines": []}])
def test_a_mistaken_user_is_refused(user):
    with refused("bad-user", "ptc.User"):
        ptc.run("Hi.", tools=[stock], model=Script("Yes?"), user=user)


def test_a_user_needs_its_own_model_and_that_models_key_before_anything_is_paid(server):
    with refused("no-model"):
        ptc.User("Talk.")
    with refused("no-key", "OPENAI_API_KEY"):
        ptc.run("Hi.", tools=[stock], model=server.model(), user=ptc.User("Talk.", "gpt-5.6"))
    assert server.requests == []


@ROUTES
@pytest.mark.parametrize("user", [LINES, by_function, by_model()])
def test_a_cassette_plays_the_whole_conversation_without_writing(route, user, tmp_path):
    pay, paid = payer(writes=True)
    options = {"tools": [pay], "route": route, "user": user, "cassette": tmp_path / "tape.json"}
    ptc.run("Pay.", model=paying(route), **options)
    run = ptc.run("Pay.", **options)
    assert (run.status, said(run), paid) == ("completed", SAID, ["A", "A"])


def test_a_cassette_speaks_for_a_users_model_which_then_needs_no_key(server, person, tmp_path):
    server.will("Which order?", "Paid.")
    person.will("Order A.", "###STOP###")
    options = {"tools": [stock], "cassette": tmp_path / "tape.json"}
    ptc.run("Pay.", model=server.model(), user=ptc.User("Pay.", person.model()), **options)
    assert said(ptc.run("Pay.", user=ptc.User("Pay.", "test-model"), **options)) == SAID[:4]
    for other in ptc.User("Refuse.", "test-model"), ["Order A."], None:
        with refused("cassette-mismatch", "the user changed"):
            ptc.run("Pay.", user=other, **options)


@pytest.mark.parametrize("line", ["Order B.", None])
def test_a_function_that_now_says_otherwise_is_a_mismatch(line, tmp_path):
    pay, paid = payer(writes=True)
    options = {"tools": [pay], "model": paying("local"), "cassette": tmp_path / "tape.json"}
    ptc.run("Pay.", user=by_function, **options)
    run = ptc.run("Pay.", user=lambda messages: line, **options)
    assert (run.error.kind, "`Order A.`" in run.error.message, len(paid)) == ("replay", True, 2)


def test_a_cassette_that_the_users_model_cut_short_goes_on(server, person, tmp_path):
    server.will("Which order?", "Paid.")
    person.will("Order A.", error(401), "###STOP###")
    options = {"tools": [stock], "model": server.model(), "user": ptc.User("Pay.", person.model())}
    runs = [ptc.run("Pay.", cassette=tmp_path / "tape.json", **options) for _ in range(3)]
    assert [run.status for run in runs] == ["failed", "completed", "completed"]
    assert (len(server.requests), len(person.requests)) == (2, 3)


@ptc.tool(allowed_callers=BOTH)
def transfer(to: str) -> str:
    if to != "sales":
        raise ptc.ToolError("no such team")
    return "transferred"


@ROUTES
def test_stop_after_completes_the_run_on_success_only(route):
    def hands_to(team):
        direct = Script.calls(("transfer", {"to": team}))
        return (
            direct if route == "direct" else Script.program(f"text(await tools.transfer({{to: '{team}'}}))")
        )

    model = Script("Yes?", hands_to("nobody"), hands_to("sales"), "Never said.")
    run = ptc.run(
        "Hi.",
        tools=[transfer],
        model=model,
        route=route,
        user=["A person.", "More."],
        stop_after=["transfer"],
    )
    assert (run.status, run.answer, said(run)) == ("completed", "Yes?", ["Hi.", "Yes?", "A person."])
    assert [call.status for call in run.calls] == ["error", "ok"]
    assert ptc.run("Back.", after=run, model=Script("Welcome.")).answer == "Welcome."


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_program_writes_nothing_after_the_call_that_stops_the_run(route):
    pay, paid = payer(writes=True)
    model = Script(Script.program("await tools.transfer({to: 'sales'}); await tools.pay({order: 'A'})"))
    run = ptc.run("Hi.", tools=[transfer, pay], model=model, route=route, stop_after=[transfer])
    assert (run.status, run.answer, paid) == ("completed", None, [])


def test_a_write_beside_the_call_that_stops_the_run_is_still_decided():
    pay, paid = payer(needs_approval=True)
    model = Script(Script.calls(("pay", {"order": "A"}), ("transfer", {"to": "sales"})))
    paused = ptc.run("Hi.", tools=[transfer, pay], model=model, stop_after="transfer", output_type=int)
    done = paused.resume(True)
    assert (paused.status, done.status, done.value, paid) == ("paused", "completed", None, ["A"])


@pytest.mark.parametrize("route", ["hosted", "direct"])
def test_a_stored_run_that_was_stopped_is_continued_with_the_result_that_was_never_sent(server, route):
    asks = [program("1"), call("transfer", {"to": "sales"}, program="call_p")]
    server.will(asks if route == "hosted" else call("transfer", {"to": "sales"}), "Welcome.")
    options = {"tools": [transfer], "model": server.model(), "route": route, "store": True}
    assert ptc.run("Back.", after=ptc.run("Hi.", stop_after=["transfer"], **options), store=True).answer
    assert "previous_response_id" not in server.requests[1]


def test_stop_after_must_name_a_tool():
    with refused("unknown-tool", "Did you mean transfer"):
        ptc.run("Hi.", tools=[transfer], model=Script("Yes?"), stop_after=["transfr"])


def test_stop_after_refuses_a_tool_that_runs_at_the_provider():
    tools = [ptc.hosted_tool({"type": "web_search"})]
    with refused("hosted-tool-in-stop-after", "web_search"):
        ptc.run("Hi.", tools=tools, model=ptc.ScriptedModel("Hello."), route="direct", stop_after=tools)
