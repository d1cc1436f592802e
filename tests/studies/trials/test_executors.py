import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import ptc_notebook as ptc
from tests.studies.shop import serve, study
from tests.support.errors import refused

# Run with -c, so that, as in a notebook, no worker can import what it defines.
STUDY = """
from __future__ import annotations
import json, multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from distributed import Client, LocalCluster
from pydantic import BaseModel
import ptc_notebook as ptc

FLOOR = 1000

class Stock(BaseModel):
    item: int
    units: int

@dataclass
class Place:
    shelf: str

@ptc.tool(allowed_callers=["programmatic"])
def get_stock(item: int, place: Place | None = None) -> Stock:
    print(os.getpid())
    return Stock(item=item, units=FLOOR + item)

@ptc.tool(output_json_schema={"type": "string"})
async def get_name(item: int):
    return "dock"

def plain(item: int) -> Place:
    return Place("top")

def run(executor):
    cases = [ptc.Case(f"item {n}?", lambda run, n=n: str(FLOOR + n) in run.answer) for n in range(1, 6)]
    cases.append(ptc.Case("And item 6?", "1006", "1006", faults={"get_stock": "incomplete"}))
    model = ptc.OpenAIModel("test-model", base_url=sys.argv[1])
    report = ptc.compare(cases, tools=[get_stock, get_name, plain], model=model, repeats=2, executor=executor)
    runs = [report.run(case, arm) for case in range(1, 7) for arm in ("direct", "local")]
    rows = report.to_dataframe().drop(columns="latency").to_json()
    return {"text": repr(report), "rows": rows, "pids": sorted({int(run.calls[0].printed) for run in runs})}

results = {"here": run(None)}
if sys.argv[2] == "dask":
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        results["there"] = run(client.get_executor())
else:
    with ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[2])) as pool:
        results["there"] = run(pool)
print(json.dumps(results))
"""


@pytest.mark.parametrize("kind", ["dask", "spawn"])
def test_two_worker_processes_give_the_same_results_with_tools_from_main(server, tmp_path, kind):
    serve(server, wrong={2})
    done = subprocess.run(
        [sys.executable, "-c", STUDY, server.url, kind],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    here, there = json.loads(done.stdout).values()
    assert (there["text"], there["rows"]) == (here["text"], here["rows"])
    assert "lost 1 to direct" in there["text"]
    assert not set(here["pids"]) & set(there["pids"])
    assert len(server.requests) == 2 * 6 * 2 * 2 * 2


def test_threads_need_nothing_to_pickle(server):
    lock = threading.Lock()

    @ptc.tool(allowed_callers=["programmatic"])
    def get_stock(item: int) -> dict:
        with lock:
            return {"units": 1000 + item}

    serve(server)
    with ThreadPoolExecutor(2) as pool:
        assert study(server, 2, tools=[get_stock], executor=pool).to_dataframe().evidence.tolist() == [1] * 4


def test_a_tool_that_cannot_be_sent_is_named_before_any_request(server):
    connection = sqlite3.connect(":memory:")

    @ptc.tool(allowed_callers=["programmatic"])
    def get_stock(item: int) -> dict:
        return connection.execute("select 1").fetchone()

    with (
        ProcessPoolExecutor(1) as pool,
        refused("not-picklable", "get_stock"),
    ):
        study(server, 1, tools=[get_stock], executor=pool)
    assert server.requests == []
