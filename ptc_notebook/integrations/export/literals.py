"""Write values as source text. Whatever a string holds stays inside its quotes."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Iterable
from typing import Any

_WIDTH = 100


class Source(str):
    """Text that is source already, and is written as it is."""


def is_plain(value: object, depth: int = 0) -> bool:
    """Say whether evaluating `python(value)` gives the value back."""
    if type(value) is dict:
        value = [*value.keys(), *value.values()]
    if type(value) in (list, tuple, set) and isinstance(value, Iterable):
        return depth < 20 and all(is_plain(part, depth + 1) for part in value)
    return is_scalar(value)


def is_scalar(value: object) -> bool:
    return type(value) in (str, int, bool, type(None)) or (type(value) is float and math.isfinite(value))


def python(value: Any, indent: str = "") -> str:
    inner = indent + "    "
    if isinstance(value, str):
        return value if isinstance(value, Source) else _quoted(value)
    if isinstance(value, dict):
        return _enclosed("{", [f"{python(k)}: {python(v, inner)}" for k, v in value.items()], "}", indent)
    if isinstance(value, list):
        return _enclosed("[", [python(part, inner) for part in value], "]", indent)
    if type(value) is tuple:
        return f"({''.join(f'{python(part, inner)}, ' for part in value).rstrip()})"
    return repr(value)


def call(function: str, /, *arguments: Any, indent: str = "", **keywords: Any) -> Source:
    inner = indent + "    "
    parts = [python(argument, inner) for argument in arguments]
    parts += [f"{name}={python(value, inner)}" for name, value in keywords.items()]
    return Source(_enclosed(f"{function}(", parts, ")", indent))


def _enclosed(opening: str, parts: list[str], closing: str, indent: str) -> str:
    line = opening + ", ".join(parts) + closing
    if "\n" not in line and len(indent) + len(line) <= _WIDTH - 20:
        return line
    return opening + "\n" + "".join(f"{indent}    {part},\n" for part in parts) + indent + closing


def _quoted(text: str) -> str:
    return repr(text) if '"' in text or "'" in text else f'"{repr(text)[1:-1]}"'


def python_text(text: str) -> str:
    """Quote a string of several lines, such as a program, and keep its lines."""
    escaped = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    escaped = escaped.replace('"""', '\\"\\"\\"') if '"""' in text else escaped
    return f'"""\\\n{escaped}\\\n"""' if text.endswith('"') else f'"""\\\n{escaped}"""'


def verbatim(source: str) -> str:
    """Quote one of this package's files as it is, unless it holds the quotes themselves."""
    return repr(source) if "'''" in source else f"r'''{source}'''"


def json_text(document: str) -> str:
    """Quote JSON as a raw string, in which only a single quote needs escaping."""
    return "r'''\n" + document.replace("'", "\\u0027") + "'''"


def javascript(value: Any) -> str:
    return value if isinstance(value, Source) else json.dumps(value, indent=2)


def quoted_lines(text: str, sign: str) -> str:
    """Write a text as comments, line for line."""
    return "\n".join(f"{sign} {line}".rstrip() for line in text.splitlines())


def comment(paragraphs: Iterable[str], sign: str) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in text) for text in paragraphs)
    return "\n".join(f"{sign} {line}" for text in printable for line in textwrap.wrap(text, _WIDTH))
