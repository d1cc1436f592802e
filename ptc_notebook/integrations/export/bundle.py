"""A bundle collects the source of some tools, with the classes, variables and imports that they use.

Names are followed from each function. What was typed is copied. What was loaded or connected to is
not, since that would put a snapshot of data in code or repeat a side effect on import: it is named,
and a placeholder takes its place.
"""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from ptc_notebook.integrations.export import imports, literals, rewriting, variables
from ptc_notebook.integrations.export.literals import Source
from ptc_notebook.integrations.export.redaction import Secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.source import origins
from ptc_notebook.tools.source.names import names_used
from ptc_notebook.tools.source.origins import Scope
from ptc_notebook.tools.source.statements import Cells, function_statement

_NOT_CARRIED = '''\
class NotCarried:
    """This stands for something that the export could not carry. Put the real thing in its place."""

    def __init__(self, name):
        self._name = name

    def _fail(self, *args, **kwargs):
        error = NameError(f"{self._name} was not exported. Replace NotCarried({self._name!r}) with it.")
        error.not_exported = True  # No failure_error_function may pass this off as a result.
        raise error

    def __getattr__(self, name):
        return object.__getattribute__(self, name) if name.startswith("_") else self._fail()

    __call__ = __getitem__ = __iter__ = __len__ = __enter__ = __exit__ = __str__ = _fail'''

_BY_CONNECTOR = {
    "mcp": "an MCP server runs it, so give the agent that server in mcp_servers=",
    "openapi": "it calls an HTTP API, whose address and headers are never exported",
    "agents": "it is a tool of the Agents SDK already, so give the agent the original",
    "recorded": "it answers from a recording, and has no code",
}


