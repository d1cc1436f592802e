"""Check for `absent-field`: the program read a field that no such result has."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.observation import AbsentRead, FieldPath, Observation
from ptc_notebook.analysis.shapes import data_of, is_map, path_text, schemas_at, values_in
from ptc_notebook.analysis.syntax import Guard, operator, part, text
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten

if TYPE_CHECKING:
    from tree_sitter import Node

# Programs look for a failure under many names, and are right not to find one in a good result.
_SIGN_OF_FAILURE = re.compile(
    r"(is|has)?_?(err|errors?|failed|failure|exception)(_?(message|code|msg))?", re.I
)
_SIGN_OF_SUCCESS = ("ok", "success")
_FAILED_STATE = re.compile(r"false|.(error|failed|failure|rejected).")
_OF_A_LIST = re.compile("length|map|filter|forEach|reduce|find|some|every|sort|slice|join|flatMap|[0-9]+")
_MOST_LISTED = 12
_MOST_FIELDS = 30

Objects = list[tuple[FieldPath, dict[str, Any]]]


def absent_fields(record: Record, observed: Observation) -> Iterator[Detected]:
    @cache
    def objects_of(tool: str) -> Objects:
        """Pick one object of each shape at each path, out of all the tool's results."""
        results = (data_of(call) for call in record.calls if call.tool == tool and call.status == "ok")
        found = (pair for result in results for pair in values_in(result) if isinstance(pair[1], dict))
        return list({(path, tuple(value)): (path, value) for path, value in found}.values())

    said = set()
    for read in observed.absent:
        node = observed.syntax.read_at(read.key, read.line, read.column)
        if (read.line, read.key) in said or node is None or _looks_for_failure(read.key, node):
            continue
        objects = objects_of(read.tool)
        if _is_optional(record, read, objects) or observed.syntax.alternatives(node) & {*read.present}:
            continue
        guard = observed.syntax.guard(node)
        if _is_lookup(record, read, node, objects):
            continue
        nearest = _nearest(read.key, read.present)
        if guard is not None and (nearest := _meant(record, observed, read, guard, objects)) is None:
            continue
        said.add((read.line, read.key))
        given = {name for call in record.calls if call.tool == read.tool for name in _names(call.arguments)}
        unread = [name for name in _unread(observed, read) if name not in given]  # Not an echo of an argument
        message = _message(read, node, nearest, unread, objects)
        yield Detected(read.line, message, read.tool, path_text((*read.path, read.key)))


def _names(arguments: Any) -> list[str]:
    return list(arguments) if isinstance(arguments, dict) else []


def _looks_for_failure(key: str, node: Node) -> bool:
    holder = node.parent
    compared = holder.named_children if holder and operator(holder) in ("==", "===", "!=", "!==") else []
    asks_if_failed = key in (*_SIGN_OF_SUCCESS, "status", "type") and any(
        _FAILED_STATE.fullmatch(text(side)) for side in compared
    )
    return asks_if_failed or bool(_SIGN_OF_FAILURE.fullmatch(key))


def _is_optional(record: Record, read: AbsentRead, objects: Objects) -> bool:
    """Say whether the schema allows a field, or another object of the same kind has it."""
    if read.holder != "object":
        return any(path == read.path and read.key in value for path, value in objects if read.path)
    forms = schemas_at(record, read.tool, read.path)
    if is_map(forms) or any(read.key in form.get("properties", ()) for form in forms):
        return True
    if any("properties" in form for form in forms):
        return any(path == read.path and read.key in value for path, value in objects)
    present = set(read.present)
    for path, value in objects:
        shared = len(present & value.keys())
        beside = len(path) == len(read.path) and 2 * shared > len(present)
        if read.key in value and (path == read.path or beside or shared == len(present)):
            return True
    return False


def _is_lookup(record: Record, read: AbsentRead, node: Node, objects: Objects) -> bool:
    """Recognise a map with no schema, by values of one type, and many keys or a key in brackets."""
    if read.holder != "object" or any("properties" in f for f in schemas_at(record, read.tool, read.path)):
        return False
    values = (inner for path, value in objects if path == read.path for inner in value.values())
    types = {float if type(inner) is int else type(inner) for inner in values}
    in_brackets = node.type == "subscript_expression" and len(read.present) > 1
    return len(types) == 1 and (in_brackets or len(read.present) > _MOST_FIELDS)


