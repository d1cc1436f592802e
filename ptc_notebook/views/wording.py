"""The words and figures of a run's views."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from ptc_notebook.engine.emulator import determinism_of
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.items import is_function_output, is_reply, text_of
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views.hints import Hints

_FENCED_PROGRAM = re.compile(r"^ *```+ *(js|javascript)\b", re.MULTILINE | re.IGNORECASE)
FINDING_TITLES = {
    "absent-field": "A field that was read does not exist.",
    "missing-await": "An await is missing.",
    "failure-dropped": "A failure is missing from the output.",
    "serial-calls": "Independent calls ran one by one.",
    "duplicate-call": "A call was repeated.",
    "no-output": "The program emitted nothing.",
    "one-page": "Only a part of a list was fetched.",
    "not-portable": "This may not work on the hosted runtime.",
    "hosted-divergence": "Local V8 gives a different output.",
    "lost-value": "A value was lost in JSON.",
    "text-arithmetic": "Numbers were used as text.",
    "schema-mismatch": "A result does not fit its schema.",
}
_PARSED_BYTES = 20_000


class Finding(Protocol):
    """A fault in a program. Its `line` is in the one at its `program` index, or the last."""

    @property
    def code(self) -> str: ...
    @property
    def line(self) -> int | None: ...
    @property
    def message(self) -> str: ...


def size(length: float) -> str:
    if length < 1000:
        return f"{length:.0f} B"
    return f"{length / 1e3:.1f} kB" if length < 999_950 else f"{length / 1e6:,.1f} MB"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def dollars(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"about ${cost:,.2f}" if cost >= 0.01 or cost == 0 else f"about ${cost:.4f}"


def clip(text: str | bytes, length: int) -> str:
    """Return the start of `text`, and say how much is left out. Only that much of it is decoded."""
    shown = text[:length].decode(errors="ignore") if isinstance(text, bytes) else text[:length]
    if len(text) <= length:
        return shown
    whole = len(text if isinstance(text, bytes) else text.encode(errors="replace"))
    return f"{shown}… ({size(whole)} in all)"


def runtime_label(setup: Setup) -> str:
    if setup.mode == "replay":
        return "live replay in local V8" if setup.live else "replay in local V8"
    return {"local": "local V8", "hosted": "hosted", "direct": "direct calls"}[setup.route]


def model_label(setup: Setup) -> str:
    if setup.mode in ("execute", "replay"):
        return "no model"
    if setup.model is None:
        return "model not recorded"
    if setup.model.scripted:
        return "scripted, not OpenAI's runtime" if setup.route == "hosted" else "scripted model"
    return shorten(setup.model.name, 80)


def totals(record: Record) -> list[str]:
    """List the turns, calls, tokens and cost, as far as they are known."""
    usage, info = record.usage, record.setup.model
    parts = [count(usage.turns, "turn")] if usage.requests else []
    if usage.requests > usage.turns:
        parts.append(count(usage.requests, "request"))
    if usage.retries:
        parts.append(f"{usage.retries:,} retried")
    parts.append(count(len(record.calls), "call"))
    if not (info and info.scripted):
        when = " when recorded" if record.setup.played else ""
        if usage.total_tokens is not None:
            parts.append(count(usage.total_tokens, "token") + when)
        if usage.cost is not None:
            parts.append(dollars(usage.cost) + when)
    return parts


def notes(record: Record, hints: Hints) -> list[str]:
    """List what a reader must know to take the run for what it is. Backticks mark code."""
    setup, found = record.setup, []
    if setup.played:
        name = shorten(setup.cassette or "", 200)
        found.append(f"Played from the cassette `{name}`: no request went to the model.")
    if setup.mode == "replay" and not setup.live:
        found.append("Replayed against recorded results: no model and no tool ran.")
    if setup.mode == "import":
        found += _notes_on_import(record)
    if record.stopped_by and record.status == "completed":
        found.append(
            f"The run ended when `{shorten(record.stopped_by.tool, 80)}` succeeded, as `stop_after` asks."
        )
    if _wrote_program_as_text(record):
        found.append(
            "The answer holds a program, which was not run. If this model cannot call tools, "
            'use `ptc.OpenAIModel(..., programs="text")`.'
        )
    if record.status == "failed" and record.resumable and hints.can_resume:
        found.append(f"To try again from here, use {hints.resume()}. That runs no tool a second time.")
    return [*found, hints.note] if hints.note else found


def user_label(record: Record) -> str:
    """Say who played the user after the prompt, if anyone did."""
    if (user := record.setup.user) is None:
        return ""
    if user.model is None:
        return "user played by a function" if user.function else "scripted user"
    if user.model.scripted:
        return "user played by a scripted model"
    tokens = record.user_usage.total_tokens
    return f"user played by {shorten(user.model.name, 80)}" + (
        f", {count(tokens, 'more token')}" if tokens else ""
    )


def _notes_on_import(record: Record) -> list[str]:
    found, info = ["Imported from a log: nothing ran here."], record.setup.model
    if any(map(determinism_of, record.items)) and not (info and info.scripted):
        found.append("Its programs ran in local V8, not on OpenAI's runtime.")
    if record.status == "interrupted":
        found.append("The log ends before the run does.")
    return found + [f"Not imported: {shorten(line, 300)}." for line in record.setup.left_out[:20]]


def _wrote_program_as_text(record: Record) -> bool:
    info = record.setup.model
    expects_call = record.setup.route == "local" and info is not None and info.programs == "tool"
    return expects_call and not record.programs and bool(_FENCED_PROGRAM.search(record.answer or ""))


def calls_title(call: Call) -> str:
    """Name calls that belong to no program on record, as when a log starts in the middle of one."""
    return "Direct calls" if call.caller == "direct" else "Calls of a program that is not in the log"


def state_of(call: Call) -> str:
    """Return a call's status, or a more telling word where the status alone would mislead."""
    result = call.result_json
    if call.status == "rejected" and result is None and call.started is None and call.failure is None:
        return "not started"
    if call.status != "ok" or not result or not result.startswith(b"{"):
        return call.status
    may_be_error = b'"error"' in result if len(result) <= _PARSED_BYTES else result.startswith(b'{"error"')
    return "error value" if may_be_error and call.result.get("error") else "ok"


