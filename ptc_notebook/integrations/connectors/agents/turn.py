"""Take one turn of `LocalV8Model`: carry the open programs on, and ask the model when none waits."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from agents import ItemHelpers, MaxTurnsExceeded, ModelSettings, Tool
from openai.types.responses import Response

from ptc_notebook.engine import emulator, prompts
from ptc_notebook.engine.routes import PROGRAMMATIC
from ptc_notebook.integrations.connectors.agents.agent_tools import AgentTools
from ptc_notebook.integrations.connectors.agents.history import as_model_saw_it
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.items import (
    PROGRAM_TOOL,
    asks_for_call,
    called_name,
    code_in,
    is_function_call,
    is_program_output,
    is_reply,
    program_of,
    program_output,
    text_of,
)
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Item, ToolSpec


class Turn:
    def __init__(self, given: Any, settings: ModelSettings, tools: list[Tool], limits: Limits) -> None:
        self.output: list[Any] = []
        """The items for the SDK so far, as objects of the `openai` package."""
        self.needs_model = True
        self._items: list[Any] = ItemHelpers.input_to_new_input_list(given)
        self._settings, self._limits = settings, limits
        self._tools = AgentTools(tools, settings.tool_choice)
        self._requests = 0

    @classmethod
    async def begin(
        cls, given: Any, settings: ModelSettings, tools: list[Tool], limits: Limits, more: Mapping[str, Any]
    ) -> Self:
        turn = cls(given, settings, tools, limits)
        if turn._tools.runs_programs:
            for option in filter(more.get, ("previous_response_id", "conversation_id")):
                raise ConfigError(
                    f"LocalV8Model cannot use {option}, because it rebuilds programs from the whole "
                    "conversation. Keep the history in a session, or pass result.to_input_list().",
                    code="stored-conversation",
                )
            turn.needs_model = not await turn._advance()
        return turn

    def request(self) -> tuple[list[Any], ModelSettings, list[Tool]]:
        """Return the input, settings and tools for the wrapped model."""
        if self._requests == self._limits.max_turns:
            raise MaxTurnsExceeded(self._limits.breach("max_turns").message)
        choice = self._settings.tool_choice
        if self._requests and choice in (PROGRAMMATIC, "required"):
            choice = None  # Met already, and the SDK has had no chance to reset it.
        self._requests += 1
        settings = dataclasses.replace(self._settings, tool_choice=self._tools.choice(choice))
        return as_model_saw_it(self._items, self._tools), settings, self._tools.for_model

    def is_program(self, item: Any) -> bool:
        return self._tools.runs_programs and is_function_call(vars(item), PROGRAM_TOOL)

    def renamed(self, item: Any) -> Any:
        """Split the joined name that the model called into the SDK's name and namespace."""
        address = self._tools.addresses.get(item.name) if is_function_call(vars(item)) else None
        return item.model_copy(update=address) if address else item

    async def take(self, written: Sequence[Any]) -> None:
        """Add what the model wrote, and run its programs up to their first wait."""
        unreadable = []
        for item in written:
            if not self.is_program(item):
                self._keep(self.renamed(item))
                continue
            call = item.model_dump(exclude_unset=True)
            self._add(program := self._program(call))
            if code_in(call) is None:
                unreadable.append(program)
        for program in unreadable:
            self._add(program_output(program, prompts.NOT_A_PROGRAM, completed=False))
        wrote_program = any(map(self.is_program, written))
        waits = wrote_program and await self._advance()
        waits = waits or any(asks_for_call(vars(item)) and not self.is_program(item) for item in written)
        # With nothing left to run, the SDK would take words written before a program for the answer.
        has_words = any(is_reply(vars(item)) for item in self.output)
        self.needs_model = wrote_program and has_words and not waits

    def _program(self, call: Item) -> Item:
        taken = {item.get("call_id") for item in self._items}
        call_id = call.get("call_id") or "call"
        while call_id in taken:  # Some servers number their calls afresh in each response.
            call_id = f"{call_id}_at_{len(self._items)}"
        program = emulator.emulated_program(code_in(call) or "", call_id)
        # A provider wants its own id and data back, with the reasoning that led to the call.
        if call.get("id") not in (None, "", "__fake_id__"):
            program["id"] = call["id"]
        return program | {key: call[key] for key in ("provider_data",) if key in call}

    async def _advance(self) -> bool:
        """Take each open program as far as its results allow, and say whether any then waits."""
        # A program that a stopped run left open must not spring back to life at the user's next message.
        asked_at = (n for n, item in enumerate(self._items) if item.get("role") == "user")
        recent = self._items[max(asked_at, default=0) :]
        waits = False
        while program := emulator.open_program(recent):
            recent.remove(program)
            for item in await self._step(program):
                self._add(item)
                waits |= not is_program_output(item)
        return waits

    async def _step(self, program: Item) -> list[Item]:
        own = [item for item in self._items if program_of(item) == program["call_id"]]
        calls = {item["call_id"]: item for item in own if is_function_call(item)}
        # A tool that has since been disabled is still needed to get back to where the program stood.
        gone = {
            name: ToolSpec(name=name, allowed_callers=("programmatic",))
            for call in calls.values()
            if (name := called_name(call)) not in self._tools.specs
        }
        texts = {n for n, call in calls.items() if called_name(call) in self._tools.returning_text}
        own = [_quoted(item) if item["call_id"] in texts and "output" in item else item for item in own]
        tools = [*self._tools.specs.values(), *gone.values()]
        with contextlib.closing(emulator.Emulator(program, tools, self._limits)) as stepper:
            items = await stepper.advance(own)
        for name in gone.keys() & map(called_name, items):
            return [program_output(program, f"{name} is no longer enabled.", completed=False)]
        return [item | self._tools.addresses.get(called_name(item), {}) for item in items]

    def _add(self, item: Item) -> None:
        self._items.append(item)
        self.output += Response.construct(output=[item]).output

    def _keep(self, item: Any) -> None:
        self._items.append(item.model_dump(exclude_unset=True, by_alias=True))
        self.output.append(item)


def _quoted(answer: Item) -> Item:
    """Quote a string that the SDK sent bare, so that "007" or "[1]" is not read back as JSON."""
    return answer | {"output": json.dumps(text_of(answer["output"]))}
