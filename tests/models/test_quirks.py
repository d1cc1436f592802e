"""Each test is one way in which a compatible server differs from OpenAI, by its docs or its source."""

import openai
import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import HANG, KEY, Raw
from tests.support.shop import payer, stock

DOCK = {"name": "stock", "arguments": '{"sku": "dock"}'}
LAMP = {"name": "stock", "arguments": '{"sku": "lamp"}'}
CALL = {"id": "call_1", "type": "function", "function": DOCK}
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


def whole(finish="stop", more=None, **message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return Raw({"id": "c", "choices": [choice], **(more or {})})


def chunk(finish=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stream(*deltas, finish="stop"):
    return Raw([*(chunk(**delta) for delta in deltas), chunk(finish), b"data: [DONE]\n\n"])


def ask(server, *replies, name="test-model", **options):
    server.will(*replies)
    return ptc.run("Docks?", tools=[stock], model=server.model(name, api="chat", **options), route="direct")


def sent_back(server):
    return next(message for message in server.requests[-1]["messages"] if message["role"] == "assistant")


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("thought", ["Look it up.", ""])
@pytest.mark.parametrize("streamed", [True, False])
def test_thinking_goes_back_in_the_field_that_it_came_in(server, field, thought, streamed):
    pieces = [
        {field: thought[:4], "content": None},
        {field: thought[4:]},
        {field: None, "tool_calls": [CALL]},
    ]
    reply = stream(*pieces) if streamed else whole(tool_calls=[CALL], **{field: thought})
    assert ask(server, reply, "22.").answer == "22."
    assert sent_back(server) == {"role": "assistant", "content": None, "tool_calls": [CALL], field: thought}


def test_signed_blocks_that_streamed_in_pieces_go_back_whole(server):
    block = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "sealed"}
    pieces = [block | {"text": "Look "}, block | {"text": "it up."}, block | {"signature": "signed"}, sealed]
    ask(server, stream(*({"reasoning_details": [piece]} for piece in pieces), {"tool_calls": [CALL]}), "22.")
    joined = block | {"text": "Look it up.", "signature": "signed"}
    assert sent_back(server)["reasoning_details"] == [joined, sealed]


@pytest.mark.parametrize(
    "reply",
    [
        whole(tool_calls=[CALL | {"extra_content": SIGNATURE}]),
        stream({"tool_calls": [CALL | {"extra_content": SIGNATURE}]}),
        stream({"tool_calls": [CALL | {"index": 0}]}, {"tool_calls": [{"extra_content": SIGNATURE}]}),
    ],
)
def test_a_calls_signature_goes_back(server, reply):
    ask(server, reply, "22.")
    assert sent_back(server)["tool_calls"] == [CALL | {"extra_content": SIGNATURE}]


def test_a_servers_own_fields_outlive_a_save(server, tmp_path):
    pay, _ = payer(needs_approval=True)
    paying = {**CALL, "function": {"name": "pay", "arguments": '{"order": "A"}'}, "extra_content": SIGNATURE}
    said = {
        "content": "Paying.",
        "reasoning_content": "Pay.",
        "extra_content": SIGNATURE,
        "tool_calls": [paying],
    }
    server.will(whole(**said), "Paid.")
    ptc.run("Pay.", tools=[pay], model=server.model(api="chat")).save(tmp_path / "run.json")
    ptc.load(tmp_path / "run.json").resume(True, tools=[pay], model=server.model(api="chat"))
    assert sent_back(server) == {"role": "assistant", **said}


@pytest.mark.parametrize(
    "calls",
    [
        [{"id": "a", "function": DOCK}, {"id": "b", "function": LAMP}],
        [{"id": "a", "index": 0, "function": DOCK}, {"id": "b", "index": 0, "function": LAMP}],
        [{"id": "", "function": DOCK}, {"id": "", "function": LAMP}],
        [{"index": 0, "function": {**DOCK, "arguments": {"sku": sku}}} for sku in ("dock", "lamp")],
        [
            {"id": "a", "index": 0, "function": {"name": "stock", "arguments": '{"sku": '}},
            {"id": "b", "index": 1, "function": LAMP},
            {"id": "a", "index": 0, "function": {"name": "stock", "arguments": '"dock"}'}},
        ],
        *(
            [
                {
                    "id": f"{sku}_{n}",
                    "index": index,
                    "function": {"name": name if n else "stock", "arguments": piece},
                }
                for index, sku in zip(indexes, ("dock", "lamp"), strict=True)
                for n, piece in enumerate(["", '{"sku"', f': "{sku}"', "}", ""][: 5 if indexes[1] else 4])
            ]
            for name in (None, "stock")
            for indexes in ((0, 1), (0, 0))
        ),
    ],
    ids=["no index", "one index", "no ids", "objects", "interleaved", *["fresh ids"] * 4],
)
def test_streamed_calls_are_told_apart_and_run_though_the_reply_says_stop(server, calls):
    run = ask(server, stream(*({"tool_calls": [piece]} for piece in calls), finish="stop"), "25.")
    assert (run.answer, [call.arguments["sku"] for call in run.calls]) == ("25.", ["dock", "lamp"])
    assert len({call["id"] for call in sent_back(server)["tool_calls"]} - {""}) == 2


def test_comments_and_chunks_with_no_choice_or_no_delta_are_skipped(server):
    checked = {"id": "", "choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
    opening = [b": PROCESSING\n\n", {"id": "", "choices": [], "prompt_filter_results": []}]
    assert ask(server, Raw([*opening, chunk(content="22."), checked, chunk("stop"), checked])).answer == "22."


def test_azures_own_client_is_taken(server):
    client = openai.AsyncAzureOpenAI(azure_endpoint=server.origin, api_key=KEY, api_version="2024-10-21")
    server.will("22.")
    run = ptc.run("Docks?", tools=[stock], model=ptc.OpenAIModel("mine", api="chat", client=client))
    assert (run.answer, server.headers[0]["api-key"]) == ("22.", KEY)


@pytest.mark.parametrize(
    ("finish", "transient"),
    [
        *[(finish, False) for finish in ("length", "MAX_TOKENS", "content_filter", "repetition")],
        *[(finish, True) for finish in ("abort", "aborted", "error", "insufficient_system_resource")],
    ],
)
def test_a_reply_that_the_server_ended_early_is_no_answer(server, finish, transient):
    run = ask(server, stream({"content": "There are 2"}, finish=finish))
    assert (run.answer, run.error.cut_off, run.error.transient) == (None, True, transient)


def test_a_reply_that_is_all_thinking_is_no_answer(server):
    run = ask(server, whole(content="", reasoning_content="22, I think."))
    assert (run.answer, len(server.requests)) == (None, 1)
    assert "empty but for its thinking" in run.error.message


COUNTS = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"usage": COUNTS | {"prompt_cache_hit_tokens": 64}}, {"cached_tokens": 64}),
        ({"usage": COUNTS | {"prompt_tokens_details": None}}, {"cached_tokens": None, "output_tokens": 20}),
        ({"usage": COUNTS | {"total_tokens": 170}}, {"output_tokens": 70, "reasoning_tokens": 50}),
        ({"usage": COUNTS | {"cost": 0.25}}, {"cost": 0.25}),
        ({"usage": COUNTS | {"cost": 0.25, "is_byok": True}}, {"cost": None}),
    ],
)
@pytest.mark.parametrize("streamed", [True, False])
def test_usage_is_counted_as_openai_would(server, more, expected, streamed):
    reply = Raw([chunk(content="22."), chunk("stop") | more]) if streamed else whole(content="22.", more=more)
    usage = ask(server, reply).usage
    assert {name: getattr(usage, name) for name in expected} == expected


