"""Custom, shell and apply_patch tools."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.server import call, program, program_output

Script = ptc.ScriptedModel
BOTH = ["direct", "programmatic"]
ROUTES = ["local", "hosted", "direct"]
CALLER = {"caller": {"type": "program", "caller_id": "call_p"}}
PATCH = {"type": "update_file", "path": "a.txt", "diff": "@@\n-x\n+y"}
EXITED = {"type": "exit", "exit_code": 0}


@pytest.fixture
def done():
    return []


@pytest.fixture
def tools(done):
    @ptc.custom_tool(allowed_callers=BOTH)
    def note(text):
        """Keeps a note."""
        done.append(text)
        return text.upper()

    def executor(command):
        done.append(command)
        return f"ran {command}"

    def editor(operation):
        done.append(operation.path)

    return [
        note,
        ptc.shell_tool(executor, allowed_callers=BOTH),
        ptc.apply_patch_tool(editor, allowed_callers=BOTH),
    ]


def native_calls(**more):
    action = {"commands": ["ls", "pwd"], "max_output_length": 6, "timeout_ms": None}
    return [
        {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "note", "input": "12", **more},
        {"type": "shell_call", "id": "sh_1", "call_id": "c2", "action": action, **more},
        {"type": "apply_patch_call", "id": "ap_1", "call_id": "c3", "operation": PATCH, **more},
    ]


def result_of(tool, arguments):
    code = f"text(await tools.{tool.name}({json.dumps(arguments)}))"
    return ptc.execute(code, tools=[tool.with_options(allowed_callers=BOTH)]).calls[0]


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_program_calls_each_kind(route, tools, done):
    code = f"""
    const said = await tools.note("hi"), ran = await tools.shell({{commands: ["ls"]}});
    text([said, ran.output[0].stdout, (await tools.apply_patch({json.dumps(PATCH)})).status]);
    """
    run = ptc.run("Go.", tools=tools, route=route, model=Script(Script.program(code), "Done."))
    assert run.output == '["HI","ran ls","completed"]'
    assert done == ["hi", "ls", "a.txt"]
    assert run.replay().output == run.output
    assert done == ["hi", "ls", "a.txt"]


@pytest.mark.parametrize("route", ROUTES)
def test_direct_calls_have_the_same_record_on_every_route(route, tools):
    turn = Script.calls(("note", "12"), ("shell", {"commands": ["ls"]}), ("apply_patch", PATCH))
    run = ptc.run("Go.", tools=tools, route=route, model=Script(turn, "Done."))
    assert [(c.tool, c.arguments, c.result) for c in run.calls] == [
        ("note", "12", "12"),
        ("shell", {"commands": ["ls"]}, {"output": [{"stdout": "ran ls", "stderr": "", "outcome": EXITED}]}),
        ("apply_patch", PATCH, {"status": "completed", "output": ""}),
    ]


def test_the_hosted_route_uses_the_apis_own_types(server, tools):
    server.will([program("..."), *native_calls(**CALLER)], program_output("ok"), "Done.")
    assert ptc.run("Go.", tools=tools, route="hosted", model=server.model()).answer == "Done."
    assert server.requests[0]["tools"] == [
        {"type": "custom", "name": "note", "description": "Keeps a note.", "allowed_callers": BOTH},
        {"type": "shell", "environment": {"type": "local"}, "allowed_callers": BOTH},
        {"type": "apply_patch", "allowed_callers": BOTH},
        {"type": "programmatic_tool_calling"},
    ]
    output = [{"stdout": text, "stderr": "", "outcome": EXITED} for text in ("ran ls", "ran pw")]
    assert server.requests[1]["input"][-3:] == [
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "12", **CALLER},
        {"type": "shell_call_output", "call_id": "c2", "output": output, "max_output_length": 6, **CALLER},
        {"type": "apply_patch_call_output", "call_id": "c3", "status": "completed", "output": "", **CALLER},
    ]


@pytest.mark.parametrize("route", ["local", "direct"])
def test_a_chat_model_calls_each_kind_as_a_function(route, server, tools, done):
    calls = [call("note", {"input": "hi"}), call("shell", {"commands": ["ls"]}), call("apply_patch", PATCH)]
    server.will(calls, "Done.")
    run = ptc.run("Go.", tools=tools, route=route, model=server.model(api="chat"), tool_choice="note")
    assert (run.answer, done) == ("Done.", ["hi", "ls", "a.txt"])
    assert {tool["type"] for tool in server.requests[0]["tools"]} == {"function"}
    assert server.requests[0]["tool_choice"] == {"type": "function", "function": {"name": "note"}}


@pytest.mark.parametrize("arguments", ['{"input": "DROP TA', '{"text": "hi"}', '{"input": 1}', "{}"])
def test_broken_arguments_are_not_taken_for_a_custom_tools_input(arguments, server, tools, done):
    server.will(call("note", arguments), "Done.")
    run = ptc.run("Go.", tools=tools, model=server.model(api="chat"))
    assert "takes one string" in run.calls[0].result["error"]
    assert done == []


@pytest.mark.parametrize(
    ("api", "route"), [("responses", "direct"), ("responses", "local"), ("chat", "direct")]
)
def test_a_grammar_reaches_the_model(api, route, server):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "SKU-[0-9]+"}
    callers = ["programmatic"] if route == "local" else None
    server.will("Done.")
    tool = ptc.custom_tool(str.lower, format=grammar).with_options(allowed_callers=callers)
    ptc.run("Go.", tools=[tool], route=route, model=server.model(api=api))
    assert "SKU-[0-9]+" in json.dumps(server.requests[0]["tools"])


@pytest.mark.parametrize(
    ("name", "sent"), [("note", {"type": "custom", "name": "note"}), ("shell", {"type": "shell"})]
)
def test_tool_choice_names_a_kind(name, sent, server, tools):
    server.will("Done.")
    ptc.run("Go.", tools=tools, route="hosted", model=server.model(), tool_choice=name)
    assert server.requests[0]["tool_choice"] == sent


def test_a_caller_that_is_not_allowed_runs_nothing(server, tools, done):
    server.will(native_calls(), "Done.")
    tools = [tool.with_options(allowed_callers=["programmatic"]) for tool in tools]
    ptc.run("Go.", tools=tools, route="hosted", model=server.model())
    note, shell, patch = server.requests[1]["input"][-3:]
    assert "not allowed" in note["output"]
    assert "not allowed" in shell["output"][0]["stderr"]
    assert shell["output"][0]["outcome"] == {"type": "exit", "exit_code": 1}
    assert (patch["status"], done) == ("failed", [])


def test_a_shell_call_does_not_reach_a_function_of_that_name(server, done):
    @ptc.tool(allowed_callers=BOTH)
    def shell(**_):
        done.append("ran")

    server.will(native_calls()[1:], "Done.")
    run = ptc.run("Go.", tools=[shell], route="hosted", model=server.model())
    assert ([c.status for c in run.calls], done, run.answer) == (["error", "error"], [], "Done.")


def test_a_shell_call_in_openais_container_does_not_run_here(server, tools, done):
    remote = {**native_calls()[1], "environment": {"type": "container_reference", "container_id": "cntr_1"}}
    server.will(remote, "Done.")
    assert ptc.run("Go.", tools=tools, route="hosted", model=server.model()).answer == "Done."
    assert done == []


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("approved", [True, False])
def test_each_kind_pauses_and_resumes_from_a_file(route, approved, tools, done, tmp_path):
    tools = [tool.with_options(needs_approval=True) for tool in tools]
    model = Script(
        Script.calls(("note", "hi"), ("shell", {"commands": ["ls"]}), ("apply_patch", PATCH)), "Done."
    )
    ptc.run("Go.", tools=tools, route=route, model=model).save(tmp_path / "run.json")
    assert done == []
    run = ptc.load(tmp_path / "run.json").resume(approved, tools=tools, model=model)
    assert (run.answer, done) == ("Done.", ["hi", "ls", "a.txt"] if approved else [])


@pytest.mark.parametrize("turn", [("shell", {"commands": ["ls"]}), ("apply_patch", PATCH)])
def test_shell_and_apply_patch_count_as_writes(turn, tools, done):
    run = ptc.run("Go.", tools=tools, model=Script(Script.calls(turn), Script.calls(turn), "Done."))
    assert (run.status, run.pending[0].reason, len(done)) == ("paused", "repeat", 1)


def test_a_conversation_moves_from_the_apis_types_to_a_chat_model(server, tools):
    server.will(native_calls(), "Done.", "Again.")
    first = ptc.run("Go.", tools=tools, route="hosted", model=server.model())
    assert ptc.run("More.", after=first, route="local", model=server.model(api="chat")).answer == "Again."
    said = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert (len(said), said[0]) == (3, "12")
    assert "ran ls" in said[1]


def test_an_executor_may_return_a_completed_process():
    def executor(command):
        return subprocess.run([sys.executable, "-c", command], capture_output=True)

    source = "import sys; sys.stdout.buffer.write(b'a\\xff'); sys.exit('no')"
    [output] = result_of(ptc.shell_tool(executor), {"commands": [source]}).result["output"]
    assert (output["stdout"], output["stderr"].strip()) == ("a\ufffd", "no")
    assert output["outcome"] == {"type": "exit", "exit_code": 1}


def test_an_async_executor_stops_at_a_timeout():
    async def executor(command):
        if command == "slow":
            raise subprocess.TimeoutExpired(command, 1, output=b"so far")
        return {"stdout": command, "exit_code": 3}

    output = result_of(ptc.shell_tool(executor), {"commands": ["a", "slow", "b"]}).result["output"]
    assert [(part["stdout"], part["outcome"]) for part in output] == [
        ("a", {"type": "exit", "exit_code": 3}),
        ("so far", {"type": "timeout"}),
    ]


def test_a_refused_command_does_not_hide_that_earlier_ones_ran():
    def executor(command):
        if command != "ls":
            raise ptc.ToolError("Only ls.")

    partly, refused = (result_of(ptc.shell_tool(executor), {"commands": c}) for c in (["ls", "cp"], ["cp"]))
    assert (partly.took_effect, partly.result["output"][1]["stderr"]) == (True, "Only ls.")
    assert (refused.took_effect, refused.result) == (False, {"error": "Only ls."})


def test_an_executors_unusable_result_names_what_it_may_return():
    assert "CompletedProcess" in result_of(ptc.shell_tool(lambda _: 0), {"commands": ["ls"]}).result["error"]


def test_an_editor_may_be_an_object_and_report_a_failure():
    class Editor:
        async def create_file(self, operation):
            return f"made {operation.path} of {operation.diff}"

        def update_file(self, operation):
            return SimpleNamespace(status="failed", output="No such line.")

        delete_file = update_file

    tool = ptc.apply_patch_tool(Editor())
    made = result_of(tool, {"type": "create_file", "path": "b", "diff": "+x"})
    assert made.result == {"status": "completed", "output": "made b of +x"}
    assert result_of(tool, PATCH).result == {"error": "No such line."}
    assert "needs a diff" in result_of(tool, {"type": "create_file", "path": "b"}).result["error"]


def test_a_custom_tool_can_be_a_method():
    class Notes:
        prefix = "> "

        @ptc.custom_tool
        def quote(self, text):
            return self.prefix + text

    assert result_of(Notes().quote, "hi").result == "> hi"


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: ptc.shell_tool(None), "bad-handler"),
        (lambda: ptc.apply_patch_tool(object()), "bad-handler"),
        (lambda: ptc.shell_tool(print, writes=False), "option-not-allowed"),
        (lambda: ptc.shell_tool(print, namespace="ops"), "option-not-allowed"),
        (lambda: ptc.shell_tool(print, name="sh"), "option-not-allowed"),
        (lambda: ptc.apply_patch_tool(print, allowed_callers=[]), "bad-option"),
        (lambda: ptc.custom_tool(lambda a, b, c: a, name="three"), "not-one-string"),
        (lambda: ptc.custom_tool(str.upper, format="lark"), "bad-option"),
    ],
)
def test_a_mistake_names_its_fix(make, code):
    with refused(code):
        make()
