"""Logs in the shapes that other programs write. Each was written by hand for these tests."""

import itertools
import json
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import import_run, import_runs
from tests.integrations.importing.logs import SYSTEM, answer, asks, chat, facts, facts_of, saved, says, user
from tests.support.errors import refused


def text(words):
    return {"type": "text", "text": words}


def use(call_id, name="stock", **more):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {"sku": call_id}, **more}


def result(call_id, content="3", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


@pytest.mark.parametrize("key", ["traj", "history", "output"])
def test_messages_under_any_one_key_are_a_conversation_however_alike(key):
    cut_off = chat("dock", 22)[:-1]
    entries = [
        {"task_id": 1, "info": {"steps": [{}]}, key: each} for each in (cut_off, cut_off, chat("dock", 22))
    ]
    runs = import_runs(entries)
    assert [run.status for run in runs] == ["interrupted", "interrupted", "completed"]
    assert facts(runs[2]) == facts_of("dock", 22)


@pytest.mark.parametrize(("key", "beside"), [("input", {"id": 3}), ("traj", {"role": "support"})])
def test_a_transcripts_own_fields_do_not_hide_its_messages(key, beside):
    (run,) = import_runs([{key: chat("dock", 22), **beside}])
    assert facts(run) == facts_of("dock", 22)


def test_chat_messages_under_input_and_output_keep_their_calls():
    *given, reply = chat("dock", 22)
    assert facts(import_run([{"input": given, "output": [reply]}])) == facts_of("dock", 22)


def test_messages_under_two_keys_are_refused():
    with refused("ambiguous-messages", "chosen", "rejected"):
        import_runs([{"chosen": chat("dock", 22), "rejected": chat("dock", 2)}])


def test_a_conversation_is_one_run_and_becomes_a_case_with_its_users_lines():
    later = [user("And lamps?"), asks("c2", sku="lamp"), answer("c2", 3), says("3."), user("###STOP###")]
    run = import_run([*chat("dock", 22), *later])
    assert [turn["content"] for turn in run.messages][:4] == [
        "How many of dock?",
        "22 of dock.",
        "And lamps?",
        "3.",
    ]
    assert (run.status, run.answer, len(run.calls)) == ("completed", "3.", 2)
    case = ptc.Case.from_run(run)
    assert (case.prompt, case.user[0]) == ("How many of dock?", "And lamps?")


def test_a_greeting_before_the_first_line_is_history():
    run = import_run({"messages": [SYSTEM, says("Hello!"), user("Docks?"), says("22.")]})
    assert [turn["content"] for turn in run.messages] == ["Hello!", "Docks?", "22."]
    assert ptc.Case.from_run(run).prompt == [says("Hello!"), user("Docks?")]


@pytest.mark.parametrize(
    "errors", ["Error:", re.compile(r"not found$"), ["Oops", "Error"], "^Err.r", "(?i)^error"]
)
def test_errors_marks_failed_calls(errors):
    said = ["Error: user not found", "No Error: all is well"]
    turns = [m for n, each in enumerate(said) for m in (asks(f"c{n}"), answer(f"c{n}", each))]
    (run,) = import_runs([user("Go."), *turns], errors=errors)
    assert [(call.status, call.result) for call in run.calls] == [("error", said[0]), ("ok", said[1])]
    assert {call.status for call in import_run([user("Go."), *turns], errors="[EN]").calls} == {"ok"}
    for bad in "", "^(":
        with refused("bad-errors"):
            import_runs([user("Go.")], errors=bad)


def session(*messages, name="s1", **more):
    return [
        {
            "type": m["role"],
            "sessionId": name,
            "uuid": f"{name}{more}{n}",
            "parentUuid": None,
            "message": m,
            **more,
        }
        for n, m in enumerate(messages)
    ]


def piece(response, part, output=1, model="claude-sonnet-4-5"):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": output}
    return {"id": response, "role": "assistant", "model": model, "content": [part], "usage": usage}


def test_a_claude_code_response_counts_once_however_many_lines_it_has(tmp_path):
    lines = session(
        *(user("Count."), piece("m1", text("Looking.")), piece("m1", use("a")), user([result("a")])),
        *(piece("m1", use("b"), 40), user([result("b", "gone", is_error=True)])),
        *(piece("x", text("API Error"), model="<synthetic>"), piece("m2", text("3."), 7)),
    )
    noise = [{"type": "summary", "summary": "Counting"}, {"type": "file-history-snapshot", "snapshot": {}}]
    saved(
        tmp_path / "a.jsonl",
        [*noise, *lines[:3], noise[1], {"type": "system", "sessionId": "s1"}, *lines[3:]],
    )
    saved(tmp_path / "b.jsonl", noise)
    saved(tmp_path / "c.jsonl", lines[:4])  # A resumed session repeats its lines.
    (run,) = import_runs(tmp_path)
    assert (run.usage.requests, run.usage.total_tokens, run.answer) == (2, 2 * 105 + 40 + 7, "3.")
    assert [(call.id, call.status) for call in run.calls] == [("a", "ok"), ("b", "error")]


def test_a_claude_code_session_that_opens_on_a_call_is_one_run_and_a_subagent_is_another():
    main = session(
        piece("m1", use("a")),
        user([result("a")]),
        piece("m2", text("3.")),
        user("So?"),
        piece("m3", text("So.")),
    )
    helper = session(user("Search."), piece("m4", text("Found.")), isSidechain=True, agentId="h")
    runs = import_runs([main[0], *helper, *main[1:]])
    assert [(run.usage.requests, len(run.calls), run.answer) for run in runs] == [
        (3, 1, "So."),
        (1, 0, "Found."),
    ]


def span(number, attributes, start=None, end=None):
    pairs = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
        for key, value in attributes.items()
    ]
    times = {
        "startTimeUnixNano": (start or number) * 10**9,
        "endTimeUnixNano": int((end or number + 0.5) * 10**9),
    }
    return {"traceId": "t", "spanId": str(number), "name": "chat", "attributes": pairs, **times}


