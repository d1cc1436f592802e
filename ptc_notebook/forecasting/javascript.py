"""Write names and expressions of JavaScript. Whatever came from a log is quoted unless it is a plain name."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from ptc_notebook.forecasting.paths import Hop, Place

_NAME = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
_TAKEN = """
    arguments await break case catch class const continue debugger default delete do else enum eval export
    extends false finally for function if image implements import in inputs instanceof interface let n new
    null package private protected public return static super switch text this throw tools true try typeof
    undefined var void while with yield
"""
_LISTS = {
    Hop.ITEMS: "{}",
    Hop.KEYS: "Object.keys({})",
    Hop.VALUES: "Object.values({})",
    Hop.LINES: '{}.trim().split("\\n")',
    Hop.PARSED: "JSON.parse({})",
}


class Names:
    """Hand out variables that differ from each other, and from the words of the language."""

    def __init__(self, *taken: str) -> None:
        self.taken = {*_TAKEN.split(), *taken}

    def new(self, wanted: str) -> str:
        stem = wanted if re.fullmatch(r"[a-z][A-Za-z0-9_]*", wanted) else "item"
        name, number = stem, 1
        while name in self.taken:
            number += 1
            name = f"{stem}{number}"
        self.taken.add(name)
        return name


def result_name(tool: str) -> str:
    """Name a tool's result: `get_user_details` gives `userDetails`."""
    words: list[str] = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", tool.rpartition("__")[2]) or ["result"]
    if len(words) > 1 and words[0].lower() in ("get", "list", "fetch", "find", "search", "read", "lookup"):
        del words[0]
    return words[0].lower() + "".join(map(str.title, words[1:]))


def plural(name: str) -> str:
    return name if name.endswith("s") else re.sub(r"(?<=[^aeiou])y$", "ie", name) + "s"


def singular(name: str) -> str:
    one = re.sub(r"ies$", "y", name) if name.endswith("ies") else re.sub(r"(?<![su])s$", "", name)
    return "item" if one == name else one


def member(code: str, *names: str) -> str:
    return code + "".join(f".{name}" if _NAME.fullmatch(name) else f"[{json.dumps(name)}]" for name in names)


def after(code: str, hop: str | Hop) -> str:
    """Write the field that a hop names, or the list that it goes through."""
    return member(code, hop) if isinstance(hop, str) else _LISTS[hop].replace("{}", code)


def literal(parts: Mapping[Place, str], *, tall: bool = False) -> str:
    """Write an object or a list, from the code of each value in it."""
    if () in parts:
        return parts[()]
    groups: dict[str | int, dict[Place, str]] = {}
    for place, code in parts.items():
        groups.setdefault(place[0], {})[place[1:]] = code
    if groups and all(isinstance(name, int) for name in groups):
        return f"[{', '.join(literal(groups[index]) for index in sorted(groups))}]"
    fields = [_field(str(name), literal(inner)) for name, inner in groups.items()]
    if tall:
        return "{\n" + "".join(f"  {field},\n" for field in fields) + "}"
    return f"{{ {', '.join(fields)} }}" if fields else "{}"


def _field(name: str, code: str) -> str:
    if name == "__proto__":  # Written plainly, it would set the prototype.
        return f'["__proto__"]: {code}'
    if not _NAME.fullmatch(name):
        return f"{json.dumps(name)}: {code}"
    return name if name == code else f"{name}: {code}"
