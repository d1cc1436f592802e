"""Spans from real instrumentation and from `trace_to`, through the real SDK and its OTLP encoder."""

import asyncio
import json
import subprocess
import sys

import openai
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import ptc_notebook as ptc
from ptc_notebook.interop import import_run, import_runs, trace_to
from tests.engine.test_conversations import LINES, by_model, paying
from tests.integrations.importing.logs import STOCK, SYSTEM, asks, facts, saved, says, user
from tests.support.errors import refused
from tests.support.server import KEY, Raw, call, error, message, program, program_output, run_program
from tests.support.shop import payer, scripted, stock

pytestmark = pytest.mark.filterwarnings("error:Not imported", "error:on_event raised")
CODE = """const found = await Promise.all(["dock", "pen", "lamp"].map((sku) => tools.stock({sku})));
text(found[0].available_units + found[2].available_units);"""


class Tracing(TracerProvider):
    def __init__(self):
        super().__init__(shutdown_on_exit=False)
        self.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
        self.spans = exporter.get_finished_spans

    def otlp(self):
        """Return a document for each span, as a collector's file has for each batch."""
        return [MessageToDict(encode_spans([span]), use_integers_for_enums=True) for span in self.spans()]


@pytest.fixture
def tracing():
    return Tracing()


def run_pydantic_ai(server, tracing, **settings):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("test-model", provider=OpenAIProvider(base_url=server.url, api_key=KEY))
    agent = Agent(model, instructions="Count.")
    agent.instrument = InstrumentationSettings(tracer_provider=tracing, **settings)

    @agent.tool_plain
    def stock(sku: str) -> dict:
        """Units on hand."""
        if sku == "pen":
            raise ModelRetry("No such SKU.")
        return {"units": 22}

    calls = [*asks("c1", sku="dock")["tool_calls"], *asks("c2", sku="pen")["tool_calls"]]
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    for said in (says(None) | {"tool_calls": calls}, says("22.")):
        fixed = {"id": "c", "object": "chat.completion", "created": 1, "model": "test-model", "usage": usage}
        server.will(Raw(fixed | {"choices": [{"index": 0, "message": said, "finish_reason": "stop"}]}))
    asyncio.run(agent.run("Docks?"))


def test_spans_of_pydantic_ai(server, tracing, tmp_path):
    for _ in range(2):
        run_pydantic_ai(server, tracing)
    runs = import_runs(saved(tmp_path / "trace.jsonl", tracing.otlp()[::-1]))
    calls = [("stock", {"sku": "dock"}, {"units": 22}), ("stock", {"sku": "pen"}, {"error": "No such SKU."})]
    assert [facts(run) for run in runs] == [("Docks?", calls, "22.")] * 2
    setup = runs[0].record.setup
    assert (setup.instructions, setup.tools[0].description) == ("Count.", "Units on hand.")
    assert (runs[0].status, runs[0].usage.total_tokens, setup.model.name) == ("completed", 240, "test-model")
    assert [facts(run) for run in import_runs(tracing.spans())] == [facts(run) for run in runs]


def test_spans_of_pydantic_ai_without_content_give_the_calls_and_say_what_is_missing(server, tracing):
    run_pydantic_ai(server, tracing, include_content=False)
    with pytest.warns(UserWarning, match="arguments and results, which the spans do not hold"):
        run = import_run(tracing.otlp())
    assert sorted((c.tool, c.arguments, c.result, c.status) for c in run.calls) == [
        ("stock", None, None, "error"),
        ("stock", None, None, "ok"),
    ]
    assert (run.status, run.usage.total_tokens) == ("completed", 240)


