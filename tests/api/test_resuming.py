import copy
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from IPython.lib.pretty import pretty

import ptc_notebook as ptc
from ptc_notebook.api import launch
from tests.support.errors import refused
from tests.support.server import KEY, call, message, program, program_output, run_program
from tests.support.shop import payer, stock

PAY = "text(await tools.pay({order: 'A'}))"


@pytest.mark.parametrize("route", ["local", "hosted"])
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_paused_run_resumes_in_a_new_process_with_each_side_effect_once(tmp_path, route, decision):
    def script(*arguments):
        command = [sys.executable, Path(__file__).with_name("refunds.py"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert script("start", route).returncode == 0
    answer = json.loads(script("finish", decision).stdout)
    assert "already been resumed" in script("finish", "approve").stderr
    ticket, approved = answer["ticket"], decision == "approve"
    assert (answer["refund"] == "refunded") == approved
    assert (tmp_path / "ledger.txt").read_text().splitlines() == [
        f"note {ticket}",
        *([f"refund {ticket}"] if approved else []),
        f"note {ticket} closed",
    ]


@pytest.fixture
def saved(tmp_path):
    pay, paid = payer(needs_approval=True)
    paused = ptc.execute(PAY, tools=[pay, stock])
    paused.save(tmp_path / "run.json")
    return paused, ptc.load(tmp_path / "run.json"), [pay, stock], paid


@pytest.mark.parametrize("first", [0, 1])
def test_only_one_copy_can_be_resumed(saved, tmp_path, first):
    *copies, tools, paid = saved
    copies[first].resume(True, tools=tools)
    other = copies[1 - first]
    other.save(tmp_path / "run.json")
    for again in (*copies, ptc.load(tmp_path / "run.json")):
        with refused("already-resumed"):
            again.resume(True, tools=tools)
    assert paid == ["A"]


def test_of_copies_that_race_one_wins(saved, tmp_path):
    *_, tools, paid = saved
    copies = [ptc.load(tmp_path / "run.json") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(run.resume, True, tools=tools) for run in copies]
    assert (sum(attempt.exception() is None for attempt in attempts), paid) == (1, ["A"])


def test_saving_the_finished_run_over_the_file_does_not_free_a_copy(saved, tmp_path):
    paused, loaded, tools, paid = saved
    paused.resume(True).save(tmp_path / "run.json")
    with refused("already-resumed"):
        loaded.resume(True, tools=tools)
    assert paid == ["A"]


def test_a_missing_or_changed_tool_is_named_and_the_run_is_not_used_up(saved):
    _, loaded, (pay, _), paid = saved

    def other(order: int) -> str: ...

    with refused("tools-changed", "pay is missing"):
        loaded.resume(True, tools=[stock])
    with refused("tools-changed", "pay has changed its schema"):
        loaded.resume(True, tools=[ptc.tool(other, name="pay", **pay.options), stock])
    assert (loaded.resume(True, tools=[pay, stock]).output, paid) == ("paid A", ["A"])


def test_a_hosted_run_resumes_from_its_file_with_every_item_and_no_secret(server, tmp_path):
    pay, paid = payer(needs_approval=True)
    asked = [program(PAY), call("pay", {"order": "A"}, program="call_p")]
    server.will(asked, [program_output("paid A"), message("Paid.")])
    settings = {"extra_headers": {"x-secret": "hunter2"}}
    ptc.run("Pay.", tools=[pay], model=server.model(), route="hosted", settings=settings).save(
        tmp_path / "run.json"
    )
    assert not any(secret in (tmp_path / "run.json").read_text() for secret in (KEY, "hunter2", server.url))
    with refused("model-not-saved"):
        ptc.load(tmp_path / "run.json").resume(True, tools=[pay])
    done = ptc.load(tmp_path / "run.json").resume(True, tools=[pay], model=server.model())
    assert (done.answer, paid, server.requests[1]["input"][1:3]) == ("Paid.", ["A"], asked)


def test_a_finished_run_cannot_be_resumed():
    with refused("not-resumable", "after="):
        ptc.execute("text(1)").resume(True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_in_memory_cannot_be_resumed_too(duplicate):
    pay, paid = payer(needs_approval=True)
    paused = ptc.execute(PAY, tools=[pay])
    duplicate(paused).resume(True)
    with refused("already-resumed"):
        paused.resume(True)
    assert paid == ["A"]


@pytest.mark.parametrize("method", ["save", "to_html"])
def test_a_path_that_cannot_be_written_is_named(tmp_path, method):
    write = getattr(ptc.execute("text(1)"), method)
    with refused("cannot-write"):
        write(tmp_path)
    with refused("bad-path"):
        write(True)


def test_a_run_goes_on_without_a_tool_that_it_does_not_need(server):
    pay, paid = payer(needs_approval=True)
    server.will(call("pay", {"order": "A"}), "Paid.")
    paused = ptc.run("Pay.", tools=[pay, stock], model=server.model(), route="direct")
    with pytest.warns(UserWarning, match="without stock"):
        done = paused.resume(True, tools=[pay])
    assert (done.answer, paid, [tool["name"] for tool in server.requests[-1]["tools"]]) == (
        "Paid.",
        ["A"],
        ["pay"],
    )


def test_a_tool_that_the_paused_program_has_yet_to_call_is_needed():
    pay, _ = payer(needs_approval=True)
    paused = ptc.execute(f"{PAY}; await tools.stock({{sku: 'dock'}})", tools=[pay, stock])
    with refused("tools-changed", "stock is missing"):
        paused.resume(True, tools=[pay])


def test_a_page_that_is_written_shows_as_one_line_and_is_still_its_text(tmp_path):
    page = ptc.execute("text(1)").to_html(tmp_path / "run.html")
    assert (pretty(page), page) == (f"Wrote {tmp_path / 'run.html'}", (tmp_path / "run.html").read_text())


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"extra_body": {"api_key": "k3y-0f-the-gateway", "top_k": 3}},
        {"extra_headers": {"x-team": "stock-room"}},
    ],
)
def test_a_loaded_run_sends_the_settings_that_were_not_saved_or_nothing(
    server, tmp_path, settings, is_restarted
):
    server.will(run_program(PAY), "Paid.")
    (pay, paid), path = payer(needs_approval=True), tmp_path / "paused.json"
    needs = {"tools": [pay], "model": server.model()}
    ptc.run("Pay.", settings=settings, **needs).save(path)
    if is_restarted:
        launch.sent_settings.clear()
        with refused("settings-not-saved", *settings, "settings="):
            ptc.load(path).resume(True, **needs)
        with refused("settings-changed", "temperature"):
            ptc.load(path).resume(True, settings=settings | {"temperature": 1}, **needs)
        needs["settings"] = settings
    assert (ptc.load(path).resume(True, **needs).answer, paid) == ("Paid.", ["A"])
    first, second = (
        (body.get("api_key"), body.get("top_k"), headers["x-team"])
        for body, headers in zip(server.requests, server.headers, strict=True)
    )
    assert first == second != (None, None, None)


def test_a_user_whose_settings_were_not_saved_is_not_rebuilt_without_them(monkeypatch, server):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    (pay, _), model = payer(needs_approval=True), ptc.ScriptedModel(ptc.ScriptedModel.program(PAY), "Paid.")
    user = ptc.User("Be brief.", "m", settings={"extra_headers": {"x-team": "stock-room"}})
    paused = ptc.run("Pay.", tools=[pay], model=model, user=user, keep=True)
    with refused("user-not-saved"):
        ptc.load(paused.id).resume(True, tools=[pay], model=model)
