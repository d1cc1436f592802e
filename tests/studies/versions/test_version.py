import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field

import ptc_notebook as ptc
from ptc_notebook.studies.versions.restoring import restore
from tests.support.errors import refused
from tests.support.server import KEY

ROOT = Path(__file__).parents[3]
CASES = [ptc.Case("How many?", "4")]


class Where(BaseModel):
    site: str = Field(description="A city.")
    within: "Where | None" = None


class Answer(BaseModel):
    units: int


def count(sku: str, where: Where) -> dict:
    """Count units."""


def price(sku: str) -> float:
    """Look up a price."""


def query(text):
    """Run a query."""


def plain_tools():
    return [ptc.custom_tool(query), price, count]


def tuned_tools():
    schema = ptc.tool(count).parameters
    schema["$defs"]["Where"]["properties"]["site"]["description"] = "A warehouse, by its city."
    shape = {"type": "object", "properties": {"units": {"type": "integer"}}}
    return [
        ptc.tool(count, input_json_schema=schema, returns=shape, allowed_callers=["programmatic", "direct"]),
        ptc.tool(price, description="The price in euros.", parameters={"sku": "A code."}, namespace="shop"),
        ptc.custom_tool(query, format={"type": "grammar", "syntax": "regex", "definition": "[a-z]+"}),
    ]


def evaluate(server, **options):
    server.fallback = '{"units": 4}'
    report = ptc.evaluate(
        CASES, **{"model": server.model(), "tools": tuned_tools(), "route": "direct", **options}
    )
    return report.versions[report.version]


@pytest.mark.parametrize(
    ("route", "api"), [("hosted", "responses"), ("local", "chat"), ("direct", "responses")]
)
def test_a_saved_version_sends_the_evaluated_request_from_another_process(server, tmp_path, route, api):
    version = evaluate(
        server,
        model=server.model(api=api),
        route=route,
        instructions="Count with care.",
        settings={"top_p": 0.5, "temperature": 0, "extra_headers": {"x-secret": "hunter2"}},
        limits=ptc.Limits(max_turns=3),
        output_type=Answer,
    )
    version.save(file := tmp_path / "version.json")
    assert not any(secret in file.read_text() for secret in (KEY, "hunter2", server.url))
    assert ptc.load(file) == version
    code = (
        "import sys, ptc_notebook as ptc\n"
        "from tests.studies.versions.test_version import plain_tools\n"
        "run = ptc.run('How many?', tools=plain_tools(), version=ptc.load(sys.argv[1]))\n"
        "assert run.value == {'units': 4}"
    )
    env = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    subprocess.run([sys.executable, "-c", code, file], cwd=ROOT, env=env, check=True)
    evaluated, sent = map(json.dumps, server.requests)
    assert sent == evaluated


def test_a_model_that_had_its_own_server_is_not_sent_to_another(server):
    assert "model" not in evaluate(server).run_options(plain_tools())


def test_applying_leaves_the_given_tools_and_keeps_their_guards(server):
    given = [ptc.tool(price, needs_approval=True), ptc.tool(count), ptc.custom_tool(query), ptc.tool(len)]
    copies = evaluate(server).apply(given)
    assert [tool.spec.full_name for tool in copies] == ["count", "shop__price", "query"]
    assert (copies[1].description, given[0].description) == ("The price in euros.", "Look up a price.")
    assert copies[1].spec.needs_approval
    assert copies[1].with_options(timeout=5).parameters["properties"]["sku"]["description"] == "A code."


def allow(call): ...


@pytest.mark.parametrize("guard", ["tool_input_guardrails", "tool_output_guardrails"])
def test_a_saved_version_never_runs_a_tool_without_the_guardrails_that_it_had(server, tmp_path, guard):
    guarded = ptc.tool(price, **{guard: [allow]})
    evaluate(server, tools=[guarded.with_options(timeout=5)]).save(tmp_path / "version.json")
    version = ptc.load(tmp_path / "version.json")
    with refused("guard-gone", "price", guard):
        ptc.run("How many?", tools=[price], version=version, model=server.model())
    assert evaluate(server, tools=[guarded], version=version).id == version.id  # It has its timeout back.


def renamed(code: str) -> float: ...
def retyped(sku: int) -> float: ...
def extended(sku: str, currency: str = "EUR") -> float: ...
def narrowed(sku: Literal["dock", "lamp"]) -> float: ...


