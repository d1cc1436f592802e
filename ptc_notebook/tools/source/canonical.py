"""Write code in one form, whatever its comments, its layout and the version of Python."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import groupby

from ptc_notebook.tools.source.names import last_name

_NOT_CODE = ("ctx", "kind", "type_comment")
_PROSE = ("description", "title", "examples")


def canonical_code(node: ast.AST) -> str:
    """Write a node like `ast.dump`, but alike in every version of Python, and with no prose.

    Prose is a docstring, the description in a `Field(...)`, and a text in `Annotated[...]`.
    """
    words: list[str] = []
    waiting: list[object] = [] if _does_nothing(node) else [node]
    while waiting:  # A long chain of `+` or `elif` is too deep for recursion.
        part = waiting.pop()
        if isinstance(part, ast.Constant):
            words.append(ascii(part.value))
        elif isinstance(part, ast.AST):
            words.append(f"{type(part).__name__}(")
            waiting += [")", *reversed(list(_parts(part)))]
        else:
            words.append(str(part))
    return " ".join(words)


def _parts(node: ast.AST) -> Iterator[object]:
    fields = dict(ast.iter_fields(node))
    match node:
        case ast.Call(function, keywords=keywords) if last_name(function) == "Field":
            fields["keywords"] = [keyword for keyword in keywords if keyword.arg not in _PROSE]
        case ast.Subscript(value, ast.Tuple([first, *notes])) if last_name(value) == "Annotated":
            fields["slice"] = [first, *(note for note in notes if not isinstance(note, ast.Constant))]
        case ast.JoinedStr(values):
            fields["values"] = list(_joined(values))
    for name, value in sorted(fields.items()):
        parts = value if isinstance(value, list) else [] if value is None else [value]
        # Each version of Python adds fields, which are empty in code that the older ones accept.
        if name not in _NOT_CODE and (parts := [part for part in parts if not _does_nothing(part)]):
            yield f"{name}="
            yield from parts


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _joined(values: list[ast.expr]) -> Iterator[ast.expr]:
    """Join an f-string's texts, which Python 3.12 cuts in other places than 3.11 does."""
    for is_text, parts in groupby(values, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            yield from parts
        elif text := "".join(str(part.value) for part in parts if isinstance(part, ast.Constant)):
            yield ast.Constant(text)
