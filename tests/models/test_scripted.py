import pytest

import ptc_notebook as ptc
from tests.support.shop import scripted, stock

PROGRAM = "text((await tools.stock({sku: 'dock'})).available_units)"


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_script_serves_many_runs_says_what_it_is_and_reports_no_tokens(route):
    model = scripted(PROGRAM)
    for _ in range(2):
        run = ptc.run("Docks?", tools=[stock], model=model, route=route)
        assert (run.answer, run.usage.total_tokens, run.usage.cost) == ("22", None, None)
    label = "scripted, not OpenAI" if route == "hosted" else "scripted"
    assert all(label in view for view in run._repr_mimebundle_().values())


def test_a_script_that_runs_out_says_so():
    run = ptc.run("Docks?", tools=[stock], model=ptc.ScriptedModel(ptc.ScriptedModel.program(PROGRAM)))
    assert (run.error.kind, run.output) == ("model", "22")
    assert "Add an answer" in run.error.message
