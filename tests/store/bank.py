"""A user's script, whose tools write to a real SQLite table. `python bank.py COMMAND...` runs one step."""

import os
import signal
import sqlite3
import sys
import time

import ptc_notebook as ptc


def rows():
    with sqlite3.connect("bank.db") as db:
        db.execute("CREATE TABLE IF NOT EXISTS paid (name, call_id)")
        return db.execute("SELECT name, call_id FROM paid").fetchall()


def insert(name):
    with sqlite3.connect("bank.db", timeout=60) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("INSERT INTO paid VALUES (?, ?)", (name, ptc.current_call().id))


def die_at(name):
    if os.environ.get("DIE_AT") == name:
        os.kill(os.getpid(), signal.SIGKILL)


@ptc.tool(allowed_callers=["programmatic"], writes=False)
def look(name: str) -> str:
    print(name, file=sys.__stdout__, flush=True)
    die_at(name)
    return name.upper()


@ptc.tool(allowed_callers=["programmatic"], writes=True)
def pay(name: str) -> str:
    time.sleep(0.001)
    insert(name)
    die_at(name)
    time.sleep(0.001)
    return "paid"


refund = pay.with_options(name="refund", needs_approval=True)
order = ptc.tool(pay.function, name="place_order", allowed_callers=["programmatic"])  # It has no mark.
TOOLS = [look, pay, refund, order]

if __name__ == "__main__":
    command, argument = sys.argv[1:]
    if command == "execute":
        rows()
        ptc.execute(argument, tools=TOOLS, keep=True)
    else:
        paused = ptc.load(argument)
        print("ready", flush=True)
        sys.stdin.readline()
        print(paused.resume(True, tools=TOOLS).status)
