"""Follow each argument back to the places that already held its value.

Small numbers and common words match by chance. So every match is first counted, over the whole log, for its
pair of parameter and source. A match is kept if that pair holds across occurrences, in one of three ways:

- The source predicts the value nearly every time, as the next item of a list or the latest cursor does.
- It holds the value far more often than it holds the values that other conversations passed.
- The value is distinctive, as an id is, and such values seldom match by chance.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.forecasting.conversations import Argument, Conversation, LoggedCall, Origin, Source
from ptc_notebook.forecasting.paths import Hop, Path, key_of, values_in_result

Parameter = tuple[str, Path]

SPOKEN, INSTRUCTIONS = Source("spoken"), Source("instructions")
TEXT, CONSTANT = Source("text"), Source("constant")
_NEARLY_ALWAYS = 0.8
_SELDOM = 0.05
_SURPRISE = 10
"""A count of matches is no accident if chance gives it less than once in e**10 logs."""
_FEW = 20
_PAGE_BY_CHANCE = 0.25
_DISTINCTIVE = re.compile(
    r"(?=.*\d).{5,}|(?=.*\d)(?=.*[^\W\d]).{4}|(?=.*[-/_@.: ]).{6,}|[A-Z]{5,}|.{12,}", re.S
)
_WORD = re.compile(r"\w+(?:[-.@]\w+)*")
_PAGING = re.compile(r"(?i)page(?:_?(?:number|num|no|index))?|offset|skip|start(?:_?(?:at|index))?|from")


@dataclass(slots=True)
class _Tally:
    """How well one source explains one parameter."""

    tries: int = 0
    matches: int = 0
    predicted: int = 0
    by_chance: float = 0
    by_chance_if_plain: float = 0

    def holds(self, key: str, *, is_named_alike: bool) -> bool:
        share = self.matches / self.tries
        if self.predicted >= max(2 if is_named_alike else 3, _NEARLY_ALWAYS * self.tries):
            return True
        if _DISTINCTIVE.fullmatch(key) and (self.by_chance < _SELDOM * self.tries or share >= _NEARLY_ALWAYS):
            return True
        chance = self.by_chance_if_plain / self.tries
        if share <= chance or self.matches < 2:
            return False
        # The Chernoff bound on the tail of a binomial.
        missed = (1 - share) * math.log((1 - share) / (1 - chance)) if share < 1 else 0
        return self.tries * (share * math.log(share / max(chance, 1e-9)) + missed) > _SURPRISE


@dataclass(slots=True)
class _Memory:
    """All that one conversation has held so far."""

    holders: dict[str, dict[Source, list[Origin]]] = field(default_factory=lambda: defaultdict(dict))
    """For each value that is ever an argument, the first and the latest call of each source that held it."""
    held: dict[Source, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    latest: dict[str, dict[Source, list[str]]] = field(default_factory=dict)
    last_call: dict[str, LoggedCall] = field(default_factory=dict)
    passed: dict[Parameter, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    tries: Counter[tuple[Parameter, str]] = field(default_factory=Counter)
    """How often each parameter was passed after each tool had been called. The tool "" counts them all."""
    texts: dict[Source, str] = field(default_factory=dict)


def trace_origins(conversations: Sequence[Conversation]) -> None:
    """Fill in the `origins` of every argument."""
    passed: dict[Parameter, Counter[str]] = defaultdict(Counter)
    for conversation in conversations:
        for call, argument in _arguments(conversation):
            passed[_parameter(call, argument)][argument.key] += 1
    tracer = _Tracer({key for keys in passed.values() for key in keys})
    for memory in [tracer.match(conversation) for conversation in conversations]:
        tracer.count_chances(memory, passed)
    for conversation in conversations:
        for call, argument in _arguments(conversation):
            parameter = _parameter(call, argument)
            keys, tallies = passed[parameter], tracer.tallies[parameter]
            argument.origins = [
                origin._replace(share=tally.matches / tally.tries)
                for origin in argument.origins
                if (tally := tallies[origin.source]).holds(
                    argument.key, is_named_alike=origin.source.path[-1:] in ((), parameter[1][-1:])
                )
            ]
            is_blank = bool(argument.place) and argument.value in (None, "", [], {})
            # An id that a result gave is no setting, even if the whole log has only the one.
            is_looked_up = _DISTINCTIVE.fullmatch(argument.key) and any(
                origin.source.kind == "result" for origin in argument.origins
            )
            if is_blank or (len(keys) == 1 and keys.total() > 1 and argument.place and not is_looked_up):
                argument.origins.append(Origin(CONSTANT, share=1))


def _arguments(conversation: Conversation) -> Iterator[tuple[LoggedCall, Argument]]:
    calls = (call for request in conversation.requests for call in request.calls)
    return ((call, argument) for call in calls for argument in call.arguments)


def _parameter(call: LoggedCall, argument: Argument) -> Parameter:
    return call.tool, tuple(Hop.ITEMS if isinstance(hop, int) else hop for hop in argument.place)


class _Tracer:
    def __init__(self, wanted: set[str]) -> None:
        self._wanted = wanted
        self._words: dict[str, set[str]] = {}
        self.tallies: dict[Parameter, dict[Source, _Tally]] = defaultdict(lambda: defaultdict(_Tally))

    def match(self, conversation: Conversation) -> _Memory:
        """Give each argument every place that held its value, believable or not."""
        instructions = (conversation.record.setup.instructions or "").lower()
        memory = _Memory(texts={SPOKEN: "", INSTRUCTIONS: instructions})
        texts: list[tuple[LoggedCall | None, str]] = [(None, conversation.earlier)]
        for request in conversation.requests:
            memory.texts[SPOKEN] += f"\n{request.heard}".lower()
            for call in request.calls:
                for argument in call.arguments:
                    self._match(call, argument, memory, texts)
            memory.texts[SPOKEN] += f"\n{request.said}".lower()
            for call in request.calls:
                self._remember(call, memory)
                texts.append((call, (call.call.arguments_json + (call.call.result_json or b"")).decode()))
        return memory

    def _match(
        self,
        call: LoggedCall,
        argument: Argument,
        memory: _Memory,
        texts: list[tuple[LoggedCall | None, str]],
    ) -> None:
        parameter, key = _parameter(call, argument), argument.key
        used, found = memory.passed[parameter], {}
        memory.tries.update((parameter, tool) for tool in ("", *memory.last_call))
        if argument.value is None:  # So is every argument of a trace that has no content.
            return
        for source, origins in memory.holders.get(key, {}).items():
            argument.origins += origins
            latest = memory.latest[source.tool].get(source, [])
            found[source] = latest == [key] or any(
                key == next((each for each in keys if each not in used), None)
                for keys in (latest, memory.held[source])
            )
        if not found and _DISTINCTIVE.fullmatch(key):
            for holder, text in texts:
                if _mentions(text, key):
                    argument.origins.append(Origin(TEXT, holder))
                    found[TEXT] = False
                    break
        for source, text in memory.texts.items():
            if not isinstance(argument.value, bool) and _mentions(text, key.lower()):
                argument.origins.append(Origin(source))
                # Instructions number their rules.
                found[source] = source == SPOKEN or isinstance(argument.value, str)
        if origin := _paging(call, argument, memory.last_call.get(call.tool)):
            argument.origins.append(origin)
            found[origin.source] = True
        for source, is_predicted in found.items():
            tally = self.tallies[parameter][source]
            tally.matches += 1
            tally.predicted += is_predicted
        used[key] += 1

    def _remember(self, call: LoggedCall, memory: _Memory) -> None:
        in_result: dict[Path, list[Any]] = defaultdict(list)
        for path, value in values_in_result(call.result):
            in_result[path].append(value)
        values: dict[Source, list[Any]] = defaultdict(list)
        for argument in call.arguments:
            values[Source("argument", *_parameter(call, argument))].append(argument.value)
        values |= {Source("result", call.tool, path): each for path, each in in_result.items()}
        latest = memory.latest[call.tool] = {source: [*map(key_of, each)] for source, each in values.items()}
        for source, keys in latest.items():
            by_key = dict(zip(keys, values[source], strict=True))
            memory.held[source] |= by_key
            for key in self._wanted.intersection(by_key):
                memory.holders[key].setdefault(source, [])[1:] = [Origin(source, call, by_key[key])]
        memory.last_call[call.tool] = call

    def count_chances(self, memory: _Memory, passed: dict[Parameter, Counter[str]]) -> None:
        """Count how often this conversation's sources would have held another conversation's arguments."""
        for parameter, own in memory.passed.items():
            everyone = passed[parameter]
            others = everyone.total() - own.total()
            for source, tally in self.tallies[parameter].items():
                if not (tries := memory.tries[parameter, source.tool]):
                    continue
                is_text = source in memory.texts
                held = everyone.keys() & (
                    self._words_in(memory.texts[source]) if is_text else memory.held[source]
                )
                chance = sum(everyone[key] - own[key] for key in held) / max(others, 1)
                # With few other conversations to judge by, all values count as equally likely.
                even = _PAGE_BY_CHANCE if source.kind == "paging" else len(held) / len(everyone)
                weight = _FEW / (_FEW + others) if source.kind != "paging" else 1
                tally.tries += tries
                tally.by_chance += tries * chance
                tally.by_chance_if_plain += tries * max(chance, weight * even + (1 - weight) * chance)

    def _words_in(self, text: str) -> set[str]:
        if text not in self._words:
            words = set(_WORD.findall(text))
            self._words[text] = {form for word in words for form in (word, word.upper(), word.title())}
        return self._words[text]


def _mentions(text: str, value: str) -> bool:
    """Return whether the text holds the value, and not as a part of a longer word, id or number."""
    start = -1
    while value and (start := text.find(value, start + 1)) >= 0:
        end = start + len(value)
        around = f"  {text[max(start - 2, 0) : start]}"[-2:] + text[end : end + 2]
        if not re.match(r"(?s)(?<!\\)[^\\]\w|\w[-.]|..[-.]?\w", around):
            return True
    return False


def _paging(call: LoggedCall, argument: Argument, previous: LoggedCall | None) -> Origin | None:
    """Match the number of a first page, or one that has grown since the same call was last made."""
    if (
        type(argument.value) is not int
        or not argument.place
        or not _PAGING.fullmatch(str(argument.place[-1]))
    ):
        return None
    source, is_page = Source("paging"), str(argument.place[-1]).lower().startswith("page")
    before = {each.place: each.value for each in previous.arguments} if previous else {}
    last = before.pop(argument.place, int(is_page))
    rest = {each.place: each.value for each in call.arguments if each is not argument}
    if previous and before == rest and type(last) is int and (step := argument.value - last) > 0:
        return Origin(source, previous, step) if step == 1 or not is_page else None
    return Origin(source) if argument.value in (0, int(is_page)) else None
