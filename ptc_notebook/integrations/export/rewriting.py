"""Edit copied source in place, so that its comments and layout stay."""

from __future__ import annotations

import ast
import io
import re
import sys
import tokenize
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ptc_notebook.integrations.export.redaction import Secrets
from ptc_notebook.record.secrets import names_a_secret
from ptc_notebook.studies.trials.context import current_trial
from ptc_notebook.tools.definition import tool
from ptc_notebook.tools.kinds import custom_tool
from ptc_notebook.tools.source.names import last_name

Edit = tuple[ast.expr | ast.stmt, str]
PACKAGE = sys.modules["ptc_notebook"]
"""The user's code knows this module as `ptc`."""
COPIED_NAMES = ("ToolError", "current_call")
"""An exported module has its own copy of these parts of this package."""


def resolve(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    """Return the value of a dotted name, and None for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = resolve(node.value, scope)
        return getattr(owner, node.attr, None) if isinstance(owner, type | type(ast)) else None
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def apply(text: str, edits: list[Edit]) -> str:
    """Apply edits that do not overlap. A node's columns count bytes."""
    lines = text.encode().split(b"\n")
    for node, new in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        first, last = node.lineno - 1, node.end_lineno or node.lineno
        lines[first:last] = [
            lines[first][: node.col_offset] + new.encode() + lines[last - 1][node.end_col_offset :]
        ]
    return b"\n".join(lines).decode()


def without_tool_decorators(text: str, scope: Mapping[str, Any]) -> str:
    """Remove `@ptc.tool`, whose options are written out beside the schemas."""
    lines = text.split("\n")
    for decorator in reversed(getattr(ast.parse(text).body[0], "decorator_list", ())):
        maker = resolve(decorator.func if isinstance(decorator, ast.Call) else decorator, scope)
        if maker is tool or maker is custom_tool:
            del lines[decorator.lineno - 1 : decorator.end_lineno]
    return "\n".join(lines)


def _nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree without entering f-strings, whose positions Python 3.11 gets wrong."""
    yield node
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _nodes(child)


def standing_alone(text: str, scope: Mapping[str, Any]) -> str:
    """Unqualify `ptc.ToolError` and the like, and `typing.TypedDict`, which pydantic refuses on 3.11."""
    edits: list[Edit] = []
    for node in _nodes(ast.parse(text)):
        if isinstance(node, ast.Attribute):
            owner = resolve(node.value, scope)
            if (owner is PACKAGE and node.attr in COPIED_NAMES) or ast.unparse(node) == "typing.TypedDict":
                edits.append((node, node.attr))
        elif isinstance(node, ast.JoinedStr) and scope.get("ptc") is PACKAGE:
            segment = ast.get_source_segment(text, node) or ""
            edits.append((node, segment.replace("{ptc.current_call(", "{current_call(")))
    return apply(text, edits)


def reads_the_trial(text: str, scope: Mapping[str, Any]) -> bool:
    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    return any(resolve(call.func, scope) is current_trial for call in calls)


def secrets_from_environment(text: str, secrets: Secrets, read: Callable[[str], str]) -> str:
    """Replace each string that is a secret with `read(NAME)`."""
    nodes = list(_nodes(ast.parse(text)))
    names = {value: name for node in nodes for name, value in _named_values(node)}
    fixed = {node.value for node in nodes if isinstance(node, ast.Expr | ast.MatchValue)}
    edits: list[Edit] = []
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in fixed:
            name = names.get(node, "")
            if names_a_secret(name, node.value) or secrets.is_one(node.value):
                secrets.learn(node.value)
                edits.append((node, read(re.sub(r"\W", "_", name).strip("_").upper() or "SECRET")))
    return apply(text, edits)


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    match node:
        case (
            ast.Assign([target, *_], value)
            | ast.AnnAssign(target, _, value)
            | ast.Compare(target, _, [value])
        ):
            yield last_name(target), value
        case ast.keyword(str(name), value):
            yield name, value
        case ast.Dict(keys, values):
            yield from zip(map(last_name, keys), values, strict=True)
        case ast.Call(ast.Attribute(attr="get" | "getenv" | "setdefault"), [key, default]):
            yield last_name(key), default
        case ast.arguments():
            positional = [*node.posonlyargs, *node.args]
            yield from zip((each.arg for each in reversed(positional)), reversed(node.defaults), strict=False)
            yield from zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)


def with_secrets_hidden(text: str, secrets: Secrets) -> str:
    """Hide the secrets that are left in comments, docstrings and longer strings."""
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(text).readline))):
        if tokenize.tok_name[token.type] in ("STRING", "COMMENT", "FSTRING_MIDDLE"):
            start, end = (starts[line - 1] + column for line, column in (token.start, token.end))
            if (hidden := secrets.hide(text[start:end])) != text[start:end]:
                text = text[:start] + hidden + text[end:]
    return text
