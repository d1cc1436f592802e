"""Read what an answer states, as a person would.

Evidence only has to appear in a text. An answer has to say the thing, so a mention does not count if it is
negated, is part of a date, id or hyphenated name, or lies outside the result that the answer marks.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property

from ptc_notebook.analysis.markdown import INVISIBLE, as_shown
from ptc_notebook.analysis.matching import CURRENCY, amounts_in, contains, occurrences, with_signs
from ptc_notebook.studies.grading.dates import MONTH, date_pattern
from ptc_notebook.studies.grading.negation import is_negated, text_before

_ODD_LETTER = re.compile("[ßẞﬀ-ﬆＡ-Ｚａ-ｚ]")
_JOINED_BEFORE = re.compile(r"(?:[^\W_][\w.]*-)+\Z")
_JOINED_AFTER = re.compile(r"(?:-[^\W_]+){1,6}")
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_QUANTITY = r"−?(?:0|[1-9][\d,]*)(?:\.\d+)?"
_UNIT = r"(?:-(?:[a-z]{2,}|(?i:day|week|month|year|hour|minute|inch|star|pack)))"
# These hyphens leave each side its meaning: 3-5, 9am-5pm, a 30-day window, Monday-Friday.
_LOOSELY_JOINED = re.compile(
    rf"(?!(?:19|20)\d\d-1[0-2]$){CURRENCY}?{_QUANTITY}(?:[a-z]{{1,3}})?(?:-{_QUANTITY}(?:[a-z]{{1,3}})?)?{_UNIT}*"
    rf"|(?i:{_WEEKDAY}-{_WEEKDAY}|{MONTH}-{MONTH})"
)
_SUFFIX = re.compile(r"-(?:based|related|compatible|eligible|only)")
_DATE_OR_TIME = re.compile(
    rf"\b(\d{{1,4}}/\d\d?/\d{{1,4}})\b|\b{MONTH}\.? (\d\d?), \d{{4}}\b|\b(\d\d?) {MONTH} \d{{4}}\b"
    rf"|\b(?:on|by|until|since|due) (?:{MONTH}\.? (\d\d?)|(\d\d?) {MONTH})\b"
    r"|\b\d\d?:([0-5]\d(?::[0-5]\d)?)\b",
    re.IGNORECASE,
)
_MARK = re.compile(
    r"(?i:(?<!short )(?<!long )(?<!your )\banswer[ \t]*:)|(?P<box>\\boxed\s*\{)"
    r"|(?i:^#{1,3} (?:final )?answer$)"
    # Elsewhere, #### opens a Markdown heading.
    r"|(?<!#)####(?!#)(?=.{0,500}\Z|[ \t]*\S{0,40}\d[ \t]*\n\D{0,500}\Z)"
    r"|(?P<letter>(?:^|(?<=[.!?] ))A:)(?=.{0,500}\Z)",
    re.MULTILINE,
)
_DECLARED = re.compile(
    rf"\b(?:the|final|correct) answer(?: is:?| =) {CURRENCY}?−?\d[\d,.]*%?(?: \w+)?(?:\.\s|\.?$)",
    re.IGNORECASE | re.MULTILINE,
)
_BOX = re.compile(r"(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*")
_BARE_RESULT = re.compile(
    r"(?!(?i:yes|no|let|sure|ok|okay|first|well)\b|[-*•|] )(?:\S{1,80}[ \t]){0,3}?\S{0,80}?"
    r"(?:(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<![Aa]ppro)[^\s:][.!](?=\s)"
    r"|[^\s:](?=[ \t]*\n(?:\s*\n|\w\S*(?: \S+){4})))"
)
_WORKING = re.compile(rf"(?:{CURRENCY}?\d[\d,.]*+ ?[-−+*/×÷] ?){{1,20}}{CURRENCY}?\d[\d,.]* ?= ?")
_END_OF_RESULT = re.compile(r"\n\W*(?:explanation|reasoning|working|note|check)\w*:", re.IGNORECASE)
_END_OF_PARAGRAPH = re.compile(r"(?<=[^\s:])[ \t]*\n\s*\n(?![-*•|] )")
_NO_VERDICT = re.compile(
    r"\byes(?:-|\W?/\W?|\W{1,3}or\W{1,2})no\b|(?:not|n't) (?:say|answer) \W?(?:yes|no)\b(?: or no\b)?"
    r"|\b(?:reply|respond|type|say)(?: with)? \W?(?:yes|no)\W? to\b",
    re.IGNORECASE,
)
# In capitals each is a name, a code or a choice, which the everyday word does not state.
_ALSO_WORDS = frozenset(("A", "I", "US", "IT", "IN", "OR", "ME", "AT", "BE", "IS", "ON", "TO", "AS"))
_ARTICLE = re.compile(
    r"(?:^|(?<=[.!?] ))A (?!(?:is|was|has|and|or|because|seems|would)\b)[a-z]", re.MULTILINE
)
_AS_A_VALUE = re.compile(r"(?:(?<=\bis )|(?<=\())\w+(?:[.)]|\Z)")  # The switch is on. The answer is (a).
_VERDICT = re.compile(
    r"(?<![\w-])(?:yes(?![\w-])|nope\b|no(?![\w-])(?!(?<=\w no)\. ?\d)"
    r"(?![ \t]+(?!(?:it|there|the|we|i|they|that|this|you|he|she"
    r"|because|since|as|not|but|and|for|only|unfortunately|sorry)\b)\w))",
    re.IGNORECASE,
)


class Answer:
    """An answer, or a part of one.

    Attributes:
        raw: The text as the model wrote it.
        text: The same as its Markdown shows it, with signs and letters in the form that searches need.
    """

    def __init__(self, raw: str, text: str | None = None) -> None:
        self.raw = raw
        self.text = with_signs(_folded(as_shown(raw))).strip() if text is None else text

    @cached_property
    def results(self) -> list[str]:
        """Each result that the answer marks with `Answer:`, `####`, `\\boxed` or a closing `A:`."""
        if not re.search(r"[:#]|\\boxed", self.text):
            return []
        marks = [m for m in _MARK.finditer(self.text) if not (m["letter"] and re.search(r"\bB:", self.text))]
        ends = [mark.start() for mark in marks[1:]] + [len(self.text)]
        found = (_result_after(mark, self.text[mark.end() : end]) for mark, end in zip(marks, ends))  # noqa: B905
        return [result for result in found if re.search(r"\w", result)]

    @cached_property
    def conclusion(self) -> Answer:
        """The part from its last "the answer is 16", or else all of it. The numbers before are working."""
        starts = [found.start() for found in _DECLARED.finditer(self.text)]
        return Answer(self.raw, self.text[starts[-1] :]) if starts else self

    @cached_property
    def numbers(self) -> list[tuple[str, set[Decimal]]]:
        """Each number that it states, as written and with its readings."""
        amounts = amounts_in(self.text)
        return [(found[0].replace("−", "-"), readings) for found, readings in amounts if self._counts(found)]

    @cached_property
    def _lowered(self) -> str:
        return f"{self.text}\n{self.raw}".lower()

    def find(self, wanted: str) -> str | None:
        """Return the words with which the answer states `wanted`, or None if it does not."""
        if (word := wanted.lower().rstrip(".!")) in ("yes", "no"):
            return word if word in self._verdicts else None
        if wanted.isascii() and wanted.isalnum() and wanted[0].isalpha() and word not in self._lowered:
            return None  # Most searches end here, with no pattern compiled.
        mentions = list(self._mentions(wanted))
        # Markdown hides a link's address, and the underscores of `__init__`.
        if not mentions and re.search(r"[*_`~\\\[<&/]", wanted) and contains(self.raw, wanted):
            return wanted
        return next((mention[0] for mention in mentions if self._counts(mention)), None)

    def why_not(self, wanted: str) -> str:
        """Say why a mention of `wanted` did not count. With no mention, this is empty."""
        for mention in self._mentions(wanted):
            if wanted.lower() in ("yes", "no"):
                return f' It has "{mention[0]}", but not as its verdict.'
            if is_negated(mention):
                return " It has that only after a negation."
            return " It has that only as part of a date, id or hyphenated name."
        return ""

    def _mentions(self, wanted: str) -> Iterator[re.Match[str]]:
        if spellings := date_pattern(wanted):
            yield from spellings.finditer(self.text)
        for spelling in _spellings(wanted):
            for mention in occurrences(self.text, spelling):
                if wanted not in _ALSO_WORDS or not self._is_the_everyday_word(mention):
                    yield mention

    def _is_the_everyday_word(self, mention: re.Match[str]) -> bool:
        if mention[0].isupper():
            return bool(_ARTICLE.match(self.text, mention.start()))
        return self.text.strip("(). ") != mention[0] and not _AS_A_VALUE.match(self.text, mention.start())

    @cached_property
    def _verdicts(self) -> set[str]:
        """An answer that opens with its verdict has no other, unless it later says what the answer is."""
        text = _NO_VERDICT.sub("", self.text)
        found = [verdict for verdict in _VERDICT.finditer(text) if not is_negated(verdict)]
        declared = [verdict for verdict in found if re.search(r"answer is\W*\Z", text_before(verdict))]
        opening = [verdict for verdict in found[:1] if not re.search(r"\w", text[: verdict.start()])]
        return {verdict[0].lower().replace("nope", "no") for verdict in declared[-1:] or opening or found}

    def _counts(self, mention: re.Match[str]) -> bool:
        return not (is_negated(mention) or self._is_a_part(mention))

    def _is_a_part(self, mention: re.Match[str]) -> bool:
        start, end = mention.span()
        dates = (
            _DATE_OR_TIME.finditer(self.text, max(0, start - 20), end + 20) if mention[0][0].isdigit() else ()
        )
        for date in dates:  # Its one group is the part that means nothing alone.
            first, last = date.span(date.lastindex or 0)
            if first <= start and end <= last and len(mention[0]) < len(date[0]):
                return True
        before = text_before(mention)
        left = _JOINED_BEFORE.search(before) if before.endswith("-") and mention[0][0].isalnum() else None
        right = _JOINED_AFTER.match(self.text, end) if mention[0][-1].isalnum() else None
        if right and _SUFFIX.fullmatch(right[0]):
            right = None
        if not (left or right):
            return False
        if ":" in mention[0] or (left and re.search(r":\d\d\w*-\Z", before)):  # 9:00-17:30
            return False
        return not _LOOSELY_JOINED.fullmatch(
            f"{left[0] if left else ''}{mention[0]}{right[0] if right else ''}"
        )


def has_mark(text: str) -> bool:
    return bool(_MARK.search(text))


def _result_after(mark: re.Match[str], rest: str) -> str:
    if mark["box"]:
        return boxed[0] if (boxed := _BOX.match(rest)) else ""
    rest = _END_OF_RESULT.split(rest.strip(), 1)[0]
    if working := _WORKING.match(rest):
        rest = rest[working.end() :]
    if bare := _BARE_RESULT.match(rest):
        return bare[0]
    # An answer that opens with the mark may still work its way to the result.
    opens = not re.search(r"\w", mark.string[: mark.start()])
    return rest if opens else _END_OF_PARAGRAPH.split(rest, 1)[0]


def _spellings(wanted: str) -> Iterator[str]:
    """Yield the text itself, and then its other spelling, as in "out-of-stock", "3 to 5" or "30-day"."""
    yield (text := re.sub(r"(?<=\w)\.\Z", "", _folded(wanted)))
    if re.fullmatch(r"[^\W\d]+(?: [^\W\d]+){1,3}", text):
        yield text.replace(" ", "-")
    elif re.fullmatch(r"\d{1,3}[-–]\d{1,3}(?: \D+)?", text):
        yield re.sub("[-–]", " to ", text, count=1)
    elif span := re.fullmatch(r"(\d+) (minute|hour|day|week|month|year)s", text):
        yield f"{span[1]}-{span[2]}"


def _folded(text: str) -> str:
    """Spell out ß, ligatures and full-width letters, so that Straße is STRASSE."""
    if text.isascii():
        return text
    return _ODD_LETTER.sub(lambda c: unicodedata.normalize("NFKC", c[0]).casefold(), INVISIBLE.sub("", text))
