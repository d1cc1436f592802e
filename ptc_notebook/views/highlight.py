"""Parse source code and Markdown into plain data, so that nothing which an author wrote is markup."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType

from ptc_notebook.views.model import Element
from ptc_notebook.views.palette import colour, ink

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

Tokens = list[tuple[str | None, str]]
"""The pieces of one line, each a colour and a text."""
Node = str | Element

_TOKEN_COLOURS: tuple[tuple[Any, str], ...] = (
    (Token.Comment, "grey"),
    (Token.Keyword.Type, "blue"),
    (Token.Keyword, "purple"),
    (Token.Operator.Word, "purple"),
    (Token.Name.Builtin, "blue"),
    (Token.Name.Tag, "blue"),
    (Token.String, "green"),
    (Token.Number, "amber"),
)
_CELL = f"padding:2px 12px 2px 4px;text-align:left;border-bottom:1px solid {colour('grey', 0.25)}"
_STYLES = {
    "p": "margin:3px 0",
    "pre": "margin:6px 0;white-space:pre-wrap",
    "table": "margin:6px 0;border-collapse:collapse",
    "th": _CELL,
    "td": _CELL,
}


@lru_cache(maxsize=32)  # A live view paints the same program many times.
def tokens(code: str, language: str = "javascript") -> list[Tokens]:
    """Split each line of `code` into coloured pieces."""
    lines: list[Tokens] = [[]]
    found = get_lexer_by_name(language).get_tokens_unprocessed(code + "\n")
    for name, stretch in groupby(found, key=lambda token: _colour_of(token[1])):
        for position, part in enumerate("".join(token[2] for token in stretch).split("\n")):
            if position:
                lines.append([])
            if part:
                # nbconvert collapses spaces that stand alone between tags, and an indent with them.
                indent = lines[-1].pop()[1] if lines[-1] and lines[-1][-1][1].isspace() else ""
                lines[-1].append((name, indent + part))
    return lines[:-1]


def spans(line: Tokens) -> Markup:
    coloured = Markup('<span style="color:{}">{}</span>')
    return Markup().join(coloured.format(ink(name), text) if name else text for name, text in line)


@cache
def _colour_of(kind: _TokenType) -> str | None:
    return next((name for family, name in _TOKEN_COLOURS if kind in family), None)


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # Raw HTML would be the model's markup, and an image would be fetched from where the model says.
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def markdown_tree(text: str) -> list[Node]:
    if not text:
        return []
    from markdown_it.tree import SyntaxTreeNode  # Slow to import, and a program alone has no answer.

    return _nodes(SyntaxTreeNode(_parser().parse(text)))


def _nodes(parent: SyntaxTreeNode) -> list[Node]:
    found: list[Node] = []
    for node in parent.children:
        if node.type == "text":
            found.append(node.content)
        elif node.type == "inline" or node.hidden:
            found += _nodes(node)
        else:
            tag = "pre" if node.type in ("fence", "code_block") else node.tag
            style = ";".join(str(part) for part in (_STYLES.get(tag), node.attrs.get("style")) if part)
            attributes = {name: str(value) for name, value in node.attrs.items()} | (
                {"style": style} if style else {}
            )
            children: list[Node] = _nodes(node) if node.is_nested else [node.content] if node.content else []
            found.append({"tag": tag, "attributes": attributes, "children": children})
    return found


def markdown(source: str | Iterable[Node]) -> Markup:
    """Draw Markdown, given as text or as the nodes of `markdown_tree`."""
    return Markup().join(map(_element, markdown_tree(source) if isinstance(source, str) else source))


def _element(node: Node) -> Markup:
    if isinstance(node, str):
        return escape(node)
    attributes = Markup().join(Markup(' {}="{}"').format(*pair) for pair in node["attributes"].items())
    template = "<{0}>" if node["tag"] in ("br", "hr") else "<{0}{1}>{2}</{0}>"
    return Markup(template).format(node["tag"], attributes, markdown(node["children"]))


def code_spans(text: str) -> Markup:
    """Draw plain text in which only `backticks` mean something."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup().join(_code(part) if position % 2 else part for position, part in enumerate(parts))


def _code(text: str) -> Markup:
    style = "font-family:Menlo,Consolas,monospace;font-size:12px;"
    if text.startswith(("%ptc_", "import ptc_notebook")):  # A hint stays whole, and a click selects it.
        style += "display:inline-block;padding:0 4px;border-radius:4px;user-select:all;"
        style += "box-sizing:border-box;max-width:100%;overflow-wrap:break-word;"
        style += f"background-color:{colour('grey', 0.12)}"
    else:
        style += "padding:0;background-color:rgba(0,0,0,0)"
    return Markup('<code style="{}">{}</code>').format(style, text)
