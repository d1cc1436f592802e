import contextlib
import os
import pickle
import re
import sqlite3
import stat
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ptc_notebook as ptc
from ptc_notebook.store import database, keeper, kept, trials
from tests.support.errors import refused
from tests.support.server import KEY, message
from tests.support.shop import payer, scripted, stock

PAY = "text(await tools.pay({order: 'A'}))"


def ids(**options):
    return [run.id for run in ptc.history(**options)]


def contents(home):
    """Return the bytes of the store's files, and of the values in it that are compressed."""
    with contextlib.closing(sqlite3.connect(home / "store.sqlite3")) as store:
        packed = store.execute("SELECT report FROM reports UNION ALL SELECT tools FROM tool_sets").fetchall()
    files = (path.read_bytes() for path in home.rglob("*") if path.is_file())
    return b"".join([*files, *(zlib.decompress(value) for (value,) in packed)])


def test_only_a_run_that_is_kept_is_listed_and_it_opens_whole(ptc_home):
    ptc.execute("text(0)")
    assert list(ptc_home.iterdir()) == []
    run = ptc.run(
        "How many?", tools=[stock], model=scripted("text(await tools.stock({sku: 'dock'}))"), keep=True
    )
    assert ptc.load(run.id).record.events == run.record.events
    assert [kept.answer for kept in ptc.history()] == [run.answer]
    assert [kept.id for kept in pickle.loads(pickle.dumps(ptc.history()))] == [run.id]
    if sys.platform != "win32":
        assert stat.S_IMODE((ptc_home / "store.sqlite3").stat().st_mode) == 0o600


def test_a_resumed_or_continued_run_follows_its_parent():
    pay, _ = payer(needs_approval=True)
    paused = ptc.run("Pay.", tools=[pay], model=scripted(PAY), keep=True)
    assert ids(status="paused") == [paused.id]
    done = paused.resume(True)
    later = ptc.run("And now?", after=ptc.load(done.id), tools=[pay], model=ptc.ScriptedModel("Nothing."))
    ptc.run("Quietly.", after=later, keep=False)
    replay = done.replay()
    assert (ids(), ids(status="paused")) == ([later.id, done.id], [])
    assert [run.parent_id for run in (paused, done, later, replay)] == [None, paused.id, done.id, done.id]
    assert done.record.setup.id == paused.record.setup.id
    assert ptc.load(paused.id).record.events == paused.record.events


def test_the_history_is_filtered_by_folder_status_and_text(monkeypatch):
    asked = ptc.run("Wie GROSS ist 100%?", tools=[stock], model=ptc.ScriptedModel("Groß."), keep=True)
    failed = ptc.execute("await tools['sto' + 'ck']({sku: 'dock'}); boom()", tools=[stock], keep=True)
    assert (ids(search="groß ist"), ids(search="%"), ids(search="_")) == ([asked.id], [asked.id], [])
    assert ids(search="BOOM") == ids(search="stock") == ids(status="failed") == ids(limit=1) == [failed.id]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert (ids(), ids(everywhere=True)) == ([], [failed.id, asked.id])
    with refused("bad-option", "paused?"):
        ptc.history(status="pause")


def test_the_table_has_ids_only_in_html_and_shows_text_as_text():
    run = ptc.execute("text('<script>alert(1)</script>')", keep=True)
    history = ptc.history()
    assert repr(history) == "1 kept run in this folder\n  0  completed    text('<script>alert(1)</script>')"
    assert re.search(f"{run.id}.*just now.*inspect", history._repr_html_(), re.DOTALL)
    assert "<script>" not in history._repr_html_()


def test_a_path_wins_over_an_id_and_an_unknown_id_is_named():
    run = ptc.execute("text('kept')", keep=True)
    ptc.execute("text('file')").save(run.id)
    assert ptc.load(run.id).output == "file"
    with refused("not-kept", "abcd2345"):
        ptc.load("abcd2345")


def test_a_live_run_shows_as_running_and_cannot_be_resumed():
    def peek() -> str:
        (run,) = ptc.history(status="running")
        with refused("still-running"):
            run.resume()
        return run.id

    run = ptc.execute("text(await tools.peek())", tools=[peek], keep=True)
    assert (run.output, ptc.load(run.id).status) == (run.id, "completed")


def test_runs_on_many_threads_are_all_kept_and_leave_no_journal(ptc_home):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: ptc.execute(f"text('x'.repeat({n * 20_000}))", keep=True), range(12)))
    assert {run.id: run.output for run in ptc.history()} == {run.id: run.output for run in runs}
    assert list((ptc_home / "live").iterdir()) == []


