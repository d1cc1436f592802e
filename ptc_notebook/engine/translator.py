"""Turn the items of a conversation into the events of its programs and calls.

The loop, the importer and the model for the Agents SDK all read items through it, so they cannot disagree.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Container

import orjson

from ptc_notebook.engine.emulator import determinism_of
from ptc_notebook.engine.routes import for_programs, route_of
from ptc_notebook.record import events as ev
from ptc_notebook.record import items
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Item, api_name
from ptc_notebook.record.state import Record
from ptc_notebook.sandbox.session import Determinism

_HOSTED_FAILURE = Failure(
    "exception", "The program did not complete. Its output is all that the runtime said."
)
NO_PROGRAM = "The log does not hold the program that made this call."


class Translator:
    """Each method takes the position of an item in `record.items`, and adds its events with `emit`."""

    def __init__(
        self, record: Record, emit: Callable[[ev.Event], None] | None = None, now: Callable[[], float] = float
    ) -> None:
        self.tools = {api_name(tool.full_name): tool for tool in record.setup.tools}
        """The tools, by the names that items give them."""
        self._record, self._emit, self._now = record, emit or record.apply, now
        self._route = route_of(record.setup)
        self._is_log = record.setup.mode == "import"
        self._calls = {call.server_id: call for call in record.calls if call.item is not None}
        self._programs = {record.items[p.item or 0].get("call_id"): p for p in record.programs if p.hosted}

    def take(self, position: int) -> None:
        """Read an item of a finished conversation, in which the outputs of calls stand too."""
        item = self._record.items[position]
        if items.is_program(item):
            self.start_program(position, str(item.get("code") or ""))
        elif items.is_program_output(item):
            self.end_program(position)
        elif item.get("type") in items.CALL_ITEMS:
            self.start_call(position)
        elif items.is_call_output(item):
            self._end_call(item)

    def start_program(self, position: int, code: str, like: Program | None = None) -> Program:
        """Start a program, with the seed and clock of `like`. A running one is not started again."""
        record, item = self._record, self._record.items[position]
        if (known := self._programs.get(item.get("call_id"))) and not known.finished:
            return known
        determinism = like or determinism_of(item) or Determinism.fresh()
        # A log may lack the searches that loaded its tools.
        tools = record.setup.tools if self._is_log else self._route.loaded(record.items[:position])
        self._emit(
            ev.ProgramStarted(
                at=self._now(),
                program_id=self._unique(position, record.programs_by_id),
                code=code,
                hosted=items.is_program(item),
                tools=tuple(tool.full_name for tool in for_programs(tools)),
                seed=determinism.seed,
                epoch_ms=determinism.epoch_ms,
                item=position,
            )
        )
        if (program := record.programs[-1]).hosted:
            self._programs[item.get("call_id")] = program
        return program

    def end_program(self, position: int) -> None:
        item = self._record.items[position]
        if (program := self._programs.get(item.get("call_id"))) and not program.finished:
            completed = item.get("status", "completed") == "completed"
            self._emit(
                ev.ProgramFinished(
                    at=self._now(),
                    program_id=program.id,
                    status="completed" if completed else "incomplete",
                    output=str(item.get("result") or ""),
                    error=None if completed else _HOSTED_FAILURE,
                )
            )

    def start_call(self, position: int) -> Call:
        """Start a call. If a program asks again for one that it has made, return that earlier call."""
        record, item = self._record, self._record.items[position]
        spec = self.tools.get(called := items.called_name(item, self.tools))
        tool, arguments = spec.full_name if spec else called, items.called_with(item, spec)
        direct = (item.get("caller") or {}).get("type", "direct") == "direct"
        program = None if direct else self._programs.get(items.program_of(item))
        program_id = program.id if program else None
        earlier = None if direct else self._calls.get(item.get("call_id"))
        if earlier and (earlier.tool, earlier.arguments_json, earlier.program_id) == (
            tool,
            arguments,
            program_id,
        ):
            return earlier
        self._emit(
            ev.CallStarted(
                at=self._now(),
                call_id=self._unique(position, record.calls_by_id) if self._is_log else record.new_call_id(),
                tool=tool,
                arguments_json=arguments,
                caller="direct" if direct else "programmatic",
                program_id=program_id,
                item=position,
            )
        )
        call = self._calls[item.get("call_id")] = record.calls[-1]
        return call

    def _end_call(self, output: Item) -> None:
        if (call := self._calls.get(output.get("call_id"))) is None or call.finished:
            return
        is_parsed = isinstance(output.get("output"), dict)  # A logger parsed it, or it is a screenshot.
        result = items.result_of(output | {"output": json.dumps(output["output"])} if is_parsed else output)
        value = orjson.loads(result)
        is_orphan = call.caller == "programmatic" and call.program_id is None
        self._emit(
            ev.CallFinished(
                at=self._now(),
                call_id=call.id,
                tool=call.tool,
                status="error" if isinstance(value, dict) and value.keys() == {"error"} else "ok",
                result_json=result,
                detail=NO_PROGRAM if is_orphan else "",
                took_effect=True,
            )
        )

    def _unique(self, position: int, taken: Container[str]) -> str:
        """Return an unused id for the item. Some servers number their calls afresh in each response."""
        item = self._record.items[position]
        given: str | None = item.get("call_id") or item.get("id")
        return given if given and given not in taken else f"{given or 'call'}_at_{position}"
