"""What is particular to `ProviderModel`. `test_conformance.py` holds what it shares with `OpenAIModel`."""

import asyncio
import contextlib
import json
import subprocess
import sys

import anthropic
import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.provider_servers import AnthropicServer, ChatServer, GeminiServer
from tests.support.server import KEY, Raw, error, run_program, thinking
from tests.support.shop import payer, stock

CLAUDE = "anthropic:claude-sonnet-4-6"


@pytest.fixture
def claude(monkeypatch):
    """The environment leads `anthropic` to this server."""
    with contextlib.closing(AnthropicServer()) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server


RESUME_THEN_STUDY = """
import sys
from distributed import Client, LocalCluster
import ptc_notebook as ptc
from tests.support.shop import payer, stock

pay, paid = payer(needs_approval=True)
print(ptc.load(sys.argv[1]).resume(True, tools=[pay]).answer, paid)
options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
    cases, model = [ptc.Case(f"Docks, {n}?", "22") for n in range(2)], ptc.ProviderModel(sys.argv[2])
    trials = ptc.compare(cases, tools=[stock], model=model, repeats=1, executor=client.get_executor())
table = trials.to_dataframe()
print(int(table.correct.sum()), bool((table.cost > 0).all()))
"""


def test_another_process_resumes_it_by_name_alone_and_studies_it_on_dask(claude, tmp_path):
    pay, _ = payer(needs_approval=True)
    claude.will([thinking("Pay."), run_program("text(await tools.pay({order: 'A'}))")], "Paid.")
    claude.fallback = "22."
    ptc.run("Pay.", tools=[pay], model=ptc.ProviderModel(CLAUDE)).save(tmp_path / "run.json")
    command = [sys.executable, "-c", RESUME_THEN_STUDY, tmp_path / "run.json", CLAUDE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.stdout.splitlines() == ["Paid. ['A']", "4 True"], done.stderr


def test_the_declarations_are_cached_unless_the_user_says_otherwise(claude):
    claude.fallback = "Hi."
    ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE))
    ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE, programs="text"))
    ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE), settings={"cache": False})
    as_tool, as_text, uncached = claude.requests
    for declarations in (as_tool["tools"][-1], as_text["system"][-1]):
        assert ("Units on hand" in json.dumps(declarations), declarations["cache_control"]["type"]) == (
            True,
            "ephemeral",
        )
    assert "cache_control" not in json.dumps(uncached)


def test_settings_reach_the_server_and_one_that_would_be_ignored_is_refused(claude):
    claude.will("Hi.")
    wanted = {"type": "enabled", "budget_tokens": 1024}
    settings = {"max_tokens": 2000, "anthropic_thinking": wanted, "extra_headers": {"x-team": "stock"}}
    ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE), settings=settings)
    body = claude.requests[0]
    assert (body["max_tokens"], body["thinking"], claude.headers[0]["x-team"]) == (2000, wanted, "stock")
    with refused("unknown-setting", "max_output_tokens", "max_tokens?"):
        ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE), settings={"max_output_tokens": 9})


def test_a_corrected_key_is_sent_on_resume(claude, monkeypatch):
    claude.will(error(401), "Hi.")
    failed = ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE))
    assert "ANTHROPIC_API_KEY" in failed.error.message
    monkeypatch.setenv("ANTHROPIC_API_KEY", "corrected")
    assert (failed.resume().answer, "corrected" in str(claude.headers[1])) == ("Hi.", True)


def test_gemini_refusing_a_key_with_a_400_points_to_the_key():
    reason = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
    said = {"code": 400, "message": "API key not valid.", "status": "INVALID_ARGUMENT", "details": [reason]}
    with contextlib.closing(GeminiServer()) as server:
        server.will(Raw({"error": said}, 400))
        failure = ptc.run("Hi.", tools=[stock], model=server.model()).error
    assert (failure.transient, "API key not valid. Check GOOGLE_API_KEY" in failure.message) == (True, True)


def test_an_overload_inside_a_stream_is_retried(claude, waits):
    claude.will(
        Raw([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]), "Hi."
    )
    run = ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE))
    assert (run.answer, run.usage.retries) == ("Hi.", 1)


def test_a_model_object_keeps_its_client_and_does_not_retry_in_secret(claude):
    client = anthropic.AsyncAnthropic(base_url=claude.origin, api_key="a-key-of-my-own", max_retries=5)
    given = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(anthropic_client=client))
    claude.will(error(500, "Bad luck for a-key-of-my-own"))
    run = ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(given, max_retries=0))
    assert (len(claude.requests), client.max_retries, "for [redacted]" in run.error.message) == (1, 5, True)


def test_a_model_object_serves_one_event_loop_after_another(claude):
    claude.fallback = "Hi."
    model = ptc.ProviderModel(AnthropicModel("claude-sonnet-4-6"), timeout=20)
    runs = [asyncio.run(ptc.arun("Hi.", tools=[stock], model=model)) for _ in range(2)]
    assert [(run.error, run.usage.retries) for run in runs] == [(None, 0)] * 2


def test_an_object_that_falls_back_on_one_that_cannot_stream_is_taken(claude):
    claude.will(error(529))
    spare = FunctionModel(lambda messages, info: ModelResponse([TextPart("Hi.")]))
    model = ptc.ProviderModel(FallbackModel(AnthropicModel("claude-sonnet-4-6"), spare))
    run = ptc.run("Hi.", tools=[stock], model=model)
    assert (run.error, run.answer, len(claude.requests)) == (None, "Hi.", 1)
    claude.fallback = error(529)
    both = FallbackModel(*[AnthropicModel("claude-sonnet-4-6")] * 2)
    assert ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(both, max_retries=0)).error.transient


