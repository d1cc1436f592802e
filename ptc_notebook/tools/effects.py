"""Guess from a tool's name whether it changes something."""

from __future__ import annotations

import re

_READS = """
    browse calculate check compute count describe estimate fetch find get glob grep has inspect is list load
    look lookup preview query read retrieve search show validate verify view
"""
_WRITES = """
    accept activate add append apply approve archive assign bash book buy cancel change charge checkout clear
    close commit confirm create deactivate delete deploy disable drop edit enable escalate exchange exec
    execute insert install invite issue kill mark merge modify move notify patch pay place post publish
    purchase push put rebook record refund register reject remove rename replace reply reschedule reserve
    reset restart restock restore return revoke run save schedule sell send set shell ship start stop submit
    subscribe terminate transfer unsubscribe update upload upsert withdraw write
"""
# Often nouns, as in `last_refund`, so they count only where they open a name.
_ALSO_NOUNS = "book change charge commit issue patch post purchase record refund return run schedule set"
_READ_VERBS, _WRITE_VERBS = frozenset(_READS.split()), frozenset(_WRITES.split())
_LATER_WRITE_VERBS = _WRITE_VERBS - frozenset(_ALSO_NOUNS.split())


def looks_like_write(name: str) -> bool:
    """Return whether the first verb in a name changes things, as in `cancel_order` or `createIssue`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition("__")[2])
    for position, word in enumerate(map(str.lower, words)):
        if word in _READ_VERBS:
            return False
        if word in (_LATER_WRITE_VERBS if position else _WRITE_VERBS):
            return True
    return False
