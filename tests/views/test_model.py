"""The view model's types hold, in Python and in the TypeScript that is generated from them."""

import json
import runpy
from pathlib import Path

import pytest

import ptc_notebook as ptc
from ptc_notebook.views import model
from tests.support.shop import payer, scripted, stock

ROOT = Path(__file__).parents[2]


def test_the_typescript_is_generated_from_todays_types():
    generator = runpy.run_path(str(ROOT / "frontend/generate.py"))
    assert generator["TARGET"].read_text("utf-8") == generator["typescript"](), "run frontend/generate.py"


@pytest.mark.parametrize("approve", [None, True])
def test_what_the_browser_is_sent_has_exactly_the_declared_fields(approve):
    pay, _ = payer(needs_approval=True)
    program = "await tools.stock({ sku: 'x' }); text(await tools.pay({ order: 'A' }))"
    run = ptc.run("Pay.", tools=[stock, pay], model=scripted(program), user=["Thanks."])
    sent = json.loads((run.resume(True) if approve else run).inspect().widget.view)
    step = sent["steps"][0]
    for shape, value in [
        (model.Step, step),
        (model.Program, step["program"]),
        (model.Call, step["calls"][0]),
        (model.Approval, sent["approvals"][0]),
        (model.Trouble, sent["trouble"]),
        *((model.Message, message) for message in sent["conversation"]),
    ]:
        assert value.keys() == shape.__annotations__.keys()
    assert sent.keys() == model.Run.__annotations__.keys() - {"deciding"}