def test_a_malformed_call_is_the_models_own_fault():
    with contextlib.closing(GeminiServer()) as server:
        server.will(Raw([{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]))
        failure = ptc.run("Hi.", tools=[stock], model=server.model()).error
    assert (failure.transient, "MALFORMED_FUNCTION_CALL" in failure.message) == (False, True)


def test_a_third_provider_needs_no_code_of_its_own():
    with contextlib.closing(ChatServer()) as server:
        server.will(run_program("text(1 + 1)"), "2.")
        run = ptc.run("Sum?", tools=[stock], model=ptc.ProviderModel("ollama:qwen3:8b", base_url=server.url))
    assert (run.answer, run.output, run.usage.cost, server.requests[0]["model"]) == (
        "2.",
        "2",
        None,
        "qwen3:8b",
    )


@pytest.mark.parametrize(
    ("name", "code", "named"),
    [
        ("claude-sonnet-4-6", "bad-model-name", "anthropic:"),
        ("antropic:claude-sonnet-4-6", "bad-provider", "antropic"),
        ("google:gemini-3.8-flash", "no-key", "GOOGLE_API_KEY"),
    ],
)
def test_a_mistake_is_named_before_any_request(claude, name, code, named):
    with refused(code, named):
        ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(name))
    with refused("needs-responses-api"):
        ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(CLAUDE), route="hosted")
    assert claude.requests == []


@pytest.mark.parametrize(
    ("name", "missing", "install"),
    [
        (CLAUDE, "pydantic_ai", "ptc-notebook[anthropic]"),
        ("google:gemini-3.8-flash", "google.genai", "ptc-notebook[google]"),
    ],
)
def test_a_missing_package_gets_its_command(name, missing, install):
    code = f"import sys; sys.modules[{missing!r}] = None; import ptc_notebook as ptc; "
    code += f"ptc.ProviderModel({name!r}).check()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert f'pip install "{install}"' in done.stderr


@pytest.mark.parametrize(
    ("name", "meant"),
    [("claude-sonnet-4-6", CLAUDE), (CLAUDE, CLAUDE), ("gemini-2.5-pro", "google:gemini-2.5-pro")],
)
def test_a_bare_name_of_another_provider_suggests_it(server, monkeypatch, name, meant):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with refused("no-key", f'ProviderModel("{meant}")'):
        ptc.run("Hi.", tools=[stock], model=name)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.fallback = error(404, "No such model")
    assert f'ProviderModel("{meant}")' in ptc.run("Hi.", tools=[stock], model=name).error.message
    assert "ProviderModel" not in ptc.run("Hi.", tools=[stock], model="mistral:7b").error.message


def claude_says(text, stop_reason="end_turn", **more):
    usage = {"input_tokens": 100, "output_tokens": 20}
    message = {"id": f"msg_{text}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
    content = [{"type": "text", "text": text}]
    return Raw(message | {"content": content, "stop_reason": stop_reason, "usage": usage} | more)


def ask_whole(claude, **options):
    model = claude.model(stream=False)
    return ptc.run("Docks?", tools=[stock], model=model, settings={"max_tokens": 1000}, **options)


def test_a_paused_turn_is_sent_back_and_goes_on(claude):
    claude.will(claude_says("Searching.", "pause_turn"), claude_says("22."))
    run = ask_whole(claude)
    assert (run.error, run.answer.endswith("22."), run.usage.total_tokens) == (None, True, 240)
    assert claude.requests[1]["messages"][-1]["role"] == "assistant"


def test_a_turn_that_never_stops_pausing_fails(claude):
    claude.fallback = claude_says("Searching.", "pause_turn")
    assert ("paused" in ask_whole(claude).error.message, len(claude.requests)) == (True, 11)


def test_a_responses_provider_details_reach_the_next_request_also_from_a_file(tmp_path):
    seen = []

    def reply(messages, info):
        seen.extend(m.provider_details for m in messages if isinstance(m, ModelResponse))
        return ModelResponse([TextPart("Hi."), TextPart("There.")], provider_details={"container_id": "c1"})

    model = ptc.ProviderModel(FunctionModel(reply))
    ptc.run("Hi.", tools=[stock], model=model).save(tmp_path / "run.json")
    ptc.run("Again.", tools=[stock], model=model, after=ptc.load(tmp_path / "run.json"))
    assert seen == [{"container_id": "c1"}]


def test_a_model_that_cannot_be_forced_says_so(claude):
    model = AnthropicModel("claude-sonnet-4-6", profile={"supports_forced_tool_choice": False})
    run = ptc.run("Hi.", tools=[stock], model=ptc.ProviderModel(model), tool_choice="required")
    assert ("Leave out tool_choice" in run.error.message, run.error.transient) == (True, False)
    assert claude.requests == []


@pytest.mark.parametrize("stream", [True, False])
def test_geminis_other_is_no_answer(stream):
    said = {"content": {"role": "model", "parts": [{"text": "There are 2"}]}, "finishReason": "OTHER"}
    with contextlib.closing(GeminiServer()) as gemini:
        gemini.will(Raw([{"candidates": [said]}] if stream else {"candidates": [said]}))
        run = ptc.run("Docks?", tools=[stock], model=gemini.model(stream=stream))
    assert (run.status, run.answer, run.error.cut_off) == ("failed", None, True)
