"""What speed.py times in a real Jupyter kernel, from the request to the reply, as a front end sees it."""

import ast
import subprocess
import time

from jupyter_client.manager import start_new_kernel

TYPING_SECONDS = 1.5
"""Between loading the extension and the first program."""
SETUP = """
import ptc_notebook as ptc
from ptc_notebook.magics.showing import live_in_cell
from ptc_notebook.magics.workbench import Workbench

@ptc.tool(allowed_callers=["programmatic"])
async def echo(n: int) -> int:
    return n

def execute(code, live):
    if not live:
        return ptc.execute(code, tools=[echo]).output
    with live_in_cell(Workbench.of(get_ipython())) as view:
        return ptc.execute(code, tools=[echo], on_event=view).output
"""


class Kernel:
    def __enter__(self):
        self._manager, self._client = start_new_kernel(stderr=subprocess.DEVNULL)
        self.run("pass")
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def _reply_to(self, request):
        while True:
            message = self._client.get_shell_msg(timeout=300)
            if message["parent_header"]["msg_id"] == request:
                return message["content"]

    def run(self, cell, expression="None"):
        """The seconds that the cell took, and the value of `expression` afterwards."""
        began = time.perf_counter()
        reply = self._reply_to(self._client.execute(cell, user_expressions={"value": expression}))
        seconds = time.perf_counter() - began
        if reply["status"] != "ok":
            raise SystemExit(f"A cell failed with {reply['ename']}: {reply['evalue']}\n{cell}")
        return seconds, ast.literal_eval(reply["user_expressions"]["value"]["data"]["text/plain"])

    def with_and_without_live_view(self, work, rounds):
        """Seconds without it and with it, in pairs run back to back. The first is not counted."""
        self.run(SETUP)
        code, times = f"{work.javascript}\ntext(answer);", {False: [], True: []}
        for number in range(rounds + 1):
            for live in (False, True) if number % 2 else (True, False):
                seconds, output = self.run(f"output = execute({code!r}, {live})", "output")
                if output != str(work.answer):
                    raise SystemExit(f"'{work.name}' gave {output!r} in the kernel.")
                times[live].append(seconds)
        return list(zip(times[False], times[True], strict=True))[1:]

    def time_an_interrupt(self):
        request = self._client.execute("ptc.execute('for (;;);')")
        time.sleep(0.5)
        began = time.perf_counter()
        self._manager.interrupt_kernel()
        if self._reply_to(request).get("ename") != "KeyboardInterrupt":
            raise SystemExit("The endless loop was not interrupted.")
        return time.perf_counter() - began


def start_up(pause=TYPING_SECONDS):
    """In a new kernel: the seconds to load, those for the first program, and the heavy libraries loaded."""
    with Kernel() as kernel:
        loaded = "[name for name in ('openai', 'scipy', 'pandas') if name in __import__('sys').modules]"
        load, heavy = kernel.run("%load_ext ptc_notebook", loaded)
        time.sleep(pause)
        first, output = kernel.run("%%ptc_js -o first\ntext(6 * 7);", "first.output")
    if output != "42":
        raise SystemExit(f"The first program gave {output!r}.")
    return load, first, heavy
