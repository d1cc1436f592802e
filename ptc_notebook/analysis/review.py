"""Tell a model of its program's mistakes before it answers from the output."""

from __future__ import annotations

import json
import re

from ptc_notebook.analysis.findings import findings_of
from ptc_notebook.record.calls import Program
from ptc_notebook.record.items import text_of
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten

# The finding's own fix, to check for `error`, would have the model report a call that it could repair.
_FAILURE_DROPPED = "A call failed, and the output shows no sign of that."
_WRONG_OUTPUT = ("missing-await", "absent-field", "lost-value", "text-arithmetic")
_MOST_CHECKED = 20


async def mistakes_in(record: Record, program: Program) -> list[str]:
    found = await findings_of(record, program)
    mistakes = [finding.message for finding in found if finding.code in _WRONG_OUTPUT]
    if made_up := _made_up_id(record, program):
        return [
            f"You made up {json.dumps(made_up, ensure_ascii=False)}: it is not in the question, and no tool "
            "gave it. Take it out. Pass a word of the question, or a value that another tool gives. "
            f"The question is: {shorten(record.setup.prompt or '', 400)}",
            *mistakes,
        ]
    is_dropped = any(finding.code == "failure-dropped" for finding in found)
    return mistakes or ([_FAILURE_DROPPED] if is_dropped else [])


def _made_up_id(record: Record, program: Program) -> str | None:
    """Find a word that the program typed, a tool refused, and the model was never given."""
    refused = [call for call in program.calls if call.status == "error" and not call.took_effect]
    words = [
        value
        for call in refused[:_MOST_CHECKED]
        if isinstance(call.arguments, dict)
        for value in call.arguments.values()
        if isinstance(value, str) and re.fullmatch(r"[\w-]{1,60}", value) and value in program.code
    ]
    if not words:
        return None
    setup = record.setup
    asked = (text_of(item.get("content")) for item in setup.history if item.get("role") == "user")
    tools = (f"{tool.description} {tool.parameters}" for tool in setup.tools)
    results = ((call.result_json or b"").decode() for call in record.calls if not call.failed)
    given = " ".join([setup.prompt or "", setup.instructions or "", *asked, *tools, *results]).casefold()
    return next((word for word in words if word.casefold() not in given), None)
