"""Read and write the store's tables of trials, tool results, versions and reports.

A `study` is a name within a folder. A trial and its results refer to a kept run, so erasing that run, or
dropping it for room, erases them too.
"""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

Key = tuple[str, str, int]
"""A trial's arm, case and repeat."""


def of_arm(connection: sqlite3.Connection, study: str, arm: str) -> Iterator[tuple[str, int, str, bytes]]:
    """Yield the case, the repeat, the run's id and the notes of each of an arm's trials."""
    query = "SELECT case_key, repeat, run_id, notes FROM trials WHERE study = ? AND arm = ?"
    return connection.execute(query, (study, arm))


def cases_of(connection: sqlite3.Connection, study: str, arm: str) -> set[str]:
    query = "SELECT case_key FROM trials WHERE study = ? AND arm = ?"
    return {case for (case,) in connection.execute(query, (study, arm))}


def file(connection: sqlite3.Connection, study: str, trials: Iterable[tuple[Key, str, bytes]]) -> None:
    """File runs under keys, with their notes. A run that is no longer kept is passed over."""
    query = """INSERT INTO trials SELECT ?1, ?2, ?3, ?4, id, ?6 FROM runs WHERE id = ?5
        ON CONFLICT (study, arm, case_key, repeat, run_id) DO UPDATE SET notes = ?6"""
    connection.executemany(query, [(study, *key, run_id, notes) for key, run_id, notes in trials])


def refile(connection: sqlite3.Connection, study: str, arm: str, new_arm: str) -> None:
    connection.execute("UPDATE trials SET arm = ? WHERE study = ? AND arm = ?", (new_arm, study, arm))


def add_results(
    connection: sqlite3.Connection, study: str, run_id: str, results: Mapping[str, tuple[bytes, float]]
) -> None:
    rows = [(study, call, run_id, *result) for call, result in results.items()]
    connection.executemany("REPLACE INTO tool_results VALUES (?, ?, ?, ?, ?)", rows)


def calls(connection: sqlite3.Connection, study: str) -> set[str]:
    """Return the keys of the calls that have a kept result."""
    return {call for (call,) in connection.execute("SELECT call FROM tool_results WHERE study = ?", (study,))}


def result(connection: sqlite3.Connection, study: str, call: str) -> tuple[bytes, float] | None:
    """Return a call's kept result, and when it was fetched."""
    query = "SELECT result, fetched FROM tool_results WHERE study = ? AND call = ?"
    row: tuple[bytes, float] | None = connection.execute(query, (study, call)).fetchone()
    return row


def add_tools(connection: sqlite3.Connection, tools_id: str, tools: bytes) -> None:
    if not connection.execute("SELECT 1 FROM tool_sets WHERE id = ?", (tools_id,)).fetchone():
        connection.execute("INSERT INTO tool_sets VALUES (?, ?)", (tools_id, zlib.compress(tools)))


def tools(connection: sqlite3.Connection, tools_id: str) -> bytes:
    query = "SELECT tools FROM tool_sets WHERE id = ?"
    return zlib.decompress(connection.execute(query, (tools_id,)).fetchone()[0])


def link_tools(connection: sqlite3.Connection, run_id: str, tools_id: str) -> None:
    """Note the tool definitions of a trial whose events were kept without them."""
    connection.execute("INSERT INTO record_tools VALUES (?, ?)", (run_id, tools_id))


def with_tools(connection: sqlite3.Connection, run_id: str, events: list[Any]) -> list[Any]:
    """Put a trial's tool definitions back in its events. Any other run's events are whole already."""
    row = connection.execute("SELECT tools_id FROM record_tools WHERE record_id = ?", (run_id,)).fetchone()
    if row and events:
        events[0]["setup"]["tools"] = orjson.loads(tools(connection, row[0]))
    return events


def versions(connection: sqlite3.Connection, study: str) -> list[bytes]:
    """List an evaluation's versions, with the most recently evaluated last."""
    query = "SELECT version FROM versions WHERE study = ? ORDER BY recency"
    return [version for (version,) in connection.execute(query, (study,))]


def enter_version(connection: sqlite3.Connection, study: str, number: int, arm: str, version: bytes) -> bool:
    """Make a version the most recent. Return False if its number or its set-up belongs to another."""
    query = "SELECT 1 FROM versions WHERE study = ? AND (number = ?) != (arm = ?)"
    if connection.execute(query, (study, number, arm)).fetchone():
        return False
    recency = "(SELECT 1 + coalesce(max(recency), 0) FROM versions WHERE study = ?1)"
    connection.execute(
        f"REPLACE INTO versions VALUES (?1, ?2, ?3, {recency}, ?4)", (study, number, arm, version)
    )
    return True


def update_version(connection: sqlite3.Connection, study: str, number: int, version: bytes) -> None:
    connection.execute(
        "UPDATE versions SET version = ? WHERE study = ? AND number = ?", (version, study, number)
    )


def accepted(connection: sqlite3.Connection, study: str) -> bytes | None:
    row = connection.execute("SELECT accepted FROM accepted WHERE study = ?", (study,)).fetchone()
    return row[0] if row else None


def accept(connection: sqlite3.Connection, study: str, arm: str, data: bytes) -> None:
    connection.execute("REPLACE INTO accepted VALUES (?, ?, ?)", (study, arm, data))


def add_report(
    connection: sqlite3.Connection, report_id: str, study: str, run_ids: Iterable[str], data: bytes
) -> None:
    row = report_id, study, " ".join(run_ids), zlib.compress(data, 1)
    connection.execute("INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?)", row)


def report(connection: sqlite3.Connection, report_id: str) -> tuple[str, bytes] | None:
    """Return a report's study and its data."""
    row = connection.execute("SELECT study, report FROM reports WHERE id = ?", (report_id,)).fetchone()
    return (row[0], zlib.decompress(row[1])) if row else None


def clear(connection: sqlite3.Connection) -> None:
    """Erase what studies keep besides their runs."""
    for table in "versions", "accepted", "reports", "tool_sets", "former_arms":
        connection.execute(f"DELETE FROM {table}")