BUSY = {"code": 502, "message": "Provider is down"}


@pytest.mark.parametrize(
    "reply",
    [
        Raw({"error": BUSY}),
        Raw({"choices": [{"error": BUSY, "finish_reason": "error"}]}),
        Raw([chunk(role="assistant", content=""), {"error": BUSY}]),
        Raw([{"choices": [{"delta": {}, "error": BUSY}]}]),
        Raw([{"error": {"code": "server_error", "message": "Provider is down"}}]),
        Raw([{"error": BUSY}], status=502, stream=False),
    ],
)
def test_an_error_inside_a_reply_counts_as_its_status(server, waits, reply):
    run = ask(server, reply, reply, max_retries=1)
    assert (run.error.transient, run.usage.retries) == (True, 1)
    assert ": Provider is down. " in run.error.message


def test_an_error_after_some_of_the_reply_is_not_retried(server):
    run = ask(server, Raw([chunk(content="There are"), {"error": BUSY}]))
    assert (run.error.transient, run.error.cut_off, len(server.requests)) == (True, True, 1)
    assert "Provider is down" in run.error.message


def test_an_overfull_context_inside_a_stream_is_not_transient(server):
    run = ask(server, Raw([{"error": {"code": 400, "message": "It exceeds the available context size"}}]))
    assert (run.error.transient, len(server.requests)) == (False, 1)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_wrong_path_that_gets_a_200_points_to_the_address(server, api):
    server.will(Raw({"error": "Unexpected endpoint or method."}))
    run = ptc.run("Docks?", tools=[stock], model=server.model(api=api))
    assert "Unexpected endpoint or method. Check the model's base_url" in run.error.message


def test_the_timeout_is_for_each_piece_and_comments_do_not_count(server):
    steady = Raw([*(chunk(reasoning=".") for _ in range(12)), chunk("stop", content="22.")], pause=0.1)
    assert ask(server, steady, timeout=1, max_retries=0).answer == "22."
    idle = Raw([b": keep-alive\n\n"] * 600, pause=0.05)
    assert "within 0.3 s" in ask(server, idle, timeout=0.3, max_retries=0).error.message
    stalled = ask(server, Raw([chunk(content="There are"), HANG]), timeout=1)
    assert (stalled.error.cut_off, stalled.error.transient, stalled.usage.retries) == (True, True, 0)


def named(length, **options):
    return stock.with_options(name="n" * length, **{"allowed_callers": ["direct"], **options})


@pytest.mark.parametrize(("api", "longest"), [("chat", 64), ("responses", 128)])
def test_a_name_that_is_too_long_is_refused_before_any_request(server, monkeypatch, api, longest):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    model = ptc.OpenAIModel("test-model", api=api, api_key=KEY)
    for tool in (named(longest + 1), named(longest - 3, namespace="ns", defer_loading=True)):
        with refused("tool-name-too-long", str(longest + 1), str(longest)):
            ptc.run("Hi.", tools=[stock, tool], model=model)
    assert server.requests == []
    server.will("Hi.")
    only_in_programs = named(longest + 1, allowed_callers=["programmatic"])
    assert ptc.run("Hi.", tools=[named(longest), only_in_programs], model=model).answer == "Hi."


def test_a_server_of_ones_own_may_take_a_long_name(server):
    server.will("Hi.")
    with pytest.warns(UserWarning, match="65 characters"):
        assert ptc.run("Hi.", tools=[stock, named(65)], model=server.model(api="chat")).answer == "Hi."
