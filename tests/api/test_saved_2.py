"""What format 2 saved must open in every later release. The files in saved/2 are never edited."""

import shutil
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.api import rankings
from tests.api.refunds import MODEL, TOOLS
from tests.support.errors import refused


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("saved") / "2", tmp_path / "saved"))


def ledger():
    return [line.split()[0] for line in Path("ledger.txt").read_text().splitlines()]


def test_a_paused_sample_resumes_with_only_the_writes_that_were_left():
    paused = ptc.load("paused.json")
    done = paused.resume(True, tools=TOOLS, model=MODEL)
    assert (done.status, done.parent_id, ledger()) == ("completed", paused.id, ["refund", "note"])


def test_the_sample_cassette_plays_without_writing():
    run = ptc.run("Refund.", tools=TOOLS, approver=lambda call: True, cassette="cassette.json")
    assert (run.answer, Path("ledger.txt").exists()) == (ptc.load("cassette.json").answer, False)


def test_a_sample_replay_still_has_the_calls_that_it_left_unused():
    arguments = ptc.load("cassette.json").calls[1].arguments
    assert ptc.load("replay.json").replay(f"text(await tools.refund({arguments}))").output == "refunded"


def test_the_sample_evaluation_opens():
    report = ptc.load("evaluation")
    assert (report.version, report.score, len(report.fixed)) == (2, 1, 1)


def test_the_sample_store_lists_its_runs_and_keeps_its_claims(monkeypatch):
    monkeypatch.setenv("PTC_HOME", "home")
    (interrupted,) = ptc.history(everywhere=True)
    paused = ptc.load(interrupted.parent_id)
    assert (interrupted.status, [call.tool for call in interrupted.record.in_doubt]) == (
        "interrupted",
        ["refund"],
    )
    with refused("already-resumed", interrupted.id):
        paused.resume(True, tools=TOOLS, model=MODEL)
    done = interrupted.resume(False, tools=TOOLS, model=MODEL)
    assert (done.status, ledger()) == ("completed", ["note"])


def test_a_run_from_when_keys_were_sorted_replays_and_plays_as_it_ran():
    then = '{"dock":4,"lamp":9}\ndock'
    assert ptc.load("ranking.json").replay().output == then
    assert ptc.run("Best?", tools=rankings.TOOLS, cassette="ranking.json").answer == then
    assert ptc.run("Best?", tools=rankings.TOOLS, model=rankings.MODEL).answer == '{"lamp":9,"dock":4}\nlamp'


def test_a_continued_sample_has_its_earlier_turns():
    said = [message["content"] for message in ptc.load("ranking-continued.json").messages]
    assert said == ["Best?", ptc.load("ranking.json").answer, "Thanks.", "Welcome."]
