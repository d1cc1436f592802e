"""Group stretches of one shape into a chain, write its program, and replay that on every one of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.forecasting.paths import label
from ptc_notebook.forecasting.programs import write_program
from ptc_notebook.forecasting.steps import Shape, Step, Taken, steps_of
from ptc_notebook.forecasting.stretches import Stretch
from ptc_notebook.forecasting.verifying import Outcome, replay
from ptc_notebook.record.call_key import CallKeys
from ptc_notebook.record.text import count, shorten


@dataclass(frozen=True, repr=False, kw_only=True)
class Chain:
    """A series of calls that recurs in a log, and that one program could make.

    Attributes:
        tools: The names of its tools, in order.
        times: How often it occurs.
        requests_saved: The most requests that its program could save, over all those times.
        program: JavaScript that makes the calls. It reads what was known beforehand from `inputs`.
        inputs: The program's `inputs` for one of those times.
        verified: In how many of those times the program, run in V8 on the logged results, made exactly the
            logged calls.
    """

    tools: list[str]
    times: int
    requests_saved: int
    program: str
    inputs: dict[str, Any]
    verified: int
    _flow: str
    _reads: frozenset[str]
    """The tools whose results the program looks into."""
    _example: Stretch = field(compare=False)
    _outcomes: Counter[Outcome]

    def __repr__(self) -> str:
        size = f"{count(self.times, 'time')}, {count(self.requests_saved, 'request')}"
        return (
            f"{shorten(self._flow, 300)}   {size}. Its program replays {self.verified:,} of {self.times:,}."
        )


async def chains_of(stretches: Iterable[Stretch], key: CallKeys) -> list[Chain]:
    """Return the chains, best first. If no stretch recurs, as in one conversation, each is a chain."""
    groups: dict[tuple[Shape, ...], dict[Stretch, list[Step]]] = {}
    for stretch in stretches:
        steps = steps_of(stretch)
        groups.setdefault(tuple(step.shape for step in steps), {})[stretch] = steps
    recurring = {shapes: group for shapes, group in groups.items() if len(group) > 1}
    chains = [await _chain(shapes, group, key) for shapes, group in (recurring or groups).items()]
    return sorted(chains, key=lambda chain: (-chain.requests_saved, -chain.verified))


async def _chain(shapes: tuple[Shape, ...], group: dict[Stretch, list[Step]], key: CallKeys) -> Chain:
    program, inputs = write_program(list(group.values()))
    outcomes = [
        await replay(program, given, stretch.calls, key) for stretch, given in zip(group, inputs, strict=True)
    ]
    stretches = list(group)
    # The example is one that the program replays, and long enough to show its loop.
    shown = min(range(len(group)), key=lambda n: (outcomes[n] != "same", abs(len(stretches[n].calls) - 4)))
    return Chain(
        tools=[shape.tool for shape in shapes],
        times=len(group),
        requests_saved=sum(len(stretch.saved) for stretch in group),
        program=program,
        inputs=inputs[shown],
        verified=outcomes.count("same"),
        _flow=_flow(shapes),
        _reads=frozenset(
            s.tool for n, s in enumerate(shapes) if n in _feeding(shapes) or s.again is not None
        ),
        _example=stretches[shown],
        _outcomes=Counter(outcomes),
    )


def _feeding(shapes: tuple[Shape, ...]) -> set[int]:
    return {way.step for shape in shapes for _, way in shape.bindings if isinstance(way, Taken)}


def _flow(shapes: tuple[Shape, ...]) -> str:
    """Say in one line what feeds what."""
    parts, feeding = [], _feeding(shapes)
    for index, shape in enumerate(shapes):
        if taken := [(place, way) for place, way in shape.bindings if isinstance(way, Taken)]:
            place, way = taken[0]
            others = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
            parts.append(f"{label(shapes[way.step].tool, way.path)} -> {label(shape.tool, place)}{others}")
        if shape.again:
            parts.append(f"{label(shape.tool, shape.again[0][0])}, page by page")
        elif shape.again is not None:
            parts.append(f"{shape.tool}, polled")
        elif not taken and index not in feeding:
            parts.append(f"{shape.tool}, several times" if len(shapes) == 1 else shape.tool)
    return " + ".join(parts)
