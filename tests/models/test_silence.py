"""A server that accepts a request and then says nothing."""

import asyncio

import pytest

import ptc_notebook as ptc
from ptc_notebook.models import asking, silence
from ptc_notebook.record.recorder import Watcher
from tests.support.server import HANG, Raw

DELTA = {"type": "response.output_text.delta", "delta": "There are"}


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(silence, "FIRST_NOTICE", 0.1)
    monkeypatch.setattr(silence, "NOTICE_EVERY", 0.05)
    monkeypatch.setattr(silence, "_logged_at", -float("inf"))


def notices_of(model):
    notices = []
    request = ptc.Model.Request(items=[{"role": "user", "content": "Hi."}], record=None)
    model.check()
    response = asyncio.run(asking.ask(model, request, on_silence=lambda *notice: notices.append(notice)))
    return response, notices


@pytest.mark.parametrize(("reply", "where"), [(HANG, "since the request"), (Raw([DELTA, HANG]), "middle")])
def test_the_notice_says_how_long_and_what_to_do(server, reply, where):
    server.will(reply)
    response, notices = notices_of(server.model(timeout=2, max_retries=0))
    seconds, message = notices[-1]
    assert (response.error.transient, seconds > notices[0][0] >= 0.1) == (True, True)
    assert all(part in message for part in ("127.0.0.1", "silent for", where, "interrupt", "timeout="))


def test_a_slow_model_finishes_and_the_notice_is_taken_back():
    class Slow(ptc.Model):
        async def respond(self, request):
            await asyncio.sleep(0.3)
            request.show("22.")
            return "22."

    response, notices = notices_of(Slow())
    assert (response.text, notices[0][0] > 0, notices[-1]) == ("22.", True, (0, ""))


def test_a_long_silence_is_never_waited_for_twice(server, monkeypatch):
    monkeypatch.setattr(asking, "_LONGEST_SILENCE_RETRIED", 0.1)
    server.fallback = HANG
    response, _ = notices_of(server.model(timeout=0.3))
    assert (response.retries, "did not answer" in response.error.message) == (0, True)


def test_a_live_view_finds_the_notice_on_the_record_and_nothing_of_it_is_kept(caplog):
    class View(Watcher):
        def watch(self, record):
            self.record = record

    class Slow(ptc.Model):
        async def respond(self, request):
            await asyncio.sleep(0.3)
            return view.record.silence.message

    view = View()
    run = ptc.run("Hi.", model=Slow(), route="direct", tools=[], on_event=view)
    assert ("Slow has been silent" in run.answer, run.record.silence, caplog.records) == (True, None, [])
    assert "silence" not in [event.kind for event in run.record.events]


def test_a_plain_script_gets_one_line_for_each_try(server, caplog):
    server.fallback = HANG
    ptc.run("Hi.", model=server.model(timeout=1, max_retries=0), route="direct", tools=[]).resume()
    assert ["has been silent" in record.message for record in caplog.records] == [True, True]
