"""Stand in for the hosted runtime behind a scripted model."""

from __future__ import annotations

import dataclasses

from ptc_notebook.engine import searching
from ptc_notebook.engine.emulator import Emulator, emulated_program, open_program
from ptc_notebook.engine.routes import route_of
from ptc_notebook.models.asking import ask
from ptc_notebook.models.base import Model, Request, Response
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.items import (
    CALL_ITEMS,
    PROGRAM_TOOL,
    api_search,
    call_item,
    called_with,
    code_in,
    is_program_output,
)
from ptc_notebook.record.searches import is_search
from ptc_notebook.record.setup import Item, Setup
from ptc_notebook.record.usage import Tokens


class ScriptedHost(Model):
    """A model that serves one run, and holds a V8 process until it is closed."""

    def __init__(self, script: Model, setup: Setup) -> None:
        self.info = script.info
        self._script, self._setup = script, setup
        self._emulator: Emulator | None = None

    def close(self) -> None:
        if self._emulator is not None:
            self._emulator.close()

    async def respond(self, request: Request) -> Response:
        carried = await self._advance(list(request.items))
        if carried and not is_program_output(carried[0]):
            return Response(id="scripted_resumption", items=carried, tokens=Tokens())
        # As in the recordings, a program's output and the model's next turn come in one response.
        conversation = [*request.items, *carried]
        response = await ask(self._script, dataclasses.replace(request, items=conversation))
        if response.error and carried:
            return Response(id="scripted_resumption", items=carried, tokens=Tokens())
        written = [hosted for item in response.items for hosted in self._as_hosted(item)]
        response.items = [*carried, *written, *await self._advance([*conversation, *written])]
        return response

    async def _advance(self, conversation: list[Item]) -> list[Item]:
        program = open_program(conversation)
        if program is None:
            return []
        if self._emulator is None or self._emulator.program != program:
            self.close()
            loaded = route_of(self._setup).loaded(conversation[: conversation.index(program)])
            self._emulator = Emulator(program, self._setup.tools, self._setup.limits, loaded)
        return await self._emulator.advance(conversation)

    def _as_hosted(self, item: Item) -> list[Item]:
        """Turn a script's program, search or call into the items that the hosted runtime would send."""
        if item.get("name") == PROGRAM_TOOL and (code := code_in(item)) is not None:
            return [emulated_program(code, item["call_id"])]
        if is_search(item) and searching.findable(self._setup.tools):
            return self._search(searching.query_in(item) or "", item["call_id"])
        tool = next((tool for tool in self._setup.tools if tool.full_name == item.get("name")), None)
        # An item with an id was given raw, and stays as it is.
        if tool is None or "id" in item or "caller" in item or item.get("type") not in CALL_ITEMS:
            return [item]
        return [call_item(tool, item["call_id"], called_with(item, tool).decode())]

    def _search(self, query: str, item_id: str) -> list[Item]:
        found, _ = searching.search(query, self._setup.tools)
        return api_search(item_id, query, api_definitions(found, hosted=True))
