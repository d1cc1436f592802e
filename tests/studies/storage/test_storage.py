import errno
import shutil
import sqlite3

import pytest

import ptc_notebook as ptc
from ptc_notebook.store import files, kept
from ptc_notebook.studies.storage.opening import load_study
from ptc_notebook.studies.trials.trial import TrialKey
from tests.studies.storage.warehouse import CASES, SHELVES, get_units, options
from tests.support.errors import refused


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_stale_trial_is_superseded_and_its_report_still_opens(server, where, monkeypatch):
    first = ptc.evaluate(CASES, **options(server, **where))
    monkeypatch.setitem(SHELVES, "dock", 5)
    second = ptc.evaluate(CASES, **options(server, **where))
    storage, saved = load_study(first.address)
    key = TrialKey(saved.design.arms[0].key, saved.design.case_keys[0], 0)
    assert [trial.id for trial in storage.history([key])[key]] == [first.run(1).id, second.run(1).id]
    assert saved.trial_ids[0] == first.run(1).id and second.address != first.address
    assert ptc.evaluate(CASES, **options(server, **where)).address == second.address


def test_a_folder_only_gains_files_and_an_unchanged_evaluation_adds_none(server, tmp_path, monkeypatch):
    def edited(sku: str) -> int:
        """Units on the shelves."""
        return SHELVES[sku] + 0

    def evaluate(name="default", **more):
        cases = [*CASES, ptc.Case("How many of lamp? Say.", lambda run: "7" in run.answer)]
        return ptc.evaluate(cases, name, **options(server, folder=tmp_path) | more)

    steps = [
        {},
        {"instructions": "Count."},
        {"tools": [ptc.tool(edited, name="get_units")]},
        {"name": "Ünits/2"},
    ]
    for step in steps:
        before = contents(tmp_path)
        evaluate(**step)
        after = contents(tmp_path)
        assert before.items() < after.items()
        assert evaluate(**step).paid.requests == 0 and contents(tmp_path) == after
    evaluate(**steps[2])
    assert contents(tmp_path) == after


def test_a_read_only_folder_is_evaluated_until_a_trial_must_run(server, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EROFS, "Read-only file system")

    for instructions in "Count.", "Count with care.":
        ptc.evaluate(CASES, **options(server, instructions=instructions, folder=tmp_path))
    monkeypatch.setattr(files, "write_atomically", refuse)  # File modes do not bind a test that runs as root.
    server.requests.clear()
    report = ptc.evaluate(CASES[:2], **options(server, instructions="Count.", folder=tmp_path))
    assert (report.version, report.score, load_study(report.address)[1].design.version) == (1, 1, 1)
    with refused("unwritable-folder"):
        ptc.evaluate(CASES, **options(server, instructions="Guess.", folder=tmp_path))
    assert server.requests == []


def test_tool_definitions_are_kept_once_and_a_trial_opens_whole(server, tmp_path, ptc_home):
    tool = ptc.tool(get_units, description="A long description.")
    for instructions in "Count.", "Count with care.":
        given = options(server, instructions=instructions) | {"tools": [tool]}
        ptc.evaluate(CASES, folder=tmp_path / "evals", **given)
        report = ptc.evaluate(CASES, **given)
    assert sum(data.count(b"A long description.") for data in contents(tmp_path).values()) == 1
    connection = sqlite3.connect(ptc_home / "store.sqlite3")
    assert connection.execute("SELECT count(*) FROM tool_sets").fetchone() == (1,)
    assert not connection.execute("SELECT 1 FROM records WHERE instr(events, 'A long')").fetchall()
    connection.close()
    file = next(tmp_path.glob("evals/trials/*"))
    assert ptc.load(file).record.setup.tools == kept.read(report.run(1).id).record.setup.tools == (tool.spec,)
    with refused("trial-outside-folder"):
        ptc.load(shutil.copy(file, tmp_path))


def test_the_accepted_version_is_read_back_and_outlasts_a_full_store(server, where, monkeypatch):
    first = ptc.evaluate(CASES, **options(server, **where))
    first.accept()
    monkeypatch.setenv("PTC_KEEP_MB", "0.001")
    for instructions in "One.", "Two.", "Three.":
        report = ptc.evaluate(CASES, **options(server, instructions=instructions, **where))
        assert report.paid.requests == 6
    accepted = load_study(report.address)[0].accepted()
    assert accepted.version_id == first.versions[1].id
    assert [(case.right, case.trials) for case in accepted.cases.values()] == [(1, 1)] * 3


def test_erasing_a_trial_erases_the_reports_that_could_quote_it(server):
    report = ptc.evaluate(CASES, **options(server))
    kept.forget(report.run(1).id)
    with refused("not-kept"):
        load_study(report.address)


@pytest.mark.parametrize("kind", ["tools", "cases", "versions", "studies", "accepted"])
def test_a_damaged_file_of_a_folder_is_named(server, tmp_path, kind):
    ptc.evaluate(CASES, **options(server, folder=tmp_path)).accept()
    file = max((tmp_path / kind).rglob("*.json"))
    file.write_bytes(file.read_bytes()[:40])
    with refused("damaged-study", file.name):
        ptc.load(tmp_path)
