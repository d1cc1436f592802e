"""A journal with one wrong byte says what was lost, and no write runs twice."""

import json
import random
import shutil
import warnings

import pytest

import ptc_notebook as ptc
from ptc_notebook.record.errors import ConfigError
from tests.support.shop import BOTH, scripted

LOOP = "for (const order of 'ABCDEFG') text(await tools.pay({order}))"


class Crash:
    """Runs LOOP, and copies the store as a kill would have left it just after the payment of E."""

    def __init__(self, home, folder, monkeypatch, **marks):
        self.paid, self.left, self.monkeypatch = [], folder / "left", monkeypatch

        def pay(order: str) -> str:
            self.paid.append(order)
            if order == "E" and not self.left.exists():
                shutil.copytree(home, self.left)
            return f"paid {order}"

        self.options = {"tools": [ptc.tool(pay, allowed_callers=BOTH, **marks)], "model": scripted(LOOP)}
        self.run = ptc.run("Pay.", keep=True, **self.options)
        self.journal = next(self.left.glob("live/*.jsonl")).read_bytes()

    def reopened(self, journal):
        home = self.left.with_name("home")
        shutil.rmtree(home, ignore_errors=True)
        next(shutil.copytree(self.left, home).glob("live/*.jsonl")).write_bytes(journal)
        self.monkeypatch.setenv("PTC_HOME", str(home))
        self.paid[:] = "ABCDE"
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            return ptc.load(self.run.id), " ".join(str(warning.message) for warning in warned)

    def finish(self, run):
        while run.status != "completed":
            decisions = {call.id: call.arguments["order"] not in self.paid for call in run.pending}
            run = run.resume(decisions, **self.options)
        return run


@pytest.fixture
def crash(ptc_home, tmp_path, monkeypatch):
    return lambda **marks: Crash(ptc_home, tmp_path, monkeypatch, **marks)


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ (1 << bit)]) + data[position + 1 :]


@pytest.mark.parametrize("marks", [{"writes": True}, {}])
def test_one_wrong_byte_anywhere_is_reported_and_repeats_no_write(crash, marks):
    crashed, seeded = crash(**marks), random.Random(3)
    newlines = [position for position, byte in enumerate(crashed.journal[:-1]) if byte == 10]
    for position in [*seeded.sample(range(len(crashed.journal) - 1), 25), *newlines[:3], newlines[-1]]:
        run, warned = crashed.reopened(flipped(crashed.journal, position, seeded.randrange(8)))
        assert "damaged" in warned, position
        crashed.finish(run)
        assert crashed.paid == list("ABCDEFG"), position


def test_a_changed_value_is_noticed_and_the_results_after_it_are_used(crash):
    crashed = crash(writes=True)
    run, _ = crashed.reopened(flipped(crashed.journal, crashed.journal.index(b"paid B") + 5))
    assert (run.status, run.error.kind, len(run.calls)) == ("interrupted", "crashed", 2)
    assert "3 later calls" in run.error.message
    assert "damaged" in repr(run) and "damaged" in run.to_html()
    outputs = crashed.finish(run).output.splitlines()
    assert (outputs[3], outputs[5:], crashed.paid) == ("paid D", ["paid F", "paid G"], list("ABCDEFG"))


def test_running_it_again_holds_the_writes_that_were_lost(crash):
    crashed = crash(writes=True)
    crashed.reopened(flipped(crashed.journal, crashed.journal.index(b"paid B")))
    crashed.finish(ptc.run("Pay.", keep=True, **crashed.options))
    assert crashed.paid == list("ABCDEFG")


def test_a_damaged_last_newline_loses_nothing(crash):
    crashed = crash(writes=True)
    run, _ = crashed.reopened(flipped(crashed.journal, len(crashed.journal) - 1))
    assert [call.status for call in run.calls] == [*["ok"] * 4, "unknown"]


def test_a_journal_of_the_last_release_is_recovered(crash):
    crashed = crash(writes=True)
    _, (header, *opening), *rest = (json.loads(line)[:-1] for line in crashed.journal.split(b"\n") if line)
    del header["cell"]
    run, warned = crashed.reopened(
        "".join(f"{json.dumps(line)}\n" for line in (header, opening, *rest)).encode()
    )
    assert ([call.status for call in run.calls], warned) == ([*["ok"] * 4, "unknown"], "")


def test_a_journal_with_no_sound_start_is_named(crash):
    crashed = crash(writes=True)
    with pytest.raises(ConfigError):
        crashed.reopened(crashed.journal.replace(b"run_started", b"run_stXrted"))
    with pytest.warns(UserWarning, match="may have made writes.*damaged"):
        assert ptc.history() == []
