"""This module readies the adapter's source to share one file with the user's."""

from __future__ import annotations

import ast
import builtins
import importlib.resources
import inspect
import re
import sys
import textwrap
from collections.abc import Collection

from ptc_notebook.tools import annotations as annotations_module


class AdapterText:
    def __init__(self, *, with_built_in: bool, with_conversions: bool) -> None:
        self.imports: set[str] = set()
        names = ["adapter_values", "adapter"] + ["adapter_built_in"] * with_built_in
        text = "\n\n\n".join(map(self._read, names))
        text += f"\n\n\n{_conversions()}" if with_conversions else ""
        # With a prefix, its private names are unlikely to be the user's too.
        private = "|".join(name for name in _defined(text) if name.startswith("_"))
        self._text = re.sub(rf"(?<![\w.])({private})\b", r"_sdk\1", text)

    def _read(self, name: str) -> str:
        """This keeps a file's imports, one name a line, and returns the rest of its text."""
        text = importlib.resources.files(__package__).joinpath(f"{name}.py").read_text("utf-8")
        nodes = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in nodes:
            start = "" if isinstance(node, ast.Import) else f"from {node.module} "
            self.imports |= {
                f"{start}import {alias.name}" for alias in node.names if "ptc_notebook" not in start
            }
        return "\n".join(text.split("\n")[nodes[-1].end_lineno :]).strip()

    def reserved(self) -> dict[str, object]:
        """This returns the adapter's names. A tool may share one only by importing the same thing."""
        reserved: dict[str, object] = {name: object() for name in _defined(self._text)}
        for line in self.imports:
            module, name = line.split()[1], line.split()[-1].partition(".")[0]
            is_module = line.startswith("import")
            reserved[name] = (
                importlib.import_module(name) if is_module else getattr(sys.modules.get(module), name, line)
            )
        return reserved

    def beside(self, names: Collection[str], imports: set[str]) -> str:
        """This returns the text for a module that binds `names`, which may hide built-ins such as `zip`."""
        if not (hidden := vars(builtins).keys() & names):
            return self._text
        imports.add("import builtins")
        tree = ast.parse(self._text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in hidden:
                node.id = f"builtins.{node.id}"
        return ast.unparse(tree)


def _conversions() -> str:
    """This puts `tools.annotations` in a function, where its names cannot meet the user's."""
    source = re.sub(r"from __future__ .*\n\n", "", inspect.getsource(annotations_module))
    source = re.sub(r"from ptc_notebook.* import UNDESCRIBABLE", "UNDESCRIBABLE = Exception", source)
    body = textwrap.indent(f"{source}\nreturn types.SimpleNamespace(**locals())", "    ")
    return f"@functools.cache\ndef sdk_conversions():\n{body}"


def _defined(text: str) -> list[str]:
    targets = (getattr(node, "targets", [getattr(node, "target", node)])[0] for node in ast.parse(text).body)
    return [getattr(target, "name", None) or target.id for target in targets]
