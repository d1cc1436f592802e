"""An unquoted annotation may name what only type checkers import. From Python 3.14 that needs no flag."""

import sys

import pytest

from tests.integrations.export.test_export_python import outputs, under_the_sdk
from tests.magics.conftest import notebook as notebook
from tests.support.server import call, message

FLAG = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
SHOP = f"""{FLAG}import dataclasses
from typing import TYPE_CHECKING
import ptc_notebook as ptc
if TYPE_CHECKING:
    from billing import Ledger, Money

@dataclasses.dataclass
class Till:
    units: int
    ledger: Ledger | None = None

    def count(self, sku: str) -> dict[str, Money]:
        return {{sku: self.units}}

@ptc.tool(allowed_callers=["direct", "programmatic"], writes=False)
def price(sku: str, ledger: Ledger | None = None) -> Money:
    return Till(3).count(sku)[sku]
"""


@pytest.fixture
def shop(notebook):
    notebook.run(SHOP)
    return notebook


def test_a_function_and_a_method_are_called(shop):
    shop.run("tools = [price, *ptc.tools_from(Till(5), allowed_callers=['programmatic'])]")
    program = "text([await tools.price({sku: 'a'}), await tools.count({sku: 'a'})])"
    assert shop[f"ptc.execute({program!r}, tools=tools).output"] == '[3,{"a":5}]'


def test_a_parameter_that_the_model_must_give_is_named(shop):
    shop.run("def pay(amount: Money): ...\ntry: ptc.tool(pay)\nexcept ptc.ConfigError as error: said = error")
    assert "pay's parameter `amount` is not defined" in shop["str(said)"]


def test_an_evaluation_reuses_its_trials(shop, server):
    server.will([call("price", {"sku": "a"})], "It is 3.")
    shop.shell.user_ns["model"] = server.model()
    for _ in range(2):
        shop.run(
            "report = ptc.evaluate([ptc.Case('Price?', '3')], tools=[price], model=model, route='direct')"
        )
        assert shop["report.run(1).calls[0].result"] == 3
    assert len(server.requests) == 2


def test_the_exported_tool_runs(shop, server, tmp_path):
    shop.run(
        f"from ptc_notebook.interop import export\nexport([price], path={str(tmp_path / 'exported.py')!r})"
    )
    server.will([call("price", {"sku": "a"})], [message("Done.")])
    assert under_the_sdk(tmp_path, server) == "Done."
    assert outputs(server) == ["3"]
