"""Stands in for the hosted runtime behind a scripted model."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from ptc_notebook.engine.emulator import Emulator, open_program, program_item
from ptc_notebook.engine.routes import code_in
from ptc_notebook.models.base import Model, Request, Respond, Response
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.setup import Item
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Tokens


class ScriptedHost(Model):
    def __init__(self, script: Model) -> None:
        self.info = script.info
        self._script = script

    @contextlib.asynccontextmanager
    async def connect(self, record: Record) -> AsyncIterator[Respond]:
        async with self._script.connect(record) as script:
            host = _Host(script, record)
            try:
                yield host.respond
            finally:
                host.close()


class _Host:
    def __init__(self, script: Respond, record: Record) -> None:
        self._script = script
        self._setup = record.setup
        self._emulator: Emulator | None = None

    def close(self) -> None:
        if self._emulator is not None:
            self._emulator.close()

    async def respond(self, request: Request, drafts: Drafts) -> Response:
        carried = await self._advance(list(request.items))
        if carried and carried[0]["type"] != "program_output":
            return Response(id="scripted_resumption", items=carried, tokens=Tokens())
        # As in the recordings, a program's output and the model's next turn come in one response.
        conversation = [*request.items, *carried]
        response = await self._script(dataclasses.replace(request, items=conversation), drafts)
        if response.error and carried:
            return Response(id="scripted_resumption", items=carried, tokens=Tokens())
        written = list(map(_as_hosted, response.items))
        response.items = [*carried, *written, *await self._advance([*conversation, *written])]
        return response

    async def _advance(self, conversation: list[Item]) -> list[Item]:
        program = open_program(conversation)
        if program is None:
            return []
        if self._emulator is None or self._emulator.program != program:
            self.close()
            self._emulator = Emulator(program, self._setup.tools, self._setup.limits)
        return await self._emulator.advance(conversation)


def _as_hosted(item: Item) -> Item:
    code = code_in(item) if item.get("name") == PROGRAM_TOOL else None
    return item if code is None else program_item(code, item["call_id"])
