"""Match tools to their definitions in a file of format 1.

The release that wrote format 1 left parts of a docstring or a signature out of a definition. Its cassettes,
paused runs and studies must still match the tools that they were made with, so two definitions match if they
differ only in what that release may have read differently.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.annotations import implied_by, legend
from ptc_notebook.tools.arguments import (
    SignatureArguments,
    evaluate,
    named_parameters,
    signature_of,
    underlying,
)
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.docstrings import read_docstring
from ptc_notebook.tools.schemas import mapping_at

_LABELS = {"returns", "yields", "raises", "examples", "deprecation", "notes", "warnings", "see_also"}
"""That release wrote these before a section, whatever the docstring called it."""
_SECTION = re.compile(r"^(?:\w[\w ]*: *$|.+\n-{3,} *$| *[:@]\w|\.\. deprecated)", re.MULTILINE)


def as_read_now(specs: Iterable[ToolSpec], tools: Mapping[str, Tool]) -> tuple[ToolSpec, ...]:
    """Bring each format 1 definition up to date, if today's tool is the same function read more fully."""
    return tuple(_updated(old, tools[old.full_name]) if old.full_name in tools else old for old in specs)


def _updated(old: ToolSpec, tool: Tool) -> ToolSpec:
    if tool.spec.kind == "hosted":
        return old
    disputed, anew = _disputed_words(tool), _read_anew(tool)
    for parts in ("description", "parameters"), ("parameters",):
        new = dataclasses.replace(old, **{part: getattr(tool.spec, part) for part in parts})
        if not (disputed or anew):
            is_alike = (old.description.split(), old.parameters) == (new.description.split(), new.parameters)
        else:
            (old_words, old_schema), (new_words, new_schema) = _split(old, anew), _split(new, anew)
            differing = (old_words - new_words) + (new_words - old_words)
            is_alike = old_schema == new_schema and differing.keys() <= disputed | _LABELS
        if is_alike:
            return new
    return old


def _words_of(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.casefold()))


def _disputed_words(tool: Tool) -> set[str]:
    """Find the words that format 1 may have had or lacked: those of sections, and of a `__call__`."""
    function, target = tool.function, underlying(tool.function)
    has_schema = "input_json_schema" in tool.options
    named = {} if has_schema else named_parameters(signature_of(function, tool.name))
    entries = read_docstring(function, named).parameters.values()
    # It read an entry rightly if that described one parameter, but left out the type.
    untyped = Counter(re.sub(r"\s*\(.*\)$", "", entry) for entry in entries)
    agreed = _words_of(" ".join(entry for entry, times in untyped.items() if times == 1))
    while isinstance(function, functools.partial):
        function = function.func
    text = inspect.getdoc(function) or ""
    disputed = set(_words_of(text[first.start() :]) - agreed) if (first := _SECTION.search(text)) else set()
    is_object = target is type(function).__call__ and inspect.isfunction(target)
    return disputed.union(_words_of(target.__doc__ or "") if is_object else ())


def _read_anew(tool: Tool) -> set[str]:
    """Name the parameters that format 1 hid, or declared in another way."""
    if not isinstance(tool.arguments.inner, SignatureArguments):
        return set()
    parameters = signature_of(tool.function, tool.name).parameters

    def is_new(parameter: inspect.Parameter | None) -> bool:
        if parameter is None or parameter.kind is parameter.VAR_POSITIONAL:
            return True
        try:
            annotation = evaluate(parameter.annotation, tool.function)
        except (NameError, SyntaxError):
            return False
        return implied_by(parameter.default) is not Any if annotation is Any else bool(legend(annotation))

    return {name for name in tool.parameters["properties"] if is_new(parameters.get(name))}


def _split(spec: ToolSpec, left_out: Collection[str]) -> tuple[Counter[str], dict[str, Any]]:
    """Return the words of the descriptions, and the schema without them."""
    schema, said, fields = spec.parameters, [spec.description], {}
    for name, field in mapping_at(schema, "properties").items():
        if name not in left_out and isinstance(field, dict):
            fields[name] = {key: value for key, value in field.items() if key != "description"}
            said.append(str(field.get("description", "")))
    rest = {
        "properties": fields,
        "required": [name for name in schema.get("required") or () if name in fields],
    }
    # A parameter that is left out may bring a type with it.
    return _words_of(" ".join(said)), schema | rest | ({"$defs": {}} if left_out else {})