def test_no_key_header_or_address_is_kept(server, ptc_home):
    server.will([message("Done.")])
    settings = {"extra_headers": {"X-Team": "hidden-team"}}
    ptc.run("Hello.", tools=[stock], model=server.model(), settings=settings, keep=True)
    kept = contents(ptc_home).decode(errors="ignore")
    assert [text in kept for text in ("Done.", KEY, "hidden-team", server.url)] == [True, False, False, False]


def test_a_full_store_drops_its_oldest_runs_but_no_pause_or_unknown_write(monkeypatch, ptc_home):
    def stop(order: str):
        raise KeyboardInterrupt

    monkeypatch.setenv("PTC_KEEP_MB", "0.5")
    paused = ptc.execute(PAY, tools=[payer(needs_approval=True)[0]], keep=True)
    with pytest.raises(KeyboardInterrupt) as stopped:
        ptc.execute(PAY, tools=[ptc.tool(stop, name="pay", **payer(writes=True)[0].options)], keep=True)
    runs = [ptc.execute("text('x'.repeat(50_000))", keep=True).id for _ in range(8)]
    *newest, unknown, pause = ids()
    assert (unknown, pause) == (stopped.value.run.id, paused.id)
    assert 0 < len(newest) < len(runs) and newest == runs[::-1][: len(newest)]
    assert (ptc_home / "store.sqlite3").stat().st_size <= 2**19


def newer(path):
    with sqlite3.connect(path) as store:
        store.execute("PRAGMA user_version = 999")


def locked(path):
    store = sqlite3.connect(path, isolation_level=None)
    store.execute("BEGIN EXCLUSIVE")
    return store


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_bytes(b"not a database" * 500), "corrupt.*Move it aside"),
        (newer, "newer.*Upgrade"),
        (locked, "locked.*Close the program"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_and_loses_no_run(monkeypatch, ptc_home, spoil, said):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(keeper, "_FIRST_WAIT_SECONDS", 0.05)
    path, (pay, paid) = ptc_home / "store.sqlite3", payer(needs_approval=True)
    paused = ptc.execute(PAY, tools=[pay], keep=True)
    sound = path.read_bytes()
    holder = spoil(path)
    spoilt, said = path.stat().st_mtime_ns, f"{re.escape(str(path))}.*{said}"
    with pytest.warns(UserWarning, match=said):
        run = ptc.execute(PAY, tools=[pay], approver=lambda call: True, keep=True)
    for use in (ptc.history, lambda: paused.resume(True)):
        with pytest.raises(ptc.ConfigError, match=said):
            use()
    assert (run.output, paid, path.stat().st_mtime_ns) == ("paid A", ["A"], spoilt)
    if isinstance(holder, sqlite3.Connection):
        holder.close()
    path.write_bytes(sound)
    assert (ids(), paused.resume(True).status) == ([run.id, paused.id], "completed")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs /dev/full.")
def test_a_disk_that_fills_stops_the_keeping_and_not_the_run(ptc_home, monkeypatch):
    monkeypatch.setattr("ptc_notebook.store.journal._MOST_HELD_OPEN", 0)  # It then opens the link below.

    def fill():
        (journal,) = (ptc_home / "live").glob("*.jsonl")
        journal.unlink()
        journal.symlink_to("/dev/full")

    with pytest.warns(UserWarning, match=f"{ptc_home}.*No space left.*Free some space"):
        run = ptc.execute("await tools.fill(); text('whole')", tools=[fill], keep=True)
    assert (run.output, ids()) == ("whole", [])


def test_a_file_that_is_too_deep_or_too_large_is_refused_by_its_limit():
    Path("deep.json").write_text("[" * 10_000 + "]" * 10_000)
    with refused("too-deep", "1,024"):
        ptc.load("deep.json")
    os.truncate("deep.json", 3 * 2**30)
    with refused("file-too-large", "3,072 MB", "1,024 MB"):
        ptc.load("deep.json")
    Path("deep.json").unlink()


def test_clearing_erases_a_journal_that_cannot_be_read(ptc_home):
    ptc.execute("text(1)", keep=True)
    (ptc_home / "live/abcdefgh.0123.jsonl").write_bytes(b'{"fold\n[{"prompt": "SECRET"}]\n')
    with pytest.warns(UserWarning, match="damaged"):
        kept.clear()
    assert b"SECRET" not in contents(ptc_home)


def test_a_full_store_keeps_a_pinned_trial_that_was_resumed(monkeypatch):
    paused = ptc.execute(PAY, tools=[payer(needs_approval=True)[0]], keep=True)
    with database.Database.open().write() as connection:
        trials.enter_version(connection, "study", 1, "arm", b"{}")
        trials.file(connection, "study", [(("arm", "case", 0), paused.id, b"{}")])
    done = paused.resume(True)
    monkeypatch.setenv("PTC_KEEP_MB", "0.001")
    newest = ptc.execute("text(1)", keep=True)
    assert (ids(), ptc.load(paused.id).status) == ([newest.id, done.id], "paused")


@pytest.mark.skipif(sys.platform == "win32", reason="It lowers the limit on descriptors.")
def test_a_moment_without_descriptors_does_not_change_the_store():
    import resource

    path, limits = database.Database.open().path, resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        found = database.Database.open().path
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == path


def test_runs_do_not_each_wait_in_turn_for_a_locked_store(monkeypatch, ptc_home):
    monkeypatch.setattr(keeper, "_FIRST_WAIT_SECONDS", 0.2)
    ptc.execute("text(1)", keep=True)
    holder, connect, waits = locked(ptc_home / "store.sqlite3"), sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: waits.append(k["timeout"]) or connect(*a, **k))
    with pytest.warns(UserWarning, match="locked"):
        for _ in range(3):
            ptc.execute("text(1)", keep=True)
    holder.close()
    assert waits[0] > max(waits[1:])
    assert len(ids()) == 4