def run_openai(server, tracing, monkeypatch, conventions, capture):
    monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", conventions)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", capture)
    # The instrumentation reads the first of these once in a process.
    monkeypatch.setattr(
        "opentelemetry.instrumentation._semconv._OpenTelemetrySemanticConventionStability._initialized", False
    )
    logger = LoggerProvider(shutdown_on_exit=False)
    logger.add_log_record_processor(SimpleLogRecordProcessor(logs := InMemoryLogRecordExporter()))
    OpenAIInstrumentor().instrument(tracer_provider=tracing, logger_provider=logger)
    try:
        client, messages = openai.OpenAI(base_url=server.url, api_key=KEY), [SYSTEM, user("Docks?")]
        server.will(call("stock", {"sku": "dock"}), "22.")
        asked = client.chat.completions.create(model="test-model", messages=messages, tools=[STOCK])
        messages += [said := asked.choices[0].message.to_dict()]
        messages += [
            {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": '{"units": 22}'}
        ]
        client.chat.completions.create(model="test-model", messages=messages, tools=[STOCK])
    finally:
        OpenAIInstrumentor().uninstrument()
    return [*tracing.otlp(), MessageToDict(encode_logs(logs.get_finished_logs())) or {"resourceLogs": []}]


LATEST = "gen_ai_latest_experimental"


@pytest.mark.parametrize(
    ("conventions", "capture"), [(LATEST, "span_only"), (LATEST, "event_only"), ("", "true")]
)
def test_spans_of_the_instrumentation_for_openai(server, tracing, monkeypatch, conventions, capture):
    run = import_run(run_openai(server, tracing, monkeypatch, conventions, capture))
    assert facts(run) == ("Docks?", [("stock", {"sku": "dock"}, {"units": 22})], "22.")
    assert (run.usage.total_tokens, run.record.setup.instructions) == (240, "Count.")


def test_spans_that_hold_nothing_to_import_say_how_to_capture_it(server, tracing, monkeypatch):
    with refused("empty-log", "CAPTURE_MESSAGE_CONTENT"):
        import_runs(run_openai(server, tracing, monkeypatch, "", "false"))


def everything(run):
    calls = [(c.id, c.tool, c.arguments, c.result, c.status, c.caller, c.program_id) for c in run.calls]
    programs = [(p.id, p.code, p.status, p.output, p.error) for p in run.programs]
    setup = run.record.setup
    return calls, programs, run.status, run.answer, run.route, setup.prompt, run.usage.total_tokens


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_our_own_spans_import_back_to_the_same_calls(server, tracing, route):
    skus = [{"sku": sku} for sku in ("dock", "pen", "lamp")]
    server.will(
        *{
            "local": [run_program("null.x"), run_program(CODE), "25."],
            "hosted": [
                [program(CODE), *(call("stock", each, program="call_p") for each in skus)],
                [program_output("25"), message("25.")],
            ],
            "direct": [[call("stock", each) for each in skus], "25."],
        }[route]
    )
    handler = trace_to(tracing, content=True)
    run = ptc.run("All?", tools=[stock], model=server.model(), route=route, on_event=handler)
    imported = import_run(tracing.otlp())
    assert everything(imported) == everything(run) and len(run.calls) == 3
    assert imported.record.setup.tools[0].output_schema == stock.output_schema
    assert imported.calls[0].duration == pytest.approx(run.calls[0].duration, abs=1e-5)
    if route != "direct":
        assert imported.replay().output == "25"
    assert "Imported from a log" in imported._repr_mimebundle_()["text/html"]


def test_spans_nest_under_the_callers_and_hold_no_content_unless_asked(tracing):
    handler = trace_to(tracing)
    with tracing.get_tracer("app").start_as_current_span("request"):
        model = scripted(CODE + "\nthrow new Error('private')")
        options = {"instructions": "private", "on_event": lambda event: handler(event)}
        run = ptc.run("private", tools=[stock], model=model, **options)
    names = {span.context.span_id: span.name for span in tracing.spans()}
    assert {(span.name, names[span.parent.span_id]) for span in tracing.spans() if span.parent} == {
        ("invoke_agent ptc.run", "request"),
        ("chat scripted", "invoke_agent ptc.run"),
        ("execute_tool run_program", "invoke_agent ptc.run"),
        ("execute_tool stock", "execute_tool run_program"),
    }
    text = json.dumps(tracing.otlp())
    assert [word for word in ("private", "dock", "available_units", "unknown SKU") if word in text] == []
    with pytest.warns(UserWarning, match="content=True"):
        imported = import_run(tracing.otlp())
    assert [(c.id, c.status) for c in imported.calls] == [(c.id, c.status) for c in run.calls]
    assert "scripted" in repr(imported)


@pytest.mark.parametrize("route", ["direct", "local"])
@pytest.mark.parametrize("person", [LINES, by_model()])
def test_a_traced_conversation_comes_back_with_its_users_turns(tracing, route, person):
    handler = trace_to(tracing, content=True)
    run = ptc.run("Pay.", tools=[payer()[0]], model=paying(route), route=route, user=person, on_event=handler)
    imported = import_run(tracing.otlp())
    assert (imported.messages, imported.usage.requests) == (run.messages, run.usage.requests)
    assert facts(imported) == facts(run) and len(run.messages) == 6


def test_one_handler_serves_runs_at_once(tracing):
    async def echo(n: int):
        await asyncio.sleep(0)
        return n

    async def several():
        handler = trace_to(tracing, content=True)
        codes = [f"for (const m of [1, 2]) text(await tools.echo({{n: {n} * m}}))" for n in range(4)]
        return await asyncio.gather(*(ptc.aexecute(code, tools=[echo], on_event=handler) for code in codes))

    runs = asyncio.run(several())
    assert sorted(map(everything, import_runs(tracing.otlp()))) == sorted(map(everything, runs))
    assert len({span.context.trace_id for span in tracing.spans()}) == 4


def test_a_paused_run_ends_its_spans_and_its_resumption_joins_them(tracing):
    pay, paid = payer(needs_approval=True)
    code = "await tools.stock({sku: 'dock'}); text(await tools.pay({order: 'A'}))"
    paused = ptc.run(
        "Pay.", tools=[stock, pay], model=scripted(code), on_event=trace_to(tracing, content=True)
    )
    assert everything(import_run(tracing.otlp())) == everything(paused) and paused.status == "paused"
    resumed = paused.resume(True, on_event=trace_to(tracing, content=True))
    assert everything(import_run(tracing.otlp())) == everything(resumed) and paid == ["A"]
    assert [span.name for span in tracing.spans()].count("execute_tool stock") == 1


def test_a_failed_request_is_an_error_on_its_span_and_on_the_run(server, tracing):
    server.will(error(400, "too long"))
    run = ptc.run("Hi", tools=[stock], model=server.model(), on_event=trace_to(tracing, content=True))
    assert [span.attributes["error.type"] for span in tracing.spans()] == ["model", "model"]
    imported = import_run(tracing.otlp())
    assert (imported.status, imported.error) == ("failed", run.error)


def test_without_opentelemetry_the_extra_is_named():
    script = "import sys; sys.modules['opentelemetry'] = None; import ptc_notebook as p; p.interop.trace_to()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "ptc-notebook[otel]"' in done.stderr


def chat_span(**fields):
    attributes = {"gen_ai.operation.name": "chat"} | fields.pop("attributes", {})
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "0a", "spanId": "0b", "name": "chat m", "attributes": pairs} | fields
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def test_a_span_that_holds_only_results_follows_the_span_that_asked_for_them():
    def span(number, given, *written):
        messages = {"input": given, "output": {"role": "assistant", "parts": written}}
        attributes = {f"gen_ai.{name}.messages": json.dumps([each]) for name, each in messages.items()}
        return chat_span(traceId=str(number), startTimeUnixNano=number, attributes=attributes)

    def result(name):
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": name, "response": name}]}

    log = [span(n, user(name), {"type": "tool_call", "id": name, "name": "f"}) for n, name in enumerate("ab")]
    log += [span(n, result(name), {"type": "text", "content": name}) for n, name in enumerate("ab", 2)]
    assert list(map(facts, import_runs(log))) == [(name, [("f", {}, name)], name) for name in "ab"]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"resourceSpans": {}}, "line 1 .*resourceSpans"),
        (chat_span(spanId=None), r"line 1 .*scopeSpans\[0\]\.spans\[0\]\.spanId"),
        (chat_span(attributes={"gen_ai.input.messages": '[{"role": "us'}), "line 1, span 0b .*cut short"),
        (chat_span(attributes={"gen_ai.input.messages": '[{"parts": []}]'}), "line 1, span 0b .*role"),
        (chat_span(attributes={"gen_ai.usage.input_tokens": "many"}), "line 1, span 0b .*tokens"),
    ],
)
def test_a_malformed_trace_gets_the_file_the_place_and_the_cause(tmp_path, document, said):
    with pytest.raises(ptc.ConfigError, match=f"trace.json, {said}"):
        import_runs(saved(tmp_path / "trace.json", [document]))
