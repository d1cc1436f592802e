"""Read a JSON or YAML file that describes tools, and point to places in it for errors."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ptc_notebook.extras import importing_for
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.reading import read_bytes

_MOST_BYTES_WITH_COMMENTS = 200_000  # The parser that allows comments is written in Python, and is slow.
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "empty"}


def read_document(path: Path) -> Any:
    """Return the file's contents as JSON values, or raise `ConfigError` with the line at fault."""
    data = read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
        if not text.strip():
            raise ConfigError(f"{path} is empty.", code="empty-file")
        suffix = path.suffix.lower()
        if suffix.startswith(".json") or (suffix not in (".yaml", ".yml") and re.match(r"\s*[{/]", text)):
            return _parse_json(text, path)
        with importing_for("Reading YAML"):
            from ptc_notebook.store.yaml_values import parse_yaml
        return parse_yaml(text, path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.", code="bad-encoding"
        ) from None
    except RecursionError:
        raise ConfigError(
            f"{path} is nested deeper than Python can read, which is about 1,000 levels.",
            code="file-too-deep",
        ) from None


def _parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        position, cause = error.pos, error.msg
    # VS Code and Cursor allow comments and trailing commas, and people who edit by hand leave them.
    if len(text) <= _MOST_BYTES_WITH_COMMENTS:
        extra = "openapi" if "openapi" in text else "mcp"
        with importing_for(f"Reading {path.name}", f"ptc-notebook[{extra}]"):
            import json5
        value, failure, reached = json5.parse(text)
        if failure is None:
            return value
        if text.startswith("/", position):  # The first parser got no further than a comment.
            position, cause = reached, f"unexpected {text[reached : reached + 1] or 'end'!r}"
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    raise ConfigError(
        f"{path}, line {line}, column {column}: this is not valid JSON ({cause}).", code="bad-json"
    )


def recordable(schema: Any) -> Any:
    """Copy a schema without the values that a record cannot hold, such as a bound beyond 64 bits."""

    def integer(digits: str) -> int | float:
        return int(digits) if -(2**63) <= int(digits) < 2**64 else float(digits)

    return json.loads(json.dumps(schema, default=str), parse_int=integer)


@dataclass(frozen=True, slots=True)
class Node:
    """A value in a document, with its place, so that an error can say where the fault is."""

    value: Any
    file: Path | None = None
    keys: tuple[str, ...] = ()

    def __getitem__(self, key: str) -> Node:
        """Return a field's node, whose value is None if the field is absent."""
        return Node(self.expect(dict, {}).get(key), self.file, (*self.keys, key))

    def expect(self, kind: type, default: Any = ...) -> Any:
        """Return the value if it is of that kind, or the default if it is absent and there is one."""
        if self.value is None and default is not ...:
            return default
        if self.value is None:
            self.fail("this is missing")
        if not isinstance(self.value, kind):
            self.fail(f"this must be {_KINDS[kind]}, but it is {_KINDS.get(type(self.value), 'a number')}")
        return self.value

    def flag(self, default: bool = False) -> bool:
        """Read true or false, which people sometimes put in quotes."""
        if isinstance(self.value, str) and self.value.lower() in ("true", "false"):
            return self.value.lower() == "true"
        return bool(self.expect(bool, default))

    def fields(self) -> Iterator[tuple[str, Node]]:
        for key, value in self.expect(dict, {}).items():
            yield str(key), Node(value, self.file, (*self.keys, str(key)))

    def elements(self) -> Iterator[Node]:
        for index, value in enumerate(self.expect(list, [])):
            yield Node(value, self.file, (*self.keys, str(index)))

    def fail(self, cause: str) -> NoReturn:
        place = f", at {'.'.join(self.keys)}" if self.keys else ""
        raise ConfigError(f"{self.file or 'The document'}{place}: {cause}.", code="bad-document")
