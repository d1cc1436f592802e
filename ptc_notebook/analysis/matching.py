"""Find a value in a text, and gather the text that a model was given."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from ptc_notebook.record.items import is_reply, outputs_seen
from ptc_notebook.record.state import Record

# Chinese, Japanese and Thai put no space between words, and Korean none before a particle.
_WORD = r"[^\W\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]"
_NUMBER = re.compile(r"(-?)([1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.(\d+))?")
_TOKEN = re.compile(rf"((?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:\.\d+)?(?!{_WORD}))|({_WORD}+|\w)")
_ESCAPE = re.compile(r'\\[nrt"\\/]|(?:\\u[0-9a-fA-F]{4})+')
# In `[5,100]` a comma parts two numbers, and in "5,100 units" it does not.
_WITH_COMMAS = re.compile(r"(?<![\d.])\d+(?:\.\d+)?(?:,\d+(?:\.\d+)?)+")
_AS_ASCII = str.maketrans("‘’“”−‑", "''\"\"--") | {wide: wide - 0xFEE0 for wide in range(0xFF10, 0xFF1A)}

CURRENCY = "[$€£¥₹]"
_WHOLE = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)|[1-9]\d*|0"
_PERCENT = r"\s?(?:%|per\s?cent\b)"
_UNITS = r"(?:[kmc]?[gml]|lbs?|oz|m?s|min|h|x|[kKMGT]B|pcs)\b"
_START_OF_NUMBER = rf"(?<!{_WORD})(?<!−)(?<!\d\.)(?<!\d[eE][-+])"
_END_OF_NUMBER = rf"(?:(?={_UNITS})|(?!{_WORD}|\.\d|,\d{{3}}(?!\d)))"
_FIGURE = re.compile(rf"({CURRENCY})?(−?)({_WHOLE})(?:\.(\d+))?({_PERCENT})?")
_PIECE = re.compile(rf"\s+|(?<![\w.])(?:{_WHOLE})|\d+|.")
_MINUS = re.compile(
    rf"(?:(?<!{_WORD})(?<![-–)\]%°])[-–]|\b[Nn]egative |(?:^|(?<=\bis )|(?<=\bwas ))[Mm]inus )"
    rf"(?P<currency>{CURRENCY}?)(?=\.?\d)"
)
_BARE_POINT = re.compile(rf"(?:^|(?<=[\s(−])|(?<={CURRENCY}))\.(?=\d)")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\xa0\u202f\u2009](?=\d{3}(?!\d))")
_AMOUNT = re.compile(
    rf"{_START_OF_NUMBER}(?P<digits>−?(?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d{{1,3}})?)"
    rf"(?:(?P<percent>{_PERCENT})|\s(?P<scale>thousand|million|billion|trillion)\b|{_END_OF_NUMBER})"
)
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_edge = cache(re.compile)


def contains(text: str, value: object) -> bool:
    """Look for `value` in `text` as whole tokens, in either case: 22 is not in 1220 or in 22.5.

    A number is found however it is written, and keeps its sign: 1220 is in "1,220.00", and 5 is in "3-5"
    but not in "-5". Text is found inside JSON too.
    """
    wanted = _plainly_typed(as_text(value)).strip()
    if not wanted:
        return False
    search = _search_for(wanted)
    return any(search.find_all(with_signs(text))) or ("\\" in wanted and any(search.find_all(text)))


def occurrences(text: str, wanted: str) -> Iterator[re.Match[str]]:
    """Yield each place where `contains` would find `wanted` in a text that came from `with_signs`."""
    return _search_for(wanted).find_all(text) if (wanted := _plainly_typed(wanted).strip()) else iter(())


def amounts_in(text: str) -> Iterator[tuple[re.Match[str], set[Decimal]]]:
    """Yield each number of a text from `with_signs`, with its readings: "12 %" is both 12 and 0.12."""
    for amount in _AMOUNT.finditer(text):
        value = Decimal(amount["digits"].replace(",", "").replace("−", "-"))
        power = -2 if amount["percent"] else _POWERS.get(amount["scale"], 0)
        yield amount, {value, value.scaleb(power) if power else value}


def as_text(value: object) -> str:
    """Write a value as a program would emit it."""
    if value is None or isinstance(value, bool | list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
    return str(value)


@lru_cache(maxsize=4)  # Many values are looked for in one text.
def readable(text: str) -> str:
    """Undo JSON's escapes in `text`, and set apart the numbers of a list."""
    text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
    return _WITH_COMMAS.sub(_set_apart, _plainly_typed(text))


