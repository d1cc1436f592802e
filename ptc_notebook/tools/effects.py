"""Say whether a tool changes something: by its mark, or else by its name."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from ptc_notebook.tools.definition import Tool

Effect = Literal["read", "write", "suspect", "unknown"]
"""A "suspect" tool is the user's own and unmarked, and its name opens with a verb that changes things."""

_READS = """
    browse calculate check compute count describe estimate fetch find get glob grep has inspect is list load
    look lookup preview query read retrieve search show validate verify view
"""
_WRITES = """
    accept activate add append apply approve archive assign attach ban bash book buy cancel change charge
    checkout clear close commit confirm create deactivate decline decrement delete deny deploy deposit destroy
    detach disable dispatch downgrade drop edit enable enroll erase escalate exchange exec execute finalize
    grant increment insert install invite issue kill launch lock mark merge modify move notify patch pay
    persist place post provision publish purchase purge push put rebook record redeem refund register reject
    remove rename renew reopen replace reply reschedule reserve reset restart restock restore return revoke
    rollback run save schedule sell send set shell ship start stop submit subscribe suspend terminate toggle
    transfer trigger truncate unlock unsubscribe update upgrade upload upsert wipe withdraw write
"""
# Each opens reads too, as in `open_tickets` or `store_hours`, so it counts only alone or before one thing.
_VAGUE = re.compile(
    r"order|email|check (?:in|out)"
    r"|(?:credit|debit|do|email|file|give|log|make|open|order|process|raise|resolve|store|void)"
    r" (?:a )?(?:account|appointment|booking|call|card|case|claim|complaint|customer|discount|event|incident"
    r"|invoice|issue|item|memory|note|order|payment|product|purchase|refund|reservation|return|ticket"
    r"|transaction|transfer|user)"
)
# Often nouns, as in `last_refund`, so they count only where they open a name.
_ALSO_NOUNS = """
    ban book change charge commit deposit dispatch grant increment issue launch lock patch post purchase
    record refund return run schedule set trigger upgrade
"""
_READ_VERBS, _WRITE_VERBS = frozenset(_READS.split()), frozenset(_WRITES.split())
_LATER_WRITE_VERBS = _WRITE_VERBS - frozenset(_ALSO_NOUNS.split())
_RUNS_A_QUERY = re.compile(r"(run|exec|execute)_?(sql|query|search)", re.IGNORECASE)


def effect_of(tool: Tool, was_a_write: bool = False) -> Effect:
    """Classify a tool for a check, which calls only reads. A write that has lost its mark is still one."""
    if tool.is_read:
        return "read"
    if tool.spec.writes or was_a_write:
        return "write"
    if tool.spec.unknown_effect:
        return "unknown"
    return "suspect" if looks_like_write(tool.spec.full_name) else "read"


def looks_like_write(name: str) -> bool:
    """Return whether the first verb in a name changes things, as in `cancel_order` or `createIssue`."""
    words = _words(name)
    joined = {verb for link, verb in pairwise(words) if link in ("and", "or")}  # As in `get_or_create`.
    if _VAGUE.fullmatch(" ".join(words)) or joined & _LATER_WRITE_VERBS:
        return True
    for position, word in enumerate(words):
        if word in _READ_VERBS:
            return False
        if word in (_LATER_WRITE_VERBS if position else _WRITE_VERBS):
            return True
    return False


@lru_cache(maxsize=4096)
def seems_to_write(name: str, description: str) -> bool:
    """Guess from a name's verb or, if it has none, from the first word of the description."""
    if looks_like_write(name):
        return not _RUNS_A_QUERY.match(name)
    if _READ_VERBS.intersection(_words(name)):
        return False
    opening = "".join(_words(description[:20])[:1])
    verbs = {opening, opening.removesuffix("s"), opening.removesuffix("es")} - {"execute"}
    return not verbs.isdisjoint(_LATER_WRITE_VERBS)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition("__")[2])]