@pytest.mark.parametrize(
    ("function", "named"), [(renamed, "sku"), (retyped, "integer"), (extended, "currency")]
)
def test_a_tool_whose_arguments_differ_is_named(server, function, named):
    version = evaluate(server, tools=[price])
    with refused("tool-differs", "price", named):
        version.apply([ptc.tool(function, name="price")])
    with refused("tool-gone", "price"):
        version.apply([count])


def test_a_file_that_was_edited_is_another_version_with_no_score(server, tmp_path):
    version = evaluate(server, instructions="Count.")
    version.save(file := tmp_path / "version.json")
    file.write_text(file.read_text().replace('"Count."', '"Guess."'))
    edited = ptc.load(file)
    assert (edited.instructions, edited.score, edited.id == version.id) == ("Guess.", None, False)
    file.write_text(file.read_text().replace('"direct"', '"near"'))
    with refused("damaged-version", "route"):
        ptc.load(file)


def test_a_baseline_is_restored_over_todays_functions_and_server(server):
    baseline = evaluate(server, instructions="Count.", output_type=Answer).setup
    headers = {"extra_headers": {"x-team": "a"}}
    today = {"model": server.model("newer"), "tools": plain_tools(), "settings": {"top_p": 1, **headers}}
    options = restore(baseline, today | {"output_type": Answer})
    assert ptc.run("How many?", **options).value == Answer(units=4) and options["settings"] == headers
    evaluated, sent = map(json.dumps, server.requests)
    assert sent == evaluated


@pytest.mark.parametrize(
    ("today", "code"),
    [
        ({"tools": []}, "tool-gone"),
        ({"tools": [ptc.tool(narrowed, name="price")]}, "tool-differs"),
        ({"tools": [ptc.tool(price, writes=True)]}, "tool-differs"),
        ({"approver": lambda call: False}, "approver-not-rebuildable"),
        ({"model": ptc.ScriptedModel("4")}, "model-not-rebuildable"),
        ({"model": ptc.OpenAIModel("test-model")}, "model-not-rebuildable"),
    ],
)
def test_a_baseline_that_cannot_run_as_it_did_is_refused(server, today, code):
    then = {"model": server.model(), "tools": [price], "approver": lambda call: True}
    baseline = evaluate(server, **then).setup
    assert restore(baseline, then)["approver"] is then["approver"]
    with refused(code):
        restore(baseline, then | today)


def test_marking_a_tool_makes_no_version_and_editing_its_body_sends_the_same(server):
    def edited(sku: str) -> float:
        """Look up a price."""
        return 2

    unmarked = evaluate(server, tools=ptc.tools_from([price]))
    marked = evaluate(server, tools=[ptc.tools_from([price], reads=["*"])[0].with_options(volatile=["at"])])
    assert unmarked.tools["price"]["unknown_effect"]
    assert (marked.id, marked.number, len(server.requests)) == (unmarked.id, 1, 1)
    first, second, third = (
        evaluate(server, tools=[ptc.tool(function, name="price", **options)]).setup
        for function, options in [(price, {}), (edited, {}), (edited, {"description": "Prices."})]
    )
    assert first.key != second.key and first.request_key == second.request_key != third.request_key


def test_a_baseline_gets_todays_credentials_and_its_file_gets_none(server, tmp_path):
    def settings(**more):
        return {"extra_body": {"api_key": "sk-Canary1234567890abc", **more}}

    version = evaluate(server, settings=settings(top_k=1))
    version.save(tmp_path / "version.json")
    assert "Canary" not in (tmp_path / "version.json").read_text()
    today = {"model": server.model(), "tools": plain_tools(), "settings": settings(top_k=2)}
    assert restore(version.setup, today)["settings"] == settings(top_k=1)


def test_a_key_in_the_instructions_is_not_saved(tmp_path):
    case, model = ptc.Case("Docks?", expect="4"), ptc.ScriptedModel("4")
    report = ptc.evaluate([case], model=model, route="direct", instructions=f"Sign with {KEY} now.")
    with pytest.warns(UserWarning, match="differs"):
        report.best.save(tmp_path / "version.json")
    assert KEY not in (tmp_path / "version.json").read_text()
    assert ptc.load(tmp_path / "version.json").instructions == "Sign with [redacted] now."
