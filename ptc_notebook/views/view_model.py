"""Build the view model of `model.py` from a record. Every view of a run is drawn from it."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields

from ptc_notebook.models.activity import activities
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.events import CallStarted, ProgramStarted, UserSpoke
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import approvals, conversation, model, wording
from ptc_notebook.views.highlight import markdown_tree
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.listing import listing
from ptc_notebook.views.trouble import trouble
from ptc_notebook.views.waterfall import Rows, time_line

# Anything else in `src` could be fetched from the network.
_INLINE_IMAGE = re.compile(r"data:image/[\w.+-]+[;,]")
_STEP_EVENTS = {ProgramStarted, CallStarted, UserSpoke}
_FAILURE_TITLES = {
    "syntax": "Syntax error",
    "exception": "The program threw",
    "limit": "A limit was reached",
    "stalled": "The program stalled",
    "crashed": "V8 crashed",
    "tool": "A tool failed",
    "model": "The model request failed",
    "replay": "The replay stopped",
    "user": "The user could not answer",
}


@dataclass(frozen=True, slots=True)
class ViewLimits:
    """How much of each thing a view holds. A usual run fits whole, and the rest is counted.

    Attributes:
        calls: The rows that all the steps share.
        text_characters: The length of a prompt, a message, an output or an error.
        value_characters: The length of a listed call's arguments, result, traceback or prints.
        held_characters: The length of each argument of a call that waits for a decision.
    """

    steps: int = 40
    messages: int = 100
    calls: int = 120
    notices: int = 12
    approvals: int = 100
    code_lines: int = 200
    code_characters: int = 16_000
    text_characters: int = 12_000
    value_characters: int = 1000
    held_characters: int = 100_000
    images: int = 12
    image_bytes: int = 300_000

    def scaled(self, scale: float) -> ViewLimits:
        return ViewLimits(**{name: max(1, int(most * scale)) for name, most in asdict(self).items()})


WHOLE = ViewLimits(*(sys.maxsize for _ in fields(ViewLimits)))


def run_model(
    record: Record,
    findings: Sequence[wording.Finding] = (),
    notes: Sequence[str] = (),
    *,
    limits: ViewLimits = WHOLE,
    hints: Hints | None = None,
    choose: Callable[[list[Call]], list[Call]] = list,
    now: float | None = None,
    plain: bool = False,
) -> model.Run:
    """Build the view model of a run. While the run goes on, another thread may be adding to it.

    Args:
        record: The run.
        findings: The faults of its programs.
        notes: Further sentences for the reader, such as which programs were not checked for faults.
        limits: How much of each thing to include.
        hints: How the view names the run. By default its hints are only words.
        choose: A function that picks and orders the calls of each step that get a row.
        now: The seconds for which a live run has gone on.
        plain: Whether to leave code and Markdown unparsed, for a view that is text.
    """
    setup, hints, clock = record.setup, hints or Hints(), max(now or 0, record.duration)
    is_conversation, every_step = conversation.is_conversation(record), _steps(record)
    chosen = every_step[-limits.steps :]
    calls_of = [(step.calls if isinstance(step, Program) else step)[:] for step in chosen]
    rows = Rows(record, limits.value_characters)  # After the steps, so that it knows each of their calls.
    steps: list[model.Step] = []
    for step, calls in zip(chosen, calls_of, strict=True):
        sites, is_program, others = rows.sites(calls), isinstance(step, Program), wording.not_ok(calls)
        steps.append(
            {
                "title": "Tool calls" if is_program else wording.calls_title(calls[0]),
                "program": _program(record, step, sites, findings, limits, plain)
                if isinstance(step, Program)
                else None,
                "direct": not is_program and calls[0].caller == "direct",
                "calls": [rows.of(call) for call in choose(calls)[: max(1, limits.calls // len(chosen))]],
                "sites": sites,
                "total": len(calls),
                "done": len(calls) - sum(not call.finished for call in others),
                "failed": sum(call.failed for call in others),
                "printed": len([call for call in calls if call.printed]),
                "returned": sum([len(call.result_json or b"") for call in calls]),
                **time_line(calls, clock),
            }
        )
    unfinished = record.partial_answer or record.draft["answer"]
    answer = wording.clip(unfinished or record.answer or "", limits.text_characters)
    cut_off, draft = bool(unfinished) and record.status != "running", record.draft["program"]
    messages: list[model.Message] = []
    if is_conversation:
        places = [
            (step if isinstance(step, Program) else step[0]).item or len(record.items) for step in chosen
        ]
        messages = conversation.messages(record, places, limits.text_characters, limits.value_characters)
        messages += [conversation.message("assistant", answer, cut_off=cut_off)] if unfinished else []
    shown = _latest_messages(messages, limits.messages, answer, plain)
    wrong = trouble(record, rows.numbers)
    has_failed_write = wrong is not None and wrong["writes"] and record.status == "completed"
    prompt = (
        conversation.text_of(record, record.spoken[0])
        if record.spoken and record.spoken[0].role == "user"
        else setup.prompt or ""
    )
    return {
        "id": record.id,
        "status": record.status,
        "outcome": "completed, but a write went wrong" if has_failed_write else record.status,
        "live": now is not None,
        "now": clock,
        "runtime": wording.runtime_label(setup),
        "model": wording.model_label(setup),
        "totals": wording.totals(record),
        "took": None if setup.mode == "import" else wording.duration(clock),  # A log holds no timings.
        "prompt": wording.clip(prompt, limits.text_characters),
        "answer": [] if plain or is_conversation else markdown_tree(answer),
        "answer_text": answer,
        "cut_off": cut_off,
        "conversation": shown,
        "messages_left_out": len(messages) - len(shown),
        "user": wording.user_label(record),
        "error": _failure(record.error, limits),
        "stopped": wording.stopped(record, hints),
        "trouble": wrong,
        "findings": [_finding(record, finding, limits, hints) for finding in findings],
        "notes": [
            *wording.notes(record, hints),
            *map(hints.filled_in, notes),
        ],
        "hints": {
            "inspect": str(hints.inspect()),
            "resume": str(hints.resume()),
            "decide": approvals.advice(record, hints),
        },
        "approvals": approvals.approvals(record, limits.held_characters, hints),
        "activities": [
            {
                "name": done.name,
                "given": wording.clip(done.given, limits.value_characters),
                "result": wording.clip(done.result, limits.value_characters),
                "failed": done.failed,
            }
            for done in activities(record)
        ],
        "steps": steps,
        "steps_left_out": len(every_step) - len(chosen),
        "draft": listing(draft, limits.code_lines, limits.code_characters, plain=plain) if draft else None,
        "waiting": wording.waiting(record, clock) if now is not None else None,
        "silence": silence.message if now is not None and (silence := record.silence) else None,
    }


def _steps(record: Record) -> list[Program | list[Call]]:
    """List each program and each stretch of direct calls, in order. The user's turn ends a stretch."""
    found: list[Program | list[Call]] = []
    stretch: list[Call] = []
    for event in [event for event in record.events[:] if type(event) in _STEP_EVENTS]:
        # A live record holds an event a moment before the program or the call that it starts.
        if isinstance(event, ProgramStarted) and event.program_id in record.programs_by_id:
            found.append(record.programs_by_id[event.program_id])
        elif isinstance(event, UserSpoke):
            stretch = []
        elif isinstance(event, CallStarted) and not event.program_id and event.call_id in record.calls_by_id:
            call = record.calls_by_id[event.call_id]
            if not (stretch and found[-1] is stretch and stretch[0].caller == call.caller):
                found.append(stretch := [])
            stretch.append(call)
    return found