def _meant(
    record: Record, observed: Observation, read: AbsentRead, guard: Guard, objects: Objects
) -> str | None:
    """Find the field that guarded code meant and passed over. If there is none, the code is right."""
    if guard == "alternative" or read.key in observed.written:
        return None
    if read.key in _SIGN_OF_SUCCESS and guard == "test":
        return ""
    unread = _unread(observed, read)
    if nearest := _nearest(read.key, unread):
        return nearest
    # The schema rules the field out, and a fallback stood in for every value of that type.
    closed = any(f.get("additionalProperties") is False for f in schemas_at(record, read.tool, read.path))
    kinds = (int, float) if guard == "number default" else (list,) if guard == "list default" else ()
    here = [value for path, value in objects if path == read.path]
    fitting = [name for name in read.present if any(type(value.get(name)) in kinds for value in here)]
    return fitting[0] if closed and fitting and {*fitting} <= {*unread} else None


def _unread(observed: Observation, read: AbsentRead) -> list[str]:
    return [name for name in read.present if (read.tool, (*read.path, name)) not in observed.read]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+", name)]


def _nearest(key: str, names: list[str], least: float = 0.8) -> str | None:
    """Find a name that differs in spelling, or by a word more or less."""
    wanted = _words(key)

    def likeness(name: str) -> float:
        words = _words(name)
        ratio = difflib.SequenceMatcher(None, "".join(wanted), "".join(words)).ratio()
        nested = bool(wanted and words) and ({*wanted} <= {*words} or {*words} <= {*wanted})
        return max(ratio, 0.8 + ratio / 10 if nested else 0)

    best = max(names, key=likeness, default=None)
    return best if best is not None and likeness(best) >= least else None


def _message(read: AbsentRead, node: Node, nearest: str | None, unread: list[str], objects: Objects) -> str:
    owner = shorten(" ".join(text(part(node, "object")).split()), 60)
    chain = node.parent if nearest and text(part(node.parent, "property")) == nearest else node
    code = f"`{shorten(' '.join(text(chain).split()), 80)}`" if owner else f"the field `{read.key}`"
    result = f"the result of {read.tool}"
    where = f"`{path_text(read.path)}` in {result}" if read.path else result
    where = f"each item of {result}" if read.path == (None,) else where
    start, owner = f"Line {read.line} reads {code}, but {where}", owner or "result"
    inner = [
        (path[len(read.path) :], value) for path, value in objects if path[: len(read.path)] == read.path
    ]
    if read.holder == "array":
        if any(path == (None,) and read.key in value for path, value in inner):
            return f"{start} is an array. Read it of each item: `{owner}.map((item) => item.{read.key})`."
        itself = f"{owner}.length" if read.key in ("count", "size", "total") else owner
        return f"{start} is an array, with no `{read.key}`. Write `{itself}` instead."
    if read.holder != "object":
        if read.holder == "string" and inner:
            return f"{start} is JSON in a string. Parse it first: `JSON.parse({owner}).{read.key}`."
        return f"{start} is a {read.holder}, with no fields. Write `{owner}` instead."
    listed = ", ".join(f"`{shorten(name, 40)}`" for name in read.present[:_MOST_LISTED])
    fields = (
        f"Its fields are {listed}{', …' if len(read.present) > _MOST_LISTED else ''}."
        if listed
        else "It is empty."
    )
    lacks = f"{start} has no `{read.key}`. {fields}"
    if read.key in _SIGN_OF_SUCCESS and not nearest:
        return f"{lacks} Only a failed call has `error`, so write `!{owner}.error` instead."
    lists = [name for path, value in inner if not path for name in value if isinstance(value[name], list)]
    deeper = next((path for path, value in inner if path and read.key in value), None)
    if lists and _OF_A_LIST.fullmatch(read.key):
        last = f"[{read.key}]" if read.key.isdigit() else f".{read.key}"
        return (
            f"{start} is an object, not an array. {fields} Write `{_access(owner, lists[0])}{last}` instead."
        )
    if deeper is not None and not nearest:
        return f"{lacks} It lies deeper: `{owner}.{path_text((*deeper, read.key)).replace('[]', '[i]')}`."
    name = nearest or (unread[0] if len(unread) == 1 else _nearest(read.key, unread, least=0.6))
    if name is None:
        return lacks
    fix = _access(owner, name) if part(node, "object") else name
    return f"{lacks} Write `{fix}` instead." if nearest else f"{lacks} Did you mean `{fix}`?"


def _access(owner: str, name: str) -> str:
    return f"{owner}.{name}" if name.isidentifier() else f'{owner}["{name}"]'
