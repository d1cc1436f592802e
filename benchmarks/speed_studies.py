"""Measure what a study costs beyond its model, for `speed.py`.

Each measurement has a process of its own and a temporary store, and its server answers at once.
"""

import asyncio
import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

TRIALS, AT_ONCE = 200, 10


def question(item):
    return f"How many units of item {item}?"


def get_stock(item: int) -> dict:
    """Units on hand."""
    return {"item": item, "units": 1000 + item}


class InstantModel(BaseHTTPRequestHandler):
    """It asks for one program, or for one call if it is offered no programs, and then repeats the result."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    bodies: list[dict] = []  # noqa: RUF012

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.bodies.append(body)
        last, tool = body["messages"][-1], body["tools"][0]["function"]["name"]
        said = {"role": "assistant", "content": f"There are {last['content']}."}
        if last["role"] != "tool":
            item = int(re.search(r"\d+", json.dumps(last["content"]))[0])
            program = {"code": f"text((await tools.get_stock({{item: {item}}})).units)"}
            arguments = json.dumps(program if tool == "run_program" else {"item": item})
            call = {"index": 0, "id": "c1", "type": "function"}
            said = {
                "role": "assistant",
                "tool_calls": [call | {"function": {"name": tool, "arguments": arguments}}],
            }
        choice = {"index": 0, "finish_reason": "stop" if "content" in said else "tool_calls"}
        choice["delta" if body.get("stream") else "message"] = said
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        text = json.dumps({"id": "r", "created": 0, "model": "instant", "choices": [choice], "usage": usage})
        data = (f"data: {text}\n\ndata: [DONE]\n\n" if body.get("stream") else text).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def cpu_seconds():
    """Add up this process and all its children, ended or not."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def cpu_of(work):
    """A first small batch is not counted, so that imports and starting up are left out for every product."""
    work(range(TRIALS, TRIALS + AT_ONCE))
    before = cpu_seconds()
    work(range(TRIALS))
    return cpu_seconds() - before


def ours(url, items, **options):
    import ptc_notebook as ptc

    return ptc.evaluate(
        [ptc.Case(question(item), 1000 + item) for item in items],
        tools=[ptc.tool(get_stock, allowed_callers=["programmatic"])],
        model=ptc.OpenAIModel("instant", api="chat", base_url=url),
        concurrency=AT_ONCE,
        **options,
    )


def measure_ours(url):
    def work(items):
        assert ours(url, items).score == 1

    return cpu_of(work)


def measure_client(url):
    import openai

    bodies = json.load(sys.stdin)

    async def lane(client, requests):
        for body in requests:
            assert [chunk async for chunk in await client.chat.completions.create(**body)]

    async def send(items):
        requests = iter(bodies[: 2 * len(items)])
        await asyncio.gather(*(lane(client, requests) for _ in range(AT_ONCE)))

    client = openai.AsyncOpenAI(base_url=url, api_key="none")
    with asyncio.Runner() as runner:
        return cpu_of(lambda items: runner.run(send(items)))


def measure_inspect(url):
    import inspect_ai
    from inspect_ai import dataset, scorer, solver, tool

    os.environ |= {"LOCAL_API_KEY": "none", "LOCAL_BASE_URL": url}

    async def call(item: int) -> str:
        return str(get_stock(item)["units"])

    stock = tool.ToolDef(call, "get_stock", "Units on hand.", {"item": "The item."})

    def work(items):
        task = inspect_ai.Task(
            dataset=[dataset.Sample(question(item), target=str(1000 + item)) for item in items],
            solver=[solver.use_tools(stock), solver.generate()],
            scorer=scorer.includes(),
        )
        (log,) = inspect_ai.eval(task, "openai-api/local/instant", display="none", max_connections=AT_ONCE)
        assert log.results.scores[0].metrics["accuracy"].value == 1

    return cpu_of(work)


def fill(url, cases):
    for instructions in ("Answer.", "Answer briefly."):
        ours(url, range(int(cases)), instructions=instructions)


def measure_reuse(url, cases, reuse):
    """The clock starts in a new process, as after a restart of the kernel, so it counts our imports too."""
    began = time.perf_counter()
    report = ours(url, range(int(cases)), instructions="Answer briefly.", reuse=reuse)
    assert (report.paid.requests, report.score, report.verdicts["v2"].quality) == (0, 1, "not shown")
    made = time.perf_counter() - began
    report._repr_mimebundle_()
    shown = time.perf_counter() - began
    began = time.perf_counter()
    ours(url, range(int(cases)), instructions="Answer briefly.", reuse=reuse)._repr_mimebundle_()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return made, shown, time.perf_counter() - began, peak


def in_process(function, *arguments, python=sys.executable, folder=None, given=None):
    with tempfile.TemporaryDirectory() as temporary:
        done = subprocess.run(
            [python, __file__, function.__name__, *map(str, arguments)],
            cwd=folder or temporary,
            env=os.environ | {"PTC_HOME": folder or temporary},
            input=json.dumps(given),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])


@contextlib.contextmanager
def instant_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), InstantModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def cpu_of_trials(url, inspect_python):
    """Return the CPU seconds of ours, of the bare client, and perhaps of Inspect AI."""
    InstantModel.bodies.clear()
    own = in_process(measure_ours, url)
    client = in_process(measure_client, url, given=InstantModel.bodies[-2 * TRIALS :])
    return [
        own,
        client,
        *([in_process(measure_inspect, url, python=inspect_python)] if inspect_python else []),
    ]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