class Bundle:
    def __init__(self, secrets: Secrets, *, standalone: bool, reserved: Mapping[str, object]) -> None:
        """`reserved` is what the rest of the file binds. A `standalone` file has its own `ToolError`."""
        self.imports: set[str] = set()
        self.notes: list[str] = []
        self.bound: dict[str, object] = dict(reserved)
        self._secrets, self._standalone = secrets, standalone
        self._blocks: list[str] = []
        self._texts: dict[str, str] = {}
        self._missing: set[str] = set()
        self._deferred: deque[tuple[str, Scope]] = deque()
        self._uses: dict[str, list[tuple[str, Scope]]] = {}
        self._cells: dict[int, Cells] = {}
        self._names: dict[Cells, dict[int, list[str]]] = {}
        self._environment: dict[str, None] = {}

    def finish(self) -> str:
        """This returns the definitions, each after those that it needs."""
        self.add_deferred()
        if self._environment:
            self.notes.append(
                f"Secrets were left out. Set them in the environment: {', '.join(self._environment)}."
            )
        blocks = [_NOT_CARRIED] * bool(self._missing) + self._blocks
        return "\n\n\n".join(rewriting.with_secrets_hidden(block, self._secrets) for block in blocks)

    def reference(self, value: Any, label: str) -> Source:
        """This returns an expression for `value`. A note calls it `label` if it cannot be carried."""
        return Source(self._expression(value, label) or self.not_carried(label, _why_not_carried(value)))

    def function_of(self, tool: Tool) -> Source:
        """This returns an expression for the function, the executor or the editor of a tool."""
        if variables.is_of_a_connector(tool.function):
            why = _BY_CONNECTOR.get(
                getattr(tool.function, "connector", ""),
                "its framework calls it, so export its plain function instead",
            )
            return self.not_carried(tool.spec.full_name, f"{why} ({tool.origin})")
        return self.reference(getattr(tool, "handler", tool.function), tool.name)

    def not_carried(self, name: str, why: str) -> Source:
        if name not in self._missing:
            self._missing.add(name)
            self.notes.append(f"{name} could not be carried: {why}. Put it in the place of its NotCarried.")
        return literals.call("NotCarried", name)

    def _expression(self, value: Any, label: str) -> str | None:
        if literals.is_plain(value):
            return self._carry(literals.python(value), None, name=label)
        if isinstance(value, list | tuple):
            return literals.python([self.reference(part, label) for part in value])
        if isinstance(value, Tool):
            return self._expression(value.function, label)
        if variables.is_of_a_connector(value):
            return None
        if isinstance(value, functools.partial):
            self.imports.add("import functools")
            given = [self.reference(part, f"an argument of {label}") for part in value.args]
            keywords = {name: self.reference(part, name) for name, part in value.keywords.items()}
            return literals.call("functools.partial", self.reference(value.func, label), *given, **keywords)
        if isinstance(value, types.GenericAlias | types.UnionType):
            parts = [self.reference(part, label) for part in typing.get_args(value)]
            origin = getattr(value, "__origin__", None)
            return f"{self.reference(origin, label)}[{', '.join(parts)}]" if origin else " | ".join(parts)
        if value is type(None):
            return "None"
        if inspect.ismethod(value):
            self._origin_of(value.__func__)
            owner = self._expression(value.__self__, label)
            return f"{owner}.{value.__name__}" if owner and owner not in self._missing else None
        return self._by_name(value)

    def _by_name(self, value: Any) -> str | None:
        own_name = getattr(value, "__name__", None)
        if (origin := self._origin_of(value)) and own_name == "<lambda>":
            return self._lambda(value, origin)
        for cells in [origin] if origin else self._cells.values():
            held = self._names_in(cells).get(id(value), [])
            named = (n for n in held if n.strip("_0123456789"))  # Not IPython's `_` or `_12`.
            if name := own_name if own_name in held else next(named, None):
                if _defaults(self.bound.get(name, value)) != _defaults(value):
                    return None
                self._add(name, Scope(cells))
                return name
        if not isinstance(own_name, str) or not own_name.isidentifier():
            return None
        other = self.bound.get(own_name, value)
        if other is not value and (
            getattr(value, "__closure__", None) or _defaults(value) != _defaults(other)
        ):
            return None  # It is one of several that a factory or a loop made from the same `def`.
        if origin:
            self._add(own_name, Scope(origin, {own_name: value}))
        elif not self._import(own_name, value):
            return None
        return own_name

    def _lambda(self, value: Any, origin: Cells) -> str | None:
        """Each lambda of a factory has its own variables, so it is written inside one that takes them."""
        if (statement := function_statement(value)) is None:
            return None
        scope = origins.scope_of(value, origin)
        text = rewriting.with_defaults(statement.text, value, self.reference)
        # A list or a dict may be shared with other tools, so it stays one variable of the module.
        own = {n: self.reference(v, n) for n, v in scope.enclosed.items() if isinstance(v, str | int | float)}
        if own:
            text = literals.call(f"(lambda {', '.join(own)}: {text})", *own.values())
        return self._carry(text, scope, name="")

    def _names_in(self, cells: Cells) -> dict[int, list[str]]:
        """This maps the id of each value in a namespace to its names."""
        if cells not in self._names:
            names = self._names.setdefault(cells, defaultdict(list))
            for name, value in list(cells.namespace.items()):
                names[id(origins.plain_function(value))].append(name)
        return self._names[cells]

    def _origin_of(self, value: Any) -> Cells | None:
        """This returns the cells or the file that made a value of the user's, and None for a library's."""
        if (namespace := origins.users_namespace(value)) is None:
            return None
        if id(namespace) not in self._cells:
            self._cells[id(namespace)] = Cells(namespace)
            self._secrets.learn_from(namespace)
        return self._cells[id(namespace)]

    def _add(self, name: str, scope: Scope) -> None:
        if name not in scope.names or name.startswith("__"):
            # A builtin, a name that the notebook lacks too, or one that an enclosing function imported.
            self.imports.update(scope.cells.inner_imports.get(name, ()))
            return
        value = origins.plain_function(scope.names[name])
        if self._is_copied(name, value):
            return
        if name in self.bound:
            self._check_same(name, value, scope)
            return
        self.bound[name] = value
        if variables.is_of_a_connector(value) or not (
            self._define(name, value, scope)
            or self._import(name, value, scope)
            or self._assign(name, value, scope)
        ):
            self._leave_out(name, value, scope)

    def _check_same(self, name: str, value: Any, scope: Scope) -> None:
        other = self.bound[name]
        if other is value or (literals.is_plain(value) and literals.is_plain(other) and value == other):
            return
        # A cell that is run again makes new objects of the same text.
        statement = origins.definition_of(name, value, scope)
        if (
            statement is None
            or statement.text != self._texts.get(name)
            or getattr(value, "__closure__", None)
            or _defaults(value) != _defaults(other)
        ):
            raise ConfigError(
                f"The export needs two different things that are both called {name}. Rename yours, "
                "or export the tools that use each into files of their own."
            )

    def _define(self, name: str, value: Any, scope: Scope) -> bool:
        if (statement := origins.definition_of(name, value, scope)) is None:
            return False
        self._texts[name] = statement.text
        inner = origins.scope_of(value, scope.cells)
        text = rewriting.without_tool_decorators(statement.text, inner.names)
        if statement.node.col_offset:
            text = rewriting.with_defaults(text, value, self.reference)
        self._blocks.append(self._carry(rewriting.at_top_level(text, inner.enclosed), inner, owner=name))
        return True

    def _import(self, name: str, value: Any, scope: Scope | None = None) -> bool:
        own_name = getattr(value, "__name__", "") if callable(value) else ""
        if self._is_copied(own_name, value):
            self._blocks.append(f"{name} = {own_name}")
            return True
        lines = imports.imports_of(name, value, scope)
        self.imports.update(lines or ())
        return lines is not None

    def _is_copied(self, name: str, value: Any) -> bool:
        return (
            self._standalone and name in rewriting.COPIED_NAMES and value is getattr(rewriting.PACKAGE, name)
        )

    def _assign(self, name: str, value: Any, scope: Scope) -> bool:
        cells = None if name in scope.enclosed else scope.cells
        if cells and (typed := variables.as_typed(name, value, cells)):
            text = self._carry("\n".join(statement.text for statement in typed), scope, owner=name)
            self._add_all_behind(name)
            if any(statement.reads & self._missing for statement in typed):
                return False
        elif held := variables.as_held(name, value, cells):
            text = self._carry(held, None)
        else:
            return False
        self._blocks.append(text)
        return True

    def _leave_out(self, name: str, value: Any, scope: Scope) -> None:
        module = scope.cells.namespace.get("__name__", "")
        if name not in scope.enclosed and imports.is_importable(module, name, scope.names[name]):
            self.imports.add(imports.import_line(module, name, name))
            self.notes.append(f"{name} could not be copied, so it is imported from {module}.")
        else:
            self._blocks.append(f"{name} = {self.not_carried(name, _why_not_carried(value))}")

    def _carry(self, text: str, scope: Scope | None, name: str | None = None, owner: str = "") -> str:
        """This rewrites a statement, or the expression for `name`, and bundles the names that it uses."""
        target = "" if name is None else f"{name if name.isidentifier() else '_'} = "
        text = rewriting.secrets_from_environment(target + text, self._secrets, self._from_environment)
        if scope is not None:
            if self._standalone:
                text = rewriting.standing_alone(text, scope.names)
            now, later = names_used(text)
            if "TypedDict" in now:
                self.imports.add("from typing_extensions import TypedDict")
            if imports.postpones_annotations(scope.cells):
                self.imports.add("from __future__ import annotations")
            for each in now:
                self._add(each, scope)
            self._deferred += [(each, scope) for each in later]
            self._uses[owner] = [(each, scope) for each in now + later]
        return text.removeprefix(target)

    def add_deferred(self) -> None:
        """This bundles the names that functions need only when they are called."""
        while self._deferred:
            self._add(*self._deferred.popleft())

    def _add_all_behind(self, name: str) -> None:
        """An assignment may call functions as it runs, so all that they use must come before it."""
        waiting = self._uses.pop(name, [])
        for each, scope in waiting:
            self._add(each, scope)
            waiting += self._uses.pop(each, [])

    def _from_environment(self, name: str) -> str:
        numbered = (f"{name}_{number}" for number in range(2, len(self._environment) + 2))
        name = next(each for each in (name, *numbered) if each not in self._environment)
        self._environment[name] = None
        self.imports.add("import os")
        return literals.call("os.getenv", name)


def _defaults(function: Any) -> list[str]:
    """Functions that a loop makes from one `def` may differ only in these."""
    given = [
        *(getattr(function, "__defaults__", None) or ()),
        *(getattr(function, "__kwdefaults__", None) or {}).values(),
    ]
    return [repr(each) for each in given if literals.is_plain(each)]


def _why_not_carried(value: Any) -> str:
    kind = type(value)
    if variables.is_of_a_connector(value):
        return "it came from a server, another framework or a recording"
    if inspect.ismethod(value):
        return "it is a method of an object that could not be"
    if isinstance(value, origins.WRAPPERS) or inspect.isclass(value):
        return "it has no source of its own to copy"
    name = (
        kind.__name__
        if kind.__module__ == "builtins"
        else f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    )
    return f"this {name} was loaded or built up as the code ran"
