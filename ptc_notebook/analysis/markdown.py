"""Read an answer as a person sees it, with its Markdown applied.

A CommonMark parser would not do: it reads `12*5 + 3*4` as `125 + 34`, and the answer `22.` as an empty list.
"""

from __future__ import annotations

import html
import re
from functools import lru_cache
from itertools import pairwise

_LIST_NUMBER = re.compile(r"^[ \t>#*]*(\d{1,3})[.)](?=\**[ \t]+\S)", re.MULTILINE)
INVISIBLE = re.compile("[\u200b\u2060\ufeff\xad]")
_MARKUP = [
    (re.compile(r"~~[^~\n]+~~"), " "),
    (re.compile(r"\[([^\[\]\n]*)\]\([^()\s]*\)"), r"\1"),
    (re.compile(r"</?(?:b|i|u|em|strong|code)>"), ""),
    # LaTeX writes 1{,}234, 1\,234 and 1,\!234.
    (re.compile(r"\{,\}|(?<=\d)(?:\\[,;: ]|,\\!)(?=\d{3}(?!\d))"), ","),
    (re.compile(r"\\([-!#$%&()*+.<>\[\]_`{|}~])"), r"\1"),
    # Between two letters or digits, as in `sku_22` or `3*4`, these signs are not emphasis.
    (re.compile(r"(?<![^\W_])(?<![*_`])[*_`]++|(?<![*_`])[*_`]++(?![^\W_])"), ""),
]


@lru_cache(maxsize=4)
def as_shown(answer: str) -> str:
    """Drop emphasis, escapes, the addresses of links, struck-out text and the numbering of lists."""
    numbered = list(_LIST_NUMBER.finditer(answer))
    in_sequence = {
        item.start() for pair in pairwise(numbered) if int(pair[1][1]) - int(pair[0][1]) == 1 for item in pair
    }
    answer = _LIST_NUMBER.sub(lambda item: "" if item.start() in in_sequence else item[0], answer)
    for markup, shown in _MARKUP:
        answer = markup.sub(shown, answer)
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), answer)
