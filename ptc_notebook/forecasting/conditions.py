"""Find the test by which the model picked items of a list, or decided to ask for another page."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ptc_notebook.forecasting.javascript import member

_SAMPLE = 40
_MOST_FIELDS = 30


class Condition(NamedTuple):
    code: Callable[[str], str]
    """Write it in JavaScript, given the code of the value that it tests."""
    holds: Callable[[Any], bool]


def conditions_on(values: Sequence[Any]) -> Iterator[Condition]:
    """Yield simple tests that might tell these values apart, the plainest first."""
    sample = values[:_SAMPLE]
    paths = list(dict.fromkeys(path for value in sample for path in _fields(value)))[:_MOST_FIELDS]
    numbers = []
    for path in paths:
        found = [_at(value, path) for value in sample]
        if all(isinstance(each, list) for each in found):
            yield _on(path, "{}.length > 0", lambda items: bool(items))
            most = max(map(len, found))
            yield _on(
                path,
                f"{{}}.length === {most}",
                lambda items, n=most: isinstance(items, list) and len(items) == n,
            )
        elif not any(isinstance(each, dict | list) for each in found):
            yield _on(path, "{}", bool)
            yield _on(path, "!{}", lambda each: not each)
            numbers += [path] * all(type(each) is int for each in found)
    for path in paths:
        texts = Counter(each for value in sample if isinstance(each := _at(value, path), str))
        # A value that occurs once would only name the one item that has it.
        for text in (text for text, times in texts.most_common(8) if times > 1):
            yield _on(path, f"{{}} === {json.dumps(text)}", lambda each, text=text: each == text)
            yield _on(path, f"{{}} !== {json.dumps(text)}", lambda each, text=text: each != text)
    for one, other in itertools.permutations(numbers[:6], 2):
        yield _is_less(one, other)


def totals_in(values: Sequence[Any]) -> Iterator[tuple[Callable[[str], str], Callable[[Any], Any]]]:
    """Yield each whole number of a page, any of which may say how many pages or items there are."""
    for path in _fields(values[0]):
        if all(type(_at(value, path)) is int for value in values):
            yield (lambda code, path=path: member(code, *path)), (lambda value, path=path: _at(value, path))  # type: ignore[misc]


def _fields(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if not isinstance(value, dict):
        yield path
    elif len(path) < 2:
        for name, inner in value.items():
            yield from _fields(inner, (*path, name))


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _on(path: tuple[str, ...], template: str, test: Callable[..., bool]) -> Condition:
    return Condition(
        lambda code: template.replace("{}", member(code, *path), 1), lambda value: test(_at(value, path))
    )


def _is_less(one: tuple[str, ...], other: tuple[str, ...]) -> Condition:
    def holds(value: Any) -> bool:
        low, high = _at(value, one), _at(value, other)
        return type(low) is type(high) is int and bool(low < high)

    return Condition(lambda code: f"{member(code, *one)} < {member(code, *other)}", holds)
