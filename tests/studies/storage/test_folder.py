import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import ptc_notebook as ptc
from benchmarks.tasks import services
from benchmarks.tasks.__main__ import options_for
from tests.studies.shop import asked, cases, first_requests, get_stock, prompt, serve, study
from tests.support.errors import refused
from tests.support.server import KEY, error

ROOT = Path(__file__).parents[3]
STUDY = """
import sys
import ptc_notebook as ptc
from tests.studies.shop import cases, get_stock

model = ptc.OpenAIModel("test-model", base_url=sys.argv[1])
ptc.compare(cases(3), tools=[get_stock], model=model, folder=sys.argv[2])
"""


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*.json")}


def test_a_study_killed_midway_makes_only_the_missing_requests(server, tmp_path):
    usual, reached, killed = serve(server), threading.Event(), threading.Event()

    def hang_in_the_fourth_trial(body):
        if asked(body) == (2, "direct"):
            reached.set()
            killed.wait(120)
        return usual(body)

    server.fallback = hang_in_the_fourth_trial
    with subprocess.Popen([sys.executable, "-c", STUDY, server.url, tmp_path], cwd=ROOT) as process:
        assert reached.wait(120)
        process.kill()
    killed.set()
    assert not ptc.load(tmp_path).complete
    server.requests.clear()
    report = study(server, 3, folder=tmp_path)
    assert first_requests(server) == [(2, "direct"), (3, "direct"), (3, "local")]
    assert len(server.requests) == 6
    assert repr(report) == repr(study(server, 3))


def test_a_finished_folder_reopens_elsewhere_with_no_key_no_server_and_no_tools(server, tmp_path):
    serve(server, wrong={2})
    given = [
        *cases(2, faults=ptc.Fault("get_stock", arguments={"item": 2})),
        ptc.Case(prompt(3), lambda run: True),
    ]
    headers = {"extra_headers": {"x-secret": "hunter2"}}
    first = study(server, given, folder=tmp_path / "a", measure="latency", settings=headers)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    before, requests = contents(moved), len(server.requests)
    again = ptc.compare(given, tools=[get_stock], model="test-model", folder=moved, measure="latency")
    for report in (again, ptc.load(moved)):
        assert repr(report) == repr(first)
        assert report.to_dataframe().equals(first.to_dataframe())
    assert (contents(moved), len(server.requests)) == (before, requests)
    for secret in (KEY, "hunter2", server.url, str(tmp_path)):
        assert not any(secret.encode() in data for data, _ in before.values())


def retyped(item: str) -> dict:
    """Units on hand."""


@pytest.mark.parametrize(
    ("given", "options", "new_trials"),
    [
        (2, {}, [(2, "local"), (2, "direct")]),
        (1, {"repeats": 2}, [(1, "local"), (1, "direct")]),
        (1, {"arms": {"direct": {}, "local": {}, "terse": {"instructions": "Be terse."}}}, [(1, "local")]),
        (1, {"arms": {"direct": {}, "local": {}, "again": "local"}}, [(1, "local")]),
        (1, {"arms": ["local", "direct"]}, []),
        (1, {"arms": {"programs": "local"}}, []),
        ([ptc.Case(prompt(1), expect="7", evidence="item")], {}, []),
        (cases(1, faults={"get_stock": "error"}), {}, [(1, "direct"), (1, "local")]),
        (1, {"limits": ptc.Limits(max_turns=3)}, [(1, "direct"), (1, "local")]),
        (
            1,
            {"tools": [ptc.tool(retyped, name="get_stock", allowed_callers=["programmatic"])]},
            [(1, "direct"), (1, "local")],
        ),
    ],
)
def test_a_folder_grows_by_only_what_is_missing(server, tmp_path, given, options, new_trials):
    serve(server)
    first = study(server, 1, folder=tmp_path)
    before = contents(tmp_path / "trials")
    server.requests.clear()
    grown = study(server, given, folder=tmp_path, **options)
    assert first_requests(server) == new_trials and grown.paid.requests == len(server.requests)
    assert before.items() <= contents(tmp_path / "trials").items()
    assert repr(ptc.load(tmp_path)) == repr(grown)
    assert repr(study(server, 1, folder=tmp_path)) == repr(first) and first_requests(server) == new_trials


def test_labels_criteria_and_the_wording_of_the_package_are_not_the_set_up(server, tmp_path, monkeypatch):
    serve(server)
    study(server, 1, folder=tmp_path)
    monkeypatch.setattr("ptc_notebook.engine.prompts.CODE_PARAMETER", "Reworded in a later release.")
    report = study(server, cases(1, name="first", group="small"), folder=tmp_path, margin=0.2)
    assert len(server.requests) == 4
    assert report.run("first", "local").answer == "There are 1001."
    assert "changed after the trials began" in repr(report)


