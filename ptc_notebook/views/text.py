"""Draw the view model as short text.

Notebook tests compare this text, so it holds no time and no id. The order in which calls are issued
can depend on which finished first, so calls are sorted wherever they are listed, and have no numbers.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptc_notebook.record.calls import Call
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten, valid_unicode
from ptc_notebook.views import model, wording
from ptc_notebook.views.conversation import is_conversation
from ptc_notebook.views.trouble import severity
from ptc_notebook.views.view_model import ViewLimits, run_model

# Enough to read a usual run in a terminal; the record has the rest.
_LIMITS = ViewLimits(
    steps=4,
    messages=20,
    calls=sys.maxsize,
    code_lines=20,
    code_characters=sys.maxsize,
    text_characters=sys.maxsize,
    value_characters=sys.maxsize,
    held_characters=1,
)
_LINE_LENGTH = 160
_MOST = 10
_CALLS = 3
_TEXT_LENGTH = 600
_ANSWER_LENGTH = 2000

# It changes whenever a tool's cell is run again, and nbval numbers no cells. The HTML keeps it.
_CELL_NUMBER = re.compile(r"Cell In\[\d+\], line")
# A terminal would obey the control characters in a tool's or a model's text.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"}


def printable(text: str) -> str:
    return valid_unicode(text).replace("\r\n", "\n").translate(_CONTROLS)


def account(record: Record, findings: Sequence[wording.Finding] = ()) -> str:
    """Tell of a run's programs, calls and output, in the same text whenever the run does the same."""
    limits = replace(_LIMITS, steps=_LIMITS.messages) if is_conversation(record) else _LIMITS
    run = run_model(record, findings, limits=limits, choose=_worth_listing, plain=True)
    return printable(_CELL_NUMBER.sub("Your cell, line", "\n".join(_run(run))))


def _worth_listing(calls: list[Call]) -> list[Call]:
    """Pick the worst failures, and then the first calls that printed. A call may come in both."""
    failed = sorted(
        (c for c in wording.not_ok(calls) if c.failed), key=lambda c: (severity(c), c.tool, c.arguments_json)
    )
    printed = sorted((c for c in calls if c.printed), key=lambda c: (c.tool, c.arguments_json, c.status))
    return failed[:_CALLS] + printed[:_CALLS]


def _run(run: model.Run) -> Iterator[str]:
    yield " · ".join(
        [run["outcome"], run["runtime"], run["model"], *run["totals"], *filter(None, [run["user"]])]
    )
    is_untold = not any(step["program"] and step["program"]["ended_run"] for step in run["steps"])
    if run["stopped"]:  # Its error, if it has one, says what was lost of its record.
        yield from [_failure(run["error"])] if is_untold and run["error"] else []
        yield run["stopped"]
    if (trouble := run["trouble"]) and (trouble["writes"] or run["steps_left_out"]):  # Or its step has it.
        yield trouble["title"]
        yield from (
            f"  {call['state']}: {call['label']}  {call['why']}".rstrip() for call in trouble["calls"]
        )
    yield from run["notes"]
    if run["prompt"] and not run["conversation"]:
        yield _field("Prompt", run["prompt"], 300)
    for finding in run["findings"][:_MOST]:
        place = f", line {finding['line']}" if finding["line"] else ""
        yield _field(f"Finding ({finding['code']}{place})", finding["message"])
    yield from _more(len(run["findings"]) - _MOST, "more finding")
    yield from _more(len(run["activities"]) - _MOST, "earlier item", " of searches and hosted tools")
    for done in run["activities"][-_MOST:]:
        title = " ".join([shorten(done["name"], 80), *shorten(done["given"], _LINE_LENGTH).split()])
        yield _field(title + (" failed" if done["failed"] else ""), done["result"], 300)
    yield from _more(run["steps_left_out"], "earlier step")
    for step in () if run["conversation"] else run["steps"]:
        yield from _step(step, run)
    yield from _conversation(run)
    if pending := sorted((c["label"], c["reason"]) for c in run["approvals"] if c["decision"] == "pending"):
        yield "Waiting for a decision:"
        yield from _some([f"{label}  {reason}" for label, reason in pending[:_MOST]], len(pending))
    if is_untold and run["error"] and not run["stopped"]:
        yield _failure(run["error"])
    if run["answer_text"] and not run["conversation"]:
        yield _field("Answer, cut off" if run["cut_off"] else "Answer", run["answer_text"], _ANSWER_LENGTH)


