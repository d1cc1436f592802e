"""Sum up what went wrong among a run's calls, so that a view can lead with it however large the run is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ptc_notebook.record.calls import Call
from ptc_notebook.record.endings import failed_writes
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import model, wording

_LISTED = 3
_WORST_FIRST = ("error", "pending", "rejected", "unknown", "error value")
_VERBS = {
    "error": "failed",
    "rejected": "refused",
    "unknown": "with no known outcome",
    "error value": "returned an error",
}


def severity(call: Call) -> int:
    """Rank a call, from 0 for the worst."""
    state = wording.state_of(call)
    return _WORST_FIRST.index(state) if state in _WORST_FIRST else len(_WORST_FIRST)


def worst_first(calls: list[Call]) -> list[Call]:
    """Put the calls that need attention first. Calls that are alike stay in the order issued."""
    notable = {c.id: c for c in wording.not_ok(calls) if severity(c) < len(_WORST_FIRST)}
    return sorted(notable.values(), key=severity) + [call for call in calls if call.id not in notable]


def went_wrong(call: Call) -> bool:
    """Say whether a call failed. One that a person rejected, or that never started, did not."""
    return wording.state_of(call) in _VERBS and call.approved is not False


def trouble(record: Record, numbers: Mapping[str, int]) -> model.Trouble | None:
    """Return the calls that went wrong, writes first. `numbers` has each call's number by its id."""
    failed_ids = {call.id for call in failed_writes(record) if not call.played}
    writers = record.setup.writers
    # An interrupt's note counts the reads that it cut off, and a run's error tells of the call that ended it.
    cut_off, told = {call.id for call in record.cut_off}, record.error.message if record.error else None

    def is_write(call: Call) -> bool:  # One that went wrong with the status ok returned an error.
        return call.id in failed_ids or (call.tool in writers and call.status == "ok" and not call.played)

    def is_news(call: Call) -> bool:
        return not (call.id in cut_off or (call.failure and call.failure.message == told))

    suspects = wording.not_ok(record.calls[: len(numbers)])
    wrong = [call for call in suspects if went_wrong(call) and (is_write(call) or is_news(call))]
    if not wrong:
        return None
    # The order in which calls are issued can vary from run to run, and the text must not.
    wrong.sort(key=lambda call: (not is_write(call), severity(call), call.tool, call.arguments_json))
    writes, states = list(filter(is_write, wrong)), Counter(map(wording.state_of, wrong))
    tally = ", ".join(f"{states[state]:,} {verb}" for state, verb in _VERBS.items() if states[state])
    title = f"Of {count(len(numbers), 'call')}: {tally}."
    if failed := [call for call in writes if call.status != "unknown"]:
        title = f"{count(len(failed), 'write')} failed."
    elif writes:
        title = f"{count(len(writes), 'write')} may or may not have happened."
    if writes and len(wrong) > len(failed or writes):
        title += f" In all: {tally}."
    rows = [
        model.FailedCall(
            number=numbers[call.id],
            label=call.label,
            state=wording.state_of(call),
            why="" if call.failure and call.failure.message == told else _why(call),
        )
        for call in wrong[:_LISTED]
    ]
    tone = "red" if failed or states["error"] else "amber"
    return model.Trouble(
        title=title, tone=tone, writes=bool(writes), calls=rows, left_out=len(wrong) - len(rows)
    )


def _why(call: Call) -> str:
    result = call.result
    error = result.get("error") if isinstance(result, dict) else result  # A log's error may be plain text.
    why = str(error or (call.failure.message if call.failure else call.detail))
    return shorten(" ".join(why[:1000].split()), 200)
