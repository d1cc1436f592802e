import socket
import subprocess
import sys

import pytest

import ptc_notebook as ptc
from ptc_notebook import __main__ as command
from ptc_notebook import example
from tests.support.server import KEY


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def test_the_example_needs_no_key_and_agrees_with_sql(tmp_path):
    done = subprocess.run([sys.executable, "-m", "ptc_notebook"], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert "scripted model" in done.stdout
    answer = next(line for line in done.stdout.splitlines() if line.startswith("Answer:"))
    short = example.shortfalls(example.open_database())
    assert short
    assert answer.endswith(", ".join(f"**{sku}** by {units}" for sku, units in short) + ".")
    assert "81 calls" in (tmp_path / "here/ptc-run.html").read_text(encoding="utf-8")


def test_a_real_model_without_a_key_gets_one_line(capsys):
    assert command.main(["--model", "gpt-5.6"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "OPENAI_API_KEY" in line


def test_the_flags_reach_a_real_client(server, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.will(f"```js\n{example.PROGRAM}\n```", "Some are short.")
    assert (
        command.main(["--model", "m", "--base-url", server.url, "--api", "chat", "--programs", "text"]) == 0
    )
    assert "m · 2 turns · 81 calls · 240 tokens" in capsys.readouterr().out


def test_a_server_that_is_down_gives_a_failed_run_with_its_view(capsys, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1"
        assert (
            command.main(["--model", "m", "--base-url", address, "--api", "chat", "--programs", "text"]) == 1
        )
    assert "Error (model)" in capsys.readouterr().out
    assert (tmp_path / "here/ptc-run.html").exists()


@pytest.mark.parametrize("arguments", [["--modle", "m"], ["--api", "chat"], ["--lab", "--model", "m"]])
def test_arguments_that_would_be_ignored_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)


def test_lab_copies_the_tutorials_and_opens_the_first(monkeypatch, tmp_path):
    launched = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launched.append)
    assert command.main(["--lab", "--no-browser"]) == 0
    assert launched == [["01-quickstart.ipynb", "--no-browser"]]
    assert (tmp_path / "here/01-quickstart.ipynb").exists()
    assert (tmp_path / "here/data/orders.csv").exists()


@pytest.mark.parametrize("home", ["package/notebooks", "notebooks"], ids=["wheel", "checkout"])
def test_tutorials_come_with_their_data_and_overwrite_nothing(monkeypatch, tmp_path, home):
    for name in ("a.ipynb", "b.ipynb", "data/rows.csv", "conftest.py", ".ipynb_checkpoints/a.ipynb"):
        (tmp_path / home / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / home / name).write_text("ours")
    monkeypatch.setattr(command, "_PACKAGE", tmp_path / "package")
    here = tmp_path / "here"
    (here / "a.ipynb").write_text("theirs")
    assert command.copy_tutorials(here) == (2, 1)
    found = {path.relative_to(here).as_posix(): path.read_text() for path in here.rglob("*.*")}
    assert found == {"a.ipynb": "theirs", "b.ipynb": "ours", "data/rows.csv": "ours"}


def test_a_folder_gives_its_report_with_no_key(tmp_path, capsys):
    cases = [ptc.Case("Which?", "dock"), ptc.Case("And?", "lamp")]
    for answer in ("The hub.", "The dock."):
        ptc.evaluate(cases, model=ptc.ScriptedModel(answer), route="direct", folder="evals")
    assert command.main(["report", "evals", "--html", "out/r.html", "--markdown", "out/r.md"]) == 0
    for text in (capsys.readouterr().out, *(p.read_text("utf-8") for p in (tmp_path / "here/out").iterdir())):
        assert "1 of 2 right (was 0)" in text


@pytest.mark.parametrize("name", ["nowhere", ".", "run.json"])
def test_what_is_not_a_study_gets_one_line(name, capsys):
    ptc.execute("text(1)").save("run.json")
    assert command.main(["report", name]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
