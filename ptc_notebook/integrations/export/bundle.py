"""Collect the source of some tools, with the classes, variables and imports that they use.

Names are followed from each function. What was typed is copied. What was loaded or connected to is not,
since that would put a snapshot of data in code or repeat a side effect on import. If a module holds such a
thing, all that the tools need of that module is imported, so that they go on sharing its state. Otherwise
the thing is named, and a placeholder takes its place.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import Any

from ptc_notebook.integrations.export import (
    closures,
    expressions,
    imports,
    literals,
    origins,
    rewriting,
    variables,
)
from ptc_notebook.integrations.export.imports import MustImport
from ptc_notebook.integrations.export.literals import Source
from ptc_notebook.integrations.export.origins import Scope
from ptc_notebook.integrations.export.placeholders import (
    NOT_CARRIED,
    why_connector_not_carried,
    why_not_carried,
)
from ptc_notebook.integrations.export.redaction import Secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.source.names import names_used
from ptc_notebook.tools.source.statements import Cells, function_statement

_IPYTHONS_BUILTINS = {"display": ["from IPython.display import display"]}


class Bundle:
    """The source that one export needs.

    Args:
        standalone: The file has its own `ToolError`, and does without this package.
        reserved: What the rest of the file binds.
        imported: The modules to import from in place of copying. `MustImport` asks for one more.
    """

    def __init__(
        self, secrets: Secrets, *, standalone: bool, reserved: Mapping[str, object], imported: Collection[str]
    ) -> None:
        self.imports: set[str] = set()
        self.notes: list[str] = []
        self.bound: dict[str, object] = dict(reserved)
        self._secrets, self._standalone, self._imported = secrets, standalone, imported
        self._blocks: list[str] = []
        self._texts: dict[str, str] = {}
        self._missing: set[str] = set()
        self._deferred: deque[tuple[str, Scope]] = deque()
        self._uses: dict[str, list[tuple[str, Scope]]] = {}
        self._cells: dict[int, Cells] = {}
        self._names: dict[Cells, dict[int, list[str]]] = {}
        self._written: dict[int, tuple[object, str]] = {}
        """The name given to each function, cell of a closure, list or dict that had none, by its id."""
        self._environment: dict[str, None] = {}

    def finish(self) -> str:
        """Return the definitions, each after those that it needs."""
        self.add_deferred()
        if self._environment:
            self.notes.append(
                f"Secrets were left out. Set them in the environment: {', '.join(self._environment)}."
            )
        if self._imported:
            self.notes.append(f"The tools import {', '.join(sorted(self._imported))}. Ship that with them.")
        blocks = [NOT_CARRIED] * bool(self._missing) + self._blocks
        return "\n\n\n".join(rewriting.with_secrets_hidden(block, self._secrets) for block in blocks)

    def reference(self, value: Any, label: str) -> Source:
        """Return an expression for `value`. A note calls it `label` if it cannot be carried."""
        return Source(self._expression(value, label) or self._leave_out(value, label))

    def function_of(self, tool: Tool) -> Source:
        """Return an expression for the function, the executor or the editor of a tool."""
        if variables.is_of_a_connector(tool.function):
            return self.not_carried(tool.spec.full_name, why_connector_not_carried(tool))
        function, missing = getattr(tool, "handler", tool.function), len(self._missing)
        reference = self.reference(function, tool.name)
        self.add_deferred()
        if len(self._missing) > missing:
            self._import_its_module(function)
        return reference

    def not_carried(self, name: str, why: str) -> Source:
        if name not in self._missing:
            self._missing.add(name)
            self.notes.append(f"{name} could not be carried: {why}. Put it in the place of its NotCarried.")
        return literals.call("NotCarried", name)

    def _leave_out(self, value: Any, name: str) -> Source:
        self._import_its_module(value)
        if not variables.is_of_a_connector(value) and self._origin_of(type(value)):
            self._expression(type(value), name)  # The user will need its class to make another.
        return self.not_carried(name, why_not_carried(value))

    def _expression(self, value: Any, label: str) -> str | None:
        if literals.is_plain(value):
            return self._carry(literals.python(value), None, name=label)
        if isinstance(value, Tool):
            return self._expression(value.function, label)
        if variables.is_of_a_connector(value):
            return None
        if id(value) in self._written:
            return self._written[id(value)][1]
        if name := self._from_an_imported_module(value):
            return name
        if inspect.ismethod(value):
            self._origin_of(value.__func__)
            return f"{self._shared(value.__self__, type(value.__self__).__name__.lower())}.{value.__name__}"
        part = self._shared if isinstance(value, functools.partial) else self.reference
        return expressions.built(value, lambda inner: part(inner, label)) or self._by_name(value, label)

    def _by_name(self, value: Any, label: str) -> str | None:
        own_name, origin = getattr(value, "__name__", None), self._origin_of(value)
        if not origin and isinstance(own_name, str) and imports.imports_of(own_name, value, None) is not None:
            is_free = self.bound.get(own_name, value) is value and own_name.isidentifier()
            name = own_name if is_free else self._new_name(own_name.rpartition(".")[2])
            self.bound[name] = value
            return name if self._import(name, value) else None
        if own_name != "<lambda>" and (variable := self._variable_of(value)):
            return variable
        if origin and inspect.isclass(value):  # It was defined inside a function.
            self._add(value.__name__, Scope(origin, {value.__name__: value}))
            return value.__name__
        return self._copy_function(value, label) if origin else None

    def _variable_of(self, value: Any, *, assigned: bool = False) -> str | None:
        """Bundle a variable that holds `value`, in the module that made it or else in any other."""
        origin, notebook = self._origin_of(value), self._cells_of(vars(sys.modules["__main__"]))
        for cells in filter(None, [origin, *self._cells.values(), notebook]):
            held = [name for name in self._names_in(cells).get(id(value), []) if name.strip("_0123456789")]
            if assigned:  # A loop's variable says nothing of where its value came from.
                held = [name for name in held if variables.is_assigned(name, cells)]
            elif cells is not origin and isinstance(value, origins.WRAPPERS):
                continue
            if held:
                name = own if (own := getattr(value, "__name__", None)) in held else held[0]
                self._add(name, Scope(cells))
                return name
        return None

    def _copy_function(self, value: Any, label: str, name: str = "") -> str | None:
        """Write a function that a factory, a loop or a decorator made, with the variables of its closure."""
        # A library's wrapper, such as a cache, is made again by the decorators of the `def` inside it.
        is_own = inspect.isfunction(value) and origins.is_users(value.__globals__)
        function = value if is_own else inspect.unwrap(value) if isinstance(value, origins.WRAPPERS) else None
        statement = function_statement(function) if inspect.isfunction(function) else None
        if (
            statement is None
            or not (is_own or statement.text.startswith("@"))
            or "__signature__" in vars(value)
        ):
            return None
        assert function is not None
        cells, own_name = self._cells_of(function.__globals__), function.__code__.co_name
        name = name or self._new_name(label if own_name == "<lambda>" else own_name)
        self.bound[name], self._written[id(value)] = value, (value, name)
        renamed = {}
        for variable, cell in closures.cells_of(function):
            if id(cell) not in self._written:
                source: str = self._shared(cell.cell_contents, variable)
                is_own_variable = "nonlocal" in statement.cell or source in function.__code__.co_varnames
                if is_own_variable or not source.isidentifier() or literals.is_scalar(cell.cell_contents):
                    source = self._new_variable(variable, cell.cell_contents, source)
                self._written.setdefault(id(cell), (cell, source))
            renamed[variable] = self._written[id(cell)][1]
        text = closures.at_top_level(function, statement, name, renamed, self._shared, decorated=not is_own)
        text = f"{name} = {text}" if own_name == "<lambda>" else text
        self._blocks.append(self._carry(text, Scope(cells, origins.local_classes(function)), owner=name))
        if is_own and (wrapped := getattr(value, "__wrapped__", None)):
            update = self.reference(functools.update_wrapper, "update_wrapper")
            self._blocks.append(literals.call(update, Source(name), self.reference(wrapped, label)))
        return name

    def _shared(self, value: Any, label: str) -> Source:
        """Return an expression for a value that several tools may hold, and one of them may change."""
        if id(value) in self._written:
            return Source(self._written[id(value)][1])
        if type(value) not in variables.STATEFUL:
            if expression := self._expression(value, label):
                return Source(expression)
        elif known := self._from_an_imported_module(value) or self._variable_of(value, assigned=True):
            return Source(known)
        is_small = variables.is_small(value)
        source = self.reference(value, label) if is_small else self._leave_out(value, self._new_name(label))
        self._written[id(value)] = value, (name := self._new_variable(label, value, source))
        return Source(name)

    def _new_variable(self, wanted: str, value: Any, source: str) -> str:
        self.bound[name := self._new_name(wanted)] = value
        self._blocks.append(f"{name} = {source}")
        return name

    def _new_name(self, wanted: str) -> str:
        """Choose a name that nothing else has, in the export or in any namespace that it draws on."""
        wanted = wanted if wanted.isidentifier() else "value"
        scopes = [self.bound, vars(builtins), *(cells.namespace for cells in self._cells.values())]
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        return next(
            name for name in itertools.chain([wanted], numbered) if not any(name in s for s in scopes)
        )

    def _names_in(self, cells: Cells) -> dict[int, list[str]]:
        """Map the id of each value in a namespace to its names."""
        if cells not in self._names:
            names = self._names.setdefault(cells, defaultdict(list))
            for name, value in list(cells.namespace.items()):
                names[id(origins.plain_function(value))].append(name)
        return self._names[cells]

    def _origin_of(self, value: Any) -> Cells | None:
        """Return the cells or the file that made a value of the user's, and None for a library's."""
        namespace = origins.users_namespace(value)
        return None if namespace is None else self._cells_of(namespace)

    def _cells_of(self, namespace: dict[str, Any]) -> Cells:
        if id(namespace) not in self._cells:
            self._cells[id(namespace)] = Cells(namespace)
            self._secrets.learn_from(namespace)
        return self._cells[id(namespace)]

    def _from_an_imported_module(self, value: Any) -> str | None:
        for module in self._imported:
            cells = self._cells_of(vars(sys.modules[module]))
            for original in self._names_in(cells).get(id(value), [])[:1]:
                held = cells.namespace[original]
                name = original if self.bound.get(original, value) is value else self._new_name(original)
                self.imports.add(imports.import_line(module, original, name))
                self.bound[name] = value
                self._written[id(value)] = value, f"{name}.function" if isinstance(held, Tool) else name
                return self._written[id(value)][1]
        return None

    def _import_its_module(self, value: Any) -> None:
        if (module := imports.module_holding(value)) and module not in self._imported:
            raise MustImport(module)

    def _add(self, name: str, scope: Scope) -> None:
        if name not in scope.names or name.startswith("__"):
            # A builtin, a name that the notebook lacks too, or one that an enclosing function imported.
            if name not in self.bound:
                self.imports.update(scope.cells.inner_imports.get(name) or _IPYTHONS_BUILTINS.get(name, ()))
            return
        value, module = origins.plain_function(scope.names[name]), scope.cells.namespace.get("__name__", "")
        # IPython gives each notebook its own wrapper of `open`.
        if self._is_copied(name, value) or (name == "open" and inspect.unwrap(value) is open):
            return
        can_import = name not in scope.enclosed and imports.is_importable(module, name, scope.names[name])
        if name in self.bound:
            if self._is_same(name, value, scope):
                return
            if can_import and module not in self._imported:
                raise MustImport(module)
            raise ConfigError(
                f"The export needs two different things that are both called {name}. Rename yours, "
                "or export the tools that use each into files of their own.",
                code="name-clash",
            )
        self.bound[name] = value
        if can_import and module in self._imported and not inspect.ismodule(value):
            self.imports.add(imports.import_line(module, name, name))
        elif variables.is_of_a_connector(value) or not (
            self._define(name, value, scope)
            or self._import(name, value, scope)
            or self._assign(name, value, scope)
            or self._rebuild(name, value)
        ):
            if can_import:
                raise MustImport(module)
            self._blocks.append(f"{name} = {self._leave_out(value, name)}")

    def _is_same(self, name: str, value: Any, scope: Scope) -> bool:
        other = self.bound[name]
        if (
            other is value
            or name in self._missing & scope.enclosed.keys()
            or (literals.is_plain(value) and literals.is_plain(other) and value == other)
        ):
            return True
        # A cell that is run again makes new objects of the same text.
        statement = origins.definition_of(name, value, scope)
        is_same_text = statement is not None and statement.text == self._texts.get(name)
        return is_same_text and getattr(value, "__module__", None) == getattr(other, "__module__", None)

    def _define(self, name: str, value: Any, scope: Scope) -> bool:
        statement = origins.definition_of(name, value, scope)
        if statement is None or (statement.node.col_offset and not isinstance(statement.node, ast.ClassDef)):
            return False
        if closures.uses_locals(statement):
            return False
        self._texts[name] = statement.text
        inner = Scope(scope.cells, origins.local_classes(inspect.unwrap(value)))
        text = rewriting.without_tool_decorators(statement.text, inner.names)
        self._blocks.append(self._carry(text, inner, owner=name))
        return True

    def _import(self, name: str, value: Any, scope: Scope | None = None) -> bool:
        own_name = getattr(value, "__name__", "") if callable(value) else ""
        if self._is_copied(own_name, value):
            self._blocks.append(f"{name} = {own_name}")
            return True
        lines = imports.imports_of(name, value, scope)
        # A copy of another part of a module that is imported would not share its state.
        for module in set(imports.users_modules(lines or ())).difference(self._imported):
            raise MustImport(module)
        self.imports.update(lines or ())
        return lines is not None

    def _is_copied(self, name: str, value: Any) -> bool:
        return (
            self._standalone and name in rewriting.COPIED_NAMES and value is getattr(rewriting.PACKAGE, name)
        )

    def _assign(self, name: str, value: Any, scope: Scope) -> bool:
        if inspect.isfunction(value) and value.__name__ != "<lambda>":
            return False  # Calling its factory again would not give it the state that others share.
        if typed := variables.as_typed(name, value, scope.cells):
            text = self._carry("\n".join(statement.text for statement in typed), scope, owner=name)
            self._add_all_behind(name)
            if any(statement.reads & self._missing for statement in typed):
                return False
        elif held := variables.as_held(name, value, scope.cells):
            text = self._carry(held, None)
        else:
            return False
        self._blocks.append(text)
        return True

    def _rebuild(self, name: str, value: Any) -> bool:
        """Bind `name` to a function that was made by a call, or to a partial or a method."""
        if id(value) not in self._written and not (
            inspect.ismethod(value) or isinstance(value, functools.partial)
        ):
            return self._copy_function(value, name, name) is not None
        self._blocks.append(f"{name} = {self.reference(value, name)}")
        return True

    def _carry(self, text: str, scope: Scope | None, name: str | None = None, owner: str = "") -> str:
        """Rewrite a statement, or the expression for `name`, and bundle the names that it uses."""
        target = "" if name is None else f"{name if name.isidentifier() else '_'} = "
        text = rewriting.secrets_from_environment(target + text, self._secrets, self._from_environment)
        if scope is not None:
            if self._standalone:
                text = rewriting.standing_alone(text, scope.names)
                if rewriting.reads_the_trial(text, scope.names):
                    self.notes.append(
                        f"{owner or 'A tool'} calls current_trial(), which works only in a study. "
                        "Give it your real state in the module."
                    )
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
        """Bundle the names that functions need only when they are called."""
        while self._deferred:
            self._add(*self._deferred.popleft())

    def _add_all_behind(self, name: str) -> None:
        """Bundle all that an assignment's functions use, since it may call them as it runs."""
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