def test_a_function_grades_again_in_every_call_and_its_last_grade_opens_with_the_folder(server, tmp_path):
    def has(word):
        return lambda run: word in run.answer

    def broken(run):
        raise KeyError("units")

    def correct(grader):
        column = study(server, [ptc.Case(prompt(1), grader)], folder=tmp_path).to_dataframe().correct
        assert ptc.load(tmp_path).to_dataframe().correct.equals(column)
        return column

    serve(server)
    assert correct(broken).isna().all()
    assert correct(has("1001")).all()
    assert not correct(has("lamp")).any()
    assert len(server.requests) == 4


def test_a_wrong_key_does_not_use_up_the_folder(server, tmp_path):
    server.fallback = error(401, "Incorrect API key")
    assert not study(server, 2, folder=tmp_path).complete
    serve(server)
    assert study(server, 1, folder=tmp_path).to_dataframe().correct.tolist() == [True, True]


def test_a_failed_trial_among_others_is_kept(server, tmp_path):
    serve(server)
    server.will(error(400))
    for _ in range(2):
        assert study(server, 1, folder=tmp_path).to_dataframe().status.tolist() == ["failed", "completed"]


def test_a_damaged_trial_is_named_and_runs_again_once_deleted(server, tmp_path):
    serve(server)
    study(server, 1, folder=tmp_path)
    file = next(file for file in tmp_path.glob("trials/*") if ptc.load(file).route == "local")
    assert ptc.load(file).output == "1001"
    file.write_bytes(file.read_bytes()[:200])
    with refused("damaged-study", file.name, "runs that trial again"):
        study(server, 1, folder=tmp_path)
    file.unlink()
    assert study(server, 1, folder=tmp_path).complete and len(server.requests) == 6


@pytest.mark.parametrize(
    ("document", "code"),
    [
        ({"my": "own"}, "not-a-study"),
        ({"format": "ptc_notebook.study", "format_version": 4}, "newer-format"),
        ({"format": "ptc_notebook.study", "format_version": 1}, "damaged-study"),
    ],
)
def test_a_study_file_that_cannot_be_read_is_left_alone(server, tmp_path, document, code):
    (tmp_path / "study.json").write_text(json.dumps(document))
    for attempt in (lambda: ptc.load(tmp_path), lambda: study(server, 1, folder=tmp_path)):
        with refused(code, "study.json"):
            attempt()
    assert json.loads((tmp_path / "study.json").read_text()) == document


def test_a_folder_that_cannot_be_written_is_refused_before_any_request(server, tmp_path):
    (tmp_path / "file").touch()
    with refused("unwritable-folder"):
        study(server, 1, folder=tmp_path / "file")
    assert server.requests == []


def test_a_new_folder_can_be_run_afresh_and_opened(server, tmp_path):
    serve(server)
    for _ in range(2):
        report = study(server, 2, folder=tmp_path, reuse="none")
    assert len(server.requests) == 16 and repr(ptc.load(tmp_path)) == repr(report)


def test_a_trial_from_another_branch_is_named(server, tmp_path):
    serve(server)
    study(server, 2, folder=tmp_path)
    one, another, *_ = tmp_path.glob("trials/*")
    another.replace(one)
    with refused("foreign-trial", one.name):
        ptc.load(tmp_path)


@pytest.fixture
def services_study(tmp_path):
    """A real study that the first release saved, with the set-up that made it."""
    shutil.copytree(ROOT / "notebooks/data/services-study", tmp_path, dirs_exist_ok=True)
    given = [ptc.Case(task.question, expect=task.is_answered, group=task.kind) for task in services.TASKS]

    def compare(server, more=(), **options):
        model = server.model("SmolLM3-3B", api="chat", programs="text")
        return ptc.compare([*more, *given], folder=tmp_path, **options_for(model, services) | options)

    return compare


def test_a_released_folder_is_extended_in_place(server, tmp_path, services_study):
    before = contents(tmp_path)
    assert services_study(server).score == pytest.approx(8 / 12)
    assert (contents(tmp_path), server.requests) == (before, [])
    server.fallback = "Four."
    grown = services_study(server, [ptc.Case("What is 2 + 2?", "four")])
    assert len(server.requests) == 2 and repr(ptc.load(tmp_path)) == repr(grown)
    converted = contents(tmp_path)
    assert before.keys() < converted.keys() and len(list(tmp_path.glob("trials/*"))) == 26
    assert services_study(server, [ptc.Case("What is 2 + 2?", "four")]).paid.requests == 0
    assert contents(tmp_path) == converted


def test_a_released_trial_that_a_429_failed_runs_again(server, tmp_path, services_study):
    file = tmp_path / "trials/case001-arm2-repeat1.json"
    document = json.loads(file.read_text())
    failure = {"kind": "model", "message": "localhost:8080 answered 429: Slow down.", "line": None}
    document["events"][-1] |= {"status": "failed", "answer": None, "error": failure}
    file.write_text(json.dumps(document))
    assert not ptc.load(tmp_path).complete
    server.fallback = "9"
    assert services_study(server).complete and len(server.requests) == 1
