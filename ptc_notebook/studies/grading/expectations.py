"""Define the kinds of expectation that an answer must satisfy, and their saved forms."""

from __future__ import annotations

import datetime
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal

from ptc_notebook.analysis.matching import CURRENCY, amounts_in, as_text, with_signs
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.studies.grading.dates import date_text
from ptc_notebook.studies.grading.judge import Judge

ONE_NUMBER = re.compile(rf"[-−+]?{CURRENCY}?\s?[-−]?[\d,]*\.?\d+(?:[eE][-+]?\d+)?\s?(?:%|{CURRENCY})?")


class Number:
    """A number that the answer must state, in any form: `$1,234.50` is 1234.5, and `12 %` is 12 or 0.12.

    Args:
        value: The number. It may be text, such as `"12%"`, which both 12 and 0.12 satisfy.
        within: How far the answer's number may be from it, either way.
    """

    def __init__(self, value: float | Decimal | str, within: float | Decimal = 0) -> None:
        self.value, self.within = value, within
        written = str(value).strip()
        found = list(amounts_in(with_signs(written))) if ONE_NUMBER.fullmatch(written) else []
        if len(found) != 1:
            raise ConfigError(
                f'ptc.Number takes one number, such as 1234.5 or "12%"; not {value!r:.80}.', code="bad-number"
            )
        if isinstance(within, bool) or not isinstance(within, numbers.Real | Decimal) or not within >= 0:
            raise ConfigError(
                f"within must be a number, zero or above, such as 0.01; not {within!r:.80}.",
                code="bad-number",
            )
        self._target = max(found[0][1], key=abs)
        self._is_percentage = written.endswith("%")
        # A float that was computed, such as 0.1 + 0.2, is off in its last digit.
        noise = abs(self._target).scaleb(-15) if isinstance(value, float) else 0
        self._tolerance = Decimal(str(within)) + noise

    def distance(self, readings: set[Decimal]) -> Decimal:
        """Return the gap between the value and the nearest reading of a number in an answer."""
        if self._is_percentage:  # A bare 0.12 is 12%, but 0.12% is not.
            readings = {max(readings, key=abs)} if len(readings) > 1 else readings | {min(readings) * 100}
        return min(abs(reading - self._target) for reading in readings)

    def accepts(self, readings: set[Decimal]) -> bool:
        """Say whether a number with these readings is near enough."""
        return self.distance(readings) <= self._tolerance

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Decimal, bool, Decimal]:
        return self._target, self._is_percentage, Decimal(str(self.within))

    def __repr__(self) -> str:
        return f"Number({self.value!r}{f', within={self.within!r}' if self.within else ''})"


class AnyOf:
    """Alternatives: the answer is right if it satisfies one of them, as in `AnyOf("NYC", "New York")`.

    Args:
        *members: Texts, dates, patterns, numbers, judges or functions; or one list of them.
    """

    def __init__(self, *members: Any) -> None:
        given = listed(members[0]) if len(members) == 1 else members
        self.members: tuple[Expectation, ...] = tuple(map(_expectation, given))
        if not self.members:
            raise ConfigError('ptc.AnyOf needs its alternatives, as in AnyOf("a", "b").', code="bad-expect")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyOf) and set(self.members) == set(other.members)

    def __hash__(self) -> int:
        return hash(frozenset(self.members))

    def __repr__(self) -> str:
        return f"AnyOf({', '.join(map(repr, self.members))})"


Grader = Callable[[Any], object]
Expectation = str | re.Pattern[str] | Number | AnyOf | Judge | Grader
Expect = tuple[Expectation, ...] | Expectation
Saved = tuple[str | dict[str, Any], ...] | Literal["function"]
"""A text is saved as it is and a lone function as "function". Each other kind is an object."""


def expect_from(given: object) -> Expect:
    """Check a case's `expect`. Texts become a tuple, and another lone expectation stays as it is."""
    if callable(given) or isinstance(given, re.Pattern | Number | AnyOf | Judge):
        return _expectation(given)
    return tuple(map(_expectation, listed(given)))


