"""Digest a tool's source: all that decides its results and can be seen from Python.

Kept trials are filed under these digests, so what goes into one must never change.

The reader starts at the tool's function and follows live values, so it does not matter which cell or file
holds a helper, nor what ran before. Each function, class and object of the user's gets a number when it is
first met, and one line in the digest. A library's code is only named.

State must stay out, or running the tool would change its digest. State is a mutable value, and any variable
or attribute that the code assigns. Those names are known only once all the code is read, so it is read twice.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import inspect
import itertools
import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ptc_notebook.record.signatures import read_annotations
from ptc_notebook.studies.versions import source_values as values
from ptc_notebook.studies.versions.source_code import Code, class_code, function_code
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.source.cell import Statement, affecting

# These options change what a call gives. The rest only change how the tool is offered.
_OPTIONS = (
    *("output_type", "output_json_schema", "big_integers", "timeout", "needs_approval"),
    *("failure_error_function", "tool_input_guardrails", "tool_output_guardrails"),
)
_MOST_ITEMS, _DEEPEST = 1000, 3
"""A list or a dict is searched this far for the user's code, as in a table of handlers."""


class Source(NamedTuple):
    own: str
    """A digest of all that the tool uses."""
    with_cell: str
    """A digest that also covers the rest of its `%%ptc_tool` cell, which could affect it unseen."""


def source_of(tool: Tool) -> Source:
    """Digest a tool's source."""
    parts: dict[str, object] = {name: v for name, v in tool.options.items() if name in _OPTIONS and v}
    given = tool.source_parts() if tool.source_parts else ()
    own = [hashlib.sha256(part).hexdigest() if isinstance(part, bytes) else part for part in given]
    function, cell = getattr(tool, "handler", tool.function), getattr(tool, "cell", None)
    has_parts = tool.source_parts is not None or cell is not None
    if not has_parts or values.leads_to_users_code(function):
        parts["function"] = function

    def digest(statements: Sequence[Statement]) -> tuple[str, set[str]]:
        return _digest(parts | ({"parts": [*own, *(s.code for s in statements)]} if has_parts else {}))

    with_cell, names = digest(cell or ())
    used = affecting(cell or (), names)
    return Source(with_cell if len(used) == len(cell or ()) else digest(used)[0], with_cell)


def digest_of(value: object) -> str:
    """Digest any function or value. A list or a dict that is given here counts whole."""
    return _digest({"value": value})[0]


def _digest(parts: Mapping[str, object]) -> tuple[str, set[str]]:
    """Return a digest, and the global names that the code uses."""
    reader = _Reader(frozenset())
    lines = reader.read(parts)
    if reader.assigned:
        reader = _Reader(frozenset(reader.assigned))
        lines = reader.read(parts)
    return hashlib.sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()[:16], reader.names


