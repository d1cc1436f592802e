"""Find and erase kept runs, whether they are in the store's tables or still in a journal."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store import erasing, resume_once, runs
from ptc_notebook.store.database import Database, StoreError
from ptc_notebook.store.journal import collect, erase_dead
from ptc_notebook.store.saved import Saved


def read(run_id: str, database: Database | None = None) -> Saved:
    database = database or Database.open()
    going_on = {entry.id: Saved(record) for entry, record in collect(database)}
    with database.read() as connection:
        if saved := going_on.get(run_id) or runs.read(connection, run_id):
            return saved
    raise _not_kept(run_id, database)


def has(run_id: str) -> bool:
    with contextlib.suppress(StoreError), _reading() as connection:
        return runs.entry(connection, run_id) is not None
    return False


def latest_after(run_id: str) -> Saved | None:
    """Return the last kept run that went on from this one, if any did."""
    with contextlib.suppress(StoreError), _reading() as connection:
        latest = resume_once.latest_successor(connection, run_id)
        return runs.read(connection, latest) if latest else None
    return None


def find(database: Database, limit: int | None, wanted: runs.Filter) -> tuple[list[runs.Entry], int]:
    """List the last run of each chain, newest first, and count them all. Runs that are going on count too."""
    going_on = collect(database)
    found = [entry for entry, record in going_on if wanted.takes_running(entry, record)]
    superseded = [run_id for _, record in going_on for run_id in record.lineage]
    with database.read() as connection:
        ended, total = runs.find(connection, limit, wanted, but=superseded)
    return sorted([*found, *ended], key=lambda entry: -entry.created)[:limit], total + len(found)


def forget(run_id: str) -> dict[str, str]:
    """Erase a run and every run that holds a copy of its content. Return what each one was, by its id."""
    database = Database.open()
    going_on = collect(database)
    with database.write() as connection:
        erased = erasing.forget(connection, run_id)
        for entry, record in going_on:
            if (gone := erased.keys() | {run_id}) & {*record.lineage} or erasing.is_copy_of(record, gone):
                raise ConfigError(
                    f"The run {entry.id} holds its content, and is still going on. Nothing was erased. "
                    "Wait for it, or stop its kernel.",
                    code="still-running",
                )
    if erase_dead(database, run_id):
        erased[run_id] = erasing.NAMED
    if not erased:
        raise _not_kept(run_id, database)
    return erased


def clear() -> tuple[int, int]:
    """Erase all but the claims. Return how many runs were erased, and how many are going on."""
    database = Database.open()
    going_on = collect(database)
    with database.write() as connection:
        erase_dead(database)
        return erasing.clear(connection), len(going_on)


@contextlib.contextmanager
def _reading() -> Iterator[sqlite3.Connection]:
    database = Database.open()
    collect(database)
    with database.read() as connection:
        yield connection


def _not_kept(run_id: str, database: Database) -> ConfigError:
    return ConfigError(
        f"{database.path} keeps no run with the id {run_id}, and no file has that name. "
        "ptc.history(everywhere=True) lists the kept runs.",
        code="not-kept",
    )
