"""A tool from any source, and a run on any model, is exported as working code or refused by name."""

import asyncio
import json
import types
import warnings

import pydantic
import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export, import_run, recorded_tools
from tests.integrations.export.test_export import executed, pytest_on
from tests.integrations.importing.logs import chat
from tests.magics.conftest import notebook as notebook
from tests.support.shop import scripted, stock

FORMATS = ("python", "json", "typescript", "javascript")
API = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/stock": {"get": {"operationId": "look", "responses": {"200": {"description": "Stock"}}}}},
}


def noted(given, format="python"):
    with warnings.catch_warnings(record=True, action="always") as caught:
        text = export(given, format)
    return text, "\n".join(str(each.message) for each in caught if each.category is UserWarning)


def module_of(text):
    assert "ptc_notebook" not in text
    exec(text, names := {"__name__": "__main__"})
    return names


def answer_of(tool, arguments):
    context = types.SimpleNamespace(tool_call_id="c1", tool_call=None)
    return asyncio.run(tool.on_invoke_tool(context, json.dumps(arguments)))


def invoked(tool, **arguments):
    answer = answer_of(tool, arguments)
    try:
        return json.loads(answer)
    except ValueError:
        return answer


def look(sku: str = "dock") -> int:
    """Units on hand."""
    return 22


def of_langchain():
    from langchain_core.tools import tool

    return ptc.tools_from([tool(look)])


def of_pydantic_ai():
    from pydantic_ai import Tool

    return ptc.tools_from([Tool(look)])


def of_agents():
    from agents import function_tool

    return ptc.tools_from([function_tool(look)])


def of_mcp():
    from mcp.server import MCPServer

    (server := MCPServer("shop")).add_tool(look)
    return ptc.tools_from(server, allowed_callers=["programmatic"])


SOURCES = {
    "export its plain function": of_langchain,
    "its framework calls it": of_pydantic_ai,
    "give the agent the original": of_agents,
    "mcp_servers=": of_mcp,
    "an HTTP API": lambda: ptc.tools_from(API, base_url="http://127.0.0.1:1"),
    "a recording": lambda: recorded_tools(import_run(chat("dock", 22))),
}


@pytest.mark.parametrize("why", SOURCES)
def test_a_tool_with_no_code_here_is_named_and_never_passes_for_one_that_works(why):
    (tool,) = SOURCES[why]()
    text, notes = noted(tool.with_options(failure_error_function=repr))
    assert f"{tool.spec.full_name} could not be carried" in notes and why in notes
    assert text.startswith(f"# TODO: {tool.spec.full_name} could not be carried")
    exported = module_of(text)["tools"][0]
    assert exported.params_json_schema == tool.parameters
    given = {"sku": "dock"} if "sku" in tool.parameters["properties"] else {}
    assert "was not exported" in invoked(exported, **given)["error"]
    for format in FORMATS:
        assert tool.name in noted(tool, format)[0]


SHOP = """%%ptc_tool
class _Shop:
    def count(self, sku: str) -> dict[str, str]:
        return {sku: 3}

_shop = _Shop()
def ping(): ..."""


def test_the_methods_of_an_object_work_and_their_annotations_stay_unenforced(notebook, tmp_path):
    notebook.run(SHOP)
    notebook.run("%ptc_tools --add _shop")
    text, notes = noted(notebook["ptc.tools_from(_shop)"])
    assert invoked(module_of(text)["tools"][0], sku="dock") == {"dock": 3}
    assert notes == ""
    notebook.run("%%ptc_js -o counted\ntext(await tools.count({sku: 'dock'}))")
    book = json.loads(export(notebook["counted"], "notebook"))
    again = "ptc.execute('text(await tools.count({sku: `a`}))', tools=[tool_count]).output"
    book["cells"].append({**book["cells"][1], "id": "last", "source": again})
    assert executed(json.dumps(book), tmp_path)[-1] == "'{\"a\":3}'"


