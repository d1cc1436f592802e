"""Logs of Chat Completions and of Anthropic's Messages."""

import json

import openai
import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import import_run
from tests.integrations.importing.logs import (
    SYSTEM,
    answer,
    asks,
    chat,
    exchanges,
    facts,
    facts_of,
    saved,
    says,
    user,
)
from tests.support.server import KEY, call
from tests.support.shop import stock

pytestmark = pytest.mark.filterwarnings("error:Not imported")
DOCK = chat("dock", 22)
PAIRS = exchanges(DOCK)


@pytest.mark.parametrize("source", [DOCK, {"messages": DOCK}, json.dumps(DOCK), [[DOCK[:2]], DOCK[:4], DOCK]])
def test_a_list_of_messages_gives_its_calls_and_no_figure_that_was_not_logged(source):
    run = import_run(source)
    assert facts(run) == facts_of("dock", 22)
    assert (run.status, run.route, run.record.setup.instructions) == ("completed", "direct", "Count.")
    assert (run.usage.turns, run.usage.total_tokens) == (2, None)


LOGS = {
    "pairs": PAIRS,
    "apart": [part for pair in PAIRS for part in pair.values()],
    "twice": [part for pair in PAIRS for part in pair.values() for _ in range(2)],
    "pairs twice": PAIRS + PAIRS,
    "newest first": PAIRS[::-1],
    "side by side": [pair["request"] | {"response": pair["response"]} for pair in PAIRS],
    "in strings": [{name: json.dumps(part) for name, part in pair.items()} for pair in PAIRS],
    "retried": [PAIRS[0], {"request": PAIRS[1]["request"], "error": {"message": "busy"}}, PAIRS[1]],
    "batch": [{"custom_id": n, "body": pair["request"]} for n, pair in enumerate(PAIRS)]
    + [{"custom_id": n, "response": {"body": PAIRS[n]["response"]}, "error": None} for n in (1, 0)],
}


@pytest.mark.parametrize("form", LOGS)
def test_requests_and_responses_give_one_run(tmp_path, form):
    run = import_run(saved(tmp_path / "log.jsonl", LOGS[form]))
    assert (facts(run), run.status, run.usage.total_tokens) == (facts_of("dock", 22), "completed", 22)
    (tool,) = run.record.setup.tools
    assert (tool.description, tool.parameters["required"]) == ("Units on hand.", ["sku"])


@pytest.mark.parametrize("stream", [False, True])
def test_what_the_real_client_sent_and_received(server, stream):
    server.will([call("stock", {"sku": "dock"}), call("stock", {"sku": "pen"})], "22, and no pens.")
    run = ptc.run("Docks?", tools=[stock], model=server.model(api="chat"), route="direct")
    server.will(
        [
            call("stock", {"sku": sku}, call_id=c.server_id)
            for sku, c in zip(["dock", "pen"], run.calls, strict=True)
        ]
    )
    server.will("22, and no pens.")
    client, log = openai.OpenAI(base_url=server.url, api_key=KEY), []
    for request in server.requests[:2]:
        reply = client.chat.completions.create(**request | {"stream": stream})
        log += [request, list(reply) if stream else reply]
    imported = import_run(log)
    assert (facts(imported), imported.usage.total_tokens) == (facts(run), 240)
    assert [each.status for each in imported.calls] == ["ok", "error"]


def test_calls_that_share_an_id_or_have_none_each_keep_their_result():
    numbered = [user("Both?"), asks("call_0", sku="a"), answer("call_0", 1), asks("call_0", sku="b")]
    numbered += [answer("call_0", 2), says("3")]
    legacy = [user("Both?")]
    for sku, units in (("a", "1"), ("b", "2")):
        function = {"name": "stock", "arguments": json.dumps({"sku": sku})}
        legacy += [says(None) | {"function_call": function}, {"role": "function", "content": units}]
    for messages in (numbered, [*legacy, says("3")]):
        for source in (messages, exchanges(messages)):
            assert facts(import_run(source))[1] == [("stock", {"sku": "a"}, 1), ("stock", {"sku": "b"}, 2)]


@pytest.mark.parametrize(
    ("content", "result"),
    [
        ("not found", "not found"),
        ({"units": 1}, {"units": 1}),
        ([{"type": "dock"}, {"type": "lamp"}], [{"type": "dock"}, {"type": "lamp"}]),
        ([1, 2], [1, 2]),
        ([], []),
        (0, 0),
        ([{"type": "text", "text": '{"units"'}, {"type": "text", "text": ": 1}"}], {"units": 1}),
    ],
)
def test_a_result_is_read_however_it_was_logged(content, result):
    run = import_run([user("?"), asks("c"), answer("c", None) | {"content": content}])
    assert run.calls[0].result == result


@pytest.mark.parametrize("mark", [float("nan"), "N/A", ""])
def test_a_count_that_is_marked_as_missing_is_unknown(mark):
    usage = {"prompt_tokens": mark, "completion_tokens": 1.0}
    run = import_run([user("Hi"), {"choices": [{"message": says("Hello.")}], "usage": usage}])
    assert (run.usage.input_tokens, run.usage.output_tokens, run.usage.total_tokens) == (None, 1, None)


