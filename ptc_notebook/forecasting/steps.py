"""Find the shape of a stretch: the steps of a program, and what each step passes to its tool."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptc_notebook.forecasting.conversations import LoggedCall
from ptc_notebook.forecasting.paths import Path, Place, follow, key_of, list_part
from ptc_notebook.forecasting.stretches import Stretch


class Taken(NamedTuple):
    """An argument that is taken from the result of a step."""

    step: int
    path: Path
    convert: str = ""
    """The JavaScript function that gives it the argument's type, if it has another."""
    whole: bool = False
    """The argument is the list of all the values at the path."""


class Counted(NamedTuple):
    """An argument that grows with each page."""

    start: int
    by: int


Binding = Taken | Counted | None
"""None stands for a value that was known before the stretch, which is an input of the program."""
Bindings = tuple[tuple[Place, Taken | Counted], ...]


class Shape(NamedTuple):
    """What a step has in common with the same step of other stretches."""

    tool: str
    bindings: Bindings
    again: Bindings | None = None
    """For a step that pages or polls, the arguments that change from one call to the next."""


@dataclass(slots=True)
class _Field:
    value: Any
    bindings: dict[Binding, float]
    """Each way to come by the value, with the share of such arguments in the log that it explains."""


_Fields = dict[Place, _Field]


@dataclass(slots=True)
class Step:
    """The calls of one tool that a single statement would make."""

    calls: list[LoggedCall]
    fields: _Fields
    """The arguments of the first call. Their bindings hold for the later calls too, unless it loops."""
    last: _Fields
    all_known: bool
    """Every argument of every call was known before the stretch."""
    is_bound: bool = True
    """One choice from `fields` describes all the calls."""
    again: _Fields | None = None
    shape: Shape = field(init=False)

    @property
    def results(self) -> list[Any]:
        return [call.result for call in self.calls]


def steps_of(stretch: Stretch) -> list[Step]:
    steps: list[Step] = []
    step_of: dict[LoggedCall, int] = {}
    latest: dict[str, int] = {}
    passed: dict[str, dict[Binding, float]] = {}
    for call in stretch.calls:
        bindings: dict[Place, dict[Binding, float]] = {}
        for argument in call.arguments:
            found = bindings[argument.place] = {}
            for origin in argument.origins:
                ways: dict[Binding, float] = {}
                if stretch.knew(origin):
                    ways = {None: origin.share}
                elif origin.source.kind == "argument":
                    ways = {way: min(share, origin.share) for way, share in passed[argument.key].items()}
                elif origin.call and origin.source.kind == "result":
                    convert = _conversion(origin.value, argument.value)
                    ways = {Taken(step_of[origin.call], origin.source.path, convert): origin.share}
                elif origin.call and origin.source.kind == "paging":
                    start = argument.value - origin.value * len(steps[step_of[origin.call]].calls)
                    ways = {Counted(start, origin.value): origin.share}
                found |= {way: share for way, share in ways.items() if share >= found.get(way, 0)}
            if call.request == stretch.requests[0].index:
                found[None] = 1
            passed[argument.key] = found | passed.get(argument.key, {})
        fields = dict(_fields(call.given, (), bindings))
        index = latest.get(call.tool)
        if index is None or not (
            _loops(steps[index], index, call, fields) or _joins(steps[index], index, fields)
        ):
            index = latest[call.tool] = len(steps)
            steps.append(Step([], fields, fields, all(None in each.bindings for each in fields.values())))
        steps[index].calls.append(call)
        steps[index].last, step_of[call] = fields, index
    for step in steps:
        step.shape = _shape(step, steps)
    return steps


def _conversion(held: Any, wanted: Any) -> str:
    if isinstance(held, str) == isinstance(wanted, str):
        return ""
    return "String" if isinstance(wanted, str) else "JSON.parse" if isinstance(wanted, bool) else "Number"


