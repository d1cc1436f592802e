"""Tell an answer that chooses from one that lists every candidate.

A list of every SKU holds the right one, and also the right one of most other cases. Such an answer is
judged by its last sentence, and is unclear if that does not choose.
"""

from __future__ import annotations

import random
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from ptc_notebook.studies.grading.answers import Answer
from ptc_notebook.studies.grading.expectations import Expect, Expectation, each_of, needs_run
from ptc_notebook.studies.grading.stated import find, lacking, marked_result

_FEWEST = 3
# Rivals are tried in a shuffled order, until the answer has passed fewer than one in this many. For an
# answer that passes most, the chance of that is about one in a million.
_SAMPLE = 20
_Rival = tuple[Expectation, ...]


class Rivals:
    """The different expectations of a study's cases. Make one for each study."""

    def __init__(self, expects: Iterable[Expect | None]) -> None:
        self._expects = list(expects)

    @cached_property
    def _all(self) -> list[_Rival]:
        matchable = (each_of(expect) for expect in self._expects if expect and not needs_run(expect))
        distinct = list({_identity(rival): rival for rival in matchable}.values())
        random.Random(0).shuffle(distinct)
        return distinct

    def settle(self, answer: Answer, own: Expectation) -> bool | None:
        """Say whether an answer that satisfies `own` is right, wrong, or (None) unclear."""
        most = max(_FEWEST, (len(self._all) - 1) // 2 + 1)
        if len(self._all) <= most or len(answer.text) < 2 * most:
            return True
        passed: list[_Rival] = []
        for tried, rival in enumerate(self._all):
            if len(passed) + len(self._all) - tried < most or (tried >= _SAMPLE * (1 + len(passed))):
                return True
            if not lacking(answer, rival):
                passed.append(rival)
        # "desk lamp" cannot be said without "lamp", so that rival is no sign of a list.
        own_words = Answer(find(marked_result(answer, [own]), own) or "")
        passed = [rival for rival in passed if lacking(own_words, rival)]
        if len(passed) < most:
            return True
        sentences = _sentences(marked_result(answer, [own]).text)
        while len(sentences) > 1:  # A closing "Anything else?" is passed over.
            last = Answer(sentences.pop())
            named = [rival for rival in passed if not lacking(last, rival)]
            if find(last, own) is not None:
                return True if len(named) < most else None
            if named:
                is_a_choice = len(named) == 1 and not lacking(Answer("\n".join(sentences)), named[0])
                return False if is_a_choice else None
        return None


def _identity(rival: _Rival) -> frozenset[object]:
    return frozenset(each.lower() if isinstance(each, str) else each for each in rival)


def _sentences(text: str) -> list[str]:
    """Split a text into sentences. The items of a list, a table or a run of like sentences stay one."""
    pieces = [
        piece
        for line in text.splitlines()
        for piece in ([line] if _is_item(line) else re.split(r"(?<=[.!?])\s+|(?<=。)", line))
        if piece.strip()
    ]
    sentences = pieces[:1]
    for before, piece in pairwise(pieces):
        if (_is_item(before) and _is_item(piece)) or _are_alike(before, piece):
            sentences[-1] += f"\n{piece}"
        else:
            sentences.append(piece)
    return sentences


def _is_item(line: str) -> bool:
    # `as_shown` leaves a space where it took a list's number or star away.
    return bool(re.match(r"[ \t]|[-*•+] |\|", line))


def _are_alike(first: str, second: str) -> bool:
    """Say whether two sentences differ only in a name and in figures, as "Lamp has 3." and "Dock has 22."."""
    a, b = (set(re.findall(r"\b[^\W\d][\w-]*", sentence.lower())) for sentence in (first, second))
    has_figure = [bool(re.search(r"\b\d", sentence)) for sentence in (first, second)]
    return has_figure[0] == has_figure[1] and (a == b or {len(a - b), len(b - a)} in ({1}, {1, 2}))
