"""Hold all that the engine says to a model: how to write a program, how it went, how to play a user."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from string import Template

from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import NEXT_PAGE, Call, Program
from ptc_notebook.record.items import LONGEST_OUTPUT, user_message
from ptc_notebook.record.setup import Item, Schema, ToolSpec
from ptc_notebook.record.text import count, shorten
from ptc_notebook.tools.declarations import declare, list_as_calls

_AS_TOOL = """\
Runs a JavaScript program that calls the tools declared below, and returns only what it passes to text(). \
Use it to fetch, join, filter and total data, and emit a small result that holds the evidence for your answer.

- Plain JavaScript with top-level await: no types, imports, Node, network or files. Nothing is kept between \
programs.
- `await tools.name({{...}})` gives the parsed result. Run independent calls together with Promise.all.
- A call that fails does not throw: it gives {{error: string}}. Check for that, and report it in the output.
- text(value) emits a string as it is, and any other value as JSON. image(dataUrl) emits a picture.

{declarations}"""

# For small models. It is tuned on benchmarks/tasks, so run those after any change: see docs/small-models.md.
_AS_TEXT = Template(Path(__file__).with_name("text_instructions.txt").read_text("utf-8").strip())

_OUTPUT_AS_TEXT = "The program's output:\n{output}\n\nNow answer the question from this output, without code."

MUST_WRITE_PROGRAM = "Your first reply must be a program."
NOT_A_PROGRAM = (
    'Nothing ran. The arguments must be one JSON object with the program as a string: {"code": "..."}.'
)
CODE_PARAMETER = "The JavaScript program, without a Markdown fence."

_ANSWER_AS = (
    "Give your final answer as one JSON value, with no other text, that fits this JSON Schema:\n{schema}"
)
ANSWER_AGAIN = "Your answer does not fit the schema, so give it again as JSON alone. The fault: "
LATE_NOTES = "Notes came with the results of your calls."
ANSWER_WITH_NOTES = (
    "\n\nFetch whatever your answer still lacks, and repeat no write. Then give your whole answer again."
)
_WORK_STOPPED = "Your work on that was stopped before you were told how it went."

_AS_USER = """\
You play a person who is talking with an assistant. This is your part:

{instructions}

Write only that person's next message, in their own words. Give a detail when you are asked for it, and \
invent none that your part lacks. When you have what you came for, or it cannot be had, reply with only \
{stop}"""
GREETING = "Hello. How can I help you?"

_MOST_LISTED = 20
_MOST_MISTAKES = 2


def program_tool_description(tools: Sequence[ToolSpec]) -> str:
    return _AS_TOOL.format(declarations=declare(tools))


def text_instructions(tools: Sequence[ToolSpec]) -> str:
    return _AS_TEXT.substitute(tools=list_as_calls(tools))


def report(
    program: Program,
    writers: Collection[str],
    *,
    as_text: bool,
    mistakes: Sequence[str] = (),
    is_repeat: bool = False,
) -> str:
    """Tell the model of a finished program. With `as_text`, the report goes in a user message."""
    is_sound = program.error is None and not mistakes
    if is_sound and program.output:
        if not as_text:
            return program.output  # Exactly what the hosted runtime would give it.
        return _OUTPUT_AS_TEXT.format(output=program.output)
    if is_sound and program.images:
        return f"The program emitted {count(len(program.images), 'image')} and no text."
    parts = [_what_went_wrong(program, bool(mistakes)), *mistakes[:_MOST_MISTAKES]]
    if program.output:
        parts.append(f"Its output{' before that' if program.error else ''}:\n{program.output}")
    if failed := [call for call in program.calls if call.failed and call.result_json]:
        example = shorten((failed[0].result_json or b"").decode(), 400)
        parts.append(f"{count(len(failed), 'call')} failed. The first, {failed[0].label}, gave {example}")
    parts += _writes_made(program.calls, writers)
    # A tool that failed may work the next time.
    if is_repeat and program.error and not any(call.failed for call in program.calls):
        parts.append("You sent this same program before. It will fail until you change it.")
    if program.error or as_text:
        parts.append(
            "Write the whole program again, corrected" + (", in one ```js block." if as_text else ".")
        )
    return "\n\n".join(parts)


def output_too_long(length: int) -> str:
    return (
        f"Error: the program ran, but its output has {length:,} characters, and you can be sent at most "
        f"{LONGEST_OUTPUT:,}. Filter or summarise before calling text()."
    )


def notes(calls: Sequence[Call]) -> str:
    """Write what connectors said beside these calls' results: for each tool, its last unheeded note."""
    by_tool: dict[str, list[Call]] = {}
    noted = {call.tool for call in calls if call.note}
    made = {(c.tool, canonical(c.arguments_json)) for c in calls if c.tool in noted and c.status == "ok"}
    for call in calls:
        if call.note and (call.tool, _next_page(call)) not in made:
            by_tool.setdefault(call.tool, []).append(call)
    return "".join(
        f"\n\nNote on {last.label}: {last.note}"
        + (f" {count(len(others), 'other call')} to {last.tool} had such a note." if others else "")
        for *others, last in by_tool.values()
    )


def _next_page(call: Call) -> bytes | None:
    """Return the arguments for the next page, if the note on `call` names them."""
    try:
        wanted, _ = json.JSONDecoder().raw_decode(call.note.partition(NEXT_PAGE)[2])
    except ValueError:
        return None
    return canonical(json.dumps(wanted).encode())


def is_late_notes(item: Item) -> bool:
    return item.get("role") == "user" and str(item.get("content")).startswith(LATE_NOTES)


def answer_as(schema: Schema) -> str:
    return _ANSWER_AS.format(schema=json.dumps(schema, ensure_ascii=False, separators=(",", ":")))


def play_the_user(instructions: str, stop: str) -> str:
    return _AS_USER.format(instructions=instructions, stop=stop)


def note_on_writes(calls: Sequence[Call], writers: Collection[str]) -> list[Item]:
    """Return a message that lists the writes among `calls`, or nothing if they made none."""
    made = _writes_made(calls, writers)
    return [user_message("\n\n".join([_WORK_STOPPED, *made]))] if made else []


def is_note_on_writes(item: Item) -> bool:
    return str(item.get("content")).startswith(_WORK_STOPPED)


def _writes_made(calls: Sequence[Call], writers: Collection[str]) -> list[str]:
    writes = [call for call in calls if call.took_effect and call.tool in writers]
    return [
        *_listed("These writes completed", [call for call in writes if call.status == "ok"]),
        *_listed("These writes may have completed", [call for call in writes if call.status != "ok"]),
    ]


def _what_went_wrong(program: Program, has_mistakes: bool) -> str:
    if program.error is None and has_mistakes:
        return "The program has a mistake, so its output is wrong."
    if program.error is None:
        return "The program ran, but emitted no text. Only what it passes to text() comes back."
    line = program.error.line
    if line is None:
        return f"The program failed: {program.error.message}"
    source = "".join(program.code.split("\n")[line - 1 : line]).strip()
    return (
        f"The program failed on line {line}: {program.error.message}\nLine {line} is: {shorten(source, 200)}"
    )


def _listed(heading: str, calls: list[Call]) -> list[str]:
    lines = [f"- {call.label}" for call in calls[:_MOST_LISTED]]
    more = [f"- and {len(calls) - _MOST_LISTED} more"] if len(calls) > _MOST_LISTED else []
    return ["\n".join([f"{heading}; do not repeat them:", *lines, *more])] if calls else []