def _fields(
    value: Any, place: Place, bindings: dict[Place, dict[Binding, float]]
) -> Iterator[tuple[Place, _Field]]:
    """Yield the arguments of a call. A list is one argument if all of it came from one place."""
    if place in bindings:
        yield place, _Field(value, bindings[place])
        return
    members = value.items() if isinstance(value, dict) else enumerate(value)
    inner = [each for name, member in members for each in _fields(member, (*place, name), bindings)]
    if isinstance(value, list):
        is_flat = all(len(at) == len(place) + 1 for at, _ in inner)
        shared: dict[Binding, float] = {
            way._replace(whole=True) if isinstance(way, Taken) else None: share
            for way, share in inner[0][1].bindings.items()
            if (way is None or (is_flat and isinstance(way, Taken) and not way.whole))
            and all(way in each.bindings for _, each in inner)
        }
        inner = [(place, _Field(value, shared))] if shared else inner
    yield from inner


def _loops(step: Step, index: int, call: LoggedCall, fields: _Fields) -> bool:
    """Take the call as the step's next page or poll, if all that changed came from the call before it."""
    last = step.calls[-1]
    if (
        (step.again is None and len(step.calls) > 1)
        or last.request == call.request
        or step.last.keys() - fields
    ):
        return False
    changed = {}
    for place, now in fields.items():
        if place not in step.last or step.last[place].value != now.value:
            own = {
                way: share for way, share in now.bindings.items() if _leads_on(way, index, last, now.value)
            }
            earlier = own if step.again is None else step.again.get(place, _Field(None, {})).bindings
            changed[place] = _Field(now.value, {way: own[way] for way in own if way in earlier})
    if not all(each.bindings for each in changed.values()) or (
        step.again and step.again.keys() != changed.keys()
    ):
        return False
    step.again = changed
    return True


def _leads_on(way: Binding, index: int, last: LoggedCall, value: Any) -> bool:
    if not isinstance(way, Taken):
        return way is not None
    return way.step == index and [*map(key_of, follow([last.result], way.path)[-1:])] == [key_of(value)]


def _joins(step: Step, index: int, fields: _Fields) -> bool:
    """Take the call as one more of a fan-out, if the step's bindings can describe it too."""
    if step.again is not None:
        return False
    all_known = step.all_known and all(None in each.bindings for each in fields.values())
    shared = {
        place: _Field(
            first.value,
            {
                way: share
                for way, share in first.bindings.items()
                if way in fields[place].bindings and (way is not None or first.value == fields[place].value)
            },
        )
        for place, first in step.fields.items()
        if place in fields
    }
    is_bound = (
        step.is_bound and step.fields.keys() == fields.keys() and all(f.bindings for f in shared.values())
    )
    if is_bound:
        step.fields = shared
    if is_bound or all_known:
        step.is_bound, step.all_known = is_bound, all_known
    return is_bound or all_known


def _shape(step: Step, steps: list[Step]) -> Shape:
    def is_exact(place: Place, way: Binding) -> bool:
        if not isinstance(way, Taken):
            return way is None
        passed = {
            each.key for call in step.calls for each in call.arguments if each.place[: len(place)] == place
        }
        return passed >= set(map(key_of, follow(steps[way.step].results, way.path)))

    def best(place: Place, ways: dict[Binding, float]) -> Binding:
        def rank(way: Binding) -> tuple[object, ...]:
            path = way.path if isinstance(way, Taken) else ()
            alike = path[-1:] == place[-1:]
            return (
                is_exact(place, way),
                round(ways[way], 1),
                way is None,
                alike,
                -len(list_part(path)),
                str(way),
            )

        return max(ways, key=rank, default=None)

    chosen = {place: best(place, each.bindings) for place, each in step.fields.items()}
    if step.all_known and not (step.is_bound and all(map(is_exact, chosen, chosen.values()))):
        chosen = {}
    again = None
    if step.again is not None:
        again = _bindings({place: _next_page(each.bindings) for place, each in step.again.items()})
    return Shape(step.calls[0].tool, _bindings(chosen), again)


def _next_page(ways: dict[Binding, float]) -> Binding:
    """Prefer what the last page says to counting."""
    return max(ways, key=lambda way: (isinstance(way, Taken), ways[way], str(way)))


def _bindings(chosen: dict[Place, Binding]) -> Bindings:
    return tuple(sorted(((place, way) for place, way in chosen.items() if way is not None), key=str))