USES = [
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"sku": "dock"}},
    {"type": "tool_use", "id": "toolu_2", "name": "stock", "input": {"sku": "pen"}},
]
RESULTS = [
    {"type": "tool_result", "tool_use_id": "toolu_2", "content": "No such SKU.", "is_error": True},
    {"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "text", "text": '{"units": 22}'}]},
]
CLAUDE = [
    user([{"type": "text", "text": "Docks?"}]),
    says(USES),
    user(RESULTS),
    says([USES[0] | {"text": "22."}]),
]
CLAUDE_FACTS = (
    "Docks?",
    [("stock", {"sku": "dock"}, {"units": 22}), ("stock", {"sku": "pen"}, {"error": "No such SKU."})],
    "22.",
)


def anthropic_reply(n):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    reason = "tool_use" if n == 1 else "end_turn"
    return {
        "id": f"msg_{n}",
        "type": "message",
        "model": "m",
        "stop_reason": reason,
        "usage": usage,
    } | CLAUDE[n]


def anthropic_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        field, text = (
            ("text", block["text"]) if "text" in block else ("partial_json", json.dumps(block["input"]))
        )
        blank = {"text": ""} if "text" in block else {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for piece in (text[:3], text[3:]):
            yield {"type": "content_block_delta", "index": index, "delta": {field: piece}}
        yield {"type": "ping"}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reply["stop_reason"]},
        "usage": {"output_tokens": 5},
    }
    yield {"type": "message_stop"}


def test_a_list_of_anthropic_messages():
    run = import_run(CLAUDE)
    assert facts(run) == CLAUDE_FACTS
    assert [each.status for each in run.calls] == ["ok", "error"] and "later prompt" not in repr(run)


@pytest.mark.parametrize("form", ["dicts", "objects", "events"])
def test_anthropic_requests_and_responses(form):
    from anthropic.types import Message

    logged = {"dicts": dict, "objects": Message.model_validate, "events": anthropic_events}[form]
    tools = [
        {"name": "stock", "description": "Units.", "input_schema": {"type": "object", "required": ["sku"]}}
    ]
    system = [{"type": "text", "text": "Count."}]
    run = import_run(
        [{"system": system, "tools": tools, "messages": CLAUDE[:n]}, logged(anthropic_reply(n))]
        for n in (1, 3)
    )
    assert facts(run) == CLAUDE_FACTS
    assert (run.usage.input_tokens, run.usage.cached_tokens, run.usage.total_tokens) == (200, 180, 210)
    setup = run.record.setup
    assert (setup.instructions, setup.tools[0].parameters["required"]) == ("Count.", ["sku"])


def test_whatever_cannot_be_imported_is_listed_in_a_warning_and_on_the_run(tmp_path):
    thinks = says(
        [{"type": "thinking", "thinking": "Hm."}, {"type": "server_tool_use", "name": "web_search"}]
    )
    audio = user([{"type": "text", "text": "This?"}, {"type": "input_audio", "input_audio": {}}])
    request = {"messages": [SYSTEM, audio, thinks, answer("lost", 1)]}
    response = {"choices": [{"message": says("A")}, {"message": says("B")}]}
    with pytest.warns(UserWarning, match="Not imported") as caught:
        run = import_run(saved(tmp_path / "log.jsonl", [request, response]))
    run.save(tmp_path / "run.json")
    for text in (str(caught[0].message), repr(ptc.load(tmp_path / "run.json"))):
        for what in (
            "input_audio",
            "thinking",
            "server_tool_use",
            "whose calls are not",
            "each choice",
            "line 2",
        ):
            assert what in " ".join(text.split())
    assert run.answer == "A"
    with pytest.warns(UserWarning, match=r"thinking parts of messages \(first at the source, entry 2\)"):
        import_run([user("Hi"), thinks])


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"messages": "Hi"}, "line 2 does not have the shape of Chat.*messages"),
        ({"messages": [{"content": "Hi"}]}, r"line 2 .*messages\[0\]\.role"),
        ({"messages": [says(None) | {"tool_calls": [{"function": {}}]}]}, r"line 2 .*function\.name"),
        ({"choices": [{"message": says("x")}], "usage": {"total_tokens": "many"}}, "line 2 .*total_tokens"),
        ({"messages": [], "tools": [{"name": "a", "input_schema": 3}]}, "line 2 .*parameters"),
        ({"type": "content_block_delta", "index": 4, "delta": {}}, "line 2 .*Anthropic's stream"),
    ],
)
def test_a_malformed_document_is_refused_with_its_place_and_field(tmp_path, document, said):
    with pytest.raises(ptc.ConfigError, match=f"log.jsonl, {said}"):
        import_run(saved(tmp_path / "log.jsonl", [PAIRS[0], document]))
