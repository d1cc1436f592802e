"""The view model is a run as plain JSON, from which the static HTML and the explorer are both drawn.

It holds text and never markup. `frontend/src/model.ts` declares the same shape for the browser.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace

from ptc_notebook.models.activity import Activity, activities
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import naming, outline, wording
from ptc_notebook.views.approvals import approvals
from ptc_notebook.views.highlight import markdown_tree
from ptc_notebook.views.hints import Hints
from ptc_notebook.views.listing import listing
from ptc_notebook.views.waterfall import Json, Rows, time_line, tool_colours

# Anything else in `src` could be fetched from the network.
_INLINE_IMAGE = re.compile(r"data:image/[\w.+-]+[;,]")
_FAILURE_TITLES = {
    "syntax": "Syntax error",
    "exception": "The program threw",
    "limit": "A limit was reached",
    "stalled": "The program stalled",
    "crashed": "V8 crashed",
    "tool": "A tool failed",
    "model": "The model request failed",
    "replay": "The replay stopped",
}


@dataclass(frozen=True, slots=True)
class ViewLimits:
    """These say how much of each thing a view holds. A usual run fits whole, and the rest is counted."""

    steps: int = 12
    calls: int = 120
    """The steps share these."""
    notices: int = 12
    approvals: int = 100
    code_lines: int = 200
    code_characters: int = 16_000
    text_characters: int = 12_000
    """This bounds a prompt, an answer, an output or an error."""
    value_characters: int = 1000
    """This bounds a listed call's arguments, result, traceback or prints."""
    held_characters: int = 100_000
    """This bounds each argument of a call that waits for a decision."""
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
    name: str | None = None,
    choose: Callable[[list[Call]], list[Call]] = list,
    now: float | None = None,
) -> Json:
    """This builds the view model of a run. While the run goes on, another thread may be adding to it.

    Args:
        record: The run.
        findings: The faults of its programs.
        notes: Further sentences for the reader, such as which programs were not checked for faults.
        limits: How much of each thing to include.
        name: A Python expression for the run, or its id if it is kept, from which the hints are made.
        choose: This picks and orders the calls of each step that get a row.
        now: The seconds for which a live run has gone on.
    """
    setup, clock = record.setup, max(now or 0, record.duration)
    hints = hints or (name if isinstance(name, Hints) else None)
    said = naming.hints(name) if hints is None else _said(hints)
    left_out, chosen = outline.last(outline.steps(record), limits.steps)
    calls_of = [(step.calls if isinstance(step, Program) else step)[:] for step in chosen]
    rows = Rows(record, limits.value_characters)  # After the steps, so that it knows each of their calls.
    steps = [
        {
            "title": "Tool calls" if isinstance(step, Program) else wording.calls_title(step[0]),
            "program": _program(record, step, findings, limits) if isinstance(step, Program) else None,
            "direct": not isinstance(step, Program) and step[0].caller == "direct",
            "calls": [rows.of(call) for call in choose(calls)[: max(1, limits.calls // len(chosen))]],
            "total": len(calls),
            "done": sum(call.finished for call in calls),
            "returned": wording.returned_bytes(calls),
            **time_line(calls, clock),
        }
        for step, calls in zip(chosen, calls_of, strict=True)
    ]
    if record.status == "interrupted" and record.resumable:
        notes = [*notes, "`resume()` goes on with it. A write that was under way then waits for a decision."]
    draft, cut_off = record.draft["program"], wording.cut_off_reply(record)
    answer = wording.clip(record.answer or cut_off or record.draft["answer"], limits.text_characters)
    return {
        "id": record.id,
        "status": record.status,
        "live": now is not None,
        "now": clock,
        "runtime": wording.runtime_label(setup),
        "model": wording.model_label(setup),
        # A log holds no timings.
        "totals": [*wording.totals(record), *([] if setup.mode == "import" else [wording.duration(clock)])],
        "prompt": _prompt(setup, limits),
        "answer": markdown_tree(answer),
        "cut_off": bool(cut_off),
        "error": _failure(record.error, limits),
        "findings": [_finding(record, finding, limits) for finding in findings],
        "notes": [_with_hints(note, said) for note in (*wording.notes(record), *notes)],
        "hints": said,
        "approvals": approvals(record, limits.held_characters),
        "activities": [_activity(done, limits) for done in activities(record)],
        "steps": steps,
        "steps_left_out": left_out,
        "draft": listing(draft, limits.code_lines, limits.code_characters) if draft else None,
        "waiting": wording.waiting(record, clock),
    }


def _said(hints: Hints) -> dict[str, str]:
    found = {"inspect": hints.inspect(), "resume": hints.resume(), "findings": hints.python("findings()")}
    return {
        k: str(v) for k, v in (found | {"approve": hints.decide(True), "reject": hints.decide(False)}).items()
    }


def _prompt(setup: Setup, limits: ViewLimits) -> list[Json]:
    """A picture in a message is named and not shown, since showing it could fetch it."""
    if not setup.messages:
        text = wording.clip((setup.prompt or "").strip(), limits.text_characters)
        return [{"role": "", "text": text}] if text else []
    left_out, messages = outline.last(list(setup.messages), limits.notices)
    shown = [{"role": "", "text": f"… {count(left_out, 'earlier message')}"}] if left_out else []
    for message in messages:
        content = message.get("content") or message.get("output") or message.get("arguments") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        texts = (part.get("text") or f"[{str(part.get('type')).removeprefix('input_')}]" for part in parts)
        text = wording.clip(" ".join(texts).strip(), limits.text_characters // len(messages))
        shown.append(
            {"role": shorten(str(message.get("role") or message.get("name") or "tool"), 80), "text": text}
        )
    return shown


def _activity(done: Activity, limits: ViewLimits) -> Json:
    given, result = (wording.clip(text, limits.value_characters) for text in (done.given, done.result))
    return asdict(replace(done, given=given, result=result))


def _with_hints(note: str, hints: dict[str, str]) -> str:
    """The text of a view names no variable, so its notes speak of methods. Here they can be run."""
    return note.replace("`resume()`", hints["resume"]).replace("`run.findings()`", hints["findings"])


def _failure(error: Failure | None, limits: ViewLimits) -> Json | None:
    if error is None:
        return None
    title = _FAILURE_TITLES.get(error.kind, "The run failed") + (
        f" on line {error.line}." if error.line else "."
    )
    return {
        "title": title,
        "message": wording.clip(error.message, limits.text_characters),
        "line": error.line,
    }


def _finding(record: Record, finding: wording.Finding, limits: ViewLimits) -> Json:
    index = getattr(finding, "program", -1)
    return {
        "code": shorten(finding.code, 80),
        "title": wording.FINDING_TITLES.get(finding.code, shorten(finding.code, 80)),
        "message": wording.clip(finding.message, max(limits.value_characters, 1000)),
        "line": finding.line,
        "program": len(record.programs) - 1 if index == -1 else index,
    }


def _program(
    record: Record, program: Program, findings: Sequence[wording.Finding], limits: ViewLimits
) -> Json:
    index, total = record.programs.index(program), len(record.programs)
    marks = {
        finding.line: "amber"
        for finding in findings[: limits.notices]
        if finding.line and getattr(finding, "program", -1) in (index, index - total)
    }
    if program.error and program.error.line:
        marks[program.error.line] = "red"
    aside = [] if program.status == "completed" else [str(program.status)]
    if program.hosted:
        aside.append(f"hosted · {count(program.requests, 'request')}")
    elif program.cpu_seconds is not None:
        aside.append(f"{wording.duration(program.cpu_seconds)} in JavaScript")
    sent = wording.sent_to_model(record, program)
    # A message gets no banner of its own if the run's error, or what the model was sent, already has it.
    elsewhere = f"{record.error.message if record.error else ''}\n{sent or ''}"
    is_told = program.error is not None and program.error.message in elsewhere
    return {
        "index": index,
        "title": f"Program {index + 1} of {total}" if total > 1 else "Program",
        "aside": " · ".join(aside),
        "error": _failure(program.error, limits),
        "error_is_told": is_told,
        "ended_run": program.error is not None and program.error == record.error and index == total - 1,
        "output": _output(program, sent, limits),
        **listing(
            program.code,
            limits.code_lines,
            limits.code_characters,
            calls=program.calls,
            colours=tool_colours(record),
            marks=marks,
        ),
    }


def _output(program: Program, sent: str | None, limits: ViewLimits) -> Json | None:
    text = program.output if sent is None else sent
    if not (text or program.images or program.status == "completed"):
        return None
    images: list[str] = []
    space = limits.image_bytes
    for url in program.images:
        if len(url) <= space and len(images) < limits.images and _INLINE_IMAGE.match(url):
            images.append(url)
            space -= len(url)
    unsent = {"completed": "what a model would see", "incomplete": "before the error"}
    return {
        "aside": unsent.get(program.status, "so far") if sent is None else "what the model saw",
        "label": "Program emitted" if sent is None else "Model saw",
        "text": wording.clip(text, limits.text_characters),
        "bytes": len(text.encode(errors="replace")) + sum(map(len, program.images)),
        "images": images,
        "images_left_out": len(program.images) - len(images),
    }
