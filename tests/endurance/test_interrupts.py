"""Interrupts as a front end sends them, to a real kernel. benchmarks/speed.py times one."""

import threading

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

from tests.endurance.support import PATIENCE, has_ended, wait_until, wait_until_spinning

SETUP = """
import asyncio, pathlib, time, ptc_notebook as ptc

def mark(): pathlib.Path("started").touch()
def sleeps(): mark(); time.sleep(600)
def spins():
    mark()
    while True: pass
def swallows():
    try: sleeps()
    except: return "gave up"
async def awaits(): mark(); await asyncio.sleep(600)
async def blocks_the_loop(): mark(); time.sleep(600)
async def quick(): pass
@ptc.tool(allowed_callers=["programmatic"], timeout=600)
def on_a_thread(): mark(); time.sleep(600)

tools = [mark, sleeps, swallows, spins, awaits, blocks_the_loop, quick, on_a_thread]
options = dict(tools=tools, limits=ptc.Limits(cpu_seconds=600, max_calls=10**7))
"""


class Kernel:
    def __init__(self, folder):
        self.manager, self._client = start_new_kernel(startup_timeout=PATIENCE, cwd=folder)
        self.process = psutil.Process(self.manager.provisioner.pid)
        self.started = folder / "started"

    def begin(self, code, **expressions):
        self._request = self._client.execute(code, user_expressions=expressions, stop_on_error=False)

    def reply(self):
        while True:
            message = self._client.get_shell_msg(timeout=PATIENCE)
            if message["parent_header"]["msg_id"] == self._request:
                return message["content"]

    def value(self, expression):
        self.begin("", value=expression)
        return self.reply()["user_expressions"]["value"]["data"]["text/plain"]

    def interrupt(self, cell, when=None):
        """Return the partial run's status, its output and its first call's status."""
        self.started.unlink(missing_ok=True)
        self.begin(f"run = None\ntry:\n    {cell}\nexcept BaseException as error:\n    run = error.run")
        (when or (lambda: wait_until(self.started.exists)))()
        self.manager.interrupt_kernel()
        assert self.reply()["status"] == "ok"
        return self.value("run.status, run.output, [call.status for call in run.calls[:1]]")

    def close(self):
        self._client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def started_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.begin(SETUP)
    assert kernel.reply()["status"] == "ok"
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(started_kernel):
    yield started_kernel
    assert started_kernel.value("ptc.execute('text(6 * 7)').output") == "'42'"
    wait_until(lambda: len(started_kernel.process.children()) == 1)


@pytest.mark.parametrize("tool", ["sleeps", "swallows", "spins", "awaits", "on_a_thread", "blocks_the_loop"])
def test_an_interrupt_during_a_tool_gives_the_partial_run(kernel, tool):
    partial = kernel.interrupt(f"ptc.execute('text(1); await tools.{tool}();', **options)")
    assert partial == "('interrupted', '1', ['unknown'])"


@pytest.mark.parametrize("tool", ["sleeps", "swallows", "awaits"])
def test_an_interrupt_of_the_async_form_gives_the_partial_run(kernel, tool):
    partial = kernel.interrupt(f"await ptc.aexecute('text(1); await tools.{tool}();', **options)")
    assert partial == "('interrupted', '1', ['unknown'])"


@pytest.mark.parametrize("form", ["ptc.execute", "await ptc.aexecute"])
def test_an_interrupt_during_a_program_ends_its_worker(kernel, form):
    workers = []

    def spinning():
        wait_until(kernel.started.exists)
        workers.extend(kernel.process.children())
        wait_until_spinning(workers[0])

    partial = kernel.interrupt(f"{form}('text(1); await tools.mark(); for (;;);', **options)", spinning)
    assert partial == "('interrupted', '1', ['ok'])"
    wait_until(lambda: has_ended(workers[0]))


def test_an_interrupt_gets_through_an_endless_run_of_quick_calls(kernel):
    code = "text(1); await tools.quick(); await tools.mark(); for (;;) await tools.quick();"
    assert kernel.interrupt(f"ptc.execute({code!r}, **options)") == "('interrupted', '1', ['ok'])"


def test_an_interrupt_during_a_request_gives_the_partial_run(kernel, server):
    asked, release = threading.Event(), threading.Event()

    def never_answers(_request):
        asked.set()
        release.wait(PATIENCE)
        return "Too late."

    server.will(never_answers)
    model = f"ptc.OpenAIModel('test-model', base_url={server.url!r}, api_key='test')"
    try:
        partial = kernel.interrupt(
            f"ptc.run('Hi', model={model}, **options)", lambda: wait_until(asked.is_set)
        )
    finally:
        release.set()
    assert partial == "('interrupted', '', [])"
