"""Write the import lines that bind a name to the same value in another process."""

from __future__ import annotations
import __future__

import ast
import inspect
import sys
import types
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ptc_notebook.integrations.export.origins import Scope, is_users, plain_function
from ptc_notebook.tools.source.statements import Cells


class MustImport(Exception):
    """The export must begin again, and import from `module` in place of copying from it."""

    def __init__(self, module: str) -> None:
        self.module = module


def module_holding(value: Any) -> str | None:
    """Name a module of the user's from which another process could import `value`."""
    for name, module in list(sys.modules.items()):
        if _is_users_module(name) and any(
            held is value for held in map(plain_function, vars(module).values())
        ):
            return name
    return None


def users_modules(lines: Iterable[str]) -> Iterator[str]:
    """Yield the modules of the user's own that these lines import."""
    return filter(_is_users_module, (line.split()[1] for line in lines))


def _is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    names = vars(module) if isinstance(module, types.ModuleType) and name != "__main__" else {}
    return names.get("__spec__") is not None and is_users(names) and not name.startswith("ptc_notebook")


def imports_of(name: str, value: Any, scope: Scope | None) -> list[str] | None:
    """Return the lines that bind `name` to `value`, or None if no import would."""
    typed = [s.node for s in scope.cells.binding(name)] if scope and name not in scope.enclosed else []
    if value is typing.TypedDict:
        return [import_line("typing_extensions", "TypedDict", name)]
    if inspect.ismodule(value) and name != value.__name__:
        return [f"import {value.__name__} as {name}"]
    if inspect.ismodule(value):
        dotted = [alias.name for node in typed if isinstance(node, ast.Import) for alias in node.names]
        inner = [module for module in dotted if module.startswith(f"{name}.") and module in sys.modules]
        return [f"import {module}" for module in inner or [name]]
    if typed and isinstance(node := typed[0], ast.ImportFrom) and not node.level:
        original = next(alias.name for alias in node.names if (alias.asname or alias.name) == name)
        return [import_line(node.module or "", original, name)]
    own_name = getattr(value, "__name__", None) if callable(value) else None
    if own_name and (module := getattr(value, "__module__", None)) and is_importable(module, own_name, value):
        return [] if (module, own_name) == ("builtins", name) else [import_line(module, own_name, name)]
    return None


def postpones_annotations(cells: Cells) -> bool:
    return cells.namespace.get("annotations") is __future__.annotations


def import_line(module: str, original: str, name: str) -> str:
    return f"from {module} import {original}" + ("" if original == name else f" as {name}")


def is_importable(module: str, name: str, value: Any) -> bool:
    """Say whether another process could import `value` from `module` under `name`."""
    found = sys.modules.get(module) if module != "__main__" else None
    return getattr(found, "__spec__", None) is not None and getattr(found, name, None) is value


def import_lines(imports: Iterable[str]) -> str:
    """Sort and merge imports: `__future__`, then the standard library, then the rest."""
    groups: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for line in sorted(imports, key=lambda line: (line.startswith("from"), line)):
        module = line.split()[1].partition(".")[0]
        head, _, name = line.partition(" import ")
        groups[0 if module == "__future__" else 1 if module in sys.stdlib_module_names else 2][head].append(
            name
        )
    return "\n\n".join(
        "\n".join(f"{head} import {', '.join(names)}" if names[0] else head for head, names in group.items())
        for _, group in sorted(groups.items())
    )
