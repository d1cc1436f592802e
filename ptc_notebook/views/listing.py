"""List a program as highlighted lines, with the calls that each line made."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import model
from ptc_notebook.views.highlight import Tokens, tokens
from ptc_notebook.views.palette import STATUSES

_MARKED_LENGTH = 200
_CONTEXT_LINES = 2
_BADGES = 4
_NOTABLE = {
    "error": "failed",
    "error value": "returned an error",
    "rejected": "rejected",
    "unknown": "unknown",
    "pending": "pending",
    "not started": "not started",
}


def listing(
    code: str,
    most_lines: int,
    most_characters: int,
    *,
    sites: Iterable[model.Site] = (),
    marks: Mapping[int, str] | None = None,
    plain: bool = False,
) -> model.Listing:
    """List the start of `code`, and the lines round each of `marks`, which maps a line to a colour."""
    source, marks = _code_lines(code), marks or {}
    texts: dict[int, str] = {}
    for number, text in enumerate(source[:most_lines], 1):
        if most_characters <= 0:
            break
        texts[number] = shorten(text, max(most_characters, _MARKED_LENGTH))
        most_characters -= len(text)
    near = {line + step for line in marks for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    numbers = sorted(number for number in near | texts.keys() if 1 <= number <= len(source))
    shown = [texts.get(number) or shorten(source[number - 1], _MARKED_LENGTH) for number in numbers]
    pieces: list[Tokens] = [[(None, text)] for text in shown] if plain else tokens("\n".join(shown))
    by_line: dict[int | None, list[model.Site]] = defaultdict(list)
    for site in sites:
        by_line[site["line"]].append(site)
    lines: list[model.Line] = [
        {
            "number": number,
            "tokens": parts,
            "badges": _badges(by_line[number]),
            "mark": marks.get(number),
            "skipped_before": number - before - 1,
        }
        for before, number, parts in zip([0, *numbers], numbers, pieces, strict=False)
    ]
    return {"lines": lines, "skipped_after": len(source) - max(numbers, default=0)}


def _code_lines(code: str) -> list[str]:
    """Split code into the lines that V8 counts, less blank ones at the end."""
    for ending in ("\r\n", "\r", "\u2028", "\u2029"):
        code = code.replace(ending, "\n")
    return code.rstrip().split("\n")


def _badges(sites: list[model.Site]) -> list[model.Badge]:
    badges = [model.Badge(text=count(s["calls"], "call"), colour=s["colour"], tool=s["tool"]) for s in sites]
    if len(badges) > _BADGES:
        badges = [{"text": count(sum(site["calls"] for site in sites), "call"), "colour": "grey"}]
    states = sum((Counter(site["states"]) for site in sites), Counter[str]())
    return badges + [
        {"text": f"{states[state]:,} {words}", "colour": STATUSES[state][1], "state": state}
        for state, words in _NOTABLE.items()
        if states[state]
    ]