def not_ok(calls: Iterable[Call]) -> list[Call]:
    """Pick the calls whose `state_of` is not ok. Of thousands, most are passed over at a glance."""
    suspects = [c for c in calls if c.status != "ok" or b'"error"' in (c.result_json or b"")[:_PARSED_BYTES]]
    return [call for call in suspects if state_of(call) != "ok"]


def waiting(record: Record, now: float) -> str | None:
    """Count the wait for a model that has sent nothing yet, and the retries so far."""
    if record.waiting_for_user:
        return "Waiting for the user."
    if not record.waiting_for_model or any(record.draft.values()):
        return None
    said = f"Waiting for the model: {now - record.asked_at:.0f} s."
    if retries := record.retries[:]:
        left = retries[-1].at + retries[-1].wait - now
        when = f"in {math.ceil(left)} s" if left > 0 else "is under way"
        said += f" Retry {len(retries)} {when}. {shorten(retries[-1].error.message, 300)}"
    return said


def stopped(record: Record, hints: Hints) -> str | None:
    """Say how far an interrupted run got, and how to go on. A rerun is never the advice."""
    if record.status != "interrupted" or record.setup.mode == "import":
        return None
    cut_off = Counter(call.status == "unknown" for call in record.cut_off)
    waits = sum(not call.finished for call in record.calls)
    finished = len(record.calls) - cut_off.total() - waits
    parts = (
        [f"{finished:,} of {count(len(record.calls), 'call')} finished"]
        if record.calls
        else ["No call was made"]
    )
    parts += [f"{cut_off[True]:,} cut off while running"] * bool(cut_off[True])
    parts += [f"{cut_off[False] + waits:,} not started"] * bool(cut_off[False] + waits)
    if not (record.resumable and hints.can_resume):
        return ", ".join(parts) + "."
    doubt = ", and asks before it runs a call that may have written" if record.in_doubt else ""
    return f"{', '.join(parts)}. To go on, use {hints.resume()}. That repeats no finished call{doubt}."


def reached_model(record: Record, program: Program) -> bool:
    """Say whether a model was given the program's output."""
    if record.setup.mode in ("execute", "replay") or not program.finished:
        return False
    if program.hosted or program.item is None:
        return True
    return any(span.start > program.item for span in record.response_spans)


def sent_to_model(record: Record, program: Program) -> str | None:
    """Return the very text that told a model how the program went, or None if none was sent."""
    if not reached_model(record, program):
        return None
    if program.hosted or program.item is None:
        return program.output
    span = next(span for span in record.response_spans if program.item in span)
    asked, later = record.items[program.item], record.items[span.stop :]
    if is_reply(asked):  # A program that was written as text is answered in a user message.
        texts = [item.get("content") for item in later if item.get("role") == "user"]
    else:
        outputs = filter(is_function_output, later)
        texts = [item.get("output") for item in outputs if item.get("call_id") == asked.get("call_id")]
    # One response may hold several programs, and a server may give them all one id.
    starts = {other.item for other in record.programs}
    earlier = (record.items[n] for n in range(span.start, program.item) if n in starts)
    position = sum(item.get("call_id") == asked.get("call_id") for item in earlier)
    return text_of(texts[position]) if position < len(texts) else program.output
