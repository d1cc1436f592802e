"""List the calls that wait for a decision, or had one, and say how to decide on them."""

from __future__ import annotations

import json

from ptc_notebook.record.calls import Call
from ptc_notebook.record.endings import covered_by_approve_all, may_have_happened
from ptc_notebook.record.state import Record
from ptc_notebook.tools.effects import guess_effect
from ptc_notebook.views import model, wording
from ptc_notebook.views.hints import Hints, either

_REASONS = {
    "approval": "The tool asks for approval.",
    "repeat": "It would repeat a write that was already made, or may have been.",
    "unknown": "It was cut off while running, and may already have happened. Approve runs it again.",
}
_MAY_WRITE = (
    "Another run of this cell made this call, and its tool is not marked as a read. "
    "Approve also lets the tool's later repeats run."
)


def approvals(record: Record, length: int, hints: Hints) -> list[model.Approval]:
    """List each call that was held. A decided one keeps its place, so no button moves under the pointer."""
    held = [(number, call) for number, call in enumerate(record.calls[:], 1) if call.reason]
    is_paused, writers = record.status == "paused" and hints.can_resume, record.setup.writers
    covered = {call.id for call in covered_by_approve_all(record)} if is_paused else set()
    return [
        {
            "id": call.id,
            "number": number,
            "tool": call.tool,
            "label": call.label,
            "reason": _reason(call, writers, record),
            "decision": _decision(call, record.status == "running"),
            "in_all": call.id in covered,
            "advice": _own_advice({number: call.id}, hints) if is_paused and is_doubtful(call) else "",
            "fields": _fields(call, length),
        }
        for number, call in held
    ]


def _reason(call: Call, writers: set[str], record: Record) -> str:
    if call.reason != "repeat" or call.tool in writers:
        return _REASONS[call.reason or "approval"]
    spec = next((tool for tool in record.setup.tools if tool.full_name == call.tool), None)
    is_write = spec is not None and guess_effect(spec.name, spec.description) == "write"
    return _REASONS["repeat"] if is_write else _MAY_WRITE


def advice(record: Record, hints: Hints) -> str:
    """Say how to decide on many calls at once. A call that may repeat a write has its own advice too."""
    if record.status != "paused" or not hints.can_resume:
        return ""
    pending = {number: call for number, call in enumerate(record.calls, 1) if call.status == "pending"}
    if not any(map(is_doubtful, pending.values())):
        return f"To approve, use {hints.decide(True)}. To reject, use {hints.decide(False)}."
    writers, said = record.setup.writers, []
    if plain := {number: call.id for number, call in pending.items() if not is_doubtful(call)}:
        said.append(
            f"To approve only the calls that repeat nothing, use {hints.decide(True, plain)}. "
            f"To reject those, use {hints.decide(False, plain)}."
        )
    doubtful = {number: call.id for number, call in pending.items() if is_doubtful(call)}
    if len(doubtful) > 1:
        said.append(f"To skip every call that may repeat a write, use {hints.decide(False, doubtful)}.")
    unmarked = {n: c.id for n, c in pending.items() if may_have_happened(c) and c.tool not in writers}
    if len(unmarked) > 1:
        said.append(
            "If the cut-off calls of unmarked tools only read, "
            f"run them all again with {hints.decide(True, unmarked)}."
        )
    repeats = [call for call in pending.values() if call.reason == "repeat"]
    own = {call.tool for call in record.calls if call.took_effect or call.reason != "repeat"}
    if not record.setup.earlier_writes and any(call.tool not in own for call in repeats):
        said.append(
            "Another run of this cell made that write, or may have. If that run is unfinished, it is better "
            f"to go on with it: see {either('%ptc_history', 'ptc.history()')}."
        )
    if unmarked or any(call.tool not in writers for call in repeats):
        said.append("A tool that is marked with `--reads` or `writes=False` runs again unasked.")
    return " ".join(said)


def is_doubtful(call: Call) -> bool:
    """Say whether approving a waiting call could do the same thing twice."""
    return call.status == "pending" and (may_have_happened(call) or call.reason == "repeat")


def _own_advice(call: dict[int, str], hints: Hints) -> str:
    return (
        f"Look in your own system first. If it happened, skip it with {hints.decide(False, call)}. "
        f"If not, run it with {hints.decide(True, call)}."
    )


def _decision(call: Call, is_running: bool) -> str:
    if call.status == "pending":
        return "pending"
    if not call.approved:
        return "not started" if call.approved is None else "rejected"
    state = wording.state_of(call)
    if state in ("ok", "running") or (state == "queued" and is_running):
        return "approved"
    return "approved, " + {"queued": "not started", "not started": "not started", "unknown": "cut off"}.get(
        state, "failed"
    )


def _fields(call: Call, length: int) -> list[tuple[str, str]]:
    """Give each argument a row of its own, so that a long one cannot hide a short one after it."""
    arguments = json.loads(call.arguments_json)  # orjson would round an integer beyond 64 bits.
    named = arguments.items() if isinstance(arguments, dict) else [("input", arguments)]
    return [(name, wording.clip(json.dumps(value, ensure_ascii=False), length)) for name, value in named]
