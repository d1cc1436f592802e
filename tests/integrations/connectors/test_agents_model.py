import asyncio
import json
import subprocess
import sys

import agents
import pytest
from agents import Runner, function_tool, testing
from agents.run import CallModelData

import ptc_notebook as ptc
from ptc_notebook.interop import LocalV8Model
from tests.support import shop_agent
from tests.support.errors import refused
from tests.support.server import Reply, call, message, run_program
from tests.support.shop_agent import on_local_v8, shop

READ = 'text(await tools.get_inventory({sku: "dock"}))'
DOCK = '{"available_units":4,"sku":"dock"}'
PROGRAMS = ["programmatic"]


def run(agent, given="Check the dock.", *, streamed=False, events=None, **options):
    async def to_the_end():
        if not streamed:
            return await Runner.run(agent, given, **options)
        result = Runner.run_streamed(agent, given, **options)
        seen = [event async for event in result.stream_events()]
        if events is not None:
            events.extend(event.data for event in seen if event.type == "raw_response_event")
        return result

    return asyncio.run(to_the_end())


def echo(body):
    """Answers with the last output that the model was sent."""
    items = body.get("messages") or body["input"]
    return next(
        i.get("output") or i["content"] for i in items[::-1] if "output" in i or i.get("role") == "tool"
    )


def scripted(*steps):
    """Each step is a program, or a list of items; then it answers with the last output that it saw."""

    def as_items(n, step):
        return (
            [testing.function_call("run_program", {"code": step}, call_id=f"p{n}")]
            if isinstance(step, str)
            else step
        )

    def answer(request):
        return [testing.assistant_message([item["output"] for item in request.input if "output" in item][-1])]

    return testing.ScriptedModel(
        [*(as_items(*pair) for pair in enumerate(steps)), testing.ModelStep.respond(answer)]
    )


def kinds(result):
    return [item["type"] for item in result.to_input_list() if item.get("role") != "user"]


each_way = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
each_api = pytest.mark.parametrize("api", ["responses", "chat"])


@each_way
@each_api
def test_an_unchanged_agent_runs_its_program_on_any_tool_calling_model(server, api, streamed):
    server.will(run_program(READ), echo)
    result = run(shop(on_local_v8(server.url, api), log := []), streamed=streamed)
    assert (result.final_output, log) == (DOCK, ["read dock"])
    assert kinds(result) == ["program", "function_call", "function_call_output", "program_output", "message"]
    first, second = server.requests
    [offered] = [tool.get("function", tool) for tool in first["tools"]]
    assert (
        "get_inventory(args: { sku: string }): Promise<{ sku: string; available_units"
        in offered["description"]
    )
    assert "run_program" in json.dumps(first["tool_choice"])
    assert "tool_choice" not in second
    assert len(second.get("messages") or second["input"]) == 3
    assert result.context_wrapper.usage.requests == 2


@each_api
def test_a_stream_has_the_items_of_the_hosted_protocol_in_order(server, api):
    server.will(run_program(f"{READ}; {READ}"), "Four units are on hand.")
    run(shop(on_local_v8(server.url, api), []), streamed=True, events=(events := []))
    assert "run_program" not in str([event.item for event in events if hasattr(event, "item")])
    assert (
        "".join(event.delta for event in events if event.type.endswith(".delta")) == "Four units are on hand."
    )
    starts = [n for n, event in enumerate(events) if event.type == "response.created"]
    assert len(starts) == 3
    for turn in (events[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)):
        assert [event.sequence_number for event in turn] == list(range(len(turn)))
        done = [
            (event.output_index, event.item.type)
            for event in turn
            if event.type == "response.output_item.done"
        ]
        assert done == list(enumerate(item.type for item in turn[-1].response.output))


@each_way
def test_a_paused_run_resumes_from_its_state_in_a_new_process(server, tmp_path, streamed):
    code = """
        const stock = await tools.get_inventory({sku: "dock"});
        const units = Math.floor(Math.random() * 1e6) + Date.now() % 1000 + stock.available_units;
        text((await tools.restock({sku: "dock", units})).available_units === units)"""
    server.will(run_program(code), echo)
    paused = run(shop(on_local_v8(server.url), log := []), streamed=streamed)
    [asked] = paused.interruptions
    assert log == ["read dock"]
    (tmp_path / "state.json").write_text(paused.to_state().to_string())
    printed = subprocess.check_output(
        [sys.executable, shop_agent.__file__, server.url, tmp_path / "state.json"]
    )
    assert json.loads(printed) == ["true", [f"restock dock {json.loads(asked.arguments)['units']}"]]
    assert len(server.requests) == 2


def test_a_refused_call_is_an_error_value():
    agent = shop(
        LocalV8Model(scripted('text("error" in await tools.restock({sku: "a", units: 1}))')), log := []
    )
    state = run(agent).to_state()
    state.reject(*state.get_interruptions())
    assert (run(agent, state).final_output, log) == ("true", [])