def _conversation(run: model.Run) -> Iterator[str]:
    for position, message in enumerate(run["conversation"]):
        speaker = "Answer" if message["is_answer"] else message["role"].capitalize()
        speaker += " (earlier)" * message["earlier"] + ", cut off" * message["cut_off"]
        yield _field(speaker, message["text"], _ANSWER_LENGTH if message["is_answer"] else 300)
        yield from _more(0 if position else run["messages_left_out"], "more message")
        for index in message["steps"]:
            yield from map(_indent, _step(run["steps"][index], run))


def _step(step: model.Step, run: model.Run) -> Iterator[str]:
    program, returned = step["program"], wording.size(step["returned"])
    if program is None:
        yield f"{step['title']}: {returned} returned" if step["returned"] else f"{step['title']}:"
        yield from _calls(step, run)
        return
    requests = "" if program["requests"] is None else f", {count(program['requests'], 'request')}"
    yield f"{program['title'].partition(' of ')[0]}: {program['status']}{requests}"
    for line in program["lines"]:
        code = shorten("".join(text for _, text in line["tokens"]), _LINE_LENGTH)
        yield f"{'>' if line['mark'] else ' '}{line['number']:3} | {code}".rstrip()
    skipped = program["skipped_after"] + sum(line["skipped_before"] for line in program["lines"])
    yield from map(_indent, _more(skipped, "more line"))
    yield from _calls(step, run)
    if output := program["output"]:
        if emitted := output["text"] if output["emitted"] is None else output["emitted"]:
            yield _indent(_field("Output", emitted))
        if images := len(output["images"]) + output["images_left_out"]:
            yield f"  {count(images, 'image')}"
    if step["returned"] and program["finished"]:
        verb = "the model saw" if output and output["was_seen"] else "the program emitted"
        yield f"  Tools returned {returned}; {verb} {wording.size(output['emitted_bytes'] if output else 0)}."
    if program["error"]:
        yield _indent(_failure(program["error"]))


def _calls(step: model.Step, run: model.Run) -> Iterator[str]:
    for site in step["sites"][:_MOST]:
        parts = [count(site["calls"], "call"), *(f"{n:,} {s}" for s, n in sorted(site["states"].items()))]
        parts += [f"{site['not_run']:,} not run"] if site["not_run"] else []
        place = f" (line {site['line']})" if site["line"] else ""
        yield f"  {shorten(site['tool'], 80)}{place}: {', '.join(parts)}"
    if len(step["sites"]) > _MOST:
        yield f"  … calls from {count(len(step['sites']) - _MOST, 'more place')}"
    error, failures = (
        (step["program"] and step["program"]["error"]) or run["error"],
        min(step["failed"], _CALLS),
    )
    told = error["message"] if error else None
    yield from _some([_failed_call(call, told) for call in step["calls"][:failures]], step["failed"])
    prints = [_field(f"{c['label']} printed", c["printed"].rstrip(), 200) for c in step["calls"][failures:]]
    yield from _some(prints, step["printed"])


def _failed_call(call: model.Call, told: str | None) -> str:
    said = [wording.clip(part, 300).rstrip() for part in (call["result"], call["detail"]) if part]
    if call["result"] is None and told is not None and call["detail"] in told:
        said = []  # The error, which follows, says it all.
    return "\n  ".join([f"{call['state']}: {call['label']}", *(part.replace("\n", "\n  ") for part in said)])


def _some(listed: list[str], total: int) -> Iterator[str]:
    yield from (_indent(shorten(text, 2 * _TEXT_LENGTH)) for text in listed)
    if total > len(listed):
        yield f"  … and {total - len(listed):,} more"


def _more(number: int, noun: str, rest: str = "") -> list[str]:
    return [f"… {count(number, noun)}{rest}"] if number > 0 else []


def _failure(error: model.Failure) -> str:
    place = f"line {error['line']}: " if error["line"] else ""
    return _field(f"Error ({error['kind']})", place + error["message"], _ANSWER_LENGTH)


def _field(name: str, text: str, length: int = _TEXT_LENGTH) -> str:
    return f"{name}: {wording.clip(text, length)}".replace("\n", "\n  ")


def _indent(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
