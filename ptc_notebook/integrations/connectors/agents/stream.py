"""Make the stream events of one turn of `LocalV8Model`."""

from __future__ import annotations

import time
from typing import Any

from openai.types import responses

from ptc_notebook.integrations.connectors.agents.turn import Turn


class TurnStream:
    """One stream for a turn: those of its requests, and the items that local V8 adds."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._sequence = -1
        self._announced = 0
        """How many of the turn's items came before the current request."""
        self._hidden: set[int] = set()
        """At these positions of the current response, the model is writing a program."""
        self._done: list[Any] = []
        self._completed: responses.Response | None = None
        self._responses: list[responses.Response] = []
        self._relayed: set[int] = set()
        """The events for these positions of the turn's output have been sent."""

    def pass_on(self, event: Any) -> list[Any]:
        kind = event.type
        if kind == "response.completed":
            self._completed = event.response
            return []
        if kind in ("response.created", "response.in_progress"):
            return [] if self._responses else [self._numbered(event)]
        index = getattr(event, "output_index", None)
        if index is None:
            return [self._numbered(event)]
        events = self._catch_up()
        changes = {"output_index": len(self._turn.output) + index}
        if kind in ("response.output_item.added", "response.output_item.done"):
            if kind.endswith("done"):
                self._done.append(event.item)
            if self._turn.is_program(event.item):
                self._hidden.add(index)
            changes["item"] = self._turn.renamed(event.item)
        if index in self._hidden:
            return events
        self._relayed.add(changes["output_index"])
        return [*events, self._numbered(event, **changes)]

    def end_request(self) -> list[Any] | None:
        """Return what the model wrote, or None if its response did not complete."""
        completed, done = self._completed, self._done
        self._completed, self._done, self._hidden = None, [], set()
        if completed is None:
            return None
        self._responses.append(completed)
        return completed.output or done  # Some servers leave the output out of the last event.

    def finish(self) -> list[Any]:
        events = []
        if self._responses:
            response = self._responses[-1]
        else:
            response = responses.Response.construct(
                id="__fake_id__",  # The SDK's own stand-in for a response that no server holds.
                object="response",
                created_at=time.time(),
                model="local-v8",
                output=[],
                parallel_tool_calls=False,
                tool_choice="auto",
                tools=[],
            )
            created = responses.ResponseCreatedEvent.construct(type="response.created", response=response)
            events.append(self._numbered(created))
        events += self._catch_up()
        whole = response.model_copy(update={"output": self._turn.output, "status": "completed"})
        if len(self._responses) > 1:
            whole.usage = _total([response.usage for response in self._responses if response.usage])
        completed = responses.ResponseCompletedEvent.construct(type="response.completed", response=whole)
        return [*events, self._numbered(completed)]

    def _catch_up(self) -> list[Any]:
        """Return events for the items that have had none. Each comes whole, like a hosted program."""
        kinds = (
            (responses.ResponseOutputItemAddedEvent, "response.output_item.added"),
            (responses.ResponseOutputItemDoneEvent, "response.output_item.done"),
        )
        start, self._announced = self._announced, len(self._turn.output)
        return [
            self._numbered(event.construct(type=kind), item=item, output_index=index)
            for index, item in enumerate(self._turn.output[start:], start)
            if index not in self._relayed
            for event, kind in kinds
        ]

    def _numbered(self, event: Any, **changes: Any) -> Any:
        self._sequence += 1
        return event.model_copy(update={**changes, "sequence_number": self._sequence})


def _total(usages: list[responses.ResponseUsage]) -> responses.ResponseUsage | None:
    def add(parts: list[Any]) -> Any:
        if not isinstance(parts[0], dict):
            return sum(parts) if isinstance(parts[0], int) else parts[0]
        keys = {key for part in parts for key in part}
        return {key: add([part[key] for part in parts if key in part]) for key in keys}

    reported = [usage.model_dump(exclude_none=True) for usage in usages]
    return responses.ResponseUsage.construct(**add(reported)) if reported else None