def _latest_messages(every: list[model.Message], most: int, answer: str, plain: bool) -> list[model.Message]:
    """Keep the first message, which says what it is all about, and the last ones."""
    if len(every) > most:
        first, *dropped = every[: -max(1, most - 1)] or every[:1]
        first["steps"] += [step for message in dropped for step in message["steps"]]
        every = [first, *every[len(dropped) + 1 :]]
    replies = [message for message in every if message["role"] == "assistant"]
    for reply in () if plain else replies:
        reply["markdown"] = markdown_tree(reply["text"])
    if replies and not replies[-1]["earlier"]:
        replies[-1]["is_answer"] = replies[-1]["text"] == answer.strip()
    return every


def _failure(error: Failure | None, limits: ViewLimits) -> model.Failure | None:
    if error is None:
        return None
    place = f" on line {error.line}" if error.line else ""
    return {
        "kind": error.kind,
        "title": f"{_FAILURE_TITLES.get(error.kind, 'The run failed')}{place}.",
        "message": wording.clip(error.message, limits.text_characters),
        "line": error.line,
    }


def _finding(record: Record, finding: wording.Finding, limits: ViewLimits, hints: Hints) -> model.Finding:
    index = getattr(finding, "program", -1)
    return {
        "code": shorten(finding.code, 80),
        "title": wording.FINDING_TITLES.get(finding.code, shorten(finding.code, 80)),
        "message": wording.clip(hints.filled_in(finding.message), max(limits.value_characters, 600)),
        "line": finding.line,
        "program": len(record.programs) - 1 if index == -1 else index,
    }


