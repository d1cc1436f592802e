"""Rewrite a conversation of hosted items as the model that `LocalV8Model` wraps saw it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Sequence

from ptc_notebook.engine import prompts
from ptc_notebook.engine.translator import Translator
from ptc_notebook.integrations.connectors.agents.agent_tools import AgentTools
from ptc_notebook.record.calls import Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import (
    PROGRAM_TOOL,
    called_name,
    function_call,
    function_output,
    is_function_call,
    is_program,
    is_program_output,
    program_of,
)
from ptc_notebook.record.setup import Item, Setup, ToolSpec
from ptc_notebook.record.state import Record

_STOPPED = "It was stopped before its end. The calls that it had made did run."


def as_model_saw_it(items: Sequence[Item], tools: AgentTools) -> list[Item]:
    """Rewrite each program as one call of `run_program` with its report, and drop its own calls."""
    record = programs_in(items, tools.specs.values())
    programs = {program.item: program for program in record.programs}
    seen: list[Item] = []
    reports: list[Item] = []
    for position, item in enumerate(items):
        if program_of(item) is not None:
            continue
        # Chat Completions wants the calls of a reply together, and their outputs before anything else.
        if str(item.get("type")).endswith("_output") or item.get("role", "assistant") != "assistant":
            seen += reports
            reports = []
        if program := programs.get(position):
            seen.append(_as_call(item))
            reports.append(function_output(item["call_id"], _report(program, record.setup.writers)))
        elif is_function_call(item) and item.get("namespace"):
            joined = item | {"name": called_name(item)}
            seen.append({key: value for key, value in joined.items() if key != "namespace"})
        elif not (is_program(item) or is_program_output(item)):
            seen.append(item)
    return seen + reports


def _as_call(program: Item) -> Item:
    arguments = json.dumps({"code": program["code"]}, ensure_ascii=False)
    call = function_call(program["call_id"], PROGRAM_TOOL, arguments)
    # An id that starts with cm_ is a program's own, and was never that of a function call.
    kept = ("provider_data",) if program.get("id", "cm_").startswith("cm_") else ("provider_data", "id")
    return call | {key: program[key] for key in kept if key in program}


def programs_in(items: Sequence[Item], tools: Iterable[ToolSpec]) -> Record:
    """Read a conversation's programs and their calls as the loop and the importer do."""
    record = Record(Setup.new(mode="import", route="hosted", tools=tuple(tools), history=tuple(items)))
    translator = Translator(record)
    for position in range(len(items)):
        translator.take(position)
    return record


def _report(program: Program, writers: set[str]) -> str:
    if program.status == "completed":
        return prompts.report(dataclasses.replace(program, calls=[]), (), as_text=False)
    # The SDK's outputs do not say whether a call was refused, so none is claimed to have completed.
    calls = [
        dataclasses.replace(c, status="unknown", result_json=None, took_effect=True) for c in program.calls
    ]
    failure = Failure("exception", program.output if program.finished else _STOPPED)
    report = prompts.report(Program("", "", error=failure, calls=calls), writers, as_text=False)
    # Its last paragraph asks for the program again, which the user's new message may not want.
    return report if program.finished else report.rpartition("\n\n")[0]