def trace(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def under(prefix, fields):
    return {f"{prefix}.{name}": value for name, value in fields.items()}


@pytest.mark.parametrize(
    "cached", ["cache_read_tokens", "cache_read_input_tokens", "cache_read.input_tokens"]
)
def test_numbered_prompts_and_cached_tokens_are_read_under_tempos_names_too(cached):
    call = {"role": "assistant"} | under(
        "tool_calls.0", {"id": "c", "name": "stock", "arguments": '{"sku":"dock"}'}
    )
    first = under("gen_ai.prompt.0", {"role": "user", "content": "How many of dock?"})
    first |= under("gen_ai.usage", {"prompt_tokens": 1000, "completion_tokens": 10, cached: 900})
    first |= under("llm.request.functions.0", {"name": "stock", "parameters": '{"type": "object"}'})
    second = first | under("gen_ai.prompt.1", call) | under("gen_ai.completion.0", {"content": "22 of dock."})
    second |= under("gen_ai.prompt.10", {"role": "tool", "tool_call_id": "c", "content": '{"units": 22}'})
    spans = [span(1, first | under("gen_ai.completion.0", call)), span(2, second)]
    run = import_run({"batches": [{"resource": {}, "instrumentationLibrarySpans": [{"spans": spans}]}]})
    assert facts(run) == facts_of("dock", 22)
    assert (run.usage.input_tokens, run.usage.cached_tokens) == (2000, 1800)
    assert run.record.setup.tools[0].parameters == {"type": "object"}


def test_openinference_is_read_and_a_request_that_two_libraries_traced_counts_once():
    asked = under(
        "llm.input_messages.0.message", {"role": "user", "contents.0.message_content.text": "Docks?"}
    )
    function = under(
        "tool_calls.0.tool_call", {"id": "c", "function.name": "stock", "function.arguments": "{}"}
    )
    request = asked | under("llm.output_messages.0.message", {"role": "assistant"} | function)
    request |= under("llm.token_count", {"prompt": 50, "completion": 5, "prompt_details.cache_read": 40})
    request |= {"openinference.span.kind": "LLM", "llm.model_name": "m"}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "stock", "output.value": '{"units": 22}'}
    chain = span(1, asked | {"openinference.span.kind": "CHAIN"}, end=9)
    spans = [span(2, request, end=5), span(3, request), span(6, tool)]
    run = import_run(trace(chain, *(each | {"parentSpanId": "1"} for each in spans)))
    assert facts(run) == ("Docks?", [("stock", {}, {"units": 22})], None)
    assert (run.usage.requests, run.usage.total_tokens, run.usage.cached_tokens) == (1, 55, 40)