def _plainly_typed(text: str) -> str:
    """Models and spreadsheets curl their quotes. Not NFKC, which would make 102 of 10²."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_AS_ASCII)


def _set_apart(digits: re.Match[str]) -> str:
    before = digits.string[max(0, digits.start() - 2) : digits.start()].removesuffix("-")
    in_list = before.endswith(("[", ",")) or re.match(
        r"\]|,\S", digits.string[digits.end() : digits.end() + 2]
    )
    return digits[0] if _NUMBER.fullmatch(digits[0]) and not in_list else digits[0].replace(",", ", ")


@lru_cache(maxsize=4)
def with_signs(text: str) -> str:
    """Write each minus sign as U+2212, next to its digits, and leave the hyphen of `3-5` alone."""
    text = _SPACED_THOUSANDS.sub(",", readable(text))
    return _BARE_POINT.sub("0.", _MINUS.sub(r"\g<currency>−", text))


class _Search(NamedTuple):
    """The edges are patterns of their own, compiled once, since each takes a millisecond to compile."""

    start: re.Pattern[str]
    body: re.Pattern[str]
    end: re.Pattern[str]

    def find_all(self, text: str) -> Iterator[re.Match[str]]:
        position = 0
        while found := self.body.search(text, position):
            if self.start.match(text, found.start()) and self.end.match(text, found.end()):
                yield found
            position = found.start() + 1


@lru_cache(maxsize=8192)
def _search_for(wanted: str) -> _Search:
    signed = with_signs(wanted).strip() or wanted
    start = f"(?<!{_WORD})" if re.match(_WORD, signed[0]) else ""
    end = f"(?!{_WORD})" if re.match(_WORD, signed[-1]) else ""
    if digits := re.match(r"\d+", signed):
        start = _START_OF_NUMBER + (r"(?<!\d,)" if len(digits[0]) == 3 else "")
    if signed[-1].isdigit():
        end += r"(?!\.\d|,\d{3}(?!\d))"
    if figure := _FIGURE.fullmatch(signed):
        currency, sign, whole, fraction, percent = figure.groups(default="")
        fraction = fraction.rstrip("0")
        body = rf"{re.escape(currency)}\s?" if currency else "(?<![0-9])"
        body += sign + _with_commas(whole) + (rf"\.{fraction}0*" if fraction else r"(?:\.0+)?")
        end = _PERCENT if percent else _END_OF_NUMBER
    else:
        body = "".join(map(_piece_pattern, _PIECE.findall(signed)))
        if "\\" in wanted:
            body = f"(?:{body}|{re.escape(wanted)})"
    return _Search(_edge(start), re.compile(body, re.IGNORECASE), _edge(end))


def _piece_pattern(piece: str) -> str:
    if piece.isspace():
        return r"\s+"
    if piece in ("-", "–"):
        return "[-–]"
    return _with_commas(piece) if piece[0] in "123456789" else re.escape(piece)


def _with_commas(whole: str) -> str:
    return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",?", whole.replace(",", ""))


def seen_by_model(record: Record) -> str:
    """Return all that programs and direct calls gave the model, in earlier runs of the thread too.

    For a run with no model, it is what a model would have been given.
    """
    if record.setup.mode in ("execute", "replay"):
        return record.output
    sent = record.response_spans[-1].stop if record.response_spans else 0
    outputs = outputs_seen(record.items[:sent])
    # A program that was written as text is answered in a user message, which has no output item.
    as_messages = [
        program.output
        for program in record.programs
        if program.item is not None
        and is_reply(record.items[program.item])
        and any(span.start > program.item for span in record.response_spans)
    ]
    return "\n".join([*outputs, *as_messages])


class Haystack:
    """An index of a text that finds thousands of values quickly. It ignores what parts their tokens."""

    def __init__(self, text: str) -> None:
        tokens = _tokens(readable(text))
        self._known = {*tokens, *pairwise(tokens)}

    def has(self, value: object) -> bool:
        tokens = _tokens(_plainly_typed(as_text(value)))
        return bool(tokens) and tokens[0] in self._known and self._known.issuperset(pairwise(tokens))


def _tokens(text: str) -> list[str]:
    found = _TOKEN.findall(text.lower())
    return [_plain(number) if number else word for number, word in found]


def _plain(number: str) -> str:
    number = number.replace(",", "")
    return number.rstrip("0").rstrip(".") if "." in number else number