DISPATCHERS = {
    "factory": "def bound(name): return lambda **given: dispatch(name, given)\nfunctions = map(bound, 'ab')",
    "partial": "import functools\ndef spread(name, **given): return dispatch(name, given)\n"
    "functions = [functools.partial(spread, name) for name in 'ab']",
    "default": "functions = [lambda _name=name, **given: dispatch(_name, given) for name in 'ab']",
    "loop": "functions = []\nfor name in 'ab':\n"
    "    def each(_name=name, **given): return dispatch(_name, given)\n    functions.append(each)",
}


@pytest.mark.parametrize("form", DISPATCHERS)
def test_each_tool_of_a_dispatcher_calls_its_own_name(notebook, form):
    notebook.run(f"def dispatch(name, given): return [name, given]\n{DISPATCHERS[form]}")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    pairs = zip("ab", notebook["functions"], strict=True)
    text, notes = noted([ptc.tool(each, name=name, input_json_schema=schema) for name, each in pairs])
    first, second = (invoked(tool, n=1) for tool in module_of(text)["tools"])
    assert (first, second, notes) == (["a", {"n": 1}], ["b", {"n": 1}], "")


def test_no_value_of_a_header_is_exported(notebook):
    notebook.shell.user_ns["API"] = API
    notebook.run(
        "%%ptc_tool\nSHARED = {'X-Tenant': 'tenant-4711'}\n"
        "(look,) = ptc.tools_from(API, base_url='http://127.0.0.1:1', headers=SHARED)\n"
        "_more = ptc.tools_from(API, base_url='http://127.0.0.1:1', headers={'X-Region': 'region-0815'})\n"
        "def wrapper():\n    return _more[0](), look(), SHARED"
    )
    notebook.run("%%ptc_js\ntext(1)")
    for format in (*FORMATS, "notebook", "pytest"):
        text = notebook.run(f"%ptc_export --format {format}").printed
        assert "tenant-4711" not in text and "region-0815" not in text, format


class Own(ptc.Model):
    name = "gpt-own"

    async def respond(self, request):
        return "Done."


def test_another_providers_model_is_named_and_never_sent_to_openai():
    from pydantic_ai.models.test import TestModel

    for model in (Own(), ptc.ProviderModel(TestModel(call_tools=[]))):
        text, notes = noted(ptc.run("Go.", tools=[stock], model=model))
        assert module_of(text)["agent"].model is None and f"{model.info.name}, is not known" in notes


class Count(pydantic.BaseModel):
    units: int


def test_an_agent_has_the_output_type_and_says_what_else_it_lacks(tmp_path):
    prompt = [{"role": "system", "content": "Count."}, {"role": "user", "content": "Docks?"}]
    options = {"output_type": Count, "budget": {"total_tokens": 1000}}
    run = ptc.run(prompt, tools=[stock], model=scripted("text({units: 22})"), **options)
    text, notes = noted(run)
    assert module_of(text)["agent"].output_type.model_json_schema() == Count.model_json_schema()
    assert "list of messages; budget" in notes
    assert "%%ptc_run" not in export(run, "notebook")
    run.save(tmp_path / "run.json")
    by_schema = module_of(noted(ptc.load(tmp_path / "run.json"))[0])["agent"].output_type
    assert by_schema.validate_json('{"units": 2}') == {"units": 2}
    with pytest.raises(Exception, match=r"answer\.units"):
        by_schema.validate_json('{"units": "two"}')


def test_a_programs_inputs_go_into_its_test_without_their_secrets(tmp_path):
    inputs = {"sku": "dock", "api_key": "hunter2-hunter2"}
    run = ptc.execute("text(await tools.stock({sku: inputs.sku}))", tools=[stock], inputs=inputs)
    with pytest.warns(UserWarning, match="1 secret"):
        assert "hunter2" not in export(run, path=tmp_path / "test_inputs.py")
    assert "2 passed" in pytest_on(tmp_path)
