"""Note the answers that no check asks for again, so that two trials can still be seen to differ in them.

An approver or a user function may be a person at a prompt, a paid model or an iterator over a script. A
write outside the trial's state, such as an e-mail, must not be repeated.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from ptc_notebook.record.call_key import CallKeys
from ptc_notebook.record.events import CallDecided, CallFinished, UserSpoke
from ptc_notebook.record.state import Record
from ptc_notebook.studies.versions.spec import digest

APPROVER, USER = "The approver", "The user function"


def answers_in(record: Record, used_state: Collection[str]) -> dict[str, dict[str, str]]:
    """Return a digest of each answer by a digest of its question, for each party that was asked.

    The calls in `used_state` are left out, since a check makes them again.
    """
    found: dict[str, dict[str, str]] = {}
    for party, question, answer in _exchanges(record, used_state):
        found.setdefault(party, {}).setdefault(digest(question)[:10], digest(answer)[:10])
    return found


def _exchanges(record: Record, used_state: Collection[str]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the party, the question and the answer. The writes so far are part of each question."""
    setup, may_write = record.setup, record.setup.may_write
    has_function = setup.user is not None and setup.user.function is not None
    if not (has_function or may_write):
        return
    key, writes = CallKeys(setup.tools), list[str]()
    for event in record.events:
        if isinstance(event, UserSpoke) and has_function and event.error is None:
            yield (
                USER,
                [sorted(writes), [turn.text for turn in record.spoken if turn.at < event.at]],
                event.text,
            )
        elif isinstance(event, CallDecided | CallFinished):
            call = record.calls_by_id[event.call_id]
            asked = str(key(call.tool, call.arguments_json))
            if isinstance(event, CallDecided):
                yield APPROVER, [sorted(writes), asked, call.reason], event.approved
            elif call.tool in may_write and call.started is not None:
                if call.id not in used_state:
                    yield call.tool, [sorted(writes), asked], event.status  # Its result may hold a fresh id.
                writes.append(f"{asked} {event.status}")