def _expectation(given: object) -> Expectation:
    if given is Number or given is Judge or given is AnyOf:
        raise ConfigError(
            'A case\'s expect needs its value, as in ptc.Number(22) or ptc.Judge("It must ...", ...).',
            code="bad-expect",
        )
    if isinstance(given, re.Pattern) and isinstance(given.pattern, bytes):
        raise ConfigError(
            "A case's expect is a pattern of bytes, and an answer is text. Leave out the b.",
            code="bad-expect",
        )
    return (
        given
        if callable(given) or isinstance(given, re.Pattern | Number | AnyOf | Judge)
        else text_from(given, "expect")
    )


def listed(given: object) -> list[object]:
    """Return a field's values as a list, in a fixed order, whether it holds none, one or several."""
    if given is None:
        return []
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        return [given]
    return sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)


def text_from(value: object, field: str) -> str:
    """Turn the value of a case's field into text that is not empty."""
    if isinstance(value, datetime.date | datetime.time) and value == value:  # pandas' NaT is a datetime.
        return date_text(value)
    if not isinstance(value, str | numbers.Real | Decimal) or value != value:
        raise ConfigError(
            f"A case's {field} must be text or a number, not {value!r:.80}.", code=f"bad-{field}"
        )
    # pandas makes a column of whole numbers floats, once one cell is empty.
    text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if not text:
        raise ConfigError(
            f"A case's {field} is empty text. Write it in, or leave it out.", code=f"bad-{field}"
        )
    return valid_unicode(text)


def each_of(expect: Expect) -> tuple[Expectation, ...]:
    """Return the expectations of a case, whether it has one or several."""
    return expect if isinstance(expect, tuple) else (expect,)


def needs_run(expect: Expect) -> bool:
    """Say whether grading takes a function or a judge, and so more than the answer's text."""
    if isinstance(expect, tuple | AnyOf):
        return any(map(needs_run, expect.members if isinstance(expect, AnyOf) else expect))
    return callable(expect) or isinstance(expect, Judge)


def saved_form(expect: Expect) -> Saved:
    """Return `expect` as plain data, with no code and no key."""
    return "function" if callable(expect) else tuple(map(_saved, each_of(expect)))


def _saved(expectation: Expectation) -> str | dict[str, Any]:
    if isinstance(expectation, str):
        return expectation
    if isinstance(expectation, re.Pattern):
        return {"pattern": valid_unicode(expectation.pattern), "flags": expectation.flags}
    if isinstance(expectation, Number):
        value = float(expectation.value) if isinstance(expectation.value, float) else str(expectation.value)
        return {"number": value, "within": str(expectation.within)}
    if isinstance(expectation, AnyOf):
        return {"any": [_saved(member) for member in expectation.members]}
    if isinstance(expectation, Judge):
        return {"judge": expectation.rubric, "model": expectation.model.info.name}
    return {"function": True}


def from_saved(saved: Saved) -> tuple[Expectation, ...] | None:
    """Rebuild the expectations, or return None if one of them is a function or a judge."""
    restored: list[Expectation] = []
    for part in [{}] if saved == "function" else saved:
        match part:
            case str():
                restored.append(part)
            case {"pattern": str(pattern), "flags": int(flags)}:
                restored.append(re.compile(pattern, flags))
            case {"number": value, "within": within}:
                restored.append(Number(value, Decimal(within)))
            case {"any": list(saved_members)} if members := from_saved(tuple(saved_members)):
                restored.append(AnyOf(*members))
            case _:
                return None
    return tuple(restored)


def describe(saved: Saved) -> str:
    """Put what a case expects into words, which are empty if the case expects nothing."""
    return " and ".join(map(_phrase, [{}] if saved == "function" else saved))


def _phrase(saved: str | dict[str, Any]) -> str:
    match saved:
        case str():
            return f'"{shorten(saved, 200)}"'
        case {"pattern": pattern}:
            return f"a match for /{pattern}/"
        case {"number": value, "within": within}:
            return f"the number {value}" + (f" ± {within}" if Decimal(within) else "")
        case {"any": members}:
            return f"one of {', '.join(map(_phrase, members))}"
        case {"judge": rubric, "model": model}:
            return f'a pass from the judge {model} on "{shorten(rubric, 200)}"'
        case _:
            return "a pass from the grading function"
