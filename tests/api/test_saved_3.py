"""What format 3 saved must open in every later release. The files in saved/3 are never edited."""

import shutil
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.engine.test_conversations import SAID, by_model, paying, said
from tests.support.shop import payer


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("saved") / "3", tmp_path / "saved"))


def test_a_paused_conversation_goes_on_with_only_the_write_that_was_left():
    pay, paid = payer(needs_approval=True)
    done = ptc.load("paused-conversation.json").resume(True, tools=[pay], model=paying("local"))
    assert (done.status, said(done), paid) == ("completed", SAID, ["A"])


def test_the_sample_cassette_plays_its_conversation_without_writing():
    pay, paid = payer(needs_approval=True)
    options = {"route": "hosted", "user": by_model(), "approver": lambda call: True}
    run = ptc.run("Pay.", tools=[pay], cassette="conversation-cassette.json", **options)
    assert (run.status, said(run), paid) == ("completed", SAID, [])


def test_a_run_that_was_handed_over_has_its_earlier_turns():
    run = ptc.load("handed-over.json")
    assert (run.record.stopped_by.tool, said(run)) == ("transfer", ["Hi.", "Yes?", "A person."])
