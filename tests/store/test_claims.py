"""No copy of a paused run may repeat a write, whether or not the run is kept."""

import pickle
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.api.refunds import MODEL, TOOLS
from tests.store import bank
from tests.support.errors import refused
from tests.support.server import call, error, run_program
from tests.support.shop import payer, stock

HERE = Path(__file__).parent
PAY = "text(await tools.pay({order: 'SECRET-ORDER'}))"


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("first", [True, False])
def test_a_copied_file_is_refused_and_names_the_run_that_went_on(keep, first):
    pay, paid = payer(needs_approval=True)
    ptc.execute(PAY, tools=[pay], keep=keep).save("run.json")
    shutil.copy("run.json", "copy.json")
    done = ptc.load("run.json").resume(first, tools=[pay])
    shutil.copy("copy.json", "run.json")  # As git would put it back.
    for name in ("copy.json", "run.json"):
        with refused("already-resumed", done.id, "PTC_HOME"):
            ptc.load(name).resume(True, tools=[pay])
    assert (len(paid), len(ptc.history())) == (first, keep)


def test_a_claim_is_on_disk_before_the_write_and_holds_no_content(ptc_home):
    def claims():
        with sqlite3.connect(ptc_home / "store.sqlite3") as store:
            return store.execute("SELECT call_id, status FROM claims").fetchall()

    run = ptc.execute(PAY, tools=[ptc.tool(lambda order: claims(), name="pay", **bank.pay.options)])
    assert (run.calls[0].result, claims()) == ([[run.calls[0].id, "claimed"]], [(run.calls[0].id, "ok")])
    assert b"SECRET-ORDER" not in (ptc_home / "store.sqlite3").read_bytes()


def test_eight_processes_resume_copies_at_once_and_the_write_happens_once():
    bank.rows()
    ptc.execute("await tools.refund({name: 'x'})", tools=bank.TOOLS).save("run.json")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    copies = [shutil.copy("run.json", f"{n}.json") for n in range(8)]
    racers = [subprocess.Popen([sys.executable, HERE / "bank.py", "resume", c], **pipes) for c in copies]
    assert [racer.stdout.readline().strip() for racer in racers] == [b"ready"] * 8
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    said = [racer.communicate() for racer in racers]
    assert sum(out.strip() == b"completed" for out, _ in said) == 1
    assert sum(b"already been resumed" in err for _, err in said) == 7
    assert len(bank.rows()) == 1


def test_of_two_copies_that_go_on_undecided_only_one_may_write(server):
    pay, paid = payer(writes=True)
    server.will(error(400))
    ptc.run("Pay.", tools=[pay], model=server.model()).save("run.json")
    shutil.copy("run.json", "copy.json")
    server.will(run_program(PAY), "Paid.", run_program(PAY))
    rivals = []

    def overtake(event):
        if event.kind == "run_started":
            rivals.append(ptc.load("copy.json").resume(tools=[pay], model=server.model()))

    slower = ptc.load("run.json").resume(tools=[pay], model=server.model(), on_event=overtake)
    assert (rivals[0].answer, slower.status, len(paid)) == ("Paid.", "failed", 1)
    assert rivals[0].id in slower.error.message


def test_a_pickled_run_holds_no_tool_and_cannot_repeat_a_write():
    pay, paid = payer(needs_approval=True)
    paused = ptc.execute(PAY, tools=[pay])
    copy = pickle.loads(pickle.dumps(paused))
    assert (copy.id, copy.pending) == (paused.id, paused.pending)
    with refused("tools-changed", "pay"):
        copy.resume(True)
    paused.resume(True)
    with refused("already-resumed"):
        copy.resume(True, tools=[pay])
    assert len(paid) == 1


def test_a_run_that_release_0_2_pickled_opens_and_goes_on_once():
    pay, paid = payer(needs_approval=True)
    first, second = (
        pickle.loads(Path(__file__).with_name("paused-0.2.pickle").read_bytes()) for _ in range(2)
    )
    assert first.resume(True, tools=[pay]).output == "paid A"
    with refused("already-resumed"):
        second.resume(True, tools=[pay])
    assert paid == ["A"]


def test_a_file_of_format_1_is_guarded_by_its_mark_alone():
    for name in ("first.json", "second.json"):
        shutil.copy(HERE.parent / "api/saved/1/paused-local.json", name)
        assert ptc.load(name).resume(True, tools=TOOLS, model=MODEL, keep=True).status == "completed"
        with refused("already-resumed"):
            ptc.load(name).resume(True, tools=TOOLS, model=MODEL)


def test_a_call_has_an_id_of_its_own_and_the_server_gets_back_the_one_that_it_gave(server):
    ids = []
    pay = ptc.tool(lambda: ids.append(ptc.current_call().id), name="pay", needs_approval=True)
    for _ in range(2):
        server.will(call("pay", {}) | {"call_id": "call_0"}, "Paid.")
        paused = ptc.run("Pay.", tools=[pay, stock], model=server.model())
        paused.save("run.json")
        ptc.load("run.json").resume(True, tools=[pay, stock], model=server.model())
        assert (paused.pending[0].id, paused.pending[0].server_id) == (ids[-1], "call_0")
        assert server.requests[-1]["input"][-1]["call_id"] == "call_0"
    assert len(set(ids)) == 2


def test_without_a_writable_home_runs_go_on_with_one_warning(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("PTC_HOME", str(Path("file/home").absolute()))
    pay, paid = payer(needs_approval=True)
    with pytest.warns(UserWarning, match="not guarded") as warned:
        ptc.execute(PAY, tools=[pay], keep=True).resume(True)
    assert (len(warned), len(paid), len(ptc.history())) == (1, 1, 1)


def test_a_kept_pause_is_not_lost_if_its_file_cannot_be_marked(monkeypatch):
    def full_disk(path, data):
        raise OSError(28, "No space left on device")

    pay, paid = payer(needs_approval=True)
    paused = ptc.execute(PAY, tools=[pay], keep=True)
    paused.save("run.json")
    monkeypatch.setattr("ptc_notebook.store.files.write_atomically", full_disk)
    with pytest.raises(OSError, match="No space"):
        paused.resume(True)
    successor = ptc.history()[0]
    assert (successor.parent_id, successor.status, paid) == (paused.id, "interrupted", [])
    assert (successor.resume(True, tools=[pay]).status, len(paid)) == ("completed", 1)