FIFTY = """
    let n = 0;
    for (let i = 0; i < 50; i++) n += (await tools.get_inventory({sku: `s${i}`})).available_units;
    text(n)"""


@each_way
def test_fifty_calls_in_sequence_need_fifty_one_turns_and_two_requests(streamed):
    model = scripted(FIFTY)
    result = run(shop(LocalV8Model(model), log := []), streamed=streamed, max_turns=51)
    assert (result.final_output, log) == ("140", [f"read s{n}" for n in range(50)])
    assert len(model.calls) == 2
    with pytest.raises(agents.MaxTurnsExceeded):
        run(shop(LocalV8Model(scripted(FIFTY)), []), streamed=streamed, max_turns=50)


def test_calls_made_together_take_one_turn():
    code = "text((await Promise.all([...'abcdef'].map(sku => tools.get_inventory({sku})))).length)"
    assert run(shop(LocalV8Model(scripted(code)), []), max_turns=2).final_output == "6"


def test_the_sdks_hooks_and_guardrails_apply_to_a_programs_calls():
    started = []

    class Hooks(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            started.append(tool.name)

    @agents.tool_output_guardrail
    def withhold(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Withheld.")

    agent = shop(LocalV8Model(scripted(READ)), [])
    agent.tools[0].tool_output_guardrails = [withhold]
    assert run(agent, hooks=Hooks()).final_output == '{"error":"Withheld."}'
    assert started == ["get_inventory"]


@each_api
def test_a_session_goes_on_even_if_the_server_reuses_call_ids(server, api):
    agent, session = shop(on_local_v8(server.url, api), log := []), agents.SQLiteSession("shop")
    for sku in ("dock", "lamps"):
        server.will(run_program(READ.replace("dock", sku)) | {"call_id": "call_0"}, echo)
        assert sku in run(agent, session=session).final_output
    session.close()
    assert log == ["read dock", "read lamps"]


@each_api
def test_a_program_left_open_does_not_go_on_at_the_next_question(server, api):
    server.will(run_program(f"{READ}; {READ.replace('dock', 'lamp')}"), echo)
    agent = shop(on_local_v8(server.url, api), log := [], tool_use_behavior="stop_on_first_tool")
    history = run(agent).to_input_list()
    told = run(agent, [*history, {"role": "user", "content": "Never mind."}]).final_output
    assert told.endswith("stopped before its end. The calls that it had made did run.")
    assert log == ["read dock"]


@pytest.mark.parametrize("change", ["drop", "rewrite"])
def test_a_history_that_was_tampered_with_ends_the_program_and_repeats_no_call(change):
    def edit(data: CallModelData):
        items = data.model_data.input
        first = [item for item in items if item.get("call_id") == "p0_1"]
        if any(item.get("call_id") == "p0_2" for item in items):
            other = [first[0], first[1] | {"output": '{"sku": "other"}'}] if change == "rewrite" else []
            items[items.index(first[0]) : items.index(first[1]) + 1] = other
        return data.model_data

    code = (
        "const a = await tools.get_inventory({sku: 'a'}); text(await tools.get_inventory({sku: a.sku + 'b'}))"
    )
    result = run(
        shop(LocalV8Model(scripted(code)), log := []),
        run_config=agents.RunConfig(call_model_input_filter=edit),
    )
    assert "changed or left out of the history" in result.final_output
    assert log == ["read a", "read ab"]


def test_a_failed_program_is_reported_with_its_line_and_its_writes():
    agent = shop(LocalV8Model(scripted('await tools.restock({sku: "a", units: 1});\nnull.x')), [])
    state = run(agent).to_state()
    state.approve(*state.get_interruptions())
    told = run(agent, state).final_output
    assert "line 2: TypeError" in told
    assert 'do not repeat them:\n- restock({"sku":"a","units":1})' in told


def test_limits_hold():
    model = LocalV8Model(scripted("while (true) {}"), limits=ptc.Limits(cpu_seconds=0.2))
    assert "Limits.cpu_seconds=0.2" in run(shop(model, [])).final_output


@each_way
@each_api
@pytest.mark.parametrize(
    ("arguments", "told"), [({"code": "text(6 * 7)"}, "42"), ("{not json", "Nothing ran")]
)
def test_words_before_a_program_that_makes_no_call_are_not_the_answer(server, api, streamed, arguments, told):
    server.will([message("Let me see."), call("run_program", arguments)], echo)
    agent = shop(on_local_v8(server.url, api), [])
    agent.model_settings.include_usage = True
    result = run(agent, streamed=streamed)
    assert told in result.final_output
    assert "tool_choice" not in server.requests[1]
    assert result.context_wrapper.usage.total_tokens == 240


def test_a_model_that_never_stops_writing_such_programs_is_stopped(server):
    server.fallback = lambda body: [message("Again."), run_program("text(1)")]
    with pytest.raises(agents.MaxTurnsExceeded, match=r"Limits\.max_turns=3"):
        run(shop(on_local_v8(server.url, limits=ptc.Limits(max_turns=3)), []))


@each_way
def test_a_reasoning_model_gets_its_own_items_back(server, streamed):
    thought, written = {"type": "reasoning", "id": "rs_1", "summary": []}, run_program(READ)
    server.will([thought, written], echo)
    run(shop(on_local_v8(server.url), []), streamed=streamed)
    assert server.requests[1]["input"][1:3] == [thought, written]


@each_way
@each_api
def test_two_programs_and_direct_calls_share_a_reply(server, api, streamed):
    @function_tool(allowed_callers=["direct", "programmatic"])
    def zip_code() -> str:
        return "10115"

    @function_tool(defer_loading=True, allowed_callers=PROGRAMS)
    def count():
        return 3

    grouped = agents.tool_namespace(name="crm", description="Customers.", tools=[zip_code])
    code = "text([await tools.crm__zip_code(), await tools.count()])"
    server.will([run_program(READ), call("crm__zip_code", {}), run_program(code)], "Done.")
    run(shop(on_local_v8(server.url, api), [], *grouped, count, agents.ToolSearchTool()), streamed=streamed)
    sent = server.requests[1].get("messages") or server.requests[1]["input"]
    outputs = {
        item.get("output") or item["content"]
        for item in sent
        if "output" in item or item.get("role") == "tool"
    }
    assert outputs == {DOCK, "10115", '["10115",3]'}


@each_way
def test_a_program_calls_custom_shell_and_patch_tools(streamed):
    class Editor:
        def create_file(self, operation):
            return f"made {operation.path}"

    tools = [
        agents.CustomTool("shout", "Shouts.", lambda context, text: text.upper(), allowed_callers=PROGRAMS),
        agents.ShellTool(
            lambda request: f"pretended {request.data.action.commands}", allowed_callers=PROGRAMS
        ),
        agents.ApplyPatchTool(Editor(), allowed_callers=PROGRAMS),
    ]
    code = """
        text(await tools.shout("hi"));
        text((await tools.shell({commands: ["ls"]})).output[0].stdout);
        text((await tools.apply_patch({type: "create_file", path: "a.txt", diff: "+a"})).output)"""
    result = run(shop(LocalV8Model(scripted(code)), [], *tools), streamed=streamed)
    assert result.final_output == "HI\npretended ['ls']\nmade a.txt"


@pytest.mark.parametrize(
    ("code", "told"),
    [("text(await tools.once())", "used"), ("await tools.once(); await tools.once()", "no longer enabled")],
)
def test_a_tool_may_be_disabled_while_its_program_is_open(code, told):
    uses = []

    @function_tool(allowed_callers=PROGRAMS, is_enabled=lambda *_: not uses)
    def once() -> str:
        uses.append(1)
        return "used"

    assert told in run(shop(LocalV8Model(scripted(code)), [], once)).final_output
    assert uses == [1]


@each_api
def test_a_handoff_reaches_an_agent_with_no_programs(server, api):
    model = on_local_v8(server.url, api)
    server.will(run_program(READ), call("transfer_to_clerk", {}), "From the clerk.")
    result = run(shop(model, [], handoffs=[agents.Agent(name="clerk", model=model)]))
    assert (result.last_agent.name, result.final_output) == ("clerk", "From the clerk.")
    assert not server.requests[2].get("tools")


def test_one_model_serves_runs_at_once(server):
    def reply(body):
        asked = body["input"]
        return (
            echo(body)
            if len(asked) > 1
            else run_program(READ.replace("dock", asked[0]["content"])) | {"call_id": "same"}
        )

    server.fallback = reply
    agent = shop(on_local_v8(server.url), [])

    async def together():
        return await asyncio.gather(*(Runner.run(agent, sku) for sku in "abcd"))

    assert [json.loads(result.final_output)["sku"] for result in asyncio.run(together())] == list("abcd")


def test_a_stream_that_breaks_runs_no_program(server):
    server.will(Reply([run_program(READ)], cut_off=True))
    with pytest.raises(agents.ModelBehaviorError, match="incomplete"):
        run(shop(on_local_v8(server.url), log := []), streamed=True)
    assert log == []


def test_what_cannot_work_is_refused_with_its_fix():
    model = LocalV8Model(scripted(READ))
    with refused("stored-conversation", "previous_response_id", "session"):
        run(shop(model, []), previous_response_id="resp_1")
    remote = agents.CodeInterpreterTool(
        {"type": "code_interpreter", "container": "auto", "allowed_callers": PROGRAMS}
    )
    with refused("hosted-tool-in-program", "code_interpreter"):
        run(shop(model, [], remote))
    with pytest.raises(agents.UserError, match="requires ProgrammaticToolCallingTool"):
        run(agents.Agent(name="bare", model=model, tools=shop(model, []).tools[:1]))
    with refused("not-a-model"):
        LocalV8Model(ptc.ScriptedModel("No."))


def test_its_result_opens_as_a_run():
    opened = ptc.interop.import_run(run(shop(LocalV8Model(scripted(READ)), [])))
    assert opened.replay().output == opened.output == DOCK
