import json

import pytest
from openai.types.responses import Response

import ptc_notebook as ptc
from ptc_notebook.interop import import_run
from tests.support.errors import refused
from tests.support.server import Reply, call, message, program, program_output
from tests.support.shared import shared
from tests.support.shop import payer, scripted, stock

CODE = """\
const lamp = await tools.stock({sku: "lamp"});
const dock = await tools.stock({sku: "dock"});
text(`é ${lamp.available_units + dock.available_units}`);"""
PROMPT = {"role": "user", "content": "How many?"}


def answer_to(asked, output):
    return {"type": f"{asked['type']}_output", "call_id": asked["call_id"], "output": output}


def response(*items, **more):
    usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    return {
        "id": f"resp_{items[0]['id']}",
        "model": "test-model",
        "output": list(items),
        "usage": usage,
        **more,
    }


def exchanges(server, **options):
    """The requests and responses of a hosted run, as they went over the wire."""
    server.will(
        [program(CODE), call("stock", {"sku": "lamp"}, program="call_p")],
        Reply([call("stock", {"sku": "dock"}, program="call_p")], tokens=(0, 0)),
        [program_output("é 25"), message("25 in all.")],
    )
    run = ptc.run("How many?", tools=[stock], model=server.model(), route="hosted", **options)
    return run, list(zip(server.requests, server.responses, strict=True))


def facts(run):
    calls = [(c.server_id, c.tool, c.arguments, c.result, c.status, c.caller) for c in run.calls]
    programs = [(p.code, p.status, p.output, p.requests) for p in run.programs]
    return (
        run.status,
        run.answer,
        run.record.setup.prompt,
        run.usage.turns,
        run.usage.requests,
        programs,
        calls,
    )


@pytest.mark.parametrize("store", [False, True])
def test_requests_and_responses_give_the_run_that_made_them(server, store):
    run, pairs = exchanges(server, store=store)
    imported = import_run(pairs)
    assert facts(imported) == facts(run)
    assert imported.usage == run.usage
    assert imported.record.setup.tools == run.record.setup.tools
    assert imported.replay().output == "é 25"


def test_bare_items_give_the_run_and_no_figure_that_was_not_logged(server):
    run, _ = exchanges(server)
    imported = import_run(run.record.items)
    assert facts(imported) == facts(run)
    assert (imported.usage.total_tokens, imported.usage.cost, imported.calls[0].duration) == (
        None,
        None,
        None,
    )
    assert "model not recorded" in repr(imported)
    assert " ms" not in imported._repr_mimebundle_()["text/html"]
    assert imported.replay(CODE.replace("+", "*")).output == "é 66"


def test_objects_of_the_openai_package_open(server):
    run, pairs = exchanges(server)
    imported = import_run([[request, Response.model_construct(**reply)] for request, reply in pairs])
    assert facts(imported) == facts(run)


def lines(documents, ending="\n"):
    return ending.join(json.dumps(document, ensure_ascii=False) for document in documents) + ending


FORMS = {
    "array": lambda docs: json.dumps(docs, indent=2).encode(),
    "lines": lambda docs: lines(docs).encode(),
    "windows": lambda docs: lines(docs, "\r\n\r\n").encode("utf-8-sig"),
    "powershell": lambda docs: lines(docs, "\r\n").encode("utf-16"),
    "appended": lambda docs: "".join(json.dumps(doc, indent=1) for doc in docs).encode(),
    "wrapped": lambda docs: lines(
        {"time": 1, "request": docs[n], "response": {"body": docs[n + 1]}} for n in range(0, len(docs), 2)
    ).encode(),
    "pasted": lambda docs: ("```json\n# From the gateway\n" + lines(docs, ",\n") + "```").encode(),
    "floats": lambda docs: lines(json.loads(json.dumps(docs), parse_int=float)).encode(),
    "logged twice": lambda docs: lines(doc for doc in docs for _ in range(2)).encode(),
    "requests first": lambda docs: lines(docs[::2] + docs[1::2]).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_opens_however_it_was_saved(server, tmp_path, form):
    run, pairs = exchanges(server)
    (path := tmp_path / "log.jsonl").write_bytes(FORMS[form]([doc for pair in pairs for doc in pair]))
    imported = import_run(str(path))
    assert (facts(imported), imported.usage) == (facts(run), run.usage)


def test_a_folder_is_read_in_the_order_of_its_numbers(server, tmp_path):
    run, pairs = exchanges(server, store=True)
    for number, pair in enumerate(pairs, 9):
        (tmp_path / f"turn-{number}.json").write_text(json.dumps(pair))
    assert facts(import_run(tmp_path)) == facts(run)


def test_server_sent_events_open_and_a_broken_stream_keeps_its_whole_items():
    whole = program(CODE)
    events = [
        {"type": "response.created", "response": {"model": "test-model", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**whole, "code": ""}},
        {"type": "response.output_item.done", "output_index": 0, "item": whole},
    ]
    text = (
        "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n: ping\n\n" for e in events) + "data: [DONE]\n"
    )
    run = import_run(text)
    assert (run.status, run.programs[0].code, run.programs[0].status) == ("interrupted", CODE, "incomplete")
    assert "The log ends before the run does." in repr(run)


