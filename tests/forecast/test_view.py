import html
import json
import re

import ptc_notebook as ptc
from ptc_notebook import __main__ as command
from tests.forecast.logs import Talk, fan_out, ids, log_of
from tests.support.server import message


def saved_log(path):
    log, planted = log_of(fan_out, 3)
    path.write_text(json.dumps([entry | {"model": "test-model"} for entry in log]), "utf-8")
    return planted


def test_the_command_prints_the_forecast_and_writes_its_page(tmp_path, capsys):
    planted = saved_log(tmp_path / "log.json")
    assert command.main(["forecast", str(tmp_path / "log.json"), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert f"up to {planted} requests" in capsys.readouterr().out
    assert f"up to {planted} requests" in page and "<script" not in page
    assert command.main(["forecast", str(tmp_path / "absent.json")]) == 2


def test_the_cell_in_the_view_runs_a_study_later(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.fallback = lambda body: message("VERDICT: PASS")
    saved_log(path := tmp_path / "it's a `log`.json")
    views = [ptc.forecast(logs)._repr_html_() for logs in (path, json.loads(path.read_text("utf-8")))]
    for view in views:
        cell = html.unescape(re.sub(r"<[^>]+>", "", view.partition('class="ptc-study-cell">')[2])).strip()
        first, _, last = cell.rpartition("\n")
        exec(first, names := {})
        report = eval(last, names)
        assert [report.run(3, arm).status for arm in ("direct", "local")] == ["completed"] * 2
    assert any("run_program" in json.dumps(request) for request in server.requests)


def test_text_from_the_log_stays_text_and_a_large_log_has_a_small_view():
    tag = "<img src=x onerror=alert(1)>"

    def write(chance):
        (key,), tool = ids(chance, "K", 1), chance.randrange(40)
        talk = Talk("Go.").call(f"find_{tool}", {tag: key, "text": tag * 3000}, note=tag)
        return talk.call(f"get_{tool}", tag, **{tag: key}), 1

    view = ptc.forecast(log_of(write, 100)[0])._repr_html_()
    assert "<img" not in view and "&lt;img" in view and len(view) < 400_000
