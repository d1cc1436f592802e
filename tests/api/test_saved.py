"""Files that a release saved must open in every later one. Those in saved/ are never edited."""

import codecs
import dataclasses
import json
import re
import shutil
import typing
from pathlib import Path

import pytest

import ptc_notebook as ptc
from ptc_notebook.record import events
from ptc_notebook.record.setup import Setup
from tests.api.refunds import MODEL, TOOLS
from tests.support.errors import refused
from tests.support.server import KEY, message

HERE = Path(__file__).parent
REFUNDED = [("note", "ok"), ("refund", "ok"), ("note", "ok")]
WAITING = [("note", "ok"), ("refund", "pending")]
# File: status, route, the end of the output, and the calls.
SAMPLES = {
    "cassette": ("completed", "local", '"refund":"refunded"}', REFUNDED),
    "completed-hosted": ("completed", "hosted", '"refund":"refunded"}', REFUNDED),
    "completed-local": ("completed", "local", '"refund":"refunded"}', REFUNDED),
    "direct": ("completed", "direct", "", [("note", "ok")]),
    "failed": ("failed", "local", "before", [("note", "ok")]),
    "imported": ("completed", "hosted", "refunded", [("refund", "ok")]),
    "paused-hosted": ("paused", "hosted", "", WAITING),
    "paused-local": ("paused", "local", "", WAITING),
    "replay": ("completed", "local", "null", [("note", "ok")]),
}


@pytest.fixture(autouse=True)
def among_copies_of_version_1(tmp_path, monkeypatch):
    """Resuming marks a file, so the samples are used as copies."""
    monkeypatch.chdir(shutil.copytree(HERE / "saved" / "1", tmp_path / "saved"))


def ledger():
    return Path("ledger.txt").read_text().splitlines() if Path("ledger.txt").exists() else []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_opens_and_shows(name):
    status, route, output, calls = SAMPLES[name]
    run = ptc.load(f"{name}.json")
    assert (run.status, run.route, [(call.tool, call.status) for call in run.calls]) == (status, route, calls)
    assert run.output.endswith(output)
    assert calls[0][0] in run.to_html()
    assert ledger() == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_loses_nothing_when_saved_again(name):
    ptc.load(f"{name}.json").save("again.json")
    before, after = (json.loads(Path(file).read_bytes()) for file in (f"{name}.json", "again.json"))
    assert (before.pop("format_version"), after["format_version"]) == (1, 3)
    assert before["events"][0]["setup"].pop("played") == ptc.load("again.json").record.setup.played
    assert within(after, before) == before
    assert ptc.load("again.json").id == ptc.load(f"{name}.json").id


def within(new, old):
    """Return `new` without the fields that `old` lacks."""
    if isinstance(old, dict):
        return {key: within(new[key], value) for key, value in old.items()}
    return [within(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_a_sample_replays_with_its_clock_and_random_numbers():
    assert ptc.load("completed-local.json").replay().output == (
        '{"ticket":"1798266267874-0.15124652882175205","refund":"refunded"}'
    )


@pytest.mark.parametrize("route", ["local", "hosted"])
def test_a_paused_sample_resumes_with_only_the_writes_that_were_left(route):
    paused = ptc.load(f"paused-{route}.json")
    ticket = paused.calls[0].arguments["ticket"]
    done = paused.resume(True, tools=TOOLS, model=MODEL)
    assert json.loads(done.answer) == {"ticket": ticket, "refund": "refunded"}
    assert ledger() == [f"refund {ticket}", f"note {ticket} closed"]


def test_the_sample_cassette_plays_without_writing():
    run = ptc.run("Refund.", tools=TOOLS, approver=lambda call: True, cassette="cassette.json")
    assert (run.status, run.answer, ledger()) == ("completed", ptc.load("cassette.json").answer, [])


def test_the_sample_study_opens():
    trials = ptc.load("study").to_dataframe()
    assert dict(zip(trials["arm"], trials["correct"], strict=True)) == {"direct": True, "local": False}


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: json.dumps(json.loads(data), indent=2, sort_keys=True).encode(),
    ],
    ids=["crlf", "byte-order mark", "formatted"],
)
def test_a_file_that_an_editor_saved_again_is_the_same_run(resave):
    Path("edited.json").write_bytes(resave(Path("completed-local.json").read_bytes()))
    assert ptc.load("edited.json").record.events == ptc.load("completed-local.json").record.events


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda data: data[: len(data) // 2], "damaged-file"),
        (lambda data: b"", "damaged-file"),
        (lambda data: data.decode().encode("utf-16"), "damaged-file"),
        (lambda data: data.replace(b'"format_version":1', b'"format_version":99'), "newer-format"),
        (lambda data: b'{"cells": []}', "not-a-saved-run"),
        (lambda data: b"[1]", "not-a-saved-run"),
        (lambda data: data.replace(b'"call_held"', b'"call_hold"'), "damaged-file"),
        (lambda data: data[: data.rindex(b",\n")] + b"]}", "damaged-file"),
        (lambda data: data.replace(b'"history":[]', b'"history":[7]'), "damaged-file"),
    ],
)
def test_a_bad_file_is_refused_by_name(spoil, code):
    Path("bad.json").write_bytes(spoil(Path("completed-local.json").read_bytes()))
    with refused(code, "bad.json"):
        ptc.load("bad.json")


def test_a_file_holds_no_key_header_or_address(server):
    server.will([message("Done.")])
    model = ptc.OpenAIModel("gpt-5.6", base_url=server.url, api_key=KEY)
    run = ptc.run("Refund.", tools=TOOLS, model=model, settings={"extra_headers": {"X-Team": "hidden-team"}})
    run.save("run.json")
    saved = Path("run.json").read_text("utf-8")
    assert "Done." in saved
    assert [secret for secret in (KEY, "hidden-team", server.url) if secret in saved] == []


def test_the_manual_names_every_saved_field():
    page = (HERE.parents[1] / "docs" / "saved-format.md").read_text("utf-8")
    saved = [
        Setup,
        *(kind for kind in typing.get_args(events.Event) if kind not in (events.Delta, events.Silence)),
    ]
    names = {field.name for kind in saved for field in dataclasses.fields(kind)}
    assert names - set(re.findall(r"`(\w+)`", page)) == set()
