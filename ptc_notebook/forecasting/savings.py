"""Choose each tool's callers, and count the tokens and the money that programs would then save.

A saved request saves its whole input. The prompt for programs is added to every request that remains. That
prompt is measured, not assumed: it is what the local route would send, less what the direct route sends.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ptc_notebook.engine.routes import route_of
from ptc_notebook.forecasting.chains import Chain
from ptc_notebook.forecasting.conversations import CHARACTERS_A_TOKEN, Conversation, Request
from ptc_notebook.forecasting.stretches import Stretch, stretches_in
from ptc_notebook.models.base import Model
from ptc_notebook.models.prices import estimate
from ptc_notebook.record.setup import Caller, Route, Setup, ToolSpec
from ptc_notebook.record.text import count
from ptc_notebook.record.usage import Tokens

Callers = Literal["direct", "programmatic", "both"]
Kind = Literal["saved", "read", "write", "reply"]
ALLOWED: dict[Callers, tuple[Caller, ...]] = {
    "direct": ("direct",),
    "programmatic": ("programmatic",),
    "both": ("direct", "programmatic"),
}
_MINOR = 0.1
"""A share of the saving that may be given up, for a shorter prompt or a simpler call."""
_BAND = 8000
"""Prices are looked up once for each band of sizes. They change only at multiples of it, such as 200,000."""


@dataclass(frozen=True, slots=True)
class Savings:
    callers: dict[str, Callers]
    reasons: dict[str, str]
    requests: Counter[Kind]
    tokens: Counter[Kind]
    """The input tokens of each kind of request."""
    gross: int
    """The input of the requests that programs could save, with these callers."""
    left_direct: int
    """The requests that could go, but whose tools are not worth declaring."""
    overhead: int
    estimated: int
    """The requests for which the log has no count of tokens."""
    cost: float | None
    cost_saved: float | None

    @property
    def net(self) -> int:
        return self.gross - self.overhead


class Ledger:
    """The tokens of a log's requests, and of the tools that each conversation was offered."""

    def __init__(
        self,
        conversations: Sequence[Conversation],
        specs: Mapping[str, ToolSpec],
        given: Collection[str],
        model: Model | str | None,
    ) -> None:
        self._specs, self._model = specs, model
        self._offered: dict[Conversation, frozenset[str]] = {}
        for conversation in conversations:
            tools = conversation.record.setup.tools
            # A log with no definitions shows only the tools that each conversation called.
            names = {tool.full_name for tool in tools} if any(tool.parameters for tool in tools) else specs
            self._offered[conversation] = frozenset({*names, *given} & specs.keys())
        self._direct = {names: self._prompt(names, None) for names in set(self._offered.values())}
        self._input = {
            request: round(request.characters / CHARACTERS_A_TOKEN) + self._direct[names]
            if request.tokens.input_tokens is None
            else request.tokens.input_tokens
            for conversation, names in self._offered.items()
            for request in conversation.requests
        }

    def _prompt(self, names: Collection[str], callers: Mapping[str, Callers] | None) -> int:
        """Count the tokens of the tools in a request: with these callers, or else on the direct route."""
        route: Route = "direct" if callers is None else "local"
        tools = tuple(
            dataclasses.replace(
                self._specs[name], allowed_callers=ALLOWED[(callers or {}).get(name, "direct")]
            )
            for name in sorted(names)
        )
        info = self._model.info if isinstance(self._model, Model) else None
        sent = route_of(Setup.new(mode="run", route=route, tools=tools, model=info))
        definitions = json.dumps(sent.definitions([]), ensure_ascii=False, separators=(",", ":"))
        return round((len(definitions) + sum(map(len, sent.instructions([])))) / CHARACTERS_A_TOKEN)

    def _gross(self, stretches: Sequence[Stretch]) -> int:
        return sum(self._input[request] for stretch in stretches for request in stretch.saved)

    def _advise(self, name: str, stretches: Sequence[Stretch], calls: int) -> tuple[Callers, str]:
        """Choose the callers of a tool that reads."""
        own = [stretch for stretch in stretches if any(call.tool == name for call in stretch.calls)]
        if not own:
            return (
                "direct",
                "No program could save a request with it." if calls else "The log never calls it.",
            )
        saved, all_saved = (sum(len(stretch.saved) for stretch in each) for each in (own, stretches))
        remaining = (
            sum(len(each.requests) for each, names in self._offered.items() if name in names) - all_saved
        )
        size = {callers: self._prompt([name], {name: callers}) for callers in ALLOWED}
        gross, twice = self._gross(own), size["both"] - size["programmatic"]
        within = sum(call.tool == name for stretch in own for call in stretch.calls)
        usage, is_minor = (
            f"Programs could make {within:,} of its {count(calls, 'call')}.",
            saved < _MINOR * all_saved,
        )
        if is_minor and (size["programmatic"] - size["direct"]) * remaining > gross:
            return "direct", f"{usage} Declaring it to them costs more than that saves."
        if 2 * within >= calls:
            return "programmatic", usage
        if twice * remaining <= _MINOR * gross:
            return "both", f"{usage} The others are simpler as direct calls."
        return "programmatic", f"{usage} Declaring it for both would add {count(twice, 'token')} a request."

    def savings(self, stretches: Sequence[Stretch], writes: Collection[str]) -> Savings:
        calls = Counter(call.tool for request in self._input for call in request.calls)
        advice: dict[str, tuple[Callers, str]] = {
            name: ("direct", "It writes, so the model should decide on each call.")
            if name in writes
            else self._advise(name, stretches, calls[name])
            for name in self._specs
        }
        callers = {name: each[0] for name, each in advice.items()}
        could_go = {request for stretch in stretches for request in stretch.saved}
        closed = {name for name in callers if callers[name] == "direct"}
        taken = [stretch for each in self._offered for stretch in stretches_in(each, closed)]
        gone = {request for stretch in taken for request in stretch.saved}
        added = {names: self._prompt(names, callers) - size for names, size in self._direct.items()}
        requests, tokens = Counter[Kind](), Counter[Kind]()
        for request, size in self._input.items():
            kind = "saved" if request in could_go else _kind(request, writes)
            requests[kind] += 1
            tokens[kind] += size
        overheads = {
            request: added[names]
            for conversation, names in self._offered.items()
            for request in conversation.requests
            if request not in gone
        }
        cost, cost_saved = self._costs(overheads)
        return Savings(
            callers,
            {name: each[1] for name, each in advice.items()},
            requests,
            tokens,
            self._gross(taken),
            len(could_go - gone),
            sum(overheads.values()),
            sum(request.tokens.input_tokens is None for request in self._input),
            cost,
            cost_saved,
        )

    def _costs(self, overheads: Mapping[Request, int]) -> tuple[float | None, float | None]:
        """Price the input of the log, and what programs would save of that."""
        prices = self._model.prices if isinstance(self._model, Model) else None
        chosen = self._model.info.name if isinstance(self._model, Model) else self._model

        @functools.cache
        def rates(model: str, band: int) -> list[float] | None:
            """Return the price of a plain, a cached and a newly cached token, in a request of this size."""
            size = band * _BAND + _BAND // 2
            kinds: list[dict[str, int]] = [{}, {"cached_tokens": size}, {"cache_write_tokens": size}]
            costs = [
                estimate(model, Tokens(input_tokens=size, output_tokens=0, **kind), prices) for kind in kinds
            ]
            return None if None in costs else [(cost or 0) / size for cost in costs]

        total = saved = 0.0
        for conversation in self._offered:
            logged = conversation.record.setup.model
            name = chosen or (logged.name if logged else None)
            for request in conversation.requests:
                size = self._input[request]
                if not name or not (found := rates(name, max(size - 1, 0) // _BAND)):
                    return None, None
                plain, for_cached, for_written = found
                cached, written = request.tokens.cached_tokens or 0, request.tokens.cache_write_tokens or 0
                cost = (size - cached - written) * plain + cached * for_cached + written * for_written
                # Tools open the prompt, so they are cached whenever any of it is.
                rate = for_cached if cached else for_written if written else plain
                total += cost
                saved += -overheads[request] * rate if request in overheads else cost
        return total, saved


def shapes_needed(chains: Sequence[Chain]) -> set[str]:
    """Return the tools whose results are worth describing: programs read them, or a main chain has them."""
    least = _MINOR * sum(chain.requests_saved for chain in chains)
    main = (chain.tools for chain in chains if chain._reads and chain.requests_saved >= least)
    return set().union(*main, *(chain._reads for chain in chains))


def _kind(request: Request, writes: Collection[str]) -> Kind:
    if any(call.tool in writes for call in request.calls):
        return "write"
    return "read" if request.calls or request.has_program else "reply"
