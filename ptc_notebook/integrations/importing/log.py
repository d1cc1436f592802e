"""Merge the exchanges of one conversation.

A stateless request repeats all that came before it, so most items are logged many times. Each is kept
once, and knows which response it came in if that was logged.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ptc_notebook.integrations.importing.documents import Exchange, LeftOut
from ptc_notebook.models.base import Response
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import is_call_output, text_of
from ptc_notebook.record.setup import Item

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


@dataclass(slots=True)
class Entry:
    """An item of the conversation or, with no item, a response that added none."""

    item: Item | None
    response: Response | None = None


class Log:
    def __init__(self, exchanges: Iterable[Exchange]) -> None:
        self.entries: list[Entry] = []
        self.quoted = 0
        """How many of the first entries are history, and not requests of this conversation."""
        self.model: str | None = None
        self.instructions: str | None = None
        self.definitions: list[dict[str, Any]] = []
        self.pending: list[str] = []
        self.error: Failure | None = None
        """An error that was logged with no response after it."""
        self.left_out = LeftOut()
        self._by_key: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
        self._responses: dict[str | None, list[Response]] = defaultdict(list)
        self._callers: dict[str | None, Any] = {}
        for exchange in exchanges:
            self._take(exchange)

    def _take(self, exchange: Exchange) -> None:
        self.model = exchange.model or self.model
        self.instructions = exchange.instructions or self.instructions
        if self.definitions[-len(exchange.definitions) :] != exchange.definitions:
            self.definitions += exchange.definitions
        if exchange.follows_in_trace and not self.entries:
            asked = (n for n, item in enumerate(exchange.items, 1) if item.get("role") == "user")
            self.quoted = max(asked, default=0)
        times: Counter[tuple[Any, ...]] = Counter()
        for item in exchange.items:
            times[key := _key(item)] += 1
            may_repeat = exchange.form == "request" or (exchange.form == "follow_up" and item.get("call_id"))
            if times[key] > len(self._by_key[key]) or not may_repeat:
                self._add(item, exchange)
            if exchange.form in ("list", "loose") and by_model(item):
                self.error = None
        if exchange.response is not None:
            self._take_response(exchange.response, exchange)
        for item in exchange.outputs:
            self._add(item, exchange)
        self.error = exchange.error or self.error
        self.pending = self.pending if exchange.pending is None else exchange.pending
        self.left_out.extend(exchange.left_out)

    def _take_response(self, response: Response, exchange: Exchange) -> None:
        if response.id and response in self._responses[response.id]:
            return
        self._responses[response.id].append(response)
        self.error = None
        if response.error or not response.items:
            self.entries.append(Entry(None, response))
            return
        for item in response.items:
            # A later request, which repeats the item, may have been read first.
            earlier = self._by_key[_key(item)] if exchange.form is None or item.get("id") else []
            unclaimed = (entry for entry in earlier if entry.response is None)
            same = (e for e in unclaimed if item.get("call_id") or (e.item or {}).get("id") == item.get("id"))
            (next(same, None) or self._add(item, exchange)).response = response

    def _add(self, item: Item, exchange: Exchange) -> Entry:
        call_id = item.get("call_id")
        if (role := item.get("role")) not in (None, *ROLES):
            self.left_out.add(f"who spoke in messages of the unknown role {role!r:.40}", exchange.place)
        if not is_call_output(item):
            self._callers[call_id] = item.get("caller")
        elif call_id not in self._callers:
            self.left_out.add("results whose calls are not in the log", exchange.place)
        elif caller := self._callers[call_id]:  # Anthropic's results do not say that a program got them.
            item = {"caller": caller} | item
        entry = Entry(item)
        self.entries.append(entry)
        self._by_key[_key(item)].append(entry)
        return entry


def by_model(item: Item) -> bool:
    """Return whether the item comes in a response, and not from the client."""
    kind: str = item.get("type", "message")
    if kind == "message":
        return item.get("role") in ("assistant", None)
    if kind == "program_output" or item.get("execution") == "server":
        return True
    return not kind.endswith(("_output", "_response")) and kind != "item_reference"


def _key(item: Item) -> tuple[Any, ...]:
    """Return what an item shares with its repeat in a request, which may have lost its id."""
    kind = item.get("type", "message")
    if kind == "message":
        return kind, item.get("role"), text_of(item.get("content")).strip()
    return kind, item.get("call_id")
