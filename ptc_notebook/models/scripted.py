"""Play turns that the user wrote, for tutorials and tests that need no key."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ptc_notebook.models.base import Model, Request, Response, model_failure
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.items import PROGRAM_TOOL, assistant_message, outputs_seen
from ptc_notebook.record.setup import Item, ModelInfo
from ptc_notebook.record.text import count, valid_json
from ptc_notebook.record.usage import Tokens

_TURN_ID = "scripted_turn_"
_KINDS = "a string, ScriptedModel.program(code), .calls((name, arguments), ...) or .items(*items)"


@dataclass(frozen=True)
class Turn:
    calls: tuple[tuple[str, Any], ...] = ()
    items: tuple[Item, ...] = ()


class ScriptedModel(Model):
    """A model that plays the given turns, from the first in every run. It reports no tokens and no cost.

    Args:
        *turns: Each is `ScriptedModel.program(code)`, `.calls(...)`, `.items(...)`, a string, which is the
            answer, or a function that returns one of those. The function gets the outputs that a model
            would have seen so far, as a list of strings.
    """

    name = "scripted"
    info = ModelInfo(name=name, scripted=True)

    def __init__(self, *turns: Turn | str | Callable[[list[str]], Turn | str]) -> None:
        for turn in turns:
            if not (isinstance(turn, Turn | str) or callable(turn)):
                raise ConfigError(
                    f"{turn!r:.80} is not a turn. Give {_KINDS}, or a function that returns one.",
                    code="bad-turn",
                )
        self._turns = turns

    @staticmethod
    def program(code: str) -> Turn:
        """Return a turn that writes the program `code`, which really runs."""
        return Turn(calls=((PROGRAM_TOOL, {"code": code}),))

    @staticmethod
    def calls(*calls: tuple[str, Any]) -> Turn:
        """Return a turn that calls tools directly, each given as `(name, arguments)`."""
        if not all(isinstance(call, tuple | list) and len(call) == 2 for call in calls):
            raise ConfigError(
                'Give each call as a pair: ScriptedModel.calls(("get_stock", {"sku": "dock"})).',
                code="bad-turn",
            )
        return Turn(calls=calls)

    @staticmethod
    def items(*items: Item) -> Turn:
        """Return a turn of raw output items of the Responses API."""
        if not all(isinstance(item, dict) for item in items):
            raise ConfigError(
                "Give each item as a dict: ScriptedModel.items(first, second).", code="bad-turn"
            )
        return Turn(items=items)

    def __repr__(self) -> str:
        return f"<ScriptedModel of {count(len(self._turns), 'turn')}>"

    async def respond(self, request: Request) -> Response:
        record = request.record
        played = sum(
            (turn.response_id or "").startswith(_TURN_ID) and not turn.error for turn in record.turns
        )
        custom = {tool.full_name for tool in record.setup.tools if tool.kind == "custom"}
        return self._play(played, request.items, f"call_{record.setup.id}_{played + 1}", custom)

    def _play(self, position: int, conversation: Sequence[Item], call_id: str, custom: set[str]) -> Response:
        if position >= len(self._turns):
            had = count(len(self._turns), "turn")
            return Response(
                error=model_failure(f"The script has {had}, and the run needs more. Add an answer.")
            )
        turn = self._turns[position]
        try:
            items = _items(turn(outputs_seen(conversation)) if callable(turn) else turn, call_id, custom)
        except Exception as error:
            message = f"Turn {position + 1} of the script raised {type(error).__name__}: {error}"
            return Response(error=model_failure(message), cause=error)
        return Response(id=f"{_TURN_ID}{position + 1}", items=valid_json(items), tokens=Tokens())


def _items(turn: Turn | str, call_id: str, custom: set[str]) -> list[Item]:
    if isinstance(turn, str):
        return [assistant_message(turn)]
    if not isinstance(turn, Turn):
        raise TypeError(f"it must return {_KINDS}, not {turn!r:.80}")
    calls = [
        {"call_id": f"{call_id}_{number}", "name": name, **_call(arguments, name in custom)}
        for number, (name, arguments) in enumerate(turn.calls, 1)
    ]
    return [*turn.items, *calls]


def _call(arguments: Any, is_custom: bool) -> Item:
    if is_custom and isinstance(arguments, str):
        return {"type": "custom_tool_call", "input": arguments}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"type": "function_call", "arguments": text}
