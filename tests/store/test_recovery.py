"""A process is killed in the middle of a run, and another opens what it left."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.store import bank
from tests.support.errors import refused

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It sends SIGKILL.")
HERE = Path(__file__).parent
PROGRAM = """
const seen = await Promise.all(["a", "b", "c"].map((name) => tools.look({name})));
const paid = await Promise.all(["x", "y", "z"].map((name) => tools.pay({name})));
text({seen, paid});
"""


def killed_at(name, program=PROGRAM):
    command = [sys.executable, HERE / "bank.py", "execute", program]
    assert subprocess.run(command, env=os.environ | {"DIE_AT": name}, capture_output=True).returncode == -9
    (run,) = ptc.history()
    assert run.status == "interrupted"
    return run


def paid():
    return [name for name, _ in bank.rows()]


def test_finished_reads_come_from_the_record_and_an_unfinished_one_runs_again(capfd):
    run = killed_at("c")
    assert [call.result for call in run.calls] == ["A", "B", None]
    done = ptc.load(run.id).resume(tools=bank.TOOLS)
    assert (capfd.readouterr().out, paid()) == ("c\n", ["x", "y", "z"])
    assert (json.loads(done.output)["seen"], done.parent_id) == (["A", "B", "C"], run.id)
    assert [kept.id for kept in ptc.history()] == [done.id]


@pytest.mark.parametrize("again", [True, False])
def test_a_write_that_was_under_way_waits_for_a_person(again):
    run = killed_at("y")
    assert [call.status for call in run.calls[3:]] == ["ok", "unknown", "rejected"]
    paused = run.resume(tools=bank.TOOLS, approver=lambda call: True)
    assert [(call.id, call.reason) for call in paused.pending] == [(run.calls[4].id, "unknown")]
    assert paid() == ["x", "y", "z"]
    done = paused.resume(again)
    if again:
        assert [call_id for name, call_id in bank.rows() if name == "y"] == [run.calls[4].id] * 2
    else:
        assert (done.calls[4].status, paid()) == ("unknown", ["x", "y", "z"])
        assert "may have happened" in json.loads(done.output)["paid"][1]["error"]
    assert done.status == "completed"
    with refused("already-resumed", paused.id):
        ptc.load(run.id).resume(tools=bank.TOOLS)


@pytest.mark.parametrize("again", [True, False])
def test_an_unmarked_call_that_was_under_way_waits_too(again):
    run = killed_at("y", PROGRAM.replace("tools.pay", "tools.place_order"))
    paused = ptc.load(run.id).resume(tools=bank.TOOLS)
    assert ([call.reason for call in paused.pending], paid()) == (["unknown"], ["x", "y", "z"])
    assert (paused.resume(again).status, paid()[3:]) == ("completed", ["y"] * again)


def test_a_hundred_kills_and_the_advice_that_follows_make_each_write_once():
    done = subprocess.run([sys.executable, HERE / "kills.py", "100"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trials = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(trials) == 100
    for trial in trials:
        assert trial["made"] == ["A", "B", "first", "last", "ordered", "x", "y", "z"], trial
        assert trial["status"] == "completed" and trial["warned"] >= trial["lost"], trial
    # The kills must really have fallen inside calls of each kind, and damage must have cut some journals.
    reasons = {reason for trial in trials for reason in trial["reasons"]}
    assert reasons >= {"unknown pay", "unknown refund", "repeat pay", "approval refund"}
    assert reasons >= {"unknown place_order", "repeat place_order"}
    assert any(trial["lost"] for trial in trials)