def test_an_agent_that_rewrites_its_history_has_one_request_for_each_span():
    def request(number, *lines):
        roles = zip(itertools.cycle(["user", "assistant"]), lines)
        fields = {"gen_ai.completion.0.content": f"Step {number}.", "gen_ai.usage.input_tokens": 100}
        for n, (role, line) in enumerate(roles):
            fields |= under(f"gen_ai.prompt.{n}", {"role": role, "content": line})
        return span(number, fields)

    runs = import_runs(trace(request(1, "Plan it."), request(2, "Do it.", "My plan: step 1.", "Go on.")))
    assert [(run.usage.requests, run.usage.input_tokens) for run in runs] == [(1, 100)] * 2
    assert [said["content"] for said in runs[1].messages] == [
        "Do it.",
        "My plan: step 1.",
        "Go on.",
        "Step 2.",
    ]


def test_a_role_that_is_not_known_is_named():
    with pytest.warns(UserWarning, match="'ai'"):
        import_runs([{"history": [user("Hi."), {"role": "ai", "content": "Hello."}]}])


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("Jaeger", {"data": [{"traceID": "1", "spans": [], "processes": {}}], "errors": None}),
        ("Langfuse", {"trace": {"input": "Hi", "output": "Hello"}, "observations": []}),
        ("Langfuse", {"id": "1", "traceId": "t", "type": "GENERATION", "input": [user("Hi")]}),
        ("Gemini", {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}),
        ("Gemini", {"response": {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}}),
        ("Gemini", {"role": "user", "parts": [{"text": "Hi"}]}),
        ("Bedrock", {"schemaType": "ModelInvocationLog", "input": {"inputBodyJson": {}}, "output": {}}),
        ("Bedrock", {"output": {"message": says([{"text": "Hi"}])}, "stopReason": "end_turn"}),
        ("Bedrock", {"messages": [user([{"text": "Hi"}]), says([{"toolUse": {"name": "stock"}}])]}),
    ],
)
def test_a_format_that_is_not_read_is_named_with_a_way_to_one_that_is(name, document):
    with refused("unread-format", name, "OTLP JSON"):
        import_runs([document])


BY_CODE = {"caller": {"type": "code_execution_20250825", "tool_id": "run1"}}
CODE = 'for sku in "ab":\n    print(await stock(sku=sku))'
RAN = {
    "type": "code_execution_tool_result",
    "tool_use_id": "run1",
    "content": {"stdout": "3\n3\n", "return_code": 0},
}


def streamed(*blocks, stop="tool_use", whole=()):
    start = {"role": "assistant", "content": list(whole), "usage": {"input_tokens": 9, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start | {"stop_reason": stop if whole else None}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    return events + [{"type": "message_delta", "delta": {"stop_reason": stop}}] * (not whole)


def test_calls_of_streamed_code_execution_stand_under_their_program():
    opened = {"type": "server_tool_use", "id": "run1", "name": "code_execution", "input": {}}
    code = json.dumps({"code": CODE})
    run = import_run(
        [
            *streamed(
                (opened, {"partial_json": code[:9]}, {"partial_json": code[9:]}), (use("a", **BY_CODE),)
            ),
            *streamed(whole=[use("b", **BY_CODE)]),
            *streamed((RAN,), (text(""), {"text": "6."}), stop="end_turn"),
        ]
    )
    (program,) = run.programs
    assert (program.code, program.output, program.status, run.answer) == (CODE, "3\n3\n", "completed", "6.")
    assert [call.arguments for call in program.calls] == [{"sku": "a"}, {"sku": "b"}]


def test_a_program_in_python_is_shown_as_such_and_is_not_replayed():
    opened = {"type": "server_tool_use", "id": "run1", "name": "code_execution", "input": {"code": CODE}}
    turns = [says([opened, use("a", **BY_CODE)]), user([result("a")]), says([RAN, text("3.")])]
    run = import_run([user("Count."), *turns])
    assert (run.calls[0].caller, run.calls[0].result, run.findings()) == ("programmatic", 3, [])
    assert "Python" in run.to_html()
    with refused("not-javascript"):
        run.replay()


def test_a_paused_turn_is_no_answer_and_the_next_response_goes_on_with_it():
    request = {"model": "claude-sonnet-4-5", "messages": [user("Search.")]}
    paused = {"id": "m1", "role": "assistant", "content": [text("Searching.")], "stop_reason": "pause_turn"}
    first = import_run({"request": request, "response": paused})
    assert (first.status, first.answer) == ("interrupted", None)
    again = request | {"messages": [user("Search."), says(paused["content"])]}
    ended = paused | {"id": "m2", "content": [text("Found.")], "stop_reason": "end_turn"}
    for log in [request, paused, again, ended], [request, paused, ended]:
        (run,) = import_runs(log)
        assert (run.status, run.answer, run.usage.requests) == ("completed", "Found.", 2)
