"""The studies that release 0.2 ran to make the samples in ../saved/2, which are never made again."""

import json
import re
from unittest import mock

import ptc_notebook as ptc
from tests.support.server import call, error

SHELVES = {"dock": 4, "lamp": 7, "cable": 9}
CASES = [ptc.Case(f"How many of {sku}?", str(units)) for sku, units in SHELVES.items()]


def get_units(sku: str) -> int:
    """Units on the shelves."""
    return SHELVES[sku]


def reply(body):
    if (last := body["input"][-1]).get("type") == "function_call_output":
        return f"There are {last['output']}."
    return call("get_units", {"sku": re.search(r"of (\w+)\?", json.dumps(last))[1]})


def at_one_place():
    """A store knows a study by its folder and its server's address, which differ from test to test."""
    folder = mock.patch("ptc_notebook.store.runs.current_folder", lambda: "/project")
    return folder, mock.patch.object(ptc.OpenAIModel, "address", "http://localhost/v1")


def options(server, marked=True, **more):
    server.fallback = reply
    tools = ptc.tools_from([get_units], reads=["*"] if marked else [], allowed_callers=["direct"])
    return {"tools": tools, "model": server.model(), "route": "direct", "progress": False, **more}


def make_samples(server, **where):
    """Neither has a marked tool. In the evaluation's last trial the server answers 402."""
    ptc.compare(
        CASES[:1], arms={"one": {}, "twin": {}}, **options(server, False, settings={"top_p": 1}, **where)
    )
    ptc.evaluate(CASES, **options(server, False, instructions="Count.", **where))
    server.will(*[reply] * 4, error(402, "Payment required."))
    ptc.evaluate(CASES, **options(server, False, instructions="Count with care.", **where))
