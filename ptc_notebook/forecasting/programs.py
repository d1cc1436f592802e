"""Write one program for all the stretches of a shape, and the inputs that each would give it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.forecasting import javascript as js
from ptc_notebook.forecasting.conditions import conditions_on, totals_in
from ptc_notebook.forecasting.paths import Hop, Path, Place, follow, is_plural, key_of, list_part
from ptc_notebook.forecasting.steps import Bindings, Counted, Step, Taken
from ptc_notebook.record.setup import identifier

_WIDTH = 88
_ABSENT = object()


@dataclass(slots=True)
class _Loop:
    items: str
    variable: str
    is_indexed: bool = False


@dataclass(slots=True)
class _Scope:
    """The loops round one call, outermost first, by the step and the path of their lists."""

    names: js.Names
    loops: dict[tuple[int, Path], _Loop] = field(default_factory=dict)

    def around(self, code: str) -> str:
        for depth, loop in enumerate(reversed(self.loops.values())):
            parameters = f"{loop.variable}, n" if loop.is_indexed else loop.variable
            code = f"{loop.items}.{'flatMap' if depth else 'map'}(({parameters}) => {code})"
        return code


def write_program(occurrences: Sequence[list[Step]]) -> tuple[str, list[dict[str, Any]]]:
    """Return the program, and its `inputs` for each occurrence."""
    writer = _Writer(occurrences)
    lines = [writer.statement(index) for index in range(len(occurrences[0]))]
    shown = writer.variables[0] if len(lines) == 1 else f"{{ {', '.join(writer.variables)} }}"
    inputs = [
        {name: values[number] for name, values in writer.inputs.items() if values[number] is not _ABSENT}
        for number in range(len(occurrences))
    ]
    return "\n".join([*lines, f"text({shown});"]), inputs


class _Writer:
    def __init__(self, occurrences: Sequence[list[Step]]) -> None:
        self._occurrences = occurrences
        self._names = js.Names()
        self._is_list: list[bool] = []
        self._mapped_over: dict[int, tuple[int, Path]] = {}
        self.variables: list[str] = []
        self.inputs: dict[str, list[Any]] = {}

    def statement(self, index: int) -> str:
        steps = [occurrence[index] for occurrence in self._occurrences]
        shape, scope = steps[0].shape, _Scope(js.Names(*self._names.taken))
        tool, name = f"tools.{identifier(shape.tool)}", js.result_name(shape.tool)
        if shape.again is not None:
            return self._loop(index, steps, tool, self._declare("pages" if shape.again else "polls", True))
        parts: dict[Place, str] = {}
        if not shape.bindings and any(len(step.calls) > 1 for step in steps):
            call = f"{tool}({self._independent(steps, scope)})"
        else:
            parts = self._arguments(steps, scope)
            self._narrow(index, steps, scope, parts)
            call = f"{tool}({js.literal(parts)})"
        self._names.taken |= {loop.variable for loop in scope.loops.values()}
        variable = self._declare(js.plural(name) if scope.loops else name, bool(scope.loops))
        if not scope.loops:
            line = f"const {variable} = await {call};"
            return (
                line
                if len(line) <= _WIDTH
                else f"const {variable} = await {tool}({js.literal(parts, tall=True)});"
            )
        line = f"const {variable} = await Promise.all({(calls := scope.around(call))});"
        if len(line) <= _WIDTH:
            return line
        if len(calls) > _WIDTH:
            calls = scope.around(f"\n    {call},\n  ").replace(" \n", "\n")
        return f"const {variable} = await Promise.all(\n  {calls},\n);"

    def _declare(self, wanted: str, is_list: bool) -> str:
        self._is_list.append(is_list)
        self.variables.append(self._names.new(wanted))
        return self.variables[-1]

    def _input(self, name: str, values: list[Any]) -> str:
        if len(values) > 1 and type(values[0]) in (int, bool) and values == values[:1] * len(values):
            return json.dumps(values[0])
        stem, number = name, 1
        while self.inputs.setdefault(name, values) != values:
            number += 1
            name = f"{stem}_{number}"
        return js.member("inputs", name)

    def _independent(self, steps: list[Step], scope: _Scope) -> str:
        """Write the arguments of calls whose values were all known, as a loop over one of the inputs."""
        given = [[logged.given for logged in step.calls] for step in steps]
        calls = [each for calls in given for each in calls]
        if all(isinstance(each, dict) and each.keys() == calls[0].keys() for each in calls):
            varying = [key for key in calls[0] if any(a[key] != c[0][key] for c in given for a in c)]
            if len(varying) == 1:
                key, variable = varying[0], scope.names.new(varying[0])
                items = self._input(js.plural(key), [[each[key] for each in calls] for calls in given])
                scope.loops[-1, ()] = _Loop(items, variable)
                same = {
                    (name,): variable if name == key else self._input(name, [c[0][name] for c in given])
                    for name in calls[0]
                }
                return js.literal(dict(same.items()))
        items = self._input(f"{identifier(steps[0].shape.tool)}_calls", given)
        scope.loops[-1, ()] = _Loop(items, variable := scope.names.new("args"))
        return variable

    def _arguments(self, steps: list[Step], scope: _Scope | None) -> dict[Place, str]:
        """Write each argument. With no scope for loops, a list gives its first value."""
        bound = dict(steps[0].shape.bindings)
        lists = {(way.step, list_part(self._path(way))) for way in bound.values() if isinstance(way, Taken)}
        parts = {}
        for place in dict.fromkeys(place for step in steps for place in step.fields):
            name = next((hop for hop in reversed(place) if isinstance(hop, str)), "input")
            if not isinstance(way := bound.get(place), Taken):
                values = [step.fields[place].value if place in step.fields else _ABSENT for step in steps]
                parts[place] = self._input(name, values)
            elif way.whole:
                own = _Scope(js.Names(*self._names.taken))
                value = self._value(way, js.singular(name), own)
                parts[place] = _list_of(value, own)
            else:
                parts[place] = self._value(way, name, scope, beside=lists)
        return parts

    def _path(self, way: Taken) -> Path:
        return (Hop.ITEMS, *way.path) if self._is_list[way.step] else way.path

    def _value(
        self, way: Taken, name: str, scope: _Scope | None, *, beside: Any = (), at: str = "[0]"
    ) -> str:
        """Write the value at a path, and open a loop for each list on the way to it."""
        code, path, noun = self.variables[way.step], self._path(way), self.variables[way.step]
        twin = self._mapped_over.get(way.step)
        for depth, hop in enumerate(path, 1):
            code = js.after(code, hop)
            if not is_plural(hop):
                noun = hop if isinstance(hop, str) else noun
            elif scope is None:
                code += at
            elif depth == 1 and twin and twin in beside:  # The two lists are in step.
                self._value(Taken(twin[0], twin[1][self._is_list[twin[0]] :]), "item", scope)
                scope.loops[twin].is_indexed, code = True, f"{code}[n]"
            else:
                if (key := (way.step, path[:depth])) not in scope.loops:
                    wanted = name if depth == len(path) else js.singular(noun)
                    scope.loops[key] = _Loop(code, scope.names.new(wanted))
                code = noun = scope.loops[key].variable
        return f"{way.convert}({code})" if way.convert else code

    def _narrow(self, index: int, steps: list[Step], scope: _Scope, parts: dict[Place, str]) -> None:
        """Leave out the items that the model passed over, if one simple rule says which they were."""
        if not scope.loops:
            return
        (source, path), loop = next(reversed(scope.loops.items()))
        fields = {
            place: self._path(way)[len(path) :]
            for place, way in steps[0].shape.bindings
            if isinstance(way, Taken) and (way.step, list_part(self._path(way))) == (source, path)
        }
        lists = [follow(each[source].results, path[self._is_list[source] :]) for each in self._occurrences]
        made = [
            Counter(
                tuple({a.place: a.key for a in call.arguments}.get(at) for at in fields)
                for call in step.calls
            )
            for step in steps
        ]

        def row(item: Any) -> tuple[str | None, ...]:
            return tuple(next(map(key_of, follow([item], rest)), None) for rest in fields.values())

        def score(pick: Callable[[list[Any]], list[Any]]) -> int:
            return sum(
                Counter(map(row, pick(items))) == calls for items, calls in zip(lists, made, strict=True)
            )

        most, plain = max(len(step.calls) for step in steps), score(list)
        rules: dict[str, Callable[[list[Any]], list[Any]]] = {}
        if plain < len(steps):
            if len(fields) == 1 and all(at in fields for at, _ in steps[0].shape.bindings):
                rules["distinct"] = lambda items: [*{row(item): item for item in items}.values()]
            for test in conditions_on([item for items in lists for item in items]):
                code = f".filter(({loop.variable}) => {test.code(loop.variable)})"
                rules[code] = lambda items, test=test: list(filter(test.holds, items))  # type: ignore[misc]
            if len(scope.loops) == 1 and len(steps) > 1:
                rules[f".slice(0, {most})"] = lambda items: items[:most]
        scores = {code: score(pick) for code, pick in rules.items()}
        best = max(scores, key=scores.__getitem__, default="")
        if loop.is_indexed or not best or scores[best] <= plain or 4 * scores[best] < 3 * len(steps):
            best = ""
        if best == "distinct":
            (place,) = fields
            items, parts[place] = _list_of(parts[place], scope), scope.names.new(str(place and place[-1]))
            scope.loops = {(source, path): _Loop(f"[...new Set({items})]", parts[place])}
        elif best:
            loop.items += best
        elif len(scope.loops) == 1:
            self._mapped_over[index] = source, path

    def _loop(self, index: int, steps: list[Step], tool: str, pages: str) -> str:
        first = self._arguments(steps, None)
        again: Bindings = steps[0].shape.again or ()
        changed = {place: self._next(way, pages) for place, way in again}
        condition = _goes_on(pages, [step.results for step in steps])
        return (
            f"const {pages} = [await {tool}({js.literal(first)})];\n"
            f"while ({condition}) {{\n  {pages}.push(await {tool}({js.literal(first | changed)}));\n}}"
        )

    def _next(self, way: Taken | Counted, pages: str) -> str:
        if isinstance(way, Taken):
            return self._value(way, "", None, at=".at(-1)")
        count = f"{pages}.length" + (f" * {way.by}" if way.by != 1 else "")
        return f"{count} + {way.start}" if way.start else count


def _list_of(value: str, scope: _Scope) -> str:
    loops = list(scope.loops.values())
    if len(loops) == 1 and value == loops[0].variable:
        return loops[0].items
    return scope.around(value) if loops else f"[{value}]"


def _goes_on(pages: str, series: list[list[Any]]) -> str:
    """Write the test that held for every page but the last, in most of the series."""
    every, last = [page for each in series for page in each], f"{pages}.at(-1)"
    tests: dict[str, Callable[[Any, int], bool]] = {}
    for test in conditions_on(every):
        tests[test.code(last)] = lambda page, _, test=test: test.holds(page)  # type: ignore[misc]
    sizes = {
        len(items) for each in series for items in follow(each[:1], (Hop.VALUES,)) if isinstance(items, list)
    }
    for code, total in totals_in(every):
        for size in sorted({1, *sizes} - {0})[:3]:
            so_far = f"{pages}.length" + (f" * {size}" if size > 1 else "")
            tests[f"{so_far} < {code(last)}"] = lambda page, n, total=total, size=size: n * size < total(page)  # type: ignore[misc]
    usual = Counter(map(len, series)).most_common(1)[0][0]
    tests[f"{pages}.length < {usual}"] = lambda _, n: n < usual

    def score(code: str) -> int:
        return sum(all(tests[code](page, n) == (n < len(s)) for n, page in enumerate(s, 1)) for s in series)

    return max(tests, key=score)