def test_a_chain_has_one_row_and_the_total_is_true():
    pay, _ = payer(needs_approval=True)
    run = ptc.execute("for (const order of 'ABCDE') await tools.pay({order})", tools=[pay], keep=True)
    rows = set()
    while run.pending:
        run = run.resume(True, on_event=lambda _: rows.add(len(ptc.history())))
    assert (ids(), rows) == ([run.id], {1})
    for number in range(3):
        ptc.execute(f"text({number})", keep=True)
    assert repr(ptc.history(2)).startswith("4 kept runs in this folder, the newest 2 shown")


def test_the_table_holds_no_result():
    ptc.execute("text(await tools.stock({sku: 'dock'}))", tools=[stock], keep=True)
    assert "available_units" not in ptc.history()._repr_html_() + repr(ptc.history())


def test_forgetting_a_run_erases_its_copies_and_names_them(ptc_home):
    secret = ptc.tool(lambda: "PRIVATE", name="look", allowed_callers=["programmatic"])
    first = ptc.run("Look.", tools=[secret], model=scripted("text(await tools.look())"), keep=True)
    later = ptc.run("And?", after=first, model=ptc.ScriptedModel("Nothing."))
    last = ptc.run("So?", after=later)
    replay, far = first.replay(keep=True), first.replay("text(1)").replay(keep=True)
    other = ptc.execute("text(1)", keep=True)
    assert kept.forget(first.id) == {
        first.id: "the run",
        **dict.fromkeys([later.id, last.id], "a continuation"),
        **dict.fromkeys([replay.id, far.id], "a replay"),
    }
    assert (ids(), b"PRIVATE" in contents(ptc_home)) == ([other.id], False)


@pytest.mark.parametrize("is_first_kept", [True, False])
def test_forgetting_a_run_reaches_past_the_runs_that_were_not_kept(ptc_home, is_first_kept):
    pay, _ = payer(needs_approval=True)
    first = ptc.run("Pay PRIVATE.", tools=[pay], model=scripted(PAY), keep=is_first_kept)
    between = ptc.run("And?", after=first.resume(True, keep=False), model=ptc.ScriptedModel("Nothing."))
    last = ptc.run("So?", after=between, keep=True)
    quoting = ptc.execute("text(1)", inputs={"id": first.id}, keep=True)
    also = ptc.run(first.id, model=ptc.ScriptedModel("An id."), route="direct", keep=True)
    assert kept.forget(first.id) == {last.id: "a continuation"} | (
        {first.id: "the run"} if is_first_kept else {}
    )
    assert (ids(), b"PRIVATE" in contents(ptc_home)) == ([also.id, quoting.id], False)


@pytest.mark.parametrize("reuse", ["all", "trials"])
def test_forgetting_a_trial_erases_its_results_wherever_they_were_reused(ptc_home, reuse):
    results = iter(["PRIVATE", "public"])
    look = ptc.tool(lambda: next(results), name="look", allowed_callers=["programmatic"], writes=False)
    options = {"tools": [look], "model": scripted("text(await tools.look())"), "reuse": reuse}
    first = ptc.evaluate([ptc.Case("Look.", expect="x")], **options).run(1, "v1")
    ptc.evaluate([ptc.Case("Look.", expect="x")], instructions="Be brief.", **options)
    assert len(kept.forget(first.id)) == (2 if reuse == "all" else 1)
    assert b"PRIVATE" not in contents(ptc_home)
