"""Sort the exchanges of a log into conversations.

A stateless request repeats its conversation so far. So each conversation is known by a digest of its items,
and a request continues the conversation whose digest is that of its longest prefix. Ids settle it where the
log has them. A response that was logged apart from its request goes with the request before it, unless the
log shows that requests overlapped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import orjson

from ptc_notebook.integrations.importing.documents import Exchange, LeftOut
from ptc_notebook.integrations.importing.log import by_model
from ptc_notebook.record.items import arguments_json, final_answer, text_of
from ptc_notebook.record.setup import Item

_UNPAIRED = (
    "responses that could answer any of several requests, with their answers and tokens: log a request and "
    "its response in one object, or give both a request_id"
)


@dataclass(eq=False, slots=True)
class Conversation:
    exchanges: list[Exchange] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)
    """The next request starts with items that have one of these digests."""
    keys: list[int] = field(default_factory=list)
    """The keys of the items of the last request and its response."""
    prompts: set[int] = field(default_factory=set)
    waiting: bool = False
    finished: bool = False
    paused: bool = False
    """The model's turn goes on in the next response, with nothing new from the client."""

    @property
    def has_first_request(self) -> bool:
        first = self.exchanges[0]
        return first.form == "request" or (first.form == "follow_up" and not first.previous_response_id)