class _Reader:
    def __init__(self, state: frozenset[str]) -> None:
        self.assigned: set[str] = set()
        self.names: set[str] = set()
        self._state = state
        self._met: list[object] = []
        self._numbers: dict[int, int] = {}
        self._classes_of_data: dict[type, None] = {}

    def read(self, parts: Mapping[str, object]) -> list[str]:
        lines = [f"{key}={self._value(part, whole=True)}" for key, part in sorted(parts.items())]
        position = 0
        while self._has_more(position):
            lines.append(self._definition(self._met[position]))
            position += 1
        return lines

    def _has_more(self, position: int) -> bool:
        if position == len(self._met):  # They come last, so data that comes and goes renumbers nothing.
            for kind in sorted(self._classes_of_data, key=lambda kind: kind.__name__):
                self._number(kind)
        return position < len(self._met)

    def _number(self, value: object) -> str:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._met)
            self._met.append(value)
        return f"#{self._numbers[id(value)]}"

    def _value(self, value: Any, whole: bool = False) -> str:
        """Describe a value, or return "" for one left out. With `whole`, lists and dicts count too."""
        try:
            return self._describe(value, whole)
        except Exception:  # A proxy can raise on any attribute, and a tuple can be nested without end.
            return ""

    def _describe(self, value: Any, whole: bool) -> str:
        def each(parts: Iterable[object]) -> list[str]:
            return [self._value(part, whole) for part in parts]

        kind = type(value)
        own_class = self._number(kind) if values.is_users_class(kind) else ""
        if isinstance(value, enum.Enum):
            return f"{own_class}.{value.name}"
        if (plain := values.plain(value)) is not None:
            return own_class + plain
        if isinstance(value, tuple) or (whole and isinstance(value, list)):
            return f"{own_class}{each(value)}"
        if isinstance(value, frozenset):
            return f"set{each(sorted(value, key=lambda part: values.plain(part) or repr(part)))}"
        if whole and isinstance(value, dict):
            return f"dict{each(sorted(value.items(), key=lambda item: str(item[0])))}"
        if isinstance(value, Tool):
            return self._value(getattr(value, "handler", value.function))
        if isinstance(value, functools.partial | functools.partialmethod):
            given = [*(("", part) for part in value.args), *sorted(value.keywords.items())]
            bound = [(key, self._value(part)) for key, part in given]
            return f"partial {self._value(value.func, whole)} {bound}"
        if isinstance(value, types.MethodType):
            if type(value.__self__).__module__.startswith("ptc_notebook.integrations.connectors"):
                return ""  # A connector gives its tool's source in `source_parts`.
            return f"{self._value(value.__func__, whole)} of {self._value(value.__self__)}"
        if origin := typing.get_origin(value):
            arguments = typing.get_args(value)
            return f"type{each(arguments[:1] if origin is typing.Annotated else [origin, *arguments])}"
        if own_class or values.is_users_code(value):
            return self._number(value)
        if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
            return f"{kind.__name__}{each(sorted(values.attributes(value).items()))}"
        return self._foreign(value)

    def _foreign(self, value: Any) -> str:
        """Name a library's code, and leave a mutable value out. Either may hold code of the user's."""
        if getattr(value, "__module__", None) in ("typing", "typing_extensions"):
            return ""  # Each is a class in one version of Python, and an object in the next.
        if isinstance(value, types.ModuleType | type):
            return value.__name__
        inside = list(self._code_inside(value, _DEEPEST))
        is_routine = inspect.isroutine(value) or isinstance(value, property)
        holder = getattr(value, "__self__", None) if is_routine else None
        if not isinstance(holder, types.ModuleType | type | None):  # Such as `PRICES.get`.
            inside.append(self._value(holder))
        if inside:
            return f"holding{inside}"
        return getattr(value, "__name__", "") if is_routine else ""

    def _code_inside(self, value: Any, depth: int) -> Iterator[str]:
        held: Iterable[tuple[object, object]]
        if isinstance(value, dict | types.MappingProxyType):
            held = value.items()
        elif isinstance(value, list | tuple):
            held = (("", part) for part in value)
        elif depth == _DEEPEST:
            held = (("", part) for part in values.users_code_held_by(value))
        else:
            return
        for key, part in itertools.islice(held, _MOST_ITEMS):
            if values.leads_to_users_code(part):
                yield f"{values.plain(key)}: {self._value(part)}"
            elif values.is_users_class(type(part)):
                self._classes_of_data[type(part)] = None
            elif depth > 1:
                yield from (f"{values.plain(key)}/{found}" for found in self._code_inside(part, depth - 1))

    def _definition(self, value: Any) -> str:
        try:
            if isinstance(value, types.FunctionType):
                return self._function(value)
            return self._class(value) if isinstance(value, type) else self._object(value)
        except Exception:  # A digest with a gap serves better than a study that cannot start.
            return ""

    def _function(self, function: types.FunctionType) -> str:
        code, enclosed = function_code(function), values.closure(function)
        self.assigned |= code.assigned
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        facts = [
            f"{name}={self._value(default)}"
            for name, default in sorted((defaults | (function.__kwdefaults__ or {})).items())
        ]
        # No name reaches a class that was defined in an enclosing function.
        for kind in values.classes_in(read_annotations(function).values()):
            self._classes_of_data[kind] = None
        variables = {name: function.__globals__[name] for name in code.names & function.__globals__.keys()}
        for module in sorted(code.imports):
            with contextlib.suppress(Exception):  # The tool's own call reports an import that fails.
                variables |= values.users_modules(module, function.__globals__.get("__package__"))
        return " ".join([code.text, *facts, *self._variables(variables | enclosed, code)])

    def _variables(self, variables: Mapping[str, object], code: Code, module: str = "") -> Iterator[str]:
        self.names.update(variables)
        for name, value in sorted(variables.items()):
            is_state = name in self._state or (module and f".{name}" in self._state)
            if is_state or (name.startswith("__") and name.endswith("__")):
                continue
            if type(value) is types.ModuleType and values.is_users(vars(value)):
                if name not in module.split("."):  # Modules can import each other.
                    members = values.members_used(value, code.attributes)
                    yield from self._variables(members, code, f"{module}{name}.")
            elif described := self._value(value):
                yield f"{module}{name}={described}"

    def _class(self, kind: type) -> str:
        namespace = values.namespace_of(kind)
        facts = [kind.__name__, *(self._number(b) for b in kind.__bases__ if values.is_users_class(b))]
        if code := class_code(kind, namespace):
            outer = (code.names & namespace.keys()) - vars(kind).keys()
            facts += [code.text, *self._variables({name: namespace[name] for name in outer}, code)]
        for name, member in sorted(vars(kind).items()):
            # Decorators and metaclasses add members, which differ between versions of Python.
            written = name in code.members if code else not name.startswith("_")
            is_method = values.leads_to_users_code(member)
            if f".{name}" in self._state and not is_method:
                continue
            if (is_method and (written or not code or not name.startswith("__"))) or (
                written and name != "model_config" and not issubclass(kind, enum.Enum)
            ):
                facts.append(f"{name}={self._value(member)}")
        return " ".join(facts)

    def _object(self, value: object) -> str:
        """Describe an object by its class, and by the arguments that it was made with and has kept."""
        facts = [self._number(type(value))]
        given = values.constructor_parameters(type(value))
        for key, part in sorted(values.attributes(value).items()):
            if (key.startswith("__") and key != "__wrapped__") or f".{key}" in self._state:
                continue
            if not (key.lstrip("_") in given or key in given or callable(part)):
                facts += self._code_inside([part], _DEEPEST)
            elif described := self._value(part):
                facts.append(f"{key}={described}")
        return " ".join(facts)
