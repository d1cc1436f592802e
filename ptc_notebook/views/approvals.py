"""List the calls that wait for a decision, or had one, and say how to decide on them."""

from __future__ import annotations

import json

from ptc_notebook.record.calls import Call
from ptc_notebook.record.endings import covered_by_approve_all, may_have_happened
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.views import model, wording
from ptc_notebook.views.hints import Hints, either

_REASONS = {
    "approval": "The tool asks for approval.",
    "repeat": "It would repeat a write that was already made, or may have been.",
    "unknown": "It was cut off while running, and may already have happened. Approve runs it again.",
}
_RERUN = "Another run of this cell made it."
_MARK_IT = "If the tool only reads, mark it with --reads or writes=False."


def approvals(record: Record, length: int, hints: Hints) -> list[model.Approval]:
    """List each call that was held. A decided one keeps its place, so no button moves under the pointer."""
    held = [(number, call) for number, call in enumerate(record.calls[:], 1) if call.reason]
    is_paused, rerun = record.status == "paused" and hints.can_resume, _of_other_runs(record)
    reasons = {(t.full_name, "repeat"): _repeat_reason(t) for t in record.setup.tools if t.full_name in rerun}
    covered = {call.id for call in covered_by_approve_all(record)} if is_paused else set()
    return [
        {
            "id": call.id,
            "number": number,
            "tool": call.tool,
            "label": call.label,
            "reason": reasons.get((call.tool, call.reason or ""), _REASONS[call.reason or "approval"]),
            "decision": _decision(call, record.status == "running"),
            "in_all": call.id in covered,
            "advice": _own_advice({number: call.id}, hints) if is_paused and is_doubtful(call) else "",
            "fields": _fields(call, length),
        }
        for number, call in held
    ]


def _of_other_runs(record: Record) -> set[str]:
    """Name the tools whose repeats cannot be of this run's own calls, nor of a run that it follows."""
    repeats = {call.tool for call in record.calls if call.reason == "repeat"}
    if not repeats:
        return repeats
    own = {call.tool for call in record.calls if call.took_effect or call.reason != "repeat"}
    return repeats - (own & record.setup.writers) - {write.tool for write in record.setup.earlier_writes}


def _repeat_reason(tool: ToolSpec) -> str:
    """Say why a call is held that another run of the cell made."""
    reason = f"{_REASONS['repeat']} {_RERUN}"
    return reason if tool.writes else f"{reason} {_MARK_IT}"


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
    if _of_other_runs(record).intersection(call.tool for call in pending.values()):
        history = either("%ptc_history", "ptc.history()")
        said.append(f"If the cell's other run is unfinished, it is better to go on with it: see {history}.")
    if unmarked:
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
