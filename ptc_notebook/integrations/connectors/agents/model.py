"""Define `LocalV8Model`, an Agents SDK model that runs programs in local V8, in place of OpenAI's.

The SDK sees the items of the hosted protocol, and the wrapped model sees the local route's `run_program`.
Nothing is kept between turns: each one rebuilds the open programs from its input. That is why sessions,
`RunState` and concurrent runs need nothing more.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator
from typing import Any

from agents import Model, ModelResponse, ModelSettings, MultiProvider, Tool, Usage

from ptc_notebook.integrations.connectors.agents.stream import TurnStream
from ptc_notebook.integrations.connectors.agents.turn import Turn
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import Limits, limits_from


class LocalV8Model(Model):
    """A model that runs an agent with `ProgrammaticToolCallingTool()` on any model that can call a function.

    The SDK still runs the tools. Each wait of a program is one of its turns, so a program of N calls in
    sequence needs `max_turns` of at least N + 1.

    Args:
        model: An Agents SDK `Model`, or a name that the SDK's default provider knows.
        limits: Bounds on each program.
    """

    def __init__(self, model: Model | str, *, limits: Limits | None = None) -> None:
        if not isinstance(model, Model | str):
            raise ConfigError(
                "LocalV8Model wraps a model of the Agents SDK, such as agents.OpenAIChatCompletionsModel or "
                f"agents.testing.ScriptedModel, or a model's name; not {model!r:.80}.",
                code="not-a-model",
            )
        self._model = MultiProvider().get_model(model) if isinstance(model, str) else model
        self._limits = limits_from(limits)

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        *args: Any,
        **kwargs: Any,
    ) -> ModelResponse:
        turn = await Turn.begin(input, model_settings, tools, self._limits, kwargs)
        last, usage = ModelResponse([], Usage(), None), Usage()
        while turn.needs_model:
            last = await self._model.get_response(system_instructions, *turn.request(), *args, **kwargs)
            usage.add(last.usage)
            await turn.take(last.output)
        return dataclasses.replace(last, output=turn.output, usage=usage)

    async def stream_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        *args: Any,
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        turn = await Turn.begin(input, model_settings, tools, self._limits, kwargs)
        events = TurnStream(turn)
        while turn.needs_model:
            stream: Any = self._model.stream_response(system_instructions, *turn.request(), *args, **kwargs)
            async with contextlib.aclosing(stream):
                async for event in stream:
                    for passed in events.pass_on(event):
                        yield passed
            if (written := events.end_request()) is None:
                return  # It failed or was cut short, which the SDK reports.
            await turn.take(written)
        for event in events.finish():
            yield event

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._model.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    async def close(self) -> None:
        await self._model.close()

    def _get_request_settings(self, settings: ModelSettings, **options: Any) -> ModelSettings:
        return self._model._get_request_settings(settings, **options)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._model._cleanup_on_run_end(owner)