def _program(
    record: Record,
    program: Program,
    sites: list[model.Site],
    findings: Sequence[wording.Finding],
    limits: ViewLimits,
    plain: bool,
) -> model.Program:
    index, total = record.programs.index(program), len(record.programs)
    marks = {
        finding.line: "amber"
        for finding in (() if plain else findings[: limits.notices])
        if finding.line and getattr(finding, "program", -1) in (index, index - total)
    }
    if program.error and program.error.line:
        marks[program.error.line] = "red"
    aside = [] if program.status == "completed" else [str(program.status)]
    if (language := record.language_of(program)) != "javascript":
        aside.append(language.title())
    if program.hosted:
        aside.append(f"hosted · {count(program.requests, 'request')}")
    elif program.cpu_seconds is not None:
        aside.append(f"{wording.duration(program.cpu_seconds)} in JavaScript")
    sent = wording.sent_to_model(record, program)
    # A message gets no banner of its own if the run's error, or what the model was sent, already has it.
    elsewhere = f"{record.error.message if record.error else ''}\n{sent or ''}"
    return {
        "index": index,
        "title": f"Program {index + 1} of {total}" if total > 1 else "Program",
        "aside": " · ".join(aside),
        "status": program.status,
        "finished": program.finished,
        "requests": program.requests if program.hosted else None,
        "error": _failure(program.error, limits),
        "error_is_told": program.error is not None and program.error.message in elsewhere,
        "ended_run": program.error is not None and program.error == record.error and index == total - 1,
        "output": _output(program, sent, limits),
        **listing(
            program.code,
            limits.code_lines,
            limits.code_characters,
            sites=sites,
            marks=marks,
            plain=plain or language != "javascript",
        ),
    }


def _output(program: Program, sent: str | None, limits: ViewLimits) -> model.Output | None:
    emitted = program.output
    text = emitted if sent is None else sent
    if not (text or program.images or program.status == "completed"):
        return None
    images: list[str] = []
    space, image_bytes = limits.image_bytes, sum(map(len, program.images))
    for url in program.images:
        if len(url) <= space and len(images) < limits.images and _INLINE_IMAGE.match(url):
            images.append(url)
            space -= len(url)
    unsent = {
        "completed": "what a model would see",
        "incomplete": "before the error" if program.error else "cut off: the program did not finish",
    }
    return {
        "aside": unsent.get(program.status, "so far") if sent is None else "what the model saw",
        "label": "Program emitted" if sent is None else "Model saw",
        "text": wording.clip(text, limits.text_characters),
        "bytes": len(text.encode(errors="replace")) + image_bytes,
        "emitted": None if emitted == text else wording.clip(emitted, limits.text_characters),
        "emitted_bytes": len(emitted.encode(errors="replace")) + image_bytes,
        "was_seen": sent is not None and not program.error,
        "images": images,
        "images_left_out": len(program.images) - len(images),
    }