def paired(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """Join each response or error to the request that has its id, or is in the same document."""
    kept, requests = [], {}
    for exchange in exchanges:
        if exchange.form in ("request", "follow_up") and not (exchange.response or exchange.error):
            requests[exchange.request_id] = exchange
        elif _is_reply(exchange) and (request := requests.pop(exchange.request_id, None)):
            request.take_reply(exchange)
            continue
        kept.append(exchange)
    return kept


def split(exchanges: list[Exchange], left_out: LeftOut) -> list[Conversation]:
    splitter = _Splitter(_overlap(exchanges))
    for exchange in exchanges:
        if not splitter.add(exchange):
            left_out.add(_UNPAIRED, exchange.place)
    return splitter.conversations


def _is_reply(exchange: Exchange) -> bool:
    return exchange.form is None and bool(exchange.response or exchange.error)


def _is_unanswered(exchange: Exchange) -> bool:
    asks = exchange.form in ("request", "follow_up") and not (exchange.response or exchange.error)
    return asks and not (exchange.items and by_model(exchange.items[-1]))


def _overlap(exchanges: list[Exchange]) -> bool:
    """Return whether the log has two different requests in a row, and two different responses."""
    pairs = list(itertools.pairwise(exchanges))
    return any(_is_unanswered(a) and _is_unanswered(b) and a.items != b.items for a, b in pairs) and any(
        _is_reply(a) and _is_reply(b) and a.response != b.response for a, b in pairs
    )


class _Splitter:
    def __init__(self, overlapping: bool) -> None:
        self.conversations: list[Conversation] = []
        self._overlapping = overlapping
        self._by_digest: dict[int, list[Conversation]] = {}
        self._by_last_item: dict[int, Conversation] = {}
        self._by_missing_start: dict[int, Conversation] = {}
        self._by_id: dict[object, Conversation] = {}
        self._latest: Conversation | None = None
        self._candidates: set[Conversation] = set()
        self._in_flight = 0

    def add(self, exchange: Exchange) -> bool:
        """Put the exchange in its conversation, or return False if that cannot be told."""
        if exchange.form in ("request", "list"):
            conversation = self._add_whole(exchange)
        else:
            found = self._by_ids(exchange)
            if _is_reply(exchange) and self._in_flight:
                candidates, self._in_flight = self._candidates, self._in_flight - 1
                self._candidates = candidates if self._in_flight else set()
                if not found and len(candidates) > 1:
                    return False
                found = found or next(iter(candidates))
            conversation = found or self._by_order(exchange) or self._begin()
            conversation.exchanges.append(exchange)
            if exchange.form == "loose":
                self._extend(conversation, exchange.items)
            self._take_response(conversation, exchange)
        if self._overlapping and _is_unanswered(exchange):
            self._candidates.add(conversation)
            self._in_flight += 1
        self._latest = conversation
        if exchange.conversation_id:
            self._by_id["conversation", exchange.conversation_id] = conversation
        return True

    def _begin(self) -> Conversation:
        self.conversations.append(Conversation())
        return self.conversations[-1]

    def _by_ids(self, exchange: Exchange) -> Conversation | None:
        ids = [("response", exchange.previous_response_id), ("conversation", exchange.conversation_id)]
        if exchange.form == "follow_up" and exchange.items:
            ids.append(("call", exchange.items[0].get("call_id")))
        return next(filter(None, map(self._by_id.get, ids)), None)

    def _by_order(self, exchange: Exchange) -> Conversation | None:
        latest = self._latest
        if latest is None or (exchange.form and exchange.conversation_id):
            return None
        if exchange.form == "follow_up":  # It follows a response that the log does not hold.
            return latest if latest.waiting else None
        is_new = exchange.response is not None and exchange.response != latest.exchanges[-1].response
        return None if latest.finished and is_new else latest

    def _add_whole(self, exchange: Exchange) -> Conversation:
        keys = _keys(exchange.items)
        digests = _digests(hash(exchange.conversation_id), keys)
        response = exchange.response
        answered = _digests(digests[-1], _keys(response.items))[-1] if response and response.items else None
        repeat = ("exchange", answered, response.id) if response and response.id and answered else None
        if repeat and (conversation := self._by_id.get(repeat)):  # It was logged twice.
            return conversation
        found = self._continued(exchange, keys, digests)
        whole = answered or (digests[-1] if _is_unanswered(exchange) else None)
        if not found and whole and (later := self._by_missing_start.pop(whole, None)):
            # The log has the newest first.
            longer = (n for n, each in enumerate(later.exchanges) if len(each.items) > len(exchange.items))
            later.exchanges.insert(next(longer), exchange)
            later.finished = later.finished and response is not None
            self._by_id[repeat] = later
            return later
        conversation = found or self._begin()
        if found:
            exchange.form = "request"
        else:
            self._by_missing_start.update(dict.fromkeys(digests[1:-1], conversation))
        conversation.exchanges.append(exchange)
        conversation.prompts.update(_keys(item for item in exchange.items if item.get("role") == "user"))
        self._move(conversation, keys, digests[-1:])
        self._take_response(conversation, exchange)
        self._by_id[repeat] = conversation
        return conversation

    def _continued(self, exchange: Exchange, keys: list[int], digests: list[int]) -> Conversation | None:
        # The same request again is a retry. The same finished conversation again is another one.
        is_retry = bool(exchange.items) and not by_model(exchange.items[-1])
        if paused := [each for each in self._by_digest.get(digests[-1], ()) if each.paused]:
            return paused[-1]
        for digest in reversed(digests[1:] if is_retry else digests[1:-1]):
            if found := self._by_digest.get(digest):
                return found[-1]
        # An agent may drop or shorten old messages. Its request still has the last item that was logged.
        prompts = set(_keys(item for item in exchange.items if item.get("role") == "user"))
        for key in reversed(keys[:-1]):
            conversation = self._by_last_item.get(hash((exchange.conversation_id, key)))
            if not conversation or conversation.keys[-1:] != [key] or key in prompts:
                continue
            if key in conversation.keys[:-1]:  # It may be in an example that every request starts with.
                continue
            if not prompts or prompts & conversation.prompts or exchange.conversation_id:
                return conversation
        return None

    def _take_response(self, conversation: Conversation, exchange: Exchange) -> None:
        response = exchange.response
        conversation.waiting = response is None
        conversation.finished = response is not None and final_answer(response.items) is not None
        conversation.paused = bool(response and response.items and "phase" in response.items[-1])
        conversation.paused &= not conversation.finished
        if response is not None and not response.error:
            if response.id:
                self._by_id["response", response.id] = conversation
            self._by_id |= {
                ("call", item["call_id"]): conversation for item in response.items if item.get("call_id")
            }
            self._extend(conversation, response.items)

    def _extend(self, conversation: Conversation, items: list[Item]) -> None:
        if (keys := _keys(items)) and conversation.digests:
            # The request may hold these items already, as that of an Agents SDK result does.
            before = conversation.digests[:1] if keys[0] in conversation.keys else []
            after = _digests(conversation.digests[-1], keys)[-1]
            self._move(conversation, conversation.keys + keys, [*before, after])

    def _move(self, conversation: Conversation, keys: list[int], digests: list[int]) -> None:
        for digest in conversation.digests:
            self._by_digest[digest].remove(conversation)
        conversation.keys, conversation.digests = keys, digests
        for digest in digests:
            self._by_digest.setdefault(digest, []).append(conversation)
        if keys:
            self._by_last_item[hash((conversation.exchanges[0].conversation_id, keys[-1]))] = conversation


def _digests(start: int, keys: list[int]) -> list[int]:
    """Return a digest for each prefix of `keys`, the empty one first."""
    return list(itertools.accumulate(keys, lambda digest, key: hash((digest, key)), initial=start))


def _keys(items: Iterable[Item]) -> list[int]:
    """Return a key for each item that its repeat shares. Reasoning has none, as clients often drop it."""
    return [hash(_gist(item)) for item in items if item.get("call_id") or "role" in item]


def _gist(item: Item) -> tuple[object, ...]:
    if "role" in item:
        return item["role"], text_of(item.get("content")).strip()
    # Some servers number their calls from zero in each response, so an id alone does not tell them apart.
    body = item.get("arguments") or item.get("output") or ""
    canonical = orjson.dumps(orjson.loads(arguments_json(body)), option=orjson.OPT_SORT_KEYS)
    return item.get("type"), item["call_id"], item.get("name"), canonical
