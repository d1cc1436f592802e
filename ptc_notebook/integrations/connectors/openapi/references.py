"""Follow the `$ref`s of an OpenAPI document, without ever fetching a URL."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import unquote

import referencing

from ptc_notebook.integrations.connectors.documents import Node, read_document
from ptc_notebook.record.errors import ConfigError


def has_own_fields(node: Node) -> bool:
    return isinstance(node.value, dict) and not node.value.keys().isdisjoint(
        {"properties", "required", "allOf"}
    )


@dataclass(frozen=True, slots=True)
class _Place:
    """A node that a JSON pointer can walk. A wrong step fails at `reference`, and names the nearest key."""

    node: Node
    reference: Node

    def __getitem__(self, key: str) -> _Place:
        node = self.node
        if isinstance(node.value, dict) and node.value.get(key) is not None:
            return _Place(node[key], self.reference)
        # The other keys are the positions in a list, and those that YAML reads as numbers.
        inner = node.elements() if isinstance(node.value, list) else ()
        children = dict(node.fields()) if isinstance(node.value, dict) else {n.keys[-1]: n for n in inner}
        if key not in children:
            near = "".join(f". The nearest is {name}" for name in get_close_matches(key, children, 1))
            self.reference.fail(f"{self.reference.value} points to nothing{near}")
        return _Place(children[key], self.reference)


class References:
    """The resolver of references within a document, and to other files in the document's folder."""

    def __init__(self, root: Node) -> None:
        self._folder = root.file.resolve().parent if root.file else None
        self._files = {root.file and root.file.resolve(): root}
        self._targets: dict[tuple[Path | None, str], Node] = {}

    def follow(self, node: Node, *, until_own_fields: bool = False) -> Node:
        """Return what a chain of references leads to, or the node itself if it is no reference.

        With `until_own_fields`, stop at a target that adds fields beside a `$ref` of its own.
        """
        passed: set[tuple[Path | None, tuple[str, ...]]] = set()
        while isinstance(node.value, dict) and "$ref" in node.value:
            if until_own_fields and passed and has_own_fields(node):
                break
            if (node.file, node.keys) in passed:
                node["$ref"].fail("this reference leads back to itself")
            passed.add((node.file, node.keys))
            key = (node.file, node["$ref"].expect(str))
            if key not in self._targets:
                self._targets[key] = self._target(node["$ref"])
            node = self._targets[key]
        return node

    def _target(self, reference: Node) -> Node:
        address, _, pointer = reference.value.partition("#")
        root = _Place(self._file(reference, address), reference)
        if pointer and not pointer.startswith("/"):
            reference.fail(f'{reference.value} is not a JSON pointer, such as "#/components/schemas/Order"')
        return (
            referencing.Resource.opaque(root)
            .pointer(pointer, referencing.Registry().resolver())
            .contents.node
        )

    def _file(self, reference: Node, address: str) -> Node:
        if not address:
            return self._files[reference.file and reference.file.resolve()]
        if address.startswith("//") or ":" in address.partition("/")[0]:
            shown = "this" if "@" in address else address.partition("?")[0]  # The rest may be a secret.
            reference.fail(f"{shown} is a URL, which is never fetched. Copy what it holds into the document")
        if reference.file is None or self._folder is None:
            reference.fail(f"{address} is another file. Give tools_from the document's path, and not a dict")
        path = (reference.file.resolve().parent / unquote(address)).resolve()
        if not path.is_relative_to(self._folder):
            reference.fail(f"{address} is outside the document's folder. Move it in, or bundle the document")
        if path not in self._files:
            try:
                self._files[path] = Node(read_document(path), path)
            except ConfigError as error:
                reference.fail(str(error).removesuffix("."))
        return self._files[path]
