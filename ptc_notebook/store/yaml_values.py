"""Read YAML by the rules of YAML 1.2, into values that JSON can hold.

PyYAML follows YAML 1.1, in which the country `NO` is false, `12:30` is 750 and `2024-01-01` is a date.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from ptc_notebook.record.errors import ConfigError

_MOST_VALUES = 10_000_000
_DEEPEST = 200
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?((\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML reads it from the class.
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({form})$")) for tag, form in _PLAIN_SCALARS.items()]
    }


def parse_yaml(text: str, path: Path) -> Any:
    """Parse `text`, or raise `ConfigError` with the line of `path` that is at fault."""
    try:
        _check_size(text, path)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if mark and "any token" in cause:  # It is most often a tab, which cannot be seen.
            cause = f"nothing can start with {text[mark.index : mark.index + 1]!r}"
        raise ConfigError(f"{path}{place}: this is not valid YAML ({cause}).", code="bad-yaml") from None


def _check_size(text: str, path: Path) -> None:
    """Deep nesting crashes the C loader, and a few lines of aliases can stand for billions of values."""
    sizes: dict[str | None, int] = {}
    enclosing: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = enclosing.pop()
            sizes[anchor] = total - start
        if total > _MOST_VALUES or len(enclosing) > _DEEPEST:
            limit = f"{_MOST_VALUES:,} values, nested {_DEEPEST} deep"
            line = getattr(event.start_mark, "line", 0) + 1
            raise ConfigError(
                f"{path}, line {line}: this is past the limit of {limit}.", code="file-too-large"
            )