def test_outputs_placed_inside_a_response_do_not_split_it():
    first, second = call("stock", {"sku": "lamp"}), call("stock", {"sku": "dock"})
    request = {"input": [PROMPT, first, answer_to(first, "3"), second, answer_to(second, "not found")]}
    run = import_run([request, response(first, second), response(message("Three."))])
    assert (run.route, run.usage.requests, run.usage.total_tokens) == ("direct", 2, 22)
    assert [each.result for each in run.calls] == [3, "not found"]


def test_every_kind_of_call_replays():
    caller = {"caller": {"type": "program", "caller_id": "call_p"}}
    note = {"type": "custom_tool_call", "call_id": "c1", "name": "note", "input": "hi", **caller}
    shell = {"type": "shell_call", "call_id": "c2", "action": {"commands": ["ls"]}, **caller}
    spaced = call("find", {}, program="call_p", namespace="crm")
    listed = [{"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    code = """const noted = await tools.note("hi"), ran = await tools.shell({commands: ["ls"]});
    text([noted, ran.output[0].stdout, await tools.crm__find({})])"""
    run = import_run(
        [
            program(code),
            note,
            answer_to(note, "noted"),
            shell,
            answer_to(shell, listed),
            spaced,
            answer_to(spaced, '{"error": "down"}'),
        ]
    )
    assert [each.status for each in run.calls] == ["ok", "ok", "error"]
    assert run.replay().output == '["noted","a.txt",{"error":"down"}]'


def test_a_scripted_run_stays_labelled():
    run = ptc.run("How many?", tools=[stock], model=scripted(CODE), route="hosted")
    assert "not on OpenAI's runtime" in repr(import_run(run.record.items))
    assert "scripted, not OpenAI's runtime" in repr(
        import_run({"model": "scripted", "input": run.record.items})
    )


def test_later_prompts_are_kept_and_said():
    again = [
        {"role": "user", "content": "Again?"},
        program("text(2)", "b"),
        program_output("2", "b"),
        message("Two."),
    ]
    run = import_run([PROMPT, program("text(1)"), program_output("1"), message("One."), *again])
    assert ([each.output for each in run.programs], run.answer) == (["1", "2"], "Two.")
    assert "User: Again?" in repr(run)


def test_a_failed_response_fails_the_run_which_is_never_resumed():
    failed = response(message("x"), status="failed", error={"message": "overloaded"})
    run = import_run([PROMPT, failed])
    assert run.status == "failed" and "overloaded" in run.error.message
    with refused("not-resumable"):
        run.resume()
    assert import_run([PROMPT, failed, response(message("Fine."))]).answer == "Fine."


def test_a_live_replay_does_not_repeat_a_write_whose_result_was_not_logged():
    pay, paid = payer(writes=True)
    run = import_run(
        [program('text(await tools.pay({order: "A"}))'), call("pay", {"order": "A"}, program="call_p")]
    )
    assert (run.replay(live=True, tools=[pay]).status, paid) == ("paused", [])


def test_an_imported_run_can_be_saved_and_holds_no_token_of_a_hosted_tool(tmp_path):
    server = {"type": "mcp", "server_label": "crm", "authorization": "hunter2-hunter2"}
    run = import_run([{"input": "Hi \ud83d", "tools": [server]}, response(message("Hello."))])
    run.save(path := tmp_path / "run.json")
    assert "hunter2" not in path.read_text("utf-8")
    assert ptc.load(path).record.setup.prompt == "Hi \ufffd"
    with refused("saved-run", "ptc.load"):
        import_run(path)


@pytest.mark.parametrize(
    ("content", "code", "named"),
    [
        (b"", "empty-log", []),
        (b'{"role": "user", "content": "Hi"}\n{"type": "prog', "not-json", ["log.json, line 2"]),
        (b"\x1f\x8b\x08\x80\xff", "not-text", ["log.json"]),
        (b'{"choices": []}', "malformed-log", ["Chat Completions"]),
        (b'{"role": "user", "content": "Hi"}\n{"level": "INFO"}', "not-a-log", ["line 2"]),
        (b'["ResponseOutputMessage(id=1)"]', "not-a-log", ["line 1, entry 1"]),
        (b'{"output": [{"type": "program", "code": 7}]}', "malformed-log", ["output[0].code"]),
        (b'{"type": "function_call", "call_id": "c1"}', "malformed-log", ["c1"]),
        (b'{"error": {"message": "Invalid key"}}', "empty-log", ["Invalid key"]),
        (json.dumps([program_output("1"), program("text(1)")]).encode(), "out-of-order", []),
    ],
)
def test_a_file_that_is_no_log_is_refused_with_the_cause(tmp_path, content, code, named):
    (path := tmp_path / "log.json").write_bytes(content)
    with refused(code, *named):
        import_run(path)


def test_other_sources_are_refused():
    with refused("not-a-log"):
        import_run(None)
    with refused("unreadable-file", "absent"):
        import_run("absent.json")


def recorded(pattern):
    return import_run(sorted(shared("recordings").glob(pattern)))


def test_a_published_run_replays_to_the_hosted_output():
    run = recorded("lingua/complete")
    assert (run.status, run.usage.total_tokens, run.usage.requests) == ("completed", 652 + 725, 2)
    assert run.replay().output == run.output == '{"available_units":42,"sku":"sku_123"}'


@pytest.mark.parametrize("suffix", ["json", "chunks.txt"])
def test_published_responses_replay_once_given_the_results_that_they_lack(suffix):
    run = recorded(f"vercel-ai/programmatic-tool-calling.?.{suffix}")
    assert (run.usage.turns, run.usage.requests) == (2, 3)
    assert [each.status for each in run.calls] == ["unknown", "unknown"]
    assert "Tools returned" not in repr(run)
    assert run.replay().error.kind == "replay"
    results = [{"sku": "sku_123", "availableUnits": 42}, {"sku": "sku_123", "requestedUnits": 31}]
    overrides = {each.id: result for each, result in zip(run.calls, results, strict=True)}
    # The recording does not say in which order the keys of those results came.
    assert json.loads(run.replay(overrides=overrides).output) == json.loads(run.output)


@pytest.mark.parametrize("pattern", ["openai-client-tool-search.?.json", "openai-tool-search.1.json"])
def test_published_tool_searches_lead_to_their_call(pattern):
    run = recorded(f"vercel-ai/{pattern}")
    assert [(each.tool, each.arguments["unit"]) for each in run.calls] == [("get_weather", "fahrenheit")]
    assert [tool.full_name for tool in run.record.setup.tools][:2] == ["get_weather", "search_files"]


def test_a_published_refusal_shows_its_error_and_its_call():
    run = recorded("lingua/error-output-not-json")
    assert "expected a JSON string" in run.error.message
    assert [(each.result, each.caller) for each in run.calls] == [("71 degrees", "programmatic")]


def test_each_published_file_opens_and_shows_alone():
    paths = [
        p for p in shared("recordings").rglob("*") if p.suffix in (".json", ".txt") and p.stem != "error"
    ]
    assert paths
    for path in paths:
        assert "Imported from a log" in import_run(path)._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("levels", [300, 10_000])
@pytest.mark.parametrize("opening", ["[", '{"data":'])
def test_a_log_that_is_nested_too_deep_is_refused_with_the_limit(tmp_path, opening, levels):
    (path := tmp_path / "log.json").write_text(opening * levels + "1" + "]}"[len(opening) > 1] * levels)
    value = []
    for _ in range(levels):
        value = [value] if opening == "[" else {"data": value}
    for source in (path, value):
        with refused("too-deep", "200"):
            import_run(source)


def test_a_log_of_several_gigabytes_is_refused_unread(tmp_path):
    with (path := tmp_path / "log.jsonl").open("wb") as file:
        file.truncate(4 * 2**30)
    with refused("file-too-large", "1,024 MB"):
        import_run(path)
