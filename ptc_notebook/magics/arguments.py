"""Parse the line of a magic, and hold the flags that several magics share."""

from __future__ import annotations

import argparse
import keyword
import re
from collections.abc import Iterator
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import argument

from ptc_notebook.record.errors import ConfigError, did_you_mean

_QUOTED = r""""[^"]*"|'[^']*'"""
_FLAG_WITH_QUOTES = re.compile(r"""(--?[^\W\d][-\w]*)=(?=["'])""")
_WORD = re.compile(rf"""{_QUOTED}|[^\s="']+=(?:{_QUOTED})(?!\S)|[^\s"']\S*""")
_CALL_OR_INDEX = re.compile(r"(?:--[-\w]+=)?[^\W\d][\w.]*[(\[]")


def parse(magic: Any, line: str) -> argparse.Namespace:
    """Parse a line, or raise ConfigError. IPython would only print a UsageError, and a test would pass."""
    parser = magic.parser
    parser.allow_abbrev = False  # Or a flag added later would change what a saved notebook means.
    try:
        options: argparse.Namespace = parser.parse_args(list(_words(line)))
    except (UsageError, ValueError) as error:
        flags = parser._option_string_actions
        given = [word.partition("=")[0] for word in line.split() if word.startswith("-")]
        near = "".join(did_you_mean(flag, flags) for flag in given if flag not in flags)
        raise ConfigError(
            f"{parser.prog}: {error}.{near} `%{parser.prog}?` shows the options.", code="bad-magic-line"
        ) from None
    return options


def _words(line: str) -> Iterator[str]:
    """Split a line at spaces, up to a comment. Quotes stay on, and so do a Windows path's backslashes.

    IPython's own splitter cuts `--expect="desk lamp"` and `report.run(1, "local")` in two.
    """
    while (line := line.lstrip()) and not line.startswith("#"):
        if flag := _FLAG_WITH_QUOTES.match(line):
            yield flag[1]
            line = line[flag.end() :]
        if (word := _WORD.match(line)) is None:
            raise ValueError("No closing quotation")
        end = max(word.end(), _end_of_expression(line))
        yield line[:end]
        line = line[end:]


def _end_of_expression(line: str) -> int:
    """Return where a call or an index ends, at the first space outside its brackets, or else 0."""
    depth = 0
    for piece in re.finditer(rf"{_QUOTED}|.", line + " ") if _CALL_OR_INDEX.match(line) else ():
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if piece[0].isspace() and depth <= 0:
            return piece.start()
    return 0


def unquoted(word: str) -> str:
    """Take the quotes off a word, once it is known to be text and not a Python expression."""
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


def variable(word: str) -> str:
    if not word.isidentifier() or keyword.iskeyword(word):
        raise argparse.ArgumentTypeError(f"{word} is not a name for a Python variable")
    return word


def names(words: list[str]) -> list[str]:
    """Split words into names: `a,b`, `a, b` and `a b` are all two."""
    return [name for word in words for name in unquoted(word).replace(",", " ").split()]


output_flag = argument("-o", "--output", type=variable, metavar="VAR", help="Bind the run to this variable.")
tools_flag = argument(
    "--tools", nargs="+", metavar="NAMES", help="Only these tools, as a,b. By default, all."
)
