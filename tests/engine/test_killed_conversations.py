"""A conversation whose process dies goes on in another, and neither a line nor a write comes twice."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ptc_notebook as ptc
from ptc_notebook.record.endings import interrupted
from ptc_notebook.record.state import Record
from tests.engine.test_conversations import LINES, ROUTES, SAID, by_model, paying, said
from tests.support.shop import payer

DIES = """
import asyncio, os, signal
import ptc_notebook as ptc
from tests.engine.test_conversations import by_function, paying
from tests.support.shop import payer

def user(messages):
    return by_function(messages) if len(messages) < 4 else os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(ptc.arun("Pay.", tools=[payer(writes=True)[0]], model=paying("local"), user=user, keep=True))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="There is no SIGKILL.")
def test_a_process_killed_while_the_user_thinks_is_resumed_from_the_history():
    died = subprocess.run([sys.executable, "-c", DIES], cwd=Path(__file__).parents[2], check=False)
    (run,) = ptc.history(everywhere=True)
    assert (died.returncode, run.status) == (-signal.SIGKILL, "interrupted")
    assert said(run) == SAID[:4], "the reply that the user was reading is lost"
    pay, paid = payer(writes=True)
    done = run.resume(tools=[pay], model=paying("local"), user=lambda m: LINES[1] if len(m) == 4 else None)
    assert (done.status, said(done), paid) == ("completed", SAID, ["A"])


@ROUTES
@pytest.mark.parametrize("user", [LINES, by_model()])
def test_it_goes_on_from_a_cut_after_any_event(route, user, tmp_path, monkeypatch):
    pay, paid = payer(writes=True)
    whole = ptc.run("Pay.", tools=[pay], model=paying(route), route=route, user=user).record
    for length in range(1, len(whole.events)):
        if whole.events[length - 1].kind == "program_stepped":
            continue  # A journal takes a step together with what it asked for.
        monkeypatch.setenv("PTC_HOME", str(tmp_path / str(length)))  # Each cut is resumed for the first time.
        cut = Record(whole.setup, whole.events[:length])
        paid[:] = ["A" for call in cut.calls if call.started is not None]
        run = ptc.Run(interrupted(cut, cut.id))
        skipped = {call.id: False for call in run.record.in_doubt}
        done = run.resume(skipped or None, tools=[pay], model=paying(route), user=user)
        assert (done.status, said(done), paid) == ("completed", SAID, ["A", "A"]), length
