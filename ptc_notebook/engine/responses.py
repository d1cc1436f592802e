"""Act on one response: run its calls and programs, and write their answers.

Calls and programs are found again by the position of their item, so after a pause this starts from the
top and does only what is left.
"""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

from ptc_notebook.engine import prompts, searching
from ptc_notebook.engine.call_group import CallGroup
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.images import with_images
from ptc_notebook.engine.program import LocalProgram
from ptc_notebook.engine.routes import DirectRoute
from ptc_notebook.engine.screening import program_block
from ptc_notebook.engine.translator import Translator
from ptc_notebook.models.definitions import declares_output
from ptc_notebook.record.calls import ONE_PAGE, Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import (
    APPROVAL_REQUEST,
    LONGEST_OUTPUT,
    asks_for_call,
    call_output,
    can_call,
    code_in,
    final_answer,
    function_output,
    is_program,
    is_program_output,
    user_message,
)
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.record.searches import SEARCH_TOOL, is_search
from ptc_notebook.record.setup import Item, api_name
from ptc_notebook.tools.lifecycle import CallPath, Outcome


class ResponseHandler:
    def __init__(self, recorder: Recorder, path: CallPath, route: DirectRoute, context: Context) -> None:
        self._recorder, self._path, self._route = recorder, path, route
        self._record = record = recorder.record
        self._setup = record.setup
        self._review = context.review
        self._cassette = context.cassette
        self._translator = Translator(record, recorder.emit, recorder.now)
        self._calls = {call.item: call for call in record.calls if call.item is not None}
        self._programs = {program.item: program for program in record.programs}

    def take_in(self, span: range) -> None:
        """Record the calls and programs that the items in `span` ask for."""
        items = self._record.items
        for position in span:
            item = items[position]
            if position in self._calls or position in self._programs:
                continue
            if is_program(item) and self._route.hosted:
                self._start_program(position, str(item.get("code") or ""))
            elif is_program_output(item):
                self._translator.end_program(position)
            elif self._route.asks_for_program(item):
                if (code := code_in(item)) is not None:
                    self._start_program(position, code)
            elif asks_for_call(item) and not self._asks_for_search(item):
                self._calls[position] = self._translator.start_call(position)
        for position in span:  # This comes last, since a later item may end the program that made a call.
            if (call := self._calls.get(position)) and (obstacle := self._obstacle(position, call)):
                self._path.finish(call, Outcome.of_error("error", f"Not run: {obstacle}."))
        found = self._route.programs_in_text and program_block(items[span.start : span.stop])
        if found and (position := span.start + found[0]) not in self._programs:
            self._start_program(position, found[1].code)

    async def work(self, span: range) -> Failure | None:
        """Run the calls and programs together, as far as they go. Return what ends the run, if any."""
        calls = [self._calls[position] for position in span if position in self._calls]
        programs = [self._programs[position] for position in span if position in self._programs]
        for hosted in {self._record.programs_by_id[call.program_id].id for call in calls if call.program_id}:
            if len(self._record.programs_by_id[hosted].calls) > self._setup.limits.max_calls:
                return self._setup.limits.breach("max_calls")
        local = [program for program in programs if not program.hosted and not program.finished]
        tasks = [asyncio.create_task(self._perform(calls))] if calls else []
        tasks += (asyncio.create_task(self._run(program)) for program in local)
        try:
            failure = next(filter(None, await asyncio.gather(*tasks)), None)
        finally:
            for task in tasks:
                task.cancel()
        # A model can repair its program, but neither a tool nor a cassette.
        failures = (call.failure for program in local for call in program.calls if call.failure)
        return failure or next((found for found in failures if found.kind != "limit"), None)

    async def answers(self, span: range) -> list[Item]:
        """Return the items that tell the model how it went. Messages come last, as Chat Completions needs."""
        outputs, messages = [], []
        for position in span:
            item, program = self._record.items[position], self._programs.get(position)
            if call := self._calls.get(position):
                outputs.append(call_output(item, call, as_json=self._needs_json(call)))
                if call.note and not self._waits_with_note(call):
                    outputs[-1]["output"] += prompts.notes([call])
            elif self._route.asks_for_program(item):
                output = await self._report(program, as_text=False) if program else prompts.NOT_A_PROGRAM
                outputs.append(function_output(item.get("call_id"), output))
            elif self._asks_for_search(item):
                outputs.append(searching.answer(item, self._setup.tools))
            elif program and not program.hosted:
                messages.append(user_message(await self._report(program, as_text=True)))
        return outputs + messages + self._late_notes(span)

    def _needs_json(self, call: Call) -> bool:
        tool = self._translator.tools.get(api_name(call.tool))
        return self._route.hosted and tool is not None and declares_output(tool)

    def _waits_with_note(self, call: Call) -> bool:
        """A note would spoil the JSON that a hosted program, or an output schema, expects."""
        return call.caller != "direct" or self._needs_json(call)

    def _late_notes(self, span: range) -> list[Item]:
        """Return a message with the notes that had to wait, once no hosted program is under way."""
        record = self._record
        if not self._route.hosted or not all(program.finished for program in record.programs):
            return []
        told = (n for n, item in enumerate(record.items) if prompts.is_late_notes(item))
        last = max(told, default=0)
        notes = prompts.notes([c for c in record.calls if (c.item or 0) > last and self._waits_with_note(c)])
        if notes and final_answer(record.items[span.start : span.stop]) is not None:
            # Only a missing page is worth another request, and a script has no second answer.
            if ONE_PAGE not in notes or (self._setup.model and self._setup.model.scripted):
                return []
            notes += prompts.ANSWER_WITH_NOTES
        return [user_message(prompts.LATE_NOTES + notes)] if notes else []

    async def _report(self, program: Program, *, as_text: bool) -> str | list[Item]:
        earlier = self._record.programs[: self._record.programs.index(program)]
        is_repeat = any(other.code == program.code for other in earlier)
        # A model that stands by its program gets the output, since a finding can be a false alarm.
        mistakes = await self._review(self._record, program) if self._review and not is_repeat else []
        text = prompts.report(
            program, self._setup.writers, as_text=as_text, mistakes=mistakes, is_repeat=is_repeat
        )
        if len(text) > LONGEST_OUTPUT:
            shortened = replace(program, final_output=prompts.output_too_long(len(program.output)))
            text = prompts.report(shortened, self._setup.writers, as_text=as_text, mistakes=mistakes)
        return with_images(text + prompts.notes(program.calls), program.images)

    def _asks_for_search(self, item: Item) -> bool:
        return is_search(item) and self._route.offers_search

    def _start_program(self, position: int, code: str) -> None:
        recorded = self._cassette.program_at(self._record, position) if self._cassette else None
        self._programs[position] = self._translator.start_program(position, code, recorded)

    def _obstacle(self, position: int, call: Call) -> str | None:
        """Say why the item at `position` cannot make its call, whatever its arguments."""
        item, tool = self._record.items[position], self._translator.tools.get(api_name(call.tool))
        program = self._record.programs_by_id.get(call.program_id or "")
        if call.caller == "programmatic" and (program is None or program.finished):
            return "its caller is not a running program"
        if tool is None or item["type"] == APPROVAL_REQUEST:
            return None
        if tool.kind == "hosted":
            return f"{call.tool} runs at OpenAI"
        if not can_call(item, tool):
            return f"{call.tool} does not take a {item['type']}"
        # The hosted runtime keeps its own account of what is loaded.
        ours = not self._route.hosted or (self._setup.model and self._setup.model.scripted)
        if tool.defer_loading and ours and tool not in self._route.loaded(self._record.items[:position]):
            return f"{call.tool} is not loaded. Find it with {SEARCH_TOOL} first"
        return None

    async def _run(self, program: Program) -> None:
        recorded = self._cassette.program_at(self._record, program.item) if self._cassette else None
        await LocalProgram(
            self._recorder, self._path, program, clock=recorded.clock if recorded else ()
        ).run()

    async def _perform(self, calls: list[Call]) -> Failure | None:
        deadline = time.monotonic() + self._setup.limits.wall_seconds
        with CallGroup(self._path) as group:
            for call in {call.id: call for call in calls}.values():
                group.launch(call)
            while group.busy:
                failure = next((call.failure for call in await group.landed(deadline) if call.failure), None)
                if failure is None and group.busy and time.monotonic() >= deadline:
                    failure = self._setup.limits.breach("wall_seconds")
                if failure is not None:
                    await group.wind_down(calls, deadline)
                    return failure
        return None
