"""Erase runs from the store's tables, with every copy of their content. Trials and results go by cascade."""

from __future__ import annotations

import contextlib
import sqlite3
from collections import deque
from collections.abc import Iterator, Set

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.store import runs, trials

NAMED = "the run"


def forget(connection: sqlite3.Connection, run_id: str) -> dict[str, str]:
    """Erase a run, its chain of resumes, and the runs that copied from them. Return what each one was."""
    erased: dict[str, str] = {}
    # A replay may be kept though the run that it replays is not.
    waiting = deque([(run_id, NAMED), *_descendants(connection, run_id)])
    while waiting:
        found, what = waiting.popleft()
        row = connection.execute("SELECT record_id FROM runs WHERE id = ?", (found,)).fetchone()
        if row is None:
            continue
        chain = [own for (own,) in connection.execute("SELECT id FROM runs WHERE record_id = ?", row)]
        erased |= {found: what} | {own: "in the same chain of resumes" for own in chain if own != found}
        lineage, marks = chain, []
        with contextlib.suppress(ConfigError):  # A damaged run can be erased too.
            if saved := runs.read(connection, row[0]):
                waiting += _reusing(connection, saved.record, chain)
                lineage = saved.record.lineage
                # A replay of format 2 has no `ancestors`, but it keeps the ids of its calls.
                marks.append(f'"call_{saved.record.setup.id}_')
        connection.execute("DELETE FROM records WHERE id = ?", row)
        waiting += (copy for mark in marks for copy in _holding(connection, mark))
        waiting += (copy for own in lineage for copy in _descendants(connection, own))
    return erased


def _descendants(connection: sqlite3.Connection, run_id: str) -> Iterator[tuple[str, str]]:
    """Yield the runs that replay or continue this one, even by way of a run that was not kept."""
    for found, what in _holding(connection, f'"{run_id}"'):
        with contextlib.suppress(ConfigError):  # One too damaged to tell is erased.
            saved = runs.read(connection, found)
            if saved and not is_copy_of(saved.record, {run_id}):
                continue  # A prompt or a result merely quotes the id.
        yield found, what


def is_copy_of(record: Record, run_ids: Set[str]) -> bool:
    """Tell whether a run replays or continues any of these."""
    return not run_ids.isdisjoint([record.setup.parent_id, *record.setup.ancestors])


def _holding(connection: sqlite3.Connection, mark: str) -> list[tuple[str, str]]:
    query = (
        """SELECT id, instr(events, CAST('"mode":"replay"' AS BLOB)) FROM records WHERE instr(events, ?)"""
    )
    rows = connection.execute(query, (mark.encode(),))
    return [(run_id, "a replay" if is_replay else "a continuation") for run_id, is_replay in rows]


def _reusing(connection: sqlite3.Connection, record: Record, chain: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the trials that were given one of a trial's results in place of calling the tool."""
    query = """SELECT DISTINCT records.id FROM trials JOIN runs ON runs.id = run_id
        JOIN records ON records.id = record_id
        WHERE study IN (SELECT study FROM tool_results WHERE run_id = ?)
        AND instr(events, CAST('"played":true' AS BLOB))"""
    fetched = {(call.tool, call.result_json) for call in record.calls if not call.played}
    for (run_id,) in connection.execute(query, (chain[0],)).fetchall():
        saved = runs.read(connection, run_id)
        if saved and any(
            call.played and (call.tool, call.result_json) in fetched for call in saved.record.calls
        ):
            yield run_id, "a trial that reused its results"


def clear(connection: sqlite3.Connection) -> int:
    """Erase all content, keep the claims, and return the number of runs that there were."""
    total: int = connection.execute("SELECT count(*) FROM runs").fetchone()[0]
    connection.execute("DELETE FROM records")
    trials.clear(connection)
    return total
