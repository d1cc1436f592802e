import shutil
import subprocess

import pytest

import ptc_notebook as ptc
from ptc_notebook.store import files
from ptc_notebook.studies.storage.base import Accepted
from ptc_notebook.studies.storage.folder import FolderStorage
from tests.studies.storage.warehouse import CASES, SHELVES, options


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore:The effect")
@pytest.mark.parametrize("marked", [False, True])
def test_what_the_last_release_kept_is_not_paid_for_again(server, released, marked):
    twins = ptc.compare(
        CASES[:1], arms={"one": {}, "twin": {}}, **options(server, marked, settings={"top_p": 1}, **released)
    )
    assert twins.run(1, "one").id != twins.run(1, "twin").id and server.requests == []
    report = ptc.evaluate(CASES, **options(server, marked, instructions="Count with care.", **released))
    assert (report.version, report.score, list(report.versions)) == (2, 1, [1, 2])
    assert len(server.requests) == 2 and "cable" in str(server.requests[0])  # The trial that met a 402.
    assert ptc.load(report.address).to_dataframe().equals(report.to_dataframe())


def test_a_version_of_the_last_release_sends_what_it_sent(server, released):
    given = options(server)
    report = ptc.evaluate(CASES[:2], instructions="Count with care.", **given, **released)
    evaluated = report.run(1, "v1").record.setup
    edited = given["tools"][0].with_options(description="Edited since.", allowed_callers=["programmatic"])
    setup = ptc.run(
        CASES[0].prompt, version=report.versions[1], tools=[edited], model=given["model"]
    ).record.setup
    assert setup.options == evaluated.options
    assert [(t.description, t.parameters, t.strict, t.allowed_callers) for t in setup.tools] == [
        (t.description, t.parameters, t.strict, t.allowed_callers) for t in evaluated.tools
    ]


def test_an_old_folder_opens_as_it_is(old_folder):
    before = contents(old_folder)
    report = ptc.load(old_folder)
    assert (report.version, report.complete, report.run(1).answer) == (2, False, "There are 4.")
    assert repr(ptc.load(report.address)) == repr(report) and contents(old_folder) == before


def convert(folder):
    FolderStorage(folder, "default").accept(Accepted("any", {}))


def test_a_conversion_that_is_cut_short_ends_in_the_same_files(old_folder, tmp_path, monkeypatch):
    whole, write = shutil.copytree(old_folder, tmp_path / "whole"), files.write_atomically
    convert(whole)

    def fill_the_disk(path, data):
        if path.name.startswith("case002"):
            raise OSError(28, "No space left on device")
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(ptc.ConfigError):
        patch.setattr(files, "write_atomically", fill_the_disk)
        convert(old_folder)
    convert(old_folder)
    assert contents(old_folder) == contents(whole)


def test_two_branches_that_convert_a_folder_and_each_try_an_edit_merge_cleanly(
    server, old_folder, monkeypatch
):
    def git(*words):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *who, *words], cwd=old_folder.parent, check=True, capture_output=True)

    def evaluate(instructions, **more):
        return ptc.evaluate(CASES, **options(server, instructions=instructions, folder=old_folder, **more))

    git("init", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "Evaluate")
    monkeypatch.setitem(SHELVES, "dock", 5)
    reports = {}
    for branch in "terse", "polite":
        git("switch", "-c", branch, "main")
        reports[branch] = report = evaluate(f"Be {branch}.")
        assert (report.version, report.run(1, "v2").answer) == (3, "There are 5.")
        git("add", "-A")
        git("commit", "-m", branch)
    git("merge", "--no-edit", "terse")
    server.requests.clear()
    for number, (branch, report) in enumerate(reports.items(), 3):
        opened = ptc.load(report.address)
        assert (opened.version, opened.run(1).id) == (number, report.run(1).id)
        assert opened.run(1, "v2").id == report.run(1, "v2").id
        again = evaluate(f"Be {branch}.", against=2)
        assert again.complete and again.versions[number].id == report.versions[3].id
    assert server.requests == [] and evaluate("Be brief.").version == 5
